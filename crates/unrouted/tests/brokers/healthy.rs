//! A healthy broker has no findings, whatever its clients do.
//!
//! In one round, a busy client binds its queue to five exchanges and removes those bindings again.
//! Four of the exchanges come from the standard topology in `harness/fixture.rs`.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use amqprs::channel::{ExchangeDeleteArguments, QueueDeclareArguments, QueueDeleteArguments};
use serde_json::json;
use tokio::task::JoinSet;

use crate::harness::{
    Flags, RabbitVersion, TestBroker, TestClient, admin, ctl, declared_only, dist, fixture,
    from_file, on_versions, save_snapshot,
};
use crate::support::{Scratch, unrouted};

const VHOST: &str = "busy";
const CLIENTS: usize = 6;
/// The test checks at least this often. It then goes on, up to `MAX_CHECKS`, until a snapshot shows
/// that a binding changed during its read.
const MIN_CHECKS: usize = 4;
const MAX_CHECKS: usize = 20;

/// A client that changes bindings as fast as it can.
struct BusyClient {
    client: TestClient,
    number: usize,
    queue: String,
    own_exchange: String,
}

impl BusyClient {
    fn new(client: TestClient, number: usize) -> Self {
        Self {
            client,
            number,
            queue: format!("churn{number}"),
            own_exchange: format!("own{number}"),
        }
    }

    /// Works until `stop` is set, and returns how many rounds it did.
    async fn run(mut self, stop: Arc<AtomicBool>) -> usize {
        let mut round = 0;
        while !stop.load(Ordering::Relaxed) {
            if self.number.is_multiple_of(2) {
                self.bind_and_unbind_the_same_key(round).await;
            } else {
                self.declare_bind_and_delete(round).await;
            }
            round += 1;
        }
        round
    }

    async fn bind_and_unbind_the_same_key(&mut self, round: usize) {
        if round == 0 {
            self.declare(round).await;
        }
        let key = self.key(0);
        let arguments = json!({"w": self.number});
        let client = &mut self.client;
        for exchange in ["events", "jobs", "cast", "match", &self.own_exchange] {
            let queue = &self.queue;
            client.bind_with(exchange, queue, &key, &arguments).await;
            client.unbind_with(exchange, queue, &key, &arguments).await;
        }
    }

    async fn declare_bind_and_delete(&mut self, round: usize) {
        self.declare(round).await;
        let key = self.key(round);
        let arguments = json!({"w": self.number});
        let client = &mut self.client;
        let queue = &self.queue;
        for exchange in ["events", "jobs", "cast", "match", &self.own_exchange] {
            client.bind_with(exchange, queue, &key, &arguments).await;
        }
        let channel = client.channel().await;
        let delete_queue = QueueDeleteArguments::new(queue);
        channel.queue_delete(delete_queue).await.unwrap();
        let delete_exchange = ExchangeDeleteArguments::new(&self.own_exchange);
        channel.exchange_delete(delete_exchange).await.unwrap();
    }

    async fn declare(&mut self, round: usize) {
        let mut queue = QueueDeclareArguments::new(&self.queue);
        queue.durable(true).exclusive(self.number == 1);
        self.client.declare_queue(&mut queue).await;
        let kind = ["topic", "direct", "fanout"][round % 3];
        self.client.exchange(&self.own_exchange, kind).await;
    }

    fn key(&self, round: usize) -> String {
        format!("m.event.prov.{round}.w{}", self.number)
    }
}

#[track_caller]
fn assert_no_warning(source: Flags) {
    // Nothing is published here, but a shared broker may still count an earlier test's messages.
    // The clients use the same keys on every exchange, also on the fanout.
    let check = unrouted("check --fail-on warning --ignore losing-messages,queue-loses-messages");
    let check = check.args(["--ignore", "keys-on-fanout:exchange=cast"]);
    check.args(source).json().exits(0).finds_no_damage();
}

on_versions!(nothing_is_reported_while_clients_bind_and_unbind:
    on_3_10_8, on_3_13_7, on_4_1_3, on_4_2_5);
async fn nothing_is_reported_while_clients_bind_and_unbind(version: RabbitVersion) {
    // Two versions run as a cluster: one with Mnesia, and one with Khepri.
    let node_count = match version.number {
        "3.13.7" | "4.2.5" => 3,
        _ => 1,
    };
    let broker = TestBroker::shared_cluster(version, node_count).await;
    let nodes = broker.nodes();
    fixture::declare(&nodes[0], VHOST).await;
    let stop = Arc::new(AtomicBool::new(false));
    let mut busy_clients = JoinSet::new();
    for number in 0..CLIENTS {
        let client = TestClient::connect(&nodes[number % node_count], VHOST).await;
        busy_clients.spawn(BusyClient::new(client, number).run(Arc::clone(&stop)));
    }

    let scratch = Scratch::new();
    let snapshot = scratch.path("snapshot.json");
    let mut has_seen_a_change = false;
    for check_number in 0..MAX_CHECKS {
        if check_number >= MIN_CHECKS && has_seen_a_change {
            break;
        }
        let node = &nodes[check_number % node_count];
        // Only the first check goes through rabbitmqctl.
        assert_no_warning(if check_number == 0 {
            ctl(node)
        } else {
            dist(node)
        });
        assert_no_warning(declared_only(node));
        save_snapshot(dist(node), &snapshot);
        assert_no_warning(from_file(&snapshot));
        // A snapshot marks each binding that changed between its first and its second read.
        let saved = fs::read_to_string(&snapshot).unwrap();
        has_seen_a_change |= saved.contains("\"changed\":true");
    }
    stop.store(true, Ordering::Relaxed);
    for rounds in busy_clients.join_all().await {
        assert!(rounds > 0);
    }
    assert!(
        has_seen_a_change,
        "no binding changed during a read, so this test proved nothing"
    );

    admin::restart(&nodes[node_count - 1]).await;
    assert_no_warning(dist(&nodes[0]));
}
