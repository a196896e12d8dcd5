//! One round of a repair: takes a set of jobs through their five steps, side by side.
//!
//! A *job* repairs one exchange. It adds a *bridge* (a temporary exchange that carries the messages
//! meanwhile), fixes the bindings, and removes the bridge. Between those writes, every node must
//! show the result. A job that fails a step takes no later step, so its bridge stays and goes on
//! carrying the messages.

use std::time::Duration;

use serde_json::json;
use unrouted_core::plan::{Job, Steps};
use unrouted_core::{Name, Snapshot};

use super::report::JobReport;
use crate::error::Error;
use crate::gate::{Gate, Intent};
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use crate::node::NodeAccess;
use crate::progress::{Observer, Progress, Stage};

/// The pause before each read of a check. A node may lag, so a check fails only at the last read.
const PAUSES_BEFORE_READS: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_millis(300),
    Duration::from_secs(1),
    Duration::from_secs(3),
];
/// The pause after a check. It lets messages finish on the old route before the next step removes
/// that route.
pub(super) const IN_FLIGHT_PAUSE: Duration = Duration::from_millis(500);

enum RoundStep {
    /// Sends a list of operations, such as binds and unbinds, to the job's node.
    Write(Stage, fn(&Job) -> Steps),
    /// Reads every node, and asks the job whether it is safe to go on.
    Check(JobCheck),
}

type JobCheck = fn(&mut Job, &Snapshot) -> Result<(), String>;

/// In the order of [`Job::describe`], so an index here is also one into [`JobReport::steps`].
const STEPS: [RoundStep; 5] = [
    RoundStep::Write(Stage::AddingBridges, Job::build),
    // Does every node route through the bridge?
    RoundStep::Check(|job, snapshot| job.cover_routes(snapshot)),
    RoundStep::Write(Stage::FixingBindings, Job::mend),
    // Does every node route by the repaired bindings themselves?
    RoundStep::Check(|job, snapshot| {
        job.bindings_route(snapshot)?;
        job.note_withdrawn(snapshot);
        Ok(())
    }),
    RoundStep::Write(Stage::RemovingBridges, Job::retire),
];

pub(super) struct RepairRound<'a> {
    pub(super) gate: &'a Gate,
    pub(super) node: &'a NodeAccess,
    /// The vhost to read for the checks, or `None` for all.
    pub(super) vhost: Option<&'a Name>,
    pub(super) observer: Observer<'a>,
    pub(super) jobs: Vec<JobReport>,
}

impl RepairRound<'_> {
    /// Takes every job through the steps. A step that fails is noted in its job's report, so the
    /// only error is a failure of the journal.
    pub(super) async fn run(mut self) -> Result<Vec<JobReport>, Error> {
        let mut entries = Vec::new();
        for report in &self.jobs {
            entries.push(self.gate.record_job(&report.job)?);
        }
        for (index, step) in STEPS.iter().enumerate() {
            tracing::debug!(
                step = index + 1,
                jobs = self.jobs.len(),
                "taking a repair step"
            );
            match *step {
                RoundStep::Write(stage, operations_of) => {
                    self.write(index, stage, operations_of).await
                }
                RoundStep::Check(check) => {
                    self.check_every_node(index, check).await;
                    tokio::time::sleep(IN_FLIGHT_PAUSE).await;
                }
            }
        }
        for (report, entry) in self.jobs.iter().zip(entries) {
            self.gate.record_job_outcome(entry, report)?;
        }
        Ok(self.jobs)
    }

    /// Jobs for the same node share a request, because each request costs a connection or a run of
    /// rabbitmqctl. An unattended job goes alone, so that a freeze stops the next one.
    async fn write(&mut self, step_index: usize, stage: Stage, operations_of: fn(&Job) -> Steps) {
        let gate = self.gate;
        let total = self.jobs.len() as u64;
        let mut reports: Vec<&mut JobReport> = self.jobs.iter_mut().collect();
        reports.retain(|report| !report.has_failed());
        reports.sort_by_key(|report| report.job.node.clone());
        let steps: Vec<Steps> = reports
            .iter()
            .map(|report| operations_of(&report.job))
            .collect();
        let mut done = 0;
        while let Some(next) = reports.get(done) {
            (self.observer)(Progress::new(stage, done as u64, total));
            let is_unattended = next.job.unattended;
            let frozen = if is_unattended {
                gate.require_no_freeze()
            } else {
                Ok(())
            };
            let waiting = &steps[done..];
            let batch = Steps::batch(waiting, &gate.acting_user(), self.node.largest_request());
            let results = match batch {
                Some((jobs, request)) if !is_unattended => {
                    gate.run_batch_on_node(self.node, jobs, &request).await
                }
                _ if frozen.is_err() => vec![frozen],
                _ => {
                    let result = gate.run_on_node(self.node, &waiting[0]).await;
                    vec![result.map_err(|error| error.to_string())]
                }
            };
            for result in results {
                reports[done].set_result(step_index, result);
                done += 1;
            }
        }
    }

    /// Reads the nodes until every job has passed `check`, or the pauses are used up. A later read
    /// replaces a job's failure from an earlier one.
    async fn check_every_node(&mut self, step_index: usize, check: JobCheck) {
        let mut not_yet_passed: Vec<&mut JobReport> = self
            .jobs
            .iter_mut()
            .filter(|report| !report.has_failed())
            .collect();
        for pause in PAUSES_BEFORE_READS {
            if not_yet_passed.is_empty() {
                return;
            }
            tokio::time::sleep(pause).await;
            let read = self
                .gate
                .broker
                .read_once(self.node, self.vhost, &|_| {})
                .await;
            for report in &mut not_yet_passed {
                let result = match &read {
                    Ok(snapshot) => check(&mut report.job, snapshot),
                    Err(error) => Err(error.to_string()),
                };
                report.set_result(step_index, result);
            }
            not_yet_passed.retain(|report| report.has_failed());
        }
    }
}

impl Gate {
    /// Adds the job's journal entry, and closes those of killed repairs whose bridge it takes over.
    pub(super) fn record_job(&self, job: &Job) -> Result<i64, Error> {
        self.journal.mark_repairs_interrupted(&job.bridge.lossy())?;
        let intent = Intent::new(Action::Repair, Some(&job.vhost), job.summary());
        self.record_start(&intent, json!(job))
    }

    pub(super) fn record_job_outcome(&self, entry: i64, report: &JobReport) -> Result<(), Error> {
        let journal = &self.journal;
        let Some(failed) = report.failed_step() else {
            return journal.conclude(entry, WriteOutcome::Applied, &report.job.summary());
        };
        let next = if report.job.unattended {
            "The repair will be tried again"
        } else {
            "Run the repair again"
        };
        let summary = format!(
            "repair exchange {}: could not {} ({}); if its bridge (a temporary route) was added, \
             it stays until a repair removes it. {next}",
            report.job.exchange,
            failed.step,
            failed.error.as_deref().unwrap_or_default()
        );
        journal.conclude(entry, WriteOutcome::Failed, &summary)
    }
}
