//! Reads the header and the rows of a batch in CSV.

use std::borrow::Cow;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use serde_json::Value as Json;
use serde_json::value::to_raw_value;
use unrouted_core::phrase::count;

use super::line::{BorrowedText, Line};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A header needs both columns of one of these pairs.
const REQUIRED_COLUMNS: [[&str; 2]; 2] = [["exchange", "routing_key"], ["protocol", "address"]];
/// The columns that are read. They have the names of the fields of [`Line`].
const COLUMNS: [&str; 12] = [
    "vhost",
    "exchange",
    "routing_key",
    "headers",
    "queue",
    "body",
    "time",
    "timestamp",
    "payload",
    "payload_encoding",
    "payload_bytes",
    "properties",
];
/// These columns are read too, unless the header has one twice. A log can have several of them.
const DETAIL_COLUMNS: [&str; 7] = [
    "protocol",
    "address",
    "subject",
    "client_id",
    "user",
    "expiration",
    "queue_vhost",
];

pub(super) struct CsvHeader {
    /// Every cell of the header, as it was written.
    pub(super) names: Vec<String>,
    delimiter: u8,
    /// The number of columns. Empty cells at the end of the header do not count.
    width: usize,
    /// The index in a row of each column that is read.
    indexes: BTreeMap<&'static str, usize>,
    /// Whether the header has a space after each delimiter. Such spaces are then not part of a
    /// cell in the rows either.
    has_padding: bool,
    /// Whether [`Self::remove_padding`] leaves some of it in the cells.
    cells_keep_padding: bool,
}

/// A name in lower case and without punctuation, which is the same for `Routing Key`,
/// `routingKey` and `routing_key`.
pub(crate) fn normalized_name(name: &str) -> String {
    name.to_lowercase()
        .replace(|character: char| !character.is_alphanumeric(), "")
}

impl CsvHeader {
    /// Returns `None` if the line does not have the required columns, with any delimiter.
    pub(super) fn parse(line: &[u8]) -> Result<Option<Self>> {
        // Names are compared without their punctuation. With NUL bytes between its letters, a line
        // would pass as a header, and every name in the rows would then have such bytes too.
        if line.contains(&0) {
            return Ok(None);
        }
        for delimiter in DELIMITERS {
            let cells = split_cells(line, delimiter).unwrap_or_default();
            let normalized: Vec<String> = cells.iter().map(normalized_name).collect();
            let has_column = |column: &&str| normalized.contains(&normalized_name(column));
            if !REQUIRED_COLUMNS
                .iter()
                .any(|pair| pair.iter().all(has_column))
            {
                continue;
            }
            let empty_at_end = normalized.iter().rev().take_while(|name| name.is_empty());
            return Ok(Some(Self {
                names: cells.iter().map(String::from).collect(),
                delimiter,
                width: normalized.len() - empty_at_end.count(),
                cells_keep_padding: !is_padded(&cells) || line.contains(&b'"'),
                indexes: column_indexes(&normalized)?,
                has_padding: is_padded(&cells),
            }));
        }
        Ok(None)
    }

    /// Removes the spaces at the start of each cell, if the header has such spaces.
    pub(super) fn remove_padding(&self, row: &mut Vec<u8>) {
        if !self.has_padding {
            return;
        }
        let mut state = CsvState::CellStart;
        row.retain(|&byte| {
            if state == CsvState::CellStart && byte == b' ' {
                return false;
            }
            state = state.after(byte, self.delimiter);
            true
        });
    }

    /// Whether the text ends inside a quoted cell.
    pub(super) fn has_open_quote(&self, row: &[u8]) -> bool {
        let mut state = CsvState::CellStart;
        for &byte in row {
            state = state.after(byte, self.delimiter);
        }
        state == CsvState::Quoted
    }

