//! Says at which line a batch stopped early, why, and how to resume it.
//!
//! A batch stops early for one of three reasons: a *halt* (a signal or a freeze), a line that the
//! publisher could not send, or the end of the *feeding*, which hands the lines over for sending.

use anyhow::anyhow;
use unrouted_core::phrase::{agree, count};

use super::feed::FeedEnd;
use super::halt::Halt;
use crate::cli::publish::answers::{AnswerTally, UnsentLine};
use crate::error_text::describe;
use crate::exit::{self, Exit};
use crate::render;

pub(super) struct EarlyStop {
    /// The first line that was not sent. No later line was sent.
    line: usize,
    cause: anyhow::Error,
    is_frozen: bool,
}

impl EarlyStop {
    /// Finds the line to resume at, and the cause. The line is the one that the publisher did not
    /// send, or else `next_line`, the first that was not handed over.
    ///
    /// A halt also leaves lines unsent, and an unsent line also ends the feeding. So the cause is
    /// the halt if there is one, then the unsent line, and only then the end of the feeding.
    pub(super) fn new(
        halt: Option<Halt>,
        unsent: Option<UnsentLine>,
        feed_end: FeedEnd,
        next_line: usize,
    ) -> Self {
        let line = unsent.as_ref().map_or(next_line, |unsent| unsent.line);
        let is_frozen = matches!(halt, Some(Halt::Frozen(_)));
        let cause = match (halt, unsent, feed_end) {
            (Some(halt), _, _) => anyhow!("{}", halt.why()),
            (None, Some(unsent), _) => anyhow!(unsent.why),
            (None, None, FeedEnd::Failed(error)) => error,
            // Without a halt or an unsent line, only a failure to print stops the feeding.
            (None, None, _) => anyhow!(
                "the broker's answers cannot be printed. Check that stdout is still open, and \
                 that its disk is not full"
            ),
        };
        Self {
            line,
            cause,
            is_frozen,
        }
    }

    /// The stop in words, for the journal.
    pub(super) fn describe(&self) -> String {
        format!("{}: {}", self.what_was_not_sent(), describe(&self.cause))
    }

    fn what_was_not_sent(&self) -> String {
        format!("line {} and those after it were not sent", self.line)
    }

    /// Tells the user about the stop on stderr, and returns the exit code.
    pub(super) fn report(self, file_name: &str, start_line: usize, answers: &AnswerTally) -> Exit {
        let context = format!("{file_name}, {}", self.what_was_not_sent());
        let error = self.cause.context(context);
        let exit = if self.is_frozen {
            render::remark("refused", describe(&error));
            Exit::Refused
        } else {
            exit::report(&error);
            Exit::CouldNotRun
        };

        let not_confirmed = answers.not_confirmed();
        if not_confirmed > 0 {
            let note = format!(
                "{} did not end as \"confirmed\". Resuming does not send {} again. To retry such \
                 a line, put it in a new batch. A queue that already got the message will then \
                 get a duplicate.",
                count(not_confirmed, "earlier line"),
                agree(not_confirmed, "it", "them")
            );
            render::remark("note", note);
        }
        // If the batch stopped at its first line, the same command resumes it as it is.
        if self.line > start_line {
            let when = if self.is_frozen {
                "after `unrouted thaw`, "
            } else {
                ""
            };
            let line = self.line;
            let advice =
                format!("{when}run the same command on the same lines, with --start-line {line}");
            render::remark("resume", advice);
        }
        exit
    }
}
