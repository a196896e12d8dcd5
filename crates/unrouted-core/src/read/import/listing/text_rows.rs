//! Reads the rows of a listing whose cells are separated by tabs or spaces.
//!
//! rabbitmqctl escapes nothing. A name can hold the tab that separates the cells, and a key can
//! hold the newline that ends the row. So a row is accepted only if there is exactly one way to
//! split it in which every cell is valid for its column.
//!
//! A listing is the output of `rabbitmqctl list_*`. Its cells are separated by spaces only where a
//! terminal has replaced the tabs.

use super::ListingRows;
use super::header::{ListingHeader, Separator};
use crate::read::import::arguments::table_from_cell;
use crate::read::import::columns::{ObjectKind, holds_free_text, holds_table};
use crate::read::import::error::{ImportError, ImportErrorKind};
use crate::read::import::input::InputText;
use crate::read::import::lines::ends_listing;

// Trying every way to split a row takes long, so these limits bound the search.
const MAX_LINES_IN_ROW: usize = 8;
const MAX_EXTRA_TABS_IN_ROW: usize = 8;
const MAX_CHOICES_FOR_CELL: usize = 64;

pub(super) fn read(
    input: &InputText,
    start: usize,
    header: &ListingHeader,
    kind: Option<ObjectKind>,
) -> Result<ListingRows, ImportError> {
    let mut rows = ListingRows::default();
    let mut offset = start;
    let mut may_have_empty_name = kind != Some(ObjectKind::Queues);
    while let Some(line) = input.lines_from(offset).next() {
        if line.trim().is_empty() {
            // With one column, any text after the listing would pass for a row. The default
            // exchange's empty name can be anywhere in a list of exchanges, but only once.
            if header.columns.len() == 1 && !may_have_empty_name {
                break;
            }
            may_have_empty_name = false;
            offset += line.len();
            continue;
        }
        if is_after_listing(line, header) {
            break;
        }
        let (cells, end_of_row) = read_row(input, offset, header)?;
        rows.push(offset, &header.columns, cells);
        offset = end_of_row;
    }
    rows.end = offset;
    Ok(rows)
}

fn rows_have_tabs(header: &ListingHeader) -> bool {
    header.separator == Separator::Tab && header.columns.len() > 1
}

/// Whether the listing has ended before this line. A prompt, a command and the like always end it.
/// If its rows have tabs, so does a new header, or a complete line without a tab.
fn is_after_listing(line_with_newline: &str, header: &ListingHeader) -> bool {
    let line = line_with_newline.trim_end_matches('\n');
    if ends_listing(line) || line.starts_with("```") {
        return true;
    }
    if !rows_have_tabs(header) {
        return false;
    }
    // A last line with neither a tab nor a newline may be a row that was cut short. It stays in the
    // listing, so that `read_row` refuses it.
    let is_other_text = !line.contains('\t') && line_with_newline.ends_with('\n');
    is_other_text || ListingHeader::parse(line, &[]).is_some()
}

/// Returns the cells of the row at `offset`, and where the row ends. The row is the fewest lines
/// that can be split into the columns.
fn read_row<'t>(
    input: &'t InputText,
    offset: usize,
    header: &ListingHeader,
) -> Result<(Vec<&'t str>, usize), ImportError> {
    let max_lines = if rows_have_tabs(header) {
        MAX_LINES_IN_ROW
    } else {
        1
    };
    let mut end = offset;
    for line in input.lines_from(offset).take(max_lines) {
        end += line.len();
        let mut splits = ways_to_split(input.text[offset..end].trim_end_matches('\n'), header);
        if splits.len() > 1 {
            let message = "the row can be read in two ways, because a name or a key holds a tab, \
                           or the tabs became spaces. Run rabbitmqctl with --formatter json";
            return Err(input.error(offset, ImportErrorKind::Ambiguous, message));
        }
        if let Some(cells) = splits.pop() {
            return Ok((cells, end));
        }
    }
    let message = if header.separator == Separator::Spaces {
        "the row is cut short, or its tabs became spaces and its columns can no longer be told \
         apart. Run rabbitmqctl with --formatter json"
            .to_owned()
    } else {
        format!(
            "the row is cut short, or does not fit the columns ({}). Copy the output again, \
             and make sure that no line is wrapped",
            header.columns.join(", ")
        )
    };
    Err(input.error(offset, ImportErrorKind::Invalid, message))
}

