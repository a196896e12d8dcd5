//! Answers each question from the right place: the source as it is now, or the history.
//!
//! A *question* asks where one message would go. The *history* is the file in which `watch` records
//! the states of a broker.

use anyhow::{Result, bail};
use unrouted_core::Name;
use unrouted_core::explain::{Details, Explainer, Explanation, Question};

use crate::batch::Line;
use crate::render;
use crate::watch::past::{Past, PastExplanation};

pub(super) struct MessageAnswer {
    pub(super) explanation: Explanation,
    /// False if the history has a gap at that time. The gaps of the present source do not count.
    pub(super) is_complete: bool,
}

pub(super) struct Answerer<'o, 'a> {
    /// Answers for now. `None` if the source was not read.
    present: Option<&'o Explainer<'a>>,
    /// Answers for an earlier time. `None` if no history is used.
    past: Option<Past>,
    /// The time of `--at`, for the lines of a batch that have no time of their own.
    default_time: Option<i64>,
    has_warned_of_ignored_times: bool,
}

impl<'o, 'a> Answerer<'o, 'a> {
    pub(super) fn new(
        present: Option<&'o Explainer<'a>>,
        past: Option<Past>,
        default_time: Option<i64>,
    ) -> Self {
        Self {
            present,
            past,
            default_time,
            has_warned_of_ignored_times: false,
        }
    }

    /// The time for which a line is answered. `None` means now.
    pub(super) fn time_of(&mut self, line: &Line<'_>) -> Result<Option<i64>> {
        if self.past.is_none() {
            if line.has_time() && !self.has_warned_of_ignored_times {
                self.has_warned_of_ignored_times = true;
                render::remark(
                    "note",
                    "the times in the batch are ignored, because no history is in use. To answer \
                     each line for its own time, give the history file of `unrouted watch` with \
                     --history.",
                );
            }
            return Ok(None);
        }
        let time = line.time()?.or(self.default_time);
        if time.is_none() && self.present.is_none() {
            bail!(
                "the line has no time, and the broker's present state was not read. Add a time to \
                 the line, or use --at"
            );
        }
        Ok(time)
    }

    /// The queues that a message goes to now, if there is nothing more to say about it.
    pub(super) fn plainly_routed(&self, question: &Question<'_>) -> Option<Vec<&'o Name>> {
        self.present?.plainly_routed(question)
    }

    /// Explains a message for `time`, or for now.
    pub(super) fn explain(
        &mut self,
        time: Option<i64>,
        question: &Question<'_>,
        details: &Details<'_>,
    ) -> Result<MessageAnswer> {
        if let Some(time) = time
            && let Some(past) = &mut self.past
        {
            let PastExplanation {
                explanation,
                is_complete,
            } = past.explain_at(time, question, details)?;
            return Ok(MessageAnswer {
                explanation,
                is_complete,
            });
        }
        let Some(present) = self.present else {
            bail!("there is no source and no history to answer from. Name a broker or a file");
        };
        Ok(MessageAnswer {
            explanation: present.explain_with(question, details),
            is_complete: true,
        })
    }
}
