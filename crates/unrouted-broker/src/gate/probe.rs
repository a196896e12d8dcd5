//! Sends a probe's messages, and reads from the firehose where each was routed.

use std::time::Duration;

use unrouted_core::phrase::count;
use unrouted_core::probe::{Observation, Observations, Probe, ProbePlan};
use unrouted_core::{Expected, Gap, GapKind, Name, Report, Snapshot};
use unrouted_publisher::wire::Connection;
use unrouted_publisher::wire::protocol::{AMQPClass, tx};
use unrouted_publisher::{Error as WireError, Message};

use super::firehose::{Firehose, Lease};
use super::{Action, Gate, GateError, Intent};
use crate::{Error, Observer, Progress};

/// How many messages are sent before their records are read.
const BATCH: usize = 200;
/// How long after the last record the others may still come.
const SILENCE: Duration = Duration::from_secs(5);
/// The pause before the second try, in which a binding that was just being made has time to route.
const SETTLE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Delivery {
    /// In a transaction that is rolled back, so that no queue gets anything.
    #[default]
    RolledBack,
    /// Really published, with confirms.
    Real,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProbeOptions {
    pub expected: Expected,
    pub exchange: Option<Name>,
    pub delivery: Delivery,
    /// As for `check`.
    pub ignore: Vec<String>,
}

/// One vhost's probe under way.
struct Run<'r> {
    gate: &'r Gate,
    lease: &'r Lease,
    firehose: &'r mut Firehose,
    sender: Connection,
    delivery: Delivery,
    /// The start of each message's id.
    mark: String,
    sent: usize,
}

