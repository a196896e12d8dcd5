//! The overview's main table: where messages went missing, why, and what to do.

use maud::{Markup, html};
use unrouted_broker::history::History;
use unrouted_core::losses::{Loss, Losses, Reason};
use unrouted_core::{Destination, Name, Rule};

use super::key_tester;
use crate::console::connection::EarlierLosses;
use crate::console::link::PageLink;
use crate::console::notice::Tone;
use crate::console::problem::Problem;
use crate::console::prose::{prose, sentence};
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge};
use crate::render::losses::{CoveredPeriod, LossTable, figure};
use crate::watch::past::recorded_losses;

/// Each has its value in the address, its label and its seconds. The first is the default.
const PERIODS: [(&str, &str, i64); 3] = [
    ("1h", "Last hour", 3600),
    ("24h", "Last day", 24 * 3600),
    ("7d", "Last week", 7 * 24 * 3600),
];
const MAX_ROWS: usize = 50;
const MAX_REMARKS: usize = 5;

pub(super) fn card(view: &VhostView) -> Markup {
    let wanted = view.params().text("since");
    let mut periods = PERIODS.into_iter();
    let (chosen, _, seconds) = periods.find(|it| it.0 == wanted).unwrap_or(PERIODS[0]);
    let since = view.connection.now() - seconds;
    html! {
        section #losses .card.flush {
            header {
                h2 { "Losses in vhost " (widgets::name(&view.vhost)) }
                @if view.connection.history().is_some() {
                    (period_tabs(view, chosen))
                }
            }
            @match main_table(view, since) {
                Ok(table) => {
                    @let period = table.period.to_string();
                    (table_with_remarks(view, table, &period))
                }
                Err(problem) => { .footnote { (problem.notice) } }
            }
            @if let Some(live) = view.connection.live() {
                (earlier_losses(view, live.earlier_losses.get(), since))
            }
        }
    }
}

fn period_tabs(view: &VhostView, chosen: &str) -> Markup {
    html! {
        nav .tabs aria-label="Period" {
            @for (value, label, _) in PERIODS {
                a href=(view.link("/").with("since", value.as_bytes()))
                    aria-current=[(value == chosen).then_some("true")] { (label) }
            }
        }
    }
}

/// What the watcher has recorded, or else what the files hold.
fn main_table(view: &VhostView, since: i64) -> Result<LossTable, Problem> {
    let Some(path) = view.connection.history() else {
        return Ok(of_counters(Losses::of_snapshot(&view.check.snapshot)));
    };
    let history = History::open_to_read(path)?;
    let now = view.connection.now();
    Ok(recorded_losses(
        &history,
        since,
        now,
        view.only_watched_vhost(),
    )?)
}

fn of_counters(losses: Losses) -> LossTable {
    let period = CoveredPeriod::Counters(losses.period);
    LossTable::new(losses, period, None)
}

/// People often start the console after the loss, which only the broker's counters then hold.
fn earlier_losses(view: &VhostView, earlier: Option<&EarlierLosses>, since: i64) -> Markup {
    html! {
        @match earlier {
            None => {
                p .footnote { "The losses from before this console started are not counted yet." }
            }
            Some(earlier) if earlier.time >= since => {
                #earlier-losses {
                    h3 {
                        "What the broker's counters held at " (widgets::time_of_day(earlier.time))
                        ", soon after this console started"
                    }
                    (table_with_remarks(
                        view,
                        of_counters(earlier.losses.clone()),
                        "from RabbitMQ's last start until then",
                    ))
                }
            }
            Some(_) => {}
        }
    }
}

fn table_with_remarks(view: &VhostView, mut table: LossTable, period: &str) -> Markup {
    table.set_aside(&view.connection.ignores);
    // A row without a vhost may belong to any, and is a figure of the whole cluster.
    let is_here = |loss: &&Loss| match &loss.vhost {
        Some(vhost) => *vhost == view.vhost,
        None => view.may_monitor(),
    };
    let rows: Vec<&Loss> = table.losses.iter().filter(is_here).collect();
    let ignored = table.ignored.iter().filter(is_here).count();
    let is_certain = table.complete && view.may_monitor() && view.is_check_current();
    html! {
        @if !rows.is_empty() {
            (rows_table(view, &rows))
        } @else if is_certain {
            p .summary { "No message was lost " (period) "." }
        } @else {
            p .summary { "No loss has been found so far, but not everything is counted." }
        }
        .footnote {
            p { "Period: " (period) "." }
            @if rows.len() > MAX_ROWS {
                p { "These are the largest " (MAX_ROWS) " of " (rows.len()) " rows." }
            }
            @if ignored > 0 {
                p { "Rows that are ignored, because those losses are meant: " (ignored) "." }
            }
            (other_vhosts(view, &table.losses))
            (remarks(view, &table))
        }
    }
}

fn other_vhosts(view: &VhostView, losses: &[Loss]) -> Markup {
    let mut vhosts: Vec<&Name> = losses.iter().filter_map(|it| it.vhost.as_ref()).collect();
    vhosts.retain(|vhost| **vhost != view.vhost && view.may_see(vhost));
    vhosts.sort();
    vhosts.dedup();
    html! {
        @if !vhosts.is_empty() {
            p .warning-text {
                "Losses in other vhosts: "
                @for vhost in vhosts {
                    a href=(view.self_link().with("vhost", vhost)) { (widgets::name(vhost)) } " "
                }
            }
        }
    }
}

