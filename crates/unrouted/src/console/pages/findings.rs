//! The findings of the last check.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use maud::{Markup, html};
use unrouted_core::{Finding, GapKind, Missing, Name, Rule, Scope, Severity};

use super::key_tester;
use crate::console::layout::NavSection;
use crate::console::listing::{ListPage, Listing};
use crate::console::notice::{Notice, Tone};
use crate::console::prose::{prose, sentence};
use crate::console::reply::{HtmlPage, PageResult};
use crate::console::request::PageRequest;
use crate::console::vhost_view::VhostView;
use crate::console::widgets::{self, badge};

const REPAIRABLE_RULES: [Rule; 4] = [
    Rule::DeadBinding,
    Rule::StaleRoute,
    Rule::FragileBinding,
    Rule::UnfinishedRepair,
];

const TABS: [(&str, &str); 3] = [
    ("/findings", "Open findings"),
    ("/repair", "Repair"),
    ("/timeline", "Timeline"),
];

pub(in crate::console) fn show(view: &VhostView) -> PageResult {
    let listing = Listing::new(view);
    let mut findings: Vec<&Finding> = view
        .findings_here()
        .filter(|finding| matches_search(&listing, finding))
        .collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    let ListPage { rows, pager } = listing.page(findings);
    let scope = Scope::everything().in_vhost(&view.vhost);
    let body = html! {
        (heading(view, &listing))
        (tabs(view))
        #list .stack {
            // A node that was not read is named at the top of every page.
            @for gap in view.check.coverage().gaps(scope).filter(|it| it.kind != GapKind::UnreadNode) {
                (Notice::new(Tone::Warning, "Not examined", &gap.message))
            }
            (other_vhosts_with_errors(view))
            @if rows.is_empty() {
                (no_findings(view, &listing))
            }
            @for finding in rows {
                (card(view, finding))
            }
            (pager)
        }
    };
    Ok(HtmlPage::new(NavSection::Findings, "Findings", body).into())
}

/// The links between the three pages of the Findings section.
pub(super) fn tabs(request: &PageRequest) -> Markup {
    html! {
        nav .tabs aria-label="Findings" {
            @for (path, label) in TABS {
                @let aria_current = (request.browser.uri.path() == path).then_some("page");
                a href=(request.link(path)) aria-current=[aria_current] { (label) }
            }
        }
    }
}

fn matches_search(listing: &Listing, finding: &Finding) -> bool {
    let exchange = finding.exchange.as_ref();
    exchange.is_some_and(|exchange| listing.matches_name(exchange))
        || listing.matches_shown(&[
            finding.severity.as_str().into(),
            finding.rule.into(),
            sentence(&finding.message).to_string(),
            prose(&finding.advice).to_string(),
        ])
}

fn heading(view: &VhostView, listing: &Listing) -> Markup {
    let actions = html! {
        (listing.search_form("Search findings"))
        @if view.may_monitor() {
            a .button href=(view.link("/snapshot.json.gz")) { "Download a snapshot" }
        }
        @if can_repair(view) {
            a .button.primary href=(view.link("/repair")) { "Plan a repair" }
        }
    };
    let subtitle = "What the last check found in this vhost. The most severe findings come first.";
    widgets::heading_with_actions("Findings", subtitle, actions)
}

/// A repair is refused during a partition, so it is not offered then.
fn can_repair(view: &VhostView) -> bool {
    let is_repairable =
        |finding: &Finding| REPAIRABLE_RULES.iter().any(|rule| finding.has_rule(*rule));
    view.findings_here().any(is_repairable) && view.check.snapshot.partition().is_none()
}

fn other_vhosts_with_errors(view: &VhostView) -> Markup {
    let vhosts: BTreeSet<&Name> = view
        .visible_findings()
        .filter(|finding| finding.severity == Severity::Error)
        .map(|finding| &finding.vhost)
        // A finding about the whole cluster has an empty vhost.
        .filter(|vhost| !vhost.is_empty() && **vhost != view.vhost)
        .collect();
    html! {
        @if !vhosts.is_empty() {
            p {
                "Errors in other vhosts: "
                @for vhost in vhosts {
                    a href=(view.link("/findings").with("vhost", vhost)) { (widgets::name(vhost)) }
                    " "
                }
            }
        }
    }
}

