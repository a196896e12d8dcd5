//! An explanation on a page: the verdict, the hints, and the path hop by hop.

use maud::{Markup, html};
use unrouted_core::explain::{Explanation, Hint, HopStep, Question, QueueStep};
use unrouted_core::phrase::count;
use unrouted_core::{Destination, Message, Name, Outcome};

use super::fields;
use super::reply::Problem;
use super::visit::View;
use super::widgets::{self, Notice, Tone, badge};
use crate::render::explain::verdict;
use crate::render::verdict::not_examined;

/// How many bindings or queues of one hop are spelt out.
const SHOWN: usize = 25;

/// Of the message that the parameters `key`, `name`, `type` and `value` describe, meant for `meant`.
pub(super) fn explain(view: &View<'_, '_>, exchange: &Name) -> Result<Explanation, Problem> {
    let (key, headers) = (
        fields::read_short(view.params, "key", "the routing key")?,
        fields::read_table(view.params)?,
    );
    let (message, meant) = (
        Message {
            exchange,
            routing_key: &key,
            headers: &headers,
        },
        meant(view),
    );
    Ok(view.explainer.explain(&Question {
        vhost: &view.vhost,
        message,
        intended: meant.as_deref(),
    }))
}

fn meant(view: &View<'_, '_>) -> Option<Name> {
    view.params.get("meant").filter(|queue| !queue.is_empty())
}

pub(super) fn show(view: &View<'_, '_>, explanation: &Explanation) -> Markup {
    let (trace, verdict) = (
        &explanation.trace,
        verdict(explanation, meant(view).as_ref()),
    );
    let text = if verdict.word == "Routed" {
        format!("It would go {}", verdict.text)
    } else {
        verdict.text
    };
    html! {
        (Notice::new(verdict.mood.into(), verdict.word, text))
        (hints(view, &explanation.hints))
        @if !trace.hops.is_empty() { h3 { "Path, by the listed bindings" } (hops(view, &trace.hops)) }
        @for step in &trace.departures {
            h3 { "Real path on " (widgets::nodes(&step.nodes)) @if step.outcome == Outcome::Unroutable { " " (badge(Tone::Bad, "lost")) } }
            (hops(view, &step.hops))
        }
        @if !trace.queues.is_empty() {
            h3 { "Queues" }
            ul .plain-list { @for step in trace.queues.iter().take(SHOWN) { (queue(view, step)) } (rest(trace.queues.len())) }
        }
        @for caveat in &trace.caveats { p .muted { (caveat) } }
        @if !trace.not_examined.is_empty() { p .muted { (not_examined(Vec::new(), &trace.not_examined)) } }
        @if trace.nodes.is_empty() { p .muted { "No routing table was read, so a dead binding would not show." } }
    }
}

fn rest(total: usize) -> Markup {
    html! { @if total > SHOWN { li .muted { "And " (total - SHOWN) " more." } } }
}

pub(super) fn hints(view: &View<'_, '_>, hints: &[Hint]) -> Markup {
    let offer = |bind: &serde_json::Value| {
        let fields = [
            ("exchange", "source"),
            ("kind", "destination_type"),
            ("destination", "destination"),
            ("key", "routing_key"),
        ];
        bind["arguments"]
            .as_object()
            .filter(|arguments| arguments.is_empty())?;
        fields
            .into_iter()
            .try_fold(view.link("/bind"), |link, (field, own)| {
                Some(link.with(field, bind[own].as_str()?))
            })
    };
    html! {
        @if !hints.is_empty() {
            h3 { "Why" }
            ol .hints {
                @for hint in hints {
                    li {
                        (hint.culprit())
                        @for fix in &hint.fixes {
                            .fix {
                                "Fix: " (fix.summary) "."
                                @if let Some(link) = fix.bind.as_ref().and_then(offer) { " " a href=(link) { "Add this binding" } }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn hops(view: &View<'_, '_>, hops: &[HopStep]) -> Markup {
    html! { ol .hops { @for step in hops.iter().take(SHOWN) { (hop(view, step)) } (rest(hops.len())) } }
}

fn hop(view: &View<'_, '_>, hop: &HopStep) -> Markup {
    let missing = |exists: bool| html! { @if !exists { " " (badge(Tone::Bad, "does not exist")) } };
    html! {
        li {
            (widgets::exchange(view, &hop.exchange))
            @if hop.exchange.is_empty() { span .muted { " routes to the queue that the key names" } } @else {
                span .muted { " " @if let Some(kind) = &hop.type_name { (kind.bare()) ", " } (count(hop.bindings, "binding")) }
                ul .plain-list {
                    @if let Some(why) = &hop.unknown { li .doubtful-text { (why) } }
                    @else if hop.matched.is_empty() { li .bad-text { "No binding matches." } }
                    @else if hop.picks_one { li .muted { "It picks one of:" } }
                    @for step in hop.matched.iter().take(SHOWN) {
                        li {
                            (widgets::criterion(view.outline.matching(&hop.exchange), &step.binding)) " → "
                            (widgets::object(view, &step.binding.destination)) (missing(step.destination_exists))
                            @if !step.dead_on.is_empty() { " " (badge(Tone::Bad, format!("dead on {}", widgets::nodes(&step.dead_on)))) }
                        }
                    }
                    (rest(hop.matched.len()))
                    @if let Some(alternate) = &hop.alternate {
                        li {
                            span .muted { "alternate, set by " (alternate.set_by) } " → "
                            (widgets::object(view, &Destination::exchange(alternate.exchange.clone()))) (missing(alternate.exists))
                        }
                    }
                }
            }
        }
    }
}

fn queue(view: &View<'_, '_>, step: &QueueStep) -> Markup {
    let counts = [
        step.ready.map(|ready| format!("{ready} ready")),
        step.consumers.map(|own| count(own as usize, "consumer")),
    ];
    let facts: Vec<String> = counts
        .into_iter()
        .flatten()
        .chain(step.remarks.iter().cloned())
        .collect();
    html! {
        li {
            (widgets::queue(view, &step.name))
            @if step.would_reject == Some(true) { " " (badge(Tone::Bad, "would reject it")) }
            span .muted { " " (facts.join(", ")) }
            small { "If later dead-lettered: " (step.dead_letters.summary) "." }
        }
    }
}
