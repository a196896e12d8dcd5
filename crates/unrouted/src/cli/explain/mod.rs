mod batch;

use std::path::PathBuf;

use anyhow::Result;
use unrouted_core::explain::{Explainer, Question};
use unrouted_core::{GapKind, Message, Name, Outcome, Value};

use crate::batch::Batch;
use crate::exit::Exit;
use crate::header;
use crate::render::{self, FormatOption};
use crate::source::SourceOptions;

/// Say where a message would go and why it misses, without publishing it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted explain --exchange orders --routing-key order.created --queue billing
  unrouted explain --from definitions.json --exchange reports --header pages:int=3
  unrouted explain --ctl rabbitmqctl --batch failed-events.jsonl")]
pub(super) struct Explain {
    /// The exchange to publish to; '' is the default exchange
    #[arg(long, env = "UNROUTED_EXCHANGE", value_name = "NAME", required_unless_present = "batch")]
    exchange: Option<String>,
    /// The routing key
    #[arg(long, env = "UNROUTED_ROUTING_KEY", value_name = "KEY", default_value = "", allow_hyphen_values = true)]
    routing_key: String,
    #[arg(long, env = "UNROUTED_HEADER", value_name = "NAME=VALUE", value_parser = header::parse, help = header::HELP)]
    header: Vec<(Name, Value)>,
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
        let (exchange, headers) = (self.exchange.unwrap_or_default(), header::table(self.header)?);
        header::short("the exchange's name", exchange.as_bytes())?;
        header::short("the routing key", self.routing_key.as_bytes())?;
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
        let message =
            Message { exchange: exchange.as_bytes(), routing_key: self.routing_key.as_bytes(), headers: &headers };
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
