//! The internal exchange that carries messages while bindings are made anew.
//!
//! A bridge is also the record of its own repair: its bindings are the ones that the source must end up with, and
//! its arguments hold the rest. So a later run can finish the job from any machine.

use crate::{Binding, Destination, DestinationKind, Exchange, Name, Table, Value, Vhost};

const PURPOSE: (&str, &str) = ("x-internal-purpose", "unrouted-repair");
const SOURCE: &str = "x-unrouted-source";
const STALE: &str = "x-unrouted-stale";
const SCRATCH: &str = "x-unrouted-scratch";

pub(crate) struct Bridge<'a> {
    pub(crate) name: &'a Name,
    pub(crate) source: &'a Name,
    arguments: &'a Table,
}

impl<'a> Bridge<'a> {
    pub(crate) fn all(vhost: &'a Vhost) -> impl Iterator<Item = Self> {
        vhost.exchanges.iter().filter_map(|(name, exchange)| Self::of(name, exchange))
    }

    fn of(name: &'a Name, exchange: &'a Exchange) -> Option<Self> {
        let arguments = exchange.arguments.as_ref()?;
        let is_ours = arguments.get(PURPOSE.0)?.as_text()? == PURPOSE.1 && exchange.internal == Some(true);
        Some(Self { name, source: arguments.get(SOURCE)?.as_text()?, arguments }).filter(|_| is_ours)
    }

    /// The bindings that it stands in for. Those to itself only keep its alternate exchange from being used.
    pub(super) fn covers(&self, vhost: &'a Vhost) -> impl Iterator<Item = &'a Binding> {
        let own = Destination::exchange(self.name.clone());
        vhost.bindings_from(self.name).iter().filter(move |binding| binding.destination != own)
    }

    /// The stale routes that were to be bound and unbound. One of them may be listed now.
    pub(super) fn stale(&self) -> Vec<Binding> {
        let binding = |entry: &Value| match entry {
            Value::Array(fields) => match fields.as_slice() {
                [Value::LongStr(key), Value::LongStr(kind), Value::LongStr(name), Value::Table(arguments)] => {
                    Some(Binding::new(
                        key.clone(),
                        Destination { kind: DestinationKind::parse(kind)?, name: name.clone() },
                        arguments.clone(),
                    ))
                }
                _ => None,
            },
            _ => None,
        };
        if let Some(Value::Array(entries)) = self.arguments.get(STALE) {
            entries.iter().filter_map(binding).collect()
        } else {
            Vec::new()
        }
    }
}

/// The alternate is always given, so that no policy can give the bridge one that the source lacks.
pub(super) fn arguments(source: &Name, alternate: &Name, stale: &[Binding]) -> Table {
    let entry = |binding: &Binding| {
        let texts = [binding.key.clone(), binding.destination.kind.as_str().into(), binding.destination.name.clone()]
            .map(Value::LongStr);
        Value::Array(texts.into_iter().chain([Value::Table(binding.arguments.clone())]).collect())
    };
    let fields = [
        ("alternate-exchange", Value::text(alternate.clone())),
        (PURPOSE.0, Value::text(PURPOSE.1)),
        (SOURCE, Value::text(source.clone())),
        (STALE, Value::Array(stale.iter().map(entry).collect())),
    ];
    fields.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

/// A binding to the bridge that exists only to move the trie's counts.
pub(super) fn scratch(key: impl Into<Name>, bridge: &Name, number: i32) -> Binding {
    Binding::new(key, Destination::exchange(bridge.clone()), Table::default().with(SCRATCH, Value::SignedInt(number)))
}

pub(super) fn is_scratch(binding: &Binding) -> bool {
    binding.arguments.get(SCRATCH).is_some()
}
