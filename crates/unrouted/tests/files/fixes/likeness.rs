//! The binding that is most like the key comes first, and no fix changes what a key says.

use serde_json::{Value, json};

use super::Hints;
use crate::support::{data, unrouted};
use crate::topology::on_topology;

fn topic_bindings(keys: &[&str]) -> Value {
    let numbered = keys.iter().enumerate();
    numbered
        .map(|(number, key)| json!(["b", "amq.topic", format!("q{number}"), key]))
        .collect()
}

#[test]
fn a_missing_word_is_likelier_than_a_binding_that_shares_no_word() {
    let topology = topic_bindings(&["audit.#", "order.created.*"]);
    let hints = Hints::for_miss(&topology, "amq.topic --routing-key order.created")
        .start_with("too-few-words", &["\"order.created.*\""]);
    assert!(!hints.causes().contains(&"one-word-off"));
}

#[test]
fn an_unrelated_binding_is_no_fix() {
    for keys in [&["news"][..], &["news", "weather.#", "devices.status.#"]] {
        for queue in ["", "--queue q0"] {
            let arguments = format!("amq.topic --routing-key devices/7/cmd/reboot {queue}");
            let hints = Hints::for_miss(&topic_bindings(keys), &arguments);
            let fixes = hints.fixes();
            assert!(fixes.iter().all(|fix| fix.starts_with("bind")), "{fixes:?}");
        }
    }
}

#[test]
fn a_queues_name_is_a_fix_only_where_keys_are_addresses() {
    let first_fix = |exchange| {
        let topology = json!([["b", exchange, "news", "news"]]);
        let arguments = format!("{exchange} --routing-key devices/7/cmd/reboot --queue news");
        Hints::for_miss(&topology, &arguments).fixes()[0].to_owned()
    };
    assert!(first_fix("amq.topic").starts_with("bind"));
    assert_eq!(first_fix("amq.direct"), "publish with key \"news\"");
}

#[test]
fn no_fix_binds_a_clients_queue_or_goes_around_a_hash_exchange() {
    let topology = json!([
        ["b", "amq.topic", "mqtt-subscription-dev7qos1", "devices.7"],
        ["x", "ring", "x-consistent-hash"],
        ["b", "ring", "shard-a", "1"],
        ["b", "ring", "shard-b", "1"],
    ]);
    Hints::for_miss(
        &topology,
        "amq.topic --routing-key k --queue mqtt-subscription-dev7qos1",
    )
    .start_with("no-matching-binding", &["One client owns"])
    .have_no_fix();
    let hints = Hints::for_miss(&topology, "amq.topic --routing-key k --queue shard-a");
    assert_eq!(hints.fixes(), ["publish to exchange \"ring\""]);
}

#[test]
fn the_bound_keys_are_listed_by_likeness() {
    let topology = topic_bindings(&["a", "b", "c", "d", "e", "f", "zone.cmd.stop.now"]);
    Hints::for_miss(&topology, "amq.topic --routing-key devices/7/cmd/reboot")
        .start_with("no-matching-binding", &["for \"zone.cmd.stop.now\", \"a\""]);
}

#[test]
fn a_key_with_another_meaning_is_named_but_not_offered() {
    for (binding, key) in [
        ("order.created", "order.deleted"),
        ("door.locked", "door.unlocked"),
        ("host.web1", "host.web2"),
    ] {
        Hints::for_miss(
            &topic_bindings(&[binding]),
            &format!("amq.topic --routing-key {key}"),
        )
        .start_with("one-word-off", &[binding])
        .have_no_fix();
    }
    let slip = Hints::for_miss(
        &topic_bindings(&["door.locked"]),
        "amq.topic --routing-key door.lokced",
    );
    assert_eq!(slip.fixes()[0], "publish with key \"door.locked\"");
}

#[test]
fn a_fix_says_which_other_queue_then_gets_the_message() {
    let topology = topic_bindings(&["orders.#", "orders.*"]);
    let hints = Hints::for_miss(&topology, "amq.topic --routing-key order.new --queue q0");
    assert_eq!(
        hints.fixes()[0],
        "publish with key \"orders.new\" (then queue \"q1\" gets a copy)"
    );
}

#[test]
fn no_fix_sends_a_super_streams_keys_to_one_partition() {
    let with_marks = |exchange_mark: Value, binding_mark: Value| {
        json!([
            ["x", "invoices", "direct", exchange_mark],
            ["b", "invoices", "invoices-0", "0", binding_mark],
            ["b", "invoices", "invoices-1", "1", binding_mark],
        ])
    };
    for topology in [
        with_marks(json!({"x-super-stream": true}), json!({})),
        with_marks(json!({}), json!({"x-stream-partition-order": 0})),
    ] {
        for question in [
            "invoices --routing-key customer-7",
            "invoices --routing-key 2",
            "invoices --routing-key= --queue invoices-0",
            "invoices --routing-key customer-7 --queue invoices-1",
            "invoices --routing-key 0 --queue invoices-1",
            " --routing-key invoices",
        ] {
            Hints::for_miss(&topology, question)
                .start_with("super-stream", &["2 partitions"])
                .have_no_fix();
        }
    }
    let plain = with_marks(json!({}), json!({}));
    let hints = Hints::for_miss(
        &plain,
        "invoices --routing-key customer-7 --queue invoices-1",
    );
    assert!(hints.fixes()[0].starts_with("bind"));
}

#[test]
fn a_key_that_only_the_alternate_exchange_catches_gets_its_near_miss() {
    let topology = json!([
        ["x", "shop", "topic", {"alternate-exchange": "amq.fanout"}],
        ["b", "shop", "orders", "orders.#"],
        ["b", "amq.fanout", "strays", ""],
    ]);
    let hints = |key| {
        let explain = format!("explain --exchange shop --routing-key {key}");
        Hints::of(on_topology(&topology, &explain), 0)
    };
    let phrases = ["Only the alternate exchange", "key \"orders.created\""];
    hints("order.created").start_with("one-word-off", &phrases);
    assert!(hints("orders.created").0.is_empty());
    assert!(hints("something.else").0.is_empty());
}

#[test]
fn a_reported_miss_says_how_it_usually_comes_about() {
    let explain = |case, arguments| {
        let run = unrouted(&format!("explain --exchange {arguments}"));
        Hints::of(
            run.from([data(&format!("journeys/{case}/definitions.json"))]),
            1,
        )
    };
    explain("no-subscriber-yet", "parcel-events").start_with(
        "no-bindings",
        &["keeps nothing for a queue that is bound later"],
    );
    explain(
        "operator-queue-recreated",
        "fleet --routing-key alert.fuel --queue fleet.alerts",
    )
    .start_with("no-bindings", &["deleted and declared again"]);
    explain(
        "spring-key-is-the-destination",
        "reviews --routing-key reviews --queue reviews.moderation",
    )
    .start_with(
        "no-matching-binding",
        &[
            "The key is the exchange's name",
            "publish with key \"review.posted\"",
        ],
    );
}

#[test]
fn the_text_of_a_hint_with_a_fix_says_that_only_the_alternate_catches_the_message() {
    let topology = json!([
        ["x", "orders", "topic", {"alternate-exchange": "amq.fanout"}],
        ["b", "amq.fanout", "strays", ""],
        ["b", "orders", "billing", "order.created"],
    ]);
    on_topology(
        &topology,
        "explain --exchange orders --routing-key order.craeted",
    )
    .run()
    .exits(0)
    .says(&["Only the alternate exchange", "Fix: publish with key"]);
}
