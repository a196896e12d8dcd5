//! Finds the outputs in a text, among prompts, commands and banners.
//!
//! An output is JSON, a listing from `rabbitmqctl list_*`, or a dump of a routing table from
//! `rabbitmqctl eval`. A banner is the line above a listing, such as `Listing queues for vhost /
//! ...`.
//!
//! Any other line is skipped, unless it looks like a piece of an output. That output is then
//! damaged or lacks its start, and it is refused, because half a table would give false findings.

use std::sync::Arc;

use super::command::parse_command;
use super::context::{Banner, OutputContext};
use super::error::{ImportError, ImportErrorKind};
use super::input::InputText;
use super::lines::{Opening, is_failure, is_prompt, is_timeout_notice};
use super::{Chosen, Importer, dumps, json, listing, report, terraform};
use crate::model::phrase::excerpt;

/// A part of an input that is not damaged, but is of no use.
pub(super) struct UnusedPart {
    pub(super) offset: usize,
    /// Words that can follow "it is".
    pub(super) description: &'static str,
}

/// Adds every output in the text to `importer`. Returns the first part that was of no use.
pub(super) fn read(
    importer: &mut Importer,
    input: &Arc<InputText>,
) -> Result<Option<UnusedPart>, ImportError> {
    if input.text.starts_with("# TYPE ") || input.text.starts_with("# HELP ") {
        return Ok(Some(UnusedPart {
            offset: 0,
            description: "a page of Prometheus metrics, which has no topology",
        }));
    }
    let mut reader = PasteReader {
        importer,
        input,
        offset: 0,
        context: OutputContext::default(),
        first_unused: None,
    };
    while let Some(line) = input.lines_from(reader.offset).next() {
        match reader.read_from_line(line.trim_end_matches('\n'))? {
            Some(end_of_output) => {
                reader.offset = end_of_output;
                reader.context = OutputContext::default();
            }
            None => reader.offset += line.len(),
        }
    }
    reader.require_no_missing_dump()?;
    // A listing was announced, but no rows followed. rabbitmqctl prints only the banner for a vhost
    // without such objects, but a listing that was cut there looks the same.
    if reader.context.kind.is_some() {
        reader.record_unused("a listing without rows, which is either empty or cut short");
    }
    Ok(reader.first_unused)
}

struct PasteReader<'a> {
    importer: &'a mut Importer,
    input: &'a Arc<InputText>,
    /// The start of the current line.
    offset: usize,
    /// What the lines since the last output say about the next one.
    context: OutputContext,
    first_unused: Option<UnusedPart>,
}

