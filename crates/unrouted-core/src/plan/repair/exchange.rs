//! Divides the faults of one exchange into jobs and refusals.
//!
//! A *job* repairs some bindings of one exchange, through one bridge. A *bridge* is a temporary
//! exchange that carries the messages during a repair. The bridge *covers* a binding by having a
//! copy of it. A bridge is *abandoned* if an earlier run of the repair left it and the exchange
//! does not use it. A *refusal* says why a fault has no safe repair.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::{Draft, is_queue_down};
use super::hash_limit::HashLimit;
use super::job::Job;
use super::refusal::{Obstacle, Refusal, Unrepaired};
use super::trie::{ExchangeTries, KeyGroup};
use super::unattended::{UnattendedRun, reason_to_wait};
use super::{Repair, gap_in_routing_tables};
use crate::analysis::audit::{Audit, BindingFault};
use crate::analysis::bridge::{Bridge, BridgeState};
use crate::model::name::Name;
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::links::LinkIndex;
use crate::routing::route::Router;

/// What is wrong with one exchange.
#[derive(Default)]
pub(super) struct ExchangeWork<'w, 'a> {
    pub(super) faults: Vec<&'w BindingFault>,
    /// The bridges that earlier runs left.
    pub(super) bridges: Vec<Bridge<'a>>,
    pub(super) has_broken_ring: bool,
}

/// Adds the jobs and refusals of one exchange to a repair.
pub(super) struct ExchangePlanner<'p, 'a> {
    pub(super) audit: &'p Audit<'a>,
    pub(super) router: &'p Router<'a>,
    pub(super) federation: &'p LinkIndex<'a>,
    pub(super) exchange: &'p Name,
    pub(super) run_id: &'p str,
    /// `None` if a person attends the repair.
    pub(super) unattended: Option<&'p UnattendedRun>,
    pub(super) repair: &'p mut Repair,
}

