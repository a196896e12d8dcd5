//! What the history holds.

use maud::{Markup, html};
use serde_json::Value;

use super::findings;
use crate::console::layout::Section;
use crate::console::listing::Listing;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::Visit;
use crate::console::widgets::{self, Notice, Tone, badge, sentence};

const NEWEST: u32 = 2000;

pub(in crate::console) fn show(visit: &Visit<'_>) -> Result<Reply, Problem> {
    visit.require_vhost()?;
    let (listing, live) = (Listing::new(visit), visit.console.live());
    let mut events = live
        .map(|live| live.history.events(0, Some(&visit.vhost), NEWEST))
        .transpose()?
        .unwrap_or_default();
    // What concerns no vhost concerns the nodes.
    events.retain(|event| {
        (visit.monitors() || !event["vhost"].is_null())
            && listing.admits(
                &["event", "message", "exchange"].map(|field| text(event, field).as_bytes()),
            )
    });
    let (events, pager) = listing.page(events);
    let body = html! {
        (widgets::heading("Timeline", "Findings, restarts and topology changes as the watcher saw them, the newest first.", listing.search("Search events")))
        (findings::tabs(visit))
        @if let Some(failure) = &visit.shown.status.history_failure { (Notice::new(Tone::Bad, "The history is not being written", failure)) }
        section #list .card data-live {
            @if live.is_none() { (widgets::empty("A recording is one moment", "Against a live broker, this shows when each fault came and went.")) }
            @else if events.is_empty() { (widgets::empty("Nothing to show", "Events appear here when something changes.")) }
            ol .timeline { @for own in &events { (event(visit, own)) } }
            (pager)
        }
    };
    Ok(Page::new(Section::Findings, "Timeline", body).into())
}

fn text<'e>(event: &'e Value, field: &str) -> &'e str {
    event[field].as_str().unwrap_or_default()
}

fn event(visit: &Visit<'_>, event: &Value) -> Markup {
    let tone = match (text(event, "event"), text(event, "severity")) {
        ("finding-cleared" | "broker-back" | "node-back" | "check-complete", _) => Tone::Good,
        ("broker-away" | "node-left", _) | (_, "error") => Tone::Bad,
        ("node-restarted" | "not-examined", _) | (_, "warning") => Tone::Doubtful,
        _ => Tone::Plain,
    };
    html! {
        li .(tone.class()) {
            (widgets::time(text(event, "time")))
            div {
                (badge(tone, text(event, "event").replace('-', " ")))
                @if let Some(exchange) = event["exchange"].as_str() { " " (widgets::exchange(visit, &exchange.into())) }
                @if text(event, "event") == "finding-cleared" { p .muted { "No longer so: " (text(event, "message")) "." } } @else { p { (sentence(text(event, "message"))) } }
            }
        }
    }
}
