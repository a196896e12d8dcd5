//! Messages that a shovel takes from a queue or an exchange.

use serde_json::{Value, json};

use super::{
    causes, delay, endings, explain, export, one_vhost, onward, shovel, to_queue, with,
    with_consumers, with_state,
};
use crate::support::{data, read, unrouted};

/// A shovel from queue "outbox", with these fields.
fn outbox(fields: Value) -> Value {
    one_vhost(json!([
        ["q", "outbox"],
        ["x", "hq", "direct"],
        ["b", "hq", "receipts", "receipts"],
        [
            "shovel",
            "mover",
            shovel(with(json!({"src-queue": "outbox"}), fields))
        ],
    ]))
}

fn with_status(export: &Value, status: Value) -> Value {
    with_state(export, "/", |vhost| {
        vhost["links"]["shovels"][0]["status"] = status;
    })
}

#[test]
fn a_shovel_that_keeps_a_key_without_a_binding_drops_the_message_and_its_fix_works() {
    let file = "journeys/shovel-keeps-the-key/definitions.json";
    let question = "--exchange tills --routing-key receipt.paid --queue hq.receipts";
    let ran = unrouted(&format!("explain {question}"))
        .from([data(file)])
        .run();
    ran.exits(1).never_says("not-bound").says(&[
        "DROPPED",
        r#"Shovel "outbox-to-hq" takes the message from queue "outbox" to exchange "hq" with key "receipt.paid""#,
        r#"set "dest-exchange-key" of shovel "outbox-to-hq" to "receipts""#,
    ]);

    let mut fixed: Value = serde_json::from_str(&read(file)).unwrap();
    fixed["parameters"][0]["value"]["dest-exchange-key"] = json!("receipts");
    let ran = explain(&fixed, question).json().exits(0);
    assert_eq!(onward(&ran), ["shovel / hq.receipts"]);
    assert!(causes(&ran).is_empty());
}

#[test]
fn a_shovel_declares_its_queue_in_another_vhost_and_the_expiration_travels_along() {
    let to = |queue| {
        shovel(json!({"src-queue": "outbox", "dest-uri": "amqp:///eu", "dest-queue": queue}))
    };
    let topology = |queue| {
        export(&[
            (
                "/",
                json!([["q", "outbox"], ["shovel", "mover", to(queue)]]),
            ),
            (
                "eu",
                json!([
                    ["q", "outbox", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "late"}],
                    ["q", "late"],
                ]),
            ),
        ])
    };
    let ran = to_queue(&topology("new"), "outbox", "--queue new")
        .json()
        .exits(0);
    assert_eq!(onward(&ran), ["shovel eu new"]);
    let ran = to_queue(&topology("outbox"), "outbox", "--expiration 5")
        .json()
        .exits(0);
    assert_eq!(
        onward(&ran),
        ["shovel eu outbox (passes)", "dead-letter eu late"]
    );

    // The first queue has the same name, and does not count for the other vhost.
    let in_eu = "--queue outbox --queue-vhost eu";
    to_queue(&topology("outbox"), "outbox", in_eu)
        .run()
        .exits(0);
    to_queue(&topology("new"), "outbox", in_eu).run().exits(1);
}

#[test]
fn a_shovel_from_an_exchange_counts_as_a_binding_of_its_own() {
    let topology = one_vhost(json!([
        ["x", "events", "topic", {"alternate-exchange": "rest"}],
        ["x", "rest", "fanout"],
        ["b", "rest", "unrouted", ""],
        ["shovel", "tap", shovel(json!({"src-exchange": "events", "src-exchange-key": "a.#", "dest-queue": "copy"}))],
    ]));
    let taken = explain(&topology, "--exchange events --routing-key a.b")
        .json()
        .exits(0);
    assert_eq!(taken.value()["outcome"], "routed");
    assert_eq!(taken.value()["queues"], json!([]));
    assert_eq!(onward(&taken), ["shovel / copy"]);
    let left = explain(&topology, "--exchange events --routing-key b")
        .json()
        .exits(0);
    assert_eq!(left.value()["queues"], json!(["unrouted"]));
    assert!(onward(&left).is_empty());
}

#[test]
fn the_ack_mode_decides_whether_a_missing_exchange_loses_the_message() {
    let ending = |mode| {
        let topology = outbox(json!({"dest-exchange": "gone", "ack-mode": mode}));
        endings(&to_queue(&topology, "outbox", "").json().exits(1))
    };
    assert_eq!(ending("on-confirm"), ["held"]);
    assert_eq!(ending("no-ack"), ["missing-exchange"]);
}

