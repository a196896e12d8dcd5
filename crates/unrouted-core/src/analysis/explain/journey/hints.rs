//! Hints for the places at which a copy is dropped, is stuck, or leaves what was read.
//!
//! A *copy* is the message on one branch of its journey. An *event* is one step of a copy: it
//! enters a queue, or it *moves*, which means that dead-lettering or a link publishes it again. The
//! *goal* is the intended queue, which the user says the message is meant for. An event with a
//! `Reason` gets its hint from that reason. A move without one is *open*: the copy is routed, but
//! perhaps not to the goal.

use super::event::{Chance, Event, EventKind, Mover, Reason};
use super::link::{Link, LinkKind};
use super::spread::route;
use super::steps::{Ending, JourneyOutcome};
use super::walk::{Goal, Walk, sender_of};
use crate::analysis::explain::hints::{Hint, HintCause, HintRank};
use crate::model::name::Name;
use crate::model::phrase::{list, sentence};
use crate::model::topology::{Destination, ExchangeType};
use crate::routing::links::SourceBinding;
use crate::routing::route::DECLARED;

/// Only a few hints are shown, and a journey can have thousands of ends.
const MAX_EVENTS_WITH_HINTS: usize = 20;

impl<'e, 'a> Walk<'e, 'a> {
    /// The hints for a journey that does not end as it should.
    pub(super) fn hints(&self, outcome: JourneyOutcome) -> Vec<Hint> {
        let hints = self
            .events
            .iter()
            .filter_map(|event| self.hint(event, outcome));
        let mut hints: Vec<Hint> = hints.take(MAX_EVENTS_WITH_HINTS).collect();
        hints.extend(self.dead_lettered_by_goal());
        // An unplaced shovel does not run, and its source is not known.
        if let Some(message) = self.describe_unplaced_shovels() {
            let hint = Hint::of(HintCause::LinkDown, message);
            hints.push(if self.may_wait_for_unplaced_shovel() {
                hint.with_rank(HintRank::SmallMistake)
            } else {
                hint.with_rank(HintRank::Unlikely)
            });
        }
        // A copy that the goal gives up did get there, so no unused link is to blame.
        if !self.is_given_up_by_goal() {
            hints.extend(self.unused_link_hints());
            hints.extend(self.internal_downstream_hints());
        }
        hints
    }

    /// A hint for a copy that the intended queue dead-letters at once.
    fn dead_lettered_by_goal(&self) -> Option<Hint> {
        let event = self.events.iter().find(|event| {
            matches!(event.mover(), Some(Mover::DeadLetter { .. }))
                && event
                    .parent
                    .is_some_and(|parent| self.events[parent].is_given_up_by_goal)
        })?;
        let problem = format!("No consumer is there, so {}", self.describe_alone(event));
        Some(Hint::of(HintCause::DroppedOnward, sentence(&problem)).or_advice(KEEPS_NOTHING_ADVICE))
    }

    /// Whether this is a link that refuses to carry the copy into the intended queue's vhost, and
    /// no copy gets to that vhost in another way.
    fn is_refused_before_goal(&self, event: &Event<'e, 'a>) -> bool {
        let downstream = event.link().and_then(|link| {
            let vhost = link.as_exchange_feed()?.vhost;
            self.explainer.place(link.declared_in, vhost)
        });
        let (Some(goal), Some(place)) = (&self.goal, downstream) else {
            return false;
        };
        matches!(event.reason, Some(Reason::LinkRefuses))
            && goal.is_in(place)
            && !place.is(self.home)
            && !self.events.iter().any(|other| other.place.is(place))
    }

    /// Whether a copy is lost on what was meant to be its way to the intended queue.
    pub(super) fn is_lost_on_its_way(&self) -> bool {
        let Some(goal) = &self.goal else {
            return false;
        };
        let queue = Destination::queue(goal.queue.clone());
        self.events.iter().any(|event| {
            let router = &event.place.prepared.router;
            let message = &event.traveller.message;
            // Where the lost copy was sent, or would have been dead-lettered to.
            let (exchange, key) = match (&event.reason, event.queue()) {
                (Some(Reason::NoMatch | Reason::DeadBinding), _) => (&message.exchange, None),
                (Some(Reason::QueueDeleted { .. }), Some(deleted)) => {
                    let Some(target) = router.dead_letter_target(deleted) else {
                        return false;
                    };
                    (target.exchange, target.key)
                }
                _ => return false,
            };
            let sources = router.bindings_to(&queue).iter().map(|(source, _)| *source);
            // It was meant for the goal if the default exchange gets its name as the key, or if
            // bindings lead from the exchange to the goal.
            let names_goal = exchange.is_empty() && key == Some(&goal.queue);
            goal.is_in(event.place) && (names_goal || router.upstream(sources).contains(exchange))
        })
    }

