//! The wording of each hint.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{manual, with_alarm, with_partition, with_queue_down};
use crate::support::{Run, data, read, set, text, unrouted};
use crate::topology::on;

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
    let run = |name: &String| {
        let mut case: Value =
            serde_json::from_str(&read(&format!("reports/{name}/case.json"))).unwrap();
        case["queue"] = case["intended_queue"].clone();
        ask(
            unrouted("explain").from([data(&format!("reports/{name}/definitions.json"))]),
            &case,
        )
    };
    names.iter().map(run).collect()
}

fn small_topologies() -> Vec<Run> {
    let bound = |key| json!([["b", "amq.topic", "q", key]]);
    let to_topic = |key| message("amq.topic", key);
    let report = json!([["b", "amq.match", "q", "", {"format": "pdf"}]]);
    let with_headers =
        |headers| json!({"exchange": "amq.match", "routing_key": "", "headers": headers});
    let alternate =
        |name| json!([["x", "x", "direct", {"alternate-exchange": name}], ["b", "x", "q", "k"]]);
    let net = |definition: Value| {
        json!([
            ["q", "work"],
            ["b", "amq.fanout", "morgue", ""],
            ["p", "net", "^work$", 1, definition]
        ])
    };
    let dead_letter = meant_for("morgue", "", "work");
    let cases = [
        (bound("orders.#"), to_topic("order.created")),
        (bound("orders.*"), to_topic("Orders.eu")),
        (bound("a.*.c"), to_topic("a.c")),
        (bound("order*"), to_topic("order.created")),
        (bound("orders.#"), to_topic("something.else.entirely")),
        (bound("orders.#"), message("amq.topik", "orders.eu")),
        (bound("orders.#"), message("invoices", "k")),
        (bound("orders.#"), message("amq.fanout", "k")),
        (
            bound("orders.#"),
            json!({"exchange": "amq.topic", "routing_key": "k", "headers": {"CC": "x"}}),
        ),
        (
            bound("orders.#"),
            json!({"vhost": "nowhere", "exchange": "amq.topic", "routing_key": "k"}),
        ),
        (
            json!([["b", "amq.topic", "q", "a"], ["q", "other"]]),
            meant_for("other", "amq.topic", "a"),
        ),
        (json!([["q", "orders"]]), message("", "ordres")),
        (bound("a"), meant_for("gone", "amq.topic", "a")),
        (report.clone(), with_headers(json!({"Format": "pdf"}))),
        (report.clone(), with_headers(json!({"format": "PDF"}))),
        (report, with_headers(json!({"size": "a4"}))),
        (
            json!([["b", "amq.match", "q", "", {"x-match": "any"}]]),
            with_headers(json!({"size": "a4"})),
        ),
        (
            json!([["x", "inner", "fanout", {}, {"internal": true}]]),
            message("inner", "k"),
        ),
        (
            json!([
                ["e", "amq.topic", "amq.direct", "#"],
                ["b", "amq.direct", "q", "unrelated"]
            ]),
            to_topic("h.1"),
        ),
        (json!([["e", "amq.topic", "gone", "#"]]), to_topic("k")),
        (
            json!([
                ["e", "amq.topic", "amq.fanout", "#"],
                ["e", "amq.fanout", "amq.topic", ""]
            ]),
            to_topic("k"),
        ),
        (
            json!([["x", "odd", "x-unknown"], ["b", "odd", "q", ""]]),
            message("odd", "k"),
        ),
        (alternate("gone"), message("x", "unknown")),
        (alternate("amq.direct"), message("x", "unknown")),
        (
            net(json!({"dead-letter-exchange": "amq.fanout"})),
            dead_letter.clone(),
        ),
        (
            net(json!({"dead-letter-exchange": "amq.fanout", "delivery-limit": 5})),
            dead_letter,
        ),
    ];
    cases
        .iter()
        .map(|(topology, question)| ask(on(topology, "explain"), question))
        .collect()
}

fn with_routing_tables() -> Vec<Run> {
    let dump = |name: &str, key| {
        ask(
            unrouted("explain --vhost lab").from([data(&format!("dumps/{name}"))]),
            &meant_for("other", "events", key),
        )
    };
    let mut runs = vec![
        dump("3.13.7-mnesia/damaged", "m.event.x"),
        dump("3.13.7-mnesia/damaged", "old.key"),
        ask(
            unrouted("explain --vhost lab").from([data("dumps/4.3.0-khepri/healthy")]),
            &message("amq.topic", ""),
        ),
    ];
    for snapshot in [with_alarm(), with_partition(), with_queue_down("3.10.8")] {
        runs.push(ask(
            unrouted("explain --from -").stdin(snapshot.to_string()),
            &meant_for("refunds", "jobs", "k"),
        ));
    }
    runs
}

/// The causes in the manual's table.
fn documented_causes() -> BTreeSet<String> {
    let page = manual("explain.md");
    let rows = page
        .lines()
        .skip_while(|line| *line != "| About | Causes |")
        .take_while(|line| !line.is_empty());
    set(rows.flat_map(|row| row.split('`').skip(1).step_by(2)))
}

#[test]
fn the_wording_of_each_hint() {
    let mut first_of_each = BTreeMap::new();
    for run in public_reports()
        .into_iter()
        .chain(small_topologies())
        .chain(with_routing_tables())
    {
        for hint in run.json().value()["hints"].as_array().into_iter().flatten() {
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
