//! A publisher that keeps sending, and assertions about what its queues then hold.
//!
//! In one round, the publisher sends each of its messages once. A dead binding is listed, but is
//! missing from a node's routing table.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use serde_json::Value;
use tokio::task::JoinHandle;
use unrouted_lab::{Answer, Node};

use crate::harness::TestClient;

/// A message that is published once in each round. Its body is the number of the round.
#[derive(Clone)]
pub(super) struct RepeatedMessage {
    pub(super) exchange: &'static str,
    pub(super) key: &'static str,
    pub(super) headers: Value,
}

impl RepeatedMessage {
    pub(super) fn to(exchange: &'static str, key: &'static str) -> Self {
        Self {
            exchange,
            key,
            headers: Value::Null,
        }
    }

    pub(super) async fn publish(&self, client: &mut TestClient, round: usize) {
        let body = round.to_be_bytes();
        let publish = client.publish_with(self.exchange, self.key, &self.headers, &body);
        assert_ne!(publish.await, Answer::ChannelClosed);
    }
}

/// Publishes the same messages to the vhost `/`, round after round.
pub(super) struct SteadyPublisher {
    stop: Arc<AtomicBool>,
    task: JoinHandle<usize>,
}

impl SteadyPublisher {
    /// Starts publishing. Each round goes through the next of the nodes.
    pub(super) async fn start(nodes: &[Node], messages: Vec<RepeatedMessage>) -> Self {
        let mut clients = Vec::new();
        for node in nodes {
            clients.push(TestClient::connect(node, "/").await);
        }
        let stop = Arc::new(AtomicBool::new(false));
        let task = tokio::spawn(publish_rounds(clients, messages, Arc::clone(&stop)));
        Self { stop, task }
    }

    /// Publishes one last round, and returns how many rounds there were.
    pub(super) async fn stop(self) -> usize {
        self.stop.store(true, Ordering::Relaxed);
        self.task.await.unwrap()
    }
}

async fn publish_rounds(
    mut clients: Vec<TestClient>,
    messages: Vec<RepeatedMessage>,
    stop: Arc<AtomicBool>,
) -> usize {
    let mut rounds = 0;
    loop {
        // One complete round starts after the stop, so a repaired queue always gets a message.
        let is_last_round = stop.load(Ordering::Relaxed);
        let turn = rounds % clients.len();
        let began = Instant::now();
        for message in &messages {
            message.publish(&mut clients[turn], rounds).await;
        }
        rounds += 1;
        if is_last_round {
            return rounds;
        }
        // Without a rest the broker takes a whole core, which the repair and other tests need.
        tokio::time::sleep(began.elapsed()).await;
    }
}

/// Asserts that a queue whose binding always worked has one message for each round.
pub(super) async fn assert_has_every_round(client: &mut TestClient, queue: &str, rounds: usize) {
    let depth = client.depth(queue).await;
    assert_eq!(depth, rounds, "{queue} lost or duplicated messages");
}

/// Asserts that a queue whose binding was dead has each round once, from its first message on.
pub(super) async fn assert_has_every_round_since_repair(
    client: &mut TestClient,
    queue: &str,
    rounds: usize,
) {
    let mut received = Vec::new();
    for body in client.take_bodies(queue).await {
        received.push(usize::from_be_bytes(body.try_into().unwrap()));
    }
    assert!(!received.is_empty(), "{queue} still gets no messages");
    let expected: Vec<usize> = (received[0]..rounds).collect();
    assert!(received == expected, "{queue} lost or duplicated messages");
}
