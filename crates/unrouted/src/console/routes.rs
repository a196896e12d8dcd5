//! Which function answers which request, and which checks come first.

use std::sync::Arc;

use axum::http::header;
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::routing::{MethodRouter, any};
use axum::{Extension, Router};
use unrouted_broker::gate::Action;

use super::connection::Connection;
use super::handler::{Page, PageHandler, Write};
use super::middleware::{self, on_blocking_thread};
use super::pages::{
    bind, bindings, catch, connections, exchanges, findings, freeze, get_messages, journal,
    overview, publish, queue, queues, remove, repair, replay, routing, sign_in, snapshot, timeline,
};
use super::problem::Problem;
use super::reply::PageResult;
use super::request::{BrowserRequest, PageRequest};
use super::state::Console;

/// Every page that needs a signed-in user.
fn pages() -> Router {
    use Page::{ChecksOwnRights, NeedsNoCheck, Previews, ReadsVhost};
    use Write::{InVhost, WithOwnChecks};
    let thaw = PageHandler {
        page: ChecksOwnRights(freeze::show),
        write: Some(WithOwnChecks(freeze::thaw)),
    };
    let sign_out = without_form(ChecksOwnRights(sign_in::sign_out));
    Router::new()
        .route("/", page(ReadsVhost(overview::show)))
        .route("/exchanges", page(ReadsVhost(exchanges::show)))
        .route("/routing", page(ReadsVhost(routing::show)))
        .route("/bindings", page(ReadsVhost(bindings::show)))
        .route("/queues", page(ReadsVhost(queues::show)))
        .route("/queue", page(ReadsVhost(queue::show)))
        .route("/findings", page(ReadsVhost(findings::show)))
        .route("/snapshot.json.gz", page(ReadsVhost(snapshot::download)))
        .route("/timeline", page(NeedsNoCheck(timeline::show)))
        .route("/journal", page(NeedsNoCheck(journal::show)))
        .route("/journal.csv", page(NeedsNoCheck(journal::download)))
        .route(
            "/bind",
            form(ReadsVhost(bind::show), InVhost(Action::Bind, bind::submit)),
        )
        .route(
            "/unbind",
            form(
                Previews(remove::show_unbind),
                InVhost(Action::Unbind, remove::submit_unbind),
            ),
        )
        .route(
            "/delete-exchange",
            form(
                Previews(remove::show_delete),
                InVhost(Action::DeleteExchange, remove::submit_delete),
            ),
        )
        .route(
            "/catch",
            form(Previews(catch::show), InVhost(Action::Catch, catch::submit)),
        )
        .route(
            "/publish",
            form(
                ReadsVhost(publish::show),
                InVhost(Action::Publish, publish::submit),
            ),
        )
        .route(
            "/get",
            form(
                NeedsNoCheck(get_messages::show),
                InVhost(Action::Get, get_messages::submit),
            ),
        )
        .route(
            "/replay",
            form(NeedsNoCheck(replay::show), WithOwnChecks(replay::submit)),
        )
        .route(
            "/repair",
            form(Previews(repair::show), WithOwnChecks(repair::submit)),
        )
        .route(
            "/freeze",
            form(ChecksOwnRights(freeze::show), WithOwnChecks(freeze::freeze)),
        )
        .route("/thaw", any(NOT_FOUND).post(thaw))
        .route("/sign-out", any(NOT_FOUND).post(sign_out))
        .fallback(NOT_FOUND)
}

/// A layer applies to all the routes above it. So a request for a page passes every layer, from
/// the bottom up, and `/healthz` passes only the last two.
pub(super) fn router(console: &Arc<Console>) -> Router {
    let state = || Arc::clone(console);
    pages()
        .layer(from_fn_with_state(state(), middleware::require_user))
        .merge(sign_in_route(state()))
        .layer(from_fn_with_state(state(), middleware::require_connection))
        .route("/connections", connections_route(state()))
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

/// Files and the demo have no accounts, and so no sign-in page.
fn sign_in_route(console: Arc<Console>) -> Router {
    if console.connections.iter().all(|it| it.live().is_none()) {
        return Router::new();
    }
    let handler = move |Extension(connection): Extension<Arc<Connection>>,
                        Extension(browser): Extension<Arc<BrowserRequest>>| {
        on_blocking_thread(move || sign_in::respond(&console, &connection, &browser))
    };
    Router::new().route("/sign-in", any(handler))
}

/// This page checks the user's session for each connection itself.
fn connections_route(console: Arc<Console>) -> MethodRouter {
    axum::routing::get(move |Extension(browser): Extension<Arc<BrowserRequest>>| {
        on_blocking_thread(move || connections::respond(&console, &browser))
    })
}

fn assets() -> Router {
    const STYLES: &str = concat!(
        include_str!("assets/base.css"),
        include_str!("assets/parts.css"),
        include_str!("assets/forms.css"),
        include_str!("assets/graph.css"),
        include_str!("assets/narrow.css")
    );
    const ICON: &str = include_str!("assets/icon.svg");
    let script = |content| asset("text/javascript", content);
    Router::new()
        .route("/console.css", asset("text/css", STYLES))
        .route("/console.js", script(include_str!("assets/console.js")))
        .route("/refresh.js", script(include_str!("assets/refresh.js")))
        .route("/update.js", script(include_str!("assets/update.js")))
        .route("/graph.js", script(include_str!("assets/graph.js")))
        .route("/icon.svg", asset("image/svg+xml", ICON))
}

fn asset(content_type: &'static str, content: &'static str) -> MethodRouter {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "max-age=300"),
    ];
    any((headers, content))
}

/// A POST gets the "Not found" page.
fn page(page: Page) -> MethodRouter {
    any(NOT_FOUND).get(without_form(page))
}

/// A page that also shows the answer to its form.
fn form(page: Page, write: Write) -> MethodRouter {
    let write = Some(write);
    any(PageHandler { page, write })
}

const fn without_form(page: Page) -> PageHandler {
    PageHandler { page, write: None }
}

const NOT_FOUND: PageHandler = without_form(Page::ChecksOwnRights(not_found));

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
