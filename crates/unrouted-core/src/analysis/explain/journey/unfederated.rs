//! Hints for an exchange whose messages federation does not carry to the intended queue.
//!
//! A *feed* is one federation link: it fetches from an *upstream* exchange for a *downstream* one.
//! The *goal* is the intended queue, which the user says the message is meant for. A *passage* is
//! an exchange or a queue that the message gets to.

use std::collections::VecDeque;

use super::carry::hop_refusal;
use super::clusters::Place;
use super::hints::LINK_DOWN_ADVICE;
use super::link::Link;
use super::taps::is_lost_on_upstream;
use super::unused_links::Passage;
use super::walk::Walk;
use super::wording::describe_hop_limit;
use crate::analysis::explain::hints::{Fix, Hint, HintCause, HintRank};
use crate::model::name::Name;
use crate::model::phrase::sentence;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::links::{Feed, feeds_of_internal_exchanges};
use crate::routing::route::{DECLARED, Message};

impl<'e, 'a> Walk<'e, 'a> {
    /// Why the link of a federated exchange does not carry the message to the intended queue. The
    /// first cause that holds is given: the hop limit, a link that is down, a binding that was not
    /// copied upstream, different exchange types, `all-with-x`, and last no matching binding.
    pub(super) fn unfederated(
        &self,
        passage: &Passage<'_, 'e, 'a>,
        link: Link<'e, 'a>,
        feed: &Feed<'a>,
    ) -> Option<Hint> {
        let downstream = self.explainer.place(link.declared_in, feed.vhost)?;
        let goal = self.goal.as_ref()?;
        if !goal.is_in(downstream) {
            return self.broken_chain(passage, link);
        }
        let exchange = &feed.downstream.name;
        let place = self.away_from_home(downstream);
        let start = format!(
            "{} does not carry the message to exchange {exchange}{place}",
            link.label()
        );
        let message = Message {
            exchange,
            ..passage.message.as_message()
        };
        let hint = |cause, reason: String, advice: &str| {
            let problem = sentence(&format!("{start}, {reason}"));
            Some(Hint::of(cause, problem).or_advice(advice))
        };
        if hop_refusal(feed, downstream, message.headers).is_some() {
            let advice = "If it should travel further, raise \"max-hops\" of the federation \
                          upstream. That does not bring a message back to a vhost that it has \
                          left.";
            return hint(HintCause::FederationPath, describe_hop_limit(link), advice);
        }
        if link.is_down() {
            let reason = format!("because {}", self.describe_fault(link));
            return hint(HintCause::LinkDown, reason, LINK_DOWN_ADVICE);
        }
        let kind = passage.place.prepared.router.kind(&passage.object.name);
        let downstream_kind = downstream.prepared.router.kind(exchange);
        // Whether a downstream binding matches by the rules of the upstream exchange's type.
        let is_wanted = self
            .explainer
            .downstream_wants(passage.place, link, kind, &message)?;
        if is_wanted {
            let reason = format!(
                "although a binding matches there. The link must copy that binding to the \
                 upstream {}, and no working copy is there",
                passage.object
            );
            let advice = "Ask again in a few seconds. If nothing changes, run `unrouted check` on \
                          the upstream, and restart the link.";
            return hint(HintCause::FederationPath, reason, advice);
        }
        // None does. One that matches on the downstream exchange itself fails only as a copy.
        let route = downstream.prepared.router.follow(&message, &DECLARED);
        let matched = route.hops.first().map_or(&[][..], |hop| &hop.matched[..]);
        if kind != downstream_kind && !matched.is_empty() {
            let reason = format!(
                "because that exchange has the type {}, and the upstream {} has the type {}. The \
                 link copies the bindings to the upstream, where they do not match by the rules \
                 of that type",
                type_name(downstream, exchange)?,
                passage.object,
                type_name(passage.place, &passage.object.name)?,
            );
            let advice = "Give both exchanges the same type.";
            return hint(HintCause::FederationPath, reason, advice);
        }
        if matched.iter().any(|one| is_lost_on_upstream(kind, one)) {
            let reason = "because the binding that matches there has x-match \"all-with-x\". The \
                          link adds the argument \"x-bound-from\" to its copy on the upstream, \
                          and the message has no such header";
            let advice = "Add a binding with x-match \"all\" for the headers that do not start \
                          with \"x-\". It also matches messages that differ in their \"x-\" headers.";
            return hint(HintCause::FederationPath, reason.into(), advice);
        }
        let problem = sentence(&format!(
            "{start}, because no binding of that exchange matches it. A link fetches only what \
             its downstream exchange has a binding for"
        ));
        let mut fix = None;
        let routes_by_key = matches!(kind, Some(ExchangeType::Direct | ExchangeType::Topic));
        if routes_by_key && downstream_kind == kind {
            let queue = Destination::queue(goal.queue.clone());
            let binding = Binding::new(message.routing_key, queue, Table::default());
            let mut bind = Fix::add_binding(exchange, &binding);
            bind.summary += &place;
            bind.vhost = Some(downstream.vhost().clone());
            fix = Some(bind);
        }
        let hint = Hint::new(HintRank::Certain, HintCause::FederationPath, problem, [fix]);
        Some(hint.or_advice("Bind the queue to that exchange."))
    }

