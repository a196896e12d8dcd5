//! What surrounds every page: the sidebar, the top bar, and warnings that the page is out of date.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use maud::{DOCTYPE, Markup, html};
use unrouted_broker::gate::{GuardStatus, Mode};
use unrouted_core::Severity;

use super::fields;
use super::notice::{Notice, Tone};
use super::request::{PageRequest, WriteAccess};
use super::state::ConsoleSource;
use super::widgets::{self, badge};
use crate::clock;

/// `console.js` sends this header when it refreshes a page in the background.
const REFRESH_HEADER: &str = "unrouted-refresh";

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
    let should_refresh = can_change && !request.is_post();
    // If the page has `data-refreshes`, `console.js` fetches it again in the background, and
    // replaces the parts that have `data-live`.
    let body = html! {
        a .skip href="#content" { "Skip to the content" }
        aside .sidebar {
            a .brand href=(request.link("/")) { (brand()) }
            (navigation(request, section))
            (account(request))
        }
        .column {
            (top_bar(request, section))
            main #content tabindex="-1" data-refreshes[should_refresh] {
                #offline hidden { (offline_notice()) }
                #staleness data-live { (staleness_notice(request)) }
                @if let Some(notice) = take_write_notice(request) {
                    (notice)
                }
                (content)
            }
        }
    };
    document(title, body)
}

/// The result of the user's last write, which is shown once.
fn take_write_notice(request: &PageRequest) -> Option<Notice> {
    // A background refresh in another tab must not take the notice away.
    if request.browser.headers.contains_key(REFRESH_HEADER) {
        return None;
    }
    request.session()?.take_notice()
}

/// `console.js` shows this when a refresh fails.
fn offline_notice() -> Notice {
    let text = "The console does not answer. The page keeps trying to reach it. If this lasts, \
        check your network, and that unrouted serve is still running.";
    Notice::new(Tone::Bad, "This page is out of date", text)
}

fn staleness_notice(request: &PageRequest) -> Markup {
    let Err(why) = request.status().current() else {
        return html! {};
    };
    // Before the first check, the page itself says what is wrong.
    let Some(check) = request.last_check() else {
        return html! {};
    };
    let age = format!(
        "This page shows the check from {}.",
        clock::to_rfc3339(check.time)
    );
    html! { (Notice::new(Tone::Bad, "The broker cannot be read", why).and(&age)) }
}

fn navigation(request: &PageRequest, current: Option<NavSection>) -> Markup {
    let errors = request
        .findings_here()
        .filter(|finding| finding.severity == Severity::Error)
        .count();
    html! {
        nav #sections data-live aria-label="Sections" {
            @for section in NavSection::ALL {
                @let aria_current = (current == Some(section)).then_some("page");
                a href=(request.link(section.path())) aria-current=[aria_current] {
                    svg viewBox="0 0 18 18" aria-hidden="true" {
                        path d=(section.icon()) {}
                    }
                    (section.label())
                    @if section == NavSection::Findings && errors > 0 {
                        span .count title="Errors in this vhost" { (errors) }
                    }
                }
            }
        }
    }
}

fn account(request: &PageRequest) -> Markup {
    html! {
        .account {
            @if let Some(rights) = request.rights() {
                span title="Your RabbitMQ account" { (rights.user) }
                form method="post" action="/sign-out" {
                    (fields::csrf_token(request))
                    button .quiet { "Sign out" }
                }
            }
            button #theme .quiet type="button" { "Light or dark" }
        }
    }
}

fn top_bar(request: &PageRequest, section: Option<NavSection>) -> Markup {
    html! {
        header #context .top data-live {
            span .label { "Connection" }
            (connection(request))
            span .label { "Vhost" }
            (vhost_menu(request, section.unwrap_or(NavSection::Overview)))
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

fn connection(request: &PageRequest) -> Markup {
    html! {
        @if let ConsoleSource::Recording { name } = &request.console.source {
            strong { (name) }
            (badge(Tone::Info, "recording · read-only"))
        } @else if let WriteAccess::Known(guards) = &request.write_access {
            strong { (guards.connection) }
            (environment_badges(guards))
        } @else if let WriteAccess::JournalFailed(error) = &request.write_access {
            span title=(error) {
                (badge(Tone::Bad, "writes are off: the journal cannot be read"))
            }
        }
    }
}

/// The connection's environment and mode, and whether it is frozen.
pub(super) fn environment_badges(guards: &GuardStatus) -> Markup {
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
        details .menu.vhosts {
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
                "Checked at " time { (clock::time_of_day(check.time)) " UTC" }
            }
        }
    }
}
