//! The time, as snapshots, the journal and changes have it.

use std::sync::LazyLock;
use std::time::Instant;

use unrouted_core::changes::Moment;

/// RFC 3339 in UTC, to the second.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

/// Milliseconds since 1970.
pub(crate) fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub(crate) fn moment() -> Moment {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    Moment::new(now_ms(), START.elapsed().as_millis() as i64)
}
