//! Carries a repair out, in rounds: each is planned from a fresh read, so a plan is never stale and whatever one
//! round leaves, the next sees.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use unrouted_core::plan::{Filter, Job, Receipt, Refusal, Repair, Steps};
use unrouted_core::{Gap, GapKind, Name, Snapshot, Vhost};

use super::{Action, Denial, Gate, GateError, Intent, RefusalKind};
use crate::{Error, NodeAccess, Observer, Progress};

const MOST_ROUNDS: usize = 6;
/// How long a node may lag before a missing row counts, in pauses between reads.
const LAG: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_millis(300),
    Duration::from_secs(1),
    Duration::from_secs(3),
];
/// A message that was being routed when a binding came must be through before the other way goes.
const IN_FLIGHT: Duration = Duration::from_millis(500);

type Check = fn(&Job, &Snapshot) -> Result<(), String>;
/// What is being done, its steps, and what every node must show afterwards.
type Phase = (crate::Stage, fn(&Job) -> Steps, Option<Check>);

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    pub step: String,
    /// `planned`, `done`, `failed` or `skipped`.
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JobReport {
    #[serde(flatten)]
    pub job: Job,
    pub steps: Vec<StepReport>,
}

/// A plan, or what came of applying it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    pub applied: bool,
    /// The last read found nothing to repair on any node.
    pub verified: bool,
    pub jobs: Vec<JobReport>,
    pub refused: Vec<Refusal>,
    /// What the last read still found, as jobs.
    pub remaining: Vec<Job>,
    pub gaps: Vec<Gap>,
    /// With expected objects: those that are or were missing.
    #[serde(flatten)]
    pub restored: Option<super::Restored>,
}

impl JobReport {
    fn new(job: Job, outcome: &'static str) -> Self {
        Self {
            steps: job
                .describe()
                .map(|step| StepReport {
                    step,
                    outcome,
                    error: None,
                })
                .into(),
            job,
        }
    }

    fn failure(&self) -> Option<&StepReport> {
        self.steps.iter().find(|step| step.error.is_some())
    }

    fn conclude(&mut self, step: usize, result: Result<(), String>) {
        (self.steps[step].outcome, self.steps[step].error) =
            (if result.is_ok() { "done" } else { "failed" }, result.err());
    }
}

impl Repaired {
    /// What a repair would do. Nothing is written.
    pub fn planned(snapshot: &Snapshot, filter: &Filter) -> Result<Self, Error> {
        require_chosen(snapshot, filter)?;
        let plan = Repair::plan(snapshot, filter, "ID");
        let mut report = Self::after(Vec::new(), plan);
        report.jobs = report
            .remaining
            .drain(..)
            .map(|job| JobReport::new(job, "planned"))
            .collect();
        Ok(Self {
            applied: false,
            ..report
        })
    }

    /// For a broker whose routing tables are out of reach.
    pub fn unexamined(applied: bool, gaps: Vec<Gap>) -> Self {
        let mut nothing = Repair::default();
        nothing.gaps = gaps;
        Self {
            applied,
            ..Self::after(Vec::new(), nothing)
        }
    }

    pub fn with(mut self, restored: super::Restored) -> Self {
        self.gaps.extend(restored.left.gaps.iter().cloned());
        self.restored = Some(restored);
        Self {
            verified: self.gaps.is_empty() && !self.has_faults(),
            ..self
        }
    }

    /// Whether anything is known to be still wrong.
    pub fn has_faults(&self) -> bool {
        let is_short =
            |own: &super::Restored| !own.left.declare.is_empty() || !own.left.left_alone.is_empty();
        !self.refused.is_empty()
            || !self.remaining.is_empty()
            || (!self.applied && !self.jobs.is_empty())
            || self.restored.iter().any(is_short)
    }

    fn after(jobs: Vec<JobReport>, left: Repair) -> Self {
        let verified = left.jobs.is_empty() && left.refused.is_empty() && left.gaps.is_empty();
        Self {
            applied: true,
            verified,
            jobs,
            refused: left.refused,
            remaining: left.jobs,
            gaps: left.gaps,
            restored: None,
        }
    }
}

