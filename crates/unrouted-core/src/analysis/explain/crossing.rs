//! Follows the empty key into other vhosts, where the v4 topic tables send it.

use serde::Serialize;

use super::{Explainer, Place, Routes};
use crate::model::name::Name;
use crate::routing::route::{Crossing, DECLARED, Message, Outcome, Overlay, Route};

/// A queue in another vhost than the one that was published to.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ForeignQueue {
    pub vhost: Name,
    pub queue: Name,
}

pub(super) fn foreign_queues(route: &Route<'_>) -> Vec<ForeignQueue> {
    let queues = route.crossing.iter().flat_map(|crossing| &crossing.queues);
    queues
        .map(|(vhost, queue)| ForeignQueue {
            vhost: vhost.clone(),
            queue: queue.clone(),
        })
        .collect()
}

impl Routes<'_> {
    /// The names of the queues in other vhosts that every node reaches.
    pub(super) fn foreign_queues(&self) -> Vec<Name> {
        let mut common = self.all().next().map(foreign_queues).unwrap_or_default();
        for others in self.all().map(foreign_queues) {
            common.retain(|queue| others.contains(queue));
        }
        common.into_iter().map(|foreign| foreign.queue).collect()
    }
}

impl Place<'_> {
    fn overlay_of(&self, node: &Name) -> &Overlay {
        self.groups
            .iter()
            .find(|(_, nodes)| nodes.contains(node))
            .map_or(&DECLARED, |(overlay, _)| overlay)
    }
}

impl Explainer<'_> {
    pub(super) fn routes<'r>(&self, place: &'r Place<'_>, message: &Message<'_>) -> Routes<'r> {
        let mut routes = place.routes(message);
        for (route, _, nodes) in &mut routes.real {
            if let Some(crossing) = &mut route.crossing {
                self.follow(crossing, nodes, message);
            }
        }
        routes
    }

    /// A topic exchange in another vhost leads back to the same root, so one round is enough.
    fn follow(&self, crossing: &mut Crossing<'_>, nodes: &[Name], message: &Message<'_>) {
        crossing.is_followed = true;
        for (vhost, destination) in crossing.destinations {
            // A vhost that this reader may not see is not named.
            let Some(place) = self.place(vhost) else {
                crossing.is_followed = false;
                continue;
            };
            if destination.is_queue() {
                if place.router.leads_somewhere(destination) {
                    crossing
                        .queues
                        .push((vhost.clone(), destination.name.clone()));
                }
                continue;
            }
            let onward = Message {
                exchange: &destination.name,
                ..*message
            };
            let mut routes: Vec<Route> = nodes
                .iter()
                .map(|node| place.router.follow(&onward, place.overlay_of(node)))
                .collect();
            for route in &mut routes {
                route.crossing = None;
            }
            let Some(first) = routes.first() else {
                continue;
            };
            if routes
                .iter()
                .any(|route| route.outcome() == Outcome::Unknown || route.queues != first.queues)
                || !first.candidates.is_empty()
            {
                crossing.is_followed = false;
            }
            let everywhere = first
                .queues
                .iter()
                .filter(|queue| routes.iter().all(|own| own.queues.contains(queue)));
            crossing
                .queues
                .extend(everywhere.map(|queue| (vhost.clone(), (*queue).clone())));
        }
        crossing.queues.sort();
        crossing.queues.dedup();
    }
}
