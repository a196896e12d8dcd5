//! Permissions, and real clients of other protocols.
//!
//! Each test asks `explain` about a list of publishes, and then makes them with real clients.

mod clients;

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::{RabbitVersion, TestBroker, admin, dist, on_versions};
use crate::support::{read, set, text, texts, unrouted};

const VHOST: &str = "in";

/// One publish, with the answer of `explain` and with what its client saw.
struct Trial {
    line: Value,
    answer: Value,
    client: Value,
}

async fn broker_with_topology(version: RabbitVersion) -> TestBroker {
    let broker = TestBroker::shared_with_plugins(version).await;
    let definitions = serde_json::from_str(&read("way-in/definitions.json")).unwrap();
    admin::post(broker.node(), "definitions", definitions).await;
    admin::permit(broker.node(), "guest", VHOST, ".*").await;
    broker
}

fn lines_of(file: &str) -> Vec<Value> {
    let content = read(&format!("way-in/{file}"));
    let parse = |line| serde_json::from_str(line).unwrap();
    content.lines().map(parse).collect()
}

/// Asserts that each message lands where `explain` says, and that it is refused if that says so.
async fn try_out(node: &Node, mut lines: Vec<Value>) -> Vec<Trial> {
    for (index, line) in lines.iter_mut().enumerate() {
        line["body"] = json!(index.to_string());
        line["password"] = json!("secret");
        if line["user"].is_null() {
            line["user"] = json!("all");
        }
    }
    let batch: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let explain = unrouted("explain --batch - --vhost").args([VHOST]);
    let answers = explain
        .args(dist(node))
        .stdin(batch)
        .json()
        .exits(0)
        .lines();
    assert_eq!(answers.len(), lines.len());
    let seen = clients::publish(node, &lines).await;
    let reached = clients::queues_of_each_line(node, lines.len()).await;

    let mut trials = Vec::new();
    let mut disagreements = Vec::new();
    for (index, line) in lines.into_iter().enumerate() {
        let trial = Trial {
            line,
            answer: answers[index].clone(),
            client: seen[index].clone(),
        };
        if trial.client["saw"] != trial.client_should_see()
            || set(texts(&trial.answer["queues"])) != reached[index]
        {
            disagreements.push(format!(
                "{}\n  explain: {} {} {}\n  broker: {} {:?}",
                trial.line,
                trial.answer["outcome"],
                trial.answer["queues"],
                trial.answer["hints"][0]["message"],
                trial.client,
                reached[index]
            ));
        }
        trials.push(trial);
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    trials
}

impl Trial {
    /// The MQTT and STOMP clients cannot tell that a message was unroutable.
    fn client_should_see(&self) -> &str {
        let protocol = self.line["protocol"].as_str();
        match (text(&self.answer["outcome"]), protocol) {
            ("routed", _) | ("unroutable", Some("mqtt" | "stomp")) => "accepted",
            // Before 4.0, that is a missing subject, which Proton's messages do not survive.
            ("unknown", Some("amqp10")) if self.line["subject"].is_null() => "refused",
            (outcome, _) => outcome,
        }
    }
}

on_versions!(real_clients_land_where_explain_says: on_3_13_7, on_4_2_5);
async fn real_clients_land_where_explain_says(version: RabbitVersion) {
    let broker = broker_with_topology(version).await;
    let node = broker.node();
    let subscription = json!({
        "protocol": "mqtt", "address": "devices/+/cmd/#", "subscribe": true,
        "client_id": "gateway", "user": "all", "password": "secret",
    });
    assert_eq!(
        clients::publish(node, &[subscription]).await[0]["detail"],
        "SUBACK"
    );
    let mut lines = vec![
        json!({"protocol": "mqtt", "address": "devices/7/cmd/reboot"}),
        json!({"protocol": "mqtt", "address": "devices/7/command/reboot"}),
    ];
    lines.extend(lines_of("addresses.jsonl"));

    let trials = try_out(node, lines).await;

    for (trial, matches) in trials.iter().zip([true, false]) {
        let subscription = &trial.answer["way_in"]["subscriptions"][0];
        assert_eq!(subscription["filter"], "devices/+/cmd/#");
        assert_eq!(subscription["client_id"], "gateway");
        assert_eq!(subscription["matches"], matches);
    }
    let outcomes = trials.iter().map(|trial| text(&trial.answer["outcome"]));
    let mut expected = set(["routed", "unroutable", "refused"]);
    if !version.is_at_least(4, 0) {
        expected.insert("unknown".into());
    }
    assert_eq!(set(outcomes), expected);
}

on_versions!(each_permission_refuses_what_explain_says: on_3_13_7, on_4_2_5);
async fn each_permission_refuses_what_explain_says(version: RabbitVersion) {
    let broker = broker_with_topology(version).await;

    for trial in try_out(broker.node(), lines_of("permissions.jsonl")).await {
        let Trial {
            line,
            answer,
            client,
        } = &trial;
        let cause = match line["refused_by"].as_str() {
            Some("by-version") if version.is_at_least(4, 2) => "topic-permission",
            Some("by-version") | None => {
                assert_eq!(answer["outcome"], "routed", "{line}");
                continue;
            }
            Some(cause) => cause,
        };
        assert_eq!(answer["hints"][0]["cause"], cause, "{line}");
        // The sentence about the client names only what that client really got.
        let predicted = text(&answer["way_in"]["client_sees"]);
        for sign in ["403", "530", "CONNACK", "ERROR"] {
            let was_seen = text(&client["detail"]).contains(sign);
            assert!(was_seen || !predicted.contains(sign), "{line}: {client}");
        }
    }
}
