//! Follows one message from exchange to exchange. Each is visited once, so a cycle does no harm.
//!
//! Each visit adds a [`Hop`] to the route. An exchange's *position* is its index in the router. The
//! overlay's *patch* for an exchange says how its bindings differ from the declared ones. The *v4
//! topic tables* of RabbitMQ 4.3 send the empty key to the empty-key topic bindings of every vhost.
//! Such a route has a *crossing*.

use std::cell::RefCell;
use std::sync::LazyLock;

use foldhash::HashSet;

use super::indexed_exchange::{IndexedExchange, MatchBuffers};
use super::message::Message;
use super::overlay::{Overlay, Patch};
use super::result::{Doubt, Hop, PublishRefusal, Route, VhostCrossing};
use super::{ResolvedDestination, Router, hop_filter};
use crate::model::name::Name;
use crate::model::topology::{Binding, ExchangeType, Extent};
use crate::model::value::Value;
use crate::routing::policy::{SetBy, Setting};

thread_local! {
    static BUFFERS: RefCell<MatchBuffers> = RefCell::default();
}

/// Stands for the name of the first exchange when the snapshot never mentions that exchange.
/// A route outlives its message, so it cannot borrow the real name from there.
static UNNAMED: LazyLock<Name> = LazyLock::new(|| "?".into());

const DIRECT_REPLY_PREFIX: &[u8] = b"amq.rabbitmq.reply-to.";

/// The route of a message, with its queues sorted. The default exchange routes by queue name. Any
/// other exchange matches its bindings, and falls back to its alternate exchange. An exchange that
/// lies deeper than `max_depth` is not visited.
pub(super) fn walk<'r>(
    router: &'r Router<'_>,
    message: &Message<'_>,
    overlay: &'r Overlay,
    max_depth: Option<usize>,
) -> Route<'r> {
    let mut walk = Walk {
        router,
        overlay,
        max_depth,
        route: Route::default(),
        visited: VisitedExchanges::default(),
        pending: Vec::new(),
    };
    match router.positions.get(message.exchange) {
        // The empty name is the default exchange.
        Some(&first) if message.exchange.is_empty() => {
            walk.route_by_queue_name(&router.exchanges[first as usize], message);
        }
        Some(&first) => BUFFERS.with_borrow_mut(|buffers| walk.visit_all(first, message, buffers)),
        // The exchanges were not read, so this one may exist.
        None if router.vhost.known.exchanges == Extent::Unread => walk.add_unread_hop(&UNNAMED),
        None => walk.route.refusal = Some(PublishRefusal::NoSuchExchange),
    }
    let mut route = walk.route;
    for queues in [&mut route.queues, &mut route.candidates] {
        queues.sort_unstable();
        queues.dedup();
    }
    // A queue that certainly gets the message is not also listed as one that may.
    route
        .candidates
        .retain(|queue| route.queues.binary_search(queue).is_err());
    route
}

/// Whether the message gets to an exchange or a queue.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Certain,
    /// The way leads through an exchange that picks one of its destinations.
    Possible,
}

/// The positions of the exchanges that have been visited.
/// Most routes pass one exchange, so the set is allocated only for a second one.
#[derive(Default)]
struct VisitedExchanges {
    first: Option<u32>,
    others: Option<HashSet<u32>>,
}

impl VisitedExchanges {
    /// Returns whether the exchange is new.
    fn insert(&mut self, position: u32) -> bool {
        let Some(first) = self.first else {
            self.first = Some(position);
            return true;
        };
        first != position && self.others.get_or_insert_default().insert(position)
    }
}

#[derive(Clone, Copy)]
struct PendingExchange {
    position: u32,
    arrival: Arrival,
}

struct Walk<'r, 'a> {
    router: &'r Router<'a>,
    overlay: &'r Overlay,
    max_depth: Option<usize>,
    route: Route<'r>,
    visited: VisitedExchanges,
    pending: Vec<PendingExchange>,
}

