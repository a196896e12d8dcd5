//! Prints the broker's answer to each message as soon as it comes, in the order of the messages.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use tokio::sync::{OnceCell, mpsc};
use unrouted_broker::journal::WriteOutcome;
use unrouted_core::explain::{Explainer, Hint, HintCause, Question};
use unrouted_core::phrase::{count, list, named};
use unrouted_core::{Message, Name, Snapshot, Table};
use unrouted_publisher::{Outcome, Receipt};

use crate::error_text::describe;
use crate::exit::Exit;
use crate::render::explain::write_hints;
use crate::render::verdict::cluster_sentence;
use crate::render::{self, BAD, BOLD, GOOD, OutputFormat, WithClusterName, paint};
use crate::source::Source;
use crate::unrouted_message::hints_for_unrouted;

/// A message that has been given to the gate, and whose answer has not been printed yet.
pub(super) struct AwaitedAnswer {
    /// The message's line, if it is part of a batch.
    pub(super) line: Option<usize>,
    pub(super) vhost: Name,
    pub(super) headers: Table,
    /// The outcome to come, or the reply code and the reason with which the gate kept it back.
    pub(super) receipt: Result<Receipt, (u16, String)>,
}

/// The answer to one message.
#[derive(Serialize)]
struct PublishAnswer {
    #[serde(serialize_with = "serialize_id")]
    outcome: WriteOutcome,
    reply_code: Option<u16>,
    reply_text: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hints: Vec<Hint>,
    /// The answer for the text output.
    #[serde(skip)]
    text: String,
}

/// The sum of all answers.
#[derive(Default)]
pub(super) struct AnswerTally {
    by_outcome: BTreeMap<WriteOutcome, usize>,
    /// The first line of a batch that the publisher did not send. It sent no later line.
    pub(super) first_unsent: Option<UnsentLine>,
    pub(super) print_error: Option<io::Error>,
}

pub(super) struct UnsentLine {
    pub(super) line: usize,
    pub(super) why: String,
}

pub(super) struct AnswerPrinter<'a> {
    /// Where the topology is read from, to explain a returned message.
    pub(super) source: &'a Source,
    pub(super) format: OutputFormat,
    pub(super) cluster: Option<Name>,
}

impl AnswerPrinter<'_> {
    /// Prints and counts the answers until `awaited` ends, or a line was not sent. A returned
    /// message gets hints from the topology. If `halted` becomes ready before that has been read,
    /// it gets none.
    pub(super) async fn print_all(
        &self,
        mut awaited: mpsc::Receiver<AwaitedAnswer>,
        halted: impl Future,
    ) -> AnswerTally {
        let mut halted = std::pin::pin!(halted);
        let mut tally = AnswerTally::default();
        // The topology is read at the first returned message, since most publishes have none.
        let topology = OnceCell::new();
        let mut explainer = None;

        while let Some(sent) = awaited.recv().await {
            let answer = match sent.receipt {
                Err((reply_code, why)) => PublishAnswer::kept_back(reply_code, why),
                Ok(receipt) => {
                    let outcome = receipt.await;
                    if let Some(unsent) = UnsentLine::of(sent.line, &outcome) {
                        tally.first_unsent = Some(unsent);
                        break;
                    }
                    let mut answer = PublishAnswer::from_broker(&outcome);
                    if let Outcome::Returned(failure) = &outcome
                        && let Some(snapshot) = topology
                            .get_or_init(|| self.read_topology(&mut halted))
                            .await
                    {
                        let explainer = explainer.get_or_insert_with(|| Explainer::new(snapshot));
                        answer.hints =
                            explain_return(explainer, &sent.vhost, &failure.message, &sent.headers);
                    }
                    answer
                }
            };
            *tally.by_outcome.entry(answer.outcome).or_default() += 1;
            let printed = render::print_as(self.format, |out| self.write(out, &answer, sent.line));
            if let Err(error) = printed {
                tally.print_error = Some(error);
                // This tells the sender to stop. The answers that are already queued are still
                // counted.
                awaited.close();
            }
        }
        tally
    }

    /// `None` if the read fails, or `halted` becomes ready first.
    async fn read_topology(&self, halted: impl Future) -> Option<Snapshot> {
        let read = tokio::select! {
            read = self.source.snapshot_of_all_vhosts() => read,
            _ = halted => return None,
        };
        if let Err(error) = &read {
            let why = describe(error);
            render::remark(
                "note",
                format_args!(
                    "the bindings could not be read, so unrouted cannot say why a message was \
                     returned. To find out, fix this error and run `unrouted explain`: {why}"
                ),
            );
        }
        read.ok()
    }

    fn write(
        &self,
        out: &mut dyn Write,
        answer: &PublishAnswer,
        line: Option<usize>,
    ) -> io::Result<()> {
        let cluster = self.cluster.as_ref();
        let is_confirmed = answer.outcome == WriteOutcome::Confirmed;
        match (self.format, line) {
            (OutputFormat::Json, _) => {
                let json = WithClusterName {
                    result: answer,
                    cluster,
                };
                writeln!(out, "{}", serde_json::to_string(&json)?)
            }
            (OutputFormat::Text, None) => {
                let text = paint(if is_confirmed { GOOD } else { BAD }, &answer.text);
                writeln!(out, "{text}.{}", cluster_sentence(cluster))?;
                write_hints(out, &answer.hints)
            }
            // The confirmed lines of a batch are only counted.
            (OutputFormat::Text, Some(_)) if is_confirmed => Ok(()),
            (OutputFormat::Text, Some(line)) => {
                writeln!(out, "line {line}: {}", paint(BAD, &answer.text))?;
                if let Some(hint) = answer.hints.first() {
                    writeln!(out, "  {}", hint.message)?;
                }
                Ok(())
            }
        }
    }
}

