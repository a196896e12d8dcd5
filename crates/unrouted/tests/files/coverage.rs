//! A result names what its files leave out, and does not take that to be absent.
//!
//! An omission is an entry of the result's `not_examined`. A lint is a rule of `check` about the
//! declared topology.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Ran, data, set, text, unrouted};

/// The kinds in the result's `not_examined`.
fn omissions(ran: &Ran) -> BTreeSet<String> {
    let result = ran.value();
    let omissions = result["not_examined"].as_array().unwrap();
    set(omissions.iter().map(|omission| text(&omission["kind"])))
}

/// One queue with so many wildcard bindings, one shovel, and one permission.
fn definitions(binding_count: usize) -> Value {
    let binding = |number| {
        json!({
            "vhost": "/",
            "source": "amq.topic",
            "destination": "q",
            "destination_type": "queue",
            "routing_key": format!("*.k{number}"),
        })
    };
    let bindings: Vec<Value> = (0..binding_count).map(binding).collect();
    let shovel = json!({
        "src-uri": "amqp://",
        "src-queue": "q",
        "dest-uri": "amqp://mq.example.com",
        "dest-queue": "far",
    });
    json!({
        "queues": [{"vhost": "/", "name": "q", "durable": true}],
        "bindings": bindings,
        "parameters": [{"vhost": "/", "component": "shovel", "name": "mover", "value": shovel}],
        "permissions": [{"vhost": "/", "user": "app", "configure": "", "write": ".*", "read": ""}],
    })
}

#[test]
fn a_lint_that_does_not_finish_is_named_unless_it_is_ignored() {
    let check = |line, binding_count| {
        unrouted(line)
            .stdin(definitions(binding_count).to_string())
            .json()
            .exits(0)
    };
    // No file has the shovels of the nodes' config files.
    let always_omitted = set(["shovels", "permissions", "queue-losses"]);
    assert_eq!(omissions(&check("check --from -", 100)), always_omitted);

    // 300 overlapping patterns are more than `redundant-binding` compares.
    let unfinished = check("check --from -", 300);
    assert!(omissions(&unfinished).contains("rule"));
    unfinished.says(&["rule redundant-binding, which did not finish"]);

    let ignored = check("check --ignore redundant-binding --from -", 300);
    assert_eq!(omissions(&ignored), always_omitted);
}

#[test]
fn the_lists_that_files_lack_are_named() {
    let only_bindings = data("dumps/3.13.7-mnesia/healthy/rabbit_route.txt");
    let ran = unrouted("check").from([only_bindings]).json();
    let lacking = set(["exchanges", "queues", "policies"]);
    assert!(omissions(&ran).is_superset(&lacking), "{ran:?}");
}

#[test]
fn a_diff_names_shovels_and_permissions_and_does_not_pass_when_some_are_gone() {
    let diff_with = |after: &Value| {
        unrouted("diff")
            .file("before.json", definitions(1).to_string())
            .file("after.json", after.to_string())
            .run()
    };
    let mut after = definitions(1);
    diff_with(&after)
        .exits(0)
        .says(&["SAME", "permissions; losses inside queues"]);

    after["parameters"] = json!([]);
    after["permissions"] = json!([]);
    diff_with(&after).exits(1).says(&[
        "INCOMPLETE",
        "- shovel \"mover\"",
        "had 1 permission and now has 0",
    ]);

    // A file that lacks these lists does not say that they are empty.
    let without_lists = json!({"queues": after["queues"], "bindings": after["bindings"]});
    diff_with(&without_lists)
        .exits(0)
        .says(&["Not examined: shovels"]);
}

#[test]
fn a_snapshot_of_one_vhost_does_not_say_that_the_others_are_empty() {
    let mut both_vhosts = definitions(1);
    let other_queue = json!({"vhost": "shop", "name": "orders", "durable": true});
    both_vhosts["queues"]
        .as_array_mut()
        .unwrap()
        .push(other_queue);
    let both_vhosts = both_vhosts.to_string();
    let one_vhost = unrouted("snapshot --vhost / --output - --from -")
        .stdin(both_vhosts.clone())
        .run()
        .exits(0)
        .stdout;

    let diff = |line| {
        unrouted(line)
            .file("one.json", &one_vhost)
            .file("both.json", &both_vhosts)
            .run()
    };
    diff("diff")
        .exits(3)
        .says(&["vhost \"shop\" could not be compared"]);
    diff("diff --vhost /").exits(0);

    unrouted("check --from")
        .file("one.json", &one_vhost)
        .args(["--expect"])
        .file("both.json", &both_vhosts)
        .run()
        .exits(3)
        .says(&["vhost \"shop\" was not read"]);
}

/// A snapshot of RabbitMQ 3.8 in which the exchange `pay` has no binding to the queue `q`.
fn snapshot_of_old_broker() -> String {
    let definitions = json!({
        "rabbit_version": "3.8.19",
        "exchanges": [
            {"vhost": "/", "name": "front", "type": "fanout", "durable": true},
            {"vhost": "/", "name": "pay", "type": "topic", "durable": true},
        ],
        "queues": [{"vhost": "/", "name": "q", "durable": true}],
        "bindings": [{
            "vhost": "/",
            "source": "front",
            "destination": "pay",
            "destination_type": "exchange",
            "routing_key": "",
        }],
    });
    unrouted("snapshot --output - --from -")
        .stdin(definitions.to_string())
        .run()
        .exits(0)
        .stdout
}

#[test]
fn the_bindings_that_an_old_broker_hides_while_a_node_is_down_are_not_taken_to_be_absent() {
    let running = snapshot_of_old_broker();
    let down = running.replace(
        r#""outage":null"#,
        r#""outage":{"nodes-down":["rabbit@b"]}"#,
    );
    // `pay` shows no binding in either snapshot. But while a queue's node is down, 3.8 hides that
    // queue's bindings, so the commands must not conclude that there is none.
    for (snapshot, is_down) in [(running, false), (down, true)] {
        let run = |line: &str| {
            unrouted(line)
                .args(["--from", "-"])
                .stdin(snapshot.clone())
                .json()
        };

        let dead_ends = run("check").findings("dead-end-exchange");
        assert_eq!(dead_ends.is_empty(), is_down);

        let explained = run("explain --exchange pay --routing-key k --queue q")
            .exits(1)
            .value();
        assert_eq!(explained["hints"][0]["cause"] == "queue-down", is_down);

        let deletion = run("delete-exchange --name pay --even-if-used --dry-run");
        assert_eq!(
            deletion.stderr.contains("start the node first"),
            is_down,
            "{deletion:?}"
        );
        assert_eq!(deletion.code != 0, is_down);
    }
}
