//! Turns counters that reset, or disappear with their channels, into counts that last.
//!
//! A drop that an exchange's counter shows is *attributed* to that exchange. The node's total can
//! show more drops, from channels that opened and closed between two reads. Those are kept as
//! *unattributed*, so that the sum is right.
//!
//! A *counter* is the broker's, and a *count* is ours. A *drop* or *loss* is a message that reached
//! no queue, whether the broker dropped or returned it. A *possible reply* is a message that the
//! broker counted as unroutable, but that may be a direct reply that arrived. Before RabbitMQ 4.2
//! the counters do not tell the two apart.

mod node_counts;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::name::{Name, pairs};
use crate::model::traffic::{Counters, Drops, Traffic, counts_replies_as_drops};
use node_counts::NodeCounts;

/// A node is forgotten when it has not been read for this many seconds.
const FORGET_NODE_AFTER: f64 = 7.0 * 24.0 * 3600.0;

/// The drops of every node since counting began. A ledger can be stored, and continued later.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The counts by node. The management API's sums for the cluster are kept under the empty name.
    #[serde(with = "pairs")]
    nodes: BTreeMap<Name, NodeCounts>,
}

/// The drops of one exchange on one node, or the node's unattributed drops.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Count {
    pub node: Name,
    /// The vhost and the exchange. `None` if the exchange is not known.
    pub place: Option<(Name, Name)>,
    pub drops: Drops,
    /// The broker counted these as unroutable, but they may be direct replies that arrived.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_be_replies: bool,
}

impl Count {
    fn of_losses(node: &Name, place: Option<(Name, Name)>, drops: Drops) -> Self {
        Self {
            node: node.clone(),
            place,
            drops,
            may_be_replies: false,
        }
    }
}

/// What happened between two reads.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Window {
    /// The traffic of the nodes that this process has read before. A first read is left out,
    /// because its values would give false rates.
    pub traffic: Traffic,
    /// How many messages those nodes dropped or returned, attributed or not.
    pub recent: u64,
    /// How much each count grew, without possible replies.
    pub losses: Vec<Count>,
}

impl Ledger {
    /// Adds one read of the counters, taken at `now` seconds.
    ///
    /// At most `max_own_counts` pairs of node and exchange get a count of their own.
    pub fn observe(&mut self, now: f64, reads: &[Counters], max_own_counts: usize) -> Window {
        // The API's sum and the nodes' counters hold the same drops. To count none of them twice,
        // start again when one source replaces the other, and report no losses for that read.
        let source_changed = self.source_differs_from(reads);
        if source_changed {
            self.nodes.clear();
        }
        self.nodes
            .retain(|_, counts| now - counts.read_at() < FORGET_NODE_AFTER);

        let mut window = Window::default();
        // The cluster's sum comes last, because we subtract what the nodes have attributed from it.
        let of_nodes = reads.iter().filter(|read| !read.is_cluster_sum());
        let of_cluster = reads.iter().filter(|read| read.is_cluster_sum());
        for read in of_nodes.chain(of_cluster) {
            self.observe_node(now, read, reads, max_own_counts, &mut window);
        }
        if source_changed {
            window.losses.clear();
        }
        window
    }

    /// Every count. A node's unattributed count is listed even while it is zero, so that
    /// Prometheus sees its first drop as an increase.
    pub fn counts(&self) -> Vec<Count> {
        self.nodes
            .iter()
            .flat_map(|(node, counts)| counts.list(node))
            .collect()
    }

    /// Whether we counted by node and now have only the cluster's sum, or the reverse.
    fn source_differs_from(&self, reads: &[Counters]) -> bool {
        if self.nodes.is_empty() || reads.is_empty() {
            return false;
        }
        let was_by_node = self.nodes.keys().any(|node| !node.is_empty());
        let is_by_node = reads.iter().any(|read| !read.is_cluster_sum());
        was_by_node != is_by_node
    }

    /// Adds one node's read, or the cluster's sum. First the growth of each exchange's counters
    /// goes to that exchange's own count, as far as there is room for one. What the total shows
    /// beyond that is unattributed, except for possible replies. Both kinds of loss are added to
    /// `window`.
    fn observe_node(
        &mut self,
        now: f64,
        read: &Counters,
        all_reads: &[Counters],
        max_own_counts: usize,
        window: &mut Window,
    ) {
        // All nodes share the limit, so this node may have as many counts as the others leave.
        // Their attributed drops are needed only if `read` is the cluster's sum, which includes
        // them.
        let mut free_own_counts = max_own_counts;
        let mut attributed_by_others = Drops::default();
        for (node, other) in &self.nodes {
            if *node != read.node {
                free_own_counts = free_own_counts.saturating_sub(other.own_counts());
                attributed_by_others += other.attributed();
            }
        }

        let counts = self.nodes.entry(read.node.clone()).or_default();
        let was_read_before = counts.was_read_by_this_process();
        if was_read_before {
            let seconds = window.traffic.seconds.get_or_insert_default();
            *seconds = seconds.max(now - counts.read_at());
        }
        // The losses from this position on will be this node's. They are summed at the end.
        let first_new_loss = window.losses.len();
        let without_own_count = counts.add_exchange_counters(now, read, free_own_counts, window);

        let has_cluster_total = all_reads
            .iter()
            .any(|other| other.is_cluster_sum() && other.totals.is_some());
        // The new drops that no exchange's count has. A total shows them best, if there is one.
        let mut unattributed = match read.totals {
            Some(sum) if read.is_cluster_sum() => {
                counts.add_cluster_total(sum, attributed_by_others)
            }
            Some(total) => counts.add_node_total(total),
            // The cluster's total will account for the drops of exchanges without a count of their
            // own.
            None if has_cluster_total => Drops::default(),
            None => without_own_count,
        };
        // With only the API, possible replies are part of the total and must be taken out of it.
        let is_api_alone = all_reads.iter().all(Counters::is_cluster_sum);
        if is_api_alone && counts_replies_as_drops(read.version.as_deref()) {
            unattributed.dropped -= counts.find_replies_in_total(unattributed, &mut window.traffic);
        }
        counts.add_unattributed(unattributed);
        if unattributed.total() > 0 {
            let loss = Count::of_losses(&read.node, None, unattributed);
            window.losses.push(loss);
        }
        if was_read_before {
            for loss in &window.losses[first_new_loss..] {
                window.recent += loss.drops.total();
            }
        }
    }
}