fn remarks(view: &VhostView, table: &LossTable) -> Markup {
    // These sentences can name queues of any vhost.
    if !view.may_see_everything() {
        return html! {
            @if !table.complete {
                p .warning-text { "Not everything was counted in this period." }
            }
            @if !view.may_monitor() {
                p { "Losses whose vhost is not known are shown only with the monitoring tag." }
            }
        };
    }
    let hidden = table.lacks.len().saturating_sub(MAX_REMARKS);
    html! {
        @for lack in &table.lacks[hidden..] {
            p .warning-text { "Not counted: " (prose(lack)) "." }
        }
        @if !table.lacks.is_empty() && view.connection.history().is_some() {
            p { "Such a span starts where the count was last final, which can be before its cause." }
        }
        @if hidden > 0 {
            p .warning-text { "Not counted: " (hidden) " more." }
        }
        @for note in table.notes.iter().take(MAX_REMARKS) {
            p { (sentence(note)) }
        }
    }
}

fn rows_table(view: &VhostView, rows: &[&Loss]) -> Markup {
    html! {
        table .loss-rows {
            thead {
                tr {
                    th .numeric { "Messages" }
                    th { "Where" }
                    th { "Why" }
                    th { "What to do" }
                }
            }
            tbody {
                @for loss in rows.iter().take(MAX_ROWS) {
                    (row(view, loss))
                }
            }
        }
    }
}

fn row(view: &VhostView, loss: &Loss) -> Markup {
    let key = format!("{:?} {:?} {:?}", loss.exchange, loss.queue, loss.reason);
    html! {
        tr data-key=(key) {
            (widgets::number_cell("Messages", figure(std::slice::from_ref(loss))))
            td {
                @match (&loss.queue, &loss.exchange) {
                    (Some(queue), _) => { span .muted { "queue " } (widgets::queue(view, queue)) }
                    (None, Some(name)) => {
                        span .muted { "exchange " } (widgets::exchange(view, name))
                    }
                    (None, None) => { "An unknown place, perhaps in another vhost" }
                }
                div { (badge(Tone::Bad, loss.reason.id())) }
            }
            td .wide {
                (sentence(&loss.message))
                @if let Some(setting) = &loss.setting {
                    small { "Setting: " (prose(setting)) }
                }
            }
            td .wide {
                (prose(&loss.advice))
                .actions {
                    @for (label, link) in next_pages(view, loss) {
                        a .button href=(link) { (label) }
                    }
                }
            }
        }
    }
}

type LabelledLink = (&'static str, PageLink);

/// The pages that show a row's cause, and then those that cure it.
fn next_pages(view: &VhostView, loss: &Loss) -> Vec<LabelledLink> {
    match (&loss.queue, &loss.exchange) {
        (Some(queue), _) => pages_for_queue(view, queue, loss.reason),
        (None, Some(exchange)) => pages_for_exchange(view, exchange),
        (None, None) => vec![
            ("Findings", view.link("/findings")),
            ("Timeline", view.link("/timeline")),
        ],
    }
}

fn pages_for_queue(view: &VhostView, queue: &Name, reason: Reason) -> Vec<LabelledLink> {
    let object = Destination::queue(queue.clone());
    let mut pages = Vec::new();
    if view.outline.has(&object) {
        pages.push(("Settings and consumers", view.object_link(&object)));
    }
    let history = view.link("/timeline").with("queue", queue);
    pages.push(("Who changed it", history));
    if reason == Reason::DeadLetterUnroutable
        && let Ok(Some(target)) = view.outline.dead_letters(queue)
        && target.exists
        && !target.exchange.is_empty()
    {
        let bind = view.exchange_link("/bind", &target.exchange);
        let bind = bind.with("key", &target.key.unwrap_or_default());
        pages.push(("Bind a queue for its dead letters", bind));
    }
    pages
}

fn pages_for_exchange(view: &VhostView, exchange: &Name) -> Vec<LabelledLink> {
    let mut findings = view.findings_here();
    let dead_binding = findings
        .find(|it| it.has_rule(Rule::DeadBinding) && it.exchange.as_ref() == Some(exchange));
    let tester = key_tester::link(view, exchange, dead_binding);
    let mut pages = vec![("Trace a key", tester)];
    if dead_binding.is_some() {
        pages.push(("Repair", view.link("/repair")));
    }
    if exchange.is_empty() {
        return pages;
    }
    pages.push(("New binding", view.exchange_link("/bind", exchange)));
    let Ok(Some(alternate)) = view.outline.alternate(exchange) else {
        pages.push(("Catch", view.exchange_link("/catch", exchange)));
        return pages;
    };
    let mut bindings = view
        .outline
        .vhost()
        .bindings_from(&alternate.exchange)
        .iter();
    if let Some(binding) = bindings.find(|binding| binding.destination.is_queue()) {
        pages.push(("Caught messages", view.object_link(&binding.destination)));
    }
    pages
}
