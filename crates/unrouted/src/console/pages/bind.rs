//! The form that creates a binding.
//!
//! `view.outline` is the chosen vhost's topology, with its policies applied and its dead bindings
//! known.

use maud::{Markup, html};
use serde_json::json;
use unrouted_core::plan::{Change, Plan};
use unrouted_core::{Binding, Destination, ExchangeType, Name, Value};

use super::{bindings, change};
use crate::console::answer::Detail;
use crate::console::fields::{self, ButtonStyle, ReasonNeed};
use crate::console::layout::NavSection;
use crate::console::notice::{Notice, Tone};
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::reply::{FormResult, HtmlPage, PageResult};
use crate::console::vhost_view::VhostView;
use crate::console::widgets;

const DESTINATION_KINDS: [(&str, &str); 2] = [
    ("queue", "A queue or a stream"),
    ("exchange", "An exchange"),
];
const X_MATCH_MODES: [(&str, &str); 4] = [
    ("all", "all: every argument must match"),
    ("any", "any: one argument must match"),
    (
        "all-with-x",
        "all-with-x: like all, but also compares x- headers (from 3.10)",
    ),
    (
        "any-with-x",
        "any-with-x: like any, but also compares x- headers (from 3.10)",
    ),
];
const MAX_SUGGESTED_QUEUES: usize = 500;

pub(in crate::console) fn submit(view: &VhostView) -> FormResult {
    let bind = read_change(view.params())?;
    let warnings = warnings(view, &bind);
    // `warned` is the checkbox "Create the binding anyway". It holds only for the binding and the
    // warnings that were on the page when it was ticked.
    let is_confirmed = view.params().has("warned")
        && fields::was_shown(view.params(), confirmation(&bind, &warnings));
    if warnings.is_empty() || is_confirmed {
        change::apply(view, bind)
    } else {
        Ok(Detail::Warnings(warnings).into())
    }
}

fn confirmation(bind: &Change, warnings: &[String]) -> String {
    json!([bind, warnings]).to_string()
}

fn read_change(params: &Params) -> Result<Change, Problem> {
    let name = fields::read_name(params, "destination", "the destination's name")?;
    let destination = if params.text("kind") == "exchange" {
        Destination::exchange(name)
    } else {
        Destination::queue(name)
    };
    let mut arguments = fields::read_table(params)?;
    if let Some(mode) = params.get("x-match") {
        let mode = Value::text(mode);
        if let Some(typed) = arguments.get("x-match").filter(|typed| **typed != mode) {
            return Err(Problem::bad_request(format!(
                "A row sets x-match to {typed}, but the menu has {mode}. Choose x-match in the \
                 menu, and clear that row."
            )));
        }
        arguments = arguments.with("x-match", mode);
    }
    let key = fields::read_name(params, "key", "the routing key")?;
    Ok(Change::Bind {
        source: params.name("exchange"),
        binding: Binding::new(key, destination, arguments),
    })
}

/// The warnings that the user must confirm before the binding is created. There are none for a
/// write that will be refused, so that it reaches the gate and is recorded.
fn warnings(view: &VhostView, bind: &Change) -> Vec<String> {
    if !view.are_writes_allowed() {
        return Vec::new();
    }
    match Plan::new(Some(&view.check.snapshot), &view.vhost, bind.clone()) {
        Ok(plan) => plan.warnings,
        Err(_) => Vec::new(),
    }
}

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let exchange = view.params().name("exchange");
    view.require_exchange(&exchange)?;
    let subtitle = html! { "From exchange " (widgets::exchange(view, &exchange)) };
    let body = html! {
        (widgets::back_to_exchange(view, &exchange))
        (widgets::heading("New binding", subtitle))
        @if exchange.is_empty() {
            (bindings::default_exchange_card())
        } @else {
            (fields::writes_off_notice(view))
            (form(view, &exchange))
        }
    };
    Ok(HtmlPage::new(NavSection::Exchanges, "New binding", body).into())
}

fn form(view: &VhostView, exchange: &Name) -> Markup {
    let params = view.params();
    let exchange_type = view.outline.matching(exchange);
    html! {
        form #bind .card.narrow method="post" action=(view.exchange_link("/bind", exchange)) {
            (fields::select(params, "kind", "To", &DESTINATION_KINDS))
            (destination_field(view))
            (fields::text(params, "key", "Routing key", binding_key_hint(exchange_type)))
            (argument_fields(params, exchange_type))
            (fields::reason(view, ReasonNeed::RequiredIfGuarded))
            @if let Some(Detail::Warnings(warnings)) = view.answer_detail() {
                (warnings_to_confirm(params, warnings))
            }
            .actions {
                (fields::submit(view, "Create binding", ButtonStyle::Primary))
                a .button href=(view.exchange_link("/bindings", exchange)) { "Cancel" }
            }
        }
    }
}

fn warnings_to_confirm(params: &Params, warnings: &[String]) -> Markup {
    html! {
        @for warning in warnings {
            (Notice::new(Tone::Warning, "Nothing has been created yet", warning))
        }
        @if let Ok(bind) = read_change(params) {
            (fields::shown(confirmation(&bind, warnings)))
        }
        // The box is never ticked from an earlier form, which may have had other warnings.
        (fields::checkbox(&Params::default(), "warned", "Create the binding anyway"))
    }
}

fn destination_field(view: &VhostView) -> Markup {
    let queues = view.outline.vhost().queues.keys();
    html! {
        label .field {
            span { "Name of the queue or exchange" }
            input .name name="destination" value=(view.params().text("destination"))
                list="queues" required autocomplete="off";
        }
        datalist #queues {
            @for queue in queues.take(MAX_SUGGESTED_QUEUES) {
                option value=(queue.lossy()) {}
            }
        }
    }
}

fn argument_fields(params: &Params, exchange_type: Option<ExchangeType>) -> Markup {
    html! {
        @if exchange_type == Some(ExchangeType::Headers) {
            (fields::select(params, "x-match", "x-match", &X_MATCH_MODES))
            (fields::typed_rows(params, "Headers to match"))
        } @else {
            // `name` is the field of an argument's name, so this is open if one was entered.
            details open[params.has_non_empty("name")] {
                summary { "Arguments" }
                (fields::typed_rows(params, "Most bindings need no arguments"))
            }
        }
    }
}

/// Says how an exchange reads the key of a binding.
fn binding_key_hint(exchange_type: Option<ExchangeType>) -> &'static str {
    match exchange_type {
        Some(ExchangeType::Direct) => {
            "A message's key must equal this key exactly. * and # are not wildcards here."
        }
        Some(ExchangeType::Topic) => {
            "Words with dots between them. * matches exactly one word. # matches zero or more."
        }
        Some(ExchangeType::Fanout) => {
            "A fanout exchange ignores the key. The destination gets every message."
        }
        Some(ExchangeType::Headers) => {
            "A headers exchange ignores the key, and matches on the arguments below."
        }
        Some(ExchangeType::ConsistentHash) => {
            "Enter a whole number. It is the destination's weight: the higher it is, the larger \
             the destination's share of the keys."
        }
        _ => fields::PLUGIN_KEY_HINT,
    }
}
