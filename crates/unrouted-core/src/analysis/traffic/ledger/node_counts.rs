//! One node's part of the ledger: its counts, and the counter values of its last read.
//!
//! A *counter* is the broker's and can be reset. A [`Series`] identifies one counter. A *count* is
//! ours, and lasts. A *drop* is a message that reached no queue, and is *attributed* if it is in an
//! exchange's own count. Only a limited number of exchanges get such a count. A *possible reply* is
//! a message that the broker counted as unroutable, but that may be a direct reply that arrived.
//! Before RabbitMQ 4.2 the counters do not tell the two apart.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Count, Window};
use crate::model::name::Name;
use crate::model::traffic::{
    Counters, DropPeriod, Drops, Flow, Measure, RestartSigns, Series, Traffic,
};

/// An exchange that has lost nothing for this many seconds may lose its own count, to make room for
/// another exchange.
const IDLE_SECONDS: f64 = 3600.0;
/// Two estimates of when a node's Erlang VM started may differ by this many seconds, because reads
/// take time and clocks drift.
const START_TOLERANCE: f64 = 120.0;

type VhostAndExchange = (Name, Name);

/// The counts of one node. The field names are part of the history's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct NodeCounts {
    read_at: f64,
    uptime: Option<u64>,
    #[serde(default)]
    restart_signs: RestartSigns,
    /// The node's total at the last read.
    last_totals: Drops,
    /// The drop counters at the last read.
    last_drops: Vec<(Series, u64)>,
    /// The other counters at the last read. Only rates need them, so they are not stored.
    #[serde(skip)]
    last_others: Option<HashMap<Series, u64>>,
    /// The sum of every growth of the node's total.
    total: Drops,
    /// All drops that were attributed to an exchange, even if it has since lost its own count.
    attributed: Drops,
    unattributed: Drops,
    /// Sorted by vhost and exchange.
    exchanges: Vec<ExchangeDrops>,
    /// The part of `attributed` that may be replies, by vhost. The API's total names no vhost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    possible_replies: Vec<(Option<Name>, Drops)>,
    /// Messages that the API showed as not routed by a default exchange, before its total had them.
    #[serde(skip)]
    replies_ahead: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredExchangeDrops", into = "StoredExchangeDrops")]
struct ExchangeDrops {
    place: VhostAndExchange,
    drops: Drops,
    last_loss_at: f64,
}

/// `ExchangeDrops` as the history stores it.
type StoredExchangeDrops = (VhostAndExchange, Drops, f64);

impl From<StoredExchangeDrops> for ExchangeDrops {
    fn from((place, drops, last_loss_at): StoredExchangeDrops) -> Self {
        Self {
            place,
            drops,
            last_loss_at,
        }
    }
}

impl From<ExchangeDrops> for StoredExchangeDrops {
    fn from(exchange: ExchangeDrops) -> Self {
        (exchange.place, exchange.drops, exchange.last_loss_at)
    }
}

impl NodeCounts {
    pub(super) fn read_at(&self) -> f64 {
        self.read_at
    }

    pub(super) fn was_read_by_this_process(&self) -> bool {
        self.last_others.is_some()
    }

    /// How many exchanges have a count of their own.
    pub(super) fn own_counts(&self) -> usize {
        self.exchanges.len()
    }

    pub(super) fn attributed(&self) -> Drops {
        self.attributed
    }

    pub(super) fn list(&self, node: &Name) -> Vec<Count> {
        let mut counts = Vec::new();
        for exchange in &self.exchanges {
            let place = Some(exchange.place.clone());
            counts.push(Count::of_losses(node, place, exchange.drops));
        }
        counts.push(Count::of_losses(node, None, self.unattributed));
        for (vhost, drops) in &self.possible_replies {
            counts.push(Count {
                node: node.clone(),
                place: vhost.clone().map(|vhost| (vhost, Name::default())),
                drops: *drops,
                may_be_replies: true,
            });
        }
        counts
    }

