//! One job of a repair: three phases of steps, with a check of every node between them.
//!
//! The `Gate` in `unrouted-broker` calls these methods in order:
//!
//! 1. [`Job::build`] adds the *bridge*, a temporary exchange that carries the messages meanwhile.
//!    The bridge *covers* a binding by having a copy of it, and a *link* is a binding from the
//!    exchange to the bridge.
//! 2. [`Job::cover_routes`] checks that every node routes through the bridge.
//! 3. [`Job::mend`] fixes the bindings. Each binding that it changes is a [`Mend`].
//! 4. [`Job::bindings_route`] checks that every node routes the fixed bindings.
//! 5. [`Job::retire`] removes the bridge.
//!
//! A bridge is *abandoned* if an earlier repair left it and the exchange does not use it.
//!
//! A *stale route* is in a node's routing table, although no such binding is listed.

mod wording;

use serde::Serialize;

use super::gap_in_routing_tables;
use super::unattended::reason_to_wait;
use crate::analysis::audit::{Audit, Defect};
use crate::analysis::bridge::{Bridge, BridgeState};
use crate::analysis::diff::{BeforeAndAfter, Effects};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, DestinationKind};
use crate::model::value::Table;
use crate::plan::steps::{Step, Steps};
use crate::routing::keyset::Network;
use crate::routing::route::Router;

/// One binding that a repair changes, and why. The repair either unbinds it and binds it again, or
/// removes it as a stale route.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mend {
    pub routing_key: Name,
    pub destination: Name,
    pub destination_type: DestinationKind,
    /// The arguments, with their exact types.
    pub arguments: Table,
    /// Why the repair changes it: `dead`, `fragile`, `unlisted`, `dormant`, `stale`, `neighbour`
    /// or `unfinished`.
    pub why: &'static str,
    /// The key, the destination and the arguments in one value.
    #[serde(skip)]
    pub binding: Binding,
}

/// Why a repair changes a binding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RepairReason {
    Dead,
    Fragile,
    Unlisted,
    Dormant,
    Stale,
    /// The binding is healthy, but one of the job's unbinds could break it.
    Neighbour,
    /// The bridge of an earlier run covers the binding.
    Unfinished,
}

impl RepairReason {
    pub(super) fn of(defect: &Defect) -> Self {
        match defect {
            Defect::Dead => Self::Dead,
            Defect::Unpersisted | Defect::Undercounted(_) => Self::Fragile,
            Defect::Unlisted => Self::Unlisted,
            Defect::Dormant => Self::Dormant,
            Defect::Stale => Self::Stale,
        }
    }

    /// The id in JSON and in the journal.
    fn id(self) -> &'static str {
        match self {
            Self::Dead => "dead",
            Self::Fragile => "fragile",
            Self::Unlisted => "unlisted",
            Self::Dormant => "dormant",
            Self::Stale => "stale",
            Self::Neighbour => "neighbour",
            Self::Unfinished => "unfinished",
        }
    }
}

impl Mend {
    pub(super) fn new(binding: &Binding, reason: RepairReason) -> Self {
        Self {
            routing_key: binding.key.clone(),
            destination: binding.destination.name.clone(),
            destination_type: binding.destination.kind,
            arguments: binding.arguments.clone(),
            why: reason.id(),
            binding: binding.clone(),
        }
    }

    /// Whether the binding is healthy, and is made again only because an unbind could break it.
    pub fn is_neighbour(&self) -> bool {
        self.why == RepairReason::Neighbour.id()
    }
}

