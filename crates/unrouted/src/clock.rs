//! Converts between seconds since 1970 and the times that people and logs write.
//!
//! A date without a zone is in UTC. A time of day without a date or a zone is local.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::civil::{self, Date, DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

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

pub(crate) fn system_time(time: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(timestamp(time).as_second().unsigned_abs())
}

/// Formats a time as RFC 3339 in UTC, such as `2026-03-01T02:14:00Z`.
pub(crate) fn written(time: i64) -> String {
    timestamp(time).to_string()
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

/// Parses a time from a log: a date and time, or seconds or milliseconds since 1970.
///
/// A duration or a time of day is refused, because its meaning would depend on when the log is
/// read.
pub(crate) fn instant(text: &str) -> Result<i64, String> {
    let text = text.trim();
    match parse_absolute(text, &TimeZone::system()) {
        Some(parsed) => Ok(parsed?.time),
        None => Err(format!(
            "{text:?} is not a time such as 2026-03-01T02:14:00Z"
        )),
    }
}

// TRANSITIONAL: use `Moment::parse`, and show its `interpretation`.
pub(crate) fn moment(text: &str) -> Result<i64, String> {
    Ok(Moment::parse(text)?.time)
}

/// A time that a user typed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Moment {
    /// Seconds since 1970.
    pub(crate) time: i64,
    /// A sentence for the user that says which zone was taken, and which instant that gives. It
    /// is absent if the text needed no zone, or stated its offset.
    pub(crate) interpretation: Option<String>,
}

impl Moment {
    /// Parses `2h` (so long ago), `14:02` (the most recent such local time), or any form of
    /// [`instant`]. A last word may name the zone: `local`, `UTC`, `Europe/Berlin` or `+01:00`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::parse_in(text, &TimeZone::system())
    }

    /// Like [`Self::parse`], with `local` in place of this machine's zone.
    pub(crate) fn parse_in(text: &str, local: &TimeZone) -> Result<Self, String> {
        Self::parse_at(text, local, now())
    }

    fn parse_at(text: &str, local: &TimeZone, now: i64) -> Result<Self, String> {
        if let Ok(ago) = humantime::parse_duration(text) {
            return Ok(Self::exact(now.saturating_sub_unsigned(ago.as_secs())));
        }
        let text = text.trim();
        if let Some(parsed) = parse_absolute(text, local) {
            return parsed;
        }
        let (rest, zone) = split_zone(text, local);
        match parse_time_of_day(rest) {
            Some(time) => most_recent(text, time, zone.as_ref().unwrap_or(local), now),
            None => Err(format!(
                "{text:?} is not a time. Write 14:02, \"2026-03-01 14:02 local\", \
                 2026-03-01T13:02:00Z, or a duration such as 2h"
            )),
        }
    }

    fn exact(time: i64) -> Self {
        Self {
            time,
            interpretation: None,
        }
    }

    /// The moment at which clocks in `zone`, which then has `offset`, show `shown`.
    fn in_zone(text: &str, shown: DateTime, offset: Offset, zone: &TimeZone) -> Self {
        let time = seconds_since_1970(shown, offset);
        let interpretation = format!(
            "{text:?} is taken as {} in {}. That is {}.",
            shown.strftime("%Y-%m-%d %H:%M:%S"),
            zone_name(zone, offset),
            written(time)
        );
        Self {
            time,
            interpretation: Some(interpretation),
        }
    }
}

