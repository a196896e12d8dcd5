//! Finds bindings that share one entry in a routing table. Removing one of them removes the entry,
//! and the others are then dead.
//!
//! This file calls such bindings *twins*. In an index they have the same key and destination. In a
//! hash ring they have the same destination.

use std::collections::BTreeMap;

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, ExchangeType};

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut findings = check_index(context);
    findings.extend(check_hash_rings(context));
    findings
}

/// Khepri's index before 4.2 has one entry for each key and destination, whatever the arguments.
fn check_index(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let nodes = &context.snapshot.nodes;
    if !nodes.iter().any(|node| node.layout.index_drops_arguments) {
        return Vec::new();
    }
    // An entry is an exchange with a key and a destination, which `link` gives.
    let mut by_entry = BTreeMap::<_, Vec<&Binding>>::new();
    for (source, binding) in context.bindings_of(&[ExchangeType::Direct, ExchangeType::Fanout]) {
        by_entry
            .entry((source, binding.link()))
            .or_default()
            .push(binding);
    }

    let reason = "have the same key, and share one routing entry on Khepri before 4.2";
    let advice = "Upgrade to RabbitMQ 4.2. Until then, if you remove one of these bindings, run \
                  `unrouted repair --apply` at once, so that the others route again.";
    let mut findings = Vec::new();
    for ((source, _), twins) in by_entry {
        if twins.len() > 1 {
            findings.push(describe(context, &twins, reason, advice).at_binding(source, twins[0]));
        }
    }
    findings
}

/// A hash ring has one entry for each destination, whatever the keys.
fn check_hash_rings(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut by_entry = BTreeMap::<_, Vec<&Binding>>::new();
    for (source, binding) in context.bindings_of(&[ExchangeType::ConsistentHash]) {
        by_entry
            .entry((source, &binding.destination))
            .or_default()
            .push(binding);
    }

    let reason = "share one entry in the exchange's hash ring, which is its routing table";
    let advice = "In future, bind each queue only once. If you remove one of these bindings, run \
                  `unrouted repair --apply` at once, so that the others route again.";
    let mut findings = Vec::new();
    for ((source, _), twins) in by_entry {
        if twins.len() > 1 {
            findings.push(describe(context, &twins, reason, advice).at_binding(source, twins[0]));
        }
    }
    findings
}

fn describe(
    context: &LintContext<'_, '_>,
    twins: &[&Binding],
    reason: &str,
    advice: &str,
) -> Finding {
    let message = format!(
        "{} bindings to {} {reason}: if you remove one, what remains is listed but does not \
         route",
        twins.len(),
        twins[0].destination
    );
    context.warning(Rule::TwinBindings, message, advice)
}
