//! The overview's two cards about lost messages: the unroutable rate, and the exchanges.

use std::collections::BTreeMap;

use maud::{Markup, html};
use unrouted_core::traffic::Flow;
use unrouted_core::{Finding, Name, Severity};

use super::chart::{self, RateAt};
use super::rates::Rates;
use super::routing;
use crate::console::notice::{Tone, sentence};
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge};
use crate::watch::ChartPoint;

const MAX_EXCHANGES: usize = 12;
/// A loss counts as current if it shows in this many of the chart's newest points.
const RECENT_POINTS: usize = 3;

/// Whether the counters show that a vhost which the user may see is losing messages now.
///
/// Counters show a loss some time before a check explains it. With only the management API, no
/// check explains it at all.
pub(super) fn counters_show_loss(view: &VhostView) -> bool {
    let mut flows = view.status().rates.flows.iter();
    if flows.any(|((vhost, exchange), flow)| view.may_see(vhost) && is_losing(exchange, flow)) {
        return true;
    }
    // The chart can also have drops whose exchange is not known.
    let points = unroutable_rates(view);
    let mut recent = points.iter().rev().take(RECENT_POINTS);
    recent.any(|point| point.per_second > 0.0)
}

fn is_losing(exchange: &Name, flow: &Flow) -> bool {
    let routes_nothing = flow.published > 0 && flow.routed.is_empty();
    // A direct reply passes the default exchange and reaches no queue, but it is not lost.
    flow.drops.total() > 0 || (routes_nothing && !exchange.is_empty())
}

/// A user with the monitoring tag gets the rates of the whole cluster. Other users get those of
/// their own vhosts, or none if the counters do not say where a message was dropped.
fn unroutable_rates(view: &VhostView) -> Vec<RateAt> {
    let status = view.status();
    if !view.may_monitor() && !status.counts_by_exchange {
        return Vec::new();
    }
    let visible_point = |point: &ChartPoint| RateAt {
        time: point.time,
        per_second: visible_rate(view, point),
    };
    status.chart.iter().map(visible_point).collect()
}

fn visible_rate(view: &VhostView, point: &ChartPoint) -> f64 {
    if view.may_monitor() {
        return point.cluster;
    }
    // `Iterator::sum` of nothing is -0.0, which would show with its sign.
    let mut total = 0.0;
    for (vhost, rate) in &point.by_vhost {
        if view.may_see(vhost) {
            total += rate;
        }
    }
    total
}

pub(super) fn rate_card(view: &VhostView) -> Markup {
    html! {
        section #unroutable .card {
            h2 { "Unroutable" }
            @if view.is_recording() {
                (widgets::empty(
                    "No rates in a recording",
                    "With a live broker, this chart shows the messages that no queue got.",
                ))
            } @else {
                (live_rate(view))
            }
        }
    }
}

fn live_rate(view: &VhostView) -> Markup {
    let status = view.status();
    let points = unroutable_rates(view);
    let current = if status.is_counting && view.is_check_current() {
        points.last().map(|point| point.per_second)
    } else {
        None
    };
    let is_losing = current.is_some_and(|rate| rate > 0.0);
    html! {
        p .big.bad-text[is_losing] { (widgets::optional_rate(current)) }
        p .muted { "Dropped and returned messages " (where_counted(view)) "." }
        @if points.is_empty() {
            (widgets::empty(
                "No rate",
                "The console must read the broker's counts of dropped messages twice, for your \
                 vhosts, before it can show a rate. If no rate appears in a few minutes, ask the \
                 person who runs this console to add --dist, --ctl or --prometheus.",
            ))
        } @else {
            (chart::draw(&points))
        }
        @if has_possible_replies(view) {
            p .muted {
                "Some drops of the default exchange are left out, because they may be direct "
                "replies that arrived. The broker can count a reply over direct reply-to as \
                 dropped although the requester got it."
            }
        }
        @for note in &status.notes {
            p .warning-text { (sentence(note)) }
        }
    }
}

fn where_counted(view: &VhostView) -> &'static str {
    if view.only_watched_vhost().is_some() {
        "in the watched vhost, and those whose vhost is not known"
    } else if view.may_monitor() {
        "in the whole cluster"
    } else {
        "in your vhosts"
    }
}

