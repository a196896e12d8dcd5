//! A broker's message counters: reading them, making them last, and saying why an exchange loses messages.

mod diagnosis;
mod ledger;
mod replies;
mod restart;
mod scrape;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use diagnosis::{RULE, diagnose};
pub use ledger::{Count, Ledger, Window};
pub(crate) use replies::Span;
pub use scrape::ScrapeError;

use crate::model::name::{Name, pairs};

/// Messages that no queue got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Drops {
    /// Published without `mandatory`, so the publisher never heard.
    pub dropped: u64,
    pub returned: u64,
}

impl Drops {
    pub fn new(dropped: u64, returned: u64) -> Self {
        Self { dropped, returned }
    }

    pub fn total(self) -> u64 {
        self.dropped.saturating_add(self.returned)
    }

    fn with(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self::new(
            combine(self.dropped, other.dropped),
            combine(self.returned, other.returned),
        )
    }
}

impl std::ops::AddAssign for Drops {
    fn add_assign(&mut self, other: Self) {
        *self = self.with(other, u64::saturating_add);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Measure {
    Published,
    Dropped,
    Returned,
    /// Copies that went to this queue. The management API gives only their sum, under the empty name.
    Routed(Name),
}

/// One of a node's counters. Before 4.0 it belongs to a channel, and goes with it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Series {
    pub(crate) channel: Name,
    pub(crate) vhost: Name,
    pub(crate) exchange: Name,
    pub(crate) measure: Measure,
}

/// One read of one node's counters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Counters {
    /// Empty for the management API's, which are the whole cluster's.
    pub node: Name,
    pub version: Option<String>,
    /// The seconds for which its Erlang VM has run.
    pub uptime: Option<u64>,
    /// Changes whenever RabbitMQ starts, also within one VM.
    pub incarnation: Option<u64>,
    /// The lasting totals, which name no exchange. 3.8 has them only for the cluster.
    pub totals: Option<Drops>,
    /// What is switched off, so that drops cannot be tied to exchanges.
    pub notes: Vec<String>,
    pub(crate) values: Vec<(Series, u64)>,
    /// The vhosts in which the default exchange's drops are known not to be direct replies.
    pub(crate) without_replies: BTreeMap<Name, Span>,
    pub(crate) restart_signs: restart::RestartSigns,
}

impl Counters {
    pub fn add(
        &mut self,
        channel: &Name,
        vhost: &Name,
        exchange: &Name,
        measure: Measure,
        value: u64,
    ) {
        let series = || Series {
            channel: channel.clone(),
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            measure,
        };
        self.values.extend((value > 0).then(|| (series(), value)));
    }
}

/// What was published to one exchange, and what became of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Flow {
    pub published: u64,
    pub drops: Drops,
    /// Copies by queue. One message can make several, so these and `published` tell nothing about drops.
    #[serde(with = "pairs")]
    pub routed: BTreeMap<Name, u64>,
    /// `None` where they were not told from `drops`, as in the snapshots of the first release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    possible_replies: Option<u64>,
}

impl Flow {
    /// What the default exchange counted as unroutable, and may be direct replies that arrived. Not part of `drops`.
    pub fn possible_replies(&self) -> u64 {
        self.possible_replies.unwrap_or_default()
    }

    fn add_possible_replies(&mut self, more: u64) {
        self.possible_replies = Some(self.possible_replies().saturating_add(more));
    }
}

/// Flows by vhost and exchange.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredTraffic", into = "StoredTraffic")]
#[non_exhaustive]
pub struct Traffic {
    /// The span that it covers. Without one, it is all that the broker's counters still hold.
    pub seconds: Option<f64>,
    pub flows: BTreeMap<(Name, Name), Flow>,
}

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
    pub fn of(counters: &[Counters]) -> Self {
        let mut traffic = Self::default();
        for node in counters {
            for (series, value) in &node.values {
                if node.may_be_replies(series, Span::All) {
                    traffic.flow_of(series).add_possible_replies(*value);
                } else {
                    traffic.count(series, *value);
                }
            }
        }
        traffic
    }

    fn flow_of(&mut self, series: &Series) -> &mut Flow {
        self.flows
            .entry((series.vhost.clone(), series.exchange.clone()))
            .or_default()
    }

    fn count(&mut self, series: &Series, value: u64) {
        let flow = self.flow_of(series);
        if series.exchange.is_empty() {
            flow.possible_replies.get_or_insert(0);
        }
        let counter = match &series.measure {
            Measure::Published => &mut flow.published,
            Measure::Dropped => &mut flow.drops.dropped,
            Measure::Returned => &mut flow.drops.returned,
            Measure::Routed(queue) => flow.routed.entry(queue.clone()).or_default(),
        };
        *counter = counter.saturating_add(value);
    }

    /// Adds a later span.
    pub fn extend(&mut self, later: &Self) {
        self.seconds = Some(self.seconds.unwrap_or_default() + later.seconds.unwrap_or_default());
        for (place, flow) in &later.flows {
            let own = self.flows.entry(place.clone()).or_default();
            own.published = own.published.saturating_add(flow.published);
            own.drops += flow.drops;
            if let Some(replies) = flow.possible_replies {
                own.add_possible_replies(replies);
            }
            for (queue, copies) in &flow.routed {
                let known = own.routed.entry(queue.clone()).or_default();
                *known = known.saturating_add(*copies);
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.flows.is_empty()
    }
}
