use anyhow::{Result, ensure};
use unrouted_broker::gate::{Repaired, Restored};
use unrouted_core::plan::{Filter, Restore};
use unrouted_core::{Gap, Name};

use crate::checking::{self, ExpectOptions};
use crate::exit::Exit;
use crate::render::progress::Bar;
use crate::render::{self, FormatOption, InCluster};
use crate::source::{AuthorOptions, SourceOptions};

/// Mend dead, stale and fragile bindings without losing a message
///
/// Prints the plan. With --apply, a temporary exchange carries the messages while the bindings are made anew. It is
/// safe to stop at any point: the next run finishes the job. With --expect, it first declares what is missing, and
/// deletes nothing.
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted repair --ctl rabbitmqctl
  unrouted repair --ctl rabbitmqctl --apply --reason 'dead bindings after the restart of rabbitmq-0'")]
pub(super) struct RepairBindings {
    /// Carry the plan out, as it stands at that moment
    #[arg(long, env = "UNROUTED_APPLY", value_parser = clap::builder::BoolishValueParser::new())]
    apply: bool,
    /// Only the bindings of this exchange
    #[arg(
        long,
        env = "UNROUTED_EXCHANGE",
        value_name = "NAME",
        conflicts_with = "expect"
    )]
    exchange: Option<String>,
    /// Only the bindings to this queue, and the neighbours that have to go with them
    #[arg(
        long,
        env = "UNROUTED_QUEUE",
        value_name = "NAME",
        conflicts_with = "expect"
    )]
    queue: Option<String>,
    #[command(flatten)]
    expect: ExpectOptions,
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
        (filter.exchange, filter.queue) =
            (self.exchange.map(Name::from), self.queue.map(Name::from));
        filter.ignore.clone_from(&source.config.ignore);
        let expected = (!self.expect.expect.is_empty())
            .then(|| self.expect.load(&source))
            .transpose()?;
        ensure!(
            expected.is_some() || self.apply || !source.lacks_node_access(),
            "a repair needs node access, because the API lists a dead binding like any other: give --dist or --ctl"
        );
        let unexamined = |gaps: Vec<Gap>| {
            let tables = (!self.expect.declared_only).then(checking::unread_tables);
            Repaired::unexamined(self.apply, gaps.into_iter().chain(tables).collect())
        };
        let cluster;
        let (report, restored) = if self.apply {
            let (mut gate, bar, vhost) =
                (source.gate(self.author)?, Bar::new(), source.vhost.as_ref());
            let show = |progress| bar.show(progress);
            // Declared first, so that the audit also sees whether the new bindings route.
            let restored = match &expected {
                Some(expected) => Some(gate.restore(vhost, expected, &show).await?),
                None => None,
            };
            let report = if restored.is_some() && source.lacks_node_access() {
                unexamined(Vec::new())
            } else {
                gate.repair(vhost, &filter, &show).await?
            };
            cluster = gate.cluster_name();
            (report, restored)
        } else {
            let snapshot = source.snapshot().await?;
            cluster = snapshot.cluster.clone();
            let restored =
                expected.map(|expected| Restored::planned(Restore::plan(&snapshot, &expected)));
            if snapshot.nodes.is_empty() {
                ensure!(
                    restored.is_some(),
                    "this source holds no routing tables, so it cannot show what to repair"
                );
                (unexamined(snapshot.gaps), restored)
            } else {
                (Repaired::planned(&snapshot, &filter)?, restored)
            }
        };
        let report = restored.into_iter().fold(report, Repaired::with);
        let is_narrowed = filter.exchange.is_some() || filter.queue.is_some();
        let json = InCluster {
            result: &report,
            cluster: cluster.as_ref(),
        };
        self.format.print(&json, |out| {
            render::repair::write(out, &report, is_narrowed, cluster.as_ref())
        })?;
        Ok(Exit::of(report.has_faults(), report.verified))
    }
}
