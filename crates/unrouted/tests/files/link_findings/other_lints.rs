//! The other lints accuse neither a link's own objects nor what only feeds a link.

use serde_json::{Value, json};

use super::{assert_silent, check, only_finding, shovel, with_links};

const QUEUE: &str = "federation: orders -> eu";
const EXCHANGE: &str = "federation: orders -> eu B";

fn from_exchange(exchange: &str) -> Value {
    let settings = json!({
        "src-exchange": exchange, "src-exchange-key": "#",
        "dest-uri": "amqp://mq.example.com", "dest-queue": "q",
    });
    shovel("s", settings)
}

/// What a link from another broker declares on its upstream, and then `more`.
fn upstream_side(more: Value) -> Value {
    let purpose = json!({"x-internal-purpose": "federation"});
    let mut entries = vec![
        json!(["x", EXCHANGE, "x-federation-upstream", {"x-max-hops": 1}, {"internal": true}]),
        json!(["b", EXCHANGE, QUEUE, "", {}, {"arguments": purpose}]),
    ];
    entries.extend(more.as_array().unwrap().iter().cloned());
    json!(entries)
}

#[test]
fn an_exchange_that_only_feeds_a_shovel_is_no_dead_end() {
    let topology = json!([
        ["x", "out", "topic"],
        ["e", "amq.topic", "out", "a.#"],
        ["q", "work", {"x-dead-letter-exchange": "out", "x-dead-letter-routing-key": "k"}],
        ["x", "x", "direct", {"alternate-exchange": "out"}],
    ]);
    assert_silent(&topology, &[from_exchange("out")]);
    let without_shovel = check(&topology, &[]);
    only_finding(&without_shovel, "dead-end-alternate");
    only_finding(&without_shovel, "dead-end-dead-letter-exchange");
}

#[test]
fn keys_that_only_a_shovel_takes_are_not_lost() {
    let topology = json!([
        ["x", "out", "topic"],
        ["b", "out", "local", "b"],
        ["e", "amq.topic", "out", "a.#"],
        ["q", "work", {"x-dead-letter-exchange": "out", "x-dead-letter-routing-key": "k"}],
    ]);
    assert_silent(&topology, &[from_exchange("out")]);
    let without_shovel = check(&topology, &[]);
    only_finding(&without_shovel, "impassable-hop");
    only_finding(&without_shovel, "unmatched-dead-letter-key");
}

#[test]
fn an_upstream_exchange_whose_downstream_has_no_binding_is_no_dead_end() {
    assert_silent(&upstream_side(json!([["x", "orders", "topic"]])), &[]);
    let unrelated = check(&upstream_side(json!([["x", "order", "topic"]])), &[]);
    only_finding(&unrelated, "dead-end-exchange");
}

#[test]
fn the_bindings_and_the_queue_of_federation_are_left_alone() {
    let topology = upstream_side(json!([
        ["x", "orders", "topic"],
        ["e", "orders", EXCHANGE, "a.#"],
        ["e", "orders", EXCHANGE, "a.b"],
        ["e", "orders", EXCHANGE, "order*"],
        ["p", "net", ".*", 0, {"dead-letter-exchange": "gone"}],
    ]));
    assert_silent(&topology, &[]);
}

#[test]
fn an_export_may_leave_out_the_exchange_of_federation() {
    let topology = json!([
        ["x", "orders", "topic"],
        ["e", "orders", EXCHANGE, "a.#"],
        ["b", EXCHANGE, QUEUE, ""],
    ]);
    assert_silent(&topology, &[]);
}

#[test]
fn an_exchange_that_a_shovel_names_is_in_use() {
    let topology = json!([["x", "out", "topic"]]);
    let delete = |links: &[Value]| {
        with_links(&topology, links, "delete-exchange --name out --dry-run").run()
    };
    let into = shovel("s", json!({"src-queue": "q", "dest-exchange": "out"}));
    delete(&[into]).says(&["shovel \"s\" publishes to it"]);
    delete(&[from_exchange("out")]).says(&["shovel \"s\" takes from it"]);
    delete(&[]).exits(0).never_says("is in use");
}
