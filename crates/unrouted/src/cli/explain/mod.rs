//! `unrouted explain`: where one message, every key of a pattern, or a batch of messages would go.
//!
//! The *present* is the source (a broker or files) as it is now, and the *past* is the history that
//! `watch` records. A *journey* is where a message goes after its first queues. *Neighbours* are
//! the other connections in the config file, to which a journey may lead. A *gap* is something that
//! could not be read.

mod answerer;
mod batch;
mod details;
mod look_ahead;
mod neighbours;
mod summary;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use unrouted_core::explain::{Explainer, Explanation, JourneyOutcome, Question};
use unrouted_core::plan::ReadScope;
use unrouted_core::{Name, Outcome, Scope, Snapshot};

use super::message::{MessageOptions, ValidatedMessage};
use crate::batch::BatchReader;
use crate::clock::{self, Moment, Period};
use crate::error_text::describe;
use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::{HistoryOption, Source, SourceKind, SourceOptions};
use crate::watch::past::Past;
use answerer::{Answerer, note_unusable};
use batch::BatchExplainer;
use details::DetailOptions;
use neighbours::Neighbours;

/// Show where a message would go and why it misses a queue, without publishing it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted explain --exchange orders --routing-key order.created --queue billing
  unrouted explain --exchange orders --routing-key order.created --at 14:02
  unrouted explain --exchange tills --routing-key paid --queue receipts --queue-vhost hq
  unrouted explain --protocol mqtt --address site7/humidity --user sensor
  unrouted explain --exchange orders --keys 'order.#'
  unrouted explain --from definitions.json --exchange reports --header pages:int=3
  unrouted explain --ctl rabbitmqctl --batch failed-events.jsonl")]
#[command(mut_arg("exchange", |arg| arg.required_unless_present_any(["address", "protocol"])))]
pub(super) struct Explain {
    #[command(flatten)]
    message: MessageOptions,
    /// Explain every key that this topic pattern matches: which queues get the keys, and which keys
    /// are dropped
    #[arg(
        long,
        env = "UNROUTED_KEYS",
        value_name = "PATTERN",
        conflicts_with_all = ["routing_key", "queue", "batch"]
    )]
    keys: Option<String>,
    /// The queue that should get the message. If it does not, the exit code is 1
    #[arg(long, env = "UNROUTED_QUEUE", value_name = "NAME")]
    queue: Option<String>,
    #[command(flatten)]
    details: DetailOptions,
    /// Explain each line of a file of JSON lines or CSV. Use - for stdin
    #[arg(
        long,
        env = "UNROUTED_BATCH",
        value_name = "FILE",
        conflicts_with_all = ["exchange", "routing_key", "header"]
    )]
    batch: Option<PathBuf>,
    /// Answer for an earlier time, from the history of `watch` and without contacting the broker.
    /// Write 14:02 (local time), 2h (two hours ago), 2026-03-01T13:02:07.250Z, or "2026-03-01
    /// 14:02 local". A date without a zone is UTC
    #[arg(
        long,
        env = "UNROUTED_AT",
        value_name = "TIME",
        value_parser = Moment::parse,
        conflicts_with_all = ["keys", "from"]
    )]
    at: Option<Moment>,
    #[command(flatten)]
    history: HistoryOption,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

/// The options after they have been checked and the source has been chosen.
struct ExplainCommand {
    source: Source,
    message: ValidatedMessage,
    keys: Option<Name>,
    intended: Option<Name>,
    details: DetailOptions,
    batch: Option<PathBuf>,
    time: Option<Period>,
    history: HistoryOption,
    format: FormatOption,
}

impl Explain {
    pub(super) async fn run(self) -> Result<Exit> {
        self.check_details()?;
        let source = match self.at {
            Some(_) => self.source.resolve_offline()?,
            None => self.source.resolve()?,
        };
        let message = self.message.validate()?;
        if let Some(path) = &self.batch {
            source.refuse_second_use_of_stdin(path)?;
        }
        if let Some(at) = &self.at
            && let Some(interpretation) = &at.interpretation
        {
            render::remark("note", interpretation);
        }
        let command = ExplainCommand {
            source,
            message,
            keys: self.keys.map(Name::from),
            intended: self.queue.map(Name::from),
            details: self.details,
            batch: self.batch,
            time: self.at.map(|at| at.period),
            history: self.history,
            format: self.format,
        };
        command.run().await
    }

    fn check_details(&self) -> Result<()> {
        let details = self.details.as_details();
        if details.queue_vhost.is_some() && self.queue.is_none() && self.batch.is_none() {
            bail!("--queue-vhost names the vhost of --queue. Give --queue too");
        }
        // This is no error, because UNROUTED_EXPIRATION may have been set for `publish`.
        if details.expiration.is_some() && self.keys.is_some() {
            render::remark(
                "note",
                "the expiration is not used with --keys. To follow a message that expires, give \
                 its key with --routing-key.",
            );
        }
        Ok(())
    }
}

