//! One exchange, and the bindings of it that a message matches.

use std::sync::OnceLock;

use super::headers::{self, Numbers};
use super::overlay::Patch;
use super::{Message, Router, topic};
use crate::model::name::Name;
use crate::model::topology::{Binding, Exchange, ExchangeType};
use crate::routing::policy::Setting;

/// What a destination turns out to be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Queue,
    Hub(u32),
    Missing,
    /// An exchange of which the source says nothing.
    Unread,
}

#[derive(Default)]
pub(super) struct Scratch {
    topic: topic::Scratch,
    positions: Vec<u32>,
    /// The targets of the bindings last selected, in their order.
    pub(super) targets: Vec<Target>,
}

pub(super) struct Hub<'a> {
    pub(super) name: &'a Name,
    /// `None` when only its bindings are known.
    pub(super) exchange: Option<&'a Exchange>,
    pub(super) kind: Option<ExchangeType>,
    pub(super) alternate: OnceLock<Setting<'a>>,
    bindings: &'a [Binding],
    targets: OnceLock<Vec<Target>>,
    patterns: OnceLock<topic::Index<'a>>,
}

impl<'a> Hub<'a> {
    pub(super) fn new(
        name: &'a Name,
        exchange: Option<&'a Exchange>,
        kind: Option<ExchangeType>,
        bindings: &'a [Binding],
    ) -> Self {
        Self {
            name,
            exchange,
            kind,
            bindings,
            alternate: OnceLock::new(),
            targets: OnceLock::new(),
            patterns: OnceLock::new(),
        }
    }

    /// Appends the bindings that match to `matched`, and leaves their targets in the scratch.
    pub(super) fn select<'r>(
        &'r self,
        router: &Router<'_>,
        kind: ExchangeType,
        patch: Option<&'r Patch>,
        message: &Message<'_>,
        scratch: &mut Scratch,
        matched: &mut Vec<&'r Binding>,
    ) {
        self.find(kind, router.numbers, message, scratch);
        let targets = self.targets.get_or_init(|| {
            self.bindings
                .iter()
                .map(|b| router.target(&b.destination))
                .collect()
        });
        scratch.targets.clear();
        for position in scratch.positions.iter().map(|position| *position as usize) {
            if patch.is_none_or(|patch| !patch.absent.contains(&self.bindings[position])) {
                matched.push(&self.bindings[position]);
                scratch.targets.push(targets[position]);
            }
        }
        for extra in patch
            .iter()
            .flat_map(|patch| &patch.extra)
            .filter(|extra| accepts(kind, extra, message, router.numbers))
        {
            matched.push(extra);
            scratch.targets.push(router.target(&extra.destination));
        }
    }

    pub(super) fn near(&self, keys: &[&[u8]]) -> Vec<&'a Binding> {
        const FEW: usize = 64;
        if self.bindings.len() <= FEW {
            return self.bindings.iter().collect();
        }
        let (patterns, mut found) = (
            self.patterns
                .get_or_init(|| topic::Index::new(self.bindings)),
            Vec::new(),
        );
        for key in keys {
            patterns.find_near(key, FEW / 4, &mut found);
            let place = self
                .bindings
                .partition_point(|binding| *binding.key < **key);
            found.extend(place.saturating_sub(2) as u32..self.bindings.len().min(place + 2) as u32);
        }
        found.sort_unstable();
        found.dedup();
        found
            .into_iter()
            .map(|position| &self.bindings[position as usize])
            .collect()
    }

    fn find(
        &self,
        kind: ExchangeType,
        numbers: Numbers,
        message: &Message<'_>,
        scratch: &mut Scratch,
    ) {
        let found = &mut scratch.positions;
        found.clear();
        match kind {
            ExchangeType::Direct => {
                for key in message.keys() {
                    let first = self.bindings.partition_point(|binding| *binding.key < *key);
                    let same = self.bindings[first..]
                        .iter()
                        .take_while(|binding| *binding.key == *key)
                        .count();
                    found.extend(first as u32..(first + same) as u32);
                }
            }
            ExchangeType::Topic => {
                let patterns = self
                    .patterns
                    .get_or_init(|| topic::Index::new(self.bindings));
                message
                    .keys()
                    .for_each(|key| patterns.find(key, &mut scratch.topic, found));
            }
            _ => {
                let accepted = self
                    .bindings
                    .iter()
                    .zip(0..)
                    .filter(|(binding, _)| accepts(kind, binding, message, numbers));
                found.extend(accepted.map(|(_, position)| position));
            }
        }
        found.sort_unstable();
        found.dedup();
    }
}

/// Whether one binding matches, without an index.
pub(crate) fn accepts(
    kind: ExchangeType,
    binding: &Binding,
    message: &Message<'_>,
    numbers: Numbers,
) -> bool {
    match kind {
        ExchangeType::Direct => message.keys().any(|key| *binding.key == *key),
        ExchangeType::Topic => message.keys().any(|key| topic::matches(&binding.key, key)),
        ExchangeType::Headers => headers::matches(&binding.arguments, message.headers, numbers),
        _ => true,
    }
}
