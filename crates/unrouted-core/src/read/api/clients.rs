//! The management API's connections, channels and consumers, and its counts of messages.

use serde_json::Value as Json;

use super::{ApiReading, text};
use crate::model::clients::{ClientConnection, Consumer, QueueActivity, without_credentials};
use crate::model::name::Name;
use crate::read::clients::{ClientLists, ListedChannel, assurance};

impl ApiReading<'_> {
    /// Adds the replies of `/api/connections`, `/api/channels` and `/api/consumers`. Publishers are
    /// known only by their counts of messages, so they stay unread unless `counts_messages` says
    /// that the broker keeps such counts.
    pub fn add_clients(
        &mut self,
        connections: &[Json],
        channels: &[Json],
        consumers: &[Json],
        counts_messages: bool,
    ) {
        let mut lists = ClientLists::default();
        for connection in connections {
            add_connection(&mut lists, connection);
        }
        for channel in channels {
            add_channel(&mut lists, channel);
        }
        for consumer in consumers {
            add_consumer(&mut lists, consumer);
        }
        lists.apply_consumers(self.snapshot);
        if counts_messages {
            lists.apply_publishers(self.snapshot);
        }
    }

    /// `/api/queues/VHOST` and `/api/exchanges/VHOST`, with their `message_stats`.
    pub fn add_message_counts(&mut self, vhost: &Name, queues: &[Json], exchanges: &[Json]) {
        let Some(vhost) = self.snapshot.vhosts.get_mut(vhost) else {
            return;
        };
        let published = |exchange: &Json| {
            let count = exchange["message_stats"]["publish_in"].as_u64()?;
            (count > 0).then_some((text(&exchange["name"])?, count))
        };
        let clients = &mut vhost.clients;
        clients.queue_activity = Some(queues.iter().filter_map(activity).collect());
        clients.published_to_exchanges = Some(exchanges.iter().filter_map(published).collect());
        clients.restore_order();
    }
}

fn add_connection(lists: &mut ClientLists, object: &Json) {
    let properties = &object["client_properties"];
    let connection = ClientConnection {
        given_name: text(&properties["connection_name"])
            .as_ref()
            .map(without_credentials),
        name: text(&object["name"]),
        user: text(&object["user"]),
        host: host(&object["peer_host"]),
        protocol: text(&object["protocol"]),
        product: text(&properties["product"]),
    };
    if let Some(name) = connection.name.clone() {
        lists.connections.insert(name, connection);
    }
}

fn add_channel(lists: &mut ClientLists, object: &Json) {
    let Some(name) = text(&object["name"]) else {
        return;
    };
    if object["message_stats"]["publish"].as_u64().unwrap_or(0) > 0
        && let Some(vhost) = text(&object["vhost"])
    {
        // `None` says that the channel's exchanges are not known. The API gives them only with
        // `management.rates_mode = detailed`.
        lists.publishers.insert((vhost, name.clone()), None);
    }
    let confirms = object["confirm"].as_bool();
    let channel = ListedChannel {
        connection: text(&object["connection_details"]["name"]).unwrap_or_default(),
        assurance: assurance(confirms, object["transactional"].as_bool()),
        unacknowledged: object["messages_unacknowledged"].as_u64(),
    };
    lists.channels.insert(name, channel);
}

fn add_consumer(lists: &mut ClientLists, object: &Json) {
    let queue = &object["queue"];
    let (Some(vhost), Some(queue)) = (text(&queue["vhost"]), text(&queue["name"])) else {
        return;
    };
    let channel = &object["channel_details"];
    let consumer = Consumer {
        queue,
        // A fallback. `apply_consumers` replaces it if the list of connections has this one.
        connection: ClientConnection {
            name: text(&channel["connection_name"]),
            user: text(&channel["user"]),
            host: host(&channel["peer_host"]),
            ..ClientConnection::default()
        },
        tag: text(&object["consumer_tag"]).unwrap_or_default(),
        prefetch: object["prefetch_count"].as_u64().unwrap_or(0),
        acks: object["ack_required"].as_bool().unwrap_or(true),
        is_active: object["active"].as_bool().unwrap_or(true),
        ..Consumer::default()
    };
    // The API names no channel for MQTT and AMQP 1.0, whose consumers can have the same tag. Each
    // gets a made-up channel name, so that they are not taken for one consumer.
    let unnamed = || format!("unnamed {}", lists.consumer_count()).into();
    let key = text(&channel["name"]).unwrap_or_else(unnamed);
    lists.add_consumer(vhost, key, consumer);
}

/// A connection inside the broker has no host.
fn host(value: &Json) -> Option<Name> {
    text(value).filter(|host| host != "undefined" && host != "unknown")
}

/// A queue's counts of messages. `None` if the broker has counted nothing, and no bytes are ready.
fn activity(queue: &Json) -> Option<QueueActivity> {
    let counts = &queue["message_stats"];
    let ready_bytes = queue["message_bytes_ready"].as_u64();
    let has_counts = counts.as_object().is_some_and(|counts| !counts.is_empty());
    if !has_counts && ready_bytes.unwrap_or(0) == 0 {
        return None;
    }
    let count = |field: &str| counts[field].as_u64().unwrap_or(0);
    Some(QueueActivity {
        queue: text(&queue["name"])?,
        published: count("publish"),
        delivered: count("deliver").saturating_add(count("get")),
        delivered_without_ack: count("deliver_no_ack").saturating_add(count("get_no_ack")),
        redelivered: count("redeliver"),
        acknowledged: count("ack"),
        ready_bytes,
    })
}
