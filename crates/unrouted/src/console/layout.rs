//! What surrounds every page: the sidebar and the top bar.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use maud::{DOCTYPE, Markup, html};
use unrouted_broker::gate::{GuardStatus, Mode};
use unrouted_core::Severity;

use super::connection::Connection;
use super::link::{PageLink, page_of_form};
use super::notice::Tone;
use super::request::{PageRequest, WriteAccess};
use super::widgets::{self, badge};
use super::{alerts, fields};

const CONNECTIONS_ICON: &str = "M2 2.5h14v5H2zM2 10.5h14v5H2zM5 5h.2M5 13h.2";

/// An entry of the sidebar.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum NavSection {
    Overview,
    Exchanges,
    Routing,
    Queues,
    Findings,
    Journal,
}

impl NavSection {
    const ALL: [Self; 6] = [
        Self::Overview,
        Self::Exchanges,
        Self::Routing,
        Self::Queues,
        Self::Findings,
        Self::Journal,
    ];

    fn path(self) -> &'static str {
        match self {
            Self::Overview => "/",
            Self::Exchanges => "/exchanges",
            Self::Routing => "/routing",
            Self::Queues => "/queues",
            Self::Findings => "/findings",
            Self::Journal => "/journal",
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Exchanges => "Exchanges",
            Self::Routing => "Routing",
            Self::Queues => "Queues",
            Self::Findings => "Findings",
            Self::Journal => "Journal",
        }
    }

    /// SVG path data, on a grid of 18 by 18.
    fn icon(self) -> &'static str {
        match self {
            Self::Overview => "M2 9h3l2-5 4 10 2-5h3",
            Self::Exchanges => "M2 9h5l5-5h4M7 9l5 5h4M7 9h9",
            Self::Routing => "M2 3h5v4H2zM11 11h5v4h-5zM7 5h6.5v6",
            Self::Queues => "M2 5h14v8H2zM12.5 5v8M9 5v8",
            Self::Findings => "M9 2.5 16 15H2zM9 7.5v3.5M9 12.8v.2",
            Self::Journal => "M4 2h10v14H4zM7 6h4M7 9h4M7 12h2",
        }
    }
}

/// An HTML document with the console's styles and scripts.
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
                script src="/refresh.js" type="module" {}
                script src="/graph.js" type="module" {}
            }
            body { (body) }
        }
    }
}

pub(super) fn brand() -> Markup {
    html! {
        img src="/icon.svg" alt="" width="26" height="26";
        "unrouted"
    }
}

/// A complete document: a page's content, with the sidebar and the top bar around it.
pub(super) fn frame(
    request: &PageRequest,
    section: Option<NavSection>,
    title: &str,
    content: Markup,
) -> Markup {
    // A recording changes only once, when its index is ready.
    let can_change = !request.is_recording() || request.indexed_check().is_none();
    let sidebar = html! {
        a .brand href=(request.link("/")) { (brand()) }
        (navigation(request, section))
        (account(request))
    };
    let column = html! {
        (top_bar(request, section.unwrap_or(NavSection::Overview)))
        main #content .stale[!request.is_check_current()] tabindex="-1"
            data-refreshes[can_change] data-address=[address_of_answer(request)] {
            #alerts {
                (alerts::for_failed_refresh())
                (alerts::about_broker(request))
            }
            (alerts::answer(request))
            #page { (content) }
        }
    };
    with_sidebar(title, sidebar, column)
}

/// The frame of the one page that belongs to no connection.
pub(super) fn frame_of_all_connections(content: Markup) -> Markup {
    let sidebar = html! {
        a .brand href="/connections" { (brand()) }
        nav aria-label="Sections" { (all_connections_link(true)) }
        .account { (theme_button()) }
    };
    let column = html! {
        main #content tabindex="-1" data-refreshes {
            #alerts { (alerts::for_failed_refresh()) }
            #page { (content) }
        }
    };
    with_sidebar("All connections", sidebar, column)
}

fn with_sidebar(title: &str, sidebar: Markup, column: Markup) -> Markup {
    let body = html! {
        a .skip href="#content" { "Skip to the content" }
        aside .sidebar { (sidebar) }
        .column { (column) }
    };
    document(title, body)
}

/// Where a GET finds the page that answers this POST.
fn address_of_answer(request: &PageRequest) -> Option<PageLink> {
    if !request.is_post() {
        return None;
    }
    let path = request.browser.uri.path();
    let link = request.link(page_of_form(path).unwrap_or(path));
    // A form that was not taken has no answer to find, which is what its page says.
    let id = request.sent.as_ref().map_or("none", |form| &form.id);
    Some(link.with("sent", id.as_bytes()))
}

