//! Kills bindings the way production does: it restarts a node of a Mnesia cluster, and writes to no
//! table.
//!
//! The surviving nodes delete the stopped node's transient queues ten at a time, but remove their
//! trie rows only after the last batch. A client that binds again in between writes the same row
//! again, and the late removal then deletes it.
//!
//! To kill a binding is to make it dead: still listed, but missing from the routing table. A trie
//! row is a binding's entry in the routing table of a topic exchange.

use std::time::{Duration, Instant};

use amqprs::channel::{QueueDeclareArguments, QueueDeleteArguments};
use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::client::{Answer, Client};
use crate::node::{Node, path_segment};

const EXCHANGE: &str = "provisioning";
const QUEUES: usize = 120;
const CLIENTS: usize = 4;
const MAX_RESTARTS: usize = 8;
const SERVICES: [&str; 8] = [
    "billing",
    "inventory",
    "shipping",
    "search",
    "audit",
    "mailer",
    "pricing",
    "support",
];

/// What a restart did, as real publishes show it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Incident {
    /// The source of all the bindings.
    pub exchange: &'static str,
    /// The queue and key of each binding that is listed but that no node routes, sorted.
    pub dead: Vec<(String, String)>,
    /// The queue and key of every listed binding, sorted.
    pub listed: Vec<(String, String)>,
    /// When RabbitMQ ran on the restarted node again.
    pub returned_at: Instant,
}

/// The transient queue of one instance of a service, and the key that binds it.
struct Subscription {
    queue: String,
    key: String,
}

impl Subscription {
    fn numbered(number: usize) -> Self {
        let service = SERVICES[number % SERVICES.len()];
        let instance = number / SERVICES.len();
        Self {
            queue: format!("{service}-{instance:02}"),
            key: format!("m.event.{service}.{instance:02}"),
        }
    }

    async fn declare(&self, client: &mut Client) -> Result<()> {
        let declare = QueueDeclareArguments::new(&self.queue)
            .auto_delete(true)
            .finish();
        client.channel().await?.queue_declare(declare).await?;
        client
            .bind(EXCHANGE, &self.queue, &self.key, &Value::Null)
            .await
    }

    /// Tries until the broker agrees, as a client library does when it recovers.
    async fn recover(&self, client: &mut Client, node: &Node, vhost: &str) -> Result<()> {
        // With a pause of 10 ms after each failure, this keeps trying for at least 10 seconds.
        for _ in 0..1000 {
            // amqprs leaves a call unanswered when the broker closes the connection instead.
            let attempt = timeout(Duration::from_secs(20), self.declare(client)).await;
            if let Ok(Ok(())) = attempt {
                return Ok(());
            }
            sleep(Duration::from_millis(10)).await;
            if !client.connection.is_open() {
                *client = Client::connect(node, vhost).await?;
            }
        }
        bail!(
            "queue {:?} could not be declared again after the restart. Start a new lab, and try \
             again",
            self.queue
        )
    }
}

/// Restarts the first node until that has killed a binding in this vhost.
///
/// The fault is a race. One restart is nearly always enough.
pub async fn restart_incident(nodes: &[Node], vhost: &str) -> Result<Incident> {
    for _ in 0..MAX_RESTARTS {
        let incident = restart_under_clients(nodes, vhost).await?;
        if !incident.dead.is_empty() {
            return Ok(incident);
        }
    }
    bail!("{MAX_RESTARTS} restarts left no dead binding. That depends on timing, so try again")
}

/// Restarts the first node once, as [`restart_incident`] does. No binding may be dead afterwards,
/// because none died or because something has repaired them already.
pub async fn restart_under_clients(nodes: &[Node], vhost: &str) -> Result<Incident> {
    let [victim, survivors @ ..] = nodes else {
        bail!("the lab has no node to restart. Start a new lab with --nodes 3")
    };
    ensure!(
        !survivors.is_empty(),
        "a restart leaves dead bindings only in a cluster. Start a new lab with --nodes 3"
    );
    let khepri_answer = victim.eval("catch rabbit_khepri:is_enabled().").await?;
    ensure!(
        khepri_answer != "true",
        "a restart leaves dead bindings only on Mnesia, and this lab uses Khepri. Start a new lab \
         with --store mnesia"
    );
    restart_once(victim, survivors, vhost).await?;
    let returned_at = Instant::now();
    recover_vanished_queues(&survivors[0], vhost).await?;
    find_dead_bindings(nodes, vhost, returned_at).await
}