/// The ways to split a row into valid cells. The search stops at the second.
fn ways_to_split<'t>(mut row: &'t str, header: &ListingHeader) -> Vec<Vec<&'t str>> {
    if header.separator == Separator::Spaces {
        row = row.trim_end();
    } else if row.matches('\t').count() >= header.columns.len() + MAX_EXTRA_TABS_IN_ROW {
        return Vec::new();
    }
    let mut splitter = RowSplitter {
        separator: header.separator,
        cells: Vec::new(),
        splits: Vec::new(),
    };
    splitter.split(Some(row), &header.columns);
    splitter.splits
}

struct RowSplitter<'t> {
    separator: Separator,
    /// The cells that have been chosen for the earlier columns.
    cells: Vec<&'t str>,
    /// The complete ways to split the row that have been found.
    splits: Vec<Vec<&'t str>>,
}

/// One way to take the next cell from a row.
struct CellChoice<'t> {
    cell: &'t str,
    /// `None` if the row is used up, and `Some("")` if an empty cell remains.
    rest: Option<&'t str>,
}

impl<'t> RowSplitter<'t> {
    /// Tries each way to fill the remaining `columns` from the `rest` of the row.
    fn split(&mut self, rest: Option<&'t str>, columns: &[String]) {
        let Some((column, later_columns)) = columns.split_first() else {
            // Every column is filled. That is a valid split only if no text is left over.
            if rest.is_none() {
                self.splits.push(self.cells.clone());
            }
            return;
        };
        let choices = if self.separator == Separator::Spaces {
            choices_at_spaces(rest, column)
        } else {
            choices_at_tabs(rest, column)
        };
        for choice in choices {
            if self.splits.len() < 2 && is_valid_cell(column, choice.cell) {
                self.cells.push(choice.cell);
                self.split(choice.rest, later_columns);
                self.cells.pop();
            }
        }
    }
}

/// The ways to take the next cell from a row with tabs. Only a name or a key can hold a tab, so any
/// other cell ends at the first one.
fn choices_at_tabs<'t>(rest: Option<&'t str>, column: &str) -> Vec<CellChoice<'t>> {
    let Some(row) = rest else {
        return Vec::new();
    };
    let up_to_a_tab = row.match_indices('\t').map(|(index, _)| CellChoice {
        cell: &row[..index],
        rest: Some(&row[index + 1..]),
    });
    let all_that_is_left = CellChoice {
        cell: row,
        rest: None,
    };
    let limit = if holds_free_text(column) {
        MAX_CHOICES_FOR_CELL
    } else {
        1
    };
    up_to_a_tab.chain([all_that_is_left]).take(limit).collect()
}

/// The ways to take the next cell from a row with spaces. Only arguments and a policy's definition
/// may hold a space, so any other cell ends at the first one.
fn choices_at_spaces<'t>(rest: Option<&'t str>, column: &str) -> Vec<CellChoice<'t>> {
    let mut choices = Vec::new();
    // These cells are often empty, and an empty cell cannot be seen between spaces.
    if matches!(column, "routing_key" | "policy") {
        choices.push(CellChoice { cell: "", rest });
    }
    let Some(row) = rest else {
        return choices;
    };
    let up_to_a_space = row
        .match_indices(' ')
        .map(|(index, _)| row.split_at(index))
        .filter(|(cell, _)| !cell.ends_with(' '))
        .map(|(cell, rest)| CellChoice {
            cell,
            rest: Some(rest.trim_start()),
        });
    let all_that_is_left = CellChoice {
        cell: row,
        rest: None,
    };
    let limit = if holds_table(column) {
        MAX_CHOICES_FOR_CELL
    } else {
        1
    };
    choices.extend(up_to_a_space.chain([all_that_is_left]).take(limit));
    choices
}

fn is_valid_cell(column: &str, cell: &str) -> bool {
    let cell = cell.trim_end_matches(' ');
    match column {
        "source_kind" => cell == "exchange",
        "destination_kind" => cell == "queue" || cell == "exchange",
        "durable" | "auto_delete" | "internal" => {
            matches!(cell.to_lowercase().as_str(), "true" | "false")
        }
        "messages" | "messages_ready" | "consumers" => {
            cell.bytes().all(|byte| byte.is_ascii_digit())
        }
        // Text with both a newline and a tab is far more likely to be two rows than one key.
        "routing_key" => !(cell.contains('\n') && cell.contains('\t')),
        _ if holds_table(column) => !cell.is_empty() && table_from_cell(cell).is_some(),
        // The broker removes newlines from names. A newline here means that a short row was
        // joined to the next one.
        _ => !cell.contains('\n'),
    }
}
