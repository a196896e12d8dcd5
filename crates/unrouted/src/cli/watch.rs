//! `unrouted watch`: runs a watcher for each broker, prints their events and serves their metrics.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Notify, oneshot, watch};
use unrouted_broker::history::History;
use unrouted_core::phrase::{agree, count};

use crate::checking::CriteriaOptions;
use crate::exit::Exit;
use crate::render::{self, FormatOption, OutputFormat};
use crate::signals;
use crate::source::{
    AllConnections, AuthorOptions, NamedSource, Reading, Source, SourceOptions, duration,
};
use crate::watch::background_writer::{BackgroundWriter, Queued};
use crate::watch::endpoints::{self, ServedWatcher};
use crate::watch::repairs::RepairOptions;
use crate::watch::{Event, EventKind, SideEvents, WatchOptions, Watcher, sampler};
use crate::{clock, error_advice, files, fleet};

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
  unrouted watch --dist rabbit@rabbitmq-0 --repair --reason 'dead bindings after restarts'
  unrouted watch --all-connections")]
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
    #[command(flatten)]
    options: WatcherOptions,
    // Accepted, as by every command, but events are always JSON.
    #[command(flatten)]
    _format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    all_connections: AllConnections,
}

// What each watcher does.
#[derive(clap::Args)]
struct WatcherOptions {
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
}

/// What the command is doing. Every watcher's thread follows this.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// No watcher runs until all are set up, so a mistake in one connection starts no repair.
    SettingUp,
    Watching,
    Stopping,
}

/// What the thread of one watcher shares with the others.
struct Shared {
    options: WatcherOptions,
    stdout: BackgroundWriter,
    phase: watch::Sender<Phase>,
}

impl Watch {
    /// Runs each watcher on a thread of its own, and serves their metrics from this one. So neither
    /// the decoding of a broker's replies nor another broker can delay an answer.
    pub(super) async fn run(self) -> Result<Exit> {
        let sources = match self.all_connections.is_chosen() {
            true => self.all_sources()?,
            false => vec![self.source.resolve()?],
        };
        let listener = TcpListener::bind(&self.listen)
            .await
            .map_err(|error| error_advice::cannot_listen(&self.listen, &error))?;
        let shared = Arc::new(Shared {
            options: self.options,
            stdout: BackgroundWriter::start(print_event),
            phase: watch::Sender::new(Phase::SettingUp),
        });

        let mut set_ups = Vec::new();
        let mut threads = Vec::new();
        for source in sources {
            let (is_set_up, set_up) = oneshot::channel();
            let shared = Arc::clone(&shared);
            set_ups.push(set_up);
            threads.push(fleet::spawn(async move || {
                // Also a panic stops the others, so that no cluster goes unwatched in silence.
                let _stop_all = StopOnDrop(&shared.phase);
                let result = shared.watch(&source, is_set_up).await;
                match source.label() {
                    Some(name) => result.with_context(|| format!("connection {name:?}")),
                    None => result,
                }
            })?);
        }
        let served = shared.serve(listener, set_ups).await;
        shared.phase.send_replace(Phase::Stopping);
        let results: Vec<Result<()>> = threads.into_iter().map(fleet::join).collect();
        shared.stdout.flush(FLUSH_TIMEOUT);
        results
            .into_iter()
            .chain([served])
            .collect::<Result<()>>()?;
        Ok(Exit::Success)
    }

    fn all_sources(&self) -> Result<Vec<Source>> {
        self.options.watch.history.require_none_for_several()?;
        let named = self
            .all_connections
            .resolve(&self.source, Reading::Everything)?;
        let open = |it: NamedSource| {
            it.source
                .with_context(|| format!("connection {:?}", it.name))
        };
        named.into_iter().map(open).collect()
    }
}

struct StopOnDrop<'p>(&'p watch::Sender<Phase>);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.send_replace(Phase::Stopping);
    }
}

