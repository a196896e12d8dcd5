//! The text and CSV output of `rabbitmqctl list_*`, with any columns.
//!
//! The text form escapes nothing, so a name may hold the tab that parts the columns or the newline that ends
//! the row. A row is accepted when there is exactly one way to read it that fits the columns' types.

use super::context::{Context, Kind};
use super::merge::Section;
use super::paste::starts_something_else;
use super::record::{Format, Record, classify, is_column, printed_table};
use super::{ImportError, Input};

#[derive(Clone, Copy, PartialEq)]
enum Separator {
    Tab,
    /// Tabs that a terminal has turned into spaces.
    Spaces,
    Csv(u8),
}

/// Each record with the offset of its row.
type Rows = Vec<(usize, Record)>;

/// Reads the listing that starts at `offset`, if one does, and returns where it ends.
pub(super) fn read(
    input: &Input,
    offset: usize,
    context: &Context,
) -> Result<Option<(Section, usize)>, ImportError> {
    let line = input.text[offset..]
        .split_inclusive('\n')
        .next()
        .unwrap_or_default();
    let (columns, separator, start) = match (header(line, context), context.kind) {
        (Some((columns, separator)), _) => (columns, separator, offset + line.len()),
        (None, Some(kind))
            if line.contains('\t')
                || (context.columns.len() == 1 && !starts_something_else(line)) =>
        {
            let defaults = || {
                kind.default_columns()
                    .iter()
                    .map(|column| column.to_string())
                    .collect()
            };
            (
                if context.columns.is_empty() {
                    defaults()
                } else {
                    context.columns.clone()
                },
                Separator::Tab,
                offset,
            )
        }
        _ => return Ok(None),
    };
    let (rows, end) = match separator {
        Separator::Csv(delimiter) => csv_rows(input, start, &columns, delimiter)?,
        _ => text_rows(input, start, &columns, separator)?,
    };
    let (offsets, records): (Vec<usize>, Vec<Record>) = rows.into_iter().unzip();
    // rabbitmqctl prints a header only together with a first row.
    let cut_short = || input.error(end, "the listing is cut short after its header");
    let kind = context
        .kind
        .or_else(|| classify(&records))
        .filter(|_| !records.is_empty())
        .ok_or_else(cut_short)?;
    let mut section = Section::new(kind, Format::Listing, context.vhost.clone());
    for (offset, record) in offsets.into_iter().zip(&records) {
        section.add(record).map_err(|cause| {
            input.error(
                offset,
                format!("{cause}; the listing's columns are {}", columns.join(" ")),
            )
        })?;
    }
    let lists_arguments = columns.iter().any(|column| column == "arguments");
    if matches!(separator, Separator::Csv(_))
        && lists_arguments
        && records
            .iter()
            .all(|record| record.text("arguments").is_some_and(|a| a.is_empty()))
    {
        section.note = Some(format!(
            "{} may be partial: RabbitMQ 4.2 ends a CSV listing at the first row that has arguments",
            input.name
        ));
    } else if kind == Kind::Bindings && !lists_arguments {
        section.lacks_arguments = true;
    }
    Ok(Some((section, end)))
}

fn header(line: &str, context: &Context) -> Option<(Vec<String>, Separator)> {
    let line = line.trim_end();
    // Spaces part the columns only where nothing else does.
    let separator = match line
        .bytes()
        .find(|byte| b"\t,;".contains(byte))
        .or(line.bytes().find(|byte| *byte == b' '))
    {
        Some(delimiter @ (b',' | b';')) => Separator::Csv(delimiter),
        Some(b' ') => Separator::Spaces,
        Some(_) if line.starts_with('"') => Separator::Csv(b'\t'),
        None if line.starts_with('"') => Separator::Csv(b','),
        _ => Separator::Tab,
    };
    let marks: &[char] = if separator == Separator::Spaces {
        &[' ']
    } else {
        &['\t', ',', ';']
    };
    let names = line
        .split(marks)
        .map(|name| {
            name.trim_matches(['"', ' '])
                .to_lowercase()
                .replace(' ', "_")
        })
        .filter(|name| !name.is_empty());
    let columns: Vec<String> = names.collect();
    // Newer releases add columns, so with a real separator it is enough that most are known.
    let known = columns
        .iter()
        .filter(|column| is_column(column) || context.columns.contains(column))
        .count();
    let is_word = |column: &String| {
        column
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte))
    };
    let fits = if separator == Separator::Spaces {
        known == columns.len()
    } else {
        known * 2 > columns.len() && columns.iter().all(is_word)
    };
    (fits && known > 0).then_some((columns, separator))
}

