//! Follows a message on from its first queues, as far as it moves with no client acting.
//!
//! A `Walk` works out a tree of *events*, in which a *copy* of the message enters a queue or is
//! moved on. `spread` routes a copy, `exits` says how it leaves a queue, and `carry` what a link does
//! to it. The other files judge the events and put them into words.

mod carry;
mod caveats;
mod clusters;
mod event;
mod exits;
mod expiry;
mod fixes;
mod hints;
mod itinerary;
mod link;
mod outcome;
mod plain;
mod report;
mod spread;
mod steps;
mod takers;
mod taps;
mod unfederated;
mod unused_links;
mod visits;
mod walk;
mod wiring;
mod wording;

pub(super) use clusters::OtherCluster;
pub(crate) use itinerary::{Itinerary, Stay};
pub(super) use plain::RestlessQueues;
pub use steps::{
    Ending, Journey, JourneyEvent, JourneyOutcome, JourneyStep, Onward, UnreadBroker, Via,
};
pub(super) use wiring::Wiring;

use super::hints::{HintRank, keep_likeliest};
use super::{Details, Explainer, Explanation, Hint, HintCause, KeyJourney, Question};
use crate::routing::route::{Message, Outcome, Overlay};
use event::{Event, Reason};
use walk::{DeadLetters, Walk};

/// A journey that is to become part of an explanation.
pub(super) struct Followed<'e, 'a> {
    pub(super) itinerary: Itinerary<'e, 'a>,
    walk: Option<Walk<'e, 'a>>,
}

impl<'a> Explainer<'a> {
    /// Follows a message to its end, without hints or risks. `details.address` is not looked at.
    pub(crate) fn follow(
        &self,
        question: &Question<'_>,
        details: &Details<'_>,
    ) -> Itinerary<'_, 'a> {
        self.follow_to_explain(question, details).itinerary
    }

    /// As [`Self::follow`], after a change to the bindings of the question's vhost on every node.
    pub(crate) fn follow_changed(
        &self,
        question: &Question<'_>,
        details: &Details<'_>,
        change: &dyn Fn(Overlay) -> Overlay,
    ) -> Itinerary<'_, 'a> {
        let walk = self.walk(question, details, Some(change));
        walk.map(|walk| walk.itinerary()).unwrap_or_default()
    }

    /// Follows a message through links alone. No queue expires it, pushes it out or rejects it.
    pub(crate) fn follow_links(&self, question: &Question<'_>) -> Itinerary<'_, 'a> {
        let walk = Walk::new(self, question, &Details::default(), DeadLetters::Ignored);
        walk.map(|walk| walk.run().itinerary()).unwrap_or_default()
    }

    /// `None` if the message stays in its first queues.
    pub(super) fn journey_of_key(&self, vhost: &[u8], message: Message<'_>) -> Option<KeyJourney> {
        let question = Question {
            vhost,
            message,
            intended: None,
        };
        let walk = self.walk(&question, &Details::default(), None)?;
        let outcome = walk.outcome();
        (outcome != JourneyOutcome::Stays).then(|| KeyJourney {
            key: message.routing_key.into(),
            outcome,
            summary: walk.summary(outcome),
        })
    }

    pub(super) fn follow_to_explain(
        &self,
        question: &Question<'_>,
        details: &Details<'_>,
    ) -> Followed<'_, 'a> {
        let walk = self.walk(question, details, None);
        Followed {
            itinerary: walk.as_ref().map(Walk::itinerary).unwrap_or_default(),
            walk,
        }
    }

    /// Works out the journey, first with consumers that take the message before it expires. If that
    /// misses the intended queue and skips an expiry, a second walk assumes slow consumers. That
    /// one is used only if it may reach the queue. `None` if the vhost is not known.
    fn walk(
        &self,
        question: &Question<'_>,
        details: &Details<'_>,
        change: Option<&dyn Fn(Overlay) -> Overlay>,
    ) -> Option<Walk<'_, 'a>> {
        let run = |dead_letters| {
            let mut walk = Walk::new(self, question, details, dead_letters)?;
            if let Some(change) = change {
                walk.change_bindings(change);
            }
            Some(walk.run())
        };
        let walk = run(DeadLetters::WithoutConsumer)?;
        if walk.goal.is_none() || !walk.has_skipped_expiry || walk.may_reach_goal() {
            return Some(walk);
        }
        let slow_walk = run(DeadLetters::WithSlowConsumer)?;
        Some(if slow_walk.may_reach_goal() {
            slow_walk
        } else {
            walk
        })
    }
}

