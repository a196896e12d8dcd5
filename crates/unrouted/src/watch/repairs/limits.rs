//! The budget and the back-off: how much the repairer may do now, given what it has done.
//!
//! Both are worked out from the journal, which has each job before it begins. So they hold across
//! a crash, and for all watchers that share the journal. Times are seconds since 1970.
//!
//! A *job* repairs one exchange, through a *bridge*: a temporary exchange that carries the messages
//! meanwhile. A *resumed* job finishes the work of one that left its bridge.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use unrouted_core::plan::{Filter, Job};
use unrouted_core::{Destination, DestinationKind, Name};

/// For how long a repair counts for the back-off.
pub(super) const REMEMBERED_SECONDS: i64 = 24 * 3600;
const HOUR: i64 = 3600;
/// The wait after a binding's first repair, and after the first attempt that did not succeed. Each
/// further one makes the wait four times as long.
const WAIT_AFTER_REPAIR: i64 = 60;
const WAIT_AFTER_FAILURE: i64 = 5;
const LONGEST_WAIT: i64 = 4 * HOUR;
/// A bridge that the journal does not know is another watcher's, which gets this long to finish.
const WAIT_FOR_OTHER_WATCHER: i64 = 30;

/// The key and the destination of a binding, named as in findings and in the journal.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct BindingEnds {
    pub(super) routing_key: Name,
    pub(super) destination: Name,
    pub(super) destination_type: DestinationKind,
}

impl BindingEnds {
    pub(super) fn to_destination(&self) -> Destination {
        match self.destination_type {
            DestinationKind::Queue => Destination::queue(self.destination.clone()),
            _ => Destination::exchange(self.destination.clone()),
        }
    }
}

/// A binding without its arguments. Bindings that differ only in those are repaired together.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BindingName {
    pub(super) vhost: Name,
    pub(super) exchange: Name,
    pub(super) ends: BindingEnds,
}

/// A job in the journal.
#[derive(Clone)]
pub(crate) struct PastRepair {
    time: i64,
    has_succeeded: bool,
    job: RecordedJob,
}

/// The fields of a [`Job`] that the limits need.
#[derive(Clone, Default, Deserialize)]
struct RecordedJob {
    vhost: Name,
    exchange: Name,
    bridge: Name,
    resumed: bool,
    rebind: Vec<RecordedChange>,
}

#[derive(Clone, Deserialize)]
struct RecordedChange {
    #[serde(flatten)]
    ends: BindingEnds,
    why: String,
}

impl PastRepair {
    /// `details` is a [`Job`] as JSON. If it cannot be read, it still counts against the budget.
    pub(crate) fn new(time: i64, has_succeeded: bool, details: serde_json::Value) -> Self {
        Self {
            time,
            has_succeeded,
            job: serde_json::from_value(details).unwrap_or_default(),
        }
    }
}

/// The recent jobs for one binding, or through one bridge.
#[derive(Clone, Copy, Default)]
pub(super) struct Tries {
    pub(super) repairs: u32,
    /// The jobs since the last repair. They failed, were killed, or are still running.
    pub(super) failures: u32,
    /// When the last job began.
    pub(super) last: i64,
}

impl Tries {
    fn add(&mut self, past: &PastRepair) {
        self.last = past.time;
        if past.has_succeeded {
            self.repairs += 1;
            self.failures = 0;
        } else {
            self.failures += 1;
        }
    }

    /// When the next job may begin.
    pub(super) fn next(&self) -> i64 {
        let grown = |first: i64, times: u32| first.saturating_mul(4_i64.saturating_pow(times - 1));
        let wait = match (self.failures, self.repairs) {
            (0, 0) => 0,
            (0, repairs) => grown(WAIT_AFTER_REPAIR, repairs),
            (failures, _) => grown(WAIT_AFTER_FAILURE, failures),
        };
        self.last + wait.min(LONGEST_WAIT)
    }
}

/// Why a job may not run now.
pub(super) enum Hold {
    Budget {
        jobs_an_hour: usize,
        until: i64,
    },
    /// The job would take over a bridge whose own job may still be running, or has just failed.
    Bridge {
        until: i64,
    },
}

/// What may be done at one moment.
#[derive(Clone)]
pub(super) struct Limits {
    pub(super) now: i64,
    budget: usize,
    /// When the new jobs of the last hour began, oldest first.
    spent: Vec<i64>,
    bindings: BTreeMap<BindingName, Tries>,
    /// When each bridge may be taken over.
    bridges: BTreeMap<Name, i64>,
}

impl Limits {
    /// `bridges_seen` says when the watcher first saw each bridge that exists.
    pub(super) fn new(
        now: i64,
        budget: usize,
        past: &[PastRepair],
        bridges_seen: &BTreeMap<Name, i64>,
    ) -> Self {
        let mut spent = Vec::new();
        let mut bindings = BTreeMap::<BindingName, Tries>::new();
        let mut tries_by_bridge = BTreeMap::<&Name, Tries>::new();
        for repair in past {
            let job = &repair.job;
            if !job.resumed && now - repair.time < HOUR {
                spent.push(repair.time);
            }
            tries_by_bridge.entry(&job.bridge).or_default().add(repair);
            // A neighbour was healthy, so its first death is still to come.
            for change in job.rebind.iter().filter(|change| change.why != "neighbour") {
                let name = BindingName {
                    vhost: job.vhost.clone(),
                    exchange: job.exchange.clone(),
                    ends: change.ends.clone(),
                };
                bindings.entry(name).or_default().add(repair);
            }
        }
        bindings.retain(|_, tries| tries.next() > now);

        let mut bridges = BTreeMap::new();
        for (bridge, first_seen) in bridges_seen {
            let free_at = match tries_by_bridge.get(bridge) {
                Some(tries) => tries.next(),
                None => first_seen + WAIT_FOR_OTHER_WATCHER,
            };
            bridges.insert(bridge.clone(), free_at);
        }
        Self {
            now,
            budget,
            spent,
            bindings,
            bridges,
        }
    }

    /// The filter that leaves out each binding from which the repairer backs off.
    pub(super) fn filter(&self) -> Filter {
        let mut filter = Filter::unattended();
        for name in self.bindings.keys().cloned() {
            let destination = name.ends.to_destination();
            filter.postpone(
                name.vhost,
                name.exchange,
                name.ends.routing_key,
                destination,
            );
        }
        filter
    }

    /// The binding's recent jobs, if the repairer backs off from it.
    pub(super) fn back_off(&self, binding: &BindingName) -> Option<Tries> {
        self.bindings.get(binding).copied()
    }

    /// Allows the job, and takes it from the budget. To finish an earlier job costs nothing, so
    /// that no bridge stays for want of budget.
    pub(super) fn take(&mut self, job: &Job) -> Result<(), Hold> {
        if job.resumed {
            let free_at = self.bridges.get(&job.bridge).copied();
            let until = free_at.unwrap_or(self.now + WAIT_FOR_OTHER_WATCHER);
            if until > self.now {
                return Err(Hold::Bridge { until });
            }
            return Ok(());
        }
        // An earlier run may have had a larger budget, so more than this one can be spent.
        if let Some(excess) = self.spent.len().checked_sub(self.budget) {
            return Err(Hold::Budget {
                jobs_an_hour: self.budget,
                until: self.spent.get(excess).unwrap_or(&self.now) + HOUR,
            });
        }
        self.spent.push(self.now);
        Ok(())
    }
}
