//! Turns a message into the copy that is published, with as few changes as the broker allows.

use serde::{Deserialize, Serialize};

use super::message::ExactMessage;
use crate::model::name::Name;
use crate::model::topology::Vhost;
use crate::model::value::Value;

/// How often the message has been replayed.
pub(super) const REPLAYS_HEADER: &str = "x-unrouted-replays";
/// The last replay, and the message's number in it. A return is matched to its publish by this.
pub const REPLAY_ID_HEADER: &str = "x-unrouted-replay-id";
// These keep what a copy could not have in its usual place.
pub(super) const EXCHANGE_HEADER: &str = "x-unrouted-exchange";
pub(super) const KEY_HEADER: &str = "x-unrouted-routing-key";
pub(super) const KEPT_CC_HEADER: &str = "x-unrouted-cc";
const USER_HEADER: &str = "x-unrouted-user-id";
/// Our publisher library sets this on the copy for its fallback exchange.
pub(super) const OUTCOME_HEADER: &str = "x-unrouted-outcome";
/// A quorum queue adds these to a message that it delivers again.
pub(super) const DELIVERY_COUNT_HEADERS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

/// A difference between a message and its copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Alteration {
    Exchange,
    Cc,
    UserId,
    ExpirationRestarts,
    ExpirationNotRestored,
}

impl Alteration {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Exchange => "consumers will not see the name of the original exchange",
            Self::Cc => "CC moves to the header x-unrouted-cc, so that no other queue gets a copy",
            Self::UserId => {
                "user_id moves to the header x-unrouted-user-id, because the broker accepts only \
                 the name of your own account there"
            }
            Self::ExpirationRestarts => {
                "the expiration is kept, and its time starts again. They expire unless a consumer \
                 takes them in that time"
            }
            Self::ExpirationNotRestored => {
                "the expiration, which the broker removed from the dead letter, is not restored"
            }
        }
    }
}

impl ExactMessage {
    pub(super) fn replays(&self) -> u64 {
        let count = self.header(REPLAYS_HEADER).and_then(Value::as_integer);
        count.map_or(0, |count| count.max(0).unsigned_abs())
    }

    /// Counts one more replay in the message.
    pub fn mark_replayed(&mut self, id: &str) {
        let replays = i64::try_from(self.replays() + 1).unwrap_or(i64::MAX);
        self.set_header(REPLAYS_HEADER, Value::Long(replays));
        self.set_header(REPLAY_ID_HEADER, Value::text(id));
    }

    pub(super) fn has_foreign_user(&self, account: &str) -> bool {
        let user = self.properties.user_id.as_ref();
        user.is_some_and(|user| user != account || account.is_empty())
    }

    /// The broker closes the channel for the `user_id` of another account.
    pub(super) fn fit_to_account(&mut self, account: &str) {
        if self.has_foreign_user(account)
            && let Some(user) = self.properties.user_id.take()
        {
            self.set_header(USER_HEADER, Value::text(user));
        }
    }

    pub(super) fn remove_delivery_count(&mut self) {
        for name in DELIVERY_COUNT_HEADERS {
            self.remove_header(name);
        }
    }

    /// Records the exchange, unless an earlier copy has done so.
    pub(super) fn keep_exchange_in_header(&mut self) {
        if !self.exchange.is_empty() && self.header(EXCHANGE_HEADER).is_none() {
            self.set_header(EXCHANGE_HEADER, Value::text(self.exchange.clone()));
        }
    }

    /// Removes what earlier copies have recorded about the way that the message first took.
    pub(super) fn forget_publication(&mut self) {
        for name in [EXCHANGE_HEADER, KEY_HEADER, OUTCOME_HEADER] {
            self.remove_header(name);
        }
    }

    pub(super) fn address_to_exchange(&mut self, exchange: &Name) {
        self.exchange = exchange.clone();
        if let Some(keys) = self.remove_header(KEPT_CC_HEADER) {
            self.set_header("CC", keys);
        }
    }

    /// Leaves the routing key as the only key.
    pub(super) fn disarm_further_keys(&mut self) {
        self.remove_header("BCC");
        if let Some(keys) = self.remove_header("CC") {
            self.set_header(KEPT_CC_HEADER, keys);
        }
    }

    /// Whether the default exchange would also send the message somewhere else than to `queue`.
    pub(super) fn key_leads_elsewhere(&self, queue: &Name, vhost: Option<&Vhost>) -> bool {
        let key = &self.routing_key;
        let may_name_queue = vhost.is_none_or(|vhost| vhost.queues.contains_key(key));
        key != queue && (may_name_queue || key.starts_with(b"amq.rabbitmq.reply-to"))
    }

    /// Addresses the message to one queue, through the default exchange. The broker routes by a key
    /// in `BCC` and then removes that header, so the routing key can stay. A key that would lead
    /// elsewhere too must move to a header.
    pub(super) fn address_to_queue(&mut self, queue: &Name, vhost: Option<&Vhost>) {
        self.exchange = Name::default();
        self.disarm_further_keys();
        if self.key_leads_elsewhere(queue, vhost) {
            let key = std::mem::replace(&mut self.routing_key, queue.clone());
            self.set_header(KEY_HEADER, Value::text(key));
        }
        if self.routing_key != *queue {
            self.set_header("BCC", Value::Array(vec![Value::text(queue.clone())]));
        }
    }
}