/// A misspelt filter would find nothing to repair, and pass.
fn require_chosen(snapshot: &Snapshot, filter: &Filter) -> Result<(), Error> {
    let anywhere = |has: &dyn Fn(&Vhost) -> bool| snapshot.vhosts.values().any(has);
    let is_declared = |name: &Name| {
        anywhere(&|vhost| vhost.exchange(name).is_some() || vhost.bindings.contains_key(name))
    };
    // An exchange that has been deleted can have left a bridge.
    let has_work = || {
        let plan = Repair::plan(snapshot, filter, "ID");
        !plan.jobs.is_empty() || !plan.refused.is_empty()
    };
    let exchange = filter
        .exchange
        .as_ref()
        .filter(|name| !is_declared(name) && !has_work());
    let queue = filter
        .queue
        .as_ref()
        .filter(|name| !anywhere(&|vhost| vhost.queues.contains_key(*name)));
    let missing = exchange
        .map(|name| format!("exchange {name}"))
        .or(queue.map(|name| format!("queue {name}")));
    missing.map_or(Ok(()), |missing| {
        Err(Error::new(
            format!("there is no {missing}"),
            "Check the name and --vhost.",
        ))
    })
}

impl Gate {
    /// It is safe to stop at any point: a bridge that is left standing carries the messages, and the next run finishes.
    pub async fn repair(
        &mut self,
        vhost: Option<&Name>,
        filter: &Filter,
        observer: Observer<'_>,
    ) -> Result<Repaired, GateError> {
        let repaired = self.try_repair(vhost, filter, observer).await;
        self.journal_failure(repaired)
    }

    async fn try_repair(
        &mut self,
        vhost: Option<&Name>,
        filter: &Filter,
        observer: Observer<'_>,
    ) -> Result<Repaired, GateError> {
        let intent = Intent {
            action: Action::Repair,
            vhost,
            act: "repair".into(),
        };
        self.admit(&intent).await?;
        let advice = "Give --dist or --ctl. The management API lists a dead binding like any other, and loses the types of its arguments.";
        let node = self
            .broker
            .node
            .clone()
            .ok_or_else(|| Error::new("a repair needs node access", advice))?;
        let (mut reports, mut rounds) = (Vec::<JobReport>::new(), 0);
        loop {
            let snapshot = self.broker.snapshot(vhost, observer).await?;
            // A refusal would say that nothing was changed. The plan's gap says why the repair stops here.
            if rounds > 0 && snapshot.partition().is_some() {
                return Ok(Repaired::after(
                    reports,
                    Repair::plan(&snapshot, filter, &super::run_id()?),
                ));
            }
            self.admit_again(&intent, &snapshot).await?;
            if rounds == 0 {
                require_chosen(&snapshot, filter)?;
            }
            let mut plan = Repair::plan(&snapshot, filter, &super::run_id()?);
            // One job an exchange at a time, and none that has been tried twice just so.
            let is_same = |tried: &Job, job: &Job| {
                (
                    &tried.vhost,
                    &tried.exchange,
                    &tried.node,
                    &tried.rebind,
                    &tried.remove,
                ) == (
                    &job.vhost,
                    &job.exchange,
                    &job.node,
                    &job.rebind,
                    &job.remove,
                ) && (!job.resumed || tried.bridge == job.bridge)
            };
            let (mut busy, is_new) = (BTreeSet::new(), |job: &&Job| {
                reports
                    .iter()
                    .filter(|report| is_same(&report.job, job))
                    .count()
                    < 2
            });
            let jobs = plan
                .jobs
                .iter()
                .filter(is_new)
                .filter(|job| busy.insert((&job.vhost, &job.exchange)));
            let jobs: Vec<JobReport> = jobs
                .map(|job| JobReport::new(job.clone(), "skipped"))
                .collect();
            if jobs.is_empty() || rounds == MOST_ROUNDS {
                if plan.jobs.is_empty() && plan.refused.is_empty() && plan.gaps.is_empty() {
                    let doubt = match self.has_new_bridge(&node, &snapshot, vhost).await {
                        Ok(false) => None,
                        Ok(true) if rounds < MOST_ROUNDS => {
                            rounds += 1;
                            continue;
                        }
                        Ok(true) => {
                            Some("another repair has built a bridge since the last read".to_owned())
                        }
                        Err(error) => {
                            Some(format!("another repair may have left a bridge: {error}"))
                        }
                    };
                    plan.gaps
                        .extend(doubt.map(|message| Gap::new(GapKind::Undecided, message)));
                }
                for refusal in &plan.refused {
                    let act = format!("repair exchange {}", refusal.exchange);
                    self.refuse(
                        &Intent {
                            action: Action::Repair,
                            vhost: Some(&refusal.vhost),
                            act,
                        },
                        Denial::new(RefusalKind::Other, &refusal.message),
                    );
                }
                return Ok(Repaired::after(reports, plan));
            }
            reports.extend(self.run_round(&node, vhost, jobs, observer).await?);
            rounds += 1;
        }
    }