    /// A hint for an intended queue that is several links away, of which `first` does not fetch.
    fn broken_chain(&self, passage: &Passage<'_, 'e, 'a>, first: Link<'e, 'a>) -> Option<Hint> {
        let chain = self.chain_to_goal(passage.place, first)?;
        let last = *chain.last()?;
        let last_feed = last.as_exchange_feed()?;
        let end = self.explainer.place(last.declared_in, last_feed.vhost)?;
        let start = format!(
            "A chain of {} federation links leads from {}{} to {}{}",
            chain.len(),
            passage.object,
            self.away_from_home(passage.place),
            last_feed.downstream,
            self.away_from_home(end),
        );
        // The nth link of the chain needs a `max-hops` of at least n.
        for (needed, link) in (1..).zip(&chain) {
            let feed = link.as_exchange_feed()?;
            let label = format!("{} in vhost {}", link.label(), feed.vhost);
            if feed.max_hops < needed {
                let message = format!(
                    "{start}, but {label} has max-hops = {}. Raise \"max-hops\" of that federation \
                     upstream to at least {needed}.",
                    feed.max_hops
                );
                return Some(Hint::of(HintCause::FederationPath, message));
            }
            if link.is_down() {
                let fault = self.describe_fault(*link);
                let problem = format!("{start}. It needs {label}, but {fault}.");
                return Some(Hint::of(HintCause::LinkDown, problem).or_advice(LINK_DOWN_ADVICE));
            }
        }
        let message = format!(
            "{start}, but its first link does not fetch the message. It fetches only what a \
             binding further on matches. Check the bindings of the last exchange, and that all \
             the exchanges have the same type."
        );
        Some(Hint::of(HintCause::FederationPath, message))
    }

    /// The fewest links, from `first` on, that end in a vhost with the intended queue.
    fn chain_to_goal(
        &self,
        origin: Place<'e, 'a>,
        first: Link<'e, 'a>,
    ) -> Option<Vec<Link<'e, 'a>>> {
        let goal = self.goal.as_ref()?;
        let mut seen = vec![first];
        let mut pending = VecDeque::from([vec![first]]);
        while let Some(chain) = pending.pop_front() {
            let link = *chain.last()?;
            let Some(feed) = link.as_exchange_feed() else {
                continue;
            };
            let place = self.explainer.place(link.declared_in, feed.vhost);
            // A chain ends at a vhost that was not read, and where it comes back to its start.
            let Some(place) = place.filter(|place| !place.is(origin)) else {
                continue;
            };
            if goal.is_in(place) {
                // If the message gets to that vhost in another way, the chain is not the cause.
                let is_reached =
                    place.is(self.home) || self.events.iter().any(|event| event.place.is(place));
                return (!is_reached).then_some(chain);
            }
            let exchange = &feed.downstream.name;
            for next in self.explainer.links_from_exchange(place, exchange) {
                if !seen.iter().any(|earlier| earlier.is(next)) {
                    seen.push(next);
                    pending.push_back([&chain[..], &[next]].concat());
                }
            }
        }
        None
    }

    /// The vhosts that have the intended queue.
    pub(super) fn places_of_goal(&self) -> Vec<Place<'e, 'a>> {
        let mut places = Vec::new();
        let Some(goal) = &self.goal else {
            return places;
        };
        for cluster in 0..self.explainer.cluster_count() {
            for name in self
                .explainer
                .cluster(cluster)
                .vhosts_with_queue(&goal.queue)
            {
                places.extend(self.explainer.place(cluster, name));
            }
        }
        places.retain(|place| goal.may_be_in(*place));
        places
    }

    /// Hints for the exchanges beside the intended queue that get no link, because they are
    /// internal, although a policy federates them from an exchange that the message passes.
    pub(super) fn internal_downstream_hints(&self) -> Vec<Hint> {
        let mut hints = Vec::new();
        for place in self.places_of_goal() {
            let vhost = place.prepared.topology();
            for feed in feeds_of_internal_exchanges(place.snapshot, place.vhost(), vhost) {
                let upstream = self.explainer.locate(place.cluster, feed.site);
                let is_source = |passage: &Passage<'_, 'e, 'a>| {
                    passage.object == feed.source
                        && feed.site.vhost() == Some(passage.place.vhost())
                        && upstream.is_some_and(|found| found.cluster == passage.place.cluster)
                };
                if !self.passages().iter().any(is_source) {
                    continue;
                }
                let message = format!(
                    "Policy {} asks to federate {}{} from upstream {}, but that exchange is \
                     internal, and RabbitMQ starts no link for an internal exchange. Federate an \
                     exchange that is not internal, and bind the internal one to it.",
                    feed.policy,
                    feed.downstream,
                    self.away_from_home(place),
                    feed.upstream.name,
                );
                hints.push(Hint::of(HintCause::FederationPath, message));
            }
        }
        hints
    }
}

fn type_name(place: Place<'_, '_>, exchange: &Name) -> Option<String> {
    let exchange = place.prepared.topology().exchange(exchange)?;
    Some(exchange.type_name.as_ref()?.to_string())
}
