//! What has been declared in a vhost: exchanges, queues, bindings and policies.
//!
//! "The source" is where the data came from: a live cluster, or files. The exchange that a binding
//! starts from is always called its source exchange.

mod binding;
mod exchange;
mod policy;
mod queue;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use binding::{Binding, Destination, DestinationKind};
pub use exchange::{Exchange, ExchangeType};
pub use policy::{Applied, Policy};
pub use queue::{Outage, Queue};

use crate::model::clients::Clients;
use crate::model::links::Links;
use crate::model::name::{Name, pairs};
use crate::model::permissions::Permissions;
use crate::model::tracing_mark::TracingMark;
use exchange::BUILT_IN;

/// One vhost. The default exchange's bindings are not stored, because the queues imply them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Vhost {
    pub known: Known,
    #[serde(with = "pairs")]
    pub exchanges: BTreeMap<Name, Exchange>,
    #[serde(with = "pairs")]
    pub queues: BTreeMap<Name, Queue>,
    /// The bindings of each source exchange, sorted.
    #[serde(with = "pairs")]
    pub bindings: BTreeMap<Name, Vec<Binding>>,
    pub policies: Vec<Policy>,
    pub operator_policies: Vec<Policy>,
    /// Whether the policies come from a listing, which leaves out the operator policies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) lacks_operator_policies: bool,
    /// The type of a queue that is declared without one. `None` if the source did not give it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_queue_type: Option<Name>,
    /// The nodes on which unrouted has switched the broker's tracing on, to see published messages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracing: Vec<TracingMark>,
    #[serde(default, skip_serializing_if = "Links::is_unread")]
    pub(crate) links: Links,
    #[serde(default, skip_serializing_if = "Permissions::is_unread")]
    pub(crate) permissions: Permissions,
    #[serde(default, skip_serializing_if = "Clients::is_unread")]
    pub(crate) clients: Clients,
}

/// How much of a vhost the source gave. A list that was not read is empty, and proves nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Known {
    pub exchanges: Extent,
    pub queues: Extent,
    pub bindings: Extent,
    pub policies: Extent,
    /// Whether binding arguments have their exact AMQP types. JSON and listings lose the types.
    pub argument_types: bool,
}

/// How much of one list the source gave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Extent {
    #[default]
    Unread,
    /// As much as a definitions export has. It lacks exclusive queues and built-in exchanges, and
    /// may lack internal exchanges.
    Exported,
    /// The complete list.
    Whole,
}

impl Vhost {
    /// Starts the name of the queue with which a watcher listens to the broker's events.
    pub const EVENT_QUEUE_PREFIX: &str = "unrouted.events.";

    /// Whether a watcher listens to the broker's events with this queue. It is not the user's.
    pub(crate) fn is_event_queue(name: &[u8]) -> bool {
        name.starts_with(Self::EVENT_QUEUE_PREFIX.as_bytes())
    }

    /// A vhost that is known to be empty. [`Vhost::default`] is one of which nothing was read.
    pub(crate) fn known_empty() -> Self {
        let known = Known {
            exchanges: Extent::Whole,
            queues: Extent::Whole,
            bindings: Extent::Whole,
            policies: Extent::Whole,
            argument_types: true,
        };
        Self {
            known,
            ..Self::default()
        }
    }

    /// Stands for a vhost that does not exist, and so is known to have no links either.
    pub(crate) fn absent() -> Self {
        let mut vhost = Self::known_empty();
        vhost.links.shovels = Some(Vec::new());
        vhost.links.upstreams = Some(Vec::new());
        vhost
    }

    /// The exchange of this name. It can be a built-in exchange that the source left out.
    pub fn exchange(&self, name: &[u8]) -> Option<&Exchange> {
        self.exchange_entry(name).map(|(_, exchange)| exchange)
    }

    /// As [`Self::exchange`], with a name that lives as long as the vhost.
    pub(crate) fn exchange_entry(&self, name: &[u8]) -> Option<(&Name, &Exchange)> {
        if let Some(entry) = self.exchanges.get_key_value(name) {
            return Some(entry);
        }
        let built_in = BUILT_IN.get_key_value(name);
        built_in.filter(|(name, _)| self.has_unlisted_built_in(name))
    }

