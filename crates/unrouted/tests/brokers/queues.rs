//! What we say about queue types and settings is what the broker really does with a queue.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use unrouted_lab::{Answer, Node, Options};

use crate::harness::{
    Flags, RabbitVersion, TestBroker, TestClient, admin, api, dist, from_file, on_versions,
};
use crate::support::{Scratch, free_port, set, text, unrouted, until};

fn queue_policy(pattern: &str, definition: Value) -> Value {
    json!({"pattern": pattern, "apply-to": "queues", "definition": definition})
}

/// Node access, the API, and an export of the definitions.
///
/// The export does not say which policy applies to a queue, so it tests our own rules.
async fn every_source(node: &Node, scratch: &Scratch) -> [Flags; 3] {
    let definitions = admin::get(node, "definitions").await;
    let export = scratch.write("export.json", definitions.to_string());
    [dist(node), api(node), from_file(&export)]
}

on_versions!(a_policy_is_called_ineffective_if_the_broker_does_not_apply_it:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn a_policy_is_called_ineffective_if_the_broker_does_not_apply_it(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let matched = declare_a_policy_for_each_key(node, version).await;

    let list_queues = ["-q", "list_queues", "-p", "keys", "name", "policy"];
    let listing = admin::rabbitmqctl(node, &list_queues).await;
    // The line of a queue without a policy ends in a tab, because its last column is empty.
    let without_policy = set(listing.lines().filter_map(|line| line.strip_suffix('\t')));
    let not_applied = &matched & &without_policy;
    assert!(!not_applied.is_empty(), "{listing}");
    assert!(not_applied.len() < matched.len(), "{listing}");

    let scratch = Scratch::new();
    for source in every_source(node, &scratch).await {
        let ran = unrouted("check --vhost keys").args(&source).json();
        let findings = ran.findings("ineffective-policy");
        let reported = set(findings.iter().map(|finding| text(&finding["destination"])));
        assert_eq!(reported, not_applied, "{source:?}");
    }
}

/// For each policy key, declares a queue of each type and a policy that matches those queues.
///
/// Returns the names of the queues that a policy matches.
async fn declare_a_policy_for_each_key(node: &Node, version: RabbitVersion) -> BTreeSet<String> {
    let mut client = TestClient::in_new_vhost(node, "keys").await;
    let mut queue_types = vec!["classic", "quorum"];
    if version.is_at_least(3, 9) {
        queue_types.push("stream");
    }
    let settings = json!({
        "delivery-limit": 5,
        "ha-mode": "all",
        "max-age": "1D",
        "max-in-memory-length": 5,
        "message-ttl": 60000,
        "queue-leader-locator": "client-local",
        "queue-mode": "lazy",
        "target-group-size": 1,
    });
    let mut matched = BTreeSet::new();
    for (key, value) in settings.as_object().unwrap() {
        let mut queues = Vec::new();
        for queue_type in &queue_types {
            let queue = format!("{key}.{queue_type}");
            let arguments = json!({"x-queue-type": queue_type});
            client.queue_with(&queue, &arguments).await;
            queues.push(queue);
        }
        // Every queue type supports `max-length-bytes`, so only `key` can make the policy
        // ineffective.
        let definition = json!({key: value, "max-length-bytes": 9000});
        let policy = queue_policy(&format!("^{key}[.]"), definition);
        // A version refuses a policy with a key that it does not know.
        let path = format!("policies/keys/{key}");
        if node.api("PUT", &path, Some(policy)).await.is_ok() {
            matched.extend(queues);
        }
    }
    matched
}

on_versions!(dead_letters_go_where_explain_says:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn dead_letters_go_where_explain_says(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.bound_queue("amq.fanout", "dead-letters", "").await;
    let queues = ["work.classic", "work.quorum"];
    for (queue, queue_type) in queues.iter().zip(["classic", "quorum"]) {
        let arguments = json!({"x-queue-type": queue_type, "x-max-length": 1});
        client.queue_with(queue, &arguments).await;
    }
    // Some versions do not apply this policy to a classic queue, because of its delivery limit.
    let definition = json!({"dead-letter-exchange": "amq.fanout", "delivery-limit": 5});
    admin::put(node, "policies/%2F/net", queue_policy("^work", definition)).await;

    // The second message pushes out the first. Each body is the name of its queue.
    for queue in queues {
        for _ in 0..2 {
            let body = queue.as_bytes();
            client.publish_with("", queue, &Value::Null, body).await;
        }
    }
    // The classic queue dead-letters before it confirms, so only the quorum queue can be late.
    let from_quorum_queue = b"work.quorum".to_vec();
    let mut dead_letters = Vec::new();
    while !dead_letters.contains(&from_quorum_queue) {
        client.wait_for_depth("dead-letters", 1).await;
        dead_letters.extend(client.take_bodies("dead-letters").await);
    }

    let scratch = Scratch::new();
    for source in every_source(node, &scratch).await {
        for queue in queues {
            let line = format!("explain --vhost / --exchange= --routing-key {queue}");
            let explanation = unrouted(&line).args(&source).json().value();
            let predicted_kept = &explanation["trace"]["queues"][0]["dead_letters"]["kept"];
            let was_kept = dead_letters.contains(&queue.into());
            assert_eq!(*predicted_kept, was_kept, "{queue} {source:?}");
        }
    }
}

on_versions!(a_restored_queue_is_what_its_application_declares: on_3_13_7, on_4_1_3, on_4_2_5);
async fn a_restored_queue_is_what_its_application_declares(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    for vhost in ["by-node", "by-api"] {
        let settings = json!({"default_queue_type": "quorum"});
        admin::put(node, &format!("vhosts/{vhost}"), settings).await;
        admin::permit(node, "guest", vhost, ".*").await;
    }
    admin::add_vhost(node, "plain").await;

    restores_queues_with_type("quorum", node, "by-node", dist(node)).await;
    restores_queues_with_type("quorum", node, "by-api", api(node)).await;
    restores_queues_with_type("classic", node, "plain", api(node)).await;
}

async fn restores_queues_with_type(default_type: &str, node: &Node, vhost: &str, source: Flags) {
    let expected = json!({"queues": [
        {"vhost": vhost, "name": "orders", "durable": true},
        {"vhost": vhost, "name": "brief", "durable": true, "auto_delete": true},
    ]});
    let run = |line: &str| {
        unrouted(&format!("{line} --declared-only --vhost {vhost} --expect"))
            .file("expected.json", expected.to_string())
            .args(&source)
            .run()
    };

    run("repair").says(&[&format!("queue \"orders\" (durable, {default_type}")]);
    run("repair --apply --reason test")
        .exits(0)
        .says(&["REPAIRED"]);
    let orders = admin::get(node, &format!("queues/{vhost}/orders")).await;
    assert_eq!(orders["type"], default_type);
    // A quorum queue cannot be auto-delete.
    let brief = admin::get(node, &format!("queues/{vhost}/brief")).await;
    assert_eq!(brief["type"], "classic");

    // The application's own declaration fails if the restored queue differs from it.
    TestClient::connect(node, vhost).await.queue("orders").await;
    run("check").exits(0);
}

/// Connects with MQTT 3.1.1 and a clean session, and subscribes to the topic `t` with QoS 0.
fn subscribe_with_mqtt(port: u16) -> TcpStream {
    const CONNECT: &[u8] = b"\x10\x1b\0\x04MQTT\x04\xc2\0\0\0\x01c\0\x05guest\0\x05guest";
    const SUBSCRIBE: &[u8] = b"\x82\x06\0\x01\0\x01t\0";
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let timeout = Duration::from_secs(120);
    socket.set_read_timeout(Some(timeout)).unwrap();

    socket.write_all(CONNECT).unwrap();
    let mut connack = [0; 4];
    socket.read_exact(&mut connack).unwrap();
    socket.write_all(SUBSCRIBE).unwrap();
    let mut suback = [0; 5];
    socket.read_exact(&mut suback).unwrap();
    socket
}

on_versions!(an_mqtt_qos_0_queue_ignores_length_limits: on_3_13_7, on_4_1_3, on_4_2_5);
async fn an_mqtt_qos_0_queue_ignores_length_limits(version: RabbitVersion) {
    let port = free_port();
    let mut options = Options::default();
    options.plugins = vec!["rabbitmq_mqtt".into()];
    options.configuration = vec![format!("mqtt.listeners.tcp.1 = 127.0.0.1:{port}")];
    let broker = TestBroker::private_with(version, options).await;
    let node = broker.node();
    let reject_all = json!({"max-length": 0, "overflow": "reject-publish"});
    admin::put(node, "policies/%2F/none", queue_policy(".*", reject_all)).await;
    let mut subscriber = subscribe_with_mqtt(port);

    let mut client = broker.client().await;
    let answer = client.publish_with("amq.topic", "t", &Value::Null, b"!");
    assert_eq!(answer.await, Answer::Confirmed);
    let mut mqtt_publish = [0; 6];
    subscriber.read_exact(&mut mqtt_publish).unwrap();
    // An MQTT PUBLISH with the topic `t` and the body `!`. So the limit of 0 did not stop it.
    assert_eq!(&mqtt_publish, b"\x30\x04\0\x01t!");

    for source in [dist(node), api(node)] {
        let explain = unrouted("explain --vhost / --exchange amq.topic --routing-key t");
        let explanation = explain.args(source).json().says(&["MQTT QoS 0"]).value();
        assert_eq!(explanation["trace"]["queues"][0]["would_reject"], false);
    }
}

on_versions!(a_transient_exchange_is_reported_only_if_a_restart_removes_it:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn a_transient_exchange_is_reported_only_if_a_restart_removes_it(version: RabbitVersion) {
    const EXCHANGE: &str = "exchanges/%2F/brief";
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    admin::put(node, EXCHANGE, json!({"type": "fanout", "durable": false})).await;
    broker.client().await.bound_queue("brief", "q", "").await;
    let is_reported = |source| {
        let ran = unrouted("check --vhost /").args(source).json();
        !ran.findings("transient-exchange").is_empty()
    };
    let is_reported_through_dist = is_reported(dist(node));
    let is_reported_through_api = is_reported(api(node));

    admin::restart(node).await;
    until("the API is back", async || {
        admin::exists(node, "exchanges/%2F").await
    })
    .await;
    let is_gone = !admin::exists(node, EXCHANGE).await;
    assert_eq!(is_reported_through_dist, is_gone);
    assert_eq!(is_reported_through_api, is_gone);
}
