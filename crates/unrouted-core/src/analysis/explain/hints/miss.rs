//! Recognises a message that misses, and says what would count as its arrival.

use super::cause::HintCause;
use super::context::HintContext;
use super::footprint::Footprint;
use crate::analysis::explain::{Details, Explainer, Explanation, JourneyOutcome, Question};
use crate::model::name::Name;
use crate::routing::route::{Message, Outcome};

/// A message that does not get where it should, and for which the topology may be to blame.
pub struct Miss<'m, 'a> {
    pub(super) explainer: &'m Explainer<'a>,
    pub(super) question: Question<'m>,
    pub(super) details: Details<'m>,
    /// The exchange and the key, which for another protocol come from the address.
    pub(super) exchange: Name,
    pub(super) key: Name,
    pub(super) footprint: Footprint<'a>,
    pub(super) is_refused: bool,
    is_caught_by_alternate: bool,
}

impl<'a> Explainer<'a> {
    /// `None` if the message arrives, if that is not known, or if a node is to blame.
    /// `explanation` is this explainer's answer to the question.
    pub fn miss<'m>(
        &'m self,
        question: &Question<'m>,
        details: &Details<'m>,
        explanation: &Explanation,
    ) -> Option<Miss<'m, 'a>> {
        let blames_a_node = explanation.hints.iter().any(|hint| {
            hint.is(HintCause::DeadBinding)
                || hint.is(HintCause::QueueDown)
                || hint.is(HintCause::Partition)
        });
        let is_open = explanation.outcome == Outcome::Unknown
            || explanation.journey.outcome == JourneyOutcome::Undecided;
        let is_caught_by_alternate =
            question.intended.is_none() && is_caught(self, question, explanation);
        if blames_a_node || is_open || (arrives(question, explanation) && !is_caught_by_alternate) {
            return None;
        }
        Some(Miss {
            explainer: self,
            question: *question,
            details: *details,
            exchange: explanation.trace.exchange.clone(),
            key: explanation.trace.routing_key.clone(),
            footprint: self.footprint(question, explanation),
            is_refused: explanation.outcome == Outcome::Refused,
            is_caught_by_alternate,
        })
    }
}

impl<'a> Miss<'_, 'a> {
    pub(super) fn is_success(&self, explainer: &Explainer<'_>, explanation: &Explanation) -> bool {
        arrives(&self.question, explanation)
            && !(self.is_caught_by_alternate && is_caught(explainer, &self.question, explanation))
    }

    pub(super) fn with_context<T>(
        &self,
        work: impl FnOnce(&HintContext<'_, 'a>) -> Option<T>,
    ) -> Option<T> {
        let question = published(&self.question, &self.exchange, &self.key);
        let mut details = self.details;
        details.address = None;
        let explainer = self.explainer;
        let prepared = explainer.prepared(question.vhost)?;
        let routes = explainer.routes_across_vhosts(prepared, &question.message);
        let itinerary = explainer.follow(&question, &details);
        work(&HintContext::new(
            explainer, prepared, &question, &details, &routes, &itinerary,
        ))
    }
}

fn arrives(question: &Question<'_>, explanation: &Explanation) -> bool {
    let is_candidate = |queue: &[u8]| explanation.candidates.iter().any(|name| name[..] == *queue);
    let reaches_queue =
        explanation.reaches_intended != Some(false) || question.intended.is_some_and(is_candidate);
    explanation.outcome == Outcome::Routed
        && match explanation.journey.outcome {
            JourneyOutcome::Stays => reaches_queue,
            JourneyOutcome::Arrives | JourneyOutcome::Leaves => true,
            _ => false,
        }
}

fn is_caught(explainer: &Explainer<'_>, question: &Question<'_>, answer: &Explanation) -> bool {
    let trace = &answer.trace;
    explainer.is_caught_by_alternate(&published(question, &trace.exchange, &trace.routing_key))
}

fn published<'q>(question: &Question<'q>, exchange: &'q Name, key: &'q Name) -> Question<'q> {
    let message = Message {
        exchange,
        routing_key: key,
        headers: question.message.headers,
    };
    Question {
        message,
        ..*question
    }
}
