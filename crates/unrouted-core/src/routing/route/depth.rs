//! How deep each exchange lies, so that a search can stop where no queue takes its keys any more.
//!
//! An exchange's *depth* is the longest way to it from another one, by declared bindings and
//! alternate exchanges. A message never gets to an exchange of less depth.

use std::collections::{BTreeMap, BTreeSet};

use super::Router;
use super::topic_index::TopicIndex;
use crate::model::digraph::depths;
use crate::model::topology::ExchangeType;

/// A search that shares keys with more patterns than this gains little from knowing them.
const MAX_STEPS: usize = 1000;

pub(super) struct DepthIndex<'a> {
    /// By the exchange's position in the router.
    depths: Vec<usize>,
    /// The patterns by which any exchange may give a message to a queue.
    patterns: TopicIndex<'a>,
    /// For each of those, the depth of the deepest such exchange.
    deepest: Vec<usize>,
}

impl<'a> DepthIndex<'a> {
    fn new(router: &Router<'a>) -> Self {
        let position_of = |name: &[u8]| Some(*router.positions.get(name)? as usize);
        let mut successors = Vec::new();
        for exchange in &router.exchanges {
            let hops = router.exchange_bindings_from(exchange.name).iter();
            let alternate = router.alternate_of(exchange).name().map(|(name, _)| name);
            let next = hops.map(|hop| &hop.destination.name).chain(alternate);
            successors.push(BTreeSet::from_iter(
                next.filter_map(|name| position_of(name)),
            ));
        }
        let depths = depths(&successors);

        let mut deepest = BTreeMap::<&[u8], usize>::new();
        let mut add = |pattern, depth: usize| {
            let known = deepest.entry(pattern).or_default();
            *known = depth.max(*known);
        };
        for (exchange, &depth) in router.exchanges.iter().zip(&depths) {
            let compares_keys = matches!(
                exchange.kind,
                Some(ExchangeType::Topic | ExchangeType::Direct)
            );
            for binding in exchange.bindings {
                if binding.destination.is_queue() {
                    add(if compares_keys { &binding.key } else { b"#" }, depth);
                }
            }
            if router.is_uncertain(exchange) {
                add(b"#", depth);
            }
        }
        Self {
            depths,
            patterns: TopicIndex::new(deepest.keys().copied()),
            deepest: deepest.into_values().collect(),
        }
    }
}

impl<'a> Router<'a> {
    fn depth_index(&self) -> &DepthIndex<'a> {
        self.depth.get_or_init(|| DepthIndex::new(self))
    }

    /// An exchange that is not known has depth 0, so it is never too deep.
    pub(crate) fn depth(&self, exchange: &[u8]) -> usize {
        let position = self.positions.get(exchange);
        position.map_or(0, |position| self.depth_index().depths[*position as usize])
    }

    /// From an exchange that lies deeper than this, no key of the pattern can get to a queue.
    pub(crate) fn greatest_useful_depth(&self, pattern: &[u8]) -> usize {
        let index = self.depth_index();
        match index.patterns.find_overlapping(pattern, MAX_STEPS) {
            Some(found) if self.uncertain_exchanges().is_some() => {
                let depths = found.iter().map(|at| index.deepest[*at as usize]);
                depths.max().unwrap_or(0)
            }
            _ => usize::MAX,
        }
    }
}
