//! Takes in a check: what has changed since the one before, and which findings are open.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use unrouted_core::Snapshot;
use unrouted_core::traffic::Gauges;

use super::Tracker;
use crate::watch::events::{self, Event};
use crate::watch::findings::CheckContext;
use crate::watch::status::CheckedSnapshot;

/// A check that has ended, with or without success.
pub(in crate::watch) struct CheckAttempt {
    pub(in crate::watch) began: Instant,
    pub(in crate::watch) result: Result<Arc<CheckedSnapshot>, String>,
    /// The time between checks from now on.
    pub(in crate::watch) interval: Duration,
    /// When the result stops being current, if no other round follows.
    pub(in crate::watch) fresh_until: Instant,
}

impl Tracker {
    /// Replaces the snapshot's counters, which can be very old, by the last minutes' traffic.
    pub(in crate::watch) fn with_recent_traffic(&self, mut snapshot: Snapshot) -> Snapshot {
        let mut counted_nodes = self.counted.names();
        // The empty name stands for the management API, which does not count by exchange.
        counted_nodes.retain(|node| !node.is_empty());
        snapshot.traffic = self.traffic.for_diagnosis();
        snapshot.drop_timeline = Some(self.traffic.timeline.clone());
        snapshot.counted_nodes = Some(counted_nodes);
        snapshot
    }

    /// Compares a check with the previous one: reachability, topology and findings. Then it writes
    /// the events and the snapshot to the history, and updates the status. Returns the events to
    /// announce. The first successful check also announces the open findings of earlier runs.
    pub(in crate::watch) fn add_check(&mut self, attempt: CheckAttempt) -> Vec<Event> {
        let now = self.clock.now();
        let before = self.status.borrow().clone();
        let mut events = events::about_reachability(now, &before, &attempt.result);
        let mut reminders = Vec::new();
        if let Ok(checked) = &attempt.result {
            let ended = self.clock.precise_now();
            let began = ended - attempt.began.elapsed().as_secs_f64();
            let timeline = &mut self.traffic.timeline;
            timeline.add_check(began, ended, &checked.report);
            let context = CheckContext {
                checked,
                criteria: &self.criteria,
                ignores: &self.ignores,
                vhost: self.vhost.as_ref(),
                counted: &self.counted,
                counted_queues: &self.losses.counted,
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
                let ended_ms = (self.clock.precise_now() * 1000.0) as i64;
                let began_ms = ended_ms - attempt.began.elapsed().as_millis() as i64;
                self.recorder
                    .record_state(checked, dead, attempt.interval, began_ms..=ended_ms);
            }
            Err(_) => self.recorder.end_state(),
        }
        self.publish_check(attempt);
        reminders.extend(events);
        reminders
    }

    fn publish_check(&self, attempt: CheckAttempt) {
        let open = self.findings.counts();
        let gauges = attempt.result.as_ref().ok().map(|checked| {
            let mut gauges = Gauges::of(&checked.snapshot);
            gauges.holding_queues.truncate(self.max_series);
            gauges
        });
        let gauges = gauges.unwrap_or_default();
        let losses = self.losses.status(&gauges.likely_losses);
        let ignores = Arc::new(self.ignores.clone());
        self.status.send_modify(|status| {
            status.attempts += 1;
            status.last_attempt = Some(attempt.began);
            status.fresh_until = Some(attempt.fresh_until);
            status.open_findings = open.into();
            status.gauges = Arc::new(gauges);
            status.losses = losses;
            status.ignores = ignores;
            match attempt.result {
                Ok(checked) => {
                    status.checked = Some(checked);
                    status.failure = None;
                }
                Err(cause) => status.failure = Some(cause),
            }
        });
    }
}
