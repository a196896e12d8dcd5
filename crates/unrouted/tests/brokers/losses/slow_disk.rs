//! A quorum queue whose disk stands still, while an acknowledgement of many messages waits for it.

use serde_json::json;

use super::clients::Consumer;
use crate::harness::{RabbitVersion, TestBroker, TestClient, admin, dist, on_versions};
use crate::support::{Ran, unrouted, until};

const PURGED: usize = 20;
const HELD: usize = 100;

on_versions!(a_disk_that_stands_still_hides_no_purge: on_3_13_7, on_4_2_5);
async fn a_disk_that_stands_still_hides_no_purge(version: RabbitVersion) {
    let broker = TestBroker::private(version).await;
    let node = broker.node();
    let losses = || -> Ran { unrouted("losses").args(dist(node)).run() };
    let mut client = TestClient::connect(node, "/").await;
    let quorum = json!({"x-queue-type": "quorum"});
    client.queue_with("slow", &quorum).await;
    for _ in 0..PURGED {
        client.publish("", "slow").await;
    }
    assert_eq!(client.purge("slow").await, PURGED);
    for _ in 0..HELD {
        client.publish("", "slow").await;
    }
    let mut consumer = Consumer::start(&mut client, "slow", HELD as u16).await;
    for _ in 0..HELD {
        consumer.next().await;
    }

    admin::eval(node, "sys:suspend(ra_log_wal).").await;
    consumer.acknowledge_all().await;
    until("the wait is named", async || {
        let ran = losses();
        assert_ne!(ran.code, 0, "{ran:?}");
        ran.stdout.contains("not on the disks")
    })
    .await;

    admin::eval(node, "sys:resume(ra_log_wal).").await;
    until("the disk has caught up", async || {
        !losses().stdout.contains("not on the disks")
    })
    .await;
    losses().exits(1).says(&["LOST: 20 messages"]);
}
