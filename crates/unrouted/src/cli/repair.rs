//! `unrouted repair`: prints the plan of a repair, or carries it out.
//!
//! A `Repaired` is the report of either. With `--expect` it includes a `Restored`, which is about
//! declaring the expected objects that are missing.

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use unrouted_broker::gate::{Gate, Repaired, Restored};
use unrouted_core::plan::{Filter, Restore};
use unrouted_core::{Expected, Gap, Name, Snapshot};

use crate::checking::{self, ExpectOptions};
use crate::exit::Exit;
use crate::render::progress::ProgressDisplay;
use crate::render::{self, FormatOption, WithClusterName};
use crate::signals;
use crate::source::{AuthorOptions, OtherNodes, Source, SourceOptions};

const EXAMPLES: &str = "\
Examples:
  unrouted repair --ctl rabbitmqctl
  unrouted repair --ctl rabbitmqctl --apply --reason 'dead bindings after a restart'
  unrouted repair --api https://admin@mq-1.example.com --other-node https://mq-2.example.com";

/// Fix dead, stale and fragile bindings without losing a message
///
/// A dead binding is listed but does not route. A stale one routes but is no longer listed. A
/// fragile one works now, but a restart or the removal of a similar binding can break it.
///
/// Without --apply, this only prints the plan. With --apply, a temporary exchange (the bridge)
/// carries the messages while the bindings are made again. It is safe to stop at any point: the
/// next run finishes the repair.
///
/// Without --dist or --ctl, as on a hosted broker, it finds dead bindings as `probe` does, and
/// repairs them over AMQP. Even the plan then switches tracing on for a moment. If such a repair
/// fails, a binding can lose messages for some seconds.
///
/// With --expect, it first declares the expected objects that are missing. It deletes no object
/// that is not expected.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct RepairBindings {
    /// Make the changes. The plan is made again from a new read of the broker
    #[arg(long, env = "UNROUTED_APPLY", value_parser = BoolishValueParser::new())]
    apply: bool,
    /// Repair only the bindings of this exchange
    #[arg(
        long,
        env = "UNROUTED_EXCHANGE",
        value_name = "NAME",
        conflicts_with = "expect"
    )]
    exchange: Option<String>,
    /// Repair only the bindings to this queue. Other bindings that this could break are made again
    /// too
    #[arg(
        long,
        env = "UNROUTED_QUEUE",
        value_name = "NAME",
        conflicts_with = "expect"
    )]
    queue: Option<String>,
    #[command(flatten)]
    other_nodes: OtherNodes,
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
        let source = self.source.resolve()?;
        let mut request = RepairRequest {
            filter: Filter::default(),
            expected: None,
            declared_only: self.expect.declared_only || source.is_configured_as_declared_only(),
        };
        request.filter.exchange = self.exchange.map(Name::from);
        request.filter.queue = self.queue.map(Name::from);
        request.filter.ignore = source.configured_ignores();
        if !self.expect.expect.is_empty() {
            let expected = self.expect.load(&source)?;
            for note in expected.notes_on_passed_over() {
                render::remark("note", note);
            }
            request.expected = Some(expected);
        }

        let report;
        let cluster;
        let must_probe = source.lacks_node_access() && request.expected.is_none();
        ensure!(
            must_probe || !self.other_nodes.are_given(),
            "--other-node is for a repair that probes, and this one does not. Leave out \
             --other-node, or else --dist, --ctl, --from and --expect"
        );
        if must_probe {
            ensure!(
                source.is_named(),
                "a repair needs a broker. Name it with --dist or --ctl, or with --api if you have \
                 no node access"
            );
            let mut gate = source.gate(self.author)?;
            self.other_nodes.add_to(&mut gate, &source)?;
            let bar = ProgressDisplay::new();
            let show = |progress| bar.show(progress);
            let stop = signals::interruption_or_hangup();
            let vhost = source.vhost.as_ref();
            let repairing = gate.repair_by_probing(vhost, &request.filter, self.apply, stop, &show);
            report = repairing.await?;
            cluster = gate.cluster_name();
        } else if self.apply {
            let mut gate = source.gate(self.author)?;
            report = request.apply(&mut gate, &source).await?;
            cluster = gate.cluster_name();
        } else {
            let snapshot = source.snapshot().await?;
            report = request.plan(&snapshot)?;
            cluster = snapshot.cluster;
        }

        let json = WithClusterName {
            result: &report,
            cluster: cluster.as_ref(),
        };
        self.format.print(&json, |out| {
            render::repair::write(out, &report, &request.filter, cluster.as_ref())
        })?;
        Ok(Exit::of(report.has_faults(), report.verified))
    }
}

/// What the options ask to repair.
struct RepairRequest {
    filter: Filter,
    /// The objects to declare if they are missing.
    expected: Option<Expected>,
    /// Whether the operator accepts that the routing tables are not read.
    declared_only: bool,
}

impl RepairRequest {
    /// Without `--expect`, a plan needs the routing tables. With it, the missing objects are
    /// planned in any case, and the bindings only if there are tables.
    fn plan(&self, snapshot: &Snapshot) -> Result<Repaired> {
        let has_routing_tables = !snapshot.nodes.is_empty();
        let Some(expected) = &self.expected else {
            ensure!(
                has_routing_tables,
                "a repair cannot be planned, because this source has no routing tables. Use \
                 --dist or --ctl, or a snapshot that was taken with one of them"
            );
            return Ok(Repaired::planned(snapshot, &self.filter)?);
        };

        let report = if has_routing_tables {
            Repaired::planned(snapshot, &self.filter)?
        } else {
            let gaps = self.with_gap_for_routing_tables(snapshot.gaps.clone());
            let applied = false;
            Repaired::unexamined(applied, gaps)
        };
        Ok(report.with(Restored::planned(Restore::plan(snapshot, expected))))
    }

    async fn apply(&self, gate: &mut Gate, source: &Source) -> Result<Repaired> {
        let vhost = source.vhost.as_ref();
        let bar = ProgressDisplay::new();
        let show = |progress| bar.show(progress);
        let Some(expected) = &self.expected else {
            return Ok(gate.repair(vhost, &self.filter, &show).await?);
        };

        // Declaring comes first, so that the repair also checks whether the new bindings route.
        let restored = gate.restore(vhost, expected, &show).await?;
        let report = if source.lacks_node_access() {
            let applied = true;
            Repaired::unexamined(applied, self.with_gap_for_routing_tables(Vec::new()))
        } else {
            gate.repair(vhost, &self.filter, &show).await?
        };
        Ok(report.with(restored))
    }

    /// Adds the gap for unread routing tables, unless `--declared-only` accepts that limit.
    fn with_gap_for_routing_tables(&self, mut gaps: Vec<Gap>) -> Vec<Gap> {
        if !self.declared_only {
            gaps.push(checking::unread_tables());
        }
        gaps
    }
}
