//! The part of a cluster that a question is about.

use super::Gap;

/// What must have been read to answer a question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Evidence {
    /// The exchanges, queues, bindings and policies.
    Topology,
    /// Those, and every contract and expected object was decided.
    Expectations,
    /// The topology and the tables that the nodes route with.
    RoutingTables,
    /// Those, and every suspect in them was confirmed or dismissed.
    Audit,
    /// That the nodes run, and the vhosts on them.
    Running,
    /// Each node's alarms, and which other nodes it works with.
    ClusterState,
    /// Whatever the source offers.
    Everything,
}

/// A part of a cluster, for [`Coverage`](super::Coverage) to say whether it is known.
#[derive(Clone, Copy, Debug)]
pub struct Scope<'a> {
    pub(super) evidence: Evidence,
    pub(super) vhost: Option<&'a [u8]>,
    pub(super) exchange: Option<&'a [u8]>,
    pub(super) node: Option<&'a [u8]>,
}

impl<'a> Scope<'a> {
    /// Whatever the source offers, in every vhost and on every node.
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

    /// Whether the two can be about the same place.
    pub(super) fn overlaps(&self, gap: &Gap) -> bool {
        let may_be_same = |asked: Option<&[u8]>, named: Option<&[u8]>| match (asked, named) {
            (Some(asked), Some(named)) => asked == named,
            _ => true,
        };
        may_be_same(self.vhost, gap.vhost.as_deref())
            && may_be_same(self.exchange, gap.exchange.as_deref())
            && may_be_same(self.node, gap.node.as_deref())
    }
}
