//! Finds the MQTT subscriptions on a message's path, so that their filters can be shown.

use std::cmp::Reverse;
use std::ops::Bound;

use super::mqtt;
use super::report::MqttSubscription;
use crate::analysis::explain::{Explainer, Question, Trace};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, Extent, Vhost};
use crate::routing::route::Router;

/// The broker names a subscriber's queue with this, the client's id, and `qos0` or `qos1`.
const QUEUE_PREFIX: &[u8] = b"mqtt-subscription-";
const MAX_MATCHING: usize = 10;
const MAX_UNMATCHED: usize = 3;

/// The subscriptions that match, and for a miss those that come nearest.
pub(super) fn near(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
    trace: &Trace,
    misses: bool,
) -> Vec<MqttSubscription> {
    let Some(prepared) = explainer.prepared(question.vhost) else {
        return Vec::new();
    };
    if !may_have_subscribers(prepared.topology()) {
        return Vec::new();
    }
    let settings = explainer.snapshot.protocols.as_ref();
    let subscription = |binding: &Binding, matches: bool| {
        Some(MqttSubscription {
            client_id: client_id(&binding.destination)?,
            filter: mqtt::to_topic(settings, &binding.key),
            binding_key: binding.key.clone(),
            queue: binding.destination.name.clone(),
            matches,
        })
    };
    let matched = trace.hops.iter().flat_map(|hop| &hop.matched);
    let mut matched: Vec<&Binding> = matched.map(|step| &step.binding).collect();
    // The bindings to the intended queue come first.
    matched.sort_by_key(|binding| question.intended != Some(&binding.destination.name[..]));
    let mut found: Vec<MqttSubscription> = matched
        .iter()
        .filter_map(|binding| subscription(binding, true))
        .take(MAX_MATCHING)
        .collect();
    if misses {
        let nearest = nearest_first(&prepared.router, question, trace).into_iter();
        let unmatched = nearest.filter(|binding| !matched.contains(binding));
        let missing = unmatched.filter_map(|binding| subscription(binding, false));
        found.extend(missing.take(MAX_UNMATCHED));
    }
    found
}

/// A cheap test, so that a vhost without MQTT pays nothing.
fn may_have_subscribers(vhost: &Vhost) -> bool {
    let from_prefix = (Bound::Included(QUEUE_PREFIX), Bound::Unbounded);
    let first = vhost.queues.range::<[u8], _>(from_prefix).next();
    vhost.known.queues == Extent::Unread
        || first.is_some_and(|(name, _)| name.starts_with(QUEUE_PREFIX))
}

fn client_id(destination: &Destination) -> Option<Name> {
    let rest = destination.name.strip_prefix(QUEUE_PREFIX)?;
    let id = rest.strip_suffix(b"qos0").or(rest.strip_suffix(b"qos1"))?;
    destination.is_queue().then(|| id.into())
}

/// The bindings on the path that lead to the intended queue or, without one, resemble the key.
fn nearest_first<'a>(
    router: &Router<'a>,
    question: &Question<'_>,
    trace: &Trace,
) -> Vec<&'a Binding> {
    let key = question.message.routing_key;
    let mut bindings = Vec::new();
    for hop in &trace.hops {
        if let Some(queue) = question.intended {
            let to_queue = router.bindings_to(&Destination::queue(queue)).iter();
            let from_here = to_queue.filter(|(source, _)| **source == hop.exchange);
            bindings.extend(from_here.map(|(_, binding)| *binding));
        } else {
            bindings.extend(router.bindings_near(&hop.exchange, &[key]));
        }
    }
    bindings.sort_by_cached_key(|binding| Reverse(shared_words(&binding.key, key)));
    bindings
}

fn shared_words(binding_key: &[u8], key: &[u8]) -> usize {
    let is_dot = |byte: &u8| *byte == b'.';
    let is_in_key = |word: &&[u8]| key.split(is_dot).any(|it| it.eq_ignore_ascii_case(word));
    binding_key.split(is_dot).filter(is_in_key).count()
}
