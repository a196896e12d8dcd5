//! The part of a cluster that a question is about.
//!
//! A gap is something that could not be read or decided. "The source" is where the data came from:
//! a live cluster, or files. A contract is a user's statement of which keys must reach which
//! queues.

use crate::model::gap::Gap;

/// What must have been read to answer a question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Evidence {
    /// The exchanges, queues, bindings and policies.
    Topology,
    /// The topology, and an answer for every contract and expected object.
    Expectations,
    /// The topology and the tables that the nodes route with.
    RoutingTables,
    /// The topology, the routing tables, and an answer for every possible fault in the tables.
    Audit,
    /// That the nodes are running, and that the vhosts are running on them.
    Running,
    /// Each node's alarms, and which other nodes it works with.
    ClusterState,
    /// Everything that the source offers.
    Everything,
}

/// A part of a cluster. [`Coverage`](super::Coverage) says whether all of it was read.
///
/// A scope without a vhost covers every vhost. The same holds for the exchange and the node.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    pub(super) evidence: Evidence,
    pub(super) vhost: Option<&'a [u8]>,
    pub(super) exchange: Option<&'a [u8]>,
    pub(super) node: Option<&'a [u8]>,
}

impl<'a> Scope<'a> {
    /// Everything that the source offers, in every vhost and on every node.
    pub fn everything() -> Self {
        Self::of(Evidence::Everything)
    }

    /// The exchanges, queues, bindings and policies.
    pub fn topology() -> Self {
        Self::of(Evidence::Topology)
    }

    pub(crate) fn of(evidence: Evidence) -> Self {
        Self {
            evidence,
            vhost: None,
            exchange: None,
            node: None,
        }
    }

    pub fn in_vhost(self, vhost: &'a [u8]) -> Self {
        Self {
            vhost: Some(vhost),
            ..self
        }
    }

    pub fn on_node(self, node: &'a [u8]) -> Self {
        Self {
            node: Some(node),
            ..self
        }
    }

    pub(crate) fn at_exchange(self, exchange: &'a [u8]) -> Self {
        Self {
            exchange: Some(exchange),
            ..self
        }
    }

    /// Whether the gap can be about a vhost, an exchange and a node in this scope.
    pub(super) fn overlaps(&self, gap: &Gap) -> bool {
        may_be_same(self.vhost, gap.vhost.as_deref())
            && may_be_same(self.exchange, gap.exchange.as_deref())
            && may_be_same(self.node, gap.node.as_deref())
    }
}

/// `None` stands for every name.
fn may_be_same(left: Option<&[u8]>, right: Option<&[u8]>) -> bool {
    left.is_none() || right.is_none() || left == right
}
