//! Finds dead-letter exchanges that have queues, but none for the key of a queue's dead letters.

use super::context::LintContext;
use super::set_by_policy;
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::phrase::list_or;
use crate::model::rule::Rule;
use crate::model::topology::{Destination, ExchangeType, Extent};
use crate::model::value::Table;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::route::topic::{is_wildcard, words};
use crate::routing::route::{DECLARED, Message, Outcome, Router};

pub(super) fn check(context: &LintContext<'_, '_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for target in &context.dead_letter_targets {
        // An exchange without any queue is reported by `dead-end-dead-letter-exchange`. The default
        // exchange (the empty name) is no dead end: it reaches queues without bindings.
        if !target.exchange.is_empty() && context.is_dead_end(target.exchange) {
            continue;
        }
        // A link may take the keys that seem to be lost.
        if context.before_unseen_queues.contains(target.exchange) {
            continue;
        }
        if let Some(keys) = dead_letter_keys(context, target)
            && keys
                .iter()
                .all(|key| is_dropped(context.router, target, key))
        {
            findings.push(describe(context, target, &keys));
        }
    }
    findings
}

/// Every routing key that the queue's dead letters can have. `None` if they cannot be listed.
fn dead_letter_keys<'a>(
    context: &LintContext<'_, 'a>,
    target: &DeadLetterTarget<'a>,
) -> Option<Vec<&'a Name>> {
    if let Some(key) = target.key {
        return Some(vec![key]);
    }
    // Without a dead-letter routing key, a message keeps the key with which it came.
    if context.vhost.known.bindings == Extent::Unread {
        return None;
    }
    let router = context.router;
    let mut keys = Vec::new();
    for &(source, binding) in router.bindings_to(&Destination::queue(target.queue.clone())) {
        let matches_only_its_key = match router.kind(source) {
            Some(ExchangeType::Direct) => true,
            Some(ExchangeType::Topic) => !words(&binding.key).any(is_wildcard),
            // Other types let keys through that the binding does not name. So may an unknown type.
            _ => false,
        };
        if !matches_only_its_key {
            return None;
        }
        keys.push(&binding.key);
    }
    // Through the default exchange, the key is the queue's name.
    keys.push(target.queue);
    Some(keys)
}

/// Whether a dead letter with this key certainly reaches no queue. Its headers are not known, so a
/// route through a headers exchange is never certain.
fn is_dropped<'a>(router: &Router<'a>, target: &DeadLetterTarget<'a>, key: &Name) -> bool {
    let letter = target.letter(&Message {
        exchange: b"",
        routing_key: key,
        headers: &Table::default(),
    });
    let route = letter.route(router, &DECLARED);
    let depends_on_headers = route
        .hops
        .iter()
        .any(|hop| hop.kind == Some(ExchangeType::Headers));
    route.outcome() == Outcome::Unroutable && !depends_on_headers
}

fn describe(
    context: &LintContext<'_, '_>,
    target: &DeadLetterTarget<'_>,
    keys: &[&Name],
) -> Finding {
    let settings = context.router.queue_settings(target.queue);
    let key_setting = settings.and_then(|settings| settings.dead_letter_key.name());
    let key_origin = set_by_policy(key_setting.map(|(_, origin)| origin));
    let their_key = match target.key {
        Some(key) => format!("get the key {key}{key_origin}"),
        None => format!("keep their original key ({})", list_or(keys)),
    };
    let message = format!(
        "dead-lettered messages from queue {} are dropped: they {their_key}, which exchange {}{} \
         routes to no queue",
        target.queue,
        target.exchange,
        set_by_policy([target.origin])
    );
    let advice = if target.exchange.is_empty() {
        "Set a dead-letter routing key that is the name of an existing queue. Exchange \"\" is the \
         default exchange, which routes only by queue name and takes no bindings."
    } else {
        "Set a dead-letter routing key that leads to a queue, or bind a queue to the dead-letter \
         exchange with the key of these messages."
    };
    let mut finding = context.warning(Rule::UnmatchedDeadLetterKey, message, advice);
    finding.witness_key = Some(keys[0].clone());
    finding
        .at_exchange(target.exchange)
        .at_queues(&[target.queue])
}