/// Parses the forms that do not depend on the present time. `None` means that `text` has none of
/// them. An error means that it has one, but does not name exactly one instant.
fn parse_absolute(text: &str, local: &TimeZone) -> Option<Result<Moment, String>> {
    if let Some(time) = parse_unix_time(text) {
        return Some(Ok(Moment::exact(time)));
    }
    let (rest, named_zone) = split_zone(text, local);
    let rest = without_fraction(rest);
    let pieces = Pieces::parse(&rest).ok()?;
    if pieces.date().year() < 1970 {
        return None;
    }
    let time_of_day = pieces.time().unwrap_or(Time::midnight());
    let shown = pieces.date().to_datetime(time_of_day);

    if let Some(offset) = pieces.to_numeric_offset() {
        let contradicts = |zone: TimeZone| zone.to_fixed_offset().ok() != Some(offset);
        if named_zone.is_some_and(contradicts) {
            return Some(Err(format!("{text:?} has two time zones. Remove one")));
        }
        return Some(Ok(Moment::exact(seconds_since_1970(shown, offset))));
    }
    let zone_in_brackets = pieces.to_time_zone().ok()?;
    match named_zone.or(zone_in_brackets) {
        Some(zone) => Some(resolve(text, shown, &zone)),
        None => Some(Ok(assume_utc(text, shown))),
    }
}

/// Parses seconds or milliseconds since 1970. Their sizes tell them apart from 1973 onwards.
fn parse_unix_time(text: &str) -> Option<i64> {
    let number: f64 = text.parse().ok()?;
    if !(1e8..1e14).contains(&number) {
        return None;
    }
    let is_milliseconds = number > 1e11;
    if is_milliseconds {
        Some((number / 1000.0) as i64)
    } else {
        Some(number as i64)
    }
}

fn parse_time_of_day(text: &str) -> Option<Time> {
    Time::strptime("%H:%M", text)
        .or_else(|_| Time::strptime("%H:%M:%S%.f", text))
        .ok()
}

/// Splits off the last word if it names a zone.
fn split_zone<'a>(text: &'a str, local: &TimeZone) -> (&'a str, Option<TimeZone>) {
    let Some((rest, word)) = text.rsplit_once(char::is_whitespace) else {
        return (text, None);
    };
    // Only offsets go to the general parser. It would read "UTC+2" as POSIX does: two hours west.
    let zone = if word.starts_with(['+', '-']) {
        DateTimeParser::new().parse_time_zone(word).ok()
    } else if word.eq_ignore_ascii_case("local") {
        Some(local.clone())
    } else if word.starts_with(char::is_alphabetic) {
        TimeZone::get(word).ok()
    } else {
        None
    };
    match zone {
        Some(zone) => (rest.trim_end(), Some(zone)),
        None => (text, None),
    }
}

/// Removes the fraction of a second. We do not use it, and jiff refuses more than nine digits.
fn without_fraction(text: &str) -> String {
    match text.split_once('.') {
        Some((before, after)) if before.matches(':').count() == 2 => {
            let after = after.trim_start_matches(|digit: char| digit.is_ascii_digit());
            format!("{before}{after}")
        }
        _ => text.to_owned(),
    }
}

fn assume_utc(text: &str, shown: DateTime) -> Moment {
    let time = seconds_since_1970(shown, Offset::UTC);
    let interpretation = format!(
        "{text:?} has no time zone, so it is taken as UTC: {}. \
         For local time, write \"{text} local\".",
        written(time)
    );
    Moment {
        time,
        interpretation: Some(interpretation),
    }
}

/// Finds when clocks in `zone` show `shown`. Refuses a time that a clock change skips or repeats.
fn resolve(text: &str, shown: DateTime, zone: &TimeZone) -> Result<Moment, String> {
    let with_offset = |offset| Pieces::from(shown).with_offset(offset).to_string();
    let name = zone.iana_name().unwrap_or("the local time zone");
    let date = shown.date();
    match zone.to_ambiguous_timestamp(shown).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(Moment::in_zone(text, shown, offset, zone)),
        AmbiguousOffset::Fold { before, after } => Err(format!(
            "{text:?} occurs twice on {date} in {name}, because the clocks go back. \
             Write {} for the first time, or {} for the second",
            with_offset(before),
            with_offset(after)
        )),
        AmbiguousOffset::Gap { before, after } => Err(format!(
            "{text:?} does not exist on {date} in {name}, because the clocks go forward. \
             Write {} for the time before the change, or {} for the time after it",
            with_offset(before),
            with_offset(after)
        )),
    }
}

