//! The overview's card with the rate of the messages that no queue gets.

use maud::{Markup, html};

use super::chart::{self, RateAt};
use super::rates::{self, is_losing};
use crate::console::prose::sentence;
use crate::console::request::PageRequest;
use crate::console::vhost_view::VhostView;
use crate::console::widgets;
use crate::watch::ChartPoint;
use crate::watch::rates::{Counted, steady_rate};

/// A loss counts as current if it shows in this many of the newest polls.
const RECENT_POLLS: usize = 3;

/// Whether the counters show that a vhost which the user may see is losing messages now.
///
/// Counters show a loss some time before a check explains it. With only the management API, no
/// check explains it at all.
pub(super) fn counters_show_loss(request: &PageRequest) -> bool {
    let status = request.status();
    let mut flows = status.rates.flows.iter();
    if flows.any(|((vhost, exchange), flow)| request.may_see(vhost) && is_losing(exchange, flow)) {
        return true;
    }
    // The chart can also have drops whose exchange is not known.
    let mut recent = status.chart.iter().rev().take(RECENT_POLLS);
    recent.any(|point| visible_rate(request, point) > 0.0)
}

/// A user with the monitoring tag gets the rates of the whole cluster. Other users get those of
/// their own vhosts, or none if the counters do not say where a message was dropped.
fn averaged_points(request: &PageRequest) -> Vec<RateAt> {
    let status = request.status();
    if !request.may_monitor() && !status.counts_by_exchange {
        return Vec::new();
    }
    let mut polls = Vec::new();
    let mut points = Vec::new();
    for point in status.chart.iter() {
        polls.push(Counted {
            seconds: point.seconds,
            messages: visible_rate(request, point) * point.seconds,
        });
        points.extend(steady_rate(&polls).map(|per_second| RateAt {
            time: point.time,
            per_second,
        }));
    }
    points
}

fn visible_rate(request: &PageRequest, point: &ChartPoint) -> f64 {
    if request.may_monitor() {
        return point.cluster;
    }
    // `Iterator::sum` of nothing is -0.0, which would show with its sign.
    let mut total = 0.0;
    for (vhost, rate) in &point.by_vhost {
        if request.may_see(vhost) {
            total += rate;
        }
    }
    total
}

pub(super) fn card(view: &VhostView) -> Markup {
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
    let points = averaged_points(view);
    html! {
        @if let (Some(newest), Some(period)) = (points.last(), rates::period(view)) {
            (current_rate(view, newest.per_second, &period))
        } @else {
            (no_rate(view))
        }
        (chart::draw(&points))
        @if has_possible_replies(view) {
            p .muted {
                "Some drops of the default exchange are left out, because they may be direct "
                "replies that arrived. The broker can count a reply over direct reply-to as \
                 dropped although the requester got it."
            }
        }
        @for note in &view.status().notes {
            p .warning-text { (sentence(note)) }
        }
    }
}

fn current_rate(view: &VhostView, per_second: f64, period: &str) -> Markup {
    let status = view.status();
    // The cluster's sum outlasts channels, but the counts of a vhost do not.
    let is_lower_bound =
        status.has_uncounted_node || (status.counts_by_channel && !view.may_monitor());
    let figure = match per_second {
        0.0 if is_lower_bound => "None seen".into(),
        _ if is_lower_bound => rates::at_least(per_second),
        _ => widgets::rate(per_second),
    };
    html! {
        p .big.bad-text[per_second > 0.0] { (figure) }
        p .muted {
            "Dropped and returned messages " (where_counted(view)) ", averaged over at most "
            (period) "."
            @if is_lower_bound { " Not every message is counted, so the true rate may be higher." }
        }
    }
}

fn no_rate(view: &VhostView) -> Markup {
    if !view.is_check_current() {
        widgets::empty("Not known", "The broker cannot be read now.")
    } else if rates::period(view).is_none() {
        let text = "A rate needs two reads of the broker's counters, a few seconds apart.";
        widgets::empty("Not counted yet", text)
    } else {
        widgets::empty(
            "Not counted for your vhosts",
            "For that, the console needs node access or the Prometheus plugin. Ask the person who \
             runs it.",
        )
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
