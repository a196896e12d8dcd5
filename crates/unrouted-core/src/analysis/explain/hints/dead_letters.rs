//! The intended queue gets messages only after they have been dead-lettered from another.

use std::collections::{BTreeSet, VecDeque};

use super::{Fix, Hint, Inquiry, Rank, follow};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::spelling::{QUEUE_ARGUMENTS, is_slip, misspelt};
use crate::model::topology::Binding;
use crate::model::value::Table;
use crate::routing::dead_letter::{DeadLetter, DeadLetterTarget};
use crate::routing::policy::{DEAD_LETTER_EXCHANGE, Origin};
use crate::routing::route::{Message, Outcome, Overlay};

pub(super) fn hints(inquiry: &Inquiry<'_, '_>) -> Vec<Hint> {
    let message = inquiry.message;
    let published = DeadLetter {
        exchange: message.exchange.into(),
        key: message.routing_key.into(),
        headers: message.headers.clone(),
    };
    let mut work: VecDeque<(&Name, DeadLetter)> = inquiry
        .route
        .queues
        .iter()
        .map(|queue| (*queue, published.clone()))
        .collect();
    let (mut seen, mut hints) = (BTreeSet::new(), Vec::new());
    while let Some((queue, arrived)) = work.pop_front() {
        if !seen.insert(queue) {
            continue;
        }
        let Some(target) = inquiry.router.dead_letter_target(queue) else {
            hints.extend(never_set(inquiry, queue, &arrived.message()));
            continue;
        };
        let letter = target.letter(&arrived.message());
        let route = follow(inquiry.router, &letter.message());
        hints.extend(if inquiry.succeeds(&route) {
            Some(only_later(inquiry, target))
        } else {
            ends_elsewhere(inquiry, target, &letter, route.outcome())
        });
        work.extend(route.queues.iter().map(|next| (*next, letter.clone())));
    }
    hints
}

fn only_later(inquiry: &Inquiry<'_, '_>, target: DeadLetterTarget<'_>) -> Hint {
    let intended = Name::from(inquiry.question.intended.unwrap_or_default());
    let culprit = format!(
        "The message is routed, and not to queue {intended}. It gets there only if it is dead-lettered from queue {}: when it \
         expires there, is rejected, or is pushed out.",
        target.queue
    );
    Hint::new(Rank::Slip, "only-dead-lettered", culprit, [])
}

fn ends_elsewhere(
    inquiry: &Inquiry<'_, '_>,
    target: DeadLetterTarget<'_>,
    letter: &DeadLetter,
    outcome: Outcome,
) -> Option<Hint> {
    let (queue, exchange, intended) = (target.queue, target.exchange, inquiry.intended.as_ref()?);
    let start = format!(
        "If the message is dead-lettered from queue {queue}, it goes to exchange {exchange} (set by {})",
        target.origin
    );
    if outcome == Outcome::Refused {
        let mut like = inquiry
            .upstream
            .iter()
            .filter(|name| is_slip(name, exchange));
        let right = like.find(|name| {
            inquiry.succeeds(&follow(
                inquiry.router,
                &Message {
                    exchange: name,
                    ..letter.message()
                },
            ))
        });
        let fix = right.map(|name| Fix::new(format!("make {name} the dead-letter exchange")));
        let rank = if fix.is_some() { Rank::Slip } else { Rank::Net };
        return Some(Hint::new(
            rank,
            "dead-letter-path",
            format!("{start}, which does not exist, and is dropped."),
            [fix],
        ));
    }
    if outcome == Outcome::Unknown
        || (outcome == Outcome::Routed && !inquiry.upstream.contains(exchange))
    {
        return None;
    }
    let key = if target.key.is_some() {
        format!("with the key {}", letter.key)
    } else {
        format!("and keeps its own key, {}", letter.key)
    };
    let end = if outcome == Outcome::Routed {
        format!("No binding to {intended} matches that.")
    } else {
        "No binding matches that, so it is dropped.".into()
    };
    let binding = Binding::new(letter.key.clone(), intended.clone(), Table::default());
    let works = !exchange.is_empty()
        && inquiry.succeeds(&letter.route(
            inquiry.router,
            &Overlay::default().binding(exchange, binding.clone()),
        ));
    let rank = if inquiry.upstream.contains(exchange) {
        Rank::Slip
    } else {
        Rank::Aside
    };
    Some(Hint::new(
        rank,
        "dead-letter-path",
        format!("{start} {key}. {end}"),
        [works.then(|| Fix::binding(exchange, &binding))],
    ))
}

