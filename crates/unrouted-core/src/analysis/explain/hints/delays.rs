//! Works out how long a message was meant to wait, so that no fix lets it arrive sooner.
//!
//! A *delay queue* has a dead-letter exchange and no consumer, and its messages expire. The
//! *intended* queue is the one that the user says the message is meant for. An *idle* queue
//! has a dead-letter exchange and no known consumer. It is a delay queue for a message that expires
//! there. A *wait* is the time until then.

use std::collections::{BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};

use super::fate::rests;
use crate::analysis::explain::journey::{Ending, Itinerary, Stay, Via};
use crate::model::name::Name;
use crate::model::spelling::{is_near, similarity};
use crate::model::topology::{Destination, ExchangeType};
use crate::model::value::Value;
use crate::routing::policy::DEAD_LETTER_EXCHANGE;
use crate::routing::route::{Message, Route, Router};

/// The search for ways through delay queues ends at so many exchanges. A ladder of delays has about
/// 30, but a thousand retry exchanges can lead back to one exchange.
const MAX_PLACES: usize = 128;

/// The queues of one vhost that can be delay queues. A *place* is a queue or an exchange.
#[derive(Default)]
pub(in crate::analysis::explain) struct DelayIndex<'a> {
    idle_queues: HashMap<&'a Name, IdleQueue>,
    /// For each place, the places that are one wait before it.
    before: HashMap<Destination, BTreeSet<Destination>>,
    /// The same for the waits that only a message with its own expiration has.
    before_if_expiring: HashMap<Destination, BTreeSet<Destination>>,
    /// The exchanges from which some key leads to an idle queue with a TTL.
    before_a_delay: BTreeSet<&'a Name>,
}

/// A queue with a dead-letter exchange and without a known consumer.
struct IdleQueue {
    /// Where its dead letters go. That is a queue if the default exchange routes them by name.
    next: Destination,
    has_ttl: bool,
}

impl<'a> DelayIndex<'a> {
    pub(super) fn new(router: &Router<'a>) -> Self {
        let mut index = Self {
            idle_queues: idle_queues(router),
            ..Self::default()
        };
        let targets: HashSet<&Destination> = index
            .idle_queues
            .values()
            .map(|queue| &queue.next)
            .collect();
        // The exchanges that are bound to an idle queue with a TTL.
        let mut sources = BTreeSet::new();
        for (name, idle) in &index.idle_queues {
            let queue = Destination::queue((*name).clone());
            let waits = if idle.has_ttl {
                sources.extend(router.sources_of(&queue));
                &mut index.before
            } else {
                &mut index.before_if_expiring
            };
            // Each exchange that is bound to this queue is one wait before the place of its dead
            // letters.
            let before = waits.entry(idle.next.clone()).or_default();
            for source in router.sources_of(&queue) {
                before.insert(Destination::exchange(source.clone()));
            }
            // Another idle queue dead-letters to this one by name, so the queue is a place too.
            if targets.contains(&queue) {
                before.insert(queue);
            }
        }
        index.before_a_delay = router.upstream(sources);
        index
    }

    pub(super) fn is_empty(&self) -> bool {
        self.idle_queues.is_empty()
    }

    /// Whether some key leads from this queue or exchange to a wait in a delay queue.
    pub(super) fn may_delay(&self, place: &Destination) -> bool {
        if place.is_queue() {
            self.place_after(&place.name, None).is_some()
        } else {
            self.before_a_delay.contains(&place.name)
        }
    }

    /// Where a message goes after its wait, if this is a delay queue. With an `expiration` of its
    /// own, a message also waits in a queue that has no TTL.
    pub(super) fn place_after(
        &self,
        queue: &Name,
        expiration: Option<u64>,
    ) -> Option<&Destination> {
        let idle = self.idle_queues.get(queue)?;
        (idle.has_ttl || expiration.is_some()).then_some(&idle.next)
    }

