//! What a change leads to, in words.
//!
//! The *remainder* of an unbind is the messages that still reach the destination by another way.

use std::collections::BTreeSet;

use super::remainder::Remainder;
use super::{Change, Plan};
use crate::model::name::Name;
use crate::model::phrase::{agree, list, named};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::routing::route::Router;

/// The consequence of a planned change. `before` routes the vhost as it was before the change, and
/// `remainder` matters only for an unbind.
pub(super) fn consequence(
    plan: &Plan,
    snapshot: &Snapshot,
    before: &Router<'_>,
    remainder: &Remainder,
) -> String {
    let main_consequence = match &plan.change {
        Change::Bind { source, binding } => after_bind(before.kind(source), binding),
        Change::Unbind { source, binding } => {
            let mut text = after_unbind(before.kind(source), binding, remainder);
            if remainder.relies_on_other_bindings() && snapshot.nodes.is_empty() {
                text += ". This assumes that the other bindings work: only node access can show \
                         whether one of them is dead. To check them, run `unrouted check` with \
                         --dist or --ctl";
            }
            text
        }
        Change::DeleteExchange { name, .. } => after_deletion(before, name),
    };
    let also_deleted = &plan.also_deleted;
    if also_deleted.is_empty() {
        return main_consequence;
    }
    format!(
        "{} {} deleted too, so a publish to {} closes the channel; {main_consequence}",
        named("the auto-delete exchange", also_deleted),
        agree(also_deleted.len(), "is", "are"),
        agree(also_deleted.len(), "it", "them")
    )
}

/// All that the broker's "ok" proves, when the topology could not be read.
pub(super) fn without_snapshot(change: &Change) -> String {
    match change {
        Change::Bind { binding, .. } => after_bind(None, binding),
        Change::Unbind { binding, .. } => format!(
            "the binding is removed, if there was one with exactly these arguments. It is not \
             known whether its messages still reach {} another way, or whether the broker also \
             deleted auto-delete exchanges. To find out, look at the exchanges and their \
             bindings in the management UI",
            binding.destination
        ),
        Change::DeleteExchange { name, .. } => format!(
            "a publish to {name} now closes the channel. It is not known whether the broker also \
             deleted auto-delete exchanges that were bound to it. To find out, look at the \
             exchanges in the management UI"
        ),
    }
}

/// A clause for each way in which something depends on an exchange without a binding to it.
pub(super) fn indirect_uses(router: &Router<'_>, exchange: &Name) -> Vec<String> {
    let has_it_as_alternate = |other: &&Name| {
        let alternate = router.alternate(other).name();
        alternate.is_some_and(|(name, _origin)| name == exchange)
    };
    let dead_letters_to_it = |queue: &&Name| {
        let target = router.dead_letter_target(queue);
        target.is_some_and(|target| target.exchange == exchange)
    };
    let exchanges = list(router.vhost.exchanges.keys().filter(has_it_as_alternate));
    let queues = list(router.vhost.queues.keys().filter(dead_letters_to_it));

    let mut uses = Vec::new();
    if !exchanges.is_empty() {
        uses.push(format!("it is the alternate exchange of {exchanges}"));
    }
    if !queues.is_empty() {
        uses.push(format!("it is the dead-letter exchange of {queues}"));
    }
    uses
}

fn after_bind(kind: Option<ExchangeType>, binding: &Binding) -> String {
    let messages = messages_of(kind, binding);
    format!("{messages} are now routed to {}", binding.destination)
}

fn after_unbind(kind: Option<ExchangeType>, binding: &Binding, remainder: &Remainder) -> String {
    let messages = messages_of(kind, binding);
    let destination = &binding.destination;
    match remainder {
        Remainder::Nothing => format!("{messages} are no longer routed to {destination}"),
        Remainder::Everything => {
            format!("{messages} are still routed to {destination}, through other bindings")
        }
        Remainder::SomeKeys { example } => format!(
            "of {messages}, only some are still routed to {destination}, such as those with key \
             {example}"
        ),
        Remainder::ByHeaders => format!(
            "{messages} now reach {destination} only if their headers match another binding that \
             leads there"
        ),
        Remainder::Undecided(why) => {
            format!("it is not known whether {messages} still reach {destination}: {why}")
        }
    }
}

fn after_deletion(before: &Router<'_>, exchange: &Name) -> String {
    let bindings = before.vhost.bindings_from(exchange).iter();
    let destinations: BTreeSet<&Destination> =
        bindings.map(|binding| &binding.destination).collect();
    let mut text = format!("a publish to {exchange} now closes the channel");
    if !destinations.is_empty() {
        text += &format!(
            ", and its messages are no longer routed to {}",
            list(destinations)
        );
    }
    text
}

/// The messages that a binding takes from an exchange of this type.
fn messages_of(kind: Option<ExchangeType>, binding: &Binding) -> String {
    match kind {
        Some(ExchangeType::Fanout | ExchangeType::RecentHistory) => {
            "the exchange's messages".into()
        }
        Some(ExchangeType::Headers) => {
            format!("messages matching the headers {}", binding.arguments)
        }
        Some(ExchangeType::ConsistentHash | ExchangeType::ModulusHash | ExchangeType::Random) => {
            "some of the exchange's messages".into()
        }
        // Direct and topic exchanges match by key. Any other type, or an unknown one, is described
        // in the same way.
        _ => format!("messages matching {}", binding.key),
    }
}
