//! Publishes a probe's messages, and reads from the firehose where each one was routed.
//!
//! A `Probe` is one test message, and its *observation* is where it was routed. The *firehose* is
//! RabbitMQ's tracing: while it is on, a node sends a copy of each publish, with the queues that it
//! was routed to.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use unrouted_core::Name;
use unrouted_core::probe::{Observation, Observations, Probe};
use unrouted_publisher::wire::Connection;
use unrouted_publisher::wire::protocol::{AMQPClass, confirm, tx};
use unrouted_publisher::{Error as WireError, Message, Options};

use super::Delivery;
use crate::error::{Error, ErrorKind};
use crate::gate::firehose::Firehose;
use crate::gate::{Gate, new_run_id};
use crate::progress::{Observer, Progress, Stage};

/// How many messages are sent before the firehose is read.
const BATCH_SIZE: usize = 200;
/// If the firehose shows none of our messages for this long, the others are not waited for.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);
/// The code with which the broker closes the channel when a permission forbids a publish.
const ACCESS_REFUSED: u16 = 403;
const BODY: &str = "A routing probe from unrouted. Discard it.";

pub(super) struct ProbeSender<'a> {
    gate: &'a Gate,
    firehose: &'a mut Firehose,
    connection: Connection,
    delivery: Delivery,
    /// Each message's id is this prefix and the message's number.
    id_prefix: String,
    next_number: usize,
    /// The probes that the account may not publish, each with the broker's answer.
    refused: BTreeMap<Probe, String>,
}

struct SentProbe<'p> {
    probe: &'p Probe,
    nacked: bool,
}

/// By the number of their message.
type SentProbes<'p> = BTreeMap<usize, SentProbe<'p>>;

impl<'a> ProbeSender<'a> {
    pub(super) async fn connect(
        gate: &'a Gate,
        firehose: &'a mut Firehose,
        vhost: &Name,
        delivery: Delivery,
    ) -> Result<Self, Error> {
        let options = firehose.amqp.options(vhost, gate.broker.timeout)?;
        let connection = gate
            .with_timeout(open_connection(&options, delivery))
            .await
            .map_err(|error| firehose.amqp.failure(&error))?;
        Ok(Self {
            gate,
            firehose,
            connection,
            delivery,
            id_prefix: format!("unrouted-probe-{}-", new_run_id()?),
            next_number: 0,
            refused: BTreeMap::new(),
        })
    }

    /// Returns the probes that the broker refused, each with its answer.
    pub(super) async fn close(self) -> BTreeMap<Probe, String> {
        self.connection.close().await;
        self.refused
    }

    /// Sends the probes. One that the firehose does not show has no observation. It fails if the
    /// firehose shows nothing of the first batch that was sent.
    pub(super) async fn send(
        &mut self,
        probes: &[&Probe],
        observer: Observer<'_>,
    ) -> Result<Observations, Error> {
        let total = probes.len() as u64;
        let mut observations = Observations::new();
        for (index, batch) in probes.chunks(BATCH_SIZE).enumerate() {
            observer(Progress::new(
                Stage::Probing,
                (index * BATCH_SIZE) as u64,
                total,
            ));
            tracing::debug!(probes = batch.len(), "sending probe messages");
            let sent = self
                .publish_allowed(batch)
                .await
                .map_err(|error| self.firehose.amqp.failure(&error))?;
            self.observe(&sent, &mut observations).await?;
            if observations.is_empty() && !sent.is_empty() {
                return Err(firehose_is_silent(self.firehose.node()));
            }
        }
        Ok(observations)
    }