impl PublishAnswer {
    fn from_broker(outcome: &Outcome) -> Self {
        let failure = outcome.failure();
        Self {
            outcome: outcome.into(),
            reply_code: failure.and_then(|failure| failure.reply_code),
            reply_text: failure.map(|failure| failure.reply_text.clone()),
            hints: Vec::new(),
            text: outcome.to_string(),
        }
    }

    /// The gate keeps back a message for which the broker would close the channel.
    fn kept_back(reply_code: u16, why: String) -> Self {
        Self {
            outcome: WriteOutcome::ChannelError,
            reply_code: Some(reply_code),
            reply_text: Some(why.clone()),
            hints: Vec::new(),
            text: why,
        }
    }
}

fn serialize_id<S: Serializer>(outcome: &WriteOutcome, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(outcome.id())
}

impl UnsentLine {
    /// `None` for a message that was sent, or that is not part of a batch.
    fn of(line: Option<usize>, outcome: &Outcome) -> Option<Self> {
        match outcome {
            Outcome::Unknown(failure) if !failure.was_sent => Some(Self {
                line: line?,
                why: failure.reply_text.clone(),
            }),
            _ => None,
        }
    }
}

/// Hints at why the broker returned a message. These are the explainer's own hints, unless it finds
/// a route and has none. Then one hint says that the bindings and the broker disagree.
fn explain_return(
    explainer: &Explainer<'_>,
    vhost: &Name,
    returned: &unrouted_publisher::Message,
    headers: &Table,
) -> Vec<Hint> {
    let message = Message {
        exchange: returned.exchange.as_bytes(),
        routing_key: returned.routing_key.as_bytes(),
        headers,
    };
    let explanation = explainer.explain(&Question {
        vhost,
        message,
        intended: None,
    });
    let should_have_routed = explanation.outcome == unrouted_core::Outcome::Routed;
    let hints = hints_for_unrouted(&explanation);
    if !should_have_routed || !hints.is_empty() {
        return hints;
    }
    let possible_cause = match explanation.trace.caveats.first() {
        Some(caveat) => caveat.as_str(),
        None => {
            "A binding may be dead (listed, but not routing), or the bindings may have just \
             changed. To find dead bindings, run `unrouted check` with --dist or --ctl."
        }
    };
    let message = format!(
        "According to the listed bindings, the message should reach {}. {possible_cause}",
        named("queue", &explanation.queues)
    );
    vec![Hint::of(HintCause::DeclaredButReturned, message)]
}

impl AnswerTally {
    pub(super) fn not_confirmed(&self) -> usize {
        let confirmed = self.by_outcome.get(&WriteOutcome::Confirmed).unwrap_or(&0);
        self.total() - confirmed
    }

    fn total(&self) -> usize {
        self.by_outcome.values().sum()
    }

    pub(super) fn exit(&self) -> Exit {
        if self.not_confirmed() > 0 {
            Exit::Fault
        } else {
            Exit::Success
        }
    }

    /// Such as "3 messages: 2 confirmed and 1 returned."
    pub(super) fn summary(&self) -> String {
        if self.by_outcome.is_empty() {
            return "No message was sent.".into();
        }
        let total = paint(BOLD, count(self.total(), "message") + ":");
        let mut parts = Vec::new();
        for (outcome, messages) in &self.by_outcome {
            parts.push(format!("{messages} {}", outcome.id()));
        }
        format!(
            "{total} {}. Confirmed means that the broker accepted the message and did not return \
             it.",
            list(parts)
        )
    }
}
