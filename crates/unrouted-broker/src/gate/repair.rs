//! Repairs routing tables, in rounds.
//!
//! A *job* repairs one exchange, and a *round* runs at most one job for each exchange. Each round
//! is planned from a fresh read. So a plan is never out of date, and the next round sees whatever
//! one round has left.
//!
//! A *bridge* is a temporary exchange that carries a binding's messages while a repair removes and
//! adds that binding. A *gap* is something that could not be read or decided.

mod hosted;
mod report;
mod round;
mod unattended;

use std::collections::BTreeSet;

use unrouted_core::plan::{Filter, Job, Refusal, Repair, Steps};
use unrouted_core::{Gap, GapKind, Name, Snapshot};

use super::{Gate, GateError, Intent, new_run_id};
use crate::collect::ReadDepth;
use crate::error::{Error, ErrorKind};
use crate::journal::action::Action;
use crate::node::NodeAccess;
use crate::progress::Observer;
pub use report::{JobReport, Repaired, StepOutcome, StepReport};
use report::{finds_nothing, require_filtered_objects};
use round::RepairRound;

/// A read that is repeated because of a new bridge also counts as a round.
const MAX_ROUNDS: usize = 6;
/// A job that has been tried this often, unchanged, is not tried again.
const MAX_TRIES_OF_JOB: usize = 2;

impl Gate {
    /// Repairs the routing tables of one vhost, or of all. It needs node access.
    ///
    /// It is safe to stop at any point: a bridge that is left carries the messages, and the next
    /// repair finishes the work.
    pub async fn repair(
        &mut self,
        vhost: Option<&Name>,
        filter: &Filter,
        observer: Observer<'_>,
    ) -> Result<Repaired, GateError> {
        let result = self.try_repair(vhost, filter, observer).await;
        self.record_early_failure(result)
    }

    /// Reads, plans and runs a round, again and again. It ends when no job is left to try, when the
    /// rounds are used up, or when the cluster is partitioned after a round.
    async fn try_repair(
        &mut self,
        vhost: Option<&Name>,
        filter: &Filter,
        observer: Observer<'_>,
    ) -> Result<Repaired, GateError> {
        let intent = Intent::new(Action::Repair, vhost, "repair");
        self.admit(&intent).await?;
        let node = self.broker.node.clone().ok_or_else(needs_node_access)?;

        let mut reports = Vec::new();
        let mut rounds = 0;
        loop {
            let snapshot = self
                .broker
                .read_and_verify(vhost, ReadDepth::WithoutClients, observer)
                .await?;
            if rounds > 0 && snapshot.partition().is_some() {
                // A refusal would claim that nothing was changed. The plan has a gap that says
                // why the repair stops here.
                let plan = Repair::plan(&snapshot, filter, &new_run_id()?);
                return Ok(Repaired::finished(reports, plan));
            }
            self.admit_after_read(&intent, &snapshot).await?;
            if rounds == 0 {
                require_filtered_objects(&snapshot, filter)?;
            }
            let mut plan = Repair::plan(&snapshot, filter, &new_run_id()?);
            let jobs = jobs_for_next_round(&plan, &reports);
            let has_rounds_left = rounds < MAX_ROUNDS;
            rounds += 1;

            if !jobs.is_empty() && has_rounds_left {
                tracing::debug!(
                    round = rounds,
                    jobs = jobs.len(),
                    "starting a round of repairs"
                );
                let round = RepairRound {
                    gate: self,
                    node: &node,
                    vhost,
                    observer,
                    jobs,
                };
                reports.extend(round.run().await?);
                continue;
            }
            // No round follows. If the read looks healthy, another repair may still have added a
            // bridge since. We then read again, so that the next plan removes it.
            if finds_nothing(&plan) {
                match self.has_new_bridge(&node, &snapshot, vhost).await {
                    Ok(false) => {}
                    Ok(true) if has_rounds_left => continue,
                    Ok(true) => plan.gaps.push(new_bridge_gap()),
                    Err(error) => plan.gaps.push(unlisted_bridges_gap(&error)),
                }
            }
            self.record_refused_exchanges(&plan.refused);
            return Ok(Repaired::finished(reports, plan));
        }
    }

