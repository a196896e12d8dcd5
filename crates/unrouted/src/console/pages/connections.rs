//! All connections on one page, the worst first.
//!
//! Of a connection that the browser is not signed in to, it shows only what the sign-in page does.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};
use unrouted_core::Severity;

use super::overview;
use crate::console::connection::Connection;
use crate::console::layout;
use crate::console::notice::Tone;
use crate::console::prose::{prose, sentence};
use crate::console::request::{BrowserRequest, PageRequest, WriteAccess};
use crate::console::state::Console;
use crate::console::widgets::{self, badge};
use crate::render::verdict::{Verdict, VerdictKind};

const MAX_GAPS: usize = 2;

/// The worst first. Whatever is not known stands before what is known to be well.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Fault,
    Unreadable,
    Doubtful,
    Hidden,
    Good,
}

struct Row<'a> {
    connection: &'a Connection,
    /// `None` if the browser is not signed in.
    request: Option<PageRequest>,
    verdict: Verdict,
    rank: Rank,
    errors: usize,
}

impl<'a> Row<'a> {
    fn new(connection: &'a Connection, request: Option<PageRequest>) -> Self {
        let hidden = |word, text| Self {
            connection,
            request: None,
            verdict: Verdict::doubtful(word, text),
            rank: Rank::Hidden,
            errors: 0,
        };
        let Some(request) = request else {
            // Nobody can sign in to a broker that is away, and trying that shows it to anybody.
            if connection.feed.latest().status.failure.is_some() {
                return Self {
                    rank: Rank::Unreadable,
                    ..hidden("Unknown", "the console cannot read this broker")
                };
            }
            let text = "sign in with an account of this broker to see its state";
            return hidden("Not signed in", text);
        };
        if request.rights().is_some() && request.visible_vhosts().is_empty() {
            let text = "your account has no permission for a vhost that the console watches";
            return hidden("Not allowed", text);
        }
        let verdict = overview::verdict(&request);
        let rank = match verdict.kind() {
            VerdictKind::Bad => Rank::Fault,
            VerdictKind::Doubtful if !request.is_check_current() => Rank::Unreadable,
            VerdictKind::Doubtful => Rank::Doubtful,
            VerdictKind::Good => Rank::Good,
        };
        let findings = request.visible_findings();
        let errors = findings.filter(|it| it.severity == Severity::Error).count();
        Self {
            connection,
            request: Some(request),
            verdict,
            rank,
            errors,
        }
    }

    fn html(&self) -> Markup {
        let connection = self.connection;
        let tone = match self.rank {
            Rank::Hidden => Tone::Neutral,
            _ => self.verdict.kind().into(),
        };
        html! {
            tr data-key=(connection.title()) {
                td { a href=(connection.link("/")) { strong { (connection.title()) } } }
                td { (badge(tone, self.verdict.word)) }
                td .wide {
                    (sentence(&self.verdict.text))
                    @if let Some(request) = &self.request {
                        (details(request))
                    } @else {
                        " " a href=(connection.link("/sign-in")) { "Sign in" }
                    }
                }
                td { (layout::access_badges(&WriteAccess::read(connection))) }
            }
        }
    }
}

fn details(request: &PageRequest) -> Markup {
    html! {
        small {
            @match request.status().current() {
                Ok(_) if request.is_recording() => {}
                Ok(check) => {
                    "Checked at " (widgets::time_of_day(check.time)) ". "
                    (overview::scope_of_verdict(request))
                }
                Err(why) => { (sentence(why)) }
            }
        }
        @for gap in request.visible_gaps().take(MAX_GAPS) {
            small { "Not examined: " (prose(&gap.message)) "." }
        }
    }
}

fn unserved_row(name: &str) -> Markup {
    html! {
        tr data-key=(name) {
            td { strong { (name) } }
            td { (badge(Tone::Warning, "Not watched")) }
            td .wide colspan="2" {
                "The console could not set this connection up, and said why when it started. Ask "
                "the person who runs it."
            }
        }
    }
}

pub(in crate::console) fn respond(
    console: &Arc<Console>,
    browser: &Arc<BrowserRequest>,
) -> Response {
    let requests = PageRequest::for_each_connection(console, browser);
    let mut rows: Vec<Row> = (console.connections.iter().zip(requests))
        .map(|(connection, request)| Row::new(connection, request))
        .collect();
    rows.sort_by(|a, b| (&a.rank, Reverse(a.errors)).cmp(&(&b.rank, Reverse(b.errors))));
    let (troubled, others) = rows.split_at(rows.partition_point(|row| row.rank < Rank::Doubtful));
    let body = html! {
        (widgets::heading("All connections", "The worst comes first."))
        section #connections .card.flush {
            table {
                thead {
                    tr {
                        th { "Connection" }
                        th { "Result" }
                        th { "What was found" }
                        th { "Writes" }
                    }
                }
                tbody {
                    @for row in troubled { (row.html()) }
                    @for name in &console.unserved { (unserved_row(name)) }
                    @for row in others { (row.html()) }
                }
            }
        }
    };
    Html(layout::frame_of_all_connections(body).into_string()).into_response()
}
