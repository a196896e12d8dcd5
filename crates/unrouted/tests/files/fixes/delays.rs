//! No fix lets a message arrive twice, or sooner than it was meant to.

use serde_json::{Value, json};

use super::Hints;
use crate::support::{data, unrouted};

/// Asks about a Celery task that enters the ladder of delay queues with this key.
fn celery(key: &str, options: &str, exit: i32) -> Hints {
    let explain = format!(
        "explain --vhost celery --exchange celery_delayed_27 --routing-key {key} {options}"
    );
    let snapshot = data("snapshots/frameworks-healthy.json.gz");
    Hints::of(unrouted(&explain).from([snapshot]), exit)
}

/// The key of a task that waits 5 s. Celery writes the seconds as 28 binary digits.
fn delayed_key(destination: &str) -> String {
    format!("{}1.0.1.{destination}", "0.".repeat(25))
}

#[test]
fn a_healthy_delayed_task_gets_no_hint() {
    assert!(celery(&delayed_key("mail"), "--queue mail", 0).0.is_empty());
    assert!(celery(&delayed_key("mail"), "", 0).0.is_empty());
}

#[test]
fn a_delayed_task_for_another_queue_is_redirected_and_not_copied() {
    let hints = celery(&delayed_key("celery"), "--queue mail", 1);
    let fix = format!(
        "publish with key \"{}\" (then queue \"celery\" no longer gets it)",
        delayed_key("mail")
    );
    assert_eq!(hints.fixes(), [fix]);
}

#[test]
fn a_misspelt_key_after_a_ladder_of_delays_is_corrected_and_keeps_its_delay() {
    for options in ["--queue mail", ""] {
        let hints = celery(&delayed_key("mial"), options, 1);
        let fixes = hints.fixes();
        assert_eq!(
            fixes[0],
            format!("publish with key \"{}\"", delayed_key("mail"))
        );
        for fix in &fixes[1..] {
            assert!(
                fix.contains("exchange \"celery_delayed_delivery\""),
                "{fix}"
            );
        }
    }
}

#[test]
fn no_fix_binds_the_queue_to_a_step_of_the_ladder() {
    let one_digit_short = &delayed_key("mail")[2..];
    for key in ["mail", one_digit_short] {
        let hints = celery(key, "--queue mail", 1);
        let fixes = hints.fixes();
        assert!(
            fixes.iter().all(|fix| !fix.contains("bind queue \"mail\"")),
            "{fixes:?}"
        );
    }
}

#[test]
fn no_fix_opens_a_second_way_beside_a_shovel_or_a_delay_queue() {
    for (case, question) in [
        (
            "shovel-keeps-the-key",
            "tills --routing-key receipt.paid --queue hq.receipts",
        ),
        (
            "delay-queue-expires-first",
            " --routing-key mail.wait --queue mail",
        ),
    ] {
        let file = data(&format!("journeys/{case}/definitions.json"));
        let hints = Hints::of(
            unrouted(&format!("explain --exchange={question}")).from([file]),
            1,
        );
        assert_eq!(hints.causes().len(), 1, "{:#?}", hints.0);
    }
}

#[test]
fn a_corrected_key_is_no_fix_if_the_queue_then_gets_the_message_twice() {
    let offers_the_key = |delayed_copy_goes_to| {
        let delay = json!({
            "message-ttl": 5000,
            "dead-letter-exchange": "",
            "dead-letter-routing-key": delayed_copy_goes_to,
        });
        let topology = json!([
            ["q", "audit"],
            ["b", "amq.topic", "work", "orders.*"],
            ["b", "amq.topic", "wait", "#.new"],
            ["p", "delay", "^wait$", 0, delay],
        ]);
        let hints = Hints::for_miss(&topology, "amq.topic --routing-key orders-new --queue work");
        hints
            .fixes()
            .iter()
            .any(|fix| fix.starts_with("publish with key \"orders.new\""))
    };
    assert!(offers_the_key("audit"));
    assert!(!offers_the_key("work"));
}