impl Followed<'_, '_> {
    /// Adds the journey to an explanation of the first route, and corrects that route for the links
    /// on it. If the message misses, this also adds the journey's hints, and removes earlier hints
    /// whose fix would bring the message twice.
    pub(super) fn add_to(&self, explanation: &mut Explanation) {
        let Some(walk) = &self.walk else {
            return;
        };
        let outcome = self.itinerary.outcome;
        correct_first_route(walk, explanation);
        explanation.onward = walk.onward();
        explanation.journey = walk.journey(&self.itinerary);
        if walk.goal.is_some() {
            explanation.reaches_intended = match outcome {
                JourneyOutcome::Undecided => None,
                _ => Some(walk.surely(|_, event| walk.reaches_goal(event))),
            };
        }
        // `Stays` adds nothing to the first route, so that route decides.
        let is_miss = match outcome {
            JourneyOutcome::Arrives | JourneyOutcome::Leaves => false,
            JourneyOutcome::Stays => {
                explanation.outcome == Outcome::Unroutable
                    || explanation.reaches_intended == Some(false)
            }
            _ => true,
        };
        if !is_miss || explanation.outcome == Outcome::Refused {
            return;
        }
        let mut hints = walk.hints(outcome);
        // Whether the message may wait for a shovel that does not run and whose source is unknown.
        let waits_for_shovel = walk.may_wait_for_unplaced_shovel();
        // The queue exists, and a link that should lead there is to blame. Then, as with such a
        // shovel, hints that the queue is missing or in another vhost would mislead.
        let is_link_at_fault = hints.iter().any(blames_a_link) && !walk.places_of_goal().is_empty();
        if is_link_at_fault || waits_for_shovel {
            explanation.hints.retain(|hint| {
                !hint.is(HintCause::OtherVhost) && !hint.is(HintCause::MissingQueue)
            });
        }
        if walk.is_lost_on_its_way() || walk.is_given_up_by_goal() || waits_for_shovel {
            // A second way would skip the first, and bring the message twice once that is fixed.
            explanation
                .hints
                .retain(|hint| !hint.kind().is_some_and(suggests_another_way));
        }
        if !walk.may_enter_goal() && !is_link_at_fault && outcome != JourneyOutcome::Undecided {
            hints.extend(walk.no_way_to_vhost());
        }
        // A journey that misses gets at least this general hint.
        if hints.is_empty() && explanation.hints.is_empty() && outcome != JourneyOutcome::Stays {
            let cause = match outcome {
                JourneyOutcome::Undecided => HintCause::Undecidable,
                _ => HintCause::PathStops,
            };
            let message = format!(
                "The message moves on, but {}. Look through the steps of its journey for the \
                 queue or link that should pass it on.",
                explanation.journey.summary
            );
            hints.push(Hint::of(cause, message));
        }
        if !hints.is_empty() {
            // Of two hints with the same rank, the earlier one stays first.
            hints.append(&mut explanation.hints);
            keep_likeliest(&mut hints);
            explanation.hints = hints;
        }
    }
}

fn blames_a_link(hint: &Hint) -> bool {
    hint.rank == HintRank::Certain
        && (hint.is(HintCause::FederationPath) || hint.is(HintCause::LinkDown))
}

fn suggests_another_way(cause: HintCause) -> bool {
    matches!(
        cause,
        HintCause::NotBound | HintCause::DefaultExchange | HintCause::OnlyDeadLettered
    )
}

/// A file lacks the queues that links bind for themselves. On the broker, such a queue makes the
/// message routed, and keeps it from the alternate exchange.
fn correct_first_route(walk: &Walk<'_, '_>, explanation: &mut Explanation) {
    // An event without a parent follows straight from the publish.
    let first_events = || walk.events.iter().filter(|event| event.parent.is_none());
    let is_taken = |event: &Event<'_, '_>| {
        event.link().is_some()
            && !matches!(event.reason, Some(Reason::LinkDown | Reason::LinkRefuses))
    };
    if explanation.outcome == Outcome::Unroutable && first_events().any(is_taken) {
        // `first_miss` counts links too. It is `None` if a link takes the message on every node.
        explanation.outcome = match walk.first_miss {
            None => Outcome::Routed,
            Some(Reason::UnknownRoute) => Outcome::Unknown,
            Some(_) => Outcome::Unroutable,
        };
    }
    // Remove the queues that the first route reached only through such an alternate exchange.
    if !walk.unused_alternates.is_empty() {
        let is_reached = |queue: &_| first_events().any(|event| event.queue() == Some(queue));
        explanation.queues.retain(is_reached);
        explanation.candidates.retain(is_reached);
        explanation
            .trace
            .queues
            .retain(|step| is_reached(&step.name));
    }
}
