//! Gets messages from a queue. Even putting them back changes the queue, so a get counts as a
//! write.
//!
//! It uses AMQP, and *settles* the messages (acks, nacks or rejects them) only once all of them
//! have arrived. The management API is not used: it removes messages first, and loses them if it
//! then cannot write one as JSON.

use serde_json::json;
use unrouted_core::phrase::count;
use unrouted_core::{Name, Table};
use unrouted_publisher::Error as WireError;
use unrouted_publisher::wire::protocol::{AMQPClass, basic};
use unrouted_publisher::wire::{Connection, Delivery};

use super::{Gate, GateError, Intent, amqp_methods};
use crate::error::{Error, ErrorKind};
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;

/// No further message is fetched once the bodies have reached this size.
const MAX_BODY_BYTES: usize = 16 << 20;

/// What happens to the messages after they have been fetched.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum GetMode {
    /// Puts them back with `basic.nack`.
    Requeue,
    /// Puts them back with `basic.reject`.
    RejectAndRequeue,
    /// Removes them with `basic.ack`.
    Remove,
    /// Removes them with `basic.reject`, which can dead-letter them.
    RejectAndRemove,
}

impl GetMode {
    pub const ALL: [Self; 4] = [
        Self::Requeue,
        Self::RejectAndRequeue,
        Self::Remove,
        Self::RejectAndRemove,
    ];

    /// The mode's name in the management API.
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

    /// What happens to a message, as words that can follow "it is".
    pub fn consequence(self) -> &'static str {
        match self {
            Self::Requeue | Self::RejectAndRequeue => {
                "put back and marked as redelivered, unless past a quorum queue's delivery limit"
            }
            Self::Remove => "removed permanently",
            Self::RejectAndRemove => {
                "removed, and dead-lettered if the queue has a dead-letter exchange"
            }
        }
    }

    fn action(self) -> Action {
        if self.removes() {
            Action::Take
        } else {
            Action::Get
        }
    }

    /// The method that tells the broker what to do with one fetched message.
    fn settlement(self, delivery_tag: u64) -> AMQPClass {
        let method = match self {
            Self::Remove => basic::AMQPMethod::Ack(basic::Ack {
                delivery_tag,
                multiple: false,
            }),
            Self::Requeue => basic::AMQPMethod::Nack(basic::Nack {
                delivery_tag,
                multiple: false,
                requeue: true,
            }),
            Self::RejectAndRequeue | Self::RejectAndRemove => {
                basic::AMQPMethod::Reject(basic::Reject {
                    delivery_tag,
                    requeue: !self.removes(),
                })
            }
        };
        AMQPClass::Basic(method)
    }
}

/// A message that [`Gate::get`] has fetched.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Got {
    pub exchange: Name,
    pub routing_key: Name,
    pub redelivered: bool,
    /// The name and value of each property that is set, apart from the headers.
    pub properties: Vec<(&'static str, String)>,
    pub headers: Table,
    pub body: Vec<u8>,
}

impl From<Delivery> for Got {
    fn from(delivery: Delivery) -> Self {
        let headers = match delivery.properties.headers() {
            Some(headers) => crate::amqp::table(headers),
            None => Table::default(),
        };
        Self {
            exchange: delivery.envelope.exchange.as_str().into(),
            routing_key: delivery.envelope.routing_key.as_str().into(),
            redelivered: delivery.envelope.redelivered,
            properties: properties_as_text(&delivery),
            headers,
            body: delivery.body,
        }
    }
}

