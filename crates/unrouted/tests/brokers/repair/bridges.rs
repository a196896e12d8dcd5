//! A bridge that a killed repair has left behind does no harm, and the next repair removes it.
//!
//! A bridge is a temporary exchange that carries a binding's messages while a repair removes and
//! adds that binding. To kill a binding is to make it dead: still listed, but missing from the
//! routing table. In one round, the test's publisher sends each of its messages once. A ring is a
//! consistent hash exchange.

use std::fs;

use serde_json::json;
use unrouted_lab::Node;

use super::publisher::{
    RepeatedMessage, SteadyPublisher, assert_has_every_round, assert_has_every_round_since_repair,
};
use super::steps::{
    RepairStep, assert_is_repaired, damage, kill_repair_after, listed_objects, repair,
};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, api, dist, on_versions, repair_all,
};
use crate::support::{Background, Ran, Scratch, eventually, text, unrouted};

const KEY: &str = "a.b";

/// Declares a topic exchange, and a queue of the same name that is bound with [`KEY`].
async fn declare_with_queue(client: &mut TestClient, name: &str) {
    client.exchange(name, "topic").await;
    client.bound_queue(name, name, KEY).await;
}

/// Kills the binding that [`declare_with_queue`] made.
async fn kill_binding(node: &Node, name: &str) {
    damage(node, "trie-binding", name, name, KEY).await;
}

/// Builds a bridge for the binding that [`declare_with_queue`] made, as the first release does.
async fn build_old_bridge(node: &Node, client: &mut TestClient, source: &str, number: usize) {
    let bridge = format!("unrouted.bridge.{source}.{number}");
    let settings = json!({
        "type": "topic",
        "durable": true,
        "internal": true,
        "arguments": {
            "alternate-exchange": bridge,
            "x-internal-purpose": "unrouted-repair",
            "x-unrouted-source": source,
            "x-unrouted-stale": [],
        },
    });
    admin::put(node, &format!("exchanges/%2F/{bridge}"), settings).await;
    client.bind(&bridge, source, KEY).await;
    client.bind_exchange(source, &bridge, "#.a.b").await;
}

/// A repair through rabbitmqctl that waits after one of its steps.
struct PausedRepair {
    repair: Background,
    scratch: Scratch,
}

impl PausedRepair {
    fn after(step: RepairStep, node: &Node) -> Self {
        let scratch = Scratch::new();
        let runs = scratch.write("runs", "");
        let pause = scratch.write("pause", "");
        let rabbitmqctl = node.ctl_path();
        // A repair runs rabbitmqctl once for each step. The script counts the runs, and from the
        // chosen one on it waits for as long as the file `pause` exists.
        let last_run = step as usize;
        let script = format!(
            "sh {rabbitmqctl:?} \"$@\"
             echo >>{runs}
             while [ -e {pause} ] && [ $(wc -l <{runs}) -ge {last_run} ]; do sleep 0.1; done"
        );
        let pausing_ctl = format!("sh {}", scratch.write("pausing-ctl", script));
        let command = repair(vec!["--ctl".into(), pausing_ctl]).args(["--timeout", "5m"]);
        let repair = Background::start(command);
        eventually("the repair has paused", || {
            fs::read_to_string(&runs).unwrap().lines().count() == last_run
        });
        Self { repair, scratch }
    }

    fn finish(self) -> Ran {
        fs::remove_file(self.scratch.path("pause")).unwrap();
        self.repair.finish()
    }
}

on_versions!(a_cc_key_does_not_reach_the_alternate_exchange: on_3_10_8, on_3_13_7, on_4_2_5);
async fn a_cc_key_does_not_reach_the_alternate_exchange(version: RabbitVersion) {
    // This key enters the bridge, which is bound with `#.a.b`, but matches no real binding.
    const ONLY_BRIDGE: &str = "y.a.b";
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let alternate = json!({"alternate-exchange": "amq.fanout"});
    client.exchange_with("netted", "topic", &alternate).await;
    client.bound_queue("netted", "netted", KEY).await;
    client.bound_queue("netted", "healthy", "healthy").await;
    client.bound_queue("amq.fanout", "strays", "").await;
    kill_binding(node, "netted").await;
    kill_repair_after(RepairStep::BuildBridge, node, "netted");

    // The alternate exchange may get a message only if neither of its two keys has a real binding.
    let mut reaches_alternate = async |key, cc_key| {
        let headers = json!({"CC": [cc_key]});
        client.reaches_with("netted", key, &headers, "strays").await
    };
    assert!(!reaches_alternate("healthy", ONLY_BRIDGE).await);
    assert!(!reaches_alternate(ONLY_BRIDGE, "healthy").await);
    assert!(!reaches_alternate(KEY, ONLY_BRIDGE).await);
    assert!(reaches_alternate("unbound", ONLY_BRIDGE).await);
    assert_eq!(client.depth("healthy").await, 2);
    assert_eq!(client.depth("netted").await, 1);

    repair_all(node);
    assert_is_repaired(node);
}

