//! Which function answers which request, and who may ask.

use std::net::IpAddr;

use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};

use super::Console;
use super::pages::{
    bind, bindings, exchanges, findings, freeze, get, journal, overview, publish, queue, queues,
    remove, repair, routing, sign_in, timeline,
};
use super::params::{Link, Params};
use super::reply::{Problem, Reply};
use super::visit::Visit;

pub(super) fn answer(console: &Console, head: &Parts, params: &Params, client: IpAddr) -> Response {
    let (path, is_post) = (head.uri.path(), head.method == Method::POST);
    if !is_post && !matches!(head.method, Method::GET | Method::HEAD) {
        return StatusCode::METHOD_NOT_ALLOWED.into_response();
    }
    let account = console
        .sessions
        .find(&head.headers)
        .and_then(|session| Some((session.rights(console)?, session)));
    match console.live() {
        Some(live) if path == "/sign-in" && is_post => {
            return sign_in::attempt(console, live, params, client);
        }
        Some(live) if path == "/sign-in" => return sign_in::form(live, params, None),
        Some(_) if account.is_none() => {
            let wanted = head
                .uri
                .path_and_query()
                .filter(|_| !is_post)
                .map_or("/", |wanted| wanted.as_str());
            return Redirect::to(
                &Link::new("/sign-in", Params::default())
                    .with("next", wanted)
                    .to_string(),
            )
            .into_response();
        }
        _ => {}
    }
    let mut visit = Visit::new(console, head, params, account);
    let reply = if is_post {
        visit.require_token().and_then(|()| post(&visit, path))
    } else {
        page(&visit, path)
    };
    if is_post {
        visit.look_again();
    }
    reply
        .unwrap_or_else(|problem| problem.page(&visit).into())
        .respond(&visit)
}

fn page(visit: &Visit<'_>, path: &str) -> Result<Reply, Problem> {
    match path {
        "/" => visit.view(overview::show),
        "/exchanges" => visit.view(exchanges::show),
        "/routing" => visit.view(routing::show),
        "/bindings" => visit.view(bindings::show),
        "/bind" => visit.view(bind::form),
        "/unbind" | "/delete-exchange" => visit.view(remove::form),
        "/publish" => visit.view(publish::form),
        "/queues" => visit.view(queues::show),
        "/queue" => visit.view(queue::show),
        "/findings" => visit.view(findings::show),
        "/snapshot.json.gz" => visit.view(findings::snapshot),
        "/repair" => visit.view(repair::plan),
        "/timeline" => timeline::show(visit),
        "/journal" => journal::show(visit),
        "/journal.csv" => journal::export(visit),
        "/freeze" => freeze::form(visit),
        _ => Err(Problem::not_found("There is no page at this address.")),
    }
}

fn post(visit: &Visit<'_>, path: &str) -> Result<Reply, Problem> {
    match path {
        "/bind" => visit.view(bind::submit),
        "/unbind" | "/delete-exchange" => visit.view(remove::submit),
        "/publish" => visit.view(publish::submit),
        "/get" => visit.view(get::submit),
        "/repair" => repair::apply(visit),
        "/freeze" | "/thaw" => freeze::submit(visit),
        "/sign-out" => sign_in::leave(visit),
        _ => Err(Problem::not_found("No form goes to this address.")),
    }
}