fn properties_as_text(delivery: &Delivery) -> Vec<(&'static str, String)> {
    fn text(value: &Option<impl ToString>) -> Option<String> {
        value.as_ref().map(ToString::to_string)
    }
    let properties = &delivery.properties;
    let all = [
        ("content_type", text(properties.content_type())),
        ("content_encoding", text(properties.content_encoding())),
        ("delivery_mode", text(properties.delivery_mode())),
        ("priority", text(properties.priority())),
        ("correlation_id", text(properties.correlation_id())),
        ("reply_to", text(properties.reply_to())),
        ("expiration", text(properties.expiration())),
        ("message_id", text(properties.message_id())),
        ("timestamp", text(properties.timestamp())),
        ("type", text(properties.kind())),
        ("user_id", text(properties.user_id())),
        ("app_id", text(properties.app_id())),
    ];
    all.into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

impl Gate {
    /// Fetches up to `most` messages. Returns them, and words that say what happened to them.
    pub async fn get(
        &mut self,
        vhost: &Name,
        queue: &Name,
        mode: GetMode,
        most: usize,
    ) -> Result<(Vec<Got>, String), GateError> {
        let result = self.try_get(vhost, queue, mode, most).await;
        self.record_early_failure(result)
    }

    async fn try_get(
        &mut self,
        vhost: &Name,
        queue: &Name,
        mode: GetMode,
        most: usize,
    ) -> Result<(Vec<Got>, String), GateError> {
        let description = format!("get up to {} from queue {queue}", count(most, "message"));
        let intent = Intent::new(mode.action(), Some(vhost), &description);
        let amqp = self.admit_over_amqp(&intent).await?;
        let options = amqp.options(vhost, self.broker.timeout)?;
        let mut connection = Connection::open_plain(&options)
            .await
            .map_err(|error| amqp.failure(&error))?;

        let entry = self.record_start(&intent, json!({"queue": queue, "mode": mode.name()}))?;
        let deliveries = match self.with_timeout(fetch(&mut connection, queue, most)).await {
            Ok(deliveries) => deliveries,
            Err(error) => {
                let error = fetch_failure(amqp.failure(&error));
                let summary = format!("{description}: {error}");
                self.journal
                    .conclude(entry, WriteOutcome::Failed, &summary)?;
                return Err(error.into());
            }
        };

        let settlements = deliveries
            .iter()
            .map(|delivery| mode.settlement(delivery.envelope.delivery_tag));
        let settled = self.with_timeout(connection.tell(settlements)).await;
        connection.close().await;

        let messages = count(deliveries.len(), "message");
        let consequence = mode.consequence();
        let (outcome, mut result) = match settled {
            Ok(()) => (WriteOutcome::Applied, format!("{messages} {consequence}")),
            Err(error) => (
                WriteOutcome::Unknown,
                format!(
                    "{messages} may or may not be {consequence}: {error}. Check the queue's \
                     message count before you try again"
                ),
            ),
        };
        // The messages may now exist nowhere else, so they are returned even if the journal fails.
        let summary = format!("{description}: {result}");
        if let Err(error) = self.journal.conclude(entry, outcome, &summary) {
            result += &format!("; {error}");
        }
        Ok((deliveries.into_iter().map(Got::from).collect(), result))
    }
}

async fn fetch(
    connection: &mut Connection,
    queue: &Name,
    most: usize,
) -> Result<Vec<Delivery>, WireError> {
    let mut deliveries = Vec::new();
    let mut body_bytes = 0;
    while deliveries.len() < most && body_bytes < MAX_BODY_BYTES {
        let Some(delivery) = connection.get(amqp_methods::object_name(queue)?).await? else {
            break;
        };
        body_bytes += delivery.body.len();
        deliveries.push(delivery);
    }
    Ok(deliveries)
}

/// Nothing has been settled when a fetch fails, so the broker requeues what it had handed out.
fn fetch_failure(error: Error) -> Error {
    let consequence = GetMode::Requeue.consequence();
    let message = format!("{error}. Any message that was already fetched is {consequence}");
    let advice = if error.kind() == ErrorKind::NotPermitted {
        // The broker has answered, and the advice for that answer fits.
        error.advice().to_owned()
    } else {
        "Check that the broker can be reached, and try again. If it fails again, the queue's name \
         or a message's key or properties may hold text that unrouted cannot handle, such as \
         bytes that are not UTF-8. Read such a queue with another client."
            .to_owned()
    };
    Error::new(error.kind(), message, advice).caused_by(error)
}
