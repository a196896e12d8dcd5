//! The wording of each rule.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{entry, lab_snapshot, with_alarm, with_partition, with_queue_down};
use crate::support::{Run, data, set, text, texts, unrouted};
use crate::topology::{definitions, on};

/// Only a broker can give the first. The second is a gap and no finding.
const NOT_FROM_FILES: [&str; 2] = ["rejected-probe", "plugin-exchange"];

fn lints() -> Vec<Run> {
    let dead_letters = |exchange, key| json!({"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key});
    let expiring = |to| json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": to, "x-message-ttl": 1000});
    let policies = |priority, definition: Value| {
        json!([
            ["q", "q"],
            ["b", "amq.fanout", "morgue", ""],
            ["p", "net", "^q$", 1, {"dead-letter-exchange": "amq.fanout"}],
            ["p", "all", "^q", priority, definition],
        ])
    };
    let bridge = json!({"x-internal-purpose": "unrouted-repair", "x-unrouted-source": "amq.topic"});
    let topologies = [
        json!([["x", "x", "direct", {"alternate-exchange": "gone"}], ["b", "x", "q", "k"]]),
        json!([["x", "x", "direct", {"alternate-exchange": "amq.topic"}], ["b", "x", "q", "k"]]),
        json!([["x", "x", "direct", {"x-alternate-exchange": "amq.topic"}], ["b", "x", "q", "k"]]),
        json!([["q", "work", dead_letters("gone", "k")]]),
        json!([["q", "work", dead_letters("amq.topic", "k")]]),
        json!([
            ["q", "work", dead_letters("amq.direct", "k")],
            ["b", "amq.direct", "morgue", "failed"]
        ]),
        json!([
            ["q", "work", expiring("wait")],
            ["q", "wait", expiring("work")]
        ]),
        json!([["b", "gone", "q", "k"]]),
        json!([
            ["b", "amq.direct", "q", "a.#"],
            ["b", "amq.topic", "q", "a. b"]
        ]),
        json!([["b", "amq.match", "q", "", {"x-kind": "a"}], ["b", "amq.headers", "q", "", {"x-match": "any"}]]),
        policies(1, json!({"max-length": 5})),
        policies(2, json!({"max-length": 5})),
        policies(2, json!({"max-length": 5, "delivery-limit": 5})),
        json!([
            ["x", "ring", "x-consistent-hash"],
            ["b", "ring", "q", "1"],
            ["b", "ring", "q", "10"]
        ]),
        json!([["x", "x", "direct", {}, {"durable": false}], ["b", "x", "q", "k"]]),
        json!([
            ["b", "amq.topic", "q", "a.#"],
            ["b", "amq.topic", "q", "a.b"]
        ]),
        json!([
            ["e", "amq.topic", "amq.direct", "a.#"],
            ["b", "amq.direct", "q", "b"]
        ]),
        json!([["x", "unrouted.bridge.1", "topic", bridge, {"internal": true}]]),
    ];
    topologies
        .iter()
        .map(|topology| on(topology, "check"))
        .collect()
}

fn expectations() -> Run {
    let held = json!([
        ["x", "changed", "topic"], ["x", "added", "topic"],
        ["q", "changed", {"x-max-length": 1}], ["b", "added", "added", "k"],
        ["p", "changed", "^a", 0, {"max-length": 1}], ["p", "added", "^b", 0, {"max-length": 1}],
    ]);
    let expected = json!([
        ["x", "changed", "direct"], ["x", "removed", "topic"],
        ["q", "changed", {"x-max-length": 2}], ["b", "removed", "removed", "k"],
        ["p", "changed", "^a", 0, {"max-length": 2}], ["p", "removed", "^c", 0, {"max-length": 1}],
    ]);
    on(&held, "check --extra --expect").file("expected.json", definitions(&expected).to_string())
}

fn with_damaged_tables() -> Value {
    let mut snapshot = lab_snapshot();
    let export = json!(["export", "queue", "exports", []]);
    let resize = json!(["resize", "queue", "thumbnails", []]);
    let jobs = entry(
        &mut snapshot["nodes"][0]["vhosts"][0][1]["exchanges"],
        "jobs",
    );
    jobs["stored"] = json!({"rows": [export, ["print", "queue", "printer", []]]});
    jobs["index"] = json!({"rows": [export, resize, ["old", "queue", "gone", []]]});
    snapshot
}

fn with_broken_ring() -> Value {
    let mut snapshot = lab_snapshot();
    entry(&mut snapshot["vhosts"][0][1]["exchanges"], "failed")["type"] =
        json!("x-consistent-hash");
    snapshot["nodes"][0]["layout"]["rings"] = json!(true);
    entry(
        &mut snapshot["nodes"][0]["vhosts"][0][1]["exchanges"],
        "failed",
    )["ring"] = json!({"destinations": [{"kind": "queue", "name": "dead-letters"}], "buckets": 2, "holes": 1});
    snapshot
}

fn with_tracing_left_on() -> Value {
    let mut snapshot = lab_snapshot();
    snapshot["vhosts"][0][1]["tracing"] = json!([{"node": "rabbit-0@localhost", "is_on": true}]);
    snapshot
}

fn in_full(finding: &Value) -> String {
    let mut lines = vec![format!(
        "{}: {}",
        text(&finding["severity"]),
        text(&finding["message"])
    )];
    for part in ["details", "trace"] {
        lines.extend(
            finding
                .get(part)
                .map(texts)
                .unwrap_or_default()
                .into_iter()
                .map(String::from),
        );
    }
    lines.push(format!("What to do: {}", text(&finding["advice"])));
    lines.join("\n")
}

#[test]
fn the_wording_of_each_rule() {
    let edited = [
        with_damaged_tables(),
        with_broken_ring(),
        with_tracing_left_on(),
        with_queue_down("3.13.7"),
        with_alarm(),
        with_partition(),
    ];
    let mut checks = vec![
        unrouted("check --expect format-1/routes.toml --from format-1/snapshot.json"),
        unrouted("check --from snapshots/4.3.0-khepri-damaged.json.gz"),
        unrouted("check --from dumps/natural-3.13.7"),
    ];
    checks.extend(lints());
    checks.push(expectations());
    checks.extend(edited.map(|snapshot| unrouted("check --from -").stdin(snapshot.to_string())));

    let mut first_of_each = BTreeMap::new();
    for check in checks {
        for finding in check.in_folder(data("")).json().value()["findings"]
            .as_array()
            .unwrap()
        {
            first_of_each
                .entry(text(&finding["rule"]).to_owned())
                .or_insert_with(|| in_full(finding));
        }
    }
    assert_eq!(
        set(first_of_each.keys()),
        &set(unrouted_core::rule_ids()) - &set(NOT_FROM_FILES)
    );
    let sections: Vec<String> = first_of_each
        .iter()
        .map(|(rule, wording)| format!("## {rule}\n{wording}"))
        .collect();
    insta::assert_snapshot!(sections.join("\n\n"));
}
