//! Signing in with a RabbitMQ account, and signing out.

use std::time::Instant;

use axum::http::{Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{Markup, html};
use unrouted_broker::Login;
use unrouted_core::phrase::excerpt;

use crate::console::layout;
use crate::console::link::local_path;
use crate::console::params::Params;
use crate::console::problem::Problem;
use crate::console::reply::{PageReply, PageResult};
use crate::console::request::{BrowserRequest, PageRequest};
use crate::console::state::{Console, LiveBroker};

/// The throttle, which limits failed sign-ins, keeps only so much of a user name. That bounds its
/// memory.
const MAX_THROTTLED_NAME_CHARS: usize = 255;

/// Shows the form for a GET, and tries to sign in for a POST.
pub(in crate::console) fn respond(
    console: &Console,
    live: &LiveBroker,
    browser: &BrowserRequest,
) -> Response {
    let params = &browser.params;
    if browser.method != Method::POST {
        return page(live, params, None);
    }
    match start_session(console, live, browser) {
        Ok(cookie) => {
            let redirect = Redirect::to(local_path(&params.text("next")));
            ([(header::SET_COOKIE, cookie)], redirect).into_response()
        }
        Err(problem) => page(live, params, Some(&problem)),
    }
}

/// Returns the new session's `Set-Cookie` value.
fn start_session(
    console: &Console,
    live: &LiveBroker,
    browser: &BrowserRequest,
) -> Result<String, Problem> {
    let user = browser.params.text("username");
    let throttle = &console.throttle;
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
    console.sessions.start(login, rights).map_err(|error| {
        Problem::bad_request(format!(
            "The console cannot start a session, because its machine gave no random numbers: \
             {error}. Try again. If it fails again, tell the person who runs this console"
        ))
    })
}

/// In HTTP basic authentication, the user name ends at the first colon.
fn is_guest(user: &str) -> bool {
    user.split(':').next() == Some("guest")
}

fn page(live: &LiveBroker, params: &Params, problem: Option<&Problem>) -> Response {
    let body = html! {
        main .sign-in {
            form .card method="post" action="/sign-in" {
                .brand { (layout::brand()) }
                h1 { "Sign in" }
                @if let Ok(guards) = live.gate.guard_status() {
                    p { strong { (guards.connection) } " " (layout::environment_badges(&guards)) }
                }
                p .muted {
                    "Use your own RabbitMQ account. Its permissions decide what you can see and do."
                }
                @if let Some(problem) = problem {
                    (problem.notice)
                }
                (inputs(params))
                button #submit .primary { "Sign in" }
            }
        }
    };
    let status = problem.map_or(StatusCode::OK, |problem| problem.status);
    let document = layout::document("Sign in", body);
    (status, Html(document.into_string())).into_response()
}

fn inputs(params: &Params) -> Markup {
    html! {
        input type="hidden" name="next" value=(params.text("next"));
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

pub(in crate::console) fn sign_out(request: &PageRequest) -> PageResult {
    let sessions = &request.console.sessions;
    if let Some(session) = request.session() {
        sessions.end(session);
    }
    let headers = [(header::SET_COOKIE, sessions.expired_cookie())];
    let response = (headers, Redirect::to("/sign-in")).into_response();
    Ok(PageReply::Raw(response))
}
