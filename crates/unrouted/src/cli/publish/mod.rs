mod answers;
mod lines;
mod properties;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use unrouted_broker::gate::Action;
use unrouted_core::{Name, Table};
use unrouted_publisher::{Message, Properties};

use crate::exit::Exit;
use crate::files;
use crate::render::FormatOption;
use crate::source::{AuthorOptions, SourceOptions};
use answers::Pending;
use lines::Lines;
use properties::PropertyOptions;

/// How many answers may be awaited at once.
const AHEAD: usize = 4096;

/// Publish for real, and say what the broker did with it
///
/// Confirms and `mandatory` are on. "Confirmed" means that the broker accepted the message and did not return it, and
/// no more.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted publish --exchange orders --routing-key order.created --body '{\"id\": 7}' --persistent
  unrouted publish --amqp amqp://localhost --batch failed-events.jsonl --reason 'replay after the repair'")]
pub(super) struct Publish {
    #[command(flatten)]
    message: super::message::MessageOptions,
    /// The body [default: what is piped in, or else nothing]
    #[arg(long, env = "UNROUTED_BODY", value_name = "TEXT", allow_hyphen_values = true, hide_env_values = true)]
    body: Option<String>,
    /// A file with the body, byte for byte; - for stdin
    #[arg(long, env = "UNROUTED_BODY_FILE", value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
    /// Publish each line of a file, as JSON lines or CSV; - for stdin. It stops at a line that it cannot read
    #[arg(long, env = "UNROUTED_BATCH", value_name = "FILE", conflicts_with_all = ["exchange", "routing_key", "header", "body", "body_file"])]
    batch: Option<PathBuf>,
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
        let (gate, properties) = (source.gate(self.author)?, self.properties.resolve()?);
        let vhost = source.vhost_to_write(&gate, Action::Publish).await;
        let (read, mut outgoing) = mpsc::channel(AHEAD);
        let act = match &self.batch {
            Some(path) => read_batch(path, properties, read)?,
            None => {
                let (exchange, routing_key, headers) = self.message.resolve()?;
                let mut message = Message::new(exchange, routing_key, body(self.body, self.body_file)?);
                message.properties = properties::plain(&properties);
                let act = format!(
                    "publish to exchange {} with key {}",
                    Name::from(&*message.exchange),
                    Name::from(&*message.routing_key)
                );
                let _ = { read }.try_send(Ok(Outgoing { line: None, vhost: None, queue: None, message, headers }));
                act
            }
        };

        let mut publishing = gate.publish(&vhost, act, self.batch.is_none()).await?;
        let (sent, pending) = mpsc::channel(AHEAD);
        let send_all = async {
            let sent = sent;
            while let Some(next) = outgoing.recv().await {
                let Outgoing { line, vhost: own, message, headers, .. } = next?;
                let vhost = own.unwrap_or_else(|| vhost.clone());
                let receipt = publishing.send(&vhost, message, &headers).await.map_err(anyhow::Error::from);
                let receipt = if let Some(line) = line {
                    receipt.with_context(|| format!("line {line} and those after it were not sent"))
                } else {
                    receipt
                }?;
                sent.send(Pending { line, vhost, headers, receipt })
                    .await
                    .ok()
                    .context("the answers cannot be written")?;
            }
            anyhow::Ok(())
        };
        let (stopped, all_confirmed) = tokio::join!(send_all, answers::write_all(pending, &source, self.format.format));
        publishing.finish(stopped.as_ref().err().map(|error| format!("{error:#}"))).await?;
        let all_confirmed = all_confirmed?;
        stopped.map(|()| if all_confirmed { Exit::Well } else { Exit::Fault })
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

/// Reads on a thread of its own, since waiting for a pipe must not stop the heartbeats. Returns the act in words.
fn read_batch(path: &Path, options: Properties, outgoing: mpsc::Sender<Result<Outgoing>>) -> Result<String> {
    let mut batch = Lines::open(path, options)?;
    let name = batch.name().to_owned();
    let act = format!("publish the messages in {name}");
    std::thread::spawn(move || {
        while let Some(next) = batch.next().transpose() {
            let next = next.and_then(|(number, line)| {
                line.with_context(|| format!("{name}, line {number} and those after it were not sent"))
            });
            let is_last = next.is_err();
            if outgoing.blocking_send(next).is_err() || is_last {
                return;
            }
        }
    });
    Ok(act)
}
