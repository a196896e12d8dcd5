//! Serves `/metrics` and the health endpoints. Each answer is made from the watcher's status.
//!
//! A *series* is a metric with one set of label values.

use std::collections::BTreeMap;
use std::fmt;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use unrouted_core::Severity;

use super::losses::metric::{self as lost_messages, LastScrape};
use super::status::{FindingCount, FindingLabels, WatchHandle, WatchStatus};

/// Findings beyond this many series are summed without their vhost and exchange.
const MAX_FINDING_SERIES: usize = 2000;
const SENT_BY_PROMETHEUS: &str = "x-prometheus-scrape-timeout-seconds";
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn routes(handle: WatchHandle) -> Router {
    let last_scrape = LastScrape::default();
    let scrape = move |handle, headers| metrics(handle, headers, last_scrape.clone());
    Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(async || ok()))
        .route("/readyz", get(readiness))
        .route("/health", get(health))
        .with_state(handle)
}

fn ok() -> Response {
    "ok\n".into_response()
}

fn unavailable(reason: &str) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")).into_response()
}

/// Ready means that the last check is current, whatever it found.
async fn readiness(State(handle): State<WatchHandle>) -> Response {
    match handle.latest_status().current() {
        Ok(_) => ok(),
        Err(reason) => unavailable(reason),
    }
}

/// Healthy means that the last check is current, and has no error and no gap.
async fn health(State(handle): State<WatchHandle>) -> Response {
    let status = handle.latest_status();
    let report = match status.current() {
        Ok(checked) => &checked.report,
        Err(reason) => return unavailable(reason),
    };
    let mut findings = report.findings.iter();
    if let Some(error) = findings.find(|finding| finding.severity == Severity::Error) {
        return unavailable(&error.message);
    }
    match report.gaps.first() {
        Some(gap) => unavailable(&gap.message),
        None => ok(),
    }
}

async fn metrics(
    State(handle): State<WatchHandle>,
    headers: HeaderMap,
    last_scrape: LastScrape,
) -> Response {
    let mut status = handle.latest_status();
    if headers.contains_key(SENT_BY_PROMETHEUS) {
        last_scrape.start_new_series_at_zero(&mut status.losses);
    }
    match to_text(status) {
        Ok(body) => ([(header::CONTENT_TYPE, OPENMETRICS)], body).into_response(),
        Err(fmt::Error) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// The body of `/metrics`.
pub(super) fn to_text(status: WatchStatus) -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(StatusCollector(status)));
    let mut body = String::new();
    text::encode(&mut body, &registry)?;
    Ok(body)
}

struct StatusCollector(WatchStatus);

impl fmt::Debug for StatusCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StatusCollector")
    }
}

impl Collector for StatusCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        encode_watcher_state(&self.0, &mut encoder)?;
        encode_findings(&self.0, &mut encoder)?;
        self.0.repair_counts.encode(&mut encoder)?;
        lost_messages::encode(&self.0.losses, &mut encoder)?;
        encode_links(&self.0, &mut encoder)?;
        encode_holding_queues(&self.0, &mut encoder)?;
        encode_drops(&self.0, &mut encoder)
    }
}

fn encode_watcher_state(status: &WatchStatus, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let mut gauge = |name, help, value: i64| {
        encoder
            .encode_descriptor(name, help, None, MetricType::Gauge)?
            .encode_gauge(&value)
    };
    let current = status.current();
    let is_complete = current.is_ok_and(|checked| checked.report.complete);
    gauge(
        "unrouted_check_complete",
        "1 if the last check is current and could check everything",
        is_complete.into(),
    )?;
    gauge(
        "unrouted_broker_up",
        "1 if the last check succeeded and is current",
        current.is_ok().into(),
    )?;
    gauge(
        "unrouted_last_check_timestamp_seconds",
        "When the last successful check ended",
        status.checked.as_ref().map_or(0, |checked| checked.time),
    )?;
    gauge(
        "unrouted_counters_complete",
        "1 if every node's drops are counted by exchange",
        (status.is_counting && status.notes.is_empty()).into(),
    )?;
    gauge(
        "unrouted_losses_complete",
        "1 if every loss in a queue can be counted",
        (status.losses.is_complete && current.is_ok()).into(),
    )?;
    gauge(
        "unrouted_history_failing",
        "1 if the history cannot be written",
        status.history_failure.is_some().into(),
    )?;
    let help = "Checks that were tried";
    encoder
        .encode_descriptor("unrouted_checks", help, None, MetricType::Counter)?
        .encode_counter::<NoLabelSet, _, u64>(&status.attempts, None)
}

