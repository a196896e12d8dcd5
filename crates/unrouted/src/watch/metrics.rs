//! Writes the text of `/metrics`.
//!
//! A *series* is a metric with one set of label values. The format wants all series of one metric
//! together, whichever connection they are of.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;
use unrouted_core::{Destination, Name, Rule, Severity};

use super::status::{FindingCount, FindingLabels, WatchStatus};

/// Findings beyond this many series are summed without their vhost and exchange.
const MAX_FINDING_SERIES: usize = 2000;

type Labels = Vec<(&'static str, String)>;
type AllSeries = Vec<(Labels, u64)>;

struct Metric {
    name: &'static str,
    kind: MetricType,
    help: &'static str,
    series: fn(&WatchStatus) -> AllSeries,
}

const METRICS: [Metric; 13] = [
    Metric {
        name: "unrouted_check_complete",
        kind: Gauge,
        help: "1 if the last check is current and could check everything",
        series: |status| only(status.current().is_ok_and(|it| it.report.complete)),
    },
    Metric {
        name: "unrouted_broker_up",
        kind: Gauge,
        help: "1 if the last check succeeded and is current",
        series: |status| only(status.current().is_ok()),
    },
    Metric {
        name: "unrouted_last_check_timestamp_seconds",
        kind: Gauge,
        help: "When the last successful check ended",
        series: |status| {
            only(
                status
                    .checked
                    .as_ref()
                    .map_or(0, |it| it.time.unsigned_abs()),
            )
        },
    },
    Metric {
        name: "unrouted_counters_complete",
        kind: Gauge,
        help: "1 if every node's drops are counted by exchange",
        series: |status| {
            only(status.is_counting && status.notes.is_empty() && !status.has_silent_node())
        },
    },
    Metric {
        name: "unrouted_losses_complete",
        kind: Gauge,
        help: "1 if every loss in a queue can be counted",
        series: |status| {
            only(status.losses.is_complete && status.current().is_ok() && !status.has_silent_node())
        },
    },
    Metric {
        name: "unrouted_history_failing",
        kind: Gauge,
        help: "1 if the history cannot be written",
        series: |status| only(status.history_failure.is_some()),
    },
    Metric {
        name: "unrouted_checks",
        kind: Counter,
        help: "Checks that were tried",
        series: |status| only(status.attempts),
    },
    Metric {
        name: "unrouted_findings",
        kind: Gauge,
        help: "Open findings",
        series: findings,
    },
    Metric {
        name: "unrouted_repairs",
        kind: Counter,
        help: "Exchanges that --repair has repaired or left",
        series: repairs,
    },
    Metric {
        name: "unrouted_lost_messages",
        kind: Counter,
        help: "Messages that were lost after they had reached a queue",
        series: lost_messages,
    },
    Metric {
        name: "unrouted_link_up",
        kind: Gauge,
        help: "1 if a shovel, or every federation link from an upstream, runs",
        series: links,
    },
    Metric {
        name: "unrouted_stray_messages",
        kind: Gauge,
        help: "Messages that wait in a queue behind an alternate or dead-letter exchange",
        series: holding_queues,
    },
    Metric {
        name: "unrouted_unroutable_messages",
        kind: Counter,
        help: "Messages that reached no queue",
        series: drops,
    },
];

pub(super) struct LabelledStatus {
    /// The value of the label `connection`, if the series are to have that label.
    pub(super) connection: Option<String>,
    pub(super) status: WatchStatus,
}

pub(super) fn of_all(statuses: Vec<LabelledStatus>) -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(StatusCollector(statuses)));
    let mut body = String::new();
    text::encode(&mut body, &registry)?;
    Ok(body)
}

#[cfg(test)]
pub(super) fn to_text(status: WatchStatus) -> Result<String, fmt::Error> {
    let connection = None;
    of_all(vec![LabelledStatus { connection, status }])
}

struct StatusCollector(Vec<LabelledStatus>);

impl fmt::Debug for StatusCollector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StatusCollector")
    }
}

