//! What a partition or an alarm does to any message.

use super::{Explanation, Hint};
use crate::cluster_state::ClusterState;
use crate::phrase::sentence;
use crate::{Finding, Outcome};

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
    explanation.hints.extend(state.alarm_findings().iter().map(hint));
}

/// Leaves out the finding's details, which can name objects of any vhost.
fn hint(finding: &Finding) -> Hint {
    Hint::plain(finding.rule, format!("{} {}", sentence(&finding.message), finding.advice))
}
