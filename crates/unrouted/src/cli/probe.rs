use anyhow::Result;
use clap::builder::BoolishValueParser;
use unrouted_broker::gate::{Action, Delivery, Gate, ProbeOptions};
use unrouted_core::Name;
use unrouted_core::phrase::list;

use super::verdict::VerdictOptions;
use crate::checking::CriteriaOptions;
use crate::exit::{self, Exit};
use crate::render::verdict::of_cluster;
use crate::render::{self, progress::Bar};
use crate::source::{AuthorOptions, SourceOptions};

/// Find dead bindings from outside, on a broker that gives no shell and no cookie
///
/// For each binding, or each contract of --expect, it sends a key in a transaction that is rolled back, and reads from
/// the firehose where the broker routed it. No queue gets anything. It works in one vhost, on the node that --api and
/// --amqp lead to, and needs the `administrator` tag to switch tracing on for that long.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted probe --api https://admin@broker.example.com --vhost shop --reason 'after the upgrade'"
)]
pub(super) struct Probe {
    /// Really publish the messages, marked with the type unrouted.probe. Consumers get them
    #[arg(long, env = "UNROUTED_DELIVER", value_parser = BoolishValueParser::new())]
    deliver: bool,
    /// Only the bindings or contracts of this exchange
    #[arg(long, env = "UNROUTED_EXCHANGE", value_name = "NAME")]
    exchange: Option<String>,
    /// Only put tracing back, after a probe or a sample that was killed. The next probe does that too
    #[arg(long, env = "UNROUTED_RESTORE", conflicts_with = "deliver", value_parser = BoolishValueParser::new())]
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

impl Probe {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut source = self.source.resolve()?;
        let mut gate = source.gate(self.author)?;
        if self.restore {
            return restore(&mut gate, source.vhost.as_ref()).await;
        }
        let vhost = source.vhost_to_write(&gate, Action::Probe).await;
        source.vhost = Some(vhost.clone());
        let (criteria, verdict) = (self.criteria.resolve(&source)?, self.verdict.resolve()?);
        let mut options = ProbeOptions::default();
        (options.expected, options.ignore, options.exchange) = (
            criteria.expected,
            criteria.ignore,
            self.exchange.map(Name::from),
        );
        options.delivery = if self.deliver {
            Delivery::Real
        } else {
            Delivery::RolledBack
        };
        let bar = Bar::new();
        let report = gate
            .probe(
                &vhost,
                &options,
                exit::interruption_or_hangup(),
                &|progress| bar.show(progress),
            )
            .await?;
        drop(bar);
        verdict.deliver(report)
    }
}

async fn restore(gate: &mut Gate, only: Option<&Name>) -> Result<Exit> {
    let restored = gate.restore_tracing(only).await?;
    let mut deleted = gate.unrestored_tracing()?;
    deleted.retain(|vhost| only.is_none_or(|only| only == vhost));
    let cluster = of_cluster(gate.cluster_name().as_ref());
    if !restored.is_empty() {
        render::remark(
            "done",
            format_args!("tracing is as it was in vhost {}.{cluster}", list(restored)),
        );
    } else if deleted.is_empty() {
        render::remark(
            "done",
            format_args!(
                "the broker and this journal show no probe or sample that was cut off.{cluster}"
            ),
        );
    }
    for vhost in deleted {
        let note = format!(
            "vhost {vhost} was deleted while it was traced. Until the node restarts, it will trace a new vhost of that name. Run this again with --dist or --ctl, or when the vhost exists"
        );
        render::remark("note", note);
    }
    Ok(Exit::Well)
}
