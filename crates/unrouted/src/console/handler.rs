//! Calls a page's functions: it checks the user's rights, makes each form act once, and renders
//! the page with the form's answer.

use std::pin::Pin;
use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::handler::Handler;
use axum::response::{IntoResponse, Redirect, Response};
use unrouted_broker::gate::Action;

use super::answer::{Answer, Detail};
use super::fields;
use super::middleware::on_blocking_thread;
use super::problem::Problem;
use super::reply::{self, FormResult, PageReply, PageResult};
use super::request::PageRequest;
use super::sent_forms::{self, SentForm};
use super::vhost_view::{VhostView, with_vhost_view};

/// The function that shows a page, and who checks the user's permission for the vhost.
#[derive(Clone, Copy)]
pub(super) enum Page {
    /// The function is called only if the user may see the chosen vhost.
    ReadsVhost(fn(&VhostView) -> PageResult),
    /// Like `ReadsVhost`, for a page that shows what its form will do. Opening it brings a check.
    Previews(fn(&VhostView) -> PageResult),
    /// Like `ReadsVhost`, for a page that works even if no check succeeds.
    NeedsNoCheck(fn(&PageRequest) -> PageResult),
    /// The user is signed in, but the function itself must check any further right.
    ChecksOwnRights(fn(&PageRequest) -> PageResult),
}

/// The function that acts on a form.
#[derive(Clone, Copy)]
pub(super) enum Write {
    /// The function is called only if the user may see the chosen vhost. A refusal goes into the
    /// journal as an attempt at this action.
    InVhost(Action, fn(&VhostView) -> FormResult),
    /// The function itself must check the user's rights, as with `PageRequest::administrator_gate`.
    WithOwnChecks(fn(&PageRequest) -> FormResult),
}

#[derive(Clone, Copy)]
pub(super) struct PageHandler {
    pub(super) page: Page,
    /// `None` if a POST is not a form with an answer.
    pub(super) write: Option<Write>,
}

impl Page {
    fn show(self, request: &PageRequest) -> PageResult {
        match self {
            Self::ReadsVhost(page) | Self::Previews(page) => with_vhost_view(request, page),
            Self::NeedsNoCheck(page) => {
                request.require_vhost_permission()?;
                page(request)
            }
            Self::ChecksOwnRights(page) => page(request),
        }
    }
}

impl Write {
    fn run(self, mut request: PageRequest) -> FormResult {
        if request.params().has(fields::SHOWN_FIELD) && request.may_see(&request.vhost) {
            // What the user was shown is compared with the broker as it is now.
            request.console.block_on(request.connection.feed.refresh());
            request.reload();
        }
        match self {
            Self::InVhost(action, submit) => {
                request.require_vhost_permission_to(action)?;
                with_vhost_view(&request, submit)
            }
            Self::WithOwnChecks(submit) => submit(&request),
        }
    }
}

impl PageHandler {
    fn respond(self, mut request: PageRequest) -> Response {
        let result = if request.is_post() {
            self.post(&mut request)
        } else {
            self.get(&mut request)
        };
        reply::respond(&request, result)
    }

    fn get(self, request: &mut PageRequest) -> PageResult {
        if let Some(id) = request.params().non_blank("sent") {
            let form = find_form(request, &id).ok_or_else(sent_forms::forgotten)?;
            request.answer_form(form);
        } else if matches!(self.page, Page::Previews(_))
            && !request.browser.is_refresh()
            && request.may_see(&request.vhost)
            && request.is_check_current()
        {
            request.wait_for_new_check();
            request.reload();
        }
        self.page.show(request)
    }

    fn post(self, request: &mut PageRequest) -> PageResult {
        let session = request.session().ok_or_else(Problem::only_a_recording)?;
        let token = request.require_csrf_token();
        let Some(write) = self.write else {
            token?;
            return self.page.show(request);
        };
        let form = match token {
            Ok(()) => session.forms.receive(request.params())?,
            Err(problem) => session.forms.refuse(request.params(), problem)?,
        };
        // If the same form is still at work for another request, this waits for its answer.
        let answer = form
            .answer
            .get_or_init(|| write.run(request.clone()).unwrap_or_else(Answer::from));
        if let Detail::Redirect(link) = &answer.detail {
            let redirect = Redirect::to(&link.to_string());
            session.keep_for_next_page(form);
            return Ok(PageReply::Raw(redirect.into_response()));
        }
        request.answer_form(form);
        request.reload();
        self.page.show(request)
    }
}

/// A form of this user, or one that has waited for its sender to sign in.
fn find_form(request: &PageRequest, id: &str) -> Option<Arc<SentForm>> {
    let forms = &request.session()?.forms;
    if let Some(form) = request.connection.unsent_forms.take(id) {
        forms.add(form);
    }
    forms.find(id)
}

/// Lets axum call a page. Only `middleware::require_user` adds the `PageRequest` that this
/// extracts, so a page that is routed outside that layer fails with status 500.
impl Handler<(), ()> for PageHandler {
    type Future = Pin<Box<dyn Future<Output = Response> + Send>>;

    fn call(self, request: Request, state: ()) -> Self::Future {
        let handler = move |Extension(page_request): Extension<PageRequest>| {
            on_blocking_thread(move || self.respond(page_request))
        };
        Box::pin(Handler::call(handler, request, state))
    }
}
