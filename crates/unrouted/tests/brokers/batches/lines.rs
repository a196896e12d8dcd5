//! A line of `publish --batch` is sent as it is written.

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, amqp, api, on_versions,
};
use crate::support::{Ran, items, unrouted};

/// Declares the queues `billing` and `audit`, which both get every order.
async fn declare_queues(broker: &TestBroker) -> TestClient {
    let mut client = broker.client().await;
    client.bound_queue("amq.topic", "billing", "order.#").await;
    client.bound_queue("amq.topic", "audit", "order.#").await;
    client
}

async fn publish_through_api(node: &Node, properties: Value, payload: &str, encoding: &str) {
    let message = json!({
        "routing_key": "billing",
        "properties": properties,
        "payload": payload,
        "payload_encoding": encoding,
    });
    admin::post(node, "exchanges/%2F/amq.default/publish", message).await;
}

/// Takes the messages out of `billing`, in the form that the management API shows.
async fn take_through_api(node: &Node) -> Vec<Value> {
    let request = json!({"count": 100, "ackmode": "ack_requeue_false", "encoding": "auto"});
    let messages = admin::post(node, "queues/%2F/billing/get", request).await;
    items(&messages).to_vec()
}

fn publish_batch(node: &Node, messages: &[Value]) -> Ran {
    let lines: String = messages.iter().map(|line| format!("{line}\n")).collect();
    let publish = unrouted("publish --batch -").args(amqp(node));
    publish.stdin(lines).run()
}

/// Removes the one header that the publisher adds.
fn remove_sequence_header(message: &mut Value) {
    let properties = message["properties"].as_object_mut().unwrap();
    let headers = properties["headers"].as_object_mut().unwrap();
    headers.remove("x-unrouted-sequence").unwrap();
    if headers.is_empty() {
        properties.remove("headers");
    }
}

on_versions!(messages_from_the_management_api_arrive_unchanged: on_3_10_8, on_4_2_5);
async fn messages_from_the_management_api_arrive_unchanged(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    declare_queues(&broker).await;
    let every_property = json!({
        "content_type": "application/json",
        "content_encoding": "identity",
        "delivery_mode": 2,
        "priority": 4,
        "correlation_id": "c1",
        "reply_to": "answers",
        "expiration": "600000",
        "message_id": "m1",
        "timestamp": 1_700_000_000,
        "type": "order",
        "user_id": "guest",
        "app_id": "shop",
        "cluster_id": "eu",
        "headers": {"tenant": "é", "pages": 3, "path": ["a", 1], "inner": {"ok": true}},
    });
    let transient = json!({"delivery_mode": 1});
    publish_through_api(node, every_property, "{\"id\": 7}\n", "string").await;
    publish_through_api(node, transient.clone(), &"AP8A".repeat(60), "base64").await;
    publish_through_api(node, transient, "", "string").await;
    let originals = take_through_api(node).await;
    assert_eq!(originals.len(), 3);

    let ran = publish_batch(node, &originals).exits(0);
    assert_eq!(ran.says(&["3 messages: 3 confirmed"]).stderr, "");
    let mut copies = take_through_api(node).await;
    for copy in &mut copies {
        remove_sequence_header(copy);
    }
    assert_eq!(copies, originals);
}

on_versions!(a_truncated_message_stops_the_batch: on_3_10_8, on_4_2_5);
async fn a_truncated_message_stops_the_batch(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = declare_queues(&broker).await;
    publish_through_api(node, json!({"delivery_mode": 1}), "{\"id\": 7}\n", "string").await;
    let complete = take_through_api(node).await.remove(0);
    let mut truncated = complete.clone();
    truncated["payload"] = "{\"id".into();

    publish_batch(node, &[complete, truncated]).exits(2).says(&[
        "line 2 and those after it were not sent",
        "payload_bytes says 10",
        "--start-line 2",
    ]);
    assert_eq!(client.depth("billing").await, 1);
}

/// A message that only `billing` has missed, but whose key also reaches `audit`.
fn missed_by_billing() -> String {
    let line = json!({
        "exchange": "amq.topic",
        "routing_key": "order.paid",
        "queue": "billing",
        "body": "b",
    });
    format!("{line}\n")
}

on_versions!(a_dry_run_names_the_queues_and_sends_nothing: on_3_10_8, on_4_2_5);
async fn a_dry_run_names_the_queues_and_sends_nothing(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let mut client = declare_queues(&broker).await;
    let journal = TestJournal::new();

    let dry_run_answers = journal
        .command("publish --batch - --dry-run")
        .args(api(broker.node()))
        .stdin(missed_by_billing())
        .json()
        .exits(0)
        .lines();
    assert_eq!(dry_run_answers[0]["queues"], json!(["audit", "billing"]));
    assert_eq!(dry_run_answers[0]["other_queues"], json!(["audit"]));
    assert_eq!(client.depth("billing").await, 0);
    assert_eq!(client.depth("audit").await, 0);
    // A dry run does not even create the journal.
    assert!(!std::fs::exists(journal.path()).unwrap());
}

on_versions!(a_line_for_one_queue_warns_if_others_get_it_too: on_3_10_8, on_4_2_5);
async fn a_line_for_one_queue_warns_if_others_get_it_too(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let mut client = declare_queues(&broker).await;
    let publish = |line: String| {
        let command = unrouted("publish --batch -").args(api(broker.node()));
        command.stdin(line).run().exits(0)
    };

    publish(missed_by_billing()).says(&["names queue \"billing\"", "may get a duplicate"]);
    assert_eq!(client.purge("billing").await, 1);
    assert_eq!(client.purge("audit").await, 1);

    // The default exchange reaches only the named queue, so this line gets no warning.
    let only_to_billing =
        json!({"exchange": "", "routing_key": "billing", "queue": "billing", "body": "b"});
    assert_eq!(publish(format!("{only_to_billing}\n")).stderr, "");
    assert_eq!(client.purge("billing").await, 1);
    assert_eq!(client.purge("audit").await, 0);
}
