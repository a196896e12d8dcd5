//! What went into and out of each queue, and what died on each node, as it was at one read.
//!
//! A message *dies* when it expires, is pushed out, passes a delivery limit or is rejected. Each
//! node counts those exactly, but not by queue. Channels count by queue what they publish and
//! consume. Clients of MQTT, and of AMQP 1.0 from RabbitMQ 4.0, have no channel.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::restart::RestartSigns;
use crate::model::name::Name;
use crate::model::queue_type::QueueType;

/// The vhost and the name of a queue or an exchange.
pub(crate) type Place = (Name, Name);

/// One read of the counters of all queues and nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueCounters {
    pub(crate) origin: CountOrigin,
    pub(crate) version: Option<String>,
    pub(crate) nodes: Vec<NodeDeaths>,
    /// The members whose counters are missing.
    pub(crate) unread: Vec<Name>,
    pub(crate) totals: Option<ClusterTotals>,
    pub(crate) queues: Vec<QueueCounts>,
    /// Messages were published before the last node started, so some of the totals are gone.
    pub(crate) predates_restart: bool,
    #[serde(skip)]
    pub(crate) lasting: LastingCounts,
}

/// Where the counts by queue come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CountOrigin {
    /// The broker keeps none, or this source does not show them.
    #[default]
    Nowhere,
    /// The tables that a node has from 4.0. They are exact, and outlast a queue by up to two
    /// minutes.
    Node,
    /// The same tables, through the Prometheus plugin.
    Prometheus,
    /// The management agent's tables on each node. They go with their queue, and can miss the last
    /// seconds of a channel that closes.
    Agent,
    /// The same tables, through the API, and some seconds late.
    Api,
}

impl CountOrigin {
    pub(crate) fn is_exact(self) -> bool {
        matches!(self, Self::Node | Self::Prometheus)
    }

    /// Whether a queue itself can be asked for its depth.
    pub(crate) fn can_ask_queues(self) -> bool {
        matches!(self, Self::Node | Self::Agent)
    }
}

/// The types of queue that a node counts deaths by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CountedType {
    Classic,
    Quorum,
    Stream,
    /// A type that stores nothing, such as that of an MQTT QoS 0 subscription.
    Other,
}

impl CountedType {
    pub(crate) fn parse(name: &[u8]) -> Option<Self> {
        QueueType::parse(name).map(Self::of)
    }

    pub(crate) fn of(kind: QueueType<'_>) -> Self {
        match kind {
            QueueType::Classic => Self::Classic,
            QueueType::Quorum => Self::Quorum,
            QueueType::Stream => Self::Stream,
            QueueType::MqttQos0 | QueueType::Other(_) => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Death {
    Expired,
    MaxLength,
    DeliveryLimit,
    Rejected,
}

/// One of a node's counters of deaths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct DeathCounter {
    pub(crate) death: Death,
    #[serde(rename = "type")]
    pub(crate) kind: CountedType,
    /// The message went on to a dead-letter exchange, which may or may not have routed it.
    #[serde(default)]
    pub(crate) forwarded: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeDeaths {
    pub(crate) node: Name,
    /// For how long the node has counted, at most.
    pub(crate) seconds: Option<u64>,
    pub(crate) restart_signs: RestartSigns,
    /// `None` before RabbitMQ 3.10, and from the API.
    pub(crate) deaths: Option<Vec<(DeathCounter, u64)>>,
}

/// Sums over all nodes and queues, also over the queues that have been deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ClusterTotals {
    /// The copies that channels put into queues. `None` if no counter has that.
    pub(crate) routed: Option<u64>,
    pub(crate) routed_without_channel: u64,
    /// What channels consumed from queues other than streams.
    pub(crate) consumed: u64,
    /// The part of `consumed` from during the read, which the queues' counts may not have yet.
    pub(crate) consumed_meanwhile: u64,
    pub(crate) consumed_by_mqtt: u64,
    /// What other clients without a channel consumed. It can be from any queue.
    pub(crate) consumed_without_channel: u64,
    pub(crate) deleted_queues: u64,
}

/// What channels did with one queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Moved {
    pub(crate) published: u64,
    /// Deliveries that need an acknowledgement, also repeated ones.
    pub(crate) delivered: u64,
    pub(crate) redelivered: u64,
    pub(crate) acked: u64,
    pub(crate) auto_acked: u64,
}

impl Moved {
    pub(crate) fn consumed(&self) -> u64 {
        self.acked.saturating_add(self.auto_acked)
    }
}

/// What a queue holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Contents {
    /// Ready and unacknowledged messages together.
    pub(crate) messages: u64,
    pub(crate) unacknowledged: u64,
    /// The queue itself was asked. Otherwise this is from its statistics, which are seconds old.
    pub(crate) is_live: bool,
    /// Changes whenever the queue renews its statistics.
    pub(crate) stamp: u64,
    /// A classic queue numbers the messages that it stores, however they came. This is the next
    /// number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) entered: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct QueueCounts {
    pub(crate) place: Place,
    #[serde(rename = "type")]
    pub(crate) kind: Option<CountedType>,
    /// `published` is from before `contents` was read, and the others from after it.
    pub(crate) moved: Moved,
    /// How many messages were published or consumed while `contents` was read, and two more for
    /// each command of a quorum queue that waited for the disk.
    pub(crate) movement: u64,
    /// `None` if the queue has no statistics yet, or is down.
    pub(crate) contents: Option<Contents>,
    pub(crate) is_deleted: bool,
    /// Tells a classic queue from an earlier one of the same name.
    pub(crate) incarnation: Option<u64>,
    /// A classic queue that was declared after its node started, so that `entered` began at zero.
    pub(crate) is_fresh: bool,
    /// It was used before the last node started, so some of its counts may be gone.
    pub(crate) predates_restart: bool,
    /// From the API only.
    pub(crate) has_consumers: bool,
    /// The API shows a rate other than zero.
    pub(crate) is_busy: bool,
}

