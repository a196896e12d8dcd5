//! Makes sure that the alternate exchange gets the same messages during a repair as before it.
//!
//! The *bridge* is a temporary exchange that carries the messages during the repair, and a *link*
//! is a binding from the exchange to the bridge. A topic link matches more keys than the bindings
//! under repair, and any match keeps a message from the exchange's alternate. So the bridge has the
//! same alternate exchange, and passes on what it does not match itself.
//!
//! But the bridge must not pass on a message that another binding of the exchange has matched. So
//! for each other key of the exchange it has a *shadow*: a binding from the bridge to itself. Even
//! a key that overlaps no link needs one, because a message can match that key with its routing
//! key, and a link with a key in its `CC` header.

use std::collections::BTreeSet;

use super::Draft;
use crate::analysis::bridge::Bridge;
use crate::model::name::Name;
use crate::model::node::TrieVersion;
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;
use crate::plan::repair::trie::patterns_overlap;

/// Each shadow is a write to the broker, and the dead binding waits for all of them. An exchange
/// with more keys gets only the shadows that a message without `CC` needs.
const MAX_SHADOWS: usize = 2000;
/// With more links, it is quicker to shadow every key than to compare each key with each link.
const MAX_LINKS_TO_COMPARE: usize = 200;

#[derive(Default)]
pub(super) struct Shadows {
    pub(super) bindings: BTreeSet<Binding>,
    /// The keys that need a shadow, and that the broker would not bind.
    pub(super) unbindable_keys: Vec<Name>,
    /// Whether the shadows that only a message with `CC` or `BCC` needs are left out.
    pub(super) leaves_out_cc: bool,
}

impl<'a> Draft<'_, 'a> {
    /// The shadows for a job with these links. There are none unless the exchange is a topic
    /// exchange with an alternate exchange, and the job has links.
    pub(super) fn shadows(&self, links: &[Binding]) -> Shadows {
        let mut shadows = Shadows::default();
        if self.shared_alternate().is_none() || links.is_empty() {
            return shadows;
        }

        let mut keys = self.keys_of_other_bindings();
        if keys.len() > MAX_SHADOWS && links.len() <= MAX_LINKS_TO_COMPARE {
            keys.retain(|key| links.iter().any(|link| patterns_overlap(&link.key, key)));
            shadows.leaves_out_cc = true;
        }
        // In trie v4 all topic exchanges, the bridge too, share their bindings with the empty key.
        // So that key gets no shadow.
        if self.has_trie_version(TrieVersion::V4) {
            keys.retain(|key| !key.is_empty());
        }

        for key in keys {
            // Only an equivalent key will do. A wider one would keep messages from the alternate
            // exchange, and so lose them.
            match self.hash_limit.equivalent_key(key) {
                Some(equivalent) => {
                    let shadow = self.binding_to_bridge(equivalent, Table::default());
                    shadows.bindings.insert(shadow);
                }
                None => shadows.unbindable_keys.push(key.clone()),
            }
        }
        shadows
    }

    /// The keys of the bindings that the job does not change, and that route on every node.
    fn keys_of_other_bindings(&self) -> BTreeSet<&'a Name> {
        // Links get no shadow. If two bridges shadowed each other's links, both would keep a
        // message from the alternate exchange.
        let bridges: BTreeSet<Destination> = Bridge::all(self.audit.vhost)
            .map(|bridge| Destination::exchange(bridge.name.clone()))
            .collect();
        let needs_shadow = |binding: &&Binding| {
            !self.rebind.contains_key(*binding)
                && !self.stale.contains(*binding)
                && !bridges.contains(&binding.destination)
                && self.dead_node_count(binding) == 0
        };
        self.declared()
            .iter()
            .filter(needs_shadow)
            .map(|binding| &binding.key)
            .collect()
    }
}
