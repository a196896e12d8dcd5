//! Keeps the topology of a partitioned cluster from being changed.

use unrouted_core::Snapshot;

use super::{Action, Denial, RefusalKind};

/// A change would reach only one side, and a repair would take what one side has removed for damage.
pub(super) fn objection(action: Action, snapshot: &Snapshot) -> Option<Denial> {
    if !matches!(
        action,
        Action::Repair | Action::Bind | Action::Unbind | Action::DeleteExchange
    ) {
        return None;
    }
    let partition = snapshot.partition()?;
    Some(Denial::new(
        RefusalKind::Partitioned,
        format!("{partition}. A change now would not reach every node: end the partition first"),
    ))
}
