//! A repair on either side of a federation link loses nothing, and leaves the upstream as it was.
//!
//! The vhost `/` is the upstream, and `down` has the federated exchanges.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unrouted_lab::{Damage, Fault, Node, Reach};

use super::publisher::{
    RepeatedMessage, SteadyPublisher, assert_has_every_round, assert_has_every_round_since_repair,
};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, check, dist, kill_topic_binding, on_versions,
    repair_all,
};
use crate::support::{items, set, text, unrouted, until};

/// The bindings of the upstream that lead to an exchange. The links have made them all.
async fn copied_bindings(node: &Node) -> BTreeSet<String> {
    let listing = admin::get(node, "bindings/%2F").await;
    let bindings = items(&listing).iter();
    set(bindings.filter(|binding| binding["destination_type"] == "exchange"))
}

async fn damage(node: &Node, fault: &str, vhost: &str, [exchange, queue, key]: [&str; 3]) {
    let damage = Damage {
        fault: Fault::named(fault).unwrap(),
        reach: Reach::AllNodes,
        vhost,
        exchange,
        queue,
        key,
    };
    node.damage(&[damage]).await.unwrap();
}

/// Kills the binding from the own exchange of the link of `cast` to that link's own queue.
async fn kill_own_binding(node: &Node) {
    let listing = admin::get(node, "bindings/%2F").await;
    let is_own = |binding: &&Value| text(&binding["source"]).starts_with("federation: cast");
    let binding = items(&listing).iter().find(is_own).unwrap();
    let ends = [text(&binding["source"]), text(&binding["destination"]), ""];
    damage(node, "source-row", "/", ends).await;
}

on_versions!(a_federated_exchange_is_repaired_under_traffic: on_3_13_7, on_4_2_5);
async fn a_federated_exchange_is_repaired_under_traffic(version: RabbitVersion) {
    let broker = TestBroker::shared_with_plugins(version).await;
    let node = broker.node();
    let mut down = TestClient::in_new_vhost(node, "down").await;
    for (exchange, kind) in [("events", "topic"), ("jobs", "direct"), ("cast", "fanout")] {
        down.exchange(exchange, kind).await;
    }
    down.bound_queue("events", "dead", "m.a.dead").await;
    down.bound_queue("events", "fragile", "m.b.fragile").await;
    down.bound_queue("events", "neighbour", "m.b.other").await;
    down.queue("run").await;
    down.bind_with("jobs", "run", "run", &json!({"n": 1})).await;
    down.bound_queue("cast", "cast", "").await;
    let upstream = json!({"value": {"uri": "amqp:///%2F"}});
    admin::put(node, "parameters/federation-upstream/down/up", upstream).await;
    let definition = json!({"federation-upstream": "up"});
    let policy = json!({"pattern": "^(events|jobs|cast)$", "apply-to": "exchanges", "definition": definition});
    admin::put(node, "policies/down/federate", policy).await;
    until("the links have copied the bindings", async || {
        copied_bindings(node).await.len() == 5
    })
    .await;
    until("the links are running", async || check(node).code == 0).await;
    let before = copied_bindings(node).await;

    kill_topic_binding(node, "down", "events", "dead", "m.a.dead").await;
    damage(
        node,
        "count-low",
        "down",
        ["events", "fragile", "m.b.fragile"],
    )
    .await;
    damage(node, "index-row", "down", ["jobs", "run", "run"]).await;
    let has_fanout_table = version.is_at_least(4, 2);
    if has_fanout_table {
        kill_own_binding(node).await;
    }
    let dead = check(node).exits(1).findings("dead-binding");
    assert_eq!(dead.len(), 2 + usize::from(has_fanout_table));

    let with_alternate =
        json!({"pattern": "^events$", "definition": {"alternate-exchange": "amq.fanout"}});
    admin::put(node, "policies/%2F/net", with_alternate).await;
    let plan = unrouted("repair --exchange events").args(dist(node)).run();
    plan.exits(1).says(&["alternate exchange of its upstream"]);
    admin::delete(node, "policies/%2F/net").await;

    let messages = [
        ("events", "m.a.dead"),
        ("events", "m.b.fragile"),
        ("events", "m.b.other"),
        ("jobs", "run"),
        ("cast", ""),
    ];
    let messages = messages.map(|(exchange, key)| RepeatedMessage::to(exchange, key));
    let publisher = SteadyPublisher::start(broker.nodes(), messages.into()).await;
    repair_all(node);
    let rounds = publisher.stop().await;

    until("the links have passed on every message", async || {
        let backlog = "lists:sum([N || [{messages, N}] <- rabbit_amqqueue:info_all(<<\"/\">>, \
                       [messages])]).";
        admin::eval(node, backlog).await.trim() == "0"
    })
    .await;
    assert_has_every_round(&mut down, "fragile", rounds).await;
    assert_has_every_round(&mut down, "neighbour", rounds).await;
    assert_has_every_round_since_repair(&mut down, "dead", rounds).await;
    assert_has_every_round_since_repair(&mut down, "run", rounds).await;
    assert_has_every_round_since_repair(&mut down, "cast", rounds).await;
    until("the upstream has the bindings that it had", async || {
        copied_bindings(node).await == before
    })
    .await;
    check(node).exits(0);
}
