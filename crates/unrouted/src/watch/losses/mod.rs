//! Counts the messages that queues lose, for findings, metrics and the history.
//!
//! The *books* turn one read of the queues' counters after another into losses.

mod deletions;
pub(super) mod metric;
mod open_time;
mod pace;
mod recent;
mod series;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use unrouted_core::changes::Change;
use unrouted_core::losses::{Books, Loss, QueueCounters};
use unrouted_core::{Cause, Ignores, Name, Snapshot};

pub(super) use pace::QueuePace;
pub(super) use recent::RecentLosses;

use super::counted_nodes::CountedNodes;
use super::events::{Event, EventKind};
use super::recorder::Recorder;
use deletions::Deletions;
use open_time::OpenTime;
use recent::LastMinutes;
use series::{LossLabels, LossSeries};

/// The books of many queues are large, so without a loss they are stored only this often.
const STORE_SECONDS: i64 = 60;
/// After this many reads, the books have shown the losses from before they were opened.
const OPENING_READS: u8 = 6;
/// A pattern can ignore any number of short-lived queues.
const MAX_NOTES_ON_IGNORED: usize = 100;

/// What the next run continues from. The field names are part of the history's format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredLosses {
    books: Books,
    series: LossSeries,
    /// Losses of deleted queues, which wait one read for the news of who deleted them.
    unexplained_deletions: Vec<Loss>,
    /// How many reads have looked for the losses from before the books were opened.
    opening_reads: u8,
}

/// What the metrics and the console know about the counting.
#[derive(Clone, Default)]
pub(crate) struct LossStatus {
    /// `None` until the old losses are known, because those must not look like an increase.
    pub(crate) counts: Option<Arc<BTreeMap<LossLabels, u64>>>,
    /// Whether the last read could have shown every loss.
    pub(crate) is_complete: bool,
}

/// What one read of the queues' counters has shown.
pub(super) struct CountedQueues {
    pub(super) events: Vec<Event>,
    /// A queue seems to lose messages, and more reads must confirm that.
    pub(super) is_in_doubt: bool,
    /// The books need the settings of a queue that the last check did not see.
    pub(super) wants_check: bool,
}

pub(super) struct QueueLosses {
    stored: StoredLosses,
    stored_at: i64,
    vhost: Option<Name>,
    ignores: Ignores,
    max_series: usize,
    deletions: Deletions,
    recent: LastMinutes,
    /// Since when each node's queues have been counted without a break.
    pub(super) counted: CountedNodes,
    noted_as_ignored: BTreeSet<(Name, Name, &'static str)>,
    /// What the last read lacked.
    lacks: Vec<String>,
    open_time: OpenTime,
}

impl QueueLosses {
    pub(super) fn new(
        mut stored: StoredLosses,
        vhost: Option<Name>,
        ignores: Ignores,
        max_series: usize,
    ) -> Self {
        stored.series.limit(max_series);
        Self {
            stored,
            stored_at: 0,
            vhost,
            ignores,
            max_series,
            deletions: Deletions::default(),
            recent: LastMinutes::default(),
            counted: CountedNodes::default(),
            noted_as_ignored: BTreeSet::new(),
            lacks: Vec::new(),
            open_time: OpenTime::default(),
        }
    }

    pub(super) fn books(&self) -> &Books {
        &self.stored.books
    }

    pub(super) fn add_change(&mut self, change: &Change) {
        self.deletions.add(change);
    }

