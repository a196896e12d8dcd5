//! Refuses to change the topology of a partitioned cluster.
//!
//! A change would reach only one side. And a repair would mistake what one side has removed for
//! damage on that side.

use unrouted_core::Snapshot;

use super::refusal::{Denial, RefusalKind};
use crate::journal::action::Action;

pub(super) fn denial(action: Action, snapshot: &Snapshot) -> Option<Denial> {
    let changes_topology = matches!(
        action,
        Action::Repair | Action::Bind | Action::Unbind | Action::DeleteExchange
    );
    if !changes_topology {
        return None;
    }
    let partition = snapshot.partition()?;
    let why =
        format!("{partition}. A change now would not reach every node: end the partition first");
    Some(Denial::new(RefusalKind::Partitioned, why))
}