    pub(super) fn describe_goal(&self, goal: &Goal) -> String {
        match &goal.vhost {
            Some(vhost) if vhost != self.home.vhost() => {
                format!("queue {} in vhost {vhost}", goal.queue)
            }
            _ => format!("queue {}", goal.queue),
        }
    }

    fn hint(&self, event: &Event<'e, 'a>, outcome: JourneyOutcome) -> Option<Hint> {
        let Some(reason) = &event.reason else {
            return self.hint_for_open_move(event);
        };
        let (cause, advice) = match reason {
            // The first queues have their own verdict.
            Reason::QueueRejects if event.parent.is_none() => return None,
            // The cycle keeps the copy out of some queues, but it goes on elsewhere.
            Reason::Cycle(_) if event.ending.is_none() => return None,
            Reason::AsBefore => return None,
            _ => cause_and_advice(event, reason),
        };
        // A loss is the certain cause if it decides the whole journey, or happens at the goal or on
        // the link into its vhost. Any other copy may be on a branch that has nothing to do with
        // the goal, so its hint ranks lower.
        let rank = match outcome {
            JourneyOutcome::Dropped | JourneyOutcome::Blocked => HintRank::Certain,
            _ if event.is_given_up_by_goal || self.is_refused_before_goal(event) => {
                HintRank::Certain
            }
            _ if cause == HintCause::LeavesCluster => HintRank::NearMiss,
            _ => HintRank::FailedFallback,
        };
        let mut problem = sentence(&self.describe_alone(event));
        let mut fixes = Vec::new();
        if matches!(reason, Reason::NoMatch) {
            problem += &describe_dead_end(event);
            fixes = self.fixes(event);
        }
        Some(Hint::new(rank, cause, problem, fixes).or_advice(advice))
    }

    /// A hint for a link whose copy is routed, but not to the intended queue or not for certain.
    fn hint_for_open_move(&self, event: &Event<'e, 'a>) -> Option<Hint> {
        let link = event.link()?;
        let source = event.parent.map(|parent| &self.events[parent]);
        if event.chance != Chance::Always && !link.is_doubtful() {
            // The link itself is not in doubt, so another consumer may get the copy.
            return self.hint_for_shared_queue(source?, link);
        }
        let goal = self.goal.as_ref().filter(|goal| goal.is_in(event.place))?;
        if !matches!(link.kind, LinkKind::Shovel(_)) || self.may_enter_goal() {
            return None;
        }
        let problem = format!(
            "{} From there it does not reach {} with key {}.{}",
            sentence(&self.describe_alone(event)),
            self.describe_goal(goal),
            event.traveller.message.key,
            describe_bindings(event, &event.traveller.message.exchange),
        );
        // The shovel was probably meant for the queue only if its exchange is bound to that.
        let rank = if self.keys_to_goal(event).is_empty() && event.place.is(self.home) {
            HintRank::Unlikely
        } else {
            HintRank::SmallMistake
        };
        let fix = self.binding_fix(event);
        let hint = Hint::new(rank, HintCause::ShovelPath, problem, [fix]);
        Some(hint.or_advice(
            "Check the shovel's destination exchange and key, and the bindings of \
                             that queue.",
        ))
    }

    /// A hint for a link that competes with other consumers for the queue of `source`.
    fn hint_for_shared_queue(&self, source: &Event<'e, 'a>, link: Link<'e, 'a>) -> Option<Hint> {
        let queue = source.queue()?;
        let mut rivals = self.takers(source.place, queue);
        // Federated queues are meant to share their upstream queue, so other links are no mistake.
        if link.as_queue_feed().is_some() && !rivals.has_application() {
            return None;
        }
        rivals.running.append(&mut rivals.doubtful);
        if !rivals.has_application() && rivals.running.len() < 2 {
            return None;
        }
        let message = format!(
            "Queue {queue}{} has several consumers, and {} is only one of them. Each message \
             goes to one consumer. If each should get every message, give each its own queue.",
            self.away_from_home(source.place),
            link.label(),
        );
        Some(Hint::of(path_cause(link), message).with_rank(HintRank::SmallMistake))
    }
}

pub(super) fn path_cause(link: Link<'_, '_>) -> HintCause {
    match link.kind {
        LinkKind::Shovel(_) => HintCause::ShovelPath,
        LinkKind::Feed(_) => HintCause::FederationPath,
    }
}

const KEEPS_NOTHING_ADVICE: &str = "Start a consumer first, or raise that limit above 0.";

pub(super) const LINK_DOWN_ADVICE: &str =
    "Run `unrouted check` on the broker that declares the link, and look in that broker's log.";

