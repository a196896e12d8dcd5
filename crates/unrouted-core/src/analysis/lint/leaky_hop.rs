//! Finds hops after which messages reach no queue. A hop is a binding to another exchange.
//!
//! A hop is *impassable* if that is so for all of its keys, and *leaky* if for some.
//!
//! A *network* is the exchanges and bindings of a vhost, as declared or as one node routes them. A
//! *slice* is the part of a network that decides whether a message gets to a queue.

use super::context::LintContext;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, KeySearch, Keys, Network, Query};

const BOTH_RULES: &[Rule] = &[Rule::ImpassableHop, Rule::LeakyHop];

// These rules are only advice, so they stop at limits that keep a check fast.
const MAX_BINDINGS_EXAMINED: usize = 2_000_000;
const MAX_UNDECIDED_HOPS: usize = 3;

enum HopResult {
    Fine,
    Impassable,
    /// This key passes the hop and reaches no queue.
    Leaky(Name),
    /// The search for keys was too expensive to decide these rules.
    Undecided(&'static [Rule]),
}

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let router = context.router;
    let network = Network::declared(router);
    let mut findings = Vec::new();
    let mut bindings_examined = 0;
    let mut undecided_hops = 0;
    for (source, hop) in context.vhost.all_bindings() {
        if hop.destination.is_queue() {
            continue;
        }
        let target = &hop.destination.name;
        let downstream = network.downstream([target.clone()]);
        // Estimate the work of a search: each exchange behind the hop, and each of its bindings.
        for exchange in &downstream {
            bindings_examined += 1 + context.vhost.bindings_from(exchange).len();
        }
        if bindings_examined > MAX_BINDINGS_EXAMINED || undecided_hops >= MAX_UNDECIDED_HOPS {
            context.mark_unfinished(BOTH_RULES);
            break;
        }

        // The search tries only messages without headers, so it cannot judge a headers exchange.
        let depends_on_headers = downstream
            .iter()
            .any(|exchange| router.kind(exchange) == Some(ExchangeType::Headers));
        let is_reported_by_another_rule =
            !router.may_have_exchange(target) || context.is_dead_end(target);
        if router.kind(source).is_none() || depends_on_headers || is_reported_by_another_rule {
            continue;
        }
        // A link may take the keys that seem to be lost.
        if context.before_unseen_queues.contains(source) {
            continue;
        }
        let finding = match examine(network, source, hop) {
            HopResult::Fine => continue,
            HopResult::Impassable => describe_impassable(context, hop),
            HopResult::Leaky(key) => describe_leak(context, source, hop, key),
            HopResult::Undecided(rules) => {
                undecided_hops += 1;
                context.mark_unfinished(rules);
                continue;
            }
        };
        findings.push(finding.at_binding(source, hop));
    }
    findings
}

/// A hop is impassable if none of its keys gets from its destination to a queue. It is leaky if one
/// of its keys gets from `source` to no queue, by any way. `Goal::AnyQueueBut(&[])` below means any
/// queue at all.
fn examine(network: Network<'_, '_>, source: &Name, hop: &Binding) -> HopResult {
    let kind = network.router.kind(source);
    let no_headers = Table::default();
    let mut query = Query::new(Keys::of(kind, hop), &no_headers);

    let from_target = query.slice(network, &hop.destination.name, Goal::AnyQueueBut(&[]));
    match query.reaching(&from_target) {
        KeySearch::Nothing => return HopResult::Impassable,
        KeySearch::Undecided(_) => return HopResult::Undecided(BOTH_RULES),
        KeySearch::Found(_) => {}
    }

    // Only a topic or direct binding chooses keys. Any other passes every key, so it is normal that
    // the next exchange takes only some.
    let routes_by_key = matches!(kind, Some(ExchangeType::Topic | ExchangeType::Direct));
    if !routes_by_key {
        return HopResult::Fine;
    }
    // A key is not lost if another binding of the source takes it to a queue.
    let from_source = query.slice(network, source, Goal::AnyQueueBut(&[]));
    match query.missing(&from_source) {
        KeySearch::Nothing => HopResult::Fine,
        KeySearch::Found(key) => HopResult::Leaky(key),
        KeySearch::Undecided(_) => HopResult::Undecided(&[Rule::LeakyHop]),
    }
}

fn describe_impassable(context: &LintContext<'_, '_>, hop: &Binding) -> Finding {
    let target = &hop.destination;
    let message = format!(
        "no message reaches a queue through binding {hop}: for the keys that it matches, {target} \
         has no route to a queue"
    );
    let advice = format!(
        "Bind a queue to {target} with a key that this binding also matches, or change this \
         binding's key. A message keeps its key from one exchange to the next."
    );
    context.warning(Rule::ImpassableHop, message, advice)
}

fn describe_leak(
    context: &LintContext<'_, '_>,
    source: &Name,
    hop: &Binding,
    key: Name,
) -> Finding {
    let message =
        format!("messages with keys such as {key} match binding {hop}, and then reach no queue");
    let advice = format!(
        "To keep these messages, bind a queue for them to exchange {}, or give it an alternate \
         exchange that leads to a queue. An alternate exchange of {source} does not get them, \
         because they matched a binding there.",
        hop.destination.name
    );
    Finding {
        witness_key: Some(key),
        ..context.finding(Rule::LeakyHop, Severity::Info, message, advice)
    }
}
