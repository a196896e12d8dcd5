use maud::html;
use unrouted_core::plan::{Change, Plan};
use unrouted_core::{Binding, Destination, ExchangeType, Value};

use super::{bindings, remove};
use crate::console::fields;
use crate::console::layout::Section;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets::{self, Notice, Tone};

const MATCHES: [(&str, &str); 4] = [
    ("all", "all: every argument must match"),
    ("any", "any: one is enough"),
    ("all-with-x", "all-with-x: also those that start with x-"),
    ("any-with-x", "any-with-x: also those that start with x-"),
];
const MOST_SUGGESTIONS: usize = 500;

pub(in crate::console) fn form(view: &View<'_, '_>) -> Result<Reply, Problem> {
    page(view, None, &[])
}

pub(in crate::console) fn submit(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let change = match read(view) {
        Ok(change) => change,
        Err(problem) => return page(view, Some(problem), &[]),
    };
    if view.allows_writes() && !view.params.has("warned") {
        let plan = Plan::new(Some(&view.examined.snapshot), &view.vhost, change.clone());
        if let Some(plan) = plan.ok().filter(|plan| !plan.warnings.is_empty()) {
            return page(view, None, &plan.warnings);
        }
    }
    remove::make(view, change).or_else(|problem| page(view, Some(problem), &[]))
}

fn read(view: &View<'_, '_>) -> Result<Change, Problem> {
    let (params, name) = (
        view.params,
        fields::read_short(view.params, "destination", "the destination's name")?,
    );
    let destination = if params.text("kind") == "exchange" {
        Destination::exchange(name)
    } else {
        Destination::queue(name)
    };
    let arguments = params
        .get("x-match")
        .into_iter()
        .fold(fields::read_table(params)?, |table, mode| {
            table.with("x-match", Value::text(mode))
        });
    let binding = Binding::new(
        fields::read_short(params, "key", "the key")?,
        destination,
        arguments,
    );
    Ok(Change::Bind {
        source: params.get("exchange").unwrap_or_default(),
        binding,
    })
}

fn key_hint(kind: Option<ExchangeType>) -> &'static str {
    match kind {
        Some(ExchangeType::Direct) => {
            "A direct exchange compares the whole key exactly. * and # are plain characters here."
        }
        Some(ExchangeType::Topic) => {
            "Words between dots: * stands for exactly one word, and # for any number, even none."
        }
        Some(ExchangeType::Fanout) => {
            "A fanout exchange ignores the key: the destination gets every message."
        }
        Some(ExchangeType::Headers) => {
            "A headers exchange ignores the key, and matches on the arguments below."
        }
        Some(ExchangeType::ConsistentHash) => {
            "A whole number: the destination's weight on the hash ring."
        }
        _ => "The exchange's plugin decides what it means.",
    }
}

fn page(
    view: &View<'_, '_>,
    problem: Option<Problem>,
    warnings: &[String],
) -> Result<Reply, Problem> {
    let ((name, _), params) = (view.exchange()?, view.params);
    let (kind, back) = (
        view.outline.matching(&name),
        view.link("/bindings").with("exchange", &*name),
    );
    let body = html! {
        a .back href=(back) { (widgets::exchange_title(&name)) }
        (widgets::heading("New binding", html! { "From exchange " (widgets::exchange(view, &name)) }, html! {}))
        @if let Some(problem) = &problem { (problem.notice) }
        @if name.is_empty() { section .card { (widgets::empty("No bindings to make", bindings::DEFAULT_EXCHANGE)) } } @else {
            (fields::forewarning(view))
            form .card.narrow method="post" action=(view.link("/bind").with("exchange", &*name)) {
                (fields::select("kind", "To", &params.text("kind"), &[("queue", "A queue (a stream is bound as a queue)"), ("exchange", "An exchange")]))
                label .field {
                    span { "Its name" }
                    input .name name="destination" value=(params.text("destination")) list="queues" required autocomplete="off";
                }
                datalist #queues { @for queue in view.outline.vhost().queues.keys().take(MOST_SUGGESTIONS) { option value=(queue.lossy()) {} } }
                (fields::text(params, "key", "Routing key", key_hint(kind)))
                @if kind == Some(ExchangeType::Headers) {
                    (fields::select("x-match", "x-match", &params.text("x-match"), &MATCHES))
                    (fields::typed_rows(params, "Headers to match"))
                } @else {
                    details open[params.all("name").any(|name| !name.is_empty())] { summary { "Arguments" } (fields::typed_rows(params, "Rarely needed on this type")) }
                }
                (fields::reason(view, view.is_guarded()))
                @for warning in warnings { (Notice::new(Tone::Doubtful, "Nothing has been created yet", warning)) }
                @if !warnings.is_empty() { (fields::checkbox("warned", "Create it all the same", false)) }
                .actions { (fields::submit(view, "Create binding", false)) a .button href=(back) { "Cancel" } }
            }
        }
    };
    Ok(Page::new(Section::Exchanges, "New binding", body)
        .despite(problem.as_ref())
        .into())
}
