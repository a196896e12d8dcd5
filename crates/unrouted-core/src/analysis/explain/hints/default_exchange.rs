//! Hints for a message that is published to the default exchange, which routes by queue name.
//!
//! The name of the default exchange is empty. The *intended* queue is the one that the user says
//! the message is meant for. Each `try_` method of the context gives a fix only if that fix works.
//!
//! Three tests compare the key with a queue's name, each for another step:
//!
//! 1. `is_typo` is loose, and only collects candidates.
//! 2. `is_near` decides which candidates get a hint. It rejects other numbers and opposites.
//! 3. `is_slip` is the strictest, and decides which hints get a fix. Both names must mean the same.

use super::cause::HintCause;
use super::context::{HintContext, HintGoal};
use super::fixes::NO_CHANGE;
use super::hint::{Fix, Hint, HintRank, MAX_DISTANCE};
use super::lookups::neighbours;
use super::reserved::Reservation;
use crate::model::name::Name;
use crate::model::spelling::{is_near, is_slip, is_typo, lowercase, similarity, without_blanks};
use crate::model::topology::{Destination, ExchangeType};
use crate::routing::route::{Message, topic};

const HOW_IT_ROUTES: &str = "The default exchange routes only to the queue whose name is the key.";

const MAX_QUEUES_TRIED: usize = 20;
const MAX_QUEUES_SUGGESTED: usize = 3;
const MAX_EXCHANGES_TRIED: usize = 200;

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    // The queue that the key names may be the way to the intended one, by an expiry or a link.
    let may_be_the_way =
        context.goal == HintGoal::QueueElsewhere || context.moves_towards_intended();
    if may_be_the_way && !context.route.queues.is_empty() {
        return Vec::new();
    }
    // This is called only for a miss. So a queue that the message reaches is not the intended one.
    if !context.route.queues.is_empty() {
        return vec![goes_to_another_queue(context)];
    }
    let mut hints = Vec::new();
    if let Some(hint) = unused_alternate(context) {
        hints.push(hint);
    }
    let key = context.key();
    hints.extend(similar_queues(context, &key));
    hints.push(no_such_queue(context, &key));
    hints
}

/// Hints for the queues whose names are near the key, the likeliest first.
fn similar_queues(context: &HintContext<'_, '_>, key: &Name) -> Vec<Hint> {
    let mut hints = Vec::new();
    for queue in candidate_queues(context, key) {
        if is_near(queue, key) {
            hints.extend(similar_queue(context, key, queue));
        }
    }
    hints.sort_by_key(|hint| (hint.rank, hint.distance));
    keep_fix_of_clear_winner(&mut hints);
    hints.truncate(MAX_QUEUES_SUGGESTED);
    hints
}

/// The queues that the key may have meant, each once.
///
/// Two searches are needed. The scan finds a mistake anywhere in a name, but stops at a limit,
/// which many numbered names can fill before the right one. The names that sort beside the key
/// usually include that one, but miss a mistake in the first letters.
fn candidate_queues<'q>(context: &'q HintContext<'_, '_>, key: &Name) -> Vec<&'q Name> {
    let queues = &context.router.vhost.queues;
    let found_by_scan = queues.keys().filter(|queue| is_typo(queue, key));
    let mut candidates = neighbours(queues, key);
    candidates.extend(found_by_scan.take(MAX_QUEUES_TRIED));
    candidates.extend(&context.intent().misspelt_delay_queue);
    candidates.sort();
    candidates.dedup();
    candidates
}

/// Of these sorted hints, every one after the first gets advice in place of its fix. So does the
/// first if it ties with the second, as the names of several workers' queues can.
fn keep_fix_of_clear_winner(hints: &mut [Hint]) {
    let is_tie = matches!(&hints[..], [first, second, ..]
        if first.rank == second.rank && first.distance == second.distance);
    for (position, hint) in hints.iter_mut().enumerate() {
        let is_clear_winner = position == 0 && !is_tie;
        if !is_clear_winner && !hint.fixes.is_empty() {
            hint.advise_instead("Check which queue the publisher means.");
        }
    }
}

fn try_intended_name_as_key(context: &HintContext<'_, '_>) -> Option<Fix> {
    context.try_queue_name(&context.intended_here.as_ref()?.name)
}

/// The advice of a hint without a fix. It is `usual`, unless the intended queue's name would be a
/// harmful key: that queue is reserved (see `reserved.rs`), or the message would skip a delay.
fn advice(context: &HintContext<'_, '_>, usual: &str) -> String {
    if let Some(queue) = &context.intended_here
        && let Some(reservation) = Reservation::of(context.router, queue)
    {
        return reservation.advice(queue);
    }
    if let Some(queue) = &context.intent().misspelt_delay_queue {
        return format!(
            "If the publisher means the delay queue {queue}, correct the key, and check where that \
             queue sends its dead letters. Another queue's name as the key would skip the delay."
        );
    }
    if context.intent().must_wait() {
        return "The message should wait in a delay queue first, so check where that queue sends \
                its dead letters."
            .to_owned();
    }
    usual.to_owned()
}

fn goes_to_another_queue(context: &HintContext<'_, '_>) -> Hint {
    let fix = try_intended_name_as_key(context);
    let problem = HOW_IT_ROUTES.to_owned();
    Hint::new(
        HintRank::EndOfRoute,
        HintCause::DefaultExchange,
        problem,
        [fix],
    )
    .or_advice(&advice(
        context,
        "Check that the intended queue exists, and use its name as the key.",
    ))
}

