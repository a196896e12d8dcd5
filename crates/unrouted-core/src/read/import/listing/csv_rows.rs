//! Reads the rows of a CSV listing, as rabbitmqctl prints it or as a spreadsheet saves it.
//!
//! A listing is the output of `rabbitmqctl list_*`. An offset is a position in the text of the
//! input, in bytes.

use csv::StringRecord;

use super::ListingRows;
use crate::model::phrase::count;
use crate::read::import::columns::is_never_empty;
use crate::read::import::error::{ImportError, ImportErrorKind};
use crate::read::import::input::InputText;
use crate::read::import::lines::ends_listing;

/// Reads the rows from the offset `start` to the end of the listing.
pub(super) fn read(
    input: &InputText,
    start: usize,
    columns: &[String],
    delimiter: u8,
) -> Result<ListingRows, ImportError> {
    let end = find_end(input, start, delimiter)?;
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(&input.text.as_bytes()[start..end]);
    let mut rows = ListingRows {
        end,
        ..ListingRows::default()
    };
    for row in reader.records() {
        let row = row.map_err(|error| {
            let message = format!(
                "the listing is not valid CSV: {error}. Copy the output again, or run rabbitmqctl \
                 with --formatter json"
            );
            input
                .error(start, ImportErrorKind::Invalid, message)
                .caused_by(error)
        })?;
        let offset_in_listing = row.position().map_or(0, |position| position.byte());
        let offset = start + offset_in_listing as usize;
        let is_quoted = input.text[offset..].starts_with('"');
        if is_blank(&row) && !can_be_default_exchange(&row, columns, is_quoted) {
            continue;
        }
        check_row(input, offset, &row, columns)?;
        rows.push(offset, columns, &row);
    }
    Ok(rows)
}

/// The offset of the first line that is not a row. Other output can follow the listing.
fn find_end(input: &InputText, start: usize, delimiter: u8) -> Result<usize, ImportError> {
    let mut end = start;
    let mut is_in_quotes = false;
    for line in input.lines_from(start) {
        let can_start_row = line.starts_with('"')
            || line.trim().is_empty()
            || (line.as_bytes().contains(&delimiter) && !ends_listing(line));
        if !is_in_quotes && !can_start_row {
            break;
        }
        // An odd number of quotes opens or closes a cell that spans several lines.
        if line.matches('"').count() % 2 == 1 {
            is_in_quotes = !is_in_quotes;
        }
        end += line.len();
    }
    // rabbitmqctl quotes even an empty cell, so its output never ends in a delimiter.
    let text = &input.text[start..end];
    let lacks_last_cell = text.starts_with('"') && text.ends_with(char::from(delimiter));
    if is_in_quotes || lacks_last_cell {
        let message = "the listing is cut short in the middle of a row. Copy all of the output";
        return Err(input.error(end, ImportErrorKind::Incomplete, message));
    }
    Ok(end)
}

fn is_blank(row: &StringRecord) -> bool {
    row.iter().all(|cell| cell.trim().is_empty())
}

/// Whether a blank row can be that of the default exchange, whose name is empty. Otherwise it is
/// spacing that a person added.
///
/// It can if it is quoted, as rabbitmqctl writes it, or if the listing has only one column.
fn can_be_default_exchange(row: &StringRecord, columns: &[String], is_quoted: bool) -> bool {
    // The default exchange has a value in a column such as `type`. So a row with an empty cell for
    // such a column is not that exchange.
    let lacks_required_value =
        row.len() >= columns.len() && columns.iter().any(|column| is_never_empty(column));
    !lacks_required_value && (is_quoted || columns.len() <= 1)
}

fn check_row(
    input: &InputText,
    offset: usize,
    row: &StringRecord,
    columns: &[String],
) -> Result<(), ImportError> {
    let has_extra_values = row.iter().skip(columns.len()).any(|cell| !cell.is_empty());
    if row.len() < columns.len() || has_extra_values {
        let message = format!(
            "the row is cut short or damaged: it has {}, but the header has {}. Copy the output \
             again",
            count(row.len(), "cell"),
            columns.len()
        );
        return Err(input.error(offset, ImportErrorKind::Invalid, message));
    }
    for (column, cell) in columns.iter().zip(row) {
        if is_never_empty(column) && cell.trim().is_empty() {
            let message = format!(
                "the row has no `{column}`, which rabbitmqctl never leaves empty. If the row is a \
                 total or a comment, remove it. Otherwise copy the output again"
            );
            return Err(input.error(offset, ImportErrorKind::Invalid, message));
        }
    }
    Ok(())
}
