//! Provokes every cause of a hint, and pins the wording of the first hint of each in a snapshot.
//!
//! A hint is a reason that `explain` gives why a message misses a queue. Its cause is a fixed id,
//! such as `one-word-off`. A question is one line for `explain --batch`.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{manual, with_alarm, with_partition, with_queue_down};
use crate::journeys::{delay, export, shovel, with_state};
use crate::support::{Run, data, read, set, text, unrouted};
use crate::topology::on_topology;

/// Asks one question as a batch, because a line of a batch can hold any header and vhost.
fn ask(source: Run, question: &Value) -> Run {
    source
        .args(["--batch"])
        .file("question.jsonl", question.to_string())
}

fn message(exchange: &str, key: &str) -> Value {
    json!({"exchange": exchange, "routing_key": key})
}

fn meant_for(queue: &str, exchange: &str, key: &str) -> Value {
    json!({"exchange": exchange, "routing_key": key, "queue": queue})
}

fn public_reports() -> Vec<Run> {
    let folders = std::fs::read_dir(data("reports")).unwrap();
    let names: BTreeSet<String> = folders
        .map(|folder| folder.unwrap().file_name().into_string().unwrap())
        .collect();
    let mut runs = Vec::new();
    for name in names {
        let case = read(&format!("reports/{name}/case.json"));
        let mut question: Value = serde_json::from_str(&case).unwrap();
        question["queue"] = question["intended_queue"].clone();
        let definitions = data(&format!("reports/{name}/definitions.json"));
        runs.push(ask(unrouted("explain").from([definitions]), &question));
    }
    runs
}

fn ask_about(topology: &Value, question: &Value) -> Run {
    ask(on_topology(topology, "explain"), question)
}

/// Queue "q" is bound to `amq.topic` with this key.
fn topic_binding(key: &str) -> Value {
    json!([["b", "amq.topic", "q", key]])
}

fn wrong_keys() -> Vec<Run> {
    let ask_key = |binding, key| ask_about(&topic_binding(binding), &message("amq.topic", key));
    let super_stream = json!([
        ["x", "invoices", "direct", {"x-super-stream": true}],
        ["b", "invoices", "invoices-0", "0"],
        ["b", "invoices", "invoices-1", "1"],
    ]);
    vec![
        ask_key("orders.#", "order.created"),
        ask_key("orders.*", "Orders.eu"),
        ask_key("a.*.c", "a.c"),
        ask_key("orders.created", "created.orders"),
        ask_about(&super_stream, &message("invoices", "customer-7")),
        ask_key("order*", "order.created"),
        ask_key("orders.#", "something.else.entirely"),
    ]
}

fn wrong_names() -> Vec<Run> {
    let orders = topic_binding("orders.#");
    let bad_copy = json!({"exchange": "amq.topic", "routing_key": "k", "headers": {"CC": "x"}});
    let bad_vhost = json!({"vhost": "nowhere", "exchange": "amq.topic", "routing_key": "k"});
    let unbound_queue = json!([["b", "amq.topic", "q", "a"], ["q", "other"]]);
    vec![
        ask_about(&orders, &message("amq.topik", "orders.eu")),
        ask_about(&orders, &message("invoices", "k")),
        ask_about(&orders, &message("amq.fanout", "k")),
        ask_about(&orders, &bad_copy),
        ask_about(&orders, &bad_vhost),
        ask_about(&unbound_queue, &meant_for("other", "amq.topic", "a")),
        ask_about(&json!([["q", "orders"]]), &message("", "ordres")),
        ask_about(&topic_binding("a"), &meant_for("gone", "amq.topic", "a")),
    ]
}

fn wrong_headers() -> Vec<Run> {
    let ask_headers = |arguments: Value, headers: Value| {
        let topology = json!([["b", "amq.match", "q", "", arguments]]);
        let question = json!({"exchange": "amq.match", "routing_key": "", "headers": headers});
        ask_about(&topology, &question)
    };
    vec![
        ask_headers(json!({"format": "pdf"}), json!({"Format": "pdf"})),
        ask_headers(json!({"format": "pdf"}), json!({"format": "PDF"})),
        ask_headers(json!({"format": "pdf"}), json!({"size": "a4"})),
        ask_headers(json!({"x-match": "any"}), json!({"size": "a4"})),
    ]
}

fn dead_ends() -> Vec<Run> {
    let internal = json!([["x", "inner", "fanout", {}, {"internal": true}]]);
    let second_hop = json!([
        ["e", "amq.topic", "amq.direct", "#"],
        ["b", "amq.direct", "q", "unrelated"]
    ]);
    let dangling = json!([["e", "amq.topic", "gone", "#"]]);
    let cycle = json!([
        ["e", "amq.topic", "amq.fanout", "#"],
        ["e", "amq.fanout", "amq.topic", ""]
    ]);
    let plugin = json!([["x", "odd", "x-unknown"], ["b", "odd", "q", ""]]);
    vec![
        ask_about(&internal, &message("inner", "k")),
        ask_about(&second_hop, &message("amq.topic", "h.1")),
        ask_about(&dangling, &message("amq.topic", "k")),
        ask_about(&cycle, &message("amq.topic", "k")),
        ask_about(&plugin, &message("odd", "k")),
    ]
}

