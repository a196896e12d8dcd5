//! Tests a change to the message or the topology, and makes a fix of it if it passes.
//!
//! A change *works* if the message then gets where it should, on every node. It becomes a fix only
//! if it also keeps the [`Intent`](super::intent::Intent). An *overlay* says how one node's routing
//! tables differ from the declared bindings. A change to the topology is added to each overlay.

use super::context::{HintContext, HintGoal};
use super::fate::{Fate, rests};
use super::hint::Fix;
use super::lookups::bindings_between;
use super::reserved::{Reservation, is_super_stream};
use crate::analysis::explain::Question;
use crate::analysis::explain::journey::{Itinerary, JourneyOutcome};
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;
use crate::routing::route::{Message, Outcome, Overlay};

/// Among more exchanges that would work, any few would be an arbitrary choice.
const MAX_EXCHANGES_OFFERED: usize = 2;

/// A change to try out. It takes one node's overlay, and returns it with the change added.
pub(super) type TopologyChange<'f> = &'f dyn Fn(Overlay) -> Overlay;

/// Leaves the topology as it is, for a test in which only the message differs.
pub(super) const NO_CHANGE: TopologyChange<'static> = &|overlay| overlay;

impl<'c, 'a> HintContext<'c, 'a> {
    /// Where this message would go, to its end, in the changed topology.
    fn follow(&self, message: &Message<'_>, change: TopologyChange<'_>) -> Itinerary<'c, 'a> {
        let question = Question {
            vhost: self.question.vhost,
            message: *message,
            intended: self.question.intended,
        };
        self.explainer
            .follow_changed(&question, self.details, change)
    }

    /// Whether a client's message meets the goal in its first queues, on every node.
    fn succeeds_when_published(&self, message: &Message<'_>, change: TopologyChange<'_>) -> bool {
        self.prepared.overlays().into_iter().all(|overlay| {
            let changed = change(overlay.clone());
            self.succeeds(&self.router.publish(message, &changed))
        })
    }

    /// The same for a message that the broker itself passes on, such as a dead letter. The
    /// checks of a publish do not apply to it, so it can enter an internal exchange.
    pub(super) fn succeeds_inside_broker(
        &self,
        message: &Message<'_>,
        change: TopologyChange<'_>,
    ) -> bool {
        self.prepared.overlays().into_iter().all(|overlay| {
            let changed = change(overlay.clone());
            self.succeeds(&self.router.follow(message, &changed))
        })
    }

    /// Whether a change removes the miss. It may still do harm, so this only confirms a diagnosis.
    pub(super) fn removes_miss(&self, message: &Message<'_>, change: TopologyChange<'_>) -> bool {
        // The first route is a quick proof, but only if it misses today. A message that is lost
        // after its first queue has a route that succeeds even without the change.
        if !self.succeeds(self.route) && self.succeeds_when_published(message, change) {
            return true;
        }
        self.works(message, change, &self.follow(message, change))
    }

    /// Whether the changed message gets where it should. Its `itinerary` decides, unless that is
    /// inconclusive or the goal is to avoid an alternate exchange. Then its first route does.
    fn works(
        &self,
        message: &Message<'_>,
        change: TopologyChange<'_>,
        itinerary: &Itinerary<'_, '_>,
    ) -> bool {
        match itinerary.outcome {
            JourneyOutcome::Misses | JourneyOutcome::Dropped | JourneyOutcome::Blocked => false,
            JourneyOutcome::Arrives | JourneyOutcome::Leaves
                if self.goal != HintGoal::PastAlternate =>
            {
                true
            }
            // `Stays` and `Undecided`, and with the goal `PastAlternate` also `Arrives` and
            // `Leaves`.
            _ => self.succeeds_when_published(message, change),
        }
    }

