//! Who answers a question: the source as it is now, or the history.

use anyhow::{Result, bail};
use unrouted_core::explain::{Explainer, Explanation, Question};

use crate::batch::Line;
use crate::render;
use crate::watch::past::Past;

pub(super) struct Oracle<'o, 'a> {
    pub(super) present: Option<&'o Explainer<'a>>,
    pub(super) past: Option<Past>,
    /// The time of `--at`.
    pub(super) at: Option<i64>,
    pub(super) has_said_that_times_are_ignored: bool,
}

impl Oracle<'_, '_> {
    /// The time for which a line is to be answered. `None` is now.
    pub(super) fn time_of(&mut self, line: &Line<'_>) -> Result<Option<i64>> {
        if self.past.is_none() {
            if line.has_time()
                && !std::mem::replace(&mut self.has_said_that_times_are_ignored, true)
            {
                render::remark(
                    "note",
                    "the lines have times and there is no history, so they are answered for the source as it is",
                );
            }
            return Ok(None);
        }
        match line.time()?.or(self.at) {
            None if self.present.is_none() => {
                bail!("it has no time, and the broker cannot be read as it is now")
            }
            time => Ok(time),
        }
    }

    /// Also says whether the history had read everything.
    pub(super) fn explain(
        &mut self,
        time: Option<i64>,
        question: &Question<'_>,
    ) -> Result<(Explanation, bool)> {
        match (time.zip(self.past.as_mut()), self.present) {
            (Some((time, past)), _) => past.explain(time, question),
            (None, Some(explainer)) => Ok((explainer.explain(question), true)),
            (None, None) => bail!("there is neither a source nor a history to answer from"),
        }
    }
}
