//! Durations in options.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

/// Parses `90s`, `2m`, or a bare number of seconds.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => humantime::parse_duration(text)
            .map_err(|error| format!("{error}. Give a duration such as 90s or 2m"))?,
    };
    if duration.is_zero() || duration > LONGEST {
        return Err("the duration must be more than zero and at most 30 days".into());
    }
    Ok(duration)
}
