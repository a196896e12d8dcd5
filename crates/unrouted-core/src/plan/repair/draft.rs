//! Works out one job: which bindings it must make again, and whether that is safe.
//!
//! A *job* repairs some bindings of one exchange, through one bridge. The *bridge* is a temporary
//! exchange that carries the messages meanwhile, and *covers* a binding by having a copy of it. A
//! *draft* is a job that is still being worked out. Each module below works out one part of it:
//!
//! - `links`: the bindings from the exchange to the bridge.
//! - `shadows`: the bindings from the bridge to itself, which keep a message that the exchange has
//!   matched from going to the alternate exchange.
//! - `phases`: the steps, in order. They can add *scratch bindings*, which are short-lived and only
//!   change the counts in a topic trie.
//! - `federation`: what the job does on the upstreams of a federated exchange.
//! - `notes`: what the operator should know first.
//! - `unattended`: what differs when no person attends the repair.
//!
//! A *stale route* is in a node's routing table, although no such binding is listed. A *resumed*
//! job takes over the bridge that an earlier run left.

mod federation;
mod links;
mod notes;
mod phases;
mod shadows;
mod unattended;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::hash_limit::HashLimit;
use super::job::{Job, Mend, RepairReason};
use super::refusal::Obstacle;
use super::trie::ExchangeTries;
use super::unattended::UnattendedRun;
use crate::analysis::audit::{Audit, BindingFault};
use crate::analysis::bridge::{self, Bridge, BridgeState};
use crate::analysis::diff::Effects;
use crate::model::name::Name;
use crate::model::node::{Node, Role, TrieVersion};
use crate::model::topology::{Binding, Destination, ExchangeType, Vhost};
use crate::model::value::Table;
use crate::routing::links::LinkIndex;
use crate::routing::route::Router;

/// The most stale routes that one job removes. Each is recorded in the bridge's arguments. The rest
/// wait for the next round of the repair.
const MAX_STALE_ROUTES: usize = 500;

/// A job while it is being worked out.
pub(super) struct Draft<'d, 'a> {
    audit: &'d Audit<'a>,
    router: &'d Router<'a>,
    federation: &'d LinkIndex<'a>,
    exchange: &'d Name,
    kind: ExchangeType,
    /// `None` unless the exchange is a topic exchange.
    tries: Option<ExchangeTries<'a>>,
    /// How many `#` words the broker accepts in a key of this exchange.
    hash_limit: HashLimit,
    /// The node that makes the calls, as a position in the snapshot's nodes.
    node_position: usize,
    bridge: Name,
    /// The state of the bridge, if an earlier run left it.
    earlier_bridge: Option<BridgeState>,
    /// The bindings to unbind and bind again.
    rebind: BTreeMap<Binding, RepairReason>,
    /// The stale routes to remove.
    stale: BTreeSet<Binding>,
    /// Stale routes of an earlier run that are listed bindings now. That run may have bound one,
    /// but so may a client, so the job leaves them.
    formerly_stale: Vec<Binding>,
    /// `None` if a person attends the repair.
    unattended: Option<&'d UnattendedRun>,
    /// What the job binds on the bridge before its first unbind, if the bridge is unattended.
    mark: Option<Binding>,
    /// Whether the job brings back a binding that was removed since an earlier run.
    restores_removed: bool,
}

impl<'d, 'a> Draft<'d, 'a> {
    /// A draft that changes no binding yet. `faults` only chooses the node that makes the calls.
    pub(super) fn new(
        audit: &'d Audit<'a>,
        router: &'d Router<'a>,
        federation: &'d LinkIndex<'a>,
        exchange: &'d Name,
        faults: &[&BindingFault],
        bridge: Name,
    ) -> Self {
        let snapshot = audit.snapshot;
        let kind = snapshot
            .exchange_type(audit.name, exchange)
            .unwrap_or(ExchangeType::Other);
        let mut tries = None;
        let mut hash_limit = HashLimit::None;
        if kind == ExchangeType::Topic {
            tries = Some(ExchangeTries::new(audit, exchange));
            hash_limit = HashLimit::of(snapshot);
        }
        Self {
            audit,
            router,
            federation,
            exchange,
            kind,
            tries,
            hash_limit,
            node_position: most_damaged_node(snapshot.nodes.len(), faults),
            bridge,
            earlier_bridge: None,
            rebind: BTreeMap::new(),
            stale: BTreeSet::new(),
            formerly_stale: Vec::new(),
            unattended: None,
            mark: None,
            restores_removed: false,
        }
    }

