//! Finds topic exchanges with many transient queues in a Mnesia cluster.
//!
//! When a node restarts, the other nodes delete its transient queues while clients declare them
//! again. That race leaves dead bindings.

use std::collections::{BTreeMap, BTreeSet};

use super::context::LintContext;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::node::MetadataStore;
use crate::model::phrase::count;
use crate::model::rule::Rule;
use crate::model::topology::{Destination, ExchangeType, Vhost};

/// The race needs the other nodes to delete several batches of ten queues. It happened in every
/// trial with 60 queues, and in none with 30.
const FEWEST_QUEUES_AT_RISK: usize = 31;

const ADVICE: &str = "Make the queues durable and not exclusive, or move from Mnesia to Khepri, \
                      the newer metadata store of RabbitMQ 4. Until then, run `unrouted check` \
                      with --dist or --ctl after every restart.";

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let is_cluster = context.snapshot.members.len() > 1 || context.snapshot.nodes.len() > 1;
    if !is_cluster || context.store() != Some(MetadataStore::Mnesia) {
        return Vec::new();
    }
    let mut queues_by_exchange = BTreeMap::<&Name, BTreeSet<&Name>>::new();
    for (source, binding) in context.bindings_of(&[ExchangeType::Topic]) {
        if is_at_risk(context.vhost, &binding.destination) {
            let queues = queues_by_exchange.entry(source).or_default();
            queues.insert(&binding.destination.name);
        }
    }

    let mut findings = Vec::new();
    for (exchange, queues) in queues_by_exchange {
        if queues.len() >= FEWEST_QUEUES_AT_RISK {
            let message = format!(
                "topic exchange {exchange} has {} in a Mnesia cluster, so some of their bindings \
                 are likely to stop working when a node restarts",
                count(queues.len(), "transient queue")
            );
            let finding = context.warning(Rule::TransientQueuesOnTopic, message, ADVICE);
            findings.push(finding.at_exchange(exchange));
        }
    }
    findings
}

fn is_at_risk(vhost: &Vhost, destination: &Destination) -> bool {
    // No client declares a server-named queue again under the same name.
    if !destination.is_queue() || destination.name.starts_with(b"amq.gen") {
        return false;
    }
    let Some(queue) = vhost.queues.get(&destination.name) else {
        return false;
    };
    queue.durable == Some(false) || queue.exclusive == Some(true)
}
