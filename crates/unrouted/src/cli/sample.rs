//! `sample`: listens to a node for a short time, and names the messages that reach no queue.
//!
//! A *stray* is a group of sampled messages that reached no queue, and that share an exchange, a
//! key and a user. A *caught* key is one that only an alternate exchange routes.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use unrouted_broker::gate::{Action, Bounds, Sampled};
use unrouted_broker::history::History;
use unrouted_core::phrase::{count, with_commas};
use unrouted_core::{Name, Snapshot};

use crate::error_text::describe;
use crate::exit::Exit;
use crate::render::verdict::{Verdict, cluster_sentence};
use crate::render::{self, FormatOption, WithClusterName};
use crate::source::{AuthorOptions, HistoryOption, Source, SourceOptions, duration};
use crate::watch::sampler::{self, DroppedKey};
use crate::{clock, signals};

/// Show which routing keys reach no queue, who sends them, and why they do not match
///
/// This listens to the firehose (a copy of every publish) of the node that --api and --amqp lead
/// to. It switches tracing on for that time, so the account needs the `administrator` tag. Message
/// bodies are not kept. If the broker has a history, the dropped keys are added to it.
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted sample --vhost shop --exchange orders --duration 30s")]
pub(super) struct Sample {
    /// Look only at messages published to this exchange. Can be repeated
    #[arg(long, env = "UNROUTED_EXCHANGE", value_name = "NAME")]
    exchange: Vec<String>,
    /// Stop after this long
    #[arg(long, env = "UNROUTED_DURATION", default_value = "10s", value_parser = duration)]
    duration: Duration,
    /// Stop after this many messages, routed or not
    #[arg(
        long,
        env = "UNROUTED_MESSAGES",
        value_name = "COUNT",
        default_value_t = sampler::MAX_MESSAGES
    )]
    messages: u64,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    history: HistoryOption,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Sample {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let mut gate = source.gate(self.author)?;
        let vhost = source.vhost_to_write(&gate, Action::Sample).await;
        let names: Vec<Name> = self.exchange.into_iter().map(Name::from).collect();
        let exchanges: Vec<&Name> = names.iter().collect();
        let bounds = Bounds {
            duration: self.duration,
            messages: self.messages,
        };
        let stop = signals::interruption_or_hangup();
        let sampled = gate.sample(&vhost, &exchanges, bounds, stop).await?;

        let snapshot = read_topology(&source, &sampled).await?;
        let strays = sampler::explain(&sampled, &snapshot, &vhost);
        let caught = sampler::explain_caught(&sampled, &snapshot, &vhost);
        record(&self.history, &source, &strays, &vhost, &sampled.node);
        let result = json!({
            "node": sampled.node,
            "seen": sampled.seen,
            "unroutable": sampled.unroutable,
            "strays": strays,
            "caught": caught,
            "replies": sampled.replies,
            "undecided": sampled.undecided,
        });
        let cluster = gate.cluster_name();
        let json = WithClusterName {
            result: &result,
            cluster: cluster.as_ref(),
        };
        self.format.print(&json, |out| {
            writeln!(
                out,
                "{}{}",
                verdict(&sampled, &caught),
                cluster_sentence(cluster.as_ref())
            )?;
            write_uncertain_counts(out, &sampled)?;
            for stray in &strays {
                write_key(out, &stray.headline(), stray)?;
            }
            for key in &caught {
                let headline = key.describe("reached a queue only through an alternate exchange");
                write_key(out, &headline, key)?;
            }
            Ok(())
        })?;

        let has_fault = sampled.unroutable > 0;
        let is_complete = sampled.seen > 0 && sampled.undecided == 0;
        Ok(Exit::of(has_fault, is_complete))
    }
}

/// Adds the dropped keys to the broker's history, if it has one. A failure is only a note.
fn record(
    history: &HistoryOption,
    source: &Source,
    strays: &[DroppedKey<'_>],
    vhost: &Name,
    node: &Name,
) {
    let Some(path) = history.expected_path(source) else {
        return;
    };
    let as_event = |key| json!(sampler::dropped_key_event(key, vhost, node));
    let events: Vec<_> = strays.iter().map(as_event).collect();
    if !events.is_empty()
        && let Err(error) = History::append_events(&path, clock::now(), &events)
    {
        render::remark(
            "note",
            format_args!("the dropped keys are not recorded: {error}"),
        );
    }
}

/// Reads the topology, to explain the strays and to find the caught keys among the routed messages.
/// The snapshot is empty if there are neither strays nor routed messages. A failed read is an error
/// only if there are strays.
async fn read_topology(source: &Source, sampled: &Sampled) -> Result<Snapshot> {
    if sampled.strays.is_empty() && sampled.routed.is_empty() {
        return Ok(Snapshot::default());
    }
    match source.snapshot_of_all_vhosts().await {
        // Every message was routed, and that result does not depend on the topology.
        Err(error) if sampled.strays.is_empty() => {
            let why = describe(&error);
            let text = format!(
                "whether some messages reached a queue only through an \
                                alternate exchange, because the bindings could not be read. \
                                Fix this error, and sample again: {why}"
            );
            render::remark("not examined", text);
            Ok(Snapshot::default())
        }
        result => result,
    }
}

fn write_key(out: &mut dyn Write, headline: &str, key: &DroppedKey<'_>) -> io::Result<()> {
    writeln!(out, "\n{headline}")?;
    match key.hints.first() {
        Some(hint) => writeln!(out, "  {}", hint.message),
        None => Ok(()),
    }
}

/// The first case that applies, from an empty sample through a certain loss to a mere doubt.
fn verdict(sampled: &Sampled, caught: &[DroppedKey<'_>]) -> Verdict {
    let node = sampled.node.bare();
    let seen = messages(sampled.seen);
    if sampled.seen == 0 {
        let text = format!(
            "no message was seen on {node}. Perhaps none was published to that node during the \
             sample. Raise --duration, and check --vhost, --exchange and the node that --amqp \
             leads to."
        );
        Verdict::doubtful("Unknown", text)
    } else if sampled.unroutable > 0 {
        let unroutable = with_commas(sampled.unroutable as usize);
        let text = format!("{unroutable} of {seen} on {node} reached no queue.");
        Verdict::bad("Unroutable", text)
    } else if sampled.undecided > 0 {
        let undecided = with_commas(sampled.undecided as usize);
        let text = format!("{undecided} of {seen} on {node} may have reached no queue.");
        Verdict::doubtful("Unknown", text)
    } else if caught.iter().any(|key| !key.hints.is_empty()) {
        let text = format!(
            "no unroutable message was found in a sample of {seen} on {node}, but an alternate \
             exchange caught messages that may be meant for another queue."
        );
        Verdict::doubtful("Caught", text)
    } else {
        let text = format!("no unroutable message was found in a sample of {seen} on {node}.");
        Verdict::good("OK", text)
    }
}

/// Counts the messages of which the firehose does not show whether they arrived.
fn write_uncertain_counts(out: &mut dyn Write, sampled: &Sampled) -> io::Result<()> {
    if sampled.undecided > 0 {
        writeln!(
            out,
            "Not decided: whether {} reached a queue. The queue named in the routing key may have \
             existed for only a part of the sample. To see if it gets messages now, sample again.",
            messages(sampled.undecided)
        )?;
    }
    if sampled.replies > 0 {
        writeln!(
            out,
            "Not examined: whether {} to a direct reply-to address arrived. The broker does not \
             show this. If replies are missing, check that the client stays connected.",
            messages(sampled.replies)
        )?;
    }
    Ok(())
}

fn messages(number: u64) -> String {
    count(number as usize, "message")
}
