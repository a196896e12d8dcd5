//! What is dead-lettered to an exchange that leads to no queue is dropped, and no counter of unroutable messages moves.

use super::subject::{grouped, named};
use super::{Rule, Subject};
use crate::model::finding::Finding;

pub(super) const RULE: Rule = Rule {
    id: "dead-end-dead-letter-exchange",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let dead_ends = subject
        .dead_letters
        .iter()
        .filter(|target| !target.exchange.is_empty() && subject.is_dead_end(target.exchange));
    let finding = |(exchange, queues): (_, Vec<_>)| {
        let message = format!(
            "the dead-letter exchange {exchange} of {} leads to no queue, so what is dead-lettered is dropped",
            named("queue", &queues)
        );
        subject
            .warning(&RULE, message, "Bind a queue to it.")
            .at_exchange(exchange)
            .at_queues(&queues)
    };
    grouped(dead_ends.map(|target| (target.exchange, target.queue)))
        .into_iter()
        .map(finding)
        .collect()
}
