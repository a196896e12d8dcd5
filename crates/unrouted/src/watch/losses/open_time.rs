//! Decides up to when the history may say that everything was counted.
//!
//! A loss is booked some reads after it happens. Until then its time is *open*, so that
//! `losses --since` does not call it free of losses.

use std::collections::VecDeque;

/// The first sign of a loss can take this many reads, and as long as the broker's statistics do.
const FEWEST_OPEN_READS: usize = 3;
const FEWEST_OPEN_SECONDS: i64 = 15;
/// A doubt that no read settles must not keep all later time open.
const MOST_OPEN_READS: usize = 40;
const MOST_OPEN_SECONDS: i64 = 200;

/// The times of the latest reads. All time before the first is closed.
#[derive(Default)]
pub(super) struct OpenTime(VecDeque<i64>);

impl OpenTime {
    /// Adds a read, and returns the start and the end of the span that it closes.
    pub(super) fn close_what_is_booked(&mut self, now: i64, has_unbooked: bool) -> (i64, i64) {
        let (reads, seconds) = match has_unbooked {
            true => (MOST_OPEN_READS, MOST_OPEN_SECONDS),
            false => (FEWEST_OPEN_READS, FEWEST_OPEN_SECONDS),
        };
        // The clock may have been set back.
        self.0.retain(|earlier| *earlier <= now);
        self.0.push_back(now);
        let since = self.0[0];
        while self.0.len() > reads + 1 && now - self.0[1] >= seconds {
            self.0.pop_front();
        }
        (since, self.0[0])
    }

    /// For a read that lacks something. What was not booked before it may never be, as after a
    /// restart, so the lack is about all the open time.
    pub(super) fn close_all(&mut self, now: i64) -> (i64, i64) {
        let since = self.0.front().map_or(now, |first| now.min(*first));
        self.0 = VecDeque::from([now]);
        (since, now)
    }
}
