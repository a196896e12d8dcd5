//! One exchange, with the indexes that find the bindings which a message matches.
//!
//! A binding's *position* is its index in the exchange's sorted list. A [`Patch`] takes bindings
//! away from the declared ones and adds others, as a damaged node or a fix does. A *near miss* is a
//! binding that almost matches a key.

use std::ops::Range;
use std::sync::OnceLock;

use super::headers::{self, NumberComparison};
use super::headers_index::HeadersIndex;
use super::message::Message;
use super::overlay::Patch;
use super::topic_index::{TopicBuffers, TopicIndex};
use super::{ResolvedDestination, Router, hop_filter, topic};
use crate::model::name::Name;
use crate::model::topology::{Binding, Exchange, ExchangeType};
use crate::model::value::Table;
use crate::routing::policy::Setting;

/// Up to this many bindings, a search takes all of them and needs no index.
const FEW_BINDINGS: usize = 64;
/// Among more bindings, the search takes this many similar patterns for each key.
const NEAR_PATTERNS: usize = 16;
/// The search also takes this many bindings on each side of the key in sorted order.
const SORTED_NEIGHBOURS: usize = 2;

/// Buffers that are reused from one message to the next, so that matching does not allocate.
#[derive(Default)]
pub(super) struct MatchBuffers {
    topic: TopicBuffers,
    /// The positions of the declared bindings that match.
    positions: Vec<u32>,
    /// The destination of each binding that `select` last returned, in the same order.
    pub(super) destinations: Vec<ResolvedDestination>,
}

pub(super) struct IndexedExchange<'a> {
    pub(super) name: &'a Name,
    /// `None` when only the exchange's bindings were read.
    pub(super) declaration: Option<&'a Exchange>,
    pub(super) kind: Option<ExchangeType>,
    pub(super) alternate: OnceLock<Setting<'a>>,
    /// Sorted by key.
    pub(super) bindings: &'a [Binding],
    /// The destination of each binding, in the same order.
    destinations: OnceLock<Vec<ResolvedDestination>>,
    topic_index: OnceLock<TopicIndex<'a>>,
    headers_index: OnceLock<HeadersIndex<'a>>,
}

impl<'a> IndexedExchange<'a> {
    pub(super) fn new(
        name: &'a Name,
        declaration: Option<&'a Exchange>,
        kind: Option<ExchangeType>,
        bindings: &'a [Binding],
    ) -> Self {
        Self {
            name,
            declaration,
            kind,
            bindings,
            alternate: OnceLock::new(),
            destinations: OnceLock::new(),
            topic_index: OnceLock::new(),
            headers_index: OnceLock::new(),
        }
    }

