//! What a repair plans to do, or has done.
//!
//! A *job* repairs one exchange. A *bridge* is a temporary exchange that carries a binding's
//! messages while a repair removes and adds that binding. A *gap* is something that could not be
//! read or decided.

use serde::Serialize;
use unrouted_core::plan::{Filter, Job, Refusal, Repair};
use unrouted_core::{Gap, Name, Snapshot};

use crate::error::{Error, ErrorKind};
use crate::gate::restore::Restored;

/// Stands for the run's id in the name of a bridge that is only planned.
pub(super) const PLACEHOLDER_RUN_ID: &str = "ID";

/// A repair's plan, or its result.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// False for a plan.
    pub applied: bool,
    /// The last read was complete, and found nothing to repair on any node.
    pub verified: bool,
    pub jobs: Vec<JobReport>,
    /// The exchanges that cannot be repaired safely.
    pub refused: Vec<Refusal>,
    /// What the last read still found to repair.
    pub remaining: Vec<Job>,
    pub gaps: Vec<Gap>,
    /// Without node access: the nodes on which probes have tested the bindings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub probed_nodes: Vec<Name>,
    /// What probes cannot show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The expected objects that are or were missing. `None` if no objects were expected.
    #[serde(flatten)]
    pub restored: Option<Restored>,
}

/// The repair of one exchange, step by step.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JobReport {
    #[serde(flatten)]
    pub job: Job,
    /// In the order of [`Job::describe`].
    pub steps: Vec<StepReport>,
}

/// One step of a job.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// What the step does, in words.
    pub step: String,
    /// The id of a [`StepOutcome`].
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// How far a step has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepOutcome {
    Planned,
    Done,
    Failed,
    /// The step was not taken, because an earlier one failed.
    Skipped,
}

impl StepOutcome {
    /// The outcome as [`StepReport::outcome`] has it.
    pub fn id(self) -> &'static str {
        match self {
            Self::Planned => "planned",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }

    pub fn from_id(id: &str) -> Option<Self> {
        let all = [Self::Planned, Self::Done, Self::Failed, Self::Skipped];
        all.into_iter().find(|outcome| outcome.id() == id)
    }
}

impl JobReport {
    /// Every step starts with `outcome`.
    pub(super) fn new(job: Job, outcome: StepOutcome) -> Self {
        let mut steps = Vec::new();
        for step in job.describe() {
            steps.push(StepReport {
                step,
                outcome: outcome.id(),
                error: None,
            });
        }
        Self { job, steps }
    }

    pub(super) fn failed_step(&self) -> Option<&StepReport> {
        self.steps.iter().find(|step| step.error.is_some())
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failed_step().is_some()
    }

    pub(super) fn set_result(&mut self, step_index: usize, result: Result<(), String>) {
        let outcome = match result {
            Ok(()) => StepOutcome::Done,
            Err(_) => StepOutcome::Failed,
        };
        let step = &mut self.steps[step_index];
        step.outcome = outcome.id();
        step.error = result.err();
    }
}

impl Repaired {
    /// What a repair would do. Nothing is written.
    pub fn planned(snapshot: &Snapshot, filter: &Filter) -> Result<Self, Error> {
        require_filtered_objects(snapshot, filter)?;
        let plan = Repair::plan(snapshot, filter, PLACEHOLDER_RUN_ID);
        let verified = finds_nothing(&plan);
        let mut jobs = Vec::new();
        for job in plan.jobs {
            jobs.push(JobReport::new(job, StepOutcome::Planned));
        }
        Ok(Self {
            applied: false,
            verified,
            jobs,
            refused: plan.refused,
            remaining: Vec::new(),
            gaps: plan.gaps,
            probed_nodes: Vec::new(),
            notes: Vec::new(),
            restored: None,
        })
    }

    /// The result for a broker whose routing tables cannot be read. `gaps` says why.
    pub fn unexamined(applied: bool, gaps: Vec<Gap>) -> Self {
        Self {
            applied,
            verified: gaps.is_empty(),
            jobs: Vec::new(),
            refused: Vec::new(),
            remaining: Vec::new(),
            gaps,
            probed_nodes: Vec::new(),
            notes: Vec::new(),
            restored: None,
        }
    }

    /// The result of `jobs`. `last_plan` was made from a read after them.
    pub(super) fn finished(jobs: Vec<JobReport>, last_plan: Repair) -> Self {
        Self {
            applied: true,
            verified: finds_nothing(&last_plan),
            jobs,
            refused: last_plan.refused,
            remaining: last_plan.jobs,
            gaps: last_plan.gaps,
            probed_nodes: Vec::new(),
            notes: Vec::new(),
            restored: None,
        }
    }

    /// Adds the result of declaring the expected objects.
    pub fn with(mut self, restored: Restored) -> Self {
        self.gaps.extend(restored.left.gaps.iter().cloned());
        self.restored = Some(restored);
        self.verified = self.gaps.is_empty() && !self.has_faults();
        self
    }

    /// Whether anything is known to be still wrong.
    pub fn has_faults(&self) -> bool {
        // In a plan, `jobs` is the work that is still to do. In a result, that is `remaining`.
        let has_unapplied_jobs = !self.applied && !self.jobs.is_empty();
        // `declare` holds what is still missing, and `left_alone` what declaring cannot fix.
        let lacks_expected_objects = self.restored.as_ref().is_some_and(|restored| {
            !restored.left.declare.is_empty() || !restored.left.left_alone.is_empty()
        });
        !self.refused.is_empty()
            || !self.remaining.is_empty()
            || has_unapplied_jobs
            || lacks_expected_objects
    }
}

/// Whether the plan's read was complete and showed no damage.
pub(super) fn finds_nothing(plan: &Repair) -> bool {
    plan.jobs.is_empty() && plan.refused.is_empty() && plan.gaps.is_empty()
}

/// Fails if the filter names an exchange or a queue that does not exist. A misspelt name would
/// otherwise find nothing to repair, and look like success.
pub(super) fn require_filtered_objects(snapshot: &Snapshot, filter: &Filter) -> Result<(), Error> {
    if let Some(exchange) = &filter.exchange
        && !has_exchange(snapshot, exchange)
        // An exchange that has been deleted can have left a bridge, which a repair removes.
        && !has_work(snapshot, filter)
    {
        return Err(no_such_object("exchange", exchange));
    }
    if let Some(queue) = &filter.queue
        && !snapshot
            .vhosts
            .values()
            .any(|vhost| vhost.queues.contains_key(queue))
    {
        return Err(no_such_object("queue", queue));
    }
    Ok(())
}

/// Whether any vhost has the exchange, or still has bindings from it.
fn has_exchange(snapshot: &Snapshot, name: &Name) -> bool {
    snapshot
        .vhosts
        .values()
        .any(|vhost| vhost.exchange(name).is_some() || vhost.bindings.contains_key(name))
}

fn has_work(snapshot: &Snapshot, filter: &Filter) -> bool {
    let plan = Repair::plan(snapshot, filter, PLACEHOLDER_RUN_ID);
    !plan.jobs.is_empty() || !plan.refused.is_empty()
}

fn no_such_object(kind: &str, name: &Name) -> Error {
    Error::new(
        ErrorKind::NoSuchObject,
        format!("there is no {kind} {name}"),
        "Check the name and the vhost.",
    )
}
