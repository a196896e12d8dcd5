//! Tests each form of time, with a fixed zone and a fixed present.

use jiff::tz::TimeZone;

use super::*;

/// Berlin's rules, without need for a zone database. In 2026 its clocks go forward at 02:00
/// on 29 March, and back at 03:00 on 25 October.
fn central_europe() -> TimeZone {
    TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap()
}

fn seconds_of(text: &str) -> Result<i64, String> {
    parse_log_time(text).map(|period| period.from_ms / 1000)
}

fn parse(text: &str, now: &str) -> Result<Moment, String> {
    Moment::parse_at(text, &central_europe(), seconds_of(now).unwrap())
}

fn in_utc(text: &str, now: &str) -> String {
    to_rfc3339(parse(text, now).unwrap().time)
}

/// The present in most tests. Local clocks then show 14:00, because summer time is UTC+2.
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
        // Seconds since 1970, the same with a fraction, and milliseconds.
        "1772331240",
        "1772331240.9",
        "1772331240123",
    ] {
        let parsed = seconds_of(text).map(to_rfc3339);
        assert_eq!(parsed.as_deref(), Ok("2026-03-01T02:14:00Z"), "{text}");
        assert_eq!(in_utc(text, NOON), "2026-03-01T02:14:00Z", "{text}");
    }
}

#[test]
fn a_time_stands_for_its_whole_minute_or_second_unless_it_has_a_fraction() {
    let minute_ms = 1_772_331_240_000;
    for (text, first, last) in [
        ("2026-03-01 02:14", 0, 59_999),
        ("2026-03-01T03:14+01:00", 0, 59_999),
        ("2026-03-01T02:14:00Z", 0, 999),
        ("2026-03-01T02:14:07.25Z", 7250, 7250),
        ("2026-03-01 02:14:07,250", 7250, 7250),
        ("2026-03-01T03:14:07.123456789012+01:00", 7123, 7123),
        ("1772331247", 7000, 7999),
        ("1772331247.005", 7005, 7005),
        ("1772331247005", 7005, 7005),
    ] {
        let period = parse_log_time(text).unwrap();
        let offsets = (period.from_ms - minute_ms, period.until_ms - minute_ms);
        assert_eq!(offsets, (first, last), "{text}");
        assert_eq!(parse(text, NOON).unwrap().period, period, "{text}");
    }
    let local = parse("13:02:07.5", NOON).unwrap().period;
    assert_eq!(ms_to_rfc3339(local.until_ms), "2026-07-01T11:02:07.500Z");
}

#[test]
fn the_note_on_a_time_keeps_its_fraction() {
    for text in ["13:02:07.25", "13:02:07,250", "2026-07-01 11:02:07.250"] {
        let note = parse(text, NOON).unwrap().interpretation.unwrap();
        assert!(note.contains("2026-07-01T11:02:07.250Z"), "{note}");
    }
}

#[test]
fn a_leap_second_and_the_last_day_are_accepted() {
    let leap_second = in_utc("2016-12-31T23:59:60Z", NOON);
    assert_eq!(leap_second, "2016-12-31T23:59:59Z");
    // That date in seconds since 1970.
    assert_eq!(seconds_of("9999-12-31T23:59:59Z"), Ok(253_402_300_799));
}

#[test]
fn a_log_cannot_give_a_time_that_depends_on_the_present() {
    for text in ["02:14", "2h", "7"] {
        assert!(parse_log_time(text).is_err(), "{text}");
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
    // This time has not come yet today, so it means yesterday.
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
    // That night, the hour from 02:00 to 03:00 occurs twice. 03:30 occurs once.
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
    // On 25 October, the local 02:30 is at 00:30 UTC and again at 01:30 UTC. Before both, it means
    // the day before.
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
    // Local clocks show 01:30 here, so "02:30" means the day before, when it did exist.
    let beforehand = "2026-03-29T00:30:00Z";
    assert_eq!(in_utc("02:30", beforehand), "2026-03-28T01:30:00Z");
}

#[test]
fn an_unknown_local_zone_is_named_as_the_reason_for_utc() {
    let moment = Moment::parse_at("11:00", &TimeZone::unknown(), seconds_of(NOON).unwrap());
    let sentence = moment.unwrap().interpretation.unwrap();
    assert!(sentence.contains("time zone is not known"), "{sentence}");
}

#[test]
fn an_unclear_time_is_refused() {
    for text in [
        // Too small for seconds since 1970, and it has no unit.
        "14",
        "25:00",
        // People mean two hours east by this, and POSIX means two hours west.
        "14:02 UTC+2",
        "14:02 Nowhere/Land",
        "2026-03-01 02.14",
        // Two zones that disagree.
        "2026-03-01T02:14:00Z local",
        "2026-02-30",
        // Before 1970.
        "1969-12-31",
    ] {
        assert!(parse(text, NOON).is_err(), "{text}");
    }
}

#[test]
fn any_number_can_be_written() {
    // A number out of range becomes the nearest time. jiff's last one is on 30 December 9999.
    assert_eq!(to_rfc3339(i64::MIN), "1970-01-01T00:00:00Z");
    assert!(to_rfc3339(i64::MAX).starts_with("9999-12-30T"));
    assert_eq!(time_of_day(1_772_331_240), "02:14:00");
}
