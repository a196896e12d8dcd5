//! Finds durable queues that are bound to a transient exchange.
//!
//! Such a queue survives a restart, and its binding does not. On Khepri both survive.

use std::collections::BTreeSet;

use super::context::LintContext;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::node::MetadataStore;
use crate::model::phrase::{agree, named};
use crate::model::rule::Rule;
use crate::model::topology::{Queue, Vhost};

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    if context.store() == Some(MetadataStore::Khepri) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for (name, exchange) in &context.vhost.exchanges {
        if exchange.durable != Some(false) {
            continue;
        }
        let queues = durable_queues_of(context.vhost, name);
        if !queues.is_empty() {
            findings.push(describe(context, name, &queues));
        }
    }
    findings
}

/// The queues that are bound to the exchange and survive a restart, sorted.
fn durable_queues_of<'a>(vhost: &'a Vhost, exchange: &Name) -> Vec<&'a Name> {
    let survives = |queue: &Queue| queue.durable == Some(true) && queue.exclusive != Some(true);
    let mut queues = BTreeSet::new();
    for binding in vhost.bindings_from(exchange) {
        let name = &binding.destination.name;
        if binding.destination.is_queue() && vhost.queues.get(name).is_some_and(survives) {
            queues.insert(name);
        }
    }
    queues.into_iter().collect()
}

fn describe(context: &LintContext<'_, '_>, exchange: &Name, queues: &[&Name]) -> Finding {
    let is_store_unknown = context.store().is_none();
    // From 4.2 on a new cluster uses Khepri, so only an upgraded one can have Mnesia.
    let is_likely_khepri = is_store_unknown && context.series() >= Some((4, 2));
    let severity = if is_likely_khepri {
        Severity::Info
    } else {
        Severity::Warning
    };

    let mut message = format!(
        "exchange {exchange} is not durable, so the durable {} will lose {} to it in a restart of \
         the whole cluster",
        named("queue", queues),
        agree(queues.len(), "its bindings", "their bindings")
    );
    if is_store_unknown {
        message += ", unless the broker runs on Khepri, the newer metadata store (feature flag \
                    khepri_db)";
    }
    let advice = "Declare the exchange as durable. An existing exchange cannot be changed, so \
                  stop its publishers, delete it, and declare it and its bindings again.";
    context
        .finding(Rule::TransientExchange, severity, message, advice)
        .at_exchange(exchange)
        .at_queues(queues)
}
