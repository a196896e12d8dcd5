//! Each lint with a bad topology and its good twin.

use serde_json::{Value, json};

use crate::support::{data, read, set, text, unrouted};
use crate::topology::on;

fn rules(topology: &Value) -> std::collections::BTreeSet<String> {
    let report = on(topology, "check").json().exits(0).value();
    set(report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["severity"] != "info")
        .map(|finding| text(&finding["rule"])))
}

#[test]
fn each_lint_fires_alone_on_its_bad_example_and_not_on_the_good_one() {
    let alternate = |name: &str, target| json!([["x", "x", "direct", {name: target}], ["b", "x", "q", "k"], ["b", "amq.fanout", "strays", ""]]);
    let dead_letters = |arguments: Value| {
        json!([
            ["q", "work", arguments],
            ["b", "amq.direct", "morgue", "failed"]
        ])
    };
    let failed =
        json!({"x-dead-letter-exchange": "amq.direct", "x-dead-letter-routing-key": "failed"});
    let round = |ttl: Value| {
        let to = |queue, ttl| json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue, "x-message-ttl": ttl});
        json!([
            ["q", "work", to("wait", ttl)],
            ["q", "wait", to("work", json!(1000))]
        ])
    };
    let bound = |exchange, key, arguments: Value| json!([["b", exchange, "q", key, arguments]]);
    let policies = |priority, definition: Value| json!([["q", "q"], ["b", "amq.fanout", "morgue", ""], ["p", "net", "^q$", 1, {"dead-letter-exchange": "amq.fanout"}], ["p", "all", "^q", priority, definition]]);
    let ring = |second| {
        json!([
            ["x", "ring", "x-consistent-hash"],
            ["b", "ring", "q", "1"],
            ["b", "ring", second, "10"]
        ])
    };
    let none = || Value::Null;
    let good_alternate = alternate("alternate-exchange", "amq.fanout");
    let cases = [
        (
            "missing-alternate",
            alternate("alternate-exchange", "gone"),
            good_alternate.clone(),
        ),
        (
            "dead-end-alternate",
            alternate("alternate-exchange", "amq.topic"),
            good_alternate.clone(),
        ),
        (
            "dead-end-alternate",
            alternate("alternate-exchange", ""),
            good_alternate.clone(),
        ),
        (
            "misspelt-argument",
            alternate("x-alternate-exchange", "amq.fanout"),
            good_alternate,
        ),
        (
            "misspelt-argument",
            dead_letters(json!({"x-deadletter-exchange": "amq.direct"})),
            dead_letters(json!({"x-max-priority": 5, "x-max-age": "1D"})),
        ),
        (
            "misspelt-argument",
            bound("amq.match", "", json!({"x_match": "any", "a": 1})),
            bound("amq.match", "", json!({"match": "final"})),
        ),
        (
            "missing-dead-letter-exchange",
            dead_letters(json!({"x-dead-letter-exchange": "gone"})),
            dead_letters(failed.clone()),
        ),
        (
            "dead-end-dead-letter-exchange",
            dead_letters(json!({"x-dead-letter-exchange": "amq.topic"})),
            dead_letters(failed.clone()),
        ),
        (
            "unmatched-dead-letter-key",
            dead_letters(json!({"x-dead-letter-exchange": "amq.direct"})),
            dead_letters(failed.clone()),
        ),
        (
            "unmatched-dead-letter-key",
            dead_letters(
                json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "gone"}),
            ),
            dead_letters(failed),
        ),
        ("dead-letter-cycle", round(json!(1000)), round(none())),
        (
            "dead-end-exchange",
            json!([
                ["x", "x", "fanout"],
                ["b", "amq.topic", "q", "a"],
                ["e", "amq.topic", "x", "b"]
            ]),
            json!([["x", "x", "fanout"]]),
        ),
        (
            "dangling-binding",
            bound("gone", "k", none()),
            bound("amq.direct", "k", none()),
        ),
        (
            "literal-wildcard",
            bound("amq.direct", "a.#", none()),
            bound("amq.fanout", "#", none()),
        ),
        (
            "literal-wildcard",
            bound("amq.topic", "order*", none()),
            bound("amq.topic", "room#7.*", none()),
        ),
        (
            "stray-white-space",
            bound("amq.topic", "a. b", none()),
            bound("amq.topic", "new york.b", none()),
        ),
        (
            "stray-white-space",
            json!([["q", "payroll\u{a0}"]]),
            json!([["q", "pay roll"]]),
        ),
        (
            "headers-match-everything",
            bound("amq.match", "", json!({"x-kind": "a"})),
            bound(
                "amq.match",
                "",
                json!({"x-match": "all-with-x", "x-kind": "a"}),
            ),
        ),
        (
            "headers-match-nothing",
            bound("amq.match", "", json!({"x-match": "any"})),
            bound("amq.match", "", json!({"x-match": "any", "kind": "a"})),
        ),
        (
            "policy-tie",
            policies(1, json!({"max-length": 5})),
            policies(0, json!({"max-length": 5})),
        ),
        (
            "hidden-policy",
            policies(2, json!({"max-length": 5})),
            policies(2, json!({"dead-letter-exchange": "amq.fanout"})),
        ),
        (
            "ineffective-policy",
            policies(2, json!({"max-length": 5, "delivery-limit": 5})),
            policies(0, json!({"max-length": 5, "delivery-limit": 5})),
        ),
        ("twin-bindings", ring("q"), ring("other")),
    ];
    for (rule, bad, good) in cases {
        assert_eq!(rules(&bad), set([rule]), "{bad}");
        assert_eq!(rules(&good), set::<&str>([]), "{good}");
        on(&bad, "check --fail-on warning")
            .run()
            .exits(1)
            .says(&[&format!("warning[{rule}]")]);
        on(&bad, "check --fail-on warning --ignore")
            .args([rule])
            .run()
            .exits(0);
    }
}

