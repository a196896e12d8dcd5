//! Answers each question from the right place: the source as it is now, or the history.
//!
//! A *question* asks where one message would go. The *history* is the file in which `watch` records
//! the states of a broker.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use unrouted_core::explain::{Details, Explainer, Explanation, Miss, Question};
use unrouted_core::{Name, Snapshot};

use super::neighbours::Neighbours;
use crate::batch::Line;
use crate::clock::{self, Period};
use crate::error_text::describe;
use crate::watch::past::{Past, PastExplanation};
use crate::{files, render};

pub(super) struct MessageAnswer {
    pub(super) explanation: Explanation,
    /// False if the history has a gap at that time. The gaps of the present source do not count.
    pub(super) is_complete: bool,
    /// See [`PastExplanation::limit`].
    pub(super) limit: Option<String>,
}

struct Removals {
    path: PathBuf,
    past: Past,
    read_ms: i64,
    /// False until the first miss, because finding it out reads a whole state.
    is_of_this_cluster: bool,
}

impl Removals {
    fn add_hints(
        &mut self,
        present: &Snapshot,
        miss: &Miss<'_, '_>,
        explanation: &mut Explanation,
    ) -> Result<()> {
        if !self.is_of_this_cluster {
            self.past.ensure_is_of(present)?;
            self.is_of_this_cluster = true;
        }
        self.past.wait_for_watcher(self.read_ms)?;
        self.past.add_removals(miss, explanation)
    }
}

/// The present can be explained without the history, so this is no failure.
pub(super) fn note_unusable(path: &Path, error: &anyhow::Error) {
    let name = files::display_name(path);
    let why = describe(error);
    render::remark(
        "note",
        format_args!("the history {name} is not used: {why}"),
    );
}

pub(super) struct Answerer<'a> {
    /// Answers for now. `None` if the source was not read.
    present: Option<Explainer<'a>>,
    snapshot: Option<&'a Snapshot>,
    neighbours: &'a Neighbours,
    /// Answers for an earlier time. `None` if no history is used.
    past: Option<Past>,
    /// The time of `--at`, for the lines of a batch that have no time of their own.
    default_time: Option<Period>,
    has_warned_of_ignored_times: bool,
    /// The history in which a miss in the present is looked up. `None` if there is none to use.
    removals: Option<Removals>,
}

impl<'a> Answerer<'a> {
    pub(super) fn new(
        snapshot: Option<&'a Snapshot>,
        neighbours: &'a Neighbours,
        past: Option<Past>,
        default_time: Option<Period>,
    ) -> Self {
        let explainer = |snapshot| {
            Explainer::new(snapshot)
                .known_as(&neighbours.own_addresses)
                .expecting_clusters(neighbours.has_unread())
        };
        Self {
            present: snapshot.map(explainer),
            snapshot,
            neighbours,
            past,
            default_time,
            has_warned_of_ignored_times: false,
            removals: None,
        }
    }

    /// Explains a miss in the present by what the history at `path` shows to have gone. `read_ms`
    /// is when the broker was read.
    pub(super) fn look_up_removals(&mut self, path: PathBuf, read_ms: i64) {
        match Past::open(&path) {
            Ok(past) => {
                self.removals = Some(Removals {
                    path,
                    past,
                    read_ms,
                    is_of_this_cluster: false,
                });
            }
            Err(error) => note_unusable(&path, &error),
        }
    }

    pub(super) fn present(&self) -> Option<&Explainer<'a>> {
        self.present.as_ref()
    }

    /// The present, once no further cluster can be added to it.
    pub(super) fn settled_present(&self) -> Option<&Explainer<'a>> {
        self.present().filter(|_| !self.neighbours.has_unread())
    }

    /// The time for which a line is answered. `None` means now.
    pub(super) fn time_of(&mut self, line: &Line<'_>) -> Result<Option<Period>> {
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
    pub(super) fn plainly_routed(&self, question: &Question<'_>) -> Option<Vec<&Name>> {
        self.present()?.plainly_routed(question)
    }

    /// Explains a message from the history if `time` is given, and otherwise for now. For now, it
    /// also reads each other cluster (a *neighbour*) that the message gets to through a link.
    pub(super) fn explain(
        &mut self,
        time: Option<Period>,
        question: &Question<'_>,
        details: &Details<'_>,
    ) -> Result<MessageAnswer> {
        if let Some(time) = time
            && let Some(past) = &mut self.past
        {
            let time = time.up_to(clock::now_ms());
            past.wait_for_watcher(time.until_ms.min(clock::now_ms()))?;
            let PastExplanation {
                explanation,
                is_complete,
                limit,
            } = past.explain_at(time, question, details)?;
            return Ok(MessageAnswer {
                explanation,
                is_complete,
                limit,
            });
        }
        // `with_cluster` consumes the explainer, so it is taken out here and put back below. It
        // keeps the clusters that it is given, for the later lines of a batch.
        let (Some(mut present), Some(home)) = (self.present.take(), self.snapshot) else {
            bail!(
                "there is no source and no history to answer from. Name a broker with --api, \
                 --dist or --ctl, or a file with --from"
            );
        };
        // The *journey* is the message's way past its first queues. It stops at a cluster that has
        // not been read. Read that one and explain again, since the journey may then lead to
        // another.
        let mut explanation = present.explain_with(question, details);
        let neighbours = self.neighbours;
        while let Some((neighbour, snapshot)) =
            neighbours.read_one_of(&explanation.journey.unread_brokers, home)
        {
            present = present.with_cluster(&neighbour.name, &neighbour.addresses, snapshot);
            explanation = present.explain_with(question, details);
        }
        if let Some(removals) = &mut self.removals
            && let Some(miss) = present.miss(question, details, &explanation)
            && let Err(error) = removals.add_hints(home, &miss, &mut explanation)
        {
            note_unusable(&removals.path, &error);
            self.removals = None;
        }
        self.present = Some(present.expecting_clusters(neighbours.has_unread()));
        Ok(MessageAnswer {
            explanation,
            is_complete: true,
            limit: None,
        })
    }
}
