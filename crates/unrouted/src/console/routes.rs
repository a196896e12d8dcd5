//! Which function answers which request, and which checks come first.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use std::pin::Pin;
use std::sync::Arc;

use axum::extract::Request;
use axum::handler::Handler;
use axum::http::header;
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{MethodRouter, any};
use axum::{Extension, Router};
use unrouted_broker::gate::Action;

use super::middleware::{self, on_blocking_thread};
use super::pages::{
    bind, bindings, exchanges, findings, freeze, get_messages, journal, overview, publish, queue,
    queues, remove, repair, routing, sign_in, snapshot, timeline,
};
use super::problem::Problem;
use super::reply::{self, PageResult};
use super::request::{BrowserRequest, PageRequest};
use super::state::Console;
use super::vhost_view::{VhostView, with_vhost_view};

/// Add a new page here. Every route in this list is behind all the layers of [`router`].
fn pages() -> Router {
    use PageHandler::{ChecksOwnRights, ReadsLog, ReadsVhost, WritesVhost};
    Router::new()
        .route("/", get(ReadsVhost(overview::show)))
        .route("/exchanges", get(ReadsVhost(exchanges::show)))
        .route("/routing", get(ReadsVhost(routing::show)))
        .route("/bindings", get(ReadsVhost(bindings::show)))
        .route("/queues", get(ReadsVhost(queues::show)))
        .route("/queue", get(ReadsVhost(queue::show)))
        .route("/findings", get(ReadsVhost(findings::show)))
        .route("/snapshot.json.gz", get(ReadsVhost(snapshot::download)))
        .route("/timeline", get(ReadsLog(timeline::show)))
        .route("/journal", get(ReadsLog(journal::show)))
        .route("/journal.csv", get(ReadsLog(journal::download)))
        .route(
            "/bind",
            get(ReadsVhost(bind::show)).post(WritesVhost(Action::Bind, bind::submit)),
        )
        .route(
            "/unbind",
            get(ReadsVhost(remove::show_unbind))
                .post(WritesVhost(Action::Unbind, remove::submit_unbind)),
        )
        .route(
            "/delete-exchange",
            get(ReadsVhost(remove::show_delete))
                .post(WritesVhost(Action::DeleteExchange, remove::submit_delete)),
        )
        .route(
            "/publish",
            get(ReadsVhost(publish::show)).post(WritesVhost(Action::Publish, publish::submit)),
        )
        .route("/get", post(WritesVhost(Action::Get, get_messages::submit)))
        .route(
            "/repair",
            get(ReadsVhost(repair::show)).post(ChecksOwnRights(repair::submit)),
        )
        .route(
            "/freeze",
            get(ChecksOwnRights(freeze::show)).post(ChecksOwnRights(freeze::freeze)),
        )
        .route("/thaw", post(ChecksOwnRights(freeze::thaw)))
        .route("/sign-out", post(ChecksOwnRights(sign_in::sign_out)))
        .fallback(NOT_FOUND)
}

/// A layer applies to all the routes above it. So a request for a page passes every layer, from
/// the bottom up, and `/healthz` passes only the last two.
pub(super) fn router(console: &Arc<Console>) -> Router {
    let state = || Arc::clone(console);
    pages()
        .layer(from_fn_with_state(state(), middleware::require_user))
        .merge(sign_in_routes(console))
        .layer(from_fn_with_state(state(), middleware::run_to_completion))
        .layer(from_fn(middleware::require_get_or_post))
        .layer(from_fn_with_state(state(), middleware::read_form))
        .merge(assets())
        .layer(from_fn_with_state(state(), middleware::require_own_site))
        .route("/healthz", any(async || "ok\n"))
        .layer(map_response(middleware::add_security_headers))
        .layer(from_fn(middleware::log))
        // Giving a state builds each route once now, and not again for every request.
        .with_state(())
}

/// A recording has no accounts, and so no sign-in page.
fn sign_in_routes(console: &Arc<Console>) -> Router {
    let Some(live) = console.live() else {
        return Router::new();
    };
    let console = Arc::clone(console);
    let live = Arc::clone(live);
    let handler = move |Extension(browser): Extension<Arc<BrowserRequest>>| {
        on_blocking_thread(move || sign_in::respond(&console, &live, &browser))
    };
    Router::new().route("/sign-in", any(handler))
}

fn assets() -> Router {
    const STYLES: &str = concat!(
        include_str!("assets/base.css"),
        include_str!("assets/parts.css"),
        include_str!("assets/graph.css")
    );
    const CONSOLE_SCRIPT: &str = include_str!("assets/console.js");
    const GRAPH_SCRIPT: &str = include_str!("assets/graph.js");
    const ICON: &str = include_str!("assets/icon.svg");
    Router::new()
        .route("/console.css", asset("text/css", STYLES))
        .route("/console.js", asset("text/javascript", CONSOLE_SCRIPT))
        .route("/graph.js", asset("text/javascript", GRAPH_SCRIPT))
        .route("/icon.svg", asset("image/svg+xml", ICON))
}

fn asset(content_type: &'static str, content: &'static str) -> MethodRouter {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "max-age=300"),
    ];
    any((headers, content))
}

/// Like axum's `get`, but a POST gets the "Not found" page.
fn get(handler: PageHandler) -> MethodRouter {
    any(NOT_FOUND).get(handler)
}

/// Like axum's `post`, but a GET gets the "Not found" page.
fn post(handler: PageHandler) -> MethodRouter {
    any(NOT_FOUND).post(handler)
}

const NOT_FOUND: PageHandler = PageHandler::ChecksOwnRights(not_found);

fn not_found(request: &PageRequest) -> PageResult {
    if request.is_post() {
        Err(Problem::not_found(
            "This address does not accept a form. Open the form again from the menu.",
        ))
    } else {
        Err(Problem::not_found(
            "There is no page at this address. Check the address, or choose a page from the \
             menu.",
        ))
    }
}

/// A page's function, and who checks the user's permission for the vhost.
#[derive(Clone, Copy)]
enum PageHandler {
    /// The function is called only if the user may see the chosen vhost.
    ReadsVhost(fn(&VhostView) -> PageResult),
    /// Like `ReadsVhost`, and a refusal goes into the journal as an attempt at this action.
    WritesVhost(Action, fn(&VhostView) -> PageResult),
    /// Like `ReadsVhost`, for the journal and the history. They work even if no check succeeds.
    ReadsLog(fn(&PageRequest) -> PageResult),
    /// The user is signed in, but the function itself must check any further right, as with
    /// `PageRequest::administrator_gate`.
    ChecksOwnRights(fn(&PageRequest) -> PageResult),
}

impl PageHandler {
    fn run(self, request: &PageRequest) -> PageResult {
        match self {
            Self::ReadsVhost(page) => with_vhost_view(request, page),
            Self::WritesVhost(action, page) => {
                request.require_vhost_permission_to(action)?;
                with_vhost_view(request, page)
            }
            Self::ReadsLog(page) => {
                request.require_vhost_permission()?;
                page(request)
            }
            Self::ChecksOwnRights(page) => page(request),
        }
    }

    fn respond(self, mut request: PageRequest) -> Response {
        let result = self.run(&request);
        if request.is_post() {
            // The frame around the answer must show what the write has changed, such as a freeze.
            request.reload();
        }
        reply::respond(&request, result)
    }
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
