//! Works out where a message goes, without a broker (`rabbit_exchange:route`).
//!
//! An [`Overlay`] changes the bindings that the router uses: to those that one node really has, or
//! to those after a fix. The *source* is the broker or file that the snapshot was read from. It may
//! lack some lists, so a queue or an exchange can be unknown without being missing.

mod depth;
pub(crate) mod headers;
mod headers_index;
pub(crate) mod hop_filter;
mod inbound;
mod indexed_exchange;
mod message;
mod overlay;
mod result;
mod shared_root;
pub(crate) mod topic;
mod topic_index;
mod walk;

use std::sync::OnceLock;

use foldhash::HashMap;

pub use message::Message;
pub(crate) use overlay::{DECLARED, Overlay, Patch};
pub(crate) use result::{Doubt, Hop, PublishRefusal, VhostCrossing};
pub use result::{ForeignQueue, Outcome, Route};

use crate::model::name::Name;
use crate::model::snapshot::{NoSuchVhost, Snapshot};
use crate::model::topology::{Binding, Destination, ExchangeType, Extent, Vhost};
use crate::model::value::{Table, Value};
use crate::model::version::release;
use crate::routing::policy::{ALTERNATE, Policies, PolicyTarget, Setting};
use depth::DepthIndex;
use headers::NumberComparison;
use inbound::InboundIndex;
use indexed_exchange::IndexedExchange;
use message::COPY_HEADERS;

/// Routes messages through one vhost. An exchange is indexed when a message first reaches it.
pub struct Router<'a> {
    pub(crate) vhost: &'a Vhost,
    pub(crate) policies: Policies<'a>,
    pub(crate) number_comparison: NumberComparison,
    exchanges: Vec<IndexedExchange<'a>>,
    /// Each exchange's position in `exchanges`, by name.
    positions: HashMap<&'a [u8], u32>,
    inbound: OnceLock<InboundIndex<'a>>,
    depth: OnceLock<DepthIndex<'a>>,
}

/// A destination after its name has been looked up.
#[derive(Clone, Copy, PartialEq)]
enum ResolvedDestination {
    Queue,
    /// The exchange at this position in the router.
    Exchange(u32),
    Missing,
    /// An exchange that may exist, because the source does not list the exchanges.
    UnreadExchange,
}

impl<'a> Router<'a> {
    /// A router for the vhost with this name.
    pub fn new(snapshot: &'a Snapshot, name: &Name) -> Result<Self, NoSuchVhost> {
        Ok(Self::of(snapshot, name, snapshot.vhost(name)?))
    }

    /// A router for `vhost`, which may be a changed copy of the one in the snapshot.
    pub(crate) fn of(snapshot: &Snapshot, name: &Name, vhost: &'a Vhost) -> Self {
        let exchanges = exchanges_of(snapshot, name, vhost);
        let positions = exchanges
            .iter()
            .zip(0..)
            .map(|(exchange, position)| (&**exchange.name, position))
            .collect();
        let version = snapshot.rabbitmq_version.as_deref();
        Self {
            vhost,
            policies: Policies::new(vhost, version.and_then(release)),
            number_comparison: NumberComparison::of_version(version),
            exchanges,
            positions,
            inbound: OnceLock::new(),
            depth: OnceLock::new(),
        }
    }

