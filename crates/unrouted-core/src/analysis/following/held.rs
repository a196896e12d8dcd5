//! Holds changes back for a moment, to put those of all nodes in order and to see what follows.
//!
//! The broker removes a queue's bindings in its own name, and only then says who deleted the queue.
//! It deletes a vhost's permissions, then its queues, and only then says that the vhost has gone.

use std::collections::{BTreeMap, BTreeSet};

use super::clock::TOLERANCE_MS;
use crate::model::changes::{Action, Change, Object, Reason};
use crate::model::name::Name;

/// Further changes are dropped while this many wait.
const MAX_HELD: usize = 100_000;
/// How long a queue's deletion waits for that of its vhost.
const VHOST_DELETION_MS: i64 = 10_000;
/// A queue's deletion is told at most this long after the removal of its bindings.
const QUEUE_DELETION_MS: i64 = 1000;

/// A user has cleared a permission in a vhost, and may be deleting that vhost.
struct Clearing {
    user: Option<Name>,
    time_ms: i64,
    vhost_deleted_ms: Option<i64>,
}

#[derive(Default)]
pub(super) struct Held {
    changes: Vec<Change>,
    clearings: BTreeMap<Name, Clearing>,
    /// The node, vhost and name of each operator policy that was just set. The broker tells of it
    /// a second time, as if it were a regular policy.
    operator_policies: BTreeSet<(Option<Name>, Name, Name)>,
}

impl Held {
    /// Returns false if there is no room for the change.
    pub(super) fn add(&mut self, change: Change) -> bool {
        let key = || {
            (
                change.node.clone(),
                change.vhost.clone(),
                change.name().clone(),
            )
        };
        match (&change.object, change.action) {
            (Object::OperatorPolicy { .. }, Action::Declared) => {
                self.operator_policies.insert(key());
            }
            (Object::Policy { .. }, Action::Declared) if self.operator_policies.remove(&key()) => {
                return true;
            }
            (Object::Vhost, Action::Deleted) => {
                if let Some(clearing) = self.clearings.get_mut(&change.vhost) {
                    clearing.vhost_deleted_ms = Some(change.time_ms);
                }
            }
            _ => {}
        }
        if self.changes.len() >= MAX_HELD {
            return false;
        }
        self.changes.push(change);
        true
    }

    pub(super) fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// After missed events, the second event of an operator policy may never come.
    pub(super) fn expect_nothing_from(&mut self, node: &Name) {
        self.operator_policies
            .retain(|(sender, ..)| sender.as_ref().is_some_and(|sender| sender != node));
    }

    pub(super) fn permission_cleared(&mut self, vhost: Name, user: Option<Name>, time_ms: i64) {
        let clearing = Clearing {
            user,
            time_ms,
            vhost_deleted_ms: None,
        };
        self.clearings.insert(vhost, clearing);
    }

    /// Takes the changes up to `until_ms`, oldest first. It returns an earlier time with them if
    /// some must wait longer.
    pub(super) fn release(&mut self, mut until_ms: i64) -> (Vec<Change>, i64) {
        self.changes.sort_by_key(|change| change.time_ms);
        let reached_ms = until_ms;
        let awaits_vhost = |change: &&Change| {
            self.clearing_before(change).is_some_and(|clearing| {
                clearing.vhost_deleted_ms.is_none()
                    && reached_ms < clearing.time_ms.saturating_add(VHOST_DELETION_MS)
            })
        };
        if let Some(waiting) = self.changes.iter().find(awaits_vhost) {
            until_ms = until_ms.min(waiting.time_ms.saturating_sub(1));
        }
        self.attribute_bindings();
        let count = self.changes.partition_point(|it| it.time_ms <= until_ms);
        let later = self.changes.split_off(count);
        let mut released = std::mem::replace(&mut self.changes, later);
        for change in &mut released {
            let clearing = self.clearing_before(change);
            let vhost_deleted_ms = clearing.and_then(|clearing| clearing.vhost_deleted_ms);
            if vhost_deleted_ms >= Some(change.time_ms.saturating_sub(TOLERANCE_MS)) {
                change.reasons = vec![Reason::VhostDeleted];
            }
        }
        self.clearings
            .retain(|_, clearing| until_ms.saturating_sub(clearing.time_ms) < VHOST_DELETION_MS);
        (released, until_ms)
    }

    /// For the deletion of a queue: the permission that the same user has just cleared.
    fn clearing_before(&self, change: &Change) -> Option<&Clearing> {
        change.deleted_queue()?;
        let clearing = self.clearings.get(&change.vhost)?;
        let is_by_same_user = change.user.is_some() && clearing.user == change.user;
        (is_by_same_user && clearing.time_ms <= change.time_ms).then_some(clearing)
    }

    /// Gives each binding that went with its queue the user who deleted that queue.
    fn attribute_bindings(&mut self) {
        let mut next_deletions = BTreeMap::new();
        for change in self.changes.iter_mut().rev() {
            if let Some(queue) = change.deleted_queue() {
                let key = (change.vhost.clone(), queue.clone());
                next_deletions.insert(key, (change.time_ms, change.user.clone()));
            } else if let Object::Binding { binding, .. } = &change.object
                && change.action == Action::Deleted
                && change.user.is_none()
                && binding.destination.is_queue()
                && let Some((time_ms, user)) =
                    next_deletions.get(&(change.vhost.clone(), binding.destination.name.clone()))
                && time_ms.saturating_sub(change.time_ms) <= QUEUE_DELETION_MS
            {
                change.user.clone_from(user);
                change.reasons = vec![Reason::QueueDeleted];
            }
        }
    }
}
