//! Routes one copy through one vhost: to its queues, and to the links that tap its exchanges.
//!
//! A *tap* is a link that takes from an exchange through a queue that was not read, as in a
//! definitions file. An *overlay* says how one node's routing tables differ from the declared
//! bindings.

use std::borrow::Cow;

use super::clusters::Place;
use super::event::{Chance, Reason};
use super::taps::Tap;
use crate::analysis::explain::Explainer;
use crate::model::name::Name;
use crate::model::topology::ExchangeType;
use crate::routing::route::{DECLARED, Hop, Message, Outcome, Overlay, PublishRefusal, Route};

/// Who puts a message into an exchange. A link is a client.
#[derive(Clone, Copy)]
pub(super) enum Sender {
    Client,
    Broker,
}

/// Where a copy goes from the exchange that it is published to.
#[derive(Default)]
pub(super) struct Spread<'e, 'a> {
    /// Sorted.
    pub(super) queues: Vec<(Name, Chance)>,
    pub(super) taps: Vec<Tap<'e, 'a>>,
    /// Why it reaches neither a queue nor a tap, or may not.
    pub(super) miss: Option<Reason<'a>>,
    /// The exchanges whose alternate exchange is not used, because a tap's binding matches.
    pub(super) unused_alternates: Vec<Name>,
}

impl<'e, 'a> Spread<'e, 'a> {
    /// Adds the spread on another node. What only one of the two has is no longer certain.
    fn join(&mut self, other: Self) {
        for (queue, chance) in &mut self.queues {
            if other.chance_of(queue) != Some(Chance::Always) {
                *chance = Chance::Perhaps;
            }
        }
        for (queue, _) in other.queues {
            if let Err(position) = self.queues.binary_search_by(|(own, _)| own.cmp(&queue)) {
                self.queues.insert(position, (queue, Chance::Perhaps));
            }
        }
        for tap in &mut self.taps {
            let mut twins = other.taps.iter().filter(|twin| twin.link.is(tap.link));
            if !twins.any(|twin| twin.chance == Chance::Always) {
                tap.chance = Chance::Perhaps;
            }
        }
        for Tap { link, .. } in other.taps {
            if !self.taps.iter().any(|tap| tap.link.is(link)) {
                let chance = Chance::Perhaps;
                self.taps.push(Tap { link, chance });
            }
        }
        // An unknown route on either node leaves the result unknown. If both nodes miss, the first
        // reason stands for both.
        self.miss = match (self.miss.take(), other.miss) {
            (Some(Reason::UnknownRoute), _) | (_, Some(Reason::UnknownRoute)) => {
                Some(Reason::UnknownRoute)
            }
            (Some(_), None) | (None, Some(_)) => Some(Reason::DropsOnSomeNodes),
            (miss, _) => miss,
        };
    }

    fn chance_of(&self, queue: &Name) -> Option<Chance> {
        let position = self.queues.binary_search_by(|(own, _)| own.cmp(queue));
        Some(self.queues[position.ok()?].1)
    }
}

