//! A repair with only the management API and AMQP: what it refuses, what it says it has verified,
//! and what a killed one leaves. `every_fault` has the cures.

use amqprs::FieldValue;
use amqprs::channel::QueueDeclareArguments;
use nix::sys::signal::Signal;
use serde_json::json;
use unrouted_lab::{Damage, Fault, Reach};

use super::publisher::{RepeatedMessage, SteadyPublisher, assert_has_every_round};
use super::steps::{assert_is_repaired, damage, listed_objects, repair};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, api, dist, every_api, field_table,
    kill_topic_binding, on_versions, repair_all,
};
use crate::support::{Background, items, set, text, texts, unrouted, until};

on_versions!(what_cannot_be_made_again_exactly_is_refused: on_3_13_7, on_4_2_5);
async fn what_cannot_be_made_again_exactly_is_refused(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    for exchange in ["typed", "owned", "plain"] {
        client.exchange(exchange, "topic").await;
        client.bound_queue(exchange, "dead", "a.dead").await;
        damage(node, "trie-binding", exchange, "dead", "a.dead").await;
    }
    client.queue("neighbour").await;
    let narrow = field_table([("n", FieldValue::I(3))]);
    client.bind_typed("typed", "neighbour", "a.b", narrow).await;
    client
        .declare_queue(QueueDeclareArguments::new("mine").exclusive(true))
        .await;
    client.bind("owned", "mine", "a.b").await;
    // This one is on another branch, so the repair leaves it alone.
    client.bind("plain", "mine", "b.b").await;
    let before = listed_objects(node).await;

    let plan = unrouted("repair").args(api(node)).run();
    plan.exits(1)
        .says(&["PLAN:", "exclusive", "rabbit-0@localhost"]);
    assert!(!client.reaches("plain", "a.dead", "dead").await);
    let report = repair(api(node)).json().exits(1).value();
    let refused = items(&report["refused"]).iter();
    assert_eq!(
        set(refused.map(|it| text(&it["exchange"]))),
        set(["typed", "owned"])
    );
    assert!(client.reaches("plain", "a.dead", "dead").await);
    assert_eq!(listed_objects(node).await, before);
    assert!(!admin::is_tracing(node, "/").await);
    repair_all(node);
}

on_versions!(a_low_count_beside_a_dead_binding_is_cured_too: on_3_13_7, on_4_2_5);
async fn a_low_count_beside_a_dead_binding_is_cured_too(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let netted = json!({"alternate-exchange": "amq.fanout"});
    client.exchange_with("x", "topic", &netted).await;
    client.bound_queue("amq.fanout", "strays", "").await;
    for key in ["a.b.c", "a.b.d", "a.e", "z.a.b"] {
        client.bound_queue("x", key, key).await;
    }
    damage(node, "count-low", "x", "a.b.c", "a.b.c").await;
    damage(node, "trie-binding", "x", "a.b.c", "a.b.c").await;

    // The second key passes the bridge, and the third must reach the alternate exchange.
    let keys = ["a.b.d", "z.a.b", "a.unbound"];
    let messages = keys.map(|key| RepeatedMessage::to("x", key)).into();
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    let ran = repair(api(node)).run();
    let rounds = publisher.stop().await;
    ran.exits(0);
    for queue in ["a.b.d", "z.a.b", "strays"] {
        assert_has_every_round(&mut client, queue, rounds).await;
    }
    assert_is_repaired(node);
}

on_versions!(the_link_to_the_bridge_kills_no_fragile_binding: on_3_13_7);
async fn the_link_to_the_bridge_kills_no_fragile_binding(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("dead").await;
    let mut messages = Vec::new();
    let mut queues = Vec::new();
    for (exchange, fragile, others) in [
        ("hash", &["#.z"][..], &[][..]),
        ("star", &["*.z"], &[]),
        ("both", &["#.z", "*.z"], &["#", "#.#.z", "*.*"]),
    ] {
        client.exchange(exchange, "topic").await;
        client.bind(exchange, "dead", "a.b.c").await;
        for key in fragile.iter().chain(others) {
            queues.push(format!("{exchange} {key}"));
            client
                .bound_queue(exchange, &queues[queues.len() - 1], key)
                .await;
        }
        for key in fragile {
            damage(
                node,
                "count-missing",
                exchange,
                &format!("{exchange} {key}"),
                key,
            )
            .await;
        }
        damage(node, "trie-binding", exchange, "dead", "a.b.c").await;
        messages.push(RepeatedMessage::to(exchange, "y.z"));
    }

    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    let ran = repair(api(node)).args(["--queue", "dead"]).run();
    let rounds = publisher.stop().await;
    ran.exits(0);
    for queue in &queues {
        assert_has_every_round(&mut client, queue, rounds).await;
    }
    let check = unrouted("check").args(dist(node)).json();
    assert!(check.findings("dead-binding").is_empty());
    repair_all(node);
}

