//! The audit: compares the declared bindings with the routing tables of each node.
//!
//! `compare` finds the faults, and `describe` turns them into findings. Bindings with the same key
//! and destination, which differ only in their arguments, are called *twins*.
//!
//! A *defect* is one way in which a node's tables can be wrong about a binding, and a *fault* is
//! one defect of one binding, with the nodes that have it. A *role* names one of a node's tables by
//! its use, such as the listing or the topic trie. An *overlay* says how one node's routing differs
//! from the declared bindings. The *second look* asks the nodes again about what seemed wrong, and
//! a *recheck* is its record of the answer.

mod compare;
mod cost;
pub(crate) mod counts;
mod coverage;
mod describe;
mod differences;
mod hash_ring;
mod missing_part;
mod paths;
mod queue_down;
pub(crate) mod witness;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

pub(crate) use coverage::coverage;
pub use paths::{Path, paths};

use crate::model::coverage::Gap;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::node::{Node, Role};
use crate::model::phrase::{count, list};
use crate::model::recheck::{Recheck, RecheckSubject};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Extent, Vhost};
use crate::model::value::Table;
use crate::routing::route::{Overlay, Router};

/// The exchange under which routes on the shared root of the v4 topic tables are reported.
///
/// Such a route belongs to no exchange, and every topic exchange follows it.
const SHARED_ROOT_EXCHANGE: &str = "amq.topic";

/// How a node's tables disagree about a binding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Defect {
    /// The binding is declared, but missing from the node's routing table.
    Dead,
    /// The routing table has a binding that is declared nowhere.
    Stale,
    /// The binding routes, and the store or another node has it, but this node does not list it.
    Unlisted,
    /// The binding is only in Mnesia's durable table, from which a restart brings it back.
    Dormant,
    /// The binding is missing from Mnesia's durable table, so a restart removes it.
    Unpersisted,
    /// The binding is on or below the trie branch with this path, whose count is too low. The
    /// broker will delete that branch while the binding still needs it.
    Undercounted(Name),
}

/// One defect of one binding, with the nodes that have it.
#[derive(Clone, Debug)]
pub(crate) struct BindingFault {
    pub(crate) exchange: Name,
    pub(crate) binding: Binding,
    pub(crate) defect: Defect,
    /// Positions in the snapshot's nodes.
    pub(crate) nodes: Vec<usize>,
}

/// The audit of one vhost.
pub(crate) struct Audit<'a> {
    pub(crate) snapshot: &'a Snapshot,
    /// The name of the vhost.
    pub(crate) name: &'a Name,
    pub(crate) vhost: &'a Vhost,
    pub(crate) faults: Vec<BindingFault>,
    /// For each of the snapshot's nodes, how its routing differs from the declared bindings.
    pub(crate) overlays: Vec<Overlay>,
    rechecks: HashMap<RecheckKey<'a>, &'a Recheck>,
}

#[derive(PartialEq, Eq, Hash)]
struct RecheckKey<'a> {
    exchange: &'a Name,
    subject: &'a RecheckSubject,
    /// `None` for a recheck that holds for all twins.
    arguments: Option<&'a Table>,
}

