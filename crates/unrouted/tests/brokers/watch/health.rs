//! A watcher's health follows its broker.
//!
//! A watcher is a running `unrouted watch`.

use crate::harness::{RabbitVersion, TestBroker, admin, dist, on_versions};
use crate::support::{Service, eventually, unrouted, until};

/// Waits until `/health` has this status, and `unrouted_check_complete` has this value.
async fn wait_for_health(watcher: &Service, status: u16, check_complete_value: f64) {
    until(&format!("/health gives {status}"), async || {
        watcher.status("/health").await == status
            && watcher.metric(&["unrouted_check_complete"]).await == check_complete_value
    })
    .await;
    // `/healthz` says only that the watcher itself is alive.
    assert_eq!(watcher.status("/healthz").await, 200);
}

on_versions!(a_broker_that_hangs_is_never_healthy: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_broker_that_hangs_is_never_healthy(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let watch = unrouted("watch --listen 127.0.0.1:0 --interval 1s --timeout 2s --vhost /");
    let watcher = Service::start(watch.args(dist(node)));
    let wait_for_event = |name| eventually(name, || !watcher.events(name).is_empty());
    wait_for_health(&watcher, 200, 1.0).await;

    admin::pause(node);
    wait_for_health(&watcher, 503, 0.0).await;
    wait_for_event("broker-away");

    admin::resume(node);
    wait_for_health(&watcher, 200, 1.0).await;
    wait_for_event("broker-back");
}
