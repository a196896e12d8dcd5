//! After a real upgrade, what `--target-version` has named is what broke, and nothing else did.

use std::collections::BTreeSet;

use amqprs::channel::{BasicGetArguments, BasicRejectArguments, QueueDeclareArguments};
use serde_json::{Value, json};
use unrouted_lab::{Node, Options, Server};

use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, dist, on_versions, save_snapshot,
};
use crate::support::{Scratch, set, text, unrouted};

const VHOST: &str = "upgrade";
/// More than the default delivery limit, and fewer than the limit of the queue that has one.
const RETURNS: usize = 25;

fn policies() -> [(&'static str, Value); 2] {
    [
        (
            "mirrored",
            json!({"pattern": "^ha$", "definition": {"ha-mode": "all"}}),
        ),
        (
            "limit",
            json!({"pattern": "^limited$", "definition": {"delivery-limit": 50}}),
        ),
    ]
}

/// Declares an object for each hazard, also for those of other upgrades. Returns the names of the
/// policies and queues that do not work as an application expects.
async fn try_everything(node: &Node) -> BTreeSet<String> {
    let mut client = TestClient::connect(node, VHOST).await;
    let mut broken = BTreeSet::new();
    let mut note = |name: &str, works: bool| {
        if !works {
            broken.insert(name.to_owned());
        }
    };
    for (name, policy) in policies() {
        let path = format!("policies/{VHOST}/{name}");
        note(name, node.api("PUT", &path, Some(policy)).await.is_ok());
    }
    for queue in ["unlimited", "limited"] {
        client
            .queue_with(queue, &json!({"x-queue-type": "quorum"}))
            .await;
        note(queue, outlasts_returns(&mut client, queue).await);
    }
    client
        .declare_queue(&mut QueueDeclareArguments::new("transient"))
        .await;
    note(
        "transient",
        client.reaches("", "transient", "transient").await,
    );

    let twin = json!({"n": 1});
    client.bound_queue("amq.direct", "twins", "k").await;
    client.bind_with("amq.direct", "twins", "k", &twin).await;
    client.unbind_with("amq.direct", "twins", "k", &twin).await;
    note("twins", client.reaches("amq.direct", "k", "twins").await);
    client.bind_with("amq.direct", "twins", "k", &twin).await;

    for (queue, key, sent) in [("empty", "", ""), ("hashes", "#.a.#.b.#", "a.b")] {
        client.bound_queue("amq.topic", queue, key).await;
        note(queue, client.reaches("amq.topic", sent, queue).await);
    }
    client.queue("number").await;
    client.bind_with("amq.headers", "number", "", &twin).await;
    note(
        "number",
        client
            .reaches_with("amq.headers", "", &twin, "number")
            .await,
    );
    broken
}

async fn outlasts_returns(client: &mut TestClient, queue: &str) -> bool {
    client.publish("", queue).await;
    let channel = client.channel().await;
    for _ in 0..RETURNS {
        let got = channel
            .basic_get(BasicGetArguments::new(queue))
            .await
            .unwrap();
        let Some((delivery, ..)) = got else {
            return false;
        };
        let requeue = BasicRejectArguments::new(delivery.delivery_tag(), true);
        channel.basic_reject(requeue).await.unwrap();
    }
    let last = BasicGetArguments::new(queue).no_ack(true).finish();
    channel.basic_get(last).await.unwrap().is_some()
}

on_versions!(what_was_named_is_what_breaks_after_an_upgrade_from_3_13_7: on_4_1_3);
async fn what_was_named_is_what_breaks_after_an_upgrade_from_3_13_7(target: RabbitVersion) {
    let mut broker = TestBroker::private(RabbitVersion::for_test("on_3_13_7")).await;
    let node = &broker.node().clone();
    admin::add_vhost(node, VHOST).await;
    assert_eq!(try_everything(node).await, BTreeSet::new());

    let check = unrouted("check --target-version")
        .args([target.number])
        .args(dist(node));
    let mut named = BTreeSet::new();
    for hazard in check.json().exits(0).findings("upgrade-hazard") {
        // A policy is named only in the message.
        let policy = text(&hazard["message"]).split('"').nth(1).unwrap();
        named.insert(hazard.get("destination").map_or(policy, text).to_owned());
    }
    assert_eq!(named, set(["mirrored", "twins", "unlimited"]));
    let scratch = Scratch::new();
    let [before, after] = ["before.json", "after.json"].map(|name| scratch.path(name));
    save_snapshot(dist(node), &before);

    let server = Server::obtain(Some(target.number)).unwrap();
    let cluster = broker.cluster_mut();
    cluster
        .upgrade(0, &server, &Options::default())
        .await
        .unwrap();
    admin::rabbitmqctl(node, &["enable_feature_flag", "all"]).await;
    admin::rabbitmqctl(node, &["enable_feature_flag", "--opt-in", "khepri_db"]).await;
    assert_eq!(try_everything(node).await, named);

    save_snapshot(dist(node), &after);
    let diff = unrouted("diff").args([&before, &after]).run();
    diff.says(&["from 3.13.7 to 4.1.3", "from Mnesia to Khepri"]);
}