#[test]
fn expiring_into_nothing_with_nobody_consuming_is_an_error() {
    let check = |consumers| {
        let queue = json!(["q", "delay", {"x-message-ttl": 1000, "x-dead-letter-exchange": "gone"}, {"messages_ready": 4, "consumers": consumers}]);
        on(&json!([queue]), "check").run()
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
    let warnings = |nodes: &[&str]| {
        let tables = nodes.iter().flat_map(|node| {
            ["edge", "binding"].map(|table| format!("{node}.rabbit_topic_trie_{table}.txt"))
        });
        let files = tables
            .chain(["definitions.json".into()])
            .map(|file| data(&format!("dumps/natural-3.13.7/{file}")));
        unrouted("check")
            .from(files)
            .json()
            .findings("transient-queues-on-topic")
            .len()
    };
    assert_eq!((warnings(&["r10", "r11"]), warnings(&["r10"])), (1, 0));
}

#[test]
fn twins_on_a_direct_exchange_are_a_risk_only_on_khepri_before_4_2() {
    let warnings = |broker, table| {
        let twins = read(&format!("dumps/{broker}/healthy/list_bindings.txt"))
            + "jobs\texchange\texact\tqueue\trun\t[{\"extra\",1}]\n";
        let files =
            [table, "definitions.json"].map(|file| data(&format!("dumps/{broker}/healthy/{file}")));
        unrouted("check --from -")
            .from(files)
            .stdin(twins)
            .json()
            .findings("twin-bindings")
            .len()
    };
    assert_eq!(warnings("4.1.3-khepri", "rabbit_khepri_index_route.txt"), 1);
    assert_eq!(
        warnings("4.2.5-khepri", "rabbit_khepri_route_by_source_key.txt"),
        0
    );
}

#[test]
fn every_rule_has_its_section_in_the_manual() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/rules.md"))
            .unwrap();
    for rule in unrouted_core::rule_ids() {
        assert!(manual.contains(&format!("### `{rule}`")), "{rule}");
    }
}
