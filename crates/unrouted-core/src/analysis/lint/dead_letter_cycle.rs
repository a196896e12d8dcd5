//! Dead letters that come back to a queue they have left.
//!
//! The broker drops such a message unless a rejection was part of the round. A round with both a queue that
//! expires and one that does not is the usual way to retry, and is only mentioned.

use std::collections::BTreeSet;

use super::{Rule, Subject};
use crate::analysis::audit::witness;
use crate::model::digraph::cycles;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::topology::Destination;
use crate::model::value::Table;
use crate::routing::route::{DECLARED, Message};

pub(super) const RULE: Rule = Rule {
    id: "dead-letter-cycle",
    check,
};

/// How many of a queue's keys are followed.
const MOST_KEYS: usize = 20;

fn check(subject: &Subject<'_, '_>) -> Vec<Finding> {
    let router = subject.router;
    // Where a dead letter goes depends on its key, so a step is a queue and the key of a message in it.
    let starts = subject.dead_letters.iter().flat_map(|target| {
        let bindings = if target.key.is_some() {
            &[]
        } else {
            router.bindings_to(&Destination::queue(target.queue.clone()))
        };
        if bindings.len() > MOST_KEYS {
            subject.give_up(&RULE);
        }
        let keys = bindings
            .iter()
            .take(MOST_KEYS)
            .filter_map(|(source, binding)| {
                Some(
                    witness::candidates(router.kind(source), binding)
                        .into_iter()
                        .next()?
                        .key,
                )
            });
        let keys: Vec<Name> = keys.collect();
        // A queue without bindings is published to by its name.
        let keys = if keys.is_empty() {
            vec![target.queue.clone()]
        } else {
            keys
        };
        keys.into_iter().map(|key| (target.queue.clone(), key))
    });
    let next = |(queue, key): &(Name, Name)| {
        let Some(target) = router.dead_letter_target(queue) else {
            return Vec::new();
        };
        let letter = target.letter(&Message {
            exchange: b"",
            routing_key: key,
            headers: &Table::default(),
        });
        letter
            .route(router, &DECLARED)
            .queues
            .into_iter()
            .map(|next| (next.clone(), letter.key.clone()))
            .collect()
    };
    let mut rounds: Vec<Vec<Name>> = cycles(starts, next)
        .into_iter()
        .map(|steps| steps.into_iter().map(|(queue, _)| queue).collect())
        .collect();
    for round in &mut rounds {
        let first = (0..round.len())
            .min_by_key(|place| &round[*place])
            .unwrap_or_default();
        round.rotate_left(first);
    }
    rounds.sort();
    rounds.dedup();
    // Many work queues share one queue in which their messages wait, and one word on that is enough.
    let mut waiting_rooms = BTreeSet::new();
    rounds.retain(|round| {
        let expiring: Vec<Name> = round
            .iter()
            .filter(|queue| expires(subject, queue))
            .cloned()
            .collect();
        expiring.is_empty() || expiring.len() == round.len() || waiting_rooms.insert(expiring)
    });
    rounds
        .iter()
        .map(|round| describe(subject, round))
        .collect()
}

fn expires(subject: &Subject<'_, '_>, queue: &Name) -> bool {
    subject.has_ttl(queue)
}

fn describe(subject: &Subject<'_, '_>, round: &[Name]) -> Finding {
    let path: Vec<String> = round
        .iter()
        .chain(round.first())
        .map(Name::to_string)
        .collect();
    let (severity, consequence, advice) =
        match round.iter().filter(|queue| expires(subject, queue)).count() {
            all if all == round.len() => (
                Severity::Warning,
                "a message that expires all the way round is dropped",
                "End the path in a queue without a time to live.",
            ),
            0 => (
                Severity::Warning,
                "a message that is always rejected circles without a pause",
                "End the path in a queue without a dead-letter exchange.",
            ),
            _ => (
                Severity::Info,
                "this is how retries are made",
                "Make sure that the consumer gives up after some rounds.",
            ),
        };
    let message = format!(
        "dead letters go round in a cycle, {}: {consequence}",
        path.join(" -> ")
    );
    subject
        .finding(&RULE, severity, message, advice)
        .at_queues(&[&round[0]])
}
