//! Turns the result of each poll and check into events, entries in the history, and a new status.
//!
//! The tracker's methods block while they write the history.
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings. A *round* is one pass of the watcher's loop, with a poll, a check or both.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::Instant;
use unrouted_broker::Poll;
use unrouted_core::traffic::{Count, Counters, Ledger, Window};
use unrouted_core::{Name, Snapshot};

use super::counted_nodes::CountedNodes;
use super::events::{self, Event, EventKind};
use super::findings::{CheckContext, OpenFindings};
use super::nodes::KnownNodes;
use super::recent_traffic::RecentTraffic;
use super::recorder::Recorder;
use super::status::{ChartPoint, CheckedSnapshot, WatchStatus};
use crate::checking::Criteria;
use crate::clock::Clock;

/// Everything that the watcher remembers from one round to the next.
pub(super) struct Tracker {
    clock: Clock,
    vhost: Option<Name>,
    criteria: Arc<Criteria>,
    max_series: usize,
    recorder: Recorder,
    /// The drops of every node since counting began.
    ledger: Ledger,
    nodes: KnownNodes,
    findings: OpenFindings,
    /// Since when each node's drops have been counted without a break.
    counted: CountedNodes,
    traffic: RecentTraffic,
    status: watch::Sender<WatchStatus>,
}

/// What a poll has shown.
pub(super) struct PollChanges {
    pub(super) events: Vec<Event>,
    /// A node joined, left or restarted, or the counters became readable or unreadable.
    pub(super) cluster_changed: bool,
}

/// A check that has ended, with or without success.
pub(super) struct CheckAttempt {
    pub(super) began: Instant,
    pub(super) result: Result<Arc<CheckedSnapshot>, String>,
    /// The time between checks from now on.
    pub(super) interval: Duration,
    /// When the result stops being current, if no other round follows.
    pub(super) fresh_until: Instant,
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
        Ok(Self {
            clock,
            vhost,
            criteria,
            max_series,
            recorder,
            ledger,
            nodes,
            findings,
            counted: CountedNodes::default(),
            traffic: RecentTraffic::default(),
            status: watch::Sender::new(WatchStatus::default()),
        })
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<WatchStatus> {
        self.status.subscribe()
    }

    /// Notices changes of the nodes, counts a poll's drops, and writes both to the history and the
    /// status. A failed poll is treated as one in which no node answered. A *note* says which drops
    /// are not counted, and why.
    pub(super) fn add_poll(&mut self, counters: Result<Poll, String>) -> PollChanges {
        let precise_now = self.clock.precise_now();
        let now = precise_now as i64;
        let before = self.status.borrow().clone();
        let (reads, mut notes) = match counters {
            Ok(poll) => (poll.nodes, poll.notes),
            Err(cause) => (
                Vec::new(),
                vec![format!(
                    "dropped messages cannot be counted now: \
                {cause}"
                )],
            ),
        };
        if let Some(checked) = &before.checked {
            notes.extend(notes_on_unread_members(&checked.snapshot, &reads));
        }
        let is_counting = !reads.is_empty();

        let mut events = self.nodes.observe(now, &reads);
        // So far, `events` holds only changes of nodes. The notes that follow are no such change.
        let cluster_changed = !events.is_empty() || is_counting != before.is_counting;
        // A note becomes an event only if the previous poll did not have it.
        for note in &notes {
            if !before.notes.contains(note) {
                events.push(Event::new(now, EventKind::Note, note));
            }
        }

        self.counted.observe(precise_now, &reads);
        // The window is what the counters have gained since the previous poll.
        let mut window = self.ledger.observe(precise_now, &reads, self.max_series);
        self.remove_other_vhosts(&mut window);
        self.recorder
            .record_poll(now, &events, &window.losses, &self.ledger, &self.nodes);

        let chart_point = ChartPoint::of(now, &window);
        let rates = self.traffic.add_poll(window.traffic);
        let mut counts = self.ledger.counts();
        counts.retain(|count| self.is_watched(count));
        self.status.send_modify(|status| {
            status.counts = counts.into();
            status.rates = Arc::new(rates);
            status.notes = notes;
            status.is_counting = is_counting;
            status.counts_by_exchange = reads.iter().any(has_counts_by_exchange);
            if let Some(point) = chart_point {
                status.add_to_chart(point);
            }
        });
        PollChanges {
            events,
            cluster_changed,
        }
    }

    /// A count whose exchange is not known may belong to any vhost, so it is always watched.
    fn is_watched(&self, count: &Count) -> bool {
        match (&self.vhost, &count.place) {
            (Some(watched), Some((vhost, _))) => vhost == watched,
            _ => true,
        }
    }

