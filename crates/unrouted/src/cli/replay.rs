//! `unrouted replay`: shows where the messages of a queue belong, or moves them there.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{BoolishValueParser, PossibleValuesParser};
use clap::value_parser;
use unrouted_broker::gate::{Action, ReplayOptions, Replayed, SaveMessage};
use unrouted_core::plan::replay::{MessageFilter, Misfortune, ReplayRequest};
use unrouted_core::{Name, Value};

use crate::batch::saving::{self, SavedLines};
use crate::exit::Exit;
use crate::render::progress::ProgressDisplay;
use crate::render::{self, FormatOption, WithClusterName};
use crate::source::{AuthorOptions, SourceOptions, duration};
use crate::{header, signals};

const EXAMPLES: &str = "\
Examples:
  unrouted replay --queue dead-letters
  unrouted replay --queue dead-letters --origin billing --apply --reason 'billing is fixed'
  unrouted replay --queue unrouted.catch.orders --output caught.jsonl";

/// Send dead letters and caught messages to where they belong
///
/// A dead letter goes back to the queue that it died in, and to no other. A message that an
/// alternate exchange caught goes to its own exchange, if that now routes it somewhere else.
///
/// Without --apply, this only prints the plan. For that it takes each message and gives it back,
/// which marks it as redelivered. With --apply, a message leaves the queue only when the broker has
/// confirmed its copy. It is safe to stop at any point.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct ReplayCommand {
    /// The queue that holds the messages
    #[arg(long, env = "UNROUTED_QUEUE", value_name = "NAME")]
    queue: String,
    /// Send the messages to this queue, wherever they came from
    #[arg(long, env = "UNROUTED_TO_QUEUE", value_name = "NAME")]
    to_queue: Option<String>,
    /// Move the messages
    #[arg(long, env = "UNROUTED_APPLY", value_parser = BoolishValueParser::new())]
    apply: bool,
    /// Save the selected messages in this new file, as lines for `publish --batch`
    #[arg(long, env = "UNROUTED_OUTPUT", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Move at most so many messages in a second
    #[arg(long, env = "UNROUTED_RATE", value_name = "MESSAGES")]
    rate: Option<NonZeroU32>,
    /// The most messages that are on their way at once. A crash can duplicate so many
    #[arg(long, env = "UNROUTED_WINDOW", value_name = "MESSAGES")]
    #[arg(default_value_t = ReplayOptions::DEFAULT_WINDOW)]
    #[arg(value_parser = value_parser!(u16).range(1..=10_000))]
    window: u16,
    /// Leave a message that has already been replayed so many times
    #[arg(
        long,
        env = "UNROUTED_MAX_REPLAYS",
        value_name = "NUMBER",
        default_value_t = ReplayOptions::DEFAULT_MAX_REPLAYS
    )]
    max_replays: NonZeroU64,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    filter: FilterOptions,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which messages")]
struct FilterOptions {
    /// Only those whose original routing key matches this topic pattern, such as 'order.#'
    #[arg(long, env = "UNROUTED_ROUTING_KEY", value_name = "PATTERN")]
    routing_key: Option<String>,
    /// Only those that died in this queue, or that were published to this exchange and caught
    #[arg(long, env = "UNROUTED_ORIGIN", value_name = "NAME")]
    origin: Option<String>,
    /// Only those that are in the queue for this reason
    #[arg(long, env = "UNROUTED_CAUSE")]
    #[arg(value_parser = PossibleValuesParser::new(Misfortune::ALL.map(Misfortune::id)))]
    cause: Option<String>,
    /// Only those that died at least so long ago. For other messages, their timestamp counts
    #[arg(long, env = "UNROUTED_OLDER_THAN", value_name = "DURATION", value_parser = duration)]
    older_than: Option<Duration>,
    /// Only those that died at most so long ago
    #[arg(long, env = "UNROUTED_NEWER_THAN", value_name = "DURATION", value_parser = duration)]
    newer_than: Option<Duration>,
    #[arg(long, env = "UNROUTED_HEADER", value_name = "NAME=VALUE", value_parser = header::parse)]
    #[arg(help = format!("Only those that have this header. {}", header::HELP))]
    header: Vec<(Name, Value)>,
    /// Only the first so many that can be moved
    #[arg(long, env = "UNROUTED_COUNT", value_name = "MESSAGES")]
    count: Option<NonZeroU64>,
}

impl FilterOptions {
    fn resolve(self) -> Result<MessageFilter> {
        let mut causes = Misfortune::ALL.into_iter();
        Ok(MessageFilter {
            routing_key: self.routing_key.map(Name::from),
            origin: self.origin.map(Name::from),
            misfortune: causes.find(|cause| self.cause.as_deref() == Some(cause.id())),
            older_than: self.older_than.map(|age| age.as_secs()),
            newer_than: self.newer_than.map(|age| age.as_secs()),
            headers: header::table(self.header)?,
        })
    }
}

impl ReplayCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let options = ReplayOptions {
            count: self.filter.count.map(NonZeroU64::get),
            request: ReplayRequest {
                source: self.queue.into(),
                to_queue: self.to_queue.map(Name::from),
                filter: self.filter.resolve()?,
                max_replays: self.max_replays.get(),
                ..ReplayRequest::default()
            },
            apply: self.apply,
            rate: self.rate,
            window: self.window,
        };
        let mut gate = source.gate(self.author)?;
        let action = if self.apply {
            Action::Replay
        } else {
            Action::Get
        };
        let vhost = source.vhost_to_write(&gate, action).await;
        let mut output = match &self.output {
            Some(path) => Some(SavedLines::create(path, &vhost)?),
            None => None,
        };

        let bar = ProgressDisplay::new();
        let show = |progress| bar.show(progress);
        let mut write_line = output
            .as_mut()
            .map(|file| |message: &_| file.write(message));
        let save = write_line.as_mut().map(|write| write as SaveMessage<'_>);
        let stop = signals::interruption_or_hangup();
        let replayed = gate.replay(&vhost, &options, save, stop, &show).await;
        drop(bar);
        let saved = output.map(SavedLines::finish);
        let mut report = replayed?;
        if !report.rescued.is_empty() {
            report
                .notes
                .push(saving::keep_rescued(&report.rescued, &vhost));
        }
        if let Some(Ok(note)) = &saved {
            report.notes.push(note.clone());
        }

        let cluster = gate.cluster_name();
        let cluster = cluster.as_ref();
        let json = WithClusterName {
            result: &report,
            cluster,
        };
        self.format
            .print(&json, |out| render::replay::write(out, &report, cluster))?;
        let has_saved = saved.transpose()?.is_some();
        Ok(exit_code(&report, has_saved))
    }
}

fn exit_code(report: &Replayed, has_saved: bool) -> Exit {
    let has_stopped = report.stopped_because.is_some();
    // A message that cannot be moved is no fault if it was only to be saved.
    let only_saves = has_saved && !report.applied && report.unreadable == 0;
    let has_fault = (report.stuck() > 0 && !only_saves)
        || (report.applied && (has_stopped || !report.has_moved_all()))
        || !report.rescued.is_empty();
    Exit::of(has_fault, !has_stopped)
}
