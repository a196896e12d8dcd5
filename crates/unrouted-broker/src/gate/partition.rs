//! Keeps the topology of a partitioned cluster from being changed.

use unrouted_core::Snapshot;

use super::Action;

/// A change would reach only one side, and a repair would take what one side has removed for damage.
pub(super) fn objection(action: Action, snapshot: &Snapshot) -> Option<String> {
    if !matches!(
        action,
        Action::Repair | Action::Bind | Action::Unbind | Action::DeleteExchange
    ) {
        return None;
    }
    let partition = snapshot.partition()?;
    Some(format!(
        "{partition}. A change now would not reach every node: end the partition first"
    ))
}
