//! What a shovel's state and settings add to its declared ends.

use serde_json::{Value, json};

use super::{causes, explain, one_vhost, onward, shovel, to_queue, with_state};
use crate::support::{Ran, unrouted};

/// The snapshot of a broker on which every shovel runs.
fn running(entries: Value) -> Value {
    with_state(&one_vhost(entries), "/", |vhost| {
        vhost["known"]["queues"] = json!("whole");
        vhost["known"]["bindings"] = json!("whole");
        for shovel in vhost["links"]["shovels"].as_array_mut().unwrap() {
            shovel["status"] = json!("running");
        }
    })
}

fn check(source: &Value) -> Ran {
    let run = unrouted("check --from - --declared-only");
    run.stdin(source.to_string()).json()
}

/// A shovel from exchange "x" to queue "copy", and these entries.
fn tap(more: Value) -> Value {
    let mut entries = vec![
        json!(["x", "x", "topic"]),
        json!(["q", "copy"]),
        json!(["shovel", "tap", tap_to("copy")]),
    ];
    entries.extend(more.as_array().unwrap().clone());
    running(entries.into())
}

fn tap_to(queue: &str) -> Value {
    shovel(json!({"src-exchange": "x", "src-exchange-key": "#", "dest-queue": queue}))
}

#[test]
fn a_shovel_whose_private_queue_is_unbound_takes_nothing() {
    let question = "--exchange x --routing-key k --queue copy";
    let unbound = tap(json!([["q", "amq.gen-a"]]));
    let ran = explain(&unbound, question).run().exits(1);
    ran.says(&["has lost its binding", "restart_shovel"]);
    assert_eq!(check(&unbound).findings("link-down").len(), 1);

    // Without any private queue, the shovel has started after the read, or its queue is hidden.
    for healthy in [json!([["b", "x", "amq.gen-a", "#"]]), json!([])] {
        let healthy = tap(healthy);
        explain(&healthy, question).run().exits(0);
        assert!(check(&healthy).findings("link-down").is_empty());
    }
}

#[test]
fn of_two_like_shovels_with_one_binding_neither_is_certain() {
    let source = tap(json!([
        ["q", "second"],
        ["shovel", "twin", tap_to("second")],
        ["b", "x", "amq.gen-a", "#"],
        ["q", "amq.gen-b"],
    ]));
    for queue in ["copy", "second"] {
        let ran = explain(&source, &format!("--exchange x --queue {queue}")).run();
        ran.exits(3).says(&["Restart each of them"]);
    }
    assert_eq!(check(&source).findings("link-down").len(), 2);
}

#[test]
fn a_running_shovel_does_not_declare_its_queue_again() {
    let mover = shovel(json!({"src-queue": "a", "dest-queue": "b"}));
    let without_queue = json!([["q", "a"], ["shovel", "mover", mover]]);
    let dead_ends = |source| check(&source).findings("dead-end-link").len();
    assert_eq!(dead_ends(running(without_queue.clone())), 1);
    assert_eq!(dead_ends(one_vhost(without_queue)), 0);
    let with_queue = json!([["q", "a"], ["q", "b"], ["shovel", "mover", mover]]);
    assert_eq!(dead_ends(running(with_queue)), 0);
}

#[test]
fn the_expiration_that_a_shovel_sets_replaces_that_of_the_message() {
    let topology = |properties: Value| {
        let fields =
            json!({"src-queue": "a", "dest-queue": "b", "dest-publish-properties": properties});
        one_vhost(json!([
            ["q", "a"],
            ["q", "b", {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "c"}],
            ["q", "c"],
            ["shovel", "mover", shovel(fields)],
        ]))
    };
    let timed = topology(json!({"expiration": "100"}));
    let ran = to_queue(&timed, "a", "--queue c --expiration 7").run();
    ran.exits(0).says(&["after 100 ms"]);
    let ran = to_queue(&topology(json!({})), "a", "").json();
    assert_eq!(onward(&ran), ["shovel / b"]);
}

#[test]
fn a_stopped_shovel_with_an_unknown_source_leaves_a_miss_undecided() {
    let seen_by_monitoring = |status: &str| {
        let mover = shovel(json!({"src-queue": "c", "dest-queue": "b"}));
        let entries = json!([
            ["q", "a"],
            ["q", "b"],
            ["q", "c"],
            ["shovel", "mover", mover]
        ]);
        with_state(&one_vhost(entries), "/", |vhost| {
            let mut shovels = vhost["links"]["shovels"].take();
            shovels[0]["status"] = json!(status);
            for end in ["source", "destination"] {
                shovels[0][end]["addresses"] = json!([]);
                shovels[0][end]["place"] = json!({"address": ""});
            }
            vhost["links"]["reported_shovels"] = shovels;
        })
    };
    let down = seen_by_monitoring("absent");
    let named = [r#"Shovel "mover" is not running"#];
    to_queue(&down, "a", "").run().exits(0).says(&named);
    to_queue(&down, "a", "--queue a").run().exits(0);
    for queue in ["--queue b", "--queue elsewhere"] {
        to_queue(&down, "a", queue).run().exits(3).says(&named);
        assert_eq!(causes(&to_queue(&down, "a", queue).json()), ["link-down"]);
    }
    let ran = to_queue(&seen_by_monitoring("running"), "a", "--queue b").run();
    ran.exits(1).never_says("not running");
}
