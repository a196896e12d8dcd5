//! `explain --at` answers for the very moment, or says between which instants it cannot know.

use unrouted_core::Outcome::{Routed, Unknown, Unroutable};
use unrouted_core::changes::{Interruption, Missed};

use super::*;

const PAYMENTS: (&str, &str) = ("payment.#", "billing");

/// Two checks that look alike, and a binding that is away from 10.3 s to 11.3 s.
fn away_for_a_second() -> Recording {
    let bound = shop(&[PAYMENTS]);
    let changes = [
        unbind(10_300, "payment.#", "billing"),
        bind(11_300, "payment.#", "billing"),
    ];
    Recording::new()
        .check(0, &bound)
        .check(30_000, &bound)
        .follow(-1000, 40_000, changes)
}

fn with_missed(recording: Recording, from: i64, until: i64, why: Interruption) -> Recording {
    let mut span = Missed::new("rabbit@b".into(), START_MS + from, why);
    span.until_ms = Some(START_MS + until);
    let mut news = News::default();
    news.missed.push(span);
    recording.history.record_news(&news).unwrap();
    recording
}

#[test]
fn a_message_is_lost_exactly_while_its_binding_is_away() {
    let recording = away_for_a_second();
    let outcomes = [10_299, 10_300, 11_299, 11_300].map(|time| recording.at(time).outcome);
    assert_eq!(outcomes, [Routed, Unroutable, Unroutable, Routed]);
}

#[test]
fn a_second_is_known_only_if_the_route_stays_the_same_within_it() {
    let recording = away_for_a_second();
    let during = |second, key| {
        recording
            .during(Period::second(START_MS / 1000 + second), "orders", key)
            .outcome
    };
    let outcomes = [9, 10, 11, 12].map(|second| during(second, "payment.made"));
    assert_eq!(outcomes, [Routed, Unknown, Unknown, Routed]);
    assert_eq!(
        during(10, "refund.made"),
        Unroutable,
        "the binding does not match this key"
    );
}

#[test]
fn a_change_during_a_read_counts_whether_or_not_the_read_saw_it() {
    for (first_check, second_check) in [(true, true), (true, false), (false, true), (false, false)]
    {
        let seen = |is_bound| shop(if is_bound { &[PAYMENTS] } else { &[] });
        let changes = [
            unbind(100, "payment.#", "billing"),
            bind(30_100, "payment.#", "billing"),
        ];
        let recording = Recording::new()
            .check(0, &seen(first_check))
            .check(30_000, &seen(second_check))
            .follow(-1000, 40_000, changes);
        let outcomes = [5000, 30_050, 30_150, 35_000].map(|time| recording.at(time).outcome);
        assert_eq!(outcomes, [Unroutable, Unroutable, Routed, Routed]);
    }
}

#[test]
fn a_queue_takes_its_bindings_with_it() {
    let recording = Recording::new().check(0, &shop(&[PAYMENTS]));
    let recording = recording.follow(-1000, 9000, [delete_queue(5000, "billing")]);
    assert_eq!(recording.at(4999).outcome, Routed);
    assert!(recording.at(5000).trace.hops[0].matched.is_empty());
}

#[test]
fn after_a_break_only_the_next_check_makes_a_followed_time_known() {
    let bound = shop(&[PAYMENTS]);
    let after_break = |changes: Vec<Change>| {
        Recording::new()
            .check(0, &bound)
            .follow(5000, 40_000, changes)
    };
    let away = vec![
        unbind(10_000, "payment.#", "billing"),
        bind(11_000, "payment.#", "billing"),
    ];
    let recording = after_break(away);
    assert_eq!(recording.at(10_500).outcome, Unknown);
    let recording = recording.check(30_000, &bound);
    let outcomes = [3000, 8000, 10_500].map(|time| recording.at(time).outcome);
    assert_eq!(outcomes, [Unknown, Routed, Unroutable]);

    // The binding was removed during the break, which only its return shows.
    let recording = after_break(vec![bind(11_000, "payment.#", "billing")]).check(30_000, &bound);
    assert_eq!(recording.at(8000).outcome, Unknown);
    assert_eq!(recording.at(12_000).outcome, Routed);
}

#[test]
fn a_replay_keeps_a_dead_binding_dead_and_makes_no_other_look_dead() {
    let (exchange, dead_key) = ("provisioning", "m.event.shipping.02");
    let on = |time, action, key| change(time, action, binding(exchange, key, "shipping-02"));
    let changes = [
        on(1000, Action::Declared, "new.key"),
        on(2000, Action::Deleted, "new.key"),
        on(3000, Action::Deleted, dead_key),
        on(4000, Action::Declared, dead_key),
    ];
    let incident = crate::cli::demo::incident().unwrap();
    let recording = Recording::new()
        .check(0, &incident)
        .follow(-1000, 9000, changes);
    let at = |time, key| recording.during(Period::instant(START_MS + time), exchange, key);
    assert_eq!(at(1500, "new.key").outcome, Routed);
    assert_eq!(at(1500, dead_key).hints[0].cause, "dead-binding");
    let removed = at(2500, "new.key");
    assert_eq!(removed.outcome, Unroutable);
    assert!(
        removed.trace.departures.is_empty(),
        "no stale route is left"
    );
    assert_eq!(at(4500, dead_key).outcome, Routed);
}

