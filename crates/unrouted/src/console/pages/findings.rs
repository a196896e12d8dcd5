use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use maud::{Markup, html};
use unrouted_core::{Break, Finding, Missing, Name, Scope, Severity};

use super::routing;
use crate::console::layout::Section;
use crate::console::listing::Listing;
use crate::console::params::Link;
use crate::console::reply::{Page, Problem, Reply};
use crate::console::visit::{View, Visit};
use crate::console::widgets::{self, Notice, Tone, badge, sentence};

const REPAIRABLE: [&str; 4] = [
    "dead-binding",
    "stale-route",
    "fragile-binding",
    "unfinished-repair",
];

/// The key tester, with a finding's own key if it has one.
pub(super) fn trace_link(visit: &Visit<'_>, exchange: &Name, finding: Option<&Finding>) -> Link {
    let link = visit
        .link("/routing")
        .with("through", routing::as_parameter(exchange));
    let key = finding
        .filter(|finding| finding.witness_headers.is_none())
        .and_then(|finding| finding.witness_key.as_ref());
    key.into_iter()
        .fold(link, |link, key| link.with("key", &**key).with("test", "1"))
}

pub(super) fn tabs(visit: &Visit<'_>) -> Markup {
    html! {
        nav .tabs aria-label="Findings" {
            @for (path, name) in [("/findings", "Open findings"), ("/repair", "Repair"), ("/timeline", "Timeline")] {
                a href=(visit.link(path)) aria-current=[(visit.head.uri.path() == path).then_some("page")] { (name) }
            }
        }
    }
}

pub(in crate::console) fn show(view: &View<'_, '_>) -> Result<Reply, Problem> {
    let (listing, here) = (Listing::new(view), view.findings_here());
    let is_repairable = here
        .clone()
        .any(|finding| REPAIRABLE.contains(&finding.rule))
        && view.examined.snapshot.partition().is_none();
    let mut rows: Vec<&Finding> = here
        .filter(|own| {
            listing.admits(&[
                own.rule.as_bytes(),
                own.message.as_bytes(),
                own.exchange.as_deref().unwrap_or_default(),
            ])
        })
        .collect();
    rows.sort_by_key(|finding| Reverse(finding.severity));
    let (rows, pager) = listing.page(rows);
    let elsewhere: BTreeSet<&Name> = view
        .findings()
        .filter(|own| {
            own.severity == Severity::Error && own.vhost != view.vhost && !own.vhost.is_empty()
        })
        .map(|own| &own.vhost)
        .collect();
    let actions = html! {
        (listing.search("Search findings"))
        @if view.monitors() { a .button href=(view.link("/snapshot.json.gz")) { "Download a snapshot" } }
        @if is_repairable { a .button.primary href=(view.link("/repair")) { "Plan a repair" } }
    };
    let body = html! {
        (widgets::heading("Findings", "What the last check found in this vhost, the most severe first.", actions))
        (tabs(view))
        #list data-live {
            @for gap in view.examined.coverage().gaps(Scope::everything().in_vhost(&view.vhost)) { (Notice::new(Tone::Doubtful, "Not examined", &gap.message)) }
            @if !elsewhere.is_empty() {
                p { "There are errors in other vhosts too: " @for vhost in elsewhere { a href=(view.link("/findings").with("vhost", &**vhost)) { (widgets::name(vhost)) } " " } }
            }
            @if rows.is_empty() {
                section .card { (widgets::empty(if listing.is_searching() { "No finding matches" } else { "No findings" }, "That holds for what was examined in this vhost.")) }
            }
            @for finding in rows { (card(view, finding)) }
            (pager)
        }
    };
    Ok(Page::new(Section::Findings, "Findings", body).into())
}

fn card(view: &View<'_, '_>, finding: &Finding) -> Markup {
    let tone = Tone::of(finding.severity);
    // A node with a gap is not known to route it.
    let is_known = |node: &&Name| {
        finding.nodes.contains(node) || view.gaps().all(|gap| gap.node.as_ref() != Some(node))
    };
    let nodes = view
        .examined
        .report
        .nodes
        .iter()
        .map(|node| &node.name)
        .filter(is_known);
    // The details of the cluster's own findings can name objects of any vhost.
    let details = if finding.vhost.is_empty() && !view.sees_everything() {
        &[]
    } else {
        finding.details.as_slice()
    };
    html! {
        article .card.finding.(tone.class()) {
            header {
                (badge(tone, finding.severity.as_str())) code { (finding.rule) }
                @if let Some(exchange) = &finding.exchange {
                    span .muted { "on exchange " (widgets::exchange(view, exchange)) }
                    span .spacer {}
                    a href=(trace_link(view, exchange, Some(finding))) { "Trace a key" }
                }
            }
            h2 { (sentence(&finding.message)) }
            @if finding.rule == "dead-binding" { table .paths { tbody { @for node in nodes { (path_on(finding, node)) } } } }
            @for detail in details.iter().chain(&finding.trace) { p .muted { (detail) } }
            p { (widgets::advice(&finding.advice)) }
        }
    }
}

/// The words of the key, as far as one node follows them.
fn path_on(finding: &Finding, node: &Name) -> Markup {
    let (key, is_dead) = (
        finding.routing_key.clone().unwrap_or_default(),
        finding.nodes.contains(node),
    );
    let at = finding
        .breaks_by_node
        .iter()
        .find(|(own, _)| own == node)
        .map(|(_, at)| at);
    let words: Vec<Name> = if finding.breaks_at.is_some() {
        key.split(|byte| *byte == b'.').map(Name::from).collect()
    } else {
        vec![key]
    };
    let broken = match at {
        _ if !is_dead => usize::MAX,
        Some(Break {
            missing: Missing::Edge,
            position,
            ..
        }) => *position,
        _ => words.len(),
    };
    html! {
        tr {
            th scope="row" { (widgets::name(node)) }
            td {
                ol .words {
                    @for (place, word) in words.iter().chain(&finding.destination).enumerate() {
                        li .broken[place == broken] .unreached[place > broken] .end[place == words.len()] { @if word.is_empty() { "(empty)" } @else { (widgets::name(word)) } }
                    }
                }
            }
            td { @if is_dead { (badge(Tone::Bad, "does not route")) } @else { (badge(Tone::Good, "routes")) } }
        }
    }
}

pub(in crate::console) fn snapshot(view: &View<'_, '_>) -> Result<Reply, Problem> {
    if !view.monitors() {
        return Err(Problem::forbidden(
            "A snapshot holds the nodes' tables, which takes the monitoring tag.",
        ));
    }
    let mut snapshot = view.examined.snapshot.clone();
    snapshot.retain_vhosts(|vhost| view.may_see(vhost));
    snapshot.notes.retain(|_| view.sees_everything());
    let mut packer = std::io::BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
    snapshot.write(&mut packer).and_then(|()| packer.flush())?;
    Ok(Reply::Download {
        name: "snapshot.json.gz",
        kind: "application/gzip",
        bytes: packer.into_parts().0.finish()?,
    })
}
