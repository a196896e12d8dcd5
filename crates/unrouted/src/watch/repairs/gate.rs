//! What the repairer needs from the gate. Tests implement it with a fake broker.
//!
//! The *gate* is the only way to write to a broker. A *job* repairs one exchange.

use jiff::Timestamp;
use unrouted_broker::gate::{Action, Gate, GateError, JobReport};
use unrouted_broker::journal::WriteOutcome;
use unrouted_core::plan::{Filter, Job, Repair};
use unrouted_core::{Name, Snapshot};

use super::counts::RepairOutcome;
use super::limits::PastRepair;
use crate::clock;
use crate::error_advice::with_library_advice;

/// A job that was run.
pub(crate) struct Attempt {
    pub(crate) job: Job,
    /// The step that failed and why, as words that can follow "could not".
    pub(crate) failure: Option<String>,
}

/// Why a round has no result.
#[derive(PartialEq)]
pub(crate) enum Setback {
    Refused(String),
    Failed(String),
    /// The watcher was stopped, and the round did not end in time.
    Stopped,
}

impl Setback {
    pub(super) fn outcome(&self) -> RepairOutcome {
        match self {
            Self::Refused(_) => RepairOutcome::Refused,
            Self::Failed(_) | Self::Stopped => RepairOutcome::Failed,
        }
    }
}

/// An error is the message for the operator.
pub(crate) trait RepairGate {
    /// The journal's unattended jobs on this broker since that time, oldest first.
    fn past_repairs(&mut self, snapshot: &Snapshot, since: i64) -> Result<Vec<PastRepair>, String>;

    /// Why a freeze or a guard would refuse a repair now, as a clause that can follow "because".
    fn refusal(&self) -> Result<Option<String>, String>;

    /// Puts into the journal that an exchange was not repaired.
    fn record_left(&self, vhost: &Name, exchange: &Name, why: &str);

    /// What a repair would do about the snapshot. Nothing is written or recorded.
    async fn plan(&self, snapshot: &Snapshot, filter: Filter) -> Result<Repair, String>;

    /// Plans from a new read, and runs the jobs that `may_run` allows. Nothing is written before
    /// that has returned true.
    async fn repair(
        &mut self,
        vhost: Option<&Name>,
        filter: Filter,
        may_run: impl FnMut(&Job) -> bool,
    ) -> Result<Vec<Attempt>, Setback>;
}

impl RepairGate for Gate {
    fn past_repairs(&mut self, snapshot: &Snapshot, since: i64) -> Result<Vec<PastRepair>, String> {
        let entries = self
            .unattended_repairs(snapshot, clock::system_time(since))
            .map_err(|error| with_library_advice(&error))?;
        let mut past = Vec::new();
        for entry in entries {
            // An entry that cannot be dated still counts, as a recent one.
            let time = entry.time.parse().unwrap_or_else(|_| Timestamp::now());
            let has_succeeded = entry.outcome == WriteOutcome::Applied.id();
            past.push(PastRepair::new(
                time.as_second(),
                has_succeeded,
                entry.details,
            ));
        }
        Ok(past)
    }

    fn refusal(&self) -> Result<Option<String>, String> {
        self.repair_refusal()
            .map_err(|error| with_library_advice(&error))
    }

    fn record_left(&self, vhost: &Name, exchange: &Name, why: &str) {
        let act = format!("repair exchange {exchange}");
        // The result only repeats `why`, which the repairer announces itself.
        let _ = self.turn_down(Action::Repair, Some(vhost), &act, why);
    }

    async fn plan(&self, snapshot: &Snapshot, filter: Filter) -> Result<Repair, String> {
        let plan = self.plan_unattended(snapshot, filter).await;
        plan.map_err(|error| with_library_advice(&error))
    }

    async fn repair(
        &mut self,
        vhost: Option<&Name>,
        filter: Filter,
        may_run: impl FnMut(&Job) -> bool,
    ) -> Result<Vec<Attempt>, Setback> {
        match self.repair_unattended(vhost, filter, may_run).await {
            Ok(reports) => Ok(reports.into_iter().map(Attempt::from).collect()),
            Err(GateError::Failed(error)) => Err(Setback::Failed(with_library_advice(&error))),
            Err(refusal) => Err(Setback::Refused(refusal.to_string())),
        }
    }
}

impl From<JobReport> for Attempt {
    fn from(report: JobReport) -> Self {
        let failure = report.steps.iter().find_map(|step| {
            let error = step.error.as_ref()?;
            Some(format!("{} ({error})", step.step))
        });
        Self {
            job: report.job,
            failure,
        }
    }
}
