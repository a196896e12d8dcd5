//! The first page: the verdict, the losses, and what was read from each node.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use unrouted_core::phrase::{count, list};
use unrouted_core::{Name, NodeSummary, Severity};

use super::{losing_exchanges, loss_table, unroutable_rate};
use crate::console::layout::NavSection;
use crate::console::notice::Tone;
use crate::console::prose::{as_sentence, prose, sentence};
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::request::PageRequest;
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge};
use crate::render::check;
use crate::render::verdict::{Verdict, VerdictKind};

/// The limit for the verdict's list of gaps, and for its list of vhosts.
const MAX_ITEMS: usize = 12;

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let body = html! {
        #overview {
            (verdict_card(view))
            (other_recordings(view))
            (loss_table::card(view))
            .pair {
                (unroutable_rate::card(view))
                (losing_exchanges::card(view))
            }
            @if view.may_monitor() {
                (nodes_card(view))
            }
        }
    };
    Ok(HtmlPage::new(NavSection::Overview, "Overview", body).into())
}

/// The verdict of `unrouted check` for the vhosts that the user may see. It is never "OK" while
/// the check is out of date, or while messages are being lost or are not counted.
pub(super) fn verdict(request: &PageRequest) -> Verdict {
    let Ok(check) = request.status().current() else {
        let text = "there is no recent check, so the broker's present state is not known. If this \
            lasts, check that the console can reach the broker";
        return Verdict::doubtful("Unknown", text);
    };
    let errors = request
        .visible_findings()
        .filter(|finding| finding.severity == Severity::Error);
    let is_complete = request.visible_gaps().next().is_none();
    let verdict = check::verdict(&check.report, errors, is_complete);
    if verdict.kind() != VerdictKind::Good {
        return verdict;
    }
    let checked = as_sentence(&verdict.text);
    let mut findings = request.visible_findings();
    if unroutable_rate::counters_show_loss(request) || findings.any(losing_exchanges::warns_of_loss)
    {
        let text = format!(
            "{checked} But some messages reach no queue, are rejected, or are lost in a queue."
        );
        return Verdict::doubtful("Losing messages", text);
    }
    if !request.is_recording() && request.status().exchange_rates.is_none() {
        let text = format!("{checked} But it is not known yet whether messages are being lost.");
        return Verdict::doubtful("Not counted yet", text);
    }
    verdict
}

pub(super) fn scope_of_verdict(request: &PageRequest) -> String {
    match request.only_watched_vhost() {
        Some(vhost) => format!("This console watches only vhost {vhost}."),
        None if request.may_see_everything() => "This covers every vhost.".into(),
        None => "This covers only the vhosts that you may see.".into(),
    }
}

/// The demo's first recording is only a snapshot, and another has all the rest.
fn other_recordings(view: &VhostView) -> Markup {
    let others = view.console.connections.iter();
    html! {
        @if view.connection.history().is_none() {
            @for other in others.filter(|other| other.recorded_visit().is_some()) {
                p {
                    "For losses, a history and a replay, open the recording "
                    a href=(other.link("/")) { (other.title()) } "."
                }
            }
        }
    }
}

fn verdict_card(view: &VhostView) -> Markup {
    let verdict = verdict(view);
    // A finding about the whole cluster has an empty vhost.
    let cluster_findings = view
        .visible_findings()
        .filter(|finding| finding.vhost.is_empty());
    html! {
        section #verdict .verdict.(Tone::from(verdict.kind()).css_class()) {
            div {
                h1 { (verdict.word) }
                p { (sentence(&verdict.text)) " " (scope_of_verdict(view)) }
                @for finding in cluster_findings {
                    p { a href=(view.link("/findings")) { (sentence(&finding.message)) } }
                }
                @for gap in view.visible_gaps().take(MAX_ITEMS) {
                    p .muted { "Not examined: " (prose(&gap.message)) "." }
                }
            }
            .actions { (vhost_buttons(view)) }
        }
    }
}

/// A button for each vhost that has warnings or errors.
fn vhost_buttons(view: &VhostView) -> Markup {
    let mut findings_by_vhost = BTreeMap::<&Name, usize>::new();
    for finding in view.visible_findings() {
        if finding.severity > Severity::Info && !finding.vhost.is_empty() {
            *findings_by_vhost.entry(&finding.vhost).or_default() += 1;
        }
    }
    html! {
        @for (vhost, findings) in findings_by_vhost.into_iter().take(MAX_ITEMS) {
            a .button href=(view.link("/findings").with("vhost", vhost)) {
                (count(findings, "finding")) " in vhost " (widgets::name(vhost))
            }
        }
    }
}

fn nodes_card(view: &VhostView) -> Markup {
    let report = &view.check.report;
    let members = view.check.snapshot.members.iter();
    let read_nodes = report.nodes.iter().map(|node| &node.name);
    let names: BTreeSet<&Name> = members.chain(read_nodes).collect();
    html! {
        section #nodes .card.flush {
            h2 { "Nodes" }
            @if names.is_empty() {
                (widgets::empty("No node is known", "The source holds only the declared \
                    topology. To see nodes, the console needs node access."))
            } @else {
                (nodes_table(view, &names))
            }
            @if view.may_see_everything() {
                .footnote {
                    @for note in &report.notes {
                        p { (sentence(note)) }
                    }
                    p { (prose(&check::coverage(report))) }
                }
            }
        }
    }
}

fn nodes_table(view: &VhostView, names: &BTreeSet<&Name>) -> Markup {
    html! {
        table {
            thead {
                tr {
                    th { "Node" }
                    th { "Version" }
                    th { "What was read" }
                    th { "Result" }
                }
            }
            tbody {
                @for name in names {
                    (node_row(view, name))
                }
            }
        }
    }
}

fn node_row(view: &VhostView, name: &Name) -> Markup {
    let nodes = &view.check.report.nodes;
    // Only a node whose routing tables were read has a summary. A gap says what could not be read.
    let summary = nodes.iter().find(|node| node.name == *name);
    let gap = view
        .visible_gaps()
        .find(|gap| gap.node.as_ref() == Some(name));
    let what_was_read = match (gap, summary) {
        (Some(gap), _) => gap.message.clone(),
        (None, Some(summary)) => list(&summary.tables),
        (None, None) => "no routing table".into(),
    };
    let faults = view
        .visible_findings()
        .filter(|finding| finding.severity == Severity::Error && finding.nodes.contains(name))
        .count();
    html! {
        tr {
            td { (widgets::name(name)) }
            td { (summary.map(version_and_store).unwrap_or_default()) }
            td .muted { (sentence(&what_was_read)) }
            td {
                @if faults > 0 {
                    (badge(Tone::Bad, count(faults, "fault")))
                } @else if summary.is_none() || gap.is_some() {
                    (badge(Tone::Warning, "not examined"))
                } @else if !view.is_check_current() {
                    (badge(Tone::Warning, "unknown"))
                } @else {
                    (badge(Tone::Good, "no fault found"))
                }
            }
        }
    }
}

/// Such as "3.13.7 on Mnesia".
fn version_and_store(node: &NodeSummary) -> String {
    match (node.version.as_deref(), node.store) {
        (Some(version), Some(store)) => format!("{version} on {store}"),
        (Some(known), None) | (None, Some(known)) => known.into(),
        (None, None) => String::new(),
    }
}
