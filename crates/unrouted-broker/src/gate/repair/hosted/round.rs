//! One round of a repair without node access: takes a set of jobs through their five steps.
//!
//! A probe cannot tell the bridge's way to a queue from the binding's own. So the repaired bindings
//! are tested with the bridge unlinked, and it is linked again if one of them fails.

use tokio::time::sleep;
use unrouted_core::plan::Refusal;
use unrouted_core::plan::hosted::HostedJob;

use super::VhostRepair;
use super::client::RepairClient;
use crate::error::Error;
use crate::gate::GateError;
use crate::gate::repair::round::IN_FLIGHT_PAUSE;
use crate::gate::repair::{JobReport, StepOutcome};
use crate::progress::{Progress, Stage};

// The positions of the steps in a job's report.
const BUILD: usize = 0;
const CHECK_BRIDGE: usize = 1;
const FIX: usize = 2;
const CHECK_BINDINGS: usize = 3;
const RETIRE: usize = 4;

struct RunningJob {
    hosted: HostedJob,
    report: JobReport,
    entry: i64,
    refusal: Option<Refusal>,
}

impl RunningJob {
    fn set_result(&mut self, step: usize, result: Result<(), Error>) {
        let result = result.map_err(|error| error.to_string());
        self.report.set_result(step, result);
    }
}

fn going_on(jobs: &mut [RunningJob]) -> impl Iterator<Item = &mut RunningJob> {
    jobs.iter_mut().filter(|job| !job.report.has_failed())
}

impl<F: Future<Output = ()>> VhostRepair<'_, F> {
    /// Returns the report of each job, with a refusal if it could not copy a binding exactly.
    pub(super) async fn run_round(
        &mut self,
        hosted_jobs: Vec<HostedJob>,
    ) -> Result<Vec<(JobReport, Option<Refusal>)>, GateError> {
        let mut jobs = Vec::new();
        for hosted in hosted_jobs {
            jobs.push(RunningJob {
                entry: self.gates[0].record_job(&hosted.job)?,
                report: JobReport::new(hosted.job.clone(), StepOutcome::Skipped),
                refusal: None,
                hosted,
            });
        }
        let ended = self.take_steps(&mut jobs).await;
        for job in &jobs {
            self.gates[0].record_job_outcome(job.entry, &job.report)?;
        }
        ended?;
        Ok(jobs
            .into_iter()
            .map(|job| (job.report, job.refusal))
            .collect())
    }

    async fn take_steps(&mut self, jobs: &mut [RunningJob]) -> Result<(), GateError> {
        (self.observer)(Progress::new(Stage::AddingBridges, 0, 1));
        for job in going_on(jobs) {
            let built = self.build(job).await;
            job.set_result(BUILD, built);
        }
        self.check_by_probing(jobs, CHECK_BRIDGE).await?;
        sleep(IN_FLIGHT_PAUSE).await;

        (self.observer)(Progress::new(Stage::FixingBindings, 0, 1));
        for job in going_on(jobs) {
            let fixed = async { self.client(&job.hosted).await?.fix().await }.await;
            job.set_result(FIX, fixed);
        }
        sleep(IN_FLIGHT_PAUSE).await;
        self.check_without_bridges(jobs).await?;
        sleep(IN_FLIGHT_PAUSE).await;

        (self.observer)(Progress::new(Stage::RemovingBridges, 0, 1));
        for job in going_on(jobs) {
            let deleted = async { self.client(&job.hosted).await?.delete_bridge().await }.await;
            job.set_result(RETIRE, deleted);
        }
        Ok(())
    }

    async fn client<'c>(&'c self, hosted: &'c HostedJob) -> Result<RepairClient<'c>, Error> {
        let position = self.nodes.iter().position(|it| *it == hosted.job.node);
        RepairClient::connect(&self.gates[position.unwrap_or(0)], hosted).await
    }

    async fn build(&self, job: &mut RunningJob) -> Result<(), Error> {
        let mut client = self.client(&job.hosted).await?;
        client.fill_bridge().await?;
        if let Some(binding) = client.binding_without_exact_copy().await? {
            job.refusal = Some(job.hosted.inexact(binding));
            // The bridge of an earlier run may be carrying messages.
            if job.hosted.declaration.is_some() {
                client.delete_bridge().await?;
            }
            return Err(super::client::inexact_copy(binding));
        }
        client.link().await
    }

    async fn check_by_probing(
        &mut self,
        jobs: &mut [RunningJob],
        step: usize,
    ) -> Result<(), GateError> {
        if going_on(jobs).next().is_none() {
            return Ok(());
        }
        let probed = self.probe().await;
        for job in going_on(jobs) {
            let result = match &probed {
                Ok(findings) => findings.dead.require_none_of(&job.hosted.job),
                Err(error) => Err(error.to_string()),
            };
            job.report.set_result(step, result);
        }
        probed.map(drop)
    }

    async fn check_without_bridges(&mut self, jobs: &mut [RunningJob]) -> Result<(), GateError> {
        let read = self.gates[0].read_vhost(self.vhost, self.observer).await;
        let mut unlinked = Vec::new();
        for (position, job) in jobs.iter_mut().enumerate() {
            if job.report.has_failed() {
                continue;
            }
            let snapshot = read.as_ref().map_err(ToString::to_string);
            match snapshot.and_then(|snapshot| job.hosted.links_to_remove(snapshot)) {
                Ok(links) => {
                    unlinked.push(position);
                    let result = async { self.client(&job.hosted).await?.unlink(&links).await };
                    let result = result.await;
                    job.set_result(CHECK_BINDINGS, result);
                }
                Err(why) => job.report.set_result(CHECK_BINDINGS, Err(why)),
            }
        }
        let checked = self.check_by_probing(jobs, CHECK_BINDINGS).await;
        for position in unlinked {
            let job = &mut jobs[position];
            if job.report.has_failed()
                && let Err(error) = async { self.client(&job.hosted).await?.link().await }.await
            {
                let why = format!("the bridge could not be linked again: {error}");
                job.report.set_result(RETIRE, Err(why));
            }
        }
        checked
    }
}
