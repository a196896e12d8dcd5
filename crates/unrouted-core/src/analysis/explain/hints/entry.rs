//! Hints for a message that is refused, or published to the wrong vhost or exchange.
//!
//! These mistakes are made where the message *enters* the broker. The *intended* queue is the one
//! that the user says the message is meant for. The exchange with the empty name is the default
//! exchange. Each `try_` method of the context gives a fix only if that fix works. Hints are sorted
//! by rank, and within a rank the smallest distance comes first.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::cause::HintCause;
use super::context::{HintContext, HintGoal, reaches_queue};
use super::default_exchange;
use super::fate::Fate;
use super::hint::{Fix, Hint, HintRank};
use super::lookups::neighbours;
use crate::analysis::explain::journey::JourneyOutcome;
use crate::analysis::explain::routes::describe_queues;
use crate::analysis::explain::{Details, Explainer, Question};
use crate::model::name::Name;
use crate::model::phrase::{agree, named};
use crate::model::spelling::{has_other_number, is_slip, is_typo, similarity};
use crate::model::topology::{Extent, Vhost};
use crate::model::value::Value;
use crate::routing::route::PublishRefusal;

const MAX_EXCHANGES_TRIED: usize = 20;
const MAX_EXCHANGES_SUGGESTED: usize = 2;
const MAX_VHOSTS_TRIED: usize = 50;
const MAX_VHOSTS_SUGGESTED: usize = 2;

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    if let Some(refusal) = context.route.refusal {
        hints.push(refused(context, refusal));
    }
    let mut in_other_vhosts = Vec::new();
    if context.goal != HintGoal::QueueElsewhere {
        in_other_vhosts = other_vhosts(context.explainer, context.question);
    }
    // If the message would succeed in another vhost, that already explains a missing queue.
    if in_other_vhosts.is_empty()
        && let Some(hint) = missing_queue(context)
    {
        hints.push(hint);
    }
    for hint in in_other_vhosts {
        hints.push(hint.with_rank(rank_of_other_vhost(context)));
    }
    // For a missing exchange, `refused` has already looked for similar names.
    if context.route.refusal.is_none() {
        if context.message.exchange.is_empty() {
            hints.extend(default_exchange::hints(context));
        } else {
            hints.extend(similar_exchanges(context, HintRank::NearMiss));
        }
    }
    hints
}

/// The rank of a hint that a different vhost from the question's would route the message.
///
/// The hint is certain, unless the question's vhost is set up for the message too: it has the
/// intended queue or, if none is named, bindings on the exchange. Then the vhost in the hint is
/// probably only a copy, such as a staging environment.
fn rank_of_other_vhost(context: &HintContext<'_, '_>) -> HintRank {
    let vhost = context.router.vhost;
    let is_set_up_here = match &context.intended_here {
        Some(queue) => vhost.has(queue) == Some(true),
        None => !vhost.bindings_from(context.message.exchange).is_empty(),
    };
    if is_set_up_here {
        HintRank::Unlikely
    } else {
        HintRank::Certain
    }
}

fn refused(context: &HintContext<'_, '_>, refusal: PublishRefusal) -> Hint {
    let exchange = Name::from(context.message.exchange);
    let is_ui_name = exchange == *"amq.default" || exchange == *"(AMQP default)";
    match refusal {
        PublishRefusal::NoSuchExchange if is_ui_name => amq_default(context, &exchange),
        PublishRefusal::NoSuchExchange => missing_exchange(context, &exchange),
        PublishRefusal::InternalExchange => internal_exchange(context, &exchange),
        PublishRefusal::CopyHeader(name) => copy_header(context, name),
    }
}

fn amq_default(context: &HintContext<'_, '_>, exchange: &Name) -> Hint {
    let problem = format!(
        "There is no exchange {exchange} in AMQP, so the broker closes the channel with 404. Only \
         the management UI and the HTTP API give the default exchange that name. In AMQP its name \
         is the empty string."
    );
    let fix = context.try_exchange(&Name::default());
    Hint::new(HintRank::Certain, HintCause::AmqDefault, problem, [fix])
        .or_advice("Publish to exchange \"\", with the name of a queue as the key.")
}

/// The hint about a similar name if there is one, and otherwise the plain fact.
fn missing_exchange(context: &HintContext<'_, '_>, exchange: &Name) -> Hint {
    let similar = similar_exchanges(context, HintRank::Certain);
    if let Some(hint) = similar.into_iter().next() {
        return hint;
    }
    let message = format!(
        "There is no exchange {exchange} in vhost {}, so the broker closes the channel with 404. \
         Check the name and the vhost, or declare the exchange.",
        context.prepared.name
    );
    // Distance 1 puts this after a certain hint about another vhost, which has 0 and a fix.
    Hint::of(HintCause::MissingExchange, message).with_distance(1)
}