impl<'r, 'a> Walk<'r, 'a> {
    /// Routes a message that is published to the default exchange.
    ///
    /// As an alternate exchange, the default exchange does not route by name. There it is a direct
    /// exchange without bindings.
    fn route_by_queue_name(&mut self, exchange: &'r IndexedExchange<'_>, message: &Message<'_>) {
        let vhost = self.router.vhost;
        let mut hop = Hop::new(exchange.name, exchange.kind);
        for key in message.keys() {
            if let Some((queue, _)) = vhost.queues.get_key_value(key) {
                self.route.queues.push(queue);
            } else if key.starts_with(DIRECT_REPLY_PREFIX) {
                hop.doubt = Some(Doubt::DirectReply);
            } else if vhost.known.queues == Extent::Unread {
                hop.doubt = Some(Doubt::UnreadQueues);
            }
        }
        self.route.hops.push(hop);
    }

    /// Visits the certain exchanges before the possible ones, so that an exchange which is reached
    /// in both ways counts as certain.
    fn visit_all(&mut self, first: u32, message: &Message<'_>, buffers: &mut MatchBuffers) {
        self.visit(first, Arrival::Certain, message, buffers);
        // `visit` appends to `pending`, so this loop reads by index while the list grows.
        let mut possible = Vec::new();
        let mut next = 0;
        while let Some(&PendingExchange { position, arrival }) = self.pending.get(next) {
            next += 1;
            match arrival {
                Arrival::Certain => self.visit(position, arrival, message, buffers),
                Arrival::Possible => possible.push(position),
            }
        }
        while let Some(position) = possible.pop() {
            // Whatever a possible exchange passes the message to is only possible too.
            self.pending.clear();
            self.visit(position, Arrival::Possible, message, buffers);
            possible.extend(self.pending.iter().map(|pending| pending.position));
        }
    }

    /// Adds the hop through one exchange, and passes the message on to its destinations.
    fn visit(
        &mut self,
        position: u32,
        arrival: Arrival,
        message: &Message<'_>,
        buffers: &mut MatchBuffers,
    ) {
        if !self.visited.insert(position) {
            return;
        }
        let router = self.router;
        let exchange = &router.exchanges[position as usize];
        if self
            .max_depth
            .is_some_and(|max| router.depth(exchange.name) > max)
        {
            return;
        }
        let mut hop = Hop::new(exchange.name, exchange.kind);
        hop.certain = arrival == Arrival::Certain;
        match self.type_to_match_by(exchange, message) {
            Ok(kind) => {
                let patch = self.overlay.get(exchange.name);
                hop.matched = exchange.select(router, kind, patch, message, buffers);
                self.record_choice(&mut hop, kind, &buffers.destinations);
                let leaves_vhost = self.record_crossing(&mut hop, patch, message);
                let matches_nothing = hop.matched.is_empty() && !leaves_vhost;
                // The broker matches a delayed message with no binding when it is published, so the
                // alternate exchange gets it. The bindings in `hop.matched` get it too, when it is
                // due.
                if matches_nothing || is_delayed(exchange, message) {
                    self.record_alternate(&mut hop, exchange, patch);
                }
                self.add_hop_and_pass_on(hop, arrival, &buffers.destinations);
            }
            Err(doubt) => {
                hop.doubt = Some(doubt);
                self.route.hops.push(hop);
            }
        }
    }

