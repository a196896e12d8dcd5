//! Signing in with a RabbitMQ account, and signing out.

use std::sync::Arc;
use std::time::Instant;

use axum::http::{Method, StatusCode, header};
use axum::response::{AppendHeaders, Html, IntoResponse, Redirect, Response};
use maud::{Markup, html};
use unrouted_broker::Login;
use unrouted_core::phrase::excerpt;

use crate::console::connection::Connection;
use crate::console::layout;
use crate::console::link::{PageLink, local_path, page_of_form};
use crate::console::notice::{Notice, Tone};
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::reply::{PageReply, PageResult};
use crate::console::request::{BrowserRequest, PageRequest, WriteAccess};
use crate::console::state::Console;
use crate::fleet::side_by_side;

/// The throttle, which limits failed sign-ins, keeps only so much of a user name. That bounds its
/// memory.
const MAX_THROTTLED_NAME_CHARS: usize = 255;

/// Where a request without a session is sent. A form is kept, and shown again after the sign-in.
pub(in crate::console) fn link_for(connection: &Connection, browser: &BrowserRequest) -> PageLink {
    let sign_in = connection.link("/sign-in");
    if browser.method != Method::POST {
        let wanted = browser.uri.path_and_query().map_or("/", |it| it.as_str());
        return sign_in.with("next", wanted.as_bytes());
    }
    let why = Problem::new(
        StatusCode::UNAUTHORIZED,
        "This form was not sent",
        "Your session had ended, so nothing was changed. The form has what you typed. Check it, \
         and send it again.",
    );
    let Some(page) = page_of_form(browser.uri.path()) else {
        return sign_in;
    };
    let Ok(form) = connection.unsent_forms.refuse(&browser.params, why) else {
        return sign_in;
    };
    let next = connection.link(page).with("sent", form.id.as_bytes());
    sign_in
        .with("next", next.to_string().as_bytes())
        .with("unsent", b"1")
}

/// Shows the form for a GET, and tries to sign in for a POST.
pub(in crate::console) fn respond(
    console: &Console,
    connection: &Arc<Connection>,
    browser: &BrowserRequest,
) -> Response {
    if browser.method != Method::POST {
        return page(console, connection, browser, None);
    }
    // The password goes only to the brokers that the user has chosen.
    let mut chosen = vec![connection];
    for other in without_session(console, connection, browser) {
        if browser.params.all("also").any(|id| id == other.title()) {
            chosen.push(other);
        }
    }
    let results = side_by_side(&chosen, |it| start_session(console, it, browser));
    let cookies = results.iter().flatten().cloned();
    let cookies = AppendHeaders(cookies.map(|cookie| (header::SET_COOKIE, cookie)));
    let mut outcomes = chosen.iter().zip(&results);
    let response = match outcomes.find_map(|(it, result)| Some((it, result.as_ref().err()?))) {
        Some((refusing, problem)) => page(console, refusing, browser, Some(problem)),
        None => Redirect::to(local_path(&next_page(connection, &browser.params))).into_response(),
    };
    (cookies, response).into_response()
}

fn next_page(connection: &Connection, params: &Params) -> String {
    let next = params.non_blank("next");
    next.unwrap_or_else(|| connection.link("/").to_string())
}

/// The other connections, to which the browser is not signed in.
fn without_session<'c>(
    console: &'c Console,
    connection: &Connection,
    browser: &BrowserRequest,
) -> Vec<&'c Arc<Connection>> {
    let others = console
        .connections
        .iter()
        .filter(|it| it.id != connection.id);
    others
        .filter(|other| other.sessions.find(&browser.headers).is_none())
        .collect()
}

