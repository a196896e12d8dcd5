//! What was published to each exchange, and what became of it.
//!
//! A direct reply is a message sent to `amq.rabbitmq.reply-to`. Before RabbitMQ 4.2 the default
//! exchange counts it as unroutable although it arrives, so such counts are kept apart as possible
//! replies. A [`Series`] identifies one counter.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::counters::{Counters, DropPeriod, Drops, Measure, Series};
use crate::model::name::{Name, pairs};

/// What was published to one exchange, and what became of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Flow {
    pub published: u64,
    pub drops: Drops,
    /// Copies by queue. One message can make several copies, so `published` minus these is not
    /// the number of drops.
    #[serde(with = "pairs")]
    pub routed: BTreeMap<Name, u64>,
    /// `None` if possible replies are still part of `drops`, as in snapshots of the first release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) possible_replies: Option<u64>,
}

impl Flow {
    /// Messages that the default exchange counted as unroutable, but that may be direct replies
    /// that arrived. They are not part of `drops`.
    pub fn possible_replies(&self) -> u64 {
        self.possible_replies.unwrap_or_default()
    }

    pub(crate) fn add_possible_replies(&mut self, more: u64) {
        self.possible_replies = Some(self.possible_replies().saturating_add(more));
    }

    fn add(&mut self, other: &Self) {
        self.published = self.published.saturating_add(other.published);
        self.drops += other.drops;
        if let Some(replies) = other.possible_replies {
            self.add_possible_replies(replies);
        }
        for (queue, copies) in &other.routed {
            let sum = self.routed.entry(queue.clone()).or_default();
            *sum = sum.saturating_add(*copies);
        }
    }
}

/// The flows of all exchanges over one period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredTraffic", into = "StoredTraffic")]
#[non_exhaustive]
pub struct Traffic {
    /// The length of the period. `None` means everything that the broker's counters still hold.
    pub seconds: Option<f64>,
    /// The key is the vhost and the exchange.
    pub flows: BTreeMap<(Name, Name), Flow>,
}

/// `Traffic` as a snapshot stores it: `seconds`, and `flows` as a list. JSON has no map with pairs
/// as keys.
type StoredTraffic = (Option<f64>, Vec<((Name, Name), Flow)>);

impl From<StoredTraffic> for Traffic {
    fn from((seconds, flows): StoredTraffic) -> Self {
        Self {
            seconds,
            flows: flows.into_iter().collect(),
        }
    }
}

impl From<Traffic> for StoredTraffic {
    fn from(traffic: Traffic) -> Self {
        (traffic.seconds, traffic.flows.into_iter().collect())
    }
}

impl Traffic {
    /// Adds up everything that these nodes' counters hold.
    pub fn of(counters: &[Counters]) -> Self {
        let mut traffic = Self::default();
        for node in counters {
            for (series, value) in &node.values {
                if node.may_be_replies(series, DropPeriod::All) {
                    traffic.flow_of(series).add_possible_replies(*value);
                } else {
                    traffic.count(series, *value);
                }
            }
        }
        traffic
    }

    /// Adds the traffic of a later period.
    pub fn extend(&mut self, later: &Self) {
        self.seconds = Some(self.seconds.unwrap_or_default() + later.seconds.unwrap_or_default());
        for (vhost_and_exchange, flow) in &later.flows {
            self.flows
                .entry(vhost_and_exchange.clone())
                .or_default()
                .add(flow);
        }
    }

    pub(crate) fn flow_of(&mut self, series: &Series) -> &mut Flow {
        let vhost_and_exchange = (series.vhost.clone(), series.exchange.clone());
        self.flows.entry(vhost_and_exchange).or_default()
    }

    /// Adds a counter's value, which must not include possible replies.
    pub(crate) fn count(&mut self, series: &Series, value: u64) {
        let flow = self.flow_of(series);
        if series.exchange.is_empty() {
            // Only the default exchange, whose name is empty, can have possible replies. `Some`
            // records that its drops have been separated from them.
            flow.possible_replies.get_or_insert(0);
        }
        let sum = match &series.measure {
            Measure::Published => &mut flow.published,
            Measure::Dropped => &mut flow.drops.dropped,
            Measure::Returned => &mut flow.drops.returned,
            Measure::Routed(queue) => flow.routed.entry(queue.clone()).or_default(),
        };
        *sum = sum.saturating_add(value);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.flows.is_empty()
    }
}
