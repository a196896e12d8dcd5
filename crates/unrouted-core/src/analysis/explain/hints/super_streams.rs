//! The hint for a message that misses a super stream's partitions.
//!
//! A super stream is a direct exchange with a stream for each *partition*. The client hashes, and
//! the exchange does not. So this hint has no fix: any one key would fill only one partition.

use super::cause::HintCause;
use super::context::HintContext;
use super::hint::{Hint, HintRank, MAX_DISTANCE};
use super::reserved::is_super_stream;
use crate::model::name::Name;
use crate::model::phrase::{count, named};

const WHO_PICKS: &str = "The exchange does not hash: the client picks the partition, and publishes \
                         with its key. Use a stream client's super stream producer, or hash in the \
                         publisher. One fixed key would send all messages to one partition.";

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let key = context.key();
    let mut hints = Vec::new();
    if context.message.exchange.is_empty() && is_super_stream(context.router, &key) {
        let problem = format!("The key {key} names a super stream, which is not a queue.");
        hints.push(hint(context, &key, &problem));
    }
    for hop in context.compared_hops() {
        let is_on_the_way =
            context.intended_here.is_none() || context.leads_without_wait(hop.exchange);
        if !is_on_the_way || !is_super_stream(context.router, hop.exchange) {
            continue;
        }
        let problem = match hop.matched.first() {
            None => format!("Key {key} is not the key of a partition."),
            // The key picks a partition, and the user names no other one.
            Some(_) if context.intended_here.is_none() => continue,
            Some(binding) => format!(
                "Key {key} sends the message to the partition {}.",
                binding.destination.name
            ),
        };
        hints.push(hint(context, hop.exchange, &problem));
    }
    hints
}

fn hint(context: &HintContext<'_, '_>, exchange: &Name, problem: &str) -> Hint {
    let bindings = context.router.vhost.bindings_from(exchange);
    let message = if bindings.is_empty() {
        format!(
            "Exchange {exchange} is a super stream, but no partition is bound to it. Bind each of \
             its streams again, with its key and the argument \"x-stream-partition-order\"."
        )
    } else {
        format!(
            "{problem} Exchange {exchange} is a super stream of {}, with the {}. {WHO_PICKS}",
            count(bindings.len(), "partition"),
            named("key", bindings.iter().map(|binding| &binding.key))
        )
    };
    // A typing mistake in the name of a partition comes first.
    Hint::of(HintCause::SuperStream, message)
        .with_rank(HintRank::SmallMistake)
        .with_distance(MAX_DISTANCE)
}
