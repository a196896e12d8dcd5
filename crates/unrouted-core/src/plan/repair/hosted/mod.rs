//! Plans a repair that has only the management API and AMQP, as on a hosted broker.
//!
//! Probes show which bindings are dead, but not where the routing table is damaged. So a job makes
//! again every binding that the damage could endanger: on a topic exchange, all that share the
//! first word of a dead binding's key. The *bridge* carries their messages meanwhile, as in any
//! repair, and a *link* is a binding from the exchange to the bridge.

#![allow(clippy::exhaustive_enums, reason = "not in the library's interface")]

mod calls;
mod draft;
mod probing;
mod wildcards;

use std::collections::BTreeMap;

pub use calls::Call;
pub use probing::{DeadBindings, without_bridges};

use super::Filter;
use super::job::Job;
use super::refusal::{Obstacle, Refusal, Unrepaired};
use crate::analysis::audit::Audit;
use crate::analysis::bridge::{Bridge, BridgeState};
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, Exchange};
use crate::routing::links::LinkIndex;
use crate::routing::route::Router;
use draft::{HostedDraft, Rebinds};

/// The repair of some bindings of one exchange, as the calls of an AMQP client.
#[derive(Clone, Debug)]
pub struct HostedJob {
    pub job: Job,
    /// `None` if the bridge exists already.
    pub declaration: Option<Exchange>,
    /// What the bridge must have before it is linked.
    pub on_bridge: Vec<Binding>,
    pub links: Vec<Binding>,
    /// The calls that make the bindings again.
    pub fix: Vec<Call>,
}

impl HostedJob {
    pub fn inexact(&self, binding: &Binding) -> Refusal {
        let faults = self.job.rebind.iter().filter(|it| !it.is_neighbour());
        let faults: Vec<&Binding> = faults.map(|change| &change.binding).collect();
        let obstacle = Obstacle::InexactBinding(binding.clone());
        let job = &self.job;
        Refusal::new(
            &job.vhost,
            &job.exchange,
            Unrepaired::Probed(&faults),
            &obstacle,
        )
    }

    /// The bindings from the exchange to the bridge, unless the bridge is still needed. `snapshot`
    /// is from after [`Self::fix`].
    pub fn links_to_remove(&self, snapshot: &Snapshot) -> Result<Vec<Binding>, String> {
        let job = &self.job;
        let vhost = snapshot.vhost(&job.vhost).map_err(|it| it.to_string())?;
        // A node that is down can hide a queue's bindings, on the bridge too.
        let hidden = snapshot.coverage().queues_with_hidden_bindings(&job.vhost);
        if let Some(queue) = hidden.first() {
            return Err(format!(
                "queue {queue} is down, so its bindings cannot be seen"
            ));
        }
        let declared = vhost.bindings_from(&job.exchange);
        let itself = Destination::exchange(job.bridge.clone());
        let mut links = declared.to_vec();
        links.retain(|binding| binding.destination == itself);
        let bridges = Bridge::all(vhost).filter(|it| *it.name == job.bridge && !links.is_empty());
        for bridge in bridges {
            for binding in bridge.covered_bindings(vhost) {
                if declared.binary_search(binding).is_err() {
                    return Err(format!("the exchange does not list the binding {binding}"));
                }
            }
        }
        Ok(links)
    }
}

/// The plan for one vhost. It has at most one job an exchange, so a later round may have more.
#[derive(Clone, Debug, Default)]
pub struct HostedRepair {
    pub jobs: Vec<HostedJob>,
    pub refused: Vec<Refusal>,
}

impl HostedRepair {
    /// `first_node` makes the calls where no node is damaged. `id` becomes part of the names of new
    /// bridges.
    pub fn plan(
        snapshot: &Snapshot,
        vhost_name: &Name,
        dead: &DeadBindings,
        filter: &Filter,
        first_node: &Name,
        id: &str,
    ) -> Self {
        let mut repair = Self::default();
        let Some(vhost) = snapshot.vhosts.get(vhost_name) else {
            return repair;
        };
        let audit = Audit::without_faults(snapshot, vhost_name, vhost);
        let router = Router::of(snapshot, vhost_name, vhost);
        let federation = LinkIndex::new(snapshot);
        let mut by_exchange = BTreeMap::<&Name, Vec<(&Binding, &[Name])>>::new();
        for ((exchange, binding), nodes) in &dead.0 {
            if filter.includes_binding(binding) {
                by_exchange
                    .entry(exchange)
                    .or_default()
                    .push((binding, nodes));
            }
        }
        for bridge in Bridge::all(vhost) {
            by_exchange.entry(bridge.source).or_default();
        }
        by_exchange.retain(|exchange, _| filter.includes_exchange(exchange));

        for (exchange, dead) in by_exchange {
            let earlier = Bridge::all(vhost).find(|bridge| bridge.source == exchange);
            if let Some(bridge) = &earlier
                && bridge.state(&audit) == BridgeState::Abandoned
            {
                repair.jobs.push(HostedJob {
                    job: Job::discarding(&audit, bridge, first_node),
                    declaration: None,
                    on_bridge: Vec::new(),
                    links: Vec::new(),
                    fix: Vec::new(),
                });
                continue;
            }
            let new_name = format!("unrouted.bridge.{id}.{}", repair.jobs.len());
            let draft = HostedDraft {
                audit: &audit,
                router: &router,
                federation: &federation,
                exchange,
                bridge: earlier
                    .as_ref()
                    .map_or(new_name.into(), |it| it.name.clone()),
                earlier,
                dead: &dead,
            };
            repair.add(&draft, first_node);
        }
        repair
    }

    /// Takes the first set of bindings that can be repaired, and refuses those before it.
    fn add(&mut self, draft: &HostedDraft<'_, '_>, first_node: &Name) {
        let mut faults = BTreeMap::new();
        for (branch, seeds) in draft.seeds_by_branch() {
            match draft.require_safe(&draft.with_neighbours(seeds.clone())) {
                Ok(()) => faults
                    .entry(branch.0)
                    .or_insert_with(BTreeMap::new)
                    .extend(seeds),
                Err(obstacle) => {
                    let bindings: Vec<&Binding> = seeds.keys().collect();
                    let unrepaired = Unrepaired::Probed(&bindings);
                    let vhost = draft.audit.name;
                    self.refused
                        .push(Refusal::new(vhost, draft.exchange, unrepaired, &obstacle));
                }
            }
        }
        if let Some((_, seeds)) = faults.pop_first() {
            self.jobs
                .push(draft.job(&draft.with_neighbours(seeds), first_node));
        } else if let Some(bridge) = &draft.earlier
            && bridge.covered_bindings(draft.audit.vhost).next().is_none()
        {
            // Its queues have been deleted, so it only has to go.
            self.jobs.push(draft.job(&Rebinds::new(), first_node));
        }
    }

    /// From outside, a route that nobody wants looks like a binding that has dropped out of the
    /// list, and a queue may depend on it.
    pub fn refusal_of_stale_route(finding: &Finding) -> Option<Refusal> {
        Some(Refusal {
            vhost: finding.vhost.clone(),
            exchange: finding.exchange.clone()?,
            message: format!(
                "{}. Without node access, it is not known which binding that is, or whether it is \
                 wanted. If you know its key, `unrouted bind` lists it again, and `unrouted \
                 unbind` then removes it",
                finding.message
            ),
        })
    }
}
