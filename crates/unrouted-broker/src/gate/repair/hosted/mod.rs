//! Repairs dead bindings with only the management API and AMQP, one vhost after the other.
//!
//! Probes take the place of reading the routing tables. As with node access, each round is planned
//! afresh, and a *bridge* (a temporary exchange) carries the messages meanwhile.

mod client;
mod round;

use std::pin::{Pin, pin};

use unrouted_core::plan::hosted::{DeadBindings, HostedRepair, without_bridges};
use unrouted_core::plan::{Filter, Refusal};
use unrouted_core::{GapKind, Name, Report, Rule, Snapshot};

use super::report::{PLACEHOLDER_RUN_ID, require_filtered_objects};
use super::{JobReport, MAX_ROUNDS, Repaired, StepOutcome, was_tried_enough};
use crate::collect::ReadDepth;
use crate::error::{Error, ErrorKind};
use crate::gate::probe::{
    ProbeTask, build_report, gap_for_vhost, intent_to_probe, plan_probes, probe_each_node,
};
use crate::gate::{Delivery, Gate, GateError, Intent, ProbeOptions, new_run_id};
use crate::journal::action::Action;
use crate::progress::Observer;

/// An exclusive queue of this name keeps a second such repair out of the vhost.
const LOCK_QUEUE: &str = "unrouted.firehose.repair-lock";
const WHAT_PROBES_MISS: &str = "probes find only dead bindings. Fragile bindings and most stale \
                                routes show only with node access";

/// What the probes of one vhost have shown.
struct Findings {
    /// As it was read, with any bridges.
    snapshot: Snapshot,
    dead: DeadBindings,
    /// `None` if the vhost has nothing to probe.
    report: Option<Report>,
}

/// The repair of one vhost.
struct VhostRepair<'v, F> {
    /// A gate for each node that was given, and that node's name.
    gates: &'v mut [Gate],
    nodes: &'v [Name],
    vhost: &'v Name,
    filter: &'v Filter,
    stop: Pin<&'v mut F>,
    observer: Observer<'v>,
    /// For all vhosts.
    result: &'v mut Repaired,
}

