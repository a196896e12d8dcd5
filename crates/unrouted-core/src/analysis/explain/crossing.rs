//! Follows the empty key into other vhosts, where the v4 topic tables send it.
//!
//! In those tables of RabbitMQ 4.3, all topic exchanges share one root, which holds every topic
//! binding with the empty key. A *crossing* is the part of a route that leaves its vhost this way.
//! A router knows only one vhost, so it lists the destinations there, and this file follows them.

use super::Explainer;
use super::prepared_vhost::PreparedVhost;
use super::routes::ClusterRoutes;
use crate::model::name::Name;
use crate::routing::route::{ForeignQueue, Message, Outcome, Route, VhostCrossing};

impl Explainer<'_> {
    /// A message's routes, with the queues that it reaches in other vhosts.
    pub(super) fn routes_across_vhosts<'r>(
        &self,
        prepared: &'r PreparedVhost<'_>,
        message: &Message<'_>,
    ) -> ClusterRoutes<'r> {
        let mut routes = prepared.routes(message);
        for node_route in &mut routes.on_nodes {
            if let Some(crossing) = &mut node_route.route.crossing {
                self.follow_crossing(crossing, node_route.nodes, message);
            }
        }
        routes
    }

    /// Fills in the queues that all of `nodes` route the message to. `is_followed` ends up false if
    /// that list may be incomplete.
    fn follow_crossing(
        &self,
        crossing: &mut VhostCrossing<'_>,
        nodes: &[Name],
        message: &Message<'_>,
    ) {
        crossing.is_followed = true;
        for (vhost_name, destination) in crossing.destinations {
            // The queues of a vhost that this explainer may not see stay unnamed.
            let Some(prepared) = self.prepared(vhost_name) else {
                crossing.is_followed = false;
                continue;
            };
            if !destination.is_queue() {
                let onward = Message {
                    exchange: &destination.name,
                    ..*message
                };
                follow_exchange(crossing, prepared, nodes, &onward);
            } else if prepared.router.leads_somewhere(destination) {
                add_queue(crossing, prepared, &destination.name);
            }
        }
        let queues = &mut crossing.queues;
        queues.sort_by(|left, right| (&left.vhost, &left.queue).cmp(&(&right.vhost, &right.queue)));
        queues.dedup();
    }
}

/// Adds the queues that all of `nodes` route `message` to in the other vhost, `prepared`.
fn follow_exchange(
    crossing: &mut VhostCrossing<'_>,
    prepared: &PreparedVhost<'_>,
    nodes: &[Name],
    message: &Message<'_>,
) {
    let mut routes: Vec<Route> = Vec::new();
    for node in nodes {
        let mut route = prepared.router.follow(message, prepared.overlay_of(node));
        // A topic exchange there leads back to the same shared root, which is being followed.
        route.crossing = None;
        routes.push(route);
    }
    let Some(first) = routes.first() else {
        return;
    };
    // The list may be incomplete if a route is unknown, if the nodes disagree, or if a hash or
    // random exchange picks among queues (the `candidates`).
    let is_in_doubt =
        |route: &Route<'_>| route.outcome() == Outcome::Unknown || route.queues != first.queues;
    if routes.iter().any(is_in_doubt) || !first.candidates.is_empty() {
        crossing.is_followed = false;
    }
    for queue in &first.queues {
        if routes.iter().all(|route| route.queues.contains(queue)) {
            add_queue(crossing, prepared, queue);
        }
    }
}

fn add_queue(crossing: &mut VhostCrossing<'_>, prepared: &PreparedVhost<'_>, queue: &Name) {
    crossing.queues.push(ForeignQueue {
        vhost: prepared.name.clone(),
        queue: queue.clone(),
    });
}
