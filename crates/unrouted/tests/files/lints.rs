//! Each lint reports a bad topology, and does not report a good one that is almost the same. A lint
//! is a rule of `check` about the declared topology.
//!
//! `crate::topology` explains the short form in which the topologies are written.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{data, read, set, text, unrouted};
use crate::topology::on_topology;

/// The rules that give a warning for the topology, which must have no error.
fn warning_rules(topology: &Value) -> BTreeSet<String> {
    let report = on_topology(topology, "check").json().exits(0).value();
    let findings = report["findings"].as_array().unwrap();
    let warnings = findings
        .iter()
        .filter(|finding| finding["severity"] != "info");
    set(warnings.map(|finding| text(&finding["rule"])))
}

/// Asserts that `bad` breaks this rule and no other, and that `good` breaks none.
#[track_caller]
fn assert_lint(rule: &str, bad: &Value, good: &Value) {
    assert_eq!(warning_rules(bad), set([rule]), "{bad}");
    assert_eq!(warning_rules(good), BTreeSet::new(), "{good}");
    on_topology(bad, "check --fail-on warning")
        .run()
        .exits(1)
        .says(&[&format!("warning[{rule}]")]);
    on_topology(bad, "check --fail-on warning --ignore")
        .args([rule])
        .run()
        .exits(0);
}

/// The direct exchange `x` with these arguments. Of the others, only `amq.fanout` has a queue.
fn exchange_with(arguments: Value) -> Value {
    json!([
        ["x", "x", "direct", arguments],
        ["b", "x", "q", "k"],
        ["b", "amq.fanout", "strays", ""]
    ])
}

/// The queue `work` with these arguments. `amq.direct` has a queue for the key `failed`.
fn queue_with(arguments: Value) -> Value {
    json!([
        ["q", "work", arguments],
        ["b", "amq.direct", "morgue", "failed"]
    ])
}

fn binding(exchange: &str, key: &str) -> Value {
    json!([["b", exchange, "q", key]])
}

fn headers_binding(arguments: Value) -> Value {
    json!([["b", "amq.match", "q", "", arguments]])
}

/// A queue with two policies: one of priority 1 that sets its dead-letter exchange, and this one.
fn with_second_policy(priority: i32, definition: Value) -> Value {
    json!([
        ["q", "q"],
        ["b", "amq.fanout", "morgue", ""],
        ["p", "net", "^q$", 1, {"dead-letter-exchange": "amq.fanout"}],
        ["p", "all", "^q", priority, definition],
    ])
}

#[test]
fn an_alternate_exchange_must_exist_and_lead_to_a_queue() {
    let with_alternate = |name| exchange_with(json!({"alternate-exchange": name}));
    let good = with_alternate("amq.fanout");
    assert_lint("missing-alternate", &with_alternate("gone"), &good);
    assert_lint("dead-end-alternate", &with_alternate("amq.topic"), &good);
    assert_lint("dead-end-alternate", &with_alternate(""), &good);
}

#[test]
fn an_argument_that_is_almost_a_known_one_is_misspelt() {
    assert_lint(
        "misspelt-argument",
        &exchange_with(json!({"x-alternate-exchange": "amq.fanout"})),
        &exchange_with(json!({"alternate-exchange": "amq.fanout"})),
    );
    assert_lint(
        "misspelt-argument",
        &queue_with(json!({"x-deadletter-exchange": "amq.direct"})),
        &queue_with(json!({"x-max-priority": 5, "x-max-age": "1D"})),
    );
    assert_lint(
        "misspelt-argument",
        &headers_binding(json!({"x_match": "any", "a": 1})),
        &headers_binding(json!({"match": "final"})),
    );
}

