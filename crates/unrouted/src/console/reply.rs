//! What a page's function returns, and how that becomes an HTTP response.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{Markup, html};
use url::{Position, Url};

use super::layout::{self, NavSection};
use super::link::{PageLink, local_path};
use super::notice::Notice;
use super::problem::Problem;
use super::request::PageRequest;

pub(super) type PageResult = Result<PageReply, Problem>;

pub(super) enum PageReply {
    Html(HtmlPage),
    /// Follows a write, so that a reload does not repeat it. The next page shows the notice.
    Redirect(PageLink, Notice),
    Download {
        file_name: &'static str,
        content_type: &'static str,
        bytes: Vec<u8>,
    },
    Raw(Response),
}

/// The content of a page, without the sidebar and the top bar.
pub(super) struct HtmlPage {
    /// The entry of the sidebar to highlight.
    section: Option<NavSection>,
    title: String,
    body: Markup,
    status: StatusCode,
}

impl HtmlPage {
    pub(super) fn new(section: NavSection, title: &str, body: Markup) -> Self {
        Self {
            section: Some(section),
            ..Self::without_section(title, body)
        }
    }

    pub(super) fn without_section(title: &str, body: Markup) -> Self {
        Self {
            section: None,
            title: title.into(),
            body,
            status: StatusCode::OK,
        }
    }

    /// For a form that is shown again, together with its problem.
    pub(super) fn with_status_of(mut self, problem: Option<&Problem>) -> Self {
        if let Some(problem) = problem {
            self.status = problem.status;
        }
        self
    }
}

impl From<HtmlPage> for PageReply {
    fn from(page: HtmlPage) -> Self {
        Self::Html(page)
    }
}

pub(super) fn respond(request: &PageRequest, result: PageResult) -> Response {
    let reply = result.unwrap_or_else(|problem| problem_page(request, &problem).into());
    match reply {
        PageReply::Html(page) => {
            let document = layout::frame(request, page.section, &page.title, page.body);
            (page.status, Html(document.into_string())).into_response()
        }
        PageReply::Redirect(link, notice) => {
            if let Some(session) = request.session() {
                session.keep_notice(notice);
            }
            Redirect::to(&link.to_string()).into_response()
        }
        PageReply::Download {
            file_name,
            content_type,
            bytes,
        } => {
            let disposition = format!("attachment; filename=\"{file_name}\"");
            let headers = [
                (header::CONTENT_TYPE, content_type),
                (header::CONTENT_DISPOSITION, &disposition),
            ];
            (headers, bytes).into_response()
        }
        PageReply::Raw(response) => response,
    }
}

fn problem_page(request: &PageRequest, problem: &Problem) -> HtmlPage {
    let body = html! {
        div #problem data-until-ready[problem.may_pass_by_itself()] {
            (problem.notice)
        }
        @if let Some(form) = path_of_sent_form(request) {
            p { a href=(form) { "Back to the form" } }
        } @else if !request.visible_vhosts().is_empty() {
            p { a href="/" { "Back to the overview" } }
        }
    };
    HtmlPage::without_section(&problem.notice.title, body).with_status_of(Some(problem))
}

/// The page that a POST was sent from.
fn path_of_sent_form(request: &PageRequest) -> Option<String> {
    if !request.is_post() {
        return None;
    }
    let referrer = request.browser.headers.get(header::REFERER)?;
    let url = Url::parse(referrer.to_str().ok()?).ok()?;
    Some(local_path(&url[Position::BeforePath..]).to_owned())
}
