//! Small pieces of HTML that many pages use.

use maud::{Markup, Render, html};
use unrouted_core::diff::{Direction, Effects};
use unrouted_core::phrase::{list, with_commas};
use unrouted_core::{Binding, Destination, ExchangeType, Name};

use super::notice::Tone;
use super::prose::{sentence, with_marks};
use super::request::PageRequest;
use super::vhost_view::VhostView;
use crate::clock;

/// Stands in a table for a figure that is not known.
pub(super) const UNKNOWN: &str = "–";
/// What pages call the exchange whose name is empty.
pub(super) const DEFAULT_EXCHANGE: &str = "(default)";
const MAX_EFFECTS: usize = 20;

pub(super) fn heading(title: impl Render, subtitle: impl Render) -> Markup {
    heading_with_actions(title, subtitle, html! {})
}

pub(super) fn heading_with_actions(
    title: impl Render,
    subtitle: impl Render,
    actions: Markup,
) -> Markup {
    html! {
        .heading {
            div {
                h1 { (title) }
                p .muted { (subtitle) }
            }
            .actions { (actions) }
        }
    }
}

/// Says why a list or a picture has nothing to show.
pub(super) fn empty(title: &str, text: impl Render) -> Markup {
    html! {
        .empty {
            strong { (title) }
            p { (text) }
        }
    }
}

/// Like [`empty`], in a card of its own.
pub(super) fn empty_card(title: &str, text: impl Render) -> Markup {
    html! { section .card { (empty(title, text)) } }
}

pub(super) fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span .badge.(tone.css_class()) { (text) } }
}

/// A badge and a space for a flag such as "durable", if the flag is known to be set.
pub(super) fn flag(label: &str, value: Option<bool>) -> Markup {
    html! {
        @if value == Some(true) {
            (badge(Tone::Neutral, label)) " "
        }
    }
}

/// The last item of a list that shows at most `max` of its `total` items.
pub(super) fn more_items(total: usize, max: usize) -> Markup {
    html! {
        @if total > max {
            li .muted { "And " (total - max) " more." }
        }
    }
}

/// A name without quotes around it, and with its invisible characters escaped.
pub(super) fn name_text(name: &Name) -> String {
    // A quote inside the name needs no backslash here.
    with_marks(&name.bare()).replace("\\\"", "\"")
}

/// `bdi` stops a right-to-left name from reordering the text around it.
pub(super) fn name(name: &Name) -> Markup {
    html! { bdi .name { (name_text(name)) } }
}

pub(super) fn exchange_title(name: &Name) -> String {
    if name.is_empty() {
        DEFAULT_EXCHANGE.into()
    } else {
        name_text(name)
    }
}

/// The name of a queue or an exchange, as a link to its page.
pub(super) fn object(request: &PageRequest, object: &Destination) -> Markup {
    html! {
        a .name href=(request.object_link(object)) {
            // This suits a queue too, because only the default exchange has an empty name.
            bdi { (exchange_title(&object.name)) }
        }
    }
}

pub(super) fn exchange(request: &PageRequest, name: &Name) -> Markup {
    object(request, &Destination::exchange(name.clone()))
}

pub(super) fn queue(request: &PageRequest, name: &Name) -> Markup {
    object(request, &Destination::queue(name.clone()))
}

/// The link above a form that leads back to its exchange.
pub(super) fn back_to_exchange(request: &PageRequest, name: &Name) -> Markup {
    html! {
        a .back href=(request.exchange_link("/bindings", name)) { (exchange_title(name)) }
    }
}

pub(super) fn back_to_queue(request: &PageRequest, name: &Name) -> Markup {
    html! { a .back href=(request.link("/queue").with("name", name)) { (name_text(name)) } }
}

pub(super) fn node_list(nodes: &[Name]) -> String {
    list(nodes.iter().map(Name::bare))
}

pub(super) fn dead_on_badge(nodes: &[Name]) -> Markup {
    badge(Tone::Bad, format!("dead on {}", node_list(nodes)))
}

/// What a binding matches on an exchange of this type.
pub(super) fn binding_pattern(exchange_type: Option<ExchangeType>, binding: &Binding) -> Markup {
    if exchange_type == Some(ExchangeType::Headers) {
        return html! {
            span .muted { "matched on headers " }
            code { (binding.arguments) }
        };
    }
    html! {
        @if binding.key.is_empty() {
            span .muted { "(no routing key)" }
        } @else {
            code { (name(&binding.key)) }
            @if exchange_type == Some(ExchangeType::Fanout) {
                span .muted { " ignored by a fanout exchange" }
            }
        }
        @if !binding.arguments.is_empty() {
            span .muted { " with " }
            code { (binding.arguments) }
        }
    }
}

/// What is wrong with a binding. Otherwise it says "listed" and not "routes", because the nodes'
/// routing tables may not have been read.
pub(super) fn binding_state(view: &VhostView, exchange: &Name, binding: &Binding) -> Markup {
    let dead_on = view.outline.dead_on(exchange, binding);
    html! {
        @if !dead_on.is_empty() {
            a href=(view.link("/findings")) { (dead_on_badge(&dead_on)) }
        } @else if !view.outline.has(&binding.destination) {
            (badge(Tone::Bad, "the destination does not exist"))
        } @else {
            span .muted { "listed" }
        }
    }
}

/// Which queues gain or lose routing keys through a change.
pub(super) fn effects(effects: &Effects) -> Markup {
    let known = &effects.effects;
    html! {
        ul .effects {
            @for effect in known.iter().take(MAX_EFFECTS) {
                @let class = if effect.effect == Direction::Lost { "lost" } else { "gained" };
                li .(class) { (sentence(&effect.to_string())) }
            }
            (more_items(known.len(), MAX_EFFECTS))
            @for doubt in &effects.undecided {
                li { (sentence(doubt)) }
            }
            @if known.is_empty() && effects.undecided.is_empty() {
                li { "No queue gains or loses any key." }
            }
        }
    }
}

/// With commas between the thousands.
pub(super) fn number(value: usize) -> String {
    with_commas(value)
}

pub(super) fn optional_number(value: Option<u64>) -> String {
    match value {
        Some(value) => number(value as usize),
        None => UNKNOWN.into(),
    }
}

pub(super) fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 0.05 {
        "<0.1/s".into()
    } else if per_second < 100.0 {
        format!("{per_second:.1}/s")
    } else {
        format!("{}/s", number(per_second as usize))
    }
}

/// Such as "14:02:07 UTC", for seconds since 1970.
pub(super) fn time_of_day(time: i64) -> Markup {
    html! { time { (clock::time_of_day(time)) " UTC" } }
}

/// Gives `2026-03-01 02:14:00` for `2026-03-01T02:14:00Z`.
pub(super) fn time_text(rfc3339: &str) -> String {
    rfc3339.trim_end_matches('Z').replace('T', " ")
}

pub(super) fn time(rfc3339: &str) -> Markup {
    html! { time datetime=(rfc3339) { (time_text(rfc3339)) } }
}

/// A cell that keeps its meaning on a narrow screen, where a table has no columns.
pub(super) fn number_cell(label: &str, number: impl Render) -> Markup {
    html! { td .numeric data-label=(label) { (number) } }
}
