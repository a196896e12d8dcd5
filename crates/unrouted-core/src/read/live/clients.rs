//! Decodes the connections, channels and consumers that `clients.erl` sends.
//!
//! A page is one message of the script. A function that returns `Option` gives `None` for data that
//! it does not understand.

use super::Page;
use super::declared::ResourceName;
use crate::model::clients::{ClientConnection, Consumer, without_credentials};
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::read::clients::{ClientLists, ListedChannel, assurance};
use crate::read::term::Term;

#[derive(Default)]
pub(super) struct ClientPages {
    lists: ClientLists,
    lacks_consumers: bool,
    lacks_publishers: bool,
    lacks_connections: bool,
}

impl ClientPages {
    pub(super) const TAGS: [&'static [u8]; 4] = [
        b"client_connections",
        b"client_channels",
        b"client_consumers",
        b"client_publishers",
    ];

    /// Reads a page with one of [`Self::TAGS`]. The body is `unread` if the node gave no list.
    pub(super) fn handle(&mut self, page: &Page<'_>) -> Option<()> {
        if page.body.is_atom("unread") {
            match page.tag {
                b"client_publishers" => self.lacks_publishers = true,
                b"client_consumers" => self.lacks_consumers = true,
                // `client_connections` or `client_channels`. One flag stands for both.
                _ => self.lacks_connections = true,
            }
            return Some(());
        }
        for row in page.body.as_list()? {
            match page.tag {
                b"client_connections" => self.add_connection(row)?,
                b"client_channels" => self.add_channel(row)?,
                b"client_consumers" => self.add_consumer(row)?,
                // The only tag left is `client_publishers`.
                _ => self.add_publisher(row)?,
            }
        }
        Some(())
    }

    /// Adds the consumers and publishers to the snapshot, or a note if they could not be read. Call
    /// it only if every node was read, because a client can be connected to any of them.
    pub(super) fn finish(self, snapshot: &mut Snapshot) {
        if self.lacks_connections || self.lacks_consumers {
            let note = "consumers and publishers were not read, because a node has more than \
                        50,000 connections, channels or consumers, or lists them in a form that \
                        unrouted does not know. To see them, run `rabbitmqctl list_consumers` and \
                        `rabbitmqctl list_connections`";
            snapshot.notes.push(note.into());
            return;
        }
        self.lists.apply_consumers(snapshot);
        if !self.lacks_publishers {
            self.lists.apply_publishers(snapshot);
        }
    }

    fn add_connection(&mut self, row: &Term) -> Option<()> {
        let [pid, given_name, name, user, host, protocol, product] = row.as_tuple()?;
        let connection = ClientConnection {
            given_name: text(given_name).as_ref().map(without_credentials),
            name: text(name),
            user: text(user),
            host: text(host),
            protocol: text(protocol),
            product: text(product),
        };
        self.lists.connections.insert(key(pid), connection);
        Some(())
    }

    fn add_channel(&mut self, row: &Term) -> Option<()> {
        let [pid, connection, confirms, is_transactional, unacknowledged] = row.as_tuple()?;
        let channel = ListedChannel {
            connection: key(connection),
            assurance: assurance(confirms.as_flag(), is_transactional.as_flag()),
            unacknowledged: unacknowledged.as_integer(),
        };
        self.lists.channels.insert(key(pid), channel);
        Some(())
    }

    fn add_consumer(&mut self, row: &Term) -> Option<()> {
        let [queue, channel, tag, acks, prefetch, is_active] = row.as_tuple()?;
        let queue = ResourceName::decode(queue)?;
        let consumer = Consumer {
            queue: queue.name,
            tag: text(tag).unwrap_or_default(),
            prefetch: prefetch.as_integer().unwrap_or(0),
            acks: acks.as_flag().unwrap_or(true),
            is_active: is_active.as_flag().unwrap_or(true),
            ..Consumer::default()
        };
        self.lists.add_consumer(queue.vhost, key(channel), consumer);
        Some(())
    }

    /// Records that a channel has published to an exchange.
    fn add_publisher(&mut self, row: &Term) -> Option<()> {
        let [channel, exchange] = row.as_tuple()?;
        let exchange = ResourceName::decode(exchange)?;
        let publisher = self.lists.publishers.entry((exchange.vhost, key(channel)));
        let exchanges = publisher.or_default().get_or_insert_default();
        exchanges.push(exchange.name);
        Some(())
    }
}

/// The key by which the lists refer to a connection or a channel: its encoded pid. A pid has the
/// same encoding on every node.
fn key(pid: &Term) -> Name {
    match pid {
        Term::Handle(bytes) => bytes.as_ref().into(),
        other => other.encode().into(),
    }
}

/// The text of a field. `None` if it is empty or an atom: the broker has an atom such as
/// `undefined` or `unknown` where it has no value.
fn text(term: &Term) -> Option<Name> {
    let bytes = term.as_bytes()?;
    (!bytes.is_empty()).then(|| bytes.as_ref().into())
}
