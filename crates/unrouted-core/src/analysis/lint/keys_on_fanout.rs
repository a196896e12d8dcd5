//! Finds fanout exchanges whose bindings have different keys, as if the keys chose a queue.

use std::collections::{BTreeMap, BTreeSet};

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::model::rule::Rule;
use crate::model::topology::{Binding, Destination, ExchangeType};

const ADVICE: &str = "If the keys should choose the queue, bind the queues to a direct or topic \
                      exchange, and publish to that. If every queue should get every message, \
                      nothing needs to change.";

type KeysByDestination<'a> = BTreeMap<&'a Destination, BTreeSet<&'a Name>>;

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut by_exchange = BTreeMap::<&Name, KeysByDestination<'_>>::new();
    for (source, binding) in context.bindings_of(&[ExchangeType::Fanout]) {
        if has_chosen_key(binding) {
            let keys = by_exchange.entry(source).or_default();
            keys.entry(&binding.destination)
                .or_default()
                .insert(&binding.key);
        }
    }
    let mut findings = Vec::new();
    for (exchange, by_destination) in by_exchange {
        let different: BTreeSet<_> = by_destination.values().collect();
        if different.len() > 1 {
            let keys: BTreeSet<&Name> = different.into_iter().flatten().copied().collect();
            let message = format!(
                "the bindings of exchange {exchange} have the different {}, but a fanout \
                 exchange ignores keys and gives every queue every message",
                named("key", keys)
            );
            let finding = context.warning(Rule::KeysOnFanout, message, ADVICE);
            findings.push(finding.at_exchange(exchange));
        }
    }
    findings
}

/// Client libraries fill in these keys when the application gives none.
fn has_chosen_key(binding: &Binding) -> bool {
    let key = &binding.key;
    !key.is_empty()
        && key != "#"
        && *key != binding.destination.name
        && !binding.destination.has_generated_name()
}
