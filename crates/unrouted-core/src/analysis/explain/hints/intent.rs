//! What the publisher and the topology meant to happen, which every fix must keep.
//!
//! A fix is *harmful* if it duplicates the message or lets it arrive too soon. Any other change to
//! who gets the message is a *side effect*, which the fix states. A *delay queue* passes its
//! messages on when they expire.
//!
//! *Today* means without the fix. A `Fate` is the queues that get the message, and the *intended*
//! queue is the one that the user says it is meant for.

use super::context::{HintContext, HintGoal};
use super::delays::{delay_of_arrival, end_of_wait, is_held_back};
use super::fate::Fate;
use super::keys::nearest_binding;
use crate::analysis::explain::journey::Itinerary;
use crate::model::name::Name;
use crate::model::spelling::{is_near, similarity};
use crate::model::topology::Destination;
use crate::routing::route::{Message, Route};

/// The least delay of a message that must wait, if it is not known for how long.
const ANY_DELAY_MS: u64 = 1;

pub(super) struct Intent {
    today: Fate,
    /// The message must not arrive sooner than this.
    least_delay_ms: u64,
    /// Whether a delayed-message exchange holds the message back.
    is_held_back: bool,
    /// The delay queue whose name the key nearly is, if the default exchange finds no queue.
    pub(super) misspelt_delay_queue: Option<Name>,
}

impl Intent {
    pub(super) fn of(context: &HintContext<'_, '_>) -> Self {
        let mut least_delay_ms = delay_today(context);
        let misspelt_delay_queue = misspelt_delay_queue(context);
        if least_delay_ms == 0 && (misspelt_delay_queue.is_some() || misses_a_delay_queue(context))
        {
            least_delay_ms = ANY_DELAY_MS;
        }
        Self {
            today: Fate::of(context.itinerary),
            least_delay_ms,
            is_held_back: is_held_back(context.router, &context.message, context.route),
            misspelt_delay_queue,
        }
    }

    pub(super) fn must_wait(&self) -> bool {
        self.least_delay_ms > 0
    }

    /// Whether the changed message, with this first route and this itinerary, arrives too soon.
    pub(super) fn is_too_soon(
        &self,
        context: &HintContext<'_, '_>,
        message: &Message<'_>,
        route: &Route<'_>,
        itinerary: &Itinerary<'_, '_>,
    ) -> bool {
        if self.is_held_back && !is_held_back(context.router, message, route) {
            return true;
        }
        delay_of_arrival(itinerary) < self.least_delay_ms
    }

    pub(super) fn is_duplicated_in(&self, after: &Fate) -> bool {
        after.repeats_in_a_queue(&self.today) || after.repeats_for_a_consumer(&self.today)
    }

    /// Clauses about the queues that lose the message, or get it besides the one that should.
    pub(super) fn side_effects(&self, context: &HintContext<'_, '_>, after: &Fate) -> Vec<String> {
        let home = context.prepared.name;
        let mut clauses = Vec::new();
        // With that goal, the queues behind the alternate exchange are meant to lose the message.
        if context.goal != HintGoal::PastAlternate {
            clauses.extend(after.losses(&self.today, home));
        }
        // If the user names no queue, a single gain is the aim of the fix, and no side effect.
        let is_named = context.question.intended.is_some();
        if is_named || after.count_gains(&self.today) > 1 {
            clauses.extend(after.gains(&self.today, home));
        }
        clauses
    }
}

/// How long the message waits today, in the delay queues on its way to where it should get.
fn delay_today(context: &HintContext<'_, '_>) -> u64 {
    let mut longest = 0;
    for stay in context.local_stays() {
        // Without an intended queue in this vhost, every wait counts. The exception is a message
        // that an alternate exchange catches, because it was not meant to go that way.
        let is_on_the_way = match context.goal {
            HintGoal::Queue => context.is_delay_queue_on_the_way(&stay.queue),
            HintGoal::AnyQueue | HintGoal::QueueElsewhere => true,
            HintGoal::PastAlternate => false,
        };
        if is_on_the_way && let Some(end) = end_of_wait(stay) {
            longest = longest.max(end);
        }
    }
    longest
}

/// The delay queue that a key to the default exchange was meant to name. `None` if it is itself the
/// intended queue, or if the key is more like the intended queue (without one, any other queue).
fn misspelt_delay_queue(context: &HintContext<'_, '_>) -> Option<Name> {
    if !context.message.exchange.is_empty() || !context.route.queues.is_empty() {
        return None;
    }
    let key = context.message.routing_key;
    let expiration = context.details.expiration;
    let queue = context.delay_index().queue_named_like(key, expiration)?;
    let rules_it_out = |intended: &[u8]| {
        *intended == queue[..] || similarity(intended, key) > similarity(queue, key)
    };
    let is_meant = match context.question.intended {
        Some(intended) => !rules_it_out(intended),
        None => !has_likelier_queue(context, queue),
    };
    if !is_meant {
        return None;
    }
    Some(queue.clone())
}

/// Whether the name of another queue is more like the key than that of `queue` is.
fn has_likelier_queue(context: &HintContext<'_, '_>, queue: &Name) -> bool {
    let key = context.message.routing_key;
    let likeness = similarity(queue, key);
    let mut names = context.router.vhost.queues.keys();
    names.any(|name| is_near(name, key) && similarity(name, key) > likeness)
}

/// Whether the message was meant for a delay queue that it does not reach. Either its exchange has
/// no other way to the intended queue, or its key is most like the binding of such a queue.
fn misses_a_delay_queue(context: &HintContext<'_, '_>) -> bool {
    if context.delay_index().is_empty() {
        return false;
    }
    if let Some(first) = context.route.hops.first()
        && context.leads_to_intended(first.exchange)
        && !context.leads_without_wait(first.exchange)
    {
        return true;
    }
    // The search for the nearest binding is expensive, so first check that a wait is possible.
    let mut exchanges = context
        .compared_hops()
        .map(|hop| Destination::exchange(hop.exchange.clone()));
    let may_wait = context.details.expiration.is_some()
        || exchanges.any(|exchange| context.delay_index().may_delay(&exchange));
    if !may_wait {
        return false;
    }
    let Some(nearest) = nearest_binding(context) else {
        return false;
    };
    let next = &nearest.destination;
    match context.intended_here {
        Some(_) if next.is_queue() => context.is_delay_queue_on_the_way(&next.name),
        // `next` is an exchange that leads to the intended queue, or `nearest_binding` would not
        // have chosen it. If it has no way there without a wait, its way has one.
        Some(_) => !context.leads_without_wait(&next.name),
        None => next.is_queue() && context.delay_index().may_delay(next),
    }
}