    /// A read takes time. Another repair can build a bridge meanwhile, hide the faults by mending them, and be killed.
    async fn has_new_bridge(
        &self,
        node: &NodeAccess,
        snapshot: &Snapshot,
        only: Option<&Name>,
    ) -> Result<bool, Error> {
        let Some(entry) = snapshot.nodes.first() else {
            return Ok(false);
        };
        let mut receipt = Receipt::default();
        for request in
            Steps::list_bridges(&entry.name).requests(&self.author.actor, node.largest_request())
        {
            node.run(
                crate::node::Job::Write(&request),
                self.broker.timeout,
                &mut |page| receipt.accept(page),
            )
            .await?;
        }
        let is_new = |(vhost, bridge): &(Name, Name)| {
            let was_read = snapshot
                .vhosts
                .get(vhost)
                .is_some_and(|read| read.exchanges.contains_key(bridge));
            !was_read && only.is_none_or(|only| only == vhost)
        };
        let has_new = receipt.bridges().iter().any(is_new);
        receipt
            .result()
            .map_err(|cause| Error::new(cause, "Run the repair again."))?;
        Ok(has_new)
    }

    async fn run_round(
        &self,
        node: &NodeAccess,
        vhost: Option<&Name>,
        mut jobs: Vec<JobReport>,
        observer: Observer<'_>,
    ) -> Result<Vec<JobReport>, Error> {
        let mut entries = Vec::new();
        for JobReport { job, .. } in &jobs {
            self.journal.mark_interrupted(&job.bridge.lossy())?;
            let intent = Intent {
                action: Action::Repair,
                vhost: Some(&job.vhost),
                act: String::new(),
            };
            entries.push(self.record(
                &intent,
                "started",
                &job.summary(),
                serde_json::json!(job),
            )?);
        }
        let phases: [Phase; 3] = [
            (
                crate::Stage::AddingBridges,
                Job::build,
                Some(Job::cover_routes),
            ),
            (
                crate::Stage::FixingBindings,
                Job::mend,
                Some(Job::bindings_route),
            ),
            (crate::Stage::RemovingBridges, Job::retire, None),
        ];
        for (phase, (stage, steps, check)) in phases.into_iter().enumerate() {
            let total = jobs.len() as u64;
            for (done, report) in (0..)
                .zip(&mut jobs)
                .filter(|(_, report)| report.failure().is_none())
            {
                observer(Progress::new(stage, done, total));
                report.conclude(
                    2 * phase,
                    self.take_steps(node, &steps(&report.job))
                        .await
                        .map_err(|error| error.to_string()),
                );
            }
            if let Some(check) = check {
                self.check_on_every_node(node, vhost, &mut jobs, 2 * phase + 1, check)
                    .await;
                tokio::time::sleep(IN_FLIGHT).await;
            }
        }
        for (report, entry) in jobs.iter().zip(entries) {
            match report.failure() {
                None => self
                    .journal
                    .conclude(entry, "applied", &report.job.summary())?,
                Some(StepReport { step, error, .. }) => {
                    let (job, error) = (&report.job, error.as_deref().unwrap_or_default());
                    let summary = format!(
                        "repair exchange {}: could not {step} ({error}); if the bridge was built, it stays until a later round or run removes it",
                        job.exchange
                    );
                    self.journal.conclude(entry, "failed", &summary)?;
                }
            }
        }
        Ok(jobs)
    }

    async fn check_on_every_node(
        &self,
        node: &NodeAccess,
        vhost: Option<&Name>,
        jobs: &mut [JobReport],
        step: usize,
        check: Check,
    ) {
        let mut open: Vec<&mut JobReport> = jobs
            .iter_mut()
            .filter(|report| report.failure().is_none())
            .collect();
        for pause in LAG {
            if open.is_empty() {
                return;
            }
            tokio::time::sleep(pause).await;
            let snapshot = self
                .broker
                .glance(node, vhost, &|_| {})
                .await
                .map_err(|error| error.to_string());
            open.retain_mut(|report| {
                report.conclude(
                    step,
                    snapshot
                        .as_ref()
                        .map_err(Clone::clone)
                        .and_then(|snapshot| check(&report.job, snapshot)),
                );
                report.failure().is_some()
            });
        }
    }
}
