//! Where a message goes (`rabbit_exchange:route`), worked out without a broker.

pub(crate) mod headers;
mod hub;
mod inbound;
mod overlay;
mod shared_root;
pub(crate) mod topic;
mod walk;

use std::sync::{LazyLock, OnceLock};

use foldhash::HashMap;

pub(crate) use overlay::{Overlay, Patch};
pub(crate) use shared_root::Crossing;

use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType, Extent, Vhost, release};
use crate::model::value::{Table, Value};
use crate::routing::policy::{ALTERNATE, Object, Origin, Policies, Setting};
use headers::Numbers;
use hub::{Hub, Target};

/// What routing looks at in a published message.
#[derive(Clone, Copy, Debug)]
pub struct Message<'m> {
    pub exchange: &'m [u8],
    pub routing_key: &'m [u8],
    pub headers: &'m Table,
}

impl<'m> Message<'m> {
    /// The routing key, and the strings in the `CC` and `BCC` headers.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'m [u8]> {
        let lists = COPY_HEADERS
            .into_iter()
            .filter_map(|name| match self.headers.get(name)? {
                Value::Array(items) => Some(items),
                _ => None,
            });
        let copies = lists.flatten().filter_map(|item| {
            if let Value::LongStr(key) = item {
                Some(&**key)
            } else {
                None
            }
        });
        std::iter::once(self.routing_key).chain(copies)
    }
}

const COPY_HEADERS: [&str; 2] = ["CC", "BCC"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    Routed,
    Unroutable,
    /// The publish would close the channel.
    Refused,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    NoSuchExchange,
    Internal,
    /// This header is not an array.
    CopyHeader(&'static str),
}

/// Why a hop cannot be decided.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Doubt<'r> {
    UnreadType,
    PluginType,
    UnreadBindings,
    UnreadQueues,
    DirectReply,
    PerhapsOtherVhosts,
    AmbiguousAlternate(Vec<&'r Name>),
}

/// One exchange that a message passes.
#[derive(Clone, Debug)]
pub(crate) struct Hop<'r> {
    pub(crate) exchange: &'r Name,
    pub(crate) kind: Option<ExchangeType>,
    /// False behind an exchange that picks one of its destinations.
    pub(crate) certain: bool,
    pub(crate) matched: Vec<&'r Binding>,
    /// Only one of the matched bindings gets the message.
    pub(crate) picks_one: bool,
    /// The alternate exchange that the message was passed to, whether or not that exists.
    pub(crate) alternate: Option<(&'r Name, Origin<'r>)>,
    pub(crate) doubt: Option<Doubt<'r>>,
}

/// The hops of one message, and the queues that it reaches.
#[derive(Clone, Debug, Default)]
pub struct Route<'r> {
    pub(crate) refusal: Option<Refusal>,
    pub(crate) hops: Vec<Hop<'r>>,
    pub(crate) queues: Vec<&'r Name>,
    /// Queues behind a hash or random exchange, of which some get the message.
    pub(crate) candidates: Vec<&'r Name>,
    /// Every choice that such an exchange can make is a queue.
    some_candidate_gets_it: bool,
    pub(crate) crossing: Option<Crossing<'r>>,
}

impl<'r> Route<'r> {
    pub fn outcome(&self) -> Outcome {
        let reaches_other_vhost = self
            .crossing
            .as_ref()
            .is_some_and(|crossing| !crossing.queues.is_empty());
        let may_reach_other_vhost = self
            .crossing
            .as_ref()
            .is_some_and(|crossing| !crossing.is_followed);
        if self.refusal.is_some() {
            Outcome::Refused
        } else if self.hops.iter().any(|hop| hop.doubt.is_some()) {
            Outcome::Unknown
        } else if !self.queues.is_empty() || self.some_candidate_gets_it || reaches_other_vhost {
            Outcome::Routed
        } else if self.candidates.is_empty() && !may_reach_other_vhost {
            Outcome::Unroutable
        } else {
            Outcome::Unknown
        }
    }

    /// The queues that certainly get the message, sorted.
    pub fn queues(&self) -> &[&'r Name] {
        &self.queues
    }

    pub(crate) fn reaches(&self, destination: &Destination) -> bool {
        if destination.is_queue() {
            self.queues.contains(&&destination.name)
        } else {
            self.hops
                .iter()
                .any(|hop| hop.certain && *hop.exchange == destination.name)
        }
    }
}

/// Routes messages through one vhost. An exchange is indexed when a message first reaches it.
pub struct Router<'a> {
    pub(crate) vhost: &'a Vhost,
    pub(crate) policies: Policies<'a>,
    pub(crate) numbers: Numbers,
    hubs: Vec<Hub<'a>>,
    positions: HashMap<&'a [u8], u32>,
    inbound: OnceLock<inbound::Inbound<'a>>,
}

pub(crate) static DECLARED: LazyLock<Overlay> = LazyLock::new(Overlay::default);

