//! `/metrics` and the health endpoints, made anew from the status for each request.

use std::collections::BTreeMap;
use std::fmt;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use unrouted_core::Severity;

use super::{Handle, Status};

/// Beyond so many series of findings, the rest are summed without vhost and exchange.
const MOST_SERIES: usize = 2000;

pub(crate) fn routes(handle: Handle) -> Router {
    let ready = async |State(handle): State<Handle>| {
        answer(handle.now().current().map(drop).map_err(String::from))
    };
    let healthy = async |State(handle): State<Handle>| answer(health(&handle.now()));
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || answer(Ok(()))))
        .route("/readyz", get(ready))
        .route("/health", get(healthy))
        .with_state(handle)
}

fn answer(state: Result<(), String>) -> (StatusCode, String) {
    state.map_or_else(
        |why| (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        |()| (StatusCode::OK, "ok\n".into()),
    )
}

fn health(status: &Status) -> Result<(), String> {
    let report = &status.current()?.report;
    let fault = report
        .findings
        .iter()
        .find(|finding| finding.severity == Severity::Error)
        .map(|finding| &finding.message);
    fault
        .or(report.gaps.first().map(|gap| &gap.message))
        .cloned()
        .map_or(Ok(()), Err)
}

async fn metrics(State(handle): State<Handle>) -> impl IntoResponse {
    let (mut registry, mut body) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Metrics(handle.now())));
    let encoded = text::encode(&mut body, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
    encoded.map(|()| {
        (
            [(
                header::CONTENT_TYPE,
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )],
            body,
        )
    })
}

struct Metrics(Status);

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (status, current) = (&self.0, self.0.current());
        for (name, help, value) in [
            (
                "unrouted_check_complete",
                "1 if the last check is current and examined everything",
                current.is_ok_and(|own| own.report.complete).into(),
            ),
            (
                "unrouted_broker_up",
                "1 if the last check is current",
                current.is_ok().into(),
            ),
            (
                "unrouted_last_check_timestamp_seconds",
                "When a check last ran to its end",
                status.examined.as_ref().map_or(0, |own| own.time),
            ),
            (
                "unrouted_counters_complete",
                "1 if every node's drops are counted by exchange",
                (status.is_counting && status.notes.is_empty()).into(),
            ),
            (
                "unrouted_history_failing",
                "1 if the history cannot be written",
                status.history_failure.is_some().into(),
            ),
        ] {
            encoder
                .encode_descriptor(name, help, None, MetricType::Gauge)?
                .encode_gauge(&value)?;
        }

        encoder
            .encode_descriptor(
                "unrouted_checks",
                "Checks that were tried",
                None,
                MetricType::Counter,
            )?
            .encode_counter::<NoLabelSet, _, u64>(&status.attempts, None)?;

        let mut findings = BTreeMap::<[&str; 4], i64>::new();
        let (errors, others): (Vec<_>, Vec<_>) = status
            .open
            .iter()
            .partition(|([_, severity, ..], _)| severity == "error");
        for (place, ([rule, severity, vhost, exchange], open)) in
            errors.into_iter().chain(others).enumerate()
        {
            let [vhost, exchange] = if place < MOST_SERIES {
                [vhost.as_str(), exchange]
            } else {
                ["", ""]
            };
            *findings
                .entry([rule, severity, vhost, exchange])
                .or_default() += *open as i64;
        }
        let mut family = encoder.encode_descriptor(
            "unrouted_findings",
            "Open findings",
            None,
            MetricType::Gauge,
        )?;
        for (values, open) in findings {
            let labels: Vec<_> = ["rule", "severity", "vhost", "exchange"]
                .into_iter()
                .zip(values)
                .collect();
            family.encode_family(&labels)?.encode_gauge(&open)?;
        }

        let mut family = encoder.encode_descriptor(
            "unrouted_unroutable_messages",
            "Messages that no queue got",
            None,
            MetricType::Counter,
        )?;
        for count in status.counts.iter() {
            for (kind, value) in [
                ("dropped", count.drops.dropped),
                ("returned", count.drops.returned),
            ] {
                let mut labels = match &count.place {
                    Some((vhost, exchange)) => {
                        vec![("vhost", vhost.lossy()), ("exchange", exchange.lossy())]
                    }
                    None => vec![("attributed", "false".into())],
                };
                labels.extend([("node", count.node.lossy()), ("kind", kind.into())]);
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
}
