//! The time from one check to the next, and the broker at each moment of it.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use anyhow::Result;
use unrouted_broker::history::{Check, Forgotten};
use unrouted_core::changes::{Change, Followed, Missed, made_by_repairs};
use unrouted_core::diff::ObjectChange;
use unrouted_core::explain::Explainer;
use unrouted_core::{Name, Snapshot};

use super::{CACHED, Past};
use crate::watch::recorder::StateRemarks;

/// How far the time of an event can be from that of its change, by the clocks of two machines.
pub(super) const SLACK_MS: i64 = 500;
/// A time that is given in minutes reaches so far past the next check.
const LONGEST_PERIOD_MS: i64 = 60_000;
/// How long a check itself may take.
const CHECK_MS: i64 = 30_000;

self_cell::self_cell!(
    /// A snapshot together with the explainer that borrows it.
    struct Indexed {
        owner: Snapshot,
        #[not_covariant]
        dependent: Explainer,
    }
);

/// The broker at one time.
pub(super) struct BrokerAt(Indexed);

impl BrokerAt {
    fn new(snapshot: Snapshot) -> Rc<Self> {
        Rc::new(Self(Indexed::new(snapshot, |snapshot| {
            Explainer::new(snapshot)
        })))
    }

    pub(super) fn snapshot(&self) -> &Snapshot {
        self.0.borrow_owner()
    }

    pub(super) fn with_explainer<T>(&self, work: impl FnOnce(&Explainer<'_>) -> T) -> T {
        self.0.with_dependent(|_, explainer| work(explainer))
    }
}

/// What one or more checks in a row have found.
pub(super) struct RecordedState {
    pub(super) id: i64,
    pub(super) moment: Rc<BrokerAt>,
    pub(super) remarks: StateRemarks,
}

impl RecordedState {
    pub(super) fn load(past: &Past, id: i64) -> Result<Self> {
        let (mut snapshot, remarks) = past.history.state(id)?;
        if past.visible_vhosts.is_some() {
            snapshot.restrict_to(|vhost| past.may_see(vhost));
        }
        // They are those of the state's first check, which may have been days earlier.
        snapshot.forget_counts();
        Ok(Self {
            id,
            moment: BrokerAt::new(snapshot),
            remarks: serde_json::from_value(remarks)?,
        })
    }
}

pub(super) struct Stretch {
    pub(super) before: Check,
    /// The next check in the history, even if the watcher was stopped in between.
    pub(super) next: Option<Check>,
    pub(super) state: Rc<RecordedState>,
    /// From the start of the read of `before`, oldest first.
    pub(super) changes: Vec<Change>,
    /// For each change, whether a repair made it.
    pub(super) is_of_repair: Vec<bool>,
    pub(super) followed: Vec<Followed>,
    pub(super) missed: Vec<Missed>,
    pub(super) forgotten: Vec<Forgotten>,
    /// The moments that were built last, each with the number of changes that it has.
    moments: RefCell<VecDeque<(usize, Rc<BrokerAt>)>>,
    end: OnceCell<StretchEnd>,
}

/// The broker just after the next check, by two ways that should give the same.
pub(super) struct StretchEnd {
    pub(super) replayed: Rc<BrokerAt>,
    pub(super) found: Rc<BrokerAt>,
    pub(super) found_state: Rc<RecordedState>,
    disagreements: RefCell<BTreeMap<Name, Option<ObjectChange>>>,
}

impl Stretch {
    pub(super) fn load(
        past: &Past,
        before: Check,
        next: Option<Check>,
        state: Rc<RecordedState>,
    ) -> Result<Self> {
        let history = &past.history;
        let until_ms = next.map_or(i64::MAX, |next| {
            next.until_ms.saturating_add(LONGEST_PERIOD_MS)
        });
        // A watcher may be writing. In this order, no span claims changes that are not read.
        let followed = history.followed(before.from_ms, until_ms)?;
        let mut changes = history.changes(start_of_replay(&followed, before), until_ms)?;
        changes.retain(|change| past.may_see(&change.vhost));
        Ok(Self {
            before,
            next,
            state,
            is_of_repair: made_by_repairs(&changes),
            changes,
            followed,
            missed: history.missed(before.from_ms, until_ms)?,
            forgotten: history.forgotten(before.from_ms.saturating_sub(SLACK_MS), until_ms)?,
            moments: RefCell::default(),
            end: OnceCell::new(),
        })
    }