/// Key "later" waits in queue "wait", whose dead letters go to exchange "due" with this key.
fn delay_before_work(dead_letter_key: &str) -> Value {
    let delay = json!({
        "message-ttl": 30000,
        "dead-letter-exchange": "due",
        "dead-letter-routing-key": dead_letter_key,
    });
    json!([
        ["x", "jobs", "direct"],
        ["x", "due", "direct"],
        ["b", "jobs", "wait", "later"],
        ["b", "due", "work", "resize"],
        ["p", "delay", "^wait$", 0, delay],
    ])
}

#[test]
fn a_message_that_misses_its_delay_queue_is_not_sent_around_it() {
    let topology = delay_before_work("resize");
    let misspelt = Hints::for_miss(&topology, "jobs --routing-key latter --queue work");
    assert_eq!(misspelt.fixes()[0], "publish with key \"later\"");
    assert!(
        misspelt
            .fixes()
            .iter()
            .all(|fix| !fix.contains("queue \"work\""))
    );

    Hints::for_miss(&topology, "jobs --routing-key resize --queue work")
        .start_with("no-matching-binding", &["\"later\"", "skips the delay"])
        .have_no_fix();
}

#[test]
fn a_message_that_is_lost_after_its_delay_is_fixed_after_the_delay() {
    let hints = Hints::for_miss(
        &delay_before_work("resise"),
        "jobs --routing-key later --queue work",
    );
    assert_eq!(
        hints.fixes(),
        [
            "give queue \"wait\" the dead-letter routing key \"resize\"",
            "bind queue \"work\" to exchange \"due\" with key \"resise\""
        ]
    );
}

#[test]
fn no_fix_takes_a_delayed_message_past_its_delayed_exchange() {
    let topology = json!([
        ["x", "later", "x-delayed-message", {"x-delayed-type": "direct"}],
        ["b", "amq.direct", "work", "resize"],
    ]);
    let fixes = |headers| {
        let arguments = format!("later --routing-key resize --queue work {headers}");
        Hints::for_miss(&topology, &arguments).fixes().join("; ")
    };
    assert!(fixes("").contains("publish to exchange \"amq.direct\""));
    assert!(!fixes("--header x-delay:int=5000").contains("publish to"));
}

#[test]
fn a_message_with_its_own_expiration_is_not_sent_around_its_delay_queue() {
    let to_mail = json!({"x-dead-letter-exchange": "work", "x-dead-letter-routing-key": "mail"});
    let topology = json!([
        ["x", "jobs", "direct"],
        ["x", "work", "direct"],
        ["q", "hold", to_mail],
        ["b", "jobs", "hold", "later"],
        ["b", "work", "mail", "mail"],
    ]);
    let ask = |options| Hints::for_miss(&topology, &format!("jobs --queue mail {options}"));
    ask("--routing-key soon --expiration 5000")
        .start_with("no-matching-binding", &["\"later\"", "skips the delay"])
        .have_no_fix();
    let misspelt = ask("--routing-key latr --expiration 5000");
    assert_eq!(misspelt.fixes()[0], "publish with key \"later\"");
    assert!(ask("--routing-key soon").fixes()[0].starts_with("bind queue \"mail\""));
}

#[test]
fn a_misspelt_name_of_a_delay_queue_is_not_replaced_by_the_last_queues() {
    let ask = |dead_letter_key, key| {
        let delay = json!({
            "x-message-ttl": 300,
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": dead_letter_key,
        });
        let topology = json!([["q", "retry", delay], ["q", "mail"], ["q", "other"]]);
        Hints::for_miss(&topology, &format!(" --routing-key {key} --queue mail"))
    };
    assert_eq!(ask("mail", "rety").fixes(), ["publish with key \"retry\""]);
    ask("other", "rety")
        .start_with("like-named-queue", &["delay queue \"retry\""])
        .have_no_fix();
    assert_eq!(ask("mail", "mial").fixes(), ["publish with key \"mail\""]);
}

#[test]
fn a_dead_letter_that_passes_several_exchanges_is_reported_where_it_stops() {
    let after_two_seconds = format!("{}1.0.celry", "0.".repeat(26));
    let phrases = [
        "goes on to exchange \"celery_delayed_delivery\"",
        "\"#.celery\"",
    ];
    celery(&after_two_seconds, "", 1).start_with("dead-letter-path", &phrases);
    let at_the_last_step = celery(&delayed_key("celry"), "", 1);
    assert!(!at_the_last_step.0[0].to_string().contains("goes on to"));
}
