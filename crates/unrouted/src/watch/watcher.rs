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
use tokio::sync::{Notify, broadcast, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tracing::{info, warn};
use unrouted_broker::gate::Gate;
use unrouted_broker::{Broker, Poll};
use unrouted_core::changes::News;
use unrouted_core::{Name, Severity, Snapshot};

use super::broker::WatchedBroker;
use super::events::Event;
use super::follower::{self, FollowSettings};
use super::losses::QueuePace;
use super::pace::{CheckTiming, Pace};
use super::recorder::{KeptHistory, Recorder};
use super::repairs::gate::RepairGate;
use super::repairs::{RepairSettings, Repairer};
use super::status::{CheckedSnapshot, WatchHandle};
use super::timed_read::TimedRead;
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
    queue_pace: QueuePace,
    /// What the watcher remembers between rounds. The mutex only lends the tracker to a blocking
    /// thread, for which the loop waits.
    tracker: Arc<Mutex<Tracker>>,
    check_requested: Arc<Notify>,
    /// `handle` holds the sender, so this never closes.
    news: broadcast::Receiver<Arc<News>>,
    handle: WatchHandle,
    /// See [`FollowSettings::gate`].
    gate: Option<Result<Gate, String>>,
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
            queue_pace: QueuePace::new(settings.interval),
            broker: settings.broker,
            clock: settings.clock,
            vhost: settings.vhost,
            criteria,
            tracker: Arc::new(Mutex::new(tracker)),
            check_requested,
            news: handle.news.subscribe(),
            handle: handle.clone(),
            gate: None,
        };
        Ok((watcher, handle))
    }

    /// Lets the watcher listen to the event exchange, if it has no node access.
    pub(crate) fn listen_through(&mut self, gate: Result<Gate, String>) {
        self.gate = Some(gate);
    }

    /// A repairer to run beside this watcher.
    pub(crate) fn repairer<G: RepairGate>(&mut self, settings: RepairSettings<G>) -> Repairer<G> {
        self.pace.be_eager();
        Repairer::new(settings, self.handle.clone())
    }

    /// Watches until `stop` ends. `announce` gets each event, and must not block.
    ///
    /// A stop interrupts a read, an analysis or a sleep at once. It waits for a write to the
    /// history that has begun, because no later run announces the events of that write. Dropping
    /// the future instead can lose them.
    pub(crate) async fn run(mut self, announce: impl Fn(&Event), stop: impl Future<Output = ()>) {
        let (told, from_follower) = mpsc::channel(1);
        let settings = FollowSettings {
            clock: self.clock.clone(),
            vhost: self.vhost.clone(),
            gate: self.gate.take(),
            status: self.handle.status.clone(),
            check_requested: Arc::clone(&self.check_requested),
            told,
        };
        let broker = self.broker.clone();
        let tracker = Arc::clone(&self.tracker);
        let subscribers = self.handle.news.clone();
        let rounds_ended = Notify::new();
        tokio::join!(
            broker.follow(settings, rounds_ended.notified()),
            follower::pass_on(from_follower, tracker, subscribers, &announce),
            async {
                self.run_rounds(&announce, stop).await;
                rounds_ended.notify_one();
            },
        );
    }

    async fn run_rounds(&mut self, announce: impl Fn(&Event), stop: impl Future<Output = ()>) {
        let mut stop = pin!(stop);
        loop {
            if self.pace.poll_is_due() {
                let Some(counters) = unless_stopped(&mut stop, self.poll()).await else {
                    return;
                };
                for event in self.record_poll(counters).await {
                    announce(&event);
                }
                self.queue_pace.after_poll();
            }
            // Only the first read comes before the check, so that whatever is lost after the first
            // check counts as new. Later reads must not delay a repair.
            if self.queue_pace.is_first() && self.count_queues(&announce, &mut stop).await.is_none()
            {
                return;
            }
            if self.pace.check_is_due() {
                let Some(attempt) = unless_stopped(&mut stop, self.check()).await else {
                    return;
                };
                for event in self.record_check(attempt).await {
                    announce(&event);
                }
            }
            if self.count_queues(&announce, &mut stop).await.is_none() {
                return;
            }
            let fresh_until = self.pace.overdue_at();
            self.with_tracker(move |tracker| tracker.end_round(fresh_until))
                .await;
            let Some(()) = unless_stopped(&mut stop, self.wait_for_next_round()).await else {
                return;
            };
        }
    }

    async fn wait_for_next_round(&mut self) {
        loop {
            let next_round = self.queue_pace.next_read_or(self.pace.next_round());
            tokio::select! {
                // All news comes first, so that one check serves it all.
                biased;
                news = self.news.recv() => self.pace.after_news(news.as_deref().ok()),
                () = self.check_requested.notified() => return self.pace.check_now(),
                () = tokio::time::sleep_until(next_round) => return,
            }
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
            self.queue_pace.read_now();
        }
        changes.events
    }

    /// Reads and records the queues' counters, if that is due. Returns `None` after a stop.
    async fn count_queues(
        &mut self,
        announce: impl Fn(&Event),
        stop: impl Future<Output = ()>,
    ) -> Option<()> {
        if !self.queue_pace.is_due() {
            return Some(());
        }
        let closer_look = self
            .with_tracker(|tracker| tracker.books().closer_look())
            .await;
        let began = Instant::now();
        let read = unless_stopped(stop, self.broker.read_queue_counters(&closer_look)).await?;
        let cost = if read.is_ok() {
            began.elapsed()
        } else {
            Duration::ZERO
        };
        let counted = self
            .with_tracker(|tracker| tracker.add_queue_counters(read))
            .await;
        self.queue_pace.after_read(cost, &counted);
        if counted.wants_check
            && !self.pace.check_is_due()
            && self.queue_pace.allows_extra_check(self.pace.interval())
        {
            self.pace.check_now();
        }
        for event in &counted.events {
            announce(event);
        }
        Some(())
    }

    /// Reads and analyses the broker, and schedules the next check.
    async fn check(&mut self) -> CheckAttempt {
        let began = Instant::now();
        let TimedRead { snapshot, cost } = TimedRead::of(&self.broker, self.vhost.as_ref()).await;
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

    /// Looks for findings in the snapshot. A panic in the analysis fails only this check.
    async fn analyse(&self, snapshot: Snapshot) -> Result<Arc<CheckedSnapshot>, String> {
        let snapshot = self
            .with_tracker(|tracker| tracker.with_recent_traffic(snapshot))
            .await;
        let criteria = Arc::clone(&self.criteria);
        let clock = self.clock.clone();
        let losses = self.with_tracker(Tracker::recent_losses).await;
        let analysis = spawn_blocking(move || {
            let mut checked = CheckedSnapshot::with_clock(snapshot, &criteria, &clock);
            losses.add_to(&mut checked.report);
            checked
        });
        match analysis.await {
            Ok(checked) => Ok(Arc::new(checked)),
            Err(error) => Err(format!(
                "unrouted failed to analyse the broker: {error}. This is a bug in unrouted. \
                 Please report it with this message"
            )),
        }
    }

    async fn with_tracker<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tracker) -> T + Send + 'static,
    ) -> T {
        with_tracker(&self.tracker, work).await
    }
}

/// Runs `work` on a blocking thread, and waits for its result.
pub(super) async fn with_tracker<T: Send + 'static>(
    tracker: &Arc<Mutex<Tracker>>,
    work: impl FnOnce(&mut Tracker) -> T + Send + 'static,
) -> T {
    let tracker = Arc::clone(tracker);
    match spawn_blocking(move || work(&mut lock(&tracker))).await {
        Ok(result) => result,
        // The task is never cancelled while this future lives, so it has panicked.
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}

/// Returns `None` if `stop` ends before `work` does. After a stop, `work` does not even begin.
pub(super) async fn unless_stopped<T>(
    stop: impl Future<Output = ()>,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        () = stop => None,
        result = work => Some(result),
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