    /// Counts one read, and writes its losses to the history. `drops_lack` says why unroutable
    /// messages may have been missed meanwhile.
    pub(super) fn add_read(
        &mut self,
        precise_now: f64,
        read: Result<QueueCounters, String>,
        snapshot: Option<&Snapshot>,
        drops_lack: Option<&str>,
        recorder: &mut Recorder,
    ) -> CountedQueues {
        let now = precise_now as i64;
        let mut rows = std::mem::take(&mut self.stored.unexplained_deletions);
        self.deletions.forget_old(now);
        for loss in &mut rows {
            self.deletions.explain(loss);
        }
        let mut has_losses = !rows.is_empty();
        let lacks = match &read {
            Ok(read) => {
                self.counted
                    .observe_names(precise_now, read.counted_nodes());
                has_losses |= self.observe(precise_now, read, snapshot, &mut rows);
                self.stored.books.lacks()
            }
            Err(cause) => {
                self.counted.observe_names(precise_now, []);
                vec![format!("losses in queues cannot be counted now: {cause}")]
            }
        };
        let mut events = Vec::new();
        // If the drops cannot be counted either, a note has given the same cause already.
        if read.is_ok() || drops_lack.is_none() {
            for lack in lacks.iter().filter(|lack| !self.lacks.contains(lack)) {
                events.push(Event::new(now, EventKind::Note, lack));
            }
        }
        self.lacks = lacks;
        events.extend(self.notes_on_ignored(now, &rows));

        let lack = self.lacks.first().map(String::as_str).or(drops_lack);
        let has_unbooked = self.stored.books.has_unbooked_losses();
        let (since, until) = match lack {
            Some(_) => self.open_time.close_all(now),
            None => self.open_time.close_what_is_booked(now, has_unbooked),
        };
        recorder.add_counted(since, until, self.vhost.as_ref(), lack);
        recorder.add_losses(now, &rows);
        // The books and the losses that they gave are written together, so a crash doubles none.
        if has_losses || !events.is_empty() || now - self.stored_at >= STORE_SECONDS {
            self.stored_at = now;
            recorder.record_losses(now, &events, &self.stored);
        } else {
            recorder.record_noted();
        }
        self.recent.add(precise_now, rows);
        CountedQueues {
            events,
            is_in_doubt: self.stored.books.is_in_doubt(),
            wants_check: self.stored.books.wants_snapshot(),
        }
    }

    /// Adds the read to the books and the series, and its new losses to `rows`. Returns whether
    /// the series may have changed.
    fn observe(
        &mut self,
        now: f64,
        read: &QueueCounters,
        snapshot: Option<&Snapshot>,
        rows: &mut Vec<Loss>,
    ) -> bool {
        let stored = &mut self.stored;
        let mut new = stored.books.observe(now, read, snapshot);
        let is_opening = stored.opening_reads < OPENING_READS;
        let has_losses = is_opening || !new.recent.is_empty() || !new.earlier.is_empty();
        // A loss whose vhost is not known may belong to any.
        let vhost = &self.vhost;
        let is_watched =
            |loss: &Loss| vhost.is_none() || loss.vhost.is_none() || loss.vhost == *vhost;
        new.recent.retain(is_watched);
        new.earlier.retain(is_watched);
        if is_opening {
            for loss in &new.earlier {
                stored
                    .series
                    .add(now as i64, loss, &self.ignores, self.max_series);
            }
            let is_settled = !stored.books.is_in_doubt();
            stored.opening_reads += 1;
            if is_settled {
                stored.opening_reads = OPENING_READS;
            }
        }
        for mut loss in new.recent {
            stored
                .series
                .add(now as i64, &loss, &self.ignores, self.max_series);
            if self.deletions.explain(&mut loss) {
                rows.push(loss);
            } else {
                stored.unexplained_deletions.push(loss);
            }
        }
        has_losses
    }

    /// Says once in a run that a queue's losses are ignored.
    fn notes_on_ignored(&mut self, now: i64, rows: &[Loss]) -> Vec<Event> {
        let mut notes = Vec::new();
        for loss in rows {
            let reason = loss.reason.id();
            if let (Some(vhost), Some(queue)) = (&loss.vhost, &loss.queue)
                && self.noted_as_ignored.len() < MAX_NOTES_ON_IGNORED
                && self.ignores.covers_loss(Some(vhost), Some(queue), reason)
                && self
                    .noted_as_ignored
                    .insert((vhost.clone(), queue.clone(), reason))
            {
                let message = format!(
                    "losses of queue {queue} with the cause {reason} are ignored. They give no \
                     finding, and have the label ignored=\"true\" in the metrics"
                );
                let note = Event::new(now, EventKind::Note, message);
                notes.push(note.with_fields(json!({"vhost": vhost, "destination": queue})));
            }
        }
        notes
    }

    pub(super) fn for_check(&mut self, now: f64) -> RecentLosses {
        self.recent
            .for_check(now, self.lacks.clone(), self.counted.names())
    }

    /// `likely` holds the losses that the queues' settings provide for.
    pub(super) fn status(&self, likely: &[(Name, Name, Cause)]) -> LossStatus {
        let mut counts = self
            .stored
            .series
            .list(likely, &self.ignores, self.max_series);
        if let Some(watched) = &self.vhost {
            let watched = watched.lossy();
            counts.retain(|labels, _| labels.place.as_ref().is_none_or(|at| at.0 == watched));
        }
        LossStatus {
            counts: (self.stored.opening_reads >= OPENING_READS).then(|| Arc::new(counts)),
            is_complete: self.lacks.is_empty() && !self.counted.names().is_empty(),
        }
    }
}
