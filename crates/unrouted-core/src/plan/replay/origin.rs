//! Works out how a message came to be in the queue that is replayed.

use serde::{Deserialize, Serialize};

use super::message::ExactMessage;
use super::rewrite::{EXCHANGE_HEADER, KEPT_CC_HEADER, KEY_HEADER, OUTCOME_HEADER};
use crate::model::name::Name;
use crate::model::topology::DestinationKind;
use crate::model::value::{Table, Value};

/// A publisher's clock may be ahead, but a time beyond this is in another unit.
const MOST_SECONDS_AHEAD: u64 = 24 * 3600;

/// Why a message is not where its publisher meant it to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Misfortune {
    Expired,
    MaxLength,
    DeliveryLimit,
    Rejected,
    Unroutable,
    Unknown,
}

impl Misfortune {
    pub const ALL: [Self; 6] = [
        Self::Expired,
        Self::MaxLength,
        Self::DeliveryLimit,
        Self::Rejected,
        Self::Unroutable,
        Self::Unknown,
    ];

    /// The same words as `losses` has for these reasons.
    pub fn id(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::MaxLength => "max-length",
            Self::DeliveryLimit => "delivery-limit",
            Self::Rejected => "rejected",
            Self::Unroutable => "unroutable",
            Self::Unknown => "unknown",
        }
    }

    fn of_death(reason: &[u8]) -> Self {
        match reason {
            b"expired" => Self::Expired,
            b"maxlen" => Self::MaxLength,
            b"delivery_limit" => Self::DeliveryLimit,
            b"rejected" => Self::Rejected,
            _ => Self::Unknown,
        }
    }
}

/// The most recent entry of a message's `x-death` header.
pub(super) struct LastDeath {
    pub(super) queue: Name,
    pub(super) reason: Misfortune,
    /// The key with which the message came to that queue.
    pub(super) routing_key: Option<Name>,
    pub(super) time: Option<u64>,
    pub(super) had_expiration: bool,
}

impl LastDeath {
    pub(super) fn of(message: &ExactMessage) -> Option<Self> {
        let Value::Table(death) = first_item(message.header("x-death")?)? else {
            return None;
        };
        let first_key = death.get("routing-keys").and_then(first_item);
        Some(Self {
            queue: death.get("queue")?.as_text()?.clone(),
            reason: Misfortune::of_death(death.get("reason")?.as_text()?),
            routing_key: first_key.and_then(Value::as_text).cloned(),
            time: match death.get("time") {
                Some(Value::Timestamp(seconds)) => Some(*seconds),
                _ => None,
            },
            had_expiration: death.get("original-expiration").is_some(),
        })
    }
}

fn first_item(value: &Value) -> Option<&Value> {
    match value {
        Value::Array(items) => items.first(),
        _ => None,
    }
}

/// Where a message was published to. If it has been copied since, our headers say that.
pub(super) struct Publication {
    pub(super) exchange: Name,
    pub(super) routing_key: Name,
    pub(super) headers: Table,
    /// What the broker answered, if our publisher library has sent it to a fallback exchange.
    pub(super) outcome: Option<Name>,
}

impl Publication {
    pub(super) fn of(message: &ExactMessage) -> Self {
        let mut headers = message.properties.headers.clone().unwrap_or_default();
        if let Some(keys) = message.header(KEPT_CC_HEADER) {
            headers = headers.with("CC", keys.clone());
        }
        let exchange = message.text_header(EXCHANGE_HEADER);
        let routing_key = message.text_header(KEY_HEADER);
        Self {
            exchange: exchange.unwrap_or(&message.exchange).clone(),
            routing_key: routing_key.unwrap_or(&message.routing_key).clone(),
            headers,
            outcome: message.text_header(OUTCOME_HEADER).cloned(),
        }
    }

    /// The queues in which it has died other than by a rejection. The broker takes a dead letter
    /// that comes back to one of them for a cycle.
    pub(super) fn queues_not_to_revisit(&self) -> Vec<Name> {
        let Some(Value::Array(deaths)) = self.headers.get("x-death") else {
            return Vec::new();
        };
        let queue_of = |death: &Value| match death {
            Value::Table(death) if death.get("reason")?.as_text()? != "rejected" => {
                death.get("queue")?.as_text().cloned()
            }
            _ => None,
        };
        deaths.iter().filter_map(queue_of).collect()
    }
}

/// The story of one message, as far as it can be told.
pub(super) struct Origin {
    pub(super) publication: Publication,
    /// `None` unless it came to the queue as a dead letter.
    pub(super) death: Option<LastDeath>,
    /// The exchanges on its route whose alternate exchange leads to the queue.
    pub(super) catchers: Vec<Name>,
}

impl Origin {
    pub(super) fn misfortune(&self) -> Misfortune {
        let was_unroutable = match &self.publication.outcome {
            Some(outcome) => outcome == "returned",
            None => !self.catchers.is_empty(),
        };
        match &self.death {
            Some(death) => death.reason,
            None if was_unroutable => Misfortune::Unroutable,
            None => Misfortune::Unknown,
        }
    }

    pub(super) fn kind(&self) -> DestinationKind {
        match self.death {
            Some(_) => DestinationKind::Queue,
            None => DestinationKind::Exchange,
        }
    }

    /// The queue that a dead letter died in, or else the exchange.
    pub(super) fn name(&self) -> &Name {
        match &self.death {
            Some(death) => &death.queue,
            None => &self.publication.exchange,
        }
    }

    /// The key that its consumer should see. A dead-letter routing key is not that.
    pub(super) fn routing_key(&self) -> &Name {
        let before_death = self.death.as_ref().and_then(|it| it.routing_key.as_ref());
        before_death.unwrap_or(&self.publication.routing_key)
    }

    /// The seconds since it died, or else since the time that it carries.
    pub(super) fn age(&self, message: &ExactMessage, now: u64) -> Option<u64> {
        let by_broker = message
            .header("timestamp_in_ms")
            .and_then(Value::as_integer);
        let time = (self.death.as_ref().and_then(|death| death.time))
            .or(by_broker.and_then(|milliseconds| u64::try_from(milliseconds / 1000).ok()))
            .or(message.properties.timestamp)?;
        (time <= now + MOST_SECONDS_AHEAD).then(|| now.saturating_sub(time))
    }
}