    /// Counts how much each exchange's counters have grown, and adds that to `window`.
    ///
    /// Returns the drops of exchanges that got no count of their own, because the node has
    /// `max_own_counts` already.
    pub(super) fn add_exchange_counters(
        &mut self,
        now: f64,
        read: &Counters,
        max_own_counts: usize,
        window: &mut Window,
    ) -> Drops {
        self.start_read(now, read);
        let new_drops = self.take_growth(read, &mut window.traffic);
        let mut without_own_count = Drops::default();
        for (place, flow) in new_drops.flows {
            if self.attribute(now, &place, flow.drops, max_own_counts) {
                let loss = Count::of_losses(&read.node, Some(place), flow.drops);
                window.losses.push(loss);
            } else {
                without_own_count += flow.drops;
            }
        }
        without_own_count
    }

    /// Notes the time of a read. If the node has restarted, its counters began again from zero.
    fn start_read(&mut self, now: f64, read: &Counters) {
        let signs = RestartSigns {
            incarnation: read.incarnation,
            ..read.restart_signs.clone()
        };
        if self.is_new_vm(now, read) || signs.show_restart_since(&self.restart_signs) {
            self.last_totals = Drops::default();
            self.last_drops.clear();
            if let Some(last_others) = &mut self.last_others {
                last_others.clear();
            }
        }
        self.restart_signs = signs;
        self.read_at = now;
        self.uptime = read.uptime;
    }

    /// Whether the Erlang VM has restarted since the last read. After a long pause between reads,
    /// the new uptime can exceed the old one, so the two times of start are compared too.
    fn is_new_vm(&self, now: f64, read: &Counters) -> bool {
        let (Some(old_uptime), Some(uptime)) = (self.uptime, read.uptime) else {
            return false;
        };
        let old_start = self.read_at - old_uptime as f64;
        let start = now - uptime as f64;
        uptime < old_uptime || start - old_start > START_TOLERANCE
    }

    /// Replaces the last read's values by those of `read`, and returns the new drops.
    ///
    /// The growth of every counter is added to `recent`, unless this is the process's first read.
    fn take_growth(&mut self, read: &Counters, recent: &mut Traffic) -> Traffic {
        let last_drops: HashMap<Series, u64> = self.last_drops.drain(..).collect();
        let last_others = self.last_others.take();
        // In the process's first read, the growth can include drops of any age.
        let period = match last_others {
            Some(_) => DropPeriod::Recent,
            None => DropPeriod::All,
        };
        let mut others = HashMap::default();
        let mut new_drops = Traffic::default();
        for (series, value) in &read.values {
            let last_value = if series.counts_drops() {
                self.last_drops.push((series.clone(), *value));
                last_drops.get(series)
            } else {
                others.insert(series.clone(), *value);
                last_others.as_ref().and_then(|last| last.get(series))
            };
            let grown = growth(*value, last_value.copied().unwrap_or(0));
            if grown == 0 {
                continue;
            }
            // Possible replies have a count of their own, and are not among the new drops.
            if read.may_be_replies(series, period) {
                let replies = match series.measure {
                    Measure::Returned => Drops::new(0, grown),
                    _ => Drops::new(grown, 0),
                };
                self.add_possible_replies(Some(&series.vhost), replies);
                if period == DropPeriod::Recent {
                    recent.flow_of(series).add_possible_replies(grown);
                }
                continue;
            }
            if series.counts_drops() {
                new_drops.count(series, grown);
            }
            if period == DropPeriod::Recent {
                recent.count(series, grown);
            }
        }
        self.last_others = Some(others);
        new_drops
    }

    /// Adds drops to an exchange's count. Returns false if there is no room for another count.
    fn attribute(
        &mut self,
        now: f64,
        place: &VhostAndExchange,
        drops: Drops,
        max_own_counts: usize,
    ) -> bool {
        // A new exchange finds no room, so the idle ones give up their counts.
        if self.position(place).is_err() && self.exchanges.len() >= max_own_counts {
            self.exchanges
                .retain(|exchange| now - exchange.last_loss_at < IDLE_SECONDS);
        }
        match self.position(place) {
            Ok(index) => {
                self.exchanges[index].drops += drops;
                self.exchanges[index].last_loss_at = now;
            }
            Err(_) if self.exchanges.len() >= max_own_counts => return false,
            Err(index) => {
                let exchange = ExchangeDrops {
                    place: place.clone(),
                    drops,
                    last_loss_at: now,
                };
                self.exchanges.insert(index, exchange);
            }
        }
        self.attributed += drops;
        true
    }

