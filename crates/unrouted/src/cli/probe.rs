//! `unrouted probe`: finds dead bindings without node access.

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use unrouted_broker::gate::{Action, Delivery, Gate, ProbeOptions};
use unrouted_core::Name;
use unrouted_core::phrase::named;

use super::verdict::VerdictOptions;
use crate::checking::CriteriaOptions;
use crate::exit::Exit;
use crate::render::verdict::cluster_sentence;
use crate::render::{self, progress::ProgressDisplay};
use crate::signals;
use crate::source::{AuthorOptions, OtherNodes, SourceOptions};

const EXAMPLES: &str = "\
Examples:
  unrouted probe --api https://admin@broker.example.com --vhost shop --reason 'after the upgrade'
  unrouted probe --api https://admin@mq-1 --other-node https://mq-2 --all-vhosts";

/// Find dead bindings without node access, for example on a hosted broker
///
/// For each binding, or each contract of --expect, this sends a test message (a probe) in a
/// transaction, and rolls the transaction back. No queue gets the message. RabbitMQ's firehose
/// tracer shows where the broker routed it.
///
/// It tests the node that --api and --amqp lead to, and each --other-node. The account needs the
/// `administrator` tag, to switch tracing on while the command runs.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct ProbeCommand {
    /// Really publish the test messages, with the type unrouted.probe. Consumers will get them
    #[arg(long, env = "UNROUTED_DELIVER", value_parser = BoolishValueParser::new())]
    deliver: bool,
    /// Probe only the bindings or contracts of this exchange
    #[arg(long, env = "UNROUTED_EXCHANGE", value_name = "NAME")]
    exchange: Option<String>,
    /// Probe every vhost, and not only one
    #[arg(long, env = "UNROUTED_ALL_VHOSTS", value_parser = BoolishValueParser::new())]
    all_vhosts: bool,
    #[command(flatten)]
    other_nodes: OtherNodes,
    /// Send nothing, and only switch off the tracing that a killed probe or sample left on. The
    /// next probe does that too
    #[arg(
        long,
        env = "UNROUTED_RESTORE",
        conflicts_with = "deliver",
        value_parser = BoolishValueParser::new()
    )]
    restore: bool,
    #[command(flatten)]
    criteria: CriteriaOptions,
    #[command(flatten)]
    verdict: VerdictOptions,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    source: SourceOptions,
}

impl ProbeCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut source = self.source.resolve()?;
        let mut gate = source.gate(self.author)?;
        if self.restore {
            ensure!(
                !self.other_nodes.are_given(),
                "--restore works on one node. Run it once with each node's --api"
            );
            return restore_tracing(&mut gate, source.vhost.as_ref()).await;
        }

        self.other_nodes.add_to(&mut gate, &source)?;
        if self.all_vhosts {
            ensure!(
                source.vhost.is_none(),
                "--all-vhosts and --vhost (or UNROUTED_VHOST) contradict each other. Give one"
            );
        } else {
            // Expected objects and contracts that name no vhost belong to the one that is probed.
            source.vhost = Some(source.vhost_to_write(&gate, Action::Probe).await);
        }
        let criteria = self.criteria.resolve(&source)?;
        let reporter = self.verdict.resolve()?;

        let mut options = ProbeOptions::default();
        options.expected = criteria.expected;
        options.ignore = criteria.ignore;
        options.exchange = self.exchange.map(Name::from);
        options.delivery = if self.deliver {
            Delivery::Real
        } else {
            Delivery::RolledBack
        };

        let bar = ProgressDisplay::new();
        let show = |progress| bar.show(progress);
        let interruption = signals::interruption_or_hangup();
        let report = match &source.vhost {
            Some(vhost) => gate.probe(vhost, &options, interruption, &show).await?,
            None => gate.probe_all_vhosts(&options, interruption, &show).await?,
        };
        drop(bar);
        reporter.deliver(report)
    }
}

/// `--restore`, in the chosen vhost or else in all.
async fn restore_tracing(gate: &mut Gate, chosen_vhost: Option<&Name>) -> Result<Exit> {
    let restored_vhosts = gate.restore_tracing(chosen_vhost).await?;
    // After a successful restore, only the vhosts that have been deleted are still unrestored.
    let mut deleted_vhosts = gate.unrestored_tracing()?;
    deleted_vhosts.retain(|vhost| chosen_vhost.is_none_or(|chosen| chosen == vhost));

    let cluster = cluster_sentence(gate.cluster_name().as_ref());
    if !restored_vhosts.is_empty() {
        let vhosts = named("vhost", restored_vhosts);
        render::remark(
            "done",
            format!("tracing is back as it was in {vhosts}.{cluster}"),
        );
    } else if deleted_vhosts.is_empty() {
        let text = format!(
            "there is nothing to restore. The broker and this journal show no probe or sample \
             that was cut off.{cluster}"
        );
        render::remark("done", text);
    }
    for vhost in deleted_vhosts {
        let note = format!(
            "vhost {vhost} was deleted while tracing was on. If it is created again before the \
             node restarts, tracing will still be on. To turn tracing off, run this command again \
             with --dist or --ctl, or when the vhost exists again"
        );
        render::remark("note", note);
    }
    Ok(Exit::Success)
}
