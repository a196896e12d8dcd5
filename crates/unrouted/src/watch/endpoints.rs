//! Serves `/metrics` and the health endpoints. Each answer is made from the watchers' statuses.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use unrouted_core::Severity;

use super::losses::metric::LastScrape;
use super::metrics::{self, LabelledStatus};
use super::status::{WatchHandle, WatchStatus};

const SENT_BY_PROMETHEUS: &str = "x-prometheus-scrape-timeout-seconds";
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// One watcher of this process.
pub(crate) struct ServedWatcher {
    /// The connection's name, if the process watches several.
    connection: Option<String>,
    handle: WatchHandle,
    last_scrape: LastScrape,
}

type Watchers = Arc<[ServedWatcher]>;

impl ServedWatcher {
    pub(crate) fn new(connection: Option<&str>, handle: WatchHandle) -> Self {
        Self {
            connection: connection.map(String::from),
            handle,
            last_scrape: LastScrape::default(),
        }
    }
}

pub(crate) fn routes(watchers: Vec<ServedWatcher>) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/health", get(health))
        .with_state(watchers.into())
}

/// Ready means that each last check is current, whatever it found.
async fn readiness(State(watchers): State<Watchers>) -> Response {
    ok_unless(&watchers, |status| status.current().err())
}

/// Healthy means that each last check is current, and has no error and no gap.
async fn health(State(watchers): State<Watchers>) -> Response {
    ok_unless(&watchers, |status| {
        let report = match status.current() {
            Ok(checked) => &checked.report,
            Err(reason) => return Some(reason),
        };
        let mut findings = report.findings.iter();
        match findings.find(|finding| finding.severity == Severity::Error) {
            Some(error) => Some(&error.message),
            None => Some(&report.gaps.first()?.message),
        }
    })
}

/// Answers 503, with one line for each watcher that has a problem.
fn ok_unless(watchers: &[ServedWatcher], problem: fn(&WatchStatus) -> Option<&str>) -> Response {
    let mut lines = String::new();
    for watcher in watchers {
        if let Some(reason) = problem(&watcher.handle.latest_status()) {
            lines += &match &watcher.connection {
                Some(name) => format!("connection {name:?}: {reason}\n"),
                None => format!("{reason}\n"),
            };
        }
    }
    if lines.is_empty() {
        return "ok\n".into_response();
    }
    (StatusCode::SERVICE_UNAVAILABLE, lines).into_response()
}

async fn scrape(State(watchers): State<Watchers>, headers: HeaderMap) -> Response {
    let mut statuses = Vec::new();
    for watcher in watchers.iter() {
        let mut status = watcher.handle.latest_status();
        if headers.contains_key(SENT_BY_PROMETHEUS) {
            watcher
                .last_scrape
                .start_new_series_at_zero(&mut status.losses);
        }
        let connection = watcher.connection.clone();
        statuses.push(LabelledStatus { connection, status });
    }
    match metrics::of_all(statuses) {
        Ok(body) => ([(header::CONTENT_TYPE, OPENMETRICS)], body).into_response(),
        Err(fmt::Error) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
