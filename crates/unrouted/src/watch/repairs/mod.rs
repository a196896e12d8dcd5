//! Repairs the dead bindings that the watcher finds, with no person attending.
//!
//! The repairer runs beside the watcher, and looks at each of its checks. It first plans from that
//! check, which costs the broker nothing. Only if there is something that it may do, it asks the
//! gate, which reads the broker and plans again.
//!
//! A *dead* binding is listed, but does not route. A *job* repairs one exchange, through a
//! *bridge*: a temporary exchange that carries the messages meanwhile.

mod counts;
mod decision;
pub(super) mod gate;
pub(super) mod limits;
mod options;
mod reports;

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use unrouted_core::Name;

use super::events::Event;
use super::status::{CheckedSnapshot, WatchHandle};
use crate::clock::Clock;
pub(super) use counts::RepairCounts;
use counts::RepairOutcome;
use decision::{Decision, Left};
use gate::{RepairGate, Setback};
use limits::{Limits, REMEMBERED_SECONDS};
pub(crate) use options::RepairOptions;

/// After a stop, a repair that has begun gets this long to finish. Kubernetes allows 30 seconds.
const TIME_TO_FINISH: Duration = Duration::from_secs(20);
/// The seconds to wait after the gate has run no job once, twice, and more often in a row.
const PAUSES_AFTER_MISSES: [i64; 3] = [5, 20, 60];

/// Where and how much the repairer may act.
pub(crate) struct RepairSettings<G> {
    pub(super) gate: G,
    pub(super) clock: Clock,
    /// The only vhost to repair. `None` repairs all of them.
    pub(super) vhost: Option<Name>,
    /// The most new jobs in any hour.
    pub(super) budget: usize,
}

pub(crate) struct Repairer<G> {
    settings: RepairSettings<G>,
    handle: WatchHandle,
    counts: Arc<RepairCounts>,
    /// The cluster of the first check. The same address may later lead to another.
    cluster: Option<Name>,
    /// What the last decision left. It has been announced, and is not announced again.
    left: BTreeSet<Left>,
    /// Why the gate last ran no job. It has been announced too.
    setback: Option<Setback>,
    /// How often in a row the gate has run no job.
    misses: usize,
    /// The gate is not asked again before this time.
    paused_until: i64,
    /// When each bridge that still exists was first seen.
    bridges_seen: BTreeMap<Name, i64>,
}

/// When the repairer looks at the broker again.
enum Next {
    AtNextCheck,
    /// At the next check, or at this time if that is earlier.
    AtLatest(i64),
    /// The broker has been changed, so every check so far is out of date.
    AfterNewCheck,
}

impl<G: RepairGate> Repairer<G> {
    pub(crate) fn new(settings: RepairSettings<G>, handle: WatchHandle) -> Self {
        Self {
            settings,
            counts: handle.latest_status().repair_counts,
            handle,
            cluster: None,
            left: BTreeSet::new(),
            setback: None,
            misses: 0,
            paused_until: 0,
            bridges_seen: BTreeMap::new(),
        }
    }

    /// Repairs until `stop` becomes true. A repair that has begun is then finished, if the broker
    /// answers in time. `announce` gets each event, and must not block.
    pub(crate) async fn run(mut self, announce: impl Fn(&Event), mut stop: watch::Receiver<bool>) {
        let mut checks_seen = 0;
        let mut next = Next::AtNextCheck;
        loop {
            if unless_stopped(&mut stop, self.wait(&next, checks_seen))
                .await
                .is_none()
            {
                return;
            }
            let status = self.handle.latest_status();
            checks_seen = status.attempts;
            next = match (status.current(), status.last_attempt) {
                (Ok(checked), Some(began)) => {
                    let age = began.elapsed().as_secs_f64();
                    let began = (self.settings.clock.precise_now() - age) as i64;
                    self.act_on(checked, began, &announce, &mut stop).await
                }
                _ => Next::AtNextCheck,
            };
        }
    }

    async fn wait(&self, next: &Next, checks_seen: u64) {
        let next_check = async {
            let mut status = self.handle.status.clone();
            // The watcher outlives the repairer, so this cannot fail.
            let _ = status
                .wait_for(|status| status.attempts > checks_seen)
                .await;
        };
        match next {
            Next::AtNextCheck => next_check.await,
            Next::AfterNewCheck => self.handle.refresh().await,
            Next::AtLatest(time) => {
                let seconds = (time - self.settings.clock.now()).max(1).unsigned_abs();
                tokio::select! {
                    () = next_check => {}
                    () = sleep(Duration::from_secs(seconds)) => {}
                }
            }
        }
    }

