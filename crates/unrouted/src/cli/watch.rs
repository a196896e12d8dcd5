//! `unrouted watch`: runs the watcher, prints its events and serves its metrics.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Notify, oneshot, watch};
use unrouted_broker::history::History;
use unrouted_core::phrase::{agree, count};

use crate::checking::CriteriaOptions;
use crate::exit::Exit;
use crate::render::{self, FormatOption, OutputFormat};
use crate::signals;
use crate::source::{AuthorOptions, SourceOptions, duration};
use crate::watch::background_writer::{BackgroundWriter, Queued};
use crate::watch::repairs::RepairOptions;
use crate::watch::{
    Event, EventKind, SideEvents, WatchHandle, WatchOptions, Watcher, metrics, sampler,
};
use crate::{clock, error_advice, files};

/// How long the command waits at its end for the reader of stdout to take the last events.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// Check continuously, count lost messages by exchange, and serve both to Prometheus
///
/// It prints one line of JSON for each event, such as a finding that appears or clears. Without
/// --sample and --repair it publishes nothing and changes nothing. Only if it has no node access,
/// it may declare one temporary queue, to hear from the event exchange who changes what.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted watch --dist rabbit@rabbitmq-0 --listen 0.0.0.0:9419 --expect routes.toml
  unrouted watch --dist rabbit@rabbitmq-0 --repair --reason 'dead bindings after restarts'")]
pub(super) struct Watch {
    /// The address at which Prometheus gets /metrics. It also serves /healthz (the process runs),
    /// /readyz (the broker can be checked) and /health (the check is complete and found no error)
    #[arg(
        long,
        env = "UNROUTED_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:9419"
    )]
    listen: String,
    /// When messages are lost, switch tracing on for this long to see their routing keys. This
    /// happens at most every ten minutes
    #[arg(long, env = "UNROUTED_SAMPLE", value_name = "DURATION", value_parser = duration)]
    sample: Option<Duration>,
    #[command(flatten)]
    repair: RepairOptions,
    #[command(flatten)]
    watch: WatchOptions,
    #[command(flatten)]
    criteria: CriteriaOptions,
    #[command(flatten)]
    author: AuthorOptions,
    // Accepted, as by every command, but events are always JSON.
    #[command(flatten)]
    _format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Watch {
    /// Runs the watcher, the metrics server, and the sampler and the repairer if they are asked
    /// for, until an interruption or until the server or the sampler fails.
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let has_api = source.broker("watching")?.api.is_some();
        ensure!(
            self.sample.is_none() || has_api,
            "--sample needs the management API to switch tracing on. Add --api"
        );
        let listener = TcpListener::bind(&self.listen)
            .await
            .map_err(|error| error_advice::cannot_listen(&self.listen, &error))?;
        let path = self.watch.history.path(&source)?;
        let Some(history) = History::open_to_write(&path)? else {
            bail!(
                "another `watch` or `serve` writes the history {}. Stop it, or give this watcher \
                 its own file with --history",
                files::display_name(&path)
            );
        };
        let criteria = self.criteria.resolve(&source)?;
        let repair_settings = self
            .repair
            .settings(&source, &criteria, self.author.clone())?;
        let settings = self.watch.settings(&source, criteria, Some(history))?;
        let (mut watcher, handle) = Watcher::new(settings)?;
        if source.broker("watching")?.node.is_none() {
            let gate = source.gate(self.author.clone());
            watcher.listen_through(gate.map_err(|error| format!("{error:#}")));
        }
        let repairer = repair_settings.map(|settings| watcher.repairer(settings));
        let address = listener.local_addr()?;
        render::remark("serving", format_args!("http://{address}/metrics"));

        let stdout = BackgroundWriter::start(print_event);
        let announce = |event: &Event| stdout.send(json!(event).to_string());
        let side_events = SideEvents::start(path);
        let announce_and_record = |event: &Event| {
            announce(event);
            side_events.record(event);
        };
        // This ends at an interruption. With `--sample`, `keep_sampling` listens for the signal
        // itself, because it must restore tracing before the command ends.
        let until_interrupted = async {
            let Some(duration) = self.sample else {
                signals::interruption().await;
                return Ok(());
            };
            sampler::keep_sampling(
                handle.clone(),
                &source,
                self.author,
                duration,
                announce_and_record,
            )
            .await
        };
        // The watcher is asked to stop, and not dropped, so that it announces all that it records.
        // It stops after the repairer, which finishes a repair that has begun.
        let (stop, is_stopped) = watch::channel(false);
        let stop_watcher = Notify::new();
        let repair_then_stop = async {
            if let Some(repairer) = repairer {
                repairer.run(announce_and_record, is_stopped.clone()).await;
            }
            let _ = is_stopped.clone().wait_for(|is_stopped| *is_stopped).await;
            stop_watcher.notify_one();
        };
        let serve_then_stop = async {
            let result = tokio::select! {
                result = serve_metrics(listener, handle.clone()) => result,
                result = until_interrupted => result,
            };
            stop.send_replace(true);
            result
        };
        let watching = watcher.run(announce, stop_watcher.notified());
        let (result, (), ()) = tokio::join!(serve_then_stop, repair_then_stop, watching);
        stdout.flush(FLUSH_TIMEOUT);
        result?;
        Ok(Exit::Success)
    }
}

/// Serves from a separate thread. This thread decodes the broker's replies and writes the journal
/// of samples, and neither may delay an answer.
async fn serve_metrics(listener: TcpListener, handle: WatchHandle) -> Result<()> {
    let listener = listener.into_std()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let server = async {
        let listener = TcpListener::from_std(listener)?;
        axum::serve(listener, metrics::routes(handle)).await
    };
    let (send_result, result) = oneshot::channel();
    std::thread::spawn(move || send_result.send(runtime.block_on(server)));
    Ok(result.await??)
}

fn print_event(queued: Queued) {
    let line = match queued {
        Queued::Line(line) => line,
        Queued::Skipped(skipped) => {
            let message = format!(
                "{} {} missing here, because stdout was not read in time. To get every event, \
                 send stdout to a file",
                count(skipped as usize, "event"),
                agree(skipped as usize, "is", "are")
            );
            json!(Event::new(clock::now(), EventKind::Note, message)).to_string()
        }
    };
    // If stdout is closed, the watcher must still serve its metrics.
    let _ = render::print_as(OutputFormat::Json, |out| writeln!(out, "{line}"));
}
