//! Whether the intended queue keeps a message, and whether advice keeps its meaning.

use serde_json::{Value, json};

use super::{causes, delay, explain, one_vhost, shovel, to_queue, with, with_consumers};

fn beside_another_queue(arguments: Value) -> Value {
    one_vhost(json!([
        ["x", "x", "fanout"],
        ["q", "q", arguments],
        ["b", "x", "q", ""],
        ["b", "x", "other", ""],
        ["q", "dead"],
    ]))
}

#[test]
fn an_intended_queue_that_gives_the_message_up_at_once_is_not_reached() {
    let to_dead = json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"});
    for (limit, options) in [
        (json!({"x-message-ttl": 0}), "--queue q"),
        (json!({"x-max-length": 0}), "--queue q"),
        (json!({"x-max-length-bytes": 0}), "--queue q"),
        (json!({}), "--queue q --expiration 0"),
    ] {
        for arguments in [limit.clone(), with(limit, to_dead.clone())] {
            let file = beside_another_queue(arguments);
            let idle = with_consumers(&file, "/", "q", 0);
            let ran = to_queue(&idle, "q", options).json().exits(1);
            assert_eq!(ran.value()["reaches_intended"], false);
            assert_eq!(causes(&ran), ["dropped-onward"]);

            to_queue(&file, "q", options).run().exits(0);
            let busy = with_consumers(&file, "/", "q", 1);
            to_queue(&busy, "q", options).run().exits(0);
        }
    }
}

#[test]
fn a_batch_counts_it_as_a_miss_although_another_queue_keeps_a_copy() {
    let file = beside_another_queue(json!({"x-message-ttl": 0}));
    let idle = with_consumers(&file, "/", "q", 0);
    let directory = tempfile::tempdir().unwrap();
    let lines = directory.path().join("lines.jsonl");
    for (queue, count) in [("q", "0 routed as meant"), ("other", "1 routed as meant")] {
        let line = json!({"exchange": "x", "routing_key": "", "queue": queue});
        std::fs::write(&lines, line.to_string()).unwrap();
        let batch = ["--batch", lines.to_str().unwrap()];
        explain(&idle, "").args(batch).run().says(&[count]);
    }
}

#[test]
fn a_fixed_key_is_not_offered_if_it_changes_what_messages_say() {
    let mover = shovel(json!({"src-queue": "q", "dest-exchange": "work"}));
    for (arguments, link, fix) in [
        (delay(5, "work", None), json!(["q", "unused"]), "give queue"),
        (
            json!({}),
            json!(["shovel", "mover", mover]),
            "set \"dest-exchange-key\"",
        ),
    ] {
        let ask = |key: &str, work: Value| {
            let topology = one_vhost(json!([
                ["x", "in", "fanout"],
                ["q", "q", arguments],
                ["b", "in", "q", ""],
                ["x", "work", "topic", work],
                ["b", "work", "created", "order.created"],
                ["x", "rest", "direct"],
                ["b", "rest", "audit", "audit"],
                link,
            ]));
            let question = format!("--exchange in --routing-key {key} --queue created");
            explain(&topology, &question).run().exits(1)
        };
        ask("order.deleted", json!({})).never_says(fix);
        ask("order.craeted", json!({})).never_says(fix);
        ask("retry", json!({"alternate-exchange": "rest"})).never_says(fix);
        ask("retry", json!({})).says(&[fix]);
    }
}

#[test]
fn no_binding_to_the_default_exchange_is_advised_for_a_cycle() {
    let ask = |exchange| {
        let topology = one_vhost(json!([
            ["x", "x", "direct"],
            ["q", "q", delay(5, exchange, Some("q"))],
            ["b", "x", "q", "q"],
        ]));
        to_queue(&topology, "q", "--queue q").run()
    };
    let bind = "bind a queue outside the cycle to the dead-letter exchange";
    ask("")
        .never_says(bind)
        .says(&["dead-letter to a fanout exchange"]);
    ask("x").says(&[bind]);
}