    /// Says which run the job belongs to. A person's job marks the bridge of an unattended run too,
    /// because that run may still be going on.
    pub(super) fn set_run(
        &mut self,
        run_id: &str,
        unattended: Option<&'d UnattendedRun>,
        earlier_bridge: Option<&Bridge<'a>>,
    ) {
        self.unattended = unattended;
        if unattended.is_some() || earlier_bridge.is_some_and(Bridge::is_unattended) {
            self.mark = Some(bridge::unbinding_mark(&self.bridge, run_id));
        }
        if let Some(bridge) = earlier_bridge {
            self.restores_removed = unattended.is_none() || bridge.is_marked(self.audit.vhost);
        }
    }

    /// Takes over the work that the bridge of an earlier run records. Must be called before
    /// [`Self::add_faults`].
    pub(super) fn resume(&mut self, bridge: &Bridge<'a>) {
        let declared = self.declared();
        self.earlier_bridge = Some(bridge.state(self.audit));
        for binding in bridge.covered_bindings(self.audit.vhost) {
            // The broker may have been upgraded since the bridge was built, and no longer accept
            // the key. If the binding is still there it can stay, and it could not be made again.
            let must_stay =
                !self.hash_limit.allows(&binding.key) && declared.binary_search(binding).is_ok();
            if !must_stay {
                self.rebind
                    .insert(binding.clone(), RepairReason::Unfinished);
            }
        }
        self.formerly_stale = bridge.stale_routes();
        self.formerly_stale.retain(|route| declared.contains(route));
    }

    pub(super) fn add_faults(&mut self, faults: &[&BindingFault]) {
        for fault in faults {
            match RepairReason::of(&fault.defect) {
                RepairReason::Stale => self.add_stale_route(&fault.binding),
                reason => {
                    self.rebind.insert(fault.binding.clone(), reason);
                }
            }
        }
    }

    fn add_stale_route(&mut self, route: &Binding) {
        // The arguments of an existing bridge cannot change, so it cannot record another route.
        if self.is_resumed() || self.stale.len() >= MAX_STALE_ROUTES {
            return;
        }
        let mut route = route.clone();
        // A hash ring holds only destinations. To bind one, the key must be a weight.
        if self.kind == ExchangeType::ConsistentHash {
            route.key = "1".into();
        }
        self.stale.insert(route);
    }

    /// The job, or why there is no safe one.
    ///
    /// It adds the healthy bindings that the unbinds could break, chooses the links, and checks
    /// that the unbinds and the upstreams are safe. Only then does it work out the shadows, the
    /// notes and the steps. The caller adds the effects.
    pub(super) fn finish(mut self) -> Result<Job, Obstacle> {
        self.add_neighbours();
        let links = self.links()?;
        self.require_safe_unbinds()?;
        self.require_safe_upstreams(&links)?;
        self.require_no_decision()?;

        let shadows = self.shadows(&links);
        let rebind = self.rebind.iter();
        let stale = self.stale.iter();
        Ok(Job {
            vhost: self.audit.name.clone(),
            exchange: self.exchange.clone(),
            bridge: self.bridge.clone(),
            resumed: self.is_resumed(),
            node: self.node().name.clone(),
            rebind: rebind
                .map(|(binding, reason)| Mend::new(binding, *reason))
                .collect(),
            remove: stale
                .map(|route| Mend::new(route, RepairReason::Stale))
                .collect(),
            discarded: Vec::new(),
            unattended: false,
            stopped_members: Vec::new(),
            withdrawn: Vec::new(),
            notes: self.notes(&links, &shadows),
            effects: Effects::default(),
            earlier_bridge: self.earlier_bridge,
            build_phase: self.build_phase(&links, &shadows),
            fix_phase: self.fix_phase(&links),
            before_retiring: self.unmark_and_release(),
            links,
        })
    }

    /// Adds the neighbours: the healthy bindings that one of the job's unbinds could break.
    fn add_neighbours(&mut self) {
        let declared = self.declared();
        let to_unbind: Vec<&Binding> = self
            .changed_bindings()
            .chain(self.earlier_scratch_bindings())
            .collect();

        let mut neighbours = BTreeSet::new();
        if let Some(tries) = &self.tries {
            neighbours = tries.neighbours(to_unbind.iter().map(|binding| &*binding.key));
        }
        for binding in to_unbind {
            // Twins differ only in their arguments, and some routing tables give them one row.
            neighbours.extend(Binding::twins_in(declared, binding.link()));
            // All bindings to one destination share its place in a hash ring.
            if self.kind == ExchangeType::ConsistentHash {
                let shares_place = |other: &&Binding| other.destination == binding.destination;
                neighbours.extend(declared.iter().filter(shares_place));
            }
        }

        for neighbour in neighbours {
            // Bindings to the bridge and stale routes are removed for good, so they must not be
            // made again.
            if !self.leads_to_bridge(neighbour) && !self.stale.contains(neighbour) {
                self.rebind
                    .entry(neighbour.clone())
                    .or_insert(RepairReason::Neighbour);
            }
        }
    }