fn record<'c>(columns: &[String], cells: impl IntoIterator<Item = &'c str>) -> Record {
    // In a name or a key, white space counts.
    let field = |(column, cell): (&String, &str)| {
        (
            column.clone(),
            if is_free_text(column) {
                cell
            } else {
                cell.trim()
            }
            .into(),
        )
    };
    Record(columns.iter().zip(cells).map(field).collect())
}

fn csv_rows(
    input: &Input,
    start: usize,
    columns: &[String],
    delimiter: u8,
) -> Result<(Rows, usize), ImportError> {
    let (mut end, mut in_quotes) = (start, false);
    for line in input.text[start..].split_inclusive('\n') {
        let is_row = line.starts_with('"')
            || line.trim().is_empty()
            || (line.as_bytes().contains(&delimiter) && !starts_something_else(line));
        if !in_quotes && !is_row {
            break;
        }
        in_quotes ^= line.matches('"').count() % 2 == 1;
        end += line.len();
    }
    let text = &input.text[start..end];
    // rabbitmqctl quotes even an empty cell.
    if in_quotes || (text.starts_with('"') && text.ends_with(char::from(delimiter))) {
        return Err(input.error(end, "the listing is cut short in the middle of a row"));
    }
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let mut rows = Vec::new();
    for row in reader.records() {
        let row = row.map_err(|error| input.error(start, error.to_string()))?;
        let offset = start
            + row
                .position()
                .map_or(0, |position| position.byte() as usize);
        // The default exchange's row is empty too, if no column always has a value.
        let is_a_gap = (row.len() >= columns.len()
            && columns.iter().any(|column| is_never_empty(column)))
            || (columns.len() > 1 && !input.text[offset..].starts_with('"'));
        if is_a_gap && row.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        if row.len() < columns.len() || row.iter().skip(columns.len()).any(|cell| !cell.is_empty())
        {
            return Err(input.error(
                offset,
                format!(
                    "the row has {} cells and the header {}: it is cut short or damaged",
                    row.len(),
                    columns.len()
                ),
            ));
        }
        if let Some((column, _)) = columns
            .iter()
            .zip(&row)
            .find(|(column, cell)| is_never_empty(column) && cell.trim().is_empty())
        {
            return Err(input.error(
                offset,
                format!(
                    "the row has no `{column}`, so it is not rabbitmqctl's. If it is a total or a remark, take it out"
                ),
            ));
        }
        rows.push((offset, record(columns, &row)));
    }
    Ok((rows, end))
}

