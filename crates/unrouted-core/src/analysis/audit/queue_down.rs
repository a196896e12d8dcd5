//! Finds bindings whose queue cannot take messages.
//!
//! No table is damaged, so such a binding works again when the queue is back.

use std::collections::BTreeSet;

use super::{Audit, witness};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::node::Role;
use crate::model::phrase::{agree, named};
use crate::model::rule::Rule;
use crate::model::topology::{Binding, Outage, Queue};

const COST_IF_LISTED: &str = "Messages for this queue are nacked or never confirmed. A publisher \
                              that does not use confirms loses them.";
const COST_IF_UNLISTED: &str = "The broker has hidden the binding until the queue is back. Its \
                                messages are unroutable unless another binding matches them, and \
                                are still confirmed.";

pub(super) fn findings(audit: &Audit<'_>) -> Vec<Finding> {
    let queues = &audit.vhost.queues;
    if queues.values().all(|queue| queue.outage.is_none()) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for exchange in audit.exchanges() {
        let declared = audit.vhost.bindings_from(exchange);
        // Old releases, such as 3.10, stop listing these bindings and keep them only on disk.
        let mut stored = Vec::new();
        for node in &audit.snapshot.nodes {
            stored.push(node.view(audit.name, exchange, declared).rows(Role::Stored));
        }
        let mut bindings: BTreeSet<&Binding> = declared.iter().collect();
        bindings.extend(stored.iter().flat_map(|rows| rows.iter()));

        for binding in bindings {
            if binding.destination.is_queue()
                && let Some(queue) = queues.get(&binding.destination.name)
                && let Some(outage) = &queue.outage
            {
                let finding = match outage {
                    Outage::NodesDown(nodes) => describe_nodes_down(audit, binding, nodes),
                    Outage::Stopped => describe_stopped(audit, binding, queue),
                };
                findings.push(with_cost(finding, audit, exchange, binding));
            }
        }
    }
    findings
}

/// The finding is only a warning, because the node that is down already keeps the check from
/// passing.
fn describe_nodes_down(audit: &Audit<'_>, binding: &Binding, nodes: &[Name]) -> Finding {
    let message = format!(
        "binding {binding} leads to a queue whose {} {} down or cut off",
        named("node", nodes.iter().map(Name::bare)),
        agree(nodes.len(), "is", "are")
    );
    let advice = format!(
        "Start the {}, or restore the network to {}. The binding then works again.",
        agree(nodes.len(), "node", "nodes"),
        agree(nodes.len(), "it", "them")
    );
    Finding {
        nodes: nodes.to_vec(),
        ..Finding::new(
            Rule::QueueDown,
            Severity::Warning,
            audit.name,
            message,
            advice,
        )
    }
}

fn describe_stopped(audit: &Audit<'_>, binding: &Binding, queue: &Queue) -> Finding {
    let message = format!("binding {binding} leads to a queue that has stopped or crashed");
    let advice = "Look for the reason in the log of the queue's node. If the whole vhost has \
                  stopped there, run `rabbitmqctl restart_vhost -p VHOST` on that node.";
    Finding {
        nodes: queue.node.iter().cloned().collect(),
        ..Finding::new(
            Rule::QueueDown,
            Severity::Error,
            audit.name,
            message,
            advice,
        )
    }
}

/// Adds the binding, an example key (the witness), and what happens to its messages.
fn with_cost(finding: Finding, audit: &Audit<'_>, exchange: &Name, binding: &Binding) -> Finding {
    let cost = if audit.is_declared(exchange, binding) {
        COST_IF_LISTED
    } else {
        COST_IF_UNLISTED
    };
    let kind = audit.snapshot.exchange_type(audit.name, exchange);
    Finding {
        witness_key: witness::simplest(kind, binding).map(|witness| witness.key),
        details: vec![cost.into()],
        ..finding.at_binding(exchange, binding)
    }
}