/// Finds the last moment up to `now` at which clocks in `zone` showed `time`.
fn most_recent(text: &str, time: Time, zone: &TimeZone, now: i64) -> Result<Moment, String> {
    let clock_now = zone.to_datetime(timestamp(now));
    let today = clock_now.date().to_datetime(time);
    let has_passed = |offset| seconds_since_1970(today, offset) <= now;
    let passed_today = match zone.to_ambiguous_timestamp(today).offset() {
        // The time will occur a second time, but so far there is only one that can be meant.
        AmbiguousOffset::Fold { before, after } if has_passed(before) && !has_passed(after) => {
            return Ok(Moment::in_zone(text, today, before, zone));
        }
        _ => today <= clock_now,
    };
    if passed_today {
        return resolve(text, today, zone);
    }
    let yesterday = today.date().yesterday().unwrap_or(Date::MIN);
    resolve(text, yesterday.to_datetime(time), zone)
}

fn seconds_since_1970(shown: DateTime, offset: Offset) -> i64 {
    let start = civil::date(1970, 1, 1).at(0, 0, 0, 0);
    shown.duration_since(start).as_secs() - i64::from(offset.seconds())
}

fn zone_name(zone: &TimeZone, offset: Offset) -> String {
    if zone.is_unknown() {
        return "UTC, because this machine's time zone is not known".into();
    }
    match zone.iana_name() {
        Some("UTC" | "Etc/UTC") => "UTC".into(),
        Some(name) => format!("{name} (UTC{offset})"),
        None => format!("the time zone UTC{offset}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Berlin's rules, without need for a zone database. In 2026 its clocks go forward at 02:00
    /// on 29 March, and back at 03:00 on 25 October.
    fn central_europe() -> TimeZone {
        TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
    }

    fn parse(text: &str, now: &str) -> Result<Moment, String> {
        Moment::parse_at(text, &central_europe(), instant(now).unwrap())
    }

    fn in_utc(text: &str, now: &str) -> String {
        written(parse(text, now).unwrap().time)
    }

    const NOON: &str = "2026-07-01T12:00:00Z";

    #[test]
    fn the_ways_that_logs_write_one_time_agree() {
        for text in [
            "2026-03-01T02:14:00Z",
            "2026-03-01T02:14:00Z[UTC]",
            "2026-03-01T02:14:00Z UTC",
            "2026-03-01T02:14:00+00:00",
            "2026-03-01T03:44:00.5+01:30",
            "2026-03-01T03:14:00.123456789012+0100",
            "2026-02-28 21:14:00 -0500",
            "2026-02-28 22:44:00.999 -03:30",
            " 2026-03-01T02:14:00 ",
            "2026-03-01 02:14",
            "2026-03-01T02:14",
            "1772331240",
            "1772331240.9",
            "1772331240123",
        ] {
            let parsed = instant(text).map(written);
            assert_eq!(parsed.as_deref(), Ok("2026-03-01T02:14:00Z"), "{text}");
            assert_eq!(in_utc(text, NOON), "2026-03-01T02:14:00Z", "{text}");
        }
    }

    #[test]
    fn a_leap_second_and_the_last_day_are_accepted() {
        let leap_second = in_utc("2016-12-31T23:59:60Z", NOON);
        assert_eq!(leap_second, "2016-12-31T23:59:59Z");
        assert_eq!(instant("9999-12-31T23:59:59Z"), Ok(253_402_300_799));
    }

    #[test]
    fn a_log_cannot_give_a_time_that_depends_on_the_present() {
        for text in ["02:14", "2h", "7"] {
            assert!(instant(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_date_without_a_zone_is_utc_and_the_user_is_told() {
        assert_eq!(in_utc("2026-03-01", NOON), "2026-03-01T00:00:00Z");
        let moment = parse("2026-03-01 02:14", NOON).unwrap();
        assert_eq!(
            moment.interpretation.unwrap(),
            "\"2026-03-01 02:14\" has no time zone, so it is taken as UTC: 2026-03-01T02:14:00Z. \
             For local time, write \"2026-03-01 02:14 local\"."
        );
    }

    #[test]
    fn a_duration_or_an_offset_needs_no_interpretation() {
        for text in ["2h", "2026-07-01T12:00:00+02:00"] {
            assert_eq!(in_utc(text, NOON), "2026-07-01T10:00:00Z");
            assert_eq!(parse(text, NOON).unwrap().interpretation, None);
        }
    }

    #[test]
    fn a_time_of_day_is_the_most_recent_such_local_time() {
        assert_eq!(in_utc("9:05", NOON), "2026-07-01T07:05:00Z");
        assert_eq!(in_utc("14:00", NOON), NOON);
        assert_eq!(in_utc("14:00:01", NOON), "2026-06-30T12:00:01Z");
        assert_eq!(in_utc("11:00 UTC", NOON), "2026-07-01T11:00:00Z");
        // It is already the next day in this zone.
        let late = "2026-07-01T23:00:00Z";
        assert_eq!(in_utc("00:30", late), "2026-07-01T22:30:00Z");
        assert_eq!(
            parse("14:02", NOON).unwrap().interpretation.unwrap(),
            "\"14:02\" is taken as 2026-06-30 14:02:00 in the time zone UTC+02. \
             That is 2026-06-30T12:02:00Z."
        );
    }

    #[test]
    fn a_local_date_has_the_offset_of_that_date() {
        let winter = in_utc("2026-01-10 14:02 local", NOON);
        assert_eq!(winter, "2026-01-10T13:02:00Z");
        assert_eq!(in_utc("2026-06-10 local", NOON), "2026-06-09T22:00:00Z");
    }

    #[test]
    fn a_repeated_time_is_refused_with_both_of_its_meanings() {
        let afterwards = "2026-10-25T08:00:00Z";
        for text in ["02:30", "2026-10-25 02:30 local"] {
            let error = parse(text, afterwards).unwrap_err();
            assert!(error.contains("2026-10-25T02:30:00+02:00 for the first"));
            assert!(error.contains("2026-10-25T02:30:00+01:00 for the second"));
        }
        assert_eq!(in_utc("03:30", afterwards), "2026-10-25T02:30:00Z");
    }

    #[test]
    fn a_repeated_time_of_day_is_accepted_until_it_has_occurred_twice() {
        let before_both = "2026-10-25T00:10:00Z";
        assert_eq!(in_utc("02:30", before_both), "2026-10-24T00:30:00Z");
        let between_them = "2026-10-25T01:10:00Z";
        assert_eq!(in_utc("02:30", between_them), "2026-10-25T00:30:00Z");
    }

    #[test]
    fn a_skipped_time_is_refused() {
        let afterwards = "2026-03-29T08:00:00Z";
        for text in ["02:30", "2026-03-29 02:30 local"] {
            let error = parse(text, afterwards).unwrap_err();
            assert!(error.contains("does not exist on 2026-03-29"), "{error}");
        }
        let beforehand = "2026-03-29T00:30:00Z";
        assert_eq!(in_utc("02:30", beforehand), "2026-03-28T01:30:00Z");
    }

    #[test]
    fn an_unknown_local_zone_is_named_as_the_reason_for_utc() {
        let moment = Moment::parse_at("11:00", &TimeZone::unknown(), instant(NOON).unwrap());
        let sentence = moment.unwrap().interpretation.unwrap();
        assert!(sentence.contains("time zone is not known"), "{sentence}");
    }

    #[test]
    fn an_unclear_time_is_refused() {
        for text in [
            "14",
            "25:00",
            "14:02 UTC+2",
            "14:02 Nowhere/Land",
            "2026-03-01 02.14",
            "2026-03-01T02:14:00Z local",
            "2026-02-30",
            "1969-12-31",
        ] {
            assert!(parse(text, NOON).is_err(), "{text}");
        }
    }

    #[test]
    fn any_number_can_be_written() {
        assert_eq!(written(i64::MIN), "1970-01-01T00:00:00Z");
        assert!(written(i64::MAX).starts_with("9999-12-30T"));
        assert_eq!(time_of_day(1_772_331_240), "02:14:00");
    }
}
