//! The journal's entries about this broker, as a page and as CSV.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use std::time::SystemTime;

use jiff::tz::TimeZone;
use maud::{Markup, html};
use unrouted_broker::journal::{Entry, Selection, WriteOutcome};

use crate::clock::{self, Moment};
use crate::console::fields;
use crate::console::layout::NavSection;
use crate::console::listing::{ListPage, Listing};
use crate::console::notice::Tone;
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::prose::sentence;
use crate::console::reply::{HtmlPage, PageReply, PageResult};
use crate::console::request::PageRequest;
use crate::console::widgets::{self, badge};
use crate::render::journal::{ACTIONS, write_csv};

/// The page shows only this many of the newest entries that match. The CSV has all.
const MAX_ENTRIES: u32 = 2000;
const PERIODS: [(&str, &str); 4] = [
    ("", "any time"),
    ("1h", "the last hour"),
    ("24h", "the last day"),
    ("7d", "the last week"),
];

pub(in crate::console) fn show(request: &PageRequest) -> PageResult {
    let mut entries = read_entries(request, Some(MAX_ENTRIES))?;
    let is_truncated = entries.len() == MAX_ENTRIES as usize;
    entries.reverse();
    let ListPage { rows, pager } = Listing::new(request).page(entries);
    let body = html! {
        (heading(request))
        (filter_form(request))
        section #list .card.flush {
            @if request.is_recording() {
                (widgets::empty(
                    "A recording has no journal",
                    "With a live broker, this page lists who changed what through unrouted, and \
                     why.",
                ))
            } @else if rows.is_empty() {
                (widgets::empty("No entries", "No write and no refusal matches these filters."))
            } @else {
                (table(&rows))
            }
            (pager)
            @if is_truncated {
                p .footnote {
                    "These are the newest " (MAX_ENTRIES) " entries. Export CSV gives all of them."
                }
            }
        }
    };
    Ok(HtmlPage::new(NavSection::Journal, "Journal", body).into())
}

pub(in crate::console) fn download(request: &PageRequest) -> PageResult {
    let mut bytes = Vec::new();
    write_csv(&mut bytes, &read_entries(request, None)?)?;
    Ok(PageReply::Download {
        file_name: "journal.csv",
        content_type: "text/csv; charset=utf-8",
        bytes,
    })
}

/// The entries that match the filters, oldest first. `limit` keeps only so many of the newest.
fn read_entries(request: &PageRequest, limit: Option<u32>) -> Result<Vec<Entry>, Problem> {
    let Some(live) = request.connection.live() else {
        return Ok(Vec::new());
    };
    let params = request.params();
    let mut selection = Selection::default();
    selection.vhost = Some(request.vhost.lossy().into());
    // This adds the entries that have no vhost, such as freezes.
    selection.or_no_vhost = true;
    let listing = Listing::new(request);
    // The search is for what the page shows, which the journal does not hold word for word.
    selection.last = if listing.is_searching() { None } else { limit };
    selection.action = params.non_blank("action");
    selection.outcome = params.non_blank("outcome");
    selection.since = read_since(params)?;
    // Users without the monitoring tag see only their own entries.
    selection.actor = match request.rights() {
        Some(rights) if rights.monitors => params.non_blank("actor"),
        Some(rights) => Some(rights.user.clone()),
        None => return Ok(Vec::new()),
    };
    let mut entries = live.gate.entries(selection)?;
    entries.retain(|entry| listing.matches_shown(&shown_texts(entry)));
    let excess = limit.map_or(0, |limit| entries.len().saturating_sub(limit as usize));
    entries.drain(..excess);
    Ok(entries)
}

/// The texts of an entry's row.
fn shown_texts(entry: &Entry) -> Vec<String> {
    let mut texts = vec![
        widgets::time_text(&entry.time),
        entry.actor.clone(),
        entry.outcome.clone(),
        sentence(&entry.summary).to_string(),
    ];
    texts.extend(entry.reason.iter().map(|it| format!("Reason: {it}")));
    texts
}

/// A time without a zone is UTC here, like every time that the console shows.
fn read_since(params: &Params) -> Result<Option<SystemTime>, Problem> {
    let Some(text) = params.non_blank("since") else {
        return Ok(None);
    };
    let moment = Moment::parse_in(&text, &TimeZone::UTC).map_err(Problem::bad_request)?;
    Ok(Some(clock::system_time(moment.time)))
}

fn heading(request: &PageRequest) -> Markup {
    let subtitle = if request.may_monitor() {
        "The writes and refusals that unrouted recorded in this vhost. The newest come first. \
         Changes made with other tools are not listed."
    } else {
        "Your own writes and refusals through unrouted in this vhost. The newest come first."
    };
    let export = html! {
        a .button href=(request.self_link().with_path("/journal.csv")) { "Export CSV" }
    };
    widgets::heading_with_actions("Journal", subtitle, export)
}

fn filter_form(request: &PageRequest) -> Markup {
    let params = request.params();
    let outcomes: Vec<&str> = WriteOutcome::ALL
        .iter()
        .map(|outcome| outcome.id())
        .collect();
    html! {
        form #filters .filters {
            (request.link("/journal").hidden_fields())
            (fields::select(params, "action", "Action", &any_or_one_of(&ACTIONS)))
            (fields::select(params, "outcome", "Outcome", &any_or_one_of(&outcomes)))
            (fields::select(params, "since", "When", &PERIODS))
            @if request.may_monitor() {
                (fields::text(params, "actor", "Actor", ""))
            }
            (fields::text(params, "q", "Containing", ""))
            button #filter { "Filter" }
        }
    }
}

/// The options of a filter's menu.
fn any_or_one_of<'a>(ids: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let mut options = vec![("", "any")];
    for &id in ids {
        options.push((id, id));
    }
    options
}

fn table(entries: &[Entry]) -> Markup {
    html! {
        table {
            thead {
                tr {
                    th { "Time (UTC)" }
                    th { "Actor" }
                    th { "Outcome" }
                    th { "What happened" }
                }
            }
            tbody {
                @for entry in entries {
                    (row(entry))
                }
            }
        }
    }
}

fn row(entry: &Entry) -> Markup {
    html! {
        tr data-key=(entry.id) {
            td { (widgets::time(&entry.time)) }
            td { bdi { (entry.actor) } }
            td { (badge(outcome_tone(entry), &entry.outcome)) }
            td .wide {
                (sentence(&entry.summary))
                @if let Some(reason) = &entry.reason {
                    small { "Reason: " (reason) }
                }
            }
        }
    }
}

fn outcome_tone(entry: &Entry) -> Tone {
    use WriteOutcome::{Applied, ChannelError, Confirmed, Failed, Nacked, Refused, Returned};
    match WriteOutcome::from_id(&entry.outcome) {
        Some(Applied | Confirmed) => Tone::Good,
        Some(Refused | Failed | Returned | Nacked | ChannelError) => Tone::Bad,
        // The result is open or mixed, or this release does not know the outcome.
        _ => Tone::Warning,
    }
}
