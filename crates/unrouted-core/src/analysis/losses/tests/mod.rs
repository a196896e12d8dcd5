//! The books against a simulated broker, which knows what it has lost.

mod cluster;
mod coincidences;
mod once;
mod slow_disks;
mod watching;
mod words;

use serde_json::json;

use super::{Loss, Losses, Period};
use crate::model::traffic::Death;
use cluster::Cluster;

/// Each row as `queue reason count`, sorted. A row with no queue has `-`.
fn rows(losses: &[Loss]) -> Vec<String> {
    let merged = Losses::new(losses.to_vec(), Period::default(), Vec::new(), Vec::new());
    let row = |loss: &Loss| {
        let queue = loss.queue.as_ref().map_or("-".into(), |name| name.bare());
        format!("{queue} {} {}", loss.reason.id(), loss.count)
    };
    let mut rows: Vec<String> = merged.losses.iter().map(row).collect();
    rows.sort();
    rows
}

const EVERY_KIND: [&str; 7] = [
    "capped max-length 15",
    "limited delivery-limit 1",
    "missing dead-letter-unroutable 13",
    "purged unexplained 4",
    "rejecting rejected 2",
    "ttl expired 20",
    "unbound dead-letter-unroutable 11",
];

fn lose_in_every_way(cluster: &mut Cluster) {
    let ttl_to = |exchange| json!({"x-message-ttl": 50, "x-dead-letter-exchange": exchange});
    cluster.lose("ttl", json!({"x-message-ttl": 50}), Death::Expired, 20);
    cluster.lose("missing", ttl_to("absent"), Death::Expired, 13);
    cluster.lose("unbound", ttl_to("nowhere"), Death::Expired, 11);
    cluster.lose("capped", json!({"x-max-length": 5}), Death::MaxLength, 15);
    cluster.publish("capped", 5);
    let limit = json!({"x-queue-type": "quorum", "x-delivery-limit": 1});
    cluster.lose("limited", limit, Death::DeliveryLimit, 1);
    cluster.lose("rejecting", json!({}), Death::Rejected, 2);
    cluster.declare("purged", json!({}));
    cluster.publish("purged", 4);
    cluster.queue("purged").messages = 0;
}

/// A fast consumer, a slow one, none, and a delay queue whose dead letters arrive.
fn add_healthy_traffic(cluster: &mut Cluster) {
    let delay = json!({
        "x-message-ttl": 1000,
        "x-dead-letter-exchange": "parking",
        "x-dead-letter-routing-key": "k",
    });
    for (name, arguments, rates) in [
        ("fast", json!({"x-message-ttl": 60_000}), [60, 100, 0]),
        ("slow", json!({"x-queue-type": "quorum"}), [80, 30, 0]),
        ("piling", json!({"x-max-length": 1_000_000}), [50, 0, 0]),
        ("delay", delay, [40, 0, 45]),
    ] {
        cluster.declare(name, arguments);
        cluster.queue(name).rates = rates;
    }
    cluster.queue("parked").rates = [0, 60, 0];
}
