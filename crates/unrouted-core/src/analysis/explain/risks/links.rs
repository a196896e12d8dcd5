//! The risks of the shovels and federation links on a message's way.

use std::collections::HashSet;

use super::clients::describe_consumers;
use super::reached_queue::ReachedQueue;
use super::{Risk, RiskCause};
use crate::model::links::AckMode;
use crate::model::phrase::{list_or, sentence};

/// One risk for each link that acknowledges early, at the first queue that it touches.
pub(super) fn ack_mode_risks(queues: &[ReachedQueue<'_, '_>]) -> Vec<Risk> {
    let mut seen = HashSet::new();
    let mut risks = Vec::new();
    for queue in queues {
        for link in queue.stay.arrived_by.iter().chain(&queue.stay.taken_by) {
            let (mode, moment) = match link.ack_mode {
                AckMode::OnConfirm => continue,
                AckMode::OnPublish => ("on-publish", "as soon as the link has sent it on"),
                AckMode::NoAck => ("no-ack", "as soon as it is sent to the link"),
            };
            if !seen.insert(&link.label) {
                continue;
            }
            let message = format!(
                "{} The message is lost if the link fails then, or if the destination rejects it. \
                 To keep it, set ack-mode to on-confirm.",
                sentence(&format!(
                    "{} has ack-mode {mode}, so its source removes the message {moment}",
                    link.label
                ))
            );
            risks.push(queue.risk(RiskCause::LinkAckMode, message));
        }
    }
    risks
}

/// The risk that a link and an application consume from the same queue. The intended queue is
/// assumed to have an application, even if none is known.
pub(super) fn competition_risk(queue: &ReachedQueue<'_, '_>) -> Option<Risk> {
    if queue.stay.taken_by.is_empty() || !queue.is_emptied_by_consumers() {
        return None;
    }
    let links = list_or(queue.stay.taken_by.iter().map(|link| &link.label));
    let applications = queue.applications();
    let rivals = if !applications.is_empty() {
        describe_consumers(&applications)
    } else if queue.stay.is_intended {
        "the queue's own consumer".to_owned()
    } else {
        return None;
    };
    let message = format!(
        "A message in queue {} goes either to {links} or to {rivals}, never to both. If both sides \
         need every message, give the link a queue of its own.",
        queue.label
    );
    Some(queue.risk(RiskCause::CompetingLink, message))
}
