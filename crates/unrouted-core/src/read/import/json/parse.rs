//! Parses JSON piece by piece, so that a large export is never held in memory as a tree.
//!
//! An offset is a position in the text of the input file, in bytes.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::phrase::excerpt;
use crate::read::import::error::{ImportError, ImportErrorKind};
use crate::read::import::fields::ObjectFields;
use crate::read::import::input::InputText;
use crate::read::import::object_list::ObjectList;
use crate::read::import::text::look_alike_at;

/// How placeholders start in the usual template languages.
const PLACEHOLDER_STARTS: [&str; 4] = ["${", "{{", "{%", "<%"];

/// Text that stands just before a secret.
const SECRET_MARKS: [&str; 3] = ["://", ":\\/\\/", "password"];

/// A JSON object whose values have not been parsed yet.
pub(super) struct JsonObject<'a>(BTreeMap<String, &'a RawValue>);

impl<'de> Deserialize<'de> for JsonObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self)
    }
}

impl<'a> JsonObject<'a> {
    /// A field's value. `None` if the field is absent or has another type.
    pub(super) fn get<T: Deserialize<'a>>(&self, field: &str) -> Option<T> {
        serde_json::from_str(self.raw(field)?.get()).ok()
    }

    /// A field's value, if it is a list of objects.
    pub(super) fn objects(&self, field: &str) -> Option<Vec<JsonObject<'a>>> {
        self.get(field)
    }

    pub(super) fn raw(&self, field: &str) -> Option<&'a RawValue> {
        self.0.get(field).copied()
    }
}

/// The JSON value that starts at `offset`. Other text can follow it.
pub(in crate::read::import) fn value_at(
    input: &InputText,
    offset: usize,
) -> Result<&RawValue, ImportError> {
    let text = &input.text[offset..];
    match serde_json::Deserializer::from_str(text).into_iter().next() {
        Some(result) => result.map_err(|error| describe_error(input, text, error)),
        None => Err(input.error(offset, ImportErrorKind::Empty, "it is empty")),
    }
}

/// Parses `value`, which must be a slice of the input's text so that an error can name its line.
pub(super) fn parse<'a, T: Deserialize<'a>>(
    input: &InputText,
    value: &'a RawValue,
) -> Result<T, ImportError> {
    serde_json::from_str(value.get()).map_err(|error| describe_error(input, value.get(), error))
}

/// Parses each item as an object of the list's kind, and adds it to the list.
pub(super) fn add_items(
    input: &InputText,
    items: &[&RawValue],
    list: &mut ObjectList,
) -> Result<(), ImportError> {
    for item in items {
        let fields = ObjectFields(parse(input, item)?);
        if let Err(error) = list.add(&fields) {
            let offset = input.offset_of(item.get());
            let message = format!("{error}. Fix this object: {}", excerpt(item.get(), 120));
            return Err(input
                .error(offset, ImportErrorKind::Invalid, message)
                .caused_by(error));
        }
    }
    Ok(())
}

/// Turns serde_json's error into ours. `text` is the slice of the input in which `error` counts its
/// lines and columns.
fn describe_error(input: &InputText, text: &str, error: serde_json::Error) -> ImportError {
    let line_index = error.line().saturating_sub(1);
    let line = text.split('\n').nth(line_index).unwrap_or(text);
    let column = error.column();
    let cause = excerpt(&without_position(&error), 200);
    let is_template =
        error.is_syntax() && PLACEHOLDER_STARTS.iter().any(|start| line.contains(start));

    let mut place = input.offset_of(line);
    let offset = place + line.floor_char_boundary(column.saturating_sub(1));

    let message = if error.is_eof() {
        format!("the JSON is cut short at column {column}. Copy all of it")
    } else if let Some(comma) = trailing_comma_before(&input.text, offset) {
        place = comma;
        "the JSON is not valid: a comma stands before a closing bracket. Remove that comma".into()
    } else if let Some(cause) = look_alike_at(&input.text, offset) {
        format!("the JSON is not valid at column {column}: {cause}")
    } else if may_quote_secret(line, column, is_template) {
        describe_without_quoting(column, is_template)
    } else if !error.is_syntax() {
        format!(
            "the JSON has an unexpected value at column {column}: {cause}. Correct that value, or \
             save the JSON again from its source"
        )
    } else if is_template {
        format!(
            "this is a template, or damaged JSON: the line `{}` seems to have a placeholder. \
             Render the template first, or correct that line",
            excerpt(line, 60)
        )
    } else {
        let from_column = line.get(column.saturating_sub(1)..).unwrap_or(line);
        let near = excerpt(from_column, 20);
        format!(
            "the JSON is not valid at column {column}, near `{near}`: {cause}. Correct it there, \
             or save the JSON again from its source"
        )
    };
    let kind = if error.is_eof() {
        ImportErrorKind::Incomplete
    } else {
        ImportErrorKind::Invalid
    };
    input.error(place, kind, message).caused_by(error)
}

/// The offset of a comma that has only white space between it and a closing bracket at `offset`.
fn trailing_comma_before(text: &str, offset: usize) -> Option<usize> {
    let (before, after) = text.split_at_checked(offset)?;
    let before_comma = before.trim_end().strip_suffix(',')?;
    after.starts_with(['}', ']']).then_some(before_comma.len())
}

/// Whether the text that an error would quote is in or near a URI, a password or a hash.
fn may_quote_secret(line: &str, column: usize, is_template: bool) -> bool {
    let has_secret = |start: usize, end: usize| {
        let bytes = line.as_bytes();
        let window = &bytes[start.min(bytes.len())..end.min(bytes.len())];
        let window = String::from_utf8_lossy(window);
        SECRET_MARKS.iter().any(|mark| window.contains(mark))
    };
    // The message about a syntax error quotes 20 characters from `column`. A secret there has its
    // mark earlier, so the 200 bytes before are searched too. The message about a template quotes
    // the first 60 characters of the line.
    let indentation = line.len() - line.trim_start().len();
    has_secret(column.saturating_sub(200), column + 20)
        || (is_template && has_secret(indentation, indentation + 60))
}

fn describe_without_quoting(column: usize, is_template: bool) -> String {
    if is_template {
        return "this is a template, or damaged JSON: the line seems to have a placeholder. Render \
                the template first, or correct that line"
            .into();
    }
    format!(
        "the JSON is not valid at column {column}. The text there is not shown, because it may \
         hold a password. Correct it there, or save the JSON again from its source"
    )
}

/// serde_json's message without the position at its end, which would be wrong for the input as a
/// whole.
fn without_position(error: &serde_json::Error) -> String {
    let position = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&position).to_owned()
}
