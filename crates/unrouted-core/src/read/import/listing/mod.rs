//! Reads the text or CSV output of `rabbitmqctl list_*`, with any columns.
//!
//! Such an output is called a listing. A banner is the line above a listing, such as `Listing
//! queues for vhost / ...`. The `context` is what the command and the banner say about the listing.

mod csv_rows;
mod header;
mod text_rows;
mod wrapping;

use super::columns::{ObjectKind, holds_free_text, is_known_column};
use super::context::OutputContext;
use super::error::{ImportError, ImportErrorKind};
use super::fields::{ObjectFields, SourceFormat, guess_kind};
use super::input::InputText;
use super::lines::ends_listing;
use super::object_list::ObjectList;
use header::{ListingHeader, Separator};

/// A listing that has been read.
pub(super) struct ParsedListing {
    pub(super) objects: ObjectList,
    /// A warning for the user about this listing.
    pub(super) note: Option<String>,
    /// The offset at which the listing ends.
    pub(super) end: usize,
}

/// The rows of a listing, split into cells.
#[derive(Default)]
struct ListingRows {
    /// For each row, its cells by the names of their columns.
    fields: Vec<ObjectFields>,
    /// The offset of each row in `fields`, for error messages.
    offsets: Vec<usize>,
    /// The offset at which the listing ends.
    end: usize,
}

impl ListingRows {
    fn push<'c>(
        &mut self,
        offset: usize,
        columns: &[String],
        cells: impl IntoIterator<Item = &'c str>,
    ) {
        let mut fields = serde_json::Map::new();
        for (column, cell) in columns.iter().zip(cells) {
            // White space is part of a name or a key. Elsewhere it is padding.
            let value = if holds_free_text(column) {
                cell
            } else {
                cell.trim()
            };
            fields.insert(column.clone(), value.into());
        }
        self.fields.push(ObjectFields(fields));
        self.offsets.push(offset);
    }
}

/// Reads the listing that starts at `offset`. Returns `None` if no listing starts there.
pub(super) fn read(
    input: &InputText,
    offset: usize,
    context: &OutputContext,
) -> Result<Option<ParsedListing>, ImportError> {
    let first_line = input.lines_from(offset).next().unwrap_or_default();
    if has_mixed_separators(first_line) {
        let message = "the line of column names has both tabs and spaces, so the text was wrapped \
                       or edited. Save the output straight to a file";
        return Err(input.error(offset, ImportErrorKind::Invalid, message));
    }
    let mut first_row = offset;
    let header = if let Some(header) = ListingHeader::parse(first_line, &context.columns) {
        first_row += first_line.len();
        header
    } else if let Some(header) = header_from_context(first_line, context) {
        header
    } else {
        return Ok(None);
    };
    let rows = match header.separator {
        Separator::Csv(delimiter) => csv_rows::read(input, first_row, &header.columns, delimiter)?,
        Separator::Tab => {
            wrapping::refuse_wrapped_lines(input, offset)?;
            text_rows::read(input, first_row, &header, context.kind)?
        }
        Separator::Spaces => text_rows::read(input, first_row, &header, context.kind)?,
    };
    let mut objects = to_objects(input, &header, &rows, context)?;
    objects.lacks_arguments = objects.kind == ObjectKind::Bindings && !header.has("arguments");

    let mut note = None;
    let is_csv = matches!(header.separator, Separator::Csv(_));
    // RabbitMQ 4.2 stops a CSV listing at the first row that has arguments. So the listing may have
    // been cut only if it has that column, and the column is empty in every row.
    let has_empty_arguments = |row: &ObjectFields| row.str("arguments") == Some("");
    if is_csv && rows.fields.iter().all(has_empty_arguments) {
        note = Some(format!(
            "{} may be partial, because RabbitMQ 4.2 ends a CSV listing at the first row that has \
             arguments. To be sure, run rabbitmqctl with --formatter json",
            input.name
        ));
    }
    Ok(Some(ParsedListing {
        objects,
        note,
        end: rows.end,
    }))
}

/// Whether a header has two names of columns in one cell.
fn has_mixed_separators(line: &str) -> bool {
    let mut cells = line.split('\t');
    line.contains('\t')
        && line.split_whitespace().all(is_known_column)
        && cells.any(|cell| cell.split_whitespace().count() > 1)
}

/// The columns of a listing without a header, if a command or a banner announced the listing and
/// `line` can be its first row.
fn header_from_context(line: &str, context: &OutputContext) -> Option<ListingHeader> {
    let kind = context.kind?;
    // A row has tabs, unless the command asks for only one column.
    let is_row = line.contains('\t') || (context.columns.len() == 1 && !ends_listing(line));
    if !is_row {
        return None;
    }
    let columns = if context.columns.is_empty() {
        kind.default_columns()
            .iter()
            .copied()
            .map(String::from)
            .collect()
    } else {
        context.columns.clone()
    };
    Some(ListingHeader {
        columns,
        separator: Separator::Tab,
    })
}

fn to_objects(
    input: &InputText,
    header: &ListingHeader,
    rows: &ListingRows,
    context: &OutputContext,
) -> Result<ObjectList, ImportError> {
    // rabbitmqctl prints the header only if there is a row.
    if rows.fields.is_empty() {
        let message = "the listing is cut short after its header. Copy all of the output";
        return Err(input.error(rows.end, ImportErrorKind::Incomplete, message));
    }
    let columns = header.columns.join(", ");
    let Some(kind) = context.kind.or_else(|| guess_kind(&rows.fields)) else {
        let message = format!(
            "the columns ({columns}) do not show what kind of object this listing has. Put the \
             rabbitmqctl command, or its `Listing ...` line, above the listing"
        );
        return Err(input.error(rows.end, ImportErrorKind::Unrecognised, message));
    };
    let mut objects = ObjectList::new(input, kind, SourceFormat::Listing, context.vhost.clone());
    for (fields, &offset) in rows.fields.iter().zip(&rows.offsets) {
        if let Err(error) = objects.add(fields) {
            let message = format!(
                "{error}. The listing has these columns: {columns}. Correct the row, or make the \
                 listing again with every column that is needed"
            );
            return Err(input
                .error(offset, ImportErrorKind::Invalid, message)
                .caused_by(error));
        }
    }
    Ok(objects)
}
