//! Works out how far a node's clock is from ours, from the times at which its pages arrive.

/// A smaller difference is left alone. It may only be the time that a page takes to arrive.
pub(super) const TOLERANCE_MS: i64 = 200;
/// Two clocks are taken to drift apart by at most one millisecond in this many.
const DRIFT: i64 = 500;

/// One moment, by two clocks of one machine.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub(super) wall_ms: i64,
    steady_ms: i64,
}

impl Moment {
    /// `wall_ms` counts from 1970. `steady_ms` is by a clock that is never set.
    pub fn new(wall_ms: i64, steady_ms: i64) -> Self {
        Self { wall_ms, steady_ms }
    }
}

/// The steady clocks are compared, so that it shows at once when either wall clock is set.
#[derive(Default)]
pub(super) struct NodeClock {
    /// When the page that was delayed least was sent, and when it arrived.
    fastest: Option<(i64, i64)>,
}

impl NodeClock {
    /// What to add to a time of the node, given one more page.
    pub(super) fn correction(&mut self, sent: Moment, arrived: Moment) -> i64 {
        let lag = arrived.steady_ms.saturating_sub(sent.steady_ms);
        let mut delay = 0;
        if let Some((earlier_sent, earlier_arrived)) = self.fastest {
            let drift = sent.steady_ms.saturating_sub(earlier_sent) / DRIFT;
            let least_lag = earlier_arrived.saturating_sub(earlier_sent);
            delay = lag.saturating_sub(least_lag.saturating_add(drift)).max(0);
        }
        if delay == 0 {
            self.fastest = Some((sent.steady_ms, arrived.steady_ms));
        }
        let difference = arrived.wall_ms.saturating_sub(sent.wall_ms);
        match difference.saturating_sub(delay) {
            small if small.unsigned_abs() <= TOLERANCE_MS.unsigned_abs() => 0,
            large => large,
        }
    }
}