impl<'a> ExchangePlanner<'_, 'a> {
    /// Refuses the whole exchange if some routing tables were not read. Otherwise it plans the
    /// removal of abandoned bridges, refuses a broken hash ring, and leaves out the faults that
    /// cannot be bound again. It then finishes the earlier runs, or if there are none, adds new
    /// jobs.
    pub(super) fn plan(mut self, mut work: ExchangeWork<'_, 'a>) {
        if let Some(obstacle) = self.obstacle_to_any_job(&work) {
            let unrepaired = match self.unattended {
                Some(_) if !work.faults.is_empty() => Unrepaired::Bindings(&work.faults),
                _ => Unrepaired::Exchange,
            };
            self.refuse(unrepaired, obstacle);
            return;
        }
        self.discard_abandoned_bridges(&mut work.bridges);
        if work.has_broken_ring {
            self.refuse(Unrepaired::Exchange, Obstacle::BrokenRing);
            return;
        }

        self.leave_out_missing_destinations(&mut work.faults);
        if self.unattended.is_some() {
            self.leave_out_queues_that_are_down(&mut work.faults);
        }
        if self.is_topic() {
            self.leave_out_unbindable_keys(&mut work.faults, &work.bridges);
        }

        // What an earlier run began is finished first, and alone, because the type of its bridge
        // and the bindings to it may not suit other faults. Those faults wait for the next round,
        // which reads the broker and plans again.
        if work.bridges.is_empty() {
            self.add_new_jobs(work.faults);
        } else {
            for bridge in &work.bridges {
                self.add_resumed_job(&work.faults, bridge);
            }
        }
    }

    fn obstacle_to_any_job(&self, work: &ExchangeWork<'_, 'a>) -> Option<Obstacle> {
        let snapshot = self.audit.snapshot;
        let vhost = self.audit.name;
        let Some(run) = self.unattended else {
            let gap = gap_in_routing_tables(snapshot, vhost)?;
            return Some(Obstacle::Unverifiable(gap.message.clone()));
        };
        if let Some(reason) = reason_to_wait(snapshot, vhost, &run.stopped_members) {
            return Some(Obstacle::NotNow(reason));
        }
        let by_hand = work.bridges.iter().find(|bridge| !bridge.is_unattended())?;
        Some(Obstacle::RepairByHand(by_hand.name.clone()))
    }

    /// Takes out and refuses the faults whose queue is down, so that they do not hold up the others
    /// for as long as a node is away.
    fn leave_out_queues_that_are_down(&mut self, faults: &mut Vec<&BindingFault>) {
        let vhost = self.audit.vhost;
        let is_down = |fault: &mut &BindingFault| is_queue_down(vhost, &fault.binding.destination);
        for fault in faults.extract_if(.., is_down) {
            let reason = format!("{} is down", fault.binding.destination);
            self.refuse(Unrepaired::Bindings(&[fault]), Obstacle::NotNow(reason));
        }
    }

    fn is_topic(&self) -> bool {
        self.router.kind(self.exchange) == Some(ExchangeType::Topic)
    }

    /// Takes the abandoned bridges out of `bridges`, and plans their removal.
    fn discard_abandoned_bridges(&mut self, bridges: &mut Vec<Bridge<'a>>) {
        let audit = self.audit;
        let is_abandoned = |bridge: &mut Bridge<'a>| bridge.state(audit) == BridgeState::Abandoned;
        for bridge in bridges.extract_if(.., is_abandoned) {
            match audit.snapshot.nodes.first() {
                Some(node) => {
                    let job = Job::discarding(audit, &bridge, &node.name);
                    self.push_job(job);
                }
                None => self.refuse(Unrepaired::Bridge(bridge.name), Obstacle::NoNodeAccess),
            }
        }
    }

    /// Takes out the faults whose destination does not exist, because the broker cannot bind or
    /// unbind them. Each is refused, unless it does no harm.
    fn leave_out_missing_destinations(&mut self, faults: &mut Vec<&BindingFault>) {
        let audit = self.audit;
        let leads_nowhere =
            |fault: &mut &BindingFault| audit.vhost.has(&fault.binding.destination) == Some(false);
        for fault in faults.extract_if(.., leads_nowhere) {
            if !audit.is_harmless(self.router, fault) {
                let obstacle = Obstacle::MissingDestination(fault.binding.destination.clone());
                self.refuse(Unrepaired::Bindings(&[fault]), obstacle);
            }
        }
    }

    /// Takes out and refuses the faults whose repair would unbind a key that the broker no longer
    /// accepts. Each fault is judged alone, so that one such key does not block the others.
    fn leave_out_unbindable_keys(
        &mut self,
        faults: &mut Vec<&BindingFault>,
        bridges: &[Bridge<'a>],
    ) {
        let vhost = self.audit.vhost;
        let limit = HashLimit::of(self.audit.snapshot);
        if limit == HashLimit::None {
            return;
        }
        let tries = ExchangeTries::new(self.audit, self.exchange);
        let covered: BTreeSet<&Binding> = bridges
            .iter()
            .flat_map(|bridge| bridge.covered_bindings(vhost))
            .collect();
        let is_unbindable = |binding: &Binding| !limit.allows(&binding.key);
        let has_unbindable_key = vhost.bindings_from(self.exchange).iter().any(is_unbindable);

        faults.retain(|fault| {
            // An existing bridge keeps its faults, because it may be all that carries their
            // messages.
            if covered.contains(&fault.binding) {
                return true;
            }
            // The repair also unbinds the neighbours: the bindings that the fault's unbind could
            // break.
            let mut touched = vec![&fault.binding];
            // The search is skipped if no binding of the exchange could block the repair.
            if has_unbindable_key {
                touched.extend(tries.neighbours([&*fault.binding.key]));
            }
            let Some(blocker) = touched.into_iter().find(|binding| is_unbindable(binding)) else {
                return true;
            };
            let obstacle = Obstacle::TooManyHashes(blocker.key.clone());
            self.refuse(Unrepaired::Bindings(&[*fault]), obstacle);
            false
        });
    }

    /// Adds one job for all faults. A topic exchange gets one for each [`KeyGroup`].
    fn add_new_jobs(&mut self, faults: Vec<&BindingFault>) {
        let mut groups = BTreeMap::<KeyGroup, Vec<&BindingFault>>::new();
        for fault in faults {
            let group = if self.is_topic() {
                KeyGroup::of(&fault.binding.key)
            } else {
                KeyGroup::Other
            };
            groups.entry(group).or_default().push(fault);
        }
        for faults in groups.values() {
            self.add_job(faults, None);
        }
    }

    /// Adds the job that finishes an earlier run, with the faults that its bridge covers.
    fn add_resumed_job(&mut self, faults: &[&BindingFault], bridge: &Bridge<'a>) {
        // A fault needs routing tables to be seen, but a bridge shows in any listing.
        if self.audit.snapshot.nodes.is_empty() {
            self.refuse(Unrepaired::Bridge(bridge.name), Obstacle::NoNodeAccess);
            return;
        }
        let covered: BTreeSet<&Binding> = bridge.covered_bindings(self.audit.vhost).collect();
        let mut faults = faults.to_vec();
        faults.retain(|fault| covered.contains(&fault.binding));
        self.add_job(&faults, Some(bridge));
    }

    fn add_job(&mut self, faults: &[&BindingFault], earlier_bridge: Option<&Bridge<'a>>) {
        let bridge_name = match earlier_bridge {
            Some(bridge) => bridge.name.clone(),
            None => format!("unrouted.bridge.{}.{}", self.run_id, self.repair.jobs.len()).into(),
        };
        let mut draft = Draft::new(
            self.audit,
            self.router,
            self.federation,
            self.exchange,
            faults,
            bridge_name,
        );
        draft.set_run(self.run_id, self.unattended, earlier_bridge);
        if let Some(bridge) = earlier_bridge {
            draft.resume(bridge);
        }
        draft.add_faults(faults);

        match draft.finish() {
            Ok(mut job) => {
                job.add_effects(self.audit, self.router);
                self.push_job(job);
            }
            Err(obstacle) => {
                // A resumed job can have no faults. Then its bridge is all that is left unrepaired.
                let unrepaired = match earlier_bridge {
                    Some(bridge) if faults.is_empty() => Unrepaired::Bridge(bridge.name),
                    _ => Unrepaired::Bindings(faults),
                };
                self.refuse(unrepaired, obstacle);
            }
        }
    }

    fn push_job(&mut self, mut job: Job) {
        if let Some(run) = self.unattended {
            job.unattended = true;
            job.stopped_members.clone_from(&run.stopped_members);
        }
        self.repair.jobs.push(job);
    }

    fn refuse(&mut self, unrepaired: Unrepaired<'_>, obstacle: Obstacle) {
        let refusal = Refusal::new(self.audit.name, self.exchange, unrepaired, &obstacle);
        self.repair.refused.push(refusal);
    }
}
