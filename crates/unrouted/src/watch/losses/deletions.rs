//! Says who deleted a queue that took messages with it, or why it went.

use std::collections::VecDeque;

use unrouted_core::changes::Change;
use unrouted_core::losses::{Loss, Reason};

/// Clients that use temporary queues can delete thousands between two reads of the counters.
const MAX_DELETIONS: usize = 20_000;
/// An older deletion is that of an earlier queue with the same name.
const MAX_AGE_MS: i64 = 20 * 60 * 1000;

/// The recent deletions of queues, oldest first.
#[derive(Default)]
pub(super) struct Deletions(VecDeque<Change>);

impl Deletions {
    pub(super) fn add(&mut self, change: &Change) {
        if change.deleted_queue().is_some() {
            self.0.push_back(change.clone());
        }
        if self.0.len() > MAX_DELETIONS {
            self.0.pop_front();
        }
    }

    pub(super) fn forget_old(&mut self, now: i64) {
        self.0
            .retain(|change| now * 1000 - change.time_ms < MAX_AGE_MS);
    }

    /// Puts the deletion into the row's message. Returns false if the row needs one and none is
    /// known.
    pub(super) fn explain(&self, loss: &mut Loss) -> bool {
        if loss.reason != Reason::QueueDeleted || loss.queue.is_none() {
            return true;
        }
        let mut deletions = self.0.iter().rev().filter(|change| {
            loss.vhost.as_ref() == Some(&change.vhost)
                && change.deleted_queue() == loss.queue.as_ref()
        });
        let Some(last) = deletions.next() else {
            return false;
        };
        // The counters do not say which of several queues with this name held the messages.
        let is_alike = |other: &Change| other.user == last.user && other.reasons == last.reasons;
        let message = if deletions.all(is_alike) {
            format!("they were not consumed before {last}")
        } else {
            format!("it was deleted with its messages, and more than once. The last time, {last}")
        };
        loss.message = message;
        true
    }
}
