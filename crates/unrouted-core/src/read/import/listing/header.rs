//! Recognises the header line of a listing.
//!
//! A listing is the text or CSV that `rabbitmqctl list_*` prints.

use crate::read::import::columns::is_known_column;

/// What stands between the cells of a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Separator {
    Tab,
    /// Tabs that a terminal has turned into spaces.
    Spaces,
    /// This delimiter, with cells that can be quoted.
    Csv(u8),
}

pub(super) struct ListingHeader {
    /// The names as rabbitmqctl spells them, such as `routing_key` for "Routing Key".
    pub(super) columns: Vec<String>,
    pub(super) separator: Separator,
}

impl ListingHeader {
    /// `None` if the line is not a header. `requested` are the columns that the command names.
    pub(super) fn parse(line: &str, requested: &[String]) -> Option<Self> {
        let line = line.trim_end();
        let separator = separator_of(line);
        let columns = column_names(line, separator);
        let known_count = columns
            .iter()
            .filter(|column| is_known_column(column) || requested.contains(column))
            .count();
        let is_header = if separator == Separator::Spaces {
            // Any sentence has spaces, so every word must be a column.
            known_count > 0 && known_count == columns.len()
        } else {
            // Newer RabbitMQ versions add columns, so it is enough that most are known.
            known_count * 2 > columns.len()
                && columns.iter().all(|column| has_form_of_column_name(column))
        };
        if !is_header {
            return None;
        }
        Some(Self { columns, separator })
    }

    pub(super) fn has(&self, column: &str) -> bool {
        self.columns.iter().any(|name| name == column)
    }
}

/// The first tab, comma or semicolon in a header line is its separator. Tabs between quoted names
/// count as CSV.
fn separator_of(line: &str) -> Separator {
    let is_quoted = line.starts_with('"');
    match line.bytes().find(|byte| b"\t,;".contains(byte)) {
        Some(b'\t') if !is_quoted => Separator::Tab,
        Some(delimiter) => Separator::Csv(delimiter),
        None if line.contains(' ') => Separator::Spaces,
        // The line has only one column.
        None if is_quoted => Separator::Csv(b','),
        None => Separator::Tab,
    }
}

fn column_names(line: &str, separator: Separator) -> Vec<String> {
    let delimiters: &[char] = if separator == Separator::Spaces {
        &[' ']
    } else {
        &['\t', ',', ';']
    };
    let mut columns = Vec::new();
    for cell in line.split(delimiters) {
        let title = cell.trim_matches(['"', ' ']);
        if !title.is_empty() {
            columns.push(title.to_lowercase().replace(' ', "_"));
        }
    }
    columns
}

fn has_form_of_column_name(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'_' || byte == b'-')
}
