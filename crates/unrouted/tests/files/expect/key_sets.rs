//! The rules of `check`, and the survey of `explain`, that reason about all keys at once.
//!
//! A survey is the answer of `explain --keys` for all keys that match a pattern. A hop is a binding
//! from one exchange to another.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use serde_json::{Value, json};

use super::shop;
use crate::topology::on_topology;

fn findings(topology: &Value, rule: &str) -> Vec<Value> {
    on_topology(topology, "check")
        .json()
        .exits(0)
        .findings(rule)
}

#[test]
fn a_binding_is_redundant_only_if_others_match_all_its_keys() {
    let redundant_beside = |other_key: &str| {
        let topology = json!([
            ["b", "amq.topic", "q", "a.*.b"],
            ["b", "amq.topic", "q", other_key]
        ]);
        findings(&topology, "redundant-binding")
    };
    assert_eq!(redundant_beside("a.#")[0]["routing_key"], "a.*.b");
    assert_eq!(redundant_beside("a.x.#").len(), 0);
}

#[test]
fn a_hop_is_impassable_if_no_key_gets_on_and_leaky_if_only_some_do() {
    for (onward_key, impassable_count, leaky_count) in [("b.#", 1, 0), ("*.*", 0, 1), ("a.#", 0, 0)]
    {
        let topology = json!([
            ["x", "x", "topic"],
            ["e", "amq.topic", "x", "a.#"],
            ["b", "x", "q", onward_key]
        ]);
        assert_eq!(
            findings(&topology, "impassable-hop").len(),
            impassable_count
        );
        assert_eq!(findings(&topology, "leaky-hop").len(), leaky_count);
    }
}

#[test]
fn a_survey_names_the_keys_that_are_dropped() {
    let survey = on_topology(&shop(), "explain --exchange orders --keys eu.#")
        .json()
        .exits(1)
        .value();
    assert_eq!(survey["dropped"], json!(["eu"]));
    let audit = json!({"queue": "audit", "all": false, "gets": "eu.x", "misses": "eu"});
    assert_eq!(survey["queues"], json!([audit]));

    on_topology(&shop(), "explain --exchange orders --keys order.#")
        .run()
        .exits(0)
        .says(&["routes every key"]);
}