/// The repair of some bindings of one exchange, through one bridge.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Job {
    pub vhost: Name,
    pub exchange: Name,
    /// The internal exchange that carries the messages during the repair.
    pub bridge: Name,
    /// Whether the bridge exists already, from a run that did not finish.
    pub resumed: bool,
    /// The node that makes the calls.
    pub node: Name,
    /// The bindings that are unbound and bound again.
    pub rebind: Vec<Mend>,
    /// The stale routes, which are removed by binding and unbinding them.
    pub remove: Vec<Mend>,
    /// The bindings that an abandoned bridge covered. They are deleted with the bridge, and listed
    /// here for the journal.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) discarded: Vec<Mend>,
    /// Whether the job was planned for a repair that no person attends.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unattended: bool,
    /// The members that an unattended job is not verified on, because RabbitMQ does not run there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stopped_members: Vec<Name>,
    /// The bindings that a client removed during an unattended job, and that therefore stay away.
    /// See [`Self::note_withdrawn`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<Mend>,
    /// What an operator should know before agreeing.
    pub notes: Vec<String>,
    /// Which queues gain or lose keys on some node.
    #[serde(flatten)]
    pub effects: Effects,
    /// The state of the bridge, if an earlier run left it.
    #[serde(skip)]
    pub(super) earlier_bridge: Option<BridgeState>,
    /// The bindings from the exchange to the bridge.
    #[serde(skip)]
    pub(super) links: Vec<Binding>,
    /// The steps of [`Self::build`].
    #[serde(skip)]
    pub(super) build_phase: JobPhase,
    /// The steps of [`Self::mend`].
    #[serde(skip)]
    pub(super) fix_phase: JobPhase,
    /// The first steps of [`Self::retire`].
    #[serde(skip)]
    pub(super) before_retiring: Vec<Step>,
}

/// The steps of one phase of a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct JobPhase {
    /// A check that must pass before the steps are taken.
    pub(super) precondition: Option<Step>,
    pub(super) steps: Vec<Step>,
}

impl Job {
    /// A job that removes an abandoned bridge, and leaves the exchange as it is.
    pub(super) fn discarding(audit: &Audit<'_>, bridge: &Bridge<'_>, node: &Name) -> Self {
        let discarded: Vec<Mend> = bridge
            .covered_bindings(audit.vhost)
            .map(|binding| Mend::new(binding, RepairReason::Unfinished))
            .collect();
        Self {
            resumed: true,
            notes: wording::notes_on_discarding(audit.vhost, bridge.source, &discarded),
            discarded,
            earlier_bridge: Some(BridgeState::Abandoned),
            fix_phase: JobPhase {
                precondition: Some(Step::RequireBridge(bridge.name.clone())),
                steps: Vec::new(),
            },
            ..Self::without_steps(audit.name, bridge.source, bridge.name, node)
        }
    }

    pub(super) fn without_steps(vhost: &Name, exchange: &Name, bridge: &Name, node: &Name) -> Self {
        Self {
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            bridge: bridge.clone(),
            resumed: false,
            node: node.clone(),
            rebind: Vec::new(),
            remove: Vec::new(),
            discarded: Vec::new(),
            unattended: false,
            stopped_members: Vec::new(),
            withdrawn: Vec::new(),
            notes: Vec::new(),
            effects: Effects::default(),
            earlier_bridge: None,
            links: Vec::new(),
            build_phase: JobPhase::default(),
            fix_phase: JobPhase::default(),
            before_retiring: Vec::new(),
        }
    }

    /// Compares how each node routes now with how it will route after the job.
    pub(super) fn add_effects(&mut self, audit: &Audit<'_>, router: &Router<'_>) {
        // An overlay says how one node's routing differs from the declared bindings. Its patch is
        // the part for one exchange.
        let mut overlays: Vec<_> = audit.overlays.iter().collect();
        overlays.dedup();
        for damaged in overlays {
            let mut repaired = damaged.clone();
            let patch = repaired.patch(&self.exchange);
            for change in &self.rebind {
                // `absent` has the declared bindings that the node does not route.
                patch.absent.remove(&change.binding);
            }
            for change in &self.remove {
                // `extra` has the routes that the node uses, although they are not declared.
                patch.extra.retain(|route| *route != change.binding);
            }
            let networks = BeforeAndAfter {
                before: Network::new(router, damaged),
                after: Network::new(router, &repaired),
            };
            self.effects.add(&self.vhost, networks);
        }
    }

    /// Phase 1: puts the bridge in place, without changing any route.
    pub fn build(&self) -> Steps {
        self.steps_on_node(self.build_phase.clone())
    }

    /// Phase 2: unbinds and binds again. Run it only after [`Self::cover_routes`] has passed.
    pub fn mend(&self) -> Steps {
        self.steps_on_node(self.fix_phase.clone())
    }

