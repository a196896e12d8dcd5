//! Reads files and pasted terminal output into a snapshot. Formats are recognised by content.
//!
//! [`Importer::add`] turns an input into text, and finds the lists of objects and the table dumps
//! in it. [`Importer::finish`] then merges what all the inputs hold.
//!
//! An input is one file or one reply of the management API. A dump is one of a node's routing
//! tables, as `rabbitmqctl eval` prints it.

mod arguments;
mod columns;
mod command;
mod context;
mod dumps;
mod error;
mod fields;
mod input;
mod json;
mod lines;
mod listing;
mod merge;
mod object_list;
mod operator;
mod paste;
mod refusals;
mod report;
mod stray;
mod terraform;
mod text;
mod vhost_settings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use error::{ImportError, ImportErrorKind};
pub use text::{LARGEST_INPUT, decode, look_alike_at, utf8_reader};

pub(crate) use stray::SkippedFiles;

use crate::model::file_fault::FileFault;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::unmodelled::Unmodelled;
use columns::ObjectKind;
use dumps::TableDump;
use input::InputText;
use object_list::ObjectList;
use operator::OperatorSettings;
use vhost_settings::VhostSettings;

/// How the user chose an input. That decides what happens if it holds nothing of use.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Chosen {
    /// The user named the file. It is an error if the file holds nothing of use.
    ByName,
    /// The user named its folder. A file of some other kind is skipped, with a note.
    WithFolder,
}

/// Collects any number of inputs, in any order, into one snapshot.
#[derive(Default)]
pub struct Importer {
    lists: Vec<ObjectList>,
    dumps: Vec<TableDump>,
    snapshots: Vec<SavedSnapshot>,
    /// The nodes on which a `rabbitmqctl list_*` command was run.
    nodes_with_listings: BTreeSet<String>,
    rabbitmq_version: Option<String>,
    cluster: Option<Name>,
    /// The default queue type of each vhost. `None` is the vhost of an input that names none.
    default_queue_types: BTreeMap<Option<Name>, Name>,
    settings: VhostSettings,
    operator_settings: OperatorSettings,
    /// The counts of shovels, upstreams and permissions, to compare with an older snapshot's.
    unmodelled: Unmodelled,
    notes: Vec<String>,
    skipped: SkippedFiles,
    /// The fields and kinds that the topology operator does not have.
    file_faults: Vec<FileFault>,
}

/// A snapshot that was found in an input.
struct SavedSnapshot {
    input_name: String,
    snapshot: Snapshot,
}

impl Importer {
    /// Reads one input.
    ///
    /// `name` is the path as the user knows it, for messages. It can also show which node and
    /// which table a dump is from.
    pub fn add(&mut self, name: &str, bytes: Vec<u8>, chosen: Chosen) -> Result<(), ImportError> {
        let may_be_stray = chosen == Chosen::WithFolder && stray::may_be_stray(&bytes);
        let found_before = self.outputs_found();
        match self.add_bytes(name, bytes, chosen) {
            Err(_) if may_be_stray && self.outputs_found() == found_before => {
                self.pass_over(name, "it holds no topology in a format that unrouted reads");
                Ok(())
            }
            result => result,
        }
    }

    fn add_bytes(&mut self, name: &str, bytes: Vec<u8>, chosen: Chosen) -> Result<(), ImportError> {
        let text = decode(name, bytes)?;
        if terraform::is_source_code(&text) {
            self.skipped.has_terraform_code = true;
            return self.refuse_or_pass_over(name, terraform::NOT_JSON, chosen);
        }
        if operator::is_manifest(&text) {
            return self.add_manifests(name, &text, chosen);
        }
        self.add_text(name, text, chosen)
    }

    fn add_manifests(&mut self, name: &str, text: &str, chosen: Chosen) -> Result<(), ImportError> {
        let found_before = self.outputs_found();
        let content = operator::read(name, text, &mut self.operator_settings)?;
        self.file_faults.extend(content.faults);
        if let Some(definitions) = content.definitions {
            self.add_text(name, definitions, chosen)?;
        }
        for embedded in content.embedded {
            let name = format!("{name} ({})", embedded.place);
            self.add_text(&name, decode(&name, embedded.bytes)?, chosen)?;
        }
        // Secrets, Users and permissions count too, although they declare no topology.
        if self.outputs_found() > found_before {
            return Ok(());
        }
        let why = "it has no resource of the topology operator for Kubernetes that unrouted reads, \
                   such as a Queue or a Shovel, and no ConfigMap or Secret with definitions. If \
                   you expected some, check that this is the right file";
        self.refuse_or_pass_over(name, why, chosen)
    }

    fn refuse_or_pass_over(
        &mut self,
        name: &str,
        why: &str,
        chosen: Chosen,
    ) -> Result<(), ImportError> {
        if chosen == Chosen::ByName {
            return Err(ImportError::of(ImportErrorKind::Unrecognised, why).with_input(name));
        }
        self.pass_over(name, why);
        Ok(())
    }

    /// Adds the management API's complete list of one kind of object in a vhost.
    ///
    /// `endpoint` is `exchanges`, `queues`, `bindings`, `policies` or `operator-policies`.
    pub fn add_reply(
        &mut self,
        vhost: &Name,
        endpoint: &str,
        body: Vec<u8>,
    ) -> Result<(), ImportError> {
        let name = format!("the API's list of {endpoint} in vhost {vhost}");
        let text = decode(&name, body)?;
        let input = InputText { name, text };
        let list = json::read_api_reply(&input, ObjectKind::named(endpoint), vhost)?;
        self.lists.push(list);
        Ok(())
    }

