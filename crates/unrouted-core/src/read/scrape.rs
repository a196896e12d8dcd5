//! Reads a node's counters from the text that its Prometheus plugin serves.
//!
//! Labels hold names that users chose, so they can contain any punctuation.
//!
//! One fetch of that text is called a scrape. A restart sign is a metric by which a later scrape
//! can tell that RabbitMQ has started again.

use crate::model::name::Name;
use crate::model::phrase::excerpt;
use crate::model::traffic::{Counters, Drops, Measure, RestartSigns};
use crate::model::version;

/// A line is not in Prometheus's text format.
#[derive(Debug, thiserror::Error)]
#[error("line {line} is not a Prometheus metric: `{text}`")]
pub struct ScrapeError {
    line: usize,
    text: String,
}

impl Counters {
    /// Reads two replies of the Prometheus plugin. `summary` is `/metrics`, and must be fetched
    /// first. `detailed` is `/metrics/detailed` or `/metrics/per-object`.
    pub fn from_scrape(summary: &str, detailed: &str) -> Result<Self, ScrapeError> {
        let mut counters = Self::default();
        for metric in parse_metrics(summary)? {
            add_summary_metric(&mut counters, &metric);
        }
        let names = MetricNames::of_version(counters.version.as_deref());
        for metric in parse_metrics(detailed)? {
            let Some(measure) = names.measure(&metric) else {
                continue;
            };
            // The label that holds the exchange's vhost has one of two names.
            let Some(vhost) = metric.label("vhost").or(metric.label("exchange_vhost")) else {
                continue;
            };
            // Empty for a counter that belongs to an exchange and not to a channel.
            let channel = metric.name_in("channel");
            let exchange = metric.name_in("exchange");
            counters.add(&channel, &vhost.into(), &exchange, measure, metric.value);
        }
        Ok(counters)
    }
}

fn add_summary_metric(counters: &mut Counters, metric: &MetricLine<'_>) {
    match metric.name {
        "rabbitmq_identity_info" => counters.node = metric.name_in("rabbitmq_node"),
        "rabbitmq_build_info" => {
            counters.version = metric.label("rabbitmq_version").map(String::from);
        }
        "rabbitmq_erlang_uptime_seconds" => counters.uptime = Some(metric.value),
        "rabbitmq_global_messages_unroutable_dropped_total" => {
            *counters.totals.get_or_insert_default() += Drops::new(metric.value, 0);
        }
        "rabbitmq_global_messages_unroutable_returned_total" => {
            *counters.totals.get_or_insert_default() += Drops::new(0, metric.value);
        }
        _ => add_restart_sign(&mut counters.restart_signs, metric),
    }
}

fn add_restart_sign(signs: &mut RestartSigns, metric: &MetricLine<'_>) {
    match metric.name {
        // Only AMQP 0-9-1's counter is a sign. Those of the other protocols are also reset when a
        // plugin starts.
        "rabbitmq_global_messages_received_total"
            if metric.label("protocol") == Some("amqp091") =>
        {
            signs.counters.insert(metric.name.into(), metric.value);
        }
        "rabbitmq_connections_opened_total"
        | "rabbitmq_channels_opened_total"
        | "rabbitmq_queues_declared_total" => {
            signs.counters.insert(metric.name.into(), metric.value);
        }
        "telemetry_scrape_duration_seconds_count" => {
            signs.scrapes = signs.scrapes.saturating_add(metric.value);
        }
        "rabbitmq_raft_term" if metric.label("module") == Some("rabbit_khepri") => {
            signs.khepri_term = Some(metric.value);
        }
        _ => {}
    }
}

/// What a RabbitMQ version calls the metrics that we use.
struct MetricNames {
    /// How the names of the counters of published, dropped and returned messages start.
    exchange_prefix: &'static str,
    /// The counter of copies that went from an exchange to a queue.
    routed: &'static str,
}

impl MetricNames {
    /// From 4.0 an exchange has counters of its own. Before, they are kept with each channel.
    fn of_version(version: Option<&str>) -> Self {
        let series = version.and_then(version::series);
        if series.is_some_and(|series| series >= (4, 0)) {
            Self {
                exchange_prefix: "exchange_messages_",
                routed: "queue_exchange_messages_published_total",
            }
        } else {
            Self {
                exchange_prefix: "channel_messages_",
                routed: "queue_messages_published_total",
            }
        }
    }