fn encode_findings(status: &WatchStatus, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let help = "Open findings";
    let mut family =
        encoder.encode_descriptor("unrouted_findings", help, None, MetricType::Gauge)?;
    for (labels, open) in limit_series(&status.open_findings) {
        let labels = [
            ("rule", labels.rule),
            ("severity", labels.severity),
            ("vhost", labels.vhost),
            ("exchange", labels.exchange),
        ];
        family.encode_family(&labels)?.encode_gauge(&open)?;
    }
    Ok(())
}

/// Applies [`MAX_FINDING_SERIES`]. Errors are the last to lose their vhost and exchange.
fn limit_series(counts: &[FindingCount]) -> BTreeMap<FindingLabels, i64> {
    let mut errors_first: Vec<&FindingCount> = counts.iter().collect();
    // `false` sorts before `true`.
    errors_first.sort_by_key(|count| count.labels.severity != Severity::Error.as_str());
    let mut series = BTreeMap::new();
    for (index, count) in errors_first.into_iter().enumerate() {
        let mut labels = count.labels.clone();
        if index >= MAX_FINDING_SERIES {
            labels.vhost.clear();
            labels.exchange.clear();
        }
        *series.entry(labels).or_default() += count.open;
    }
    series
}

/// An old state says nothing about a link now, so there is no series without a current check.
fn encode_links(status: &WatchStatus, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let help = "1 if a shovel, or every federation link from an upstream, runs";
    let mut family =
        encoder.encode_descriptor("unrouted_link_up", help, None, MetricType::Gauge)?;
    if status.current().is_err() {
        return Ok(());
    }
    for link in &status.gauges.links {
        let mut labels = vec![
            ("vhost", link.vhost.lossy()),
            ("name", link.name.lossy()),
            ("kind", link.kind.into()),
        ];
        if status.ignores_links {
            labels.push(("ignored", "true".into()));
        }
        let value = i64::from(link.is_up);
        family.encode_family(&labels)?.encode_gauge(&value)?;
    }
    Ok(())
}

fn encode_holding_queues(status: &WatchStatus, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let help = "Messages that wait in a queue behind an alternate or dead-letter exchange";
    let mut family =
        encoder.encode_descriptor("unrouted_stray_messages", help, None, MetricType::Gauge)?;
    if status.current().is_err() {
        return Ok(());
    }
    for queue in &status.gauges.holding_queues {
        let labels = [
            ("vhost", queue.vhost.lossy()),
            ("queue", queue.queue.lossy()),
            ("kind", queue.kind.into()),
        ];
        let ready = i64::try_from(queue.ready).unwrap_or(i64::MAX);
        family.encode_family(&labels)?.encode_gauge(&ready)?;
    }
    Ok(())
}

fn encode_drops(status: &WatchStatus, encoder: &mut DescriptorEncoder) -> fmt::Result {
    let mut family = encoder.encode_descriptor(
        "unrouted_unroutable_messages",
        "Messages that reached no queue",
        None,
        MetricType::Counter,
    )?;
    for count in status.counts.iter() {
        let drops = count.drops;
        for (kind, value) in [("dropped", drops.dropped), ("returned", drops.returned)] {
            // `place` is `None` for drops whose exchange is not known.
            let mut labels = match &count.place {
                Some((vhost, exchange)) => {
                    vec![("vhost", vhost.lossy()), ("exchange", exchange.lossy())]
                }
                None => vec![("attributed", "false".into())],
            };
            labels.push(("node", count.node.lossy()));
            labels.push(("kind", kind.into()));
            if count.may_be_replies {
                labels.push(("possible_replies", "true".into()));
            }
            family
                .encode_family(&labels)?
                .encode_counter::<NoLabelSet, _, u64>(&value, None)?;
        }
    }
    Ok(())
}