    /// `fix` with its side effects, if the changes that it describes work and do no harm.
    fn if_safe(&self, fix: Fix, message: &Message<'_>, change: TopologyChange<'_>) -> Option<Fix> {
        // Most changes route nowhere, and one node's route shows that faster than a journey does.
        // This shortcut is not used for a queue elsewhere: a link can take the message there
        // through a queue that a file does not list.
        let overlay = change(self.prepared.overlays()[0].clone());
        let route = self.router.publish(message, &overlay);
        if route.outcome() != Outcome::Routed && self.goal != HintGoal::QueueElsewhere {
            return None;
        }
        let itinerary = self.follow(message, change);
        if !self.works(message, change, &itinerary) {
            return None;
        }
        if self.intent().is_too_soon(self, message, &route, &itinerary) {
            return None;
        }
        self.unless_duplicating(fix, &itinerary)
    }

    /// `fix` with its side effects, or `None` if somebody would get the message once more.
    pub(super) fn unless_duplicating(
        &self,
        fix: Fix,
        itinerary: &Itinerary<'_, '_>,
    ) -> Option<Fix> {
        let after = Fate::of(itinerary);
        if self.intent().is_duplicated_in(&after) {
            return None;
        }
        Some(fix.with_side_effects(&self.intent().side_effects(self, &after)))
    }

    pub(super) fn with_key<'m>(&'m self, key: &'m [u8]) -> Message<'m> {
        Message {
            routing_key: key,
            ..self.message
        }
    }

    /// The fix of publishing with this key.
    pub(super) fn try_key(&self, key: &[u8]) -> Option<Fix> {
        self.try_key_as(key, format!("publish with key {}", Name::from(key)))
    }

    pub(super) fn try_key_as(&self, key: &[u8], summary: String) -> Option<Fix> {
        if key.len() > MAX_NAME_BYTES {
            return None;
        }
        let mut fix = Fix::new(summary);
        fix.routing_key = Some(key.into());
        self.if_safe(fix, &self.with_key(key), NO_CHANGE)
    }

    /// The fix of publishing to this queue by name, through the default exchange.
    pub(super) fn try_queue_name(&self, queue: &Name) -> Option<Fix> {
        match Reservation::of(self.router, &Destination::queue(queue.clone())) {
            Some(_) => None,
            None => self.try_key(queue),
        }
    }

    /// For a key that ends with the name of another queue: the fix of naming the intended one.
    pub(super) fn try_naming_intended(&self) -> Option<Fix> {
        let named = self.queue_named_by_key()?;
        let start = self.message.routing_key.strip_suffix(&named[..])?;
        let intended = self.intended_here.as_ref()?;
        if Reservation::of(self.router, intended).is_some() {
            return None;
        }
        self.try_key(&[start, &intended.name[..]].concat())
    }

