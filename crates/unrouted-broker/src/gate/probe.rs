//! Tests bindings on each given node, by sending messages and watching where they are routed.
//!
//! Each such test message is a `Probe`. Where it was routed is its *observation*, which is read
//! from the firehose. The *firehose* is RabbitMQ's tracing: while it is on, a node sends a copy of
//! each publish, with the queues that it was routed to.

mod report;
mod sender;

use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::time::Duration;

use unrouted_core::phrase::{agree, count};
use unrouted_core::probe::{Observations, Probe, ProbePlan};
use unrouted_core::{Expected, Gap, GapKind, Name, Report, Snapshot};

use super::firehose::Firehose;
use super::{Gate, GateError, Intent};
use crate::collect::ReadDepth;
use crate::error::{Error, ErrorKind};
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use crate::progress::Observer;
pub(super) use report::build_report;
use sender::ProbeSender;

/// The pause before the second try. It gives a binding that was just being made time to route.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const CHECK_THE_NAMES: &str = "Check the names of the vhost and the exchange.";

/// Whether a probe's messages reach the queues.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Delivery {
    /// They are published in a transaction that is rolled back, so no queue gets them.
    #[default]
    RolledBack,
    /// They are really published, with confirms.
    Real,
}

/// What to probe, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProbeOptions {
    /// The contracts and expected objects to test besides the bindings.
    pub expected: Expected,
    /// Probes only this exchange.
    pub exchange: Option<Name>,
    pub delivery: Delivery,
    /// The ids of the rules to leave out of the report.
    pub ignore: Vec<String>,
}

/// Where the messages went on one node, and the snapshot to compare that with.
pub(super) struct NodeEvidence {
    pub(super) node: Name,
    pub(super) observations: Observations,
    /// The probes that the account may not publish, each with the broker's answer.
    refused: BTreeMap<Probe, String>,
    pub(super) snapshot: Snapshot,
}

/// One probe of one vhost.
#[derive(Clone, Copy)]
pub(super) struct ProbeTask<'t> {
    pub(super) vhost: &'t Name,
    pub(super) options: &'t ProbeOptions,
    /// Turns a read of the broker into the topology that the probes are compared with.
    pub(super) view: fn(Snapshot) -> Snapshot,
    pub(super) observer: Observer<'t>,
}

