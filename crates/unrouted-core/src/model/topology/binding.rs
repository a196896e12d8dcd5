//! Bindings, and the queues and exchanges that they lead to.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::name::Name;
use crate::model::value::Table;

/// A binding, without its vhost and its source exchange. A `Vhost` stores it under that exchange.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "StoredBinding", into = "StoredBinding")]
#[non_exhaustive]
pub struct Binding {
    pub key: Name,
    pub destination: Destination,
    pub arguments: Table,
}

impl Binding {
    /// Sorts the arguments, as the broker does.
    pub fn new(key: impl Into<Name>, destination: Destination, arguments: Table) -> Self {
        Self {
            key: key.into(),
            destination,
            arguments: arguments.sorted(),
        }
    }

    /// The key and the destination. Bindings that share both are called twins. They differ only
    /// in their arguments.
    pub fn link(&self) -> (&Name, &Destination) {
        (&self.key, &self.destination)
    }

    /// The bindings in a sorted list that have this key and destination.
    pub(crate) fn twins_in<'a>(
        sorted: &'a [Binding],
        link: (&Name, &Destination),
    ) -> &'a [Binding] {
        let start = sorted.partition_point(|binding| binding.link() < link);
        let length = sorted[start..].partition_point(|binding| binding.link() == link);
        &sorted[start..start + length]
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", self.key, self.destination)?;
        if !self.arguments.is_empty() {
            write!(f, " with arguments {}", self.arguments)?;
        }
        Ok(())
    }
}

/// A [`Binding`] in a snapshot file: the key, the destination's kind and name, and the arguments.
/// Field names would take most of the space.
type StoredBinding = (Name, DestinationKind, Name, Table);

impl From<StoredBinding> for Binding {
    fn from((key, kind, name, arguments): StoredBinding) -> Self {
        Self::new(key, Destination { kind, name }, arguments)
    }
}

impl From<Binding> for StoredBinding {
    fn from(binding: Binding) -> Self {
        let Destination { kind, name } = binding.destination;
        (binding.key, kind, name, binding.arguments)
    }
}

/// The queue or exchange that a binding leads to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Destination {
    pub kind: DestinationKind,
    pub name: Name,
}

impl Destination {
    pub fn queue(name: impl Into<Name>) -> Self {
        Self {
            kind: DestinationKind::Queue,
            name: name.into(),
        }
    }

    pub fn exchange(name: impl Into<Name>) -> Self {
        Self {
            kind: DestinationKind::Exchange,
            name: name.into(),
        }
    }

    pub fn is_queue(&self) -> bool {
        self.kind == DestinationKind::Queue
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.as_str(), self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DestinationKind {
    Queue,
    Exchange,
}

impl DestinationKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Exchange => "exchange",
        }
    }

    pub(crate) fn parse(word: &[u8]) -> Option<Self> {
        match word {
            b"queue" => Some(Self::Queue),
            b"exchange" => Some(Self::Exchange),
            _ => None,
        }
    }
}
