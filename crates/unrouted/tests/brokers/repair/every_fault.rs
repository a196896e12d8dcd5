//! A repair fixes every known fault under traffic, on one node and in a cluster.
//!
//! The fixture is the standard topology in `harness/fixture.rs`, and names such as `STARTED` are
//! its bindings. A case is one fault on one such binding, on an exchange of its own. In one round,
//! the test's publisher sends each of its messages once.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use unrouted_lab::{Damage, Fault, Node, Reach, restart_incident};

use super::publisher::{
    RepeatedMessage, SteadyPublisher, assert_has_every_round, assert_has_every_round_since_repair,
};
use super::steps::{assert_is_repaired, damage, listed_objects, repair};
use crate::harness::fixture::{
    self, BINDINGS, DIRECT, EMPTY_KEY, EVENTS, FaultCase, FixtureBinding, ODD_NAMES, STARTED,
    binding, case,
};
use crate::harness::{
    Flags, RabbitVersion, TestBroker, TestClient, admin, amqp, api, ctl, dist, every_api,
    on_versions,
};
use crate::support::{items, unrouted};

const SAME_KEY: FixtureBinding = binding(EVENTS, "same", "m.event.prov.started");
const LONGER_KEY: FixtureBinding = binding(EVENTS, "below", "m.event.prov.started.more");
const HASH_FIRST: FixtureBinding = binding(EVENTS, "hash", "#.prov.late").matching("prov.late");
const STAR_FIRST: FixtureBinding = binding(EVENTS, "star", "*.star").matching("a.star");

/// More topic bindings, which share parts of the routing table with the fixture's.
const NEIGHBOURS: [FixtureBinding; 4] = [SAME_KEY, LONGER_KEY, HASH_FIRST, STAR_FIRST];

/// A fault on an exchange of its own, which has the fixture's bindings of the same exchange type.
struct RepairCase {
    fault_case: FaultCase,
    neighbours: &'static [FixtureBinding],
}

fn without_neighbours(fault_case: FaultCase) -> RepairCase {
    let neighbours = &[];
    RepairCase {
        fault_case,
        neighbours,
    }
}

fn with_neighbours(fault_case: FaultCase) -> RepairCase {
    let neighbours = &NEIGHBOURS;
    RepairCase {
        fault_case,
        neighbours,
    }
}

/// A binding as it was declared for a case.
struct CaseBinding {
    exchange: String,
    queue: String,
    key: &'static str,
    /// `None` for the case's undamaged bindings.
    fault: Option<Fault>,
}

impl CaseBinding {
    /// Whether the fault leaves a stale route: one that routes but is not listed. The repair must
    /// remove those.
    fn is_stale(&self) -> bool {
        self.fault
            .is_some_and(|fault| matches!(fault.name, "stale-trie" | "stale-index"))
    }

    fn is_listed_as(&self, object: &str) -> bool {
        let object: Value = serde_json::from_str(object).unwrap();
        object["source"] == self.exchange && object["destination"] == self.queue
    }
}

/// Declares an exchange for each case, all bound to the fanout exchange `front`.
async fn declare_cases(client: &mut TestClient, cases: &[RepairCase]) -> Vec<CaseBinding> {
    client.exchange("front", "fanout").await;
    let mut declared = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        let target = case.fault_case.binding;
        let exchange = format!("x{number}");
        client.exchange(&exchange, target.exchange.kind).await;
        client.bind_exchange("front", &exchange, "").await;

        for &binding in BINDINGS.iter().chain(case.neighbours) {
            // `EMPTY_KEY` and `ODD_NAMES` are declared only in a case that damages them.
            let is_special = binding == EMPTY_KEY || binding == ODD_NAMES;
            if binding.exchange != target.exchange || (is_special && binding != target) {
                continue;
            }
            let queue = format!("{number}-{}", binding.queue);
            client.queue(&queue).await;
            client
                .bind_with(&exchange, &queue, binding.key, &binding.arguments())
                .await;
            let fault = if binding == target {
                Some(Fault::named(case.fault_case.fault).unwrap())
            } else {
                None
            };
            declared.push(CaseBinding {
                exchange: exchange.clone(),
                queue,
                key: binding.key,
                fault,
            });
        }
    }
    declared
}

async fn apply_faults(node: &Node, reach: Reach, bindings: &[CaseBinding]) {
    let mut damages = Vec::new();
    for binding in bindings {
        if let Some(fault) = binding.fault {
            damages.push(Damage {
                fault,
                reach,
                vhost: "/",
                exchange: &binding.exchange,
                queue: &binding.queue,
                key: binding.key,
            });
        }
    }
    node.damage(&damages).await.unwrap();
}

