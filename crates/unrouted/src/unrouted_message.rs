//! Picks the hints for a message that the broker really returned or dropped.

use unrouted_core::Outcome;
use unrouted_core::explain::{Explanation, Hint, HintCause};

/// The causes that can explain why a message reached no queue, although its bindings route it.
const CAUSES_IN_THE_BROKER: [HintCause; 5] = [
    HintCause::DeadBinding,
    HintCause::StaleRoute,
    HintCause::SharedEmptyKey,
    HintCause::ResourceAlarm,
    HintCause::Undecidable,
];

/// Leaves out what would happen to the message after a queue or an alternate exchange took it.
pub(crate) fn hints_for_unrouted(explanation: &Explanation) -> Vec<Hint> {
    let mut hints = explanation.hints.clone();
    if explanation.outcome == Outcome::Routed {
        hints.retain(|hint| CAUSES_IN_THE_BROKER.iter().any(|cause| hint.is(*cause)));
    }
    hints
}
