//! What a first read gives cause to look at again.

use std::collections::BTreeMap;

use crate::analysis::audit::witness::{self, Witness};
use crate::analysis::audit::{Audit, Defect, Fault};
use crate::model::cluster_state::Disagreement;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;
use crate::read::runtime::Role;
use crate::routing::route::{Overlay, Router};

pub(super) struct Suspect {
    pub(super) question: Question,
    pub(super) urgency: Urgency,
    pub(super) attempt: Attempt,
}

pub(super) enum Question {
    Link(LinkSuspect),
    Branch(BranchSuspect),
    Shared(Disagreement),
}

/// The most urgent first. Each has a budget of its own, so that no number of lesser suspects hides a worse one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Partition,
    Dead,
    Stale,
    Blind,
    Risk,
    Harmless,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Attempt {
    /// A node stops sampling as soon as the suspect looks like a client's change. Most are.
    Quick,
    /// Every node takes every sample.
    Patient,
}

/// The bindings that share a key and a destination. Every node is asked about them.
pub(super) struct LinkSuspect {
    pub(super) vhost: Name,
    pub(super) exchange: Name,
    pub(super) key: Name,
    pub(super) destination: Destination,
    /// Those under suspicion, by their arguments.
    pub(super) bindings: BTreeMap<Table, Suspicion>,
    pub(super) witness: Option<Witness>,
    /// For each node, the table that it routes this exchange with, if that was read.
    pub(super) roles: Vec<Option<Role>>,
    /// Nothing points at it: the router is asked because a table could not be read.
    pub(super) is_blind: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Suspicion {
    /// It is declared, and a table lacks it.
    RowMissing,
    /// A table has it, and it is not declared.
    RowLeftOver,
    /// Its exchange or its destination came or went between two reads, or it really dangles.
    EndMissing,
}

/// A branch of a topic trie that seemed to count less than it holds.
pub(super) struct BranchSuspect {
    pub(super) vhost: Name,
    pub(super) exchange: Name,
    pub(super) path: Name,
    /// Positions in the snapshot's nodes.
    pub(super) nodes: Vec<usize>,
}

impl Suspect {
    fn new(question: Question, urgency: Urgency) -> Self {
        Self {
            question,
            urgency,
            attempt: Attempt::Quick,
        }
    }

    /// Whether a check is incomplete without a second look at it.
    pub(super) fn matters(&self) -> bool {
        self.urgency != Urgency::Harmless
    }
}

pub(super) fn suspects(snapshot: &Snapshot) -> Vec<Suspect> {
    let shared = snapshot.cluster_state.unconfirmed.iter().cloned();
    let mut suspects: Vec<Suspect> = shared
        .map(|own| Suspect::new(Question::Shared(own), Urgency::Partition))
        .collect();
    for (name, vhost) in &snapshot.vhosts {
        let audit = Audit::new(snapshot, name, vhost);
        let router = Router::of(snapshot, name, vhost);
        let mut found = Found {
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
        suspects.extend(
            found
                .links
                .into_values()
                .map(|(link, urgency)| Suspect::new(Question::Link(link), urgency)),
        );
        suspects.extend(
            found
                .branches
                .into_values()
                .map(|own| Suspect::new(Question::Branch(own), Urgency::Risk)),
        );
    }
    suspects
}

/// One vhost's suspects, each once.
struct Found<'f, 'a> {
    audit: &'f Audit<'a>,
    router: &'f Router<'a>,
    links: BTreeMap<(Name, Name, Destination), (LinkSuspect, Urgency)>,
    branches: BTreeMap<(Name, Name), BranchSuspect>,
}

impl Found<'_, '_> {
    fn add_fault(&mut self, fault: &Fault) {
        let (audit, router) = (self.audit, self.router);
        let urgency = match &fault.defect {
            Defect::Undercounted(path) => return self.add_branch(fault, path),
            Defect::Dead => Urgency::Dead,
            Defect::Stale if audit.is_harmless(router, fault) => Urgency::Harmless,
            Defect::Stale | Defect::Unlisted => Urgency::Stale,
            Defect::Dormant | Defect::Unpersisted => Urgency::Risk,
        };
        let is_declared = audit
            .vhost
            .bindings_from(&fault.exchange)
            .binary_search(&fault.binding)
            .is_ok();
        let suspicion = if is_declared {
            Suspicion::RowMissing
        } else {
            Suspicion::RowLeftOver
        };
        let link = self.link(&fault.exchange, &fault.binding, urgency, || {
            audit.witness(router, fault)
        });
        link.bindings
            .insert(fault.binding.arguments.clone(), suspicion);
    }

    fn add_branch(&mut self, fault: &Fault, path: &Name) {
        self.branches
            .entry((fault.exchange.clone(), path.clone()))
            .or_insert_with(|| BranchSuspect {
                vhost: self.audit.name.clone(),
                exchange: fault.exchange.clone(),
                path: path.clone(),
                nodes: fault.nodes.clone(),
            });
    }

    /// Adds the bindings that lack an end, and those of an exchange whose table could not be read.
    fn add_declared(&mut self, exchange: &Name, bindings: &[Binding]) {
        let (audit, router) = (self.audit, self.router);
        let kind = audit.snapshot.exchange_type(audit.name, exchange);
        let can_ask_router = matches!(
            kind,
            Some(ExchangeType::Direct | ExchangeType::Topic | ExchangeType::Fanout)
        );
        let lacks_table = can_ask_router && self.roles(exchange).contains(&None);
        for binding in bindings {
            let witness = || {
                let without_it = Overlay::default().unbinding(exchange, binding);
                can_ask_router
                    .then(|| witness::sole(router, exchange, binding, &[&without_it]))
                    .flatten()
            };
            if kind.is_none() || audit.vhost.has(&binding.destination) == Some(false) {
                let link = self.link(exchange, binding, Urgency::Risk, witness);
                link.bindings
                    .entry(binding.arguments.clone())
                    .or_insert(Suspicion::EndMissing);
            } else if lacks_table {
                let link = self.link(exchange, binding, Urgency::Blind, witness);
                link.is_blind = link.bindings.is_empty();
            }
        }
    }

    fn link(
        &mut self,
        exchange: &Name,
        binding: &Binding,
        urgency: Urgency,
        witness: impl FnOnce() -> Option<Witness>,
    ) -> &mut LinkSuspect {
        let roles = self.roles(exchange);
        let place = (
            exchange.clone(),
            binding.key.clone(),
            binding.destination.clone(),
        );
        let (link, known_urgency) = self.links.entry(place).or_insert_with(|| {
            let link = LinkSuspect {
                vhost: self.audit.name.clone(),
                exchange: exchange.clone(),
                key: binding.key.clone(),
                destination: binding.destination.clone(),
                bindings: BTreeMap::new(),
                witness: witness(),
                roles,
                is_blind: false,
            };
            (link, urgency)
        });
        *known_urgency = urgency.min(*known_urgency);
        link
    }

    fn roles(&self, exchange: &Name) -> Vec<Option<Role>> {
        (0..self.audit.snapshot.nodes.len())
            .map(|node| self.audit.role(exchange, node))
            .collect()
    }
}