impl Gate {
    /// Plans the repair of one vhost or of all, or with `apply` carries it out. Even a plan probes.
    ///
    /// `stop` ends it at the next probe. A bridge that is left then carries the messages.
    #[doc(hidden)]
    pub async fn repair_by_probing(
        &mut self,
        vhost: Option<&Name>,
        filter: &Filter,
        apply: bool,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Repaired, GateError> {
        let result = self
            .try_repair_by_probing(vhost, filter, apply, stop, observer)
            .await;
        self.record_early_failure(result)
    }

    async fn try_repair_by_probing(
        &mut self,
        only_vhost: Option<&Name>,
        filter: &Filter,
        apply: bool,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Repaired, GateError> {
        let intent = match apply {
            true => Intent::new(Action::Repair, only_vhost, "repair"),
            false => intent_to_probe(only_vhost, Delivery::RolledBack),
        };
        self.admit(&intent).await?;
        let depth = ReadDepth::WithoutClients;
        let snapshot = self.read_to_probe(only_vhost, depth, observer).await?;
        self.admit_after_read(&intent, &snapshot).await?;
        require_filtered_objects(&snapshot, filter)?;
        let mut gates = self.gates_to_probe_through(&intent).await?;
        let mut nodes = Vec::new();
        for gate in &mut gates {
            nodes.push(gate.find_api_node(&intent).await?);
        }
        // From here on, each probe and each job has its own entry.
        self.unrecorded_write.clear();

        let mut gaps = snapshot.gaps.clone();
        gaps.retain(|gap| gap.kind == GapKind::UnreadVhost);
        let mut result = Repaired::unexamined(apply, gaps);
        let mut stop = pin!(stop);
        for vhost in snapshot.vhosts.keys() {
            let mut repair = VhostRepair {
                gates: &mut gates,
                nodes: &nodes,
                vhost,
                filter,
                stop: stop.as_mut(),
                observer,
                result: &mut result,
            };
            let ended = match apply {
                true => repair.apply(&intent).await,
                false => repair.plan().await,
            };
            if let Err(error) = ended {
                result.gaps.push(gap_for_vhost(vhost, only_vhost, error)?);
            }
        }
        result.gaps.sort();
        result.gaps.dedup();
        result.probed_nodes.sort();
        result.probed_nodes.dedup();
        result.notes.push(WHAT_PROBES_MISS.into());
        result.verified = result.gaps.is_empty() && !result.has_faults();
        Ok(result)
    }
}

impl<F: Future<Output = ()>> VhostRepair<'_, F> {
    async fn plan(&mut self) -> Result<(), GateError> {
        let findings = self.probe().await?;
        let plan = self.plan_from(&findings, PLACEHOLDER_RUN_ID);
        for hosted in plan.jobs {
            let report = JobReport::new(hosted.job, StepOutcome::Planned);
            self.result.jobs.push(report);
        }
        self.result.refused.extend(plan.refused);
        self.add_last_findings(findings);
        Ok(())
    }

    async fn apply(&mut self, intent: &Intent) -> Result<(), GateError> {
        let mut lock = None;
        let ended = self.run_rounds(intent, &mut lock).await;
        ended.map_err(|error| match lock {
            Some(_) => stopped_midway(self.vhost, &error).into(),
            None => error,
        })
    }

    /// `lock` is set before the first change.
    async fn run_rounds(
        &mut self,
        intent: &Intent,
        lock: &mut Option<client::Lock>,
    ) -> Result<(), GateError> {
        // A job that is found to be inexact is refused only after its first step.
        let mut inexact: Vec<(JobReport, Refusal)> = Vec::new();
        for round in 0.. {
            let findings = self.probe().await?;
            if round == 0 {
                self.gates[0]
                    .admit_after_read(intent, &findings.snapshot)
                    .await?;
            }
            let mut plan = self.plan_from(&findings, &new_run_id()?);
            let is_inexact = |job: &_| inexact.iter().any(|it| super::repeats(job, &it.0.job));
            plan.jobs.retain(|hosted| !is_inexact(&hosted.job));
            let mut jobs = plan.jobs.clone();
            jobs.retain(|hosted| !was_tried_enough(&hosted.job, &self.result.jobs));
            let is_partitioned = findings.snapshot.partition().is_some();
            if jobs.is_empty() || round == MAX_ROUNDS || is_partitioned {
                plan.refused
                    .extend(inexact.into_iter().map(|(_, refusal)| refusal));
                self.gates[0].record_refused_exchanges(&plan.refused);
                self.result.refused.extend(plan.refused);
                let remaining = plan.jobs.into_iter().map(|hosted| hosted.job);
                self.result.remaining.extend(remaining);
                self.add_last_findings(findings);
                break;
            }
            if lock.is_none() {
                *lock = Some(self.lock().await?);
            }
            for (report, refusal) in self.run_round(jobs).await? {
                match refusal {
                    Some(refusal) => inexact.push((report, refusal)),
                    None => self.result.jobs.push(report),
                }
            }
        }
        Ok(())
    }

    async fn lock(&self) -> Result<client::Lock, Error> {
        let gate = &self.gates[0];
        let amqp = client::address_of(gate)?;
        let connection = gate
            .lock_by_queue(&amqp, self.vhost, &LOCK_QUEUE.into())
            .await?;
        connection.map(client::Lock::new).ok_or_else(|| {
            let message = format!("another repair is running in vhost {}", self.vhost);
            Error::new(
                ErrorKind::Conflict,
                message,
                "Wait for it to end, and try again.",
            )
        })
    }

    fn plan_from(&self, findings: &Findings, run_id: &str) -> HostedRepair {
        let Findings { snapshot, dead, .. } = findings;
        HostedRepair::plan(
            snapshot,
            self.vhost,
            dead,
            self.filter,
            &self.nodes[0],
            run_id,
        )
    }

    /// Reads the vhost, and probes it on every node.
    async fn probe(&mut self) -> Result<Findings, GateError> {
        let snapshot = self.gates[0].read_vhost(self.vhost, self.observer).await?;
        let intended = without_bridges(snapshot.clone());
        let options = ProbeOptions {
            exchange: self.filter.exchange.clone(),
            ignore: self.filter.ignore.clone(),
            ..ProbeOptions::default()
        };
        let plan = plan_probes(&intended, self.vhost, &options)?;
        let mut findings = Findings {
            snapshot,
            dead: DeadBindings::default(),
            report: None,
        };
        if plan.is_empty() {
            return Ok(findings);
        }
        let task = ProbeTask {
            vhost: self.vhost,
            options: &options,
            view: without_bridges,
            observer: self.observer,
        };
        let stop = self.stop.as_mut();
        let evidence = probe_each_node(self.gates, task, &plan, &intended, stop).await?;
        for it in &evidence {
            findings
                .dead
                .add(&plan, &it.snapshot, &it.node, &it.observations);
        }
        findings.report = Some(build_report(intended, vec![(plan, evidence)], &options));
        Ok(findings)
    }

    fn add_last_findings(&mut self, findings: Findings) {
        let Some(mut report) = findings.report else {
            return;
        };
        let stale = report
            .findings
            .iter()
            .filter(|it| it.has_rule(Rule::StaleRoute));
        let refusals = stale.filter_map(HostedRepair::refusal_of_stale_route);
        self.result.refused.extend(refusals);
        // The state of a shovel or a federation link hides no dead binding.
        report.gaps.retain(|gap| gap.kind != GapKind::UnreadLinks);
        self.result.gaps.extend(report.gaps);
        report
            .notes
            .retain(|note| !findings.snapshot.notes.contains(note));
        self.result.notes.extend(report.notes);
        self.result.probed_nodes.extend(report.probed_nodes);
    }
}

/// Something has been changed, so this is neither a refusal nor a vhost that was passed over.
fn stopped_midway(vhost: &Name, why: &GateError) -> Error {
    Error::new(
        ErrorKind::Interrupted,
        format!("the repair in vhost {vhost} stopped after it had begun: {why}"),
        "Do not delete an exchange whose name starts with `unrouted.bridge.`, because it may be \
         carrying the messages. Run the repair again when you can, to finish it.",
    )
}
