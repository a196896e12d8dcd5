//! Erlang terms (values), as a node sends them and as `rabbitmqctl eval` prints them.

mod amqp;
mod external;
pub(crate) mod printed;

use std::borrow::Cow;
use std::fmt;

pub use external::{DecodeError, decode_prefix, inflate};

use crate::model::name::{Name, escape};

/// The deepest nesting that is read. No row of a broker is as deep, and the stack can hold it.
const MAX_DEPTH: usize = 128;

/// A term that borrows its bytes from the input where it can.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Term<'a> {
    Atom(Cow<'a, [u8]>),
    Integer(i128),
    Float(f64),
    Binary(Cow<'a, [u8]>),
    /// A list of integers that are all bytes.
    String(Cow<'a, [u8]>),
    List(Vec<Term<'a>>),
    Tuple(Vec<Term<'a>>),
    Map(Vec<(Term<'a>, Term<'a>)>),
    /// A pid, a port or a reference. Only its identity matters, so the bytes are its encoding or
    /// its printed form.
    Handle(Cow<'a, [u8]>),
}

impl<'a> Term<'a> {
    pub fn atom(name: &'a str) -> Self {
        Self::Atom(name.as_bytes().into())
    }

    pub fn binary(bytes: &'a [u8]) -> Self {
        Self::Binary(bytes.into())
    }

    pub fn tuple(items: impl Into<Vec<Term<'a>>>) -> Self {
        Self::Tuple(items.into())
    }

    /// The atom `true` or `false`.
    pub(crate) fn flag(value: bool) -> Self {
        Self::atom(if value { "true" } else { "false" })
    }

    pub(crate) fn as_atom(&self) -> Option<&[u8]> {
        match self {
            Self::Atom(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_atom(&self, name: &str) -> bool {
        self.as_atom() == Some(name.as_bytes())
    }

    /// The value of the atom `true` or `false`.
    pub(crate) fn as_flag(&self) -> Option<bool> {
        match self.as_atom()? {
            b"true" => Some(true),
            b"false" => Some(false),
            _ => None,
        }
    }

    /// The integer. `None` for any other term, and for an integer that does not fit in `T`.
    pub(crate) fn as_integer<T: TryFrom<i128>>(&self) -> Option<T> {
        match self {
            Self::Integer(number) => T::try_from(*number).ok(),
            _ => None,
        }
    }

    /// The bytes of a binary or a string. A string can also arrive as a list of integers, and an
    /// empty string always does.
    pub fn as_bytes(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Binary(bytes) | Self::String(bytes) => Some(Cow::Borrowed(bytes)),
            Self::List(items) => {
                let bytes: Option<Vec<u8>> = items.iter().map(Self::as_integer).collect();
                bytes.map(Cow::Owned)
            }
            _ => None,
        }
    }

    /// An atom, binary or string as a name.
    pub(crate) fn as_name(&self) -> Option<Name> {
        if let Some(atom) = self.as_atom() {
            return Some(atom.into());
        }
        Some(self.as_bytes()?.as_ref().into())
    }

    pub(crate) fn as_list(&self) -> Option<&[Term<'a>]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    /// The elements of a tuple of exactly this size.
    pub(crate) fn as_tuple<const N: usize>(&self) -> Option<&[Term<'a>; N]> {
        match self {
            Self::Tuple(items) => items.as_slice().try_into().ok(),
            _ => None,
        }
    }

    /// The fields of a record, which is a tuple of the atom `tag` and exactly `N` fields.
    pub fn as_record<const N: usize>(&self, tag: &str) -> Option<&[Term<'a>; N]> {
        let Self::Tuple(items) = self else {
            return None;
        };
        let (first, fields) = items.split_first()?;
        if first.is_atom(tag) {
            fields.try_into().ok()
        } else {
            None
        }
    }

    /// The value for the atom `key` in a map, or in a list of `{Key, Value}`.
    pub(crate) fn field(&self, key: &str) -> Option<&Term<'a>> {
        match self {
            Self::Map(fields) => fields
                .iter()
                .find(|(name, _)| name.is_atom(key))
                .map(|(_, value)| value),
            Self::List(items) => items
                .iter()
                .find_map(|item| item.as_record(key).map(|[value]| value)),
            _ => None,
        }
    }
}

/// Close to Erlang's syntax, for error messages.
impl fmt::Display for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Atom(name) => f.write_str(&escape(name)),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Binary(bytes) => write!(f, "<<{}>>", Name::from(&**bytes)),
            Self::String(bytes) => Name::from(&**bytes).fmt(f),
            Self::List(items) => write!(f, "[{}]", comma_separated(items)),
            Self::Tuple(items) => write!(f, "{{{}}}", comma_separated(items)),
            Self::Map(fields) => {
                let fields: Vec<String> = fields
                    .iter()
                    .map(|(key, value)| format!("{key} => {value}"))
                    .collect();
                write!(f, "#{{{}}}", fields.join(","))
            }
            Self::Handle(_) => f.write_str("#Ref<>"),
        }
    }
}

fn comma_separated(items: &[Term<'_>]) -> String {
    let items: Vec<String> = items.iter().map(Term::to_string).collect();
    items.join(",")
}
