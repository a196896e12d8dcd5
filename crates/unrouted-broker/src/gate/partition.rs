//! Refuses to change the topology of a partitioned cluster.
//!
//! A change would reach only one side. And a repair would mistake what one side has removed for
//! damage on that side.

use unrouted_core::Snapshot;

use super::refusal::{RefusalKind, WriteRefusal};
use crate::journal::action::Action;

pub(super) fn refusal(action: Action, snapshot: &Snapshot) -> Option<WriteRefusal> {
    let changes_topology = matches!(
        action,
        Action::Repair
            | Action::Bind
            | Action::Unbind
            | Action::DeleteExchange
            | Action::Replay
            | Action::Catch
    );
    if !changes_topology {
        return None;
    }
    let partition = snapshot.partition()?;
    let why = format!(
        "{partition}. A change now would not reach every node: end the partition first \
                 (`unrouted check` says how)"
    );
    Some(WriteRefusal::new(RefusalKind::Partitioned, why))
}
