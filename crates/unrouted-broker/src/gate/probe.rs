//! Tests a vhost's bindings on one node, by sending messages and watching where they are routed.
//!
//! Each such test message is a `Probe`. Where it was routed is its *observation*, which is read
//! from the firehose. The *firehose* is RabbitMQ's tracing: while it is on, a node sends a copy of
//! each publish, with the queues that it was routed to.

mod sender;

use std::collections::BTreeMap;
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
use sender::ProbeSender;

/// The pause before the second try. It gives a binding that was just being made time to route.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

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

/// Where the messages went, and the snapshot to compare that with.
struct ProbeEvidence {
    observations: Observations,
    /// The probes that the account may not publish, each with the broker's answer.
    refused: BTreeMap<Probe, String>,
    snapshot: Snapshot,
}

impl Gate {
    /// Probes one vhost on the node that the API leads to. If `stop` becomes ready first, tracing
    /// is put back and the probe fails.
    pub async fn probe(
        &mut self,
        vhost: &Name,
        options: &ProbeOptions,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Report, GateError> {
        let result = self.try_probe(vhost, options, stop, observer).await;
        self.record_early_failure(result)
    }

    /// Asks the guards, reads the vhost, and plans the probes. Then it sends them with tracing on,
    /// puts tracing back whatever the result, and compares where they went with the bindings.
    async fn try_probe(
        &mut self,
        vhost: &Name,
        options: &ProbeOptions,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Report, GateError> {
        let delivery = options.delivery;
        let description = match delivery {
            Delivery::Real => "probe with real messages",
            Delivery::RolledBack => "probe with messages that are rolled back",
        };
        let intent = Intent::new(Action::Probe, Some(vhost), description);
        self.admit(&intent).await?;
        // Real messages must not reach a shovel or a federation link. If another broker declares
        // the link, it shows here only as a consumer, so the clients are read too.
        let depth = match delivery {
            Delivery::Real => ReadDepth::WithClients,
            Delivery::RolledBack => ReadDepth::WithoutClients,
        };
        let snapshot = self.read_vhost_to_depth(vhost, depth, observer).await?;
        self.admit_after_read(&intent, &snapshot).await?;
        let plan = plan_probes(&snapshot, vhost, options)?;

        let mut firehose = self.reserve_firehose(&intent, vhost).await?;
        let node = firehose.node().clone();
        let sending = self.send_probes(&mut firehose, vhost, &plan, snapshot, delivery, observer);
        let evidence = tokio::select! {
            evidence = sending => evidence,
            () = stop => Err(interrupted()),
        };
        let (outcome, result) = match &evidence {
            Ok(evidence) => (WriteOutcome::Applied, consequence(evidence, delivery)),
            Err(error) => (WriteOutcome::Failed, format!("failed: {error}")),
        };
        self.end_tracing(firehose, outcome, &format!("{description}: {result}"))
            .await?;
        let mut evidence = evidence?;
        self.broker
            .confirm_link_states(&mut evidence.snapshot, Some(vhost), observer)
            .await;
        Ok(build_report(evidence, plan, options, node))
    }

    /// Sends every probe. If a result is unexpected, it reads the bindings again and repeats the
    /// probes whose results are still unexpected.
    async fn send_probes(
        &self,
        firehose: &mut Firehose,
        vhost: &Name,
        plan: &ProbePlan,
        mut snapshot: Snapshot,
        delivery: Delivery,
        observer: Observer<'_>,
    ) -> Result<ProbeEvidence, Error> {
        let probes: Vec<&Probe> = plan.probes().collect();
        if probes.is_empty() {
            return Ok(ProbeEvidence {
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
            snapshot = self.read_vhost(vhost, observer).await?;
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
        Ok(ProbeEvidence {
            observations,
            refused: sender.close().await,
            snapshot,
        })
    }
}

fn plan_probes(
    snapshot: &Snapshot,
    vhost: &Name,
    options: &ProbeOptions,
) -> Result<ProbePlan, Error> {
    let advice = "Check the names of the vhost and the exchange.";
    if let Some(exchange) = &options.exchange
        && snapshot.vhosts[vhost].exchange(exchange).is_none()
    {
        let message = format!("there is no exchange {exchange} in vhost {vhost}");
        return Err(Error::new(ErrorKind::NoSuchObject, message, advice));
    }
    let mut plan = ProbePlan::new(
        snapshot,
        vhost,
        &options.expected,
        options.exchange.as_ref(),
    )
    .map_err(|error| {
        Error::new(ErrorKind::NoSuchVhost, error.to_string(), advice).caused_by(error)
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
fn consequence(evidence: &ProbeEvidence, delivery: Delivery) -> String {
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

/// The report of a check in which the observations take the place of the routing tables.
fn build_report(
    evidence: ProbeEvidence,
    mut plan: ProbePlan,
    options: &ProbeOptions,
    node: Name,
) -> Report {
    let ProbeEvidence {
        observations,
        refused,
        mut snapshot,
    } = evidence;
    plan.leave_out_refused(&refused);
    snapshot.forget_routing_tables();
    // The snapshot may show this node's tracing mark (the exchange that says that we have switched
    // tracing on), which has been removed since.
    for vhost in snapshot.vhosts.values_mut() {
        vhost.tracing.retain(|mark| mark.node != node);
    }
    let mut report = unrouted_core::check(&snapshot, &options.ignore);
    options.expected.check(&snapshot, &mut report);
    plan.judge(
        &snapshot,
        &options.expected,
        &node,
        &observations,
        &mut report,
    );

    let mut gaps = Vec::new();
    for member in &snapshot.members {
        if *member != node {
            gaps.push(unprobed_node_gap(member));
        }
    }
    report.add(Vec::new(), gaps);
    report.probed_nodes.push(node);
    report
}

fn unprobed_node_gap(node: &Name) -> Gap {
    let message = format!(
        "node {} was not probed, and each node has its own routing tables. Run `unrouted probe` \
         with that node's --api and --amqp",
        node.bare()
    );
    Gap::new(GapKind::UnreadNode, message).on_node(node)
}

fn interrupted() -> Error {
    Error::new(
        ErrorKind::Interrupted,
        "the probe was interrupted",
        "Run it again.",
    )
}
