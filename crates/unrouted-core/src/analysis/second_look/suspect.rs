//! Collects the suspects: everything in a first read that needs a second look.
//!
//! In the *second look* each node *samples* a suspect: reads it again several times. A *link* is
//! one key and one destination of an exchange, and its *ends* are that exchange and that
//! destination. A *witness* is an example message that a binding matches.

use std::collections::BTreeMap;

use crate::analysis::audit::witness::{self, Witness};
use crate::analysis::audit::{Audit, BindingFault, Defect};
use crate::model::cluster_state::Disagreement;
use crate::model::name::Name;
use crate::model::node::Role;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::route::{Overlay, Router};

pub(super) struct Suspect {
    pub(super) kind: SuspectKind,
    pub(super) urgency: Urgency,
    pub(super) sampling: Sampling,
}

pub(super) enum SuspectKind {
    Link(LinkSuspect),
    Branch(BranchSuspect),
    /// The nodes disagreed, which may be a partition.
    Disagreement(Disagreement),
}

/// How serious a suspect is, with the most urgent first. Each urgency has its own limit of
/// confirmed suspects, so that many small faults cannot hide a serious one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Partition,
    Dead,
    Stale,
    /// The binding's routing table could not be read, so it may be dead.
    UnreadTable,
    Warning,
    Harmless,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sampling {
    /// A node stops as soon as the suspect looks like a client's change, as most suspects do.
    Quick,
    /// Every node takes every sample.
    Full,
}

/// A link with at least one suspected binding. Every node is asked about it.
pub(super) struct LinkSuspect {
    pub(super) vhost: Name,
    pub(super) exchange: Name,
    pub(super) key: Name,
    pub(super) destination: Destination,
    /// The suspected bindings, by their arguments.
    pub(super) bindings: BTreeMap<Table, Suspicion>,
    /// The message about which each node's own router is asked.
    pub(super) witness: Option<Witness>,
    /// For each node, the table with which it routes the exchange, if that was read.
    pub(super) routing_tables: Vec<Option<Role>>,
    /// Nothing seemed wrong with the link, but a routing table could not be read.
    pub(super) only_asks_router: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Suspicion {
    /// The binding is declared, and a table lacks it.
    RowMissing,
    /// A table has the binding, and it is not declared.
    RowLeftOver,
    /// The binding's exchange or destination is missing. It may only have been declared or
    /// deleted between two parts of the read.
    EndMissing,
}

/// A branch of a topic trie whose count seemed too low.
pub(super) struct BranchSuspect {
    pub(super) vhost: Name,
    pub(super) exchange: Name,
    pub(super) path: Name,
    /// Positions in the snapshot's nodes.
    pub(super) nodes: Vec<usize>,
}

impl Suspect {
    fn new(kind: SuspectKind, urgency: Urgency) -> Self {
        Self {
            kind,
            urgency,
            sampling: Sampling::Quick,
        }
    }

    /// Whether a check is incomplete without a second look at this suspect.
    pub(super) fn matters(&self) -> bool {
        self.urgency != Urgency::Harmless
    }
}

pub(super) fn suspects(snapshot: &Snapshot) -> Vec<Suspect> {
    let mut suspects = Vec::new();
    for disagreement in &snapshot.cluster_state.unconfirmed {
        let kind = SuspectKind::Disagreement(disagreement.clone());
        suspects.push(Suspect::new(kind, Urgency::Partition));
    }
    for (name, vhost) in &snapshot.vhosts {
        let audit = Audit::new(snapshot, name, vhost);
        let router = Router::of(snapshot, name, vhost);
        let mut found = VhostSuspects {
            audit: &audit,
            router: &router,
            links: BTreeMap::new(),
            branches: BTreeMap::new(),
        };
        for fault in &audit.faults {
            found.add_fault(fault);
        }
        for (exchange, bindings) in &vhost.bindings {
            found.add_declared(exchange, bindings);
        }
        for (link, urgency) in found.links.into_values() {
            suspects.push(Suspect::new(SuspectKind::Link(link), urgency));
        }
        for branch in found.branches.into_values() {
            suspects.push(Suspect::new(SuspectKind::Branch(branch), Urgency::Warning));
        }
    }
    suspects
}

/// The suspects of one vhost, each only once.
struct VhostSuspects<'s, 'a> {
    audit: &'s Audit<'a>,
    router: &'s Router<'a>,
    /// Each link, with the urgency of its most urgent binding.
    links: BTreeMap<LinkId, (LinkSuspect, Urgency)>,
    /// By exchange and path.
    branches: BTreeMap<(Name, Name), BranchSuspect>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LinkId {
    exchange: Name,
    key: Name,
    destination: Destination,
}

impl VhostSuspects<'_, '_> {
    /// Adds a fault of the audit as a suspected branch or binding, with the urgency of its defect.
    fn add_fault(&mut self, fault: &BindingFault) {
        let audit = self.audit;
        let router = self.router;
        let urgency = match &fault.defect {
            Defect::Undercounted(path) => return self.add_branch(fault, path),
            Defect::Dead => Urgency::Dead,
            Defect::Stale if audit.is_harmless(router, fault) => Urgency::Harmless,
            Defect::Stale | Defect::Unlisted => Urgency::Stale,
            Defect::Dormant | Defect::Unpersisted => Urgency::Warning,
        };
        let suspicion = if audit.is_declared(&fault.exchange, &fault.binding) {
            Suspicion::RowMissing
        } else {
            Suspicion::RowLeftOver
        };
        let find_witness = || audit.witness(router, fault);
        let link = self.link(&fault.exchange, &fault.binding, urgency, find_witness);
        link.bindings
            .insert(fault.binding.arguments.clone(), suspicion);
    }

