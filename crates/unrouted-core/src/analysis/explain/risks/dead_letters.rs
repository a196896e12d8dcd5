//! Whether a message is kept if it dies in a queue (`rabbit_dead_letter`).
//!
//! A message *dies* when a consumer rejects it, and *automatically* when it expires, is pushed out
//! or passes the delivery limit. The broker drops a dead letter that returns to a queue in which it
//! has died, unless it was rejected on that round.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::reached_queue::ReachedQueue;
use super::{Risk, RiskCause, expiry};
use crate::analysis::explain::admission::would_reject;
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::routing::dead_letter::DeadLetter;
use crate::routing::policy::{DEAD_LETTER_EXCHANGE, Setting};
use crate::routing::route::{Outcome, Route, Router};

/// A dead letter is followed through this many delay queues. Many queues can share one chain of
/// them, and the limit keeps the cost linear.
const MAX_DELAY_QUEUES: usize = 64;

/// What becomes of a message that dies in a queue.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum DeadLetterFate {
    /// It comes to rest in these queues.
    Kept(BTreeSet<Name>),
    NoExchange,
    Lost(DeadEnd),
    /// No queue takes it, and at-least-once dead-lettering keeps it until one does.
    Held(DeadEnd),
    Unknown,
}

/// Why no queue takes a dead letter.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum DeadEnd {
    MissingExchange(Name),
    Unroutable {
        exchange: Name,
        key: Name,
    },
    /// This queue is full or down.
    RejectedBy(Name),
    /// It returns to this queue.
    Cycle(Name),
}

#[derive(Clone, Copy, PartialEq)]
enum DeathReason {
    Rejected,
    Automatic,
}

impl DeadLetterFate {
    /// Sentences on what follows the death. `remedy` is a clause on how to avoid that death.
    pub(super) fn consequence(&self, remedy: &str) -> String {
        match self {
            Self::Kept(queues) => format!(
                "It is then dead-lettered to {}, so look for it there.",
                named("queue", queues)
            ),
            Self::NoExchange => format!(
                "It is then lost, because the queue has no dead-letter exchange. To keep it, add \
                 one or {remedy}."
            ),
            Self::Lost(_) => format!(
                "It is then lost, because no queue takes its dead letter. To avoid that, {remedy}."
            ),
            Self::Held(_) => format!(
                "No consumer can get it then, until a queue takes its dead letter. None does now. \
                 To avoid that, {remedy}."
            ),
            Self::Unknown => "It is not known whether a dead-letter exchange then keeps it. Look \
                              up the queue's dead-letter exchange and its bindings in the \
                              management UI."
                .into(),
        }
    }
}

/// The fate of the message if it expires, is pushed out, or passes the delivery limit.
pub(super) fn automatic_fate(queue: &ReachedQueue<'_, '_>) -> DeadLetterFate {
    fate(queue, DeathReason::Automatic)
}

/// The fate of the message if a consumer rejects it without requeueing it.
pub(super) fn rejected_fate(queue: &ReachedQueue<'_, '_>) -> DeadLetterFate {
    fate(queue, DeathReason::Rejected)
}

fn fate(queue: &ReachedQueue<'_, '_>, reason: DeathReason) -> DeadLetterFate {
    let Some(target) = queue.router().dead_letter_target(&queue.stay.queue) else {
        return match queue.settings.dead_letter_exchange {
            Setting::Ambiguous(_) | Setting::Unseen => DeadLetterFate::Unknown,
            Setting::Unset | Setting::Set(..) => DeadLetterFate::NoExchange,
        };
    };
    let mut search = DeadLetterSearch {
        prepared: queue.stay.prepared,
        start: &queue.stay.queue,
        reason,
        pending: VecDeque::from([(
            target.letter(&queue.stay.message.as_message()),
            target.queue,
        )]),
        passed: HashSet::new(),
        kept_in: BTreeSet::new(),
        dead_ends: Vec::new(),
        is_in_doubt: false,
    };
    while let Some((letter, died_in)) = search.pending.pop_front() {
        search.follow(&letter, died_in);
    }
    search.into_fate()
}

