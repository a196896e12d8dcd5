//! Messages that a queue gives up: by expiry, or by a length limit.

use serde_json::{Value, json};

use super::{causes, delay, endings, explain, one_vhost, onward, to_queue, with, with_consumers};
use crate::support::{data, items, unrouted};

fn wait_then_work(arguments: Value) -> Value {
    one_vhost(json!([
        ["x", "jobs", "direct"],
        ["q", "wait", arguments],
        ["b", "jobs", "work", "work"],
    ]))
}

#[test]
fn a_delayed_message_arrives_and_gets_no_hint() {
    let topology = wait_then_work(delay(5000, "jobs", Some("work")));
    let ran = to_queue(&topology, "wait", "--queue work").json().exits(0);
    assert_eq!(ran.value()["queues"], json!(["wait"]));
    assert_eq!(ran.value()["reaches_intended"], true);
    assert_eq!(onward(&ran), ["dead-letter / work"]);
    assert!(causes(&ran).is_empty());
    let text = to_queue(&topology, "wait", "--queue work").run();
    text.says(&[
        "reaches queue \"work\" after 5 s",
        "assumes that nothing consumes",
    ]);
}

#[test]
fn a_dead_letter_that_keeps_a_key_without_a_binding_is_dropped() {
    let topology = wait_then_work(delay(5000, "jobs", None));
    let ran = to_queue(&topology, "wait", "").run().exits(1);
    assert!(ran.stdout.starts_with("DROPPED: "), "{}", ran.stdout);
    let ran = to_queue(&topology, "wait", "--queue work").json().exits(1);
    assert_eq!(endings(&ran), ["unroutable"]);
    assert_eq!(causes(&ran)[0], "dropped-onward");
    ran.says(&[r#"give queue \"wait\" the dead-letter routing key \"work\""#]);
}

#[test]
fn the_messages_own_expiration_counts_once_and_the_shorter_time_wins() {
    let topology = one_vhost(json!([
        ["q", "first", delay(9000, "", Some("second"))],
        ["q", "second", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "third"}],
        ["q", "third"],
    ]));
    let ran = to_queue(&topology, "first", "--expiration 2000").json();
    assert_eq!(onward(&ran), ["dead-letter / second"]);
    assert_eq!(ran.value()["journey"]["steps"][2]["delay_ms"], 2000);
    let ran = to_queue(&topology, "second", "--expiration 2000").json();
    assert_eq!(onward(&ran), ["dead-letter / third"]);
    assert!(onward(&to_queue(&topology, "second", "").json()).is_empty());
}

#[test]
fn a_dead_letter_keeps_its_cc_keys_unless_it_gets_a_key() {
    let line = json!({"exchange": "", "routing_key": "wait", "headers": {"BCC": ["also"]}, "queue": "work"});
    let reaches = |key| {
        let topology = one_vhost(json!([
            ["x", "jobs", "direct"],
            ["q", "wait", delay(1, "jobs", key)],
            ["b", "jobs", "work", "also"],
        ]));
        let ran = explain(&topology, "--batch").file("lines", line.to_string());
        ran.json().value()["reaches_intended"].clone()
    };
    assert_eq!(reaches(None), true);
    assert_eq!(reaches(Some("other")), false);
}

#[test]
fn a_headers_exchange_sees_why_and_where_the_message_died() {
    let topology = one_vhost(json!([
        ["x", "dead", "headers"],
        ["q", "first", delay(1, "", Some("second"))],
        ["q", "second", delay(1, "dead", None)],
        ["b", "dead", "expired", "", {
            "x-match": "all-with-x",
            "x-first-death-queue": "first",
            "x-last-death-queue": "second",
            "x-last-death-reason": "expired",
        }],
        ["b", "dead", "rejected", "", {"x-match": "all-with-x", "x-last-death-reason": "rejected"}],
    ]));
    let ran = to_queue(&topology, "first", "").json().exits(0);
    assert_eq!(
        onward(&ran),
        ["dead-letter / second (passes)", "dead-letter / expired"]
    );
}

#[test]
fn a_cycle_drops_only_the_copy_that_comes_round() {
    let cycle = |more: Value| {
        let mut entries = json!([
            ["x", "again", "fanout"],
            ["q", "a", delay(1, "", Some("b"))],
            ["q", "b", delay(1, "again", None)],
            ["b", "again", "a", ""],
        ]);
        entries
            .as_array_mut()
            .unwrap()
            .extend_from_slice(items(&more));
        to_queue(&one_vhost(entries), "a", "").json()
    };
    assert_eq!(endings(&cycle(json!([])).exits(1)), ["cycle"]);
    let with_exit = cycle(json!([["b", "again", "kept", ""]])).exits(0);
    assert_eq!(endings(&with_exit), ["rests"]);
}

#[test]
fn a_delay_queue_that_is_deleted_first_loses_the_message() {
    let definitions = data("journeys/delay-queue-expires-first/definitions.json");
    let question = unrouted("explain --routing-key mail.wait --queue mail --exchange").args([""]);
    let ran = question.from([definitions]).run().exits(1);
    ran.never_says("only-dead-lettered").says(&[
        "DROPPED",
        "deleted after 15 s",
        "x-expires = 15000",
        "after 20 s",
    ]);

    let lives_longer = with(
        delay(20_000, "jobs", Some("work")),
        json!({"x-expires": 20_001}),
    );
    to_queue(&wait_then_work(lives_longer), "wait", "--queue work")
        .run()
        .exits(0);
}

#[test]
fn at_least_once_dead_lettering_holds_a_message_that_it_cannot_route() {
    let quorum = |overflow| {
        let fields = json!({
            "x-queue-type": "quorum",
            "x-dead-letter-strategy": "at-least-once",
            "x-overflow": overflow,
        });
        let topology = wait_then_work(with(delay(1, "jobs", None), fields));
        to_queue(&topology, "wait", "").json().exits(1)
    };
    let held = quorum("reject-publish");
    assert_eq!(endings(&held), ["held"]);
    assert_eq!(held.value()["journey"]["outcome"], "blocked");
    assert_eq!(endings(&quorum("drop-head")), ["unroutable"]);
}

#[test]
fn a_length_limit_of_zero_passes_a_message_on_or_rejects_it() {
    let limited = |overflow| {
        wait_then_work(json!({
            "x-max-length": 0,
            "x-overflow": overflow,
            "x-dead-letter-exchange": "jobs",
            "x-dead-letter-routing-key": "work",
        }))
    };
    let pushed_out = to_queue(&limited("drop-head"), "wait", "").json().exits(0);
    assert_eq!(onward(&pushed_out), ["dead-letter / work"]);
    let passed_on = to_queue(&limited("reject-publish-dlx"), "wait", "")
        .json()
        .exits(1);
    assert_eq!(onward(&passed_on), ["dead-letter / work"]);
    let rejected = to_queue(&limited("reject-publish"), "wait", "")
        .json()
        .exits(1);
    assert!(onward(&rejected).is_empty());
}

#[test]
fn a_later_queue_that_rejects_the_message_is_not_reached() {
    let topology = one_vhost(json!([
        ["q", "wait", delay(1, "", Some("full"))],
        ["q", "full", {"x-max-length": 0, "x-overflow": "reject-publish"}],
    ]));
    let ran = to_queue(&topology, "wait", "--queue full").json().exits(1);
    assert_eq!(ran.value()["reaches_intended"], false);
    assert_eq!(endings(&ran), ["not-kept"]);
}

#[test]
fn expiry_is_only_a_risk_with_a_consumer_and_in_the_intended_queue() {
    let drops = wait_then_work(delay(5000, "jobs", None));
    to_queue(&drops, "wait", "--queue wait").run().exits(0);
    to_queue(&with_consumers(&drops, "/", "wait", 0), "wait", "")
        .run()
        .exits(1);
    to_queue(&with_consumers(&drops, "/", "wait", 1), "wait", "")
        .run()
        .exits(0);

    let consumed = with_consumers(
        &wait_then_work(delay(5000, "jobs", Some("work"))),
        "/",
        "wait",
        1,
    );
    assert!(onward(&to_queue(&consumed, "wait", "").json().exits(0)).is_empty());
    let only_if_slow = to_queue(&consumed, "wait", "--queue work").json().exits(3);
    assert_eq!(only_if_slow.value()["onward"][0]["is_certain"], false);
}

#[test]
fn a_chain_of_any_length_is_followed_and_written_in_a_few_lines() {
    const LENGTH: usize = 2000;
    let mut entries = vec![json!(["q", format!("q{LENGTH}")])];
    for index in 0..LENGTH {
        let next = format!("q{}", index + 1);
        entries.push(json!(["q", format!("q{index}"), delay(1, "", Some(&next))]));
    }
    let ran = to_queue(&one_vhost(entries.into()), "q0", "--queue q2000").run();
    let ran = ran
        .exits(0)
        .says(&["reaches queue \"q2000\" after 2 s", "1,997 more queues"]);
    assert!(ran.stdout.lines().count() < 50, "{}", ran.stdout);
}

/// Each level doubles the copies, so that 2 to the power of 60 arrive.
#[test]
fn copies_that_multiply_are_followed_once() {
    let mut entries = vec![
        json!(["x", "x60", "fanout"]),
        json!(["b", "x60", "end", ""]),
    ];
    for level in 0..60 {
        let exchange = format!("x{level}");
        entries.push(json!(["x", exchange, "fanout"]));
        for side in ["left", "right"] {
            let queue = format!("{side}{level}");
            entries.push(json!([
                "q",
                queue,
                delay(1, &format!("x{}", level + 1), None)
            ]));
            entries.push(json!(["b", exchange, queue, ""]));
        }
    }
    let ran = explain(&one_vhost(entries.into()), "--exchange x0 --queue end").json();
    let ran = ran.exits(0);
    assert_eq!(onward(&ran).len(), 2 * 59 + 1);
    assert!(!endings(&ran).contains(&"unknown".to_owned()));
}

#[test]
fn queues_that_all_dead_letter_to_each_other_get_an_answer_that_admits_its_limit() {
    let mut entries = vec![json!(["x", "all", "fanout"])];
    for index in 0..12 {
        entries.push(json!(["q", format!("q{index}"), delay(1, "all", None)]));
        entries.push(json!(["b", "all", format!("q{index}"), ""]));
    }
    let ran = explain(&one_vhost(entries.into()), "--exchange all").run();
    ran.exits(3).says(&["More branches follow"]);
}

#[test]
fn celerys_delayed_task_arrives_through_all_of_its_levels() {
    let snapshot = data("snapshots/frameworks-healthy.json.gz");
    let ask = |key: String| {
        let options = "--vhost celery --exchange celery_delayed_27 --queue celery --routing-key";
        unrouted(&format!("explain {options} {key}")).from([&snapshot])
    };
    let after_ten_seconds = format!("{}1.0.1.0.celery", "0.".repeat(24));
    let ran = ask(after_ten_seconds.clone()).json().exits(0);
    assert_eq!(
        onward(&ran),
        [
            "dead-letter celery celery_delayed_1 (passes)",
            "dead-letter celery celery"
        ]
    );
    assert!(causes(&ran).is_empty());
    ask(after_ten_seconds)
        .run()
        .says(&["reaches queue \"celery\" after 10 s"]);

    let longest = ask(format!("{}celery", "1.".repeat(28))).run().exits(0);
    assert!(longest.stdout.lines().count() < 50, "{}", longest.stdout);
}

#[test]
fn no_fix_gives_all_dead_letters_one_key_while_others_need_their_own() {
    let topology = one_vhost(json!([
        ["x", "jobs", "direct"],
        ["q", "wait", delay(5000, "jobs", None)],
        ["b", "jobs", "work", "work"],
        ["b", "jobs", "mail", "mail"],
    ]));
    let ran = to_queue(&topology, "wait", "--queue work").run().exits(1);
    ran.never_says("the dead-letter routing key \"work\"")
        .says(&["bind queue \"work\""]);
}
