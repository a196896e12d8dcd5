//! Measures for how long a read keeps the broker busy, which sets the pace of the checks.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;
use unrouted_broker::Stage;
use unrouted_core::{Name, Snapshot};

use super::broker::WatchedBroker;
use super::watcher::lock;

/// One attempt to read a snapshot.
pub(super) struct TimedRead {
    pub(super) snapshot: Result<Snapshot, String>,
    /// For how long the read kept the broker busy.
    pub(super) cost: Duration,
}

impl TimedRead {
    /// Reads a snapshot, and measures its cost: the time until the broker's work is done. The cost
    /// leaves out the *second look*, which waits and then asks again about possible faults.
    ///
    /// There are two timers, because the end of the work shows differently for each way of reading.
    /// Node access reports `RoutingTables` after each page, so its last report marks the end. The
    /// API reports `Vhosts` before each vhost, so its last report comes too early. There the end is
    /// the first `SecondLook`, which is reported before any waiting.
    pub(super) async fn of(broker: &impl WatchedBroker, vhost: Option<&Name>) -> Self {
        let began = Instant::now();
        // Each page or vhost overwrites this timer. Its value is used only with node access.
        let until_last_report = Mutex::new(None);
        // The timer for the API. It is set once, and only if something needs a second look.
        let until_second_look = Mutex::new(None);
        let on_progress = |stage| {
            if stage == Stage::SecondLook {
                lock(&until_second_look).get_or_insert(began.elapsed());
            }
            if matches!(stage, Stage::Vhosts | Stage::RoutingTables) {
                *lock(&until_last_report) = Some(began.elapsed());
            }
        };
        let snapshot = broker.read_snapshot(vhost, &on_progress).await;
        let cost = match *lock(&until_last_report) {
            // Node access, and at least one page has arrived.
            Some(until_last_report) if broker.has_node_access() => until_last_report,
            // A read through the API, or one with node access that failed before its first page. If
            // there was no second look, the whole read counts.
            _ => lock(&until_second_look).unwrap_or_else(|| began.elapsed()),
        };
        Self { snapshot, cost }
    }
}