fn text_rows(
    input: &Input,
    start: usize,
    columns: &[String],
    separator: Separator,
) -> Result<(Rows, usize), ImportError> {
    /// How many newlines a key may hold.
    const MOST_LINES: usize = 8;
    let (text, mut offset, mut rows) = (&input.text, start, Vec::new());
    while let Some(line) = text[offset..].split_inclusive('\n').next() {
        if line.trim().is_empty() {
            offset += line.len();
            continue;
        }
        let bare = line.trim_end_matches('\n');
        let has_tabs = separator == Separator::Tab && columns.len() > 1;
        if starts_something_else(bare)
            || (has_tabs && !bare.contains('\t') && line.ends_with('\n'))
            || (has_tabs && header(bare, &Context::default()).is_some())
        {
            break;
        }
        let ends = text[offset..]
            .split_inclusive('\n')
            .take(if has_tabs { MOST_LINES } else { 1 })
            .scan(offset, |end, line| {
                *end += line.len();
                Some(*end)
            });
        let readings = ends.map(|end| {
            (
                end,
                readings(text[offset..end].trim_end_matches('\n'), columns, separator),
            )
        });
        match readings
            .into_iter()
            .find(|(_, readings)| !readings.is_empty())
        {
            Some((end, readings)) if readings.len() == 1 => {
                rows.push((offset, record(columns, readings[0].iter().copied())));
                offset = end;
            }
            Some(_) => {
                return Err(input.error(
                    offset,
                    "a name holds a tab, and the row can be read in two ways; list again with --formatter json",
                ));
            }
            None if separator == Separator::Spaces => {
                let cause = "the row is cut short, or its tabs became spaces and a name holds a space; list again with --formatter json";
                return Err(input.error(offset, cause));
            }
            None => {
                return Err(input.error(
                    offset,
                    format!(
                        "the row is cut short, or does not fit the columns {}",
                        columns.join(" ")
                    ),
                ));
            }
        }
    }
    Ok((rows, offset))
}

/// Up to two ways to divide a row among the columns.
fn readings<'t>(row: &'t str, columns: &[String], separator: Separator) -> Vec<Vec<&'t str>> {
    let mut found = Vec::new();
    let row = if separator == Separator::Spaces {
        row.trim_end()
    } else {
        row
    };
    // More stray tabs than this is not a row, and trying every division of it would take long.
    if separator == Separator::Spaces || row.matches('\t').count() < columns.len() + 8 {
        divide(Some(row), columns, separator, &mut Vec::new(), &mut found);
    }
    found
}

/// `rest` is `None` once the row is used up, and `Some("")` when an empty cell remains.
fn divide<'t>(
    rest: Option<&'t str>,
    columns: &[String],
    separator: Separator,
    cells: &mut Vec<&'t str>,
    found: &mut Vec<Vec<&'t str>>,
) {
    let Some((column, later)) = columns.split_first() else {
        return found.extend(rest.is_none().then(|| cells.clone()));
    };
    let mut choices = Vec::new();
    if separator == Separator::Spaces && matches!(column.as_str(), "routing_key" | "policy") {
        choices.push(("", rest));
    }
    if let Some(rest) = rest {
        let spaces = separator == Separator::Spaces;
        let ends = rest
            .match_indices(if spaces { ' ' } else { '\t' })
            .map(|(end, _)| end);
        let ends = ends.filter(|end| !spaces || !rest[..*end].ends_with(' '));
        let cuts = ends.map(|end| {
            (
                &rest[..end],
                Some(if spaces {
                    rest[end..].trim_start()
                } else {
                    &rest[end + 1..]
                }),
            )
        });
        let may_hold_separator = if spaces {
            is_table(column)
        } else {
            is_free_text(column)
        };
        choices.extend(
            cuts.chain([(rest, None)])
                .take(if may_hold_separator { 64 } else { 1 }),
        );
    }
    for (cell, rest) in choices.into_iter().filter(|(cell, _)| fits(column, cell)) {
        if found.len() < 2 {
            cells.push(cell);
            divide(rest, later, separator, cells, found);
            cells.pop();
        }
    }
}

fn is_never_empty(column: &str) -> bool {
    matches!(
        column,
        "type" | "durable" | "source_kind" | "destination_kind" | "destination_name"
    )
}

fn is_table(column: &str) -> bool {
    matches!(column, "arguments" | "definition")
}

fn is_free_text(column: &str) -> bool {
    matches!(
        column,
        "name" | "source_name" | "destination_name" | "routing_key" | "pattern"
    )
}

fn fits(column: &str, cell: &str) -> bool {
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
        // With both, it is far likelier two rows than one key.
        "routing_key" => !(cell.contains('\n') && cell.contains('\t')),
        _ if is_table(column) => !cell.is_empty() && printed_table(cell).is_some(),
        // The broker strips newlines from names. One here would be a short row joined to the next.
        _ => !cell.contains('\n'),
    }
}