    /// What a metric counts. `None` for a metric that we do not use.
    fn measure(&self, metric: &MetricLine<'_>) -> Option<Measure> {
        let name = metric
            .name
            .trim_start_matches("rabbitmq_")
            .trim_start_matches("detailed_");
        if name == self.routed {
            return Some(Measure::Routed(metric.name_in("queue")));
        }
        match name.strip_prefix(self.exchange_prefix)? {
            "published_total" => Some(Measure::Published),
            "unroutable_dropped_total" => Some(Measure::Dropped),
            "unroutable_returned_total" => Some(Measure::Returned),
            _ => None,
        }
    }
}

/// A line such as `name{label="text"} 34`.
pub(super) struct MetricLine<'s> {
    pub(super) name: &'s str,
    labels: Vec<(&'s str, String)>,
    pub(super) value: u64,
}

impl MetricLine<'_> {
    pub(super) fn label(&self, wanted: &str) -> Option<&str> {
        let (_, value) = self.labels.iter().find(|(label, _)| *label == wanted)?;
        Some(value)
    }

    /// The name that a label holds. It is empty if the label is absent.
    fn name_in(&self, label: &str) -> Name {
        self.label(label).unwrap_or_default().into()
    }
}

pub(super) fn parse_metrics(text: &str) -> Result<Vec<MetricLine<'_>>, ScrapeError> {
    let mut metrics = Vec::new();
    for (index, line) in text.lines().enumerate() {
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        let metric = parse_line(line).ok_or_else(|| ScrapeError {
            line: index + 1,
            text: excerpt(line, 60),
        })?;
        metrics.push(metric);
    }
    Ok(metrics)
}

fn parse_line(line: &str) -> Option<MetricLine<'_>> {
    let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':';
    let (name, mut rest) = line.split_at(line.find(ends_name)?);
    if name.is_empty() {
        return None;
    }
    let mut labels = Vec::new();
    if let Some(inside) = rest.strip_prefix('{') {
        rest = inside;
        while !rest.starts_with('}') {
            let (label, quoted) = rest.split_once("=\"")?;
            let (value, after_quote) = unquote(quoted)?;
            labels.push((label.trim(), value));
            rest = after_quote.trim_start_matches([',', ' ']);
        }
        rest = &rest[1..];
    }
    let value = match rest.split_whitespace().next()? {
        // The plugin writes this for a gauge that has no value yet.
        "unknown" => 0,
        number => number.parse::<f64>().ok()? as u64,
    };
    Some(MetricLine {
        name,
        labels,
        value,
    })
}

/// Reads a label's value up to its closing quote. Returns it and the text after the quote.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => match characters.next()? {
                'n' => value.push('\n'),
                escaped => value.push(escaped),
            },
            plain => value.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::traffic::Traffic;

    #[test]
    fn punctuation_in_a_name_stays_in_the_name() {
        // The exchange's name holds an escaped quote, a brace, a comma, a backslash, a newline and
        // a number. None of them may end the label, or be taken for the value 34.
        let line = concat!(
            "rabbitmq_detailed_channel_messages_unroutable_dropped_total",
            r#"{channel="<0.1.0>",vhost="/",exchange="a\"},b=\"\\\n 9"} 34.0"#
        );
        // The empty summary gives no version, so the metric names from before 4.0 apply.
        let traffic = Traffic::of(&[Counters::from_scrape("", line).unwrap()]);
        let vhost_and_exchange = ("/".into(), "a\"},b=\"\\\n 9".into());
        assert_eq!(traffic.flows[&vhost_and_exchange].drops, Drops::new(34, 0));
    }

    #[test]
    fn a_web_page_or_a_cut_line_is_an_error_and_not_zero_drops() {
        // A proxy's error page, a line cut inside a label, and a line cut before its value.
        for text in [
            "<html>Bad gateway</html>",
            "# TYPE a counter\nrabbitmq_a{exchange=\"x",
            "rabbitmq_a{} ",
        ] {
            assert!(Counters::from_scrape(text, "").is_err(), "{text}");
        }
    }
}
