//! Finds the outputs in a text, among prompts, commands and banners.
//!
//! A line that is none of these is passed over, unless it looks like a piece of an output. Then the output's
//! beginning is missing or it is damaged, and reading on would give half a table.

use std::sync::Arc;

use super::context::{Context, is_prompt};
use super::{ImportError, Importer, Input, dumps, json, listing};
use crate::model::phrase::excerpt;

/// Where something whole but of no use begins, and what it is.
pub(super) type Unused = Option<(usize, &'static str)>;

/// What starts at the beginning of a line.
#[derive(PartialEq)]
enum Opening {
    Json,
    Terms,
    /// `[]`, which is both.
    EmptyList,
}

fn opening(text: &str) -> Option<Opening> {
    let mut characters = text.chars().filter(|character| !character.is_whitespace());
    match (characters.next()?, characters.next(), characters.next()) {
        ('[', Some(']'), _) => Some(Opening::EmptyList),
        ('[', Some('{'), Some('a'..='z' | '{')) => Some(Opening::Terms),
        ('[', Some('{' | '"') | None, _) | ('{', Some('"' | '}' | '/') | None, _) => {
            Some(Opening::Json)
        }
        _ => None,
    }
}

/// Whether a line ends the listing before it.
pub(super) fn starts_something_else(line: &str) -> bool {
    let is_banner = Context::default().read_banner(line) || line.starts_with("Timeout: ");
    is_banner
        || is_prompt(line)
        || is_failure(line)
        || Context::of_command(line).is_some()
        || (!line.contains('\t') && opening(line).is_some())
}

fn is_failure(line: &str) -> bool {
    let starts = [
        "Error:",
        "Error (",
        "%ArgumentError",
        "** (",
        "Stack trace",
        "{:badrpc",
        "{badrpc",
        "command terminated with exit code",
    ];
    !line.contains('\t') && starts.iter().any(|start| line.starts_with(start))
}

pub(super) fn read(importer: &mut Importer, input: &Arc<Input>) -> Result<Unused, ImportError> {
    let text = input.text.as_str();
    if text.starts_with("# TYPE ") || text.starts_with("# HELP ") {
        return Ok(Some((0, "Prometheus metrics, and no topology")));
    }
    let (mut offset, mut context, mut unused) = (0, Context::default(), None);
    let no_output = |offset| {
        input.error(
            offset,
            "it is cut short: the table that the command dumps does not follow",
        )
    };
    while let Some(whole_line) = text[offset..].split_inclusive('\n').next() {
        let (line, next) = (whole_line.trim_end_matches('\n'), offset + whole_line.len());
        let opening = (!line.trim().is_empty())
            .then(|| opening(&text[offset..]))
            .flatten();
        let end = if let Some(opening) = opening {
            Some(structured(
                importer,
                input,
                offset,
                opening,
                &context,
                &mut unused,
            )?)
        } else if let Some(command) = Context::of_command(line) {
            if context.dumps {
                return Err(no_output(offset));
            }
            if let Some(filter) = command
                .filter
                .filter(|_| command.kind.is_some() || command.dumps)
            {
                let cause = format!(
                    "the output went through {filter}, so it is not whole. Leave it out, or list again without"
                );
                return Err(input.error(offset, cause));
            }
            if command.kind.is_some() && line.contains("rabbitmqctl") {
                importer
                    .listed_on
                    .extend(command.node.clone().or(command.host.clone()));
            }
            context = command;
            None
        } else if line.trim().is_empty()
            || line.starts_with("Timeout: ")
            || context.read_banner(line)
            || context.unrelated
        {
            None
        } else if is_failure(line) {
            let hint = if line.starts_with("%ArgumentError") {
                ". RabbitMQ 4.2 cannot list arguments as CSV: use --formatter json"
            } else {
                ""
            };
            return Err(input.error(
                offset,
                format!(
                    "the command failed, so its output is not whole: {}{hint}",
                    excerpt(line, 100)
                ),
            ));
        } else if let Some((section, end)) = listing::read(input, offset, &context)? {
            importer.notes.extend(section.note.clone());
            importer.sections.push(section);
            Some(end)
        } else if let Some(cause) = fragment(line) {
            return Err(input.error(offset, cause));
        } else {
            None
        };
        if end.is_some() {
            context = Context::default();
        }
        offset = end.unwrap_or(next);
    }
    if context.dumps {
        return Err(no_output(offset));
    }
    // A vhost without such objects prints just its banner, and so does a listing that was cut off there.
    Ok(unused.or(context.kind.map(|_| {
        (
            offset,
            "the start of a listing with no rows, which is either empty or cut short",
        )
    })))
}

/// Reads JSON or printed terms, and returns where they end.
fn structured(
    importer: &mut Importer,
    input: &Arc<Input>,
    offset: usize,
    opening: Opening,
    context: &Context,
    unused: &mut Unused,
) -> Result<usize, ImportError> {
    let is_table =
        opening == Opening::Terms || (opening == Opening::EmptyList && context.kind.is_none());
    if !is_table {
        let (end, other) = json::read(importer, input, offset, context)?;
        *unused = unused.or(other.map(|what| (offset, what)));
        return Ok(end);
    }
    let (dump, end) = dumps::find(input, offset, context)?;
    match dump {
        Some(dump) => importer.dumps.push(dump),
        None if context.unrelated => {}
        None => {
            *unused = unused.or(Some((
                offset,
                "an empty list, with nothing to say which table it is",
            )))
        }
    }
    Ok(end)
}

fn fragment(line: &str) -> Option<&'static str> {
    let start = line.trim_start();
    // A spreadsheet pads a title with empty cells.
    let first_cell = line.trim_end_matches(['"', ',', ';', '\t', ' ']);
    if is_prompt(line) {
        None
    } else if start.starts_with(['│', '┌']) || start.starts_with("+--") {
        Some("a drawn table, which loses names; list again with --formatter json")
    } else if line.contains("{resource,")
        || line.contains("<<\"")
        || start.starts_with("{topic_trie")
    {
        Some("a table's rows without its beginning: the paste is cut short at the top")
    } else if start.starts_with(",{\"") || (start.starts_with('"') && line.contains("\":")) {
        Some("a piece of JSON without its beginning: the paste is cut short at the top")
    } else if first_cell.trim().contains('\t') || first_cell.contains("\",\"") {
        Some(
            "a row of a listing with no header, banner or command above it, so its columns are not known",
        )
    } else {
        None
    }
}
