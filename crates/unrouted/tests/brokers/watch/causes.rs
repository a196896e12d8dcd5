//! `check` names the cause of each kind of loss.

use amqprs::channel::BasicConsumeArguments;
use serde_json::json;

use crate::harness::{RabbitVersion, TestBroker, TestClient, dist, on_versions};
use crate::support::{eventually, set, text, unrouted};

on_versions!(each_cause_of_a_loss_is_named: on_3_8_19, on_3_13_7, on_4_2_5);
async fn each_cause_of_a_loss_is_named(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = TestClient::in_new_vhost(node, "causes").await;

    // Each exchange has a queue of the same name, and gets one message with the key `k`.
    for exchange in ["fine", "missed", "idle", "held", "full"] {
        client.exchange(exchange, "direct").await;
    }
    // Messages expire at once here, so the queue looks like one whose consumer keeps up.
    client
        .queue_with("fine", &json!({"x-message-ttl": 0}))
        .await;
    client.bind("fine", "fine", "k").await;
    client.bound_queue("missed", "missed", "other").await;
    client.bound_queue("idle", "idle", "k").await;
    client.bound_queue("held", "held", "k").await;
    let always_full = json!({"x-max-length": 0, "x-overflow": "reject-publish"});
    client.queue_with("full", &always_full).await;
    client.bind("full", "full", "k").await;
    client.exchange("net", "fanout").await;
    client.bind("net", "fine", "").await;
    let alternate = json!({"alternate-exchange": "net"});
    client.exchange_with("caught", "direct", &alternate).await;
    client.bound_queue("caught", "caught", "other").await;

    for exchange in ["fine", "missed", "caught", "idle", "held", "full"] {
        client.publish(exchange, "k").await;
    }
    let never_acknowledging = BasicConsumeArguments::new("held", "");
    let channel = client.channel().await;
    let _consumer = channel.basic_consume_rx(never_acknowledging).await.unwrap();

    let expected = set([
        "missed no-matching-binding",
        "caught alternate-exchange",
        "idle no-consumer",
        "held unacknowledged",
        "full queue-rejects",
    ]);
    eventually("each exchange but `fine` has its cause", || {
        let ran = unrouted("check --vhost causes").args(dist(node)).json();
        let mut causes = Vec::new();
        for finding in ran.findings("losing-messages") {
            causes.push([text(&finding["exchange"]), text(&finding["cause"])].join(" "));
        }
        set(causes) == expected
    });
}
