mod batch;

use std::path::PathBuf;

use anyhow::Result;
use unrouted_core::explain::{Explainer, Question};
use unrouted_core::{GapKind, Message, Outcome};

use crate::batch::Batch;
use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::SourceOptions;

/// Say where a message would go and why it misses, without publishing it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted explain --exchange orders --routing-key order.created --queue billing
  unrouted explain --exchange orders --keys 'order.#'
  unrouted explain --from definitions.json --exchange reports --header pages:int=3
  unrouted explain --ctl rabbitmqctl --batch failed-events.jsonl")]
pub(super) struct Explain {
    #[command(flatten)]
    message: super::message::MessageOptions,
    /// Instead of one key, every key that this topic pattern matches: who gets them, and which are dropped
    #[arg(long, env = "UNROUTED_KEYS", value_name = "PATTERN", conflicts_with_all = ["routing_key", "queue", "batch"])]
    keys: Option<String>,
    /// The queue that the message is meant for; missing it gives exit 1
    #[arg(long, env = "UNROUTED_QUEUE", value_name = "NAME")]
    queue: Option<String>,
    /// Explain each line of a file, as JSON lines or CSV; - for stdin
    #[arg(long, env = "UNROUTED_BATCH", value_name = "FILE", conflicts_with_all = ["exchange", "routing_key", "header"])]
    batch: Option<PathBuf>,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Explain {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let (exchange, routing_key, headers) = self.message.resolve()?;
        self.batch.as_deref().map(|path| source.leave_stdin_to(path)).transpose()?;
        // The other vhosts are read too, because the exchange that was meant may be in one.
        let snapshot = source.every_vhost().await?;
        let (explainer, vhost) = (Explainer::new(&snapshot), source.chosen_vhost(&snapshot));
        let intended = self.queue.as_deref().map(str::as_bytes);
        let gaps: Vec<_> =
            snapshot.gaps.iter().filter(|gap| gap.vhost.as_ref().is_none_or(|own| *own == vhost)).collect();
        gaps.iter().for_each(|gap| render::remark("not examined", &gap.message));
        snapshot.notes.iter().for_each(|note| render::remark("note", note));
        if let Some(path) = &self.batch {
            return batch::explain(&explainer, Batch::open(path)?, &vhost, intended, self.format.format);
        }

        if gaps.iter().all(|gap| gap.kind != GapKind::UnreadVhost) {
            snapshot.vhost(&vhost).map_err(|error| anyhow::anyhow!("{error}. Choose with --vhost"))?;
        }
        if let Some(keys) = self.keys {
            let survey =
                explainer.survey(&vhost, &exchange.into(), &keys.into(), &headers).map_err(anyhow::Error::msg)?;
            self.format.print(&survey, |out| render::survey::write(out, &survey))?;
            return Ok(Exit::of(!survey.dropped.is_empty(), survey.undecided.is_empty() && gaps.is_empty()));
        }
        let message = Message { exchange: exchange.as_bytes(), routing_key: routing_key.as_bytes(), headers: &headers };
        let explanation = explainer.explain(&Question { vhost: &vhost, message, intended });
        self.format.print(&explanation, |out| render::explain::write(out, &explanation, self.queue.as_deref()))?;
        let may_reach = explanation.candidates.iter().any(|queue| Some(&**queue) == intended);
        Ok(match (explanation.outcome, explanation.reaches_intended) {
            (Outcome::Routed, Some(false)) if may_reach => Exit::Incomplete,
            (Outcome::Routed, None | Some(true)) if gaps.is_empty() => Exit::Well,
            (Outcome::Routed, None | Some(true)) | (Outcome::Unknown, _) => Exit::Incomplete,
            _ => Exit::Fault,
        })
    }
}
