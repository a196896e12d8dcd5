//! What a partition, an alarm or a node that is down does to any message.

use super::{Explanation, Hint, Question};
use crate::model::cluster_state::ClusterState;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::phrase::{list, sentence};
use crate::routing::route::Outcome;

pub(super) fn add_troubles(state: &ClusterState, explanation: &mut Explanation) {
    if let Some(partition) = state.partition_finding(Vec::new()) {
        // Every other hint would blame the topology for what is only one side's view of it.
        explanation.hints = vec![hint(&partition)];
        // A miss stays, since it happens through some node. That it arrives through all is not known.
        if explanation.outcome == Outcome::Routed && explanation.reaches_intended != Some(false) {
            explanation.outcome = Outcome::Unknown;
            explanation.queues.clear();
            explanation.reaches_intended = None;
        }
    }
    explanation
        .hints
        .extend(state.alarm_findings().iter().map(hint));
}

/// `down` are the queues whose bindings the broker does not list while their node is down.
pub(super) fn add_hidden_bindings(
    down: &[&Name],
    question: &Question<'_>,
    explanation: &mut Explanation,
) {
    let is_missed =
        explanation.outcome == Outcome::Unroutable || explanation.reaches_intended == Some(false);
    let suspects = list(down.iter().filter(|queue| {
        question
            .intended
            .is_none_or(|intended| ****queue == *intended)
    }));
    if is_missed && !suspects.is_empty() {
        let message = format!(
            "The node of queue {suspects} is down. Until it is back, this RabbitMQ neither lists nor routes such a \
             queue's bindings. Start the node, and ask again before you bind anything."
        );
        // The other hints would offer a binding that may exist already.
        explanation.hints = vec![Hint::plain("queue-down", message)];
    }
}

/// Leaves out the finding's details, which can name objects of any vhost.
fn hint(finding: &Finding) -> Hint {
    Hint::plain(
        finding.rule,
        format!("{} {}", sentence(&finding.message), finding.advice),
    )
}
