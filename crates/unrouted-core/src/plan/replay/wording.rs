//! Says why the messages of a group stay, and what to do about it.

use serde::{Deserialize, Serialize};

use super::limits::QueueLimits;
use super::origin::Origin;
use super::verdict::{Hindrance, Routes, Target};
use crate::analysis::explain::{Explainer, Question};
use crate::model::name::Name;
use crate::model::phrase::{agree, count, milliseconds, named};

const NAME_A_QUEUE: &str = "To send them to one queue, name it with --to-queue.";

/// Why the messages of a group cannot be replayed now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Obstruction {
    /// A stable id.
    #[serde(skip_deserializing)]
    pub cause: &'static str,
    /// A clause about the messages.
    pub message: String,
    /// Complete sentences.
    pub fix: String,
}

pub(super) struct Wording<'s> {
    pub(super) explainer: Explainer<'s>,
    pub(super) vhost: &'s Name,
    pub(super) max_replays: u64,
}

impl Wording<'_> {
    /// `origin` is that of the group's first message.
    pub(super) fn obstruction(&self, hindrance: &Hindrance, origin: &Origin) -> Obstruction {
        let (cause, message, fix) = match hindrance {
            Hindrance::UnknownOrigin => (
                "unknown-origin",
                "they are no dead letters, and no alternate exchange of today leads here. So their \
                 exchange could also send them to queues that have had them"
                    .into(),
                format!(
                    "If a newer policy has outranked that of `unrouted catch`, run that command \
                     again. {NAME_A_QUEUE}"
                ),
            ),
            Hindrance::ReplayedTooOften => (
                "replayed-too-often",
                format!(
                    "they have come back after at least {}",
                    count(self.max_replays as usize, "replay")
                ),
                "Find out why they keep failing. To send them once more, raise --max-replays."
                    .into(),
            ),
            Hindrance::QueueGone => (
                "missing-queue",
                "their queue does not exist any more".into(),
                format!("Declare the queue, or start the application that does. {NAME_A_QUEUE}"),
            ),
            Hindrance::DiedInSource => (
                "same-queue",
                "they are already in the queue that they last died in".into(),
                NAME_A_QUEUE.into(),
            ),
            Hindrance::QueueDown(queue) => (
                "queue-down",
                format!("queue {queue} is down"),
                "Start the queue or its node.".into(),
            ),
            Hindrance::KeepsNothing(queue) => (
                "queue-keeps-nothing",
                format!("queue {queue} is for MQTT QoS 0, which confirms messages that it drops"),
                NAME_A_QUEUE.into(),
            ),
            Hindrance::WouldExpire(queue) => (
                "would-expire",
                format!("queue {queue} has no consumer, so they would expire and be lost"),
                "Start its consumer. The management API shows a new one after some seconds.".into(),
            ),
            Hindrance::StillUnroutable => (
                "still-unroutable",
                "their exchange would again send them to this queue, or to none".into(),
                self.first_hint(origin),
            ),
            Hindrance::CannotPublish => (
                "cannot-publish",
                "their exchange would refuse them, or it is not known where it would send them"
                    .into(),
                format!("{} {NAME_A_QUEUE}", self.first_hint(origin)),
            ),
            Hindrance::DeadBinding => (
                "dead-binding",
                "on some node, their exchange does not route them as its bindings say".into(),
                "Run `unrouted repair` first.".into(),
            ),
            Hindrance::WouldDuplicate(queues) => (
                "would-duplicate",
                format!(
                    "{} would get them, and may have got them when they were first published",
                    named("queue", queues)
                ),
                NAME_A_QUEUE.into(),
            ),
        };
        Obstruction {
            cause,
            message,
            fix,
        }
    }

    fn first_hint(&self, origin: &Origin) -> String {
        let explanation = self.explainer.explain(&Question {
            vhost: self.vhost,
            message: origin.publication.message(),
            intended: None,
        });
        // A hint with a fix says more than one which only tells that the message was caught.
        let mut hints = explanation.hints.iter();
        let best = hints.find(|hint| !hint.fixes.is_empty());
        match best.or(explanation.hints.first()) {
            Some(hint) => hint.message.clone(),
            None => "Bind the queue that should get them, with `unrouted bind`.".into(),
        }
    }
}

/// What could still happen to the messages in the queues of a target.
pub(super) fn warnings(target: &Target, routes: &Routes<'_>) -> Vec<String> {
    let mut warnings = Vec::new();
    let has_length = |it: &&QueueLimits| it.max_length.is_some() || it.max_bytes.is_some();
    let bounded: Vec<&Name> = target
        .bounded
        .iter()
        .filter(has_length)
        .map(|it| &it.queue)
        .collect();
    if !bounded.is_empty() {
        warnings.push(format!(
            "{} {} a length limit, so only as many messages are sent as fit",
            named("queue", &bounded),
            agree(bounded.len(), "has", "have")
        ));
    }
    for queue in &target.queues {
        if let Some(ttl) = routes.ttl(queue)
            && !routes.has_consumer(queue)
        {
            warnings.push(format!(
                "queue {queue} has no consumer, so the messages can expire there after {}",
                milliseconds(ttl)
            ));
        }
    }
    for limits in &target.bounded {
        if let Some(time) = limits.lost_after {
            warnings.push(format!(
                "queue {} loses a message that no consumer takes within {}, so each is sent only \
                 when that queue is empty",
                limits.queue,
                milliseconds(time)
            ));
        }
    }
    if target.exchange.is_some() && !routes.are_verified() {
        let warning = "no routing table was read, so a queue behind a dead binding would not get \
                       them. Test the exchange with `unrouted probe` before you move them";
        warnings.push(warning.into());
    }
    warnings
}
