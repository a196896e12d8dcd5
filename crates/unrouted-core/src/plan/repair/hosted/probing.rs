//! What probes are compared with during a repair, and what they have found.

use std::collections::BTreeMap;

use crate::analysis::audit::Audit;
use crate::analysis::bridge::{Bridge, BridgeState};
use crate::analysis::probe::{Observations, ProbePlan};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination};
use crate::plan::repair::job::Job;

/// The bindings that probes have found dead, each with its exchange and the nodes that show it.
#[derive(Clone, Debug, Default)]
pub struct DeadBindings(pub(super) BTreeMap<(Name, Binding), Vec<Name>>);

impl DeadBindings {
    pub fn add(&mut self, plan: &ProbePlan, snapshot: &Snapshot, node: &Name, seen: &Observations) {
        for suspect in plan.suspects(snapshot, seen) {
            self.0.entry(suspect).or_default().push(node.clone());
        }
    }

    /// Fails if one of the job's bindings is among them.
    pub fn require_none_of(&self, job: &Job) -> Result<(), String> {
        for change in &job.rebind {
            if let Some(nodes) = self.0.get(&(job.exchange.clone(), change.binding.clone())) {
                return Err(format!(
                    "a probe through {} did not get through the binding {}",
                    nodes[0].bare(),
                    change.binding
                ));
            }
        }
        Ok(())
    }
}

/// The topology as it will be when every bridge is gone. Probes are planned and judged by this,
/// since a bridge is a second way to each queue, and so leaves no binding a proof of its own.
pub fn without_bridges(mut snapshot: Snapshot) -> Snapshot {
    let mut changed = Vec::new();
    for (name, vhost) in &snapshot.vhosts {
        let audit = Audit::without_faults(&snapshot, name, vhost);
        let mut without = None;
        for bridge in Bridge::all(vhost) {
            let without = without.get_or_insert_with(|| vhost.clone());
            if bridge.state(&audit) == BridgeState::Linked {
                for binding in bridge.covered_bindings(vhost) {
                    without.bind(bridge.source, binding.clone());
                }
            }
            let itself = Destination::exchange(bridge.name.clone());
            without.exchanges.remove(bridge.name);
            without.bindings.remove(bridge.name);
            if let Some(bindings) = without.bindings.get_mut(bridge.source) {
                bindings.retain(|binding| binding.destination != itself);
            }
        }
        changed.extend(without.map(|without| (name.clone(), without)));
    }
    snapshot.vhosts.extend(changed);
    snapshot
}
