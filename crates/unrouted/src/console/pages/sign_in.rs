use std::net::IpAddr;
use std::time::Instant;

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::html;
use unrouted_broker::Login;
use unrouted_core::phrase::excerpt;

use crate::console::params::Params;
use crate::console::protect::local_path;
use crate::console::reply::{Problem, Reply};
use crate::console::visit::Visit;
use crate::console::{Console, Live, layout};

pub(in crate::console) fn form(live: &Live, params: &Params, problem: Option<Problem>) -> Response {
    let body = html! {
        main .door {
            form .card method="post" action="/sign-in" {
                .brand { (layout::brand()) }
                h1 { "Sign in" }
                @if let Ok(standing) = live.gate.standing() { p { strong { (standing.connection) } " " (layout::environment(&standing)) } }
                p .muted { "With your own RabbitMQ account. You see and do what that account may." }
                @if let Some(problem) = &problem { (problem.notice) }
                input type="hidden" name="next" value=(params.text("next"));
                label .field { span { "User" } input name="username" value=(params.text("username")) autocomplete="username" required autofocus; }
                label .field { span { "Password" } input name="password" type="password" autocomplete="current-password" required; }
                button #submit .primary { "Sign in" }
            }
        }
    };
    let status = problem.map_or(StatusCode::OK, |problem| problem.status);
    (
        status,
        Html(layout::document("Sign in", body).into_string()),
    )
        .into_response()
}

pub(in crate::console) fn attempt(
    console: &Console,
    live: &Live,
    params: &Params,
    client: IpAddr,
) -> Response {
    match begin_session(console, live, params, client) {
        Ok(cookie) => (
            [(header::SET_COOKIE, cookie)],
            Redirect::to(local_path(&params.text("next"))),
        )
            .into_response(),
        Err(problem) => form(live, params, Some(problem)),
    }
}

fn begin_session(
    console: &Console,
    live: &Live,
    params: &Params,
    client: IpAddr,
) -> Result<String, Problem> {
    let (user, counted) = (
        params.text("username"),
        excerpt(&params.text("username"), 255).to_lowercase(),
    );
    if !console.throttle.admit(Instant::now(), client, &counted) {
        return Err(Problem::new(
            StatusCode::TOO_MANY_REQUESTS,
            "Too many attempts",
            "Wait five minutes.",
        ));
    }
    // Beside the broker, the console would lend its own address to anyone.
    if console.exposure.is_public() && user.split(':').next() == Some("guest") {
        return Err(Problem::forbidden(
            "RabbitMQ allows guest only on its own machine. Use another account.",
        ));
    }
    let login = Login::Password(user, params.text("password").into());
    let why = "The user or the password is wrong, or the account has no management tag.";
    let rights = console
        .wait(live.broker.rights_of(&login))
        .inspect_err(|_| console.throttle.take_back(client, &counted))?;
    let rights =
        rights.ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "The broker said no", why))?;
    console.throttle.forgive(client, &counted);
    console
        .sessions
        .begin(login, rights, console.exposure.is_secure())
        .map_err(Problem::mistake)
}

pub(in crate::console) fn leave(visit: &Visit<'_>) -> Result<Reply, Problem> {
    let cookie = visit.session().map(|session| {
        visit
            .console
            .sessions
            .end(session, visit.console.exposure.is_secure())
    });
    Ok(Reply::Raw(
        (
            [(header::SET_COOKIE, cookie.unwrap_or_default())],
            Redirect::to("/sign-in"),
        )
            .into_response(),
    ))
}
