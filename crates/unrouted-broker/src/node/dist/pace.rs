//! Tells whether the network is so slow that the node should compress its pages.

use std::time::Duration;

/// A node compresses faster than this, and a page shrinks to a fraction of its size.
const SLOW_BYTES_PER_SECOND: f64 = 40e6;
/// A shorter wait may be no more than a pause of one process.
const SHORTEST_TELLING_WAIT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct NetworkPace {
    bytes: usize,
    waited: Duration,
    is_slow: bool,
}

impl NetworkPace {
    /// `waited` is the time from a frame's first bytes to its last.
    pub(super) fn record(&mut self, bytes: usize, waited: Duration) {
        self.bytes += bytes;
        self.waited += waited;
        let bytes_per_second = self.bytes as f64 / self.waited.as_secs_f64();
        // Compressed pages are small and so arrive at once. That must not undo the decision.
        self.is_slow |=
            self.waited >= SHORTEST_TELLING_WAIT && bytes_per_second < SLOW_BYTES_PER_SECOND;
    }

    pub(super) fn is_slow(&self) -> bool {
        self.is_slow
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_pages(count: usize, microseconds_each: u64) -> NetworkPace {
        let mut pace = NetworkPace::default();
        for _ in 0..count {
            pace.record(120_000, Duration::from_micros(microseconds_each));
        }
        pace
    }

    #[test]
    fn a_slow_network_stays_slow_when_the_pages_have_shrunk() {
        let mut pace = after_pages(3, 20_000);
        assert!(pace.is_slow());
        pace.record(100_000_000, Duration::ZERO);
        assert!(pace.is_slow());
    }

    #[test]
    fn neither_many_fast_pages_nor_one_short_pause_is_a_slow_network() {
        assert!(!after_pages(1000, 200).is_slow());
        assert!(!after_pages(1, 20_000).is_slow());
    }
}
