//! Gives each test a vhost with a few queues, and ways to fill and read them.
//!
//! A receipt is the future that gives the outcome of one sent message.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::OnceCell;
use unrouted_lab::{Client, Cluster, Node, Server};
use unrouted_publisher::{Message, Options, Outcome, Publisher, Receipt};

/// Starts one node. `None` stands for whichever version is available.
pub(crate) async fn start_broker(version: Option<&str>) -> Cluster {
    let server = Server::obtain(version).unwrap();
    let options = unrouted_lab::Options::default();
    Cluster::start(&server, 1, &options).await.unwrap()
}

/// A vhost with the queues `classic`, `quorum` and `full`, each bound to `amq.direct` by its name.
///
/// The queue `full` rejects every message.
pub(crate) struct TestVhost {
    node: Node,
    name: String,
}

impl TestVhost {
    /// A new vhost on a node that tests share. The lab stops it when the test process ends.
    pub(crate) async fn on_shared_node() -> Self {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        let cluster = SHARED.get_or_init(|| start_broker(None)).await;
        Self::on(cluster).await
    }

    pub(crate) async fn on(cluster: &Cluster) -> Self {
        static VHOSTS: AtomicUsize = AtomicUsize::new(0);
        let vhost = Self {
            node: cluster.nodes()[0].clone(),
            name: format!("test-{}", VHOSTS.fetch_add(1, Ordering::Relaxed)),
        };
        vhost.node.add_vhost(&vhost.name).await.unwrap();

        let mut client = vhost.client().await;
        for (queue, arguments) in [
            ("classic", Value::Null),
            ("quorum", json!({"x-queue-type": "quorum"})),
            (
                "full",
                json!({"x-max-length": 0, "x-overflow": "reject-publish"}),
            ),
        ] {
            client.queue(queue, &arguments).await.unwrap();
            let bind = client.bind("amq.direct", queue, queue, &Value::Null);
            bind.await.unwrap();
        }
        vhost
    }

    pub(crate) async fn client(&self) -> Client {
        Client::connect(&self.node, &self.name).await.unwrap()
    }

    /// Options with a deadline that even a busy machine does not miss.
    pub(crate) fn options(&self) -> Options {
        let uri = format!("{}/{}", self.node.amqp_uri(), self.name);
        let options = Options::new(&uri).unwrap();
        options.deadline(Duration::from_secs(300))
    }

    pub(crate) async fn publisher(&self) -> Publisher {
        Publisher::connect(self.options()).await.unwrap()
    }

    /// Takes all messages out of a queue, and returns their numbers in order.
    pub(crate) async fn take_numbers(&self, queue: &str) -> Vec<usize> {
        let mut numbers = Vec::new();
        for (_properties, body) in self.client().await.drain(queue).await.unwrap() {
            numbers.push(String::from_utf8(body).unwrap().parse().unwrap());
        }
        numbers
    }
}

/// A persistent message for `amq.direct`, whose body is the number.
pub(crate) fn numbered(key: &str, number: usize) -> Message {
    Message::new("amq.direct", key, number.to_string()).persistent()
}

pub(crate) async fn outcomes_of(receipts: Vec<Receipt>) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for receipt in receipts {
        outcomes.push(receipt.await);
    }
    outcomes
}