    fn add_branch(&mut self, fault: &BindingFault, path: &Name) {
        let entry = self.branches.entry((fault.exchange.clone(), path.clone()));
        entry.or_insert_with(|| BranchSuspect {
            vhost: self.audit.name.clone(),
            exchange: fault.exchange.clone(),
            path: path.clone(),
            nodes: fault.nodes.clone(),
        });
    }

    /// Adds the bindings that lack an end, and all bindings if a routing table could not be read.
    fn add_declared(&mut self, exchange: &Name, bindings: &[Binding]) {
        let audit = self.audit;
        let router = self.router;
        let kind = audit.snapshot.exchange_type(audit.name, exchange);
        let can_ask_router = matches!(
            kind,
            Some(ExchangeType::Direct | ExchangeType::Topic | ExchangeType::Fanout)
        );
        // `None` stands for a node whose routing table for this exchange was not read.
        let must_ask_router = can_ask_router && routing_tables(audit, exchange).contains(&None);

        for binding in bindings {
            let find_witness = || {
                if !can_ask_router {
                    return None;
                }
                // Prefer a message that needs this binding, so that another cannot hide its fault.
                let without_binding = Overlay::default().without_binding(exchange, binding);
                witness::most_specific(router, exchange, binding, &[&without_binding])
            };
            // The snapshot has no type for an exchange that is missing.
            let lacks_end = kind.is_none() || audit.vhost.has(&binding.destination) == Some(false);
            if lacks_end {
                let link = self.link(exchange, binding, Urgency::Warning, find_witness);
                link.bindings
                    .entry(binding.arguments.clone())
                    .or_insert(Suspicion::EndMissing);
            } else if must_ask_router {
                let link = self.link(exchange, binding, Urgency::UnreadTable, find_witness);
                // `bindings` is empty unless something else about the link is suspected too.
                link.only_asks_router = link.bindings.is_empty();
            }
        }
    }

    /// The suspect for a binding's link, which is added if it is new.
    fn link(
        &mut self,
        exchange: &Name,
        binding: &Binding,
        urgency: Urgency,
        find_witness: impl FnOnce() -> Option<Witness>,
    ) -> &mut LinkSuspect {
        let id = LinkId {
            exchange: exchange.clone(),
            key: binding.key.clone(),
            destination: binding.destination.clone(),
        };
        let (link, most_urgent) = self.links.entry(id).or_insert_with(|| {
            let link = LinkSuspect {
                vhost: self.audit.name.clone(),
                exchange: exchange.clone(),
                key: binding.key.clone(),
                destination: binding.destination.clone(),
                bindings: BTreeMap::new(),
                witness: find_witness(),
                routing_tables: routing_tables(self.audit, exchange),
                only_asks_router: false,
            };
            (link, urgency)
        });
        *most_urgent = urgency.min(*most_urgent);
        link
    }
}

fn routing_tables(audit: &Audit<'_>, exchange: &Name) -> Vec<Option<Role>> {
    (0..audit.snapshot.nodes.len())
        .map(|node| audit.role(exchange, node))
        .collect()
}
