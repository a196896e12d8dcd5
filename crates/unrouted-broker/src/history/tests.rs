//! Tests of the history on a database in memory.

use serde_json::json;
use unrouted_core::changes::{Action, Change, Followed, News, Object};
use unrouted_core::losses::Loss;
use unrouted_core::traffic::{Counters, Drops, Ledger};
use unrouted_core::{Binding, Destination, Snapshot, Table};

use super::*;

fn history_in_memory() -> History {
    let database = Connection::open_in_memory().unwrap();
    let tables = SCHEMA.migrations.concat().join(";");
    database.execute_batch(&tables).unwrap();
    History::of(Path::new("memory"), database)
}

/// Limits the size of the database. SQLite raises a limit that is too low to the present size,
/// so a limit of 1 stops all growth, as a full disk does.
fn limit_pages(history: &History, pages: i32) {
    let limit = |file: &mut Connection| file.pragma_update(None, "max_page_count", pages);
    history.with_database(limit).unwrap();
}

#[test]
fn what_happens_while_the_disk_is_full_is_stored_later_under_its_own_time() {
    let history = history_in_memory();
    let mut ledger = Ledger::default();
    // Records one read of the broker. `total` is its running count of dropped messages.
    let mut poll = |time: i64, total: u64| {
        let mut read = Counters::default();
        read.totals = Some(Drops::new(total, 0));
        // 9 limits how many exchanges are counted apart, which does not matter here.
        let drops = ledger.observe(time as f64, &[read], 9).losses;
        // The event is larger than a page, so storing it makes the database grow.
        let event = json!({"total": total, "message": "x".repeat(10_000)});
        history.record_or_keep(time, &[event], &drops, ("counts", json!(total)))
    };

    poll(60, 1).unwrap();
    limit_pages(&history, 1);
    let error = poll(120, 11).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::History);
    assert!(error.to_string().contains("disk is full"), "{error}");
    assert!(poll(180, 111).is_err());
    assert_eq!(
        history.recall::<u64>("counts").unwrap(),
        1,
        "a watcher that starts now counts the rest again"
    );

    // The disk has room again. The next poll also stores the two that failed.
    limit_pages(&history, 1_000_000);
    poll(240, 1111).unwrap();
    poll(300, 1111).unwrap();
    // The polls at 60, 120, 180 and 240 seconds added 1, 10, 100 and 1000 drops.
    for (since, dropped) in [(0, 1111), (120, 1110), (180, 1100), (240, 1000)] {
        assert_eq!(history.drops(since).unwrap()[0]["dropped"], dropped);
    }
    // Each of the five polls has its event.
    assert_eq!(history.events(0, None, 99).unwrap().len(), 5);
    assert_eq!(history.recall::<u64>("counts").unwrap(), 1111);
}

fn binding_change(time_ms: i64, action: Action, exchange: &str, queue: &str) -> Change {
    let object = Object::Binding {
        source: exchange.into(),
        binding: Binding::new("key", Destination::queue(queue), Table::default()),
    };
    Change::new(time_ms, "/".into(), action, object)
}

/// One followed second, in which 20 reply queues are bound and unbound.
fn churn(second: i64) -> News {
    let mut news = News::default();
    for number in 0..20 {
        let time_ms = second * 1000 + number;
        let queue = format!("reply-{time_ms}");
        for action in [Action::Declared, Action::Deleted] {
            news.changes
                .push(binding_change(time_ms, action, "replies", &queue));
        }
    }
    news.followed.push(Followed::new(0, second * 1000 + 999));
    news
}

/// Changes that happen once: on the exchange of the churn, and a short-lived binding elsewhere.
fn rare_changes() -> News {
    let mut news = News::default();
    news.changes = vec![
        binding_change(1, Action::Deleted, "replies", "audit"),
        binding_change(2, Action::Declared, "orders", "billing"),
        binding_change(3, Action::Deleted, "orders", "billing"),
    ];
    news
}

/// Asserts that each of the changes of 100 seconds of churn is stored, or is in a forgotten span.
#[track_caller]
fn assert_only_churn_is_forgotten(history: &History, why: ForgottenBecause) {
    let stored = history.changes(0, i64::MAX).unwrap();
    assert_eq!(stored[..3], rare_changes().changes);
    assert!(stored.len() < 1000, "{}", stored.len());
    let [span] = &history.forgotten(0, i64::MAX).unwrap()[..] else {
        panic!("the pruned times form one span");
    };
    assert_eq!(span.why, why);
    assert_eq!(span.place, Some(("/".into(), "replies".into())));
    assert_eq!(span.changes as usize + stored.len(), 3 + 100 * 40);
    let later = history.changes(span.until_ms + 1, i64::MAX).unwrap();
    let all = (1..=100).flat_map(|second| churn(second).changes);
    assert_eq!(
        later,
        Vec::from_iter(all.filter(|change| change.time_ms > span.until_ms))
    );
}

#[test]
fn churn_is_pruned_before_rare_changes_and_its_time_is_marked() {
    let history = history_in_memory();
    lock(&history.waiting_news).max_bytes = 50_000;
    history.record_news(&rare_changes()).unwrap();
    for second in 1..=100 {
        history.record_news(&churn(second)).unwrap();
    }
    assert_only_churn_is_forgotten(&history, ForgottenBecause::Pruned);
}

