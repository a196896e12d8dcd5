//! Corrects an explanation for the state of the cluster: a partition, an alarm, or a node down.
//!
//! A *miss* is a message that reaches no queue, or not the *intended* queue that the user named. A
//! *side* is a group of nodes that a partition has cut off from the others.

use super::hints::{Hint, HintCause};
use super::prepared_vhost::PreparedVhost;
use super::{Explanation, Journey, Question};
use crate::model::cluster_state::ClusterState;
use crate::model::finding::Finding;
use crate::model::phrase::{agree, named, sentence};
use crate::routing::route::Outcome;

pub(super) fn add_partition_and_alarms(state: &ClusterState, explanation: &mut Explanation) {
    // The list that stays empty is only for the finding's details, which a hint leaves out.
    if let Some(partition) = state.partition_finding(Vec::new()) {
        // The hints so far are dropped: they blame a topology that was read on only one side.
        explanation.hints = vec![hint_from(HintCause::Partition, &partition)];
        // A miss is still certain, because it happens on at least one side. A success is not,
        // because the other side may route differently.
        if explanation.outcome == Outcome::Routed && explanation.reaches_intended != Some(false) {
            explanation.outcome = Outcome::Unknown;
            explanation.queues.clear();
            explanation.onward.clear();
            explanation.journey = Journey::default();
            explanation.reaches_intended = None;
        }
    }
    for alarm in state.alarm_findings() {
        let hint = hint_from(HintCause::ResourceAlarm, &alarm);
        explanation.hints.push(hint);
    }
}

/// Replaces the hints for a miss, if the cause may be a queue whose node is down.
pub(super) fn blame_down_queues(
    prepared: &PreparedVhost<'_>,
    question: &Question<'_>,
    explanation: &mut Explanation,
) {
    let is_miss =
        explanation.outcome == Outcome::Unroutable || explanation.reaches_intended == Some(false);
    if !is_miss {
        return;
    }
    let mut down = prepared.queues_with_hidden_bindings.clone();
    // If the user named a queue, only that queue can be the cause.
    if let Some(intended) = question.intended {
        down.retain(|queue| queue[..] == *intended);
    }
    if down.is_empty() {
        return;
    }
    let message = format!(
        "The message cannot reach {}, because {} node is down or cut off. Until the node is back, \
         this version of RabbitMQ does not list or use the bindings of its queues. Bring the node \
         back, and ask again before you bind anything.",
        named("queue", &down),
        agree(down.len(), "its", "their"),
    );
    // The hints so far are dropped: they may offer to add a binding that exists but is hidden.
    explanation.hints = vec![Hint::of(HintCause::QueueDown, message)];
}

/// A hint with a finding's message and advice.
/// The hint leaves out the finding's details, because they can name objects in any vhost.
fn hint_from(cause: HintCause, finding: &Finding) -> Hint {
    let message = format!("{} {}", sentence(&finding.message), finding.advice);
    Hint::of(cause, message)
}