    /// Whether a bridge exists that `snapshot` does not have.
    ///
    /// A read takes time. Meanwhile another repair can add a bridge, fix the faults, and be killed.
    /// The snapshot then looks healthy, although that bridge is left.
    async fn has_new_bridge(
        &self,
        node: &NodeAccess,
        snapshot: &Snapshot,
        only_vhost: Option<&Name>,
    ) -> Result<bool, Error> {
        // The first node is the one that we contacted. There is none if no tables were read.
        let Some(first_node) = snapshot.nodes.first() else {
            return Ok(false);
        };
        let steps = Steps::list_bridges(&first_node.name);
        let receipt = self.ask_with_steps(node, &steps).await?;

        let has_new = receipt.bridges().iter().any(|(vhost, bridge)| {
            let is_selected = only_vhost.is_none_or(|only| only == vhost);
            let was_read = snapshot
                .vhosts
                .get(vhost)
                .is_some_and(|read| read.exchanges.contains_key(bridge));
            is_selected && !was_read
        });
        match receipt.result() {
            Ok(()) => Ok(has_new),
            Err(why) => Err(Error::new(
                ErrorKind::UnexpectedReply,
                why,
                "Run the repair again.",
            )),
        }
    }

    fn record_refused_exchanges(&self, refused: &[Refusal]) {
        for refusal in refused {
            let description = format!("repair exchange {}", refusal.exchange);
            let intent = Intent::new(Action::Repair, Some(&refusal.vhost), description);
            self.record_refusal(&intent, &refusal.message);
        }
    }
}

/// At most one job for each exchange, and none that has been tried too often.
fn jobs_for_next_round(plan: &Repair, earlier: &[JobReport]) -> Vec<JobReport> {
    let mut busy_exchanges = BTreeSet::new();
    let mut jobs = Vec::new();
    for job in &plan.jobs {
        if was_tried_enough(job, earlier) {
            continue;
        }
        let is_first_for_exchange = busy_exchanges.insert((&job.vhost, &job.exchange));
        if is_first_for_exchange {
            // Each step counts as skipped until it is taken.
            jobs.push(JobReport::new(job.clone(), StepOutcome::Skipped));
        }
    }
    jobs
}

fn was_tried_enough(job: &Job, earlier: &[JobReport]) -> bool {
    let tries = earlier.iter().filter(|report| repeats(job, &report.job));
    tries.count() >= MAX_TRIES_OF_JOB
}

/// Whether `job` would do the same as `earlier`. A new bridge has a new name each time, so the
/// name counts only for a job that takes over an existing bridge.
fn repeats(job: &Job, earlier: &Job) -> bool {
    job.vhost == earlier.vhost
        && job.exchange == earlier.exchange
        && job.node == earlier.node
        && job.rebind == earlier.rebind
        && job.remove == earlier.remove
        && (!job.resumed || job.bridge == earlier.bridge)
}

fn needs_node_access() -> Error {
    Error::new(
        ErrorKind::NeedsNodeAccess,
        "a repair needs node access",
        "The management API lists a dead binding like any other. On a hosted broker, `unrouted \
         repair` finds dead bindings by probing, with the addresses of the API and of AMQP.",
    )
}

fn new_bridge_gap() -> Gap {
    let message = "this repair has nothing more to do, but another repair began meanwhile and has \
                   not removed its bridge (a temporary route). If that repair is still running, \
                   wait for it to end. Then run this repair again, to check the result";
    Gap::new(GapKind::Undecided, message)
}

fn unlisted_bridges_gap(error: &Error) -> Gap {
    let message = format!(
        "it is not known whether another repair has left a bridge (a temporary route): {error}. \
         Run the repair again to find out"
    );
    Gap::new(GapKind::Undecided, message)
}