impl ExplainCommand {
    /// Reads the history and the present as needed, chooses the vhost, and prints its gaps. Then it
    /// answers for a batch, a pattern or one message. Except in a batch, a gap turns a success into
    /// `Incomplete`.
    async fn run(&self) -> Result<Exit> {
        let mut past = self.open_history()?;
        let neighbours = Neighbours::of(&self.source)?;
        let read_ms = clock::now_ms();
        let snapshot = self.read_present(past.as_ref(), &neighbours).await?;
        let vhost = self.choose_vhost(snapshot.as_ref(), past.as_mut())?;
        let mut is_complete = true;
        if let Some(snapshot) = &snapshot {
            print_gaps_and_notes(snapshot, &vhost);
            is_complete = !has_gaps(snapshot, Scope::everything().in_vhost(&vhost));
        }
        let mut answerer = Answerer::new(snapshot.as_ref(), &neighbours, past, self.time);
        // A batch is meant to be fast, so it looks for removals only if --history asks for it.
        let wants_removals =
            self.keys.is_none() && (self.batch.is_none() || self.history.is_given());
        if snapshot.is_some()
            && wants_removals
            && let Some(path) = self.history_of_broker()
        {
            answerer.look_up_removals(path, read_ms);
        }

        if let Some(path) = &self.batch {
            let batch_explainer = BatchExplainer {
                answerer,
                default_vhost: &vhost,
                default_queue: self.intended.as_deref(),
                default_details: self.details.as_details(),
                format: self.format.format,
                ignored_fields: BTreeSet::new(),
            };
            return batch_explainer.run(BatchReader::open(path)?, snapshot.as_ref());
        }
        if let Some(snapshot) = &snapshot {
            require_vhost(snapshot, &vhost)?;
        }
        // `--keys` conflicts with `--at` and `--batch`, so a pattern always has the present.
        let exit = match (&self.keys, answerer.present()) {
            (Some(pattern), Some(explainer)) => self.explain_pattern(explainer, &vhost, pattern)?,
            _ => self.explain_message(&mut answerer, &vhost)?,
        };
        if exit == Exit::Success && !is_complete {
            return Ok(Exit::Incomplete);
        }
        Ok(exit)
    }

    /// `--at` needs the history. A batch uses it, if there is one, for the lines that have a time.
    fn open_history(&self) -> Result<Option<Past>> {
        if self.time.is_some() || (self.batch.is_some() && self.history.is_given()) {
            return Ok(Some(Past::open(&self.history.path(&self.source)?)?));
        }
        if self.batch.is_some()
            && let Some(path) = self.history_of_broker()
        {
            let opened = Past::open(&path);
            return Ok(opened.inspect_err(|error| note_unusable(&path, error)).ok());
        }
        Ok(None)
    }

    /// `None` for files, and for a broker that no watcher has recorded.
    fn history_of_broker(&self) -> Option<PathBuf> {
        match self.source.kind {
            SourceKind::Live(_) => self.history.expected_path(&self.source),
            _ => None,
        }
    }

