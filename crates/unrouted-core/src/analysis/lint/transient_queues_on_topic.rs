//! The set-up in which one node's restart kills bindings: many transient queues on a topic exchange, in a Mnesia cluster.

use super::subject::grouped;
use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::phrase::count;
use crate::model::topology::ExchangeType;
use crate::read::runtime::Store;

pub(super) const RULE: Rule = Rule {
    id: "transient-queues-on-topic",
    check,
};

/// The race needs the survivors to delete in several batches of ten. It struck at 60 queues in every trial, and not at 30.
const MANY: usize = 31;

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    if subject.store() != Some(Store::Mnesia)
        || subject
            .snapshot
            .members
            .len()
            .max(subject.snapshot.nodes.len())
            < 2
    {
        return Vec::new();
    }
    // Nobody declares a server-named queue again under the same name.
    let is_at_risk = |name: &[u8]| {
        let is_transient = |queue: &crate::model::topology::Queue| {
            queue.durable == Some(false) || queue.exclusive == Some(true)
        };
        !name.starts_with(b"amq.gen") && subject.vhost.queues.get(name).is_some_and(is_transient)
    };
    let bound = subject
        .bindings_of(&[ExchangeType::Topic])
        .filter(|(_, b)| b.destination.is_queue() && is_at_risk(&b.destination.name));
    let finding = |(exchange, mut queues): (_, Vec<_>)| {
        queues.sort();
        queues.dedup();
        let message = format!(
            "topic exchange {exchange} has {} in a Mnesia cluster, where one node's restart is likely to kill some of their bindings",
            count(queues.len(), "transient queue")
        );
        let advice = "Make the queues durable, or move to Khepri. Until then, run `unrouted check` after every restart.";
        (queues.len() >= MANY).then(|| {
            subject
                .warning(&RULE, message, advice)
                .at_exchange(exchange)
        })
    };
    grouped(bound.map(|(source, binding)| (source, &binding.destination.name)))
        .into_iter()
        .filter_map(finding)
        .collect()
}
