//! A finding names the policy behind its symptom.

use serde_json::{Value, json};

use super::{assert_silent, check, only_finding, upstream, with_links};
use crate::support::{text, texts};
use crate::topology::on_topology;

fn federated_by(definition: Value) -> Value {
    json!([
        ["x", "orders", "topic"],
        ["b", "orders", "q", "#"],
        ["p", "federate", "^orders$", 0, definition],
    ])
}

fn eu() -> Value {
    upstream("eu", json!({"uri": "amqp://mq.example.com"}))
}

fn set_of(member: &str) -> Value {
    let value = json!([{"upstream": member}]);
    json!({"vhost": "/", "component": "federation-upstream-set", "name": "far", "value": value})
}

#[test]
fn a_policy_that_names_an_unknown_upstream_or_set_is_an_error() {
    for (definition, phrase) in [
        (json!({"federation-upstream": "us"}), "upstream \"us\""),
        (json!({"federation-upstream-set": "near"}), "set \"near\""),
        (json!({"federation-upstream-set": "far"}), "\"asia\" of set"),
    ] {
        let report = check(&federated_by(definition), &[eu(), set_of("asia")]).exits(1);
        let finding = only_finding(&report, "link-down");
        let message = text(&finding["message"]);
        assert!(message.starts_with("policy \"federate\""), "{message}");
        assert!(message.contains(phrase), "{message}");
    }
    for definition in [
        json!({"federation-upstream": "eu"}),
        json!({"federation-upstream-set": "far"}),
        json!({"federation-upstream-set": "all"}),
        json!({"federation-upstream-pattern": "^e"}),
    ] {
        assert_silent(&federated_by(definition), &[eu(), set_of("eu")]);
    }
}

#[test]
fn a_policy_that_selects_no_upstream_is_a_warning() {
    for definition in [
        json!({"federation-upstream-set": "all"}),
        json!({"federation-upstream-pattern": "^e"}),
    ] {
        let report = check(&federated_by(definition), &[]).exits(0);
        assert_eq!(only_finding(&report, "link-down")["severity"], "warning");
    }
}

#[test]
fn an_upstream_that_was_not_read_or_not_understood_is_not_called_missing() {
    let topology = federated_by(json!({"federation-upstream": "eu"}));
    let without_parameters = on_topology(&topology, "check").run();
    without_parameters.exits(0).never_says("link-down");
    let odd = upstream("eu", json!("no object"));
    let not_understood = with_links(&topology, &[odd], "check").run();
    not_understood.exits(3).never_says("link-down");
}

#[test]
fn a_policy_whose_pattern_also_fits_the_dead_letter_queue_is_named() {
    let with_pattern = |pattern| {
        json!([
            ["q", "orders"],
            ["b", "amq.fanout", "orders.dead", ""],
            ["p", "net", pattern, 0, {"dead-letter-exchange": "amq.fanout", "message-ttl": 1000}],
        ])
    };
    let finding = only_finding(&check(&with_pattern("^orders"), &[]), "dead-letter-cycle");
    assert!(text(&finding["message"]).contains("set by policy \"net\""));
    assert_eq!(
        texts(&finding["details"]),
        [
            "Messages in this cycle have a TTL (set by policy \"net\").",
            "The pattern \"^orders\" of policy \"net\" also fits queue \"orders.dead\", which gets \
             the dead letters of queue \"orders\"."
        ]
    );
    assert!(text(&finding["advice"]).starts_with("Change the pattern of policy \"net\""));
    assert_silent(&with_pattern("^orders$"), &[]);
}

#[test]
fn each_lint_about_a_setting_names_the_policy_that_sets_it() {
    let dead_letters = |exchange| json!({"dead-letter-exchange": exchange});
    for (rule, definition) in [
        ("missing-alternate", json!({"alternate-exchange": "gone"})),
        (
            "dead-end-alternate",
            json!({"alternate-exchange": "amq.topic"}),
        ),
        ("missing-dead-letter-exchange", dead_letters("gone")),
        ("dead-end-dead-letter-exchange", dead_letters("amq.topic")),
        ("unmatched-dead-letter-key", dead_letters("amq.direct")),
    ] {
        let topology = json!([
            ["x", "work", "direct"],
            ["b", "work", "work", "k"],
            ["b", "amq.direct", "morgue", "failed"],
            ["p", "net", "^work$", 0, definition],
        ]);
        let finding = only_finding(&check(&topology, &[]), rule);
        let message = text(&finding["message"]);
        assert!(message.contains("(set by policy \"net\")"), "{message}");
    }
}
