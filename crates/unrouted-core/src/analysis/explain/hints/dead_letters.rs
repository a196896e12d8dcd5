//! Hints for an intended queue that is meant to get the message as a dead letter of another queue.
//!
//! The *intended* queue is the one that the user says the message is meant for. A queue's *target*
//! is its dead-letter exchange and key, and a *letter* is the message as the broker publishes it
//! there. A *direct way* leads to the intended queue without a dead letter.

use std::collections::{BTreeSet, VecDeque};

use super::cause::HintCause;
use super::context::{HintContext, compared_hops};
use super::dead_letter_settings::setting_has_no_effect;
use super::delays::end_of_wait;
use super::fixes::NO_CHANGE;
use super::hint::{Fix, Hint, HintRank, MAX_DISTANCE};
use super::keys::near_bindings;
use crate::model::name::Name;
use crate::model::spelling::is_typo;
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;
use crate::routing::dead_letter::{DeadLetter, DeadLetterTarget};
use crate::routing::route::{DECLARED, Message, Outcome, Route};

/// A queue whose dead letters are still to be followed.
struct PendingQueue<'q> {
    queue: &'q Name,
    /// The message as it arrives in the queue.
    arrived: DeadLetter,
}

/// Follows the dead letters of each queue that the message reaches, from queue to queue.
pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let Some(intended) = &context.intended_here else {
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
        let mut next_queues = route.queues.iter();
        let waits_again = next_queues
            .any(|next| !seen.contains(*next) && context.is_delay_queue_on_the_way(next));
        let hint = match route.outcome() {
            _ if context.succeeds(&route) => Some(only_dead_lettered(target, intended)),
            // The broker refuses its own dead letter only if the exchange does not exist.
            Outcome::Refused => Some(exchange_missing(context, target, &letter)),
            Outcome::Unknown => None,
            // The queue keeps the letter that no queue takes, and the journey already reports that.
            Outcome::Unroutable if holds_its_dead_letter(context, queue) => None,
            // The letter enters one more delay queue on its way. Only the last step can be wrong.
            Outcome::Routed if waits_again => None,
            // The dead letter reaches some queue, and no key leads from its exchange to the
            // intended one. So this path was not meant for the intended queue.
            Outcome::Routed if !context.leads_without_wait(target.exchange) => None,
            // The letter reaches no queue, or only other queues although some key leads to the
            // intended one.
            _ => Some(no_matching_binding(
                context, target, &letter, &route, intended,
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

/// Whether these hints, from [`hints`], show that the intended queue is a dead-letter queue of a
/// queue that gets the message. A delay queue does not count, because `Intent` already rejects
/// every fix that skips its delay.
pub(super) fn is_only_way(context: &HintContext<'_, '_>, hints: &[Hint]) -> bool {
    // There can be a direct way, as when the dead-letter exchange is also the one that is published
    // to. It then leads to every ordinary queue.
    let mut hops = context.compared_hops();
    let has_direct_way = hops.any(|hop| context.leads_without_wait(hop.exchange));
    // `hints` gives the rank `SmallMistake` where the dead letters reach the intended queue, or
    // seem meant to. A broken dead-letter path does not show that if there is a direct way too.
    let was_meant = |hint: &Hint| {
        hint.rank == HintRank::SmallMistake
            && !(has_direct_way && hint.is(HintCause::DeadLetterPath))
    };
    hints.iter().any(was_meant) && !context.intent().must_wait()
}

/// Takes from these hints what would send a healthy message straight to a dead-letter queue.
pub(super) fn withhold_direct_ways(context: &HintContext<'_, '_>, hints: &mut [Hint]) {
    let Some(intended) = &context.intended_here else {
        return;
    };
    let advice = format!(
        "The message already goes to a queue whose dead letters are meant for {intended}. A \
         binding or key that leads straight there would mix healthy messages with the failed ones, \
         so check the dead-letter settings instead."
    );
    for hint in hints {
        if !hint.fixes.is_empty() || hint.rank == HintRank::EndOfRoute {
            hint.advise_instead(&advice);
        }
    }
}

/// Whether the message expires in this queue, and at-least-once dead-lettering then keeps it.
fn holds_its_dead_letter(context: &HintContext<'_, '_>, queue: &Name) -> bool {
    let settings = context.router.queue_settings(queue);
    let mut stays = context.local_stays();
    settings.is_some_and(|settings| settings.dead_letters_at_least_once())
        && stays.any(|stay| stay.queue == *queue && end_of_wait(stay).is_some())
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
    let meant = context.sources_without_wait.iter().find(|exchange| {
        let redirected = Message {
            exchange,
            ..letter.message()
        };
        is_typo(exchange, target.exchange) && context.succeeds_inside_broker(&redirected, NO_CHANGE)
    });
    let fix = meant.map(|exchange| {
        Fix::new(format!(
            "make {exchange} the dead-letter exchange of \
        that queue"
        ))
    });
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
fn no_matching_binding(
    context: &HintContext<'_, '_>,
    target: DeadLetterTarget<'_>,
    letter: &DeadLetter,
    route: &Route<'_>,
    intended: &Destination,
) -> Hint {
    let exchange = target.exchange;
    let with_key = if target.key.is_some() {
        format!("with the key {}", letter.key)
    } else {
        format!("and keeps its own key, {}", letter.key)
    };
    let settings = context.router.queue_settings(target.queue);
    let result = if route.outcome() == Outcome::Routed {
        format!("From there it does not reach {intended}.")
    } else if settings.is_some_and(|settings| settings.dead_letters_at_least_once()) {
        "From there it reaches no queue, so at-least-once dead-lettering holds it back in its old \
         queue, where no consumer can get it."
            .into()
    } else {
        "From there it reaches no queue, so it is dropped.".into()
    };
    let mut problem = format!("{} {with_key}. {result}", describe_target(target));
    if target.key.is_some()
        && let Some(binding) = misspelt_binding(context, letter, route)
    {
        problem += &format!(" That key nearly matches the binding {binding}.");
    }

    // The new binding goes on the last exchange that leads to the intended queue. On an earlier
    // one, it could let other dead letters skip a delay queue.
    let last_on_the_way = compared_hops(route)
        .filter(|hop| context.leads_without_wait(hop.exchange))
        .last();
    let source = last_on_the_way.map_or(exchange, |hop| hop.exchange);
    let binding = Binding::new(letter.key.clone(), intended.clone(), Table::default());
    // Another key is offered only for a delayed message. Without a delay, it would just skip the
    // queue whose consumer should handle the message first.
    let mut by_key = None;
    if context.intent().must_wait() {
        by_key = context.try_naming_intended();
    }
    let fixes = [
        by_key,
        context.try_binding_for_letter(&letter.message(), source, &binding),
    ];
    // The path was probably meant for the intended queue only if some key already leads there.
    let rank = if context.leads_without_wait(exchange) {
        HintRank::SmallMistake
    } else {
        HintRank::Unlikely
    };
    let advice = format!(
        "Check the dead-letter exchange and the dead-letter routing key of queue {}.",
        target.queue
    );
    // The largest distance puts this after any hint of the same rank that names a mistake in the
    // key.
    Hint::new(rank, HintCause::DeadLetterPath, problem, fixes)
        .with_distance(MAX_DISTANCE)
        .or_advice(&advice)
}

/// A binding towards the intended queue that only a small mistake keeps the letter's key from.
fn misspelt_binding<'a>(
    context: &HintContext<'_, 'a>,
    letter: &DeadLetter,
    route: &Route<'_>,
) -> Option<&'a Binding> {
    compared_hops(route).find_map(|hop| {
        let mut near = near_bindings(context, hop, &letter.key).into_iter();
        let near = near.find(|near| context.would_help(hop, near.binding))?;
        (near.mismatch.rank == HintRank::SmallMistake).then_some(near.binding)
    })
}
