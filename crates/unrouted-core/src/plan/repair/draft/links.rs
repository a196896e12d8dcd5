//! Chooses the links: the bindings that send an exchange's messages to the bridge.
//!
//! A *bridge* is a temporary exchange that carries the messages during a repair. A *job* repairs
//! some bindings of one exchange. A job is *resumed* if an earlier repair left its bridge. The
//! *trie* is the routing table of a topic exchange.

use std::collections::BTreeSet;

use super::Draft;
use crate::analysis::audit::Defect;
use crate::model::name::Name;
use crate::model::node::TrieVersion;
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::Table;
use crate::plan::repair::refusal::Obstacle;
use crate::plan::repair::trie::{ExchangeTries, KeyGroup};

impl Draft<'_, '_> {
    /// Links that together match every message of the bindings that the job makes again, sorted.
    /// With no links, the bridge carries nothing and only records the job.
    pub(super) fn links(&self) -> Result<Vec<Binding>, Obstacle> {
        let Some(first) = self.rebind.keys().next() else {
            return Ok(Vec::new());
        };
        if let Some(tries) = &self.tries {
            return self.topic_links(tries, &first.key);
        }
        if self.kind == ExchangeType::ConsistentHash {
            return self.ring_links();
        }

        let is_federated = self.is_federated();
        let mut links = BTreeSet::new();
        for binding in self.rebind.keys() {
            let link = match self.kind {
                // The link then shares the binding's copy on each upstream, so nothing changes there.
                ExchangeType::Direct | ExchangeType::Fanout | ExchangeType::Headers
                    if is_federated =>
                {
                    self.binding_to_bridge(binding.key.clone(), binding.arguments.clone())
                }
                // Otherwise a link has only the part that the type matches on, so that several
                // bindings can share one link.
                ExchangeType::Direct => {
                    self.binding_to_bridge(binding.key.clone(), Table::default())
                }
                ExchangeType::Headers => self.binding_to_bridge("", binding.arguments.clone()),
                ExchangeType::Fanout | ExchangeType::FederationUpstream => {
                    self.binding_to_bridge("", Table::default())
                }
                // Any other type may choose among its bindings or replay messages, and a link would
                // change that.
                _ => return Err(Obstacle::UnbridgeableType),
            };
            links.insert(link);
        }
        Ok(links.into_iter().collect())
    }

    /// The links of a topic exchange. The keys of one job are all in the same [`KeyGroup`], so
    /// `first_key` tells which group that is.
    fn topic_links(
        &self,
        tries: &ExchangeTries<'_>,
        first_key: &Name,
    ) -> Result<Vec<Binding>, Obstacle> {
        let keys = self.rebind.keys().map(|binding| &binding.key);
        let link_keys = KeyGroup::of(first_key).link_keys(keys);

        // In trie v4 all topic exchanges share their bindings with the empty key, so neither a link
        // nor a copy on the bridge may have it. The bindings are sorted by key, so only the first
        // key can be the empty one.
        let needs_empty_key = first_key.is_empty() || link_keys.iter().any(|key| key.is_empty());
        if needs_empty_key && tries.has_version(TrieVersion::V4) {
            return Err(Obstacle::SharedEmptyKey);
        }
        if !link_keys.iter().all(|key| tries.is_safe_to_bind(key)) {
            return Err(Obstacle::DamagedLinkBranch);
        }
        let links = link_keys
            .into_iter()
            .map(|key| self.binding_to_bridge(key, Table::default()));
        Ok(links.collect())
    }

    /// The links of a consistent-hash exchange. A link would take a share of the hash ring, and so
    /// move keys between queues. Therefore:
    ///
    /// - If the job unbinds all of the ring, the bridge gets a link, and stands in for the ring.
    /// - Otherwise it gets none. A ring that keeps another destination drops no message, and a
    ///   destination that is in no node's ring has nothing to lose.
    fn ring_links(&self) -> Result<Vec<Binding>, Obstacle> {
        let declared = self.declared();
        // Whether the ring has a binding that the job leaves alone, apart from a link.
        let keeps_another_binding = declared
            .iter()
            .any(|binding| !self.rebind.contains_key(binding) && !self.leads_to_bridge(binding));
        // The bridge of an earlier run can take a link only if it was built for one.
        let is_linked = declared.iter().any(|binding| self.leads_to_bridge(binding));
        let bridge_is_ring = self.router.kind(&self.bridge) == Some(ExchangeType::ConsistentHash);
        let can_be_linked = !self.is_resumed() || is_linked || bridge_is_ring;

        if !keeps_another_binding && can_be_linked {
            // In a hash ring, the key is the binding's weight.
            return Ok(vec![self.binding_to_bridge("1", Table::default())]);
        }
        // No link. A new job is then refused unless all its bindings are dead on every node,
        // because an unbind would take a working destination out of the ring.
        if self.is_resumed() || self.rebinds_only_what_is_dead_everywhere() {
            return Ok(Vec::new());
        }
        Err(Obstacle::StillInRing)
    }

    fn rebinds_only_what_is_dead_everywhere(&self) -> bool {
        let node_count = self.audit.snapshot.nodes.len();
        let dead_everywhere: BTreeSet<&Binding> = self
            .audit
            .faults
            .iter()
            .filter(|fault| fault.exchange == *self.exchange && fault.defect == Defect::Dead)
            .filter(|fault| fault.nodes.len() == node_count)
            .map(|fault| &fault.binding)
            .collect();
        self.rebind
            .keys()
            .all(|binding| dead_everywhere.contains(binding))
    }
}
