//! When to poll and when to check. Left to itself, it spends at most 1.5% of the time reading the broker.

use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_secs(5);
const CHECK: Duration = Duration::from_secs(30);
/// Over a slow link a read takes long and costs little.
const SLOWEST: Duration = Duration::from_secs(300);
/// Clients bind again for some seconds after a restart, and that is when bindings die.
const AFTERSHOCK: Duration = Duration::from_secs(10);
/// How late a round may be before its result is no longer served as current.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Pace {
    fixed: Option<Duration>,
    polls_are_dear: bool,
    next_poll: Instant,
    next_check: Instant,
    interval: Duration,
    last_check_took: Duration,
    is_shaken: bool,
}

impl Pace {
    pub(super) fn new(fixed: Option<Duration>, polls_are_dear: bool) -> Self {
        let (now, interval) = (Instant::now(), fixed.unwrap_or(CHECK));
        Self {
            fixed,
            polls_are_dear,
            next_poll: now,
            next_check: now,
            interval,
            last_check_took: Duration::ZERO,
            is_shaken: false,
        }
    }

    pub(super) fn poll_is_due(&self) -> bool {
        self.next_poll <= Instant::now()
    }

    pub(super) fn check_is_due(&self) -> bool {
        self.next_check <= Instant::now()
    }

    pub(super) fn next(&self) -> Instant {
        self.next_poll.min(self.next_check)
    }

    pub(super) fn interval(&self) -> Duration {
        self.interval
    }

    pub(super) fn overdue_at(&self) -> Instant {
        self.next() + GRACE + 2 * self.last_check_took
    }

    pub(super) fn hurry(&mut self) {
        self.next_check = Instant::now();
    }

    pub(super) fn after_upheaval(&mut self) {
        self.hurry();
        self.is_shaken = true;
    }

    /// `cost` is how long the read took, if it worked.
    pub(super) fn polled(&mut self, cost: Option<Duration>) {
        self.next_poll = Instant::now()
            + match self.fixed {
                Some(interval) if self.polls_are_dear => interval,
                Some(interval) => interval.min(POLL),
                None => (200 * cost.unwrap_or_default()).clamp(POLL, SLOWEST),
            };
    }

    pub(super) fn checked(&mut self, cost: Option<Duration>, took: Duration) {
        if let Some(cost) = cost {
            (self.interval, self.last_check_took) = (
                self.fixed.unwrap_or((100 * cost).clamp(CHECK, SLOWEST)),
                took,
            );
        }
        let is_soon = cost.is_none() || std::mem::take(&mut self.is_shaken);
        self.next_check = Instant::now()
            + if is_soon {
                self.interval.min(AFTERSHOCK)
            } else {
                self.interval
            };
    }
}
