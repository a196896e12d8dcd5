//! What files leave out is named.

use serde_json::{Value, json};

use crate::support::{Ran, data, set, text, unrouted};

fn omissions(ran: &Ran) -> std::collections::BTreeSet<String> {
    set(ran.value()["not_examined"]
        .as_array()
        .unwrap()
        .iter()
        .map(|omission| text(&omission["kind"])))
}

fn definitions(bindings: usize) -> Value {
    let binding = |number: usize| {
        let key = format!("*.k{number}");
        json!({"vhost": "/", "source": "amq.topic", "destination": "q", "destination_type": "queue", "routing_key": key})
    };
    json!({
        "queues": [{"vhost": "/", "name": "q", "durable": true}],
        "bindings": (0..bindings).map(binding).collect::<Vec<_>>(),
        "parameters": [{"vhost": "/", "component": "shovel", "name": "mover", "value": {}}],
        "permissions": [{"vhost": "/", "user": "app", "configure": "", "write": ".*", "read": ""}],
    })
}

#[test]
fn a_lint_that_gives_up_is_named_unless_it_is_ignored() {
    let check = |line, bindings| {
        unrouted(line)
            .stdin(definitions(bindings).to_string())
            .json()
            .exits(0)
    };
    let unmodelled = set(["shovels", "federation", "permissions", "queue-losses"]);
    assert_eq!(omissions(&check("check --from -", 100)), unmodelled);
    assert!(
        omissions(
            &check("check --from -", 300).says(&["rule redundant-binding, which did not finish"])
        )
        .contains("rule")
    );
    assert_eq!(
        omissions(&check("check --ignore redundant-binding --from -", 300)),
        unmodelled
    );
}

#[test]
fn the_lists_that_files_lack_are_named() {
    let ran = unrouted("check")
        .from([data("dumps/3.13.7-mnesia/healthy/rabbit_route.txt")])
        .json();
    assert!(
        omissions(&ran).is_superset(&set(["exchanges", "queues", "policies"])),
        "{ran:?}"
    );
}

#[test]
fn a_diff_names_shovels_and_permissions_and_does_not_pass_when_some_are_gone() {
    let diff = |after: &Value| {
        unrouted("diff")
            .file("before.json", definitions(1).to_string())
            .file("after.json", after.to_string())
            .run()
    };
    let mut after = definitions(1);
    diff(&after).exits(0).says(&[
        "SAME",
        "Not examined: shovels; federation links; permissions",
    ]);
    after["parameters"] = json!([]);
    after["permissions"] = json!([]);
    diff(&after).exits(3).says(&[
        "INCOMPLETE",
        "had 1 shovel and now has 0",
        "had 1 permission and now has 0",
    ]);

    // A file without the lists says nothing about them.
    after
        .as_object_mut()
        .unwrap()
        .retain(|part, _| part == "queues" || part == "bindings");
    diff(&after).exits(0).says(&["Not examined: shovels"]);
}

#[test]
fn a_snapshot_of_one_vhost_is_not_taken_to_say_that_the_others_are_empty() {
    let mut both = definitions(1);
    both["queues"]
        .as_array_mut()
        .unwrap()
        .push(json!({"vhost": "shop", "name": "orders", "durable": true}));
    let one = unrouted("snapshot --vhost / --output - --from -")
        .stdin(both.to_string())
        .run()
        .exits(0)
        .stdout;

    let diff = |line| {
        unrouted(line)
            .file("one.json", &one)
            .file("both.json", both.to_string())
            .run()
    };
    diff("diff")
        .exits(3)
        .says(&["vhost \"shop\" could not be compared"]);
    diff("diff --vhost /").exits(0);
    let check = unrouted("check --from")
        .file("one.json", &one)
        .args(["--expect"])
        .file("both.json", both.to_string());
    check.run().exits(3).says(&["vhost \"shop\" was not read"]);
}

#[test]
fn the_bindings_that_an_old_broker_hides_while_a_node_is_down_are_not_taken_to_be_absent() {
    let file = json!({
        "rabbit_version": "3.8.19",
        "exchanges": [
            {"vhost": "/", "name": "front", "type": "fanout", "durable": true},
            {"vhost": "/", "name": "pay", "type": "topic", "durable": true},
        ],
        "queues": [{"vhost": "/", "name": "q", "durable": true}],
        "bindings": [{"vhost": "/", "source": "front", "destination": "pay", "destination_type": "exchange", "routing_key": ""}],
    });
    let running = unrouted("snapshot --output - --from -")
        .stdin(file.to_string())
        .run()
        .exits(0)
        .stdout;
    let down = running.replace(
        r#""outage":null"#,
        r#""outage":{"nodes-down":["rabbit@b"]}"#,
    );
    for (snapshot, is_down) in [(running, false), (down, true)] {
        let run = |line: &str| {
            unrouted(line)
                .args(["--from", "-"])
                .stdin(snapshot.clone())
                .json()
        };
        assert_eq!(
            run("check").findings("dead-end-exchange").is_empty(),
            is_down
        );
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
