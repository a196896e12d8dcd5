//! How a repair's bridge is marked on the broker, and how it is recognised again.
//!
//! A bridge is an internal exchange that carries messages while a repair unbinds and binds again.
//! Its *source* is the exchange under repair, and a *link* is a binding from the source to the
//! bridge. The bridge *covers* a binding of the source by having a copy of it.
//!
//! A bridge is also the record of its own repair. The bindings that it covers are the ones that
//! the source must have in the end, and its arguments hold the rest. So a later run can finish the
//! repair from any machine.
//!
//! An *anchor* is a binding back to the source, from a bridge that cannot have a link. A *scratch
//! binding* is short-lived, and only changes the counts in the source's topic trie.

use crate::analysis::audit::{Audit, Defect};
use crate::model::name::Name;
use crate::model::topology::{
    Binding, Destination, DestinationKind, Exchange, ExchangeType, Extent, Vhost,
};
use crate::model::value::{Table, Value};

const PURPOSE_ARGUMENT: &str = "x-internal-purpose";
const REPAIR_PURPOSE: &str = "unrouted-repair";
const SOURCE_ARGUMENT: &str = "x-unrouted-source";
const STALE_ROUTES_ARGUMENT: &str = "x-unrouted-stale";
const SCRATCH_ARGUMENT: &str = "x-unrouted-scratch";
/// On a binding, this argument marks the [`anchor`]. On a bridge, it says that the release that
/// built the bridge makes anchors.
const ANCHOR_ARGUMENT: &str = "x-unrouted-anchor";
/// On a bridge, this argument says that an unattended repair built it.
const UNATTENDED_ARGUMENT: &str = "x-unrouted-unattended";
/// On a binding, this argument marks an [`unbinding_mark`]. `write.erl` knows it too.
const UNBINDING_ARGUMENT: &str = "x-unrouted-unbinding";

/// A bridge that exists on the broker.
pub(crate) struct Bridge<'a> {
    pub(crate) name: &'a Name,
    /// The exchange under repair.
    pub(crate) source: &'a Name,
    arguments: &'a Table,
}

/// What an existing bridge does now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum BridgeState {
    /// The source routes messages through the bridge.
    Linked,
    /// The bridge only records a repair that needs no link. Such a repair removes stale routes, or
    /// puts a destination back into a hash ring.
    RecordOnly,
    /// The bridge has lost its links or its anchor, or never got them. Either the source was
    /// deleted, or the run ended before it made the links or after it removed them. In each case
    /// the covered bindings must not be given to the source.
    Abandoned,
    /// The snapshot lacks the bindings or the exchanges that would show the state.
    Unknown,
}

impl BridgeState {
    /// A sentence for the operator, without the final full stop.
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Linked => "The temporary bridge exchange carries messages, so do not delete it",
            Self::RecordOnly => {
                "The temporary bridge exchange carries no messages, but it records what the \
                 repair must still do, so do not delete it"
            }
            Self::Abandoned => {
                "The temporary bridge exchange is not bound to the exchange under repair, so it \
                 carries no messages"
            }
            Self::Unknown => {
                "The temporary bridge exchange may carry messages, so do not delete it"
            }
        }
    }
}

impl<'a> Bridge<'a> {
    pub(crate) fn all(vhost: &'a Vhost) -> impl Iterator<Item = Self> {
        vhost
            .exchanges
            .iter()
            .filter_map(|(name, exchange)| Self::from_exchange(name, exchange))
    }

    pub(crate) fn from_exchange(name: &'a Name, exchange: &'a Exchange) -> Option<Self> {
        let arguments = exchange.arguments.as_ref()?;
        let purpose = arguments.get(PURPOSE_ARGUMENT)?.as_text()?;
        let is_bridge = purpose == REPAIR_PURPOSE && exchange.internal == Some(true);
        if !is_bridge {
            return None;
        }
        Some(Self {
            name,
            source: arguments.get(SOURCE_ARGUMENT)?.as_text()?,
            arguments,
        })
    }

