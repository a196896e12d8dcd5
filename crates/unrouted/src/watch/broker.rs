//! What the watcher needs from a broker. Tests implement it with a fake broker.
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings.

use unrouted_broker::{Broker, Poll, Progress, Stage};
use unrouted_core::losses::{CloserLook, QueueCounters};
use unrouted_core::{Name, Snapshot};

use super::follower::{FollowSettings, live};
use crate::error_advice::with_library_advice;

/// An error is the message for the operator. The watcher treats all failures alike.
pub(crate) trait WatchedBroker: Clone {
    /// Whether a snapshot is read from the nodes, and not from the management API.
    fn has_node_access(&self) -> bool;

    /// Whether reading the counters costs the broker about as much as reading a snapshot.
    fn polls_are_expensive(&self) -> bool;

    async fn read_counters(&self) -> Result<Poll, String>;

    async fn read_queue_counters(&self, closer_look: &CloserLook) -> Result<QueueCounters, String>;

    /// Calls `on_progress` with `RoutingTables` after each page from a node, with `Vhosts` before
    /// each vhost that the API lists, and with `SecondLook` before it asks again about a fault.
    async fn read_snapshot(
        &self,
        vhost: Option<&Name>,
        on_progress: &(dyn Fn(Stage) + Sync),
    ) -> Result<Snapshot, String>;

    /// Tells of the broker's changes until `stop` ends, and then of those that it still holds.
    async fn follow(&self, settings: FollowSettings, stop: impl Future<Output = ()>);
}

impl WatchedBroker for Broker {
    fn has_node_access(&self) -> bool {
        self.node.is_some()
    }

    fn polls_are_expensive(&self) -> bool {
        self.counts_through_ctl()
    }

    async fn read_counters(&self) -> Result<Poll, String> {
        let counters = self.counters().await;
        counters.map_err(|error| with_library_advice(&error))
    }

    async fn read_queue_counters(&self, closer_look: &CloserLook) -> Result<QueueCounters, String> {
        let counters = self.queue_counters(closer_look).await;
        counters.map_err(|error| with_library_advice(&error))
    }

    async fn read_snapshot(
        &self,
        vhost: Option<&Name>,
        on_progress: &(dyn Fn(Stage) + Sync),
    ) -> Result<Snapshot, String> {
        let observer = |progress: Progress| on_progress(progress.stage);
        let snapshot = self.snapshot(vhost, &observer).await;
        snapshot.map_err(|error| with_library_advice(&error))
    }

    async fn follow(&self, settings: FollowSettings, stop: impl Future<Output = ()>) {
        live::follow(self, settings, stop).await;
    }
}
