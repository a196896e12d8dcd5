use anyhow::{Result, ensure};
use unrouted_broker::gate::Repaired;
use unrouted_core::Name;
use unrouted_core::plan::Filter;

use crate::exit::Exit;
use crate::render::progress::Bar;
use crate::render::{self, FormatOption};
use crate::source::{AuthorOptions, SourceOptions};

/// Mend dead, stale and fragile bindings without losing a message
///
/// Prints the plan. With --apply, a temporary exchange carries the messages while the bindings are made anew. It is
/// safe to stop at any point: the next run finishes the job.
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted repair --ctl rabbitmqctl
  unrouted repair --ctl rabbitmqctl --apply --reason 'dead bindings after the restart of rabbitmq-0'")]
pub(super) struct RepairBindings {
    /// Carry the plan out, as it stands at that moment
    #[arg(long, env = "UNROUTED_APPLY", value_parser = clap::builder::BoolishValueParser::new())]
    apply: bool,
    /// Only the bindings of this exchange
    #[arg(long, env = "UNROUTED_EXCHANGE", value_name = "NAME")]
    exchange: Option<String>,
    /// Only the bindings to this queue, and the neighbours that have to go with them
    #[arg(long, env = "UNROUTED_QUEUE", value_name = "NAME")]
    queue: Option<String>,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl RepairBindings {
    pub(super) async fn run(self) -> Result<Exit> {
        let (source, mut filter) = (self.source.resolve()?, Filter::default());
        (filter.exchange, filter.queue) = (self.exchange.map(Name::from), self.queue.map(Name::from));
        filter.ignore.clone_from(&source.config.ignore);
        let report = if self.apply {
            let (mut gate, bar) = (source.gate(self.author)?, Bar::new());
            gate.repair(source.vhost.as_ref(), &filter, &|progress| bar.show(progress)).await?
        } else {
            ensure!(
                !source.lacks_node_access(),
                "a repair needs node access, because the API lists a dead binding like any other: give --dist or --ctl"
            );
            let snapshot = source.snapshot().await?;
            ensure!(
                !snapshot.nodes.is_empty(),
                "this source holds no routing tables, so it cannot show what to repair"
            );
            Repaired::planned(&snapshot, &filter)?
        };
        let is_narrowed = filter.exchange.is_some() || filter.queue.is_some();
        self.format.print(&report, |out| render::repair::write(out, &report, is_narrowed))?;
        let faults_remain =
            !report.refused.is_empty() || !report.remaining.is_empty() || (!report.applied && !report.jobs.is_empty());
        Ok(match (faults_remain, report.verified) {
            (true, _) => Exit::Fault,
            (false, true) => Exit::Well,
            (false, false) => Exit::Incomplete,
        })
    }
}