    /// Where the exchange is in `exchanges`, or else where it belongs.
    fn position(&self, place: &VhostAndExchange) -> Result<usize, usize> {
        self.exchanges
            .binary_search_by(|exchange| exchange.place.cmp(place))
    }

    /// Takes in a node's total. Returns the drops in it that no count has yet.
    pub(super) fn add_node_total(&mut self, total: Drops) -> Drops {
        self.total += Drops::new(
            growth(total.dropped, self.last_totals.dropped),
            growth(total.returned, self.last_totals.returned),
        );
        self.last_totals = total;
        self.uncounted()
    }

    /// Takes in the cluster's total. Returns the drops in it that no count of any node has yet.
    pub(super) fn add_cluster_total(&mut self, total: Drops, attributed_by_nodes: Drops) -> Drops {
        // The sum also falls when only one node restarts, so a lower value is not a reset.
        self.total += total.saturating_sub(self.last_totals);
        self.last_totals = total;
        self.uncounted().saturating_sub(attributed_by_nodes)
    }

    fn uncounted(&self) -> Drops {
        self.total
            .saturating_sub(self.attributed)
            .saturating_sub(self.unattributed)
    }

    pub(super) fn add_unattributed(&mut self, drops: Drops) {
        self.unattributed += drops;
    }

    /// Counts some of the API's newly dropped messages as possible replies, and returns how many.
    ///
    /// The API has only a total of drops. As many of them may be replies as the default exchanges
    /// received and did not route.
    pub(super) fn find_replies_in_total(&mut self, new_drops: Drops, traffic: &mut Traffic) -> u64 {
        // Returned messages are not replies. Those that no other exchange can account for must
        // have been returned by a default exchange.
        let mut returned_by_defaults = new_drops.returned;
        let mut not_routed_by_defaults: u64 = 0;
        for ((_, exchange), flow) in &mut traffic.flows {
            let unrouted = not_routed(flow);
            if exchange.is_empty() {
                // The default exchanges of all vhosts together get at most the new drops.
                let unexplained = new_drops.dropped.saturating_sub(not_routed_by_defaults);
                flow.add_possible_replies(unrouted.min(unexplained));
                not_routed_by_defaults = not_routed_by_defaults.saturating_add(unrouted);
            } else {
                returned_by_defaults = returned_by_defaults.saturating_sub(unrouted);
            }
        }
        // The most that can be replies: what the default exchanges neither routed nor returned, and
        // what the last read left over.
        let candidates = not_routed_by_defaults
            .saturating_sub(returned_by_defaults)
            .saturating_add(self.replies_ahead);
        let replies = candidates.min(new_drops.dropped);
        // The API's total can lag behind its exchanges, so the remainder may be in the next total.
        // It is limited to what this read found, so that an old one cannot hide a later loss.
        self.replies_ahead = (candidates - replies).min(not_routed_by_defaults);
        if replies > 0 {
            self.add_possible_replies(None, Drops::new(replies, 0));
        }
        replies
    }

    fn add_possible_replies(&mut self, vhost: Option<&Name>, replies: Drops) {
        let mut by_vhost = self.possible_replies.iter_mut();
        match by_vhost.find(|(known, _)| known.as_ref() == vhost) {
            Some((_, sum)) => *sum += replies,
            None => self.possible_replies.push((vhost.cloned(), replies)),
        }
        self.attributed += replies;
    }
}

/// How much a counter has grown. One that is lower than before has been reset to zero.
fn growth(value: u64, last_value: u64) -> u64 {
    value.checked_sub(last_value).unwrap_or(value)
}

fn not_routed(flow: &Flow) -> u64 {
    flow.published.saturating_sub(flow.routed.values().sum())
}
