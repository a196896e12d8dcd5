//! Declares generated topologies on real brokers, publishes into them, and sees where messages end.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use amqprs::BasicProperties;
use amqprs::channel::ConsumerMessage;
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;
use unrouted_lab::Answer;

use super::generator::{Generator, Publish, QueueRole, Site, VHOSTS};
use super::{CLUSTER_NAMES, TwoClusters, wait_for_links};
use crate::harness::{TestClient, admin};
use crate::support::until;

/// After so long, the test stops waiting for a message and reports that it is missing.
const PATIENCE: Duration = Duration::from_secs(90);

/// The queues that one message ends in, as `cluster vhost queue`, each with its number of copies.
pub(super) type Ends = BTreeMap<String, usize>;

pub(super) fn end(site: Site, queue: &str) -> String {
    format!("{} {} {queue}", CLUSTER_NAMES[site.cluster], site.vhost)
}

/// The clients that publish the messages and collect them again. A body is the message's number.
pub(super) struct Observer {
    clients: BTreeMap<Site, TestClient>,
    senders: BTreeMap<Site, TestClient>,
    consumers: Vec<(String, TestClient, UnboundedReceiver<ConsumerMessage>)>,
}

impl Observer {
    /// Declares the topologies, and waits until their links run.
    pub(super) async fn declare(clusters: &TwoClusters, generated: &Generator) -> Self {
        let mut observer = Self {
            clients: BTreeMap::new(),
            senders: BTreeMap::new(),
            consumers: Vec::new(),
        };
        for (cluster, definitions) in generated.definitions.iter().enumerate() {
            let node = clusters.node(cluster);
            for vhost in VHOSTS {
                let client = TestClient::in_new_vhost(node, vhost).await;
                let site = Site { cluster, vhost };
                observer.clients.insert(site, client);
                observer
                    .senders
                    .insert(site, TestClient::connect(node, vhost).await);
            }
            // A link would declare what it does not find, with other arguments.
            let mut without_links = definitions.clone();
            without_links["parameters"] = json!([]);
            admin::post(node, "definitions", without_links).await;
        }
        for (site, queue, role) in &generated.queues {
            if *role == QueueRole::Consumed {
                let mut client = TestClient::connect(clusters.node(site.cluster), site.vhost).await;
                let deliveries = client.consume(queue).await;
                observer
                    .consumers
                    .push((end(*site, queue), client, deliveries));
            }
        }
        for (cluster, definitions) in generated.definitions.iter().enumerate() {
            let links = json!({"parameters": definitions["parameters"]});
            admin::post(clusters.node(cluster), "definitions", links).await;
        }
        for (cluster, count) in generated.link_counts.into_iter().enumerate() {
            wait_for_links(clusters.node(cluster), count).await;
        }
        let mut last = Vec::new();
        until("federation has copied all bindings", async || {
            let mut now = Vec::new();
            for cluster in 0..2 {
                now.push(admin::get(clusters.node(cluster), "bindings").await);
            }
            std::mem::replace(&mut last, now) == last
        })
        .await;
        observer
    }

    /// Gives whether the broker routed the message.
    pub(super) async fn publish(&mut self, index: usize, publish: &Publish) -> bool {
        let body = index.to_string().into_bytes();
        let client = self.clients.get_mut(&publish.site).unwrap();
        let Some(expiration) = publish.expiration else {
            let sent =
                client.publish_with(&publish.exchange, &publish.key, &publish.headers, &body);
            return sent.await == Answer::Confirmed;
        };
        let properties = BasicProperties::default()
            .with_expiration(expiration)
            .finish();
        // Such a message names its queue. It is sent without waiting, on a connection of its own.
        let sender = self.senders.get_mut(&publish.site).unwrap();
        sender
            .send(&publish.exchange, &publish.key, properties, &body)
            .await;
        true
    }

    /// Collects messages until all have come that should, and twice in a row nothing has moved.
    pub(super) async fn ends(&mut self, generated: &Generator, predicted: &[Ends]) -> Vec<Ends> {
        let mut observed = vec![Ends::new(); predicted.len()];
        let started = Instant::now();
        let mut quiet_sweeps = 0;
        until("all messages have come to their end", async || {
            let has_moved = self.sweep(generated, &mut observed).await;
            let total = |ends: &[Ends]| ends.iter().flat_map(Ends::values).sum::<usize>();
            let is_quiet = !has_moved && total(&observed) >= total(predicted);
            quiet_sweeps = if is_quiet { quiet_sweeps + 1 } else { 0 };
            quiet_sweeps == 2 || started.elapsed() > PATIENCE
        })
        .await;
        observed
    }

    /// Gives whether any queue held a message.
    async fn sweep(&mut self, generated: &Generator, observed: &mut [Ends]) -> bool {
        let mut arrivals = Vec::new();
        let mut is_under_way = false;
        for (site, queue, role) in &generated.queues {
            let client = self.clients.get_mut(site).unwrap();
            match role {
                QueueRole::End => {
                    let bodies = client.take_bodies(queue).await;
                    arrivals.extend(bodies.into_iter().map(|body| (end(*site, queue), body)));
                }
                QueueRole::Passage => is_under_way |= client.depth(queue).await > 0,
                QueueRole::Consumed => {}
            }
        }
        for (name, _, deliveries) in &mut self.consumers {
            while let Ok(delivery) = deliveries.try_recv() {
                arrivals.push((name.clone(), delivery.content.unwrap()));
            }
        }
        let has_moved = is_under_way || !arrivals.is_empty();
        for (name, body) in arrivals {
            let index: usize = String::from_utf8(body).unwrap().parse().unwrap();
            *observed[index].entry(name).or_default() += 1;
        }
        has_moved
    }
}
