//! Hints for headers that nearly match a binding of a headers exchange.
//!
//! A *condition* is an argument of the binding that names a header. The binding's value is
//! `wanted`, and the message's header is `given`. A *hop* is one exchange that the message passes.
//! Each `try_` method of the context gives a fix only if it works and does no harm.

use super::cause::HintCause;
use super::context::HintContext;
use super::fixes::NO_CHANGE;
use super::hint::{Fix, Hint, HintRank};
use super::lookups::bindings_between;
use crate::model::name::Name;
use crate::model::spelling::{is_near, is_slip, lowercase, without_blanks};
use crate::model::spelling_index::FEW_NAMES;
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::{Table, Value};
use crate::routing::route::headers::{XMatch, conditions, holds, skipped};
use crate::routing::route::{Hop, Message};

const MAX_BINDINGS_TRIED: usize = 20;
const MAX_HINTS_PER_EXCHANGE: usize = 3;
/// Hints of one rank are sorted by distance. Each header that must change weighs as much as one
/// wrong word in a key.
const DISTANCE_PER_HEADER: u32 = 10;

const ADVICE: &str = "If the headers are a mistake, correct the publisher. If they are right, the \
                      queue that should get the message needs a binding for them.";

/// A condition of a binding that the message does not meet.
struct FailedCondition<'c> {
    rank: HintRank,
    cause: HintCause,
    name: &'c Name,
    wanted: &'c Value,
    /// The message's header with that name, or else with a similar name.
    given: Option<&'c (Name, Value)>,
    /// How many headers must change before the binding matches.
    changes_needed: usize,
}

pub(super) fn hints(context: &HintContext<'_, '_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for hop in context.compared_hops() {
        if hop.kind == Some(ExchangeType::Headers) {
            hints.extend(hints_for_hop(context, hop));
        }
    }
    hints
}

fn hints_for_hop(context: &HintContext<'_, '_>, hop: &Hop<'_>) -> Vec<Hint> {
    let mut bindings: Vec<(&Binding, Option<FailedCondition>)> = Vec::new();
    let all = context.router.vhost.bindings_from(hop.exchange);
    let is_large = all.len() > FEW_NAMES;
    let compared = if is_large {
        likely_bindings(context, hop.exchange)
    } else {
        all.iter().collect()
    };
    for binding in compared {
        if context.would_help(hop, binding) {
            bindings.push((binding, nearest_failure(context, binding)));
        }
    }
    // The smallest mistake comes first. A binding in which no condition fails has the sort key
    // `None`, and so comes before all others: only its `x-match` can be at fault.
    bindings.sort_by_key(|(_, failure)| {
        let failure = failure.as_ref()?;
        Some((failure.rank, failure.changes_needed))
    });
    let has_rivals = bindings.len() > 1 || is_large;
    bindings
        .into_iter()
        .take(MAX_BINDINGS_TRIED)
        .filter_map(|(binding, failure)| {
            x_match_mistake(context, hop.exchange, binding).or_else(|| {
                let failure = failure?;
                let is_guess = is_guess(context, binding, has_rivals);
                let hint = header_mistake(context, hop.exchange, binding, &failure, is_guess)?;
                Some(hint.or_advice(ADVICE))
            })
        })
        .take(MAX_HINTS_PER_EXCHANGE)
        .collect()
}

/// Of very many bindings: those with a condition that is spelt much like one of the message's
/// headers, and the first few of the intended queue, or else of the exchange.
fn likely_bindings<'a>(context: &HintContext<'_, 'a>, exchange: &Name) -> Vec<&'a Binding> {
    let router = context.router;
    let mut bindings: Vec<&Binding> = match &context.intended_here {
        Some(queue) => bindings_between(router, exchange, queue)
            .take(MAX_BINDINGS_TRIED)
            .collect(),
        None => router
            .vhost
            .bindings_from(exchange)
            .iter()
            .take(MAX_BINDINGS_TRIED)
            .collect(),
    };
    for header in context.message.headers.iter() {
        let index = &context.prepared.hint_index;
        bindings.extend(index.bindings_near_header(router, exchange, &spelling_of(header)));
    }
    bindings.sort_unstable();
    bindings.dedup();
    bindings
}

/// A header or a condition as one word.
pub(super) fn spelling_of((name, value): &(Name, Value)) -> Vec<u8> {
    [&name[..], &loose_text(value)].concat()
}

