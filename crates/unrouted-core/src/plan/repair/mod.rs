//! Plans the repair of dead, stale and fragile bindings: make before break.
//!
//! Deleting and recreating a binding loses what is published in between, deletes an auto-delete exchange, and can
//! kill neighbours. Instead a bridge carries the same messages by another way until the new binding routes. A queue
//! gets one copy however many ways lead to it, so nothing is duplicated either.

mod draft;
mod hash_limit;
mod job;
#[cfg(test)]
mod old_keys_tests;
mod trie;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use job::{Job, Mend};

use crate::analysis::audit::{Audit, Defect, Fault, coverage};
use crate::analysis::bridge::{Bridge, BridgeState};
use crate::model::coverage::{Evidence, Gap, GapKind, Scope};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::route::Router;
use draft::Draft;
use trie::Side;

const RESTART: &str =
    "Restarting the node builds its tables anew; on Mnesia, restart the queue's own node";

/// Which faults to repair. Their neighbours are covered whatever it says.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    pub exchange: Option<Name>,
    pub queue: Option<Name>,
    /// As for `check`. Only the gaps that it accepts matter here.
    pub ignore: Vec<String>,
}

/// A fault that cannot be repaired safely.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Refusal {
    pub vhost: Name,
    pub exchange: Name,
    /// What is left alone, why, and the remedy.
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// An exchange may have two. They must not run together.
    pub jobs: Vec<Job>,
    pub refused: Vec<Refusal>,
    /// What was not examined, and so may need repair too.
    pub gaps: Vec<Gap>,
}

/// Why it is not safe to change a vhost: somewhere the effect could not be seen.
fn blind_spot(snapshot: &Snapshot, vhost: &Name) -> Option<String> {
    let mut gaps = snapshot
        .coverage()
        .gaps(Scope::of(Evidence::RoutingTables).in_vhost(vhost));
    gaps.next().map(|gap| gap.message.clone())
}

impl Repair {
    /// `id` makes the bridges' names unlike those of any other run.
    pub fn plan(snapshot: &Snapshot, filter: &Filter, id: &str) -> Self {
        let mut repair = Self {
            gaps: snapshot.gaps.clone(),
            ..Self::default()
        };
        for (name, vhost) in &snapshot.vhosts {
            let (audit, router) = (
                Audit::new(snapshot, name, vhost),
                Router::of(snapshot, name, vhost),
            );
            let bridges: BTreeMap<&Name, Bridge> = Bridge::all(vhost)
                .map(|bridge| (bridge.name, bridge))
                .collect();
            let is_ours = |fault: &Fault| {
                bridges.contains_key(&fault.exchange)
                    || (!fault.binding.destination.is_queue()
                        && bridges.contains_key(&fault.binding.destination.name))
            };
            let is_chosen = |binding: &Binding| {
                filter.queue.as_ref().is_none_or(|queue| {
                    binding.destination == crate::model::topology::Destination::queue(queue.clone())
                })
            };
            let mut work = BTreeMap::<&Name, (Vec<&Fault>, Vec<&Bridge>)>::new();
            // In one read of a live broker, a binding that a client has just made looks like a stale route.
            let is_sure =
                |fault: &Fault| snapshot.taken_at.is_none() || audit.recheck(fault).is_some();
            for fault in audit
                .faults
                .iter()
                .filter(|fault| !is_ours(fault) && is_sure(fault) && is_chosen(&fault.binding))
            {
                work.entry(&fault.exchange).or_default().0.push(fault);
            }
            for bridge in bridges.values() {
                work.entry(bridge.source).or_default().1.push(bridge);
            }
            for exchange in audit.broken_rings() {
                work.entry(exchange).or_default();
            }
            work.retain(|exchange, _| {
                filter
                    .exchange
                    .as_ref()
                    .is_none_or(|chosen| chosen == *exchange)
            });
            for (exchange, (faults, left)) in work {
                repair.add(&audit, &router, exchange, faults, left, id);
            }
            if !audit
                .faults
                .iter()
                .all(|fault| is_sure(fault) || audit.is_harmless(&router, fault))
            {
                let message =
                    format!("vhost {name} has suspects that no second look has confirmed");
                repair
                    .gaps
                    .push(Gap::new(GapKind::Undecided, message).in_vhost(name));
            }
            let mut unaudited = Vec::new();
            coverage(
                &audit,
                filter.exchange.as_ref(),
                &mut repair.gaps,
                &mut unaudited,
            );
            repair.gaps.extend(
                unaudited
                    .into_iter()
                    .map(|note| Gap::new(GapKind::UnreadTables, note).in_vhost(name)),
            );
        }
        repair.gaps.retain(|gap| !gap.is_ignored(&filter.ignore));
        repair
    }

