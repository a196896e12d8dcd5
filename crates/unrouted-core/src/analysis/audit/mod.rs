//! Compares what is declared with what each node routes with.

mod compare;
mod cost;
pub(crate) mod counts;
mod coverage;
mod describe;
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
use crate::model::phrase::list;
use crate::model::snapshot::{Recheck, Snapshot, Subject};
use crate::model::topology::{Binding, Vhost};
use crate::model::value::Table;
use crate::read::runtime::{Node, Ring, Role};
use crate::routing::route::{Overlay, Router};

/// The rules that this module reports.
pub(crate) const RULES: [&str; 7] = [
    "dead-binding",
    "stale-route",
    "fragile-binding",
    "dormant-binding",
    "leftover-route",
    "broken-ring",
    QUEUE_DOWN,
];
pub(crate) const QUEUE_DOWN: &str = "queue-down";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Defect {
    /// Declared, and missing from the table that the node routes with.
    Dead,
    /// In that table, and declared nowhere.
    Stale,
    /// In that table and missing from the node's listing, though the store or another node has it.
    Unlisted,
    /// Only in Mnesia's durable table, from which a restart brings it back.
    Dormant,
    /// Missing from Mnesia's durable table, so a restart forgets it.
    Unpersisted,
    /// At or below a branch, with this path, that counts less than it holds and will be pruned too early.
    Undercounted(Name),
}

/// One defect of one binding, with the nodes that have it.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub(crate) exchange: Name,
    pub(crate) binding: Binding,
    pub(crate) defect: Defect,
    /// Positions in the snapshot's nodes.
    pub(crate) nodes: Vec<usize>,
}

impl Fault {
    fn subject(&self) -> Subject {
        match &self.defect {
            Defect::Undercounted(path) => Subject::Branch(path.clone()),
            _ => Subject::Link(self.binding.key.clone(), self.binding.destination.clone()),
        }
    }
}

/// The audit of one vhost.
pub(crate) struct Audit<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) name: &'a Name,
    pub(crate) vhost: &'a Vhost,
    pub(crate) faults: Vec<Fault>,
    /// How each node departs from the declared bindings.
    pub(crate) overlays: Vec<Overlay>,
    rechecks: HashMap<(&'a Name, &'a Subject, Option<&'a Table>), &'a Recheck>,
}

impl<'a> Audit<'a> {
    /// For looking things up, without the cost of comparing.
    pub(crate) fn without_faults(snapshot: &'a Snapshot, name: &'a Name, vhost: &'a Vhost) -> Self {
        let rechecks = snapshot
            .rechecks
            .iter()
            .filter(|recheck| recheck.vhost == *name);
        let rechecks = rechecks
            .map(|own| ((&own.exchange, &own.subject, own.arguments.as_ref()), own))
            .collect();
        let overlays = vec![Overlay::default(); snapshot.nodes.len()];
        Self {
            snapshot,
            name,
            vhost,
            faults: Vec::new(),
            overlays,
            rechecks,
        }
    }

    pub(crate) fn new(snapshot: &'a Snapshot, name: &'a Name, vhost: &'a Vhost) -> Self {
        let mut audit = Self::without_faults(snapshot, name, vhost);
        if vhost.known.bindings != crate::model::topology::Extent::Unread {
            for exchange in audit.exchanges() {
                audit.add_faults(exchange);
            }
        }
        for fault in &audit.faults {
            for node in &fault.nodes {
                let (overlay, binding) = (&mut audit.overlays[*node], fault.binding.clone());
                match fault.defect {
                    Defect::Dead => overlay.patch(&fault.exchange).absent.extend([binding]),
                    Defect::Stale | Defect::Unlisted
                        if vhost
                            .bindings_from(&fault.exchange)
                            .binary_search(&binding)
                            .is_err() =>
                    {
                        overlay.patch(&fault.exchange).extra.push(binding);
                    }
                    _ => {}
                }
            }
        }
        audit
    }

