//! After a restart has killed bindings, publishes reach every queue again with nobody acting.
//!
//! A restart alone kills bindings only in a Mnesia cluster. Elsewhere the lab does the damage,
//! around a real restart.

use unrouted_lab::{Damage, Fault, Node, Reach, restart_under_clients};

use super::super::steps::{assert_is_repaired, damage};
use super::{wait_for_event, watch_and_repair};
use crate::harness::{RabbitVersion, TestBroker, TestClient, TestJournal, admin, on_versions};
use crate::support::{Service, until};

on_versions!(a_single_node_is_repaired_when_it_is_back: on_3_13_7, on_4_2_5);
async fn a_single_node_is_repaired_when_it_is_back(version: RabbitVersion) {
    let broker = TestBroker::private(version).await;
    let node = broker.node();
    declare(node, "orders").await;
    let journal = TestJournal::new();
    let watcher = Service::start(watch_and_repair(&journal, node));
    watcher.wait_for_checks(1).await;

    admin::restart(node).await;
    damage(node, "trie-binding", "orders", "orders", KEY).await;
    let mut client = broker.client().await;
    // The application declares its binding again, which does not cure it.
    client.bind("orders", "orders", KEY).await;
    assert!(!client.reaches("orders", KEY, "orders").await);

    wait_for_event(&watcher, "repair-done", "orders", "repaired").await;
    assert!(client.reaches("orders", KEY, "orders").await);
    assert_is_repaired(node);
    let entry = journal.last_entry("--outcome applied");
    assert_eq!(entry["reason"], "test");
    assert_eq!(entry["details"]["rebind"][0]["routing_key"], KEY);
    assert_eq!(
        watcher
            .metric(&["unrouted_repairs_total", "repaired"])
            .await,
        1.0
    );
}

on_versions!(a_cluster_is_repaired_with_a_member_down_but_not_cut_off: on_3_13_7, on_4_2_5);
async fn a_cluster_is_repaired_with_a_member_down_but_not_cut_off(version: RabbitVersion) {
    let mut broker = TestBroker::private_cluster(version, 3).await;
    let nodes = broker.nodes().to_vec();
    let running = &nodes[..2];
    let last = &nodes[2];
    for name in ["stopped", "cut-off"] {
        declare(&nodes[1], name).await;
    }
    let journal = TestJournal::new();
    let watcher = Service::start(watch_and_repair(&journal, &nodes[1]).args(["--interval", "5s"]));
    watcher.wait_for_checks(1).await;
    if !version.uses_khepri() {
        the_real_incident_is_repaired(&nodes, &watcher).await;
    }

    admin::stop_app(last).await;
    kill_binding_on(running, "stopped").await;
    let done = wait_for_event(&watcher, "repair-done", "stopped", "repaired").await;
    assert_eq!(done["stopped_members"][0], last.name);
    admin::eval(last, "rabbit:start().").await;
    wait_until_reached(&nodes, "stopped").await;

    // A wrong cookie keeps the nodes from connecting again.
    let cut_off = "[{erlang:set_cookie(N, wrong), erlang:disconnect_node(N)} \
                   || N <- rabbit_nodes:list_members() -- [node()]].";
    admin::eval(last, cut_off).await;
    kill_binding_on(running, "cut-off").await;
    wait_for_event(&watcher, "repair-left", "cut-off", "partition").await;
    let mut client = TestClient::connect(&nodes[1], "/").await;
    assert!(!client.reaches("cut-off", KEY, "cut-off").await);

    // Once the other side is gone, there is no partition.
    broker.cluster_mut().kill(2);
    wait_for_event(&watcher, "repair-done", "cut-off", "repaired").await;
    broker.cluster_mut().revive(2).await.unwrap();
    wait_until_reached(&nodes, "cut-off").await;
}

async fn the_real_incident_is_repaired(nodes: &[Node], watcher: &Service) {
    // The fault is a race. One restart is nearly always enough.
    for _ in 0..8 {
        let incident = restart_under_clients(nodes, "/").await.unwrap();
        let findings = watcher.events("finding-appeared");
        let saw_a_death = findings.iter().any(|event| event["rule"] == "dead-binding");
        if saw_a_death || !incident.dead.is_empty() {
            wait_for_event(watcher, "repair-done", incident.exchange, "repaired").await;
            for node in nodes {
                let mut client = TestClient::connect(node, "/").await;
                for (queue, key) in &incident.listed {
                    let reaches = async || client.reaches(incident.exchange, key, queue).await;
                    until(&format!("{key} reaches {queue}"), reaches).await;
                }
            }
            return;
        }
    }
    panic!("no restart killed a binding");
}

const KEY: &str = "order.created";

/// Declares an exchange and a queue with this name, and binds them.
async fn declare(node: &Node, name: &str) {
    let mut client = TestClient::connect(node, "/").await;
    client.exchange(name, "topic").await;
    client.bound_queue(name, name, KEY).await;
}

async fn kill_binding_on(nodes: &[Node], name: &str) {
    for node in nodes {
        let damage = Damage {
            fault: Fault::named("trie-binding").unwrap(),
            reach: Reach::OneNode,
            vhost: "/",
            exchange: name,
            queue: name,
            key: KEY,
        };
        node.damage(&[damage]).await.unwrap();
    }
}

async fn wait_until_reached(nodes: &[Node], name: &str) {
    for node in nodes {
        let mut client = TestClient::connect(node, "/").await;
        let what = format!("{KEY} reaches {name} through {}", node.name);
        until(&what, async || client.reaches(name, KEY, name).await).await;
    }
}
