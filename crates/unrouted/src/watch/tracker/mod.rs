//! Turns the result of each poll and check into events, entries in the history, and a new status.
//!
//! The tracker's methods block while they write the history.
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings. A *round* is one pass of the watcher's loop, with a poll, a check or both.

mod checks;
mod polls;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::Instant;
use unrouted_core::changes::News;
use unrouted_core::losses::{Books, QueueCounters};
use unrouted_core::traffic::Ledger;
use unrouted_core::{Ignores, Name};

pub(super) use checks::CheckAttempt;

use super::counted_nodes::CountedNodes;
use super::events::{Event, EventKind};
use super::findings::OpenFindings;
use super::losses::{CountedQueues, QueueLosses, RecentLosses};
use super::nodes::KnownNodes;
use super::rates::LastMinute;
use super::recent_traffic::RecentTraffic;
use super::recorder::Recorder;
use super::status::WatchStatus;
use crate::checking::Criteria;
use crate::clock::Clock;

/// Everything that the watcher remembers from one round to the next.
pub(super) struct Tracker {
    clock: Clock,
    vhost: Option<Name>,
    criteria: Arc<Criteria>,
    ignores: Ignores,
    max_series: usize,
    recorder: Recorder,
    /// The drops of every node since counting began.
    ledger: Ledger,
    nodes: KnownNodes,
    findings: OpenFindings,
    /// Since when each node's drops have been counted without a break.
    counted: CountedNodes,
    /// The nodes that this run has polled. The first poll of a node gives drops of any age.
    polled_nodes: BTreeSet<Name>,
    /// Why the last poll may have missed drops.
    drops_lack: Option<String>,
    traffic: RecentTraffic,
    last_minute: LastMinute,
    losses: QueueLosses,
    status: watch::Sender<WatchStatus>,
}

impl Tracker {
    /// Continues from what the recorder's history holds.
    pub(super) fn load(
        recorder: Recorder,
        clock: Clock,
        vhost: Option<Name>,
        criteria: Arc<Criteria>,
        max_series: usize,
    ) -> Result<Self> {
        let (ledger, nodes) = recorder.load_counts()?;
        let findings = recorder.load_findings()?;
        let ignores = Ignores::new(&criteria.ignore);
        let stored = recorder.load_losses()?;
        let losses = QueueLosses::new(stored, vhost.clone(), ignores.clone(), max_series);
        Ok(Self {
            clock,
            vhost,
            ignores,
            criteria,
            max_series,
            recorder,
            ledger,
            nodes,
            findings,
            counted: CountedNodes::default(),
            polled_nodes: BTreeSet::new(),
            drops_lack: None,
            traffic: RecentTraffic::default(),
            last_minute: LastMinute::default(),
            losses,
            status: watch::Sender::new(WatchStatus::default()),
        })
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<WatchStatus> {
        self.status.subscribe()
    }

    pub(super) fn books(&self) -> &Books {
        self.losses.books()
    }

    /// Counts what the queues have lost, and writes that to the history and the status.
    pub(super) fn add_queue_counters(
        &mut self,
        read: Result<QueueCounters, String>,
    ) -> CountedQueues {
        let before = self.status.borrow().clone();
        let counted = self.losses.add_read(
            self.clock.precise_now(),
            read,
            before.checked.as_ref().map(|checked| &checked.snapshot),
            self.drops_lack.as_deref(),
            &mut self.recorder,
        );
        let losses = self.losses.status(&before.gauges.likely_losses);
        self.status.send_modify(|status| status.losses = losses);
        counted
    }

    pub(super) fn recent_losses(&mut self) -> RecentLosses {
        self.losses.for_check(self.clock.precise_now())
    }

    /// Takes in what the broker's events have told. Returns further events to announce: those of
    /// the news itself are announced by the caller.
    pub(super) fn add_news(&mut self, news: &News) -> Vec<Event> {
        self.recorder.record_news(news);
        for change in &news.changes {
            self.traffic.timeline.add_change(change);
            self.losses.add_change(change);
        }
        Vec::new()
    }

    /// Writes a note to the history, and returns it to be announced.
    pub(super) fn add_note(&mut self, note: String) -> Vec<Event> {
        let now = self.clock.now();
        let events = vec![Event::new(now, EventKind::Note, note)];
        self.recorder.record_check(now, &events, &self.findings);
        events
    }

    /// Keeps the last check current until `fresh_until`, without a write to the history.
    pub(super) fn end_round(&self, fresh_until: Instant) {
        self.status.send_modify(|status| {
            status.fresh_until = Some(fresh_until);
            status.history_failure = self.recorder.failure().map(String::from);
        });
    }
}
