//! What the watcher knows at this moment, and the handle through which others read it.
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings. A *round* is one pass of the watcher's loop, with a poll, a check or both.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::sync::{Notify, broadcast, watch};
use tokio::time::Instant;
use unrouted_core::changes::News;
use unrouted_core::traffic::{Count, Gauges, Traffic, Window};
use unrouted_core::{Coverage, GapKind, Ignores, Name, Report, Snapshot};

use super::follower::SUBSCRIBER_BACKLOG;
use super::losses::LossStatus;
use super::rates::ExchangeRates;
use super::repairs::RepairCounts;
use crate::checking::Criteria;
use crate::clock::Clock;

/// Half an hour, at one poll every five seconds.
const CHART_POINTS: usize = 360;

/// A snapshot, with the report of its check.
pub(crate) struct CheckedSnapshot {
    /// When the check ended, in seconds since 1970.
    pub(crate) time: i64,
    pub(crate) snapshot: Snapshot,
    pub(crate) report: Report,
}

impl CheckedSnapshot {
    /// Checks the snapshot, which can take seconds for a large broker.
    pub(crate) fn new(snapshot: Snapshot, criteria: &Criteria) -> Self {
        Self::with_clock(snapshot, criteria, &Clock::system())
    }

    pub(super) fn with_clock(mut snapshot: Snapshot, criteria: &Criteria, clock: &Clock) -> Self {
        let report = criteria.check(&mut snapshot);
        Self {
            time: clock.now(),
            snapshot,
            report,
        }
    }

    pub(crate) fn coverage(&self) -> Coverage<'_> {
        self.report.coverage(&self.snapshot)
    }
}

/// The unroutable messages per second between two polls.
#[derive(Clone)]
pub(crate) struct ChartPoint {
    pub(crate) time: i64,
    /// The time since the poll before.
    pub(crate) seconds: f64,
    /// The rate of all that is watched.
    pub(crate) cluster: f64,
    /// The rate of each vhost, without the drops whose exchange is not known.
    pub(crate) by_vhost: BTreeMap<Name, f64>,
}

impl ChartPoint {
    /// `None` if the poll measured no time, because it failed or was the first.
    pub(super) fn of(time: i64, window: &Window) -> Option<Self> {
        let seconds = window.traffic.seconds.unwrap_or_default();
        if seconds <= 0.0 {
            return None;
        }
        let mut by_vhost = BTreeMap::new();
        for ((vhost, _), flow) in &window.traffic.flows {
            let lost = flow.drops.total();
            if lost > 0 {
                *by_vhost.entry(vhost.clone()).or_default() += lost as f64 / seconds;
            }
        }
        Some(Self {
            time,
            seconds,
            // `recent` is the number of dropped and returned messages, with or without an exchange.
            cluster: window.recent as f64 / seconds,
            by_vhost,
        })
    }
}

/// What the metrics group findings by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FindingLabels {
    pub(super) rule: String,
    pub(super) severity: String,
    pub(super) vhost: String,
    pub(super) exchange: String,
}

/// How many open findings have these labels.
pub(super) struct FindingCount {
    pub(super) labels: FindingLabels,
    pub(super) open: i64,
}