/// Returns the new session's `Set-Cookie` value.
fn start_session(
    console: &Console,
    connection: &Connection,
    browser: &BrowserRequest,
) -> Result<String, Problem> {
    let live = connection.live().ok_or_else(Problem::only_a_recording)?;
    let user = browser.params.text("username");
    let throttle = &connection.throttle;
    let throttled_name = excerpt(&user, MAX_THROTTLED_NAME_CHARS).to_lowercase();
    if !throttle.try_attempt(Instant::now(), browser.client, &throttled_name) {
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            "Too many failed sign-ins",
            "Wait five minutes, and then try again.",
        ));
    }
    // The broker sees the console's address and not the browser's. A public console on the
    // broker's machine would therefore let anyone in as guest.
    if console.exposure.is_public() && is_guest(&user) {
        return Err(Problem::forbidden(
            "RabbitMQ allows the guest account only on its own machine. Use another account.",
        ));
    }

    let login = Login::Password(user, browser.params.text("password").into());
    let rights = match console.block_on(live.broker.rights_of(&login)) {
        Ok(Some(rights)) => rights,
        Ok(None) => {
            return Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "The broker refused the sign-in",
                "The user name or the password is wrong, or the account has no management tag. \
                 Try again, or ask a RabbitMQ administrator to check the account.",
            ));
        }
        Err(error) => {
            // The broker could not check the password, so this attempt does not count as a failure.
            throttle.forget_last(browser.client, &throttled_name);
            return Err(error.into());
        }
    };
    throttle.forget_all(browser.client, &throttled_name);
    let started = connection.sessions.start(login, rights, &browser.headers);
    started.map_err(Problem::no_random_numbers)
}

/// In HTTP basic authentication, the user name ends at the first colon.
fn is_guest(user: &str) -> bool {
    user.split(':').next() == Some("guest")
}

fn page(
    console: &Console,
    connection: &Connection,
    browser: &BrowserRequest,
    problem: Option<&Problem>,
) -> Response {
    let params = &browser.params;
    let access = WriteAccess::read(connection);
    let body = html! {
        main .sign-in {
            form .card method="post" action=(connection.link("/sign-in")) {
                .brand { (layout::brand()) }
                h1 { "Sign in" }
                p {
                    strong { (layout::connection_name(connection, &access)) } " "
                    (layout::access_badges(&access))
                }
                p .muted {
                    "Use your own RabbitMQ account. Its permissions decide what you can see and do."
                }
                @if params.has("unsent") {
                    input type="hidden" name="unsent" value="1";
                    (Notice::new(Tone::Warning, "Your session has ended", "Your form was not \
                        sent. After you sign in, you get it back with what you typed."))
                }
                @if let Some(problem) = problem {
                    (problem.notice)
                }
                input type="hidden" name="next" value=(next_page(connection, params));
                (inputs(params))
                (other_connections(&without_session(console, connection, browser)))
                button #submit .primary { "Sign in" }
                @if console.has_several() {
                    a href="/connections" { "All connections" }
                }
            }
        }
    };
    let status = problem.map_or(StatusCode::OK, |problem| problem.status);
    let document = layout::document("Sign in", body);
    (status, Html(document.into_string())).into_response()
}

fn inputs(params: &Params) -> Markup {
    html! {
        label .field {
            span { "User" }
            input name="username" value=(params.text("username"))
                autocomplete="username" required autofocus;
        }
        label .field {
            span { "Password" }
            input name="password" type="password" autocomplete="current-password" required;
        }
    }
}

fn other_connections(others: &[&Arc<Connection>]) -> Markup {
    html! {
        @if !others.is_empty() {
            fieldset {
                legend { "Also send this user and password to" }
                @for other in others {
                    label .check {
                        input type="checkbox" name="also" value=(other.title());
                        (other.title())
                    }
                }
            }
        }
    }
}

pub(in crate::console) fn sign_out(request: &PageRequest) -> PageResult {
    let sessions = &request.connection.sessions;
    if let Some(session) = request.session() {
        sessions.end(session);
    }
    let headers = [(header::SET_COOKIE, sessions.expired_cookie())];
    let sign_in = request.connection.link("/sign-in").to_string();
    let response = (headers, Redirect::to(&sign_in)).into_response();
    Ok(PageReply::Raw(response))
}
