//! What a job does differently when no person attends it.
//!
//! Such a job does not bring back a binding that its owner unbinds meanwhile. Before its first
//! unbind, and before it removes its *bridge* (the temporary exchange that carries the messages),
//! it *releases* each binding that the exchange no longer lists: it takes the copy off the bridge.
//!
//! A binding is also missing while a repair has unbound it. So a job puts a *mark* on the bridge
//! before its first unbind, and takes it off when every node routes the bindings again. Nothing is
//! released from a bridge with a mark. A job that is killed leaves its mark, and the next job then
//! binds all that the bridge has.

use super::Draft;
use crate::analysis::audit::Defect;
use crate::model::node::Role;
use crate::model::topology::{Binding, ExchangeType};
use crate::plan::repair::refusal::Obstacle;
use crate::plan::steps::Step;

impl Draft<'_, '_> {
    /// Fails if the job has a side effect that a person should agree to. A job that an earlier run
    /// began has had its side effects already.
    pub(super) fn require_no_decision(&self) -> Result<(), Obstacle> {
        if self.unattended.is_none() || self.is_resumed() {
            return Ok(());
        }
        if self.kind == ExchangeType::ConsistentHash {
            return Err(Obstacle::MovesKeys);
        }
        if self.kind == ExchangeType::Topic && self.has_unread_upstream() {
            return Err(Obstacle::UpstreamMayHaveAlternate);
        }
        if !self.is_listed_by_every_node() {
            return Err(Obstacle::NotListedEverywhere);
        }
        if self.could_remove_stale_route() {
            return Err(Obstacle::CouldRemoveStaleRoute);
        }
        Ok(())
    }

    /// A binding that some node does not list would look as if its owner had unbound it.
    fn is_listed_by_every_node(&self) -> bool {
        self.audit.snapshot.nodes.iter().all(|node| {
            let view = node.view(self.audit.name, self.exchange, self.declared());
            let listed = view.rows(Role::Listing);
            let is_listed = |binding| listed.binary_search(binding).is_ok();
            self.rebind.keys().all(is_listed)
        })
    }

    /// A stale route (one that routes, but is not listed) can share a row or a damaged branch with
    /// a binding of the job. It would go with the unbind, and not be made again.
    fn could_remove_stale_route(&self) -> bool {
        let shares_place = |route: &Binding, binding: &Binding| {
            let shares_branch = self
                .tries
                .as_ref()
                .is_some_and(|tries| tries.could_break(&binding.key, &route.key));
            shares_branch || route.link() == binding.link()
        };
        self.audit
            .faults
            .iter()
            .filter(|fault| fault.exchange == *self.exchange)
            .filter(|fault| matches!(fault.defect, Defect::Stale | Defect::Unlisted))
            .filter(|fault| !self.audit.is_harmless(self.router, fault))
            .filter(|fault| !self.audit.is_declared(self.exchange, &fault.binding))
            .any(|fault| {
                let mut rebound = self.rebind.keys();
                rebound.any(|binding| shares_place(&fault.binding, binding))
            })
    }

    /// The steps before the job's first unbind.
    pub(super) fn release_and_mark(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.unattended.is_some() {
            steps.push(self.release());
        }
        if let Some(mark) = &self.mark {
            steps.push(Step::Bind(self.bridge.clone(), mark.clone()));
        }
        steps
    }

    /// The steps before the bridge is removed.
    pub(super) fn unmark_and_release(&self) -> Vec<Step> {
        match (&self.unattended, &self.mark) {
            (Some(_), Some(mark)) => {
                vec![
                    Step::Unbind(self.bridge.clone(), mark.clone()),
                    self.release(),
                ]
            }
            _ => Vec::new(),
        }
    }

    fn release(&self) -> Step {
        Step::ReleaseUnlisted {
            source: self.exchange.clone(),
            bridge: self.bridge.clone(),
        }
    }
}
