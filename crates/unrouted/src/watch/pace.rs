//! Decides when to poll and when to check.
//!
//! Unless the operator fixes the interval, polls take at most 0.5% of the time and checks 1%. Extra
//! checks come on top of that while a node is down or has just come back: see [`Unsettled`].
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings. A *round* is one pass of the watcher's loop, with a poll, a check or both.

use std::time::Duration;

use tokio::time::Instant;
use tracing::debug;
use unrouted_core::changes::News;

use super::broker::WatchedBroker;
use super::unsettled::Unsettled;

const SHORTEST_POLL_INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// Intervals have a limit, because over a slow link a read takes long and yet costs little.
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// The next poll waits this many times as long as a poll takes.
const POLL_WAIT_FACTOR: u32 = 200;
/// The cheapest of this many polls counts, so that one slow poll does not stop the counting. The
/// polls before the first count as free, so that the first rates come within seconds.
const COMPARED_POLLS: usize = 3;
/// The next check waits this many times as long as the last one kept the broker busy.
const CHECK_WAIT_FACTOR: u32 = 100;
/// The wait after a failed check, and for a second check after the cluster changed. Clients bind
/// again for some seconds after a restart, and that is when bindings die.
const RECHECK_INTERVAL: Duration = Duration::from_secs(10);
/// A watcher that repairs, and lacks the broker's events, polls at least this often for
/// [`EAGER_TIME`] after a node's change. It could otherwise miss the node's return for minutes.
const EAGER_POLL_INTERVAL: Duration = Duration::from_secs(10);
const EAGER_TIME: Duration = Duration::from_secs(300);
/// How late a round may be before the last check no longer counts as current.
const ALLOWED_DELAY: Duration = Duration::from_secs(10);

pub(super) struct CheckTiming {
    /// For how long the check kept the broker busy.
    pub(super) cost: Duration,
    /// How long the check took in all, with waiting and analysis.
    pub(super) duration: Duration,
}

pub(super) struct Pace {
    fixed_check_interval: Option<Duration>,
    fixed_poll_interval: Option<Duration>,
    check_interval: Duration,
    next_poll: Instant,
    next_check: Instant,
    poll_costs: [Duration; COMPARED_POLLS],
    last_check_duration: Duration,
    /// The cluster has changed, so the next successful check is soon followed by another.
    needs_recheck: bool,
    has_checked: bool,
    /// Whether a repair waits for the checks, so that more reads are worth their cost.
    is_eager: bool,
    unsettled: Unsettled,
}

impl Pace {
    /// The first poll and the first check are due at once.
    pub(super) fn new(fixed_interval: Option<Duration>, broker: &impl WatchedBroker) -> Self {
        // A fixed interval is for checks. Cheap polls stay frequent, and expensive ones follow it.
        let fixed_poll_interval = if broker.polls_are_expensive() {
            fixed_interval
        } else {
            fixed_interval.map(|interval| interval.min(SHORTEST_POLL_INTERVAL))
        };
        let now = Instant::now();
        Self {
            fixed_check_interval: fixed_interval,
            fixed_poll_interval,
            check_interval: fixed_interval.unwrap_or(SHORTEST_CHECK_INTERVAL),
            next_poll: now,
            next_check: now,
            poll_costs: [Duration::ZERO; COMPARED_POLLS],
            last_check_duration: Duration::ZERO,
            needs_recheck: false,
            has_checked: false,
            is_eager: false,
            unsettled: Unsettled::new(),
        }
    }

    pub(super) fn be_eager(&mut self) {
        self.is_eager = true;
    }

    pub(super) fn poll_is_due(&self) -> bool {
        self.next_poll <= Instant::now()
    }

    pub(super) fn check_is_due(&self) -> bool {
        self.next_check_of_any_kind() <= Instant::now()
    }

    fn next_check_of_any_kind(&self) -> Instant {
        let extra = self.unsettled.next_check();
        extra.map_or(self.next_check, |extra| extra.min(self.next_check))
    }

    /// When the next poll or check is due.
    pub(super) fn next_round(&self) -> Instant {
        self.next_poll.min(self.next_check_of_any_kind())
    }

    /// The usual time between checks.
    pub(super) fn interval(&self) -> Duration {
        self.check_interval
    }

    /// If the next round has not ended by this time, the broker has stopped answering.
    pub(super) fn overdue_at(&self) -> Instant {
        // The round may include a check, which may take twice as long as the last one.
        self.next_round() + ALLOWED_DELAY + 2 * self.last_check_duration
    }

    pub(super) fn check_now(&mut self) {
        self.next_check = Instant::now();
    }

    pub(super) fn after_cluster_change(&mut self) {
        debug!("the nodes that answer have changed, so the next check starts now");
        self.check_now();
        self.needs_recheck = true;
        // That the broker answers the watcher's first poll is no change of a node.
        if self.has_checked {
            self.unsettled.note_node_change();
            self.poll_eagerly();
        }
    }

    /// `None` stands for news that was lost, which may have had any change.
    pub(super) fn after_news(&mut self, news: Option<&News>) {
        match news {
            Some(news) => self.unsettled.take_news(news),
            None => self.unsettled.note_new_binding(),
        }
    }

    fn poll_eagerly(&mut self) {
        if self.is_eager && self.unsettled.is_blind_within(EAGER_TIME) {
            self.next_poll = self.next_poll.min(Instant::now() + EAGER_POLL_INTERVAL);
        }
    }

    /// `cost` is how long the poll took, or zero if it failed.
    pub(super) fn after_poll(&mut self, cost: Duration) {
        self.poll_costs.rotate_right(1);
        self.poll_costs[0] = cost;
        let cost = self.poll_costs.into_iter().min().unwrap_or_default();
        let by_cost = (POLL_WAIT_FACTOR * cost).clamp(SHORTEST_POLL_INTERVAL, LONGEST_INTERVAL);
        let wait = self.fixed_poll_interval.unwrap_or(by_cost);
        debug!(?cost, ?wait, "scheduled the next poll");
        self.next_poll = Instant::now() + wait;
        self.poll_eagerly();
    }

    pub(super) fn after_check(&mut self, timing: CheckTiming) {
        let CheckTiming { cost, duration } = timing;
        let by_cost = (CHECK_WAIT_FACTOR * cost).clamp(SHORTEST_CHECK_INTERVAL, LONGEST_INTERVAL);
        self.check_interval = self.fixed_check_interval.unwrap_or(by_cost);
        self.last_check_duration = duration;
        self.has_checked = true;
        let was_due = self.next_check + duration <= Instant::now();
        // A binding can die some seconds after it was made, so an extra check has a second one too.
        self.needs_recheck |= self.unsettled.after_check(cost, was_due);
        if self.is_eager {
            self.unsettled.assume_new_binding();
        }
        let wait = if self.needs_recheck {
            self.check_interval.min(RECHECK_INTERVAL)
        } else {
            self.check_interval
        };
        self.needs_recheck = false;
        debug!(?cost, ?wait, "scheduled the next check");
        self.next_check = Instant::now() + wait;
    }

    pub(super) fn after_failed_check(&mut self) {
        self.has_checked = true;
        self.unsettled.after_failed_check();
        let wait = self.check_interval.min(RECHECK_INTERVAL);
        debug!(?wait, "scheduled another attempt to check");
        self.next_check = Instant::now() + wait;
    }
}