on_versions!(a_bridge_of_a_deleted_exchange_is_discarded: on_3_10_8, on_3_13_7, on_4_2_5);
async fn a_bridge_of_a_deleted_exchange_is_discarded(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let names = ["gone", "fanned", "same", "ring"];
    for name in names {
        declare_with_queue(&mut client, name).await;
        build_old_bridge(node, &mut client, name, 0).await;
        admin::delete(node, &format!("exchanges/%2F/{name}")).await;
    }
    // Three of the names now belong to new exchanges, which must not get the old bindings.
    client.exchange("fanned", "fanout").await;
    client.exchange("same", "topic").await;
    client.exchange("ring", "x-consistent-hash").await;
    let mut without_bridges = listed_objects(node).await;
    without_bridges.retain(|object| !object.contains("unrouted.bridge."));

    for access in [dist(node), api(node)] {
        let ran = unrouted("check").args(access).json();
        let findings = ran.findings("unfinished-repair");
        assert_eq!(findings.len(), names.len());
        for finding in findings {
            let advice = text(&finding["advice"]);
            assert!(advice.contains("carries no messages"), "{advice}");
        }
    }

    let only_gone = repair(dist(node)).args(["--exchange", "gone"]).run();
    only_gone.exits(0).says(&["has been deleted"]);
    let report = repair(dist(node)).json().exits(0).value();
    assert_eq!(report["jobs"][0]["discarded"][0]["destination"], "fanned");
    assert_eq!(listed_objects(node).await, without_bridges);
    assert!(!client.reaches("fanned", KEY, "fanned").await);
    assert_is_repaired(node);
}

on_versions!(a_hash_ring_gets_its_queue_back_but_a_new_ring_does_not:
    on_3_10_8, on_3_13_7, on_4_2_5);
async fn a_hash_ring_gets_its_queue_back_but_a_new_ring_does_not(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    for ring in ["kept-ring", "new-ring"] {
        client.exchange(ring, "x-consistent-hash").await;
        // A ring's binding key is the weight of the queue.
        client.bound_queue(ring, "stays", "1").await;
        client.bound_queue(ring, "falls", "1").await;
        // Removing a second binding takes the queue out of the ring, while the first stays listed.
        client.bind(ring, "falls", "10").await;
        client.unbind(ring, "falls", "10").await;
        kill_repair_after(RepairStep::BuildBridge, node, ring);
    }
    // Leave `kept-ring` as a repair does that is killed between its unbind and its bind.
    client.unbind("kept-ring", "falls", "1").await;
    admin::delete(node, "exchanges/%2F/new-ring").await;
    client.exchange("new-ring", "x-consistent-hash").await;
    client.bind("new-ring", "stays", "1").await;

    repair_all(node);
    // How many of 40 different keys the ring sends to the queue `falls`.
    let mut share_of_40_keys = async |ring| {
        for key in 0..40 {
            client.publish(ring, &key.to_string()).await;
        }
        client.purge("falls").await
    };
    assert_eq!(share_of_40_keys("new-ring").await, 0);
    assert!(share_of_40_keys("kept-ring").await > 0);
    assert_is_repaired(node);
}

on_versions!(an_exchange_that_is_replaced_after_the_read_gets_no_old_binding:
    on_3_10_8, on_3_13_7, on_4_2_5);
async fn an_exchange_that_is_replaced_after_the_read_gets_no_old_binding(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    declare_with_queue(&mut client, "swapped").await;
    kill_binding(node, "swapped").await;

    let paused = PausedRepair::after(RepairStep::ReadAgain, node);
    admin::delete(node, "exchanges/%2F/swapped").await;
    client.exchange("swapped", "fanout").await;
    let expected = listed_objects(node).await;
    let ran = paused.finish();

    assert_eq!(listed_objects(node).await, expected, "{ran:?}");
    assert!(!client.reaches("swapped", KEY, "swapped").await);
    assert_is_repaired(node);
}

on_versions!(bridges_of_the_first_release_are_finished: on_3_10_8, on_3_13_7, on_4_2_5);
async fn bridges_of_the_first_release_are_finished(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    declare_with_queue(&mut client, "unbound").await;
    declare_with_queue(&mut client, "crowded").await;
    let before = listed_objects(node).await;
    // One repair was killed between its unbind and its bind, and three left a bridge each.
    build_old_bridge(node, &mut client, "unbound", 0).await;
    client.unbind("unbound", "unbound", KEY).await;
    for number in 0..3 {
        build_old_bridge(node, &mut client, "crowded", number).await;
    }

    let messages = vec![
        RepeatedMessage::to("unbound", KEY),
        RepeatedMessage::to("crowded", KEY),
    ];
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    repair_all(node);
    let rounds = publisher.stop().await;

    assert_has_every_round(&mut client, "unbound", rounds).await;
    assert_has_every_round(&mut client, "crowded", rounds).await;
    assert_eq!(listed_objects(node).await, before);
}

on_versions!(a_repair_finishes_a_bridge_that_another_built_during_its_read:
    on_3_10_8, on_3_13_7, on_4_2_5);
async fn a_repair_finishes_a_bridge_that_another_built_during_its_read(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    declare_with_queue(&mut client, "raced").await;
    kill_binding(node, "raced").await;
    let before = listed_objects(node).await;

    let paused = PausedRepair::after(RepairStep::Read, node);
    let messages = vec![RepeatedMessage::to("raced", KEY)];
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    kill_repair_after(RepairStep::Rebind, node, "raced");
    let ran = paused.finish();
    let rounds = publisher.stop().await;

    ran.exits(0);
    assert_eq!(listed_objects(node).await, before);
    assert_has_every_round_since_repair(&mut client, "raced", rounds).await;
}
