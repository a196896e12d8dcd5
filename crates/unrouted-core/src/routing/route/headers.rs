//! Matches a message's headers with a binding's arguments (`rabbit_exchange_type_headers`).
//!
//! A *condition* is an argument of the binding that names a header and the value that it must have.

use crate::model::name::Name;
use crate::model::value::{Table, Value};
use crate::model::version::series;

/// How a broker compares a number in a header with a number in a binding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NumberComparison {
    /// Up to 3.12: 1 equals 1.0.
    ByValue,
    /// From 3.13: an integer never equals a float, and a timestamp in a header is compared in
    /// milliseconds.
    ByType,
}

impl NumberComparison {
    /// An unknown version counts as a current one.
    pub(crate) fn of_version(version: Option<&str>) -> Self {
        match version.and_then(series) {
            Some(series) if series < (3, 13) => Self::ByValue,
            _ => Self::ByType,
        }
    }
}

/// A binding's `x-match` argument.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct XMatch {
    /// One condition that holds is enough. Otherwise all must hold.
    pub(crate) any: bool,
    /// Arguments that start with `x-` are conditions too.
    pub(crate) with_x: bool,
}

impl XMatch {
    pub(crate) fn of(arguments: &Table) -> Self {
        let mode: &[u8] = match arguments.get("x-match").and_then(Value::as_text) {
            Some(mode) => mode,
            None => b"all",
        };
        Self {
            any: matches!(mode, b"any" | b"any-with-x"),
            with_x: matches!(mode, b"all-with-x" | b"any-with-x"),
        }
    }

    /// The text that `x-match` has for this mode, such as `all-with-x`.
    pub(crate) fn name(self) -> &'static str {
        match (self.any, self.with_x) {
            (false, false) => "all",
            (true, false) => "any",
            (false, true) => "all-with-x",
            (true, true) => "any-with-x",
        }
    }
}

/// The arguments that are compared with a message's headers.
pub(crate) fn conditions(arguments: &Table) -> impl Iterator<Item = &(Name, Value)> {
    let with_x = XMatch::of(arguments).with_x;
    arguments
        .iter()
        .filter(move |(name, _)| name != "x-match" && (with_x || !name.starts_with(b"x-")))
}

/// The `x-` arguments that look like conditions, but that the broker ignores.
pub(crate) fn skipped(arguments: &Table) -> impl Iterator<Item = &(Name, Value)> {
    let with_x = XMatch::of(arguments).with_x;
    arguments
        .iter()
        .filter(move |(name, _)| name != "x-match" && !with_x && name.starts_with(b"x-"))
}

/// Whether a message with these headers matches a binding with these arguments.
pub(crate) fn matches(arguments: &Table, headers: &Table, comparison: NumberComparison) -> bool {
    let is_met = |(name, wanted): &(Name, Value)| holds(name, wanted, headers, comparison);
    if XMatch::of(arguments).any {
        conditions(arguments).any(is_met)
    } else {
        conditions(arguments).all(is_met)
    }
}

/// Whether the headers meet one condition of a binding.
pub(crate) fn holds(
    name: &Name,
    wanted: &Value,
    headers: &Table,
    comparison: NumberComparison,
) -> bool {
    let Some(given) = headers.get(&**name) else {
        return false;
    };
    // The broker takes BCC out of the message before any binding sees it.
    if name == "BCC" {
        return false;
    }
    // A void value asks only that the header is there.
    if matches!(wanted, Value::Void) {
        return true;
    }
    match (comparison, given) {
        // From 3.13, the header's seconds become milliseconds, and the binding's number does not.
        (NumberComparison::ByType, Value::Timestamp(seconds)) => {
            as_integer(wanted) == Some(i128::from(*seconds) * 1000)
        }
        // Up to 3.12, an integer equals a float with the same value.
        (NumberComparison::ByValue, _) if is_integer(wanted) != is_integer(given) => {
            as_float(wanted).is_some_and(|wanted| Some(wanted) == as_float(given))
        }
        _ => alike(wanted, given),
    }
}

fn is_integer(value: &Value) -> bool {
    as_integer(value).is_some()
}

/// An integer of any width, or a timestamp.
fn as_integer(value: &Value) -> Option<i128> {
    match value {
        Value::Timestamp(seconds) => Some((*seconds).into()),
        _ => value.as_integer().map(i128::from),
    }
}

pub(super) fn as_float(value: &Value) -> Option<f64> {
    match value {
        Value::Float(real) | Value::Double(real) => Some((*real).into()),
        _ => as_integer(value).map(|integer| integer as f64),
    }
}

/// Whether two values are equal, if the widths of their numbers are ignored.
///
/// Inside an array or a table the broker does compare widths. We cannot, because JSON sources do
/// not carry them.
pub(crate) fn alike(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right)
                    .all(|(left, right)| alike(left, right))
        }
        (Value::Table(left), Value::Table(right)) => tables_alike(left, right),
        (Value::Float(left) | Value::Double(left), Value::Float(right) | Value::Double(right)) => {
            left == right
        }
        _ if is_integer(left) => as_integer(left) == as_integer(right),
        _ if left.as_text().is_some() => left.as_text() == right.as_text(),
        _ => left == right,
    }
}

/// Whether two tables have the same names, with values that are [`alike`].
pub(crate) fn tables_alike(left: &Table, right: &Table) -> bool {
    left.iter().len() == right.iter().len()
        && left
            .iter()
            .all(|(name, value)| right.get(&**name).is_some_and(|other| alike(value, other)))
}
