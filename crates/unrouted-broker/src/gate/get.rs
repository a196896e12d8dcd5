//! Getting messages from a queue. No mode of it is a peek.
//!
//! It goes over AMQP, and settles the messages only once all are in hand. The management API removes them first, and
//! loses them if it then cannot write one as JSON.

use serde_json::json;
use unrouted_core::phrase::count;
use unrouted_core::{Name, Table};
use unrouted_publisher::Error as WireError;
use unrouted_publisher::wire::protocol::{AMQPClass, basic};
use unrouted_publisher::wire::{Connection, Delivery};

use super::{Action, Gate, GateError, Intent};
use crate::Error;

/// No more messages are fetched once so much is in hand.
const ENOUGH_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum GetMode {
    Requeue,
    RejectAndRequeue,
    Remove,
    RejectAndRemove,
}

impl GetMode {
    pub const ALL: [Self; 4] = [
        Self::Requeue,
        Self::RejectAndRequeue,
        Self::Remove,
        Self::RejectAndRemove,
    ];

    /// As the management API calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Requeue => "ack_requeue_true",
            Self::RejectAndRequeue => "reject_requeue_true",
            Self::Remove => "ack_requeue_false",
            Self::RejectAndRemove => "reject_requeue_false",
        }
    }

    pub fn removes(self) -> bool {
        matches!(self, Self::Remove | Self::RejectAndRemove)
    }

    pub fn consequence(self) -> &'static str {
        match self {
            Self::Requeue | Self::RejectAndRequeue => {
                "put back marked redelivered, unless past a quorum queue's delivery limit"
            }
            Self::Remove => "removed for good",
            Self::RejectAndRemove => {
                "removed, and dead-lettered if the queue has a dead-letter exchange"
            }
        }
    }

    fn settle(self, delivery_tag: u64) -> AMQPClass {
        AMQPClass::Basic(match self {
            Self::Remove => basic::AMQPMethod::Ack(basic::Ack {
                delivery_tag,
                multiple: false,
            }),
            Self::Requeue => basic::AMQPMethod::Nack(basic::Nack {
                delivery_tag,
                multiple: false,
                requeue: true,
            }),
            _ => basic::AMQPMethod::Reject(basic::Reject {
                delivery_tag,
                requeue: !self.removes(),
            }),
        })
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Got {
    pub exchange: Name,
    pub routing_key: Name,
    pub redelivered: bool,
    /// Those that are set, without the headers.
    pub properties: Vec<(&'static str, String)>,
    pub headers: Table,
    pub body: Vec<u8>,
}

impl From<Delivery> for Got {
    fn from(
        Delivery {
            envelope,
            properties: own,
            body,
        }: Delivery,
    ) -> Self {
        fn shown(value: &Option<impl ToString>) -> Option<String> {
            value.as_ref().map(ToString::to_string)
        }
        let properties = [
            ("content_type", shown(own.content_type())),
            ("content_encoding", shown(own.content_encoding())),
            ("delivery_mode", shown(own.delivery_mode())),
            ("priority", shown(own.priority())),
            ("correlation_id", shown(own.correlation_id())),
            ("reply_to", shown(own.reply_to())),
            ("expiration", shown(own.expiration())),
            ("message_id", shown(own.message_id())),
            ("timestamp", shown(own.timestamp())),
            ("type", shown(own.kind())),
            ("user_id", shown(own.user_id())),
            ("app_id", shown(own.app_id())),
        ];
        Self {
            exchange: envelope.exchange.as_str().into(),
            routing_key: envelope.routing_key.as_str().into(),
            redelivered: envelope.redelivered,
            properties: properties
                .into_iter()
                .filter_map(|(name, value)| Some((name, value?)))
                .collect(),
            headers: own
                .headers()
                .as_ref()
                .map(crate::amqp::table)
                .unwrap_or_default(),
            body,
        }
    }
}

impl Gate {
    /// The messages, and in words what became of them.
    pub async fn get(
        &mut self,
        vhost: &Name,
        queue: &Name,
        mode: GetMode,
        most: usize,
    ) -> Result<(Vec<Got>, String), GateError> {
        let got = self.try_get(vhost, queue, mode, most).await;
        self.journal_failure(got)
    }

    async fn try_get(
        &mut self,
        vhost: &Name,
        queue: &Name,
        mode: GetMode,
        most: usize,
    ) -> Result<(Vec<Got>, String), GateError> {
        let action = if mode.removes() {
            Action::Take
        } else {
            Action::Get
        };
        let intent = Intent {
            action,
            vhost: Some(vhost),
            act: format!("get up to {} from queue {queue}", count(most, "message")),
        };
        let amqp = self.admit_to_amqp(&intent).await?;
        let mut connection = Connection::open_plain(&amqp.options(vhost, self.broker.timeout)?)
            .await
            .map_err(|error| amqp.failure(&error))?;
        let entry = self.record(
            &intent,
            "started",
            &intent.act,
            json!({"queue": queue, "mode": mode.name()}),
        )?;
        let deliveries = match self.in_time(fetch(&mut connection, queue, most)).await {
            Ok(deliveries) => deliveries,
            Err(error) => {
                let cause = format!(
                    "{}; whatever had been fetched is {}",
                    amqp.failure(&error),
                    GetMode::Requeue.consequence()
                );
                self.journal
                    .conclude(entry, "failed", &format!("{}: {cause}", intent.act))?;
                return Err(Error::new(
                    cause,
                    "A message whose key or properties are not UTF-8 cannot be shown.",
                )
                .into());
            }
        };
        let settled = self
            .in_time(
                connection.tell(
                    deliveries
                        .iter()
                        .map(|own| mode.settle(own.envelope.delivery_tag)),
                ),
            )
            .await;
        connection.close().await;
        let (outcome, mut fate) = match (count(deliveries.len(), "message"), settled) {
            (messages, Ok(())) => ("applied", format!("{messages} {}", mode.consequence())),
            (messages, Err(error)) => (
                "unknown",
                format!(
                    "{messages} may or may not be {}: {error}",
                    mode.consequence()
                ),
            ),
        };
        // The messages must be shown even if the journal has failed meanwhile.
        if let Err(error) =
            self.journal
                .conclude(entry, outcome, &format!("{}: {fate}", intent.act))
        {
            fate += &format!("; {error}");
        }
        Ok((deliveries.into_iter().map(Got::from).collect(), fate))
    }
}

async fn fetch(
    connection: &mut Connection,
    queue: &Name,
    most: usize,
) -> Result<Vec<Delivery>, WireError> {
    let mut deliveries = Vec::<Delivery>::new();
    while deliveries.len() < most
        && deliveries.iter().map(|own| own.body.len()).sum::<usize>() < ENOUGH_BYTES
    {
        let Some(delivery) = connection.get(super::change::object_name(queue)?).await? else {
            break;
        };
        deliveries.push(delivery);
    }
    Ok(deliveries)
}
