//! The loop that polls and checks the broker.
//!
//! A *poll* reads only the message counters, which is cheap. A *check* reads a snapshot of the
//! broker and looks for findings in it. A *round* is one pass of the loop: a poll if one is due,
//! and then a check if one is due.
//!
//! The loop itself only waits, for the broker and for the next round. Analysis and writes to the
//! history run on tokio's blocking threads, so they do not delay other tasks of the runtime.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tracing::{info, warn};
use unrouted_broker::{Broker, Poll, Stage};
use unrouted_core::{Name, Severity, Snapshot};

use super::broker::WatchedBroker;
use super::events::Event;
use super::pace::{CheckTiming, Pace};
use super::recorder::{KeptHistory, Recorder};
use super::status::{CheckedSnapshot, WatchHandle};
use super::tracker::{CheckAttempt, Tracker};
use crate::checking::Criteria;
use crate::clock::Clock;

/// What a watcher watches, and how.
pub(crate) struct WatchSettings<B> {
    pub(super) broker: B,
    pub(super) clock: Clock,
    /// The only vhost to watch. `None` watches all of them.
    pub(super) vhost: Option<Name>,
    pub(super) criteria: Criteria,
    /// The time between checks. `None` lets the watcher choose it.
    pub(super) interval: Option<Duration>,
    /// How many pairs of node and exchange get a drop count of their own.
    pub(super) max_series: usize,
    pub(super) history: Option<KeptHistory>,
}

pub(crate) struct Watcher<B = Broker> {
    broker: B,
    clock: Clock,
    vhost: Option<Name>,
    criteria: Arc<Criteria>,
    /// Decides when the next poll and the next check are due.
    pace: Pace,
    /// What the watcher remembers between rounds. The mutex only lends the tracker to a blocking
    /// thread, for which the loop waits.
    tracker: Arc<Mutex<Tracker>>,
    check_requested: Arc<Notify>,
}

/// One attempt to read a snapshot.
struct TimedRead {
    snapshot: Result<Snapshot, String>,
    /// For how long the read kept the broker busy.
    cost: Duration,
}

impl<B: WatchedBroker> Watcher<B> {
    /// Loads the counts and open findings that the history holds. The broker is not contacted yet.
    pub(crate) fn new(settings: WatchSettings<B>) -> Result<(Self, WatchHandle)> {
        let criteria = Arc::new(settings.criteria);
        let tracker = Tracker::load(
            Recorder::new(settings.history),
            settings.clock.clone(),
            settings.vhost.clone(),
            Arc::clone(&criteria),
            settings.max_series,
        )?;
        let check_requested = Arc::new(Notify::new());
        let handle = WatchHandle::new(tracker.subscribe(), Arc::clone(&check_requested));
        let watcher = Self {
            pace: Pace::new(settings.interval, &settings.broker),
            broker: settings.broker,
            clock: settings.clock,
            vhost: settings.vhost,
            criteria,
            tracker: Arc::new(Mutex::new(tracker)),
            check_requested,
        };
        Ok((watcher, handle))
    }

    /// Watches until `stop` ends. `announce` gets each event, and must not block.
    ///
    /// A stop interrupts a read, an analysis or a sleep at once. It waits for a write to the
    /// history that has begun, because no later run announces the events of that write. Dropping
    /// the future instead can lose them.
    pub(crate) async fn run(mut self, announce: impl Fn(&Event), stop: impl Future<Output = ()>) {
        let mut stop = pin!(stop);
        loop {
            if self.pace.poll_is_due() {
                let Some(counters) = unless_stopped(&mut stop, self.poll()).await else {
                    return;
                };
                for event in self.record_poll(counters).await {
                    announce(&event);
                }
            }
            if self.pace.check_is_due() {
                let Some(attempt) = unless_stopped(&mut stop, self.check()).await else {
                    return;
                };
                for event in self.record_check(attempt).await {
                    announce(&event);
                }
            }
            lock(&self.tracker).end_round(self.pace.overdue_at());
            let Some(()) = unless_stopped(&mut stop, self.wait_for_next_round()).await else {
                return;
            };
        }
    }

    async fn wait_for_next_round(&mut self) {
        tokio::select! {
            () = tokio::time::sleep_until(self.pace.next_round()) => {}
            () = self.check_requested.notified() => self.pace.check_now(),
        }
    }

