//! Parses the times that people and logs write.
//!
//! A date without a zone is in UTC. A time of day without a date or a zone is local.
//!
//! A *wall clock* time is a date and time as clocks show it, without a zone or an offset.

use jiff::civil::{self, Date, DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::{Period, ms_to_rfc3339, now, timestamp};

/// Parses a time from a log: a date and time, or seconds or milliseconds since 1970.
///
/// A duration or a time of day is refused, because its meaning would depend on when the log is
/// read.
pub(crate) fn parse_log_time(text: &str) -> Result<Period, String> {
    let text = text.trim();
    match parse_absolute(text, &TimeZone::system()) {
        Some(parsed) => Ok(Period::written_as(text, parsed?.time)),
        None => Err(format!(
            "{text:?} is not a time such as 2026-03-01T02:14:00Z"
        )),
    }
}

/// A time that a user typed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Moment {
    /// Seconds since 1970.
    pub(crate) time: i64,
    /// All that the text stands for, such as the whole minute for `14:02`.
    pub(crate) period: Period,
    /// A sentence for the user that says which zone was taken, and which instant that gives. It
    /// is absent if the text needed no zone, or stated its offset.
    pub(crate) interpretation: Option<String>,
}

impl Moment {
    /// Parses `2h` (so long ago), `14:02` (the most recent such local time), or any form of
    /// [`parse_log_time`]. A last word may name the zone: `local`, `UTC`, `Europe/Berlin` or
    /// `+01:00`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::parse_in(text, &TimeZone::system())
    }

    /// Like [`Self::parse`], with `local` in place of this machine's zone.
    pub(crate) fn parse_in(text: &str, local: &TimeZone) -> Result<Self, String> {
        Self::parse_at(text, local, now())
    }

    pub(super) fn parse_at(text: &str, local: &TimeZone, now: i64) -> Result<Self, String> {
        if let Ok(ago) = humantime::parse_duration(text) {
            return Ok(Self::exact(now.saturating_sub_unsigned(ago.as_secs())));
        }
        let mut moment = Self::parse_clock_time(text.trim(), local, now)?;
        moment.period = Period::written_as(text, moment.time);
        Ok(moment)
    }

    fn parse_clock_time(text: &str, local: &TimeZone, now: i64) -> Result<Self, String> {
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
            period: Period::second(time),
            interpretation: None,
        }
    }

    /// The moment at which clocks in `zone`, which then has `offset`, show `wall_clock`.
    fn in_zone(text: &str, wall_clock: DateTime, offset: Offset, zone: &TimeZone) -> Self {
        let time = seconds_since_1970(wall_clock, offset);
        let time_ms = Period::written_as(text, time).from_ms;
        let fraction = match time_ms % 1000 {
            0 => String::new(),
            thousandths => format!(".{thousandths:03}"),
        };
        let interpretation = format!(
            "{text:?} is taken as {}{fraction} in {}. That is {}.",
            wall_clock.strftime("%Y-%m-%d %H:%M:%S"),
            zone_name(zone, offset),
            ms_to_rfc3339(time_ms)
        );
        Self {
            interpretation: Some(interpretation),
            ..Self::exact(time)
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
    let wall_clock = pieces.date().to_datetime(time_of_day);

    // An offset in the time decides, and a last word may only repeat it. Without an offset, the
    // zone is the last word, or else the one in brackets, or else UTC.
    if let Some(offset) = pieces.to_numeric_offset() {
        let contradicts = |zone: TimeZone| zone.to_fixed_offset().ok() != Some(offset);
        if named_zone.is_some_and(contradicts) {
            return Some(Err(format!("{text:?} has two time zones. Remove one")));
        }
        return Some(Ok(Moment::exact(seconds_since_1970(wall_clock, offset))));
    }
    let zone_in_brackets = pieces.to_time_zone().ok()?;
    match named_zone.or(zone_in_brackets) {
        Some(zone) => Some(resolve(text, wall_clock, &zone)),
        None => Some(Ok(assume_utc(text, wall_clock))),
    }
}

/// Parses seconds or milliseconds since 1970. Their sizes tell them apart from 1973 onwards.
fn parse_unix_time(text: &str) -> Option<i64> {
    let number: f64 = text.parse().ok()?;
    // 1e8 seconds and 1e11 milliseconds are both in 1973. A thousand times more is the year 5138.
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
        .or_else(|_| Time::strptime("%H:%M:%S%.f", text.replace(',', ".")))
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

/// Removes the fraction of a second. [`Period`] reads it, and jiff refuses over nine digits.
fn without_fraction(text: &str) -> String {
    match text.split_once('.') {
        // A dot after two colons follows the seconds.
        Some((before, after)) if before.matches(':').count() == 2 => {
            let after = after.trim_start_matches(|digit: char| digit.is_ascii_digit());
            format!("{before}{after}")
        }
        _ => text.to_owned(),
    }
}

fn assume_utc(text: &str, wall_clock: DateTime) -> Moment {
    let time = seconds_since_1970(wall_clock, Offset::UTC);
    let interpretation = format!(
        "{text:?} has no time zone, so it is taken as UTC: {}. \
         For local time, write \"{text} local\".",
        ms_to_rfc3339(Period::written_as(text, time).from_ms)
    );
    Moment {
        interpretation: Some(interpretation),
        ..Moment::exact(time)
    }
}

/// Finds when clocks in `zone` show `wall_clock`. Refuses a time that a clock change skips or
/// repeats.
fn resolve(text: &str, wall_clock: DateTime, zone: &TimeZone) -> Result<Moment, String> {
    let with_offset = |offset| Pieces::from(wall_clock).with_offset(offset).to_string();
    let name = zone.iana_name().unwrap_or("the local time zone");
    let date = wall_clock.date();
    match zone.to_ambiguous_timestamp(wall_clock).offset() {
        AmbiguousOffset::Unambiguous { offset } => {
            Ok(Moment::in_zone(text, wall_clock, offset, zone))
        }
        AmbiguousOffset::Fold { before, after } => Err(format!(
            "{text:?} occurs twice on {date} in {name}, because the clocks go back. \
             Write {} for the first time, or {} for the second",
            with_offset(before),
            with_offset(after)
        )),
        AmbiguousOffset::Gap { before, after } => Err(format!(
            "{text:?} does not exist on {date} in {name}, because the clocks go forward. Write {} \
             if your clock had not been put forward yet, or {} if it had",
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
        // The clocks go back today, so they show this time twice. If only the first of the two has
        // passed, that one is meant.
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

fn seconds_since_1970(wall_clock: DateTime, offset: Offset) -> i64 {
    let start = civil::date(1970, 1, 1).at(0, 0, 0, 0);
    wall_clock.duration_since(start).as_secs() - i64::from(offset.seconds())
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
