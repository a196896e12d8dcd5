//! Headers matching (`rabbit_exchange_type_headers`).

use crate::model::name::Name;
use crate::model::topology::series;
use crate::model::value::{Table, Value};

/// How a broker compares numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Numbers {
    /// Up to 3.12: 1 equals 1.0.
    ByValue,
    /// From 3.13: an integer never equals a float, and a timestamp header is first scaled to milliseconds.
    ByType,
}

impl Numbers {
    /// An unknown version is taken for a current one.
    pub(crate) fn of_version(version: Option<&str>) -> Self {
        if version
            .and_then(series)
            .is_some_and(|series| series < (3, 13))
        {
            Self::ByValue
        } else {
            Self::ByType
        }
    }
}

/// A binding's `x-match`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mode {
    pub(crate) any: bool,
    pub(crate) with_x: bool,
}

impl Mode {
    pub(crate) fn of(arguments: &Table) -> Self {
        let mode = arguments
            .get("x-match")
            .and_then(Value::as_text)
            .map_or(&b"all"[..], |mode| mode);
        Self {
            any: matches!(mode, b"any" | b"any-with-x"),
            with_x: matches!(mode, b"all-with-x" | b"any-with-x"),
        }
    }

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
    let with_x = Mode::of(arguments).with_x;
    arguments
        .iter()
        .filter(move |(name, _)| name != "x-match" && (with_x || !name.starts_with(b"x-")))
}

/// The `x-` arguments that look like conditions and are skipped.
pub(crate) fn skipped(arguments: &Table) -> impl Iterator<Item = &(Name, Value)> {
    let with_x = Mode::of(arguments).with_x;
    arguments
        .iter()
        .filter(move |(name, _)| name != "x-match" && !with_x && name.starts_with(b"x-"))
}

pub(crate) fn matches(arguments: &Table, headers: &Table, numbers: Numbers) -> bool {
    let mut results =
        conditions(arguments).map(|(name, wanted)| holds(name, wanted, headers, numbers));
    if Mode::of(arguments).any {
        results.any(|holds| holds)
    } else {
        results.all(|holds| holds)
    }
}

pub(crate) fn holds(name: &Name, wanted: &Value, headers: &Table, numbers: Numbers) -> bool {
    // The broker takes BCC out of the message before any binding sees it.
    let Some(given) = headers.get(&**name).filter(|_| name != "BCC") else {
        return false;
    };
    match (wanted, given) {
        (Value::Void, _) => true,
        (_, Value::Timestamp(seconds)) if numbers == Numbers::ByType => {
            whole(wanted) == Some(i128::from(*seconds) * 1000)
        }
        _ if numbers == Numbers::ByValue && whole(wanted).is_some() != whole(given).is_some() => {
            number(wanted).is_some_and(|wanted| Some(wanted) == number(given))
        }
        _ => alike(wanted, given),
    }
}

fn whole(value: &Value) -> Option<i128> {
    if let Value::Timestamp(seconds) = value {
        Some((*seconds).into())
    } else {
        value.as_integer().map(i128::from)
    }
}

fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Float(real) | Value::Double(real) => Some((*real).into()),
        _ => whole(value).map(|whole| whole as f64),
    }
}

/// Equal but for widths. Inside an array or a table the broker compares widths too, but JSON does not carry them.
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
        _ if whole(left).is_some() => whole(left) == whole(right),
        _ if left.as_text().is_some() => left.as_text() == right.as_text(),
        _ => left == right,
    }
}

pub(crate) fn tables_alike(left: &Table, right: &Table) -> bool {
    left.iter().len() == right.iter().len()
        && left
            .iter()
            .all(|(name, value)| right.get(&**name).is_some_and(|other| alike(value, other)))
}
