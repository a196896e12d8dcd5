//! Whether a running shovel's private queue is still bound to its source exchange.
//!
//! A shovel that takes from an exchange binds a *private queue* to it, once, when it starts. If the
//! exchange is deleted, the binding goes with it. The shovel keeps its queue, and goes on running.

use foldhash::HashSet;

use super::LinkIndex;
use super::shovel::{
    Intake, ResolvedShovel, queues_that_applications_consume, temporary_queues_bound,
};
use crate::model::links::LinkStatus;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Extent, Vhost};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SourceBinding {
    /// It is there, or nothing shows that it is not.
    Kept,
    Lost,
    /// Of several shovels with this exchange and key, some have lost theirs. It is not known which.
    MayBeLost,
}

impl SourceBinding {
    pub(crate) const ADVICE: &'static str = "Make sure that the exchange exists, and then restart the \
        shovel with `rabbitmqctl restart_shovel`. For a static shovel, restart the shovel plugin.";
}

impl LinkIndex<'_> {
    /// Whether the shovel's private queue is still bound. `source` is the snapshot of the cluster
    /// that the shovel takes from.
    pub(crate) fn source_binding(
        &self,
        shovel: &ResolvedShovel<'_>,
        source: &Snapshot,
    ) -> SourceBinding {
        let runs = |shovel: &ResolvedShovel<'_>| shovel.status() == Some(&LinkStatus::Running);
        let loss = self.loss_of_binding(shovel, source, runs);
        loss.unwrap_or(SourceBinding::Kept)
    }

    /// Whether the binding would count as lost, if every shovel turned out to run.
    pub(crate) fn may_seem_unbound(&self, shovel: &ResolvedShovel<'_>, source: &Snapshot) -> bool {
        self.loss_of_binding(shovel, source, |_| true).is_some()
    }

    /// Looks for a lost binding by counting. The broker does not say which private queue is whose,
    /// so the running shovels with this exchange and key are compared with the queues that are
    /// bound that way. `None` unless that shows a loss. `runs` says which shovels count as running.
    fn loss_of_binding(
        &self,
        shovel: &ResolvedShovel<'_>,
        source: &Snapshot,
        runs: fn(&ResolvedShovel<'_>) -> bool,
    ) -> Option<SourceBinding> {
        let Intake::Exchange { name, binding_key } = &shovel.intake else {
            return None;
        };
        let vhost_name = shovel.source_site.vhost()?;
        let vhost = source.vhosts.get(vhost_name)?;
        // A private queue that was found is bound. And only a complete list shows a missing
        // binding.
        if !runs(shovel) || shovel.private_queue.is_some() || vhost.known.bindings != Extent::Whole
        {
            return None;
        }
        // A queue that an application consumes is not a shovel's.
        let consumed = queues_that_applications_consume(vhost);
        let mut bound = temporary_queues_bound(vhost, vhost.bindings_from(name), binding_key);
        bound.retain(|queue| !consumed.contains(queue));
        let exchange = shovel.source()?;
        // The running shovels that need such a queue, including this one.
        let alike = self
            .shovels_from_any_site(vhost_name, &exchange)
            .filter(|other| {
                runs(other)
                    && other.intake == shovel.intake
                    && other.source_site == shovel.source_site
            });
        let coverage = source.coverage();
        // Nothing shows a loss if each of these shovels can have a bound queue, if a node that is
        // down hides bindings, or if no queue is left without its binding.
        if bound.len() >= alike.count()
            || !coverage.queues_with_hidden_bindings(vhost_name).is_empty()
            || !has_unbound_private_queue(vhost, &consumed)
        {
            return None;
        }
        Some(if bound.is_empty() {
            SourceBinding::Lost
        } else {
            SourceBinding::MayBeLost
        })
    }
}

impl ResolvedShovel<'_> {
    /// How many temporary queues are bound as this shovel binds its own, whoever consumes them.
    pub(crate) fn count_bound_queues(&self, source: &Snapshot) -> usize {
        let vhost = self.source_site.vhost();
        match (&self.intake, vhost.and_then(|name| source.vhosts.get(name))) {
            (Intake::Exchange { name, binding_key }, Some(vhost)) => {
                temporary_queues_bound(vhost, vhost.bindings_from(name), binding_key).len()
            }
            _ => 0,
        }
    }
}

/// Whether some temporary queue has no binding and no application, as a shovel's has after a loss.
/// Without such a queue, the shovel has started after the read, or the source hides its queue.
fn has_unbound_private_queue(vhost: &Vhost, consumed: &HashSet<&Name>) -> bool {
    let bindings = vhost
        .bindings
        .keys()
        .flat_map(|name| vhost.bindings_from(name));
    let destinations = bindings.map(|binding| &binding.destination);
    let bound: HashSet<&Name> = destinations
        .filter(|destination| destination.is_queue())
        .map(|destination| &destination.name)
        .collect();
    vhost.queues.keys().any(|queue| {
        vhost.is_temporary_queue(queue) && !bound.contains(queue) && !consumed.contains(queue)
    })
}
