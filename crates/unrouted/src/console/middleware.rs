//! The checks that a request passes before it reaches a page. `routes` puts them in order.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, MatchedPath, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::timeout;

use super::connection::Connection;
use super::pages::sign_in;
use super::params::Params;
use super::request::{BrowserRequest, PageRequest};
use super::security;
use super::state::Console;

const MAX_BODY_BYTES: usize = 1 << 20;
/// How long a client may take for each of the TLS handshake, the headers and the body.
pub(super) const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);

/// Logs the method, the route and the status. It logs nothing else of the request, because a
/// path, a query, a form or a header can hold a secret.
pub(super) async fn log(route: Option<MatchedPath>, request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let response = next.run(request).await;
    let route = route.as_ref().map_or("(none)", MatchedPath::as_str);
    let status = response.status();
    if is_failure(status) {
        tracing::warn!(%method, route, status = status.as_u16(), "a request failed");
    } else {
        tracing::debug!(%method, route, status = status.as_u16(), "answered a request");
    }
    response
}

fn is_failure(status: StatusCode) -> bool {
    // An open tab gets these again and again: for a queue that is gone, or before the first check.
    let is_routine = [StatusCode::NOT_FOUND, StatusCode::SERVICE_UNAVAILABLE].contains(&status);
    !is_routine && (status.is_client_error() || status.is_server_error())
}

pub(super) async fn add_security_headers(mut response: Response) -> Response {
    security::add_security_headers(response.headers_mut());
    response
}

/// Refuses a request for another host, and a form from another site.
pub(super) async fn require_own_site(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let Some(site) = console.exposure.requested_site(headers) else {
        let text = "This console does not answer to this host name. Open its public address, or \
                    start it with this address as its public URL.";
        return (StatusCode::MISDIRECTED_REQUEST, text).into_response();
    };
    if request.method() == Method::POST && !console.exposure.is_same_origin(&site, headers) {
        let text = "This form seems to come from another site, so nothing was changed. Open the \
                    form in the console itself. If you did, ask the person who runs this console \
                    to check its public URL.";
        return (StatusCode::FORBIDDEN, text).into_response();
    }
    next.run(request).await
}

/// Reads the query and the body, and adds them to the request as an `Arc<BrowserRequest>`.
pub(super) async fn read_form(
    State(console): State<Arc<Console>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    // The outer result is that of the time limit. The inner one, below, is that of the read.
    let Ok(body) = timeout(CLIENT_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await else {
        let text = "The form took too long to arrive. Send it again.";
        return (StatusCode::REQUEST_TIMEOUT, text).into_response();
    };
    let Ok(body) = body else {
        let text = "The form is larger than 1 MiB or arrived incomplete, so nothing was changed. \
                    Send it again, or use the command line for a large message.";
        return (StatusCode::PAYLOAD_TOO_LARGE, text).into_response();
    };
    let mut params = Params::default();
    params.add_encoded(head.uri.query().unwrap_or_default().as_bytes());
    params.add_encoded(&body);
    head.extensions.insert(Arc::new(BrowserRequest {
        method: head.method.clone(),
        uri: head.uri.clone(),
        headers: head.headers.clone(),
        params,
        client: console.exposure.client_address(peer, &head.headers),
    }));
    next.run(Request::from_parts(head, Body::empty())).await
}

/// The checks against other sites cover only POST, so no other method may be able to write.
pub(super) async fn require_get_or_post(request: Request, next: Next) -> Response {
    if [Method::GET, Method::HEAD, Method::POST].contains(request.method()) {
        next.run(request).await
    } else {
        StatusCode::METHOD_NOT_ALLOWED.into_response()
    }
}

/// Runs the rest of the request in a task of its own. Closing the tab then cannot cancel a write,
/// and the console waits for the write before it stops.
pub(super) async fn run_to_completion(
    State(console): State<Arc<Console>>,
    request: Request,
    next: Next,
) -> Response {
    let running = Arc::clone(&console.running_requests).read_owned().await;
    let task = tokio::spawn(async move {
        let response = next.run(request).await;
        drop(running);
        response
    });
    task.await.unwrap_or_else(panic_response)
}

/// Adds the `Arc<Connection>` that the request is for. Without one, the user must choose one.
pub(super) async fn require_connection(
    State(console): State<Arc<Console>>,
    Extension(browser): Extension<Arc<BrowserRequest>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(connection) = console.connection_for(&browser.params) else {
        if browser.method != Method::POST {
            return Redirect::to("/connections").into_response();
        }
        let text = "This form names no connection of this console, so nothing was changed.";
        return (StatusCode::NOT_FOUND, text).into_response();
    };
    request.extensions_mut().insert(Arc::clone(connection));
    next.run(request).await
}

/// Requires a signed-in user, unless the connection is a recording. Then it adds a `PageRequest` to
/// the request.
pub(super) async fn require_user(
    State(console): State<Arc<Console>>,
    Extension(connection): Extension<Arc<Connection>>,
    Extension(browser): Extension<Arc<BrowserRequest>>,
    mut request: Request,
    next: Next,
) -> Response {
    let authenticate = move || {
        PageRequest::authenticate(&console, &connection, &browser)
            .ok_or_else(|| sign_in::link_for(&connection, &browser))
    };
    match spawn_blocking(authenticate).await {
        Ok(Ok(page_request)) => {
            request.extensions_mut().insert(page_request);
            next.run(request).await
        }
        Ok(Err(sign_in)) => Redirect::to(&sign_in.to_string()).into_response(),
        Err(panic) => panic_response(panic),
    }
}

/// Makes a response on a thread that may block.
pub(super) async fn on_blocking_thread(
    respond: impl FnOnce() -> Response + Send + 'static,
) -> Response {
    spawn_blocking(respond).await.unwrap_or_else(panic_response)
}

fn panic_response(_: JoinError) -> Response {
    let text = "The console failed because of a bug. If this was a write, the Journal page shows \
        how far it got. Please report the bug, with the address of this page.";
    (StatusCode::INTERNAL_SERVER_ERROR, text).into_response()
}