impl<'a> Audit<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, name: &'a Name, vhost: &'a Vhost) -> Self {
        let mut audit = Self::without_faults(snapshot, name, vhost);
        if vhost.known.bindings != Extent::Unread {
            for exchange in audit.exchanges() {
                audit.add_faults(exchange);
            }
        }
        audit.fill_overlays();
        audit
    }

    /// An audit that compares nothing, and so is cheap. Use it for looking things up.
    pub(crate) fn without_faults(snapshot: &'a Snapshot, name: &'a Name, vhost: &'a Vhost) -> Self {
        let mut rechecks = HashMap::default();
        for recheck in &snapshot.rechecks {
            if recheck.vhost == *name {
                let key = RecheckKey {
                    exchange: &recheck.exchange,
                    subject: &recheck.subject,
                    arguments: recheck.arguments.as_ref(),
                };
                rechecks.insert(key, recheck);
            }
        }
        Self {
            snapshot,
            name,
            vhost,
            faults: Vec::new(),
            overlays: vec![Overlay::default(); snapshot.nodes.len()],
            rechecks,
        }
    }

    /// Compares one exchange on every node, and joins the nodes with the same defect into a fault.
    fn add_faults(&mut self, exchange: &Name) {
        let mut nodes_by_defect = BTreeMap::<(Binding, Defect), Vec<usize>>::new();
        for node in 0..self.snapshot.nodes.len() {
            for defect in compare::defects(self, exchange, node) {
                nodes_by_defect.entry(defect).or_default().push(node);
            }
        }
        for ((binding, defect), nodes) in nodes_by_defect {
            let fault = BindingFault {
                exchange: exchange.clone(),
                binding,
                defect,
                nodes,
            };
            let was_being_changed = self.recheck(&fault).is_some_and(|recheck| recheck.changed);
            if !was_being_changed {
                self.faults.push(fault);
            }
        }
    }

    /// Records in each node's overlay the dead bindings, and the routes that are not declared.
    fn fill_overlays(&mut self) {
        for fault in &self.faults {
            // An unlisted binding can still be declared, if another node lists it. The router then
            // follows it already, so the overlay must not add it again.
            let is_extra = matches!(fault.defect, Defect::Stale | Defect::Unlisted)
                && !self.is_declared(&fault.exchange, &fault.binding);
            for node in &fault.nodes {
                let overlay = &mut self.overlays[*node];
                if fault.defect == Defect::Dead {
                    overlay
                        .patch(&fault.exchange)
                        .absent
                        .insert(fault.binding.clone());
                } else if is_extra {
                    overlay
                        .patch(&fault.exchange)
                        .extra
                        .push(fault.binding.clone());
                }
            }
        }
    }

    pub(crate) fn is_declared(&self, exchange: &Name, binding: &Binding) -> bool {
        self.vhost
            .bindings_from(exchange)
            .binary_search(binding)
            .is_ok()
    }

    /// The exchanges that have bindings, or rows in a table of some node.
    pub(crate) fn exchanges(&self) -> BTreeSet<&'a Name> {
        let mut exchanges: BTreeSet<&Name> = self.vhost.bindings.keys().collect();
        for node in &self.snapshot.nodes {
            exchanges.extend(node.exchanges(self.name));
            let tables = node.vhosts.get(self.name);
            if tables.is_some_and(|tables| !tables.shared_root.is_empty())
                && let Some((name, _)) = self.vhost.exchange_entry(SHARED_ROOT_EXCHANGE.as_bytes())
            {
                exchanges.insert(name);
            }
        }
        exchanges
    }

    /// The table with which a node routes an exchange, if that table was read.
    pub(crate) fn role(&self, exchange: &Name, node: usize) -> Option<Role> {
        let kind = self.snapshot.exchange_type(self.name, exchange)?;
        self.snapshot.nodes[node].layout.routes_with(kind)
    }

    /// What the second look showed about a fault, if there was one.
    pub(crate) fn recheck(&self, fault: &BindingFault) -> Option<&'a Recheck> {
        match &fault.defect {
            // A wrong count belongs to a branch of the trie, so the nodes were asked about that
            // branch. For every other defect they were asked about the binding.
            Defect::Undercounted(path) => self.find_recheck(
                &fault.exchange,
                &RecheckSubject::Branch(path.clone()),
                &fault.binding,
            ),
            _ => self.recheck_of(&fault.exchange, &fault.binding),
        }
    }

    /// What the second look showed about a binding, if there was one.
    pub(crate) fn recheck_of(&self, exchange: &Name, binding: &Binding) -> Option<&'a Recheck> {
        if self.rechecks.is_empty() {
            return None;
        }
        let subject = RecheckSubject::Link(binding.key.clone(), binding.destination.clone());
        self.find_recheck(exchange, &subject, binding)
    }

    /// Finds a recheck of this one binding, or else one of all its twins.
    fn find_recheck(
        &self,
        exchange: &Name,
        subject: &RecheckSubject,
        binding: &Binding,
    ) -> Option<&'a Recheck> {
        let find = |arguments| {
            self.rechecks
                .get(&RecheckKey {
                    exchange,
                    subject,
                    arguments,
                })
                .copied()
        };
        find(Some(&binding.arguments)).or_else(|| find(None))
    }

    /// Whether a fault is a stale route to a destination that is gone, and so does no harm.
    ///
    /// If the exchange has an alternate exchange, such a route does harm: its messages match, and
    /// so never get to the alternate exchange.
    pub(crate) fn is_harmless(&self, router: &Router<'_>, fault: &BindingFault) -> bool {
        fault.defect == Defect::Stale
            && self.vhost.has(&fault.binding.destination) == Some(false)
            && router.alternate(&fault.exchange).name().is_none()
    }

    /// Whether `check` has a finding for the fault. A node's own router can contradict its tables.
    pub(crate) fn is_reported(&self, router: &Router<'_>, fault: &BindingFault) -> bool {
        !self.is_one_sided(&fault.exchange, &fault.binding)
            && describe::finding(self, router, fault, &mut Vec::new()).is_some()
    }

    /// Whether the cluster is partitioned and only some nodes list the binding. That is a change
    /// made on one side of the partition, and not damage.
    pub(crate) fn is_one_sided(&self, exchange: &Name, binding: &Binding) -> bool {
        if !self.snapshot.cluster_state.is_partitioned() {
            return false;
        }
        let declared = self.vhost.bindings_from(exchange);
        let lists_it = |node: &Node| {
            let listed = node.view(self.name, exchange, declared).rows(Role::Listing);
            listed.binary_search(binding).is_ok()
        };
        let mut with_listing = self
            .snapshot
            .nodes
            .iter()
            .filter(|node| node.layout.listing);
        with_listing.clone().any(lists_it) && !with_listing.all(lists_it)
    }

    /// A sentence for each binding about which the sides of a partition disagree.
    pub(crate) fn one_sided_bindings(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for fault in &self.faults {
            if self.is_one_sided(&fault.exchange, &fault.binding) {
                let nodes = fault
                    .nodes
                    .iter()
                    .map(|node| self.snapshot.nodes[*node].name.bare());
                sentences.push(format!(
                    "Binding {} of exchange {} in vhost {} is missing on {}.",
                    fault.binding,
                    fault.exchange,
                    self.name,
                    list(nodes)
                ));
            }
        }
        sentences.dedup();
        sentences
    }

    /// Adds a finding for each fault, and a gap where a node's own router contradicts a fault.
    pub(crate) fn report(
        &self,
        router: &Router<'_>,
        findings: &mut Vec<Finding>,
        gaps: &mut Vec<Gap>,
    ) {
        for fault in &self.faults {
            if !self.is_one_sided(&fault.exchange, &fault.binding)
                && let Some(finding) = describe::finding(self, router, fault, gaps)
            {
                findings.push(finding);
            }
        }
        findings.extend(hash_ring::findings(self));
        findings.extend(queue_down::findings(self));
    }

    /// The sorted names of the nodes at these positions.
    fn node_names(&self, nodes: &[usize]) -> Vec<Name> {
        let mut names: Vec<Name> = nodes
            .iter()
            .map(|node| self.snapshot.nodes[*node].name.clone())
            .collect();
        names.sort();
        names
    }

    /// `on rabbit@a`, or `on rabbit@a (1 of 3 nodes)` if other nodes were read too.
    fn on_nodes(&self, nodes: &[usize]) -> String {
        let names = list(self.node_names(nodes).iter().map(Name::bare));
        let all_nodes = self.snapshot.nodes.len();
        if nodes.len() < all_nodes {
            format!(
                "on {names} ({} of {})",
                nodes.len(),
                count(all_nodes, "node")
            )
        } else {
            format!("on {names}")
        }
    }
}
