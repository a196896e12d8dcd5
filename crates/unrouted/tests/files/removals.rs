//! The plans of `unbind` and `delete-exchange`.
//!
//! A plan is what a dry run prints. A cascade is the deletion of auto-delete exchanges that lose
//! their last binding.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use serde_json::{Value, json};

use crate::support::{text, texts};
use crate::topology::on_topology;

const ALL_ARRIVE: &str = "are still routed";
const SOME_ARRIVE: &str = "only some are still routed";
const NONE_ARRIVES: &str = "are no longer routed";
const NOT_KNOWN: &str = "it is not known whether";

fn plan(topology: &Value, command: &str) -> Value {
    on_topology(topology, command)
        .args(["--dry-run"])
        .json()
        .exits(0)
        .value()
}

fn summary(topology: &Value, command: &str) -> String {
    text(&plan(topology, command)["summary"]).to_owned()
}

/// Removes the binding "m.*" from the topic exchange "x" to the queue "q", in a topology that also
/// has the `others`. The summary must contain `expected`.
#[track_caller]
fn assert_unbind_says(expected: &str, others: Value) {
    let mut topology = vec![json!(["x", "x", "topic"]), json!(["b", "x", "q", "m.*"])];
    topology.extend_from_slice(others.as_array().unwrap());
    let unbind = "unbind --source x --destination q --routing-key m.*";
    let summary = summary(&topology.into(), unbind);

    assert!(summary.contains(expected), "{summary}");
    // The words for "some" contain the words for "all".
    assert_eq!(
        summary.contains(SOME_ARRIVE),
        expected == SOME_ARRIVE,
        "{summary}"
    );
    // Without routing tables, a promise that messages still arrive must name its condition.
    let is_promise = expected != NONE_ARRIVES && expected != NOT_KNOWN;
    let has_condition = summary.contains("assumes that the other bindings work");
    assert_eq!(has_condition, is_promise, "{summary}");
}

#[test]
fn an_unbind_says_when_none_of_its_messages_arrives_any_more() {
    assert_unbind_says(NONE_ARRIVES, json!([]));
    assert_unbind_says(NONE_ARRIVES, json!([["b", "x", "other", "#"]]));
    assert_unbind_says(NONE_ARRIVES, json!([["b", "x", "q", "n.#"]]));
}

#[test]
fn an_unbind_says_when_all_its_messages_still_arrive() {
    assert_unbind_says(ALL_ARRIVE, json!([["b", "x", "q", "m.#"]]));
    assert_unbind_says(ALL_ARRIVE, json!([["b", "x", "q", "m.*", {"twin": true}]]));

    let through_an_exchange = json!([["e", "x", "amq.fanout", "#"], ["b", "amq.fanout", "q", ""]]);
    assert_unbind_says(ALL_ARRIVE, through_an_exchange);

    let through_the_alternate = json!([
        ["p", "net", "^x$", 0, {"alternate-exchange": "amq.fanout"}],
        ["b", "amq.fanout", "q", ""]
    ]);
    assert_unbind_says(ALL_ARRIVE, through_the_alternate);
}

#[test]
fn an_unbind_says_when_only_some_of_its_messages_still_arrive() {
    assert_unbind_says(SOME_ARRIVE, json!([["b", "x", "q", "m.created"]]));

    let through_an_exchange = json!([
        ["e", "x", "amq.direct", "#"],
        ["b", "amq.direct", "q", "m.created"]
    ]);
    assert_unbind_says(SOME_ARRIVE, through_an_exchange);

    let through_headers = json!([
        ["e", "x", "amq.match", "#"],
        ["b", "amq.match", "q", "", {"n": 1}]
    ]);
    assert_unbind_says("only if their headers match", through_headers);
}

#[test]
fn an_unbind_does_not_guess_what_an_unknown_exchange_type_does() {
    let through_a_plugin = json!([
        ["x", "odd", "x-unknown"],
        ["e", "x", "odd", "#"],
        ["b", "odd", "q", ""]
    ]);
    assert_unbind_says(NOT_KNOWN, through_a_plugin);
}

#[test]
fn a_second_binding_in_a_hash_ring_is_not_trusted_to_carry_on() {
    for (second_queue, expected) in [("q", "out of the hash ring"), ("other", NONE_ARRIVES)] {
        let topology = json!([
            ["x", "x", "x-consistent-hash"],
            ["b", "x", "q", "1"],
            ["b", "x", second_queue, "2"]
        ]);
        let summary = summary(
            &topology,
            "unbind --source x --destination q --routing-key 1",
        );
        assert!(summary.contains(expected), "{summary}");
    }
}

#[test]
fn an_unbind_between_exchanges_says_which_messages_still_arrive() {
    let unbind = "unbind --source amq.topic --destination amq.fanout --destination-type exchange \
                  --routing-key m.a";
    for (other_key, expected) in [
        ("m.#", "are still routed to exchange"),
        ("n.#", "are no longer routed to exchange"),
    ] {
        let topology = json!([
            ["e", "amq.topic", "amq.fanout", "m.a"],
            ["e", "amq.topic", "amq.fanout", other_key]
        ]);
        let summary = summary(&topology, unbind);
        assert!(summary.contains(expected), "{summary}");
    }
}

#[test]
fn a_cascade_ends_at_an_exchange_with_another_binding_and_names_what_depends_on_it() {
    let auto_delete = |name| json!(["x", name, "fanout", {}, {"auto_delete": true}]);
    let topology = json!([
        ["x", "last", "fanout"],
        // Both bindings of "net" go with "last".
        auto_delete("net"),
        ["e", "net", "last", "a"],
        ["e", "net", "last", "b"],
        // "ring" keeps its binding to itself.
        auto_delete("ring"),
        ["e", "ring", "net", ""],
        ["e", "ring", "ring", ""],
        // "first" loses its last binding when "net" goes.
        auto_delete("first"),
        ["e", "first", "net", ""],
        ["e", "first", "last", ""],
        auto_delete("never-bound"),
        ["x", "orders", "topic", {"alternate-exchange": "net"}],
    ]);
    let plan = plan(&topology, "delete-exchange --name last --even-if-used");
    assert_eq!(texts(&plan["also_deleted"]), ["net", "first"]);
    let names_the_dependant = |warning: &&str| {
        warning.contains("auto-delete") && warning.contains("alternate exchange of \"orders\"")
    };
    assert!(
        texts(&plan["warnings"]).iter().any(names_the_dependant),
        "{plan}"
    );
}

#[test]
fn an_unbind_that_finds_no_single_binding_says_why() {
    let topology = json!([
        ["x", "x", "direct"],
        ["b", "x", "q", "k", {"n": 1}],
        ["b", "x", "q", "k", {"n": 2}],
    ]);
    let unbind = |key| {
        let command = "unbind --dry-run --source x --destination q --routing-key";
        on_topology(&topology, command).args([key]).run().exits(2)
    };
    unbind("k").says(&["do not identify one binding", "--argument NAME:TYPE=VALUE"]);
    unbind("other")
        .says(&["has no binding"])
        .never_says("do not identify");
}
