//! `unrouted catch`: gives an exchange a safety net for its unroutable messages, or removes it.

use std::io::{self, Write};

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::value_parser;
use unrouted_broker::gate::{Action, Caught};
use unrouted_core::Name;
use unrouted_core::plan::catch::{Capacity, CatchRequest};

use crate::exit::Exit;
use crate::render::progress::ProgressDisplay;
use crate::render::verdict::{Verdict, cluster_sentence};
use crate::render::{FormatOption, NOTABLE, WithClusterName, paint};
use crate::source::{AuthorOptions, SourceOptions};

const EXAMPLES: &str = "\
Examples:
  unrouted catch --exchange orders
  unrouted catch --exchange orders --apply --reason 'keep events until billing is bound'
  unrouted catch --exchange orders --undo --apply --reason 'all replayed'";

/// Keep an exchange's unroutable messages in a queue, so that they can be replayed
///
/// This adds an alternate exchange and a durable queue, both named unrouted.catch.EXCHANGE, and a
/// policy for this one exchange. Publishers then get confirms in place of returns.
///
/// Without --apply, this only prints the plan. With --apply, it needs the management API.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Catch {
    /// The exchange whose unroutable messages are kept
    #[arg(long, env = "UNROUTED_EXCHANGE", value_name = "NAME")]
    exchange: String,
    /// Remove the policy, the exchange and the queue again. The queue must be empty
    #[arg(long, env = "UNROUTED_UNDO", value_parser = BoolishValueParser::new())]
    undo: bool,
    /// Make the changes. The plan is made again from a new read of the broker
    #[arg(long, env = "UNROUTED_APPLY", value_parser = BoolishValueParser::new())]
    apply: bool,
    /// The most messages that the queue holds. Publishers get a nack for any further one
    #[arg(long, env = "UNROUTED_MAX_LENGTH", value_name = "MESSAGES")]
    #[arg(default_value_t = Capacity::DEFAULT.messages, value_parser = value_parser!(u32).range(1..))]
    max_length: u32,
    /// The most bytes of bodies that the queue holds
    #[arg(long, env = "UNROUTED_MAX_LENGTH_BYTES", value_name = "BYTES")]
    #[arg(default_value_t = Capacity::DEFAULT.bytes)]
    #[arg(value_parser = value_parser!(u64).range(1..=Capacity::MOST_BYTES))]
    max_length_bytes: u64,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Catch {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut source = self.source.resolve()?;
        let exchange = Name::from(self.exchange);
        let request = match self.undo {
            true => CatchRequest::Undo,
            false => CatchRequest::Set(Capacity {
                messages: self.max_length,
                bytes: self.max_length_bytes,
            }),
        };
        let caught;
        let cluster;
        if self.apply {
            let mut gate = source.gate(self.author)?;
            let vhost = source.vhost_to_write(&gate, Action::Catch).await;
            let bar = ProgressDisplay::new();
            let show = |progress| bar.show(progress);
            caught = gate.catch(&vhost, &exchange, request, &show).await?;
            cluster = gate.cluster_name();
        } else {
            source.vhost = source.named_vhost();
            let snapshot = source.snapshot().await?;
            let vhost = source.chosen_vhost(&snapshot);
            caught = Caught::planned(&snapshot, &vhost, &exchange, request)?;
            cluster = snapshot.cluster;
        }
        let cluster = cluster.as_ref();
        let json = WithClusterName {
            result: &caught,
            cluster,
        };
        self.format
            .print(&json, |out| write(out, &caught, cluster))?;
        Ok(Exit::of(false, caught.doubt.is_none()))
    }
}

fn write(out: &mut dyn Write, caught: &Caught, cluster: Option<&Name>) -> io::Result<()> {
    writeln!(out, "{}{}", verdict(caught), cluster_sentence(cluster))?;
    if !caught.steps.is_empty() {
        writeln!(out)?;
    }
    for (number, step) in (1..).zip(&caught.steps) {
        writeln!(out, "  {number}. {step}")?;
    }
    if !caught.plan.notes.is_empty() {
        writeln!(out)?;
    }
    for note in &caught.plan.notes {
        writeln!(out, "{} {note}.", paint(NOTABLE, "note:"))?;
    }
    Ok(())
}

fn verdict(caught: &Caught) -> Verdict {
    let plan = &caught.plan;
    let exchange = format!("exchange {} in vhost {}", plan.exchange, plan.vhost);
    if let Some(doubt) = &caught.doubt {
        let text = format!("the steps were taken, but {doubt}. Run the command again.");
        return Verdict::doubtful("Unverified", text);
    }
    if !caught.verified {
        let aim = match plan.undo {
            true => format!("remove the safety net of {exchange}"),
            false => format!(
                "keep the unroutable messages of {exchange} in queue {}",
                plan.queue
            ),
        };
        let text = format!(
            "{aim}. Nothing has been changed. To make the changes, add --apply --reason TEXT."
        );
        return Verdict::doubtful("Plan", text);
    }
    let word = if plan.actions.is_empty() {
        "OK"
    } else {
        "Done"
    };
    let state = match plan.undo {
        true => format!("{exchange} has no safety net of unrouted."),
        false => format!(
            "the unroutable messages of {exchange} go to queue {}.",
            plan.queue
        ),
    };
    Verdict::good(word, state)
}
