//! The internal exchange that carries messages while bindings are made anew.
//!
//! A bridge is also the record of its own repair: its bindings are the ones that the source must end up with, and
//! its arguments hold the rest. So a later run can finish the job from any machine.

use crate::analysis::audit::{Audit, Defect};
use crate::model::name::Name;
use crate::model::topology::{
    Binding, Destination, DestinationKind, Exchange, ExchangeType, Extent, Vhost,
};
use crate::model::value::{Table, Value};

const PURPOSE: (&str, &str) = ("x-internal-purpose", "unrouted-repair");
const SOURCE: &str = "x-unrouted-source";
const STALE: &str = "x-unrouted-stale";
const SCRATCH: &str = "x-unrouted-scratch";
/// On a binding it marks the [`anchor`]. On a bridge it says that the release that built it makes anchors.
const ANCHOR: &str = "x-unrouted-anchor";

pub(crate) struct Bridge<'a> {
    pub(crate) name: &'a Name,
    pub(crate) source: &'a Name,
    arguments: &'a Table,
}

/// What a bridge that is standing does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    /// Its source routes messages through it.
    Linked,
    /// Its job needs no link: it only removes stale routes, or gives a ring a destination back.
    Record,
    /// It has lost its links or its anchor, or never got them. Its source was deleted, or the run ended before it
    /// made the links or after it removed them. In each case the source is owed none of the bindings that it covers.
    Abandoned,
    /// The snapshot lacks what would tell.
    Unread,
}

impl State {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Linked => "The bridge carries messages, so do not delete it",
            Self::Record => {
                "The bridge carries no messages. It is the record of the repair, so do not delete it"
            }
            Self::Abandoned => "The bridge is not linked to the exchange, and carries no messages",
            Self::Unread => "The bridge may carry messages, so do not delete it",
        }
    }
}

impl<'a> Bridge<'a> {
    pub(crate) fn all(vhost: &'a Vhost) -> impl Iterator<Item = Self> {
        vhost
            .exchanges
            .iter()
            .filter_map(|(name, exchange)| Self::of(name, exchange))
    }

    fn of(name: &'a Name, exchange: &'a Exchange) -> Option<Self> {
        let arguments = exchange.arguments.as_ref()?;
        let is_ours =
            arguments.get(PURPOSE.0)?.as_text()? == PURPOSE.1 && exchange.internal == Some(true);
        Some(Self {
            name,
            source: arguments.get(SOURCE)?.as_text()?,
            arguments,
        })
        .filter(|_| is_ours)
    }

    /// The bindings that it stands in for. Those to itself only keep its alternate exchange from being used.
    pub(super) fn covers(&self, vhost: &'a Vhost) -> impl Iterator<Item = &'a Binding> {
        let own = Destination::exchange(self.name.clone());
        vhost
            .bindings_from(self.name)
            .iter()
            .filter(move |binding| binding.destination != own && !is_anchor(binding))
    }

    pub(crate) fn state(&self, audit: &Audit<'a>) -> State {
        let known = audit.vhost.known;
        if known.bindings == Extent::Unread {
            return State::Unread;
        }
        let Some(source) = audit.vhost.exchange(self.source) else {
            return if known.exchanges == Extent::Whole {
                State::Abandoned
            } else {
                State::Unread
            };
        };
        let own = Destination::exchange(self.name.clone());
        let is_listed = audit
            .vhost
            .bindings_from(self.source)
            .iter()
            .any(|binding| binding.destination == own);
        let is_held_unlisted = audit.faults.iter().any(|fault| {
            let is_link = fault.exchange == *self.source && fault.binding.destination == own;
            is_link && matches!(fault.defect, Defect::Unlisted | Defect::Dormant)
        });
        if is_listed || is_held_unlisted {
            return State::Linked;
        }
        let is_fanout =
            audit.vhost.exchange(self.name).and_then(Exchange::kind) == Some(ExchangeType::Fanout);
        let is_ring = source.kind() == Some(ExchangeType::ConsistentHash);
        let is_record = is_fanout
            && (self.covers(audit.vhost).next().is_none()
                || (is_ring && self.is_anchored(audit.vhost)));
        if is_record {
            State::Record
        } else {
            State::Abandoned
        }
    }

    /// Whether its source is still the ring that it was built for.
    fn is_anchored(&self, vhost: &'a Vhost) -> bool {
        if self.arguments.get(ANCHOR).is_some() {
            return vhost.bindings_from(self.name).iter().any(is_anchor);
        }
        // The first release made no anchors. Its bridge was at least built for some ring if all its keys are weights.
        self.covers(vhost)
            .all(|binding| binding.key.lossy().parse::<u32>().is_ok())
    }

    /// The stale routes that were to be bound and unbound. One of them may be listed now.
    pub(super) fn stale(&self) -> Vec<Binding> {
        let binding = |entry: &Value| match entry {
            Value::Array(fields) => match fields.as_slice() {
                [
                    Value::LongStr(key),
                    Value::LongStr(kind),
                    Value::LongStr(name),
                    Value::Table(arguments),
                ] => Some(Binding::new(
                    key.clone(),
                    Destination {
                        kind: DestinationKind::parse(kind)?,
                        name: name.clone(),
                    },
                    arguments.clone(),
                )),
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
        let texts = [
            binding.key.clone(),
            binding.destination.kind.as_str().into(),
            binding.destination.name.clone(),
        ]
        .map(Value::LongStr);
        Value::Array(
            texts
                .into_iter()
                .chain([Value::Table(binding.arguments.clone())])
                .collect(),
        )
    };
    let fields = [
        ("alternate-exchange", Value::text(alternate.clone())),
        (PURPOSE.0, Value::text(PURPOSE.1)),
        (SOURCE, Value::text(source.clone())),
        (STALE, Value::Array(stale.iter().map(entry).collect())),
        (ANCHOR, Value::Bool(true)),
    ];
    fields
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// A binding to the bridge that exists only to move the trie's counts.
pub(super) fn scratch(key: impl Into<Name>, bridge: &Name, number: i32) -> Binding {
    Binding::new(
        key,
        Destination::exchange(bridge.clone()),
        Table::default().with(SCRATCH, Value::SignedInt(number)),
    )
}

pub(super) fn is_scratch(binding: &Binding) -> bool {
    binding.arguments.get(SCRATCH).is_some()
}

/// A binding from a bridge that cannot be linked back to its source. It carries nothing, since no message reaches such
/// a bridge. The broker removes it with the source, so a source that was declared again lacks it.
pub(super) fn anchor(source: &Name) -> Binding {
    Binding::new(
        "",
        Destination::exchange(source.clone()),
        Table::default().with(ANCHOR, Value::Bool(true)),
    )
}

fn is_anchor(binding: &Binding) -> bool {
    binding.arguments.get(ANCHOR).is_some()
}