    /// A queue that gets the message, and whose name is the key or its last words. Such a key is an
    /// address, as that of a task is, and a second queue for it would run the task twice.
    fn queue_named_by_key(&self) -> Option<&'c Name> {
        let is_named = |queue: &Name| match self.message.routing_key.strip_suffix(&queue[..]) {
            Some(start) => start.is_empty() || start.ends_with(b"."),
            None => false,
        };
        let resting = self.local_stays().filter(|stay| rests(stay));
        resting
            .map(|stay| &stay.queue)
            .find(|queue| is_named(queue))
    }

    /// The fix of publishing to this exchange.
    pub(super) fn try_exchange(&self, exchange: &Name) -> Option<Fix> {
        let message = Message {
            exchange,
            ..self.message
        };
        let mut fix = Fix::new(format!("publish to exchange {exchange}"));
        fix.exchange = Some(exchange.clone());
        self.if_safe(fix, &message, NO_CHANGE)
    }

    /// A fix for each of these exchanges that works, unless they are too many to choose from.
    pub(super) fn try_exchanges<'n>(
        &self,
        exchanges: impl IntoIterator<Item = &'n Name>,
    ) -> Vec<Option<Fix>> {
        let mut fixes = Vec::new();
        for exchange in exchanges {
            if let Some(fix) = self.try_exchange(exchange) {
                fixes.push(Some(fix));
            }
            if fixes.len() > MAX_EXCHANGES_OFFERED {
                return Vec::new();
            }
        }
        fixes
    }

    /// The fix of publishing with these headers.
    pub(super) fn try_headers(&self, headers: &Table) -> Option<Fix> {
        let message = Message {
            headers,
            ..self.message
        };
        let mut fix = Fix::new(format!("publish with headers {headers}"));
        fix.headers = Some(headers.to_json());
        self.if_safe(fix, &message, NO_CHANGE)
    }

    /// The fix of adding this binding. There is none if the key is the address of a queue that gets
    /// the message already, because a second queue would then get it too.
    pub(super) fn try_binding(&self, exchange: &Name, binding: &Binding) -> Option<Fix> {
        if !self.may_bind(exchange, &binding.destination) || self.queue_named_by_key().is_some() {
            return None;
        }
        let add_it = |overlay: Overlay| overlay.with_binding(exchange, binding.clone());
        self.if_safe(Fix::add_binding(exchange, binding), &self.message, &add_it)
    }

    /// The fix of adding this binding for a dead letter, which may exist only after a consumer
    /// rejects the message. The journey does not follow such a letter, so it is routed on its own.
    pub(super) fn try_binding_for_letter(
        &self,
        letter: &Message<'_>,
        exchange: &Name,
        binding: &Binding,
    ) -> Option<Fix> {
        let add_it = |overlay: Overlay| overlay.with_binding(exchange, binding.clone());
        if !self.may_bind(exchange, &binding.destination)
            || !self.succeeds_inside_broker(letter, &add_it)
        {
            return None;
        }
        let itinerary = self.follow(&self.message, &add_it);
        if itinerary.stays.iter().any(|stay| stay.is_intended) {
            // The message gets there by itself, so all tests apply. It must do so as a dead letter.
            let mut arrivals = itinerary.stays.iter().filter(|stay| stay.is_intended);
            if !arrivals.all(|stay| stay.was_dead_lettered) {
                return None;
            }
            if itinerary.outcome == JourneyOutcome::Arrives {
                return self.try_binding(exchange, binding);
            }
        }
        // The letter is not certain to arrive by itself, so only the test for duplicates applies.
        self.unless_duplicating(Fix::add_binding(exchange, binding), &itinerary)
    }

    /// Whether a fix may add this binding. It must not skip a delay, or touch a super stream or
    /// anything that is reserved (see `reserved.rs`).
    fn may_bind(&self, exchange: &Name, destination: &Destination) -> bool {
        // The default exchange, whose name is empty, takes no bindings.
        if exchange.is_empty() || is_super_stream(self.router, exchange) {
            return false;
        }
        if self.intended_here.as_ref() == Some(destination) && self.is_before_a_wait(exchange) {
            return false;
        }
        let source = Destination::exchange(exchange.clone());
        if let Some(Reservation::OfLink) = Reservation::of(self.router, &source) {
            return false;
        }
        match Reservation::of(self.router, destination) {
            None => true,
            Some(Reservation::OfLink | Reservation::OfClient) => false,
            // A shard can have bindings of its own too, such as one for control messages.
            Some(Reservation::Shard(_)) => {
                let mut bindings = bindings_between(self.router, exchange, destination);
                bindings.next().is_some()
            }
        }
    }

    /// A fix with this summary, which makes this change to the topology.
    pub(super) fn try_change(&self, summary: String, change: TopologyChange<'_>) -> Option<Fix> {
        self.if_safe(Fix::new(summary), &self.message, change)
    }

    /// A fix with this summary, which gives `exchange` this alternate exchange.
    pub(super) fn try_alternate(
        &self,
        exchange: &Name,
        alternate: &Name,
        summary: String,
    ) -> Option<Fix> {
        self.try_change(summary, &|overlay| {
            overlay.with_alternate(exchange, alternate)
        })
    }
}
