//! Explains the route of a message that a form describes: the verdict, the hints and each hop.
//!
//! A *hop* is one exchange on the message's path. A *departure* is the path on nodes whose routing
//! tables differ from the listed bindings.

use maud::{Markup, html};
use unrouted_core::explain::{
    AlternateStep, Fix, Hint, HopStep, MatchStep, NodeStep, QueueStep, WayIn,
};
use unrouted_core::phrase::count;
use unrouted_core::{Name, Outcome};

use super::journey;
use super::link::PageLink;
use super::notice::{Notice, Tone};
use super::problem::Problem;
use super::prose::{prose, sentence};
use super::question::Traced;
use super::vhost_view::VhostView;
use super::widgets::{self, badge, more_items};
use crate::render::verdict::not_examined;

/// The limit for each list of hops, bindings or queues.
const MAX_ITEMS: usize = 25;

/// Shows an explanation, or why there is none.
pub(super) fn show(view: &VhostView, result: &Result<Traced, Problem>) -> Markup {
    let traced = match result {
        Ok(traced) => traced,
        Err(problem) => return html! { (problem.notice) },
    };
    let explanation = &traced.explanation;
    let trace = &explanation.trace;
    html! {
        @if let Some(time) = traced.time {
            p { strong { "From the history, for " (time.describe()) "." } }
        }
        (Notice::from(&traced.verdict))
        @if !explanation.hints.is_empty() {
            h3 { "Why" }
            (hint_list(view, &explanation.hints))
        }
        @if let Some(way_in) = &explanation.way_in {
            (way_in_list(way_in))
        }
        @if !trace.hops.is_empty() {
            h3 { "Path according to the listed bindings" }
            (hop_list(view, &trace.hops))
        }
        @for step in &trace.departures {
            (real_path(view, step))
        }
        (journey::steps(explanation))
        @if !trace.queues.is_empty() {
            h3 { "Queues" }
            (queue_list(view, &trace.queues))
        }
        (journey::risks(explanation))
        (journey::caveats(explanation))
        @for caveat in &trace.caveats {
            p .muted { (prose(caveat)) }
        }
        @if !trace.not_examined.is_empty() {
            p .muted { (prose(&not_examined(Vec::new(), &trace.not_examined))) }
        }
        @if trace.nodes.is_empty() && !trace.hops.is_empty() {
            p .muted { "No node's routing table was read, so a dead binding would not show here. \
                        To find one, the console needs node access." }
        }
    }
}

/// How another protocol's address is translated, and what the user's permissions allow.
fn way_in_list(way_in: &WayIn) -> Markup {
    html! {
        h3 { "The way in" }
        ul #way-in .plain-list {
            @if let Some(address) = &way_in.address {
                li { (prose(&address.summary)) }
            }
            @for check in &way_in.permissions {
                li {
                    @match check.allowed {
                        Some(true) => { (badge(Tone::Neutral, "allowed")) }
                        Some(false) => { (badge(Tone::Bad, "refused")) }
                        None => { (badge(Tone::Warning, "not known")) }
                    }
                    " " (sentence(&check.summary))
                }
            }
            @for note in way_in.client_sees.iter().chain(&way_in.notes) {
                li { (prose(note)) }
            }
            @for subscription in way_in.subscriptions.iter().take(MAX_ITEMS) {
                li {
                    "The filter " code { (widgets::name(&subscription.filter)) }
                    " of client " (widgets::name(&subscription.client_id))
                    @if subscription.matches { " matches." } @else { " does not match." }
                }
            }
            (more_items(way_in.subscriptions.len(), MAX_ITEMS))
        }
    }
}

fn hint_list(view: &VhostView, hints: &[Hint]) -> Markup {
    html! {
        ol .hints {
            @for hint in hints {
                li {
                    @let message_without_fixes = hint.culprit();
                    (prose(message_without_fixes))
                    @for fix in &hint.fixes {
                        (fix_line(view, fix))
                    }
                }
            }
        }
    }
}

fn fix_line(view: &VhostView, fix: &Fix) -> Markup {
    html! {
        .fix {
            "Fix: " (prose(&fix.summary)) "."
            @if let Some(link) = new_binding_link(view, fix) {
                " " a href=(link) { "Add this binding" }
            }
        }
    }
}

