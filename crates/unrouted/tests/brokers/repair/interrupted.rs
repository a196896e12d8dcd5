//! A repair that is killed loses nothing, and the next repair finishes its work.
//!
//! A bridge is a temporary exchange that carries a binding's messages while a repair removes and
//! adds that binding. A dead binding is listed, but is missing from a node's routing table. A stale
//! route is the opposite: it routes, but is not listed. In one round, the test's publisher sends
//! each of its messages once.

use unrouted_lab::Node;

use super::publisher::{
    RepeatedMessage, SteadyPublisher, assert_has_every_round, assert_has_every_round_since_repair,
};
use super::steps::{
    RepairStep, assert_is_repaired, damage, kill_after, kill_repair_after, listed_objects, repair,
};
use crate::harness::{RabbitVersion, TestBroker, TestClient, TestJournal, api, check, dist};
use crate::support::unrouted;

#[tokio::test(flavor = "multi_thread")]
async fn a_bridge_that_was_left_is_not_used_for_later_damage() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    for name in ["old", "one", "two"] {
        client.bound_queue("amq.topic", name, name).await;
    }
    // If a repair has only a stale route to remove, its bridge is a fanout exchange. Dead bindings
    // that were added to that bridge would get each other's messages.
    damage(node, "stale-trie", "amq.topic", "old", "old").await;
    kill_repair_after(RepairStep::BuildBridge, node, "amq.topic");
    for name in ["one", "two"] {
        damage(node, "trie-binding", "amq.topic", name, name).await;
    }
    binding_again_is_not_said_to_fix_a_dead_binding(node);

    let messages = vec![RepeatedMessage::to("amq.topic", "one")];
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    let ran = repair(dist(node)).json();
    let rounds = publisher.stop().await;

    assert_eq!(ran.exits(0).value()["jobs"][0]["resumed"], true);
    assert_eq!(client.depth("two").await, 0);
    assert_has_every_round_since_repair(&mut client, "one", rounds).await;
    assert_is_repaired(node);
}

fn binding_again_is_not_said_to_fix_a_dead_binding(node: &Node) {
    let bind = || unrouted("bind --source amq.topic --destination one --routing-key one");
    // The API cannot see that the binding is dead. Node access can, so there the bind fails.
    let through_api = bind().args(api(node)).run().exits(0);
    through_api.says(&["listed already, so nothing changed"]);
    let through_dist = bind().args(dist(node)).run().exits(1);
    through_dist.says(&["unrouted repair"]);
}

/// An exchange with a dead binding, a healthy binding with the same key, and a stale route.
struct DamagedExchange {
    name: String,
    dead_queue: String,
    healthy_queue: String,
    stale_queue: String,
}

impl DamagedExchange {
    const KEY: &str = "a.b";
    const STALE_KEY: &str = "old";

    async fn declare(node: &Node, client: &mut TestClient, number: usize) -> Self {
        let name = format!("x{number}");
        let dead_queue = format!("dead{number}");
        let healthy_queue = format!("healthy{number}");
        let stale_queue = format!("stale{number}");
        client.exchange(&name, "topic").await;
        client.bind_exchange("front", &name, "").await;
        client.bound_queue(&name, &dead_queue, Self::KEY).await;
        client.bound_queue(&name, &healthy_queue, Self::KEY).await;
        client
            .bound_queue(&name, &stale_queue, Self::STALE_KEY)
            .await;
        damage(node, "pruned", &name, &dead_queue, Self::KEY).await;
        damage(node, "stale-trie", &name, &stale_queue, Self::STALE_KEY).await;
        Self {
            name,
            dead_queue,
            healthy_queue,
            stale_queue,
        }
    }

    async fn stale_key_routes(&self, client: &mut TestClient) -> bool {
        client
            .reaches(&self.name, Self::STALE_KEY, &self.stale_queue)
            .await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn after_kill_9_at_any_step_nothing_is_lost_and_the_next_repair_finishes() {
    let steps = [
        RepairStep::BuildBridge,
        RepairStep::CheckBridge,
        RepairStep::Rebind,
        RepairStep::CheckBindings,
        RepairStep::RemoveBridge,
        // The test then unbinds this exchange's queues, as if the repair had died while rebinding.
        RepairStep::CheckBridge,
    ];
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("front", "fanout").await;
    let mut exchanges = Vec::new();
    for number in 0..steps.len() {
        exchanges.push(DamagedExchange::declare(node, &mut client, number).await);
    }
    let before = listed_objects(node).await;
    let journal = TestJournal::new();
    let journalled_repair = || journal.command("repair --apply --reason test");

    let messages = vec![RepeatedMessage::to("front", DamagedExchange::KEY)];
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    for (step, exchange) in steps.into_iter().zip(&exchanges) {
        let repair = journalled_repair().args(["--exchange", &exchange.name]);
        kill_after(step, node, repair);
    }
    let last = exchanges.last().unwrap();
    for queue in [&last.dead_queue, &last.healthy_queue] {
        client.unbind(&last.name, queue, DamagedExchange::KEY).await;
    }
    // Meanwhile, a client turns the stale route into a real binding, which the repair must keep.
    let stale_key = DamagedExchange::STALE_KEY;
    client.bind(&last.name, &last.stale_queue, stale_key).await;
    // Only the repair that was killed after it had removed its bridge has left none.
    let bridge_count = steps.len() - 1;
    assert_eq!(
        check(node).findings("unfinished-repair").len(),
        bridge_count
    );
    let ran = journalled_repair().args(dist(node)).run();
    let rounds = publisher.stop().await;

    ran.exits(0).says(&["is now a listed binding"]);
    assert!(last.stale_key_routes(&mut client).await);
    client
        .unbind(&last.name, &last.stale_queue, stale_key)
        .await;
    for exchange in &exchanges {
        assert_has_every_round(&mut client, &exchange.healthy_queue, rounds).await;
        assert_has_every_round_since_repair(&mut client, &exchange.dead_queue, rounds).await;
        assert!(!exchange.stale_key_routes(&mut client).await);
    }
    assert_eq!(listed_objects(node).await, before);
    assert_is_repaired(node);

    let interrupted = journal.entries("--outcome interrupted");
    // A repair is marked as interrupted when a later one finds its bridge, and five left one.
    assert_eq!(interrupted.len(), 5);
    assert_eq!(
        interrupted[0]["details"]["rebind"][0]["destination"],
        "dead0"
    );
}