#[test]
fn dead_letters_must_reach_a_queue() {
    let to_exchange = |exchange| queue_with(json!({"x-dead-letter-exchange": exchange}));
    let with_key = |exchange, key| {
        queue_with(json!({"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key}))
    };
    let good = with_key("amq.direct", "failed");
    assert_lint("missing-dead-letter-exchange", &to_exchange("gone"), &good);
    assert_lint(
        "dead-end-dead-letter-exchange",
        &to_exchange("amq.topic"),
        &good,
    );
    assert_lint(
        "unmatched-dead-letter-key",
        &to_exchange("amq.direct"),
        &good,
    );
    assert_lint("unmatched-dead-letter-key", &with_key("", "gone"), &good);
}

#[test]
fn a_dead_letter_cycle_is_a_warning_unless_it_is_a_retry() {
    let dead_letter_to = |queue: &str, ttl: Option<u32>| {
        let mut arguments = json!({
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": queue,
        });
        if let Some(ttl) = ttl {
            arguments["x-message-ttl"] = ttl.into();
        }
        arguments
    };
    // If both queues expire messages, the cycle needs no consumer. If only `wait` does, it is a
    // retry: a consumer of `work` must reject the message each time.
    let cycle = |ttl_of_work| {
        json!([
            ["q", "work", dead_letter_to("wait", ttl_of_work)],
            ["q", "wait", dead_letter_to("work", Some(1000))],
        ])
    };
    assert_lint("dead-letter-cycle", &cycle(Some(1000)), &cycle(None));
}

#[test]
fn an_exchange_without_queues_is_a_warning_only_if_something_is_bound_to_it() {
    let bound = json!([
        ["x", "x", "fanout"],
        ["b", "amq.topic", "q", "a"],
        ["e", "amq.topic", "x", "b"]
    ]);
    let unused = json!([["x", "x", "fanout"]]);
    assert_lint("dead-end-exchange", &bound, &unused);
}

#[test]
fn a_binding_needs_its_exchange() {
    assert_lint(
        "dangling-binding",
        &binding("gone", "k"),
        &binding("amq.direct", "k"),
    );
}

#[test]
fn a_wildcard_must_be_a_word_of_a_topic_binding() {
    assert_lint(
        "literal-wildcard",
        &binding("amq.direct", "a.#"),
        &binding("amq.fanout", "#"),
    );
    assert_lint(
        "literal-wildcard",
        &binding("amq.topic", "order*"),
        &binding("amq.topic", "room#7.*"),
    );
}

#[test]
fn white_space_is_stray_only_at_the_ends_of_a_name_or_a_word() {
    assert_lint(
        "stray-white-space",
        &binding("amq.topic", "a. b"),
        &binding("amq.topic", "new york.b"),
    );
    assert_lint(
        "stray-white-space",
        &json!([["q", "payroll\u{a0}"]]),
        &json!([["q", "pay roll"]]),
    );
}

#[test]
fn a_headers_binding_needs_a_header_to_compare() {
    assert_lint(
        "headers-match-everything",
        &headers_binding(json!({"x-kind": "a"})),
        &headers_binding(json!({"x-match": "all-with-x", "x-kind": "a"})),
    );
    assert_lint(
        "headers-match-nothing",
        &headers_binding(json!({"x-match": "any"})),
        &headers_binding(json!({"x-match": "any", "kind": "a"})),
    );
}

#[test]
fn a_second_policy_must_not_take_a_setting_away() {
    assert_lint(
        "policy-tie",
        &with_second_policy(1, json!({"max-length": 5})),
        &with_second_policy(0, json!({"max-length": 5})),
    );
    assert_lint(
        "hidden-policy",
        &with_second_policy(2, json!({"max-length": 5})),
        &with_second_policy(2, json!({"dead-letter-exchange": "amq.fanout"})),
    );
}

#[test]
fn a_policy_with_an_unsupported_key_is_ineffective_unless_another_outranks_it() {
    let for_quorum_queues = json!({"max-length": 5, "delivery-limit": 5});
    assert_lint(
        "ineffective-policy",
        &with_second_policy(2, for_quorum_queues.clone()),
        &with_second_policy(0, for_quorum_queues),
    );
}

#[test]
fn a_queue_must_be_bound_to_a_hash_ring_only_once() {
    let ring = |second_queue| {
        json!([
            ["x", "ring", "x-consistent-hash"],
            ["b", "ring", "q", "1"],
            ["b", "ring", second_queue, "10"],
        ])
    };
    assert_lint("twin-bindings", &ring("q"), &ring("other"));
}

#[test]
fn a_missing_dead_letter_exchange_is_an_error_when_messages_expire_without_a_consumer() {
    let check = |consumers| {
        let arguments = json!({"x-message-ttl": 1000, "x-dead-letter-exchange": "gone"});
        let counts = json!({"messages_ready": 4, "consumers": consumers});
        on_topology(&json!([["q", "delay", arguments, counts]]), "check").run()
    };
    check(0)
        .exits(1)
        .says(&["error[missing-dead-letter-exchange]"]);
    check(1)
        .exits(0)
        .says(&["warning[missing-dead-letter-exchange]"]);
}

#[test]
fn many_transient_queues_on_a_topic_exchange_are_a_risk_only_in_a_mnesia_cluster() {
    let warnings_with = |nodes: &[&str]| {
        let folder = data("dumps/natural-3.13.7");
        let mut files = Vec::new();
        for node in nodes {
            files.push(format!("{folder}/{node}.rabbit_topic_trie_edge.txt"));
            files.push(format!("{folder}/{node}.rabbit_topic_trie_binding.txt"));
        }
        files.push(format!("{folder}/definitions.json"));
        let ran = unrouted("check").from(files).json();
        ran.findings("transient-queues-on-topic").len()
    };
    // Dumps of two nodes show a cluster, and a dump of one does not.
    assert_eq!(warnings_with(&["r10", "r11"]), 1);
    assert_eq!(warnings_with(&["r10"]), 0);
}

/// Twins are bindings that differ only in their arguments.
#[test]
fn twins_on_a_direct_exchange_are_a_risk_only_on_khepri_before_4_2() {
    let warnings_on = |broker, index_table| {
        let path = |file| format!("dumps/{broker}/healthy/{file}");
        let twin = "jobs\texchange\texact\tqueue\trun\t[{\"extra\",1}]\n";
        let ran = unrouted("check --from -")
            .from([data(&path(index_table)), data(&path("definitions.json"))])
            .stdin(read(&path("list_bindings.txt")) + twin)
            .json();
        ran.findings("twin-bindings").len()
    };
    assert_eq!(
        warnings_on("4.1.3-khepri", "rabbit_khepri_index_route.txt"),
        1
    );
    assert_eq!(
        warnings_on("4.2.5-khepri", "rabbit_khepri_route_by_source_key.txt"),
        0
    );
}

#[test]
fn every_rule_has_its_section_in_the_manual() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/rules.md");
    let manual = std::fs::read_to_string(path).unwrap();
    for rule in unrouted_core::rule_ids() {
        assert!(manual.contains(&format!("### `{rule}`")), "{rule}");
    }
}