    /// Every exchange, including the built-in ones that the source left out.
    pub(crate) fn all_exchanges(&self) -> impl Iterator<Item = (&Name, &Exchange)> {
        let left_out = BUILT_IN.iter().filter(|(name, _)| {
            !self.exchanges.contains_key(*name) && self.has_unlisted_built_in(name)
        });
        self.exchanges.iter().chain(left_out)
    }

    /// Whether the built-in exchange `name` exists although the source did not list it. Every
    /// built-in exchange always exists, except those for the log and for events.
    fn has_unlisted_built_in(&self, name: &Name) -> bool {
        if name == "amq.rabbitmq.log" || name == "amq.rabbitmq.event" {
            // These two exist only where their feature is on. A complete list would have had them.
            // If the list is not complete, a binding from them proves that they exist.
            return self.known.exchanges != Extent::Whole && self.bindings.contains_key(name);
        }
        true
    }

    /// The bindings of this source exchange, sorted.
    pub fn bindings_from(&self, exchange: &[u8]) -> &[Binding] {
        self.bindings.get(exchange).map_or(&[], Vec::as_slice)
    }

    /// Every binding with its source exchange.
    pub fn all_bindings(&self) -> impl Iterator<Item = (&Name, &Binding)> {
        self.bindings.iter().flat_map(|(exchange, bindings)| {
            bindings.iter().map(move |binding| (exchange, binding))
        })
    }

    /// Adds a binding, unless the vhost already has it.
    pub(crate) fn bind(&mut self, exchange: &Name, binding: Binding) {
        let bindings = self.bindings.entry(exchange.clone()).or_default();
        if let Err(index) = bindings.binary_search(&binding) {
            bindings.insert(index, binding);
        }
    }

    /// Whether the destination exists. `None` if objects of its kind were not read.
    pub(crate) fn has(&self, destination: &Destination) -> Option<bool> {
        let is_found = match destination.kind {
            DestinationKind::Queue => self.queues.contains_key(&destination.name),
            DestinationKind::Exchange => self.exchange(&destination.name).is_some(),
        };
        let extent = match destination.kind {
            DestinationKind::Queue => self.known.queues,
            DestinationKind::Exchange => self.known.exchanges,
        };
        if !is_found && extent == Extent::Unread {
            return None;
        }
        Some(is_found)
    }

    pub(crate) fn is_durable(&self, destination: &Destination) -> Option<bool> {
        match destination.kind {
            DestinationKind::Queue => self.queues.get(&destination.name)?.durable,
            DestinationKind::Exchange => self.exchange(&destination.name)?.durable,
        }
    }

    /// Whether a queue belongs to one connection: it is exclusive, or the broker chose its name.
    pub fn is_temporary_queue(&self, name: &Name) -> bool {
        if name.starts_with(b"amq.gen-") {
            return true;
        }
        let queue = self.queues.get(name);
        queue.is_some_and(|queue| queue.exclusive == Some(true))
    }

    /// Moves the marks from `exchanges` to `tracing`. A mark is an exchange that unrouted declares
    /// while it has tracing on, so it is not part of the user's topology.
    pub fn separate_tracing_marks(&mut self) {
        self.exchanges.retain(|name, exchange| {
            if exchange.internal == Some(true)
                && let Some(node) = TracingMark::node_of(name)
            {
                self.tracing.push(TracingMark { node, is_on: None });
                return false;
            }
            true
        });
    }

    /// Whether the two have the same objects. The counts of their queues may differ.
    pub(super) fn routes_like(&self, other: &Self) -> bool {
        let queues = self.queues.values().map(Queue::without_counts);
        let other_queues = other.queues.values().map(Queue::without_counts);
        self.exchanges == other.exchanges
            && self.bindings == other.bindings
            && self.policies == other.policies
            && self.operator_policies == other.operator_policies
            && self.permissions == other.permissions
            && self.links.without_errors() == other.links.without_errors()
            && self.queues.keys().eq(other.queues.keys())
            && queues.eq(other_queues)
    }
}
