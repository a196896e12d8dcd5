//! Listens to one node's firehose, and puts tracing back as it was, also after a crash.
//!
//! The API's call for tracing erases the vhost's description, tags and default queue type unless it repeats them.

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use unrouted_core::{Name, Table, Value};
use unrouted_publisher::wire::protocol::{AMQPClass, basic, queue};
use unrouted_publisher::wire::types::{AMQPValue, FieldTable};
use unrouted_publisher::wire::{self, Connection};
use unrouted_publisher::{Error as WireError, Field};

use super::{Gate, GateError, Intent};
use crate::http::{Reply, Session, segment};
use crate::{Amqp, Error};

/// What the broker holds for us at most, should we fall behind. The oldest records go first.
const BACKLOG_BYTES: i64 = 32 << 20;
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

    /// Records how tracing stands. Nothing is changed yet.
    pub(super) async fn lease_tracing(&mut self, intent: &Intent<'_>, vhost: &Name) -> Result<Lease, GateError> {
        let overview: crate::amqp::Overview = self.api_session()?.get_json("overview").await?;
        let node = overview.node.clone();
        self.identity.learn_listeners(&overview);
        self.overview = Some(overview);
        self.ask(intent, true)?;
        let amqp = self.amqp()?.ok_or_else(|| Error::new("there is no AMQP listener to use", "Add --amqp."))?;
        let is_on = vhost_settings(&self.api_session()?, vhost).await?["tracing"] == true;
        let mut unfinished = self.journal.unfinished_tracing(&vhost.lossy(), &node)?;
        unfinished.retain(|entry| entry.connection == self.connection_name());
        let was_on = is_on && unfinished.iter().all(|entry| entry.details["tracing"]["was_on"] == true);
        let details = json!({"tracing": Tracing { node: node.clone(), was_on }});
        let entry = self.record(intent, "started", &intent.act, details)?;
        let inherited = unfinished.iter().map(|entry| entry.id).collect();
        Ok(Lease { amqp, node: node.into(), vhost: vhost.clone(), was_on, entry, inherited })
    }

    /// `exchanges` narrows what the broker copies to us; without any, it is every publish.
    pub(super) async fn listen(&self, lease: &Lease, exchanges: &[&Name]) -> Result<Firehose, Error> {
        let options = lease.amqp.options(&lease.vhost, self.broker.timeout)?;
        let key = |exchange: &&Name| Some(format!("publish.{}", exchange.lossy())).filter(|key| key.len() < 256);
        let keys = exchanges.iter().map(key).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        let subscribe = async {
            let mut connection = Connection::open_plain(&options).await?;
            let limits =
                [("x-max-length-bytes".into(), Field::I64(BACKLOG_BYTES)), ("x-queue-type".into(), "classic".into())];
            let declare = queue::Declare {
                exclusive: true,
                auto_delete: true,
                arguments: wire::table(&limits)?,
                ..Default::default()
            };
            // An empty name means the queue that the channel declared last.
            connection.call(AMQPClass::Queue(queue::AMQPMethod::Declare(declare))).await?;
            for key in keys.unwrap_or_else(|| vec!["publish.#".into()]) {
                let bind = queue::Bind {
                    exchange: "amq.rabbitmq.trace".into(),
                    routing_key: wire::short(&key)?,
                    ..Default::default()
                };
                connection.call(AMQPClass::Queue(queue::AMQPMethod::Bind(bind))).await?;
            }
            let consume = basic::Consume { no_ack: true, ..Default::default() };
            connection.call(AMQPClass::Basic(basic::AMQPMethod::Consume(consume))).await?;
            Ok(connection)
        };
        let connection = self.in_time(subscribe).await.map_err(|error| lease.amqp.failure(&error))?;
        set_tracing(&self.api_session()?, &lease.vhost, true).await?;
        Ok(Firehose(connection))
    }

    /// If tracing cannot be put back, the entry stays open, and the next run inherits the duty.
    pub(super) async fn end_tracing(&self, lease: Lease, outcome: &str, summary: &str) -> Result<(), Error> {
        set_tracing(&self.api_session()?, &lease.vhost, lease.was_on).await.map_err(|error| {
            let cause = format!("tracing may still be on in vhost {} on {}: {error}", lease.vhost, lease.node.bare());
            Error::new(cause, "Run `unrouted probe --restore` with the same options.")
        })?;
        lease.inherited.iter().try_for_each(|entry| self.journal.set_outcome(*entry, "interrupted"))?;
        self.journal.conclude(lease.entry, outcome, summary)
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
        let fields = table(&self.0.next_headers().await?);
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

    pub(super) async fn close(self) {
        self.0.close().await;
    }
}

fn table(fields: &FieldTable) -> Table {
    fields.inner().iter().map(|(name, field)| (name.as_str().into(), value(field))).collect()
}

/// As far as routing tells values apart.
fn value(field: &AMQPValue) -> Value {
    match field {
        AMQPValue::Boolean(flag) => Value::Bool(*flag),
        AMQPValue::ShortShortInt(number) => Value::Byte(*number),
        AMQPValue::ShortShortUInt(number) => Value::UnsignedByte(*number),
        AMQPValue::ShortInt(number) => Value::Short(*number),
        AMQPValue::ShortUInt(number) => Value::UnsignedShort(*number),
        AMQPValue::LongInt(number) => Value::SignedInt(*number),
        AMQPValue::LongUInt(number) => Value::UnsignedInt(*number),
        AMQPValue::LongLongInt(number) => Value::Long(*number),
        AMQPValue::Float(number) => Value::Float(f64::from(*number).into()),
        AMQPValue::Double(number) => Value::Double((*number).into()),
        AMQPValue::DecimalValue(number) => Value::Decimal(number.scale, number.value),
        AMQPValue::Timestamp(seconds) => Value::Timestamp(*seconds),
        AMQPValue::ShortString(text) => Value::text(text.as_str()),
        AMQPValue::LongString(text) => Value::text(text.as_bytes()),
        AMQPValue::ByteArray(bytes) => Value::Binary(bytes.as_slice().into()),
        AMQPValue::FieldArray(items) => Value::Array(items.as_slice().iter().map(value).collect()),
        AMQPValue::FieldTable(fields) => Value::Table(table(fields)),
        AMQPValue::Void => Value::Void,
    }
}
