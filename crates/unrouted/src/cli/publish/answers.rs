//! Writes the broker's answer to each message, in the order of the messages, as soon as it is there.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use tokio::sync::mpsc;
use unrouted_core::explain::{Explainer, Hint, Question};
use unrouted_core::phrase::{count, list};
use unrouted_core::{Message, Name, Snapshot, Table};
use unrouted_publisher::{Outcome, Receipt};

use crate::render::explain::write_hints;
use crate::render::verdict::of_cluster;
use crate::render::{self, BAD, BOLD, Format, GOOD, InCluster, paint};
use crate::source::Source;

/// A message that has been dealt with.
pub(super) struct Pending {
    /// Its line, in a batch.
    pub(super) line: Option<usize>,
    pub(super) vhost: Name,
    pub(super) headers: Table,
    /// Its outcome to come, or the code and the reason for holding it back.
    pub(super) receipt: Result<Receipt, (u16, String)>,
}

#[derive(Serialize)]
struct Answer {
    outcome: &'static str,
    reply_code: Option<u16>,
    reply_text: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hints: Vec<Hint>,
    #[serde(skip)]
    words: String,
}

/// What came of the messages.
#[derive(Default)]
pub(super) struct Answers {
    by_outcome: BTreeMap<&'static str, usize>,
    /// The first line of a batch that was not sent, and why. No later line was sent.
    pub(super) first_unsent: Option<(usize, String)>,
    pub(super) write_error: Option<io::Error>,
}

impl Answers {
    pub(super) fn not_confirmed(&self) -> usize {
        self.by_outcome
            .iter()
            .filter(|(outcome, _)| **outcome != "confirmed")
            .map(|(_, messages)| messages)
            .sum()
    }

    /// Such as "3 messages: 2 confirmed and 1 returned."
    pub(super) fn summary(&self) -> String {
        if self.by_outcome.is_empty() {
            return "No message was sent.".into();
        }
        let total = count(self.by_outcome.values().sum(), "message");
        let parts = list(
            self.by_outcome
                .iter()
                .map(|(outcome, messages)| format!("{messages} {outcome}")),
        );
        format!(
            "{} {parts}. Confirmed means that the broker accepted it and did not return it.",
            paint(BOLD, total + ":")
        )
    }
}

/// It closes `pending` when no more should be sent. Once `hurry` is ready, it does not wait for a read to give hints.
pub(super) async fn write_all(
    mut pending: mpsc::Receiver<Pending>,
    source: &Source,
    format: Format,
    cluster: Option<&Name>,
    hurry: impl Future,
) -> Answers {
    let mut hurry = std::pin::pin!(hurry);
    let mut answers = Answers::default();
    // Read at the first return, since most publishes need no explaining.
    let snapshot = tokio::sync::OnceCell::<Option<Snapshot>>::new();
    let mut explainer = None;
    while let Some(Pending {
        line,
        vhost,
        headers,
        receipt,
    }) = pending.recv().await
    {
        let outcome = match receipt {
            Ok(receipt) => Ok(receipt.await),
            Err(withheld) => Err(withheld),
        };
        if let (Some(line), Ok(Outcome::Unknown(failure))) = (line, &outcome)
            && !failure.was_sent
        {
            answers.first_unsent = Some((line, failure.reply_text.clone()));
            break;
        }
        let mut answer = Answer::new(&outcome);
        if let Ok(Outcome::Returned(failure)) = &outcome {
            let read = async || {
                tokio::select! {
                    read = source.every_vhost() => {
                        read.inspect_err(|error| render::remark("no hints", format_args!("{error:#}"))).ok()
                    }
                    _ = &mut hurry => None,
                }
            };
            if let Some(snapshot) = snapshot.get_or_init(read).await {
                let message = Message {
                    exchange: failure.message.exchange.as_bytes(),
                    routing_key: failure.message.routing_key.as_bytes(),
                    headers: &headers,
                };
                answer.explain(
                    explainer.get_or_insert_with(|| Explainer::new(snapshot)),
                    &Question {
                        vhost: &vhost,
                        message,
                        intended: None,
                    },
                );
            }
        }
        *answers.by_outcome.entry(answer.outcome).or_default() += 1;
        if let Err(error) = render::print_as(format, |out| answer.write(out, line, format, cluster))
        {
            answers.write_error = Some(error);
            pending.close();
        }
    }
    answers
}

impl Answer {
    fn new(outcome: &Result<Outcome, (u16, String)>) -> Self {
        match outcome {
            Ok(outcome) => {
                let (reply_code, reply_text) = outcome
                    .failure()
                    .map(|failure| (failure.reply_code, failure.reply_text.clone()))
                    .unzip();
                Self {
                    outcome: outcome.name(),
                    reply_code: reply_code.flatten(),
                    reply_text,
                    hints: Vec::new(),
                    words: outcome.to_string(),
                }
            }
            Err((code, why)) => Self {
                outcome: "channel-error",
                reply_code: Some(*code),
                reply_text: Some(why.clone()),
                hints: Vec::new(),
                words: why.clone(),
            },
        }
    }

    fn explain(&mut self, explainer: &Explainer<'_>, question: &Question<'_>) {
        let explanation = explainer.explain(question);
        if explanation.outcome == unrouted_core::Outcome::Routed && explanation.hints.is_empty() {
            let doubt = explanation.trace.caveats.first().map_or(
                "A binding may be dead: `unrouted check` with --dist or --ctl tells.",
                String::as_str,
            );
            self.hints.push(Hint::plain(
                "declared-but-returned",
                format!(
                    "By the declared bindings it reaches {}. {doubt}",
                    list(&explanation.queues)
                ),
            ));
        }
        self.hints.extend(explanation.hints);
    }

    fn write(
        &self,
        out: &mut dyn Write,
        line: Option<usize>,
        format: Format,
        cluster: Option<&Name>,
    ) -> io::Result<()> {
        let is_confirmed = self.outcome == "confirmed";
        match (format, line) {
            (Format::Json, _) => writeln!(
                out,
                "{}",
                serde_json::to_string(&InCluster {
                    result: self,
                    cluster
                })?
            ),
            (Format::Text, None) => {
                let words = paint(if is_confirmed { GOOD } else { BAD }, &self.words);
                writeln!(out, "{words}.{}", of_cluster(cluster))?;
                write_hints(out, &self.hints)
            }
            (Format::Text, Some(_)) if is_confirmed => Ok(()),
            (Format::Text, Some(line)) => {
                writeln!(out, "line {line}: {}", paint(BAD, &self.words))?;
                self.hints
                    .first()
                    .map_or(Ok(()), |hint| writeln!(out, "  {}", hint.message))
            }
        }
    }
}