fn has_possible_replies(view: &VhostView) -> bool {
    let mut flows = view.status().rates.flows.iter();
    flows.any(|((vhost, _), flow)| view.may_see(vhost) && flow.possible_replies() > 0)
}

struct LosingExchange<'a> {
    name: &'a Name,
    /// Empty if only the counters show the loss.
    findings: Vec<&'a Finding>,
    /// Messages per second. Zero if it is not known.
    unroutable: f64,
}

impl LosingExchange<'_> {
    /// The finding that the card shows.
    fn first_finding(&self) -> Option<&Finding> {
        self.findings.first().copied()
    }

    fn shows_error(&self) -> bool {
        self.first_finding()
            .is_some_and(|finding| finding.severity == Severity::Error)
    }
}

/// The chosen vhost's exchanges that lose messages. Those with an error come first, and then those
/// with the highest rate.
fn losing_exchanges<'a>(view: &'a VhostView) -> Vec<LosingExchange<'a>> {
    let mut findings_by_exchange = BTreeMap::<&Name, Vec<&Finding>>::new();
    for finding in view.visible_findings() {
        if finding.vhost == view.vhost
            && (finding.severity == Severity::Error || warns_of_loss(finding))
            && let Some(exchange) = &finding.exchange
        {
            findings_by_exchange
                .entry(exchange)
                .or_default()
                .push(finding);
        }
    }
    // The counters can show a loss that no finding explains yet. Such an exchange gets an empty
    // list.
    for ((vhost, exchange), flow) in &view.status().rates.flows {
        if *vhost == view.vhost && is_losing(exchange, flow) {
            findings_by_exchange.entry(exchange).or_default();
        }
    }

    let mut exchanges = Vec::new();
    for (name, findings) in findings_by_exchange {
        let unroutable = Rates::of(view, name).and_then(|rates| rates.unroutable);
        exchanges.push(LosingExchange {
            name,
            findings,
            unroutable: unroutable.unwrap_or_default(),
        });
    }
    exchanges.sort_by(|left, right| {
        let errors_first = right.shows_error().cmp(&left.shows_error());
        errors_first.then(right.unroutable.total_cmp(&left.unroutable))
    });
    exchanges
}

/// A finding has a cause if it says why messages are lost or rejected.
pub(super) fn warns_of_loss(finding: &Finding) -> bool {
    finding.severity == Severity::Warning && finding.cause.is_some()
}

pub(super) fn exchanges_card(view: &VhostView) -> Markup {
    let exchanges = losing_exchanges(view);
    let none_seen = if view.status().counts_by_exchange {
        "No check and no counter shows a loss at an exchange of this vhost."
    } else {
        "No check shows a loss at an exchange of this vhost. Dropped messages are not counted by \
         exchange now. To count them, the console needs --dist, --ctl or --prometheus, and the \
         nodes must be running. Ask the person who runs this console to check both."
    };
    html! {
        section #losing .card {
            h2 { "Exchanges losing messages" }
            @if exchanges.is_empty() {
                (widgets::empty("None found", none_seen))
            }
            ul .losses {
                @for exchange in exchanges.iter().take(MAX_EXCHANGES) {
                    (exchange_item(view, exchange))
                }
                @if exchanges.len() > MAX_EXCHANGES {
                    li {
                        a href=(view.link("/findings")) {
                            "And " (exchanges.len() - MAX_EXCHANGES) " more."
                        }
                    }
                }
            }
        }
    }
}

fn exchange_item(view: &VhostView, exchange: &LosingExchange) -> Markup {
    let finding = exchange.first_finding();
    let description = match finding {
        Some(finding) => sentence(&finding.message),
        None => "Messages reach no queue.".into(),
    };
    html! {
        li {
            div {
                (widgets::exchange(view, exchange.name))
                @if exchange.unroutable > 0.0 {
                    @let rate = widgets::rate(exchange.unroutable);
                    " " (badge(Tone::Bad, format!("{rate} unroutable")))
                }
                small {
                    (description)
                    @if exchange.findings.len() > 1 {
                        " "
                        a href=(view.link("/findings").with("q", exchange.name)) {
                            "And " (exchange.findings.len() - 1) " more."
                        }
                    }
                }
            }
            a .button href=(routing::key_tester_link(view, exchange.name, finding)) {
                "Trace a key"
            }
        }
    }
}
