//! Pins the wording of each rule, by the first finding that these checks give for it.
//!
//! The functions `with_...` edit a snapshot, which is a file with everything that unrouted read
//! from a broker. A snapshot stores each map as a list of `[name, value]` pairs, so
//! `["vhosts"][0][1]` is the first vhost. A lint is a rule about the declared topology.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{lab_snapshot, value_named, with_alarm, with_partition, with_queue_down};
use crate::link_findings::{shovel, with_links};
use crate::support::{Run, Scratch, data, set, text, texts, unrouted};
use crate::topology::{definitions, on_topology};

/// The rules that no check of files gives as a finding. `rejected-probe` needs a broker, so a unit
/// test of the probe pins its wording. `plugin-exchange` is reported as a gap: something that could
/// not be decided.
const NOT_FROM_FILES: [&str; 2] = ["rejected-probe", "plugin-exchange"];

/// Small topologies that together break the lints.
fn checks_for_lints() -> Vec<Run> {
    let dead_letters = |exchange, key| {
        json!({
            "x-dead-letter-exchange": exchange,
            "x-dead-letter-routing-key": key,
        })
    };
    let expiring = |to_queue| {
        json!({
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": to_queue,
            "x-message-ttl": 1000,
        })
    };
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
        json!([
            ["b", "amq.match", "q", "", {"x-kind": "a"}],
            ["b", "amq.headers", "q", "", {"x-match": "any"}],
        ]),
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
        .map(|topology| on_topology(topology, "check"))
        .collect()
}

fn check_of_links() -> Run {
    let topology = json!([
        ["b", "amq.topic", "outbox", "receipt.#"],
        ["b", "amq.direct", "receipts", "receipts"],
        ["p", "federate", "^receipts$", 0, {"federation-upstream": "eu"}],
    ]);
    let links = [
        shovel(
            "to-hq",
            json!({"src-queue": "outbox", "dest-exchange": "amq.direct"}),
        ),
        shovel(
            "again",
            json!({"src-queue": "receipts", "dest-queue": "receipts"}),
        ),
    ];
    with_links(&topology, &links, "check")
}

/// Of each kind of object, one is changed, one is added and one is removed.
fn check_against_expectations() -> Run {
    let actual = json!([
        ["x", "changed", "topic"], ["x", "added", "topic"],
        ["q", "changed", {"x-max-length": 1}], ["b", "added", "added", "k"],
        ["p", "changed", "^a", 0, {"max-length": 1}], ["p", "added", "^b", 0, {"max-length": 1}],
    ]);
    let expected = json!([
        ["x", "changed", "direct"], ["x", "removed", "topic"],
        ["q", "changed", {"x-max-length": 2}], ["b", "removed", "removed", "k"],
        ["p", "changed", "^a", 0, {"max-length": 2}], ["p", "removed", "^c", 0, {"max-length": 1}],
    ]);
    let upstream = |name: &str, max_hops: u8| {
        let value = json!({"uri": "amqp://mq.example.com", "max-hops": max_hops});
        json!({"component": "federation-upstream", "vhost": "/", "name": name, "value": value})
    };
    let mut actual = definitions(&actual);
    actual["parameters"] = json!([upstream("changed", 1), upstream("added", 1)]);
    let mut expected = definitions(&expected);
    expected["parameters"] = json!([upstream("changed", 2), upstream("removed", 1)]);
    unrouted("check --from - --extra --expect")
        .file("expected.json", expected.to_string())
        .stdin(actual.to_string())
}

/// `resize` is not on disk, `print` is only on disk, and `old` is left over in the index.
fn with_damaged_tables() -> Value {
    let mut snapshot = lab_snapshot();
    let export = json!(["export", "queue", "exports", []]);
    let resize = json!(["resize", "queue", "thumbnails", []]);
    let jobs = value_named(
        &mut snapshot["nodes"][0]["vhosts"][0][1]["exchanges"],
        "jobs",
    );
    jobs["stored"] = json!({"rows": [export, ["print", "queue", "printer", []]]});
    jobs["index"] = json!({"rows": [export, resize, ["old", "queue", "gone", []]]});
    snapshot
}

fn with_broken_ring() -> Value {
    let mut snapshot = lab_snapshot();
    value_named(&mut snapshot["vhosts"][0][1]["exchanges"], "failed")["type"] =
        json!("x-consistent-hash");
    snapshot["nodes"][0]["layout"]["rings"] = json!(true);
    let tables = value_named(
        &mut snapshot["nodes"][0]["vhosts"][0][1]["exchanges"],
        "failed",
    );
    tables["ring"] = json!({
        "destinations": [{"kind": "queue", "name": "dead-letters"}],
        "buckets": 2,
        "holes": 1,
    });
    snapshot
}