impl Shared {
    /// Returns the phase that has made `is_reached` true.
    async fn wait_for(&self, is_reached: impl Fn(Phase) -> bool) -> Phase {
        let mut phases = self.phase.subscribe();
        let reached = phases.wait_for(|phase| is_reached(*phase)).await;
        reached.map_or(Phase::Stopping, |phase| *phase)
    }

    /// Starts the watchers when all are set up, and serves until one of them has ended.
    async fn serve(
        &self,
        listener: TcpListener,
        set_ups: Vec<oneshot::Receiver<ServedWatcher>>,
    ) -> Result<()> {
        let mut watchers = Vec::new();
        for set_up in set_ups {
            // The thread of a watcher that could not be set up has the error.
            let Ok(watcher) = set_up.await else {
                return Ok(());
            };
            watchers.push(watcher);
        }
        self.phase.send_replace(Phase::Watching);
        let address = listener.local_addr()?;
        render::remark("serving", format_args!("http://{address}/metrics"));
        tokio::select! {
            result = axum::serve(listener, endpoints::routes(watchers)) => Ok(result?),
            _ = self.wait_for(|phase| phase == Phase::Stopping) => Ok(()),
        }
    }

    /// Runs one watcher, and its sampler and its repairer if they are asked for, until an
    /// interruption or until a part of the command fails.
    async fn watch(
        &self,
        source: &Source,
        is_set_up: oneshot::Sender<ServedWatcher>,
    ) -> Result<()> {
        let options = &self.options;
        let has_api = source.broker("watching")?.api.is_some();
        ensure!(
            options.sample.is_none() || has_api,
            "--sample needs the management API to switch tracing on. Add --api"
        );
        let path = options.watch.history.path(source)?;
        let Some(history) = History::open_to_write(&path)? else {
            bail!(
                "another `watch` or `serve` writes the history {}. Stop it, or give this watcher \
                 its own file with --history",
                files::display_name(&path)
            );
        };
        let criteria = options.criteria.resolve(source)?;
        let author = &options.author;
        let repair_settings = options.repair.settings(source, &criteria, author.clone())?;
        let settings = options.watch.settings(source, criteria, Some(history))?;
        let (mut watcher, handle) = Watcher::new(settings)?;
        if source.broker("watching")?.node.is_none() {
            let gate = source.gate(author.clone());
            watcher.listen_through(gate.map_err(|error| format!("{error:#}")));
        }
        let repairer = repair_settings.map(|settings| watcher.repairer(settings));
        let _ = is_set_up.send(ServedWatcher::new(source.label(), handle.clone()));
        if self.wait_for(|phase| phase != Phase::SettingUp).await == Phase::Stopping {
            return Ok(());
        }

        let announce = |event: &Event| {
            let line = match source.label() {
                Some(name) => json!(event.of_connection(name)),
                None => json!(event),
            };
            self.stdout.send(line.to_string());
        };
        let side_events = SideEvents::start(path);
        let announce_and_record = |event: &Event| {
            announce(event);
            side_events.record(event);
        };
        let is_stopping = || self.wait_for(|phase| phase == Phase::Stopping);
        // With `--sample`, only `keep_sampling` may decide when to end, because it must restore
        // tracing first.
        let until_stopped = async {
            let stop = async {
                tokio::select! {
                    () = signals::interruption() => {}
                    _ = is_stopping() => {}
                }
            };
            let Some(duration) = options.sample else {
                stop.await;
                return Ok(());
            };
            let author = author.clone();
            sampler::keep_sampling(handle, source, author, duration, announce_and_record, stop)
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
        let wait_then_stop = async {
            let result = until_stopped.await;
            stop.send_replace(true);
            result
        };
        let watching = watcher.run(announce, stop_watcher.notified());
        let (result, (), ()) = tokio::join!(wait_then_stop, repair_then_stop, watching);
        result
    }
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
