//! Hints for an intended queue that is meant to get the message as a dead letter of another queue.
//!
//! The *intended* queue is the one that the user says the message is meant for. `context.upstream`
//! holds the exchanges from which some key could reach it. A queue's *target* is its dead-letter
//! exchange and key, and a *letter* is the message as the broker publishes it there. The fixes in
//! this file are tested by the declared bindings only, and not with each node's routing tables.

use std::collections::{BTreeSet, VecDeque};

use super::cause::HintCause;
use super::context::HintContext;
use super::hint::{Fix, Hint, HintRank};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::spelling::{QUEUE_ARGUMENTS, argument_typos, is_typo};
use crate::model::topology::{Binding, Destination, Policy};
use crate::model::value::Table;
use crate::routing::dead_letter::{DeadLetter, DeadLetterTarget};
use crate::routing::policy::{
    DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, HiddenPolicy, SetBy, SettingName,
};
use crate::routing::route::{DECLARED, Message, Outcome, Overlay};

/// A queue whose dead letters are still to be followed.
struct PendingQueue<'q> {
    queue: &'q Name,
    /// The message as it arrives in the queue.
    arrived: DeadLetter,
}

/// Follows the dead letters of each queue that the message reaches, from queue to queue.
pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let Some(intended) = &context.intended else {
        return Vec::new();
    };
    // The published message is no dead letter yet, but `DeadLetter` holds the same three parts.
    let published = DeadLetter {
        exchange: context.message.exchange.into(),
        key: context.key(),
        headers: context.message.headers.clone(),
    };
    let mut pending = VecDeque::new();
    for queue in &context.route.queues {
        pending.push_back(PendingQueue {
            queue,
            arrived: published.clone(),
        });
    }
    let mut seen = BTreeSet::new();
    let mut hints = Vec::new();
    while let Some(PendingQueue { queue, arrived }) = pending.pop_front() {
        if !seen.insert(queue) {
            continue;
        }
        let Some(target) = context.router.dead_letter_target(queue) else {
            hints.extend(setting_has_no_effect(context, queue, &arrived.message()));
            continue;
        };
        let letter = target.letter(&arrived.message());
        let route = letter.route(context.router, &DECLARED);
        let hint = match route.outcome() {
            _ if context.succeeds(&route) => Some(only_dead_lettered(target, intended)),
            // The broker refuses its own dead letter only if the exchange does not exist.
            Outcome::Refused => Some(exchange_missing(context, target, &letter)),
            Outcome::Unknown => None,
            // The dead letter reaches some queue, and no key leads from its exchange to the
            // intended one. So this path was not meant for the intended queue.
            Outcome::Routed if !context.upstream.contains(target.exchange) => None,
            outcome => Some(no_matching_binding(
                context, target, &letter, outcome, intended,
            )),
        };
        hints.extend(hint);
        for next in &route.queues {
            pending.push_back(PendingQueue {
                queue: next,
                arrived: letter.clone(),
            });
        }
    }
    hints
}

fn only_dead_lettered(target: DeadLetterTarget<'_>, intended: &Destination) -> Hint {
    let message = format!(
        "The message reaches {intended} only if it is dead-lettered from queue {}: when it \
         expires there, a consumer rejects it, or that queue is over a limit. If it should arrive \
         at once, publish it with an exchange and key that lead straight to {intended}.",
        target.queue
    );
    Hint::of(HintCause::OnlyDeadLettered, message).with_rank(HintRank::SmallMistake)
}

/// The start of a sentence that says where a queue's dead letters go.
fn describe_target(target: DeadLetterTarget<'_>) -> String {
    format!(
        "If the message is dead-lettered from queue {}, it goes to exchange {} (set by {})",
        target.queue, target.exchange, target.origin
    )
}

fn exchange_missing(
    context: &HintContext<'_, '_>,
    target: DeadLetterTarget<'_>,
    letter: &DeadLetter,
) -> Hint {
    // Looks for an exchange with a similar name that would get the letter to the intended queue.
    let meant = context.upstream.iter().find(|exchange| {
        let redirected = Message {
            exchange,
            ..letter.message()
        };
        is_typo(exchange, target.exchange) && context.succeeds_inside_broker(&redirected)
    });
    let fix = meant.map(|exchange| Fix::new(format!("make {exchange} the dead-letter exchange")));
    let rank = if fix.is_some() {
        HintRank::SmallMistake
    } else {
        HintRank::FailedFallback
    };
    let problem = format!(
        "{}. That exchange does not exist, so the message is dropped.",
        describe_target(target)
    );
    let advice = format!(
        "Declare exchange {}, and bind a queue to it.",
        target.exchange
    );
    Hint::new(rank, HintCause::DeadLetterPath, problem, [fix]).or_advice(&advice)
}