impl<'a> Router<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        name: &Name,
    ) -> Result<Self, crate::model::snapshot::NoSuchVhost> {
        Ok(Self::of(snapshot, name, snapshot.vhost(name)?))
    }

    pub(crate) fn of(snapshot: &Snapshot, name: &Name, vhost: &'a Vhost) -> Self {
        // An index without arguments holds fanout bindings too, so it does not prove an exchange direct.
        let index_is_mixed = snapshot
            .nodes
            .iter()
            .any(|node| node.layout.index_drops_arguments);
        let shown = |exchange| {
            snapshot
                .exchange_type(name, exchange)
                .filter(|kind| *kind != ExchangeType::Direct || !index_is_mixed)
        };
        let declared = vhost.all_exchanges().map(|(name, exchange)| {
            let kind = if exchange.type_name.is_some() {
                exchange.matching()
            } else {
                shown(name)
            };
            Hub::new(name, Some(exchange), kind, vhost.bindings_from(name))
        });
        let undeclared = vhost
            .bindings
            .iter()
            .filter(|(name, _)| vhost.exchange(name).is_none());
        let undeclared = undeclared.filter(|_| vhost.known.exchanges != Extent::Whole);
        let hubs: Vec<Hub> = declared
            .chain(undeclared.map(|(name, bound)| Hub::new(name, None, shown(name), bound)))
            .collect();
        Self {
            vhost,
            policies: Policies::new(
                vhost,
                snapshot.rabbitmq_version.as_deref().and_then(release),
            ),
            numbers: Numbers::of_version(snapshot.rabbitmq_version.as_deref()),
            positions: hubs
                .iter()
                .zip(0..)
                .map(|(hub, position)| (&**hub.name, position))
                .collect(),
            hubs,
            inbound: OnceLock::new(),
        }
    }

    /// The route of a client's publish, by the declared bindings.
    pub fn route(&self, message: &Message<'_>) -> Route<'_> {
        self.publish(message, &DECLARED)
    }

    pub(crate) fn publish<'r>(&'r self, message: &Message<'_>, overlay: &'r Overlay) -> Route<'r> {
        let not_array = |name: &&str| {
            message
                .headers
                .get(name)
                .is_some_and(|value| !matches!(value, Value::Array(_)))
        };
        let refusal = match self.is_internal(message.exchange) {
            true => Some(Refusal::Internal),
            false => COPY_HEADERS
                .into_iter()
                .find(not_array)
                .map(Refusal::CopyHeader),
        };
        if refusal.is_some() {
            Route {
                refusal,
                ..Route::default()
            }
        } else {
            self.follow(message, overlay)
        }
    }

    /// The route of a message that the broker itself puts into an exchange, which may be internal.
    pub(crate) fn follow<'r>(&'r self, message: &Message<'_>, overlay: &'r Overlay) -> Route<'r> {
        walk::walk(self, message, overlay)
    }

    fn hub(&self, name: &[u8]) -> Option<&Hub<'a>> {
        self.positions
            .get(name)
            .map(|position| &self.hubs[*position as usize])
    }

    /// The bindings of an exchange that are likeliest to have been meant for one of these keys. Of a few, all.
    pub(crate) fn bindings_near(&self, exchange: &[u8], keys: &[&[u8]]) -> Vec<&'a Binding> {
        self.hub(exchange)
            .map_or_else(Vec::new, |hub| hub.near(keys))
    }

    /// Whether an exchange exists, or may: an export can leave one out and keep its bindings.
    pub(crate) fn knows(&self, exchange: &[u8]) -> bool {
        self.exchange_target(exchange) != Target::Missing
    }

    /// The same for any destination.
    pub(crate) fn leads_somewhere(&self, destination: &Destination) -> bool {
        self.target(destination) != Target::Missing
    }

    pub(crate) fn is_internal(&self, exchange: &[u8]) -> bool {
        self.hub(exchange)
            .and_then(|hub| hub.exchange)
            .is_some_and(|exchange| exchange.internal == Some(true))
    }

    /// The type by which an exchange matches.
    pub(crate) fn kind(&self, exchange: &[u8]) -> Option<ExchangeType> {
        self.hub(exchange)?.kind
    }

    pub(crate) fn alternate(&self, exchange: &[u8]) -> &Setting<'a> {
        self.hub(exchange)
            .map_or(&Setting::Unseen, |hub| self.alternate_of(hub))
    }

    fn alternate_of<'r>(&self, hub: &'r Hub<'a>) -> &'r Setting<'a> {
        let setting = |exchange| {
            self.policies
                .setting(Object::exchange(hub.name, exchange), ALTERNATE)
        };
        hub.alternate
            .get_or_init(|| hub.exchange.map_or(Setting::Unseen, setting))
    }

    fn target(&self, destination: &Destination) -> Target {
        if destination.is_queue() {
            if self.vhost.has(destination) == Some(false) {
                Target::Missing
            } else {
                Target::Queue
            }
        } else {
            self.exchange_target(&destination.name)
        }
    }

    fn exchange_target(&self, name: &[u8]) -> Target {
        match self.positions.get(name) {
            Some(position) => Target::Hub(*position),
            None if self.vhost.known.exchanges == Extent::Unread => Target::Unread,
            None => Target::Missing,
        }
    }
}
