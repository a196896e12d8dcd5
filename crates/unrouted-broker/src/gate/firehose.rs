//! Listens to one node's firehose, and puts tracing back as it was, also after a crash.
//!
//! The API's call for tracing erases the vhost's description, tags and default queue type unless it repeats them.

use std::collections::BTreeSet;
use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use unrouted_core::{Name, Table, Value};
use unrouted_publisher::wire::protocol::{AMQPClass, basic, queue};
use unrouted_publisher::wire::{self, Connection};
use unrouted_publisher::{Error as WireError, Field};

use super::{Action, Gate, GateError, Intent};
use crate::http::{Reply, Session, segment};
use crate::journal::{Entry, Selection};
use crate::{Amqp, Error};

/// What the broker holds for us at most, should we fall behind. The oldest records go first.
const BACKLOG_BYTES: i64 = 32 << 20;
const RESOURCE_LOCKED: u16 = 405;
const NEEDS: &str =
    "Switching the firehose on takes an account with the `administrator` tag and a permission in the vhost.";

/// What has to be undone, as the journal holds it.
#[derive(Serialize, Deserialize)]
struct Tracing {
    node: String,
    was_on: bool,
}

/// One publish, as the firehose tells it.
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
    fn api_session(&self) -> Result<Session<'_>, Error> {
        let missing = || Error::new("the firehose is switched on through the management API", "Add --api.");
        self.broker.api.as_ref().ok_or_else(missing)?.session(self.broker.timeout)
    }

    /// Makes sure that no other run traces this vhost on this node, and records how tracing stands.
    pub(super) async fn lease_tracing(
        &mut self,
        intent: &Intent<'_>,
        vhost: &Name,
    ) -> Result<(Lease, Firehose), GateError> {
        let overview: crate::amqp::Overview = self.api_session()?.get_json("overview").await?;
        let node = overview.node.clone();
        self.identity.learn_listeners(&overview);
        self.overview = Some(overview);
        self.ask(intent, true)?;
        let amqp = self.amqp()?.ok_or_else(|| Error::new("there is no AMQP listener to use", "Add --amqp."))?;
        let firehose = self.claim(&amqp, vhost, &node).await?;
        let is_on = vhost_settings(&self.api_session()?, vhost).await?["tracing"] == true;
        let mut unfinished = self.unfinished_tracing()?;
        unfinished
            .retain(|entry| entry.vhost.as_deref() == Some(&vhost.lossy()) && entry.details["tracing"]["node"] == node);
        let was_on = is_on && unfinished.iter().all(|entry| entry.details["tracing"]["was_on"] == true);
        let entry =
            self.record(intent, "started", &intent.act, json!({"tracing": Tracing { node: node.clone(), was_on }}))?;
        let inherited = unfinished.iter().map(|entry| entry.id).collect();
        Ok((Lease { amqp, node: node.into(), vhost: vhost.clone(), was_on, entry, inherited }, firehose))
    }

    /// The runs that switched tracing on, and are not known to have put it back.
    fn unfinished_tracing(&self) -> Result<Vec<Entry>, Error> {
        let mut open = self.entries(Selection { outcome: Some("started".into()), ..Selection::default() })?;
        open.retain(|entry| entry.details["tracing"].is_object());
        Ok(open)
    }

    /// Puts tracing back wherever a probe or a sample was cut off, and returns those vhosts.
    pub async fn restore_tracing(&mut self, only: Option<&Name>) -> Result<BTreeSet<Name>, GateError> {
        self.acquaint().await;
        let traced = self.unfinished_tracing()?.into_iter().filter_map(|entry| entry.vhost.map(Name::from));
        let vhosts: BTreeSet<Name> = traced.filter(|vhost| only.is_none_or(|only| only == vhost)).collect();
        for vhost in &vhosts {
            let intent = Intent { action: Action::Probe, vhost: Some(vhost), act: "restore tracing".into() };
            self.admit(&intent).await?;
            let held = self.lease_tracing(&intent, vhost).await?;
            self.end_tracing(held, "applied", "restore tracing: it is as it was before any probe").await?;
        }
        Ok(vhosts)
    }

    /// The queue is exclusive and has a fixed name, so it is also the lock, which goes with its connection.
    async fn claim(&self, amqp: &Amqp, vhost: &Name, node: &str) -> Result<Firehose, Error> {
        let (options, name) = (amqp.options(vhost, self.broker.timeout)?, format!("unrouted.firehose.{node}"));
        let declare = async || {
            let mut connection = Connection::open_plain(&options).await?;
            let limits =
                [("x-max-length-bytes".into(), Field::I64(BACKLOG_BYTES)), ("x-queue-type".into(), "classic".into())];
            let declare = queue::Declare {
                queue: wire::short(&name)?,
                exclusive: true,
                arguments: wire::table(&limits)?,
                ..Default::default()
            };
            connection.call(AMQPClass::Queue(queue::AMQPMethod::Declare(declare))).await.map(|()| Firehose(connection))
        };
        for _ in 0..4 {
            match self.in_time(declare()).await {
                // The queue of a run that has just ended takes a moment to go.
                Err(WireError::Refused { reply_code: RESOURCE_LOCKED, .. }) => {
                    tokio::time::sleep(Duration::from_millis(500)).await
                }
                claimed => return claimed.map_err(|error| amqp.failure(&error)),
            }
        }
        Err(Error::new(format!("another probe or sample is tracing vhost {vhost} on {node}"), "Wait for it to end."))
    }

    /// `exchanges` narrows what the broker copies to us; without any, it is every publish.
    pub(super) async fn listen(
        &self,
        lease: &Lease,
        Firehose(connection): &mut Firehose,
        exchanges: &[&Name],
    ) -> Result<(), Error> {
        let key = |exchange: &&Name| Some(format!("publish.{}", exchange.lossy())).filter(|key| key.len() < 256);
        let keys = exchanges.iter().map(key).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        let subscribe = async {
            // An empty name means the queue that the channel declared last.
            for key in keys.unwrap_or_else(|| vec!["publish.#".into()]) {
                let bind = queue::Bind {
                    exchange: "amq.rabbitmq.trace".into(),
                    routing_key: wire::short(&key)?,
                    ..Default::default()
                };
                connection.call(AMQPClass::Queue(queue::AMQPMethod::Bind(bind))).await?;
            }
            let consume = basic::Consume { no_ack: true, ..Default::default() };
            connection.call(AMQPClass::Basic(basic::AMQPMethod::Consume(consume))).await
        };
        self.in_time(subscribe).await.map_err(|error| lease.amqp.failure(&error))?;
        set_tracing(&self.api_session()?, &lease.vhost, true).await
    }

    /// If tracing cannot be put back, the entry stays open, and the next run inherits the duty.
    pub(super) async fn end_tracing(
        &self,
        (lease, firehose): (Lease, Firehose),
        outcome: &str,
        summary: &str,
    ) -> Result<(), Error> {
        if !lease.was_on {
            set_tracing(&self.api_session()?, &lease.vhost, false).await.map_err(|error| {
                let cause =
                    format!("tracing may still be on in vhost {} on {}: {error}", lease.vhost, lease.node.bare());
                Error::new(cause, "Run `unrouted probe --restore` with the same options.")
            })?;
        }
        lease.inherited.iter().try_for_each(|entry| self.journal.set_outcome(*entry, "interrupted"))?;
        let concluded = self.journal.conclude(lease.entry, outcome, summary);
        firehose.0.close().await;
        concluded
    }
}