    /// Reads the counters, and schedules the next poll.
    async fn poll(&mut self) -> Result<Poll, String> {
        let began = Instant::now();
        let counters = self.broker.read_counters().await;
        match &counters {
            Ok(_) => self.pace.after_poll(began.elapsed()),
            Err(cause) => {
                warn!(%cause, "cannot read the counters");
                self.pace.after_poll(Duration::ZERO);
            }
        }
        counters
    }

    /// Writes a poll to the history and the status, and returns the events to announce.
    async fn record_poll(&mut self, counters: Result<Poll, String>) -> Vec<Event> {
        let changes = self
            .with_tracker(|tracker| tracker.add_poll(counters))
            .await;
        if changes.cluster_changed {
            self.pace.after_cluster_change();
        }
        changes.events
    }

    /// Reads and analyses the broker, and schedules the next check.
    async fn check(&mut self) -> CheckAttempt {
        let began = Instant::now();
        let TimedRead { snapshot, cost } = self.read_snapshot().await;
        let result = match snapshot {
            Ok(snapshot) => self.analyse(snapshot).await,
            Err(cause) => Err(cause),
        };
        let duration = began.elapsed();
        match &result {
            Ok(checked) => {
                let report = &checked.report;
                info!(
                    ?duration,
                    findings = report.findings.len(),
                    errors = report.count(Severity::Error),
                    gaps = report.gaps.len(),
                    "checked the broker"
                );
                self.pace.after_check(CheckTiming { cost, duration });
            }
            Err(cause) => {
                warn!(?duration, %cause, "cannot check the broker");
                self.pace.after_failed_check();
            }
        }
        CheckAttempt {
            began,
            result,
            interval: self.pace.interval(),
            fresh_until: self.pace.overdue_at(),
        }
    }

    /// Writes a check to the history and the status, and returns the events to announce.
    async fn record_check(&self, attempt: CheckAttempt) -> Vec<Event> {
        self.with_tracker(|tracker| tracker.add_check(attempt))
            .await
    }

    /// Reads a snapshot, and measures its cost: the time until the broker's work is done. The cost
    /// leaves out the *second look*, which waits and then asks again about possible faults.
    ///
    /// There are two timers, because the end of the work shows differently for each way of reading.
    /// Node access reports `RoutingTables` after each page, so its last report marks the end. The
    /// API reports `Vhosts` before each vhost, so its last report comes too early. There the end is
    /// the first `SecondLook`, which is reported before any waiting.
    async fn read_snapshot(&self) -> TimedRead {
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
        let vhost = self.vhost.as_ref();
        let snapshot = self.broker.read_snapshot(vhost, &on_progress).await;
        let cost = match *lock(&until_last_report) {
            // Node access, and at least one page has arrived.
            Some(until_last_report) if self.broker.has_node_access() => until_last_report,
            // A read through the API, or one with node access that failed before its first page. If
            // there was no second look, the whole read counts.
            _ => lock(&until_second_look).unwrap_or_else(|| began.elapsed()),
        };
        TimedRead { snapshot, cost }
    }

    /// Looks for findings in the snapshot. A panic in the analysis fails only this check.
    async fn analyse(&self, snapshot: Snapshot) -> Result<Arc<CheckedSnapshot>, String> {
        let snapshot = self
            .with_tracker(|tracker| tracker.with_recent_traffic(snapshot))
            .await;
        let criteria = Arc::clone(&self.criteria);
        let clock = self.clock.clone();
        let analysis =
            spawn_blocking(move || CheckedSnapshot::with_clock(snapshot, &criteria, &clock));
        match analysis.await {
            Ok(checked) => Ok(Arc::new(checked)),
            Err(error) => Err(format!(
                "unrouted failed to analyse the broker: {error}. This is a bug in unrouted. \
                 Please report it with this message"
            )),
        }
    }

    /// Runs `work` on a blocking thread, and waits for its result.
    async fn with_tracker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tracker) -> T + Send + 'static,
    ) -> T {
        let tracker = Arc::clone(&self.tracker);
        match spawn_blocking(move || work(&mut lock(&tracker))).await {
            Ok(result) => result,
            // The task is never cancelled while this future lives, so it has panicked.
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}

/// Returns `None` if `stop` ends before `work` does. After a stop, `work` does not even begin.
async fn unless_stopped<T>(
    stop: impl Future<Output = ()>,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        () = stop => None,
        result = work => Some(result),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
