//! Tells the time as seconds since 1970, and formats such times.

mod parse;
mod period;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

pub(crate) use parse::{Moment, parse_log_time};
pub(crate) use period::Period;

/// Tells the time. A test gives the watcher a clock that it controls.
#[derive(Clone)]
pub(crate) struct Clock(Arc<dyn Fn() -> f64 + Send + Sync>);

impl Clock {
    /// `read` returns seconds since 1970.
    pub(crate) fn new(read: impl Fn() -> f64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(read))
    }

    pub(crate) fn system() -> Self {
        Self::new(|| Timestamp::now().as_duration().as_secs_f64())
    }

    /// Seconds since 1970, with their fraction.
    pub(crate) fn precise_now(&self) -> f64 {
        (self.0)()
    }

    /// Whole seconds since 1970.
    pub(crate) fn now(&self) -> i64 {
        self.precise_now() as i64
    }
}

/// Whole seconds since 1970, by this machine's clock.
pub(crate) fn now() -> i64 {
    Timestamp::now().as_second()
}

/// Milliseconds since 1970, by this machine's clock.
pub(crate) fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

pub(crate) fn system_time(time: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(timestamp(time).as_second().unsigned_abs())
}

/// Formats a time as RFC 3339 in UTC, such as `2026-03-01T02:14:00Z`.
pub(crate) fn to_rfc3339(time: i64) -> String {
    timestamp(time).to_string()
}

/// The same for milliseconds since 1970. A whole second is written without a fraction.
pub(crate) fn ms_to_rfc3339(time_ms: i64) -> String {
    let second = to_rfc3339(time_ms / 1000);
    match time_ms % 1000 {
        fraction @ 1.. => format!("{}.{fraction:03}Z", second.trim_end_matches('Z')),
        _ => second,
    }
}

/// The last millisecond of the second that an event's `time` field names.
pub(crate) fn end_of_second(time: &serde_json::Value) -> Option<i64> {
    let time: Timestamp = time.as_str()?.parse().ok()?;
    Some(Period::second(time.as_second()).until_ms)
}

/// Formats the time of day in UTC, such as `02:14:00`.
pub(crate) fn time_of_day(time: i64) -> String {
    timestamp(time).strftime("%H:%M:%S").to_string()
}

/// A time before 1970 or at the very end of the year 9999 becomes the nearest that can be written.
fn timestamp(time: i64) -> Timestamp {
    let time = time.clamp(0, Timestamp::MAX.as_second());
    Timestamp::from_second(time).unwrap_or_default()
}
