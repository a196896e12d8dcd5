//! A link whose far end routes nowhere is a finding, and so is a loop of shovels.

use serde_json::{Value, json};

use super::{assert_silent, check, only_finding, shovel, upstream};
use crate::support::text;

/// `outbox` gets the keys `receipt.#`. The exchange `hq` has this type, and one binding.
fn tills_and_hq(kind: &str, key: &str) -> Value {
    json!([
        ["b", "amq.topic", "outbox", "receipt.#"],
        ["x", "hq", kind],
        ["b", "hq", "receipts", key],
    ])
}

fn to_exchange(exchange: &str) -> Value {
    shovel(
        "s",
        json!({"src-queue": "outbox", "dest-exchange": exchange}),
    )
}

fn to_hq_with_key(key: &str) -> Value {
    let settings = json!({"src-queue": "outbox", "dest-exchange": "hq", "dest-exchange-key": key});
    shovel("s", settings)
}

#[track_caller]
fn assert_dead_end(topology: &Value, link: Value, severity: &str, phrase: &str) -> Value {
    let finding = only_finding(&check(topology, &[link]).exits(0), "dead-end-link");
    assert_eq!(finding["severity"], severity, "{finding}");
    assert_eq!(finding["link"], "s");
    assert!(text(&finding["message"]).contains(phrase), "{finding}");
    finding
}

#[test]
fn a_shovel_that_keeps_keys_which_match_nothing_gets_an_example_key() {
    let topology = tills_and_hq("direct", "receipts");
    let finding = assert_dead_end(&topology, to_exchange("hq"), "warning", "keep their keys");
    assert_eq!(finding["witness_key"], "receipt");
    assert_silent(&topology, &[to_hq_with_key("receipts")]);
    assert_silent(&tills_and_hq("topic", "#"), &[to_exchange("hq")]);
    assert_silent(&tills_and_hq("fanout", ""), &[to_exchange("hq")]);
}

#[test]
fn a_shovel_that_loses_only_some_keys_is_no_warning() {
    let filters = tills_and_hq("topic", "receipt.paid");
    assert_dead_end(&filters, to_exchange("hq"), "info", "drops some messages");
    let binds_the_queue_name = tills_and_hq("direct", "outbox");
    assert_dead_end(&binds_the_queue_name, to_exchange("hq"), "info", "some");
}

#[test]
fn a_fixed_key_that_matches_nothing_is_found_whatever_the_source_is() {
    let mut from_afar = to_hq_with_key("reciepts");
    from_afar["value"]["src-uri"] = json!("amqp://mq.example.com");
    let topology = tills_and_hq("direct", "receipts");
    let finding = assert_dead_end(&topology, from_afar, "warning", "gives them the key");
    assert_eq!(finding["witness_key"], "reciepts");
}

#[test]
fn a_destination_exchange_that_is_missing_internal_or_unbound_is_named() {
    let topology = json!([
        ["q", "outbox"],
        ["x", "unbound", "fanout"],
        ["x", "inner", "fanout", {}, {"internal": true}],
        ["b", "inner", "q", ""],
    ]);
    for (exchange, phrase) in [
        ("gone", "is not declared"),
        ("inner", "is internal"),
        ("unbound", "leads to no queue"),
    ] {
        assert_dead_end(&topology, to_exchange(exchange), "warning", phrase);
    }
}

#[test]
fn a_missing_destination_queue_matters_only_if_the_shovel_does_not_declare_it() {
    let to_queue = |predeclared: bool| {
        let settings =
            json!({"src-queue": "outbox", "dest-queue": "new", "dest-predeclared": predeclared});
        shovel("s", settings)
    };
    let topology = json!([["q", "outbox"]]);
    assert_dead_end(&topology, to_queue(true), "warning", "queue \"new\"");
    assert_silent(&topology, &[to_queue(false)]);
}

#[test]
fn a_far_end_that_was_not_read_is_not_judged() {
    for uri in ["amqp://mq.example.com", "amqp://localhost", "amqp:///other"] {
        let mut link = to_exchange("gone");
        link["value"]["dest-uri"] = json!(uri);
        assert_silent(&json!([["q", "outbox"]]), &[link]);
    }
}

#[test]
fn an_alternate_exchange_a_header_or_another_link_can_take_the_keys() {
    let with_alternate = json!([
        ["b", "amq.topic", "outbox", "receipt.#"],
        ["x", "hq", "direct", {"alternate-exchange": "amq.fanout"}],
        ["b", "amq.fanout", "strays", ""],
    ]);
    assert_silent(&with_alternate, &[to_exchange("hq")]);
    let by_header = json!([["q", "outbox"], ["b", "amq.match", "q", "", {"kind": "a"}]]);
    assert_silent(&by_header, &[to_exchange("amq.match")]);

    let onward = json!({
        "src-exchange": "hq", "src-exchange-key": "#",
        "dest-uri": "amqp://mq.example.com", "dest-queue": "q",
    });
    let relay = json!([["q", "outbox"], ["x", "hq", "topic"]]);
    assert_silent(&relay, &[to_exchange("hq"), shovel("onward", onward)]);
}

#[test]
fn a_federated_exchange_whose_upstream_exchange_is_missing_is_found() {
    let topology = json!([
        ["x", "orders", "topic"],
        ["x", "copy", "topic"],
        ["b", "copy", "q", "#"],
        ["b", "orders", "local", "#"],
        ["p", "federate", "^copy$", 0, {"federation-upstream": "u"}],
    ]);
    let from = |exchange| upstream("u", json!({"uri": "amqp://", "exchange": exchange}));
    let finding = only_finding(&check(&topology, &[from("oders")]), "dead-end-link");
    assert_eq!(finding["exchange"], "copy");
    assert_eq!(finding["link"], "u");
    assert_silent(&topology, &[from("orders")]);
}

#[test]
fn shovels_that_bring_a_message_back_are_one_loop() {
    let between = |name, from, to| shovel(name, json!({"src-queue": from, "dest-queue": to}));
    // The shovels declare these queues themselves.
    let topology = json!([["q", "other"]]);
    let links = [between("there", "a", "b"), between("back", "b", "a")];
    let finding = only_finding(&check(&topology, &links), "shovel-loop");
    let path = r#"shovel "back" -> shovel "there" -> shovel "back""#;
    assert!(text(&finding["message"]).contains(path), "{finding}");
    assert_silent(
        &topology,
        &[between("there", "a", "b"), between("on", "b", "c")],
    );
}

#[test]
fn a_shovel_into_its_own_exchange_loops_only_if_its_key_matches_again() {
    let topology = json!([["b", "amq.topic", "q", "#"]]);
    let with_key = |key| {
        let settings = json!({
            "src-exchange": "amq.topic", "src-exchange-key": "old.#",
            "dest-exchange": "amq.topic", "dest-exchange-key": key,
        });
        [shovel("s", settings)]
    };
    let finding = only_finding(&check(&topology, &with_key("old.again")), "shovel-loop");
    assert_eq!(finding["witness_key"], "old.again");
    assert_silent(&topology, &with_key("new"));
}
