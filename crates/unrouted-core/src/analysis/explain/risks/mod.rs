//! How a routed message can still be lost or go astray, and what to look at next.
//!
//! The journey says what certainly happens to the message. A *risk* is what can happen besides. The
//! *intended* queue is the one that the user says the message is meant for.

mod cause;
mod clients;
mod consumers;
mod dead_letters;
mod expiry;
mod limits;
mod links;
mod next_steps;
mod publishers;
mod reached_queue;
mod unknowns;

use std::collections::BTreeMap;

use serde::Serialize;

pub use cause::RiskCause;

use super::journey::Itinerary;
use super::{Details, Explainer, Explanation, Question};
use crate::model::name::Name;
use crate::model::phrase::{agree, named, sentence};
use next_steps::next_steps;
use publishers::FirstExchange;
use reached_queue::{ReachedQueue, reached_queues};

/// One way in which the message can still be lost or go astray.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Risk {
    pub cause: RiskCause,
    pub queue: Name,
    pub vhost: Name,
    /// The connection in the config file, if the queue is in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// Sentences that say what can happen, which setting decides, and what to do.
    pub message: String,
}

impl Explanation {
    /// Those of [`Self::queues`] that would reject the message now, because they are full or down,
    /// sorted. One such queue is enough for the publisher to get no positive confirm.
    pub fn rejecting_queues(&self) -> Vec<&Name> {
        let mut rejecting = Vec::new();
        for step in &self.trace.queues {
            if step.would_reject == Some(true) && self.queues.binary_search(&step.name).is_ok() {
                rejecting.push(&step.name);
            }
        }
        rejecting.sort();
        rejecting
    }
}

/// Fills in `risks` and `next_steps` of an explanation that is otherwise complete.
pub(super) fn add(
    explainer: &Explainer<'_>,
    itinerary: &Itinerary<'_, '_>,
    question: &Question<'_>,
    details: &Details<'_>,
    explanation: &mut Explanation,
) {
    let queues = reached_queues(itinerary, question);
    let mut risks = risks_on_the_way(&queues);
    risks.extend(links::ack_mode_risks(&queues));
    explanation.risks = risks;

    let first_exchange = explainer
        .prepared(question.vhost)
        .map(|prepared| FirstExchange {
            snapshot: explainer.snapshot,
            vhost_name: prepared.name,
            vhost: prepared.topology(),
            name: question.message.exchange.into(),
        });
    explanation.next_steps = next_steps(&queues, first_exchange.as_ref(), details, explanation);
}

/// The risks of all queues, in their order. A chain of delay queues usually has one policy, so the
/// queues that the message only passes give one risk for each cause. A full queue is a fault of
/// its own, so it always keeps its risk.
fn risks_on_the_way(queues: &[ReachedQueue<'_, '_>]) -> Vec<Risk> {
    let mut risks: Vec<Risk> = Vec::new();
    // For each cause: the index of its risk, and the further queues that have it too.
    let mut repeated: BTreeMap<RiskCause, (usize, Vec<&str>)> = BTreeMap::new();
    for queue in queues {
        for risk in risks_of(queue) {
            if queue.is_only_passed() && risk.cause != RiskCause::QueueFull {
                if let Some((_, others)) = repeated.get_mut(&risk.cause) {
                    others.push(&queue.label);
                    continue;
                }
                repeated.insert(risk.cause, (risks.len(), Vec::new()));
            }
            risks.push(risk);
        }
    }
    for (index, others) in repeated.into_values() {
        if !others.is_empty() {
            let have = agree(others.len(), "has", "have");
            let clause = format!("{} {have} such a risk too", named("queue", others));
            risks[index].message += &format!(" {}", sentence(&clause));
        }
    }
    risks
}

fn risks_of(queue: &ReachedQueue<'_, '_>) -> Vec<Risk> {
    let fate = dead_letters::automatic_fate(queue);
    let mut risks = limits::risks(queue, &fate);
    risks.extend(expiry::risks(queue, &fate));
    risks.extend(dead_letters::risk(queue, &fate));
    risks.extend(consumers::risks(queue));
    risks.extend(links::competition_risk(queue));
    risks.extend(unknowns::risks(queue));
    risks.sort_by_key(|risk| risk.cause);
    risks
}