    /// The bindings that match a message: the declared ones that `patch` does not take away, and
    /// then those that it adds. Their destinations are left in `buffers`.
    pub(super) fn select<'r>(
        &'r self,
        router: &Router<'_>,
        kind: ExchangeType,
        patch: Option<&'r Patch>,
        message: &Message<'_>,
        buffers: &mut MatchBuffers,
    ) -> Vec<&'r Binding> {
        // Federation's own exchange stops a message that has passed too many links or would go
        // round in a cycle. No binding matches then.
        if kind == ExchangeType::FederationUpstream
            && hop_filter::passes(self.declaration, message.headers) == Some(false)
        {
            buffers.destinations.clear();
            return Vec::new();
        }
        self.find_positions(kind, router.number_comparison, message, buffers);
        let destinations = self.destinations(router);
        let mut matched = Vec::new();
        buffers.destinations.clear();
        for &position in &buffers.positions {
            let binding = &self.bindings[position as usize];
            if patch.is_none_or(|patch| !patch.absent.contains(binding)) {
                matched.push(binding);
                buffers.destinations.push(destinations[position as usize]);
            }
        }
        if let Some(patch) = patch {
            for extra in &patch.extra {
                if binding_matches(kind, extra, message, router.number_comparison) {
                    matched.push(extra);
                    buffers
                        .destinations
                        .push(router.resolve(&extra.destination));
                }
            }
        }
        matched
    }

    /// The bindings that most nearly match one of these keys.
    pub(super) fn bindings_near(&self, keys: &[&[u8]]) -> Vec<&'a Binding> {
        if self.bindings.len() <= FEW_BINDINGS {
            return self.bindings.iter().collect();
        }
        let mut positions = Vec::new();
        for key in keys {
            self.topic_index()
                .find_near(key, NEAR_PATTERNS, &mut positions);
            // Bindings that sort beside the key start like it, even if they are several edits away.
            let middle = self.sorted_position(key);
            let start = middle.saturating_sub(SORTED_NEIGHBOURS);
            let end = self.bindings.len().min(middle + SORTED_NEIGHBOURS);
            positions.extend(start as u32..end as u32);
        }
        positions.sort_unstable();
        positions.dedup();
        positions
            .into_iter()
            .map(|position| &self.bindings[position as usize])
            .collect()
    }

    /// All bindings that match some key of the pattern with these headers, and perhaps some more.
    /// `None` if it is quicker to test `instead_of` bindings one by one.
    pub(super) fn bindings_for(
        &self,
        pattern: &[u8],
        headers: &Table,
        instead_of: usize,
    ) -> Option<Vec<&'a Binding>> {
        if instead_of <= FEW_BINDINGS {
            return None;
        }
        let positions = match self.kind? {
            // Read as a pattern, a direct binding's key matches itself and more.
            ExchangeType::Topic | ExchangeType::Direct => {
                self.topic_index().find_overlapping(pattern, instead_of)?
            }
            ExchangeType::Headers => self.headers_index().candidates(headers),
            _ => return None,
        };
        let binding_at = |position: &u32| &self.bindings[*position as usize];
        Some(positions.iter().map(binding_at).collect())
    }

    /// Leaves the sorted positions of the declared bindings that match in `buffers`.
    fn find_positions(
        &self,
        kind: ExchangeType,
        number_comparison: NumberComparison,
        message: &Message<'_>,
        buffers: &mut MatchBuffers,
    ) {
        let positions = &mut buffers.positions;
        positions.clear();
        match kind {
            ExchangeType::Direct => {
                for key in message.keys() {
                    positions.extend(self.positions_with_key(key));
                }
            }
            ExchangeType::Topic => {
                let index = self.topic_index();
                for key in message.keys() {
                    index.find(key, &mut buffers.topic, positions);
                }
            }
            ExchangeType::Headers => {
                positions.extend(self.headers_index().candidates(message.headers));
                positions.retain(|position| {
                    let binding = &self.bindings[*position as usize];
                    binding_matches(kind, binding, message, number_comparison)
                });
            }
            // A fanout, hash or random exchange considers all of its bindings.
            _ => positions.extend(0..self.bindings.len() as u32),
        }
        positions.sort_unstable();
        positions.dedup();
    }

    /// The position of the first binding whose key is not less than `key`.
    fn sorted_position(&self, key: &[u8]) -> usize {
        self.bindings.partition_point(|binding| *binding.key < *key)
    }

    fn positions_with_key(&self, key: &[u8]) -> Range<u32> {
        let start = self.sorted_position(key);
        let count = self.bindings[start..]
            .iter()
            .take_while(|binding| *binding.key == *key)
            .count();
        start as u32..(start + count) as u32
    }

    fn topic_index(&self) -> &TopicIndex<'a> {
        self.topic_index
            .get_or_init(|| TopicIndex::new(self.bindings.iter().map(|binding| &*binding.key)))
    }

    fn headers_index(&self) -> &HeadersIndex<'a> {
        self.headers_index
            .get_or_init(|| HeadersIndex::new(self.bindings))
    }

    fn destinations(&self, router: &Router<'_>) -> &[ResolvedDestination] {
        self.destinations.get_or_init(|| {
            let resolve = |binding: &Binding| router.resolve(&binding.destination);
            self.bindings.iter().map(resolve).collect()
        })
    }
}

/// Tests one binding, without an index.
fn binding_matches(
    kind: ExchangeType,
    binding: &Binding,
    message: &Message<'_>,
    number_comparison: NumberComparison,
) -> bool {
    match kind {
        ExchangeType::Direct => message.keys().any(|key| *binding.key == *key),
        ExchangeType::Topic => message.keys().any(|key| topic::matches(&binding.key, key)),
        ExchangeType::Headers => {
            headers::matches(&binding.arguments, message.headers, number_comparison)
        }
        // A fanout, hash or random exchange considers all of its bindings.
        _ => true,
    }
}
