//! Decides when the queues' counters are read.
//!
//! A *poll* reads the counters of the exchanges. Those of many queues cost more, so they have a
//! budget of their own, and neither kind of read makes the other rarer.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;
use tracing::debug;

use super::CountedQueues;

/// The next read waits this many times as long as a read takes.
const WAIT_FACTOR: u32 = 400;
/// A possible loss needs a few more reads to be confirmed, so those come sooner.
const WAIT_FACTOR_IN_DOUBT: u32 = 200;
const SHORTEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// The cheapest of this many reads counts, so that one slow read does not stop the counting.
const COMPARED_READS: usize = 3;
/// A check that the counting asks for comes at most this often.
const SHORTEST_CHECK_WAIT: Duration = Duration::from_secs(10);

pub(crate) struct QueuePace {
    /// The operator has fixed the interval, so a read follows each poll.
    is_fixed: bool,
    costs: VecDeque<Duration>,
    /// `None` if the next read waits for a poll.
    next_read: Option<Instant>,
    is_first: bool,
    last_extra_check: Option<Instant>,
}

impl QueuePace {
    pub(crate) fn new(fixed_interval: Option<Duration>) -> Self {
        Self {
            is_fixed: fixed_interval.is_some(),
            costs: VecDeque::from([Duration::ZERO; COMPARED_READS]),
            next_read: Some(Instant::now()),
            is_first: true,
            last_extra_check: None,
        }
    }

    pub(crate) fn is_due(&self) -> bool {
        self.next_read.is_some_and(|next| next <= Instant::now())
    }

    /// Whether no read has been made yet.
    pub(crate) fn is_first(&self) -> bool {
        self.is_first
    }

    /// The earlier of the next read and `other`.
    pub(crate) fn next_read_or(&self, other: Instant) -> Instant {
        self.next_read.map_or(other, |next| next.min(other))
    }

    pub(crate) fn after_poll(&mut self) {
        if self.is_fixed {
            self.read_now();
        }
    }

    pub(crate) fn read_now(&mut self) {
        self.next_read = Some(Instant::now());
    }

    /// `cost` is how long the read took, or zero if it failed.
    pub(in crate::watch) fn after_read(&mut self, cost: Duration, counted: &CountedQueues) {
        self.costs.pop_front();
        self.costs.push_back(cost);
        let cost = self.costs.iter().min().copied().unwrap_or_default();
        let factor = if counted.is_in_doubt {
            WAIT_FACTOR_IN_DOUBT
        } else {
            WAIT_FACTOR
        };
        let wait = (factor * cost).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        debug!(
            ?cost,
            ?wait,
            "scheduled the next read of the queues' counters"
        );
        self.next_read = (!self.is_fixed).then(|| Instant::now() + wait);
        self.is_first = false;
    }

    /// Whether a check may be brought forward now. On a broker whose queues change all the time,
    /// that at most doubles the number of checks.
    pub(crate) fn allows_extra_check(&mut self, check_interval: Duration) -> bool {
        let wait = SHORTEST_CHECK_WAIT.max(check_interval);
        if self
            .last_extra_check
            .is_some_and(|last| last.elapsed() < wait)
        {
            return false;
        }
        self.last_extra_check = Some(Instant::now());
        true
    }
}