/// The management agent's counts by exchange and by vhost, which outlast channels.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LastingCounts {
    pub(crate) published: BTreeMap<Place, i64>,
    /// The copies that queues got from each exchange.
    pub(crate) routed: BTreeMap<Place, i64>,
    pub(crate) drops: BTreeMap<Name, i64>,
    pub(crate) deliveries: BTreeMap<Name, i64>,
}

/// A count as a number that can be subtracted. No real count comes near the limit, which keeps
/// sums of made-up counts from overflowing.
pub(crate) fn signed(count: u64) -> i64 {
    count.min(1 << 44) as i64
}

/// The part of a difference that is above zero.
pub(crate) fn positive(difference: i64) -> u64 {
    difference.max(0).unsigned_abs()
}

impl QueueCounters {
    /// The nodes on which this read can show a loss. The empty name stands for the whole cluster,
    /// if the source names no node.
    pub fn counted_nodes(&self) -> Vec<Name> {
        if self.origin == CountOrigin::Nowhere && !self.counts_deaths() {
            return Vec::new();
        }
        if self.nodes.is_empty() {
            return vec![Name::default()];
        }
        self.nodes.iter().map(|node| node.node.clone()).collect()
    }

    pub(crate) fn counts_deaths(&self) -> bool {
        !self.nodes.is_empty() && self.nodes.iter().all(|node| node.deaths.is_some())
    }

    pub(crate) fn retain_vhosts(&mut self, keep: impl Fn(&Name) -> bool) {
        self.queues.retain(|queue| keep(&queue.place.0));
    }

    /// Takes in one of a node's global counters, by its name without prefix. `label` gives the
    /// value of `protocol`, `queue_type` or `dead_letter_strategy`.
    pub(crate) fn add_global<'l>(
        &mut self,
        node: &mut NodeDeaths,
        name: &str,
        label: impl Fn(&str) -> Option<&'l [u8]>,
        value: u64,
    ) {
        let kind = label("queue_type").and_then(CountedType::parse);
        let death = match name {
            "messages_dead_lettered_expired_total" => Death::Expired,
            "messages_dead_lettered_maxlen_total" => Death::MaxLength,
            "messages_dead_lettered_delivery_limit_total" => Death::DeliveryLimit,
            "messages_dead_lettered_rejected_total" => Death::Rejected,
            _ => return self.add_to_totals(name, label("protocol"), kind, value),
        };
        let counter = DeathCounter {
            death,
            kind: kind.unwrap_or(CountedType::Other),
            forwarded: label("dead_letter_strategy") != Some(b"disabled"),
        };
        let deaths = node.deaths.get_or_insert_default();
        // Two strategies forward, and are added up.
        match deaths.iter_mut().find(|(known, _)| *known == counter) {
            Some((_, sum)) => *sum = sum.saturating_add(value),
            None if value > 0 => deaths.push((counter, value)),
            None => {}
        }
    }

    fn add_to_totals(
        &mut self,
        name: &str,
        protocol: Option<&[u8]>,
        kind: Option<CountedType>,
        value: u64,
    ) {
        let Some(protocol) = protocol else {
            return;
        };
        let totals = self.totals.get_or_insert_default();
        let sum = match name {
            "messages_routed_total" if protocol == b"amqp091" => totals.routed.get_or_insert(0),
            "messages_routed_total" => &mut totals.routed_without_channel,
            _ if kind == Some(CountedType::Stream) => return,
            "messages_acknowledged_total"
            | "messages_delivered_consume_auto_ack_total"
            | "messages_delivered_get_auto_ack_total" => match protocol {
                b"amqp091" => &mut totals.consumed,
                _ if protocol.starts_with(b"mqtt") => &mut totals.consumed_by_mqtt,
                _ => &mut totals.consumed_without_channel,
            },
            _ => return,
        };
        *sum = sum.saturating_add(value);
    }

    /// For a source that does not say when each queue was first used: assumes the worst if the
    /// nodes did not start together.
    pub(crate) fn judge_restarts_by_uptime(&mut self) {
        const TOGETHER_SECONDS: u64 = 120;
        let uptimes = self.nodes.iter().filter_map(|node| node.seconds);
        let spread = uptimes.clone().max().unwrap_or(0) - uptimes.min().unwrap_or(0);
        self.predates_restart = spread > TOGETHER_SECONDS;
        for queue in &mut self.queues {
            queue.predates_restart = self.predates_restart;
        }
    }
}
