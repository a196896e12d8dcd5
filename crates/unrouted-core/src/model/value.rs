//! Typed AMQP values, as in the arguments of a binding or the headers of a message.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::model::name::Name;

/// A floating-point number that can be sorted and hashed, by its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "f64", into = "f64")]
pub struct Real(u64);

impl From<f64> for Real {
    fn from(number: f64) -> Self {
        Self(number.to_bits())
    }
}

impl From<Real> for f64 {
    fn from(real: Real) -> Self {
        f64::from_bits(real.0)
    }
}

/// The value of a field in a [`Table`]. The variants have the broker's names for the types.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Value {
    Void,
    Bool(bool),
    Byte(i8),
    UnsignedByte(u8),
    Short(i16),
    UnsignedShort(u16),
    SignedInt(i32),
    UnsignedInt(u32),
    Long(i64),
    Float(Real),
    Double(Real),
    /// The number of decimal places, and the digits.
    Decimal(u8, u32),
    Timestamp(u64),
    LongStr(Name),
    Binary(Name),
    Array(Vec<Value>),
    Table(Table),
    /// A value that has no AMQP type, kept in Erlang's external term format.
    Opaque(Name),
}

impl Value {
    /// Reads JSON as the management API does: integers are 64 bits wide, and `null` is void.
    pub fn from_json(json: &Json) -> Self {
        match json {
            Json::Null => Self::Void,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => match number.as_i64() {
                Some(integer) => Self::Long(integer),
                None => Self::Double(number.as_f64().unwrap_or(f64::MAX).into()),
            },
            Json::String(text) => Self::text(text.as_str()),
            Json::Array(items) => Self::Array(items.iter().map(Self::from_json).collect()),
            Json::Object(fields) => Self::Table(Table::from_json(fields)),
        }
    }

    /// The value as plain JSON, which loses the width of a number.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Void => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Float(real) | Self::Double(real) => f64::from(*real).into(),
            Self::Decimal(scale, digits) => {
                (f64::from(*digits) / 10f64.powi(i32::from(*scale))).into()
            }
            Self::Timestamp(seconds) => (*seconds).into(),
            Self::LongStr(bytes) | Self::Binary(bytes) | Self::Opaque(bytes) => {
                serde_json::json!(bytes)
            }
            Self::Array(items) => items.iter().map(Self::to_json).collect(),
            Self::Table(table) => table.to_json(),
            integer => integer.as_integer().into(),
        }
    }

    /// A string value.
    pub fn text(text: impl Into<Name>) -> Self {
        Self::LongStr(text.into())
    }

    /// The bytes of a string or of a byte array.
    pub fn as_text(&self) -> Option<&Name> {
        match self {
            Self::LongStr(bytes) | Self::Binary(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// An integer of any width. A timestamp is not an integer.
    pub fn as_integer(&self) -> Option<i64> {
        match *self {
            Self::Byte(n) => Some(n.into()),
            Self::UnsignedByte(n) => Some(n.into()),
            Self::Short(n) => Some(n.into()),
            Self::UnsignedShort(n) => Some(n.into()),
            Self::SignedInt(n) => Some(n.into()),
            Self::UnsignedInt(n) => Some(n.into()),
            Self::Long(n) => Some(n),
            _ => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::LongStr(bytes) | Self::Binary(bytes) | Self::Opaque(bytes) => bytes.fmt(f),
            Self::Array(items) => {
                let items: Vec<String> = items.iter().map(Self::to_string).collect();
                write!(f, "[{}]", items.join(", "))
            }
            Self::Table(table) => table.fmt(f),
            Self::Decimal(places, digits) => write_decimal(f, *places, *digits),
            scalar => scalar.to_json().fmt(f),
        }
    }
}

/// The broker keeps the digits without a sign, but clients write and read them with one.
fn write_decimal(f: &mut fmt::Formatter<'_>, places: u8, digits: u32) -> fmt::Result {
    let number = digits.cast_signed();
    let sign = if number < 0 { "-" } else { "" };
    let places = usize::from(places);
    let padded = format!("{:01$}", number.unsigned_abs(), places + 1);
    match padded.split_at(padded.len() - places) {
        (whole, "") => write!(f, "{sign}{whole}"),
        (whole, fraction) => write!(f, "{sign}{whole}.{fraction}"),
    }
}

/// An AMQP field table, with its fields in the order in which they were given. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "Vec<(Name, Value)>", into = "Vec<(Name, Value)>")]
pub struct Table(
    /// `None` for the empty table, which most bindings have, so that it needs no allocation.
    Option<Arc<Vec<(Name, Value)>>>,
);

impl Table {
    pub fn from_json(fields: &serde_json::Map<String, Json>) -> Self {
        fields
            .iter()
            .map(|(name, value)| (name.as_str().into(), Value::from_json(value)))
            .collect()
    }

    pub fn to_json(&self) -> Json {
        let mut fields = serde_json::Map::new();
        for (name, value) in self.iter() {
            fields.insert(name.lossy().into_owned(), value.to_json());
        }
        Json::Object(fields)
    }

    pub fn iter(&self) -> std::slice::Iter<'_, (Name, Value)> {
        match &self.0 {
            Some(fields) => fields.iter(),
            None => [].iter(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&Value> {
        self.iter()
            .find(|(field, _)| **field == *name.as_ref())
            .map(|(_, value)| value)
    }

    /// A sorted copy in which the field `name` has this value.
    pub fn with(&self, name: impl Into<Name>, value: Value) -> Self {
        let name = name.into();
        let mut fields = Vec::from(self.clone());
        fields.retain(|(field, _)| *field != name);
        fields.push((name, value));
        Self::from(fields).sorted()
    }

    /// Sorts the fields by name, as the broker does with a binding's arguments. Nested tables
    /// keep their order.
    pub fn sorted(self) -> Self {
        if self.iter().is_sorted_by_key(|(name, _)| name) {
            return self;
        }
        let mut fields = Vec::from(self);
        fields.sort_by(|(left, _), (right, _)| left.cmp(right));
        fields.into()
    }
}

impl From<Vec<(Name, Value)>> for Table {
    fn from(fields: Vec<(Name, Value)>) -> Self {
        if fields.is_empty() {
            Self(None)
        } else {
            Self(Some(Arc::new(fields)))
        }
    }
}

impl From<Table> for Vec<(Name, Value)> {
    fn from(table: Table) -> Self {
        table.iter().cloned().collect()
    }
}

impl FromIterator<(Name, Value)> for Table {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(fields: I) -> Self {
        Vec::from_iter(fields).into()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<String> = self
            .iter()
            .map(|(name, value)| format!("{name}: {value}"))
            .collect();
        write!(f, "{{{}}}", fields.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::Value;

    #[test]
    fn a_decimal_is_shown_exactly_and_with_its_sign() {
        for (places, digits, shown) in [
            (1, -15, "-1.5"),
            (3, -5, "-0.005"),
            (2, 1250, "12.50"),
            (0, i32::MIN, "-2147483648"),
        ] {
            let decimal = Value::Decimal(places, digits.cast_unsigned());
            assert_eq!(decimal.to_string(), shown);
        }
    }
}