fn with_tracing_left_on() -> Value {
    let mut snapshot = lab_snapshot();
    snapshot["vhosts"][0][1]["tracing"] = json!([{"node": "rabbit-0@localhost", "is_on": true}]);
    snapshot
}

pub(crate) fn with_lost_messages() -> Value {
    let mut snapshot = lab_snapshot();
    let queue = value_named(&mut snapshot["vhosts"][0][1]["queues"], "exports");
    queue["arguments"] = json!([["x-message-ttl", {"long": 1000}]]);
    let read = json!({
        "origin": "node",
        "nodes": [{"node": "rabbit-0@localhost", "deaths": [[{"death": "expired", "type": "classic"}, 35]]}],
        "queues": [{
            "place": ["/", "exports"],
            "type": "classic",
            "moved": {"published": 35},
            "contents": {"messages": 0, "is_live": true},
        }],
    });
    snapshot["queue_counters"] = json!([[0.0, read], [1.0, read], [2.0, read]]);
    snapshot
}

fn wording_of(finding: &Value) -> String {
    let mut wording = format!(
        "{}: {}\n",
        text(&finding["severity"]),
        text(&finding["message"])
    );
    for field in ["details", "trace"] {
        for line in finding.get(field).map(texts).unwrap_or_default() {
            wording += &format!("{line}\n");
        }
    }
    wording + "What to do: " + text(&finding["advice"])
}

fn checks_for_every_rule() -> Vec<Run> {
    let mut checks = vec![
        unrouted("check --expect format-1/routes.toml --from format-1/snapshot.json"),
        unrouted("check --from snapshots/4.3.0-khepri-damaged.json.gz"),
        unrouted("check --from dumps/natural-3.13.7"),
    ];
    checks.extend(checks_for_lints());
    checks.push(check_of_links());
    for file in [
        "definitions-ttl-as-text.json",
        "definitions-keys-on-fanout.json",
        "operator-same-policy-name.yaml",
    ] {
        checks.push(unrouted(&format!("check --from inputs/{file}")));
    }
    let three_hashes = json!([["b", "amq.topic", "q", "#.a.#.b.#"]]);
    checks.push(on_topology(&three_hashes, "check --target-version 4.3"));
    checks.push(check_against_expectations());
    for snapshot in [
        with_damaged_tables(),
        with_broken_ring(),
        with_tracing_left_on(),
        with_queue_down("3.13.7"),
        with_lost_messages(),
        with_alarm(),
        with_partition(),
    ] {
        checks.push(unrouted("check --from -").stdin(snapshot.to_string()));
    }
    checks
}

#[test]
fn the_wording_of_each_rule() {
    let mut wording_by_rule = BTreeMap::new();
    for check in checks_for_every_rule() {
        let report = check.in_folder(data("")).json().value();
        for finding in report["findings"].as_array().unwrap() {
            let rule = text(&finding["rule"]).to_owned();
            wording_by_rule
                .entry(rule)
                .or_insert_with(|| wording_of(finding));
        }
    }
    let rules_from_files = &set(unrouted_core::rule_ids()) - &set(NOT_FROM_FILES);
    assert_eq!(set(wording_by_rule.keys()), rules_from_files);

    let sections: Vec<String> = wording_by_rule
        .iter()
        .map(|(rule, wording)| format!("## {rule}\n{wording}"))
        .collect();
    insta::assert_snapshot!(sections.join("\n\n"));
}

/// A baseline is a file of accepted findings, which it knows by their identities. If an identity
/// named no object, accepting one finding would accept the others of its rule too.
#[test]
fn every_finding_in_a_vhost_has_an_object_in_its_identity() {
    for check in checks_for_every_rule() {
        let scratch = Scratch::new();
        let path = scratch.path("baseline.json");
        check
            .in_folder(data(""))
            .args(["--write-baseline", &path])
            .run();
        let baseline: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        for identity in baseline["findings"].as_array().unwrap() {
            let has = |field| identity.get(field).is_some();
            let names_object = has("exchange") || has("destination") || has("detail");
            assert!(names_object || !has("vhost"), "{identity}");
        }
    }
}

#[test]
fn a_repairs_bridge_gives_no_finding_but_its_own() {
    let rules_with = |arguments: Value| {
        let topology = json!([
            ["x", "hop", "topic", arguments, {"internal": true}],
            ["e", "amq.topic", "hop", "#.a"],
            ["b", "hop", "q", "a"],
        ]);
        let report = on_topology(&topology, "check").json().value();
        let findings = report["findings"].as_array().unwrap().iter();
        Vec::from_iter(findings.map(|finding| finding["rule"].clone()))
    };
    let bridge = json!({"x-internal-purpose": "unrouted-repair", "x-unrouted-source": "amq.topic"});
    assert_eq!(rules_with(bridge), ["unfinished-repair"]);
    assert_eq!(rules_with(json!({})), ["leaky-hop"]);
}