fn internal_exchange(context: &HintContext<'_, '_>, exchange: &Name) -> Hint {
    let problem = format!(
        "Exchange {exchange} is internal, so the broker closes the channel with 403. Only other \
         exchanges may route into an internal exchange."
    );
    // `Router::upstream` finds the exchanges that lead to this one. It needs a name that lives as
    // long as the vhost, so the name is looked up there.
    let declared = context.router.vhost.exchange_entry(exchange);
    let leading_here = context.router.upstream(declared.map(|(name, _)| name));
    let fixes = context.try_exchanges(leading_here.into_iter().take(MAX_EXCHANGES_TRIED));
    Hint::new(
        HintRank::Certain,
        HintCause::InternalExchange,
        problem,
        fixes,
    )
    .or_advice("Publish to an exchange that is not internal and that routes into this one.")
}

fn copy_header(context: &HintContext<'_, '_>, name: &'static str) -> Hint {
    let problem = format!(
        "The header {name} is not an array of keys, so the broker closes the channel with 406."
    );
    let headers = context.message.headers;
    let as_array = Value::Array(headers.get(name).into_iter().cloned().collect());
    let fix = context.try_headers(&headers.with(name, as_array));
    Hint::new(HintRank::Certain, HintCause::CopyHeader, problem, [fix])
        .or_advice("Send the header as an array, or leave it out.")
}

/// Hints for exchanges whose name is similar to the one published to, those with a fix first,
/// and then the most similar.
fn similar_exchanges(context: &HintContext<'_, '_>, rank: HintRank) -> Vec<Hint> {
    let given = Name::from(context.message.exchange);
    let is_similar = |name: &Name| {
        *name != given && !name.is_empty() && (is_typo(name, &given) || is_affixed(name, &given))
    };
    let mut names = context
        .prepared
        .hint_index
        .exchanges_near(context.router, &given);
    names.extend(exchanges_within(context.router.vhost, &given));
    names.sort_unstable();
    names.dedup();
    // The scan stops at a limit, which many numbered names can fill before the right one. So the
    // names that sort beside the given one are tried too.
    let found_by_scan = names.into_iter().filter(|name| is_similar(name));
    let mut similar = neighbours(&context.router.vhost.exchanges, &given);
    similar.retain(|name| is_similar(name));
    similar.extend(found_by_scan.take(MAX_EXCHANGES_TRIED));
    similar.sort_by_cached_key(|name| (Reverse((similarity(name, &given) * 1000.0) as u32), *name));
    similar.dedup();
    let mut hints: Vec<Hint> = similar
        .into_iter()
        .filter_map(|name| similar_exchange(context, &given, name, rank))
        .collect();
    hints.sort_by_key(|hint| hint.fixes.is_empty());
    hints.truncate(MAX_EXCHANGES_SUGGESTED);
    hints
}

/// The exchanges whose name is this one without a prefix or a suffix.
fn exchanges_within<'a>(vhost: &'a Vhost, name: &[u8]) -> impl Iterator<Item = &'a Name> {
    let joints = (0..name.len()).filter(|at| name[*at].is_ascii_punctuation());
    let parts = joints.flat_map(|at| [&name[..at], &name[at + 1..]]);
    parts.filter_map(|part| Some(vhost.exchange_entry(part)?.0))
}

/// If `given` does not exist, a similar name is always worth a hint. If it may exist, there is a
/// hint only if publishing to `similar` works.
fn similar_exchange(
    context: &HintContext<'_, '_>,
    given: &Name,
    similar: &Name,
    rank: HintRank,
) -> Option<Hint> {
    // The loose `is_typo` was enough for a hint. A fix needs names that mean the same (`is_slip`):
    // `orders.v1` is worth a look if `orders.v2` is missing, but it is for other messages.
    let mut fix = None;
    let is_same_with_affix = is_affixed(given, similar) && !has_other_number(given, similar);
    if is_same_with_affix || is_slip(given, similar) {
        fix = context.try_exchange(similar);
    }
    if !context.router.may_have_exchange(given) {
        let problem = format!(
            "There is no exchange {given}, so the broker closes the channel with 404. Exchange \
             {similar} has a similar name."
        );
        let hint = Hint::new(rank, HintCause::SimilarExchange, problem, [fix]);
        return Some(hint.or_advice("Check which name the publisher should use."));
    }
    let goal = match context.question.intended {
        Some(queue) => format!("queue {}", Name::from(queue)),
        None => "a queue".into(),
    };
    let problem = format!(
        "Exchange {given} does not route the message to {goal}. Exchange {similar} has a similar \
         name, and does route it."
    );
    // An exchange without bindings was probably declared by the publisher with the wrong name.
    let rank = if context.router.vhost.bindings_from(given).is_empty() {
        HintRank::SmallMistake
    } else {
        rank
    };
    Hint::new(rank, HintCause::SimilarExchange, problem, [fix]).if_fixable()
}

