//! What to look at next if a routed message did not arrive, in the order of the evidence.
//!
//! A queue is a *resting place* if the message can stay in it for a consumer. An *application* is a
//! consumer that is no link. Steps are sorted by `Suspicion`, the most suspicious first.

use super::clients::{describe_connection, describe_consumers, one_of_each_service};
use super::consumers::lacks_consumer;
use super::dead_letters::{DeadLetterFate, rejected_fate};
use super::publishers::{FirstExchange, confirms_step, traffic_step};
use super::reached_queue::ReachedQueue;
use super::{Risk, RiskCause};
use crate::analysis::explain::{Details, Explanation, JourneyOutcome};
use crate::model::phrase::{agree, count, named};
use crate::model::queue_type::QueueType;
use crate::routing::route::Outcome;

/// This many queues get a step of their own. The others are only named.
const MAX_DESCRIBED_QUEUES: usize = 3;

pub(super) struct NextStep {
    suspicion: Suspicion,
    text: String,
}

/// What the evidence says of the place that a step points to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Suspicion {
    Raised,
    /// There is no evidence either way.
    Open,
    Lowered,
}

impl NextStep {
    pub(super) fn new(suspicion: Suspicion, text: String) -> Self {
        Self { suspicion, text }
    }
}

/// Where the evidence is equal, the steps follow the message: publisher, exchange, consumer.
pub(super) fn next_steps(
    queues: &[ReachedQueue<'_, '_>],
    first_exchange: Option<&FirstExchange<'_>>,
    details: &Details<'_>,
    explanation: &Explanation,
) -> Vec<String> {
    let mut steps = Vec::new();
    // After a miss or a certain drop, the cause is known and is not the publisher's.
    let should_arrive = explanation.outcome == Outcome::Routed
        && explanation.reaches_intended != Some(false)
        && !matches!(
            explanation.journey.outcome,
            JourneyOutcome::Dropped | JourneyOutcome::Blocked
        );
    if should_arrive && let Some(exchange) = first_exchange {
        steps.push(confirms_step(exchange, details));
        steps.push(traffic_step(exchange));
    }

    // The first few queues that the user asks about get a step on their consumers. Any other copy
    // only serves as evidence that the message was sent.
    let mut asked_about = Vec::new();
    let mut others = Vec::new();
    for queue in queues {
        if !queue.is_resting_place() || queue.stay.is_link_queue {
            continue;
        }
        if should_arrive && queue.is_asked_about && asked_about.len() < MAX_DESCRIBED_QUEUES {
            asked_about.push(queue);
        } else {
            others.push(queue);
        }
    }
    for queue in asked_about {
        steps.extend(consumer_step(queue, &explanation.risks));
    }
    steps.extend(copy_steps(&others));

    steps.sort_by_key(|step| step.suspicion);
    steps.into_iter().map(|step| step.text).collect()
}

/// `None` if a risk says already that the queue has no consumer, or that it stores nothing.
fn consumer_step(queue: &ReachedQueue<'_, '_>, risks: &[Risk]) -> Option<NextStep> {
    if lacks_consumer(queue) || queue.settings.is(QueueType::MqttQos0) {
        return None;
    }
    let applications = queue.applications();
    let mut sentences = vec![where_to_look(queue, risks)];
    if queue.settings.is(QueueType::Stream) {
        sentences.push(
            "A consumer of a stream gets only the messages that arrive after it has subscribed, \
             unless it asks for an earlier offset (x-stream-offset)."
                .into(),
        );
        return Some(NextStep::new(Suspicion::Open, sentences.join(" ")));
    }
    sentences.extend(sharing(queue));
    sentences.extend(acknowledgements(queue));
    let holds_messages = queue.queue.ready > Some(0) || queue.queue.unacknowledged > Some(0);
    let suspicion = if holds_messages && !applications.is_empty() {
        Suspicion::Raised
    } else {
        Suspicion::Open
    };
    Some(NextStep::new(suspicion, sentences.join(" ")))
}