/// Follows one dead letter through delay queues, to the queues in which it rests.
struct DeadLetterSearch<'e, 'a> {
    prepared: &'e PreparedVhost<'a>,
    /// The queue in which the message dies first, and why it does.
    start: &'e Name,
    reason: DeathReason,
    /// The dead letters that are still to be routed, each with the queue that sends it.
    pending: VecDeque<(DeadLetter, &'a Name)>,
    /// The delay queues that it has entered, each with the key that it had.
    passed: HashSet<(Name, Name)>,
    kept_in: BTreeSet<Name>,
    /// Each with the queue whose dead letter ends there.
    dead_ends: Vec<(DeadEnd, &'a Name)>,
    /// Whether some copy takes a route whose queues are not known, and so may be kept after all.
    is_in_doubt: bool,
}

impl<'a> DeadLetterSearch<'_, 'a> {
    fn follow(&mut self, letter: &DeadLetter, died_in: &'a Name) {
        let route = worst_route(self.prepared, letter);
        let exchange = letter.exchange.clone();
        match route.outcome() {
            Outcome::Unknown => self.is_in_doubt = true,
            Outcome::Refused => self
                .dead_ends
                .push((DeadEnd::MissingExchange(exchange), died_in)),
            Outcome::Unroutable => {
                let key = letter.key.clone();
                self.dead_ends
                    .push((DeadEnd::Unroutable { exchange, key }, died_in));
            }
            Outcome::Routed => {
                // Only a hash or random exchange knows which of its queues gets it.
                self.is_in_doubt |= route.queues.is_empty();
                for queue in route.queues {
                    self.enter(queue, letter, died_in);
                }
            }
        }
    }

    /// Records what `queue` does with the letter: it closes a cycle, rejects the letter, passes it
    /// on as a delay queue, or keeps it. A return to the first queue after a rejection is a retry.
    fn enter(&mut self, queue: &Name, letter: &DeadLetter, died_in: &'a Name) {
        let router = &self.prepared.router;
        let is_back = queue == self.start;
        let visit = (queue.clone(), letter.key.clone());
        if (is_back && self.reason == DeathReason::Automatic) || self.passed.contains(&visit) {
            self.dead_ends
                .push((DeadEnd::Cycle(queue.clone()), died_in));
        } else if would_reject(router, queue) == Some(true) {
            self.dead_ends
                .push((DeadEnd::RejectedBy(queue.clone()), died_in));
        } else if !is_back
            && self.passed.len() < MAX_DELAY_QUEUES
            && expires_without_consumer(router, queue)
            && let Some(target) = router.dead_letter_target(queue)
        {
            self.passed.insert(visit);
            self.pending
                .push_back((target.letter(&letter.message()), target.queue));
        } else {
            self.kept_in.insert(queue.clone());
        }
    }

    fn into_fate(self) -> DeadLetterFate {
        if !self.kept_in.is_empty() {
            return DeadLetterFate::Kept(self.kept_in);
        }
        // Two copies that meet in one delay queue look like a cycle, so any other end comes first.
        let ends = self.dead_ends.into_iter();
        let end = ends.min_by_key(|(end, _)| matches!(end, DeadEnd::Cycle(_)));
        // No copy is kept and none has a dead end, so every route was in doubt.
        let Some((end, died_in)) = end else {
            return DeadLetterFate::Unknown;
        };
        let settings = self.prepared.router.queue_settings(died_in);
        if self.is_in_doubt {
            DeadLetterFate::Unknown
        } else if settings.is_some_and(|settings| settings.dead_letters_at_least_once()) {
            DeadLetterFate::Held(end)
        } else {
            DeadLetterFate::Lost(end)
        }
    }
}

/// Nodes can route a dead letter differently. This is the route with the fewest queues.
fn worst_route<'e>(prepared: &'e PreparedVhost<'_>, letter: &DeadLetter) -> Route<'e> {
    let overlays = prepared.overlays().into_iter();
    let routes = overlays.map(|overlay| letter.route(&prepared.router, overlay));
    routes
        .min_by_key(|route| route.queues.len())
        .unwrap_or_default()
}

/// Whether a queue has a TTL and no known consumer. A dead letter has no expiration of its own.
fn expires_without_consumer(router: &Router<'_>, name: &Name) -> bool {
    let settings = router.queue_settings(name);
    let has_ttl = settings.is_some_and(|settings| settings.ttl.value().is_some());
    let consumers = router
        .vhost
        .queues
        .get(name)
        .and_then(|queue| queue.consumers);
    has_ttl && consumers.unwrap_or(0) == 0
}

/// The risk that no queue takes the dead letter. `automatic` is the result of [`automatic_fate`].
/// A delay queue has no such risk, because the journey already follows its dead letter.
pub(super) fn risk(queue: &ReachedQueue<'_, '_>, automatic: &DeadLetterFate) -> Option<Risk> {
    if queue.is_delay_queue() {
        return None;
    }
    // If only a consumer can make the message die here, judge it as rejected. A retry loop is then
    // no risk, because the broker allows a cycle that a rejection starts.
    let fate = if can_die_automatically(queue) {
        automatic.clone()
    } else {
        rejected_fate(queue)
    };
    let (end, outcome) = match fate {
        DeadLetterFate::Lost(end) => (end, "are dropped"),
        DeadLetterFate::Held(end) => (end, "are held back by at-least-once dead-lettering"),
        _ => return None,
    };
    let (exchange, set_by) = queue.settings.dead_letter_exchange.name()?;
    let which = match &end {
        DeadEnd::Cycle(back_to) if *back_to == queue.stay.queue => " that no consumer has rejected",
        _ => "",
    };
    let message = format!(
        "The dead letters of queue {} ({}){which} {outcome}, because {}",
        queue.label,
        DEAD_LETTER_EXCHANGE.cite(exchange, set_by),
        describe_dead_end(&end, exchange.is_empty())
    );
    let cause = match end {
        DeadEnd::Cycle(_) => RiskCause::DeadLetterCycle,
        _ => RiskCause::DeadLetterUnroutable,
    };
    Some(queue.risk(cause, message))
}

fn can_die_automatically(queue: &ReachedQueue<'_, '_>) -> bool {
    let settings = &queue.settings;
    let has_limit = settings.max_length.value().is_some() || settings.max_bytes.value().is_some();
    expiry::time_to_live(queue).is_some()
        || (queue.is_resting_place() && settings.delivery_limit.value().is_some())
        || (has_limit && settings.may_push_out())
}

/// The words after "because", and the advice.
fn describe_dead_end(end: &DeadEnd, is_default_exchange: bool) -> String {
    match end {
        DeadEnd::MissingExchange(exchange) => {
            format!("exchange {exchange} does not exist. Declare it, and bind a queue to it.")
        }
        DeadEnd::Unroutable { exchange, key } => format!(
            "exchange {exchange} routes key {key} to no queue. To see why, run `unrouted explain` \
             with that exchange and key."
        ),
        DeadEnd::RejectedBy(queue) => format!(
            "queue {queue} is full or down, and rejects them. Let its consumers catch up or raise \
             its limit, or bring it back if it is down."
        ),
        DeadEnd::Cycle(queue) if is_default_exchange => format!(
            "they go round a cycle back to queue {queue}. The broker lets a message go round only \
             after a rejection. To keep them, dead-letter to a fanout exchange instead, and bind \
             to it both their present queue and a queue outside the cycle."
        ),
        DeadEnd::Cycle(queue) => format!(
            "they go round a cycle back to queue {queue}. The broker lets a message go round only \
             after a rejection. To keep them, also bind a queue outside the cycle \
             to the dead-letter exchange."
        ),
    }
}
