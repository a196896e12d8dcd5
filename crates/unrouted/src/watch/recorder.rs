//! Writes what the watcher sees to the history, if it has one.
//!
//! A failure to write is reported, and does not stop the watcher.
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings. A *state* is a stored snapshot, with the period in which every check found the same
//! routing.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::{info, warn};
use unrouted_broker::history::History;
use unrouted_core::Name;
use unrouted_core::changes::News;
use unrouted_core::losses::Loss;
use unrouted_core::traffic::{Count, Ledger};

use super::background_writer::{BackgroundWriter, Queued};
use super::events::{self, Event, EventKind};
use super::findings::{OpenFinding, OpenFindings};
use super::losses::StoredLosses;
use super::nodes::KnownNodes;
use super::status::CheckedSnapshot;
use crate::error_advice::with_library_advice;
use crate::render;

/// The names under which the history keeps what the next run continues from.
const COUNTS_KEY: &str = "counts";
const LOSSES_KEY: &str = "losses";
const FINDINGS_KEY: &str = "findings";
/// How often entries older than the retention are deleted.
const CLEANUP_SECONDS: i64 = 600;

/// A history that is open for writing, and for how long it keeps its entries.
pub(super) struct KeptHistory {
    pub(super) file: History,
    pub(super) retention: Duration,
}

/// What the history stores with each snapshot. The field names are part of its format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StateRemarks {
    /// The seconds between the watcher's checks.
    pub(super) interval: u64,
    /// The dead bindings.
    pub(super) dead: Vec<OpenFinding>,
}

/// The newest state in the history. Each check that finds the same routing extends it.
struct CurrentState {
    id: i64,
    checked: Arc<CheckedSnapshot>,
    dead: Vec<OpenFinding>,
}

pub(super) struct Recorder {
    history: Option<KeptHistory>,
    current: Option<CurrentState>,
    cleaned_at: i64,
    /// stderr often shares a pipe with stdout, so writing to it directly could block.
    stderr: BackgroundWriter,
    failure: Option<String>,
    /// News is written much more often than the rest, so its success must not hide their failure.
    news_failure: Option<String>,
    has_recorded_state: bool,
}

impl Recorder {
    pub(super) fn new(history: Option<KeptHistory>) -> Self {
        let stderr = BackgroundWriter::start(|queued| {
            if let Queued::Line(cause) = queued {
                render::remark("error", cause);
            }
        });
        if let Some(KeptHistory { file, .. }) = &history
            && let Err(error) = file.end_missed_spans()
        {
            warn!(%error, "cannot end the spans that the last watcher left open");
        }
        Self {
            history,
            current: None,
            cleaned_at: 0,
            stderr,
            failure: None,
            news_failure: None,
            has_recorded_state: false,
        }
    }

    /// Why the last write failed, if it did.
    pub(super) fn failure(&self) -> Option<&str> {
        self.failure.as_deref().or(self.news_failure.as_deref())
    }

    pub(super) fn load_counts(&self) -> Result<(Ledger, KnownNodes)> {
        self.load(COUNTS_KEY)
    }

    pub(super) fn load_findings(&self) -> Result<OpenFindings> {
        self.load(FINDINGS_KEY)
    }

    pub(super) fn load_losses(&self) -> Result<StoredLosses> {
        self.load(LOSSES_KEY)
    }

    /// Notes losses for the next write.
    pub(super) fn add_losses(&self, now: i64, losses: &[Loss]) {
        if let Some(history) = &self.history {
            history.file.add_losses(now, losses);
        }
    }

    /// Notes for the next write that losses were counted, or what was lacking.
    pub(super) fn add_counted(
        &self,
        since: i64,
        until: i64,
        vhost: Option<&Name>,
        lack: Option<&str>,
    ) {
        if let Some(history) = &self.history {
            history.file.add_counted(since, until, vhost, lack);
        }
    }

    /// Writes what was noted, together with the events and the state of the counting.
    pub(super) fn record_losses(&mut self, now: i64, events: &[Event], stored: &StoredLosses) {
        self.record(now, events, &[], LOSSES_KEY, stored);
    }

    pub(super) fn record_noted(&mut self) {
        if let Some(history) = &self.history {
            self.report(history.file.record_noted());
        }
    }

