//! The topology is right, and a node does not follow it.

use super::{Hint, Inquiry, Rank};
use crate::analysis::explain::Routes;
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::Binding;
use crate::routing::route::{Overlay, Patch, Route};

pub(super) fn hints(inquiry: &Inquiry<'_, '_>, routes: &Routes<'_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for (real, overlay, nodes) in routes.departures() {
        let nodes = list(nodes.iter().map(Name::bare));
        let patch = |exchange| overlay.get(exchange);
        // If the declared route misses the intended queue too, a dead binding elsewhere is not the cause.
        let rank = if inquiry.succeeds(inquiry.route) {
            Rank::Certain
        } else {
            Rank::Aside
        };
        for hop in &inquiry.route.hops {
            let dead = hop.matched.iter().filter(|binding| {
                patch(hop.exchange).is_some_and(|patch| patch.absent.contains(**binding))
            });
            for binding in dead.filter(|binding| !real.reaches(&binding.destination)) {
                let culprit = format!(
                    "The binding {binding} of exchange {} matches, but it is dead on {nodes}: listed, and missing from the routing \
                     tables. `unrouted repair` mends it.",
                    hop.exchange
                );
                let distance = (inquiry.intended.as_ref() != Some(&binding.destination)).into();
                hints.push(Hint {
                    distance,
                    ..Hint::new(rank, "dead-binding", culprit, [])
                });
            }
        }
        hints.extend(shared_root(real, overlay, &nodes, inquiry));
        for hop in &real.hops {
            for binding in hop.matched.iter().filter(|binding| {
                patch(hop.exchange).is_some_and(|patch| {
                    patch.extra.contains(binding) && !is_shared(patch, binding)
                })
            }) {
                let culprit = format!(
                    "On {nodes}, exchange {} also follows {binding}, which is not listed.",
                    hop.exchange
                );
                hints.push(Hint {
                    distance: 2,
                    ..Hint::new(rank, "stale-route", culprit, [])
                });
            }
        }
    }
    hints
}

fn is_shared(patch: &Patch, binding: &Binding) -> bool {
    binding.key.is_empty() && patch.shared.contains(&binding.destination)
}

fn shared_root(
    real: &Route<'_>,
    overlay: &Overlay,
    nodes: &str,
    inquiry: &Inquiry<'_, '_>,
) -> Option<Hint> {
    let mut places = Vec::new();
    for hop in &real.hops {
        let Some(patch) = overlay.get(hop.exchange) else {
            continue;
        };
        let shared = hop
            .matched
            .iter()
            .filter(|binding| is_shared(patch, binding));
        places.extend(shared.map(|binding| binding.destination.to_string()));
    }
    places.sort();
    places.dedup();
    if let Some(crossing) = &real.crossing {
        places.extend(
            crossing
                .queues
                .iter()
                .map(|(vhost, queue)| format!("queue {queue} in vhost {vhost}")),
        );
        if !crossing.is_followed || crossing.queues.is_empty() {
            places.push("a destination in another vhost".into());
        }
    }
    if places.is_empty() {
        return None;
    }
    let mut culprit = format!(
        "On {nodes} the empty key also goes to {}. The v4 topic tables give every empty-key binding to all topic \
         exchanges, in all vhosts.",
        list(places)
    );
    let is_skipped = |exchange| {
        real.hops
            .iter()
            .any(|hop| hop.exchange == exchange && hop.alternate.is_none())
    };
    let skipped = inquiry
        .route
        .hops
        .iter()
        .filter(|hop| is_skipped(hop.exchange))
        .find_map(|hop| hop.alternate);
    if let Some((alternate, _)) = skipped {
        culprit +=
            &format!(" That match keeps the message from the alternate exchange {alternate}.");
    }
    culprit += " Enable the feature flag topic_binding_projection_v5, which came with 4.3.1.";
    Some(Hint::new(Rank::Certain, "shared-empty-key", culprit, []))
}
