//! The reasons why federation does not bring a message to a queue, or brings it twice.

use serde_json::{Value, json};

use super::{causes, explain, export};
use crate::support::unrouted;

/// A vhost with these entries, whose exchange "x" receives from each of `upstreams`.
fn federated(upstreams: &[&str], max_hops: u64, entries: Value) -> Value {
    let mut entries = entries.as_array().unwrap().clone();
    for name in upstreams {
        let value = json!({"uri": format!("amqp:///{name}"), "max-hops": max_hops});
        entries.push(json!(["upstream", name, value]));
    }
    entries.push(json!(["p", "federate", "^x$", 0, {"federation-upstream-set": "all"}]));
    entries.into()
}

fn pair(upstream_type: &str, downstream: Value) -> Value {
    export(&[
        ("a", json!([["x", "x", upstream_type]])),
        ("b", federated(&["a"], 1, downstream)),
    ])
}

const QUESTION: &str = "--vhost a --exchange x --routing-key o.k --header f=gif --queue q";

/// The cause is named, with or without the queue's vhost, and no hint contradicts it.
fn assert_misses(topology: &Value, vhost: &str, words: &[&str]) {
    for question in [QUESTION.into(), format!("{QUESTION} --queue-vhost {vhost}")] {
        let ran = explain(topology, &question).run().exits(1);
        ran.says(words).never_says("add a link");
        let causes = causes(&explain(topology, &question).json());
        assert_eq!(causes[0], "federation-path");
        for wrong in ["other-vhost", "missing-queue"] {
            assert!(!causes.iter().any(|cause| cause == wrong), "{causes:?}");
        }
    }
}

#[test]
fn exchanges_of_different_types_are_named_by_explain_and_check() {
    let dead_ends = |topology: &Value| {
        let run = unrouted("check --from - --declared-only").stdin(topology.to_string());
        run.json().findings("dead-end-link").len()
    };
    for (upstream, downstream, key) in [("topic", "fanout", ""), ("direct", "topic", "o.*")] {
        let entries = json!([["x", "x", downstream], ["b", "x", "q", key]]);
        let mixed = pair(upstream, entries.clone());
        assert_misses(&mixed, "b", &[upstream, downstream, "the same type"]);
        assert_eq!(dead_ends(&mixed), 1);
        for harmless in [downstream, "fanout"] {
            let healthy = pair(harmless, entries.clone());
            explain(&healthy, QUESTION).run().exits(0);
            assert_eq!(dead_ends(&healthy), 0);
        }
    }
}

#[test]
fn a_binding_with_all_with_x_never_matches_upstream() {
    let topology = |mode| {
        let binding = json!(["b", "x", "q", "", {"x-match": mode, "f": "gif"}]);
        pair("headers", json!([["x", "x", "headers"], binding]))
    };
    assert_misses(&topology("all-with-x"), "b", &["x-bound-from"]);
    for mode in ["all", "any-with-x"] {
        explain(&topology(mode), QUESTION).run().exits(0);
    }
}

#[test]
fn a_chain_names_the_link_whose_max_hops_is_too_small() {
    let exchange = json!(["x", "x", "topic"]);
    for middle in [json!([exchange]), json!([exchange, ["b", "x", "own", "#"]])] {
        let chain = |max_hops| {
            let last = json!([exchange, ["b", "x", "q", "#"]]);
            export(&[
                ("a", json!([exchange])),
                ("b", federated(&["a"], 1, middle.clone())),
                ("c", federated(&["b"], max_hops, last)),
            ])
        };
        assert_misses(&chain(1), "c", &["link \"b\"", "max-hops = 1"]);
        explain(&chain(2), QUESTION).run().exits(0);
    }
}

#[test]
fn an_internal_exchange_gets_no_link() {
    let topology = |internal| {
        let exchange = json!(["x", "x", "topic", {}, {"internal": internal}]);
        pair("topic", json!([exchange, ["b", "x", "q", "#"]]))
    };
    assert_misses(&topology(true), "b", &["no link for an internal exchange"]);
    explain(&topology(false), QUESTION).run().exits(0);
}

#[test]
fn a_triangle_with_two_hops_brings_two_copies() {
    let ask = |max_hops| {
        let entries = json!([["x", "x", "topic"], ["b", "x", "q", "#"]]);
        let corner = |others: [&str; 2]| federated(&others, max_hops, entries.clone());
        let triangle = export(&[
            ("a", corner(["b", "c"])),
            ("b", corner(["a", "c"])),
            ("c", corner(["a", "b"])),
        ]);
        explain(&triangle, "--vhost a --exchange x").run().exits(0)
    };
    ask(2).says(&[r#"queue "q" in vhost "b" gets 2 copies"#]);
    ask(1).never_says("copies");
}