    fn load<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        match &self.history {
            Some(history) => Ok(history.file.recall(key)?),
            None => Ok(T::default()),
        }
    }

    pub(super) fn record_poll(
        &mut self,
        now: i64,
        events: &[Event],
        losses: &[Count],
        ledger: &Ledger,
        nodes: &KnownNodes,
    ) {
        self.record(now, events, losses, COUNTS_KEY, &(ledger, nodes));
    }

    pub(super) fn record_check(&mut self, now: i64, events: &[Event], findings: &OpenFindings) {
        self.record(now, events, &[], FINDINGS_KEY, findings);
    }

    /// Stores the changes that the broker has told of, and the spans in which it was followed.
    pub(super) fn record_news(&mut self, news: &News) {
        let Some(history) = &self.history else {
            return;
        };
        let result = history.file.record_news(news);
        self.news_failure = self.announce_failure(result);
    }

    /// Stores the events and the losses, and keeps `value` under `key` for the next run.
    fn record(
        &mut self,
        now: i64,
        events: &[Event],
        losses: &[Count],
        key: &str,
        value: &impl Serialize,
    ) {
        let Some(history) = &self.history else {
            return;
        };
        let events: Vec<_> = events.iter().map(|event| json!(event)).collect();
        let for_next_run = (key, json!(value));
        let result = history
            .file
            .record_or_keep(now, &events, losses, for_next_run);
        self.report(result);
    }

    /// Stores the check's snapshot, or extends the current state if the routing and the dead
    /// bindings are the same. Now and then it also deletes what is older than the retention.
    pub(super) fn record_state(
        &mut self,
        checked: &Arc<CheckedSnapshot>,
        dead: Vec<OpenFinding>,
        interval: Duration,
        read_ms: RangeInclusive<i64>,
    ) {
        let Some(KeptHistory { file, retention }) = &self.history else {
            return;
        };
        let CheckedSnapshot { time, snapshot, .. } = &**checked;
        if !self.has_recorded_state {
            self.has_recorded_state = true;
            if let Err(error) = record_changes_since_last_run(file, checked) {
                warn!(%error, "cannot compare the broker with the history's last state");
            }
        }
        // `take` empties `current`, and it is filled again below only if every write succeeds. So
        // after a failure, the next check starts a new state.
        let mut stored_id = match self.current.take() {
            Some(state) if state.dead == dead && state.checked.snapshot.routes_like(snapshot) => {
                file.extend_state(state.id, *time).map(|()| state.id)
            }
            // There is no current state, or this check differs from it.
            _ => {
                let remarks = StateRemarks {
                    interval: interval.as_secs(),
                    dead: dead.clone(),
                };
                file.add_state(*time, snapshot, &json!(remarks))
            }
        };
        // A check belongs to the second that its state and its findings name.
        let until_ms = (time * 1000 + 999).min(*read_ms.end());
        if let Ok(id) = stored_id
            && let Err(error) = file.add_check(id, until_ms.min(*read_ms.start()), until_ms)
        {
            stored_id = Err(error);
        }
        if time - self.cleaned_at >= CLEANUP_SECONDS {
            self.cleaned_at = *time;
            let oldest_kept = time.saturating_sub_unsigned(retention.as_secs());
            if let Err(error) = file.forget_before(oldest_kept) {
                stored_id = Err(error);
            }
        }
        if let Ok(id) = stored_id {
            self.current = Some(CurrentState {
                id,
                checked: Arc::clone(checked),
                dead,
            });
        }
        self.report(stored_id.map(drop));
    }

    /// Ends the current state after a failed check, so that the history claims nothing about the
    /// time in which the broker was not read.
    pub(super) fn end_state(&mut self) {
        self.current = None;
    }

    /// Remembers the result of a write. Of several failures in a row, only the first is printed.
    fn report(&mut self, result: Result<(), unrouted_broker::Error>) {
        self.failure = self.announce_failure(result);
    }

    fn announce_failure(&self, result: Result<(), unrouted_broker::Error>) -> Option<String> {
        let failure = result.err().map(|error| with_library_advice(&error));
        match (self.failure(), &failure) {
            (None, Some(cause)) => {
                warn!(%cause, "cannot write the history");
                self.stderr.send(cause.clone());
            }
            (Some(_), None) => info!("a write to the history has succeeded"),
            // Writing still works, or still fails.
            _ => {}
        }
        failure
    }
}

/// Records what was removed or added while no watcher ran. Nobody is told of it, since it is old.
fn record_changes_since_last_run(file: &History, checked: &CheckedSnapshot) -> Result<()> {
    let Some(last) = file.spans()?.pop() else {
        return Ok(());
    };
    let (before, _) = file.state(last.id)?;
    let mut changes = Vec::new();
    for event in events::about_topology(checked.time, &before, &checked.snapshot) {
        if event.kind == EventKind::TopologyChanged {
            changes.push(json!(event));
        }
    }
    file.add_events(checked.time, &changes)?;
    Ok(())
}