/// The first sentence of a consumer step. It names the consumers, unless a risk already does.
fn where_to_look(queue: &ReachedQueue<'_, '_>, risks: &[Risk]) -> String {
    let label = &queue.label;
    let applications = queue.applications();
    let consumers = agree(applications.len(), "consumer", "consumers");
    let is_named_by_risk = risks
        .iter()
        .any(|risk| queue.has(risk) && names_all_consumers(risk));
    if applications.is_empty() && queue.consumers().is_some() {
        format!("Check who reads queue {label}. The broker lists no application as its consumer.")
    } else if applications.is_empty() {
        format!("Check who consumes from queue {label}. Its consumers were not read.")
    } else if is_named_by_risk {
        format!("Read the log of the {consumers} of queue {label}.")
    } else {
        let who = describe_consumers(&applications);
        format!("Read the log of the {consumers} of queue {label}, on {who}.")
    }
}

fn names_all_consumers(risk: &Risk) -> bool {
    matches!(
        risk.cause,
        RiskCause::PrefetchFull | RiskCause::CompetingLink
    )
}

/// How several consumers share the queue. `None` if there is only one, or if they seem to be
/// different services, which a risk already says.
fn sharing(queue: &ReachedQueue<'_, '_>) -> Option<String> {
    let applications = queue.applications();
    if applications.is_empty() {
        return Some("If several services share it, each message goes to only one of them.".into());
    }
    if queue.has_single_active_consumer() && queue.consumer_count() > Some(1) {
        let mut consumers = queue.consumers()?.iter();
        let active = consumers.find(|consumer| consumer.is_active)?;
        return Some(format!(
            "Only the one on {} is active, with the tag {}. No other gets a message until it \
             leaves.",
            describe_connection(&active.connection),
            active.tag
        ));
    }
    if applications.len() == 1 || one_of_each_service(&applications).len() > 1 {
        return None;
    }
    Some(format!(
        "The {} take turns. They seem to be replicas of one service. If they are different \
         services that each need every message, give each its own queue.",
        count(applications.len(), "consumer")
    ))
}

/// How a consumer can take the message and not process it.
fn acknowledgements(queue: &ReachedQueue<'_, '_>) -> Vec<String> {
    let applications = queue.applications();
    let mut sentences = Vec::new();
    let held = queue.queue.unacknowledged.unwrap_or(0) as usize;
    if held > 0 {
        let are = agree(held, "is", "are");
        sentences.push(format!(
            "{} {are} taken and not acknowledged yet.",
            count(held, "message")
        ));
    }
    let without_acks = applications
        .iter()
        .filter(|consumer| !consumer.acks)
        .count();
    if without_acks > 0 {
        sentences.push(format!(
            "{} {} no acknowledgements, so a message is lost if that consumer fails on it.",
            count(without_acks, "consumer"),
            agree(without_acks, "sends", "send")
        ));
    }
    // Only a consumer that acknowledges can reject. If none is known, such a one may exist.
    let can_reject = applications.is_empty() || without_acks < applications.len();
    if can_reject {
        sentences.extend(rejection(queue));
    }
    sentences
}

/// `None` if a risk says that no queue takes the dead letters, or if that is not known.
fn rejection(queue: &ReachedQueue<'_, '_>) -> Option<String> {
    let fate = match rejected_fate(queue) {
        DeadLetterFate::NoExchange => "is dropped".to_owned(),
        DeadLetterFate::Kept(queues) => format!("ends in {}", named("queue", queues)),
        _ => return None,
    };
    Some(format!(
        "A message that a consumer rejects without requeue {fate}."
    ))
}

/// The steps for the other queues in which a copy rests.
fn copy_steps(queues: &[&ReachedQueue<'_, '_>]) -> Vec<NextStep> {
    if queues.len() > MAX_DESCRIBED_QUEUES {
        let names = named("queue", queues.iter().map(|queue| &queue.label));
        let gets = if queues.iter().all(|queue| queue.stay.is_certain) {
            "go"
        } else {
            "can go"
        };
        let text = format!(
            "Copies {gets} to {names}. If the message is in one of them, the publisher did send it."
        );
        return vec![NextStep::new(Suspicion::Lowered, text)];
    }
    let steps = queues
        .iter()
        .map(|queue| NextStep::new(Suspicion::Lowered, describe_copy(queue)));
    steps.collect()
}

fn describe_copy(queue: &ReachedQueue<'_, '_>) -> String {
    let gets = if queue.stay.is_certain {
        "gets a copy"
    } else {
        "can get the message"
    };
    let applications = queue.applications();
    let check = if applications.is_empty() {
        ". If it is there".to_owned()
    } else {
        format!(
            ", and is consumed on {}. If it arrived there",
            describe_consumers(&applications)
        )
    };
    format!(
        "Queue {} {gets}{check}, the publisher did send it.",
        queue.label
    )
}
