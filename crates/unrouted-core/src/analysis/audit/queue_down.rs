//! Bindings whose queue cannot take a message. No table is damaged, and it heals when the queue is back.

use std::collections::BTreeSet;

use super::{Audit, QUEUE_DOWN, witness};
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::{Binding, Outage};
use crate::read::runtime::Role;

pub(super) fn queue_down(audit: &Audit<'_>) -> Vec<Finding> {
    if audit
        .vhost
        .queues
        .values()
        .all(|queue| queue.outage.is_none())
    {
        return Vec::new();
    }
    let outage = |binding: &Binding| {
        audit
            .vhost
            .queues
            .get(&binding.destination.name)
            .filter(|_| binding.destination.is_queue())?
            .outage
            .as_ref()
    };
    let mut findings = Vec::new();
    for exchange in audit.exchanges() {
        let declared = audit.vhost.bindings_from(exchange);
        // Old releases, such as 3.10, unlist these bindings and keep them only on disk.
        let stored: Vec<_> = audit
            .snapshot
            .nodes
            .iter()
            .map(|node| node.view(audit.name, exchange, declared).rows(Role::Stored))
            .collect();
        let bindings: BTreeSet<&Binding> = declared
            .iter()
            .chain(stored.iter().flat_map(|rows| rows.iter()))
            .collect();
        for (binding, outage) in bindings
            .into_iter()
            .filter_map(|binding| Some((binding, outage(binding)?)))
        {
            let fate = match declared.binary_search(binding) {
                Ok(_) => {
                    "Its messages are nacked or never confirmed; a publisher without confirms loses them."
                }
                Err(_) => {
                    "The broker has unlisted the binding meanwhile, so its messages are unroutable, and are still confirmed."
                }
            };
            let finding = describe(audit, binding, outage).at_binding(exchange, binding);
            let witness =
                witness::candidates(audit.snapshot.exchange_type(audit.name, exchange), binding)
                    .into_iter()
                    .next();
            findings.push(Finding {
                witness_key: witness.map(|witness| witness.key),
                details: vec![fate.into()],
                ..finding
            });
        }
    }
    findings
}

/// A node that is down already keeps the check from passing. A queue that stopped on its own does not.
fn describe(audit: &Audit<'_>, binding: &Binding, outage: &Outage) -> Finding {
    let (severity, nodes, cause, advice) = match outage {
        Outage::NodesDown(nodes) => {
            let cause = format!(
                "whose node {} is down or cut off",
                list(nodes.iter().map(Name::bare))
            );
            (
                Severity::Warning,
                nodes.clone(),
                cause,
                "Start the node, or restore the network to it. The binding then works again.",
            )
        }
        Outage::Stopped => {
            let home = audit
                .vhost
                .queues
                .get(&binding.destination.name)
                .and_then(|queue| queue.node.clone());
            let advice = "The node's log says why. `rabbitmqctl restart_vhost` on that node starts a stopped vhost.";
            (
                Severity::Error,
                Vec::from_iter(home),
                "that has stopped or crashed".to_owned(),
                advice,
            )
        }
    };
    let message = format!("binding {binding} leads to a queue {cause}");
    Finding {
        nodes,
        ..Finding::new(QUEUE_DOWN, severity, audit.name, message, advice)
    }
}
