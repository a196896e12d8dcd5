//! The events in the watcher's history. Each is a JSON object, as `unrouted watch` prints it.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use maud::{Markup, html};
use serde_json::Value;
use unrouted_core::{Rule, Severity};

use super::findings;
use crate::console::layout::NavSection;
use crate::console::listing::{ListPage, Listing};
use crate::console::notice::{Notice, Tone, sentence};
use crate::console::problem::Problem;
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::request::PageRequest;
use crate::console::widgets::{self, badge};
use crate::watch::EventKind;

/// The page reads only this many of the newest events.
const MAX_EVENTS: u32 = 2000;

pub(in crate::console) fn show(request: &PageRequest) -> PageResult {
    let listing = Listing::new(request);
    let mut events = visible_events(request)?;
    events.retain(|event| matches_search(&listing, event));
    let ListPage { rows, pager } = listing.page(events);
    let body = html! {
        (widgets::heading_with_actions(
            "Timeline",
            "When findings came and went, nodes restarted and the topology changed. The newest \
             events come first.",
            listing.search_form("Search events"),
        ))
        (findings::tabs(request))
        @if let Some(failure) = &request.status().history_failure {
            (Notice::new(Tone::Bad, "The history is not being written", failure))
        }
        section #list .card data-live {
            @if request.is_recording() {
                (widgets::empty(
                    "A recording has no timeline",
                    "With a live broker, this page shows when each fault came and went.",
                ))
            } @else if rows.is_empty() {
                (widgets::empty("No events", "Events appear when something changes. If you have \
                    entered a search, clear it to see all events."))
            }
            ol .timeline {
                @for event in &rows {
                    (event_item(request, event))
                }
            }
            (pager)
        }
    };
    Ok(HtmlPage::new(NavSection::Findings, "Timeline", body).into())
}

/// The events of the chosen vhost, newest first.
fn visible_events(request: &PageRequest) -> Result<Vec<Value>, Problem> {
    let Some(live) = request.console.live() else {
        return Ok(Vec::new());
    };
    let since = 0;
    let mut events = live
        .history
        .events(since, Some(&request.vhost), MAX_EVENTS)?;
    // An event without a vhost is about the nodes, so it needs the monitoring tag.
    if !request.may_monitor() {
        events.retain(|event| !event["vhost"].is_null());
        // A dropped key comes with the user and the address of somebody else's connection.
        events.retain(|event| {
            EventKind::from_id(text(event, "event")) != Some(EventKind::DroppedKey)
        });
    }
    if !request.may_see_everything() {
        for event in &mut events {
            hide_other_vhosts(event);
        }
    }
    Ok(events)
}

/// Replaces the message of every finding about a link. It can name objects in the vhost at the
/// link's other end, and the history does not record which vhost that is.
fn hide_other_vhosts(event: &mut Value) {
    let rule = Rule::from_id(text(event, "rule"));
    if matches!(
        rule,
        Some(Rule::LinkDown | Rule::DeadEndLink | Rule::ShovelLoop)
    ) {
        event["message"] = "a shovel or a federation link has a problem (the details are hidden \
            here because they can name other vhosts; while it lasts, see the Findings page)"
            .into();
    }
}

fn matches_search(listing: &Listing, event: &Value) -> bool {
    listing.matches(&[
        text(event, "event").as_bytes(),
        text(event, "message").as_bytes(),
        text(event, "exchange").as_bytes(),
    ])
}

fn text<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap_or_default()
}

fn event_item(request: &PageRequest, event: &Value) -> Markup {
    let id = text(event, "event");
    let kind = EventKind::from_id(id);
    let tone = event_tone(kind, text(event, "severity"));
    let message = text(event, "message");
    html! {
        li .(tone.css_class()) {
            (widgets::time(text(event, "time")))
            div {
                (badge(tone, id.replace('-', " ")))
                @if let Some(exchange) = event["exchange"].as_str() {
                    " " (widgets::exchange(request, &exchange.into()))
                }
                @if kind == Some(EventKind::FindingCleared) {
                    p .muted { "No longer true: " (message) "." }
                } @else {
                    p { (sentence(message)) }
                }
            }
        }
    }
}

/// A finding that has appeared gets the tone of its severity. One that has cleared is good news
/// whatever its severity, so that arm comes first. Other events have an empty `severity`.
fn event_tone(kind: Option<EventKind>, severity: &str) -> Tone {
    use EventKind::{
        BrokerAway, BrokerBack, CheckComplete, FindingCleared, NodeBack, NodeLeft, NodeRestarted,
        NotExamined,
    };
    match kind {
        Some(FindingCleared | BrokerBack | NodeBack | CheckComplete) => Tone::Good,
        Some(BrokerAway | NodeLeft) => Tone::Bad,
        Some(EventKind::RepairDone) => Tone::Good,
        Some(EventKind::RepairFailed | EventKind::RepairLeft) => Tone::Warning,
        _ if severity == Severity::Error.as_str() => Tone::Bad,
        Some(NodeRestarted | NotExamined) => Tone::Warning,
        _ if severity == Severity::Warning.as_str() => Tone::Warning,
        _ => Tone::Neutral,
    }
}
