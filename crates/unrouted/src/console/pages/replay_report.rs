//! Shows what a look has found in a queue, or what a replay has done.

use maud::{Markup, html};
use unrouted_broker::gate::{Got, Replayed};
use unrouted_core::phrase::count;
use unrouted_core::plan::replay::{Group, Misfortune};

use crate::console::message;
use crate::console::notice::{Notice, Tone};
use crate::console::prose::{prose, sentence};
use crate::console::request::PageRequest;
use crate::console::widgets::{self, badge};
use crate::render::replay::{notes, origin, verdict, warnings};

/// The largest groups show some of their messages. All of them would make the page too large.
const MAX_GROUPS_WITH_EXAMPLES: usize = 50;

/// `chosen` is how many messages the user chose to replay.
pub(super) fn summary(report: &Replayed, time: i64, chosen: Option<u64>) -> Markup {
    let mut verdict = verdict(report);
    let unmoved = chosen.map_or(0, |chosen| chosen.saturating_sub(report.replayed));
    if unmoved > report.stuck() && report.stopped_because.is_none() {
        verdict.text = verdict.text.trim_end_matches('.').into();
        verdict = verdict.limited_by(&format!(
            "Of those that you chose, {} had left the queue, or would now go somewhere else than \
             the look showed. Look again",
            count((unmoved - report.stuck()) as usize, "message")
        ));
    }
    html! {
        div {
            (Notice::from(&verdict))
            small { "This is the result at " (widgets::time_of_day(time)) "." }
        }
        @for warning in warnings(report) {
            p .warning-text { (sentence(&warning)) }
        }
        @for note in notes(report) {
            p .muted { (sentence(&note)) }
        }
    }
}

/// `choice` gives the control with which the user chooses the group that has this position.
pub(super) fn groups(
    request: &PageRequest,
    report: &Replayed,
    choice: impl Fn(usize, &Group) -> Markup,
) -> Markup {
    html! {
        ul .groups {
            @for (index, group) in report.groups.iter().enumerate() {
                li {
                    p {
                        strong { (count(group.count as usize, "message")) } " "
                        (badge(Tone::Neutral, group.reason.id())) " from " (prose(&origin(group)))
                    }
                    (destination(request, group, report.applied))
                    (remarks(group))
                    @if index < MAX_GROUPS_WITH_EXAMPLES {
                        (examples(group))
                    }
                    (choice(index, group))
                }
            }
        }
    }
}

fn destination(request: &PageRequest, group: &Group, is_applied: bool) -> Markup {
    if let Some(obstacle) = &group.obstacle {
        return html! {
            p .bad-text { "They stay here. " (sentence(&obstacle.message)) }
            p { (prose(&obstacle.fix)) " " (new_binding_link(request, group)) }
        };
    }
    html! {
        p {
            @if is_applied {
                "Moved " (widgets::number(group.replayed as usize)) " to "
            } @else {
                "They would go to "
            }
            @for (index, queue) in group.to_queues.iter().enumerate() {
                @if index > 0 { ", " }
                "queue " (widgets::queue(request, queue))
            }
            @if let Some(exchange) = &group.to_exchange {
                ", through exchange " (widgets::exchange(request, exchange))
            }
            "."
        }
    }
}

/// For caught messages, whose own exchange may only lack a binding.
fn new_binding_link(request: &PageRequest, group: &Group) -> Markup {
    html! {
        @if let (Some(exchange), Some(key)) = (&group.origin, &group.routing_key)
            && group.reason == Misfortune::Unroutable
        {
            a href=(request.exchange_link("/bind", exchange).with("key", key)) { "Add a binding for this key" }
        }
    }
}

fn remarks(group: &Group) -> Markup {
    html! {
        @if let Some(failure) = &group.failure {
            p .bad-text { "Failed: " (prose(failure)) "." }
        }
        @if group.earlier_replays > 0 {
            p .warning-text {
                "Some have come back after " (count(group.earlier_replays as usize, "replay")) "."
            }
        }
        @for warning in &group.warnings {
            p .warning-text { (sentence(warning)) }
        }
        @for change in &group.changes {
            p .muted { (sentence(change.describe())) }
        }
    }
}

fn examples(group: &Group) -> Markup {
    html! {
        @if !group.examples.is_empty() {
            details .examples {
                summary { "Show the first " (count(group.examples.len(), "message")) }
                @for example in &group.examples {
                    (message::card(&Got::of(example.message.clone()), example.body_bytes))
                }
            }
        }
    }
}
