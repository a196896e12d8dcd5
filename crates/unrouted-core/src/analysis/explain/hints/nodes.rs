//! Hints for nodes whose routing tables do not agree with the declared bindings.
//!
//! `context.route` follows the declared bindings, and a `NodeRoute` follows the tables of one group
//! of nodes. Its *overlay* has a *patch* for each exchange that differs there. A binding is *dead*
//! if it is declared but does not route, and *stale* if it routes but is not declared. The *shared
//! root* is a fault in the v4 topic tables of RabbitMQ 4.3: every topic exchange sends the empty
//! key to the empty-key topic bindings of every vhost.

use super::cause::HintCause;
use super::context::{HintContext, HintGoal};
use super::hint::{Hint, HintRank};
use crate::analysis::explain::routes::{ClusterRoutes, NodeRoute};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::Binding;
use crate::routing::route::{Outcome, Patch};

// Among hints of one rank, a smaller distance comes first.
const DEAD_TO_INTENDED_DISTANCE: u32 = 0;
const DEAD_TO_OTHER_DISTANCE: u32 = 1;
const STALE_DISTANCE: u32 = 2;

pub(super) fn hints(context: &HintContext<'_, '_>, routes: &ClusterRoutes<'_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    // A departure is a route on some nodes that ends elsewhere than the declared route.
    for node_route in routes.departures() {
        hints.extend(dead_bindings(context, node_route));
        if let Some(hint) = shared_empty_key(context, node_route) {
            hints.push(hint);
        }
        hints.extend(stale_routes(context, node_route));
    }
    hints
}

/// The rank of a hint about a fault in the routing tables. If the declared bindings miss too, that
/// fault is not the cause.
fn rank(context: &HintContext<'_, '_>) -> HintRank {
    // Unless the goal is a queue in this vhost, a route to any queue may be right: the message can
    // go on from there, by an expiry or a link.
    let may_go_on = context.goal != HintGoal::Queue && context.route.outcome() == Outcome::Routed;
    if context.succeeds(context.route) || may_go_on {
        HintRank::Certain
    } else {
        HintRank::Unlikely
    }
}

fn node_names(node_route: &NodeRoute<'_>) -> String {
    list(node_route.nodes.iter().map(Name::bare))
}

/// A hint for each matching binding that is dead on these nodes, unless the message still gets to
/// its destination there by a second path.
fn dead_bindings(context: &HintContext<'_, '_>, node_route: &NodeRoute<'_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for hop in &context.route.hops {
        for binding in &hop.matched {
            let destination = &binding.destination;
            if !node_route.overlay.lacks(hop.exchange, binding)
                || node_route.route.reaches(destination)
            {
                continue;
            }
            let message = format!(
                "The binding {binding} of exchange {} matches, but it is dead on {}, so the \
                 message does not reach {destination} there. A dead binding is listed, but is \
                 missing from the routing table. Run `unrouted repair` for a plan to fix it.",
                hop.exchange,
                node_names(node_route)
            );
            let is_intended = context.intended_here.as_ref() == Some(destination);
            let distance = if is_intended {
                DEAD_TO_INTENDED_DISTANCE
            } else {
                DEAD_TO_OTHER_DISTANCE
            };
            let hint = Hint::of(HintCause::DeadBinding, message);
            hints.push(hint.with_rank(rank(context)).with_distance(distance));
        }
    }
    hints
}

/// A hint for each stale binding that matches on these nodes. Those that come from the shared root
/// are left to `shared_empty_key`.
fn stale_routes(context: &HintContext<'_, '_>, node_route: &NodeRoute<'_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for hop in &node_route.route.hops {
        let Some(patch) = node_route.overlay.get(hop.exchange) else {
            continue;
        };
        for binding in &hop.matched {
            if !patch.extra.contains(binding) || is_from_shared_root(patch, binding) {
                continue;
            }
            let message = format!(
                "On {}, exchange {} also routes the message by the binding {binding}, which is \
                 not listed. That is a stale route. If its destination should get such messages, \
                 declare the binding with `unrouted bind`. If not, run `unrouted repair` for a \
                 plan that removes the route.",
                node_names(node_route),
                hop.exchange
            );
            let hint = Hint::of(HintCause::StaleRoute, message);
            hints.push(hint.with_rank(rank(context)).with_distance(STALE_DISTANCE));
        }
    }
    hints
}

/// Whether an exchange has this binding only because the v4 topic tables share one root.
fn is_from_shared_root(patch: &Patch, binding: &Binding) -> bool {
    binding.key.is_empty() && patch.shared.contains(&binding.destination)
}

fn shared_empty_key(context: &HintContext<'_, '_>, node_route: &NodeRoute<'_>) -> Option<Hint> {
    let destinations = shared_destinations(node_route);
    if destinations.is_empty() {
        return None;
    }
    let mut message = format!(
        "On {} the empty key also goes to {}. Because of a bug in RabbitMQ 4.3, every topic \
         exchange uses every topic binding with the empty key, in all vhosts.",
        node_names(node_route),
        list(destinations)
    );
    if let Some(alternate) = skipped_alternate(context, node_route) {
        message +=
            &format!(" That match keeps the message from the alternate exchange {alternate}.");
    }
    message += " Enable the feature flag topic_binding_projection_v5, which needs RabbitMQ 4.3.1 \
                or later.";
    Some(Hint::of(HintCause::SharedEmptyKey, message))
}

/// Where the shared root sends the message, in words: first in this vhost, then in others.
fn shared_destinations(node_route: &NodeRoute<'_>) -> Vec<String> {
    let mut destinations = Vec::new();
    for hop in &node_route.route.hops {
        let Some(patch) = node_route.overlay.get(hop.exchange) else {
            continue;
        };
        for binding in &hop.matched {
            if is_from_shared_root(patch, binding) {
                destinations.push(binding.destination.to_string());
            }
        }
    }
    destinations.sort();
    destinations.dedup();
    // A crossing is the part of the route that the shared root sends into other vhosts.
    if let Some(crossing) = &node_route.route.crossing {
        for foreign in &crossing.queues {
            destinations.push(format!(
                "queue {} in vhost {}",
                foreign.queue, foreign.vhost
            ));
        }
        // The crossing was not followed to its end, or ends in no queue that could be named.
        if !crossing.is_followed || crossing.queues.is_empty() {
            destinations.push("a destination in another vhost".into());
        }
    }
    destinations
}

/// An alternate exchange that the declared route uses and the route on these nodes does not.
fn skipped_alternate<'c>(
    context: &HintContext<'c, '_>,
    node_route: &NodeRoute<'_>,
) -> Option<&'c Name> {
    context.route.hops.iter().find_map(|declared| {
        let (alternate, _) = declared.alternate?;
        let mut hops_on_nodes = node_route.route.hops.iter();
        let at_same_exchange = hops_on_nodes.find(|hop| hop.exchange == declared.exchange)?;
        match at_same_exchange.alternate {
            Some(_) => None,
            None => Some(alternate),
        }
    })
}
