//! Remembers since when each node's messages have been counted without a break.
//!
//! A *diagnosis* is the part of a check that says why an exchange loses messages. It uses the
//! traffic of the last [`DIAGNOSIS_SECONDS`].

use std::collections::BTreeMap;

use unrouted_core::Name;
use unrouted_core::traffic::Counters;

use super::recent_traffic::DIAGNOSIS_SECONDS;

/// Times are seconds since 1970.
#[derive(Default)]
pub(super) struct CountedNodes {
    /// The management API counts for the whole cluster, under the empty name.
    since: BTreeMap<Name, f64>,
}

impl CountedNodes {
    pub(super) fn observe(&mut self, now: f64, reads: &[Counters]) {
        // A note says that the node's counting is switched off.
        let counting = reads.iter().filter(|read| read.notes.is_empty());
        self.observe_names(now, counting.map(|read| read.node.clone()));
    }

    pub(super) fn observe_names(&mut self, now: f64, nodes: impl IntoIterator<Item = Name>) {
        // The map is built anew, so a node that misses one poll loses its start time.
        let earlier = std::mem::take(&mut self.since);
        for node in nodes {
            let since = earlier.get(&node).copied().unwrap_or(now);
            self.since.insert(node, since);
        }
    }

    pub(super) fn names(&self) -> Vec<Name> {
        self.since.keys().cloned().collect()
    }

    /// Whether we would have noticed if a loss that was seen on `nodes` had continued.
    ///
    /// Each of them must have been counted ever since `last_seen`, or for as long as a diagnosis
    /// looks back. A node that is no longer one of the cluster's `members` need not be counted.
    pub(super) fn would_show_loss(
        &self,
        now: f64,
        last_seen: Option<f64>,
        nodes: &[Name],
        members: &[Name],
    ) -> bool {
        let is_long_enough = |since: &f64| {
            now - since >= DIAGNOSIS_SECONDS || last_seen.is_some_and(|seen| *since <= seen)
        };
        let would_show_on = |node: &Name| match self.since.get(node) {
            Some(since) => is_long_enough(since),
            None => !members.contains(node),
        };
        // `nodes` can be empty, or can all have left. Some node must be counted even then.
        self.since.values().any(is_long_enough) && nodes.iter().all(would_show_on)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(node: &str) -> Counters {
        let mut counters = Counters::default();
        counters.node = node.into();
        counters
    }

    #[test]
    fn a_new_watcher_rules_out_a_loss_only_after_it_has_counted_for_five_minutes() {
        let nodes = [Name::from("a")];
        let mut counted = CountedNodes::default();
        // The arguments are: now, when the loss was last seen, its nodes, and the members.
        assert!(!counted.would_show_loss(0.0, None, &[], &nodes));

        counted.observe(0.0, &[read("a")]);
        counted.observe(10.0, &[read("a")]);
        // `None` is a loss from an earlier run, and 10 seconds of counting cannot rule it out. A
        // loss that was seen at 5 has been counted ever since, because counting began at 0.
        assert!(!counted.would_show_loss(10.0, None, &nodes, &nodes));
        assert!(counted.would_show_loss(10.0, Some(5.0), &nodes, &nodes));
        assert!(counted.would_show_loss(DIAGNOSIS_SECONDS, None, &nodes, &nodes));
    }

    #[test]
    fn a_member_that_is_no_longer_counted_keeps_its_losses_unknown() {
        let both = [Name::from("a"), Name::from("b")];
        let mut counted = CountedNodes::default();
        counted.observe(0.0, &[read("a"), read("b")]);
        // From 10 on, "b" is not counted. The loss was last seen at 5, on both nodes.
        counted.observe(10.0, &[read("a")]);
        assert!(!counted.would_show_loss(1000.0, Some(5.0), &both, &both));
        assert!(
            counted.would_show_loss(1000.0, Some(5.0), &both, &both[..1]),
            "b has left the cluster"
        );

        // "b" is back, but its count has a break, so it needs the full `DIAGNOSIS_SECONDS`.
        counted.observe(1000.0, &[read("a"), read("b")]);
        assert!(!counted.would_show_loss(1010.0, Some(5.0), &both, &both));
        assert!(counted.would_show_loss(1000.0 + DIAGNOSIS_SECONDS, Some(5.0), &both, &both));
    }
}
