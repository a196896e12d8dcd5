//! One message's routes on all nodes, and what they have in common.
//!
//! A node routes by its own routing tables, which can differ from the declared bindings. An
//! *overlay* holds those differences. A route's *candidates* are the queues of which a hash or
//! random exchange picks one, and its *crossing* is the part that leads into other vhosts.

use crate::model::name::Name;
use crate::model::phrase::{list_or, named};
use crate::routing::route::{Outcome, Overlay, Route};

pub(super) struct ClusterRoutes<'r> {
    /// The route by the declared bindings.
    pub(super) declared: Route<'r>,
    /// The route on each group of nodes. Empty when all nodes route by the declared bindings.
    pub(super) on_nodes: Vec<NodeRoute<'r>>,
}

/// The route on nodes whose routing tables agree with each other.
pub(super) struct NodeRoute<'r> {
    pub(super) route: Route<'r>,
    pub(super) overlay: &'r Overlay,
    pub(super) nodes: &'r [Name],
}

impl<'r> ClusterRoutes<'r> {
    /// The route on the first group of nodes, or the declared route if all nodes follow that.
    pub(super) fn first(&self) -> &Route<'r> {
        match self.on_nodes.first() {
            Some(node_route) => &node_route.route,
            None => &self.declared,
        }
    }

    /// Each route that the message takes on some node.
    pub(super) fn all(&self) -> impl Iterator<Item = &Route<'r>> {
        // `first` stands in for entry 0, and gives the declared route if `on_nodes` is empty.
        let others = self
            .on_nodes
            .iter()
            .skip(1)
            .map(|node_route| &node_route.route);
        std::iter::once(self.first()).chain(others)
    }

    /// The worst outcome on any node.
    pub(super) fn outcome(&self) -> Outcome {
        for outcome in [Outcome::Refused, Outcome::Unroutable, Outcome::Unknown] {
            if self.all().any(|route| route.outcome() == outcome) {
                return outcome;
            }
        }
        Outcome::Routed
    }

    pub(super) fn queues_on_every_node(&self) -> Vec<&'r Name> {
        let mut common = self.first().queues.clone();
        for route in self.all() {
            common.retain(|queue| route.queues.binary_search(queue).is_ok());
        }
        common
    }

    /// The names of the queues in other vhosts that every node routes the message to.
    pub(super) fn foreign_queues_on_every_node(&self) -> Vec<Name> {
        let mut common = self.first().foreign_queues().to_vec();
        for route in self.all() {
            common.retain(|queue| route.foreign_queues().contains(queue));
        }
        common.into_iter().map(|foreign| foreign.queue).collect()
    }

    /// The routes on nodes that end somewhere else than the declared route does.
    pub(super) fn departures(&self) -> impl Iterator<Item = &NodeRoute<'r>> {
        self.on_nodes.iter().filter(|node_route| {
            node_route.route.queues != self.declared.queues
                || node_route.route.candidates != self.declared.candidates
                || node_route.route.crossing.is_some()
        })
    }
}

/// Where a routed message ends: `queues "a" and "b"`, or `queue "c" or "d"` if one is picked.
pub(super) fn describe_queues(route: &Route<'_>) -> String {
    let mut parts = Vec::new();
    if !route.queues.is_empty() {
        parts.push(named("queue", &route.queues));
    }
    if !route.candidates.is_empty() {
        parts.push(format!("queue {}", list_or(&route.candidates)));
    }
    parts.join(", and perhaps to ")
}
