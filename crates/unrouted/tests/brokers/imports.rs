//! `invalid-definition` is reported for exactly the definitions that a real import refuses.

use serde_json::{Value, json};

use crate::harness::{RabbitVersion, TestBroker, admin, on_versions};
use crate::support::unrouted;

const VHOST: &str = "imports";

fn changed(mut object: Value, changes: &Value) -> Value {
    object
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    object
}

/// Definitions with one object, which `name` keeps apart from those of other cases.
fn definitions(name: &str, kind: &str, changes: &Value) -> Value {
    let plain = json!({
        "vhost": VHOST, "name": name, "durable": true, "auto_delete": false, "arguments": {},
    });
    let policy = json!({
        "vhost": VHOST, "name": name, "pattern": "^none$", "definition": {"max-length": 1},
    });
    match kind {
        "queue" => json!({"queues": [changed(plain, changes)]}),
        "arguments" => definitions(name, "queue", &json!({"arguments": changes})),
        "exchange" => json!({"exchanges": [changed(plain, changes)]}),
        "policy" => json!({"policies": [changed(policy, changes)]}),
        "definition" => definitions(name, "policy", &json!({"definition": changes})),
        source => json!({"queues": [plain], "bindings": [{
            "vhost": VHOST, "source": source, "destination": name, "destination_type": "queue",
            "routing_key": "", "arguments": changes,
        }]}),
    }
}

/// Wrong values, each followed by a right one.
fn cases() -> Value {
    json!({
        "arguments": [
            {"x-message-ttl": "60000"}, {"x-message-ttl": 6.5}, {"x-message-ttl": -1},
            {"x-message-ttl": null}, {"x-message-ttl": 0},
            {"x-expires": 0}, {"x-expires": 315_360_000_001_u64},
            {"x-expires": 315_360_000_000_u64},
            {"x-queue-type": "quorum", "x-queue-leader-locator": "Balanced"},
            {"x-queue-type": "quorum", "x-queue-leader-locator": "balanced"},
            {"x-queue-type": "classic", "x-delivery-limit": 5},
            {"x-queue-type": "classic", "x-max-age": "7D"},
            {"x-queue-type": "classic", "x-dead-letter-strategy": "at-most-once"},
            {"x-queue-type": "classic", "x-quorum-initial-group-size": 1},
            {"x-max-length": "5"}, {"x-max-length-bytes": true}, {"x-max-length": 0},
            {"x-max-priority": 256}, {"x-max-priority": 255},
            {"x-overflow": "Reject-Publish"}, {"x-overflow": "reject-publish-dlx"},
            {"x-queue-type": "Quorum"}, {"x-queue-type": ""}, {"x-queue-type": "classic"},
            {"x-queue-mode": "Lazy"}, {"x-queue-mode": "lazy"},
            {"x-queue-version": "2"}, {"x-queue-version": 2},
            {"x-single-active-consumer": "true"}, {"x-single-active-consumer": true},
            {"x-dead-letter-exchange": 5}, {"x-dead-letter-routing-key": "k"},
            {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "k"},
            {"x-queue-type": "quorum", "x-max-priority": 5},
            {"x-queue-type": "quorum", "x-queue-mode": "lazy"},
            {"x-queue-type": "quorum", "x-quorum-initial-group-size": "3"},
            {"x-queue-type": "quorum", "x-dead-letter-strategy": "At-Least-Once"},
            {"x-queue-type": "quorum", "x-dead-letter-strategy": "at-least-once"},
            {"x-queue-type": "stream", "x-message-ttl": 5},
            {"x-queue-type": "stream", "x-expires": 5},
            {"x-queue-type": "stream", "x-max-length": 5},
            {"x-queue-type": "stream", "x-overflow": "drop-head"},
            {"x-queue-type": "stream", "x-dead-letter-exchange": "x"},
            {"x-queue-type": "stream", "x-max-age": "7d"},
            {"x-queue-type": "stream", "x-max-age": "7D"},
        ],
        "queue": [{"durable": "true"}, {"arguments": null}, {"durable": false}],
        "exchange": [{"type": "Topic"}, {"type": "topic "}, {"type": "topics"}, {"type": "topic"}],
        "amq.headers": [{"x-match": "ALL"}, {"x-match": 1}, {"x-match": "any-with-x"}],
        "amq.topic": [{"x-match": "ALL"}],
        "policy": [
            {"priority": "1"}, {"priority": 1}, {"apply-to": "Queues"}, {"apply-to": "streams"},
            {"pattern": "*"}, {"pattern": "(a"}, {"pattern": "[a"}, {"pattern": "^(?!amq)[\\w.]"},
        ],
        "definition": [
            {}, {"message-ttl": "5"}, {"x-message-ttl": 5}, {"Message_TTL": 5}, {"message-ttl": 5},
            {"expires": 0}, {"max-length": -1},
            {"overflow": "Drop-Head"}, {"overflow": "drop-head"},
            {"delivery-limit": "5"}, {"delivery-limit": 5}, {"alternate-exchange": 5},
            {"max-age": "7d"}, {"dead-letter-routing-key": "k"},
        ],
    })
}

on_versions!(a_value_is_called_invalid_exactly_if_the_import_refuses_it: on_3_13_7, on_4_2_5);
async fn a_value_is_called_invalid_exactly_if_the_import_refuses_it(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    admin::add_vhost(node, VHOST).await;
    let mut refused = 0;
    for (kind, all_changes) in cases().as_object().unwrap() {
        for (number, changes) in all_changes.as_array().unwrap().iter().enumerate() {
            let file = definitions(&format!("case-{kind}-{number}"), kind, changes);
            let check = unrouted("check --from -").stdin(file.to_string()).json();
            let is_called_invalid = !check.findings("invalid-definition").is_empty();
            let import = node.api("POST", "definitions", Some(file)).await;
            assert_eq!(
                is_called_invalid,
                import.is_err(),
                "{kind} {changes}: {import:?}"
            );
            refused += usize::from(import.is_err());
        }
    }
    assert!(refused > 40, "only {refused} imports were refused");
    admin::delete(node, &format!("vhosts/{VHOST}")).await;
}

on_versions!(a_whole_report_has_the_topology_of_its_broker: on_3_8_19, on_4_2_5);
async fn a_whole_report_has_the_topology_of_its_broker(version: RabbitVersion) {
    let broker = TestBroker::private(version).await;
    let node = broker.node();
    let _client = crate::harness::fixture::declare(node, "reported").await;
    let policy = json!({"pattern": "^a", "definition": {"max-length": 5}, "apply-to": "queues"});
    admin::put(node, "policies/reported/cap", policy).await;
    let report = admin::rabbitmqctl(node, &["report"]).await;

    let live = unrouted("check")
        .args(crate::harness::dist(node))
        .json()
        .value();
    let read = unrouted("check --from -")
        .stdin(report)
        .json()
        .exits(0)
        .value();
    for kind in ["vhosts", "queues", "bindings", "policies"] {
        assert_eq!(read["counts"][kind], live["counts"][kind], "{kind}");
    }
}