    /// If only one vhost is watched, takes the others out of the window's traffic, out of its total
    /// of drops (`recent`), and out of its losses.
    fn remove_other_vhosts(&self, window: &mut Window) {
        let Some(watched) = &self.vhost else {
            return;
        };
        let flows = &mut window.traffic.flows;
        for (_, flow) in flows.extract_if(.., |(vhost, _), _| vhost != watched) {
            window.recent = window.recent.saturating_sub(flow.drops.total());
        }
        window.losses.retain(|loss| self.is_watched(loss));
    }

    /// Replaces the snapshot's counters, which can be very old, by the last minutes' traffic.
    pub(super) fn with_recent_traffic(&self, mut snapshot: Snapshot) -> Snapshot {
        let mut counted_nodes = self.counted.names();
        // The empty name stands for the management API, which does not count by exchange.
        counted_nodes.retain(|node| !node.is_empty());
        snapshot.traffic = self.traffic.for_diagnosis();
        snapshot.counted_nodes = Some(counted_nodes);
        snapshot
    }

    /// Compares a check with the previous one: reachability, topology and findings. Then it writes
    /// the events and the snapshot to the history, and updates the status. Returns the events to
    /// announce. The first successful check also announces the open findings of earlier runs.
    pub(super) fn add_check(&mut self, attempt: CheckAttempt) -> Vec<Event> {
        let now = self.clock.now();
        let before = self.status.borrow().clone();
        let mut events = events::about_reachability(now, &before, &attempt.result);
        let mut reminders = Vec::new();
        if let Ok(checked) = &attempt.result {
            let context = CheckContext {
                checked,
                criteria: &self.criteria,
                vhost: self.vhost.as_ref(),
                counted: &self.counted,
                node_change: self.nodes.recent_change(checked.time),
                now: self.clock.precise_now(),
            };
            if let Some(previous) = &before.checked {
                let previous = &previous.snapshot;
                events.extend(events::about_topology(now, previous, &checked.snapshot));
                events.extend(self.findings.observe(&context));
            } else {
                // This is the run's first successful check.
                // Whoever reads this run's events has not heard of the findings of earlier runs.
                // The history has their events already, so it does not get the reminders.
                let from_history = self.findings.identities();
                events.extend(self.findings.observe(&context));
                reminders = self.findings.reminders(now, &from_history);
            }
        }

        self.recorder.record_check(now, &events, &self.findings);
        match &attempt.result {
            Ok(checked) => {
                let dead = self.findings.dead_bindings();
                self.recorder.record_state(checked, dead, attempt.interval);
            }
            Err(_) => self.recorder.end_state(),
        }
        self.publish_check(attempt);
        reminders.extend(events);
        reminders
    }

    fn publish_check(&self, attempt: CheckAttempt) {
        let open = self.findings.counts();
        self.status.send_modify(|status| {
            status.attempts += 1;
            status.last_attempt = Some(attempt.began);
            status.fresh_until = Some(attempt.fresh_until);
            status.open_findings = open.into();
            match attempt.result {
                Ok(checked) => {
                    status.checked = Some(checked);
                    status.failure = None;
                }
                Err(cause) => status.failure = Some(cause),
            }
        });
    }

    /// Keeps the last check current until `fresh_until`, without a write to the history.
    pub(super) fn end_round(&self, fresh_until: Instant) {
        self.status.send_modify(|status| {
            status.fresh_until = Some(fresh_until);
            status.history_failure = self.recorder.failure().map(String::from);
        });
    }
}

/// False for the management API's counters, which have no node name, and for a node with a note,
/// which says that a setting keeps it from counting by exchange.
fn has_counts_by_exchange(read: &Counters) -> bool {
    !read.node.is_empty() && read.notes.is_empty()
}

/// A note for each member of the cluster that a successful poll has missed.
fn notes_on_unread_members(snapshot: &Snapshot, reads: &[Counters]) -> Vec<String> {
    // The management API's sum has no node name, and does not show which members it covers.
    let has_cluster_sum = reads.iter().any(|read| read.node.is_empty());
    if reads.is_empty() || has_cluster_sum {
        return Vec::new();
    }
    let mut notes = Vec::new();
    for member in &snapshot.members {
        if reads.iter().all(|read| read.node != *member) {
            notes.push(format!(
                "the drops on node {} are not counted, because its counters were not read. Check \
                 that the node is up, and that --prometheus, if you use it, has its address",
                member.bare()
            ));
        }
    }
    notes
}
