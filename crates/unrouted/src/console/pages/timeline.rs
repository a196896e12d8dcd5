//! What the watcher's history holds about a vhost: findings, restarts, and who changed what.

use maud::{Markup, html};
use serde_json::Value;
use unrouted_core::{Name, Rule, Severity};

use super::{findings, key_tester};
use crate::clock;
use crate::console::layout::NavSection;
use crate::console::link::PageLink;
use crate::console::listing::{ListPage, Listing};
use crate::console::notice::{Notice, Tone};
use crate::console::problem::Problem;
use crate::console::prose::{Prose, sentence};
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::request::PageRequest;
use crate::console::widgets::{self, badge};
use crate::timeline::Entry;
use crate::timeline::filter::{Filter, kind_of};
use crate::watch::{EventKind, describe_change};

/// The page lists only this many of the newest events that match.
const MAX_EVENTS: usize = 2000;
const MAX_EVENTS_OF_QUEUE: usize = 10;
const UNKNOWN_AUTHOR: &str = "A check noticed this, so it is not known who did it.";
/// The times of a change and of a message come from different clocks.
const BEFORE_CHANGE_MS: i64 = 600;

/// One event, as the page shows it.
struct Item {
    time: String,
    label: String,
    tone: Tone,
    exchange: Option<Name>,
    user: Option<String>,
    sentences: Vec<Prose>,
    /// For a removed binding: the key tester at the moment before.
    route_before: Option<PageLink>,
}

pub(in crate::console) fn show(request: &PageRequest) -> PageResult {
    let listing = Listing::new(request);
    let queue = request.params().get("queue");
    let is_found = |item: &Item| listing.matches_shown(&item.shown_texts());
    let items = newest_items(request, queue.as_ref(), is_found, MAX_EVENTS)?;
    let is_truncated = items.len() == MAX_EVENTS;
    let ListPage { rows, pager } = listing.page(items);
    let subtitle = html! {
        @if let Some(queue) = &queue {
            "What happened to queue " (widgets::queue(request, queue)) " and to its bindings. "
        } @else {
            "Who changed what, when findings came and went, and when nodes restarted. "
        }
        "The newest events come first. Times are in UTC."
    };
    let body = html! {
        (widgets::heading_with_actions("Timeline", subtitle, listing.search_form("Search events")))
        (findings::tabs(request))
        (history_failure(request))
        section #list .card {
            @if request.connection.history().is_none() {
                (widgets::empty(
                    "A recording has no timeline",
                    "With a live broker, this page shows when each fault came and went.",
                ))
            } @else if rows.is_empty() {
                (widgets::empty("No events", "Events appear when something changes. If you have \
                    entered a search, clear it to see all events."))
            }
            (list(request, &rows))
            (pager)
            @if is_truncated {
                small { "These are the newest " (MAX_EVENTS) " events. Search to find older ones." }
            }
        }
    };
    Ok(HtmlPage::new(NavSection::Findings, "Timeline", body).into())
}

/// The newest events of one queue, for its page.
pub(super) fn queue_card(request: &PageRequest, queue: &Name) -> Markup {
    html! {
        section #history .card {
            h2 { "History" }
            (history_failure(request))
            @match newest_items(request, Some(queue), |_| true, MAX_EVENTS_OF_QUEUE) {
                Err(problem) => { (problem.notice) }
                Ok(items) if items.is_empty() => {
                    p { "Nothing is recorded about this queue or its bindings." }
                }
                Ok(items) => {
                    (list(request, &items))
                    a href=(request.link("/timeline").with("queue", queue)) { "All of its events" }
                }
            }
        }
    }
}

fn history_failure(request: &PageRequest) -> Markup {
    html! {
        @if let Some(failure) = &request.status().history_failure {
            (Notice::new(Tone::Bad, "The history is not being written", failure))
        }
    }
}

/// Up to `most` events of the chosen vhost that the user may see, newest first.
fn newest_items(
    request: &PageRequest,
    queue: Option<&Name>,
    is_wanted: impl Fn(&Item) -> bool,
    most: usize,
) -> Result<Vec<Item>, Problem> {
    let connection = &request.connection;
    let Some(history) = connection.history() else {
        return Ok(Vec::new());
    };
    let check = request.status().attempts;
    let entries = connection
        .timelines
        .entries(history, &request.vhost, check)?;
    let filter = queue.map(|queue| Filter::of_queue(queue.lossy().into()));
    let narrowed = |entry: &Entry| {
        let mut entry = entry.clone();
        let is_chosen = filter.as_ref().is_none_or(|it| it.narrow(&mut entry.event));
        is_chosen.then_some(entry)
    };
    let visible = entries
        .iter()
        .rev()
        .filter(|it| may_see(request, &it.event));
    let items = visible
        .filter_map(narrowed)
        .filter_map(|entry| Item::of(request, &entry));
    Ok(items.filter(is_wanted).take(most).collect())
}