    /// The bindings of the source that the bridge has a copy of.
    ///
    /// The bridge's bindings to itself are no copies: they only keep messages away from its
    /// alternate exchange.
    pub(crate) fn covered_bindings(&self, vhost: &'a Vhost) -> impl Iterator<Item = &'a Binding> {
        let itself = Destination::exchange(self.name.clone());
        vhost
            .bindings_from(self.name)
            .iter()
            .filter(move |binding| binding.destination != itself && !is_anchor(binding))
    }

    /// Whether a repair that no person attended has built the bridge.
    pub(crate) fn is_unattended(&self) -> bool {
        self.arguments.get(UNATTENDED_ARGUMENT).is_some()
    }

    /// Whether the bridge has an [`unbinding_mark`].
    pub(crate) fn is_marked(&self, vhost: &'a Vhost) -> bool {
        let mut bindings = vhost.bindings_from(self.name).iter();
        bindings.any(|binding| binding.arguments.get(UNBINDING_ARGUMENT).is_some())
    }

    /// A bridge with a link is `Linked`. One without is `RecordOnly` if it was built to need none,
    /// and otherwise `Abandoned`, as is a bridge whose source is gone.
    pub(crate) fn state(&self, audit: &Audit<'a>) -> BridgeState {
        let vhost = audit.vhost;
        if vhost.known.bindings == Extent::Unread {
            return BridgeState::Unknown;
        }
        // A source that is not in the list is gone only if the list of exchanges is complete.
        let Some(source) = vhost.exchange(self.source) else {
            return if vhost.known.exchanges == Extent::Whole {
                BridgeState::Abandoned
            } else {
                BridgeState::Unknown
            };
        };
        if self.has_link(audit) {
            return BridgeState::Linked;
        }

        // A bridge that needs no link is always declared as a fanout exchange.
        let kind = vhost.exchange(self.name).and_then(Exchange::kind);
        if kind != Some(ExchangeType::Fanout) {
            return BridgeState::Abandoned;
        }
        // A fanout bridge may also be that of a fanout source, and have lost its link. So check
        // that it belongs to one of the two repairs that need no link: one that only removes stale
        // routes, and so covers nothing, or one of a hash ring.
        let covers_nothing = self.covered_bindings(vhost).next().is_none();
        let source_is_ring = source.kind() == Some(ExchangeType::ConsistentHash);
        if covers_nothing || (source_is_ring && self.is_anchored(vhost)) {
            BridgeState::RecordOnly
        } else {
            BridgeState::Abandoned
        }
    }

    /// Whether the source has a link. A link that a node holds but does not list counts too.
    fn has_link(&self, audit: &Audit<'a>) -> bool {
        let bridge = Destination::exchange(self.name.clone());
        let listed = audit.vhost.bindings_from(self.source);
        if listed.iter().any(|binding| binding.destination == bridge) {
            return true;
        }
        audit.faults.iter().any(|fault| {
            let is_link = fault.exchange == *self.source && fault.binding.destination == bridge;
            is_link && matches!(fault.defect, Defect::Unlisted | Defect::Dormant)
        })
    }

    /// Whether the source is still the hash ring that the bridge was built for.
    fn is_anchored(&self, vhost: &'a Vhost) -> bool {
        if self.arguments.get(ANCHOR_ARGUMENT).is_some() {
            return vhost.bindings_from(self.name).iter().any(is_anchor);
        }
        // The first release made no anchors. If all keys of its bridge are weights, the bridge was
        // at least built for some ring.
        self.covered_bindings(vhost)
            .all(|binding| binding.key.lossy().parse::<u32>().is_ok())
    }

    /// The stale routes that the repair set out to bind and unbind. If it was interrupted between
    /// the two, one of them is a listed binding now.
    pub(crate) fn stale_routes(&self) -> Vec<Binding> {
        match self.arguments.get(STALE_ROUTES_ARGUMENT) {
            Some(Value::Array(routes)) => routes.iter().filter_map(decode_stale_route).collect(),
            _ => Vec::new(),
        }
    }
}

/// The arguments to declare a bridge with.
///
/// The arguments always name an alternate exchange, so that no policy can give the bridge one that
/// the source does not have.
pub(crate) fn arguments(source: &Name, alternate: &Name, stale_routes: &[Binding]) -> Table {
    let stale_routes = stale_routes.iter().map(encode_stale_route).collect();
    let fields = [
        ("alternate-exchange", Value::text(alternate.clone())),
        (PURPOSE_ARGUMENT, Value::text(REPAIR_PURPOSE)),
        (SOURCE_ARGUMENT, Value::text(source.clone())),
        (STALE_ROUTES_ARGUMENT, Value::Array(stale_routes)),
        (ANCHOR_ARGUMENT, Value::Bool(true)),
    ];
    fields
        .into_iter()
        .map(|(name, value)| (name.into(), value))
        .collect()
}

/// The [`arguments`] for the bridge of a repair that no person attends.
pub(crate) fn as_unattended(arguments: Table) -> Table {
    arguments.with(UNATTENDED_ARGUMENT, Value::Bool(true))
}

/// A binding from a bridge to itself. It says that the run with this id may have unbound bindings
/// that the bridge covers, and not yet bound them again.
pub(crate) fn unbinding_mark(bridge: &Name, run_id: &str) -> Binding {
    Binding::new(
        format!("unrouted-unbinding-{run_id}"),
        Destination::exchange(bridge.clone()),
        Table::default().with(UNBINDING_ARGUMENT, Value::Bool(true)),
    )
}

fn encode_stale_route(route: &Binding) -> Value {
    Value::Array(vec![
        Value::LongStr(route.key.clone()),
        Value::LongStr(route.destination.kind.as_str().into()),
        Value::LongStr(route.destination.name.clone()),
        Value::Table(route.arguments.clone()),
    ])
}

fn decode_stale_route(encoded: &Value) -> Option<Binding> {
    let Value::Array(fields) = encoded else {
        return None;
    };
    let [
        Value::LongStr(key),
        Value::LongStr(kind),
        Value::LongStr(name),
        Value::Table(arguments),
    ] = fields.as_slice()
    else {
        return None;
    };
    let destination = Destination {
        kind: DestinationKind::parse(kind)?,
        name: name.clone(),
    };
    Some(Binding::new(key.clone(), destination, arguments.clone()))
}

/// A short-lived binding from the source to the bridge, which exists only to change the counts in
/// the source's topic trie. `number` tells scratch bindings with the same key apart.
pub(crate) fn scratch_binding(key: impl Into<Name>, bridge: &Name, number: i32) -> Binding {
    Binding::new(
        key,
        Destination::exchange(bridge.clone()),
        Table::default().with(SCRATCH_ARGUMENT, Value::SignedInt(number)),
    )
}

/// A [`scratch_binding`] whose number is text, which the management API shows exactly.
pub(crate) fn scratch_binding_by_client(
    key: impl Into<Name>,
    bridge: &Name,
    number: usize,
) -> Binding {
    Binding::new(
        key,
        Destination::exchange(bridge.clone()),
        Table::default().with(SCRATCH_ARGUMENT, Value::text(number.to_string())),
    )
}

pub(crate) fn is_scratch_binding(binding: &Binding) -> bool {
    binding.arguments.get(SCRATCH_ARGUMENT).is_some()
}

/// The binding from a bridge back to its source, for a bridge that cannot have a link.
///
/// The anchor carries nothing, because no message reaches such a bridge. The broker removes it
/// together with the source, so a missing anchor shows that the source was declared again.
pub(crate) fn anchor(source: &Name) -> Binding {
    Binding::new(
        "",
        Destination::exchange(source.clone()),
        Table::default().with(ANCHOR_ARGUMENT, Value::Bool(true)),
    )
}

fn is_anchor(binding: &Binding) -> bool {
    binding.arguments.get(ANCHOR_ARGUMENT).is_some()
}
