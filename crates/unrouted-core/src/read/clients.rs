//! Joins the broker's lists of connections, channels and consumers into each vhost's clients.
//!
//! The lists refer to each other by a *key*: a pid from a node, or a name from the API.

use std::collections::BTreeMap;

use crate::model::clients::{ClientConnection, Consumer, PublishAssurance, PublishingChannel};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;

#[derive(Default)]
pub(crate) struct ClientLists {
    pub(crate) connections: BTreeMap<Name, ClientConnection>,
    pub(crate) channels: BTreeMap<Name, ListedChannel>,
    /// By vhost, queue, the key of the channel, and tag. Each lacks what its channel will give.
    consumers: BTreeMap<(Name, Name, Name, Name), Consumer>,
    /// By vhost and the key of the channel, the exchanges that it has published to, if known.
    pub(crate) publishers: BTreeMap<(Name, Name), Option<Vec<Name>>>,
}

pub(crate) struct ListedChannel {
    pub(crate) connection: Name,
    /// `None` if the broker has not counted the channel yet.
    pub(crate) assurance: Option<PublishAssurance>,
    pub(crate) unacknowledged: Option<u64>,
}

/// From a channel's `confirm` and `transactional`.
pub(crate) fn assurance(
    confirms: Option<bool>,
    is_transactional: Option<bool>,
) -> Option<PublishAssurance> {
    match (confirms?, is_transactional?) {
        (true, _) => Some(PublishAssurance::Confirms),
        (false, true) => Some(PublishAssurance::Transaction),
        (false, false) => Some(PublishAssurance::Nothing),
    }
}

impl ClientLists {
    /// A consumer of a replicated queue can be listed on several nodes, and counts once.
    pub(crate) fn add_consumer(&mut self, vhost: Name, channel: Name, consumer: Consumer) {
        let key = (vhost, consumer.queue.clone(), channel, consumer.tag.clone());
        self.consumers.entry(key).or_insert(consumer);
    }

    pub(crate) fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// Gives each vhost its consumers, each completed from its channel and its connection. A vhost
    /// that has none gets an empty list, since `None` means unread.
    pub(crate) fn apply_consumers(&self, snapshot: &mut Snapshot) {
        for vhost in snapshot.vhosts.values_mut() {
            vhost.clients.consumers = Some(Vec::new());
        }
        for ((vhost, _, key, _), listed) in &self.consumers {
            let Some(vhost) = snapshot.vhosts.get_mut(vhost) else {
                continue;
            };
            let mut consumer = listed.clone();
            if let Some(connection) = self.connection_of(key) {
                consumer.connection = connection.clone();
            }
            let channel = self.channels.get(key);
            consumer.channel_unacknowledged = channel.and_then(|channel| channel.unacknowledged);
            // A local shovel has no connection, and is known by its tag.
            let is_local_shovel =
                consumer.connection.name.is_none() && consumer.tag.ends_with(b"_receiver");
            consumer.is_link = is_local_shovel || is_link(&consumer.connection);
            if consumer.is_link {
                // The user name is a part of the link's credentials, which are never kept.
                consumer.connection.user = None;
            }
            let consumers = vhost.clients.consumers.get_or_insert_default();
            consumers.push(consumer);
        }
        sort(snapshot);
    }

    /// Gives each vhost the channels that have published in it, or an empty list.
    pub(crate) fn apply_publishers(&self, snapshot: &mut Snapshot) {
        for vhost in snapshot.vhosts.values_mut() {
            vhost.clients.publishers = Some(Vec::new());
        }
        for ((vhost, key), exchanges) in &self.publishers {
            // A channel that has just closed is counted for a few more seconds, but is not listed.
            let assurance = self.channels.get(key).and_then(|channel| channel.assurance);
            let (Some(vhost), Some(assurance)) = (snapshot.vhosts.get_mut(vhost), assurance) else {
                continue;
            };
            let mut connection = self.connection_of(key).cloned().unwrap_or_default();
            let is_link = is_link(&connection);
            if is_link {
                connection.user = None;
            }
            let mut exchanges = exchanges.clone();
            if let Some(exchanges) = &mut exchanges {
                exchanges.sort();
            }
            let publishers = vhost.clients.publishers.get_or_insert_default();
            publishers.push(PublishingChannel {
                connection,
                assurance,
                exchanges,
                is_link,
            });
        }
        sort(snapshot);
    }

    /// The connection of the channel with this key. From RabbitMQ 3.12, an MQTT connection consumes
    /// without a channel, so `key` can also be that of a connection.
    fn connection_of(&self, key: &Name) -> Option<&ClientConnection> {
        match self.channels.get(key) {
            Some(channel) => self.connections.get(&channel.connection),
            None => self.connections.get(key),
        }
    }
}

/// Whether a shovel or a federation link opened this connection. Their plugins give their
/// connections these names, also on another broker.
fn is_link(connection: &ClientConnection) -> bool {
    connection.given_name.as_ref().is_some_and(|name| {
        name == "Shovel" || name.starts_with(b"Shovel ") || name.starts_with(b"Federation link")
    })
}

fn sort(snapshot: &mut Snapshot) {
    for vhost in snapshot.vhosts.values_mut() {
        vhost.clients.restore_order();
    }
}
