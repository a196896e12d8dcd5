//! What a page's function returns, and how that becomes an HTTP response.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};

use super::answer::Answer;
use super::layout::{self, NavSection};
use super::problem::Problem;
use super::request::PageRequest;

pub(super) type PageResult = Result<PageReply, Problem>;
pub(super) type FormResult = Result<Answer, Problem>;

pub(super) enum PageReply {
    Html(HtmlPage),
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
            // The status of a POST says what became of the write, whatever its page can show.
            let status = match request.sent.as_ref().and_then(|form| form.answer.get()) {
                Some(answer) if request.is_post() => answer.status,
                _ => page.status,
            };
            (status, Html(document.into_string())).into_response()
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
        div #problem data-changes-soon[problem.may_pass_by_itself()] {
            (problem.notice)
        }
        @if !request.visible_vhosts().is_empty() {
            p { a href=(request.connection.link("/")) { "Back to the overview" } }
        }
    };
    HtmlPage {
        status: problem.status,
        ..HtmlPage::without_section(&problem.notice.title, body)
    }
}
