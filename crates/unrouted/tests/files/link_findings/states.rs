//! What `check` makes of the states that a live broker gave for its links.

use serde_json::{Value, json};

use super::{only_finding, shovel, upstream, with_links};
use crate::support::{Run, Scratch, text, unrouted};

/// A snapshot as from a live broker. The shovel `s` and the federation of the exchange `orders`
/// have these states, where `null` means that the state was not read.
fn snapshot_with_states(shovel_state: Value, federation_state: Value) -> Value {
    let topology = json!([
        ["x", "orders", "topic"],
        ["b", "orders", "outbox", "#"],
        ["p", "federate", "^orders$", 0, {"federation-upstream": "eu"}],
    ]);
    let uri = "amqp://mq.example.com";
    let parameters = [
        shovel(
            "s",
            json!({"src-queue": "outbox", "dest-uri": uri, "dest-queue": "in"}),
        ),
        upstream("eu", json!({"uri": uri})),
    ];
    let scratch = Scratch::new();
    let path = scratch.path("snapshot.json");
    let save = with_links(&topology, &parameters, "snapshot --output").args([&path]);
    save.run().exits(0);

    let mut snapshot: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    snapshot["taken_at"] = json!("2026-01-01T00:00:00Z");
    let links = &mut snapshot["vhosts"][0][1]["links"];
    links["shovels"][0]["status"] = shovel_state;
    if !federation_state.is_null() {
        let downstream = json!({"kind": "exchange", "name": "orders"});
        links["federation"] =
            json!([{"upstream": "eu", "downstream": downstream, "status": federation_state}]);
    }
    snapshot
}

fn down(error: &str) -> Value {
    json!({"down": {"error": error}})
}

fn running() -> Value {
    json!("running")
}

fn check(snapshot: &Value) -> Run {
    unrouted("check --declared-only --from -").stdin(snapshot.to_string())
}

#[test]
fn running_links_give_no_finding() {
    let snapshot = snapshot_with_states(running(), running());
    check(&snapshot)
        .args(["--fail-on", "warning"])
        .run()
        .exits(0);
}

#[test]
fn a_link_that_is_down_is_named_with_its_error() {
    let snapshot = snapshot_with_states(down("it was\n\u{1b}refused"), running());
    let finding = only_finding(&check(&snapshot).json().exits(1), "link-down");
    assert_eq!(finding["message"], "shovel \"s\" is down: it was  refused");
    assert_eq!(finding["link"], "s");

    let snapshot = snapshot_with_states(running(), down("it was refused"));
    let finding = only_finding(&check(&snapshot).json().exits(1), "link-down");
    assert_eq!(finding["exchange"], "orders");
    assert_eq!(finding["link"], "eu");
    assert!(text(&finding["message"]).ends_with("is down: it was refused"));
}

#[test]
fn a_link_that_no_node_runs_or_whose_plugin_is_off_is_down() {
    let mut snapshot = snapshot_with_states(json!("absent"), running());
    snapshot["vhosts"][0][1]["links"]["federation"] = json!([]);
    let report = check(&snapshot).json().exits(1).says(&["no node runs it"]);
    assert_eq!(report.findings("link-down").len(), 2);

    let mut snapshot = snapshot_with_states(json!("plugin-off"), Value::Null);
    snapshot["vhosts"][0][1]["links"]["exchange_federation_is_off"] = json!(true);
    let report = check(&snapshot).run().exits(1);
    report.says(&["2 broken links", "rabbitmq_shovel ", "rabbitmq_federation "]);
}

#[test]
fn a_link_whose_state_is_not_known_is_neither_healthy_nor_down() {
    for state in [Value::Null, json!("starting")] {
        for (snapshot, link) in [
            (
                snapshot_with_states(state.clone(), running()),
                "shovel \"s\"",
            ),
            (
                snapshot_with_states(running(), state.clone()),
                "upstream \"eu\"",
            ),
        ] {
            let report = check(&snapshot).run().exits(3);
            report.says(&[link]).never_says("error[");
            check(&snapshot)
                .args(["--ignore", "link-down"])
                .run()
                .exits(0);
        }
    }
}

#[test]
fn a_link_that_may_run_on_a_node_that_was_not_read_is_not_called_down() {
    let mut snapshot = snapshot_with_states(json!("absent"), running());
    snapshot["gaps"] = json!([{"kind": "unread-node", "message": "node b", "node": "b"}]);
    check(&snapshot).run().exits(3).says(&["shovel \"s\""]);
}

#[test]
fn a_baseline_knows_a_broken_link_whatever_its_error_is() {
    let scratch = Scratch::new();
    let baseline = scratch.path("baseline.json");
    let before = snapshot_with_states(down("refused"), running());
    check(&before).args(["--write-baseline", &baseline]).run();
    let with_baseline = |snapshot: &Value| check(snapshot).args(["--baseline", &baseline]).run();
    with_baseline(&snapshot_with_states(down("timed out"), running())).exits(0);
    with_baseline(&snapshot_with_states(json!("absent"), running())).exits(0);
    with_baseline(&snapshot_with_states(down("refused"), down("refused"))).exits(1);
}

#[test]
fn a_static_shovel_is_reported_for_the_cluster_or_for_the_vhost_that_was_asked_for() {
    let mut snapshot = snapshot_with_states(running(), running());
    let mut shovel = snapshot["vhosts"][0][1]["links"]["shovels"][0].clone();
    shovel["status"] = down("refused");
    snapshot["links"] =
        json!({"static_shovels": [shovel], "declared_elsewhere": [], "listeners": []});

    let finding = only_finding(&check(&snapshot).json().exits(1), "link-down");
    assert_eq!(finding["message"], "static shovel \"s\" is down: refused");
    assert_eq!(finding["vhost"], Value::Null);
    let narrowed = check(&snapshot).args(["--vhost", "/"]).json().exits(1);
    assert_eq!(only_finding(&narrowed, "link-down")["vhost"], "/");
}

#[test]
fn a_reported_state_counts_although_the_account_may_not_read_the_upstream() {
    for (state, code) in [
        (running(), 0),
        (down("refused"), 1),
        (json!("starting"), 3),
        (Value::Null, 3),
    ] {
        let mut snapshot = snapshot_with_states(running(), state);
        snapshot["vhosts"][0][1]["links"]["upstreams"] = Value::Null;
        check(&snapshot).run().exits(code);
    }
}