    /// The route of a message that a client publishes, by the declared bindings.
    pub fn route(&self, message: &Message<'_>) -> Route<'_> {
        self.publish(message, &DECLARED)
    }

    /// The route of a message that a client publishes, by the bindings as `overlay` changes them.
    pub(crate) fn publish<'r>(&'r self, message: &Message<'_>, overlay: &'r Overlay) -> Route<'r> {
        match self.refusal_of(message) {
            None => self.follow(message, overlay),
            Some(refusal) => Route {
                refusal: Some(refusal),
                ..Route::default()
            },
        }
    }

    /// The route of a message that the broker itself puts into an exchange, such as a dead letter.
    /// Unlike a client, the broker may use an internal exchange.
    pub(crate) fn follow<'r>(&'r self, message: &Message<'_>, overlay: &'r Overlay) -> Route<'r> {
        walk::walk(self, message, overlay, None)
    }

    /// The queues of [`Self::route`]. This does not follow the message where no queue can take it.
    pub(crate) fn queues_reached(&self, message: &Message<'_>) -> Vec<&Name> {
        if self.refusal_of(message).is_some() {
            return Vec::new();
        }
        let depths = message.keys().map(|key| self.greatest_useful_depth(key));
        walk::walk(self, message, &DECLARED, depths.max()).queues
    }

    /// All bindings of an exchange that match some key of the pattern with these headers, and
    /// perhaps some more. `None` if it is quicker to test `instead_of` bindings one by one.
    pub(crate) fn bindings_for(
        &self,
        exchange: &[u8],
        pattern: &[u8],
        headers: &Table,
        instead_of: usize,
    ) -> Option<Vec<&'a Binding>> {
        let exchange = self.exchange(exchange)?;
        exchange.bindings_for(pattern, headers, instead_of)
    }

    /// The bindings of an exchange that most nearly match one of these keys.
    /// An exchange with few bindings gives all of them.
    pub(crate) fn bindings_near(&self, exchange: &[u8], keys: &[&[u8]]) -> Vec<&'a Binding> {
        match self.exchange(exchange) {
            Some(exchange) => exchange.bindings_near(keys),
            None => Vec::new(),
        }
    }

    /// Whether an exchange exists or may exist. An export can omit one and keep its bindings.
    pub(crate) fn may_have_exchange(&self, exchange: &[u8]) -> bool {
        self.resolve_exchange(exchange) != ResolvedDestination::Missing
    }

    /// Whether a queue or an exchange exists or may exist.
    pub(crate) fn leads_somewhere(&self, destination: &Destination) -> bool {
        self.resolve(destination) != ResolvedDestination::Missing
    }

    pub(crate) fn is_internal(&self, exchange: &[u8]) -> bool {
        self.exchange(exchange)
            .and_then(|exchange| exchange.declaration)
            .is_some_and(|declaration| declaration.internal == Some(true))
    }

    /// The type by which an exchange matches. For a delayed exchange, that is the type it wraps.
    pub(crate) fn kind(&self, exchange: &[u8]) -> Option<ExchangeType> {
        self.exchange(exchange)?.kind
    }

    /// An exchange's alternate exchange, from its arguments or its policy.
    pub(crate) fn alternate(&self, exchange: &[u8]) -> &Setting<'a> {
        match self.exchange(exchange) {
            Some(exchange) => self.alternate_of(exchange),
            None => &Setting::Unseen,
        }
    }

    fn alternate_of<'r>(&self, exchange: &'r IndexedExchange<'a>) -> &'r Setting<'a> {
        exchange.alternate.get_or_init(|| {
            let Some(declaration) = exchange.declaration else {
                return Setting::Unseen;
            };
            let target = PolicyTarget::exchange(exchange.name, declaration);
            self.policies.setting(target, ALTERNATE)
        })
    }

    /// The checks that the broker makes only when a client publishes.
    fn refusal_of(&self, message: &Message<'_>) -> Option<PublishRefusal> {
        if self.is_internal(message.exchange) {
            return Some(PublishRefusal::InternalExchange);
        }
        // These are `CC` and `BCC`, which hold further routing keys and must be arrays.
        for name in COPY_HEADERS {
            if !matches!(message.headers.get(name), None | Some(Value::Array(_))) {
                return Some(PublishRefusal::CopyHeader(name));
            }
        }
        None
    }

    fn exchange(&self, name: &[u8]) -> Option<&IndexedExchange<'a>> {
        let position = *self.positions.get(name)?;
        Some(&self.exchanges[position as usize])
    }

    /// A queue counts as present unless it is known not to exist.
    fn resolve(&self, destination: &Destination) -> ResolvedDestination {
        if !destination.is_queue() {
            self.resolve_exchange(&destination.name)
        } else if self.vhost.has(destination) == Some(false) {
            ResolvedDestination::Missing
        } else {
            ResolvedDestination::Queue
        }
    }

    fn resolve_exchange(&self, name: &[u8]) -> ResolvedDestination {
        match self.positions.get(name) {
            Some(position) => ResolvedDestination::Exchange(*position),
            None if self.vhost.known.exchanges == Extent::Unread => {
                ResolvedDestination::UnreadExchange
            }
            None => ResolvedDestination::Missing,
        }
    }
}

/// The declared exchanges. If their list may be incomplete, also those that only bindings name.
fn exchanges_of<'a>(
    snapshot: &Snapshot,
    vhost_name: &Name,
    vhost: &'a Vhost,
) -> Vec<IndexedExchange<'a>> {
    // An exchange's type can be inferred from the routing table that holds its bindings. But where
    // a node's index of direct bindings leaves out arguments, it also holds fanout bindings. So a
    // row in that index does not prove that its exchange is direct.
    let index_holds_fanouts = snapshot
        .nodes
        .iter()
        .any(|node| node.layout.index_drops_arguments);
    let type_by_routing_tables = |name| match snapshot.exchange_type(vhost_name, name) {
        Some(ExchangeType::Direct) if index_holds_fanouts => None,
        kind => kind,
    };

    let mut exchanges = Vec::new();
    for (name, declaration) in vhost.all_exchanges() {
        let kind = if declaration.type_name.is_some() {
            declaration.matching_type()
        } else {
            type_by_routing_tables(name)
        };
        let bindings = vhost.bindings_from(name);
        exchanges.push(IndexedExchange::new(
            name,
            Some(declaration),
            kind,
            bindings,
        ));
    }
    if vhost.known.exchanges != Extent::Whole {
        for (name, bindings) in &vhost.bindings {
            if vhost.exchange(name).is_none() {
                let kind = type_by_routing_tables(name);
                exchanges.push(IndexedExchange::new(name, None, kind, bindings));
            }
        }
    }
    exchanges
}
