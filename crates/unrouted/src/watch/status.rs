//! What the watcher knows at this moment. Cheap to clone.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use unrouted_core::traffic::{Count, Traffic};
use unrouted_core::{Coverage, Name, Report, Snapshot};

use crate::checking::Criteria;
use crate::clock;

/// A check that ran to its end.
pub(crate) struct Examined {
    pub(crate) time: i64,
    pub(crate) snapshot: Snapshot,
    pub(crate) report: Report,
}

impl Examined {
    pub(crate) fn new(mut snapshot: Snapshot, criteria: &Criteria) -> Self {
        Self {
            report: criteria.check(&mut snapshot),
            snapshot,
            time: clock::now(),
        }
    }

    pub(crate) fn coverage(&self) -> Coverage<'_> {
        self.report.coverage(&self.snapshot)
    }
}

/// Unroutable messages a second, over one poll.
#[derive(Clone)]
pub(crate) struct Point {
    pub(crate) time: i64,
    pub(crate) cluster: f64,
    /// Only what can be tied to an exchange.
    pub(crate) by_vhost: BTreeMap<Name, f64>,
}

impl Point {
    pub(super) fn new(lost: u64, seconds: f64, traffic: &Traffic) -> Self {
        let mut by_vhost = BTreeMap::new();
        for ((vhost, _), flow) in traffic
            .flows
            .iter()
            .filter(|(_, flow)| flow.drops.total() > 0)
        {
            *by_vhost.entry(vhost.clone()).or_default() += flow.drops.total() as f64 / seconds;
        }
        Self {
            time: clock::now(),
            cluster: lost as f64 / seconds,
            by_vhost,
        }
    }
}

/// Rule, severity, vhost and exchange, and how many findings are open there.
pub(crate) type Tally = ([String; 4], u64);

#[derive(Clone, Default)]
pub(crate) struct Status {
    /// The last one, however old.
    pub(crate) examined: Option<Arc<Examined>>,
    /// Why the last attempt failed, if it did.
    pub(crate) failure: Option<String>,
    pub(super) last_attempt: Option<Instant>,
    /// How many checks have been tried.
    pub(crate) attempts: u64,
    /// If the loop has not come round again by then, the broker is stalling it.
    pub(super) fresh_until: Option<Instant>,
    pub(crate) open: Arc<[Tally]>,
    pub(crate) counts: Arc<[Count]>,
    pub(crate) is_counting: bool,
    /// Whether drops can be tied to exchanges at all.
    pub(crate) is_attributing: bool,
    pub(crate) rates: Arc<Traffic>,
    pub(crate) chart: Arc<VecDeque<Point>>,
    /// What the counts lack.
    pub(crate) notes: Vec<String>,
    pub(crate) history_failure: Option<String>,
}

impl Status {
    pub(crate) fn of(examined: Examined) -> Self {
        Self {
            examined: Some(Arc::new(examined)),
            ..Self::default()
        }
    }

    /// The last check, or why it no longer speaks for the broker.
    pub(crate) fn current(&self) -> Result<&Examined, &str> {
        match (&self.failure, &self.examined) {
            (Some(failure), _) => Err(failure),
            (None, None) => Err("the first check has not ended yet"),
            _ if self.fresh_until.is_some_and(|until| until < Instant::now()) => {
                Err("the broker has stopped answering")
            }
            (None, Some(examined)) => Ok(examined),
        }
    }
}