#[test]
fn changes_that_a_full_disk_cannot_take_are_written_later_or_marked() {
    let history = history_in_memory();
    lock(&history.waiting_news).max_waiting_bytes = 50_000;
    history.record_news(&rare_changes()).unwrap();
    limit_pages(&history, 1);
    for second in 1..=100 {
        assert!(history.record_news(&churn(second)).is_err());
    }
    assert_eq!(history.followed(0, i64::MAX).unwrap(), []);

    limit_pages(&history, 1_000_000);
    history.record_news(&News::default()).unwrap();
    assert_eq!(
        history.followed(0, i64::MAX).unwrap(),
        [Followed::new(0, 100_999)]
    );
    assert_only_churn_is_forgotten(&history, ForgottenBecause::Unwritten);
}

#[test]
fn lists_of_temporary_queues_push_no_other_event_out() {
    let history = history_in_memory();
    let rare = [
        json!({"event": "finding-appeared"}),
        json!({"event": "topology-changed"}),
    ];
    history.add_events(1, &rare).unwrap();
    let message = "x".repeat(1 << 20);
    let churn = json!({"event": "topology-changed", "temporary": true, "message": message});
    history.add_events(2, &vec![churn; 33]).unwrap();
    history.forget_before(0).unwrap();
    let mut events = history.events(0, None, 99).unwrap();
    events.reverse();
    assert_eq!(events[..2], rare);
    assert_eq!(events.len(), 2 + 31);
}

#[test]
fn the_changes_during_the_oldest_check_stay_as_long_as_that_check() {
    let history = history_in_memory();
    let state = history
        .add_state(20, &Snapshot::default(), &json!({}))
        .unwrap();
    history.add_check(state, 10_000, 20_000).unwrap();
    for second in [5, 15] {
        history.record_news(&churn(second)).unwrap();
    }
    history.forget_before(20).unwrap();
    assert_eq!(history.changes(0, i64::MAX).unwrap(), churn(15).changes);
    history.forget_before(21).unwrap();
    assert_eq!(history.changes(0, i64::MAX).unwrap(), []);
    assert_eq!(history.checks().unwrap(), []);
}

fn dropped_in(vhost: &str, count: u64) -> Loss {
    Loss::unroutable(Some((vhost.into(), "orders".into())), count)
}

fn lost_since(history: &History, since: i64) -> u64 {
    let rows = history.losses(since, None).unwrap().rows;
    rows.iter().map(|row| row.count).sum()
}

#[test]
fn losses_wait_while_the_disk_is_full_and_keep_their_time() {
    let history = history_in_memory();
    limit_pages(&history, 1);
    // The name is larger than a page, so storing it makes the database grow.
    let vhost = "x".repeat(10_000);
    for (time, count) in [(5, 1), (10, 20)] {
        history.add_losses(time, &[dropped_in(&vhost, count)]);
        history.add_counted(time - 5, time, None, None);
        assert!(history.record_noted().is_err());
    }
    limit_pages(&history, 1_000_000);
    history.record_noted().unwrap();
    history.record_noted().unwrap();
    assert_eq!(lost_since(&history, 0), 21);
    assert_eq!(lost_since(&history, 6), 20);
    assert_eq!(history.losses(0, None).unwrap().uncounted, []);
}

#[test]
fn old_losses_are_summed_and_then_forgotten_together_with_their_spans() {
    const DAY: i64 = 24 * 3600;
    let history = history_in_memory();
    for (time, count) in [
        (3601, 1),
        (3700, 20),
        (2 * DAY + 1, 300),
        (3 * DAY - 1, 4000),
    ] {
        history.add_losses(time, &[dropped_in("/", count)]);
    }
    history.add_counted(0, 3 * DAY, None, None);
    history.record_noted().unwrap();
    history.forget_before(0).unwrap();
    for (asked, taken, sum) in [(3650, 3600, 4321), (2 * DAY + 1, 2 * DAY, 4300)] {
        assert_eq!(history.losses(asked, None).unwrap().since, taken);
        assert_eq!(lost_since(&history, asked), sum);
    }
    assert_eq!(lost_since(&history, 3 * DAY - 1), 4000);

    history.forget_before(DAY).unwrap();
    assert_eq!(lost_since(&history, 0), 4300);
    let uncounted = history.losses(0, None).unwrap().uncounted;
    assert_eq!((uncounted[0].since, uncounted[0].until), (0, DAY));
}

#[test]
fn a_span_is_uncounted_if_something_was_lacking_or_another_vhost_was_watched() {
    let history = history_in_memory();
    let shop = "shop".into();
    history.add_counted(0, 10, Some(&shop), None);
    history.add_counted(10, 20, None, Some("a node is down"));
    history.add_counted(20, 30, None, None);
    history.add_losses(25, &[dropped_in("/", 1), dropped_in("shop", 20)]);
    history.record_noted().unwrap();
    let of_shop = history.losses(0, Some(&shop)).unwrap();
    assert_eq!(of_shop.rows, [dropped_in("shop", 20)]);
    assert_eq!(of_shop.uncounted.len(), 1);
    assert_eq!(of_shop.uncounted[0].why, "a node is down");
    assert_eq!(history.losses(0, None).unwrap().uncounted.len(), 2);
}
