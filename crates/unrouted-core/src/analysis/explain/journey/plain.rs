//! Tells quickly whether a routed message needs no word about what happens after its first queues.
//!
//! A queue is *restless* if a message may leave it with no application acting.
//!
//! A message *ends plainly* if it needs no such word. `wiring.rs` knows the *wires*, which are the
//! links that take from each queue and exchange. A *tap* is a link that takes from an exchange
//! through a queue that was not read, as in a definitions file.

use foldhash::HashSet;

use super::clusters::HOME;
use super::event::Reason;
use super::expiry::death_in;
use super::steps::JourneyOutcome;
use super::walk::{DeadLetters, Walk};
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::analysis::explain::{Details, Explainer, Question};
use crate::model::name::Name;
use crate::model::topology::{Destination, Policy};
use crate::routing::policy::Setting;
use crate::routing::queue::names::{MAX_BYTES, MAX_LENGTH, TTL};
use crate::routing::route::{Route, Router};

/// The queues of one vhost that are restless whatever the known links do.
#[derive(Default)]
pub(in crate::analysis::explain) struct RestlessQueues<'a> {
    names: HashSet<&'a Name>,
    /// Whether the queue of a federation link has no consumer, so that the link is down.
    has_deserted_link_queue: bool,
}

impl<'a> RestlessQueues<'a> {
    fn new(router: &Router<'a>) -> Self {
        let vhost = router.vhost;
        let limits = [TTL, MAX_LENGTH, MAX_BYTES];
        let sets_limit = |policy: &Policy| {
            let mut keys = limits.iter().map(|limit| limit.policy);
            keys.any(|key| policy.definition.get(key).is_some())
        };
        let mut policies = vhost.policies.iter().chain(&vhost.operator_policies);
        let has_limit_policy = policies.any(sets_limit);

        let mut restless = Self::default();
        for (name, queue) in &vhost.queues {
            let has_limit_argument = queue.arguments.as_ref().is_some_and(|arguments| {
                let mut names = limits.iter().map(|limit| limit.argument);
                names.any(|name| arguments.get(name).is_some())
            });
            // The name rules out most queues, at less cost than their arguments.
            if name.starts_with(b"federation: ")
                && vhost.is_federation_object(&Destination::queue(name.clone()))
            {
                restless.has_deserted_link_queue |= queue.consumers == Some(0);
                restless.names.insert(name);
            } else if (has_limit_policy || has_limit_argument) && gives_up_messages(router, name) {
                restless.names.insert(name);
            }
        }
        for consumer in vhost.clients.consumers.iter().flatten() {
            if consumer.is_link {
                restless.names.insert(&consumer.queue);
            }
        }
        restless
    }
}

/// Whether the queue may dead-letter or drop at once a message that has no expiration of its own.
/// A queue with a consumer does not, unless that consumer is a link.
fn gives_up_messages(router: &Router<'_>, queue: &Name) -> bool {
    let Some(settings) = router.queue_settings(queue) else {
        return false;
    };
    if router.vhost.queues[queue]
        .consumers
        .is_some_and(|count| count > 0)
    {
        return false;
    }
    let has_exchange = !matches!(
        settings.dead_letter_exchange,
        Setting::Unset | Setting::Unseen
    );
    // A later death matters only if the message is then dead-lettered, and a death at once always
    // does. With no known death, an ambiguous TTL may still cause one.
    match death_in(&settings, None) {
        Some(death) => has_exchange || death.wait_ms() == 0,
        None => has_exchange && matches!(settings.ttl, Setting::Ambiguous(_)),
    }
}

impl<'a> Explainer<'a> {
    /// Whether a message that takes `route` certainly ends in a queue, or leaves by a running link.
    pub(in crate::analysis::explain) fn ends_plainly(
        &self,
        prepared: &PreparedVhost<'a>,
        question: &Question<'_>,
        route: &Route<'_>,
    ) -> bool {
        let new_index = || RestlessQueues::new(&prepared.router);
        let restless = prepared.restless_queues.get_or_init(new_index);
        let wiring = self.wiring();
        let wires = wiring.of_vhost(HOME, prepared.name);
        if restless.names.is_empty() && wires.is_none() {
            return true;
        }
        let keeps_it = |queue: &&Name| {
            !restless.names.contains(*queue) && !wires.is_some_and(|wires| wires.has_queue(queue))
        };
        let mut exchanges = route.hops.iter().map(|hop| hop.exchange);
        let is_tapped = wires.is_some_and(|wires| exchanges.any(|name| wires.is_tapped(name)));
        let all_links_run = !wiring.has_link_down && !restless.has_deserted_link_queue;
        let mut queues = route.queues.iter();
        // One kept copy is enough, unless another copy may wait for a link that is down.
        let is_kept = if all_links_run {
            queues.any(keeps_it)
        } else {
            queues.all(keeps_it)
        };
        // It does not help that another queue keeps a copy, if the intended one does not.
        let is_kept = is_kept
            && question.intended.is_none_or(|intended| {
                let mut queues = route.queues.iter();
                !queues.any(|queue| queue[..] == *intended && restless.names.contains(*queue))
            });
        // A link that taps an exchange can keep the message from the alternate exchange. Where the
        // quick tests do not show a plain end, the whole journey is worked out.
        (is_kept && !is_tapped) || self.walk_ends_plainly(question)
    }

    /// The slow test, which works out the whole journey. A good outcome is not plain if the caller
    /// could follow the message into another cluster, or if a tap changes the first route.
    fn walk_ends_plainly(&self, question: &Question<'_>) -> bool {
        let details = Details::default();
        let Some(walk) = Walk::new(self, question, &details, DeadLetters::WithoutConsumer) else {
            return false;
        };
        let walk = walk.run();
        let mut reasons = walk.events.iter().map(|event| &event.reason);
        let could_read_further = self.expects_clusters
            && reasons.any(|reason| matches!(reason, Some(Reason::Leaves(_))));
        let is_good = matches!(
            walk.outcome(),
            JourneyOutcome::Stays | JourneyOutcome::Arrives | JourneyOutcome::Leaves
        );
        is_good && !could_read_further && walk.unused_alternates.is_empty()
    }
}
