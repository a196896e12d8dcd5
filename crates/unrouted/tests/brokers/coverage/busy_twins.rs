//! A binding that keeps changing does not hide a dead twin.
//!
//! Twins are bindings that differ only in their arguments.
//!
//! A dead binding is listed, but is missing from a node's routing table. The fixture is the
//! standard topology in `harness/fixture.rs`, and names such as `STARTED` are its bindings. A case
//! is one fault on one of those bindings, in a vhost of its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;
use unrouted_lab::Reach;

use crate::harness::fixture::{self, DEAD_STARTED, DIRECT, FixtureBinding, STARTED, case};
use crate::harness::{RabbitVersion, TestBroker, TestClient, check, on_versions, repair_all};

/// Binds and unbinds a twin of the binding four times a second, until `stop` is set.
async fn keep_changing_a_twin(
    mut client: TestClient,
    binding: FixtureBinding,
    stop: Arc<AtomicBool>,
) {
    let FixtureBinding { queue, key, .. } = binding;
    let exchange = binding.exchange.name;
    let arguments = json!({"twin": true});
    while !stop.load(Ordering::Relaxed) {
        client.bind_with(exchange, queue, key, &arguments).await;
        sleep(Duration::from_millis(125)).await;
        client.unbind_with(exchange, queue, key, &arguments).await;
        sleep(Duration::from_millis(125)).await;
    }
}

on_versions!(a_busy_twin_does_not_hide_a_dead_binding: on_3_8_19, on_3_13_7, on_4_1_3, on_4_2_5);
async fn a_busy_twin_does_not_hide_a_dead_binding(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut cases = vec![DEAD_STARTED];
    // 3.8 has no index. In 4.1 twins share one row of it, so the twin would revive the binding.
    if matches!(version.number, "3.13.7" | "4.2.5") {
        cases.push(case("index-row", DIRECT));
    }
    let healthy_client = fixture::declare(node, "healthy").await;
    let mut clients = Vec::new();
    for case in &cases {
        clients.push(fixture::declare(node, &case.vhost()).await);
    }
    fixture::damage(node, Reach::AllNodes, &cases).await;

    let stop = Arc::new(AtomicBool::new(false));
    let mut twins = JoinSet::new();
    twins.spawn(keep_changing_a_twin(healthy_client, STARTED, stop.clone()));
    for (client, case) in clients.into_iter().zip(&cases) {
        twins.spawn(keep_changing_a_twin(client, case.binding, stop.clone()));
    }
    let checks = [check(node), check(node), check(node)];
    stop.store(true, Ordering::Relaxed);
    twins.join_all().await;

    let mut dead = BTreeSet::new();
    for case in &cases {
        dead.extend(fixture::observed_damage(node, &case.vhost()).await);
    }
    assert_eq!(dead.len(), cases.len());
    for ran in checks {
        let ran = ran.exits(1);
        assert_eq!(ran.damage_findings(), dead);
        assert_eq!(ran.value()["gaps"], json!([]));
    }
    repair_all(node);
}