fn no_findings(view: &VhostView, listing: &Listing) -> Markup {
    let title = if listing.is_searching() {
        "No finding matches"
    } else if !view.is_check_current() {
        "The present state is not known"
    } else {
        "No findings"
    };
    widgets::empty_card(
        title,
        "This covers only what the last check could read in this vhost.",
    )
}

fn card(view: &VhostView, finding: &Finding) -> Markup {
    let tone = Tone::from(finding.severity);
    // The details of a finding about the whole cluster can name objects of any vhost.
    let may_see_details = !finding.vhost.is_empty() || view.may_see_everything();
    html! {
        article .card.finding.(tone.css_class()) {
            header {
                (badge(tone, finding.severity.as_str()))
                code { (finding.rule) }
                @if let Some(exchange) = &finding.exchange {
                    span .muted { "on exchange " (widgets::exchange(view, exchange)) }
                    span .spacer {}
                    a href=(key_tester::link(view, exchange, Some(finding))) {
                        "Trace a key"
                    }
                }
            }
            h2 { (sentence(&finding.message)) }
            @if finding.has_rule(Rule::DeadBinding) {
                (paths_table(view, finding))
            }
            @if may_see_details {
                @for detail in &finding.details {
                    p .muted { (prose(detail)) }
                }
            }
            @for hop in &finding.trace {
                p .muted { (prose(hop)) }
            }
            p { (prose(&finding.advice)) }
        }
    }
}

/// Shows for each node how far it can follow a dead binding's key.
fn paths_table(view: &VhostView, finding: &Finding) -> Markup {
    // A node that was not read completely is left out, because "routes" could be false for it.
    let has_gap = |node: &Name| {
        view.visible_gaps()
            .any(|gap| gap.node.as_ref() == Some(node))
    };
    html! {
        table .paths {
            tbody {
                @for node in &view.check.report.nodes {
                    // `finding.nodes` have the fault for certain, so they are shown even with a
                    // gap.
                    @if finding.nodes.contains(&node.name) || !has_gap(&node.name) {
                        (path_row(view, finding, &node.name))
                    }
                }
            }
        }
    }
}

/// The steps of a path are the words of the key, and then the destination.
fn path_row(view: &VhostView, finding: &Finding, node: &Name) -> Markup {
    let words = key_words(finding);
    let broken_step = broken_step(finding, node, words.len());
    html! {
        tr {
            th scope="row" { (widgets::name(node)) }
            td {
                ol .words {
                    @for (step, name) in words.iter().chain(&finding.destination).enumerate() {
                        @let is_broken = broken_step == Some(step);
                        @let is_unreached = broken_step.is_some_and(|broken| step > broken);
                        li .broken[is_broken] .unreached[is_unreached] .end[step == words.len()] {
                            @if name.is_empty() {
                                "(empty)"
                            } @else {
                                (widgets::name(name))
                            }
                        }
                    }
                }
            }
            td {
                @if broken_step.is_some() {
                    (badge(Tone::Bad, "does not route"))
                } @else if !view.is_check_current() {
                    (badge(Tone::Warning, "unknown"))
                } @else {
                    (badge(Tone::Good, "routes"))
                }
            }
        }
    }
}

/// Only a topic exchange follows a key word by word, and only its findings say where that breaks.
fn key_words(finding: &Finding) -> Vec<Name> {
    let key = finding.routing_key.clone().unwrap_or_default();
    if finding.breaks_at.is_some() {
        key.split(|byte| *byte == b'.').map(Name::from).collect()
    } else {
        vec![key]
    }
}

/// The first step that a node cannot take. `None` if the node routes the binding.
fn broken_step(finding: &Finding, node: &Name, destination_step: usize) -> Option<usize> {
    if !finding.nodes.contains(node) {
        return None;
    }
    // A missing edge stops the node at that word. With any other fault, the last step is marked.
    match finding.breaks_by_node.iter().find(|(name, _)| name == node) {
        Some((_, broken)) if broken.missing == Missing::Edge => Some(broken.position),
        _ => Some(destination_step),
    }
}