/// A client can be so early that it declares and binds the old queue, which is deleted after that.
/// Its trie row may then stay behind. A real consumer is told of the deletion, and declares again.
async fn recover_vanished_queues(node: &Node, vhost: &str) -> Result<()> {
    let listed = listed_bindings(node, vhost).await?;
    let mut client = Client::connect(node, vhost).await?;
    for subscription in (0..QUEUES).map(Subscription::numbered) {
        if listed.iter().all(|(queue, _)| *queue != subscription.queue) {
            subscription.recover(&mut client, node, vhost).await?;
        }
    }
    Ok(())
}

/// Stops and starts `victim`, while clients on the surviving nodes declare its queues again.
async fn restart_once(victim: &Node, survivors: &[Node], vhost: &str) -> Result<()> {
    let victim_client = declare_queues_on(victim, vhost).await?;

    let (announce_stop, stop_signal) = watch::channel(false);
    let mut recovering_clients = JoinSet::new();
    for client_number in 0..CLIENTS {
        let node = survivors[client_number % survivors.len()].clone();
        let vhost = vhost.to_owned();
        let mut stop_signal = stop_signal.clone();
        let mut client = Client::connect(&node, &vhost).await?;
        recovering_clients.spawn(async move {
            stop_signal.wait_for(|stopped| *stopped).await?;
            // The clients share the queues out between them.
            for number in (client_number..QUEUES).step_by(CLIENTS) {
                let subscription = Subscription::numbered(number);
                subscription.recover(&mut client, &node, &vhost).await?;
            }
            anyhow::Ok(())
        });
    }

    // Real clients react as soon as their connection closes, long before the node has stopped.
    let notice_stop = async {
        while victim_client.connection.is_open() {
            sleep(Duration::from_millis(1)).await;
        }
        announce_stop.send_replace(true);
        Ok(())
    };
    tokio::try_join!(victim.eval("rabbit:stop()."), notice_stop)?;
    for recovery in recovering_clients.join_all().await {
        recovery?;
    }
    victim.eval("rabbit:start().").await?;
    Ok(())
}

/// Declares all the queues so that they live on this node, and returns the client that did it.
async fn declare_queues_on(node: &Node, vhost: &str) -> Result<Client> {
    let mut client = Client::connect(node, vhost).await?;
    client.exchange(EXCHANGE, "topic", &Value::Null).await?;
    for number in 0..QUEUES {
        let subscription = Subscription::numbered(number);
        // After an earlier restart, the queue already exists on another node.
        let delete = QueueDeleteArguments::new(&subscription.queue);
        client.channel().await?.queue_delete(delete).await?;
        subscription.declare(&mut client).await?;
    }
    Ok(client)
}

/// Publishes each listed key through each node. A binding is dead if every node returns its key.
async fn find_dead_bindings(nodes: &[Node], vhost: &str, returned_at: Instant) -> Result<Incident> {
    let listed = listed_bindings(&nodes[0], vhost).await?;
    // Every binding counts as dead until some node routes its key. Each queue has one binding.
    let mut dead = listed.clone();
    for node in nodes {
        let mut client = Client::connect(node, vhost).await?;
        for (queue, key) in &listed {
            let answer = client.publish(EXCHANGE, key, &Value::Null, b"").await?;
            if answer != Answer::Returned {
                // The binding works through this node. Remove our test message from its queue.
                client.purge(queue).await?;
                dead.retain(|(dead_queue, _)| dead_queue != queue);
            }
        }
    }
    Ok(Incident {
        exchange: EXCHANGE,
        dead,
        listed,
        returned_at,
    })
}

/// The queue and key of each binding to a queue that the management API lists, sorted.
async fn listed_bindings(node: &Node, vhost: &str) -> Result<Vec<(String, String)>> {
    let vhost = path_segment(vhost);
    let path = format!("exchanges/{vhost}/{EXCHANGE}/bindings/source");
    let bindings = node.api("GET", &path, None).await?;
    let mut listed = Vec::new();
    let bindings = bindings.as_array().into_iter().flatten();
    // A repair that is under way binds its bridge to the exchange.
    for binding in bindings.filter(|it| it["destination_type"] == "queue") {
        let queue = binding["destination"].as_str().unwrap_or_default();
        let key = binding["routing_key"].as_str().unwrap_or_default();
        listed.push((queue.to_owned(), key.to_owned()));
    }
    listed.sort();
    Ok(listed)
}
