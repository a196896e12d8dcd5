//! Finds dead-letter exchanges that do not exist. RabbitMQ drops the dead letters.

use std::collections::BTreeMap;

use super::context::LintContext;
use super::set_by_policy;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::phrase::named;
use crate::model::rule::Rule;

/// A missing dead-letter exchange, and one place that sets it. Each gets one finding.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MissingDeadLetterExchange<'a> {
    exchange: &'a Name,
    /// Where it is set, in words, such as the name of a policy.
    origin: String,
}

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut affected = BTreeMap::<MissingDeadLetterExchange<'_>, Vec<&Name>>::new();
    for target in &context.dead_letter_targets {
        if !context.router.may_have_exchange(target.exchange) {
            let missing = MissingDeadLetterExchange {
                exchange: target.exchange,
                origin: target.origin.to_string(),
            };
            affected.entry(missing).or_default().push(target.queue);
        }
    }
    affected
        .iter()
        .map(|(missing, queues)| describe(context, missing.exchange, &missing.origin, queues))
        .collect()
}

fn describe(
    context: &LintContext<'_, '_>,
    exchange: &Name,
    origin: &str,
    queues: &[&Name],
) -> Finding {
    let severity = if queues
        .iter()
        .any(|queue| is_losing_messages_now(context, queue))
    {
        Severity::Error
    } else {
        Severity::Warning
    };
    let message = format!(
        "the dead-letter exchange {exchange} of {} (set by {origin}) does not exist, so \
         dead-lettered messages are dropped",
        named("queue", queues)
    );
    let advice = format!("Declare exchange {exchange}, and bind a queue to it.");
    let mut finding = context.finding(Rule::MissingDeadLetterExchange, severity, message, advice);
    let losing = queues
        .iter()
        .filter(|queue| is_losing_messages_now(context, queue));
    let ttl_origin = set_by_policy(losing.filter_map(|queue| context.ttl_origin(queue)));
    if !ttl_origin.is_empty() {
        let detail = format!(
            "Messages wait without a consumer, and have a TTL{ttl_origin}. They \
                              are lost when they expire."
        );
        finding.details.push(detail);
    }
    finding
        .at_exchange(exchange)
        .at_queues(queues)
        .with_export_caveat(context.vhost.known.exchanges)
}

/// Whether the queue holds messages that will expire, and has no consumer.
fn is_losing_messages_now(context: &LintContext<'_, '_>, name: &Name) -> bool {
    let Some(queue) = context.vhost.queues.get(name) else {
        return false;
    };
    queue.consumers == Some(0) && queue.ready > Some(0) && context.has_ttl(name)
}
