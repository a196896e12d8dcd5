//! Finds dead-letter exchanges that lead to no queue.
//!
//! RabbitMQ drops such dead letters, and does not count them as unroutable.

use std::collections::BTreeMap;

use super::context::LintContext;
use super::set_by_policy;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::model::rule::Rule;

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut queues_by_exchange = BTreeMap::<&Name, Vec<&Name>>::new();
    for target in &context.dead_letter_targets {
        // The default exchange routes by queue name, so it needs no binding.
        if !target.exchange.is_empty() && context.is_dead_end(target.exchange) {
            queues_by_exchange
                .entry(target.exchange)
                .or_default()
                .push(target.queue);
        }
    }
    queues_by_exchange
        .iter()
        .map(|(exchange, queues)| describe(context, exchange, queues))
        .collect()
}

fn describe(context: &LintContext<'_, '_>, exchange: &Name, queues: &[&Name]) -> Finding {
    let targets = context.dead_letter_targets.iter();
    let own_targets = targets.filter(|target| target.exchange == exchange);
    let origin = set_by_policy(own_targets.map(|target| target.origin));
    let message = format!(
        "the dead-letter exchange {exchange} of {}{origin} leads to no queue, so dead-lettered \
         messages are dropped",
        named("queue", queues)
    );
    let advice = format!("Bind a queue to exchange {exchange}.");
    context
        .warning(Rule::DeadEndDeadLetterExchange, message, advice)
        .at_exchange(exchange)
        .at_queues(queues)
}
