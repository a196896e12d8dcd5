use std::collections::BTreeMap;

use maud::{Markup, html};
use unrouted_core::phrase::{count, list};
use unrouted_core::traffic::Flow;
use unrouted_core::{Finding, Name, Severity};

use super::chart;
use super::rates::Rates;
use crate::console::layout::Section;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::View;
use crate::console::widgets::{self, Tone, badge, sentence};
use crate::render::check;
use crate::render::verdict::Mood;
use crate::watch::Point;

const SHOWN: usize = 12;

pub(in crate::console) fn show(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let body = html! {
        #overview data-live {
            (verdict(view))
            .pair { (unroutable(view)) (losing(view)) }
            @if view.monitors() { (nodes(view)) }
        }
    };
    Ok(Page::new(Section::Overview, "Overview", body).into())
}

fn verdict(view: &View<'_, '_>) -> Markup {
    let errors = view
        .findings()
        .filter(|finding| finding.severity == Severity::Error);
    let mut verdict = check::verdict(&view.examined.report, errors, view.gaps().next().is_none());
    // Rates show a loss some time before a check explains it, and with the API alone no check does.
    let mut flows = view
        .shown
        .status
        .rates
        .flows
        .iter()
        .filter(|((vhost, _), _)| view.may_see(vhost));
    let is_dropping = flows.any(|((_, exchange), flow)| loses(exchange, flow))
        || points(view)
            .iter()
            .rev()
            .take(3)
            .any(|(_, rate)| *rate > 0.0);
    let losing = is_dropping
        || view
            .findings()
            .any(|finding| finding.cause.is_some() && finding.severity == Severity::Warning);
    if view.shown.status.current().is_err() {
        verdict = Mood::Doubtful.says(
            "Unknown",
            "the last check is too old to speak for the broker",
        );
    } else if losing && verdict.mood == Mood::Good {
        verdict = Mood::Doubtful.says(
            "Losing messages",
            format!(
                "{} But some messages reach no queue, or are rejected.",
                verdict.text
            ),
        );
    }
    let mut by_vhost = BTreeMap::<&Name, usize>::new();
    view.findings()
        .filter(|finding| finding.severity > Severity::Info && !finding.vhost.is_empty())
        .for_each(|finding| *by_vhost.entry(&finding.vhost).or_default() += 1);
    html! {
        section #verdict .verdict.(Tone::from(verdict.mood).class()) {
            div {
                h1 { (verdict.word) }
                p { (sentence(&verdict.text)) @if let Some(only) = view.watched() { " This console watches only vhost " (only) "." } @else if !view.sees_everything() { " That is of the vhosts that you may see." } }
                @for finding in view.findings().filter(|finding| finding.vhost.is_empty()) {
                    p { a href=(view.link("/findings")) { (sentence(&finding.message)) } }
                }
                @for gap in view.gaps().take(SHOWN) { p .muted { "Not examined: " (gap.message) "." } }
            }
            .actions {
                @for (vhost, findings) in by_vhost.into_iter().take(SHOWN) {
                    a .button href=(view.link("/findings").with("vhost", &**vhost)) { (count(findings, "finding")) " in vhost " (widgets::name(vhost)) }
                }
            }
        }
    }
}

/// A direct reply goes through the default exchange to no queue, and is not lost.
fn loses(exchange: &Name, flow: &Flow) -> bool {
    flow.drops.total() > 0 || (!exchange.is_empty() && flow.published > 0 && flow.routed.is_empty())
}

/// Of the cluster for a monitor. For others of their own vhosts, if the source tells that.
fn points(view: &View<'_, '_>) -> Vec<(i64, f64)> {
    let status = &view.shown.status;
    let own = |point: &Point| {
        point
            .by_vhost
            .iter()
            .filter(|(vhost, _)| view.may_see(vhost))
            .fold(0.0, |sum, (_, rate)| sum + rate)
    };
    let known = status
        .chart
        .iter()
        .filter(|_| view.monitors() || status.is_attributing);
    known
        .map(|point| {
            (
                point.time,
                if view.monitors() {
                    point.cluster
                } else {
                    own(point)
                },
            )
        })
        .collect()
}

fn unroutable(view: &View<'_, '_>) -> Markup {
    let status = &view.shown.status;
    let points = points(view);
    let now = points
        .last()
        .filter(|_| status.is_counting && status.current().is_ok())
        .map(|(_, rate)| *rate);
    html! {
        section #unroutable .card {
            h2 { "Unroutable" }
            @if view.standing.is_none() {
                (widgets::empty("No rates in a recording", "Against a live broker, this chart shows the messages that no queue got."))
            } @else {
                p .big.bad-text[now > Some(0.0)] { (now.map_or("–".into(), widgets::rate)) }
                p .muted { "Dropped plus returned, " @if view.watched().is_some() { "in the vhost that is watched, or in one that is not known." } @else if view.monitors() { "in the whole cluster." } @else { "in your vhosts." } }
                @if points.is_empty() { (widgets::empty("No rate", "It takes two reads of counters that tell of your vhosts.")) } @else { (chart::draw(&points)) }
                @if status.rates.flows.iter().any(|((vhost, _), flow)| view.may_see(vhost) && flow.possible_replies() > 0) {
                    p .muted { "Some drops of the default exchange are left out, because they may be direct replies that arrived." }
                }
                @for note in &status.notes { p .doubtful-text { (sentence(note)) } }
            }
        }
    }
}

