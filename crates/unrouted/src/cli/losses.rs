//! `unrouted losses`: says where messages went missing, from the broker's counters or a history.

use anyhow::{Result, ensure};
use unrouted_core::losses::Losses;

use crate::checking::IgnoreOptions;
use crate::clock::{self, Moment};
use crate::exit::{self, Exit};
use crate::fleet;
use crate::render::fleet::Summary;
use crate::render::losses::{CoveredPeriod, LossTable};
use crate::render::{self, DocumentFormat};
use crate::source::{AllConnections, HistoryOption, Reading, Source, SourceKind, SourceOptions};
use crate::watch::past;

/// Show where messages went missing: one table by place and reason, largest first
///
/// It counts unroutable messages, and those that a queue took and then lost. Each row says which
/// setting is responsible, and what to do. It needs no watcher, publishes nothing and changes
/// nothing. Node access tells the most, but --api or --prometheus alone is enough.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted losses --ctl 'kubectl exec rabbitmq-0 -- rabbitmqctl'
  unrouted losses --prometheus http://rabbit-0:15692 --prometheus http://rabbit-1:15692
  unrouted losses --connection production --since 2h
  unrouted losses --all-connections
  unrouted losses --connection production --ignore 'queue-loses-messages:queue=cache.*'

Exit codes:
  0  No message was lost.
  1  The table has a row.
  2  The command could not run.
  3  No loss was found, but something could not be counted.")]
pub(super) struct ShowLosses {
    #[command(flatten)]
    question: Question,
    /// The format of the result
    #[arg(long, env = "UNROUTED_FORMAT", default_value = "text")]
    format: DocumentFormat,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    all_connections: AllConnections,
}

// What is asked of each broker.
#[derive(clap::Args)]
struct Question {
    /// Show what `watch` has recorded since this time, and do not contact the broker. Give a time
    /// such as 14:02 (local time), 2026-03-01T02:00:00Z, or 2h (two hours ago) [default: all that
    /// the broker's counters hold]
    #[arg(long, value_name = "WHEN", value_parser = Moment::parse)]
    since: Option<Moment>,
    #[command(flatten)]
    history: HistoryOption,
    #[command(flatten)]
    ignore: IgnoreOptions,
}

impl ShowLosses {
    pub(super) async fn run(self) -> Result<Exit> {
        let is_json = self.format == DocumentFormat::Json;
        exit::with_json_error(is_json, self.count_and_print().await)
    }

    async fn count_and_print(self) -> Result<Exit> {
        let question = self.question;
        let reading = match question.since {
            Some(_) => Reading::Nothing,
            None => Reading::Counters,
        };
        if !self.all_connections.is_chosen() {
            let (exit, table) = question.ask(self.source.resolve_for(reading)?).await?;
            table.print(self.format)?;
            return Ok(exit);
        }
        question.history.require_none_for_several()?;
        let sources = self.all_connections.resolve(&self.source, reading)?;
        let answers = fleet::ask_all(sources, async move |source| question.ask(source).await)?;
        render::fleet::print(&answers, self.format)?;
        Ok(fleet::exit(&answers))
    }
}

impl Question {
    async fn ask(&self, source: Source) -> Result<(Exit, LossTable)> {
        let mut table = match &self.since {
            Some(since) => read_history(&source, &self.history, since)?,
            None => {
                ensure!(
                    !(self.history.is_given() && source.uses_default_api()),
                    "a history is read only with --since. Add it, as in --since 2h, or name a \
                     broker to read its counters"
                );
                read_counters(&source).await?
            }
        };
        table.set_aside(&self.ignore.resolve(&source));
        Ok((Exit::of(!table.losses.is_empty(), table.complete), table))
    }
}

async fn read_counters(source: &Source) -> Result<LossTable> {
    let losses = match &source.kind {
        SourceKind::Files(_) => Losses::of_snapshot(&source.snapshot().await?),
        SourceKind::Live(broker) => {
            let bar = source.progress_display();
            let show_progress = |progress| bar.show(progress);
            broker.losses(source.vhost.as_ref(), &show_progress).await?
        }
    };
    let period = CoveredPeriod::Counters(losses.period);
    Ok(LossTable::new(losses, period, source.vhost.clone()))
}

fn read_history(source: &Source, history: &HistoryOption, since: &Moment) -> Result<LossTable> {
    ensure!(
        !matches!(&source.kind, SourceKind::Files(files) if !files.is_empty()),
        "--since reads a watcher's history, and not the files of --from or UNROUTED_FROM. Leave \
         out one of the two"
    );
    if let Some(interpretation) = &since.interpretation {
        render::remark("note", interpretation);
    }
    let now = clock::now();
    ensure!(
        since.time <= now,
        "--since is {}, which is in the future. Give an earlier time",
        clock::to_rfc3339(since.time)
    );
    let history = past::existing_history(&history.path(source)?)?;
    past::recorded_losses(&history, since.time, now, source.vhost.as_ref())
}