impl Collector for StatusCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for metric in &METRICS {
            let mut family =
                encoder.encode_descriptor(metric.name, metric.help, None, metric.kind)?;
            for LabelledStatus { connection, status } in &self.0 {
                for (mut labels, value) in (metric.series)(status) {
                    labels.extend(connection.clone().map(|name| ("connection", name)));
                    if labels.is_empty() {
                        metric.encode_value(&mut family, value)?;
                    } else {
                        metric.encode_value(&mut family.encode_family(&labels)?, value)?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Metric {
    fn encode_value(&self, encoder: &mut MetricEncoder, value: u64) -> fmt::Result {
        match self.kind {
            Counter => encoder.encode_counter::<NoLabelSet, _, u64>(&value, None),
            _ => encoder.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX)),
        }
    }
}

/// The one series of a metric without labels.
fn only(value: impl Into<u64>) -> AllSeries {
    vec![(Vec::new(), value.into())]
}

fn label(name: &'static str, value: &Name) -> (&'static str, String) {
    (name, value.lossy().into())
}

/// A label that is either `true` or absent.
fn mark(name: &'static str, is_set: bool) -> Option<(&'static str, String)> {
    is_set.then(|| (name, "true".into()))
}

fn findings(status: &WatchStatus) -> AllSeries {
    let mut series = Vec::new();
    for (labels, open) in limit_series(&status.open_findings) {
        let labels = vec![
            ("rule", labels.rule),
            ("severity", labels.severity),
            ("vhost", labels.vhost),
            ("exchange", labels.exchange),
        ];
        series.push((labels, open.unsigned_abs()));
    }
    series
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

fn repairs(status: &WatchStatus) -> AllSeries {
    let counts = status.repair_counts.by_outcome();
    counts
        .map(|(outcome, count)| (vec![("outcome", outcome.into())], count))
        .into()
}

fn lost_messages(status: &WatchStatus) -> AllSeries {
    let mut all = Vec::new();
    for (series, count) in status.losses.counts.iter().flat_map(|counts| counts.iter()) {
        let mut is_ignored = series.is_ignored;
        let mut labels = match series.place.clone() {
            Some((vhost, queue)) => {
                is_ignored |= Destination::queue(queue.as_str()).may_go_unheard();
                vec![("vhost", vhost), ("queue", queue)]
            }
            None => vec![("attributed", "false".into())],
        };
        labels.push(("reason", series.reason.clone()));
        labels.extend(mark("ignored", is_ignored));
        all.push((labels, *count));
    }
    all
}

/// An old state says nothing about a link now, so there is no series without a current check.
fn links(status: &WatchStatus) -> AllSeries {
    let mut series = Vec::new();
    if status.current().is_err() {
        return series;
    }
    for link in &status.gauges.links {
        let mut labels = vec![
            label("vhost", &link.vhost),
            label("name", &link.name),
            ("kind", link.kind.into()),
        ];
        let is_ignored = status
            .ignores
            .covers_rule(Rule::LinkDown, Some(&link.vhost));
        labels.extend(mark("ignored", is_ignored));
        series.push((labels, link.is_up.into()));
    }
    series
}

fn holding_queues(status: &WatchStatus) -> AllSeries {
    let mut series = Vec::new();
    if status.current().is_err() {
        return series;
    }
    for queue in &status.gauges.holding_queues {
        let labels = vec![
            label("vhost", &queue.vhost),
            label("queue", &queue.queue),
            ("kind", queue.kind.into()),
        ];
        series.push((labels, queue.ready));
    }
    series
}

fn drops(status: &WatchStatus) -> AllSeries {
    let mut series = Vec::new();
    for count in status.counts.iter() {
        // `place` is `None` for drops whose exchange is not known.
        let (place, is_ignored) = match &count.place {
            Some((vhost, exchange)) => (
                vec![label("vhost", vhost), label("exchange", exchange)],
                status.ignores.covers_drops(vhost, exchange)
                    || Destination::exchange(exchange.clone()).may_go_unheard(),
            ),
            None => (vec![("attributed", "false".into())], false),
        };
        let drops = count.drops;
        for (kind, value) in [("dropped", drops.dropped), ("returned", drops.returned)] {
            let mut labels = place.clone();
            labels.push(label("node", &count.node));
            labels.push(("kind", kind.into()));
            labels.extend(mark("possible_replies", count.may_be_replies));
            labels.extend(mark("ignored", is_ignored));
            series.push((labels, value));
        }
    }
    series
}
