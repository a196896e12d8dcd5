//! Erlang terms, as a node sends them and as `rabbitmqctl eval` prints them.

mod amqp;
mod external;
pub(crate) mod printed;

use std::borrow::Cow;
use std::fmt;

pub use external::{DecodeError, decode_prefix, inflate};

use crate::model::name::Name;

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
    /// A pid, port or reference, of which only the identity matters: its encoding or its printed form.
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

    pub(crate) fn flag(value: bool) -> Self {
        Self::atom(if value { "true" } else { "false" })
    }

    pub(crate) fn as_atom(&self) -> Option<&[u8]> {
        if let Self::Atom(name) = self {
            Some(name)
        } else {
            None
        }
    }

    pub fn is_atom(&self, name: &str) -> bool {
        self.as_atom() == Some(name.as_bytes())
    }

    pub(crate) fn as_flag(&self) -> Option<bool> {
        match self.as_atom()? {
            b"true" => Some(true),
            b"false" => Some(false),
            _ => None,
        }
    }

    pub(crate) fn as_integer<T: TryFrom<i128>>(&self) -> Option<T> {
        if let Self::Integer(number) = self {
            T::try_from(*number).ok()
        } else {
            None
        }
    }

    /// The bytes of a binary or of a string, which arrives as an empty list when it is empty.
    pub fn as_bytes(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Binary(bytes) | Self::String(bytes) => Some(Cow::Borrowed(bytes)),
            Self::List(items) => items
                .iter()
                .map(Self::as_integer)
                .collect::<Option<Vec<u8>>>()
                .map(Cow::Owned),
            _ => None,
        }
    }

    /// An atom, binary or string as a name.
    pub(crate) fn as_name(&self) -> Option<Name> {
        self.as_atom()
            .map(Name::from)
            .or_else(|| Some(self.as_bytes()?.as_ref().into()))
    }

    pub(crate) fn as_list(&self) -> Option<&[Term<'a>]> {
        if let Self::List(items) = self {
            Some(items)
        } else {
            None
        }
    }

    /// The elements of a tuple of exactly this size.
    pub(crate) fn as_tuple<const N: usize>(&self) -> Option<&[Term<'a>; N]> {
        if let Self::Tuple(items) = self {
            items.as_slice().try_into().ok()
        } else {
            None
        }
    }

    /// The fields of a record with this tag and exactly this many fields.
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

    /// The value under an atom in a map or a property list.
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

/// Near enough to Erlang's syntax for an error message.
impl fmt::Display for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |items: &[Term]| {
            items
                .iter()
                .map(Term::to_string)
                .collect::<Vec<_>>()
                .join(",")
        };
        match self {
            Self::Atom(name) => f.write_str(&crate::model::name::escape(name)),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Binary(bytes) => write!(f, "<<{}>>", Name::from(&**bytes)),
            Self::String(bytes) => Name::from(&**bytes).fmt(f),
            Self::List(items) => write!(f, "[{}]", joined(items)),
            Self::Tuple(items) => write!(f, "{{{}}}", joined(items)),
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

/// Deeper than any row that a broker holds, and shallow enough for the stack.
const MAX_DEPTH: usize = 128;
