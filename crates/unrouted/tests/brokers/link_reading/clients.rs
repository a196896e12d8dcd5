//! Consumers and publishers, by node access and through the API.

use amqprs::channel::{BasicConsumeArguments, BasicQosArguments};
use serde_json::{Value, json};

use super::{VHOST, api_as, find, snapshot, vhost};
use crate::harness::{RabbitVersion, TestBroker, TestClient, api, dist, on_versions};
use crate::support::{eventually, unrouted};

on_versions!(consumers_and_publishers_are_read_on_request: on_3_13_7, on_4_2_5);
async fn consumers_and_publishers_are_read_on_request(version: RabbitVersion) {
    let broker = TestBroker::shared_with_plugins(version).await;
    let node = broker.node();
    let mut client = TestClient::in_new_vhost(node, VHOST).await;
    let arguments = json!({"x-single-active-consumer": true});
    client.queue_with("jobs", &arguments).await;
    for _ in 0..3 {
        client.publish_with("", "jobs", &json!({}), b"x").await;
    }
    let channel = client.channel().await;
    let two_at_a_time = BasicQosArguments::new(0, 2, false);
    channel.basic_qos(two_at_a_time).await.unwrap();
    let mut deliveries = Vec::new();
    for tag in ["first", "second"] {
        let consume = BasicConsumeArguments::new("jobs", tag);
        deliveries.push(channel.basic_consume_rx(consume).await.unwrap().1);
    }
    for _ in 0..2 {
        deliveries[0].recv().await.unwrap();
    }

    let by_node = snapshot(dist(node));
    shows_the_clients(&vhost(&by_node)["clients"]);
    let publisher = &vhost(&by_node)["clients"]["publishers"][0];
    assert_eq!(publisher["exchanges"], json!([""]));

    eventually("the node has counted the bytes that wait", || {
        let by_node = snapshot(dist(node));
        vhost(&by_node)["clients"]["queue_activity"][0]["ready_bytes"] == 1
    });

    let clients_by_api = || vhost(&snapshot(api(node)))["clients"].clone();
    eventually("the API has counted the clients", || {
        let clients = clients_by_api();
        clients["consumers"][1]["channel_unacknowledged"] == 2
            && clients["publishers"][0]["assurance"] == "confirms"
            && clients["queue_activity"][0]["delivered"] == 2
    });
    shows_the_clients(&clients_by_api());

    // The API shows this account only its own clients, which is no list of all of them.
    let by_manager = snapshot(api_as(node, "management").await);
    assert_eq!(vhost(&by_manager)["clients"]["consumers"], Value::Null);

    let check = unrouted("check").args(api(node));
    let logged = check.env("RUST_LOG", "debug").run();
    logged.says(&["api/parameters"]).never_says("api/consumers");
}

#[track_caller]
fn shows_the_clients(clients: &Value) {
    let first = find(&clients["consumers"], "tag", "first");
    assert_eq!(first["queue"], "jobs");
    assert_eq!(first["connection"]["user"], "guest");
    assert_eq!(first["connection"]["host"], "127.0.0.1");
    assert_eq!(first["connection"]["protocol"], "AMQP 0-9-1");
    assert_eq!(first["prefetch"], 2);
    assert_eq!(first["channel_unacknowledged"], 2);
    assert_eq!(first["is_active"], true);
    assert_eq!(first["is_link"], false);
    let second = find(&clients["consumers"], "tag", "second");
    assert_eq!(second["is_active"], false);
    assert_eq!(clients["publishers"][0]["assurance"], "confirms");
}