    /// The source as it is now. `None` if only the history is used: with `--at`, with `--history`
    /// and no named source, or when the source cannot be read and there is a history.
    async fn read_present(
        &self,
        past: Option<&Past>,
        neighbours: &Neighbours,
    ) -> Result<Option<Snapshot>> {
        let only_history_is_named =
            past.is_some() && self.history.is_given() && !self.source.is_named();
        if self.time.is_some() || only_history_is_named {
            return Ok(None);
        }
        // For a miss, every vhost is read, because the journey, or the exchange that was meant, may be in
        // another one. The clients are needed whenever there are neighbours, because a link that
        // another cluster declares shows here only as a consumer.
        let result = if let Some(snapshot) = self.read_for_one_message().await? {
            Ok(snapshot)
        } else if self.is_plain_batch() && !neighbours.has_unread() {
            self.source.snapshot_of_all_vhosts().await
        } else {
            self.source.snapshot_with_clients(None).await
        };
        match result {
            Ok(snapshot) => Ok(Some(snapshot)),
            Err(error) if past.is_some() => {
                let why = describe(&error);
                render::remark(
                    "note",
                    format_args!(
                        "only lines with a time can be answered, from the history, because the \
                         present state could not be read: {why}"
                    ),
                );
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Reads only what one message can reach. `None` if that is not enough for the answer.
    async fn read_for_one_message(&self) -> Result<Option<Snapshot>> {
        let details = self.details.as_details();
        let is_one_plain_message = self.batch.is_none()
            && self.keys.is_none()
            && details.address.is_none()
            && details.queue_vhost.is_none();
        let (SourceKind::Live(broker), true) = (&self.source.kind, is_one_plain_message) else {
            return Ok(None);
        };
        let vhost = self.source.chosen_vhost(&Snapshot::default());
        let question = self.question(&vhost);
        let exchange = Name::from(question.message.exchange);
        let bar = self.source.progress_display();
        let show_progress = |progress| bar.show(progress);
        let snapshot = broker
            .snapshot_for_message(&vhost, &exchange, &show_progress)
            .await?;
        if !ReadScope::is_partial(&snapshot) {
            return Ok(Some(snapshot));
        }
        let explanation = Explainer::new(&snapshot).explain_with(&question, &details);
        let needs_no_hints = exit_for(&explanation, self.intended.as_ref()) == Exit::Success
            && explanation.hints.is_empty()
            && explanation.journey.unread_brokers.is_empty();
        Ok(needs_no_hints.then_some(snapshot))
    }

    fn question<'q>(&'q self, vhost: &'q Name) -> Question<'q> {
        Question {
            vhost,
            message: self.message.as_message(),
            intended: self.intended.as_deref(),
        }
    }

    /// Whether this is a batch whose answers need no list of clients, which is slow to read.
    fn is_plain_batch(&self) -> bool {
        self.intended.is_none()
            && self
                .batch
                .as_deref()
                .is_some_and(batch::seems_to_name_no_queue)
    }

    /// The vhost that the user chose, or else the default of the snapshot or of the history.
    fn choose_vhost(&self, snapshot: Option<&Snapshot>, past: Option<&mut Past>) -> Result<Name> {
        match (snapshot, past) {
            (Some(snapshot), _) => Ok(self.source.chosen_vhost(snapshot)),
            (None, Some(past)) if self.source.vhost.is_none() => past.default_vhost(),
            // The user named a vhost, so the empty snapshot is not looked at.
            (None, _) => Ok(self.source.chosen_vhost(&Snapshot::default())),
        }
    }

    fn explain_pattern(
        &self,
        explainer: &Explainer<'_>,
        vhost: &Name,
        pattern: &Name,
    ) -> Result<Exit> {
        let exchange = Name::from(self.message.exchange.as_str());
        let survey = explainer
            .survey(vhost, &exchange, pattern, &self.message.headers)
            .map_err(anyhow::Error::msg)?;
        self.format
            .print(&survey, |out| render::survey::write(out, &survey))?;
        if !survey.dropped.is_empty() || render::survey::failed_journey(&survey).is_some() {
            Ok(Exit::Fault)
        } else if !survey.undecided.is_empty() {
            Ok(Exit::Incomplete)
        } else {
            Ok(Exit::Success)
        }
    }

    fn explain_message(&self, answerer: &mut Answerer<'_>, vhost: &Name) -> Result<Exit> {
        let intended = self.intended.as_ref();
        let question = self.question(vhost);
        let answer = answerer.explain(self.time, &question, &self.details.as_details())?;
        let explanation = &answer.explanation;
        self.format.print(explanation, |out| {
            render::explain::write(out, explanation, intended, answer.limit.as_deref())
        })?;
        match exit_for(explanation, intended) {
            Exit::Success if !answer.is_complete => Ok(Exit::Incomplete),
            exit => Ok(exit),
        }
    }
}

fn print_gaps_and_notes(snapshot: &Snapshot, vhost: &Name) {
    for gap in snapshot
        .coverage()
        .gaps(Scope::everything().in_vhost(vhost))
    {
        render::remark("not examined", &gap.message);
    }
    for note in &snapshot.notes {
        render::remark("note", note);
    }
}

fn has_gaps(snapshot: &Snapshot, scope: Scope<'_>) -> bool {
    snapshot.coverage().gaps(scope).next().is_some()
}

/// A vhost that does not exist is an error. One that could not be read gets the outcome `unknown`.
fn require_vhost(snapshot: &Snapshot, vhost: &Name) -> Result<()> {
    if let Err(error) = snapshot.vhost(vhost)
        && !has_gaps(snapshot, Scope::topology().in_vhost(vhost))
    {
        bail!("{error}. Choose a vhost with --vhost");
    }
    Ok(())
}

/// The exit code for an explanation of a source without gaps. For a routed message, a later loss
/// comes first, then a doubt about its journey, and last whether it reaches the intended queue.
fn exit_for(explanation: &Explanation, intended: Option<&Name>) -> Exit {
    let may_reach_intended = intended.is_some_and(|queue| explanation.candidates.contains(queue));
    let journey = &explanation.journey;
    let is_lost_on_its_journey = matches!(
        journey.outcome,
        JourneyOutcome::Dropped | JourneyOutcome::Blocked | JourneyOutcome::Misses
    );
    match explanation.outcome {
        Outcome::Routed if render::explain::is_rejected(explanation, intended) => Exit::Fault,
        Outcome::Routed if is_lost_on_its_journey => Exit::Fault,
        Outcome::Routed if journey.outcome == JourneyOutcome::Undecided => Exit::Incomplete,
        Outcome::Routed if !journey.not_examined.is_empty() => Exit::Incomplete,
        // No queue was intended, or the message is not known to miss it.
        Outcome::Routed if explanation.reaches_intended != Some(false) => Exit::Success,
        // A hash or random exchange may or may not pick the intended queue.
        Outcome::Routed if may_reach_intended => Exit::Incomplete,
        Outcome::Unknown => Exit::Incomplete,
        // The message is unroutable, is refused, or certainly misses the intended queue.
        _ => Exit::Fault,
    }
}
