//! The time, as snapshots and the journal store it.

/// RFC 3339 in UTC, to the second.
pub(crate) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
