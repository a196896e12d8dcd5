mod answers;
mod dry_run;
mod lines;
mod properties;
mod sending;

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use unrouted_broker::gate::Action;
use unrouted_core::{Name, Table};
use unrouted_publisher::Message;

use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::{AuthorOptions, SourceOptions};
use crate::{direct_reply, files};
use lines::Lines;
use properties::PropertyOptions;

/// Publish for real, and say what the broker did with it
///
/// Confirms and `mandatory` are on. "Confirmed" means that the broker accepted the message and did not return it, and
/// no more.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted publish --exchange orders --routing-key order.created --body '{\"id\": 7}' --persistent
  unrouted publish --batch failed-events.jsonl --dry-run
  unrouted publish --amqp amqp://localhost --batch failed-events.jsonl --reason 'replay after the repair'")]
pub(super) struct Publish {
    #[command(flatten)]
    message: super::message::MessageOptions,
    /// The body [default: what is piped in, or else nothing]
    #[arg(
        long,
        env = "UNROUTED_BODY",
        value_name = "TEXT",
        allow_hyphen_values = true,
        hide_env_values = true
    )]
    body: Option<String>,
    /// A file with the body, byte for byte; - for stdin
    #[arg(
        long,
        env = "UNROUTED_BODY_FILE",
        value_name = "FILE",
        conflicts_with = "body"
    )]
    body_file: Option<PathBuf>,
    /// Publish each line of a file, as JSON lines or CSV; - for stdin. It stops at a line that it cannot read
    #[arg(long, env = "UNROUTED_BATCH", value_name = "FILE", conflicts_with_all = ["exchange", "routing_key", "header", "body", "body_file"])]
    batch: Option<PathBuf>,
    /// Skip the lines before this one, to resume a batch that stopped
    #[arg(
        long,
        env = "UNROUTED_START_LINE",
        value_name = "NUMBER",
        requires = "batch",
        conflicts_with = "exchange"
    )]
    start_line: Option<NonZeroUsize>,
    /// Send nothing: read every message, and show which queues would get it
    #[arg(long, env = "UNROUTED_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    properties: PropertyOptions,
    #[command(flatten)]
    source: SourceOptions,
}

/// A message to be published.
struct Outgoing {
    line: Option<usize>,
    vhost: Option<Name>,
    /// The queue that its line says it is meant for. That plays no part in routing.
    queue: Option<Name>,
    message: Message,
    headers: Table,
}

impl Publish {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let format = self.format.format;
        let properties = self.properties.resolve()?;
        if let Some(path) = self.batch.as_deref().or(self.body_file.as_deref()) {
            source.leave_stdin_to(path)?;
        }

        if let Some(path) = &self.batch {
            let start_line = self.start_line.map_or(1, NonZeroUsize::get);
            if self.dry_run {
                return dry_run::batch(Lines::open(path, start_line, properties)?, &source, format)
                    .await;
            }
            let gate = source.gate(self.author)?;
            let vhost = source.vhost_to_write(&gate, Action::Publish).await;
            return sending::batch(
                gate,
                vhost,
                Lines::open(path, start_line, properties)?,
                &source,
                format,
            )
            .await;
        }

        let (exchange, routing_key, headers) = self.message.resolve()?;
        if self.body.is_none() && self.body_file.is_none() {
            source.leave_stdin_to(Path::new("-"))?;
        }
        let mut message = Message::new(exchange, routing_key, body(self.body, self.body_file)?);
        message.properties = properties::plain(&properties);
        let outgoing = Outgoing {
            line: None,
            vhost: None,
            queue: None,
            message,
            headers,
        };
        if direct_reply::is_one(&outgoing.message) {
            render::remark("note", direct_reply::CAVEAT);
        }
        if self.dry_run {
            return dry_run::single(&outgoing, &source, format).await;
        }
        let gate = source.gate(self.author)?;
        let vhost = source.vhost_to_write(&gate, Action::Publish).await;
        sending::single(gate, vhost, outgoing, &source, format).await
    }
}

fn body(text: Option<String>, file: Option<PathBuf>) -> Result<Vec<u8>> {
    match (text, file) {
        (Some(text), _) => Ok(text.into_bytes()),
        (None, Some(file)) => files::read(&file),
        (None, None) if std::io::stdin().is_terminal() => Ok(Vec::new()),
        (None, None) => files::read(Path::new("-")),
    }
}