fn losing(view: &View<'_, '_>) -> Markup {
    let tells_of_loss = |finding: &&Finding| {
        finding.vhost == view.vhost
            && (finding.severity == Severity::Error
                || finding.cause.is_some() && finding.severity > Severity::Info)
    };
    let mut causes = BTreeMap::<&Name, Vec<&Finding>>::new();
    for finding in view.findings().filter(tells_of_loss) {
        finding
            .exchange
            .iter()
            .for_each(|exchange| causes.entry(exchange).or_default().push(finding));
    }
    for ((_, exchange), _) in view
        .shown
        .status
        .rates
        .flows
        .iter()
        .filter(|((vhost, exchange), flow)| *vhost == view.vhost && loses(exchange, flow))
    {
        causes.entry(exchange).or_default();
    }
    let mut rows: Vec<_> = causes
        .into_iter()
        .map(|(exchange, findings)| {
            (
                exchange,
                findings,
                Rates::of(view, exchange)
                    .and_then(|rates| rates.unroutable)
                    .unwrap_or_default(),
            )
        })
        .collect();
    let worst = |findings: &[&Finding]| {
        findings
            .first()
            .is_some_and(|finding| finding.severity == Severity::Error)
    };
    rows.sort_by(|left, right| {
        worst(&right.1)
            .cmp(&worst(&left.1))
            .then(right.2.total_cmp(&left.2))
    });
    html! {
        section #losing .card {
            h2 { "Exchanges losing messages" }
            @if rows.is_empty() { (widgets::empty("None was seen", if view.shown.status.is_attributing { "No check and no counter shows a loss in this vhost." } else { "No check shows a loss in this vhost. Drops are not counted by exchange." })) }
            ul .losses {
                @for (exchange, findings, unroutable) in rows.iter().take(SHOWN) {
                    li {
                        div {
                            (widgets::exchange(view, exchange))
                            @if *unroutable > 0.0 { " " (badge(Tone::Bad, format!("{} unroutable", widgets::rate(*unroutable)))) }
                            small {
                                (findings.first().map_or("Messages reach no queue.".into(), |finding| sentence(&finding.message)))
                                @if findings.len() > 1 { " " a href=(view.link("/findings").with("q", &***exchange)) { "And " (findings.len() - 1) " more." } }
                            }
                        }
                        a .button href=(super::findings::trace_link(view, exchange, findings.first().copied())) { "Trace a key" }
                    }
                }
                @if rows.len() > SHOWN { li { a href=(view.link("/findings")) { "And " (rows.len() - SHOWN) " more" } } }
            }
        }
    }
}

fn nodes(view: &View<'_, '_>) -> Markup {
    let report = &view.examined.report;
    let mut names: Vec<&Name> = view
        .examined
        .snapshot
        .members
        .iter()
        .chain(report.nodes.iter().map(|node| &node.name))
        .collect();
    names.sort();
    names.dedup();
    html! {
        section #nodes .card.flush {
            h2 { "Nodes" }
            @if names.is_empty() { (widgets::empty("No node is known", "The source holds only what is declared.")) } @else {
                table {
                    thead { tr { th { "Node" } th { "Version" } th { "What was read" } th { "Result" } } }
                    tbody { @for name in names { (node(view, name)) } }
                }
            }
            @if view.sees_everything() {
                .footnote { @for note in &report.notes { p { (sentence(note)) } } p { (check::coverage(report)) } }
            }
        }
    }
}

fn node(view: &View<'_, '_>, name: &Name) -> Markup {
    let read = view
        .examined
        .report
        .nodes
        .iter()
        .find(|node| node.name == *name);
    let errors = view
        .findings()
        .filter(|finding| finding.severity == Severity::Error && finding.nodes.contains(name))
        .count();
    let gap = view.gaps().find(|gap| gap.node.as_ref() == Some(name));
    html! {
        tr {
            td { (widgets::name(name)) }
            td { @if let Some(node) = read { ([node.version.as_deref(), node.store].into_iter().flatten().collect::<Vec<_>>().join(" on ")) } }
            td .muted { (sentence(&gap.map(|gap| gap.message.clone()).or(read.map(|node| list(&node.tables))).unwrap_or("no routing table".into()))) }
            td {
                @if errors > 0 { (badge(Tone::Bad, count(errors, "fault"))) }
                @else if read.is_none() || gap.is_some() { (badge(Tone::Doubtful, "not examined")) }
                @else if view.shown.status.current().is_err() { (badge(Tone::Doubtful, "unknown")) }
                @else { (badge(Tone::Good, "no fault found")) }
            }
        }
    }
}