/// A hint if the default exchange has an alternate exchange, which the broker never uses.
///
/// The fix is to publish to `amq.direct`, which does use its alternate exchange if it has one, or
/// else straight to the alternate exchange.
fn unused_alternate(context: &HintContext<'_, '_>) -> Option<Hint> {
    let (alternate, set_by) = context.router.alternate(b"").name()?;
    let problem = format!(
        "There is no queue {}, so no queue gets the message. The default exchange has the \
         alternate exchange {alternate} (set by {set_by}), but it never uses one.",
        context.key()
    );
    let to_alternate = Message {
        exchange: alternate,
        ..context.message
    };
    // The unused alternate exchange is a likely cause only if it leads to the intended queue. The
    // test routes as the broker does when it passes a message on, so an internal exchange is not
    // refused. `NO_CHANGE` leaves the topology as it is.
    let leads_to_intended =
        context.intended_here.is_some() && context.succeeds_inside_broker(&to_alternate, NO_CHANGE);
    let rank = if leads_to_intended {
        HintRank::SmallMistake
    } else {
        HintRank::Unlikely
    };
    let fix = context
        .try_exchange(&"amq.direct".into())
        .or_else(|| context.try_exchange(alternate));
    let hint = Hint::new(rank, HintCause::AlternateOnDefaultExchange, problem, [fix]);
    Some(hint.or_advice("To use an alternate exchange, publish to an exchange with a name."))
}

/// A hint that the key was meant to be this queue's name. There is one only if that name works as
/// the key, or if this is the delay queue that the publisher seems to mean.
fn similar_queue(context: &HintContext<'_, '_>, key: &Name, queue: &Name) -> Option<Hint> {
    // Another client's reply queue can have a similar name, and was never meant.
    let is_reserved = Reservation::of(context.router, &Destination::queue(queue.clone())).is_some();
    if is_reserved && context.intended_here.is_none() {
        return None;
    }
    // Whether the message gets where it should with this name as its key, in the same topology.
    let name_works = context.removes_miss(&context.with_key(queue), NO_CHANGE);
    if !name_works && context.intent().misspelt_delay_queue.as_ref() != Some(queue) {
        return None;
    }
    let cause = if without_blanks(queue) == without_blanks(key) {
        HintCause::WhiteSpace
    } else if lowercase(queue) == lowercase(key) {
        HintCause::Case
    } else {
        HintCause::SimilarQueue
    };
    let difference = match cause {
        HintCause::WhiteSpace => "differs only in white space",
        HintCause::Case => "differs only in upper and lower case",
        _ => "is similar",
    };
    let mut problem = format!(
        "There is no queue {key}, so no queue gets the message. {HOW_IT_ROUTES} The name of queue \
         {queue} {difference}."
    );
    if !name_works {
        problem += " But even with that key, the message would not get from there to the intended \
                    queue.";
    }
    // A fix replaces the key, so it is offered only if both names must mean the same.
    let hint = if is_slip(queue, key) {
        let fix = context.try_queue_name(queue);
        Hint::new(HintRank::SmallMistake, cause, problem, [fix])
    } else {
        Hint::of(cause, problem).with_rank(HintRank::NearMiss)
    };
    // A name that differs only in case or white space is likelier than one that is just similar.
    let mut distance = 0;
    if cause == HintCause::SimilarQueue {
        distance = 1 + ((1.0 - similarity(queue, key)) * f64::from(MAX_DISTANCE)) as u32;
    }
    let advice = advice(context, "Check which queue the publisher means.");
    Some(hint.with_distance(distance).or_advice(&advice))
}

fn no_such_queue(context: &HintContext<'_, '_>, key: &Name) -> Hint {
    let mut problem = format!(
        "There is no queue {key}, so no queue gets the message. The publisher names no exchange. \
         {HOW_IT_ROUTES}"
    );
    if context.intended_here.is_none() {
        problem += " If the key names a reply queue, that queue may have been deleted when its \
                    connection closed.";
    }
    if !key.is_empty() && context.router.vhost.exchange(key).is_some() {
        problem += " The key is the name of an exchange, so the publisher may have swapped the \
                    exchange and the key.";
    }
    // The publisher may have left out the exchange, or given its name as the key.
    let exchanges = context.router.vhost.bindings.keys();
    let candidates = exchanges
        .take(MAX_EXCHANGES_TRIED)
        .filter(|exchange| *exchange == key || routes_by_key(context, exchange));
    let mut fixes = context.try_exchanges(candidates);
    fixes.push(try_intended_name_as_key(context));
    Hint::new(
        HintRank::NearMiss,
        HintCause::DefaultExchange,
        problem,
        fixes,
    )
    .or_advice(&advice(
        context,
        "Use the name of an existing queue as the key, or publish to the exchange that was meant.",
    ))
}

/// Whether the message, if published to `exchange`, would match a binding by one of its words.
/// This rules out `#`, and the bindings of a fanout or hash exchange. Such a binding takes any
/// message, so it says nothing about what the publisher meant.
fn routes_by_key(context: &HintContext<'_, '_>, exchange: &Name) -> bool {
    let route = context.router.route(&Message {
        exchange,
        ..context.message
    });
    let keyed_hops = route
        .hops
        .iter()
        .filter(|hop| matches!(hop.kind, Some(ExchangeType::Direct | ExchangeType::Topic)));
    let mut matched = keyed_hops.flat_map(|hop| &hop.matched);
    matched.any(|binding| !topic::words(&binding.key).all(topic::is_wildcard))
}
