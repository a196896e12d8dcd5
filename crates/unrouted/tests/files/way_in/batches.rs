//! Lines of a batch that have a user, an address, an expiration or a queue's vhost.

use serde_json::{Value, json};

use super::{add, definitions, explain};
use crate::support::{Run, items, text};

fn batch(source: &Value, options: &str, lines: &Value) -> Run {
    let lines: String = items(lines)
        .iter()
        .map(|line| format!("{line}\n"))
        .collect();
    explain(source, options).args(["--batch", "-"]).stdin(lines)
}

fn outcomes(answers: &[Value]) -> Vec<&str> {
    answers
        .iter()
        .map(|answer| text(&answer["outcome"]))
        .collect()
}

#[test]
fn a_routed_line_is_still_refused_for_its_user() {
    let lines = json!([
        {"exchange": "orders", "routing_key": "new"},
        {"exchange": "orders", "routing_key": "new", "user": "reader"},
        {"exchange": "orders", "routing_key": "new", "user": "all"},
    ]);
    let answers = batch(&definitions(), "", &lines).json().exits(0).lines();
    assert_eq!(outcomes(&answers), ["routed", "refused", "routed"]);
    let answers = batch(&definitions(), "--user reader", &lines)
        .json()
        .lines();
    assert_eq!(outcomes(&answers), ["refused", "refused", "routed"]);
    let ran = batch(&definitions(), "", &lines).run();
    ran.says(&["2 routed as meant, 1 not", "write-permission"]);
}

#[test]
fn each_line_can_have_its_own_protocol() {
    let lines = json!([
        {"protocol": "mqtt", "address": "users/d7/x", "user": "device", "client_id": "d7"},
        {"protocol": "STOMP", "address": "/topic/a/b"},
        {"protocol": "amqp10", "address": "/exchange/orders", "subject": "new", "queue": "plain"},
    ]);
    let answers = batch(&definitions(), "", &lines).json().exits(0).lines();
    assert_eq!(outcomes(&answers), ["routed", "refused", "routed"]);
    assert_eq!(answers[2]["reaches_intended"], true);
    let ran = batch(&definitions(), "", &lines).run();
    ran.says(&[r#"line 2: address "/topic/a/b""#]);
}

#[test]
fn csv_can_have_addresses_in_place_of_exchanges() {
    let csv = "protocol,address,user\nmqtt,site7/x,sensor\nmqtt,site7/x,fixed-sensor\n";
    let answers = explain(&definitions(), "--batch -")
        .stdin(csv)
        .json()
        .lines();
    assert_eq!(outcomes(&answers), ["refused", "routed"]);
}

#[test]
fn half_an_address_is_an_error_of_its_line() {
    let lines = json!([
        {"protocol": "kafka", "address": "x"},
        {"address": "x"},
        {"protocol": "mqtt", "address": 7},
        {"protocol": "mqtt", "address": "site7"},
    ]);
    let ran = batch(&definitions(), "", &lines).json().exits(2).says(&[
        "must be mqtt, stomp or amqp10",
        "`protocol` for the address",
        "must be a string",
    ]);
    assert_eq!(
        outcomes(&ran.lines()),
        ["unknown", "unknown", "unknown", "routed"]
    );
}

#[test]
fn a_logs_own_fields_of_these_names_are_ignored_with_a_warning() {
    let lines = json!([{
        "exchange": "orders", "routing_key": "new",
        "protocol": "https", "address": "10.0.0.1", "user": {"id": 7}, "expiration": "never",
    }]);
    let ran = batch(&definitions(), "", &lines).json().exits(0);
    assert_eq!(
        ran.lines(),
        [json!({"outcome": "routed", "queues": ["plain"]})]
    );
    ran.says(&[
        "address are ignored",
        "user is ignored",
        "expiration is ignored",
    ]);
}

#[test]
fn an_expiration_takes_a_routed_line_on_to_the_next_queue() {
    let mut source = definitions();
    let arguments = json!({"x-dead-letter-exchange": "orders", "x-dead-letter-routing-key": "new"});
    add(
        &mut source,
        "queues",
        json!({"name": "wait", "durable": true, "arguments": arguments}),
    );
    let lines = json!([
        {"exchange": "", "routing_key": "wait", "expiration": "500"},
        {"exchange": "", "routing_key": "wait", "properties": {"expiration": "500"}},
        {"protocol": "stomp", "address": "/amq/queue/wait", "headers": {"expiration": "500"}},
    ]);
    for answer in batch(&source, "", &lines).json().exits(0).lines() {
        assert_eq!(answer["onward"][0]["queue"], "plain", "{answer}");
    }
}

#[test]
fn a_queue_of_the_same_name_in_another_vhost_is_not_reached() {
    let mut source = definitions();
    source["vhosts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "other"}));
    let twin = json!({"name": "plain", "vhost": "other", "durable": true});
    source["queues"].as_array_mut().unwrap().push(twin);
    let lines = json!([
        {"exchange": "orders", "routing_key": "new", "queue": "plain", "queue_vhost": "in"},
        {"exchange": "orders", "routing_key": "new", "queue": "plain", "queue_vhost": "other"},
    ]);
    let answers = batch(&source, "--vhost in", &lines).json().lines();
    assert_eq!(answers[0]["reaches_intended"], true);
    assert_eq!(answers[1]["reaches_intended"], false);
    batch(&source, "--vhost in", &lines)
        .run()
        .says(&["1 routed as meant, 1 not"]);
}
