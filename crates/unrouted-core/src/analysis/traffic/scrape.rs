//! The Prometheus plugin's text. Labels hold names that users chose, so they may hold any punctuation.

use super::restart::RestartSigns;
use super::{Counters, Drops, Measure};
use crate::model::name::Name;
use crate::model::phrase::excerpt;

#[derive(Debug, thiserror::Error)]
#[error("line {line} is not Prometheus text: `{text}`")]
pub struct ScrapeError {
    line: usize,
    text: String,
}

struct Sample<'s> {
    name: &'s str,
    labels: Vec<(&'s str, String)>,
    value: f64,
}

impl Sample<'_> {
    fn label(&self, name: &str) -> Option<&str> {
        self.labels
            .iter()
            .find(|(own, _)| *own == name)
            .map(|(_, value)| value.as_str())
    }
}

fn sample(line: &str) -> Option<Sample<'_>> {
    let (name, mut rest) =
        line.split_at(line.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':')?);
    let mut labels = Vec::new();
    if let Some(inside) = rest.strip_prefix('{') {
        rest = inside;
        while !rest.starts_with('}') {
            let (label, quoted) = rest.split_once("=\"")?;
            let (mut value, mut characters) = (String::new(), quoted.chars());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => value.push(
                        characters
                            .next()
                            .map(|escaped| if escaped == 'n' { '\n' } else { escaped })?,
                    ),
                    plain => value.push(plain),
                }
            }
            labels.push((label.trim(), value));
            rest = characters.as_str().trim_start_matches([',', ' ']);
        }
        rest = &rest[1..];
    }
    let value = rest
        .split_whitespace()
        .next()
        .filter(|_| !name.is_empty())?;
    // The plugin writes this for a gauge that has no value yet.
    Some(Sample {
        name,
        labels,
        value: if value == "unknown" {
            f64::NAN
        } else {
            value.parse().ok()?
        },
    })
}

fn samples(text: &str) -> Result<Vec<Sample<'_>>, ScrapeError> {
    let lines = (1..)
        .zip(text.lines())
        .filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'));
    lines
        .map(|(line, text)| {
            sample(text).ok_or_else(|| ScrapeError {
                line,
                text: excerpt(text, 60),
            })
        })
        .collect()
}

fn add_restart_sign(signs: &mut RestartSigns, sample: &Sample<'_>) {
    let value = sample.value as u64;
    match sample.name {
        // Another protocol's counter is also reset when its plugin starts.
        "rabbitmq_global_messages_received_total"
            if sample.label("protocol") == Some("amqp091") =>
        {
            signs.counters.insert(sample.name.into(), value);
        }
        "rabbitmq_connections_opened_total"
        | "rabbitmq_channels_opened_total"
        | "rabbitmq_queues_declared_total" => {
            signs.counters.insert(sample.name.into(), value);
        }
        "telemetry_scrape_duration_seconds_count" => {
            signs.scrapes = signs.scrapes.saturating_add(value)
        }
        "rabbitmq_raft_term" if sample.label("module") == Some("rabbit_khepri") => {
            signs.khepri_term = Some(value)
        }
        _ => {}
    }
}

impl Counters {
    /// `summary` is `/metrics`, and must be fetched first. `detailed` is `/metrics/detailed` or `/metrics/per-object`.
    pub fn from_scrape(summary: &str, detailed: &str) -> Result<Self, ScrapeError> {
        let mut counters = Self::default();
        for sample in samples(summary)? {
            let value = sample.value as u64;
            match sample.name {
                "rabbitmq_identity_info" => {
                    counters.node = sample.label("rabbitmq_node").unwrap_or_default().into()
                }
                "rabbitmq_build_info" => {
                    counters.version = sample.label("rabbitmq_version").map(String::from)
                }
                "rabbitmq_erlang_uptime_seconds" => counters.uptime = Some(value),
                "rabbitmq_global_messages_unroutable_dropped_total" => {
                    *counters.totals.get_or_insert_default() += Drops::new(value, 0)
                }
                "rabbitmq_global_messages_unroutable_returned_total" => {
                    *counters.totals.get_or_insert_default() += Drops::new(0, value)
                }
                _ => add_restart_sign(&mut counters.restart_signs, &sample),
            }
        }
        let lasts = counters
            .version
            .as_deref()
            .and_then(crate::model::topology::series)
            .is_some_and(|series| series >= (4, 0));
        for sample in samples(detailed)? {
            let name = sample
                .name
                .trim_start_matches("rabbitmq_")
                .trim_start_matches("detailed_");
            let own = name.strip_prefix(if lasts {
                "exchange_messages_"
            } else {
                "channel_messages_"
            });
            let copies = if lasts {
                "queue_exchange_messages_published_total"
            } else {
                "queue_messages_published_total"
            };
            let label = |name| Name::from(sample.label(name).unwrap_or_default());
            let measure = match own {
                Some("published_total") => Measure::Published,
                Some("unroutable_dropped_total") => Measure::Dropped,
                Some("unroutable_returned_total") => Measure::Returned,
                _ if name == copies => Measure::Routed(label("queue")),
                _ => continue,
            };
            if let Some(vhost) = sample.label("vhost").or(sample.label("exchange_vhost")) {
                counters.add(
                    &label("channel"),
                    &vhost.into(),
                    &label("exchange"),
                    measure,
                    sample.value as u64,
                );
            }
        }
        Ok(counters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::traffic::Traffic;

    #[test]
    fn punctuation_in_a_name_stays_in_the_name() {
        let line = r#"rabbitmq_detailed_channel_messages_unroutable_dropped_total{channel="<0.1.0>",vhost="/",exchange="a\"},b=\"\\\n 9"} 34.0"#;
        let traffic = Traffic::of(&[Counters::from_scrape("", line).unwrap()]);
        assert_eq!(
            traffic.flows[&("/".into(), "a\"},b=\"\\\n 9".into())].drops,
            Drops::new(34, 0)
        );
    }

    #[test]
    fn a_page_or_a_cut_line_is_an_error_and_not_zero_drops() {
        for text in [
            "<html>Bad gateway</html>",
            "# TYPE a counter\nrabbitmq_a{exchange=\"x",
            "rabbitmq_a{} ",
        ] {
            assert!(Counters::from_scrape(text, "").is_err(), "{text}");
        }
    }
}
