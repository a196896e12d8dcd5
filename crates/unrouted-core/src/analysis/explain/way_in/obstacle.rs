//! What stops a message before it is routed, and how that changes the answer.

use super::report::WayIn;
use crate::analysis::explain::hints::{Hint, HintCause};
use crate::analysis::explain::{Explanation, Journey, JourneyOutcome};
use crate::model::phrase::named;
use crate::routing::route::Outcome;

pub(super) enum Obstacle {
    /// The broker does not accept the message.
    Refusal(HintCause, String),
    /// What was read cannot show whether the broker accepts the message.
    Doubt(String),
}

/// Corrects an explanation that was made as if the broker accepted the message.
pub(super) fn apply(obstacles: Vec<Obstacle>, explanation: &mut Explanation, way_in: &mut WayIn) {
    let mut refusals = Vec::new();
    let mut doubts = Vec::new();
    for obstacle in obstacles {
        match obstacle {
            Obstacle::Refusal(cause, message) => refusals.push(Hint::of(cause, message)),
            Obstacle::Doubt(message) => doubts.push(Hint::of(HintCause::Undecidable, message)),
        }
    }
    if !refusals.is_empty() {
        if !explanation.queues.is_empty() {
            way_in.notes.push(format!(
                "If the broker accepted the message, it would route it to {}.",
                named("queue", &explanation.queues)
            ));
        }
        refuse(explanation);
        explanation.hints.splice(..0, refusals);
    } else if !doubts.is_empty() && may_arrive(explanation) {
        way_in.is_undecided = explanation.outcome == Outcome::Routed;
        explanation.outcome = Outcome::Unknown;
        explanation.reaches_intended = None;
        explanation.hints.splice(..0, doubts);
    } else {
        // A message that is lost anyway stays lost, whatever the doubts turn out to be.
        explanation.hints.extend(doubts);
    }
}

fn may_arrive(explanation: &Explanation) -> bool {
    let fails_further_on = matches!(
        explanation.journey.outcome,
        JourneyOutcome::Dropped | JourneyOutcome::Blocked | JourneyOutcome::Misses
    );
    matches!(explanation.outcome, Outcome::Routed | Outcome::Unknown)
        && explanation.reaches_intended != Some(false)
        && explanation.rejecting_queues().is_empty()
        && !fails_further_on
}

/// A refused message has no path. The hints stay, as they say what would go wrong next.
fn refuse(explanation: &mut Explanation) {
    explanation.outcome = Outcome::Refused;
    // An answer of yes or no becomes no. `None` stays.
    explanation.reaches_intended = explanation.reaches_intended.and(Some(false));
    explanation.queues.clear();
    explanation.candidates.clear();
    explanation.onward.clear();
    explanation.journey = Journey::default();
    explanation.risks.clear();
    explanation.next_steps.clear();
    explanation.trace.hops.clear();
    explanation.trace.queues.clear();
    explanation.trace.departures.clear();
}