    /// The exchanges that have bindings, or rows on some node.
    pub(crate) fn exchanges(&self) -> BTreeSet<&'a Name> {
        let in_tables = self
            .snapshot
            .nodes
            .iter()
            .flat_map(|node| node.exchanges(self.name));
        let has_shared_root = |node: &Node| {
            node.vhosts
                .get(self.name)
                .is_some_and(|tables| !tables.shared_root.is_empty())
        };
        let stand_in = self
            .vhost
            .exchange_entry(b"amq.topic")
            .filter(|_| self.snapshot.nodes.iter().any(has_shared_root));
        self.vhost
            .bindings
            .keys()
            .chain(in_tables)
            .chain(stand_in.map(|(name, _)| name))
            .collect()
    }

    /// The table with which a node routes an exchange, if it was read.
    pub(crate) fn role(&self, exchange: &Name, node: usize) -> Option<Role> {
        self.snapshot.nodes[node]
            .layout
            .routes_with(self.snapshot.exchange_type(self.name, exchange)?)
    }

    /// The exchanges whose hash ring has buckets that belong to nobody. In 3.8 an unbind can number them wrongly.
    pub(crate) fn broken_rings(&self) -> impl Iterator<Item = &'a Name> {
        let rings = self.vhost.exchanges.keys().chain(
            self.vhost
                .bindings
                .keys()
                .filter(|name| !self.vhost.exchanges.contains_key(*name)),
        );
        rings.filter(|exchange| {
            (0..self.snapshot.nodes.len())
                .any(|node| self.ring_with_holes(exchange, node).is_some())
        })
    }

    fn ring_with_holes(&self, exchange: &Name, node: usize) -> Option<&'a Ring> {
        let ring = self.snapshot.nodes[node]
            .view(self.name, exchange, &[])
            .tables
            .ring
            .as_ref()?;
        (ring.holes > 0 && self.role(exchange, node) == Some(Role::Ring)).then_some(ring)
    }

    fn add_faults(&mut self, exchange: &Name) {
        let mut found = BTreeMap::<(Binding, Defect), Vec<usize>>::new();
        for node in 0..self.snapshot.nodes.len() {
            for defect in compare::defects(self, exchange, node) {
                found.entry(defect).or_default().push(node);
            }
        }
        for ((binding, defect), nodes) in found {
            let fault = Fault {
                exchange: exchange.clone(),
                binding,
                defect,
                nodes,
            };
            if !self.recheck(&fault).is_some_and(|recheck| recheck.changed) {
                self.faults.push(fault);
            }
        }
    }

    pub(crate) fn recheck(&self, fault: &Fault) -> Option<&'a Recheck> {
        self.find_recheck(&fault.exchange, &fault.subject(), &fault.binding)
    }

    pub(crate) fn recheck_of(&self, exchange: &Name, binding: &Binding) -> Option<&'a Recheck> {
        if self.rechecks.is_empty() {
            return None;
        }
        self.find_recheck(
            exchange,
            &Subject::Link(binding.key.clone(), binding.destination.clone()),
            binding,
        )
    }

    fn find_recheck(
        &self,
        exchange: &Name,
        subject: &Subject,
        binding: &Binding,
    ) -> Option<&'a Recheck> {
        let own = self
            .rechecks
            .get(&(exchange, subject, Some(&binding.arguments)));
        own.or_else(|| self.rechecks.get(&(exchange, subject, None)))
            .copied()
    }

    /// A stale route to something that is gone carries nothing, unless it keeps messages from an alternate exchange.
    pub(crate) fn is_harmless(&self, router: &Router<'_>, fault: &Fault) -> bool {
        fault.defect == Defect::Stale
            && self.vhost.has(&fault.binding.destination) == Some(false)
            && router.alternate(&fault.exchange).name().is_none()
    }

    /// Whether only some nodes list a binding. In a partition that is a change made on one side, and no damage.
    pub(crate) fn is_one_sided(&self, exchange: &Name, binding: &Binding) -> bool {
        let declared = self.vhost.bindings_from(exchange);
        let lists_it = |node: &Node| {
            node.view(self.name, exchange, declared)
                .rows(Role::Listing)
                .binary_search(binding)
                .is_ok()
        };
        let listings = || {
            self.snapshot
                .nodes
                .iter()
                .filter(|node| node.layout.listing)
        };
        self.snapshot.cluster_state.is_partitioned()
            && listings().any(lists_it)
            && !listings().all(lists_it)
    }

    /// The bindings that the sides of a partition disagree about, each in a sentence.
    pub(crate) fn one_sided_bindings(&self) -> Vec<String> {
        let faults = self
            .faults
            .iter()
            .filter(|fault| self.is_one_sided(&fault.exchange, &fault.binding));
        let in_words = |fault: &Fault| {
            let nodes = list(
                fault
                    .nodes
                    .iter()
                    .map(|node| self.snapshot.nodes[*node].name.bare()),
            );
            format!(
                "Binding {} of exchange {} in vhost {} is missing on {nodes}.",
                fault.binding, fault.exchange, self.name
            )
        };
        let mut sentences: Vec<String> = faults.map(in_words).collect();
        sentences.dedup();
        sentences
    }

    /// Words the faults. Where a node's own router contradicts one, that is a gap and no finding.
    pub(crate) fn report(
        &self,
        router: &Router<'_>,
        findings: &mut Vec<Finding>,
        gaps: &mut Vec<Gap>,
    ) {
        let damage = self
            .faults
            .iter()
            .filter(|fault| !self.is_one_sided(&fault.exchange, &fault.binding));
        findings.extend(damage.filter_map(|fault| describe::finding(self, router, fault, gaps)));
        findings.extend(describe::broken_rings(self));
        findings.extend(queue_down::queue_down(self));
    }
}