on_versions!(a_killed_or_frozen_repair_loses_nothing_and_the_next_one_finishes: on_3_13_7);
async fn a_killed_or_frozen_repair_loses_nothing_and_the_next_one_finishes(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("x", "topic").await;
    client.bound_queue("x", "dead", "a.dead").await;
    // The longest key is unbound first and bound last.
    client
        .bound_queue("x", "healthy", "a.the-longest-key")
        .await;
    for number in 0..60 {
        client.bind("x", "dead", &format!("a.{number}")).await;
    }
    // With these, the link moves from one branch to the other.
    for key in ["#.z", "*.z"] {
        client.bind("x", "dead", key).await;
    }
    let before = listed_objects(node).await;
    damage(node, "trie-binding", "x", "dead", "a.dead").await;

    let messages = vec![RepeatedMessage::to("x", "a.the-longest-key")];
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    let mut killed = Background::start(repair(api(node)));
    let own_binding = "bindings/%2F/e/x/q/healthy";
    while !items(&admin::get(node, own_binding).await).is_empty() {
        assert!(
            killed.is_running(),
            "the repair ended before it was seen to unbind"
        );
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    killed.signal(Signal::SIGKILL);
    killed.dies_of(Signal::SIGKILL);
    // A freeze does not stop the calls of a step, but the probe after them.
    let journal = TestJournal::new();
    let frozen = Background::start(repair(api(node)).env("UNROUTED_JOURNAL", journal.path()));
    until("the repair has begun", async || {
        let entries = journal.command("journal --action repair").json().value();
        !items(&entries["entries"]).is_empty()
    })
    .await;
    journal
        .command("freeze --reason test")
        .args(api(node))
        .run()
        .exits(0);
    let stopped = frozen.finish().exits(2);
    stopped
        .says(&["froze", "Do not delete"])
        .never_says("Nothing was changed");

    let ran = repair(api(node)).run();
    let rounds = publisher.stop().await;

    ran.exits(0).says(&["finishes an earlier repair"]);
    assert_has_every_round(&mut client, "healthy", rounds).await;
    assert!(client.reaches("x", "a.dead", "dead").await);
    assert_eq!(listed_objects(node).await, before);
    assert_is_repaired(node);
}

on_versions!(a_probe_covers_every_vhost_and_each_node_that_is_given: on_4_2_5);
async fn a_probe_covers_every_vhost_and_each_node_that_is_given(version: RabbitVersion) {
    let broker = TestBroker::shared_cluster(version, 3).await;
    let nodes = broker.nodes();
    admin::add_vhost(&nodes[0], "empty").await;
    for vhost in ["one", "two"] {
        let mut client = TestClient::in_new_vhost(&nodes[0], vhost).await;
        client.bound_queue("amq.topic", "q", "a.b").await;
    }
    let probe = |nodes| unrouted("probe --all-vhosts").args(every_api(nodes)).json();
    assert_eq!(
        items(&probe(nodes).exits(0).value()["probed_nodes"]).len(),
        3
    );

    for node in &nodes[..2] {
        kill_topic_binding(node, "one", "amq.topic", "q", "a.b").await;
    }
    let on_last_node = Damage {
        fault: Fault::named("trie-binding").unwrap(),
        reach: Reach::OneNode,
        vhost: "two",
        exchange: "amq.topic",
        queue: "q",
        key: "a.b",
    };
    nodes[2].damage(&[on_last_node]).await.unwrap();
    let findings = probe(nodes).exits(1).findings("dead-binding");
    let places = findings
        .iter()
        .map(|it| (text(&it["vhost"]), texts(&it["nodes"])));
    let name = |number: usize| nodes[number].name.as_str();
    let expected = [("one", vec![name(0), name(1)]), ("two", vec![name(2)])];
    assert_eq!(Vec::from_iter(places), expected);

    let partly = repair(every_api(&nodes[..2])).run();
    partly.exits(3).says(&["rabbit-2@localhost was not probed"]);
    repair(every_api(nodes)).run().exits(0).says(&["REPAIRED:"]);
    assert_is_repaired(&nodes[0]);
}
