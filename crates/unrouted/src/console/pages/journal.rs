use maud::{Markup, html};
use unrouted_broker::journal::{Entry, Selection};

use crate::clock;
use crate::console::fields;
use crate::console::layout::Section;
use crate::console::listing::Listing;
use crate::console::reply::{Page, Problem, Reply, for_a_form};
use crate::console::visit::Visit;
use crate::console::widgets::{self, Tone, badge, sentence};
use crate::render::journal::{ACTIONS, write_csv};

/// A page filters in SQL, and shows the newest so many. The export has all.
const NEWEST: u32 = 2000;
const OUTCOMES: [&str; 12] = [
    "applied",
    "confirmed",
    "refused",
    "returned",
    "nacked",
    "channel-error",
    "failed",
    "unverified",
    "unknown",
    "started",
    "interrupted",
    "mixed",
];
const SPANS: [(&str, &str); 4] = [
    ("", "any time"),
    ("1h", "the last hour"),
    ("24h", "the last day"),
    ("7d", "the last week"),
];

/// Those who do not monitor the broker see only their own.
fn entries(visit: &Visit<'_>, last: Option<u32>) -> Result<Vec<Entry>, Problem> {
    visit.require_vhost()?;
    let (Some(live), Some(rights)) = (visit.console.live(), visit.rights()) else {
        return Ok(Vec::new());
    };
    let (params, mut selection) = (visit.params, Selection::default());
    (selection.vhost, selection.or_no_vhost, selection.last) =
        (Some(visit.vhost.lossy().into()), true, last);
    (selection.action, selection.outcome, selection.containing) = (
        params.filled("action"),
        params.filled("outcome"),
        params.filled("q"),
    );
    selection.actor = if rights.monitors {
        params.filled("actor")
    } else {
        Some(rights.user.clone())
    };
    selection.since = params
        .filled("since")
        .map(|since| clock::moment(&since).map(clock::system_time))
        .transpose()
        .map_err(Problem::mistake)?;
    Ok(live.gate.entries(selection)?)
}

pub(in crate::console) fn export(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let mut bytes = Vec::new();
    write_csv(&mut bytes, &entries(visit, None)?)?;
    Ok(Reply::Download {
        name: "journal.csv",
        kind: "text/csv; charset=utf-8",
        bytes,
    })
}

pub(in crate::console) fn show(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let (params, all) = (visit.params, entries(visit, Some(NEWEST))?);
    let is_cut = all.len() == NEWEST as usize;
    let (rows, pager) = Listing::new(visit).page(all.into_iter().rev().collect());
    let options = |own: &[&'static str]| {
        [("", "any")]
            .into_iter()
            .chain(own.iter().map(|word| (*word, *word)))
            .collect::<Vec<_>>()
    };
    let about = if visit.monitors() {
        "Every write and every refusal in this vhost, the newest first."
    } else {
        "Your own writes and refusals in this vhost, the newest first."
    };
    let body = html! {
        (widgets::heading("Journal", about, html! { a .button href=(visit.here().to("/journal.csv")) { "Export CSV" } }))
        form .filters {
            (visit.link("/journal").hidden_fields())
            (fields::select("action", "Action", &params.text("action"), &options(&ACTIONS)))
            (fields::select("outcome", "Outcome", &params.text("outcome"), &options(&OUTCOMES)))
            (fields::select("since", "When", &params.text("since"), &SPANS))
            @if visit.monitors() { (fields::text(params, "actor", "Actor", "")) }
            (fields::text(params, "q", "Containing", ""))
            button #filter { "Filter" }
        }
        section #list .card.flush data-live {
            @if visit.standing.is_none() { (widgets::empty("A recording has no journal", "Against a live broker, this lists who changed what, and why.")) }
            @else if rows.is_empty() { (widgets::empty("No entries", "Nothing that fits has been written or refused.")) }
            @else {
                table {
                    thead { tr { th { "Time (UTC)" } th { "Actor" } th { "Outcome" } th { "What happened" } } }
                    tbody { @for entry in &rows { (row(entry)) } }
                }
            }
            (pager)
            @if is_cut { p .footnote { "These are the newest " (NEWEST) ". The export has all." } }
        }
    };
    Ok(Page::new(Section::Journal, "Journal", body).into())
}

fn row(entry: &Entry) -> Markup {
    let tone = match entry.outcome.as_str() {
        "applied" | "confirmed" => Tone::Good,
        "refused" | "failed" | "returned" | "nacked" | "channel-error" => Tone::Bad,
        _ => Tone::Doubtful,
    };
    html! {
        tr {
            td { (widgets::time(&entry.time)) }
            td { bdi { (entry.actor) } }
            td { (badge(tone, &entry.outcome)) }
            td { (sentence(&for_a_form(&entry.summary))) @if let Some(reason) = &entry.reason { small { "Reason: " (reason) } } }
        }
    }
}
