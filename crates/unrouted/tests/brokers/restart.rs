//! The real incident: one node of three restarts, and bindings die although the test touches no
//! table.
//!
//! A dead binding is listed, but is missing from a node's routing table. The watcher is a running
//! `unrouted watch`, and its history is the file in which it records what it sees.

use serde_json::Value;
use unrouted_lab::{Incident, Node, restart_incident};

use crate::harness::{
    Prometheus, RabbitVersion, TestBroker, TestClient, admin, amqp, api, check_every_way, dist,
    on_versions, repair_all,
};
use crate::support::{Scratch, Service, eventually, set, text, texts, unrouted, until};

const ALERT: &str = "ALERTS{alertname='UnroutedDeadBinding', alertstate='firing'}";

on_versions!(a_restart_is_noticed_named_and_repaired: on_3_10_8, on_3_13_7);
async fn a_restart_is_noticed_named_and_repaired(version: RabbitVersion) {
    let broker = TestBroker::private_cluster(version, 3).await;
    let nodes = broker.nodes();
    let restarted = &nodes[0];
    let survivor = &nodes[1];
    let scratch = Scratch::new();
    let history = scratch.path("history");
    let watch = unrouted("watch --listen 127.0.0.1:0 --interval 3s --history").args([&history]);
    let watcher = Service::start(watch.args(dist(survivor)));
    let prometheus = Prometheus::scraping(&watcher);
    let complete_check = "unrouted_check_complete == 1";
    prometheus.wait_for_series(complete_check, 1).await;
    assert!(prometheus.query(ALERT).await.is_empty());

    let incident = restart_incident(nodes, "/").await.unwrap();
    check_and_probe_find_exactly_the_dead_bindings(nodes, &incident).await;
    the_alert_fires(&prometheus, &incident).await;
    assert_eq!(watcher.status("/health").await, 503);
    // Before 4.0 a node counts an exchange's drops only while their channel is open, so this
    // publisher stays connected.
    let (queue, key) = &incident.dead[0];
    let mut publisher = TestClient::connect(survivor, "/").await;
    assert!(!publisher.reaches(incident.exchange, key, queue).await);
    prometheus.wait_for_data_in_every_panel().await;
    wait_for_event(&watcher, "node-restarted", |event| {
        event["node"] == restarted.name
    });

    let last_check = "unrouted_last_check_timestamp_seconds";
    let last_check_with_damage = prometheus.query(last_check).await;
    repair_all(survivor);
    prometheus.wait_for_series(ALERT, 0).await;
    until("all is well", async || {
        watcher.status("/health").await == 200
    })
    .await;
    for name in ["finding-appeared", "finding-cleared"] {
        wait_for_event(&watcher, name, |event| {
            event["rule"] == "dead-binding" && event["destination"] == *queue
        });
    }

    // The key routes again, and the history still shows that it did not.
    let explain = format!(
        "explain --exchange {} --routing-key {key}",
        incident.exchange
    );
    unrouted(&explain).args(dist(survivor)).run().exits(0);
    // A Prometheus sample is `[time of the query, value]`, and this value is the check's time.
    let time_of_damage = text(&last_check_with_damage[0]["value"][1]);
    let since_restart = format!("since {} restarted at", restarted.name);
    unrouted(&explain)
        .args(["--at", time_of_damage, "--history", &history])
        .run()
        .exits(1)
        .says(&["was dead on", &since_restart]);
}

fn wait_for_event(watcher: &Service, name: &str, is_wanted: impl Fn(&Value) -> bool) {
    eventually(&format!("the watcher prints {name}"), || {
        watcher.events(name).iter().any(&is_wanted)
    });
}

async fn check_and_probe_find_exactly_the_dead_bindings(nodes: &[Node], incident: &Incident) {
    let exchange = incident.exchange;
    let as_finding = |(queue, key): &_| format!("dead-binding / {exchange} {queue} {key}");
    let expected = set(incident.dead.iter().map(as_finding));

    let ran = check_every_way(&nodes[1]).exits(1);
    assert_eq!(ran.damage_findings(), expected);
    assert_eq!(ran.value()["counts"]["bindings"], incident.listed.len());
    let all_nodes = set(nodes.iter().map(|node| &node.name));
    for finding in ran.findings("dead-binding") {
        assert_eq!(set(texts(&finding["nodes"])), all_nodes);
    }

    // A hosted broker offers only its API and AMQP.
    let probe = unrouted("probe").args(api(&nodes[2])).args(amqp(&nodes[2]));
    assert_eq!(probe.json().exits(1).damage_findings(), expected);
    assert!(!admin::is_tracing(&nodes[2], "/").await);

    let mut client = TestClient::connect(&nodes[0], "/").await;
    for (queue, _key) in &incident.listed {
        let depth = client.depth(queue).await;
        assert_eq!(depth, 0, "a check or the probe put a message into {queue}");
    }
}

async fn the_alert_fires(prometheus: &Prometheus, incident: &Incident) {
    let dead_bindings = incident.dead.len();
    let all_are_counted = format!("unrouted_findings{{rule='dead-binding'}} == {dead_bindings}");
    prometheus.wait_for_series(&all_are_counted, 1).await;
    prometheus.wait_for_series(ALERT, 1).await;
    let alerts = prometheus.query(ALERT).await;
    assert_eq!(alerts[0]["metric"]["exchange"], incident.exchange);
}
