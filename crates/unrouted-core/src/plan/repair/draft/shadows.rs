//! Keeps the alternate exchange getting what it got before, no more and no less.
//!
//! A topic link matches more than the bindings that it covers, and any match keeps the source from its alternate. So
//! the bridge has the same alternate, and a shadow, which is a binding to itself, for each other key of the source.
//! Every key needs one: a message can match it with its routing key, and a link with a key in `CC`.

use std::collections::BTreeSet;

use super::Draft;
use crate::analysis::bridge::Bridge;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;
use crate::plan::repair::trie::{Tries, overlap};
use crate::read::runtime::TrieVersion;

/// Each is a write to the broker, for which the dead binding waits. An exchange with more keys gets only the shadows
/// that a message without `CC` needs.
const MOST_SHADOWS: usize = 2000;
/// With more links it is quicker to shadow every key than to compare each with each.
const MOST_LINKS_TO_COMPARE: usize = 200;

#[derive(Default)]
pub(super) struct Shadows {
    pub(super) bindings: BTreeSet<Binding>,
    /// The keys that need a shadow and cannot have one.
    pub(super) unbindable: Vec<Name>,
    /// Whether the keys that need one only beside a `CC` key are left out.
    pub(super) is_partial: bool,
}

impl Draft<'_, '_> {
    pub(super) fn shadows(&self, links: &[Binding], tries: Option<&Tries<'_>>) -> Shadows {
        let mut shadows = Shadows::default();
        if links.is_empty() {
            return shadows;
        }
        // Two bridges that shadowed each other's links would both keep a message from the alternate.
        let bridges: BTreeSet<Destination> = Bridge::all(self.audit.vhost)
            .map(|bridge| Destination::exchange(bridge.name.clone()))
            .collect();
        let others = self.declared().iter().filter(|binding| {
            !self.rebind.contains_key(*binding)
                && !self.stale.contains(*binding)
                && !bridges.contains(&binding.destination)
                && self.nodes_without(binding) == 0
        });
        let mut keys: BTreeSet<&Name> = others.map(|binding| &binding.key).collect();
        if keys.len() > MOST_SHADOWS && links.len() <= MOST_LINKS_TO_COMPARE {
            keys.retain(|key| links.iter().any(|link| overlap(&link.key, key)));
            shadows.is_partial = true;
        }
        // On the v4 tables the bridge matches the source's empty key already, as every topic exchange does.
        if tries.is_some_and(|tries| tries.has_version(TrieVersion::V4)) {
            keys.retain(|key| !key.is_empty());
        }
        for key in keys {
            // A wider key would keep messages from the alternate exchange, and so lose them.
            if let Some(equivalent) = self.limit.equivalent(key) {
                shadows
                    .bindings
                    .insert(self.to_bridge(equivalent, Table::default()));
            } else {
                shadows.unbindable.push(key.clone());
            }
        }
        shadows
    }
}