fn cause_and_advice(event: &Event<'_, '_>, reason: &Reason<'_>) -> (HintCause, &'static str) {
    // For the reasons that links and dead letters share, the cause names what moved the copy.
    let cause_of_loss = match (&event.kind, event.link()) {
        (EventKind::Moves(_), Some(link)) => path_cause(link),
        _ if event.ending.is_some_and(Ending::is_drop) => HintCause::DroppedOnward,
        _ => HintCause::DeadLetterPath,
    };
    match reason {
        Reason::LinkDown if event.link().is_some_and(Link::has_lost_binding) => {
            (HintCause::LinkDown, SourceBinding::ADVICE)
        }
        Reason::LinkDown => (HintCause::LinkDown, LINK_DOWN_ADVICE),
        Reason::Leaves(_) if event.ending == Some(Ending::WaitsForLink) => (
            HintCause::LinkDown,
            "Run `unrouted check` on that cluster. If it no longer has the link, the link's queue \
             here is left over and only fills up. Then delete that queue, once nobody needs its \
             messages.",
        ),
        Reason::Leaves(_) => (
            HintCause::LeavesCluster,
            "To follow the message into another vhost, use an account or a file that shows that \
             vhost. To follow it into another cluster, add a connection for that cluster to \
             unrouted's config file, and ask the running broker.",
        ),
        Reason::LinkRefuses | Reason::HopLimit => (
            HintCause::FederationPath,
            "If it should travel further, raise \"max-hops\" of the federation upstream. That \
             does not bring a message back to a vhost that it has left.",
        ),
        Reason::DeadBinding | Reason::DropsOnSomeNodes => (
            HintCause::DeadBinding,
            "Run `unrouted check` on that vhost to see the binding, and `unrouted repair` to fix it.",
        ),
        Reason::QueueDeleted { .. } => (
            HintCause::DroppedOnward,
            "Remove the queue's expiry (x-expires, or \"expires\" in a policy). Or make that \
             longer than the message's time to live, and let the publisher declare the queue \
             before each publish, which restarts the expiry.",
        ),
        Reason::QueueRejects => (
            HintCause::DroppedOnward,
            "Let its consumers catch up or raise its limit, or bring it back if it is down.",
        ),
        Reason::KeepsNothing(_) => (HintCause::DroppedOnward, KEEPS_NOTHING_ADVICE),
        Reason::Cycle(_) => (
            cause_of_loss,
            "To keep the message, send the dead letters to a queue outside this cycle, in which \
             they do not expire.",
        ),
        Reason::Loop => (
            HintCause::ShovelPath,
            "Change a destination or a binding, so that the message does not come back.",
        ),
        Reason::NoSuchExchange => (
            cause_of_loss,
            "Declare that exchange and bind a queue to it, or correct the name.",
        ),
        Reason::Refused => (
            cause_of_loss,
            "A link cannot publish to an internal exchange. Give the link a destination exchange \
             that is not internal.",
        ),
        Reason::NoMatch if event.traveller.message.exchange.is_empty() => {
            (cause_of_loss, "Declare that queue, or correct the key.")
        }
        Reason::NoMatch => (
            cause_of_loss,
            "Bind a queue to that exchange for this key, or change the key.",
        ),
        Reason::AmbiguousPolicy => (
            HintCause::Undecidable,
            "Look up the queue's policy in the management UI. If policies overlap, give them \
             different priorities.",
        ),
        Reason::LinkStarting => (
            HintCause::Undecidable,
            "Ask again in a few seconds. If it is still connecting, look in the broker's log.",
        ),
        Reason::UnknownOutlet => (
            HintCause::Undecidable,
            "Look up the shovel's \"dest-address\", and check on the destination broker where \
             that address leads.",
        ),
        Reason::UnknownRoute | Reason::TooManyCopies | Reason::AsBefore => (
            HintCause::Undecidable,
            "To learn more, run `unrouted explain` with the vhost, exchange and key that the \
                 message has at that step.",
        ),
    }
}

/// Sentences about the exchange at which a move matches no binding, starting with a space.
fn describe_dead_end(event: &Event<'_, '_>) -> String {
    let message = event.traveller.message.as_message();
    let route = route(event.place, &message, sender_of(event), &DECLARED);
    let first_without_match = route.hops.iter().find(|hop| hop.matched.is_empty());
    match first_without_match.map(|hop| hop.exchange) {
        Some(last) if last[..] != *message.exchange => format!(
            " It goes on to exchange {last}, and stops there.{}",
            describe_bindings(event, last)
        ),
        _ => describe_bindings(event, &event.traveller.message.exchange),
    }
}

/// A sentence about the keys that an exchange binds, starting with a space.
fn describe_bindings(event: &Event<'_, '_>, exchange: &Name) -> String {
    let router = &event.place.prepared.router;
    let kind = router.kind(exchange);
    if exchange.is_empty() {
        return String::new();
    }
    let bindings = router.vhost.bindings_from(exchange);
    let mut keys: Vec<&Name> = bindings.iter().map(|binding| &binding.key).collect();
    keys.dedup();
    if keys.is_empty() {
        format!(" Exchange {exchange} has no bindings.")
    } else if matches!(kind, Some(ExchangeType::Direct | ExchangeType::Topic)) {
        format!(" Exchange {exchange} has bindings for {}.", list(keys))
    } else {
        String::new()
    }
}
