//! Journeys from one broker to another.

mod connections;
mod generator;
mod observer;
mod random;

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::{RabbitVersion, TestBroker, admin};
use crate::support::{items, until};

const CLUSTER_NAMES: [&str; 2] = ["east", "west"];

/// Two brokers with different cluster names, which federation needs to tell them apart.
struct TwoClusters {
    brokers: [TestBroker; 2],
    first_name: Value,
}

impl TwoClusters {
    async fn start() -> Self {
        let (old, new) = tokio::join!(
            TestBroker::shared_with_plugins(RabbitVersion::for_test("on_3_13_7")),
            TestBroker::shared_with_plugins(RabbitVersion::for_test("on_4_2_5")),
        );
        let first_name = admin::get(old.node(), "cluster-name").await;
        let brokers = [old, new];
        for (broker, name) in brokers.iter().zip(CLUSTER_NAMES) {
            admin::put(broker.node(), "cluster-name", json!({"name": name})).await;
        }
        Self {
            brokers,
            first_name,
        }
    }

    fn node(&self, cluster: usize) -> &Node {
        self.brokers[cluster].node()
    }

    /// The URI by which a link of the other cluster reaches a vhost.
    fn uri(&self, cluster: usize, vhost: &str) -> String {
        format!(
            "amqp://guest:guest@127.0.0.1:{}/{vhost}",
            self.node(cluster).amqp_port
        )
    }

    /// A connection for the config file, with node access.
    fn connection(&self, cluster: usize) -> String {
        let node = self.node(cluster);
        format!(
            "[connections.{}]\ndist = {:?}\ncookie_file = {:?}\n",
            CLUSTER_NAMES[cluster],
            node.dist_address(),
            node.cookie_file()
        )
    }

    /// Removes the links, which would otherwise try for ever, and restores the clusters' names.
    async fn finish(self) {
        for broker in &self.brokers {
            remove_links(broker.node()).await;
            admin::put(broker.node(), "cluster-name", self.first_name.clone()).await;
        }
    }
}

pub(crate) async fn remove_links(node: &Node) {
    for parameter in items(&admin::get(node, "parameters").await) {
        let segment = |field| admin::path_segment(crate::support::text(&parameter[field]));
        let path = ["component", "vhost", "name"].map(segment).join("/");
        admin::delete(node, &format!("parameters/{path}")).await;
    }
}

/// Waits until so many shovels and federation links run on the node.
pub(crate) async fn wait_for_links(node: &Node, count: usize) {
    until(&format!("{count} links run"), async || {
        let shovels = admin::get(node, "shovels").await;
        let federation = admin::get(node, "federation-links").await;
        let links = items(&shovels).iter().chain(items(&federation));
        let is_running = |link: &&Value| link["state"] == "running" || link["status"] == "running";
        links.filter(is_running).count() == count
    })
    .await;
}