fn may_see(request: &PageRequest, event: &Value) -> bool {
    match kind_of(event) {
        // A dropped key comes with the user and the address of somebody else's connection.
        Some(EventKind::DroppedKey) => request.may_monitor(),
        // A note without a vhost can name the queues of any.
        Some(EventKind::Note) if event["vhost"].is_null() => request.may_see_everything(),
        // Everybody must know when the list of changes is not complete.
        Some(EventKind::ChangesMissed) => true,
        // Any other event without a vhost is about the nodes.
        _ => !event["vhost"].is_null() || request.may_monitor(),
    }
}

impl Item {
    /// `None` for a comparison of two checks that adds nothing to what the broker told.
    fn of(request: &PageRequest, entry: &Entry) -> Option<Self> {
        let event = &entry.event;
        let kind = kind_of(event);
        let clauses = match kind {
            Some(EventKind::TopologyChanged) => untold_changes(entry)?,
            _ => vec![message(request, event)],
        };
        Some(Self {
            time: text(event, "time").into(),
            label: text(event, "event").replace('-', " "),
            tone: event_tone(kind, text(event, "severity")),
            exchange: event["exchange"].as_str().map(Name::from),
            user: event["user"].as_str().map(|user| format!("by {user}")),
            sentences: clauses.iter().map(|clause| sentence(clause)).collect(),
            route_before: route_before(request, event),
        })
    }

    fn shown_texts(&self) -> Vec<String> {
        let mut texts = vec![widgets::time_text(&self.time), self.label.clone()];
        texts.extend(self.exchange.as_ref().map(widgets::exchange_title));
        texts.extend(self.user.clone());
        texts.extend(self.sentences.iter().map(Prose::to_string));
        texts
    }

    fn html(&self, request: &PageRequest) -> Markup {
        html! {
            li .(self.tone.css_class()) data-key=(self.time) {
                (widgets::time(&self.time))
                div {
                    (badge(self.tone, &self.label))
                    @if let Some(exchange) = &self.exchange {
                        " " (widgets::exchange(request, exchange))
                    }
                    @if let Some(user) = &self.user {
                        " " strong .author { bdi { (user) } }
                    }
                    @for sentence in &self.sentences {
                        p { (sentence) }
                    }
                    @if let Some(link) = &self.route_before {
                        a href=(link) { "Trace its key just before that" }
                    }
                }
            }
        }
    }
}

fn list(request: &PageRequest, items: &[Item]) -> Markup {
    html! {
        ol .timeline {
            @for item in items {
                (item.html(request))
            }
        }
    }
}

fn untold_changes(entry: &Entry) -> Option<Vec<String>> {
    let untold = entry.untold_changes();
    let mut clauses: Vec<String> = untold.map(|change| describe_change(&change)).collect();
    clauses.extend(entry.unlisted_changes());
    if clauses.is_empty() {
        return None;
    }
    clauses.push(UNKNOWN_AUTHOR.into());
    Some(clauses)
}

fn message(request: &PageRequest, event: &Value) -> String {
    // A finding about a link can name objects in the vhost at the link's other end, and the history
    // does not record which vhost that is.
    let is_about_link = matches!(
        Rule::from_id(text(event, "rule")),
        Some(Rule::LinkDown | Rule::DeadEndLink | Rule::ShovelLoop)
    );
    let message = if is_about_link && !request.may_see_everything() {
        "a shovel or a federation link has a problem (the details are hidden here because they \
         can name other vhosts; while it lasts, see the Findings page)"
    } else {
        text(event, "message")
    };
    match kind_of(event) {
        Some(EventKind::FindingCleared) => format!("no longer true: {message}"),
        _ => message.into(),
    }
}

fn route_before(request: &PageRequest, event: &Value) -> Option<PageLink> {
    if event["object"] != "binding" || event["action"] != "deleted" {
        return None;
    }
    let time = clock::ms_to_rfc3339(event["time_ms"].as_i64()? - BEFORE_CHANGE_MS);
    let link = key_tester::link(request, &event["exchange"].as_str()?.into(), None)
        .with("key", event["routing_key"].as_str()?.as_bytes())
        .with("at", time.as_bytes())
        .with("test", b"1");
    Some(link)
}

fn text<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap_or_default()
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
        Some(NodeRestarted | NotExamined | EventKind::ChangesMissed) => Tone::Warning,
        _ if severity == Severity::Warning.as_str() => Tone::Warning,
        _ => Tone::Neutral,
    }
}
