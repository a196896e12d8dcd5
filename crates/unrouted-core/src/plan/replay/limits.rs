//! The limits of a queue that decide whether a message is safe in it.

use super::message::ExactMessage;
use super::rewrite::DELIVERY_COUNT_HEADERS;
use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Applied, Extent, Vhost};
use crate::model::value::Value;
use crate::routing::policy::Setting;
use crate::routing::queue::QueueSettings;
use crate::routing::route::Router;

/// The lowest of each limit that a queue may have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct QueueLimits {
    pub queue: Name,
    pub max_length: Option<u64>,
    /// Only if a message beyond it would push out another. Otherwise the broker refuses it.
    pub max_bytes: Option<u64>,
    /// The milliseconds after which a message is lost unless a consumer has taken it. Only a short
    /// time counts, and only for the messages of one target.
    pub lost_after: Option<u64>,
    pub(super) delivery_limit: Option<u64>,
    pub(super) is_quorum: bool,
}

impl QueueLimits {
    /// `None` if the queue, its arguments or the policies were not read.
    pub(super) fn of(snapshot: &Snapshot, vhost_name: &Name, queue: &Name) -> Option<Self> {
        let vhost = snapshot.vhosts.get(vhost_name)?;
        let declared = vhost.queues.get(queue)?;
        if vhost.known.policies == Extent::Unread || declared.arguments.is_none() {
            return None;
        }
        // The API names a queue's policy some seconds late, so a new policy must count as well.
        let with_policy = |policy: Applied| {
            let mut declared = declared.clone();
            declared.policy = policy;
            Vhost {
                known: vhost.known,
                queues: [(queue.clone(), declared)].into(),
                policies: vhost.policies.clone(),
                operator_policies: vhost.operator_policies.clone(),
                default_queue_type: vhost.default_queue_type.clone(),
                ..Vhost::default()
            }
        };
        let as_reported = with_policy(declared.policy.clone());
        let as_matched = with_policy(Applied::Unreported);
        let reported = Router::of(snapshot, vhost_name, &as_reported).queue_settings(queue)?;
        let matched = Router::of(snapshot, vhost_name, &as_matched).queue_settings(queue)?;

        let lowest = |limit: for<'s> fn(&'s QueueSettings<'s>) -> &'s Setting<'s, u64>| {
            let by_report = match limit(&reported) {
                Setting::Ambiguous(_) | Setting::Unseen => Some(1),
                known => known.value(),
            };
            by_report.into_iter().chain(limit(&matched).value()).min()
        };
        let may_push_out = reported.may_push_out() || matched.may_push_out();
        Some(Self {
            queue: queue.clone(),
            max_length: lowest(|settings| &settings.max_length),
            max_bytes: may_push_out.then(|| lowest(|it| &it.max_bytes)).flatten(),
            lost_after: None,
            delivery_limit: lowest(|settings| &settings.delivery_limit),
            is_quorum: reported.is(QueueType::Quorum),
        })
    }

    pub(super) fn is_bounded(&self) -> bool {
        self.max_length.is_some() || self.max_bytes.is_some() || self.lost_after.is_some()
    }
}

/// What it costs a message to be given back to its queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wear {
    Harmless,
    /// It would survive, but not a second time. The next reader could lose it by a crash.
    NearLimit,
    /// The queue would drop or dead-letter it.
    AtLimit,
}

/// The queue that messages are taken from.
///
/// A quorum queue counts each message that is given back, and drops it beyond its delivery limit.
/// So a worn message is *renewed*: a copy is published to the queue, and the message is acked.
pub struct SourceQueue<'s> {
    pub name: Name,
    /// `None` if they could not be read.
    limits: Option<QueueLimits>,
    vhost: Option<&'s Vhost>,
    account: String,
}

impl<'s> SourceQueue<'s> {
    /// `account` is the user that publishes copies.
    pub fn new(snapshot: Option<&'s Snapshot>, vhost: &Name, queue: &Name, account: &str) -> Self {
        Self {
            name: queue.clone(),
            limits: snapshot.and_then(|snapshot| QueueLimits::of(snapshot, vhost, queue)),
            vhost: snapshot.and_then(|snapshot| snapshot.vhosts.get(vhost)),
            account: account.into(),
        }
    }

    pub fn is_quorum(&self) -> bool {
        self.limits.as_ref().is_none_or(|limits| limits.is_quorum)
    }

    /// Whether the queue may have delivered this message ahead of older ones.
    pub fn may_have_preferred(&self, message: &ExactMessage) -> bool {
        let declared = self.vhost.and_then(|vhost| vhost.queues.get(&self.name));
        let arguments = declared.and_then(|queue| queue.arguments.as_ref());
        let has_priorities = arguments.is_some_and(|it| it.get("x-max-priority").is_some());
        (has_priorities || self.is_quorum()) && message.properties.priority.unwrap_or(0) > 0
    }

    pub fn delivery_limit(&self) -> Option<u64> {
        self.limits.as_ref()?.delivery_limit
    }

    pub fn wear(&self, message: &ExactMessage, is_redelivered: bool) -> Wear {
        let headers = DELIVERY_COUNT_HEADERS.iter();
        let counts = headers.filter_map(|name| message.header(name).and_then(Value::as_integer));
        // On a first delivery, such a header is from an earlier queue.
        let returns = match is_redelivered {
            true => counts.max().map_or(0, i64::unsigned_abs),
            false => 0,
        };
        let limit = match &self.limits {
            Some(limits) => limits.delivery_limit,
            None if returns > 0 => Some(returns),
            None => None,
        };
        match limit {
            Some(limit) if returns >= limit => Wear::AtLimit,
            Some(limit) if returns + 1 == limit => Wear::NearLimit,
            _ => Wear::Harmless,
        }
    }

    /// The copy that renews a message. A later replay treats it as it would the original.
    pub fn renewal(&self, message: ExactMessage) -> ExactMessage {
        let mut copy = self.publishable(message);
        copy.keep_exchange_in_header();
        copy.address_to_queue(&self.name, self.vhost);
        copy
    }

    /// Without what this queue has added, and without what the account may not send.
    pub(super) fn publishable(&self, mut message: ExactMessage) -> ExactMessage {
        if self.is_quorum() {
            message.remove_delivery_count();
        }
        message.fit_to_account(&self.account);
        message
    }

    pub(super) fn has_foreign_user(&self, message: &ExactMessage) -> bool {
        message.has_foreign_user(&self.account)
    }
}