    pub(super) fn parse_row(&self, text: &str) -> Result<Line<'static>> {
        ensure!(
            !self.has_open_quote(text.as_bytes()),
            "a quoted cell is never closed. Add the missing quote"
        );
        let row = self.without_padding(&split_cells(text.as_bytes(), self.delimiter)?);
        ensure!(
            row.len() >= self.width && row.iter().skip(self.width).all(str::is_empty),
            "the row has {}, but the header has {}. Add any missing cell, and put quotes around \
             a cell that contains the separator",
            count(row.len(), "cell"),
            self.width
        );
        // `cell`, `owned` and `boxed` give `None` for an empty cell. They differ only in the type,
        // which each field of `Line` dictates.
        let cell = |column| self.cell(&row, column);
        let owned = |column| cell(column).map(|text| Cow::Owned(text.to_owned()));
        let boxed = |column| cell(column).map(|text| Box::new(Json::from(text)));
        // Here an empty cell is a value: the default exchange, or the empty key.
        let even_if_empty = |column| {
            let text = row.get(*self.indexes.get(column)?)?;
            Some(BorrowedText(Cow::Owned(text.to_owned())))
        };
        let headers = cell("headers").map(serde_json::from_str).transpose();
        Ok(Line {
            vhost: owned("vhost"),
            exchange: even_if_empty("exchange"),
            routing_key: even_if_empty("routing_key"),
            headers: headers.context("the headers cell must be a JSON object")?,
            queue: owned("queue"),
            body: cell("body").map(to_raw_value).transpose()?,
            payload: cell("payload").map(to_raw_value).transpose()?,
            payload_encoding: cell("payload_encoding").map(Json::from),
            payload_bytes: cell("payload_bytes").map(json_or_string),
            properties: cell("properties").map(json_or_string),
            time: cell("time").map(Json::from),
            timestamp: cell("timestamp").map(Json::from),
            protocol: boxed("protocol"),
            address: boxed("address"),
            subject: boxed("subject"),
            client_id: boxed("client_id"),
            user: boxed("user"),
            expiration: boxed("expiration"),
            queue_vhost: boxed("queue_vhost"),
            format: None,
            routing_key_base64: None,
        })
    }

    /// A spreadsheet keeps the padding as a part of each cell, so it can end up inside quotes, or
    /// in only some columns. A column has it if its name does. Spaces after a name show that the
    /// columns were aligned.
    fn without_padding(&self, row: &StringRecord) -> StringRecord {
        let is_padded_name = |name: &String| name.starts_with(' ');
        let is_aligned = self.names.iter().any(|name| name.ends_with(' '));
        if is_aligned {
            return row.iter().map(|cell| cell.trim_matches(' ')).collect();
        }
        let cells = row.iter().enumerate().map(|(index, cell)| {
            match self.cells_keep_padding && self.names.get(index).is_some_and(is_padded_name) {
                true => cell.strip_prefix(' ').unwrap_or(cell),
                false => cell,
            }
        });
        cells.collect()
    }

    /// `None` if the file lacks the column or the cell is empty.
    fn cell<'r>(&self, row: &'r StringRecord, column: &str) -> Option<&'r str> {
        let cell = row.get(*self.indexes.get(column)?)?;
        if cell.is_empty() { None } else { Some(cell) }
    }
}

/// Finds the position of each column that is read. A repeated column is an error if it is one of
/// [`COLUMNS`], and is left out if it is one of [`DETAIL_COLUMNS`].
fn column_indexes(normalized_header: &[String]) -> Result<BTreeMap<&'static str, usize>> {
    let mut indexes = BTreeMap::new();
    for column in COLUMNS {
        match positions(normalized_header, column)[..] {
            [] => {}
            [index] => {
                indexes.insert(column, index);
            }
            _ => bail!("the header has the column {column} twice. Remove one"),
        }
    }
    for column in DETAIL_COLUMNS {
        if let [index] = positions(normalized_header, column)[..] {
            indexes.insert(column, index);
        }
    }
    Ok(indexes)
}

fn positions(normalized_header: &[String], column: &str) -> Vec<usize> {
    let wanted = normalized_name(column);
    let indexes = 0..normalized_header.len();
    indexes
        .filter(|&index| normalized_header[index] == wanted)
        .collect()
}

/// Whether a space follows each delimiter that has a cell after it.
fn is_padded(cells: &StringRecord) -> bool {
    let mut later = cells
        .iter()
        .skip(1)
        .filter(|cell| !cell.is_empty())
        .peekable();
    later.peek().is_some() && later.all(|cell| cell.starts_with(' '))
}

fn split_cells(row: &[u8], delimiter: u8) -> Result<StringRecord> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .delimiter(delimiter)
        .buffer_capacity(row.len() + 1)
        .from_reader(row);
    let mut cells = StringRecord::new();
    reader.read_record(&mut cells)?;
    ensure!(
        !reader.read_record(&mut StringRecord::new())?,
        "the line has a carriage return alone between two rows. Save the file with LF or CRLF \
         line ends"
    );
    Ok(cells)
}

fn json_or_string(cell: &str) -> Json {
    serde_json::from_str(cell).unwrap_or_else(|_| cell.into())
}

/// Where in a cell a CSV reader is.
#[derive(Clone, Copy, PartialEq)]
enum CsvState {
    CellStart,
    Unquoted,
    Quoted,
    /// After a quote in a quoted cell. That quote ends the cell, unless another one follows.
    AfterQuote,
}

impl CsvState {
    /// A quote is special only in a cell that starts with one.
    fn after(self, byte: u8, delimiter: u8) -> Self {
        match self {
            Self::Quoted if byte == b'"' => Self::AfterQuote,
            Self::Quoted => Self::Quoted,
            Self::CellStart | Self::AfterQuote if byte == b'"' => Self::Quoted,
            _ if byte == delimiter => Self::CellStart,
            _ => Self::Unquoted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf16_without_a_byte_order_mark_is_not_a_header() {
        let header = "exchange,routing_key\n";
        assert!(CsvHeader::parse(header.as_bytes()).unwrap().is_some());

        // In UTF-16, each of these letters is followed by a NUL byte.
        let utf16: Vec<u8> = header.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert!(CsvHeader::parse(&utf16).unwrap().is_none());
    }
}