/// A hint for a dead letter that misses the intended queue.
/// `outcome` says whether the dead letter is routed to other queues, or to none.
fn no_matching_binding(
    context: &HintContext<'_, '_>,
    target: DeadLetterTarget<'_>,
    letter: &DeadLetter,
    outcome: Outcome,
    intended: &Destination,
) -> Hint {
    let exchange = target.exchange;
    let with_key = if target.key.is_some() {
        format!("with the key {}", letter.key)
    } else {
        format!("and keeps its own key, {}", letter.key)
    };
    let result = if outcome == Outcome::Routed {
        format!("From there it does not reach {intended}.")
    } else {
        "From there it reaches no queue, so it is dropped.".into()
    };
    let problem = format!("{} {with_key}. {result}", describe_target(target));

    let binding = Binding::new(letter.key.clone(), intended.clone(), Table::default());
    let with_binding = Overlay::default().with_binding(exchange, binding.clone());
    let mut fix = None;
    // The default exchange, whose name is empty, takes no bindings.
    if !exchange.is_empty() && context.succeeds(&letter.route(context.router, &with_binding)) {
        fix = Some(Fix::add_binding(exchange, &binding));
    }
    // The path was probably meant for the intended queue only if some key already leads there.
    let rank = if context.upstream.contains(exchange) {
        HintRank::SmallMistake
    } else {
        HintRank::Unlikely
    };
    let advice = format!(
        "Check the dead-letter exchange and the dead-letter routing key of queue {}.",
        target.queue
    );
    Hint::new(rank, HintCause::DeadLetterPath, problem, [fix]).or_advice(&advice)
}

/// A hint for a queue without a dead-letter exchange, if an argument or a policy tries to give it
/// one that would lead to the intended queue.
fn setting_has_no_effect(
    context: &HintContext<'_, '_>,
    queue: &Name,
    arrived: &Message<'_>,
) -> Option<Hint> {
    let arguments = context.router.vhost.queues.get(queue)?.arguments.as_ref()?;
    let typo = argument_typos(arguments, &QUEUE_ARGUMENTS)
        .into_iter()
        .find(|typo| typo.meant == DEAD_LETTER_EXCHANGE.argument);
    match typo {
        Some(typo) => misspelt_argument(context, queue, arrived, typo.given, typo.value.as_text()?),
        None => ineffective_policy(context, queue, arrived)
            .or_else(|| hidden_policy(context, queue, arrived)),
    }
}

fn misspelt_argument(
    context: &HintContext<'_, '_>,
    queue: &Name,
    arrived: &Message<'_>,
    argument: &Name,
    exchange: &Name,
) -> Option<Hint> {
    let target = DeadLetterTarget {
        queue,
        exchange,
        origin: SetBy::Argument,
        key: None,
    };
    if !would_succeed(context, target, arrived) {
        return None;
    }
    let problem = format!(
        "Queue {queue} drops its dead letters, because it has no dead-letter exchange. The broker \
         ignores its argument {argument}, because the correct name is \"x-dead-letter-exchange\"."
    );
    let summary = format!("set \"dead-letter-exchange\" to {exchange} with a policy");
    Some(small_mistake(HintCause::MisspeltArgument, problem, summary))
}

fn ineffective_policy(
    context: &HintContext<'_, '_>,
    queue: &Name,
    arrived: &Message<'_>,
) -> Option<Hint> {
    let router = context.router;
    for ineffective in router
        .policies
        .ineffective(router.queue_policy_target(queue)?)
    {
        let Some(target) = target_by_policy(queue, ineffective.policy) else {
            continue;
        };
        let mut lost_keys = ineffective.lost.iter();
        let is_lost = lost_keys.any(|key| *key == DEAD_LETTER_EXCHANGE.policy);
        if !is_lost || !would_succeed(context, target, arrived) {
            continue;
        }
        let unsupported = list(&ineffective.unsupported);
        let problem = format!(
            "Queue {queue} drops its dead letters. Policy {} would give it the dead-letter \
             exchange {}, but that policy does not apply: a {} queue does not support \
             {unsupported}.",
            ineffective.policy.name, target.exchange, ineffective.queue_type
        );
        let summary = format!(
            "give queue {queue} a policy with the dead-letter exchange and without {unsupported}"
        );
        return Some(small_mistake(
            HintCause::IneffectivePolicy,
            problem,
            summary,
        ));
    }
    None
}

fn hidden_policy(
    context: &HintContext<'_, '_>,
    queue: &Name,
    arrived: &Message<'_>,
) -> Option<Hint> {
    let router = context.router;
    let HiddenPolicy { hidden, winner } = router
        .policies
        .hidden_policy(router.queue_policy_target(queue)?, DEAD_LETTER_EXCHANGE)?;
    let target = target_by_policy(queue, hidden)?;
    if !would_succeed(context, target, arrived) {
        return None;
    }
    let problem = format!(
        "Queue {queue} drops its dead letters. Policy {} would give it the dead-letter exchange \
         {}, but policy {} hides that policy: only one policy applies to a queue.",
        hidden.name, target.exchange, winner.name
    );
    let summary = format!(
        "give policy {} the settings of both policies, and a priority above {}",
        hidden.name, winner.priority
    );
    Some(small_mistake(HintCause::HiddenPolicy, problem, summary))
}

/// Where a queue's dead letters would go if this policy applied to it.
fn target_by_policy<'p>(queue: &'p Name, policy: &'p Policy) -> Option<DeadLetterTarget<'p>> {
    let value_of = |setting: SettingName| policy.definition.get(setting.policy)?.as_text();
    Some(DeadLetterTarget {
        queue,
        exchange: value_of(DEAD_LETTER_EXCHANGE)?,
        origin: SetBy::Policy(&policy.name),
        key: value_of(DEAD_LETTER_KEY),
    })
}

fn would_succeed(
    context: &HintContext<'_, '_>,
    target: DeadLetterTarget<'_>,
    arrived: &Message<'_>,
) -> bool {
    context.succeeds_inside_broker(&target.letter(arrived).message())
}

fn small_mistake(cause: HintCause, problem: String, fix_summary: String) -> Hint {
    let fix = Some(Fix::new(fix_summary));
    Hint::new(HintRank::SmallMistake, cause, problem, [fix])
}
