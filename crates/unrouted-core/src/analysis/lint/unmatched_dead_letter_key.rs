//! The dead-letter exchange has queues, but none for the key that a dead-lettered message carries.

use super::{Rule, Subject};
use crate::model::finding::Finding;
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::ExchangeType;
use crate::model::value::Table;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::route::{DECLARED, Message, Outcome};

pub(super) const RULE: Rule = Rule {
    id: "unmatched-dead-letter-key",
    check,
};

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let has_queues = |target: &&DeadLetterTarget| {
        target.exchange.is_empty() || !subject.is_dead_end(target.exchange)
    };
    subject
        .dead_letters
        .iter()
        .filter(has_queues)
        .filter_map(|target| unmatched(subject, target))
        .collect()
}

fn unmatched<'a>(subject: &Subject<'_, 'a>, target: &DeadLetterTarget<'a>) -> Option<Finding> {
    let keys = target.key.map_or_else(
        || subject.arriving_keys(target.queue),
        |key| Some(vec![key]),
    )?;
    let is_dropped = |key: &&Name| {
        let letter = target.letter(&Message {
            exchange: b"",
            routing_key: key,
            headers: &Table::default(),
        });
        let route = letter.route(subject.router, &DECLARED);
        // Behind a headers exchange it depends on the message.
        route.outcome() == Outcome::Unroutable
            && route
                .hops
                .iter()
                .all(|hop| hop.kind != Some(ExchangeType::Headers))
    };
    if !keys.iter().all(is_dropped) {
        return None;
    }
    let (queue, exchange) = (target.queue, target.exchange);
    let carried = match target.key {
        Some(key) => format!("gets the key {key}"),
        None => format!(
            "keeps its own key ({})",
            list(&keys).replace(" and ", " or ")
        ),
    };
    let message = format!(
        "what is dead-lettered from queue {queue} {carried}, which exchange {exchange} routes nowhere, so it is dropped"
    );
    let finding = subject.warning(
        &RULE,
        message,
        "Bind a queue with that key, or set a dead-letter routing key that has a binding.",
    );
    Some(Finding {
        witness_key: keys.first().copied().cloned(),
        ..finding.at_exchange(exchange).at_queues(&[queue])
    })
}