    fn add<'a>(
        &mut self,
        audit: &Audit<'a>,
        router: &Router<'a>,
        exchange: &'a Name,
        mut faults: Vec<&Fault>,
        mut left: Vec<&Bridge<'a>>,
        id: &str,
    ) {
        let mut refuse = |message| {
            self.refused.push(Refusal {
                vhost: audit.name.clone(),
                exchange: exchange.clone(),
                message,
            })
        };
        if let Some(gap) = blind_spot(audit.snapshot, audit.name) {
            return refuse(format!(
                "a repair could not be verified on every node: {gap}. Put that right first"
            ));
        }
        for bridge in left.extract_if(.., |bridge| bridge.state(audit) == BridgeState::Abandoned) {
            match audit.snapshot.nodes.first() {
                Some(node) => self.jobs.push(Job::discarding(audit, bridge, &node.name)),
                None => refuse(format!(
                    "the bridge {} can be removed only with node access",
                    bridge.name
                )),
            }
        }
        if audit.broken_rings().any(|broken| broken == exchange) {
            return refuse(
                "the buckets of its ring are misnumbered, which no unbind mends. Move the publishers to a new exchange"
                    .into(),
            );
        }
        let is_orphan =
            |fault: &mut &Fault| audit.vhost.has(&fault.binding.destination) == Some(false);
        for fault in faults.extract_if(.., is_orphan).filter(|fault| {
            fault.defect != Defect::Stale || router.alternate(exchange).name().is_some()
        }) {
            refuse(format!(
                "the route {} cannot be touched while its destination does not exist. Declare it, and repair again",
                fault.binding
            ));
        }

        let is_topic = router.kind(exchange) == Some(ExchangeType::Topic);
        if is_topic {
            for message in hash_limit::take_out_blocked(audit, exchange, &mut faults, &left) {
                refuse(message);
            }
        }

        // What was begun is finished first, and alone: a bridge's type and links may suit nothing else.
        let mut drafts: Vec<(Vec<&Fault>, Option<&Bridge>)> = Vec::new();
        for bridge in left {
            let covered: BTreeSet<&Binding> = bridge.covered_bindings(audit.vhost).collect();
            let own = faults
                .iter()
                .copied()
                .filter(|fault| covered.contains(&fault.binding))
                .collect();
            drafts.push((own, Some(bridge)));
        }
        if drafts.is_empty() {
            let mut sides = BTreeMap::<Side, Vec<&Fault>>::new();
            for fault in faults {
                let side = if is_topic {
                    Side::of(&fault.binding.key)
                } else {
                    Side::Elsewhere
                };
                sides.entry(side).or_default().push(fault);
            }
            drafts.extend(sides.into_values().map(|faults| (faults, None)));
        }
        for (faults, left) in drafts {
            let fresh = format!("unrouted.bridge.{id}.{}", self.jobs.len()).into();
            match Draft::new(audit, router, exchange, &faults, left, fresh).finish() {
                Ok(job) => self.jobs.push(job.with_effects(audit, router)),
                Err(why) => {
                    let subject = match left {
                        Some(bridge) if faults.is_empty() => format!("the bridge {}", bridge.name),
                        _ => crate::model::phrase::list(faults.iter().map(|fault| &fault.binding)),
                    };
                    refuse(format!("{subject} must stay as it is: {why}"));
                }
            }
        }
    }
}
