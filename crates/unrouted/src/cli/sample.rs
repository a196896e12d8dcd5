use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use unrouted_broker::gate::{Action, Bounds};
use unrouted_core::Name;
use unrouted_core::phrase::count;

use crate::exit::{self, Exit};
use crate::render::verdict::of_cluster;
use crate::render::{BAD, DOUBTFUL, FormatOption, GOOD, InCluster, paint};
use crate::source::{AuthorOptions, SourceOptions, duration};
use crate::watch::sampler;

/// Name the routing keys that are being dropped, who sends them, and why they miss
///
/// Listens to the firehose of the node that --api and --amqp lead to, and needs the `administrator` tag to switch
/// tracing on for that long. No body is kept.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted sample --vhost shop --exchange orders --duration 30s")]
pub(super) struct Sample {
    /// Only publishes to this exchange; repeatable
    #[arg(long, env = "UNROUTED_EXCHANGE", value_name = "NAME")]
    exchange: Vec<String>,
    /// Stop after this long
    #[arg(long, env = "UNROUTED_DURATION", default_value = "10s", value_parser = duration)]
    duration: Duration,
    /// Stop after this many messages, routed or not
    #[arg(long, env = "UNROUTED_MESSAGES", value_name = "COUNT", default_value_t = sampler::MOST_MESSAGES)]
    messages: u64,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Sample {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let mut gate = source.gate(self.author)?;
        let (vhost, exchanges) = (
            source.vhost_to_write(&gate, Action::Sample).await,
            self.exchange
                .into_iter()
                .map(Name::from)
                .collect::<Vec<_>>(),
        );
        let bounds = Bounds {
            duration: self.duration,
            messages: self.messages,
        };
        let sampled = gate
            .sample(
                &vhost,
                &Vec::from_iter(&exchanges),
                bounds,
                exit::interruption_or_hangup(),
            )
            .await?;
        let snapshot = if sampled.strays.is_empty() {
            Default::default()
        } else {
            source.every_vhost().await?
        };
        let strays = sampler::explain(&sampled, &snapshot, &vhost);
        let result = json!({"node": sampled.node, "seen": sampled.seen, "unroutable": sampled.unroutable, "strays": strays, "replies": sampled.replies, "undecided": sampled.undecided});
        let cluster = gate.cluster_name();
        self.format.print(&InCluster { result: &result, cluster: cluster.as_ref() }, |out| {
            let (seen, node) = (count(sampled.seen as usize, "message"), sampled.node.bare());
            let verdict = match (sampled.seen, sampled.unroutable) {
                (0, _) => format!(
                    "{} no message was seen on {node}. Publishers may use other nodes, or --amqp may lead to one.",
                    paint(DOUBTFUL, "UNKNOWN:")
                ),
                (_, 0) if sampled.undecided > 0 => {
                    format!("{} of {seen} through {node}, some may have reached no queue.", paint(DOUBTFUL, "UNKNOWN:"))
                }
                (_, 0) => {
                    format!("{} of {seen} through {node}, none was seen to miss every queue.", paint(GOOD, "OK:"))
                }
                (_, lost) => {
                    format!("{} of {seen} through {node}, {lost} reached no queue.", paint(BAD, "UNROUTABLE:"))
                }
            };
            writeln!(out, "{verdict}{}", of_cluster(cluster.as_ref()))?;
            if sampled.undecided > 0 {
                let messages = count(sampled.undecided as usize, "message");
                writeln!(out, "Not decided: {messages} for a queue that did not exist during the whole sample.")?;
            }
            if sampled.replies > 0 {
                let replies = count(sampled.replies as usize, "message");
                writeln!(out, "Not examined: {replies} to a direct reply-to address, whose arrival no node shows.")?;
            }
            for stray in &strays {
                writeln!(out, "\n{}", stray.headline())?;
                stray.hints.first().map_or(Ok(()), |hint| writeln!(out, "  {}", hint.message))?;
            }
            Ok(())
        })?;
        Ok(Exit::of(
            sampled.unroutable > 0,
            sampled.seen > 0 && sampled.undecided == 0,
        ))
    }
}
