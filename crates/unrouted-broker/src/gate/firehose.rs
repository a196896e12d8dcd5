//! Listens to one node's firehose, and puts tracing back as it was, also after a crash.

mod restore;
mod switch;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::{Name, Table, TracingMark, Value};
use unrouted_publisher::wire::protocol::{AMQPClass, basic, queue};
use unrouted_publisher::wire::{self, Connection};
use unrouted_publisher::{Error as WireError, Field};

use super::{Gate, GateError, Intent};
use crate::journal::Selection;
use crate::{Amqp, Error};

/// What the broker holds for us at most, should we fall behind. The oldest records go first.
const BACKLOG_BYTES: i64 = 32 << 20;
const RESOURCE_LOCKED: u16 = 405;

/// What has to be undone, as the journal holds it.
#[derive(Serialize, Deserialize)]
struct Tracing {
    node: Name,
    was_on: bool,
}

/// The journal's entry of a run that is not known to have put tracing back.
struct OpenEntry {
    id: i64,
    vhost: Name,
    node: Name,
    was_on: bool,
}

/// One publish, as the firehose tells it.
#[derive(Default)]
pub(super) struct Record {
    pub(super) exchange: Name,
    pub(super) routing_key: Name,
    pub(super) headers: Table,
    pub(super) message_id: Name,
    pub(super) queues: Vec<Name>,
    pub(super) user: Name,
    pub(super) connection: Name,
}

/// Tracing that we are answerable for, until [`Gate::end_tracing`].
pub(super) struct Lease {
    pub(super) amqp: Amqp,
    pub(super) node: Name,
    vhost: Name,
    was_on: bool,
    entry: i64,
    /// The entries of runs that were cut off before they could put it back.
    inherited: Vec<i64>,
}

pub(super) struct Firehose(Connection);

impl Gate {
    /// Where AMQP is to be had, and the node that the API leads to.
    async fn firehose_access(&mut self, intent: &Intent<'_>) -> Result<(Amqp, Name), GateError> {
        let overview: crate::amqp::Overview = self.api_session()?.get_json("overview").await?;
        let node = overview.node.clone();
        self.identity.learn_listeners(&overview);
        self.overview = Some(overview);
        self.ask(intent, true)?;
        let amqp = self
            .amqp()?
            .ok_or_else(|| Error::new("there is no AMQP listener to use", "Add --amqp."))?;
        Ok((amqp, node.into()))
    }

    /// Makes sure that no other run traces this vhost on this node, and records how tracing stands.
    pub(super) async fn lease_tracing(
        &mut self,
        intent: &Intent<'_>,
        vhost: &Name,
    ) -> Result<(Lease, Firehose), GateError> {
        let (amqp, node) = self.firehose_access(intent).await?;
        let firehose = self.claim(&amqp, vhost, &node).await?;
        let is_on = self.is_tracing(vhost, &node).await?;
        let unfinished = self.open_entries_at(vhost, &node)?;
        let is_ours = self.has_mark(&amqp, vhost, &node).await?
            || unfinished.iter().any(|entry| !entry.was_on);
        let was_on = is_on && !is_ours;
        let entry = self.record(
            intent,
            "started",
            &intent.act,
            json!({"tracing": Tracing { node: node.clone(), was_on }}),
        )?;
        let inherited = unfinished.iter().map(|entry| entry.id).collect();
        Ok((
            Lease {
                amqp,
                node,
                vhost: vhost.clone(),
                was_on,
                entry,
                inherited,
            },
            firehose,
        ))
    }

    fn open_entries(&self) -> Result<Vec<OpenEntry>, Error> {
        let mut open = Vec::new();
        for entry in self.entries(Selection {
            outcome: Some("started".into()),
            ..Selection::default()
        })? {
            if let Ok(Tracing { node, was_on }) = Tracing::deserialize(&entry.details["tracing"])
                && let Some(vhost) = entry.vhost
            {
                open.push(OpenEntry {
                    id: entry.id,
                    vhost: vhost.into(),
                    node,
                    was_on,
                });
            }
        }
        Ok(open)
    }

    fn open_entries_at(&self, vhost: &Name, node: &Name) -> Result<Vec<OpenEntry>, Error> {
        let mut open = self.open_entries()?;
        open.retain(|entry| entry.vhost == *vhost && entry.node == *node);
        Ok(open)
    }

