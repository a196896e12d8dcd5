//! What a page's function returns.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{Markup, html};
use unrouted_broker::gate::GateError;

use super::layout::{self, Section};
use super::params::Link;
use super::visit::Visit;
use super::widgets::{Notice, Tone};

pub(super) struct Page {
    pub(super) section: Option<Section>,
    pub(super) title: String,
    pub(super) body: Markup,
    pub(super) status: StatusCode,
}

impl Page {
    pub(super) fn new(section: Section, title: impl Into<String>, body: Markup) -> Self {
        Self {
            section: Some(section),
            title: title.into(),
            body,
            status: StatusCode::OK,
        }
    }

    /// For a form that is shown again with what went wrong.
    pub(super) fn despite(self, problem: Option<&Problem>) -> Self {
        Self {
            status: problem.map_or(self.status, |problem| problem.status),
            ..self
        }
    }
}

pub(super) enum Reply {
    Page(Page),
    /// After a write, so that reloading does not repeat it.
    Onwards(Link, Notice),
    Download {
        name: &'static str,
        kind: &'static str,
        bytes: Vec<u8>,
    },
    Raw(Response),
}

impl From<Page> for Reply {
    fn from(page: Page) -> Self {
        Self::Page(page)
    }
}

impl Reply {
    pub(super) fn respond(self, visit: &Visit<'_>) -> Response {
        match self {
            Self::Page(page) => {
                (page.status, Html(layout::frame(visit, &page).into_string())).into_response()
            }
            Self::Onwards(link, notice) => {
                visit
                    .session()
                    .map(|session| session.swap_notice(Some(notice)));
                Redirect::to(&link.to_string()).into_response()
            }
            Self::Download { name, kind, bytes } => {
                let disposition = format!("attachment; filename=\"{name}\"");
                (
                    [
                        (header::CONTENT_TYPE, kind),
                        (header::CONTENT_DISPOSITION, &disposition),
                    ],
                    bytes,
                )
                    .into_response()
            }
            Self::Raw(response) => response,
        }
    }
}

pub(super) struct Problem {
    pub(super) status: StatusCode,
    pub(super) notice: Notice,
}

impl Problem {
    pub(super) fn new(status: StatusCode, title: &str, text: impl ToString) -> Self {
        Self {
            status,
            notice: Notice::new(Tone::Bad, title, text.to_string()),
        }
    }

    pub(super) fn not_found(text: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "Not found", text)
    }

    pub(super) fn mistake(text: impl std::fmt::Display) -> Self {
        Self::new(
            StatusCode::BAD_REQUEST,
            "That cannot be done",
            format!("{text:#}"),
        )
    }

    pub(super) fn forbidden(text: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Not allowed", text)
    }

    pub(super) fn page(self, visit: &Visit<'_>) -> Page {
        let referrer = visit
            .head
            .headers
            .get(header::REFERER)
            .and_then(|value| url::Url::parse(value.to_str().ok()?).ok());
        let form = referrer
            .filter(|_| visit.is_post())
            .map(|url| super::protect::local_path(&url[url::Position::BeforePath..]).to_owned());
        let body = html! {
            // What is merely not there yet shows up by itself.
            div #problem data-until-ready[self.status == StatusCode::SERVICE_UNAVAILABLE] { (self.notice) }
            @if let Some(form) = form { p { a href=(form) { "Back to the form" } } }
            @else if !visit.vhosts().is_empty() { p { a href="/" { "Back to the overview" } } }
        };
        Page {
            section: None,
            title: self.notice.title,
            body,
            status: self.status,
        }
    }
}

/// The gate words its refusals for the command line.
pub(super) fn for_a_form(text: &str) -> String {
    text.replace("needs --reason", "needs a reason").replace(
        "--even-if-used deletes",
        "Clearing \"Delete only if unused\" deletes",
    )
}

impl From<GateError> for Problem {
    fn from(error: GateError) -> Self {
        match error {
            GateError::Failed(error) => error.into(),
            refusal => {
                let text = format!(
                    "{}. Nothing was changed, and the journal has the attempt.",
                    for_a_form(&refusal.to_string())
                );
                Self::new(StatusCode::FORBIDDEN, "Refused", text)
            }
        }
    }
}

impl From<unrouted_broker::Error> for Problem {
    fn from(error: unrouted_broker::Error) -> Self {
        // Advice about options is for whoever runs the console.
        let advice = Some(error.advice())
            .filter(|advice| !advice.contains("--"))
            .unwrap_or_default();
        Self::new(
            StatusCode::BAD_GATEWAY,
            "It failed",
            format!("{error}. {advice}"),
        )
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "It failed", error)
    }
}
