//! What a change leads to: its effects on queues, and the words of its summary.

use super::remainder::{Remainder, Unbound};
use super::{Change, Plan};
use crate::analysis::audit::Audit;
use crate::analysis::diff::Effects;
use crate::model::phrase::{count, list};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType, Vhost};
use crate::routing::keyset::Network;
use crate::routing::route::{Overlay, Router};

/// By the declared bindings, and on each node that departs from them: a dead binding covers for no other.
pub(super) fn effects(before: &Audit<'_>, after: &Vhost) -> Effects {
    let router = Router::of(before.snapshot, before.name, before.vhost);
    let after = Router::of(before.snapshot, before.name, after);
    let mut effects = Effects::between(before.name, [&router, &after].map(Network::declared));
    for overlay in distinct_overlays(before)
        .iter()
        .filter(|overlay| !overlay.is_empty())
    {
        effects.add(
            before.name,
            [&router, &after].map(|router| Network { router, overlay }),
        );
    }
    effects
}

/// Without routing tables, the declared bindings stand for every node.
fn distinct_overlays(audit: &Audit<'_>) -> Vec<Overlay> {
    let mut distinct = Vec::new();
    for overlay in &audit.overlays {
        if !distinct.contains(overlay) {
            distinct.push(overlay.clone());
        }
    }
    if distinct.is_empty() {
        distinct.push(Overlay::default());
    }
    distinct
}

impl Plan {
    /// `None` unless the change is an unbind.
    pub(super) fn remainder(&self, audit: &Audit<'_>, after: &Vhost) -> Option<Remainder> {
        let Change::Unbind { source, binding } = &self.change else {
            return None;
        };
        if self.also_deleted.contains(source) {
            return Some(Remainder::Nothing);
        }
        let overlays = distinct_overlays(audit);
        let unbound = Unbound {
            snapshot: audit.snapshot,
            name: audit.name,
            vhost: after,
            overlays: &overlays,
        };
        Some(unbound.remainder(source, binding))
    }

    /// `before` routes the vhost as it was before the change.
    pub(super) fn summarise(
        &self,
        snapshot: &Snapshot,
        before: &Router<'_>,
        remainder: Option<Remainder>,
    ) -> String {
        let consequence = match &self.change {
            Change::Bind { source, binding } => now_routed(before.kind(source), binding),
            Change::Unbind { source, binding } => {
                let remainder = remainder.unwrap_or(Remainder::Nothing);
                let mut words = after_unbind(before.kind(source), binding, &remainder);
                let rests_on_others =
                    !matches!(remainder, Remainder::Nothing | Remainder::Undecided(_));
                if rests_on_others && snapshot.nodes.is_empty() {
                    words += ". That is by the listing: if one of those bindings is dead, only --dist or --ctl shows it";
                }
                words
            }
            Change::DeleteExchange { name, .. } => {
                let mut destinations: Vec<&Destination> = before
                    .vhost
                    .bindings_from(name)
                    .iter()
                    .map(|binding| &binding.destination)
                    .collect();
                destinations.sort();
                destinations.dedup();
                let mut words = format!("a publish to {name} now closes the channel");
                if !destinations.is_empty() {
                    words += &format!(
                        ", and its messages are no longer routed to {}",
                        list(destinations)
                    );
                }
                words
            }
        };
        let cascade = match self.also_deleted.as_slice() {
            [] => String::new(),
            [one] => format!(
                "the auto-delete exchange {one} goes too, so a publish to it closes the channel; "
            ),
            several => format!(
                "{} go too ({}), so a publish to them closes the channel; ",
                count(several.len(), "auto-delete exchange"),
                list(several)
            ),
        };
        format!("{cascade}{consequence}")
    }
}

/// All that the broker's consent proves, when nothing could be read.
pub(super) fn unread(change: &Change) -> String {
    match change {
        Change::Bind { binding, .. } => now_routed(None, binding),
        Change::Unbind { binding, .. } => format!(
            "the binding is gone, if there was one with exactly these arguments. Not read: whether its messages still \
             reach {} another way, and whether auto-delete exchanges went with it",
            binding.destination
        ),
        Change::DeleteExchange { name, .. } => format!(
            "a publish to {name} now closes the channel. Not read: whether auto-delete exchanges that were bound to \
             it went too"
        ),
    }
}

fn now_routed(kind: Option<ExchangeType>, binding: &Binding) -> String {
    format!(
        "{} are now routed to {}",
        messages(kind, binding),
        binding.destination
    )
}

fn after_unbind(kind: Option<ExchangeType>, binding: &Binding, remainder: &Remainder) -> String {
    let messages = messages(kind, binding);
    let destination = &binding.destination;
    match remainder {
        Remainder::Nothing => format!("{messages} are no longer routed to {destination}"),
        Remainder::Everything => {
            format!("{messages} are still routed to {destination}, through other bindings")
        }
        Remainder::Keys(key) => {
            format!(
                "of {messages}, only some are still routed to {destination}, such as those with key {key}"
            )
        }
        Remainder::ByHeaders => {
            format!(
                "{messages} now reach {destination} only if their headers match another binding that leads there"
            )
        }
        Remainder::Undecided(why) => {
            format!("it is not known whether {messages} still reach {destination}: {why}")
        }
    }
}

fn messages(kind: Option<ExchangeType>, binding: &Binding) -> String {
    match kind {
        Some(ExchangeType::Fanout | ExchangeType::RecentHistory) => "its messages".into(),
        Some(ExchangeType::Headers) => {
            format!("messages matching the headers {}", binding.arguments)
        }
        Some(ExchangeType::ConsistentHash | ExchangeType::ModulusHash | ExchangeType::Random) => {
            "some of its messages".into()
        }
        _ => format!("messages matching {}", binding.key),
    }
}
