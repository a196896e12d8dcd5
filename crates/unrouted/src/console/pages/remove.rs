//! Removing a binding or an exchange: the effect first, and then the reason.

use maud::html;
use unrouted_core::plan::{Change, Plan};
use unrouted_core::{Binding, Name};

use crate::console::fields;
use crate::console::layout::Section;
use crate::console::params::Link;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets::{self, Notice, Tone, sentence};

const LOOK_ALIKES: &str = "several bindings look like this one, and the management API does not tell their argument \
                           types. To remove one, start the console with --dist or --ctl, or use `unrouted unbind`";

/// The binding travels as JSON, which keeps its arguments' exact types.
pub(super) fn unbind_link(view: &View<'_, '_>, exchange: &Name, binding: &Binding) -> Link {
    view.link("/unbind")
        .with("exchange", &**exchange)
        .with("binding", serde_json::json!(binding).to_string())
}

fn read(view: &View<'_, '_>, only_if_unused: bool) -> Result<Change, Problem> {
    let name = view.params.get("exchange").unwrap_or_default();
    if view.head.uri.path() == "/delete-exchange" {
        return Ok(Change::DeleteExchange {
            name,
            only_if_unused,
        });
    }
    let binding = serde_json::from_str(&view.params.text("binding"))
        .map_err(|_| Problem::mistake("the address names no binding"))?;
    Ok(Change::Unbind {
        source: name,
        binding,
    })
}

pub(in crate::console) fn form(view: &View<'_, '_>) -> Result<Reply, Problem> {
    page(view, None)
}

/// A request that lost its fields must not count as a cleared tick, so the form says that it offered one.
fn wants_only_unused(view: &View<'_, '_>) -> bool {
    view.params.has("only-if-unused") || !view.params.has("tick-offered")
}

pub(in crate::console) fn submit(view: &View<'_, '_>) -> Result<Reply, Problem> {
    make(view, read(view, wants_only_unused(view))?).or_else(|problem| page(view, Some(problem)))
}

/// Takes any change through the gate, and leads on to where it shows.
pub(super) fn make(view: &View<'_, '_>, change: Change) -> Result<Reply, Problem> {
    let changed = view
        .console
        .wait(view.gate()?.change(&view.vhost, change, |_| {}, &|_| {}))?;
    view.settle();
    let (tone, title) = match changed.outcome {
        "applied" => (Tone::Good, "Done"),
        "unverified" => (Tone::Doubtful, "Done, by the broker's word"),
        _ => (Tone::Bad, "The broker agreed, and something is wrong"),
    };
    let exchange = view.params.get("exchange").unwrap_or_default();
    let remains = view.console.feed.now().status.examined.is_some_and(|now| {
        now.snapshot
            .vhost(&view.vhost)
            .is_ok_and(|vhost| vhost.exchange(&exchange).is_some())
    });
    let next = if remains {
        view.link("/bindings").with("exchange", &*exchange)
    } else {
        view.link("/exchanges")
    };
    Ok(Reply::Onwards(
        next,
        Notice::new(tone, title, changed.summary),
    ))
}

fn page(view: &View<'_, '_>, problem: Option<Problem>) -> Result<Reply, Problem> {
    // Planned as if the tick were cleared, so that the effect on an exchange in use shows too.
    let chosen = read(view, false)?;
    let plan = match Plan::new(Some(&view.examined.snapshot), &view.vhost, chosen.clone()) {
        Ok(plan) if plan.change == chosen => plan,
        // The plan has found a similar binding, which is not the one that was chosen.
        Ok(_) => {
            return Err(
                problem.unwrap_or_else(|| Problem::mistake("that binding is no longer there"))
            );
        }
        Err(objection) => return Err(problem.unwrap_or_else(|| Problem::mistake(objection))),
    };
    let exchange = view.params.get("exchange").unwrap_or_default();
    let back = view.link("/bindings").with("exchange", &*exchange);
    let (title, action, about) = match &plan.change {
        Change::Unbind { binding, .. } => {
            let criterion = widgets::criterion(view.outline.matching(&exchange), binding);
            let about = html! { (widgets::exchange(view, &exchange)) " → " (widgets::object(view, &binding.destination)) ", " (criterion) };
            (
                "Remove binding",
                unbind_link(view, &exchange, binding),
                about,
            )
        }
        _ => (
            "Delete exchange",
            view.link("/delete-exchange").with("exchange", &*exchange),
            widgets::exchange(view, &exchange),
        ),
    };
    if plan.is_ambiguous {
        return Err(problem.unwrap_or_else(|| Problem::mistake(LOOK_ALIKES)));
    }
    let consequence = plan
        .summary
        .strip_prefix(&plan.change.act())
        .unwrap_or(&plan.summary)
        .trim_start_matches([':', ' ']);
    let body = html! {
        a .back href=(back) { (widgets::exchange_title(&exchange)) }
        (widgets::heading(title, about, html! {}))
        @if let Some(problem) = &problem { (problem.notice) }
        (fields::forewarning(view))
        form .card.narrow method="post" action=(action) {
            h2 { "Afterwards" }
            p { (sentence(consequence)) }
            @if let Some(effects) = &plan.effects { (widgets::effects(effects)) }
            @for warning in &plan.warnings { (Notice::new(Tone::Doubtful, "Take care", warning)) }
            @if matches!(plan.change, Change::DeleteExchange { .. }) {
                input type="hidden" name="tick-offered" value="1";
                div { (fields::checkbox("only-if-unused", "Delete only if unused", !view.is_post() || wants_only_unused(view))) small { "Clearing this is recorded as deliberate." } }
            }
            (fields::reason(view, true))
            .actions { (fields::submit(view, title, true)) a .button href=(back) { "Cancel" } }
        }
    };
    Ok(Page::new(Section::Exchanges, title, body)
        .despite(problem.as_ref())
        .into())
}
