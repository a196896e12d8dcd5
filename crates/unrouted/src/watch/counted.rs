//! Since when each node's messages have been counted without a break.

use std::collections::BTreeMap;

use unrouted_core::Name;
use unrouted_core::traffic::Counters;

use super::DIAGNOSIS_SPAN;

/// Times are in seconds. The management API counts for the whole cluster, under the empty name.
#[derive(Default)]
pub(super) struct Counted(BTreeMap<Name, f64>);

impl Counted {
    pub(super) fn observe(&mut self, now: f64, reads: &[Counters]) {
        let counting = reads.iter().filter(|read| read.notes.is_empty());
        self.0 = counting
            .map(|read| {
                (
                    read.node.clone(),
                    self.0.get(&read.node).copied().unwrap_or(now),
                )
            })
            .collect();
    }

    pub(super) fn nodes(&self) -> Vec<Name> {
        self.0.keys().cloned().collect()
    }

    /// Whether a loss that was seen in the counters of these nodes would have been seen again. They must have been
    /// counted ever since, or for as long as a diagnosis looks back.
    pub(super) fn would_show(
        &self,
        now: f64,
        last_seen: Option<f64>,
        nodes: &[Name],
        members: &[Name],
    ) -> bool {
        let is_long_enough = |since: &f64| {
            now - since >= DIAGNOSIS_SPAN || last_seen.is_some_and(|seen| *since <= seen)
        };
        let is_covered = |node: &Name| {
            self.0
                .get(node)
                .map_or(!members.contains(node), is_long_enough)
        };
        self.0.values().any(is_long_enough) && nodes.iter().all(is_covered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reads(nodes: &[&str]) -> Vec<Counters> {
        let read = |node: &&str| {
            let mut counters = Counters::default();
            counters.node = Name::from(*node);
            counters
        };
        nodes.iter().map(read).collect()
    }

    #[test]
    fn a_new_watcher_knows_nothing_of_losses_until_it_has_counted_for_a_whole_span() {
        let nodes = [Name::from("a")];
        let mut counted = Counted::default();
        assert!(!counted.would_show(0.0, None, &[], &nodes));

        counted.observe(0.0, &reads(&["a"]));
        counted.observe(10.0, &reads(&["a"]));
        assert!(!counted.would_show(10.0, None, &nodes, &nodes));
        assert!(counted.would_show(10.0, Some(5.0), &nodes, &nodes));
        assert!(counted.would_show(DIAGNOSIS_SPAN, None, &nodes, &nodes));
    }

    #[test]
    fn a_member_that_is_no_longer_counted_keeps_its_losses_unknown() {
        let both = [Name::from("a"), Name::from("b")];
        let mut counted = Counted::default();
        counted.observe(0.0, &reads(&["a", "b"]));
        counted.observe(10.0, &reads(&["a"]));
        assert!(!counted.would_show(1000.0, Some(5.0), &both, &both));
        assert!(
            counted.would_show(1000.0, Some(5.0), &both, &both[..1]),
            "b has left the cluster"
        );

        counted.observe(1000.0, &reads(&["a", "b"]));
        assert!(!counted.would_show(1010.0, Some(5.0), &both, &both));
        assert!(counted.would_show(1000.0 + DIAGNOSIS_SPAN, Some(5.0), &both, &both));
    }
}
