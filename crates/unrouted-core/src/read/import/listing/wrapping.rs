//! Notices a listing whose long lines were broken in two by a terminal, a mail or an editor.
//!
//! A key can hold a newline, so the two halves of such a line could pass for one valid row.

use crate::read::import::error::{ImportError, ImportErrorKind};
use crate::read::import::input::InputText;
use crate::read::import::lines::ends_listing;

const TAB_STOP: usize = 8;
/// Nothing wraps its lines at fewer columns.
const NARROWEST_WRAP: usize = 40;

/// Fails if one of the longest lines is followed by what can only be the rest of it.
pub(super) fn refuse_wrapped_lines(input: &InputText, start: usize) -> Result<(), ImportError> {
    let lines: Vec<&str> = input
        .lines_from(start)
        .map(|line| line.trim_end_matches('\n'))
        .take_while(|line| !line.is_empty() && !ends_listing(line))
        .collect();
    let tabs = |line: &str| line.matches('\t').count();
    let tabs_in_row = lines.first().map_or(0, |line| tabs(line));
    // A terminal counts columns, and other programs count characters.
    for width_of in [columns, |line: &str| line.chars().count()] {
        let widest = lines.iter().map(|line| width_of(line)).max().unwrap_or(0);
        for pair in lines.windows(2) {
            // A line that breaks before a tab can be shorter by up to one tab stop.
            let is_full = widest >= NARROWEST_WRAP && width_of(pair[0]) + TAB_STOP > widest;
            if is_full && tabs(pair[1]) < tabs_in_row && !is_prose(pair[1]) {
                let message = "the row is cut short, or the listing's long lines are wrapped. Save \
                               the output straight to a file, or run rabbitmqctl with --formatter \
                               json";
                let offset = input.offset_of(pair[1]);
                return Err(input.error(offset, ImportErrorKind::Invalid, message));
            }
        }
    }
    Ok(())
}

fn columns(line: &str) -> usize {
    line.chars().fold(0, |column, character| match character {
        '\t' => (column + 1).next_multiple_of(TAB_STOP),
        _ => column + 1,
    })
}

/// A sentence, or the end of a block of code in Markdown.
fn is_prose(line: &str) -> bool {
    line.starts_with("```") || (!line.contains(['\t', '"']) && line.split(' ').count() >= 2)
}
