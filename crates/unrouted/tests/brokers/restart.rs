//! The incident itself: one node of three restarts, and no table is touched.

use serde_json::json;
use unrouted_lab::{Client, Store, restart_incident};

use crate::support::{set, texts};
use crate::{check_every_way, on_versions, start};

on_versions!(check_names_the_bindings_that_a_restart_killed:
    #[ignore = "slow, and 3.13.7 runs the same store"] on_3_10_8 = "3.10.8" Mnesia,
    on_3_13_7 = "3.13.7" Mnesia);
async fn check_names_the_bindings_that_a_restart_killed(version: &str, store: Store) {
    let cluster = start(version, Some(store), 3).await;
    let nodes = cluster.nodes();
    let incident = restart_incident(nodes, "/").await.unwrap();

    let ran = check_every_way(&nodes[1]).exits(1);
    let expected =
        incident.dead.iter().map(|(queue, key)| format!("dead-binding / {} {queue} {key}", incident.exchange));
    assert_eq!(ran.audit(), set(expected));
    assert_eq!(ran.value()["counts"]["bindings"], json!(incident.listed.len()));
    for finding in ran.findings("dead-binding") {
        assert_eq!(set(texts(&finding["nodes"])), set(nodes.iter().map(|node| &node.name)));
    }
    let mut client = Client::connect(&nodes[0], "/").await.unwrap();
    for (queue, _) in &incident.listed {
        assert_eq!(client.depth(queue).await.unwrap(), 0, "a check put a message into {queue}");
    }
}