impl PasteReader<'_> {
    /// Reads the current line. If an output starts there, reads all of it and returns its end.
    ///
    /// Returns `None` for a line that starts no output. A command or a banner is then kept in
    /// `context`, and anything else that is harmless is skipped.
    fn read_from_line(&mut self, line: &str) -> Result<Option<usize>, ImportError> {
        if line.trim().is_empty() {
            return Ok(None);
        }
        if line.starts_with("<<<<<<< ") {
            let message = "this line marks a merge conflict. Resolve the conflict first";
            return Err(self.error(ImportErrorKind::Ambiguous, message));
        }
        if report::starts_at(line) {
            return report::read(self.importer, self.input, self.offset).map(Some);
        }
        if let Some(opening) = Opening::of(&self.input.text[self.offset..]) {
            let end = match opening {
                Opening::ErlangTerms => self.read_dump()?,
                // `[]` is JSON if a command or a banner announced a list of objects. Otherwise it
                // is taken for an empty table.
                Opening::EmptyList if self.context.kind.is_none() => self.read_dump()?,
                Opening::EmptyList | Opening::Json => self.read_json()?,
            };
            return Ok(Some(end));
        }
        if let Some(command) = parse_command(line) {
            self.start_command(line, command)?;
            return Ok(None);
        }
        if let Some(banner) = Banner::parse(line) {
            self.context.add_banner(&banner);
            return Ok(None);
        }
        if is_timeout_notice(line) || self.context.is_unrelated {
            return Ok(None);
        }
        if is_failure(line) {
            return Err(self.failed_command(line));
        }
        if let Some(listing) = listing::read(self.input, self.offset, &self.context)? {
            if let Some(note) = listing.note {
                self.importer.notes.push(note);
            }
            self.importer.lists.push(listing.objects);
            return Ok(Some(listing.end));
        }
        self.refuse_piece_of_output(line)?;
        Ok(None)
    }

    /// Makes `command` the context of the next output. Fails if the previous command's dump is
    /// missing, or if this command's list or dump went through a filter such as `grep`.
    fn start_command(&mut self, line: &str, command: OutputContext) -> Result<(), ImportError> {
        self.require_no_missing_dump()?;
        if let Some(filter) = command.filter
            && (command.kind.is_some() || command.expects_dump)
        {
            let message = format!(
                "the output went through {filter}, so rows may be missing. \
                 Run the command again without {filter}, or remove this output from the file"
            );
            return Err(self.error(ImportErrorKind::Incomplete, message));
        }
        // Remember the node of a listing, so that it is reported if the files have no dump from it.
        if command.kind.is_some()
            && line.contains("rabbitmqctl")
            && let Some(node) = command.node.as_ref().or(command.prompt_host.as_ref())
        {
            self.importer.nodes_with_listings.insert(node.clone());
        }
        self.context = command;
        Ok(())
    }

    /// Reads the JSON value at the current line, and returns where it ends.
    fn read_json(&mut self) -> Result<usize, ImportError> {
        let value = json::value_at(self.input, self.offset)?;
        let name = &self.input.name;
        if let Some(document) = terraform::document(value.get()) {
            match terraform::to_definitions(name, &document)? {
                Some(definitions) => self.importer.add_text(name, definitions, Chosen::ByName)?,
                None => self.record_unused(terraform::NO_RESOURCE),
            }
        } else if !json::read(self.importer, self.input, self.offset, value, &self.context)? {
            self.record_unused(json::OTHER_JSON);
        }
        Ok(self.input.offset_of(value.get()) + value.get().len())
    }

    /// Reads the list of Erlang terms at the current line, and returns where it ends.
    fn read_dump(&mut self) -> Result<usize, ImportError> {
        let list = dumps::find(self.input, self.offset, &self.context)?;
        if let Some(dump) = list.dump {
            self.importer.dumps.push(dump);
        } else if !self.context.is_unrelated {
            self.record_unused("an empty list, and no command or file name says which table it is");
        }
        Ok(list.end)
    }

    fn require_no_missing_dump(&self) -> Result<(), ImportError> {
        if self.context.expects_dump {
            let message = "the text is cut short: a command dumps a table, but its output is \
                           missing. Copy the command together with its output";
            return Err(self.error(ImportErrorKind::Incomplete, message));
        }
        Ok(())
    }

    fn failed_command(&self, line: &str) -> ImportError {
        let advice = if line.starts_with("%ArgumentError") {
            "RabbitMQ 4.2 fails like this when it lists arguments as CSV. Run rabbitmqctl with \
             --formatter json"
        } else {
            "Fix the cause, run the command again, and use its new output"
        };
        let message = format!(
            "the command failed with `{}`, so its output is not complete. {advice}",
            excerpt(line, 100)
        );
        self.error(ImportErrorKind::Incomplete, message)
    }

    /// Fails if a line that belongs to no output looks like a piece of one.
    fn refuse_piece_of_output(&self, line: &str) -> Result<(), ImportError> {
        if is_prompt(line) {
            return Ok(());
        }
        if is_part_of_drawn_table(line) {
            let message = "a table with drawn borders cannot be read, because it does not keep \
                           names exactly. Run rabbitmqctl with --formatter json. With \
                           rabbitmqadmin, export the definitions instead";
            return Err(self.error(ImportErrorKind::Unrecognised, message));
        }
        let message = if is_part_of_erlang_terms(line) {
            "the text seems to be cut short at the top: this line looks like the middle of a \
             table dump. Copy the output from its first line. If the line is other text, such as \
             a log, remove it"
        } else if is_part_of_json(line) {
            "the text seems to be cut short at the top: this line looks like JSON that lacks its \
             start. Copy the output from its first line. If the line is other text, remove it"
        } else if is_row_of_listing(line) {
            "this looks like a row of a listing, but its columns are not known. Put the line of \
             column names or the rabbitmqctl command above the rows, make sure that no line is \
             wrapped, and save the file as UTF-8"
        } else {
            return Ok(());
        };
        Err(self.error(ImportErrorKind::Incomplete, message))
    }

    fn record_unused(&mut self, description: &'static str) {
        self.first_unused.get_or_insert(UnusedPart {
            offset: self.offset,
            description,
        });
    }

    fn error(&self, kind: ImportErrorKind, message: impl Into<String>) -> ImportError {
        self.input.error(self.offset, kind, message)
    }
}

fn is_part_of_drawn_table(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with(['│', '┌']) || line.starts_with("+--")
}

fn is_part_of_erlang_terms(line: &str) -> bool {
    line.contains("{resource,")
        || line.contains("<<\"")
        || line.trim_start().starts_with("{topic_trie")
}

fn is_part_of_json(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with(",{\"") || (line.starts_with('"') && line.contains("\":"))
}

fn is_row_of_listing(line: &str) -> bool {
    // A spreadsheet pads a title with empty cells, and a title is not a row.
    let cells = line.trim_end_matches(['"', ',', ';', '\t', ' ']);
    cells.trim().contains('\t') || cells.contains("\",\"")
}