/// A link to the "New binding" form, filled in with the binding that a fix proposes. `None` if
/// that binding has arguments or a name that is not UTF-8, which the link would not carry.
fn new_binding_link(view: &VhostView, fix: &Fix) -> Option<PageLink> {
    let binding = fix.bind.as_ref()?;
    if !binding["arguments"].as_object()?.is_empty() {
        return None;
    }
    let text = |field: &str| binding[field].as_str().map(str::as_bytes);
    let link = view
        .link("/bind")
        .with("vhost", text("vhost").unwrap_or(&view.vhost))
        .with("exchange", text("source")?)
        .with("kind", text("destination_type")?)
        .with("destination", text("destination")?)
        .with("key", text("routing_key")?);
    Some(link)
}

/// The path on nodes whose routing tables differ from the listed bindings.
fn real_path(view: &VhostView, step: &NodeStep) -> Markup {
    html! {
        h3 {
            "Real path on " (widgets::node_list(&step.nodes))
            @if step.outcome == Outcome::Unroutable {
                " " (badge(Tone::Bad, "lost"))
            }
        }
        (hop_list(view, &step.hops))
    }
}

fn hop_list(view: &VhostView, hops: &[HopStep]) -> Markup {
    html! {
        ol .hops {
            @for hop in hops.iter().take(MAX_ITEMS) {
                (hop_item(view, hop))
            }
            (more_items(hops.len(), MAX_ITEMS))
        }
    }
}

fn hop_item(view: &VhostView, hop: &HopStep) -> Markup {
    html! {
        li {
            (widgets::exchange(view, &hop.exchange))
            @if hop.exchange.is_empty() {
                span .muted { " routes to the queue whose name is the key" }
            } @else {
                span .muted {
                    " "
                    @if let Some(type_name) = &hop.type_name {
                        (type_name.bare()) ", "
                    }
                    (count(hop.bindings, "binding"))
                }
                (match_list(view, hop))
            }
        }
    }
}

fn match_list(view: &VhostView, hop: &HopStep) -> Markup {
    html! {
        ul .plain-list {
            @if let Some(why) = &hop.unknown {
                li .warning-text { (prose(why)) }
            } @else if hop.matched.is_empty() {
                li .bad-text { "No binding matches." }
            } @else if hop.picks_one {
                li .muted { "The exchange picks one of these:" }
            }
            @for step in hop.matched.iter().take(MAX_ITEMS) {
                (match_item(view, &hop.exchange, step))
            }
            (more_items(hop.matched.len(), MAX_ITEMS))
            @if let Some(alternate) = &hop.alternate {
                (alternate_item(view, alternate))
            }
        }
    }
}

fn match_item(view: &VhostView, exchange: &Name, step: &MatchStep) -> Markup {
    html! {
        li {
            (widgets::binding_pattern(view.outline.matching(exchange), &step.binding))
            " → "
            (widgets::object(view, &step.binding.destination))
            @if !step.destination_exists {
                " " (badge(Tone::Bad, "does not exist"))
            }
            @if !step.dead_on.is_empty() {
                " " (widgets::dead_on_badge(&step.dead_on))
            }
        }
    }
}

fn alternate_item(view: &VhostView, alternate: &AlternateStep) -> Markup {
    html! {
        li {
            span .muted { "alternate exchange, set by " (alternate.set_by) }
            " → "
            (widgets::exchange(view, &alternate.exchange))
            @if !alternate.exists {
                " " (badge(Tone::Bad, "does not exist"))
            }
        }
    }
}

fn queue_list(view: &VhostView, queues: &[QueueStep]) -> Markup {
    html! {
        ul .plain-list {
            @for queue in queues.iter().take(MAX_ITEMS) {
                (queue_item(view, queue))
            }
            (more_items(queues.len(), MAX_ITEMS))
        }
    }
}

fn queue_item(view: &VhostView, queue: &QueueStep) -> Markup {
    let mut facts = Vec::new();
    if let Some(ready) = queue.ready {
        facts.push(format!("{ready} ready"));
    }
    if let Some(consumers) = queue.consumers {
        facts.push(count(consumers as usize, "consumer"));
    }
    html! {
        li {
            (widgets::queue(view, &queue.name))
            @if queue.would_reject == Some(true) {
                " " (badge(Tone::Bad, "would reject it"))
            }
            span .muted { " " (facts.join(", ")) }
        }
    }
}
