use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use unrouted_broker::history::History;
use unrouted_core::phrase::count;

use crate::checking::CriteriaOptions;
use crate::exit::{self, Exit};
use crate::files;
use crate::render::{self, Format, FormatOption};
use crate::source::{AuthorOptions, SourceOptions, duration};
use crate::watch::outlet::{Outlet, Output};
use crate::watch::{Event, Handle, WatchOptions, Watcher, metrics, sampler};

/// How long the last events may take to be read when the watcher ends.
const LAST_EVENTS: Duration = Duration::from_secs(2);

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
    #[arg(
        long,
        env = "UNROUTED_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9419"
    )]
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
        let listener = TcpListener::bind(&self.listen)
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
        let (watcher, handle) = Watcher::new(self.watch.settings(
            &source,
            self.criteria.resolve(&source)?,
            Some(history),
        )?)?;
        render::remark(
            "serving",
            format_args!("http://{}/metrics", listener.local_addr()?),
        );
        let stdout = Outlet::start(print_event);
        let announce = |event: &Event| stdout.send(json!(event).to_string());
        let ending = async {
            let Some(duration) = self.sample else {
                exit::interruption().await;
                return Ok(());
            };
            sampler::keep_sampling(handle.clone(), &source, self.author, duration, announce).await
        };
        let ended = tokio::select! {
            never = watcher.run(announce) => match never {},
            served = serve_metrics(listener, handle.clone()) => served,
            ended = ending => ended,
        };
        stdout.flush(LAST_EVENTS);
        ended.map(|()| Exit::Well)
    }
}

/// Serves from a thread of its own, because a locked history or a slow disk blocks the watcher's.
async fn serve_metrics(listener: TcpListener, handle: Handle) -> Result<()> {
    let listener = listener.into_std()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let serve =
        async { axum::serve(TcpListener::from_std(listener)?, metrics::routes(handle)).await };
    let (tell, told) = oneshot::channel();
    std::thread::spawn(move || tell.send(runtime.block_on(serve)));
    Ok(told.await??)
}

fn print_event(output: Output) {
    let line = match output {
        Output::Line(line) => line,
        Output::Skipped(lines) => {
            let events = count(lines as usize, "event");
            json!(Event::new(
                "note",
                format!("stdout was not read in time, so it lacks {events} here")
            ))
            .to_string()
        }
    };
    // A reader that has gone must not end the metrics.
    drop(render::print_as(Format::Json, |out| {
        writeln!(out, "{line}")
    }));
}