    /// Says what is left of this check's dead bindings, and repairs the rest. `began` is when the
    /// check began.
    async fn act_on(
        &mut self,
        checked: &CheckedSnapshot,
        began: i64,
        announce: &impl Fn(&Event),
        stop: &mut watch::Receiver<bool>,
    ) -> Next {
        let now = self.settings.clock.now();
        if self.cluster.is_none() {
            self.cluster.clone_from(&checked.snapshot.cluster);
        }
        let bridges = decision::bridges(&checked.snapshot);
        self.bridges_seen.retain(|name, _| bridges.contains(name));
        for bridge in &bridges {
            self.bridges_seen.entry((*bridge).clone()).or_insert(now);
        }
        if bridges.is_empty() && decision::dead_bindings(checked).is_empty() {
            self.left.clear();
            self.forget_misses();
            return Next::AtNextCheck;
        }

        if let Some(cluster) = &self.cluster
            && !checked.snapshot.may_be_cluster(cluster)
        {
            let why = format!(
                "the address no longer leads to cluster {cluster}. If the cluster was only \
                 renamed, restart the watcher"
            );
            return self.miss(Some(Setback::Refused(why)), announce);
        }
        let (limits, decision) = match unless_stopped(stop, self.decide(checked, began)).await {
            Some(Ok(decided)) => decided,
            Some(Err(cause)) => return self.miss(Some(Setback::Failed(cause)), announce),
            None => return Next::AtNextCheck,
        };
        self.announce_left(decision.left, announce);
        if !decision.has_job {
            return decision.retry_at.map_or(Next::AtNextCheck, Next::AtLatest);
        }
        if now < self.paused_until {
            return Next::AtLatest(self.paused_until);
        }
        self.repair(limits, announce, stop).await
    }

    async fn decide(
        &mut self,
        checked: &CheckedSnapshot,
        began: i64,
    ) -> Result<(Limits, Decision), String> {
        let RepairSettings {
            gate,
            clock,
            budget,
            ..
        } = &mut self.settings;
        let now = clock.now();
        let past = gate.past_repairs(&checked.snapshot, now - REMEMBERED_SECONDS)?;
        let limits = Limits::new(now, *budget, &past, &self.bridges_seen);
        let plan = gate.plan(&checked.snapshot, limits.filter()).await?;
        let decision = Decision::new(checked, began, &plan, limits.clone(), gate.refusal()?);
        Ok((limits, decision))
    }

    fn announce_left(&mut self, left: BTreeSet<Left>, announce: &impl Fn(&Event)) {
        for new in left.difference(&self.left) {
            self.settings
                .gate
                .record_left(&new.vhost, &new.exchange, &new.why);
            self.counts.add(new.cause.outcome());
            announce(&reports::of_left(self.settings.clock.now(), new));
        }
        self.left = left;
    }

    /// Has the gate run one round of the jobs that `limits` allow.
    async fn repair(
        &mut self,
        mut limits: Limits,
        announce: &impl Fn(&Event),
        stop: &mut watch::Receiver<bool>,
    ) -> Next {
        let has_begun = Cell::new(false);
        let result = {
            let RepairSettings { gate, vhost, .. } = &mut self.settings;
            let filter = limits.filter();
            let mut round = pin!(gate.repair(vhost.as_ref(), filter, |job| {
                let may_run = limits.take(job).is_ok();
                has_begun.set(has_begun.get() || may_run);
                may_run
            }));
            match unless_stopped(stop, &mut round).await {
                Some(result) => result,
                None if !has_begun.get() => return Next::AtNextCheck,
                None => timeout(TIME_TO_FINISH, round)
                    .await
                    .unwrap_or(Err(Setback::Stopped)),
            }
        };
        let attempts = match result {
            Ok(attempts) if !attempts.is_empty() => attempts,
            // The gate's own read found nothing to do. Somebody else may have done it.
            Ok(_) => return self.miss(None, announce),
            Err(setback) => return self.miss(Some(setback), announce),
        };

        self.forget_misses();
        for attempt in &attempts {
            self.counts.add(match attempt.failure {
                None => RepairOutcome::Repaired,
                Some(_) => RepairOutcome::Failed,
            });
            announce(&reports::of_attempt(self.settings.clock.now(), attempt));
        }
        Next::AfterNewCheck
    }

    /// Pauses after the gate has run no job, and announces why unless that was said last time.
    fn miss(&mut self, setback: Option<Setback>, announce: &impl Fn(&Event)) -> Next {
        let now = self.settings.clock.now();
        self.paused_until =
            now + PAUSES_AFTER_MISSES[self.misses.min(PAUSES_AFTER_MISSES.len() - 1)];
        self.misses += 1;
        let Some(setback) = setback else {
            return Next::AfterNewCheck;
        };
        if self.setback.as_ref() != Some(&setback) {
            self.counts.add(setback.outcome());
            announce(&reports::of_setback(now, &setback));
            self.setback = Some(setback);
        }
        Next::AtLatest(self.paused_until)
    }

    fn forget_misses(&mut self) {
        self.setback = None;
        self.misses = 0;
        self.paused_until = 0;
    }
}

async fn unless_stopped<T>(
    stop: &mut watch::Receiver<bool>,
    work: impl Future<Output = T>,
) -> Option<T> {
    let stopped = async {
        // Without a sender, nobody is left to run the repairer for.
        let _ = stop.wait_for(|is_stopped| *is_stopped).await;
    };
    super::watcher::unless_stopped(stopped, work).await
}