/// Whether one name is the other with a prefix or a suffix that punctuation sets off.
/// For example, `orders.exchange` and `prod-orders` are both `orders` with such an addition.
fn is_affixed(left: &[u8], right: &[u8]) -> bool {
    let mut names = [left, right];
    names.sort_by_key(|name| name.len());
    let [short, long] = names;
    let after_short = long.strip_prefix(short).and_then(<[u8]>::first);
    let before_short = long.strip_suffix(short).and_then(<[u8]>::last);
    let joining_byte = after_short.or(before_short);
    joining_byte.is_some_and(u8::is_ascii_punctuation)
}

/// Hints for other vhosts in which the same message would succeed.
pub(in crate::analysis::explain) fn other_vhosts(
    explainer: &Explainer<'_>,
    question: &Question<'_>,
) -> Vec<Hint> {
    let message = &question.message;
    // Routing in a vhost first builds its indexes, which is expensive. So a cheap test comes first.
    let by_binding = explainer.vhosts_that_bind(message.exchange);
    // The default exchange routes by queue name.
    let by_name = explainer.vhosts_with_queue(message.routing_key);
    let enough = MAX_VHOSTS_TRIED + 1;
    let worth_trying: BTreeSet<&Name> = by_binding
        .take(enough)
        .chain(by_name.take(enough))
        .collect();
    worth_trying
        .into_iter()
        .filter(|name| name[..] != *question.vhost)
        .take(MAX_VHOSTS_TRIED)
        .filter_map(|name| other_vhost(explainer, question, name))
        .take(MAX_VHOSTS_SUGGESTED)
        .collect()
}

/// A hint if the message would succeed in the vhost `other`, on every node.
fn other_vhost(explainer: &Explainer<'_>, question: &Question<'_>, other: &Name) -> Option<Hint> {
    let routes = explainer.prepared(other)?.routes(&question.message);
    let intended = question.intended;
    if !routes.all().all(|route| reaches_queue(route, intended)) {
        return None;
    }
    let route = routes.first();
    let problem = format!(
        "The message is published in vhost {}. In vhost {other}, exchange {} would route it to {}.",
        Name::from(question.vhost),
        Name::from(question.message.exchange),
        describe_queues(route)
    );
    let asked_there = Question {
        vhost: other,
        ..*question
    };
    let itinerary = explainer.follow(&asked_there, &Details::default());
    // The other vhost is a fix only if the message is neither lost nor duplicated there.
    let is_lost = matches!(
        itinerary.outcome,
        JourneyOutcome::Dropped | JourneyOutcome::Blocked
    );
    let mut fix = None;
    // Against an empty fate, this asks whether any queue gets the message twice.
    if !is_lost && !Fate::of(&itinerary).repeats_in_a_queue(&Fate::default()) {
        fix = Some(Fix {
            vhost: Some(other.clone()),
            ..Fix::new(format!("connect to vhost {other}"))
        });
    }
    let hint = Hint::new(HintRank::Certain, HintCause::OtherVhost, problem, [fix]);
    Some(hint.or_advice("Check which vhost the publisher should use."))
}

/// A hint if the intended queue is known not to exist in this vhost.
fn missing_queue(context: &HintContext<'_, '_>) -> Option<Hint> {
    let queue = context.intended_here.as_ref()?;
    let vhost = context.router.vhost;
    if vhost.has(queue) != Some(false) {
        return None;
    }
    let mut message = format!(
        "There is no {queue} in vhost {}, so the message cannot reach it.",
        context.prepared.name
    );

    let mut similar = context
        .prepared
        .hint_index
        .queues_near(context.router, &queue.name);
    similar.retain(|name| is_typo(name, &queue.name));
    if !similar.is_empty() {
        let have = agree(similar.len(), "has a similar name", "have similar names");
        message += &format!(" The {} {have}.", named("queue", similar));
    }

    let vhosts_with_it: Vec<&Name> = context.explainer.vhosts_with_queue(&queue.name).collect();
    if !vhosts_with_it.is_empty() {
        message += &format!(
            " There is such a queue in {}, but only a shovel or federation leads to another \
             vhost. To ask about that queue, name its vhost too.",
            named("vhost", vhosts_with_it)
        );
    }

    if vhost.known.queues == Extent::Exported {
        message += " The queues were read from an export, which leaves out exclusive queues.";
    }
    message += " Check the name and the vhost, or declare and bind the queue.";
    // Distance 2 puts this after the hints for a refused message, which have 0 or 1.
    Some(Hint::of(HintCause::MissingQueue, message).with_distance(2))
}
