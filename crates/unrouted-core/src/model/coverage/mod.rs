//! What a snapshot knows. Exit codes, reports, the watcher, a repair and the console all ask here.

mod gap;
mod omission;
mod scope;
#[cfg(test)]
mod tests;

pub use gap::{Gap, GapKind};
pub use omission::Omission;
pub use scope::Scope;

pub(crate) use omission::OmissionKind;
pub(crate) use scope::Evidence;

use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Extent, Outage, series};

/// Answers one question about a snapshot: is this scope known?
#[derive(Clone, Copy)]
pub struct Coverage<'a> {
    snapshot: &'a Snapshot,
    /// The snapshot's own, or a report's, which also has what the analyses could not decide.
    gaps: &'a [Gap],
}

impl Snapshot {
    pub fn coverage(&self) -> Coverage<'_> {
        Coverage::new(self, &self.gaps)
    }
}

impl<'a> Coverage<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, gaps: &'a [Gap]) -> Self {
        Self { snapshot, gaps }
    }

    /// Whether all of the scope was read. If so, what the snapshot lacks there does not exist.
    pub fn is_known(&self, scope: Scope<'_>) -> bool {
        self.was_asked_for(scope) && self.gaps(scope).next().is_none()
    }

    /// What went wrong in the scope. A scope that the source never offered is unknown and has no gap.
    pub fn gaps<'s>(&self, scope: Scope<'s>) -> impl Iterator<Item = &'a Gap> + use<'a, 's> {
        let coverage = *self;
        self.gaps
            .iter()
            .filter(move |gap| scope.overlaps(gap) && coverage.bears_on(gap, scope))
    }

    /// Whether a vhost's absence may only mean that it was not read.
    pub(crate) fn hides_vhost(&self, vhost: &[u8]) -> bool {
        !self.snapshot.vhosts.contains_key(vhost)
            && !self.is_known(Scope::topology().in_vhost(vhost))
    }

    /// The queues whose bindings the broker does not list now. Before 3.13 it unlists them while their node is down.
    pub(crate) fn queues_with_hidden_bindings(&self, vhost: &[u8]) -> Vec<&'a Name> {
        let version = self.snapshot.rabbitmq_version.as_deref().and_then(series);
        let Some(vhost) = self.snapshot.vhosts.get(vhost) else {
            return Vec::new();
        };
        if version.is_none_or(|version| version >= (3, 13)) {
            return Vec::new();
        }
        let down = vhost
            .queues
            .iter()
            .filter(|(_, queue)| matches!(queue.outage, Some(Outage::NodesDown(_))));
        down.map(|(name, _)| name).collect()
    }

    fn was_asked_for(&self, scope: Scope<'_>) -> bool {
        let snapshot = self.snapshot;
        if let (Some(wanted), Some(only)) = (scope.vhost, snapshot.only_vhost.as_deref())
            && wanted != only
        {
            return false;
        }
        match scope.evidence {
            Evidence::RoutingTables | Evidence::Audit => !snapshot.nodes.is_empty(),
            Evidence::ClusterState => snapshot.cluster_state.was_read(),
            Evidence::Topology
            | Evidence::Expectations
            | Evidence::Running
            | Evidence::Everything => true,
        }
    }

    fn bears_on(&self, gap: &Gap, scope: Scope<'_>) -> bool {
        use Evidence::{
            Audit, ClusterState, Everything, Expectations, RoutingTables, Running, Topology,
        };
        match (scope.evidence, gap.kind) {
            (Everything, _) => true,
            (ClusterState, kind) => kind == GapKind::UnreadNode,
            (Running, _) => {
                gap.node.is_some() && matches!(gap.kind, GapKind::UnreadNode | GapKind::UnreadVhost)
            }
            (_, GapKind::Undecided) if self.snapshot.cluster_state.is_partition_gap(gap) => true,

            (Topology | Expectations, GapKind::UnreadVhost) => !self.holds_topology(scope),
            (Topology | Expectations, GapKind::UnreadNode) => scope
                .vhost
                .is_some_and(|vhost| !self.queues_with_hidden_bindings(vhost).is_empty()),
            (Expectations, GapKind::Undecided) => gap.exchange.is_none(),
            (Topology | Expectations, _) => false,

            // A vhost's undecided gap without an exchange is a contract's, and says nothing about the tables.
            (Audit, GapKind::Undecided) => gap.exchange.is_some() || gap.vhost.is_none(),
            (RoutingTables, GapKind::Undecided) => false,
            (RoutingTables | Audit, _) => true,
        }
    }

    /// A vhost can have a gap and be listed all the same: it has stopped on one node, or other vhosts are hidden.
    fn holds_topology(&self, scope: Scope<'_>) -> bool {
        let vhost = scope.vhost.and_then(|name| self.snapshot.vhosts.get(name));
        vhost.is_some_and(|vhost| vhost.known.bindings != Extent::Unread)
    }
}
