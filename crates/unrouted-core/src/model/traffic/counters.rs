//! The message counters of one node, as they were at one read.
//!
//! A drop is a message that reached no queue, whether it was thrown away or returned. A direct
//! reply is a message sent to `amq.rabbitmq.reply-to`. Before RabbitMQ 4.2 it counts as a drop
//! although it arrives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::restart::RestartSigns;
use crate::model::name::Name;

/// Numbers of messages that reached no queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Drops {
    /// Published without `mandatory`, so the publisher was not told.
    pub dropped: u64,
    /// Published with `mandatory`, and sent back to the publisher.
    pub returned: u64,
}

impl Drops {
    pub fn new(dropped: u64, returned: u64) -> Self {
        Self { dropped, returned }
    }

    /// Dropped and returned messages together.
    pub fn total(self) -> u64 {
        self.dropped.saturating_add(self.returned)
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self {
            dropped: self.dropped.saturating_sub(other.dropped),
            returned: self.returned.saturating_sub(other.returned),
        }
    }
}

impl std::ops::AddAssign for Drops {
    fn add_assign(&mut self, other: Self) {
        self.dropped = self.dropped.saturating_add(other.dropped);
        self.returned = self.returned.saturating_add(other.returned);
    }
}

/// What a counter of an exchange counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Measure {
    Published,
    Dropped,
    Returned,
    /// Copies that went to this queue. The management API gives only the sum for all queues, which
    /// is kept under the empty name.
    Routed(Name),
}

/// Identifies one counter of a node.
///
/// Before RabbitMQ 4.0 a counter belongs to a channel, and disappears when the channel closes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Series {
    pub(crate) channel: Name,
    pub(crate) vhost: Name,
    pub(crate) exchange: Name,
    pub(crate) measure: Measure,
}

impl Series {
    pub(crate) fn counts_drops(&self) -> bool {
        matches!(self.measure, Measure::Dropped | Measure::Returned)
    }
}

/// Which of a vhost's drops a statement is about. `All` includes `Recent`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum DropPeriod {
    /// The drops of the channels that are open now.
    Recent,
    /// Also the drops of channels that have closed.
    All,
}

/// One read of one node's counters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Counters {
    /// Empty for the counters of the management API, which are sums for the cluster.
    pub node: Name,
    /// The node's RabbitMQ version.
    pub version: Option<String>,
    /// The seconds for which the node's Erlang VM has run.
    pub uptime: Option<u64>,
    /// A number that changes whenever RabbitMQ starts, also within one VM.
    pub incarnation: Option<u64>,
    /// The node's total drops. They outlast channels, but name no exchange. RabbitMQ 3.8 has them
    /// only for the cluster.
    pub totals: Option<Drops>,
    /// Sentences about settings that keep the node from counting drops by exchange.
    pub notes: Vec<String>,
    /// Each counter that is not zero, with its value.
    pub(crate) values: Vec<(Series, u64)>,
    /// The vhosts in which the default exchange's drops are known not to be direct replies.
    pub(crate) without_replies: BTreeMap<Name, DropPeriod>,
    /// The vhost and name of each exchange that unrouted has repaired while the node ran.
    pub(crate) repaired_exchanges: Vec<(Name, Name)>,
    pub(crate) restart_signs: RestartSigns,
}

impl Counters {
    /// Adds the value of one counter. A value of zero is not kept.
    pub fn add(
        &mut self,
        channel: &Name,
        vhost: &Name,
        exchange: &Name,
        measure: Measure,
        value: u64,
    ) {
        if value == 0 {
            return;
        }
        let series = Series {
            channel: channel.clone(),
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            measure,
        };
        self.values.push((series, value));
    }

    /// Whether these are the management API's sums for the cluster, and not one node's counters.
    pub(crate) fn is_cluster_sum(&self) -> bool {
        self.node.is_empty()
    }
}