fn failed_fallbacks() -> Vec<Run> {
    let with_alternate = |name| {
        let topology = json!([
            ["x", "x", "direct", {"alternate-exchange": name}],
            ["b", "x", "q", "k"],
        ]);
        ask_about(&topology, &message("x", "unknown"))
    };
    let with_queue_policy = |definition: Value| {
        let topology = json!([
            ["q", "work"],
            ["b", "amq.fanout", "morgue", ""],
            ["p", "net", "^work$", 1, definition],
        ]);
        ask_about(&topology, &meant_for("morgue", "", "work"))
    };
    vec![
        with_alternate("gone"),
        with_alternate("amq.direct"),
        with_queue_policy(json!({"dead-letter-exchange": "amq.fanout"})),
        with_queue_policy(json!({"dead-letter-exchange": "amq.fanout", "delivery-limit": 5})),
    ]
}

fn wrong_routing_tables() -> Vec<Run> {
    let dump = |name| unrouted("explain --vhost lab").from([data(&format!("dumps/{name}"))]);
    let damaged = "3.13.7-mnesia/damaged";
    vec![
        ask(dump(damaged), &meant_for("other", "events", "m.event.x")),
        ask(dump(damaged), &meant_for("other", "events", "old.key")),
        ask(dump("4.3.0-khepri/healthy"), &message("amq.topic", "")),
    ]
}

fn troubled_clusters() -> Vec<Run> {
    let mut runs = Vec::new();
    for snapshot in [with_alarm(), with_partition(), with_queue_down("3.10.8")] {
        let source = unrouted("explain --from -").stdin(snapshot.to_string());
        runs.push(ask(source, &meant_for("refunds", "jobs", "k")));
    }
    runs
}

fn failed_journeys() -> Vec<Run> {
    let topology = export(&[
        (
            "/",
            json!([
                ["x", "jobs", "direct"],
                ["x", "up", "direct"],
                ["b", "jobs", "work", "work"],
                ["q", "wait", delay(5000, "jobs", None)],
                ["q", "stuck"],
                ["q", "outbox"],
                ["q", "export"],
                [
                    "shovel",
                    "a-broken",
                    shovel(json!({"src-queue": "stuck", "dest-queue": "work"}))
                ],
                [
                    "shovel",
                    "keeps-key",
                    shovel(json!({"src-queue": "outbox", "dest-exchange": "jobs"}))
                ],
                [
                    "shovel",
                    "to-eu",
                    shovel(
                        json!({"src-queue": "export", "dest-uri": "amqp://eu.example.com", "dest-queue": "inbox"})
                    )
                ],
            ]),
        ),
        (
            "down",
            json!([
                ["x", "up", "direct"],
                ["b", "up", "copies", "other"],
                ["upstream", "main", {"uri": "amqp:///%2F"}],
                ["p", "federate", "^up$", 0, {"federation-upstream": "main"}],
            ]),
        ),
    ]);
    let snapshot = with_state(&topology, "/", |vhost| {
        let status = json!({"down": {"error": "the connection was refused"}});
        vhost["links"]["shovels"][0]["status"] = status;
    });
    let questions = [
        meant_for("work", "", "wait"),
        meant_for("work", "", "stuck"),
        meant_for("work", "", "outbox"),
        meant_for("inbox", "", "export"),
        meant_for("copies", "up", "k"),
        json!({"vhost": "down", "exchange": "up", "routing_key": "k", "queue": "work"}),
    ];
    let source = || unrouted("explain --from -").stdin(snapshot.to_string());
    questions
        .iter()
        .map(|question| ask(source(), question))
        .collect()
}

fn closed_ways_in() -> Vec<Run> {
    let by =
        |user, protocol, address| json!({"user": user, "protocol": protocol, "address": address});
    let questions = [
        by("nobody", "mqtt", "site7/x"),
        by("outsider", "mqtt", "site7/x"),
        by("orders-only", "mqtt", "site7/x"),
        by("sensor", "mqtt", "site7/x"),
        by("sensor", "stomp", "/queue/plain"),
        by("all", "stomp", "/queue/limited"),
        by("all", "stomp", "/topic/site7/x"),
        by("all", "stomp", "/topic/site7%2Ex"),
        by("all", "amqp10", "/queues/plain"),
        json!({"protocol": "stomp", "address": "/topic/site7", "headers": {"expiration": "1h"}}),
    ];
    let mut snapshot = crate::way_in::snapshot();
    snapshot["protocols"]["has_amqp10"] = json!(false);
    let source = || unrouted("explain --from -").stdin(snapshot.to_string());
    questions
        .iter()
        .map(|question| ask(source(), question))
        .collect()
}

/// The causes in the manual's table.
fn documented_causes() -> BTreeSet<String> {
    let page = manual("hints.md");
    let rows = page
        .lines()
        .skip_while(|line| *line != "| About | Causes |")
        .take_while(|line| !line.is_empty());
    // Every second piece between backticks is inside a pair of them.
    set(rows.flat_map(|row| row.split('`').skip(1).step_by(2)))
}

#[test]
fn the_wording_of_each_hint() {
    let runs = [
        public_reports(),
        wrong_keys(),
        wrong_names(),
        wrong_headers(),
        dead_ends(),
        failed_fallbacks(),
        wrong_routing_tables(),
        troubled_clusters(),
        failed_journeys(),
        closed_ways_in(),
    ];
    let mut first_of_each = BTreeMap::new();
    for run in runs.into_iter().flatten() {
        let answer = run.json().value();
        for hint in answer["hints"].as_array().into_iter().flatten() {
            first_of_each
                .entry(text(&hint["cause"]).to_owned())
                .or_insert_with(|| text(&hint["message"]).to_owned());
        }
    }
    assert_eq!(set(first_of_each.keys()), documented_causes());
    let sections: Vec<String> = first_of_each
        .iter()
        .map(|(cause, wording)| format!("## {cause}\n{wording}"))
        .collect();
    insta::assert_snapshot!(sections.join("\n\n"));
}
