//! What surrounds every page: the sections, the connection with its environment and vhost, and how fresh it all is.

use maud::{DOCTYPE, Markup, html};
use unrouted_broker::gate::{Mode, Standing};
use unrouted_core::Severity;

use super::Backing;
use super::fields;
use super::reply::Page;
use super::visit::Visit;
use super::widgets::{self, Notice, Tone, badge};
use crate::clock;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Overview,
    Exchanges,
    Routing,
    Queues,
    Findings,
    Journal,
}

/// Each with its path, its name and the strokes of its icon.
const SECTIONS: [(Section, &str, &str, &str); 6] = [
    (Section::Overview, "/", "Overview", "M2 9h3l2-5 4 10 2-5h3"),
    (
        Section::Exchanges,
        "/exchanges",
        "Exchanges",
        "M2 9h5l5-5h4M7 9l5 5h4M7 9h9",
    ),
    (
        Section::Routing,
        "/routing",
        "Routing",
        "M2 3h5v4H2zM11 11h5v4h-5zM7 5h6.5v6",
    ),
    (
        Section::Queues,
        "/queues",
        "Queues",
        "M2 5h14v8H2zM12.5 5v8M9 5v8",
    ),
    (
        Section::Findings,
        "/findings",
        "Findings",
        "M9 2.5 16 15H2zM9 7.5v3.5M9 12.8v.2",
    ),
    (
        Section::Journal,
        "/journal",
        "Journal",
        "M4 2h10v14H4zM7 6h4M7 9h4M7 12h2",
    ),
];

pub(super) fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · unrouted" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/console.css";
                script src="/console.js" {}
                script src="/graph.js" type="module" {}
            }
            body { (body) }
        }
    }
}

pub(super) fn brand() -> Markup {
    html! { img src="/icon.svg" alt="" width="26" height="26"; "unrouted" }
}

pub(super) fn frame(visit: &Visit<'_>, page: &Page) -> Markup {
    // A tab that only refreshes itself must not take the notice of a write in another.
    let is_refresh = visit.head.headers.contains_key("unrouted-refresh");
    let notice = visit
        .session()
        .filter(|_| !is_refresh)
        .and_then(|session| session.swap_notice(None));
    let refreshes =
        !visit.is_post() && (visit.console.live().is_some() || visit.shown.index.is_none());
    let body = html! {
        a .skip href="#content" { "Skip to the content" }
        (sidebar(visit, page.section))
        .column {
            (top_bar(visit, page.section))
            main #content tabindex="-1" data-refreshes[refreshes] {
                #offline hidden { (Notice::new(Tone::Bad, "This page is out of date", "The console does not answer.")) }
                #staleness data-live { (staleness(visit)) }
                @if let Some(notice) = notice { (notice) }
                (page.body)
            }
        }
    };
    document(&page.title, body)
}

fn sidebar(visit: &Visit<'_>, current: Option<Section>) -> Markup {
    let errors = visit
        .findings_here()
        .filter(|finding| finding.severity == Severity::Error)
        .count();
    html! {
        aside .sidebar {
            a .brand href=(visit.link("/")) { (brand()) }
            nav #sections data-live aria-label="Sections" {
                @for (section, path, name, strokes) in SECTIONS {
                    a href=(visit.link(path)) aria-current=[(current == Some(section)).then_some("page")] {
                        svg viewBox="0 0 18 18" aria-hidden="true" { path d=(strokes) {} }
                        (name)
                        @if section == Section::Findings && errors > 0 { span .count title="Errors in this vhost" { (errors) } }
                    }
                }
            }
            .account {
                @if let Some(rights) = visit.rights() {
                    span title="Your RabbitMQ account" { (rights.user) }
                    form method="post" action="/sign-out" { (fields::token(visit)) button .quiet { "Sign out" } }
                }
                button #theme .quiet type="button" { "Light or dark" }
            }
        }
    }
}

pub(super) fn environment(standing: &Standing) -> Markup {
    let (tone, mode) = match standing.mode {
        Mode::Open => (Tone::Plain, "open"),
        Mode::Guarded => (Tone::Doubtful, "guarded"),
        _ => (Tone::Bad, "read-only"),
    };
    html! {
        (badge(tone, format!("{} · {mode}", standing.environment.as_deref().unwrap_or("no environment"))))
        @if standing.frozen_by_config || standing.freeze.is_some() { (badge(Tone::Bad, "frozen")) }
    }
}

fn top_bar(visit: &Visit<'_>, section: Option<Section>) -> Markup {
    let path = SECTIONS
        .iter()
        .find(|(own, ..)| Some(*own) == section)
        .map_or("/", |(_, path, ..)| path);
    html! {
        header #context .top data-live {
            span .label { "Connection" }
            @match (&visit.standing, &visit.console.backing) {
                (Some(Ok(standing)), _) => { strong { (standing.connection) } (environment(standing)) }
                (Some(Err(cause)), _) => { span title=(cause) { (badge(Tone::Bad, "the journal fails, so nothing can be written")) } }
                (None, Backing::Recording(name)) => { strong { (name) } (badge(Tone::Notable, "recording · read-only")) }
                (None, Backing::Live(_)) => {}
            }
            span .label { "Vhost" }
            details .menu.vhosts {
                summary { (widgets::name(&visit.vhost)) }
                .items { @for vhost in visit.vhosts() { a href=(visit.link(path).with("vhost", &*vhost)) { (widgets::name(&vhost)) } } }
            }
            span .spacer {}
            @if let (Some(examined), Some(_)) = (&visit.shown.status.examined, &visit.standing) {
                span .muted { "Checked at " time { (clock::written(examined.time)[11..19]) " UTC" } }
            }
            @if let Some(Ok(standing)) = &visit.standing {
                a .button href=(visit.link("/freeze")) { @if standing.freeze.is_some() { "Thaw" } @else { "Freeze" } }
            }
        }
    }
}

fn staleness(visit: &Visit<'_>) -> Markup {
    let status = &visit.shown.status;
    html! {
        @if let (Err(why), Some(last)) = (status.current(), &status.examined) {
            (Notice::new(Tone::Bad, "The broker cannot be read", format!("{why}. What you see is from {}.", clock::written(last.time))))
        }
    }
}
