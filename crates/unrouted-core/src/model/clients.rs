//! The applications that were consuming from or publishing to one vhost when it was read.
//!
//! They are read only for the commands that show them. They never count as a change of topology.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

/// A list is `None` if the broker or file that was read did not give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clients {
    /// Sorted by queue.
    pub(crate) consumers: Option<Vec<Consumer>>,
    /// The open AMQP 0-9-1 channels that have published. The broker counts them every few seconds,
    /// and forgets a channel when it closes. So a short-lived publisher is not here.
    pub(crate) publishers: Option<Vec<PublishingChannel>>,
    /// Sorted by queue. A queue that is not listed has had no traffic that the broker counted.
    pub(crate) queue_activity: Option<Vec<QueueActivity>>,
    /// How many messages clients have published to each exchange, sorted by exchange. It lists no
    /// exchange without any. Only the management API gives it, a few seconds late. Node access
    /// gives the snapshot's `traffic` instead.
    pub(crate) published_to_exchanges: Option<Vec<(Name, u64)>>,
}

impl Clients {
    pub(crate) fn is_unread(&self) -> bool {
        *self == Self::default()
    }

    /// The consumers of a queue. `None` if they were not read.
    pub(crate) fn consumers_of(&self, queue: &Name) -> Option<&[Consumer]> {
        let consumers = self.consumers.as_deref()?;
        let start = consumers.partition_point(|consumer| consumer.queue < *queue);
        let end = consumers.partition_point(|consumer| consumer.queue <= *queue);
        consumers.get(start..end)
    }

    pub(crate) fn activity_of(&self, queue: &Name) -> Option<&QueueActivity> {
        let queues = self.queue_activity.as_deref()?;
        let index = queues.binary_search_by(|activity| activity.queue.cmp(queue));
        queues.get(index.ok()?)
    }

    pub(crate) fn restore_order(&mut self) {
        if let Some(consumers) = &mut self.consumers {
            consumers.sort();
        }
        if let Some(publishers) = &mut self.publishers {
            publishers.sort();
        }
        if let Some(queues) = &mut self.queue_activity {
            queues.sort();
        }
        if let Some(exchanges) = &mut self.published_to_exchanges {
            exchanges.sort();
        }
    }
}

/// Who is at the other end of a connection. A field is `None` if the broker did not give it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ClientConnection {
    /// The name that the application gave its connection, such as `billing-worker`.
    pub(crate) given_name: Option<Name>,
    /// The broker's name for it, such as `10.0.0.7:50312 -> 10.0.0.2:5672`.
    pub(crate) name: Option<Name>,
    pub(crate) user: Option<Name>,
    /// The client's IP address or host name.
    pub(crate) host: Option<Name>,
    /// As the management UI shows it, such as `AMQP 0-9-1` or `MQTT 3.1.1`.
    pub(crate) protocol: Option<Name>,
    /// The client library, such as `Pika Python Client Library`.
    pub(crate) product: Option<Name>,
}

/// Some applications name their connection after its URI, with the user and the password in it.
pub(crate) fn without_credentials(given_name: &Name) -> Name {
    let text = given_name.lossy();
    let Some((scheme, rest)) = text.split_once("://") else {
        return given_name.clone();
    };
    let after_password = rest.rsplit('@').next().unwrap_or_default();
    // The query can hold a password too.
    let address = after_password.split('?').next().unwrap_or_default();
    format!("{scheme}://{address}").into()
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Consumer {
    pub(crate) queue: Name,
    pub(crate) connection: ClientConnection,
    pub(crate) tag: Name,
    /// How many unacknowledged messages it may hold. 0 means no limit.
    pub(crate) prefetch: u64,
    /// Whether it acknowledges. If not, a message leaves the queue as soon as it is sent.
    pub(crate) acks: bool,
    /// False while it waits for its turn as the queue's single active consumer.
    pub(crate) is_active: bool,
    /// The unacknowledged messages of its whole channel, which may have other consumers too.
    pub(crate) channel_unacknowledged: Option<u64>,
    /// Whether this is the consumer of a shovel or a federation link, and not of an application.
    pub(crate) is_link: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PublishingChannel {
    pub(crate) connection: ClientConnection,
    pub(crate) assurance: PublishAssurance,
    /// The exchanges that it has published to, sorted. The default exchange has the empty name.
    /// `None` if the broker did not say, as the management API does not for very many channels.
    pub(crate) exchanges: Option<Vec<Name>>,
    /// Whether this is the channel of a shovel or a federation link, and not of an application.
    pub(crate) is_link: bool,
}

/// How a publisher learns that the broker has accepted a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum PublishAssurance {
    /// It does not.
    Nothing,
    Confirms,
    Transaction,
}

/// What the management plugin has counted for one queue. Node access gives only `ready_bytes`.
///
/// The counts are a few seconds late, and start again when a node does. They cover only what
/// passes an AMQP 0-9-1 channel, so a dead letter that enters the queue is not in `published`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct QueueActivity {
    pub(crate) queue: Name,
    pub(crate) published: u64,
    /// Deliveries and gets that need an acknowledgement, including the repeated ones.
    pub(crate) delivered: u64,
    /// Deliveries and gets that need none.
    pub(crate) delivered_without_ack: u64,
    pub(crate) redelivered: u64,
    pub(crate) acknowledged: u64,
    /// The size of the bodies of the messages that wait for a consumer.
    pub(crate) ready_bytes: Option<u64>,
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn a_connection_that_is_named_after_its_uri_loses_its_password() {
        for (given, kept) in [
            ("amqp://svc:s3c@r3t@mq:5672/shop", "amqp://mq:5672/shop"),
            (
                "worker amqps://mq/shop?password=s3cr3t",
                "worker amqps://mq/shop",
            ),
            ("billing@host-7", "billing@host-7"),
        ] {
            assert_eq!(without_credentials(&given.into()), *kept);
        }
    }
}
