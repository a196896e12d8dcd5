//! The incident itself: one node of three restarts, and no table is touched.

use serde_json::json;
use unrouted_lab::{Client, Store, restart_incident};

use crate::prometheus::Prometheus;
use crate::support::{Scratch, Service, set, text, texts, unrouted, until};
use crate::{api, check_every_way, dist, on_versions, start};

const ALERT: &str = "ALERTS{alertname='UnroutedDeadBinding', alertstate='firing'}";

on_versions!(a_restart_is_noticed_named_and_repaired:
    #[ignore = "slow, and 3.13.7 runs the same store"] on_3_10_8 = "3.10.8" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia);
async fn a_restart_is_noticed_named_and_repaired(version: &str, store: Store) {
    let cluster = start(version, Some(store), 3).await;
    let nodes = cluster.nodes();
    let scratch = Scratch::new();
    let history = ["--history".into(), scratch.path("history")];
    let watcher = Service::start(
        unrouted("watch --listen 127.0.0.1:0 --interval 3s")
            .args(dist(&nodes[1]))
            .args(&history),
    );
    let prometheus = Prometheus::scraping(&watcher);
    until("a whole check is scraped", async || {
        prometheus.query("unrouted_check_complete == 1").await.len() == 1
    })
    .await;
    assert!(prometheus.query(ALERT).await.is_empty());

    let incident = restart_incident(nodes, "/").await.unwrap();

    let ran = check_every_way(&nodes[1]).exits(1);
    let expected = incident
        .dead
        .iter()
        .map(|(queue, key)| format!("dead-binding / {} {queue} {key}", incident.exchange));
    assert_eq!(ran.audit(), set(expected));
    let hosted = ["--amqp".into(), nodes[2].amqp_uri()];
    assert_eq!(
        unrouted("probe")
            .args(api(&nodes[2]))
            .args(hosted)
            .json()
            .exits(1)
            .audit(),
        ran.audit()
    );
    assert_eq!(
        nodes[2].api("GET", "vhosts/%2F", None).await.unwrap()["tracing"],
        false
    );
    assert_eq!(
        ran.value()["counts"]["bindings"],
        json!(incident.listed.len())
    );
    for finding in ran.findings("dead-binding") {
        assert_eq!(
            set(texts(&finding["nodes"])),
            set(nodes.iter().map(|node| &node.name))
        );
    }
    let mut client = Client::connect(&nodes[0], "/").await.unwrap();
    for (queue, _) in &incident.listed {
        assert_eq!(
            client.depth(queue).await.unwrap(),
            0,
            "a check or the probe put a message into {queue}"
        );
    }

    let all_dead = format!(
        "unrouted_findings{{rule='dead-binding'}} == {}",
        incident.dead.len()
    );
    until("every dead binding is counted", async || {
        prometheus.query(&all_dead).await.len() == 1
    })
    .await;
    until("the alert fires", async || {
        prometheus.query(ALERT).await.len() == 1
    })
    .await;
    assert_eq!(
        prometheus.query(ALERT).await[0]["metric"]["exchange"],
        incident.exchange
    );
    assert_eq!(watcher.get("/health").await.0, 503);
    prometheus.answers_the_dashboard().await;
    assert!(
        watcher
            .events("node-restarted")
            .iter()
            .any(|event| event["node"] == *nodes[0].name)
    );

    let (queue, key) = &incident.dead[0];
    let last_check = prometheus
        .query("unrouted_last_check_timestamp_seconds")
        .await;
    unrouted("repair --apply --reason restart")
        .args(dist(&nodes[1]))
        .run()
        .exits(0);
    until("the alert clears", async || {
        prometheus.query(ALERT).await.is_empty()
    })
    .await;
    until("all is well", async || {
        watcher.get("/health").await.0 == 200
    })
    .await;
    for event in ["finding-appeared", "finding-cleared"] {
        let is_it = |own: &&serde_json::Value| {
            own["rule"] == "dead-binding" && own["destination"] == **queue
        };
        assert!(
            watcher.events(event).iter().any(|own| is_it(&own)),
            "{event}"
        );
    }

    let explain = || unrouted("explain --exchange").args([incident.exchange, "--routing-key", key]);
    explain().args(dist(&nodes[1])).run().exits(0);
    let past = explain()
        .args(["--at", text(&last_check[0]["value"][1])])
        .args(&history);
    past.run().exits(1).says(&[
        "was dead on",
        &format!("since {} restarted at", nodes[0].name),
    ]);
}