    /// The queue is exclusive and has a fixed name, so it is also the lock, which goes with its connection.
    async fn claim(&self, amqp: &Amqp, vhost: &Name, node: &Name) -> Result<Firehose, Error> {
        let options = amqp.options(vhost, self.broker.timeout)?;
        let name = TracingMark::name(node);
        let declare = async || {
            let mut connection = Connection::open_plain(&options).await?;
            let limits = [
                ("x-max-length-bytes".into(), Field::I64(BACKLOG_BYTES)),
                ("x-queue-type".into(), "classic".into()),
            ];
            let declare = queue::Declare {
                queue: wire::short(&name.lossy())?,
                exclusive: true,
                arguments: wire::table(&limits)?,
                ..Default::default()
            };
            connection
                .call(AMQPClass::Queue(queue::AMQPMethod::Declare(declare)))
                .await
                .map(|()| Firehose(connection))
        };
        for _ in 0..4 {
            match self.in_time(declare()).await {
                // The queue of a run that has just ended takes a moment to go.
                Err(WireError::Refused {
                    reply_code: RESOURCE_LOCKED,
                    ..
                }) => tokio::time::sleep(Duration::from_millis(500)).await,
                claimed => return claimed.map_err(|error| amqp.failure(&error)),
            }
        }
        let cause = format!(
            "another probe or sample is tracing vhost {vhost} on {}",
            node.bare()
        );
        Err(Error::new(cause, "Wait for it to end."))
    }

    /// `exchanges` narrows what the broker copies to us; without any, it is every publish.
    pub(super) async fn listen(
        &self,
        lease: &Lease,
        Firehose(connection): &mut Firehose,
        exchanges: &[&Name],
    ) -> Result<(), Error> {
        let key = |exchange: &&Name| {
            Some(format!("publish.{}", exchange.lossy())).filter(|key| key.len() < 256)
        };
        let keys = exchanges
            .iter()
            .map(key)
            .collect::<Option<Vec<_>>>()
            .filter(|keys| !keys.is_empty());
        let subscribe = async {
            // An empty name means the queue that the channel declared last.
            for key in keys.unwrap_or_else(|| vec!["publish.#".into()]) {
                let bind = queue::Bind {
                    exchange: "amq.rabbitmq.trace".into(),
                    routing_key: wire::short(&key)?,
                    ..Default::default()
                };
                connection
                    .call(AMQPClass::Queue(queue::AMQPMethod::Bind(bind)))
                    .await?;
            }
            let consume = basic::Consume {
                no_ack: true,
                ..Default::default()
            };
            connection
                .call(AMQPClass::Basic(basic::AMQPMethod::Consume(consume)))
                .await
        };
        self.in_time(subscribe)
            .await
            .map_err(|error| lease.amqp.failure(&error))?;
        if !lease.was_on {
            self.add_mark(&lease.amqp, &lease.vhost, &lease.node)
                .await?;
        }
        self.start_tracing(&lease.vhost, &lease.node).await
    }

    /// If tracing cannot be put back, the entry stays open, and the next run inherits the duty.
    pub(super) async fn end_tracing(
        &self,
        (lease, firehose): (Lease, Firehose),
        outcome: &str,
        summary: &str,
    ) -> Result<(), Error> {
        if !lease.was_on {
            let Lease {
                amqp, vhost, node, ..
            } = &lease;
            let stopped = self.stop_tracing(vhost, node).await;
            stopped.map_err(|error| Error::new(still_on(vhost, node, &error), restore::ADVICE))?;
            if self.names_of("vhosts").await?.contains(vhost) {
                self.remove_mark(amqp, vhost, node).await.map_err(|error| {
                    let cause = format!(
                        "tracing is off, but exchange {} is left: {error}",
                        TracingMark::name(node)
                    );
                    Error::new(
                        cause,
                        "Run `unrouted probe --restore` with the same options.",
                    )
                })?;
            }
        }
        lease
            .inherited
            .iter()
            .try_for_each(|entry| self.journal.set_outcome(*entry, "interrupted"))?;
        let concluded = self.journal.conclude(lease.entry, outcome, summary);
        firehose.0.close().await;
        concluded
    }
}

fn still_on(vhost: &Name, node: &Name, error: &Error) -> String {
    format!(
        "tracing may still be on in vhost {vhost} on {}: {error}",
        node.bare()
    )
}

impl Firehose {
    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Record, WireError> {
        let fields = crate::amqp::table(&self.0.next_headers().await?);
        let text = |table: &Table, name| {
            table
                .get(name)
                .and_then(Value::as_text)
                .cloned()
                .unwrap_or_default()
        };
        let inner = |table: &Table, name| {
            if let Some(Value::Table(inner)) = table.get(name) {
                inner.clone()
            } else {
                Table::default()
            }
        };
        let texts = |name| match fields.get(name) {
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_text).cloned().collect(),
            _ => Vec::new(),
        };
        let properties = inner(&fields, "properties");
        Ok(Record {
            exchange: text(&fields, "exchange_name"),
            routing_key: texts("routing_keys").into_iter().next().unwrap_or_default(),
            headers: inner(&properties, "headers"),
            message_id: text(&properties, "message_id"),
            queues: texts("routed_queues"),
            user: text(&fields, "user"),
            connection: text(&fields, "connection"),
        })
    }
}
