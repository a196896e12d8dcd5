//! Adds what the broker leaves out when an exchange goes: why, and on Khepri its bindings.

use super::known::Known;
use crate::model::changes::{Action, Change, Object, Reason};

/// Mnesia tells of them right after the exchange, so they are among this many later changes.
const LOOKAHEAD: usize = 1000;
const LOOKAHEAD_MS: i64 = 200;
/// The exchange's deletion implies any further ones.
const MAX_REMOVALS: usize = 20_000;

/// Why an exchange went, or that a binding went with its exchange. `change` is a deletion.
pub(super) fn reasons(change: &Change, known: &Known, since_ms: i64) -> Vec<Reason> {
    match &change.object {
        Object::Exchange { name, .. } => {
            let is_auto_delete = known.is_auto_delete(&change.vhost, name, since_ms);
            match (is_auto_delete, &change.user) {
                // The event is the same if the user has only removed the last binding.
                (Some(true), Some(_)) => vec![Reason::Deleted, Reason::Unbound],
                (Some(true), None) => vec![Reason::Unbound],
                (Some(false), Some(_)) => vec![Reason::Deleted],
                _ => Vec::new(),
            }
        }
        Object::Binding { source, .. } => {
            let deleted_ms = known.exchange_deleted_ms(&change.vhost, source);
            let went_with_it = deleted_ms >= Some(change.time_ms.saturating_sub(LOOKAHEAD_MS));
            Vec::from_iter(went_with_it.then_some(Reason::ExchangeDeleted))
        }
        _ => Vec::new(),
    }
}

/// The removals that `change` has caused, and that the `later` changes do not tell of. `known` must
/// not have the change yet. Every node has been followed from `since_ms`.
pub(super) fn untold_removals<'a>(
    change: &Change,
    later: impl Iterator<Item = &'a Change>,
    known: &Known,
    since_ms: i64,
) -> Vec<Change> {
    let (Object::Exchange { name, .. }, Action::Deleted) = (&change.object, change.action) else {
        return Vec::new();
    };
    let is_told = later.take(LOOKAHEAD).any(|later| {
        matches!(&later.object, Object::Binding { source, .. } if source == name)
            && later.action == Action::Deleted
            && later.vhost == change.vhost
            && later.time_ms.saturating_sub(change.time_ms) <= LOOKAHEAD_MS
    });
    if is_told {
        return Vec::new();
    }
    let bindings = known.bindings_from(&change.vhost, name, since_ms);
    let removal = |binding| Change {
        object: Object::Binding {
            source: name.clone(),
            binding,
        },
        reasons: vec![Reason::ExchangeDeleted],
        ..change.clone()
    };
    bindings
        .into_iter()
        .take(MAX_REMOVALS)
        .map(removal)
        .collect()
}
