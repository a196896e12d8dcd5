//! Which links take a message from an exchange, by their declarations alone.
//!
//! A *tap* is a link that takes from an exchange, and whose own queue is not in what was read. The
//! router knows nothing of its bindings.
//!
//! A *feed* is one federation link: it fetches from an *upstream* exchange or queue for a
//! *downstream* one. A *hop* is one exchange on a route, but `max-hops` and `hops_before` count
//! federation links.

use std::collections::VecDeque;

use super::clusters::Place;
use super::event::Chance;
use super::link::{Link, LinkKind};
use crate::analysis::explain::Explainer;
use crate::model::name::Name;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::links::Intake;
use crate::routing::route::{DECLARED, Hop, Message, topic};

pub(super) struct Tap<'e, 'a> {
    pub(super) link: Link<'e, 'a>,
    pub(super) chance: Chance,
}

impl<'a> Explainer<'a> {
    /// The taps on the exchange of `hop` that get the message, or may.
    pub(super) fn taps_at<'e>(
        &'e self,
        place: Place<'e, 'a>,
        hop: &Hop<'_>,
        message: &Message<'_>,
    ) -> Vec<Tap<'e, 'a>> {
        let mut taps = Vec::new();
        for link in self.links_from_exchange(place, hop.exchange) {
            // Such a link is no tap: the router already routes the message to its queue.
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
        // One match anywhere down the chain decides. Until then, any unknown makes this `None`.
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
            // `hops_before` is the number of links between `upstream` and this one. A later link's
            // bindings are copied back only as far as its `max-hops` allows, and not at all if it
            // leads into `upstream` again.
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
    /// the type `kind`. `None` if that is not known.
    fn has_matching_binding<'e>(
        &'e self,
        place: Place<'e, 'a>,
        exchange: &Name,
        kind: Option<ExchangeType>,
        message: &Message<'_>,
    ) -> Option<bool> {
        let router = &place.prepared.router;
        let mut answers = Vec::new();
        // With the same type the router can answer. With another, only keys can be compared.
        if kind == router.kind(exchange) {
            let route = router.follow(
                &Message {
                    exchange,
                    ..*message
                },
                &DECLARED,
            );
            let hop = route.hops.first().filter(|hop| hop.doubt.is_none());
            let is_copied = |binding: &&Binding| !is_lost_on_upstream(kind, binding);
            answers.push(hop.map(|hop| hop.matched.iter().any(is_copied)));
        } else {
            for binding in router.vhost.bindings_from(exchange) {
                let tests_headers =
                    kind == Some(ExchangeType::Headers) && !binding.arguments.is_empty();
                if tests_headers {
                    answers.push(None);
                } else {
                    answers.push(key_matches(kind, &binding.key, message));
                }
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

/// Whether the copy of a binding matches nothing on an upstream exchange of the type `kind`. The link
/// adds the argument `x-bound-from`, which `all-with-x` then requires as a header.
pub(super) fn is_lost_on_upstream(kind: Option<ExchangeType>, binding: &Binding) -> bool {
    let mode = binding
        .arguments
        .get("x-match")
        .and_then(|mode| mode.as_text());
    kind == Some(ExchangeType::Headers) && mode.is_some_and(|mode| mode == "all-with-x")
}

/// Whether a binding with this key and no arguments matches. `None` if that is not known.
fn key_matches(kind: Option<ExchangeType>, key: &Name, message: &Message<'_>) -> Option<bool> {
    let mut keys = message.keys();
    match kind? {
        ExchangeType::Direct => Some(keys.any(|own| *own == key[..])),
        ExchangeType::Topic => Some(keys.any(|own| topic::matches(key, own))),
        // These ignore the key, and a headers binding without arguments matches every message.
        ExchangeType::Fanout | ExchangeType::Headers | ExchangeType::RecentHistory => Some(true),
        _ => None,
    }
}
