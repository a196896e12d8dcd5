//! Decides on extra checks while a cluster is *unsettled*: a node is down, or has just come back.
//!
//! Bindings die when clients make them in that time. So a new binding then brings a check, within
//! an *allowance* that keeps a busy cluster from being read without a pause. The allowance holds a
//! few checks, and grows back so slowly that they take a third of a percent of the time.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use unrouted_core::Name;
use unrouted_core::changes::{Action, Interruption, Missed, News, Object};

/// For how long after a node's last change the cluster counts as unsettled.
const SETTLING_TIME: Duration = Duration::from_secs(120);
/// A watcher that repairs takes clients to bind for this long after a node's change.
const ASSUMED_BINDING_TIME: Duration = Duration::from_secs(12);
/// The broker's events count as followed if they were said to be complete this recently.
const FOLLOWED_WITHIN: Duration = Duration::from_secs(5);
/// The allowance regains a check in this many times the check's cost.
const REGAIN_FACTOR: u32 = 300;
const LEAST_COST: Duration = Duration::from_millis(10);

/// Why an extra check is wanted. Each reason may go deeper into the allowance than the one before,
/// so that a long outage leaves checks for the node's return.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    BoundDuringOutage,
    BoundAfterOutage,
    NodeChanged,
}

impl Urgency {
    /// How many extra checks may be owed when one more begins.
    fn allowance(self) -> u32 {
        match self {
            Self::BoundDuringOutage => 3,
            Self::BoundAfterOutage => 7,
            Self::NodeChanged => 9,
        }
    }

    /// The least time since the last check. What happens in it is checked together.
    fn pause(self) -> Duration {
        match self {
            Self::NodeChanged => Duration::from_secs(1),
            _ => Duration::from_secs(4),
        }
    }
}

pub(super) struct Unsettled {
    /// The nodes that may be down, by the broker's events.
    down: BTreeMap<Name, Missed>,
    last_node_change: Option<Instant>,
    last_followed: Option<Instant>,
    wanted: Option<Urgency>,
    last_check: Instant,
    /// How long the allowance takes to regain one check.
    regain_time: Duration,
    /// When the allowance is full again.
    full_at: Instant,
}

impl Unsettled {
    pub(super) fn new() -> Self {
        Self {
            down: BTreeMap::new(),
            last_node_change: None,
            last_followed: None,
            wanted: None,
            last_check: Instant::now(),
            regain_time: REGAIN_FACTOR * LEAST_COST,
            full_at: Instant::now(),
        }
    }

    pub(super) fn take_news(&mut self, news: &News) {
        for missed in news
            .missed
            .iter()
            .filter(|missed| missed.why.may_be_outage())
        {
            if missed.until_ms.is_none() {
                self.down.insert(missed.node.clone(), missed.clone());
            } else {
                self.down.remove(&missed.node);
            }
            self.note_node_change();
            self.want(Urgency::NodeChanged);
        }
        for followed in &news.followed {
            // Every member is followed again, so a node that never came back is no longer one.
            self.down
                .retain(|_, missed| missed.from_ms >= followed.from_ms);
            self.last_followed = Some(Instant::now());
        }
        let has_new_binding = news.changes.iter().any(|change| {
            change.action == Action::Declared && matches!(change.object, Object::Binding { .. })
        });
        if has_new_binding || news.missed.iter().any(|missed| missed.dropped > 0) {
            self.note_new_binding();
        }
    }

    pub(super) fn note_node_change(&mut self) {
        self.last_node_change = Some(Instant::now());
    }

    pub(super) fn note_new_binding(&mut self) {
        if !self.down.is_empty() {
            self.want(Urgency::BoundDuringOutage);
        } else if self.node_changed_within(SETTLING_TIME) {
            self.want(Urgency::BoundAfterOutage);
        }
    }

    /// Wants another check if a node has only just changed, whatever the broker's events say.
    /// Clients can bind before the node is followed again. While a node is known to be down, the
    /// allowance is kept for its return.
    pub(super) fn assume_new_binding(&mut self) {
        if !self.hears_of_outage() && self.node_changed_within(ASSUMED_BINDING_TIME) {
            self.want(Urgency::BoundAfterOutage);
        }
    }

    /// Whether a node has changed within this time, and the broker's events do not tell what
    /// follows.
    pub(super) fn is_blind_within(&self, time: Duration) -> bool {
        let is_followed = self
            .last_followed
            .is_some_and(|followed| followed.elapsed() < FOLLOWED_WITHIN);
        !is_followed && !self.hears_of_outage() && self.node_changed_within(time)
    }

    /// Whether the events say that a member is down. They are then not complete, but those of the
    /// other members do come, and so will the news of the return.
    fn hears_of_outage(&self) -> bool {
        let mut down = self.down.values();
        down.any(|missed| missed.why != Interruption::ConnectionLost)
    }

    fn node_changed_within(&self, time: Duration) -> bool {
        self.last_node_change
            .is_some_and(|change| change.elapsed() < time)
    }

    fn want(&mut self, urgency: Urgency) {
        self.wanted = self.wanted.max(Some(urgency));
    }

    /// When an extra check is due, if one is wanted.
    pub(super) fn next_check(&self) -> Option<Instant> {
        let urgency = self.wanted?;
        let after_pause = self.last_check + urgency.pause();
        let allowed_at = self
            .full_at
            .checked_sub(self.regain_time * urgency.allowance());
        Some(allowed_at.map_or(after_pause, |allowed_at| allowed_at.max(after_pause)))
    }

    /// Any check serves what was wanted before it. `cost` is for how long it kept the broker busy.
    /// Returns whether it was an extra check, which one that was due anyway is not.
    pub(super) fn after_check(&mut self, cost: Duration, was_due: bool) -> bool {
        let now = Instant::now();
        self.last_check = now;
        let is_extra = self.wanted.take().is_some() && !was_due;
        // The debt is in checks, so one slow check does not block those that follow it.
        let debt = self.full_at.saturating_duration_since(now);
        let owed = debt.div_duration_f64(self.regain_time) + f64::from(is_extra);
        self.regain_time = REGAIN_FACTOR * cost.max(LEAST_COST);
        self.full_at = now + self.regain_time.mul_f64(owed);
        is_extra
    }

    /// A failed check is tried again anyway.
    pub(super) fn after_failed_check(&mut self) {
        self.last_check = Instant::now();
        self.wanted = None;
    }
}
