//! Hints that say where the route ends. They remain when no smaller mistake is found.
//!
//! A *hop* is one exchange that the message passes. The *intended* queue is the one that the user
//! says the message is meant for. `route_end.rs` describes one such hop.

use super::cause::HintCause;
use super::context::HintContext;
use super::hint::{Hint, HintRank};
use super::reserved::is_super_stream;
use super::route_end::RouteEnd;
use crate::model::name::Name;
use crate::model::phrase::{agree, named};
use crate::model::topology::Binding;
use crate::routing::route::{Hop, Outcome};

const MAX_ROUTE_ENDS: usize = 2;

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let hops: Vec<&Hop> = context.compared_hops().collect();
    let mut hints = Vec::new();
    let ends = route_ends(context, &hops);
    for hop in &ends {
        // A super stream on the way is skipped, because `super_streams.rs` has a hint for it.
        let is_on_the_way =
            context.intended_here.is_none() || context.leads_without_wait(hop.exchange);
        if !is_on_the_way || !is_super_stream(context.router, hop.exchange) {
            hints.push(RouteEnd::new(context, hop).hint());
        }
    }
    for hop in &hops {
        for binding in &hop.matched {
            if !context.router.leads_somewhere(&binding.destination) {
                hints.push(dangling_binding(context, hop.exchange, binding));
            }
        }
    }
    // Every hop has a match and no destination is missing, yet no queue is reached. So the matching
    // bindings lead only to exchanges.
    let is_unroutable = context.route.outcome() == Outcome::Unroutable;
    if is_unroutable && hints.is_empty() && ends.is_empty() && !hops.is_empty() {
        hints.push(exchange_cycle(&hops));
    }
    hints
}

/// The hops at which the message should have gone on.
///
/// Without an intended queue, these are the first hops at which nothing matched. With one, it is
/// the last hop from which some key could reach that queue, or else the first hop.
fn route_ends<'h>(context: &HintContext<'_, '_>, hops: &[&'h Hop<'h>]) -> Vec<&'h Hop<'h>> {
    if context.intended_here.is_none() {
        let without_match = hops.iter().filter(|hop| hop.matched.is_empty());
        return without_match.take(MAX_ROUTE_ENDS).copied().collect();
    }
    let last_on_the_way = hops
        .iter()
        .rfind(|hop| context.leads_to_intended(hop.exchange));
    match last_on_the_way.or(hops.first()) {
        Some(hop) => vec![hop],
        None => Vec::new(),
    }
}

fn dangling_binding(context: &HintContext<'_, '_>, exchange: &Name, binding: &Binding) -> Hint {
    let message = format!(
        "The binding {binding} of exchange {exchange} matches, but there is no {}, so the message \
         goes no further that way. Declare the missing {}, or bind to one that exists.",
        binding.destination,
        binding.destination.kind.as_str()
    );
    // This certainly explains why no queue is reached, but hardly why a named queue is not.
    let rank = match context.intended_here {
        None => HintRank::Certain,
        Some(_) => HintRank::Unlikely,
    };
    Hint::of(HintCause::DanglingBinding, message).with_rank(rank)
}

fn exchange_cycle(hops: &[&Hop<'_>]) -> Hint {
    let message = format!(
        "The message passes {} and reaches no queue, because the bindings that match lead only to \
         exchanges. Bind a queue to {}.",
        named("exchange", hops.iter().map(|hop| hop.exchange)),
        agree(hops.len(), "that exchange", "one of these exchanges")
    );
    Hint::of(HintCause::ExchangeCycle, message).with_rank(HintRank::EndOfRoute)
}