/// One message that matches every binding of every case, because it has all their keys in `CC`.
fn message_for_every_binding() -> RepeatedMessage {
    let all_bindings = BINDINGS.iter().chain(&NEIGHBOURS);
    let mut headers = fixture::matching_headers();
    headers["CC"] = all_bindings.map(|binding| binding.example_key).collect();
    RepeatedMessage {
        exchange: "front",
        key: "",
        headers,
    }
}

/// The queues that [`message_for_every_binding`] reaches through this node. Each may get only one
/// copy.
async fn queues_reached(node: &Node, bindings: &[CaseBinding]) -> BTreeSet<String> {
    let mut client = TestClient::connect(node, "/").await;
    for binding in bindings {
        client.purge(&binding.queue).await;
    }
    message_for_every_binding().publish(&mut client, 0).await;
    let mut reached = BTreeSet::new();
    for CaseBinding { queue, .. } in bindings {
        let copies = client.purge(queue).await;
        assert!(copies <= 1, "{queue} got {copies} copies");
        if copies == 1 {
            reached.insert(queue.clone());
        }
    }
    reached
}

/// Damages all the cases, repairs them under traffic, and checks every queue.
///
/// In a cluster, only the second node is damaged.
async fn assert_repairs_without_loss(nodes: &[Node], cases: &[RepairCase], source: Flags) {
    let first = &nodes[0];
    let (damaged, reach) = match nodes.get(1) {
        Some(second) => (second, Reach::OneNode),
        None => (first, Reach::AllNodes),
    };
    let mut client = TestClient::connect(damaged, "/").await;
    let bindings = declare_cases(&mut client, cases).await;
    // The repair must remove the stale routes, and make every other binding route.
    let (stale, wanted): (Vec<_>, Vec<_>) = bindings.iter().partition(|b| b.is_stale());
    let mut expected_objects = listed_objects(first).await;
    expected_objects.retain(|object| !stale.iter().any(|binding| binding.is_listed_as(object)));

    apply_faults(damaged, reach, &bindings).await;
    let reached_before = queues_reached(damaged, &bindings).await;
    a_plan_changes_nothing(first).await;

    let messages = vec![message_for_every_binding()];
    let publisher = SteadyPublisher::start(std::slice::from_ref(damaged), messages).await;
    let ran = repair(source).run();
    let rounds = publisher.stop().await;
    ran.exits(0).says(&["REPAIRED:"]);

    for CaseBinding { queue, .. } in &wanted {
        if reached_before.contains(queue) {
            assert_has_every_round(&mut client, queue, rounds).await;
        } else {
            assert_has_every_round_since_repair(&mut client, queue, rounds).await;
        }
    }
    let wanted_queues = wanted.iter().map(|binding| binding.queue.clone()).collect();
    for node in nodes {
        let reached = queues_reached(node, &bindings).await;
        assert_eq!(reached, wanted_queues, "through {}", node.name);
        assert_eq!(listed_objects(node).await, expected_objects);
    }
    assert_is_repaired(first);
}

async fn a_plan_changes_nothing(node: &Node) {
    let before = listed_objects(node).await;
    let plan = unrouted("repair").args(dist(node)).run();
    plan.exits(1).says(&["PLAN:"]);
    assert_eq!(listed_objects(node).await, before);
}

