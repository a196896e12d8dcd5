use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unrouted_broker::history::History;

use crate::checking::CriteriaOptions;
use crate::exit::{self, Exit};
use crate::render::{self, Format, FormatOption};
use crate::source::{AuthorOptions, HistoryOption, SourceOptions, duration};
use crate::watch::{Event, Settings, Watcher, metrics, sampler};

/// Check continuously, count lost messages by exchange, and serve both to Prometheus
///
/// Writes one JSON event a line when a finding appears or clears. Without --sample it publishes nothing and changes
/// nothing.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted watch --dist rabbit@rabbitmq-0 --listen 0.0.0.0:9419 --expect routes.toml"
)]
pub(super) struct Watch {
    /// Where to serve /metrics, /health, /readyz and /healthz
    #[arg(long, env = "UNROUTED_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:9419")]
    listen: String,
    /// The time between checks [default: 30s, or more if a check costs the broker over 1% of that]
    #[arg(long, env = "UNROUTED_INTERVAL", value_name = "DURATION", value_parser = duration)]
    interval: Option<Duration>,
    /// How long the history is kept
    #[arg(long, env = "UNROUTED_RETENTION", value_name = "DURATION", default_value = "14d", value_parser = humantime::parse_duration)]
    retention: Duration,
    /// How many pairs of node and exchange get drop counters of their own; the rest is unattributed
    #[arg(long, env = "UNROUTED_MAX_SERIES", value_name = "COUNT", default_value = "1000")]
    max_series: usize,
    /// When messages are lost, listen to the firehose for this long to name their keys; at most every ten minutes
    #[arg(long, env = "UNROUTED_SAMPLE", value_name = "DURATION", value_parser = duration)]
    sample: Option<Duration>,
    #[command(flatten)]
    history: HistoryOption,
    #[command(flatten)]
    criteria: CriteriaOptions,
    #[command(flatten)]
    author: AuthorOptions,
    /// Events are JSON either way.
    #[command(flatten)]
    _format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Watch {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let broker = source.broker("watching")?.clone();
        ensure!(
            broker.node.is_some() || broker.api.is_some(),
            "there is nothing to read the broker through: give --dist, --ctl or --api"
        );
        ensure!(
            self.sample.is_none() || broker.api.is_some(),
            "--sample switches the firehose on through the management API: add --api"
        );
        let listener = tokio::net::TcpListener::bind(&self.listen)
            .await
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let (watcher, handle) = Watcher::new(Settings {
            broker,
            vhost: source.vhost.clone(),
            criteria: self.criteria.resolve(&source)?,
            interval: self.interval,
            most_series: self.max_series,
            history: Some((History::open(&self.history.path(&source)?)?, self.retention)),
        })?;
        render::remark("serving", format_args!("http://{}/metrics", listener.local_addr()?));
        // A reader that has gone must not end the metrics.
        let announce =
            |event: &Event| drop(render::print_as(Format::Json, |out| writeln!(out, "{}", serde_json::json!(event))));
        let ending = async {
            let Some(duration) = self.sample else {
                exit::interruption().await;
                return Ok(());
            };
            sampler::keep_sampling(handle.clone(), &source, self.author, duration, announce).await
        };
        tokio::select! {
            never = watcher.run(announce) => match never {},
            served = axum::serve(listener, metrics::routes(handle.clone())) => served?,
            ended = ending => ended?,
        }
        Ok(Exit::Well)
    }
}