/// The results of the watcher's last check and last poll. It is cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct WatchStatus {
    /// The last successful check, however old. See [`Self::current`].
    pub(crate) checked: Option<Arc<CheckedSnapshot>>,
    /// Why the last check failed, if it did.
    pub(crate) failure: Option<String>,
    /// When the last check began.
    pub(super) last_attempt: Option<Instant>,
    /// How many checks have been tried.
    pub(crate) attempts: u64,
    /// A deadline that every round moves on. If it passes, the broker has stopped answering.
    pub(super) fresh_until: Option<Instant>,
    pub(super) open_findings: Arc<[FindingCount]>,
    /// The links and queues at the last check. Empty if that check failed.
    pub(super) gauges: Arc<Gauges>,
    /// What the user ignores. Its series get a label that says so.
    pub(super) ignores: Arc<Ignores>,
    pub(super) losses: LossStatus,
    /// The drops since counting began.
    pub(crate) counts: Arc<[Count]>,
    /// Whether the last poll read any counters.
    pub(crate) is_counting: bool,
    /// Whether any node counts its drops by exchange.
    pub(crate) counts_by_exchange: bool,
    /// The traffic of the last few polls.
    pub(crate) rates: Arc<Traffic>,
    /// Averages of up to a minute. `None` until enough has been counted.
    pub(crate) exchange_rates: Option<Arc<ExchangeRates>>,
    /// Whether a node counts by channel, so that its counts by exchange miss closed channels.
    pub(crate) counts_by_channel: bool,
    /// Whether the last poll missed a node's counters.
    pub(crate) has_uncounted_node: bool,
    /// The unroutable rate at each recent poll, oldest first.
    pub(crate) chart: Arc<VecDeque<ChartPoint>>,
    /// Sentences that say which drops are not counted, and why.
    pub(crate) notes: Vec<String>,
    /// Why the history cannot be written, if it cannot.
    pub(crate) history_failure: Option<String>,
    pub(super) repair_counts: Arc<RepairCounts>,
}

impl WatchStatus {
    /// The status of a source that was checked once, such as a file.
    pub(crate) fn of(checked: CheckedSnapshot) -> Self {
        Self {
            checked: Some(Arc::new(checked)),
            ..Self::default()
        }
    }

    /// The last check, or the reason why it may not describe the broker as it is now.
    pub(crate) fn current(&self) -> Result<&CheckedSnapshot, &str> {
        if let Some(failure) = &self.failure {
            return Err(failure);
        }
        let Some(checked) = &self.checked else {
            return Err("the first check has not ended yet");
        };
        if self.is_overdue() {
            return Err(
                "the broker has stopped answering, or answers much more slowly than before. Check \
                 that it is running and can be reached",
            );
        }
        Ok(checked)
    }

    /// Whether a node has fallen silent, which the last read of the counters may be too old to show.
    pub(super) fn has_silent_node(&self) -> bool {
        let mut gaps = self.checked.iter().flat_map(|it| &it.report.gaps);
        self.is_overdue() || gaps.any(|gap| gap.kind == GapKind::UnreadNode)
    }

    /// Whether the watcher still waits for a read that should have ended.
    fn is_overdue(&self) -> bool {
        self.fresh_until.is_some_and(|until| until < Instant::now())
    }

    pub(super) fn add_to_chart(&mut self, point: ChartPoint) {
        let chart = Arc::make_mut(&mut self.chart);
        chart.push_back(point);
        if chart.len() > CHART_POINTS {
            chart.pop_front();
        }
    }
}

/// Reads a watcher's status, and can ask it for a check.
#[derive(Clone)]
pub(crate) struct WatchHandle {
    pub(crate) status: watch::Receiver<WatchStatus>,
    check_requested: Arc<Notify>,
    /// The broker's changes, each batch after it has been recorded.
    pub(super) news: broadcast::Sender<Arc<News>>,
}

impl WatchHandle {
    pub(super) fn new(status: watch::Receiver<WatchStatus>, check_requested: Arc<Notify>) -> Self {
        Self {
            status,
            check_requested,
            news: broadcast::Sender::new(SUBSCRIBER_BACKLOG),
        }
    }

    /// A handle without a watcher, for a source that never changes.
    pub(crate) fn fixed(status: WatchStatus) -> Self {
        let (_, receiver) = watch::channel(status);
        Self::new(receiver, Arc::default())
    }

    pub(crate) fn latest_status(&self) -> WatchStatus {
        self.status.borrow().clone()
    }

    pub(crate) fn request_check(&self) {
        self.check_requested.notify_one();
    }

    /// Asks for a check, and waits for the end of one that began after this call.
    pub(crate) async fn refresh(&self) {
        let asked = Instant::now();
        self.request_check();
        let is_new = |status: &WatchStatus| status.last_attempt >= Some(asked);
        // An error means that there is no watcher, so there is nothing to wait for.
        let _ = self.status.clone().wait_for(is_new).await;
    }
}