impl<'a> Explainer<'a> {
    /// Routes a message on each node that may route it. `overlays` has one for each such node.
    pub(super) fn spread<'e>(
        &'e self,
        place: Place<'e, 'a>,
        message: &Message<'_>,
        sender: Sender,
        overlays: &[&Overlay],
    ) -> Spread<'e, 'a> {
        let on_node = |overlay: &&Overlay| self.spread_on_node(place, message, sender, overlay);
        let mut spreads = overlays.iter().map(on_node);
        let mut spread = spreads.next().unwrap_or_default();
        for other in spreads {
            spread.join(other);
        }
        // No node routes it, although the declared bindings would: the nodes' tables lack a
        // binding.
        if matches!(spread.miss, Some(Reason::NoMatch))
            && overlays.iter().any(|overlay| !overlay.is_empty())
            && route(place, message, sender, &DECLARED).outcome() == Outcome::Routed
        {
            spread.miss = Some(Reason::DeadBinding);
        }
        spread
    }

    /// Routes a message on one node. The router does not know the bindings of taps, so it may use
    /// an alternate exchange that the broker would not. Each such alternate exchange is switched
    /// off, and the message is routed again.
    fn spread_on_node<'e>(
        &'e self,
        place: Place<'e, 'a>,
        message: &Message<'_>,
        sender: Sender,
        overlay: &Overlay,
    ) -> Spread<'e, 'a> {
        let mut overlay = Cow::Borrowed(overlay);
        let mut unused_alternates = Vec::new();
        loop {
            let route = route(place, message, sender, &overlay);
            let mut taps = Vec::new();
            let mut tapped_with_alternate = None;
            for hop in &route.hops {
                let found = self.taps_at(place, hop, message);
                let surely_takes_it =
                    |tap: &Tap<'_, '_>| tap.chance == Chance::Always && !tap.link.is_down();
                if hop.matched.is_empty()
                    && hop.alternate.is_some()
                    && found.iter().any(surely_takes_it)
                    && !unused_alternates.contains(hop.exchange)
                {
                    tapped_with_alternate = Some(hop.exchange.clone());
                    break;
                }
                taps.extend(found);
            }
            let Some(exchange) = tapped_with_alternate else {
                return Spread {
                    queues: queues_of(&route),
                    miss: miss_of(&route, &taps),
                    taps,
                    unused_alternates,
                };
            };
            drop(route);
            // An exchange is visited only once, so as its own alternate it passes nothing on.
            overlay = Cow::Owned(overlay.into_owned().with_alternate(&exchange, &exchange));
            unused_alternates.push(exchange);
        }
    }
}

pub(super) fn route<'r>(
    place: Place<'r, '_>,
    message: &Message<'_>,
    sender: Sender,
    overlay: &'r Overlay,
) -> Route<'r> {
    match sender {
        Sender::Client => place.prepared.router.publish(message, overlay),
        Sender::Broker => place.prepared.router.follow(message, overlay),
    }
}

fn queues_of(route: &Route<'_>) -> Vec<(Name, Chance)> {
    let mut queues = Vec::new();
    for queue in &route.queues {
        queues.push(((*queue).clone(), Chance::Always));
    }
    for queue in &route.candidates {
        queues.push(((*queue).clone(), Chance::Perhaps));
    }
    queues.sort_by(|(left, _), (right, _)| left.cmp(right));
    queues
}

/// Why the copy reaches neither a queue nor a tap, or may not. `None` if it reaches one.
fn miss_of(route: &Route<'_>, taps: &[Tap<'_, '_>]) -> Option<Reason<'static>> {
    // A federation link's internal exchange matches nothing once the hop limit is reached.
    let is_filtered_out = |hop: &Hop<'_>| {
        hop.kind == Some(ExchangeType::FederationUpstream) && hop.matched.is_empty()
    };
    match route.outcome() {
        // The queues of a crossing into other vhosts are not followed here.
        Outcome::Routed if route.crossing.is_some() => Some(Reason::UnknownRoute),
        Outcome::Routed => None,
        Outcome::Unknown => Some(Reason::UnknownRoute),
        Outcome::Refused if route.refusal == Some(PublishRefusal::NoSuchExchange) => {
            Some(Reason::NoSuchExchange)
        }
        Outcome::Refused => Some(Reason::Refused),
        // The router does not know the taps, so one of them may still take the copy.
        Outcome::Unroutable if taps.iter().any(|tap| tap.chance == Chance::Always) => None,
        Outcome::Unroutable if !taps.is_empty() => Some(Reason::UnknownRoute),
        Outcome::Unroutable if route.hops.iter().any(is_filtered_out) => Some(Reason::HopLimit),
        Outcome::Unroutable => Some(Reason::NoMatch),
    }
}
