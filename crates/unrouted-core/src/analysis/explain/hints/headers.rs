//! The headers nearly match a binding of a headers exchange.

use super::{Hint, Inquiry, Rank};
use crate::model::name::Name;
use crate::model::spelling::{is_slip, lowercase, without_blanks};
use crate::model::topology::{Binding, ExchangeType};
use crate::model::value::{Table, Value};
use crate::routing::route::headers::{Mode, conditions, holds, skipped};

pub(super) fn hints(inquiry: &Inquiry<'_, '_>) -> Vec<Hint> {
    let mut hints = Vec::new();
    for hop in inquiry
        .hops()
        .filter(|hop| hop.kind == Some(ExchangeType::Headers))
    {
        let bindings = inquiry
            .router
            .vhost
            .bindings_from(hop.exchange)
            .iter()
            .filter(|binding| inquiry.is_promising(hop, binding));
        let mut near: Vec<(Option<Gap>, &Binding)> = bindings
            .map(|binding| (nearest_gap(inquiry, binding), binding))
            .collect();
        near.sort_by_key(|(gap, _)| gap.as_ref().map(|gap| (gap.rank, gap.failures)));
        let hint = |(gap, binding)| {
            x_headers(inquiry, hop.exchange, binding)
                .or_else(|| mismatch(inquiry, hop.exchange, binding, gap?))
        };
        hints.extend(near.into_iter().take(20).filter_map(hint).take(3));
    }
    hints
}

/// One condition that fails.
struct Gap<'g> {
    rank: Rank,
    cause: &'static str,
    name: &'g Name,
    wanted: &'g Value,
    /// The header that was probably meant for it.
    given: Option<&'g (Name, Value)>,
    /// How many conditions would have to be met.
    failures: usize,
}

fn type_in_words(value: &Value) -> &'static str {
    match value {
        Value::LongStr(_) | Value::Binary(_) => "the string",
        Value::Float(_) | Value::Double(_) => "the floating-point number",
        Value::Bool(_) => "the boolean",
        _ if value.as_integer().is_some() => "the number",
        _ => "the value",
    }
}

/// The value as someone would type it, so that 3, 3.0 and "3" come out alike.
fn as_typed(value: &Value) -> Vec<u8> {
    let text = value
        .as_text()
        .map_or_else(|| value.to_string(), |text| text.lossy().into_owned());
    text.parse::<f64>()
        .map_or(text, |number| number.to_string())
        .into_bytes()
}

fn failing<'g>(inquiry: &Inquiry<'_, '_>, binding: &'g Binding) -> Vec<&'g (Name, Value)> {
    conditions(&binding.arguments)
        .filter(|(name, wanted)| {
            !holds(
                name,
                wanted,
                inquiry.message.headers,
                inquiry.router.numbers,
            )
        })
        .collect()
}

fn nearest_gap<'g>(inquiry: &Inquiry<'g, '_>, binding: &'g Binding) -> Option<Gap<'g>> {
    let (failing, headers) = (failing(inquiry, binding), inquiry.message.headers);
    let failures = if Mode::of(&binding.arguments).any {
        1
    } else {
        failing.len()
    };
    let gap = |(name, wanted): &'g (Name, Value)| {
        let given = headers
            .iter()
            .find(|(given, _)| given == name)
            .or_else(|| headers.iter().find(|(given, _)| is_slip(given, name)));
        let loosely = |value| lowercase(&without_blanks(&as_typed(value)));
        let (rank, cause) = match given {
            Some((given, _)) if given != name => (Rank::Slip, "header-name"),
            Some((_, value))
                if type_in_words(value) != type_in_words(wanted)
                    && loosely(value) == loosely(wanted) =>
            {
                (Rank::Slip, "header-type")
            }
            Some((_, value)) if loosely(value) == loosely(wanted) => (Rank::Slip, "header-value"),
            Some(_) => (Rank::Near, "header-value"),
            None => (Rank::Near, "header-missing"),
        };
        Gap {
            rank,
            cause,
            name,
            wanted,
            given,
            failures,
        }
    };
    failing
        .into_iter()
        .map(gap)
        .min_by_key(|gap| (gap.rank, gap.given.is_none()))
}

fn mismatch(
    inquiry: &Inquiry<'_, '_>,
    exchange: &Name,
    binding: &Binding,
    gap: Gap<'_>,
) -> Option<Hint> {
    let (name, wanted) = (gap.name, gap.wanted);
    let wants = format!(
        "the binding of exchange {exchange} to {} wants",
        binding.destination
    );
    let mut culprit = match gap.given {
        Some((given, _)) if given != name => {
            format!("The message has the header {given}, and {wants} {name}.")
        }
        Some((_, value)) => format!(
            "The header {name} is {} {value}, and {wants} {} {wanted}.",
            type_in_words(value),
            type_in_words(wanted)
        ),
        None => format!(
            "The message has no header {name}, and {wants} {}.",
            if *wanted == Value::Void {
                "one".into()
            } else {
                wanted.to_string()
            }
        ),
    };
    if gap.cause == "header-type" {
        culprit += " Values of different types never match.";
    }
    if gap.failures > 1 {
        culprit += &format!(
            " It needs all of its conditions, and {} fail.",
            gap.failures
        );
    }
    let needed = failing(inquiry, binding)
        .into_iter()
        .filter(|(other, _)| gap.failures > 1 || other == name);
    let set = |headers: Table, (name, wanted): &(Name, Value)| {
        headers.with(
            name.clone(),
            if *wanted == Value::Void {
                Value::text("x")
            } else {
                wanted.clone()
            },
        )
    };
    let by_headers = inquiry.with_headers(&needed.fold(inquiry.message.headers.clone(), set));
    let retyped = gap
        .given
        .filter(|_| gap.cause == "header-type")
        .map(|(_, value)| binding.arguments.with(name.clone(), value.clone()));
    let by_binding = retyped.and_then(|arguments| {
        inquiry.with_binding(
            exchange,
            &Binding {
                arguments,
                ..binding.clone()
            },
        )
    });
    let hint = Hint::new(gap.rank, gap.cause, culprit, [by_headers, by_binding]).if_fixable()?;
    Some(Hint {
        distance: gap.failures as u32 * 10,
        ..hint
    })
}

fn x_headers(inquiry: &Inquiry<'_, '_>, exchange: &Name, binding: &Binding) -> Option<Hint> {
    let (mode, destination) = (Mode::of(&binding.arguments), &binding.destination);
    let in_mode = |mode: Mode| Binding {
        arguments: binding.arguments.with("x-match", Value::text(mode.name())),
        ..binding.clone()
    };
    if let Some((name, _)) = skipped(&binding.arguments).next().filter(|_| mode.any) {
        let culprit = format!(
            "The binding of exchange {exchange} to {destination} names the header {name}, but `x-match: any` skips every argument that starts with `x-`."
        );
        let fix = inquiry.with_binding(
            exchange,
            &in_mode(Mode {
                with_x: true,
                ..mode
            }),
        );
        return Hint::new(Rank::Slip, "x-header", culprit, [fix]).if_fixable();
    }
    let culprit = format!(
        "The binding of exchange {exchange} to {destination} has `x-match: any` and no condition, so it matches nothing."
    );
    let is_empty = mode.any && conditions(&binding.arguments).next().is_none();
    is_empty.then(|| {
        Hint::new(
            Rank::Near,
            "headers-match-nothing",
            culprit,
            [inquiry.with_binding(exchange, &in_mode(Mode { any: false, ..mode }))],
        )
    })
}
