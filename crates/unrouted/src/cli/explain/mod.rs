mod batch;
mod oracle;

use std::path::PathBuf;

use anyhow::Result;
use unrouted_core::explain::{Explainer, Question};
use unrouted_core::{Message, Outcome, Scope};

use crate::batch::Batch;
use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::{HistoryOption, SourceOptions};
use crate::watch::past::Past;
use oracle::Oracle;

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
    /// Answer from the history of `watch`, as things stood at this time, or this long ago. Nothing is contacted
    #[arg(long, env = "UNROUTED_AT", value_name = "TIME", value_parser = crate::clock::moment, conflicts_with_all = ["keys", "from"])]
    at: Option<i64>,
    #[command(flatten)]
    history: HistoryOption,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Explain {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = if self.at.is_some() {
            self.source.resolve_unopened()?
        } else {
            self.source.resolve()?
        };
        let (exchange, routing_key, headers) = self.message.resolve()?;
        self.batch
            .as_deref()
            .map(|path| source.leave_stdin_to(path))
            .transpose()?;
        let is_live = source.broker("").is_ok();
        let wants_past = self.at.is_some()
            || (self.batch.is_some()
                && (self.history.is_given()
                    || (is_live && self.history.path(&source).is_ok_and(|path| path.exists()))));
        let mut past = wants_past
            .then(|| Past::open(&self.history.path(&source)?))
            .transpose()?;
        // The other vhosts are read too, because the exchange that was meant may be in one.
        let snapshot = match self.at.is_some()
            || (self.history.is_given() && past.is_some() && !source.is_named())
        {
            true => None,
            false => match source.every_vhost().await {
                Err(error) if past.is_some() => {
                    render::remark(
                        "note",
                        format_args!("only lines with a time can be answered: {error:#}"),
                    );
                    None
                }
                read => Some(read?),
            },
        };
        let vhost = match (&source.vhost, &snapshot, &mut past) {
            (None, None, Some(past)) => past.default_vhost()?,
            _ => source.chosen_vhost(snapshot.as_ref().unwrap_or(&Default::default())),
        };
        let gaps: Vec<_> = snapshot
            .iter()
            .flat_map(|own| own.coverage().gaps(Scope::everything().in_vhost(&vhost)))
            .collect();
        gaps.iter()
            .for_each(|gap| render::remark("not examined", &gap.message));
        snapshot
            .iter()
            .flat_map(|snapshot| &snapshot.notes)
            .for_each(|note| render::remark("note", note));
        let (explainer, intended) = (
            snapshot.as_ref().map(Explainer::new),
            self.queue.as_deref().map(str::as_bytes),
        );
        let mut oracle = Oracle {
            present: explainer.as_ref(),
            past,
            at: self.at,
            has_said_that_times_are_ignored: false,
        };
        if let Some(path) = &self.batch {
            return batch::explain(
                oracle,
                snapshot.as_ref(),
                Batch::open(path)?,
                &vhost,
                intended,
                self.format.format,
            );
        }

        if let Some(snapshot) = &snapshot
            && snapshot
                .coverage()
                .gaps(Scope::topology().in_vhost(&vhost))
                .next()
                .is_none()
        {
            snapshot
                .vhost(&vhost)
                .map_err(|error| anyhow::anyhow!("{error}. Choose with --vhost"))?;
        }
        if let Some((keys, explainer)) = self.keys.zip(explainer.as_ref()) {
            let survey = explainer
                .survey(&vhost, &exchange.into(), &keys.into(), &headers)
                .map_err(anyhow::Error::msg)?;
            self.format
                .print(&survey, |out| render::survey::write(out, &survey))?;
            return Ok(Exit::of(
                !survey.dropped.is_empty(),
                survey.undecided.is_empty() && gaps.is_empty(),
            ));
        }
        let message = Message {
            exchange: exchange.as_bytes(),
            routing_key: routing_key.as_bytes(),
            headers: &headers,
        };
        let (explanation, was_whole) = oracle.explain(
            self.at,
            &Question {
                vhost: &vhost,
                message,
                intended,
            },
        )?;
        self.format.print(&explanation, |out| {
            render::explain::write(out, &explanation, self.queue.as_deref())
        })?;
        let may_reach = explanation
            .candidates
            .iter()
            .any(|queue| Some(&**queue) == intended);
        Ok(match (explanation.outcome, explanation.reaches_intended) {
            (Outcome::Routed, Some(false)) if may_reach => Exit::Incomplete,
            (Outcome::Routed, None | Some(true)) if gaps.is_empty() && was_whole => Exit::Well,
            (Outcome::Routed, None | Some(true)) | (Outcome::Unknown, _) => Exit::Incomplete,
            _ => Exit::Fault,
        })
    }
}