/// Whether headers that match the binding could say something else than the publisher means. That
/// is so if a value differs by more than a typing mistake, or if a header is missing and
/// `has_rivals`: other bindings could be meant too. With `x-match: any`, one clear condition is
/// enough to rule out a guess. Otherwise all must be clear.
fn is_guess(context: &HintContext<'_, '_>, binding: &Binding, has_rivals: bool) -> bool {
    let mut failures = Vec::new();
    for (name, wanted) in unmet_conditions(context, binding) {
        // The last argument, `changes_needed`, plays no part here.
        failures.push(FailedCondition::new(
            name,
            wanted,
            context.message.headers,
            1,
        ));
    }
    // `NearMiss` is the rank of a value that is really different (`given` is set), and of a missing
    // header.
    let is_unclear = |failure: &FailedCondition<'_>| {
        failure.rank == HintRank::NearMiss && (failure.given.is_some() || has_rivals)
    };
    if XMatch::of(&binding.arguments).any {
        failures.iter().all(is_unclear)
    } else {
        failures.iter().any(is_unclear)
    }
}

fn unmet_conditions<'b>(
    context: &HintContext<'_, '_>,
    binding: &'b Binding,
) -> Vec<&'b (Name, Value)> {
    let headers = context.message.headers;
    conditions(&binding.arguments)
        .filter(|(name, wanted)| !holds(name, wanted, headers, context.router.number_comparison))
        .collect()
}

/// Of the conditions that fail, the one that looks most like a small mistake.
fn nearest_failure<'c>(
    context: &HintContext<'c, '_>,
    binding: &'c Binding,
) -> Option<FailedCondition<'c>> {
    let unmet = unmet_conditions(context, binding);
    let changes_needed = if XMatch::of(&binding.arguments).any {
        1
    } else {
        unmet.len()
    };
    let headers = context.message.headers;
    unmet
        .into_iter()
        .map(|(name, wanted)| FailedCondition::new(name, wanted, headers, changes_needed))
        // Within a rank, a header that is present but wrong comes before one that is missing.
        .min_by_key(|failure| (failure.rank, failure.given.is_none()))
}

impl<'c> FailedCondition<'c> {
    fn new(name: &'c Name, wanted: &'c Value, headers: &'c Table, changes_needed: usize) -> Self {
        // `is_near` finds a header with a misspelt name. The stricter `is_slip` below decides
        // whether another value is only a typing mistake, and so still means the same.
        let given = headers
            .iter()
            .find(|(given, _)| given == name)
            .or_else(|| headers.iter().find(|(given, _)| is_near(given, name)));
        let (rank, cause) = match given {
            None => (HintRank::NearMiss, HintCause::HeaderMissing),
            Some((given, _)) if given != name => (HintRank::SmallMistake, HintCause::HeaderName),
            // The values differ even if type, case and white space are ignored.
            Some((_, value)) if loose_text(value) != loose_text(wanted) => {
                if is_slip(&loose_text(value), &loose_text(wanted)) {
                    (HintRank::SmallMistake, HintCause::HeaderValue)
                } else {
                    (HintRank::NearMiss, HintCause::HeaderValue)
                }
            }
            Some((_, value)) if type_name(value) != type_name(wanted) => {
                (HintRank::SmallMistake, HintCause::HeaderType)
            }
            // The same type and nearly the same value, such as "EU" and "eu".
            Some(_) => (HintRank::SmallMistake, HintCause::HeaderValue),
        };
        Self {
            rank,
            cause,
            name,
            wanted,
            given,
            changes_needed,
        }
    }

    fn describe(&self) -> String {
        let Self { name, wanted, .. } = *self;
        let mut description = match self.given {
            Some((given, _)) if given != name => {
                format!("The message has the header {given}, but the binding needs {name}.")
            }
            Some((_, value)) => format!(
                "The header {name} is the {} {value}, but the binding needs the {} {wanted}.",
                type_name(value),
                type_name(wanted)
            ),
            None if *wanted == Value::Void => {
                format!("The message has no header {name}, which the binding needs.")
            }
            None => format!(
                "The message has no header {name}, which the binding needs with the value {wanted}."
            ),
        };
        if self.cause == HintCause::HeaderType {
            description += " The broker does not treat these two types as equal.";
        }
        if self.changes_needed > 1 {
            description += &format!(
                " All conditions of the binding must hold, and {} of them fail.",
                self.changes_needed
            );
        }
        description
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::LongStr(_) | Value::Binary(_) => "string",
        Value::Float(_) | Value::Double(_) => "floating-point number",
        Value::Bool(_) => "boolean",
        _ if value.as_integer().is_some() => "number",
        _ => "value",
    }
}

/// A value's text without type, case or white space, so that 3, 3.0 and "3" are equal.
fn loose_text(value: &Value) -> Vec<u8> {
    let mut text = match value.as_text() {
        Some(text) => text.lossy().into_owned(),
        None => value.to_string(),
    };
    if let Ok(number) = text.parse::<f64>() {
        text = number.to_string();
    }
    lowercase(&without_blanks(text.as_bytes()))
}

