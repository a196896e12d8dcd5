//! Hints for a message that is published to the default exchange, which routes by queue name.
//!
//! The name of the default exchange is empty. The *intended* queue is the one that the user says
//! the message is meant for. Each `try_` method of the context gives a fix only if that fix works.

use super::cause::HintCause;
use super::context::HintContext;
use super::hint::{Fix, Hint, HintRank};
use crate::model::name::Name;
use crate::model::spelling::{is_typo, lowercase, without_blanks};
use crate::routing::route::Message;

const HOW_IT_ROUTES: &str = "The default exchange routes only to the queue whose name is the key.";

const MAX_QUEUES_TRIED: usize = 20;
const MAX_EXCHANGES_TRIED: usize = 200;

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    // This is called only for a miss. So a queue that the message reaches is not the intended one.
    if !context.route.queues.is_empty() {
        return vec![goes_to_another_queue(context)];
    }
    let mut hints = Vec::new();
    if let Some(hint) = unused_alternate(context) {
        hints.push(hint);
    }
    let key = context.key();
    let queues = context.router.vhost.queues.keys();
    let similar_queues = queues.filter(|queue| is_typo(queue, &key));
    for queue in similar_queues.take(MAX_QUEUES_TRIED) {
        if let Some(hint) = similar_queue(context, &key, queue) {
            hints.push(hint);
        }
    }
    hints.push(no_such_queue(context, &key));
    hints
}

fn try_intended_name_as_key(context: &HintContext<'_, '_>) -> Option<Fix> {
    context.try_key(&context.intended.as_ref()?.name)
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
    .or_advice("Check that the intended queue exists, and use its name as the key.")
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
    // The unused alternate exchange is a likely cause only if it leads to the intended queue.
    let rank = if context.intended.is_some() && context.succeeds_inside_broker(&to_alternate) {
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

fn similar_queue(context: &HintContext<'_, '_>, key: &Name, queue: &Name) -> Option<Hint> {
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
    let problem = format!(
        "There is no queue {key}, so no queue gets the message. {HOW_IT_ROUTES} The name of queue \
         {queue} {difference}."
    );
    let hint = Hint::new(
        HintRank::SmallMistake,
        cause,
        problem,
        [context.try_key(queue)],
    );
    // A name that differs only in case or white space is likelier than one that is just similar.
    let distance = if cause == HintCause::SimilarQueue {
        1
    } else {
        0
    };
    hint.with_distance(distance).if_fixable()
}

fn no_such_queue(context: &HintContext<'_, '_>, key: &Name) -> Hint {
    let mut problem = format!(
        "There is no queue {key}, so no queue gets the message. The publisher names no exchange. \
         {HOW_IT_ROUTES}"
    );
    if context.intended.is_none() {
        problem += " If the key names a reply queue, that queue may have been deleted when its \
                    connection closed.";
    }
    // The publisher may have left out the exchange, or given its name as the key.
    let exchanges = context.router.vhost.bindings.keys();
    let by_exchange = exchanges
        .take(MAX_EXCHANGES_TRIED)
        .filter(|exchange| *exchange == key || routes_by_key(context, exchange))
        .find_map(|exchange| context.try_exchange(exchange));
    let fixes = [by_exchange, try_intended_name_as_key(context)];
    Hint::new(
        HintRank::NearMiss,
        HintCause::DefaultExchange,
        problem,
        fixes,
    )
    .or_advice("Check the key, or name the exchange that was meant.")
}

/// Whether the message, if published to `exchange`, would match a binding whose key is not empty.
/// This rules out the usual fanout binding, which has the empty key. Such a binding takes any
/// message, so it says nothing about what the publisher meant.
fn routes_by_key(context: &HintContext<'_, '_>, exchange: &Name) -> bool {
    let route = context.router.route(&Message {
        exchange,
        ..context.message
    });
    let mut matched = route.hops.iter().flat_map(|hop| &hop.matched);
    matched.any(|binding| !binding.key.is_empty())
}
