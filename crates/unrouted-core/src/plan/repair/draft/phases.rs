//! The steps of a job's first two phases: build the bridge, then unbind and bind again.
//!
//! - The *bridge* is a temporary exchange that carries the messages during the repair. It *covers*
//!   a binding by having a copy of it.
//! - A *link* is a binding from the exchange to the bridge.
//! - An *anchor* is a binding back to the exchange, from a bridge that has no link. The broker
//!   deletes it with the exchange, so it shows that the exchange is still the same one.
//! - A *shadow* is a binding from the bridge to itself. It keeps messages from the alternate
//!   exchange.
//! - A *scratch binding* is short-lived, and only changes the counts in the exchange's topic trie.
//!
//! The order of the steps is what keeps messages from being lost. Change it only with the tests
//! that repair real brokers under traffic.

use std::collections::BTreeSet;

use super::Draft;
use super::shadows::Shadows;
use crate::analysis::bridge::{self, BridgeState};
use crate::model::name::Name;
use crate::model::node::{MetadataStore, TrieVersion};
use crate::model::topology::{Binding, ExchangeType};
use crate::plan::repair::job::JobPhase;
use crate::plan::steps::{CoveredBinding, Step};

/// The number of the scratch binding that completes a path in trie v3. The scratch bindings that
/// raise counts are numbered from 0, so none of them is the same binding.
const PATH_SCRATCH_NUMBER: i32 = -1;

impl Draft<'_, '_> {
    /// Declares the bridge and gives it its bindings. The links come last, so that no message
    /// reaches a bridge that is not complete.
    pub(super) fn build_phase(&self, links: &[Binding], shadows: &Shadows) -> JobPhase {
        let mut steps = vec![self.declare_bridge(links)];
        if self.needs_anchor(links) {
            let anchor = bridge::anchor(self.exchange);
            steps.push(Step::Bind(self.bridge.clone(), anchor));
        }
        for binding in self.rebind.keys().chain(&shadows.bindings) {
            steps.push(self.bind_on_bridge(binding));
        }
        for link in links {
            steps.push(Step::Bind(self.exchange.clone(), link.clone()));
        }
        JobPhase {
            precondition: self.require_same_exchange(),
            steps,
        }
    }

    fn declare_bridge(&self, links: &[Binding]) -> Step {
        let exchange = self.audit.vhost.exchange(self.exchange);
        let type_name = match exchange.and_then(|exchange| exchange.type_name.as_ref()) {
            // Federation's own exchange has counted the hops before a message gets to the bridge.
            _ if self.kind == ExchangeType::FederationUpstream => "fanout".into(),
            Some(type_name) if !links.is_empty() => type_name.clone(),
            // A bridge without links only holds the record, and a fanout accepts any binding.
            _ => "fanout".into(),
        };
        // A bridge that is its own alternate exchange has none in effect.
        let alternate = self.shared_alternate().unwrap_or(&self.bridge);
        let stale_routes: Vec<Binding> = self.stale.iter().cloned().collect();
        let mut arguments = bridge::arguments(self.exchange, alternate, &stale_routes);
        if self.unattended.is_some() {
            arguments = bridge::as_unattended(arguments);
        }
        Step::DeclareBridge {
            name: self.bridge.clone(),
            type_name,
            arguments,
        }
    }

    /// A bridge that covers bindings and has no link needs an anchor to tie it to the exchange.
    fn needs_anchor(&self, links: &[Binding]) -> bool {
        links.is_empty()
            && !self.rebind.is_empty()
            && matches!(self.earlier_bridge, None | Some(BridgeState::RecordOnly))
    }

    /// A check that the exchange is still the one that was read, because a new exchange with the
    /// same name must not get the old bindings. The check asks for bindings that the read saw, and
    /// that would have been deleted with the exchange.
    fn require_same_exchange(&self) -> Option<Step> {
        let listed = self.listed();
        // A new job asks for one of the bindings to repair. A resumed job asks for what ties its
        // bridge to the exchange: the anchor, or a link.
        match self.earlier_bridge {
            None => {
                let is_to_rebind = |binding: &&Binding| self.rebind.contains_key(*binding);
                Step::require_one_of(self.exchange, listed.iter().filter(is_to_rebind))
            }
            Some(BridgeState::RecordOnly) => {
                let anchor = bridge::anchor(self.exchange);
                let on_bridge = self.audit.vhost.bindings_from(&self.bridge);
                let anchors = on_bridge.iter().filter(|binding| **binding == anchor);
                Step::require_one_of(&self.bridge, anchors)
            }
            // The bridge is linked, or its state is not known.
            Some(_) => {
                let is_link = |binding: &&Binding| self.leads_to_bridge(binding);
                Step::require_one_of(self.exchange, listed.iter().filter(is_link))
            }
        }
    }