    /// Phase 3: removes the bridge. Run it only after [`Self::bindings_route`] has passed.
    pub fn retire(&self) -> Steps {
        let source = self.exchange.clone();
        let bridge = self.bridge.clone();
        let step = if self.discards_bridge() {
            Step::DiscardBridge { source, bridge }
        } else {
            Step::RetireBridge { source, bridge }
        };
        let mut steps = self.before_retiring.clone();
        steps.push(step);
        Steps::new(&self.node, &self.vhost, steps)
    }

    fn steps_on_node(&self, phase: JobPhase) -> Steps {
        Steps::new(&self.node, &self.vhost, phase.steps).with_precondition(phase.precondition)
    }

    fn discards_bridge(&self) -> bool {
        self.earlier_bridge == Some(BridgeState::Abandoned)
    }

    /// Checks that every node routes through the bridge. The error says what is missing.
    pub fn cover_routes(&self, snapshot: &Snapshot) -> Result<(), String> {
        let links: Vec<&Binding> = self.links.iter().collect();
        self.require_routed(snapshot, &self.exchange, links)?;
        self.require_routed(snapshot, &self.bridge, self.rebound_bindings())
    }

    /// Checks that every node routes the repaired bindings themselves. The error says what is
    /// missing.
    pub fn bindings_route(&self, snapshot: &Snapshot) -> Result<(), String> {
        let mut bindings = self.rebound_bindings();
        bindings.retain(|binding| !self.is_withdrawn(snapshot, binding));
        self.require_routed(snapshot, &self.exchange, bindings)
    }

    /// Moves the bindings that a client has removed from `rebind` to `withdrawn`. `snapshot` must
    /// have passed [`Self::bindings_route`].
    pub fn note_withdrawn(&mut self, snapshot: &Snapshot) {
        for change in std::mem::take(&mut self.rebind) {
            if self.is_withdrawn(snapshot, &change.binding) {
                self.withdrawn.push(change);
            } else {
                self.rebind.push(change);
            }
        }
    }

    /// After [`Self::mend`], only a client can be the reason that no node lists a binding. A job
    /// that a person attends puts it back all the same.
    fn is_withdrawn(&self, snapshot: &Snapshot, binding: &Binding) -> bool {
        let Some(vhost) = snapshot.vhosts.get(&self.vhost) else {
            return false;
        };
        let declared = vhost.bindings_from(&self.exchange);
        self.unattended && declared.binary_search(binding).is_err()
    }

    fn rebound_bindings(&self) -> Vec<&Binding> {
        self.rebind.iter().map(|change| &change.binding).collect()
    }

    /// Fails unless every node has these bindings in the table that it routes `source` with.
    fn require_routed(
        &self,
        snapshot: &Snapshot,
        source: &Name,
        mut bindings: Vec<&Binding>,
    ) -> Result<(), String> {
        if self.unattended {
            if let Some(reason) = reason_to_wait(snapshot, &self.vhost, &self.stopped_members) {
                return Err(reason);
            }
        } else if let Some(gap) = gap_in_routing_tables(snapshot, &self.vhost) {
            return Err(gap.message.clone());
        }
        let vhost = snapshot
            .vhost(&self.vhost)
            .map_err(|error| error.to_string())?;
        // A destination that a client has deleted meanwhile needs no route. But a bridge that is
        // gone is a failure.
        bindings.retain(|binding| {
            vhost.has(&binding.destination) == Some(true) || binding.destination.name == self.bridge
        });

        let audit = Audit::without_faults(snapshot, &self.vhost, vhost);
        for (position, node) in snapshot.nodes.iter().enumerate() {
            let view = node.view(&self.vhost, source, vhost.bindings_from(source));
            // The role says which table the node routes `source` with. If that table was not read,
            // no binding counts as routed.
            let routed = audit
                .role(source, position)
                .map(|role| view.rows(role))
                .unwrap_or_default();
            for binding in &bindings {
                if routed.binary_search(binding).is_err() {
                    return Err(format!(
                        "{} does not route the binding {binding} of exchange {source}",
                        node.name.bare()
                    ));
                }
            }
        }
        Ok(())
    }
}