fn never_set(inquiry: &Inquiry<'_, '_>, queue: &Name, arrived: &Message<'_>) -> Option<Hint> {
    let router = inquiry.router;
    let would_reach = |exchange: &Name, key: Option<&Name>| {
        let letter = DeadLetterTarget {
            queue,
            exchange,
            origin: Origin::Argument,
            key,
        }
        .letter(arrived);
        inquiry.succeeds(&follow(router, &letter.message()))
    };
    let arguments = router.vhost.queues.get(queue)?.arguments.as_ref()?;
    if let Some((given, value, meant)) = misspelt(arguments, &QUEUE_ARGUMENTS)
        .into_iter()
        .find(|(.., meant)| *meant == DEAD_LETTER_EXCHANGE.argument)
    {
        let exchange = value.as_text()?;
        let culprit = format!(
            "Queue {queue} has no dead-letter exchange: its argument {given} is misspelt, and the broker ignores it. The name is \"{meant}\"."
        );
        let fix = would_reach(exchange, None).then(|| {
            Fix::new(format!(
                "set \"dead-letter-exchange\" to {exchange} with a policy"
            ))
        });
        return Hint::new(Rank::Slip, "misspelt-argument", culprit, [fix]).if_fixable();
    }
    for case in router.policies.ineffective(router.queue_object(queue)?) {
        let setting = |name| {
            case.policy
                .definition
                .get(name)
                .and_then(crate::model::value::Value::as_text)
        };
        let is_lost = case
            .lost
            .iter()
            .any(|key| *key == DEAD_LETTER_EXCHANGE.policy);
        let Some(exchange) = setting(DEAD_LETTER_EXCHANGE.policy) else {
            continue;
        };
        if is_lost && would_reach(exchange, setting("dead-letter-routing-key")) {
            let unsupported = list(&case.unsupported);
            let culprit = format!(
                "Policy {} would give queue {queue} the dead-letter exchange {exchange}, but it does not apply: a {} \
                 queue does not support {unsupported}. What is dead-lettered from that queue is dropped.",
                case.policy.name, case.queue_type
            );
            let fix = Fix::new(format!(
                "give queue {queue} a policy with the dead-letter exchange and without {unsupported}"
            ));
            return Some(Hint::new(
                Rank::Slip,
                "ineffective-policy",
                culprit,
                [Some(fix)],
            ));
        }
    }
    let (hidden, winner) = router
        .policies
        .hidden(router.queue_object(queue)?, DEAD_LETTER_EXCHANGE)?;
    let setting = |name| {
        hidden
            .definition
            .get(name)
            .and_then(crate::model::value::Value::as_text)
    };
    let exchange = setting(DEAD_LETTER_EXCHANGE.policy)?;
    let culprit = format!(
        "Policy {} would give queue {queue} the dead-letter exchange {exchange}, but policy {} hides it: only one policy applies. \
         What is dead-lettered from that queue is dropped.",
        hidden.name, winner.name
    );
    let summary = format!(
        "give policy {} a priority above {}, with the settings of both",
        hidden.name, winner.priority
    );
    Hint::new(
        Rank::Slip,
        "hidden-policy",
        culprit,
        [would_reach(exchange, setting("dead-letter-routing-key")).then(|| Fix::new(summary))],
    )
    .if_fixable()
}
