//! Gives each test a broker: a shared one that earlier tests have used, or a private one.
//!
//! Booting a node takes several CPU seconds, which is more than most tests need for themselves.
//! So a shared broker goes back into a pool when its test ends. Only one test has it at a time,
//! which lets that test check all vhosts, add users, or pause the node.

use std::sync::Mutex;

use anyhow::Result;
use unrouted_lab::{Cluster, Node, Options, Server};

use super::admin::path_segment;
use super::client::TestClient;
use super::version::RabbitVersion;
use crate::support::{free_port, items, text};

/// The shared brokers that no test is using. This list is never dropped, but the lab stops its
/// nodes and removes their files when the test process ends.
static POOL: Mutex<Vec<IdleBroker>> = Mutex::new(Vec::new());

struct IdleBroker {
    version: RabbitVersion,
    plugins: Plugins,
    cluster: Cluster,
}

/// The plugins of a shared broker. Each one makes a node slower to boot.
#[derive(Clone, Copy, PartialEq)]
enum Plugins {
    ExchangeTypes,
    LinksAndProtocols,
}

impl Plugins {
    fn options(self) -> Options {
        let mut options = Options::default();
        match self {
            Self::ExchangeTypes => {
                options.plugins = vec!["rabbitmq_recent_history_exchange".into()];
            }
            Self::LinksAndProtocols => {
                let plugins = [
                    "rabbitmq_shovel_management",
                    "rabbitmq_federation_management",
                    "rabbitmq_mqtt",
                    "rabbitmq_stomp",
                    "rabbitmq_amqp1_0",
                ];
                options.plugins = plugins.map(String::from).into();
                options.configuration = vec![
                    format!("mqtt.listeners.tcp.1 = 127.0.0.1:{}", free_port()),
                    format!("stomp.listeners.tcp.1 = 127.0.0.1:{}", free_port()),
                ];
            }
        }
        options
    }
}

/// The broker of one test.
pub(crate) struct TestBroker {
    version: RabbitVersion,
    /// `None` only while this value is dropped.
    cluster: Option<Cluster>,
    /// `None` for a private broker, which does not go back into the pool.
    shared_with: Option<Plugins>,
}

impl TestBroker {
    /// One node that has only an empty vhost `/` and the user `guest`.
    ///
    /// Its message counters may still hold numbers from earlier tests. The test may leave vhosts
    /// and users behind, but nothing else: no damaged routing table, alarm, tracing or setting.
    /// A test that needs more than that takes a [private](Self::private) broker.
    pub(crate) async fn shared(version: RabbitVersion) -> Self {
        Self::shared_cluster(version, 1).await
    }

    /// The same as [`Self::shared`], with several nodes.
    pub(crate) async fn shared_cluster(version: RabbitVersion, size: usize) -> Self {
        Self::from_pool(version, size, Plugins::ExchangeTypes).await
    }

    /// The same as [`Self::shared`], with shovels, federation, MQTT, STOMP and AMQP 1.0.
    pub(crate) async fn shared_with_plugins(version: RabbitVersion) -> Self {
        Self::from_pool(version, 1, Plugins::LinksAndProtocols).await
    }

    /// The same as [`Self::shared_with_plugins`], but no later test gets this broker. A plugin that
    /// a test has stopped and started by hand does not work as before.
    pub(crate) async fn last_use_with_plugins(version: RabbitVersion) -> Self {
        let mut broker = Self::shared_with_plugins(version).await;
        broker.shared_with = None;
        broker
    }

    async fn from_pool(version: RabbitVersion, size: usize, plugins: Plugins) -> Self {
        let cluster = match take_from_pool(version, size, plugins).await {
            Some(cluster) => cluster,
            None => boot(version, size, plugins.options()).await,
        };
        Self {
            version,
            cluster: Some(cluster),
            shared_with: Some(plugins),
        }
    }

    /// One new node, which is stopped when the test ends.
    pub(crate) async fn private(version: RabbitVersion) -> Self {
        Self::private_cluster(version, 1).await
    }

    pub(crate) async fn private_cluster(version: RabbitVersion, size: usize) -> Self {
        Self::not_shared(version, boot(version, size, Options::default()).await)
    }

    /// One new node with its own plugins or configuration.
    pub(crate) async fn private_with(version: RabbitVersion, options: Options) -> Self {
        Self::private_cluster_with(version, 1, options).await
    }

    pub(crate) async fn private_cluster_with(
        version: RabbitVersion,
        size: usize,
        options: Options,
    ) -> Self {
        Self::not_shared(version, boot(version, size, options).await)
    }

    fn not_shared(version: RabbitVersion, cluster: Cluster) -> Self {
        Self {
            version,
            cluster: Some(cluster),
            shared_with: None,
        }
    }

    pub(crate) fn nodes(&self) -> &[Node] {
        self.cluster.as_ref().unwrap().nodes()
    }

    /// The first node.
    pub(crate) fn node(&self) -> &Node {
        &self.nodes()[0]
    }

    /// Connects to the vhost `/` on the first node.
    pub(crate) async fn client(&self) -> TestClient {
        TestClient::connect(self.node(), "/").await
    }

    /// The lab's cluster, to kill or revive a node.
    pub(crate) fn cluster_mut(&mut self) -> &mut Cluster {
        self.cluster.as_mut().unwrap()
    }
}

impl Drop for TestBroker {
    fn drop(&mut self) {
        // A test that fails may leave its broker in any state.
        if let Some(plugins) = self.shared_with
            && !std::thread::panicking()
        {
            POOL.lock().unwrap().push(IdleBroker {
                version: self.version,
                plugins,
                cluster: self.cluster.take().unwrap(),
            });
        }
    }
}

async fn boot(version: RabbitVersion, size: usize, mut options: Options) -> Cluster {
    options.store = Some(version.store);
    let server = Server::obtain(Some(version.number)).unwrap();
    Cluster::start(&server, size, &options).await.unwrap()
}

/// Takes a matching broker out of the pool and cleans it. One that cannot be cleaned is stopped.
async fn take_from_pool(version: RabbitVersion, size: usize, plugins: Plugins) -> Option<Cluster> {
    let cluster = {
        let mut pool = POOL.lock().unwrap();
        let matches = |idle: &IdleBroker| {
            idle.version == version && idle.plugins == plugins && idle.cluster.nodes().len() == size
        };
        let position = pool.iter().position(matches)?;
        pool.remove(position).cluster
    };
    if has_federated(&cluster.nodes()[0]).await {
        return None;
    }
    if let Err(error) = remove_vhosts_and_users(&cluster.nodes()[0]).await {
        eprintln!("starting a new broker, because a shared one could not be cleaned: {error:#}");
        return None;
    }
    Some(cluster)
}

/// Cleaning would delete vhosts under running federation links, and a later test relies on new
/// links starting at once.
async fn has_federated(node: &Node) -> bool {
    let upstreams = node
        .api("GET", "parameters/federation-upstream", None)
        .await;
    upstreams.is_ok_and(|upstreams| !items(&upstreams).is_empty())
}

/// Leaves only the user `guest` and a new, empty vhost `/`.
async fn remove_vhosts_and_users(node: &Node) -> Result<()> {
    for vhost in items(&node.api("GET", "vhosts", None).await?) {
        let path = format!("vhosts/{}", path_segment(text(&vhost["name"])));
        node.api("DELETE", &path, None).await?;
    }
    for user in items(&node.api("GET", "users", None).await?) {
        if user["name"] != "guest" {
            let path = format!("users/{}", path_segment(text(&user["name"])));
            node.api("DELETE", &path, None).await?;
        }
    }
    node.add_vhost("/").await
}
