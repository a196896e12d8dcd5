//! Keeps the traffic of the last minutes for diagnoses, and of the last seconds for rates.
//!
//! A *poll* is one read of the message counters. A *diagnosis* is the part of a check that says why
//! an exchange loses messages.

use std::collections::VecDeque;

use unrouted_core::traffic::{DropTimeline, Traffic};

/// How far back a diagnosis looks.
pub(super) const DIAGNOSIS_SECONDS: f64 = 300.0;
/// For diagnoses, polls are merged into periods of this length to save memory.
const PERIOD_SECONDS: f64 = DIAGNOSIS_SECONDS / 10.0;
/// How far back a rate looks.
const RATE_SECONDS: f64 = 12.0;

/// Both lists have the oldest traffic first.
#[derive(Default)]
pub(super) struct RecentTraffic {
    /// For diagnoses: the last [`DIAGNOSIS_SECONDS`], with several polls in each entry.
    periods: VecDeque<Traffic>,
    /// For rates: the last [`RATE_SECONDS`], with one poll in each entry.
    polls: VecDeque<Traffic>,
    /// When the drops in `periods` were counted, and which bindings were dead then.
    pub(super) timeline: DropTimeline,
}

impl RecentTraffic {
    /// Adds the traffic since the previous poll, and returns that of the last few polls.
    ///
    /// A poll that failed, or was the first, measures no time. The result is then empty.
    pub(super) fn add_poll(&mut self, now: f64, traffic: Traffic) -> Traffic {
        if seconds(&traffic) <= 0.0 {
            return Traffic::default();
        }
        match self.periods.back_mut() {
            Some(period) if seconds(period) < PERIOD_SECONDS => period.extend(&traffic),
            // The newest period is full, or there is none yet.
            _ => self.periods.push_back(traffic.clone()),
        }
        keep_last(&mut self.periods, DIAGNOSIS_SECONDS);
        let kept_seconds = self.periods.iter().map(seconds).sum();
        self.timeline.add_poll(now, &traffic, kept_seconds);
        self.polls.push_back(traffic);
        keep_last(&mut self.polls, RATE_SECONDS);
        sum(&self.polls)
    }

    pub(super) fn for_diagnosis(&self) -> Traffic {
        sum(&self.periods)
    }
}

fn seconds(traffic: &Traffic) -> f64 {
    traffic.seconds.unwrap_or_default()
}

/// Removes the oldest part for as long as the others are enough to span `wanted_seconds`.
fn keep_last(parts: &mut VecDeque<Traffic>, wanted_seconds: f64) {
    while parts.iter().skip(1).map(seconds).sum::<f64>() >= wanted_seconds {
        parts.pop_front();
    }
}

fn sum(parts: &VecDeque<Traffic>) -> Traffic {
    let mut total = Traffic::default();
    for part in parts {
        total.extend(part);
    }
    total
}