    /// Publishes the probes that the account may publish, and records the others.
    ///
    /// The broker closes the channel at the first publish that it refuses, and does not say which
    /// one that was. So after a refusal the probes are sent one at a time. Real messages always
    /// are, because none may be sent twice.
    async fn publish_allowed<'p>(
        &mut self,
        batch: &[&'p Probe],
    ) -> Result<SentProbes<'p>, WireError> {
        if self.delivery == Delivery::RolledBack
            && let Ok(sent) = self.publish_unless_refused(batch).await?
        {
            return Ok(sent);
        }
        let mut sent = SentProbes::new();
        for &probe in batch {
            match self.publish_unless_refused(&[probe]).await? {
                Ok(mut one) => sent.append(&mut one),
                Err(reply) => {
                    self.refused.insert(probe.clone(), reply);
                }
            }
        }
        Ok(sent)
    }

    /// The inner error is the broker's answer to a refused publish. The channel is open again then.
    async fn publish_unless_refused<'p>(
        &mut self,
        batch: &[&'p Probe],
    ) -> Result<Result<SentProbes<'p>, String>, WireError> {
        let gate = self.gate;
        match gate.with_timeout(self.publish(batch)).await {
            Err(WireError::Refused {
                reply_code: ACCESS_REFUSED,
                reply_text,
                ..
            }) => {
                gate.with_timeout(self.connection.reopen_plain()).await?;
                gate.with_timeout(select_mode(&mut self.connection, self.delivery))
                    .await?;
                Ok(Err(reply_text))
            }
            other => other.map(Ok),
        }
    }

    /// Publishes the probes that AMQP can carry, and returns those.
    async fn publish<'p>(&mut self, batch: &[&'p Probe]) -> Result<SentProbes<'p>, WireError> {
        let mut sent = SentProbes::new();
        for probe in batch {
            let Some(message) = self.message_for(probe) else {
                continue;
            };
            self.connection.enqueue(&message)?;
            let number = self.next_number;
            self.next_number += 1;
            // `next_confirm` gives true for an ack. A transaction has no confirms.
            let nacked = match self.delivery {
                Delivery::Real => !self.connection.next_confirm().await?,
                Delivery::RolledBack => false,
            };
            sent.insert(number, SentProbe { probe, nacked });
        }
        if self.delivery == Delivery::RolledBack {
            let rollback = AMQPClass::Tx(tx::AMQPMethod::Rollback(tx::Rollback {}));
            self.connection.call(rollback).await?;
        }
        Ok(sent)
    }

    /// Reads the firehose until it has shown all of `sent`, or has been silent for too long.
    async fn observe(
        &mut self,
        sent: &SentProbes<'_>,
        observations: &mut Observations,
    ) -> Result<(), Error> {
        // `observations` also holds the earlier batches. Each probe of this batch adds one more.
        let wanted = observations.len() + sent.len();
        let mut deadline = Instant::now() + SILENCE_TIMEOUT;
        while observations.len() < wanted {
            let Ok(traced) = timeout_at(deadline, self.firehose.next()).await else {
                break;
            };
            let traced = traced?;
            if let Some(number) = self.number_of(&traced.message_id)
                && let Some(message) = sent.get(&number)
            {
                let observation = Observation {
                    queues: traced.queues.into_iter().collect(),
                    nacked: message.nacked,
                };
                observations.insert(message.probe.clone(), observation);
                deadline = Instant::now() + SILENCE_TIMEOUT;
            }
        }
        Ok(())
    }

    /// `None` for a message that this sender did not publish.
    fn number_of(&self, message_id: &Name) -> Option<usize> {
        message_id
            .lossy()
            .strip_prefix(&self.id_prefix)?
            .parse()
            .ok()
    }

    /// `None` if AMQP cannot carry the probe. The message is marked only in its properties,
    /// because a header could change its route.
    fn message_for(&self, probe: &Probe) -> Option<Message> {
        let exchange = str::from_utf8(&probe.exchange).ok()?;
        let routing_key = str::from_utf8(&probe.routing_key).ok()?;
        let mut message = Message::new(exchange, routing_key, BODY);
        message.properties.headers = crate::amqp::fields(&probe.headers)?;
        message.properties.message_id = Some(format!("{}{}", self.id_prefix, self.next_number));
        message.properties.app_id = Some("unrouted".into());
        message.properties.message_type = Some("unrouted.probe".into());
        Some(message)
    }
}

async fn open_connection(options: &Options, delivery: Delivery) -> Result<Connection, WireError> {
    let mut connection = Connection::open_plain(options).await?;
    select_mode(&mut connection, delivery).await?;
    Ok(connection)
}

/// Selects confirms for real messages, and a transaction for messages that are rolled back.
async fn select_mode(connection: &mut Connection, delivery: Delivery) -> Result<(), WireError> {
    let select = match delivery {
        Delivery::Real => AMQPClass::Confirm(confirm::AMQPMethod::Select(confirm::Select {
            nowait: false,
        })),
        Delivery::RolledBack => AMQPClass::Tx(tx::AMQPMethod::Select(tx::Select {})),
    };
    connection.call(select).await
}

fn firehose_is_silent(node: &Name) -> Error {
    Error::new(
        ErrorKind::WrongBroker,
        format!(
            "the firehose of {} showed none of the probe messages (the firehose is RabbitMQ's \
             trace of published messages)",
            node.bare()
        ),
        "Tracing is switched on for one node only. The addresses of the management API and of AMQP \
         must both lead to that node. If they do, check that the node is not overloaded, and probe \
         again.",
    )
}