#[test]
fn a_shovel_that_is_down_blocks_the_message_and_one_that_runs_does_not() {
    let topology = outbox(json!({"dest-queue": "receipts"}));
    let down = with_status(
        &topology,
        json!({"down": {"error": "the connection was refused"}}),
    );
    for options in ["", "--queue receipts"] {
        let ran = to_queue(&down, "outbox", options).run().exits(1);
        ran.says(&[
            "BLOCKED",
            "shovel \"mover\"",
            "the connection was refused",
            "[link-down]",
        ]);
    }
    let running = with_status(&topology, json!("running"));
    let ran = to_queue(&running, "outbox", "--queue receipts").run();
    ran.exits(0).never_says("assumes");
    to_queue(&with_status(&topology, json!("starting")), "outbox", "")
        .run()
        .exits(3);
}

#[test]
fn a_shovel_that_shares_its_queue_is_not_certain_to_get_the_message() {
    let running = with_status(&outbox(json!({"dest-queue": "receipts"})), json!("running"));
    let alone = with_consumers(&running, "/", "outbox", 1);
    to_queue(&alone, "outbox", "--queue receipts")
        .run()
        .exits(0);
    let shared = with_consumers(&running, "/", "outbox", 2);
    let ran = to_queue(&shared, "outbox", "--queue receipts").run();
    ran.exits(3).says(&["has several consumers"]);
}

#[test]
fn two_shovels_on_one_queue_are_certain_only_if_they_agree() {
    let pair = |second| {
        let to = |queue| shovel(json!({"src-queue": "outbox", "dest-queue": queue}));
        let entries = json!([
            ["q", "outbox"],
            ["shovel", "a", to("one")],
            ["shovel", "b", to(second)]
        ]);
        to_queue(&one_vhost(entries), "outbox", "--queue one").run()
    };
    pair("one").exits(0);
    pair("two").exits(3);
}

#[test]
fn a_loop_of_shovels_ends_the_journey() {
    let back_to_itself = outbox(json!({"dest-queue": "outbox"}));
    let ran = to_queue(&back_to_itself, "outbox", "").json().exits(1);
    assert_eq!(endings(&ran), ["loops"]);

    let tap = shovel(json!({"src-exchange": "x", "src-exchange-key": "", "dest-exchange": "x"}));
    let no_queue = one_vhost(json!([["x", "x", "fanout"], ["shovel", "tap", tap]]));
    assert_eq!(
        endings(&explain(&no_queue, "--exchange x").json().exits(1)),
        ["loops"]
    );
}

#[test]
fn a_cycle_through_a_shovel_is_dropped_only_before_4_0() {
    let mut topology = one_vhost(json!([
        ["q", "a", delay(1, "", Some("b"))],
        ["q", "b", delay(1, "", Some("c"))],
        ["q", "c"],
        [
            "shovel",
            "back",
            shovel(json!({"src-queue": "c", "dest-queue": "a"}))
        ],
    ]));
    assert_eq!(endings(&to_queue(&topology, "a", "").json()), ["loops"]);
    topology["rabbit_version"] = json!("3.13.7");
    assert_eq!(endings(&to_queue(&topology, "a", "").json()), ["cycle"]);
}

#[test]
fn a_journey_ends_at_a_broker_that_was_not_read() {
    let uri = "amqp://mover:hunter2@mq.example.com/eu";
    let topology = outbox(json!({"dest-uri": uri, "dest-queue": "inbox"}));
    let ran = to_queue(&topology, "outbox", "").run().exits(0);
    ran.says(&["leaves for mq.example.com:5672", "not examined"])
        .never_says("hunter2");
    let ran = to_queue(&topology, "outbox", "--queue inbox")
        .json()
        .exits(3);
    assert_eq!(causes(&ran)[0], "leaves-cluster");
    assert!(ran.value()["reaches_intended"].is_null());
}

#[test]
fn a_static_shovel_is_followed_as_a_dynamic_one_is() {
    let mut snapshot = with_status(&outbox(json!({"dest-queue": "receipts"})), json!("running"));
    let shovels = &mut super::named(&mut snapshot["vhosts"], "/")["links"]["shovels"];
    let moved = std::mem::replace(shovels, json!([]));
    snapshot["links"] = json!({"static_shovels": moved, "declared_elsewhere": [], "listeners": []});
    let ran = to_queue(&snapshot, "outbox", "--queue receipts").run();
    ran.exits(0).says(&["static shovel \"mover\""]);
}
