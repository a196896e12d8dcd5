//! Reads files and pasted terminal output into a snapshot. Formats are recognised by content.

mod context;
mod dumps;
mod json;
mod listing;
mod merge;
mod operator;
mod paste;
mod record;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

pub use text::{LARGEST_INPUT, decode};

use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::unmodelled::Unmodelled;
use context::{Context, Kind};
use dumps::Dump;
use merge::Section;

/// An input that cannot be used: which, where, and why.
#[derive(Debug, thiserror::Error)]
pub struct ImportError {
    input: Option<String>,
    line: Option<usize>,
    cause: String,
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.input, self.line) {
            (Some(input), Some(line)) => write!(f, "{input}, line {line}: {}", self.cause),
            (Some(input), None) => write!(f, "{input}: {}", self.cause),
            (None, _) => f.write_str(&self.cause),
        }
    }
}

impl ImportError {
    fn general(cause: impl Into<String>) -> Self {
        Self {
            input: None,
            line: None,
            cause: cause.into(),
        }
    }

    pub(crate) fn at_line(name: &str, line: usize, cause: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            ..Self::in_input(name, cause)
        }
    }

    pub(crate) fn in_input(name: &str, cause: impl Into<String>) -> Self {
        Self {
            input: Some(name.into()),
            ..Self::general(cause)
        }
    }
}

/// The decoded text of one input.
struct Input {
    name: String,
    text: String,
}

impl Input {
    fn error(&self, offset: usize, cause: impl Into<String>) -> ImportError {
        let before = &self.text.as_bytes()[..offset.min(self.text.trim_end().len())];
        let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
        ImportError {
            line: Some(line),
            ..ImportError::in_input(&self.name, cause)
        }
    }

    /// Where a slice of the text begins.
    fn offset_of(&self, part: &str) -> usize {
        part.as_ptr()
            .addr()
            .saturating_sub(self.text.as_ptr().addr())
    }
}

/// How an input came to be read.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Chosen {
    ByName,
    /// It lies in a folder, where whole files of some other kind are passed over with a note.
    WithFolder,
}

/// Gathers any number of inputs, in any order, into one snapshot.
#[derive(Default)]
pub struct Importer {
    sections: Vec<Section>,
    dumps: Vec<Dump>,
    listed_on: BTreeSet<String>,
    snapshots: Vec<(String, Snapshot)>,
    version: Option<String>,
    cluster: Option<Name>,
    /// By vhost. `None` is the vhost of an input that names none.
    default_queue_types: BTreeMap<Option<Name>, Name>,
    unmodelled: Unmodelled,
    notes: Vec<String>,
}

impl Importer {
    /// `name` is a path as the user would know it. It may also tell which node and table a dump is from.
    pub fn add(&mut self, name: &str, bytes: Vec<u8>, chosen: Chosen) -> Result<(), ImportError> {
        let mut text = decode(name, bytes)?;
        if operator::is_manifest(&text) {
            let why = "it has no Exchange, Queue, Binding or Policy of the topology operator";
            match operator::definitions(name, &text)? {
                Some(definitions) => text = definitions,
                None if chosen == Chosen::ByName => return Err(ImportError::in_input(name, why)),
                None => {
                    self.pass_over(name, why);
                    return Ok(());
                }
            }
        }
        let input = Arc::new(Input {
            name: name.into(),
            text,
        });
        let found = |importer: &Self| {
            importer.sections.len() + importer.dumps.len() + importer.snapshots.len()
        };
        let before = found(self);
        let unused = paste::read(self, &input)?;
        match unused {
            _ if found(self) > before => self
                .notes
                .extend(unused.map(|(_, what)| format!("{name} also holds {what}"))),
            Some((_, what)) if chosen == Chosen::WithFolder => {
                self.pass_over(name, &format!("it holds {what}"))
            }
            Some((offset, what)) => {
                return Err(input.error(offset, format!("not recognised: it holds {what}")));
            }
            None if input.text.trim().is_empty() => {
                return Err(ImportError::in_input(name, "it is empty"));
            }
            None => {
                let cause = "not recognised. Expected a snapshot, a definitions export, a reply of the management API, or the \
                             output of rabbitmqctl list_exchanges, list_queues, list_bindings or eval 'ets:tab2list(...).'";
                return Err(input.error(0, cause));
            }
        }
        Ok(())
    }

    /// Why nothing has been read, if every input was passed over.
    pub(crate) fn passed_over(&self) -> Option<String> {
        (self.sections.is_empty() && self.dumps.is_empty() && self.snapshots.is_empty())
            .then(|| self.notes.join("; "))
    }

    /// Notes a file of a folder that is not read.
    pub fn pass_over(&mut self, name: &str, why: &str) {
        self.notes.push(format!("{name} was passed over: {why}"));
    }

    /// Adds the management API's whole answer for `exchanges`, `queues`, `bindings`, `policies` or `operator-policies`.
    pub fn add_reply(
        &mut self,
        vhost: &Name,
        endpoint: &str,
        body: Vec<u8>,
    ) -> Result<(), ImportError> {
        let name = format!("the API's list of {endpoint} in vhost {vhost}");
        let input = Input {
            text: decode(&name, body)?,
            name,
        };
        let context = Context {
            kind: Kind::named(endpoint),
            vhost: Some(vhost.clone()),
            ..Context::default()
        };
        self.sections.push(json::whole_reply(&input, &context)?);
        Ok(())
    }

    /// `vhost` is given to inputs that do not name theirs.
    pub fn finish(mut self, vhost: Option<&Name>) -> Result<Snapshot, ImportError> {
        if let Some((name, snapshot)) = self.snapshots.pop() {
            if self.snapshots.is_empty() && self.sections.is_empty() && self.dumps.is_empty() {
                return Ok(snapshot);
            }
            return Err(ImportError::in_input(
                &name,
                "a snapshot is whole in itself, and cannot be combined with other inputs",
            ));
        }
        let mut snapshot = Snapshot {
            rabbitmq_version: self.version,
            cluster: self.cluster,
            notes: self.notes,
            unmodelled: self.unmodelled,
            ..Snapshot::default()
        };
        let nodes = dumps::nodes(self.dumps, &self.listed_on, &mut snapshot)?;
        if self.sections.is_empty() && nodes.is_empty() {
            return Err(ImportError::general(format!(
                "nothing to read: {}",
                snapshot.notes.join("; ")
            )));
        }
        merge::merge(self.sections, nodes, vhost, &mut snapshot)?;
        for (name, kind) in self.default_queue_types {
            let name = name
                .or_else(|| vhost.cloned())
                .unwrap_or_else(|| snapshot.default_vhost());
            if let Some(vhost) = snapshot.vhosts.get_mut(&name) {
                vhost.set_default_queue_type(&kind);
            }
        }
        snapshot.notes.sort();
        snapshot.notes.dedup();
        Ok(snapshot)
    }
}