    /// Adds a note that a file in a folder was skipped.
    pub fn pass_over(&mut self, name: &str, why: &str) {
        self.skipped.add(name, why);
    }

    /// Merges the inputs. Objects in an input that names no vhost are put in `vhost`.
    ///
    /// A saved snapshot must be the only input, and is returned as it is. Otherwise the dumps are
    /// decoded and merged with the lists, and then the links, permissions and default queue types
    /// are added. It is an error if there are no lists, dumps or links.
    pub fn finish(mut self, vhost: Option<&Name>) -> Result<Snapshot, ImportError> {
        if let Some(saved) = self.snapshots.pop() {
            // The snapshot was just taken out, so this counts only what was given besides it.
            if self.outputs_found() > 0 {
                let message = "a snapshot cannot be combined with other inputs. Read it alone";
                let error = ImportError::of(ImportErrorKind::SnapshotNotAlone, message);
                return Err(error.with_input(&saved.input_name));
            }
            return Ok(saved.snapshot);
        }
        let mut snapshot = Snapshot {
            rabbitmq_version: self.rabbitmq_version,
            cluster: self.cluster,
            notes: self.notes,
            unmodelled: self.unmodelled,
            file_faults: self.file_faults,
            ..Snapshot::default()
        };
        snapshot.notes.extend(self.skipped.note());
        let nodes = dumps::into_nodes(self.dumps, &self.nodes_with_listings, &mut snapshot)?;
        self.operator_settings
            .resolve(&mut self.settings, &mut snapshot.notes);
        let has_objects = !self.lists.is_empty() || !snapshot.file_faults.is_empty();
        if !has_objects && nodes.is_empty() && !self.settings.has_links() {
            return Err(nothing_to_read(&snapshot.notes));
        }
        let fallback_vhost = merge::merge(self.lists, nodes, vhost, &mut snapshot)?;
        self.settings.merge(&fallback_vhost, &mut snapshot);
        for (named_vhost, queue_type) in self.default_queue_types {
            // The vhost that the input names comes first, then the user's choice, and then the
            // snapshot's only vhost or `/`.
            let name = match named_vhost.as_ref().or(vhost) {
                Some(name) => name.clone(),
                None => snapshot.default_vhost(),
            };
            if let Some(vhost) = snapshot.vhosts.get_mut(&name) {
                vhost.set_default_queue_type(&queue_type);
            }
        }
        snapshot.notes.sort();
        snapshot.notes.dedup();
        Ok(snapshot)
    }

    /// Returns whether every input was skipped.
    pub(crate) fn move_skipped_files_to(&mut self, all: &mut SkippedFiles) -> bool {
        all.extend(std::mem::take(&mut self.skipped));
        self.outputs_found() == 0
    }

    /// Adds the lists, dumps and snapshots in a text.
    ///
    /// A part that is intact but of no use, such as unrelated JSON, is skipped with a note if the
    /// text has something useful too, or if the file came with its folder. In any other case, a
    /// text with nothing useful is an error.
    fn add_text(&mut self, name: &str, text: String, chosen: Chosen) -> Result<(), ImportError> {
        let input = Arc::new(InputText {
            name: name.into(),
            text,
        });
        let found_before = self.outputs_found();
        let first_unused_part = paste::read(self, &input)?;
        let was_useful = self.outputs_found() > found_before;
        // If no part was set aside, the text was either read, or not recognised at all.
        let Some(unused) = first_unused_part else {
            return if was_useful {
                Ok(())
            } else {
                Err(unrecognised(&input))
            };
        };
        let description = unused.description;
        if was_useful {
            self.notes.push(format!(
                "a part of {name} was skipped: it is {description}. If you need that part, \
                 replace it with a complete export, listing or dump"
            ));
        } else if chosen == Chosen::WithFolder {
            self.pass_over(name, &format!("it is {description}"));
        } else {
            let message = format!(
                "the format is not recognised: this is {description}. Give a snapshot, a \
                 definitions export, or a complete rabbitmqctl command with its output"
            );
            return Err(input.error(unused.offset, ImportErrorKind::Unrecognised, message));
        }
        Ok(())
    }

    /// How many lists, dumps, snapshots and resources the inputs have given so far.
    fn outputs_found(&self) -> usize {
        let settings = self.settings.list_count() + self.operator_settings.count();
        let outputs = self.lists.len() + self.dumps.len() + self.snapshots.len();
        outputs + settings + self.file_faults.len()
    }
}

/// The error for an input in which nothing was recognised.
fn unrecognised(input: &InputText) -> ImportError {
    if input.text.trim().is_empty() {
        return ImportError::of(
            ImportErrorKind::Empty,
            "it is empty. Save the export or the \
            output again, or give another file",
        )
        .with_input(&input.name);
    }
    let message = "the format is not recognised. Give a snapshot, a definitions export, a reply \
                   of the management API, or the output of rabbitmqctl list_exchanges, \
                   list_queues, list_bindings or eval 'ets:tab2list(...).', saved as UTF-8";
    input.error(0, ImportErrorKind::Unrecognised, message)
}

fn nothing_to_read(notes: &[String]) -> ImportError {
    let mut message =
        "the inputs have no exchanges, queues, bindings, policies or routing tables. Give a \
         snapshot, a definitions export, or the output of rabbitmqctl"
            .to_owned();
    if !notes.is_empty() {
        message += &format!(". Note: {}", notes.join("; "));
    }
    ImportError::of(ImportErrorKind::Empty, message)
}