    /// The span in which every change from one time to the other was seen.
    pub(super) fn followed_over(&self, from_ms: i64, until_ms: i64) -> Option<&Followed> {
        let mut spans = self.followed.iter();
        spans.find(|span| span.from_ms <= from_ms && until_ms <= span.until_ms)
    }

    /// Whether `time_ms` is so soon after the check that the watcher was probably still running.
    pub(super) fn was_watched_until(&self, time_ms: i64) -> bool {
        // This allows for one missed check, and for the time that a check takes.
        let interval_ms = (self.state.remarks.interval as i64).saturating_mul(1000);
        time_ms.saturating_sub(self.before.until_ms) - CHECK_MS <= interval_ms.saturating_mul(2)
    }

    /// The next check, unless there was a break in the watching before it.
    pub(super) fn after(&self) -> Option<Check> {
        self.next.filter(|next| {
            next.state == self.before.state
                || self.was_watched_until(next.until_ms)
                || self
                    .followed_over(self.before.until_ms, next.until_ms)
                    .is_some()
        })
    }

    /// How many of the changes had happened by `time_ms`. Those during the read always count.
    pub(super) fn count_changes(&self, time_ms: i64) -> usize {
        let time_ms = time_ms.max(self.before.until_ms);
        self.changes
            .partition_point(|change| change.time_ms <= time_ms)
    }

    pub(super) fn moment_at(&self, time_ms: i64) -> Rc<BrokerAt> {
        self.moment_after(self.count_changes(time_ms))
    }

    /// The broker after so many changes, which must include those during the read.
    pub(super) fn moment_after(&self, count: usize) -> Rc<BrokerAt> {
        if count == 0 {
            return Rc::clone(&self.state.moment);
        }
        let mut moments = self.moments.borrow_mut();
        let earlier = moments.iter().filter(|(applied, _)| *applied <= count);
        let (applied, mut snapshot) = match earlier.max_by_key(|(applied, _)| *applied) {
            Some((applied, moment)) if *applied == count => return Rc::clone(moment),
            Some((applied, moment)) => (*applied, moment.snapshot().clone()),
            None => {
                let during_read = self.count_changes(self.before.until_ms);
                let mut snapshot = self.state.moment.snapshot().clone();
                snapshot.catch_up(&self.changes[..during_read]);
                (during_read, snapshot)
            }
        };
        for change in &self.changes[applied..count] {
            snapshot.apply(change);
        }
        let moment = BrokerAt::new(snapshot);
        moments.truncate(CACHED - 1);
        moments.push_front((count, Rc::clone(&moment)));
        moment
    }

    /// `after` is the next check, and `found_state` is what it found.
    pub(super) fn end(&self, after: Check, found_state: Rc<RecordedState>) -> &StretchEnd {
        self.end.get_or_init(|| {
            let count = self.count_changes(after.until_ms.saturating_add(SLACK_MS));
            let start_ms = start_of_replay(&self.followed, after);
            let first = self
                .changes
                .partition_point(|change| change.time_ms < start_ms);
            let mut found = Rc::clone(&found_state.moment);
            if first < count {
                let mut snapshot = found.snapshot().clone();
                snapshot.catch_up(&self.changes[first..count]);
                found = BrokerAt::new(snapshot);
            }
            StretchEnd {
                replayed: self.moment_after(count),
                found,
                found_state,
                disagreements: RefCell::default(),
            }
        })
    }
}

impl StretchEnd {
    /// An object that the check has found otherwise than the recorded changes have it.
    pub(super) fn disagreement(&self, vhost: &Name) -> Option<ObjectChange> {
        if Rc::ptr_eq(&self.replayed, &self.found) {
            return None;
        }
        let compare = || {
            self.replayed
                .snapshot()
                .first_disagreement(self.found.snapshot(), vhost)
        };
        let mut known = self.disagreements.borrow_mut();
        known.entry(vhost.clone()).or_insert_with(compare).clone()
    }
}

/// From when on changes are applied to what a check has found. An earlier change is safe to apply
/// only if none is missing after it.
fn start_of_replay(followed: &[Followed], check: Check) -> i64 {
    let mut spans = followed.iter();
    match spans.find(|span| (span.from_ms..=span.until_ms).contains(&check.from_ms)) {
        Some(span) => span.from_ms.max(check.from_ms.saturating_sub(SLACK_MS)),
        None => check.from_ms,
    }
}