on_versions!(every_fault_is_repaired_without_loss:
    on_3_8_19, on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn every_fault_is_repaired_without_loss(version: RabbitVersion) {
    // A repair leaves harmless damage as it is, so this broker cannot be shared.
    let broker = TestBroker::private(version).await;
    let mut cases: Vec<_> = fixture::all_cases(version)
        .into_iter()
        .map(without_neighbours)
        .collect();
    cases.extend([
        with_neighbours(case("middle-edge", STARTED)),
        with_neighbours(case("last-edge", HASH_FIRST)),
        with_neighbours(case("first-edge", STAR_FIRST)),
    ]);
    if !version.uses_khepri() {
        cases.extend([
            with_neighbours(case("pruned", STARTED)),
            with_neighbours(case("pruned", HASH_FIRST)),
            with_neighbours(case("count-low", LONGER_KEY)),
        ]);
    }
    assert_repairs_without_loss(broker.nodes(), &cases, dist(broker.node())).await;
}

/// The faults that a probe can find.
fn dead_binding_cases(version: RabbitVersion) -> Vec<RepairCase> {
    let mut cases = vec![
        with_neighbours(case("trie-binding", STARTED)),
        with_neighbours(case("trie-binding", ODD_NAMES)),
        with_neighbours(case("last-edge", STARTED)),
        with_neighbours(case("middle-edge", STARTED)),
        without_neighbours(case("first-edge", STARTED)),
        with_neighbours(case("last-edge", HASH_FIRST)),
        with_neighbours(case("first-edge", STAR_FIRST)),
        without_neighbours(case("trie-binding", EMPTY_KEY)),
        without_neighbours(case("index-row", DIRECT)),
    ];
    if !version.uses_khepri() {
        cases.extend([
            without_neighbours(case("pruned", STARTED)),
            with_neighbours(case("pruned", STARTED)),
            with_neighbours(case("pruned", HASH_FIRST)),
        ]);
    }
    cases
}

on_versions!(the_api_and_amqp_are_enough_for_every_dead_binding: on_3_13_7, on_4_2_5);
async fn the_api_and_amqp_are_enough_for_every_dead_binding(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let hosted = [api(node), amqp(node)].concat();
    assert_repairs_without_loss(broker.nodes(), &dead_binding_cases(version), hosted).await;
}

on_versions!(the_api_and_amqp_are_enough_for_a_fault_on_one_node: on_3_13_7, on_4_2_5);
async fn the_api_and_amqp_are_enough_for_a_fault_on_one_node(version: RabbitVersion) {
    let broker = TestBroker::shared_cluster(version, 3).await;
    let nodes = broker.nodes();
    let cases = [
        with_neighbours(case("trie-binding", STARTED)),
        with_neighbours(case("middle-edge", STARTED)),
        without_neighbours(case("first-edge", STARTED)),
        without_neighbours(case("index-row", DIRECT)),
    ];
    assert_repairs_without_loss(nodes, &cases, every_api(nodes)).await;
}

on_versions!(rabbitmqctl_is_enough_for_a_repair: on_3_10_8);
async fn rabbitmqctl_is_enough_for_a_repair(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    // Each step of each case starts rabbitmqctl again, so two cases stand for all.
    let cases = [
        with_neighbours(case("pruned", STARTED)),
        without_neighbours(case("stale-trie", STARTED)),
    ];
    assert_repairs_without_loss(broker.nodes(), &cases, ctl(broker.node())).await;
}

on_versions!(a_fault_on_one_node_is_repaired_without_loss: on_3_13_7, on_4_2_5);
async fn a_fault_on_one_node_is_repaired_without_loss(version: RabbitVersion) {
    let broker = TestBroker::shared_cluster(version, 3).await;
    let not_listed = if version.uses_khepri() {
        "listing-row"
    } else {
        "durable-only"
    };
    let cases = [
        with_neighbours(case("trie-binding", STARTED)),
        with_neighbours(case("middle-edge", STARTED)),
        without_neighbours(case("first-edge", STARTED)),
        without_neighbours(case("count-low", STARTED)),
        without_neighbours(case("index-row", DIRECT)),
        without_neighbours(case(not_listed, STARTED)),
    ];
    assert_repairs_without_loss(broker.nodes(), &cases, dist(broker.node())).await;
}

on_versions!(the_damage_of_a_real_restart_is_repaired_without_loss: on_3_13_7);
async fn the_damage_of_a_real_restart_is_repaired_without_loss(version: RabbitVersion) {
    let broker = TestBroker::private_cluster(version, 3).await;
    let nodes = broker.nodes();
    let first = broker.node();
    let incident = restart_incident(nodes, "/").await.unwrap();
    let before = listed_objects(first).await;
    let keys: Vec<&String> = incident.listed.iter().map(|(_queue, key)| key).collect();
    let to_every_queue = RepeatedMessage {
        exchange: incident.exchange,
        key: "",
        headers: json!({"CC": keys}),
    };

    let publisher = SteadyPublisher::start(nodes, vec![to_every_queue]).await;
    let ran = repair(dist(first)).json();
    let rounds = publisher.stop().await;
    let report = ran.exits(0).value();
    assert_eq!(
        items(&report["jobs"][0]["rebind"]).len(),
        incident.dead.len()
    );
    assert_eq!(listed_objects(first).await, before);
    assert_is_repaired(&nodes[1]);

    // The queues are read only now, because taking the messages out of an auto-delete queue deletes
    // the queue.
    let mut client = broker.client().await;
    for binding @ (queue, _key) in &incident.listed {
        if incident.dead.contains(binding) {
            assert_has_every_round_since_repair(&mut client, queue, rounds).await;
        } else {
            assert_has_every_round(&mut client, queue, rounds).await;
        }
    }

    no_repair_starts_while_a_node_is_down(first, &nodes[2], incident.exchange).await;
}

async fn no_repair_starts_while_a_node_is_down(node: &Node, stopped: &Node, exchange: &str) {
    admin::stop_app(stopped).await;
    let mut client = TestClient::connect(node, "/").await;
    client.bound_queue(exchange, "late", "late.key").await;
    damage(node, "trie-binding", exchange, "late", "late.key").await;

    let ran = repair(dist(node)).run().exits(1);
    ran.says(&["refused:", "could not be verified on every node"]);
}
