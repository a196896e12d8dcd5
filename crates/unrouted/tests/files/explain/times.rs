//! `explain --at` takes local times, and says which time zone it used.
//!
//! `--at` asks about the past, from the history file that `unrouted watch` has recorded.

use crate::support::{Ran, Scratch, data, unrouted};

/// Berlin's rules in POSIX form, which needs no time zone database.
const CENTRAL_EUROPE: &str = "CET-1CEST,M3.5.0,M10.5.0/3";

/// Asks a recorded history about a binding that was found dead at 2026-12-25T09:17:42Z.
/// The history starts a few seconds before that.
fn explain_at(time: &str, time_zone: &str) -> Ran {
    let scratch = Scratch::new();
    let recorded = std::fs::read(data("format-1/history.sqlite")).unwrap();
    let history = scratch.write("history.sqlite", recorded);
    unrouted("explain --exchange orders --routing-key order.created.eu --queue billing")
        .args(["--history", &history, "--at", time])
        .env("TZ", time_zone)
        .json()
}

#[track_caller]
fn assert_finds_the_dead_binding(ran: &Ran) {
    assert_eq!(ran.code, 1, "{ran:?}");
    assert_eq!(ran.value()["hints"][0]["cause"], "dead-since");
}

#[test]
fn a_local_time_is_taken_in_the_zone_of_the_machine() {
    let time = "2026-12-25 10:17:42 local";
    let ran = explain_at(time, CENTRAL_EUROPE);
    assert_finds_the_dead_binding(&ran);
    assert!(ran.stderr.contains("UTC+01"), "{ran:?}");
    assert!(ran.stderr.contains("2026-12-25T09:17:42Z"), "{ran:?}");

    // In Japan, clocks showed that time before the history began.
    explain_at(time, "JST-9")
        .exits(3)
        .says(&["UTC+09", "2026-12-25T01:17:42Z", "not-observed"]);
}

#[test]
fn a_time_of_day_is_local() {
    // The date is today or yesterday, so only the time of day is known here.
    for (time_zone, zone_shown, in_utc) in [
        ("JST-9", "UTC+09", "T05:02:00Z"),
        ("EST5", "UTC-05", "T19:02:00Z"),
    ] {
        let ran = explain_at("14:02", time_zone);
        for phrase in ["\"14:02\"", zone_shown, in_utc] {
            assert!(ran.stderr.contains(phrase), "no {phrase} in {ran:?}");
        }
        assert!(ran.value()["outcome"].is_string());
    }
}

#[test]
fn a_date_without_a_zone_is_utc_and_says_so() {
    let ran = explain_at("2026-12-25 09:17:42", CENTRAL_EUROPE);
    assert_finds_the_dead_binding(&ran);
    assert!(ran.stderr.contains("taken as UTC"), "{ran:?}");
}

#[test]
fn a_time_with_its_offset_needs_no_note() {
    let ran = explain_at("2026-12-25T04:17:42-05:00", CENTRAL_EUROPE);
    assert_finds_the_dead_binding(&ran);
    assert_eq!(ran.stderr, "");
}

#[test]
fn a_local_time_that_the_clocks_repeat_or_skip_is_an_error() {
    explain_at("2026-10-25 02:30 local", CENTRAL_EUROPE)
        .exits(2)
        .says(&["occurs twice"]);
    explain_at("2026-03-29 02:30 local", CENTRAL_EUROPE)
        .exits(2)
        .says(&["does not exist"]);
}