    /// Fails if a binding could not be made again, because its queue is down or the broker rejects
    /// its key. Also fails if an unbind would delete the exchange.
    fn require_safe_unbinds(&self) -> Result<(), Obstacle> {
        for binding in self.changed_bindings() {
            if is_queue_down(self.audit.vhost, &binding.destination) {
                return Err(Obstacle::QueueDown(binding.destination.clone()));
            }
        }
        for binding in self.changed_bindings() {
            if !self.hash_limit.allows(&binding.key) {
                return Err(Obstacle::TooManyHashes(binding.key.clone()));
            }
        }

        // The broker deletes an auto-delete exchange with its last binding. That is a risk when the
        // job only removes stale routes, which a resumed job never does.
        let stays =
            |binding: &Binding| !self.leads_to_bridge(binding) && !self.stale.contains(binding);
        let keeps_a_binding = !self.rebind.is_empty() || self.declared().iter().any(stays);
        if self.is_auto_delete() && !keeps_a_binding && !self.is_resumed() {
            return Err(Obstacle::WouldDeleteExchange);
        }
        Ok(())
    }

    fn is_auto_delete(&self) -> bool {
        let exchange = self.audit.vhost.exchange(self.exchange);
        exchange.is_some_and(|exchange| exchange.auto_delete == Some(true))
    }

    fn is_resumed(&self) -> bool {
        self.earlier_bridge.is_some()
    }

    fn has_trie_version(&self, version: TrieVersion) -> bool {
        self.tries
            .as_ref()
            .is_some_and(|tries| tries.has_version(version))
    }

    /// The node that makes the calls.
    fn node(&self) -> &'a Node {
        &self.audit.snapshot.nodes[self.node_position]
    }

    /// The exchange's declared bindings.
    fn declared(&self) -> &'a [Binding] {
        self.audit.vhost.bindings_from(self.exchange)
    }

    /// The exchange's bindings as the node that makes the calls lists them.
    fn listed(&self) -> Cow<'a, [Binding]> {
        self.node()
            .view(self.audit.name, self.exchange, self.declared())
            .rows(Role::Listing)
    }

    /// The bindings to make again, and then the stale routes.
    fn changed_bindings(&self) -> impl Iterator<Item = &Binding> {
        self.rebind.keys().chain(&self.stale)
    }

    /// The scratch bindings that an interrupted run left on the exchange.
    fn earlier_scratch_bindings(&self) -> Vec<&'a Binding> {
        self.declared()
            .iter()
            .filter(|binding| self.leads_to_bridge(binding) && bridge::is_scratch_binding(binding))
            .collect()
    }

    /// The alternate exchange that the bridge must share with the exchange. Only a topic link
    /// matches more keys than the bindings that it covers, so other types need none.
    fn shared_alternate(&self) -> Option<&'a Name> {
        if self.kind != ExchangeType::Topic {
            return None;
        }
        let (alternate, _origin) = self.router.alternate(self.exchange).name()?;
        Some(alternate)
    }

    /// On how many nodes a declared binding of the exchange is dead.
    fn dead_node_count(&self, binding: &Binding) -> usize {
        self.audit
            .overlays
            .iter()
            .filter_map(|overlay| overlay.get(self.exchange))
            .filter(|patch| patch.absent.contains(binding))
            .count()
    }

    fn binding_to_bridge(&self, key: impl Into<Name>, arguments: Table) -> Binding {
        Binding::new(key, Destination::exchange(self.bridge.clone()), arguments)
    }

    fn leads_to_bridge(&self, binding: &Binding) -> bool {
        !binding.destination.is_queue() && binding.destination.name == self.bridge
    }
}

pub(super) fn is_queue_down(vhost: &Vhost, destination: &Destination) -> bool {
    let queue = vhost.queues.get(&destination.name);
    destination.is_queue() && queue.is_some_and(|queue| queue.outage.is_some())
}

/// The position of the first node with the most faults. On Mnesia a call works from the tables of
/// the node that makes it, so only a damaged node sees what there is to fix.
fn most_damaged_node(node_count: usize, faults: &[&BindingFault]) -> usize {
    let fault_count = |node: &usize| {
        faults
            .iter()
            .filter(|fault| fault.nodes.contains(node))
            .count()
    };
    (0..node_count)
        .min_by_key(|node| Reverse(fault_count(node)))
        .unwrap_or_default()
}
