//! Endless traffic in which no message is lost.

use serde_json::json;
use unrouted_lab::Node;

use super::clients::{Consumer, Publisher, Reply, pause};
use super::mix::{Case, Habit};
use super::mqtt::MqttClient;
use crate::harness::{TestClient, admin};

const PREFETCH: u16 = 5;

pub(super) async fn keep_up(nodes: &[Node], case: &Case, habit: Habit) {
    tokio::join!(
        keep_publishing(nodes, case, habit),
        keep_consuming(&nodes[case.consumer_node], case, habit)
    );
}

async fn keep_publishing(nodes: &[Node], case: &Case, habit: Habit) {
    if habit == Habit::FromMqtt {
        let node = &nodes[case.publisher_node];
        let mut client = MqttClient::connect(node, case.vhost, &case.name).await;
        loop {
            client.publish(&case.name).await;
            pause().await;
        }
    }
    let mut publisher = Publisher::connect(nodes, case).await;
    loop {
        publisher.publish(fastrand::u64(1..=3)).await;
        pause().await;
    }
}

async fn keep_consuming(node: &Node, case: &Case, habit: Habit) {
    let mut client = TestClient::connect(node, case.vhost).await;
    match habit {
        Habit::NoConsumer => {}
        Habit::AutoAck => {
            let mut deliveries = client.consume(&case.name).await;
            while deliveries.recv().await.is_some() {}
        }
        Habit::Gets => keep_getting(node, case).await,
        Habit::Reconnects => loop {
            let mut consumer = Consumer::start(&mut client, &case.name, 1).await;
            consumer.reply_to_next(9, Reply::Ack).await;
            consumer.next().await;
            client.close_channel().await;
        },
        Habit::Delays => keep_replying(&mut client, &case.second_queue(), habit).await,
        _ => keep_replying(&mut client, &case.name, habit).await,
    }
}

async fn keep_getting(node: &Node, case: &Case) {
    let vhost = admin::path_segment(case.vhost);
    let path = format!("queues/{vhost}/{}/get", case.name);
    loop {
        let get = json!({"count": 8, "ackmode": "ack_requeue_false", "encoding": "auto"});
        admin::post(node, &path, get).await;
        for _ in 0..5 {
            pause().await;
        }
    }
}

async fn keep_replying(client: &mut TestClient, queue: &str, habit: Habit) {
    let mut consumer = Consumer::start(client, queue, PREFETCH).await;
    let death_header = "x-death".try_into().unwrap();
    loop {
        let message = consumer.next().await;
        let is_redelivered = message.deliver.as_ref().unwrap().redelivered();
        let headers = message.basic_properties.as_ref().unwrap().headers();
        let has_died = headers.is_some_and(|headers| headers.get(&death_header).is_some());
        let reply = match habit {
            Habit::RequeuesOnce if !is_redelivered => Reply::Requeue,
            Habit::Retries if !has_died => Reply::Reject,
            _ => Reply::Ack,
        };
        if habit == Habit::SlowConsumer {
            pause().await;
        }
        consumer.reply(&message, reply).await;
    }
}
