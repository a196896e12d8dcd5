//! Times as whole seconds since 1970, and as people write them.

use std::time::{Duration, SystemTime};

pub(crate) fn precisely_now() -> f64 {
    SystemTime::now()
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

pub(crate) fn now() -> i64 {
    precisely_now() as i64
}

pub(crate) fn system_time(time: i64) -> SystemTime {
    const YEAR_9999: i64 = 253_402_300_799;
    SystemTime::UNIX_EPOCH + Duration::from_secs(time.clamp(0, YEAR_9999) as u64)
}

/// RFC 3339, in UTC.
pub(crate) fn written(time: i64) -> String {
    humantime::format_rfc3339_seconds(system_time(time)).to_string()
}

/// RFC 3339, a date, or a count of seconds or milliseconds since 1970. Without an offset it is UTC.
pub(crate) fn instant(text: &str) -> Result<i64, String> {
    let text = text.trim();
    if let Some(number) = text
        .parse::<f64>()
        .ok()
        .filter(|number| (1e8..1e14).contains(number))
    {
        return Ok(if number > 1e11 {
            number / 1000.0
        } else {
            number
        } as i64);
    }
    let zoned = || {
        let (local, zone) = text.split_at(
            text.rfind(['+', '-'])
                .filter(|place| *place >= "2000-01-01T00:00:00".len())?,
        );
        let zone: i64 = Some(zone.replace(':', ""))
            .filter(|zone| zone.len() == 5)?
            .parse()
            .ok()?;
        Some((local.trim(), zone / 100 * 3600 + zone % 100 * 60))
    };
    let (local, offset) = zoned().unwrap_or((text, 0));
    let parsed = ["", ":00", " 00:00:00"]
        .iter()
        .find_map(|rest| humantime::parse_rfc3339_weak(&format!("{local}{rest}")).ok());
    let since = parsed.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    since
        .map(|since| since.as_secs() as i64 - offset)
        .ok_or_else(|| format!("{text:?} is not a time such as 2026-03-01T02:14:00Z"))
}

/// The same, or a duration that means so long ago.
pub(crate) fn moment(text: &str) -> Result<i64, String> {
    let ago =
        humantime::parse_duration(text).map(|ago| now().saturating_sub_unsigned(ago.as_secs()));
    ago.or_else(|_| instant(text))
        .map_err(|cause| cause + ", nor a duration such as 2h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ways_that_logs_write_one_time_agree() {
        for text in [
            "2026-03-01T02:14:00Z",
            "2026-03-01T03:44:00.5+01:30",
            "2026-02-28 21:14:00 -0500",
            "2026-03-01 02:14",
            "1772331240",
            "1772331240123",
        ] {
            assert_eq!(
                instant(text).map(written).as_deref(),
                Ok("2026-03-01T02:14:00Z"),
                "{text}"
            );
        }
        assert!(instant("02:14").is_err() && instant("7").is_err());
    }
}
