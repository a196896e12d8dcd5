//! Messages that federation carries from an upstream to a downstream.

use serde_json::{Value, json};

use super::{
    causes, endings, explain, export, named, onward, to_queue, with_consumers, with_state,
};
use crate::support::{data, read, unrouted};

/// A vhost whose exchange "x" receives from `upstream`, and has a queue for `key`.
fn downstream(upstream: &str, max_hops: u64, key: &str) -> Value {
    json!([
        ["x", "x", "topic"],
        ["b", "x", "q", key],
        ["upstream", "up", {"uri": format!("amqp:///{upstream}"), "max-hops": max_hops}],
        ["p", "federate", "^x$", 0, {"federation-upstream-set": "all"}],
    ])
}

fn chain(last_max_hops: u64) -> Value {
    export(&[
        ("a", json!([["x", "x", "topic"]])),
        ("b", downstream("a", 2, "for.b")),
        ("c", downstream("b", last_max_hops, "for.*")),
    ])
}

#[test]
fn a_message_travels_as_far_as_bindings_and_max_hops_let_it() {
    let ask = |hops, key| {
        explain(
            &chain(hops),
            &format!("--vhost a --exchange x --routing-key {key}"),
        )
        .json()
    };
    assert_eq!(
        onward(&ask(2, "for.b").exits(0)),
        ["federation b q", "federation c q"]
    );
    assert_eq!(onward(&ask(2, "for.c").exits(0)), ["federation c q"]);
    assert_eq!(
        endings(&ask(1, "for.b").exits(0)),
        ["rests", "not-federated"]
    );
    // With one hop, the binding of "c" is not copied as far as "a".
    assert_eq!(ask(1, "for.c").exits(1).value()["outcome"], "unroutable");
}

#[test]
fn a_link_that_does_not_carry_the_message_says_why() {
    let ask = |options| {
        explain(
            &chain(1),
            &format!("--vhost a --exchange x --queue q {options}"),
        )
        .run()
    };
    let too_far = ask("--routing-key for.b --queue-vhost c").exits(1);
    too_far.says(&["max-hops = 1", "[federation-path]"]);
    let not_bound = ask("--routing-key other --queue-vhost b").exits(1);
    not_bound.says(&[
        "no binding of that exchange matches",
        r#"with key "other" in vhost "b""#,
    ]);
    ask("--routing-key for.b --queue-vhost b").exits(0);
}

#[test]
fn a_ring_gives_each_vhost_one_copy() {
    let ring = export(&[
        ("a", downstream("b", 5, "#")),
        ("b", downstream("a", 5, "#")),
    ]);
    let ran = explain(&ring, "--vhost a --exchange x").json().exits(0);
    assert_eq!(ran.value()["queues"], json!(["q"]));
    assert_eq!(onward(&ran), ["federation b q"]);
}

#[test]
fn federation_does_not_flow_from_the_downstream_to_the_upstream() {
    let file = "journeys/federation-flows-one-way/definitions.json";
    let question = "--vhost depot --exchange stock --routing-key count.done --queue stock.counts";
    let mut definitions: Value = serde_json::from_str(&read(file)).unwrap();
    for vhost in ["", "--queue-vhost office"] {
        let ran = explain(&definitions, &format!("{question} {vhost}"))
            .json()
            .exits(1);
        assert_eq!(causes(&ran)[0], "federation-direction");
        ran.says(&["from-office", "federate"]);
    }

    definitions["parameters"][0]["vhost"] = json!("office");
    definitions["parameters"][0]["value"]["uri"] = json!("amqp:///depot");
    definitions["policies"][0]["vhost"] = json!("office");
    let ran = explain(&definitions, question).json().exits(0);
    assert_eq!(onward(&ran), ["federation office stock.counts"]);
}

#[test]
fn a_federated_queue_fetches_only_for_its_own_consumers() {
    let topology = export(&[
        ("/", json!([["q", "jobs"]])),
        (
            "b",
            json!([
                ["q", "jobs"],
                ["upstream", "up", {"uri": "amqp:///%2F"}],
                ["p", "federate", "^jobs$", 0, {"federation-upstream": "up"}],
            ]),
        ),
    ]);
    let in_b = "--queue jobs --queue-vhost b";
    to_queue(&topology, "jobs", in_b)
        .run()
        .exits(0)
        .says(&["only while its downstream queue has a consumer"]);

    let busy = with_consumers(&topology, "b", "jobs", 1);
    assert_eq!(
        onward(&to_queue(&busy, "jobs", "").json().exits(0)),
        ["federation b jobs"]
    );
    let idle = with_consumers(&topology, "b", "jobs", 0);
    assert!(onward(&to_queue(&idle, "jobs", "").json().exits(0)).is_empty());
    to_queue(&idle, "jobs", in_b)
        .run()
        .exits(3)
        .says(&["has no consumer"]);
}

#[test]
fn a_link_that_never_came_up_loses_the_message() {
    let down = with_state(&chain(1), "b", |vhost| {
        vhost["links"]["federation"] = json!([])
    });
    let ran = explain(&down, "--vhost a --exchange x --routing-key for.b")
        .json()
        .exits(1);
    assert_eq!(ran.value()["outcome"], "unroutable");
    assert_eq!(causes(&ran)[0], "link-down");
}

#[test]
fn an_upstream_knows_a_healthy_link_from_one_that_does_not_consume() {
    let file = data("snapshots/frameworks-healthy.json.gz");
    let question = "--vhost shop --exchange events --routing-key stock.low";
    let healthy = unrouted(&format!("explain {question}")).from([&file]).run();
    healthy.exits(0).says(&["leaves for cluster \"us-prod\""]);

    let packed = std::fs::File::open(file).unwrap();
    let mut snapshot: Value =
        serde_json::from_reader(flate2::read::GzDecoder::new(packed)).unwrap();
    let queues = &mut named(&mut snapshot["vhosts"], "shop")["queues"];
    named(queues, "federation: events -> us-prod")["consumers"] = json!(0);
    explain(&snapshot, question)
        .run()
        .exits(1)
        .says(&["BLOCKED", "[link-down]"]);
}
