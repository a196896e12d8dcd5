//! Routes one copy through one vhost: to its queues, and to the links that tap its exchanges.
//!
//! A *tap* is a link that takes from an exchange, and whose own queue is not in what was read. The
//! router knows nothing of it, so its bindings are worked out from its declaration.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::clusters::Place;
use super::event::{Chance, Reason};
use super::link::{Link, LinkKind};
use crate::analysis::explain::Explainer;
use crate::model::name::Name;
use crate::model::topology::ExchangeType;
use crate::routing::links::Intake;
use crate::routing::route::{
    DECLARED, Hop, Message, Outcome, Overlay, PublishRefusal, Route, topic,
};

/// Who puts a message into an exchange. A link is a client.
#[derive(Clone, Copy)]
pub(super) enum Sender {
    Client,
    Broker,
}

pub(super) struct Tap<'e, 'a> {
    pub(super) link: Link<'e, 'a>,
    pub(super) chance: Chance,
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
        if matches!(spread.miss, Some(Reason::NoMatch))
            && overlays.iter().any(|overlay| !overlay.is_empty())
            && route(place, message, sender, &DECLARED).outcome() == Outcome::Routed
        {
            spread.miss = Some(Reason::DeadBinding);
        }
        spread
    }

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
                let is_bound =
                    |tap: &Tap<'_, '_>| tap.chance == Chance::Always && !tap.link.is_down();
                if hop.matched.is_empty()
                    && hop.alternate.is_some()
                    && found.iter().any(is_bound)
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

    fn taps_at<'e>(
        &'e self,
        place: Place<'e, 'a>,
        hop: &Hop<'_>,
        message: &Message<'_>,
    ) -> Vec<Tap<'e, 'a>> {
        let mut taps = Vec::new();
        for link in self.links_from_exchange(place, hop.exchange) {
            if link.has_own_queue {
                continue;
            }
            let matches = match link.kind {
                LinkKind::Shovel(shovel) => match &shovel.intake {
                    Intake::Exchange { binding_key, .. } => {
                        key_matches(hop.kind, binding_key, message)
                    }
                    _ => Some(false),
                },
                LinkKind::Feed(_) => self.downstream_wants(place, link, hop.kind, message),
            };
            let chance = match matches {
                Some(false) => continue,
                Some(true) if hop.certain && !link.is_doubtful() => Chance::Always,
                _ => Chance::Perhaps,
            };
            taps.push(Tap { link, chance });
        }
        taps
    }

    /// Whether a binding matches that a federation link copies to its upstream exchange, whose type
    /// is `kind`. `None` if that is not known.
    ///
    /// The link copies the bindings of its downstream exchange. Those include the ones that later
    /// links have copied there, as far as their `max-hops` lets a message travel.
    pub(super) fn downstream_wants<'e>(
        &'e self,
        upstream: Place<'e, 'a>,
        link: Link<'e, 'a>,
        kind: Option<ExchangeType>,
        message: &Message<'_>,
    ) -> Option<bool> {
        let mut answer = Some(false);
        let mut seen = vec![link];
        let mut pending = VecDeque::from([(link, 0)]);
        while let Some((link, hops_before)) = pending.pop_front() {
            let Some(feed) = link.as_exchange_feed() else {
                continue;
            };
            let Some(place) = self.place(link.declared_in, feed.vhost) else {
                answer = None;
                continue;
            };
            if hops_before > 0 && (feed.max_hops <= hops_before || place.is(upstream)) {
                continue;
            }
            match self.has_matching_binding(place, &feed.downstream.name, kind, message) {
                Some(true) => return Some(true),
                Some(false) => {}
                None => answer = None,
            }
            for next in self.links_from_exchange(place, &feed.downstream.name) {
                if !next.has_own_queue && !next.is_down() && !seen.iter().any(|link| link.is(next))
                {
                    seen.push(next);
                    pending.push_back((next, hops_before + 1));
                }
            }
        }
        answer
    }

    /// Whether a binding of `exchange`, or of a shovel that taps it, would match on an exchange of
    /// the type `kind`.
    fn has_matching_binding<'e>(
        &'e self,
        place: Place<'e, 'a>,
        exchange: &Name,
        kind: Option<ExchangeType>,
        message: &Message<'_>,
    ) -> Option<bool> {
        let router = &place.prepared.router;
        let mut answers = Vec::new();
        if kind == router.kind(exchange) {
            let route = router.follow(
                &Message {
                    exchange,
                    ..*message
                },
                &DECLARED,
            );
            let hop = route.hops.first().filter(|hop| hop.doubt.is_none());
            answers.push(hop.map(|hop| !hop.matched.is_empty()));
        } else {
            for binding in router.vhost.bindings_from(exchange) {
                let tests_headers =
                    kind == Some(ExchangeType::Headers) && !binding.arguments.is_empty();
                answers.push(key_matches(kind, &binding.key, message).filter(|_| !tests_headers));
            }
        }
        for link in self.links_from_exchange(place, exchange) {
            if let LinkKind::Shovel(shovel) = link.kind
                && let Intake::Exchange { binding_key, .. } = &shovel.intake
                && !link.is_down()
            {
                answers.push(key_matches(kind, binding_key, message));
            }
        }
        if answers.contains(&Some(true)) {
            Some(true)
        } else if answers.contains(&None) {
            None
        } else {
            Some(false)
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

/// Whether a binding with this key and no arguments matches. `None` if that is not known.
fn key_matches(kind: Option<ExchangeType>, key: &Name, message: &Message<'_>) -> Option<bool> {
    let mut keys = message.keys();
    match kind? {
        ExchangeType::Direct => Some(keys.any(|own| *own == key[..])),
        ExchangeType::Topic => Some(keys.any(|own| topic::matches(key, own))),
        ExchangeType::Fanout | ExchangeType::Headers | ExchangeType::RecentHistory => Some(true),
        _ => None,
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

fn miss_of(route: &Route<'_>, taps: &[Tap<'_, '_>]) -> Option<Reason<'static>> {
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
        Outcome::Unroutable if taps.iter().any(|tap| tap.chance == Chance::Always) => None,
        Outcome::Unroutable if !taps.is_empty() => Some(Reason::UnknownRoute),
        Outcome::Unroutable if route.hops.iter().any(is_filtered_out) => Some(Reason::HopLimit),
        Outcome::Unroutable => Some(Reason::NoMatch),
    }
}
