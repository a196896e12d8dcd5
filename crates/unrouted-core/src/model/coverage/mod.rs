//! Says which parts of a cluster a snapshot has complete knowledge of.
//!
//! Exit codes, reports, the watcher, repairs and the console all ask [`Coverage`], so they agree.
//!
//! A [`Scope`] is the part that a question is about, and its [`Evidence`] is the kind of data that
//! the question needs. A gap is something that could not be read or decided. A scope is known if it
//! was part of the read, and no gap affects it.

mod omission;
mod scope;
#[cfg(test)]
mod tests;

pub use omission::Omission;
pub use scope::Scope;

pub(crate) use crate::model::gap::{Gap, GapKind};
pub(crate) use omission::OmissionKind;
pub(crate) use scope::Evidence;

use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Extent, Outage};
use crate::model::version::series;

/// Answers one question about a snapshot: is this scope known?
#[derive(Clone, Copy)]
pub struct Coverage<'a> {
    snapshot: &'a Snapshot,
    /// The snapshot's gaps, or a report's. A report adds what its analyses could not decide.
    gaps: &'a [Gap],
}

impl Snapshot {
    /// Which parts of the cluster this snapshot has complete knowledge of.
    pub fn coverage(&self) -> Coverage<'_> {
        Coverage::new(self, &self.gaps)
    }
}

impl<'a> Coverage<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, gaps: &'a [Gap]) -> Self {
        Self { snapshot, gaps }
    }

    /// Whether all of the scope was read. If it was, an object that the snapshot lacks does not
    /// exist.
    pub fn is_known(&self, scope: Scope<'_>) -> bool {
        self.was_part_of_read(scope) && self.gaps(scope).next().is_none()
    }

    /// What could not be read or decided in the scope.
    ///
    /// A scope that the source does not offer at all has no gap, but it is not known either.
    pub fn gaps<'s>(&self, scope: Scope<'s>) -> impl Iterator<Item = &'a Gap> + use<'a, 's> {
        let coverage = *self;
        self.gaps
            .iter()
            .filter(move |gap| scope.overlaps(gap) && coverage.is_relevant(gap, scope))
    }

    /// Whether a vhost is absent from the snapshot but may exist, because it was not read.
    pub(crate) fn hides_vhost(&self, vhost: &[u8]) -> bool {
        !self.snapshot.vhosts.contains_key(vhost)
            && !self.is_known(Scope::topology().in_vhost(vhost))
    }

    /// The queues whose bindings the broker does not list now.
    ///
    /// Before 3.13, the broker does not list a queue's bindings while the queue's node is down.
    pub(crate) fn queues_with_hidden_bindings(&self, vhost: &[u8]) -> Vec<&'a Name> {
        let version = self.snapshot.rabbitmq_version.as_deref().and_then(series);
        if version.is_none_or(|version| version >= (3, 13)) {
            return Vec::new();
        }
        let Some(vhost) = self.snapshot.vhosts.get(vhost) else {
            return Vec::new();
        };
        let mut queues = Vec::new();
        for (name, queue) in &vhost.queues {
            if matches!(queue.outage, Some(Outage::NodesDown(_))) {
                queues.push(name);
            }
        }
        queues
    }

    /// Whether the read that made the snapshot included the scope.
    fn was_part_of_read(&self, scope: Scope<'_>) -> bool {
        let snapshot = self.snapshot;
        if let Some(wanted) = scope.vhost
            && let Some(only) = snapshot.only_vhost.as_deref()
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

    /// Whether a gap leaves out some of the evidence that the scope needs.
    fn is_relevant(&self, gap: &Gap, scope: Scope<'_>) -> bool {
        match scope.evidence {
            Evidence::Everything => true,
            // The order of the arms matters. A gap about links affects only `Everything`.
            _ if gap.kind == GapKind::UnreadLinks => false,
            Evidence::ClusterState => gap.kind == GapKind::UnreadNode,
            // Only a gap that names a node can mean that something is not running there.
            Evidence::Running => {
                gap.node.is_some() && matches!(gap.kind, GapKind::UnreadNode | GapKind::UnreadVhost)
            }
            _ if gap.kind == GapKind::Undecided => self.is_undecided_gap_relevant(gap, scope),
            // From here on, the gap is about something that could not be read or checked at all.
            Evidence::RoutingTables | Evidence::Audit => true,
            Evidence::Topology | Evidence::Expectations => match gap.kind {
                GapKind::UnreadVhost => !self.bindings_were_read(scope),
                // A node that is down matters to the topology only if it hides bindings.
                GapKind::UnreadNode => scope
                    .vhost
                    .is_some_and(|vhost| !self.queues_with_hidden_bindings(vhost).is_empty()),
                // The other kinds are about routing tables, which the topology does not need.
                _ => false,
            },
        }
    }

    /// As [`Self::is_relevant`], for a gap of the kind `Undecided`. A partition's gap is always
    /// relevant here. Any other matters only to expectations or to an audit.
    fn is_undecided_gap_relevant(&self, gap: &Gap, scope: Scope<'_>) -> bool {
        if self.snapshot.cluster_state.is_partition_gap(gap) {
            return true;
        }
        match scope.evidence {
            // A gap that names an exchange is about its routing tables, which expectations do not
            // need.
            Evidence::Expectations => gap.exchange.is_none(),
            // Every gap counts, except one with a vhost and no exchange. That one is about a
            // contract (a user's statement of which keys must reach which queues), not about
            // routing tables.
            Evidence::Audit => gap.exchange.is_some() || gap.vhost.is_none(),
            _ => false,
        }
    }

    /// Whether the bindings of the scope's vhost were read. That is possible despite a gap: the
    /// vhost may have stopped on only one node, or the gap may be about other vhosts.
    fn bindings_were_read(&self, scope: Scope<'_>) -> bool {
        let vhost = scope.vhost.and_then(|name| self.snapshot.vhosts.get(name));
        vhost.is_some_and(|vhost| vhost.known.bindings != Extent::Unread)
    }
}
