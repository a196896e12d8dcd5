//! Hints for a key that nearly matches a binding of a direct or topic exchange.
//!
//! A *hop* is one exchange that the message passes. The *intended* queue is the one that the user
//! says the message is meant for. `key_mismatch.rs` names the mistake and proposes other keys. This
//! file chooses the bindings to compare, and keeps a hint only if a proposed key works.

use super::alignment::Wildcards;
use super::context::HintContext;
use super::hint::Hint;
use super::key_mismatch::{KeyComparison, KeyMismatch, SEPARATORS, with_dots};
use crate::model::name::Name;
use crate::model::spelling::{lowercase, without_blanks};
use crate::model::topology::{Binding, ExchangeType};
use crate::routing::route::Hop;

const MAX_HINTS_PER_EXCHANGE: usize = 3;
/// At most this many bindings of the intended queue are compared with the key.
const MAX_INTENDED_BINDINGS: usize = 200;

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for hop in context.compared_hops() {
        let wildcards = match hop.kind {
            Some(ExchangeType::Topic) => Wildcards::Active,
            Some(ExchangeType::Direct) => Wildcards::Literal,
            _ => continue,
        };
        hints.extend(hints_for_hop(context, hop, wildcards));
    }
    hints
}

fn hints_for_hop(context: &HintContext<'_, '_>, hop: &Hop<'_>, wildcards: Wildcards) -> Vec<Hint> {
    let key = context.message.routing_key;
    let mut mismatches: Vec<(&Binding, KeyMismatch)> = Vec::new();
    for binding in bindings_to_compare(context, hop) {
        let comparison = KeyComparison::new(hop.exchange, binding, key, wildcards);
        if let Some(mismatch) = comparison.diagnose() {
            mismatches.push((binding, mismatch));
        }
    }
    mismatches.sort_by_key(|(_, mismatch)| (mismatch.rank, mismatch.distance));

    let mut hints = Vec::new();
    // Several queues can be bound with one key, and one hint for that key is enough.
    let mut reported_keys = Vec::new();
    for (binding, mismatch) in mismatches {
        if hints.len() == MAX_HINTS_PER_EXCHANGE {
            break;
        }
        if !reported_keys.contains(&&binding.key)
            && let Some(hint) = hint_if_fixable(context, hop.exchange, binding, mismatch)
        {
            reported_keys.push(&binding.key);
            hints.push(hint);
        }
    }
    hints
}

/// The bindings that nearly match the key, and those of the intended queue. The key is also tried
/// in lower case, without white space, and with dots for other separators.
fn bindings_to_compare<'a>(context: &HintContext<'_, 'a>, hop: &Hop<'_>) -> Vec<&'a Binding> {
    let key = context.message.routing_key;
    let tidied_keys = [
        lowercase(key),
        without_blanks(key),
        with_dots(key, SEPARATORS),
    ];
    let mut keys = vec![key];
    for tidied in &tidied_keys {
        if tidied != key {
            keys.push(tidied);
        }
    }
    let mut bindings = context.router.bindings_near(hop.exchange, &keys);
    let to_intended = context
        .bindings_to_intended()
        .iter()
        .filter(|(source, _)| *source == hop.exchange)
        .map(|(_, binding)| *binding);
    bindings.extend(to_intended.take(MAX_INTENDED_BINDINGS));
    bindings.retain(|binding| context.would_help(hop, binding));
    bindings
}

/// A hint with up to two fixes: the first proposed key that works to publish with, and the first
/// that works to bind with. `None` if no proposed key works.
fn hint_if_fixable(
    context: &HintContext<'_, '_>,
    exchange: &Name,
    binding: &Binding,
    mismatch: KeyMismatch,
) -> Option<Hint> {
    let mut keys_to_publish = mismatch.keys_to_publish.iter();
    let by_key = keys_to_publish.find_map(|key| context.try_key(key));
    let by_binding = mismatch.keys_to_bind.iter().find_map(|key| {
        let mut changed = binding.clone();
        changed.key = key.as_slice().into();
        context.try_binding(exchange, &changed)
    });
    let fixes = [by_key, by_binding];
    Hint::new(mismatch.rank, mismatch.cause, mismatch.problem, fixes)
        .with_distance(mismatch.distance)
        .if_fixable()
}
