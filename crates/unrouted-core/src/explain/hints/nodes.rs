//! The topology is right, and a node does not follow it.

use super::{Hint, Inquiry, Rank};
use crate::Name;
use crate::explain::Routes;
use crate::phrase::list;

pub(super) fn hints(inquiry: &Inquiry<'_, '_>, routes: &Routes<'_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for (real, overlay, nodes) in routes.departures() {
        let nodes = list(nodes.iter().map(Name::bare));
        let patch = |exchange| overlay.get(exchange);
        // If the declared route misses the intended queue too, a dead binding elsewhere is not the cause.
        let rank = if inquiry.succeeds(inquiry.route) { Rank::Certain } else { Rank::Aside };
        for hop in &inquiry.route.hops {
            let dead = hop
                .matched
                .iter()
                .filter(|binding| patch(hop.exchange).is_some_and(|patch| patch.absent.contains(**binding)));
            for binding in dead.filter(|binding| !real.reaches(&binding.destination)) {
                let culprit = format!(
                    "The binding {binding} of exchange {} matches, but it is dead on {nodes}: listed, and missing from the routing \
                     tables. `unrouted repair` mends it.",
                    hop.exchange
                );
                let distance = (inquiry.intended.as_ref() != Some(&binding.destination)).into();
                hints.push(Hint { distance, ..Hint::new(rank, "dead-binding", culprit, []) });
            }
        }
        for hop in &real.hops {
            for binding in hop
                .matched
                .iter()
                .filter(|binding| patch(hop.exchange).is_some_and(|patch| patch.extra.contains(binding)))
            {
                let culprit =
                    format!("On {nodes}, exchange {} also follows {binding}, which is not listed.", hop.exchange);
                hints.push(Hint { distance: 2, ..Hint::new(rank, "stale-route", culprit, []) });
            }
        }
    }
    hints
}