/// The sentence that every hint of this file starts with.
fn does_not_match(exchange: &Name, binding: &Binding) -> String {
    format!(
        "The message does not match the binding of exchange {exchange} to {}.",
        binding.destination
    )
}

/// A hint if corrected headers would remove the miss. They are offered as a fix unless `is_guess`.
fn header_mistake(
    context: &HintContext<'_, '_>,
    exchange: &Name,
    binding: &Binding,
    failure: &FailedCondition<'_>,
    is_guess: bool,
) -> Option<Hint> {
    let headers = corrected_headers(context, binding, failure);
    let corrected = Message {
        headers: &headers,
        ..context.message
    };
    if !context.removes_miss(&corrected, NO_CHANGE) {
        return None;
    }
    let problem = format!(
        "{} {}",
        does_not_match(exchange, binding),
        failure.describe()
    );
    let mut by_headers = None;
    if !is_guess {
        by_headers = context.try_headers(&headers);
    }
    // The message's value may be right, and need a binding of its own. That is so if only its type
    // differs, or if it is a different value and the binding leads to the intended queue.
    let is_for_intended = context.intended_here.as_ref() == Some(&binding.destination);
    let is_new_value = failure.cause == HintCause::HeaderValue && is_guess && is_for_intended;
    let mut by_binding = None;
    if (failure.cause == HintCause::HeaderType || is_new_value)
        && let Some((name, value)) = failure.given
    {
        let arguments = binding.arguments.with(name.clone(), value.clone());
        by_binding = try_arguments(context, exchange, binding, arguments);
    }
    let fixes = [by_headers, by_binding];
    let hint = Hint::new(failure.rank, failure.cause, problem, fixes);
    Some(hint.with_distance(failure.changes_needed as u32 * DISTANCE_PER_HEADER))
}

/// The message's headers with the changes that make the binding match.
fn corrected_headers(
    context: &HintContext<'_, '_>,
    binding: &Binding,
    failure: &FailedCondition<'_>,
) -> Table {
    let mut headers = context.message.headers.clone();
    for (name, wanted) in unmet_conditions(context, binding) {
        // If one change is enough, as with `x-match: any`, only the header of `failure` changes.
        // Otherwise the header of every unmet condition does.
        if failure.changes_needed > 1 || name == failure.name {
            let value = match wanted {
                // A void condition accepts any value.
                Value::Void => Value::text("x"),
                wanted => wanted.clone(),
            };
            headers = headers.with(name.clone(), value);
        }
    }
    headers
}

/// A hint for a binding whose `x-match: any` keeps it from matching. Either the binding tests an
/// `x-` header, which `any` ignores, or it has no condition at all. In the first case there is a
/// hint only if `any-with-x` would work.
fn x_match_mistake(
    context: &HintContext<'_, '_>,
    exchange: &Name,
    binding: &Binding,
) -> Option<Hint> {
    let x_match = XMatch::of(&binding.arguments);
    if !x_match.any {
        return None;
    }
    let try_x_match = |changed: XMatch| {
        let arguments = binding
            .arguments
            .with("x-match", Value::text(changed.name()));
        try_arguments(context, exchange, binding, arguments)
    };
    if let Some((name, _)) = skipped(&binding.arguments).next() {
        let problem = format!(
            "{} The binding names the header {name}, but `x-match: any` ignores every argument \
             that starts with `x-`. `any-with-x` compares those too, but needs RabbitMQ 3.10 or \
             later. On an older version, rename the header.",
            does_not_match(exchange, binding)
        );
        let fix = try_x_match(XMatch {
            with_x: true,
            ..x_match
        });
        return Hint::new(HintRank::SmallMistake, HintCause::XHeader, problem, [fix]).if_fixable();
    }
    if conditions(&binding.arguments).next().is_some() {
        return None;
    }
    let problem = format!(
        "{} The binding has `x-match: any` and no condition, so it matches nothing.",
        does_not_match(exchange, binding)
    );
    let fix = try_x_match(XMatch {
        any: false,
        ..x_match
    });
    let hint = Hint::new(
        HintRank::NearMiss,
        HintCause::HeadersMatchNothing,
        problem,
        [fix],
    );
    Some(hint.or_advice("Add a binding that has a condition."))
}

/// The fix of adding the same binding with other arguments, if that works.
fn try_arguments(
    context: &HintContext<'_, '_>,
    exchange: &Name,
    binding: &Binding,
    arguments: Table,
) -> Option<Fix> {
    let changed = Binding::new(binding.key.clone(), binding.destination.clone(), arguments);
    context.try_binding(exchange, &changed)
}