impl Gate {
    /// When `stop` comes, tracing is put back and the probe fails.
    pub async fn probe(
        &mut self,
        vhost: &Name,
        options: &ProbeOptions,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Report, GateError> {
        let report = self.try_probe(vhost, options, stop, observer).await;
        self.journal_failure(report)
    }

    async fn try_probe(
        &mut self,
        vhost: &Name,
        options: &ProbeOptions,
        stop: impl Future<Output = ()>,
        observer: Observer<'_>,
    ) -> Result<Report, GateError> {
        let how = if options.delivery == Delivery::Real {
            "real messages"
        } else {
            "messages that are rolled back"
        };
        let intent = Intent {
            action: Action::Probe,
            vhost: Some(vhost),
            act: format!("probe with {how}"),
        };
        self.admit(&intent).await?;
        let before = self.read_vhost(vhost, observer).await?;
        self.admit_again(&intent, &before).await?;
        let mistake = |cause: String| Error::new(cause, "Check --vhost and --exchange.");
        if let Some(name) = options
            .exchange
            .as_ref()
            .filter(|name| before.vhosts[vhost].exchange(name).is_none())
        {
            return Err(mistake(format!("there is no exchange {name} in vhost {vhost}")).into());
        }
        let mut plan = ProbePlan::new(&before, vhost, &options.expected, options.exchange.as_ref())
            .map_err(|error| mistake(error.to_string()))?;
        if options.delivery == Delivery::Real {
            plan.spare_bounded_queues(&before);
        }
        let mut held = self.lease_tracing(&intent, vhost).await?;
        let (node, observing) = (
            held.0.node.clone(),
            self.observe(&mut held, vhost, &plan, before, options.delivery, observer),
        );
        let observed = tokio::select! {
            observed = observing => observed,
            () = stop => Err(Error::new("the probe was interrupted", "Run it again.")),
        };
        let (outcome, consequence) = match &observed {
            Ok((_, seen)) if options.delivery == Delivery::Real => (
                "applied",
                format!(
                    "{} went to the queues that they were routed to",
                    count(seen.len(), "marked message")
                ),
            ),
            Ok((_, seen)) => (
                "applied",
                format!(
                    "{} routed, and no queue got any",
                    count(seen.len(), "message")
                ),
            ),
            Err(error) => ("failed", format!("failed: {error}")),
        };
        self.end_tracing(held, outcome, &format!("{}: {consequence}", intent.act))
            .await?;
        let (mut snapshot, observed) = observed?;

        snapshot.forget_routing_tables();
        // The snapshot is from before tracing was put back on this node.
        for probed in snapshot.vhosts.values_mut() {
            probed.tracing.retain(|mark| mark.node != node);
        }
        let mut report = unrouted_core::check(&snapshot, &options.ignore);
        options.expected.check(&snapshot, &mut report);
        plan.judge(&snapshot, &options.expected, &node, &observed, &mut report);
        let uncovered = snapshot.members.iter().filter(|member| **member != node).map(|member| {
            let message = format!(
                "node {} was not probed, and routes with tables of its own; probe it through its own --api and --amqp",
                member.bare()
            );
            Gap::new(GapKind::UnreadNode, message).on_node(member)
        });
        report.add(Vec::new(), uncovered.collect());
        report.probed_nodes.push(node);
        Ok(report)
    }

    /// The observations, and the snapshot to judge them by. What surprises is sent again after a fresh read.
    async fn observe(
        &self,
        (lease, firehose): &mut (Lease, Firehose),
        vhost: &Name,
        plan: &ProbePlan,
        before: Snapshot,
        delivery: Delivery,
        observer: Observer<'_>,
    ) -> Result<(Snapshot, Observations), Error> {
        let probes: Vec<&Probe> = plan.probes().collect();
        let mut exchanges: Vec<&Name> = probes.iter().map(|probe| &probe.exchange).collect();
        exchanges.dedup();
        if probes.is_empty() {
            return Ok((before, Observations::new()));
        }
        self.listen(lease, firehose, &exchanges).await?;
        let options = lease.amqp.options(vhost, self.broker.timeout)?;
        let open = async {
            if delivery == Delivery::Real {
                return Connection::open(&options).await;
            }
            let mut sender = Connection::open_plain(&options).await?;
            sender
                .call(AMQPClass::Tx(tx::AMQPMethod::Select(tx::Select {})))
                .await
                .map(|()| sender)
        };
        let sender = self
            .in_time(open)
            .await
            .map_err(|error| lease.amqp.failure(&error))?;
        let mark = format!("unrouted-probe-{}-", super::run_id()?);
        let mut run = Run {
            gate: self,
            lease,
            firehose,
            sender,
            delivery,
            mark,
            sent: 0,
        };

        let mut observed = run.send(&probes, observer).await?;
        let mut snapshot = before;
        if !plan.surprises(&snapshot, &observed).is_empty() {
            tokio::time::sleep(SETTLE).await;
            snapshot = self.read_vhost(vhost, observer).await?;
            let again: Vec<Probe> = plan
                .surprises(&snapshot, &observed)
                .into_iter()
                .cloned()
                .collect();
            observed.retain(|probe, _| again.binary_search(probe).is_err());
            observed.append(
                &mut run
                    .send(&again.iter().collect::<Vec<_>>(), observer)
                    .await?,
            );
        }
        run.sender.close().await;

        Ok((snapshot, observed))
    }
}

impl Run<'_> {
    async fn send(
        &mut self,
        probes: &[&Probe],
        observer: Observer<'_>,
    ) -> Result<Observations, Error> {
        let mut observed = Observations::new();
        for (number, batch) in probes.chunks(BATCH).enumerate() {
            observer(Progress::new(
                crate::Stage::Probing,
                (number * BATCH) as u64,
                probes.len() as u64,
            ));
            let (first, gate, lease) = (self.sent, self.gate, self.lease);
            let sent = gate
                .in_time(self.publish(batch))
                .await
                .map_err(|error| lease.amqp.failure(&error))?;
            let (before, mut deadline) = (observed.len(), tokio::time::Instant::now() + SILENCE);
            while observed.len() - before < sent.len() {
                let Ok(record) = tokio::time::timeout_at(deadline, self.firehose.next()).await
                else {
                    break;
                };
                let record = record.map_err(|error| lease.amqp.failure(&error))?;
                let own = record
                    .message_id
                    .lossy()
                    .strip_prefix(&self.mark)
                    .and_then(|rest| rest.parse::<usize>().ok());
                if let Some((probe, nacked)) = own.and_then(|own| sent.get(own.checked_sub(first)?))
                {
                    observed.insert(
                        (*probe).clone(),
                        Observation {
                            queues: record.queues.into_iter().collect(),
                            nacked: *nacked,
                        },
                    );
                    deadline = tokio::time::Instant::now() + SILENCE;
                }
            }
            if observed.is_empty() && !sent.is_empty() {
                let cause = format!(
                    "the firehose of {} showed none of the probes",
                    lease.node.bare()
                );
                return Err(Error::new(
                    cause,
                    "Tracing is switched on for one node, so --api and --amqp must lead to the same one.",
                ));
            }
        }
        Ok(observed)
    }

    /// The probes that AMQP can spell, and whether each was nacked.
    async fn publish<'p>(
        &mut self,
        batch: &[&'p Probe],
    ) -> Result<Vec<(&'p Probe, bool)>, WireError> {
        let mut sent = Vec::new();
        for probe in batch {
            let Some(message) = self.message(probe) else {
                continue;
            };
            self.sender.enqueue(&message)?;
            self.sent += 1;
            sent.push((
                *probe,
                self.delivery == Delivery::Real && !self.sender.next_confirm().await?,
            ));
        }
        if self.delivery == Delivery::RolledBack {
            self.sender
                .call(AMQPClass::Tx(tx::AMQPMethod::Rollback(tx::Rollback {})))
                .await?;
        }
        Ok(sent)
    }

    /// The mark is in properties, since a header could change the route.
    fn message(&self, probe: &Probe) -> Option<Message> {
        let [exchange, key] =
            [&probe.exchange, &probe.routing_key].map(|name| str::from_utf8(name).ok());
        let mut message = Message::new(
            exchange?,
            key?,
            "A routing probe from unrouted. Discard it.",
        );
        message.properties.headers = crate::amqp::fields(&probe.headers)?;
        message.properties.message_id = Some(format!("{}{}", self.mark, self.sent));
        (message.properties.app_id, message.properties.message_type) =
            (Some("unrouted".into()), Some("unrouted.probe".into()));
        Some(message)
    }
}