impl Gate {
    /// Probes one vhost on the node that the API leads to, and on each [added](Self::add_node) one.
    /// If `stop` becomes ready first, tracing is put back and the probe fails.
    pub async fn probe(
        &mut self,
        vhost: &Name,
        options: &ProbeOptions,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Report, GateError> {
        let result = self.try_probe(Some(vhost), options, stop, observer).await;
        self.record_early_failure(result)
    }

    /// As [`Self::probe`], for every vhost that has something to probe.
    pub async fn probe_all_vhosts(
        &mut self,
        options: &ProbeOptions,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Report, GateError> {
        let result = self.try_probe(None, options, stop, observer).await;
        self.record_early_failure(result)
    }

    /// Asks the guards, reads the broker, and plans the probes. Then it sends them with tracing on,
    /// puts tracing back whatever the result, and compares where they went with the bindings.
    async fn try_probe(
        &mut self,
        only_vhost: Option<&Name>,
        options: &ProbeOptions,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Report, GateError> {
        let mut stop = pin!(stop);
        let intent = intent_to_probe(only_vhost, options.delivery);
        self.admit(&intent).await?;
        // Real messages must not reach a shovel or a federation link. If another broker declares
        // the link, it shows here only as a consumer, so the clients are read too.
        let depth = match options.delivery {
            Delivery::Real => ReadDepth::WithClients,
            Delivery::RolledBack => ReadDepth::WithoutClients,
        };
        let mut snapshot = self.read_to_probe(only_vhost, depth, observer).await?;
        self.admit_after_read(&intent, &snapshot).await?;
        require_exchange(&snapshot, only_vhost, options.exchange.as_ref())?;
        let mut nodes = self.gates_to_probe_through(&intent).await?;

        let mut probed = Vec::new();
        let mut gaps = Vec::new();
        for vhost in snapshot.vhosts.keys() {
            let plan = plan_probes(&snapshot, vhost, options)?;
            if only_vhost.is_none() && plan.is_empty() {
                continue;
            }
            let task = ProbeTask {
                vhost,
                options,
                view: std::convert::identity,
                observer,
            };
            match probe_each_node(&mut nodes, task, &plan, &snapshot, stop.as_mut()).await {
                Ok(evidence) => probed.push((plan, evidence)),
                Err(error) => gaps.push(gap_for_vhost(vhost, only_vhost, error)?),
            }
        }
        // A second read may have shown that a binding was only just being made or removed.
        if let (Some(_), [(_, evidence)]) = (only_vhost, &probed[..]) {
            snapshot = evidence[0].snapshot.clone();
        }
        self.broker
            .confirm_link_states(&mut snapshot, only_vhost, observer)
            .await;
        let mut report = build_report(snapshot, probed, options);
        report.add(Vec::new(), gaps);
        Ok(report)
    }

    pub(super) async fn read_to_probe(
        &self,
        only_vhost: Option<&Name>,
        depth: ReadDepth,
        observer: Observer<'_>,
    ) -> Result<Snapshot, Error> {
        match only_vhost {
            Some(vhost) => self.read_vhost_to_depth(vhost, depth, observer).await,
            None => self.broker.read_and_verify(None, depth, observer).await,
        }
    }

    /// This gate must have admitted the intent. The others are admitted here.
    pub(super) async fn gates_to_probe_through(
        &self,
        intent: &Intent,
    ) -> Result<Vec<Self>, GateError> {
        let mut gates = self.gate_for_each_node();
        for other in &mut gates[1..] {
            self.require_same_cluster_as(other).await?;
            other.admit(intent).await?;
        }
        Ok(gates)
    }

    async fn probe_this_node(
        &mut self,
        task: ProbeTask<'_>,
        plan: &ProbePlan,
        snapshot: &Snapshot,
        stop: impl Future<Output = ()>,
    ) -> Result<NodeEvidence, GateError> {
        let delivery = task.options.delivery;
        let intent = intent_to_probe(Some(task.vhost), delivery);
        let mut firehose = self.reserve_firehose(&intent, task.vhost).await?;
        let sending = self.send_probes(&mut firehose, task, plan, snapshot.clone());
        let evidence = tokio::select! {
            evidence = sending => evidence,
            () = stop => Err(interrupted()),
        };
        let (outcome, result) = match &evidence {
            Ok(evidence) => (WriteOutcome::Applied, consequence(evidence, delivery)),
            Err(error) => (WriteOutcome::Failed, format!("failed: {error}")),
        };
        let summary = format!("{}: {result}", intent.description);
        self.end_tracing(firehose, outcome, &summary).await?;
        Ok(evidence?)
    }

    /// Sends every probe. If a result is unexpected, it reads the bindings again and repeats the
    /// probes whose results are still unexpected.
    async fn send_probes(
        &self,
        firehose: &mut Firehose,
        task: ProbeTask<'_>,
        plan: &ProbePlan,
        mut snapshot: Snapshot,
    ) -> Result<NodeEvidence, Error> {
        let ProbeTask {
            vhost, observer, ..
        } = task;
        let delivery = task.options.delivery;
        let node = firehose.node().clone();
        let probes: Vec<&Probe> = plan.probes().collect();
        if probes.is_empty() {
            return Ok(NodeEvidence {
                node,
                observations: Observations::new(),
                refused: BTreeMap::new(),
                snapshot,
            });
        }
        let mut exchanges: Vec<&Name> = probes.iter().map(|probe| &probe.exchange).collect();
        // The probes are sorted by exchange, so this leaves each exchange once.
        exchanges.dedup();
        self.start_tracing(firehose, &exchanges).await?;

        let mut sender = ProbeSender::connect(self, firehose, vhost, delivery).await?;
        let mut observations = sender.send(&probes, observer).await?;
        if !plan.surprises(&snapshot, &observations).is_empty() {
            tokio::time::sleep(RETRY_PAUSE).await;
            snapshot = (task.view)(self.read_vhost(vhost, observer).await?);
            let unexpected: Vec<Probe> = plan
                .surprises(&snapshot, &observations)
                .into_iter()
                .cloned()
                .collect();
            // If the firehose does not show the second try, the first result must not stay.
            for probe in &unexpected {
                observations.remove(probe);
            }
            let repeated: Vec<&Probe> = unexpected.iter().collect();
            observations.append(&mut sender.send(&repeated, observer).await?);
        }
        Ok(NodeEvidence {
            node,
            observations,
            refused: sender.close().await,
            snapshot,
        })
    }
}

/// Probes through each gate in turn. A node that several of them lead to counts once.
pub(super) async fn probe_each_node(
    gates: &mut [Gate],
    task: ProbeTask<'_>,
    plan: &ProbePlan,
    snapshot: &Snapshot,
    mut stop: Pin<&mut impl Future<Output = ()>>,
) -> Result<Vec<NodeEvidence>, GateError> {
    let mut all: Vec<NodeEvidence> = Vec::new();
    for gate in gates {
        let probing = gate.probe_this_node(task, plan, snapshot, stop.as_mut());
        let evidence = probing.await?;
        if all.iter().all(|earlier| earlier.node != evidence.node) {
            all.push(evidence);
        }
    }
    Ok(all)
}

pub(super) fn intent_to_probe(vhost: Option<&Name>, delivery: Delivery) -> Intent {
    let description = match delivery {
        Delivery::Real => "probe with real messages",
        Delivery::RolledBack => "probe with messages that are rolled back",
    };
    Intent::new(Action::Probe, vhost, description)
}

/// Among several vhosts, one that cannot be probed must not hide what the others show.
pub(super) fn gap_for_vhost(
    vhost: &Name,
    only_vhost: Option<&Name>,
    error: GateError,
) -> Result<Gap, GateError> {
    match error {
        GateError::Failed(error)
            if only_vhost.is_none()
                && matches!(error.kind(), ErrorKind::NotPermitted | ErrorKind::Conflict) =>
        {
            let advice = error.advice().trim_end_matches('.');
            let message = format!("vhost {vhost} was not probed: {error}. {advice}");
            Ok(Gap::new(GapKind::UnreadVhost, message).in_vhost(vhost))
        }
        error => Err(error),
    }
}

fn require_exchange(
    snapshot: &Snapshot,
    only_vhost: Option<&Name>,
    exchange: Option<&Name>,
) -> Result<(), Error> {
    let mut vhosts = snapshot.vhosts.values();
    let Some(exchange) = exchange.filter(|it| !vhosts.any(|vhost| vhost.exchange(it).is_some()))
    else {
        return Ok(());
    };
    let place = only_vhost.map_or("any vhost".into(), |vhost| format!("vhost {vhost}"));
    let message = format!("there is no exchange {exchange} in {place}");
    Err(Error::new(
        ErrorKind::NoSuchObject,
        message,
        CHECK_THE_NAMES,
    ))
}

pub(super) fn plan_probes(
    snapshot: &Snapshot,
    vhost: &Name,
    options: &ProbeOptions,
) -> Result<ProbePlan, Error> {
    let mut plan = ProbePlan::new(
        snapshot,
        vhost,
        &options.expected,
        options.exchange.as_ref(),
    )
    .map_err(|error| {
        Error::new(ErrorKind::NoSuchVhost, error.to_string(), CHECK_THE_NAMES).caused_by(error)
    })?;
    // Leave out the probes that could push a message out of a full queue, or that a link could
    // carry to another vhost or broker.
    if options.delivery == Delivery::Real {
        plan.spare_bounded_queues(snapshot);
        plan.spare_links(snapshot);
    }
    Ok(plan)
}

/// What the probe did to the queues, for the journal.
fn consequence(evidence: &NodeEvidence, delivery: Delivery) -> String {
    let messages = evidence.observations.len();
    match delivery {
        Delivery::Real => format!(
            "{} went to the queues that {} routed to",
            count(messages, "probe message"),
            agree(messages, "it was", "they were")
        ),
        Delivery::RolledBack => format!(
            "{} traced and rolled back, so no queue got any",
            count(messages, "message")
        ),
    }
}

fn interrupted() -> Error {
    Error::new(
        ErrorKind::Interrupted,
        "the probe was interrupted",
        "Run it again.",
    )
}
