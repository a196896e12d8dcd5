use std::time::Duration;

use anyhow::{Context, Result, ensure};
use unrouted_broker::history::History;

use crate::checking::CriteriaOptions;
use crate::exit::{self, Exit};
use crate::files;
use crate::render::{self, Format, FormatOption};
use crate::source::{AuthorOptions, SourceOptions, duration};
use crate::watch::{Event, WatchOptions, Watcher, metrics, sampler};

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
    /// When messages are lost, listen to the firehose for this long to name their keys; at most every ten minutes
    #[arg(long, env = "UNROUTED_SAMPLE", value_name = "DURATION", value_parser = duration)]
    sample: Option<Duration>,
    #[command(flatten)]
    watch: WatchOptions,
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
        let has_api = source.broker("watching")?.api.is_some();
        ensure!(
            self.sample.is_none() || has_api,
            "--sample switches the firehose on through the management API: add --api"
        );
        let listener = tokio::net::TcpListener::bind(&self.listen)
            .await
            .with_context(|| format!("cannot listen on {}", self.listen))?;
        let path = self.watch.history.path(&source)?;
        let taken = || {
            format!(
                "another `watch` or `serve` writes the history {}; give this one its own with --history",
                files::shown(&path)
            )
        };
        let history = History::open_to_write(&path)?.with_context(taken)?;
        let (watcher, handle) =
            Watcher::new(self.watch.settings(&source, self.criteria.resolve(&source)?, Some(history))?)?;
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