fn navigation(request: &PageRequest, current: Option<NavSection>) -> Markup {
    let errors = request
        .findings_here()
        .filter(|finding| finding.severity == Severity::Error)
        .count();
    html! {
        nav #sections aria-label="Sections" {
            @if request.console.has_several() {
                (all_connections_link(false))
            }
            @for section in NavSection::ALL {
                @let aria_current = (current == Some(section)).then_some("page");
                a href=(request.link(section.path())) aria-current=[aria_current] {
                    (icon(section.icon()))
                    (section.label())
                    @if section == NavSection::Findings && errors > 0 {
                        span .count { span .visually-hidden { "Errors in this vhost: " } (errors) }
                    }
                }
            }
        }
    }
}

fn all_connections_link(is_current: bool) -> Markup {
    html! {
        a href="/connections" aria-current=[is_current.then_some("page")] {
            (icon(CONNECTIONS_ICON))
            "All connections"
        }
    }
}

fn icon(path: &str) -> Markup {
    html! { svg viewBox="0 0 18 18" aria-hidden="true" { path d=(path) {} } }
}

fn account(request: &PageRequest) -> Markup {
    html! {
        .account {
            @if let Some(rights) = request.rights() {
                span title="Your RabbitMQ account" { (rights.user) }
                form method="post" action=(request.connection.link("/sign-out")) {
                    (fields::csrf_token(request))
                    button .quiet { "Sign out" }
                }
            }
            (theme_button())
        }
    }
}

fn theme_button() -> Markup {
    html! { button #theme .quiet type="button" { "Light or dark" } }
}

fn top_bar(request: &PageRequest, section: NavSection) -> Markup {
    html! {
        header #context .top {
            span .label { "Connection" }
            (connection(request, section))
            div .labelled {
                span .label { "Vhost" }
                (vhost_menu(request, section))
            }
            span .spacer {}
            @if !request.is_recording() {
                (check_time(request))
            }
            @if let Some(guards) = request.write_access.known() {
                @let label = if guards.freeze.is_some() { "Thaw" } else { "Freeze" };
                a .button href=(request.link("/freeze")) { (label) }
            }
        }
    }
}

/// A console's only connection has the name that the journal knows it by.
pub(super) fn connection_name<'a>(connection: &'a Connection, access: &'a WriteAccess) -> &'a str {
    match access.known() {
        Some(guards) if connection.id.is_none() => &guards.connection,
        _ => connection.title(),
    }
}

fn connection(request: &PageRequest, section: NavSection) -> Markup {
    let name = connection_name(&request.connection, &request.write_access);
    html! {
        @if request.console.has_several() {
            (connection_menu(request, name, section))
        } @else {
            strong { (name) }
        }
        (access_badges(&request.write_access))
    }
}

/// Each entry opens the same section of another connection.
fn connection_menu(request: &PageRequest, name: &str, section: NavSection) -> Markup {
    html! {
        details #switcher .menu.chooser {
            summary { strong { (name) } }
            .items {
                @for connection in &request.console.connections {
                    a href=(connection.link(section.path())) { (connection.title()) }
                }
                a href="/connections" { "All connections" }
            }
        }
    }
}

/// Whether writes are possible, and under which guard.
pub(super) fn access_badges(access: &WriteAccess) -> Markup {
    match access {
        WriteAccess::Recording => badge(Tone::Info, "recording · read-only"),
        WriteAccess::Known(guards) => environment_badges(guards),
        WriteAccess::JournalFailed(_) => {
            badge(Tone::Bad, "writes are off: the journal cannot be read")
        }
    }
}

/// The connection's environment and mode, and whether it is frozen.
fn environment_badges(guards: &GuardStatus) -> Markup {
    let environment = guards.environment.as_deref().unwrap_or("no environment");
    let (tone, mode) = match guards.mode {
        Mode::Open => (Tone::Neutral, "open"),
        Mode::Guarded => (Tone::Warning, "guarded"),
        _ => (Tone::Bad, "read-only"),
    };
    html! {
        (badge(tone, format!("{environment} · {mode}")))
        @if guards.frozen_by_config || guards.freeze.is_some() {
            (badge(Tone::Bad, "frozen"))
        }
    }
}

/// Each entry opens the same section in another vhost.
fn vhost_menu(request: &PageRequest, section: NavSection) -> Markup {
    html! {
        details #vhosts .menu.chooser {
            summary { (widgets::name(&request.vhost)) }
            .items {
                @for vhost in request.visible_vhosts() {
                    a href=(request.link(section.path()).with("vhost", &vhost)) {
                        (widgets::name(&vhost))
                    }
                }
            }
        }
    }
}

fn check_time(request: &PageRequest) -> Markup {
    html! {
        @if let Some(check) = request.last_check() {
            span .muted {
                "Checked at " (widgets::time_of_day(check.time))
            }
        }
    }
}
