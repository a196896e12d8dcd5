//! `publish`: sends one message or a batch, and reports the broker's answer to each.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

mod answers;
mod batch;
mod body;
mod dry_run;
mod lines;
mod properties;
mod single;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::BoolishValueParser;
use unrouted_broker::gate::Action;
use unrouted_core::{Name, Table};
use unrouted_publisher::Message;

use super::message::MessageOptions;
use crate::direct_reply;
use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::{AuthorOptions, SourceOptions};
use lines::BatchLines;
use properties::PropertyOptions;

/// Publish a real message or a batch, and show what the broker did with each
///
/// Publisher confirms and `mandatory` are on. "Confirmed" means only that the broker accepted the
/// message and did not return it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted publish --exchange orders --routing-key order.created --body '{\"id\": 7}' --persistent
  unrouted publish --batch failed-events.jsonl --dry-run
  unrouted publish --amqp amqp://localhost --batch failed-events.jsonl \
  --reason 'replay after the repair'")]
pub(super) struct Publish {
    #[command(flatten)]
    message: MessageOptions,
    /// The message's body [default: what is piped in, or else an empty body]
    #[arg(
        long,
        env = "UNROUTED_BODY",
        value_name = "TEXT",
        allow_hyphen_values = true,
        hide_env_values = true
    )]
    body: Option<String>,
    /// Read the body from this file, byte for byte. Use - for stdin
    #[arg(
        long,
        env = "UNROUTED_BODY_FILE",
        value_name = "FILE",
        conflicts_with = "body"
    )]
    body_file: Option<PathBuf>,
    /// Publish one message for each line of this file (JSON lines or CSV). Use - for stdin. The
    /// batch stops at the first line that cannot be read
    #[arg(
        long,
        env = "UNROUTED_BATCH",
        value_name = "FILE",
        conflicts_with_all = ["exchange", "routing_key", "header", "body", "body_file"]
    )]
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
    /// Send nothing. Read every message, and show which queues would get it
    #[arg(long, env = "UNROUTED_DRY_RUN", value_parser = BoolishValueParser::new())]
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

/// A message that is to be published.
struct Outgoing {
    /// The message's line, if it is part of a batch.
    line: Option<usize>,
    /// The vhost that its line names.
    vhost: Option<Name>,
    /// The queue that its line says it is meant for. The route does not depend on that.
    intended_queue: Option<Name>,
    message: Message,
    headers: Table,
}

impl Publish {
    pub(super) async fn run(mut self) -> Result<Exit> {
        match self.batch.take() {
            Some(path) => self.run_batch(&path).await,
            None => self.run_single().await,
        }
    }

    async fn run_batch(self, path: &Path) -> Result<Exit> {
        let source = self.source.resolve()?;
        let format = self.format.format;
        let properties = self.properties.resolve()?;
        source.refuse_second_use_of_stdin(path)?;
        let start_line = self.start_line.map_or(1, NonZeroUsize::get);
        if self.dry_run {
            let lines = BatchLines::open(path, start_line, properties)?;
            return dry_run::batch(lines, &source, format).await;
        }
        let gate = source.gate(self.author)?;
        let vhost = source.vhost_to_write(&gate, Action::Publish).await;
        let lines = BatchLines::open(path, start_line, properties)?;
        batch::publish(gate, vhost, lines, &source, format).await
    }

    async fn run_single(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let format = self.format.format;
        let properties = self.properties.resolve()?;
        if let Some(path) = &self.body_file {
            source.refuse_second_use_of_stdin(path)?;
        }
        let validated = self.message.validate()?;
        // Without either option, the body comes from stdin.
        if self.body.is_none() && self.body_file.is_none() {
            source.refuse_second_use_of_stdin(Path::new("-"))?;
        }
        let body = body::from_options(self.body, self.body_file.as_deref())?;
        let mut message = Message::new(validated.exchange, validated.routing_key, body);
        message.properties = properties::with_default_content_type(&properties);
        if direct_reply::is_direct_reply(&message) {
            render::remark("note", direct_reply::CAVEAT);
        }

        let outgoing = Outgoing {
            line: None,
            vhost: None,
            intended_queue: None,
            message,
            headers: validated.headers,
        };
        if self.dry_run {
            return dry_run::single(&outgoing, &source, format).await;
        }
        let gate = source.gate(self.author)?;
        let vhost = source.vhost_to_write(&gate, Action::Publish).await;
        single::publish(gate, vhost, outgoing, &source, format).await
    }
}