    /// The exchange's type, or why its bindings cannot be matched.
    fn type_to_match_by(
        &self,
        exchange: &IndexedExchange<'_>,
        message: &Message<'_>,
    ) -> Result<ExchangeType, Doubt<'r>> {
        match exchange.kind {
            None => Err(Doubt::UnreadType),
            // A delayed exchange has the type that it wraps as its `kind`. So `Delayed` here means
            // that it wraps its own type.
            Some(ExchangeType::Other | ExchangeType::Delayed) => Err(Doubt::PluginType),
            // The message has passed a federation link, and the limit on such hops was not read.
            Some(ExchangeType::FederationUpstream)
                if hop_filter::passes(exchange.declaration, message.headers).is_none() =>
            {
                Err(Doubt::PluginType)
            }
            Some(_) if self.router.vhost.known.bindings == Extent::Unread => {
                Err(Doubt::UnreadBindings)
            }
            Some(kind) => Ok(kind),
        }
    }

    /// Records whether the exchange gives the message to only one of its destinations.
    fn record_choice(
        &mut self,
        hop: &mut Hop<'r>,
        kind: ExchangeType,
        destinations: &[ResolvedDestination],
    ) {
        match kind {
            ExchangeType::ConsistentHash | ExchangeType::ModulusHash | ExchangeType::Random => {
                hop.picks_one = have_different_destinations(&hop.matched);
                let is_queue = |to: &ResolvedDestination| *to == ResolvedDestination::Queue;
                // Every choice is a queue, so the message is routed whichever is picked.
                if hop.certain && hop.picks_one && destinations.iter().all(is_queue) {
                    self.route.some_candidate_gets_it = true;
                }
            }
            // A local-random exchange picks no queue if none lives on the publisher's node. So even
            // a single destination is not certain.
            ExchangeType::LocalRandom => hop.picks_one = true,
            _ => {}
        }
    }

    /// Records that the v4 topic tables send the message to other vhosts. Returns whether they do.
    fn record_crossing(
        &mut self,
        hop: &mut Hop<'r>,
        patch: Option<&'r Patch>,
        message: &Message<'_>,
    ) -> bool {
        let Some(patch) = patch else {
            return false;
        };
        if patch.foreign.is_empty() || !message.has_empty_key() {
            return false;
        }
        if !hop.certain {
            hop.doubt = Some(Doubt::PerhapsOtherVhosts);
        }
        self.route.crossing = Some(VhostCrossing {
            destinations: &patch.foreign,
            queues: Vec::new(),
            is_followed: false,
        });
        true
    }

    /// Records the alternate exchange that gets the message, if there is one.
    fn record_alternate(
        &self,
        hop: &mut Hop<'r>,
        exchange: &'r IndexedExchange<'a>,
        patch: Option<&'r Patch>,
    ) {
        // A patch replaces the alternate only to try out a change, so nothing really sets it.
        // `Argument` is a stand-in.
        if let Some(replacement) = patch.and_then(|patch| patch.alternate.as_ref()) {
            hop.alternate = Some((replacement, SetBy::Argument));
            return;
        }
        match self.router.alternate_of(exchange) {
            Setting::Ambiguous(policies) => {
                hop.doubt = Some(Doubt::AmbiguousAlternate(policies.clone()));
            }
            setting => hop.alternate = setting.name(),
        }
    }

    /// Adds the hop to the route, and passes the message to its destinations and to its alternate
    /// exchange. `destinations` has one entry for each of the hop's matched bindings.
    fn add_hop_and_pass_on(
        &mut self,
        hop: Hop<'r>,
        arrival: Arrival,
        destinations: &[ResolvedDestination],
    ) {
        let alternate = hop.alternate;
        let arrival_by_binding = if hop.picks_one {
            Arrival::Possible
        } else {
            arrival
        };
        // The hop is added first, because passing the message on can add later hops.
        let hop_index = self.route.hops.len();
        self.route.hops.push(hop);
        for (index, destination) in destinations.iter().enumerate() {
            let binding: &'r Binding = self.route.hops[hop_index].matched[index];
            self.pass_to(&binding.destination.name, *destination, arrival_by_binding);
        }
        if let Some((name, _)) = alternate {
            self.pass_to(name, self.router.resolve_exchange(name), arrival);
        }
    }

    fn pass_to(&mut self, name: &'r Name, destination: ResolvedDestination, arrival: Arrival) {
        match destination {
            ResolvedDestination::Queue => match arrival {
                Arrival::Certain => self.route.queues.push(name),
                Arrival::Possible => self.route.candidates.push(name),
            },
            ResolvedDestination::Exchange(position) => {
                self.pending.push(PendingExchange { position, arrival });
            }
            ResolvedDestination::UnreadExchange => self.add_unread_hop(name),
            ResolvedDestination::Missing => {}
        }
    }

    fn add_unread_hop(&mut self, exchange: &'r Name) {
        let mut hop = Hop::new(exchange, None);
        hop.doubt = Some(Doubt::UnreadType);
        self.route.hops.push(hop);
    }
}

fn have_different_destinations(bindings: &[&Binding]) -> bool {
    bindings
        .iter()
        .any(|binding| binding.destination != bindings[0].destination)
}

/// Whether a delayed-message exchange holds the message back.
/// It does so only for an `x-delay` that is above 0 and fits in 32 bits.
fn is_delayed(exchange: &IndexedExchange<'_>, message: &Message<'_>) -> bool {
    let declared_type = exchange.declaration.and_then(|declared| declared.kind());
    if declared_type != Some(ExchangeType::Delayed) {
        return false;
    }
    let delay = message.headers.get("x-delay").and_then(Value::as_integer);
    delay.is_some_and(|milliseconds| (1..1 << 32).contains(&milliseconds))
}