    /// The delay queue whose name is most like this key, if one is near it.
    pub(super) fn queue_named_like(&self, key: &[u8], expiration: Option<u64>) -> Option<&'a Name> {
        let names = self.idle_queues.keys().copied();
        names
            .filter(|name| is_near(name, key) && self.place_after(name, expiration).is_some())
            .max_by(|left, right| {
                let by_likeness = similarity(left, key).total_cmp(&similarity(right, key));
                // Of equally similar names, the one that sorts first wins.
                by_likeness.then_with(|| right.cmp(left))
            })
    }

    /// The places from which some key leads to one of `goals` after a wait.
    pub(super) fn places_before(
        &self,
        router: &Router<'a>,
        goals: impl Iterator<Item = Destination>,
        expiration: Option<u64>,
    ) -> BTreeSet<Destination> {
        let mut places = BTreeSet::new();
        if self.is_empty() {
            return places;
        }
        let one_wait_before = |place: &Destination| {
            let by_ttl = self.before.get(place);
            let by_expiration = expiration.and(self.before_if_expiring.get(place));
            by_ttl.into_iter().chain(by_expiration).flatten().cloned()
        };
        // Search backwards, breadth first. The first step must be a wait. Each later step is
        // another wait or a binding.
        let first = goals.flat_map(|goal| one_wait_before(&goal));
        let mut pending: VecDeque<Destination> = first.take(MAX_PLACES).collect();
        while places.len() < MAX_PLACES
            && let Some(place) = pending.pop_front()
        {
            if places.contains(&place) {
                continue;
            }
            let room = MAX_PLACES.saturating_sub(pending.len());
            pending.extend(one_wait_before(&place).take(room));
            if !place.is_queue() {
                let sources = router.sources_of(&place).take(room);
                pending.extend(sources.map(|source| Destination::exchange(source.clone())));
            }
            places.insert(place);
        }
        places
    }
}

/// The queues that have a dead-letter exchange, and whose number of consumers is 0 or unknown.
fn idle_queues<'a>(router: &Router<'a>) -> HashMap<&'a Name, IdleQueue> {
    let vhost = router.vhost;
    let is_set_by_a_policy = vhost
        .policies
        .iter()
        .any(|policy| policy.definition.get(DEAD_LETTER_EXCHANGE.policy).is_some());
    let mut idle = HashMap::default();
    for (name, queue) in &vhost.queues {
        // Working out a queue's settings is expensive, so the cheap tests come first.
        let arguments = queue.arguments.as_ref();
        let argument = arguments.and_then(|arguments| arguments.get(DEAD_LETTER_EXCHANGE.argument));
        if queue.consumers > Some(0) || (argument.is_none() && !is_set_by_a_policy) {
            continue;
        }
        let Some(settings) = router.queue_settings(name) else {
            continue;
        };
        let Some((exchange, _)) = settings.dead_letter_exchange.name() else {
            continue;
        };
        let next = match settings.dead_letter_key.name() {
            Some((key, _)) if exchange.is_empty() => Destination::queue(key.clone()),
            _ => Destination::exchange(exchange.clone()),
        };
        let has_ttl = settings.ttl.value().is_some();
        idle.insert(name, IdleQueue { next, has_ttl });
    }
    idle
}

fn ttl(router: &Router<'_>, queue: &Name) -> Option<u64> {
    router.queue_settings(queue)?.ttl.value()
}

/// When the copy expires in this queue, counted from the publish. `None` if it does not wait there.
pub(super) fn end_of_wait(stay: &Stay<'_, '_>) -> Option<u64> {
    // A copy whose queue is deleted before it expires was still meant to wait there.
    let is_deleted_first = stay.ending == Some(Ending::QueueDeleted);
    let expires = stay.leaves_by.contains(&Via::DeadLetter) || is_deleted_first;
    if !stay.is_certain || rests(stay) || !expires {
        return None;
    }
    let router = &stay.prepared.router;
    let limits = [ttl(router, &stay.queue), stay.message.expiration];
    let wait = limits.into_iter().flatten().min()?;
    Some(stay.delay_ms.saturating_add(wait))
}

/// How long the message waits before it enters the intended queue. If none is named, how long it
/// waits at most.
pub(super) fn delay_of_arrival(itinerary: &Itinerary<'_, '_>) -> u64 {
    let stays = &itinerary.stays;
    let in_intended = stays.iter().filter(|stay| stay.is_intended);
    match in_intended.map(|stay| stay.delay_ms).min() {
        Some(delay) => delay,
        None => stays.iter().filter_map(end_of_wait).max().unwrap_or(0),
    }
}

/// Whether a delayed-message exchange on the route holds the message back for its `x-delay`.
pub(super) fn is_held_back(router: &Router<'_>, message: &Message<'_>, route: &Route<'_>) -> bool {
    let delay = message.headers.get("x-delay").and_then(Value::as_integer);
    delay > Some(0)
        && route.hops.iter().any(|hop| {
            let exchange = router.vhost.exchange(hop.exchange);
            exchange.is_some_and(|exchange| exchange.kind() == Some(ExchangeType::Delayed))
        })
}