#[test]
fn a_repair_of_a_binding_that_no_check_saw_dead_puts_the_time_before_it_in_doubt() {
    let bridge = |time, action| change(time, action, exchange("unrouted.bridge.1.0"));
    let repair = [
        bridge(9000, Action::Declared),
        unbind(9001, "payment.#", "billing"),
        bind(9002, "payment.#", "billing"),
        bridge(9003, Action::Deleted),
    ];
    let bound = shop(&[PAYMENTS, ("refund.#", "billing")]);
    let recording = Recording::new().check(0, &bound).check(30_000, &bound);
    let recording = recording.follow(-1000, 40_000, repair);
    assert_eq!(
        [5000, 9500].map(|time| recording.at(time).outcome),
        [Unknown, Routed]
    );
    let other_key = recording.during(Period::instant(START_MS + 5000), "orders", "refund.made");
    assert_eq!(other_key.outcome, Routed);
}

#[test]
fn the_stored_numbers_of_consumers_and_messages_are_not_used() {
    let mut snapshot = shop(&[PAYMENTS]);
    let vhost = snapshot.vhosts.values_mut().next().unwrap();
    let queue = vhost.queues.values_mut().next().unwrap();
    queue.consumers = Some(0);
    queue.ready = Some(7);
    let answer = Recording::new().check(0, &snapshot).at(1000);
    let step = &answer.trace.queues[0];
    assert_eq!((step.consumers, step.ready), (None, None));
}

#[test]
fn forgotten_changes_put_only_the_routes_through_their_exchange_in_doubt() {
    let recording = away_for_a_second();
    let file = rusqlite::Connection::open(recording.folder.path().join("history")).unwrap();
    let insert = "INSERT INTO forgotten VALUES (NULL, '\"pruned\"', json_array('/', ?), ?, ?, 9)";
    let forget = |exchange| file.execute(insert, (exchange, START_MS + 1000, START_MS + 2000));
    forget("replies").unwrap();
    assert_eq!(recording.at(5000).outcome, Routed);
    forget("orders").unwrap();
    let answer = recording.at(5000);
    assert_eq!(answer.outcome, Unknown);
    assert!(
        answer.hints[0]
            .message
            .contains("9 changes at exchange \"orders\"")
    );
}

#[test]
fn the_wording_of_what_an_answer_rests_on() {
    let bound = shop(&[PAYMENTS]);
    let alike = || Recording::new().check(0, &bound).check(30_000, &bound);
    let overflowed = alike().follow(-1000, 8000, []).follow(9000, 40_000, []);
    let overflowed = with_missed(overflowed, 8000, 9000, Interruption::Overflow);
    let other_queue = shop(&[PAYMENTS, ("audit.#", "audit")]);
    let disagreeing = Recording::new()
        .check(0, &bound)
        .check(30_000, &other_queue);
    let disagreeing = disagreeing.follow(-1000, 40_000, []);
    let unreadable = with_missed(alike(), -1000, 40_000, Interruption::Unreadable);
    let mut lacking = unbind(5000, "other", "billing");
    lacking.lacks_detail = true;
    let lacking = alike().follow(-1000, 40_000, [lacking]);
    let away = away_for_a_second();
    let second = Period::second(START_MS / 1000 + 10);

    let mut text = String::new();
    for (case, outcome, answer) in [
        ("before the removal", Routed, away.at(5000)),
        ("while it is away", Unroutable, away.at(11_000)),
        (
            "the second of the removal",
            Unknown,
            away.during(second, "orders", "payment.made"),
        ),
        ("after the last check", Routed, away.at(35_000)),
        ("after the last event", Unknown, away.at(45_000)),
        ("only checks", Routed, alike().at(5000)),
        ("events that can never be read", Routed, unreadable.at(5000)),
        ("before an overflow", Routed, overflowed.at(5000)),
        ("during an overflow", Unknown, overflowed.at(8500)),
        ("the next check disagrees", Unknown, disagreeing.at(5000)),
        ("an event without details", Unknown, lacking.at(6000)),
    ] {
        assert_eq!(answer.outcome, outcome, "{case}");
        text += &format!("{case}: {outcome:?}\n");
        if let Some(hint) = answer.hints.first() {
            text += &format!("  {}: {}\n", hint.cause, hint.message);
        }
        if outcome != Unknown {
            text += &format!("  note: {}\n", answer.trace.caveats[0]);
        }
    }
    insta::assert_snapshot!("basis_of_answers", text);
}
