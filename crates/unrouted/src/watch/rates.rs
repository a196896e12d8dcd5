//! Turns the counts of the last polls into rates that do not jump.
//!
//! A *poll* is one read of the message counters. The broker updates some of those only every five
//! seconds, so one poll can see two updates and the next none.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use unrouted_core::Name;
use unrouted_core::traffic::Traffic;

/// A rate is an average over at most this time.
pub(crate) const AVERAGE_SECONDS: f64 = 60.0;
/// If nothing was counted for this long, the rate is zero.
const IDLE_SECONDS: f64 = 12.0;
/// A shorter time may hold no update of the counters at all.
const LEAST_SECONDS: f64 = 4.5;
/// An average between two updates needs at least this time.
const LEAST_SECONDS_BETWEEN_UPDATES: f64 = 9.0;

/// How many messages one poll has added, and how long after the poll before.
#[derive(Clone, Copy)]
pub(crate) struct Counted {
    pub(crate) seconds: f64,
    pub(crate) messages: f64,
}

/// Messages per second, for polls that have the oldest first. `None` if they span too little time.
pub(crate) fn steady_rate(polls: &[Counted]) -> Option<f64> {
    let polls = newest(polls, AVERAGE_SECONDS);
    let recent = newest(polls, IDLE_SECONDS);
    if seconds(recent) < LEAST_SECONDS {
        return None;
    }
    // From one update to another, the count and the time belong together exactly. This also leaves
    // out the quiet time before traffic began.
    let has_messages = |poll: &Counted| poll.messages > 0.0;
    if recent.iter().any(has_messages)
        && let Some(first) = polls.iter().position(has_messages)
        && let Some(last) = polls.iter().rposition(has_messages)
        && seconds(&polls[first + 1..=last]) >= LEAST_SECONDS_BETWEEN_UPDATES
    {
        return Some(average(&polls[first + 1..=last]));
    }
    Some(average(recent))
}

/// The fewest of the newest polls that span `wanted_seconds`, or else all.
fn newest(polls: &[Counted], wanted_seconds: f64) -> &[Counted] {
    let mut spanned = 0.0;
    let start = polls.iter().rposition(|poll| {
        spanned += poll.seconds;
        spanned >= wanted_seconds
    });
    &polls[start.unwrap_or(0)..]
}

fn seconds(polls: &[Counted]) -> f64 {
    polls.iter().map(|poll| poll.seconds).sum()
}

fn average(polls: &[Counted]) -> f64 {
    polls.iter().map(|poll| poll.messages).sum::<f64>() / seconds(polls)
}

/// Figures about the messages that clients published to one exchange.
#[derive(Clone, Copy, Default)]
pub(crate) struct ExchangeFigures {
    pub(crate) incoming: f64,
    /// Each copy of a message counts, so this can be higher than `incoming`.
    pub(crate) routed: f64,
    pub(crate) unroutable: f64,
}

/// By vhost and exchange. An exchange without traffic is left out.
type ByExchange = BTreeMap<(Name, Name), ExchangeFigures>;

/// The rates of all exchanges, in messages per second.
pub(crate) struct ExchangeRates {
    /// The time that they are an average of.
    pub(crate) seconds: f64,
    pub(crate) by_exchange: ByExchange,
}

/// For each poll of the last minute, oldest first: its seconds and its counts.
#[derive(Default)]
pub(super) struct LastMinute(VecDeque<(f64, ByExchange)>);

impl LastMinute {
    /// Adds the traffic since the previous poll. `None` until enough time has been counted without
    /// a break.
    pub(super) fn add_poll(&mut self, traffic: &Traffic) -> Option<ExchangeRates> {
        let Some(seconds) = traffic.seconds.filter(|seconds| *seconds > 0.0) else {
            self.0.clear();
            return None;
        };
        let mut counts = ByExchange::new();
        for (exchange, flow) in &traffic.flows {
            let figures = ExchangeFigures {
                incoming: flow.published as f64,
                routed: flow.routed.values().sum::<u64>() as f64,
                unroutable: flow.drops.total() as f64,
            };
            counts.insert(exchange.clone(), figures);
        }
        self.0.push_back((seconds, counts));
        while self.seconds() - self.0[0].0 >= AVERAGE_SECONDS {
            self.0.pop_front();
        }
        (self.seconds() >= LEAST_SECONDS).then(|| self.rates())
    }

    fn seconds(&self) -> f64 {
        self.0.iter().map(|(seconds, _)| seconds).sum()
    }

    fn rates(&self) -> ExchangeRates {
        let exchanges: BTreeSet<_> = self.0.iter().flat_map(|(_, it)| it.keys()).collect();
        let mut by_exchange = ByExchange::new();
        for exchange in exchanges {
            let rates = ExchangeFigures {
                incoming: self.rate(exchange, |counts| counts.incoming),
                routed: self.rate(exchange, |counts| counts.routed),
                unroutable: self.rate(exchange, |counts| counts.unroutable),
            };
            by_exchange.insert(exchange.clone(), rates);
        }
        ExchangeRates {
            seconds: self.seconds(),
            by_exchange,
        }
    }

    fn rate(&self, exchange: &(Name, Name), figure: fn(&ExchangeFigures) -> f64) -> f64 {
        let counted = |(seconds, counts): &(f64, ByExchange)| Counted {
            seconds: *seconds,
            messages: counts.get(exchange).map_or(0.0, figure),
        };
        let polls: Vec<Counted> = self.0.iter().map(counted).collect();
        steady_rate(&polls).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate after each poll, of a counter that is updated every five seconds.
    fn rates(poll_seconds: f64, polls: u32, total_at: impl Fn(f64) -> f64) -> Vec<Option<f64>> {
        let read = |poll: u32| total_at((f64::from(poll) * poll_seconds / 5.0).floor() * 5.0);
        let counted = |poll| Counted {
            seconds: poll_seconds,
            messages: read(poll) - read(poll - 1),
        };
        let all: Vec<Counted> = (1..=polls).map(counted).collect();
        (1..=all.len())
            .map(|end| steady_rate(&all[..end]))
            .collect()
    }

    #[test]
    fn a_steady_flow_shows_as_steady_whatever_the_time_between_polls() {
        for poll_seconds in [1.0, 3.0, 5.1, 7.0] {
            let after_a_minute = (60.0 / poll_seconds) as usize;
            for rate in &rates(poll_seconds, 200, |time| 12.0 * time)[after_a_minute..] {
                let rate = rate.unwrap();
                assert!((11.0..=13.0).contains(&rate), "{poll_seconds}: {rate}");
            }
        }
    }

    #[test]
    fn a_flow_shows_in_full_soon_after_it_begins_and_as_zero_soon_after_it_ends() {
        let rates = rates(1.0, 200, |time| 12.0 * (time.clamp(100.0, 150.0) - 100.0));
        assert_eq!(rates[2], None);
        assert_eq!(rates[99], Some(0.0));
        assert_eq!(rates[115], Some(12.0));
        assert_eq!(rates[162], Some(0.0));
    }
}