    /// A check that the bridge is still tied to the exchange, by its anchor or by a link. If it has
    /// neither, the check asks only that the bridge exists.
    fn require_bridge_in_place(&self, links: &[Binding]) -> Step {
        if self.needs_anchor(links) {
            return Step::RequireOneOf(self.bridge.clone(), vec![bridge::anchor(self.exchange)]);
        }
        Step::require_one_of(self.exchange, links.iter())
            .unwrap_or_else(|| Step::RequireBridge(self.bridge.clone()))
    }

    /// Removes the stale routes, unbinds all bindings of the job, and only then binds them again.
    /// A damaged branch of a trie is rebuilt only after everything on it was unbound.
    pub(super) fn fix_phase(&self, links: &[Binding]) -> JobPhase {
        let mut steps = self.release_and_mark();
        for route in &self.stale {
            steps.push(Step::RemoveStaleRoute(self.exchange.clone(), route.clone()));
        }

        let mut to_unbind = self.bindings_to_unbind();
        let mut scratch: Vec<Binding> = self
            .earlier_scratch_bindings()
            .into_iter()
            .cloned()
            .collect();
        if let Some(tries) = &self.tries {
            tries.sort_for_unbinding(self.node_position, &mut to_unbind);
            let keys: BTreeSet<&Name> = to_unbind.iter().map(|binding| &binding.key).collect();
            for binding in tries.count_raising_bindings(self.node_position, &keys, &self.bridge) {
                steps.push(self.bind(&binding));
                scratch.push(binding);
            }
        }

        // The scratch bindings are removed before the job's bindings in trie v3, and after them
        // everywhere else.
        if self.has_trie_version(TrieVersion::V3) {
            steps.extend(scratch.iter().map(|binding| self.unbind(binding)));
            steps.extend(self.unbind_along_complete_paths(&to_unbind));
        } else {
            for binding in to_unbind {
                steps.extend(self.cover_and_unbind(binding));
            }
            steps.extend(scratch.iter().map(|binding| self.unbind(binding)));
        }

        steps.extend(self.rebind.keys().map(|binding| self.bind_again(binding)));
        JobPhase {
            precondition: Some(self.require_bridge_in_place(links)),
            steps,
        }
    }

    /// The job's bindings that need an unbind. On Mnesia, one that the node does not list is only
    /// on disk, and is left out: an unbind would lower a count, and the bind alone brings it back.
    fn bindings_to_unbind(&self) -> Vec<&Binding> {
        let is_khepri = self.node().layout.store == Some(MetadataStore::Khepri);
        let listed = self.listed();
        self.rebind
            .keys()
            .filter(|binding| is_khepri || listed.binary_search(binding).is_ok())
            .collect()
    }

    /// Trie v3 miscounts when it unbinds along a broken path. So for each key, a scratch binding
    /// first completes the path, and is removed last.
    fn unbind_along_complete_paths(&self, bindings: &[&Binding]) -> Vec<Step> {
        let mut steps = Vec::new();
        for same_key in bindings.chunk_by(|left, right| left.key == right.key) {
            let key = same_key[0].key.clone();
            let scratch = bridge::scratch_binding(key, &self.bridge, PATH_SCRATCH_NUMBER);
            steps.push(self.bind(&scratch));
            for binding in same_key {
                steps.extend(self.cover_and_unbind(binding));
            }
            steps.push(self.unbind(&scratch));
        }
        steps
    }

    /// Copies the binding onto the bridge once more, just before the unbind. If its queue was
    /// deleted and declared again since the bridge was checked, the first copy is gone.
    fn cover_and_unbind(&self, binding: &Binding) -> Vec<Step> {
        if self.unattended.is_some() {
            return vec![Step::MoveToBridge(self.covered(binding))];
        }
        vec![self.bind_on_bridge(binding), self.unbind(binding)]
    }

    fn bind_again(&self, binding: &Binding) -> Step {
        if self.unattended.is_some() {
            return Step::CopyFromBridge(self.covered(binding));
        }
        self.bind(binding)
    }

    fn covered(&self, binding: &Binding) -> CoveredBinding {
        CoveredBinding {
            source: self.exchange.clone(),
            bridge: self.bridge.clone(),
            binding: binding.clone(),
        }
    }

    fn bind_on_bridge(&self, binding: &Binding) -> Step {
        Step::BindIfDestinationExists(self.bridge.clone(), binding.clone())
    }

    fn bind(&self, binding: &Binding) -> Step {
        Step::BindIfDestinationExists(self.exchange.clone(), binding.clone())
    }

    fn unbind(&self, binding: &Binding) -> Step {
        Step::Unbind(self.exchange.clone(), binding.clone())
    }
}
