//! The parts that forms share, each with the function that reads it back.

use maud::{Markup, html};
use unrouted_core::{ExchangeType, Name, Table};

use super::params::Params;
use super::reply::Problem;
use super::visit::Visit;
use super::widgets::{Notice, Tone};
use crate::header;

const TYPES: [&str; 7] = [
    "string",
    "int",
    "double",
    "bool",
    "timestamp",
    "void",
    "json",
];

pub(super) fn token(visit: &Visit<'_>) -> Markup {
    html! { @if let Some(session) = visit.session() { input type="hidden" name="token" value=(session.token); } }
}

pub(super) fn text(params: &Params, field: &str, label: &str, hint: &str) -> Markup {
    html! {
        label .field {
            span { (label) }
            input .name name=(field) value=(params.text(field)) autocomplete="off" spellcheck="false";
            @if !hint.is_empty() { small { (hint) } }
        }
    }
}

/// A name or a key, which AMQP bounds.
pub(super) fn read_short(params: &Params, field: &str, what: &str) -> Result<Name, Problem> {
    let name = params.get(field).unwrap_or_default();
    header::short(what, &name).map_err(Problem::mistake)?;
    Ok(name)
}

pub(super) fn select(field: &str, label: &str, chosen: &str, options: &[(&str, &str)]) -> Markup {
    html! {
        label .field {
            span { (label) }
            select name=(field) { @for (value, text) in options { option value=(value) selected[*value == chosen] { (text) } } }
        }
    }
}

pub(super) fn checkbox(field: &str, label: &str, is_ticked: bool) -> Markup {
    html! { label .check { input type="checkbox" name=(field) value="1" checked[is_ticked]; (label) } }
}

/// How an exchange reads a published message's key.
pub(super) fn key_hint(exchange: &Name, kind: Option<ExchangeType>) -> &'static str {
    match kind {
        _ if exchange.is_empty() => "On the default exchange, the key is the name of a queue.",
        Some(ExchangeType::Direct) => {
            "A direct exchange needs the binding's key exactly, in the same case."
        }
        Some(ExchangeType::Topic) => {
            "Words between dots. In a published key, * and # are plain characters."
        }
        Some(ExchangeType::Fanout) => {
            "Ignored: a fanout exchange copies to everything that is bound."
        }
        Some(ExchangeType::Headers) => "Ignored: a headers exchange matches on the headers.",
        Some(ExchangeType::ConsistentHash | ExchangeType::ModulusHash) => {
            "Its hash picks one of the destinations."
        }
        _ => "The exchange's plugin decides what it means.",
    }
}

/// Headers or arguments: the rows that were sent, and one more.
pub(super) fn typed_rows(params: &Params, legend: &str) -> Markup {
    let blank = Name::default();
    let rows = rows(params).chain([[&blank; 3]]);
    html! {
        fieldset .rows {
            legend { (legend) }
            @for [name, kind, value] in rows {
                .row {
                    input .name name="name" value=(name.lossy()) placeholder="Name" aria-label="Name" autocomplete="off";
                    select name="type" aria-label="Type" { @for own in TYPES { option selected[kind == own] { (own) } } }
                    input .name name="value" value=(value.lossy()) placeholder="Value" aria-label="Value" autocomplete="off";
                }
            }
            small { button .quiet type="button" data-add-row { "Add another" } " Types count: the number 3 does not match the string \"3\"." }
        }
    }
}

fn rows(params: &Params) -> impl Iterator<Item = [&Name; 3]> {
    let rows = params
        .all("name")
        .zip(params.all("type"))
        .zip(params.all("value"));
    rows.map(|((name, kind), value)| [name, kind, value])
        .filter(|[name, _, value]| !name.is_empty() || !value.is_empty())
}

pub(super) fn read_table(params: &Params) -> Result<Table, Problem> {
    let field = |[name, kind, value]: [&Name; 3]| match header::typed(&kind.lossy(), &value.lossy())
    {
        _ if name.is_empty() => Err(Problem::mistake(format!("the value {value} has no name"))),
        Some(typed) => Ok((
            name.clone(),
            typed.map_err(|cause| Problem::mistake(format!("{name}: {cause}")))?,
        )),
        None => Err(Problem::mistake(format!("{kind} is not a type"))),
    };
    header::table(rows(params).map(field).collect::<Result<_, _>>()?).map_err(Problem::mistake)
}

pub(super) fn reason(visit: &Visit<'_>, is_needed: bool) -> Markup {
    html! {
        label .field {
            span { "Reason" @if !is_needed { span .muted { " (optional)" } } }
            input name="reason" value=(visit.params.text("reason")) required[is_needed] maxlength="1000" autocomplete="off";
            small { "It goes into the journal, with your account's name." }
        }
    }
}

/// The button of a write. It stays on where a guard will refuse, since it is the server that guards.
pub(super) fn submit(visit: &Visit<'_>, label: &str, takes_away: bool) -> Markup {
    let is_recording = visit.standing.is_none();
    html! {
        (token(visit))
        button #submit .primary[!takes_away] .danger[takes_away] disabled[is_recording] { (label) }
    }
}

/// Says beforehand that a write will not go through.
pub(super) fn forewarning(visit: &Visit<'_>) -> Markup {
    html! {
        @if visit.standing.is_none() {
            (Notice::new(Tone::Notable, "This is a recording", "There is no broker to write to."))
        } @else if !visit.allows_writes() && !visit.is_post() {
            (Notice::new(Tone::Doubtful, "Writes are off", "This connection is read-only or frozen. The attempt would be refused, and recorded."))
        }
    }
}
