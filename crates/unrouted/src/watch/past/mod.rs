//! Answers from the history: where a message went at an earlier time, and what has gone since.
//!
//! A *check* is one read of the broker, and a *state* is the snapshot that it found. A *stretch* is
//! the time from one check to the next. A *moment* is the broker at one time in a stretch: the
//! state, with the changes up to that time applied.

mod answer;
mod basis;
mod certainty;
mod dead;
mod known;
mod losses;
mod removal_wording;
mod removals;
mod stretch;
#[cfg(test)]
mod tests;
mod unexplained;

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use unrouted_broker::history::{Check, History};
use unrouted_core::explain::Explainer;
use unrouted_core::{Name, Snapshot};

use crate::{clock, files};
pub(crate) use answer::PastExplanation;
pub(crate) use certainty::describe_forgotten;
pub(crate) use known::KnownChanges;
pub(crate) use losses::recorded_losses;
use removals::Removal;
use stretch::{RecordedState, Stretch};
pub(crate) use unexplained::Unexplained;

/// How many states and stretches are kept in memory. Few are enough, because a log is mostly in
/// order.
const CACHED: usize = 3;
/// A watcher that runs records the changes of the last seconds within this time.
const RECORDING_DELAY: Duration = Duration::from_secs(5);
const RECORDING_PAUSE: Duration = Duration::from_millis(100);
const NO_CHECK_YET: &str =
    "the history holds no check yet. Wait until `unrouted watch` has read the broker";

/// Opens a history to read it. Unlike [`History::open`], this does not create one.
pub(crate) fn existing_history(path: &Path) -> Result<History> {
    ensure!(
        path.try_exists()?,
        "there is no history at {}. Run `unrouted watch` to record one, or name another file \
         with --history",
        files::display_name(path)
    );
    Ok(History::open_to_read(path)?)
}

/// A history, of which only what a question needs is read.
pub(crate) struct Past {
    history: History,
    /// Oldest first.
    checks: Option<Rc<[Check]>>,
    /// In both caches, what was loaded last comes first.
    states: VecDeque<Rc<RecordedState>>,
    stretches: VecDeque<Rc<Stretch>>,
    /// Newest first.
    removals: Option<Rc<[Removal]>>,
    has_waited: bool,
    /// `None` if every vhost may be seen.
    visible_vhosts: Option<BTreeSet<Name>>,
}

impl Past {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            history: existing_history(path)?,
            checks: None,
            states: VecDeque::new(),
            stretches: VecDeque::new(),
            removals: None,
            has_waited: false,
            visible_vhosts: None,
        })
    }

    /// Makes every answer as if the history held only these vhosts. Call it before any question.
    pub(crate) fn restrict_to(&mut self, vhosts: BTreeSet<Name>) {
        self.visible_vhosts = Some(vhosts);
    }

    fn may_see(&self, vhost: &Name) -> bool {
        let visible = self.visible_vhosts.as_ref();
        visible.is_none_or(|vhosts| vhosts.contains(vhost))
    }

    /// Calls `work` with the broker as it was at `time_ms`, by what was recorded.
    pub(crate) fn with_explainer_at<T>(
        &mut self,
        time_ms: i64,
        work: impl FnOnce(&Explainer<'_>) -> T,
    ) -> Result<T> {
        let moment = self.stretch_at(time_ms)?.moment_at(time_ms);
        Ok(moment.with_explainer(work))
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    /// The vhost that is meant when none is named, by the newest state.
    pub(crate) fn default_vhost(&mut self) -> Result<Name> {
        Ok(self.newest_state()?.moment.snapshot().default_vhost())
    }

    /// Fails if the history was last written for another cluster than that of `present`.
    pub(crate) fn ensure_is_of(&mut self, present: &Snapshot) -> Result<()> {
        if let Some(cluster) = &self.newest_state()?.moment.snapshot().cluster {
            ensure!(
                present.may_be_cluster(cluster),
                "it is the history of another cluster, {cluster}. Name this cluster's file with \
                 --history"
            );
        }
        Ok(())
    }

    /// If a watcher is running and has not recorded the changes up to `time_ms` yet, waits a few
    /// seconds for them. It waits only once.
    pub(crate) fn wait_for_watcher(&mut self, time_ms: i64) -> Result<()> {
        let recently_ms = clock::now_ms() - RECORDING_DELAY.as_millis() as i64;
        if time_ms < recently_ms || self.has_waited {
            return Ok(());
        }
        self.has_waited = true;
        let started = Instant::now();
        while started.elapsed() < RECORDING_DELAY {
            let newest = self.history.followed(recently_ms, i64::MAX)?.pop();
            if newest.is_none_or(|span| span.until_ms >= time_ms) {
                break;
            }
            std::thread::sleep(RECORDING_PAUSE);
        }
        self.checks = None;
        self.stretches.clear();
        self.removals = None;
        Ok(())
    }

    /// Oldest first.
    pub(crate) fn all_checks(&mut self) -> Result<Rc<[Check]>> {
        if let Some(checks) = &self.checks {
            return Ok(Rc::clone(checks));
        }
        let checks = self.history.checks()?;
        Ok(Rc::clone(self.checks.insert(checks.into())))
    }

    /// There is at least one.
    fn checks(&mut self) -> Result<Rc<[Check]>> {
        let checks = self.all_checks()?;
        ensure!(!checks.is_empty(), NO_CHECK_YET);
        Ok(checks)
    }

    fn newest_state(&mut self) -> Result<Rc<RecordedState>> {
        let newest = self.history.spans()?.pop().context(NO_CHECK_YET)?;
        self.state(newest.id)
    }

    fn state(&mut self, id: i64) -> Result<Rc<RecordedState>> {
        if let Some(state) = self.states.iter().find(|state| state.id == id) {
            return Ok(Rc::clone(state));
        }
        let state = Rc::new(RecordedState::load(self, id)?);
        self.states.truncate(CACHED - 1);
        self.states.push_front(Rc::clone(&state));
        Ok(state)
    }

    /// The stretch that begins with the last check that had ended by `time_ms`. For a time before
    /// the history, it is the first stretch.
    fn stretch_at(&mut self, time_ms: i64) -> Result<Rc<Stretch>> {
        let checks = self.checks()?;
        let ended = checks
            .partition_point(|check| check.until_ms <= time_ms)
            .max(1);
        let before = checks[ended - 1];
        let next = checks.get(ended).copied();
        let mut cached = self.stretches.iter();
        if let Some(stretch) = cached.find(|it| it.before == before && it.next == next) {
            return Ok(Rc::clone(stretch));
        }
        let state = self.state(before.state)?;
        let stretch = Rc::new(Stretch::load(self, before, next, state)?);
        self.stretches.truncate(CACHED - 1);
        self.stretches.push_front(Rc::clone(&stretch));
        Ok(stretch)
    }
}