async fn vhost_settings(api: &Session<'_>, vhost: &Name) -> Result<Json, Error> {
    match api.get(&format!("vhosts/{}", segment(vhost))).await? {
        Reply::Body(body) => serde_json::from_slice(&body)
            .map_err(|error| Error::new(format!("vhost {vhost} is not described in JSON: {error}"), NEEDS)),
        Reply::Refused(status, reason) => {
            Err(Error::new(format!("the API answered {status} {reason} for vhost {vhost}"), NEEDS))
        }
    }
}

async fn set_tracing(api: &Session<'_>, vhost: &Name, tracing: bool) -> Result<(), Error> {
    let settings = vhost_settings(api, vhost).await?;
    if settings["tracing"] == tracing {
        return Ok(());
    }
    let tags: Vec<&str> = settings["tags"].as_array().into_iter().flatten().filter_map(Json::as_str).collect();
    let mut body = json!({"tracing": tracing, "tags": tags.join(",")});
    for field in ["description", "default_queue_type"] {
        if settings[field].as_str().is_some_and(|text| text != "undefined") {
            body[field] = settings[field].clone();
        }
    }
    match api.request(Method::PUT, &format!("vhosts/{}", segment(vhost)), Some(&body)).await? {
        Reply::Body(_) => Ok(()),
        Reply::Refused(status, reason) => {
            Err(Error::new(format!("tracing cannot be switched: the API answered {status} {reason}"), NEEDS))
        }
    }
}

impl Firehose {
    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Record, WireError> {
        let fields = crate::amqp::table(&self.0.next_headers().await?);
        let text = |table: &Table, name| table.get(name).and_then(Value::as_text).cloned().unwrap_or_default();
        let inner = |table: &Table, name| {
            if let Some(Value::Table(inner)) = table.get(name) { inner.clone() } else { Table::default() }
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
