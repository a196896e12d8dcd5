//! The routing tables of RabbitMQ 3.8 to 4.3: their names, and how to tell them by their rows.
//!
//! A trie is a topic exchange's routing table: a tree with one edge for each word of a binding key.
//! Khepri's trie has had five versions. A variant without `Khepri` in its name is Mnesia's table,
//! except for `Rings` and `Unused`. A row's shape is its record name and its fields.

use crate::model::node::MetadataStore;
use crate::read::term::Term;

/// A table of the broker's. Tables whose rows have the same shape and meaning share a variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BrokerTable {
    /// The bindings that the broker lists.
    Route,
    /// The bindings that a restart reloads.
    DurableRoute,
    /// The bindings by exchange and key, for direct exchanges.
    IndexRoute,
    TrieEdge,
    TrieBinding,
    /// The counts of edges and bindings at each node of the trie.
    TrieNode,
    /// The bindings that the broker lists.
    KhepriBinding,
    /// The bindings in the Khepri store itself, which is not a table.
    KhepriStore,
    /// The bindings by exchange and key, for both direct and fanout exchanges.
    KhepriIndexRoute,
    /// The later index by exchange and key, for direct exchanges.
    KhepriBySourceKey,
    /// The later index by exchange alone, for fanout exchanges.
    KhepriBySource,
    /// The trie of versions 1 and 2, which differ only in their name.
    KhepriTrie,
    KhepriTrieV3,
    /// The edges of trie version 4 or 5. The form of the root shows which version it is.
    KhepriEdges,
    /// The bindings of trie version 4 or 5.
    KhepriLeaves,
    /// The buckets of consistent-hash exchanges.
    Rings,
    /// A table of bindings that no message is routed with.
    Unused,
}

const NAMES: [(&str, BrokerTable); 23] = [
    ("rabbit_route", BrokerTable::Route),
    ("rabbit_durable_route", BrokerTable::DurableRoute),
    ("rabbit_semi_durable_route", BrokerTable::Unused),
    ("rabbit_reverse_route", BrokerTable::Unused),
    ("rabbit_index_route", BrokerTable::IndexRoute),
    ("rabbit_topic_trie_edge", BrokerTable::TrieEdge),
    ("rabbit_topic_trie_binding", BrokerTable::TrieBinding),
    ("rabbit_topic_trie_node", BrokerTable::TrieNode),
    ("rabbit_khepri_binding", BrokerTable::KhepriBinding),
    ("rabbit_khepri_bindings", BrokerTable::KhepriBinding),
    ("rabbitmq_metadata", BrokerTable::KhepriStore),
    ("rabbit_khepri_index_route", BrokerTable::KhepriIndexRoute),
    (
        "rabbit_khepri_route_by_source_key",
        BrokerTable::KhepriBySourceKey,
    ),
    ("rabbit_khepri_route_by_source", BrokerTable::KhepriBySource),
    ("rabbit_khepri_topic_trie", BrokerTable::KhepriTrie),
    ("rabbit_khepri_topic_trie_v2", BrokerTable::KhepriTrie),
    ("rabbit_khepri_topic_trie_v3", BrokerTable::KhepriTrieV3),
    ("rabbit_khepri_topic_trie_v4", BrokerTable::KhepriEdges),
    ("rabbit_khepri_topic_trie_v5", BrokerTable::KhepriEdges),
    ("rabbit_khepri_topic_binding_v4", BrokerTable::KhepriLeaves),
    ("rabbit_khepri_topic_binding_v5", BrokerTable::KhepriLeaves),
    (
        "rabbit_exchange_type_consistent_hash_ring_state",
        BrokerTable::Rings,
    ),
    ("consistent_hash_ring_state", BrokerTable::Rings),
];

impl BrokerTable {
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        NAMES
            .iter()
            .find(|(table_name, _)| table_name.as_bytes() == name)
            .map(|(_, table)| *table)
    }

    /// The longest table name that occurs in a command line or a file name, and its table.
    pub(crate) fn mentioned_in(text: &str) -> Option<(&'static str, Self)> {
        NAMES
            .iter()
            .filter(|(name, _)| text.contains(name))
            .max_by_key(|(name, _)| name.len())
            .copied()
    }

    /// The first of the table's names.
    pub(crate) fn name(self) -> &'static str {
        NAMES
            .iter()
            .find(|(_, table)| *table == self)
            .map_or("", |(name, _)| name)
    }

    /// The table that a row looks like. Several tables share the shapes `route` and
    /// `index_route`: see [`Self::shape`].
    pub(crate) fn of_row(row: &Term) -> Option<Self> {
        let Term::Tuple(fields) = row else {
            return None;
        };
        let record_name = fields.first()?.as_atom();
        let table = match (record_name, fields.as_slice()) {
            (Some(b"route"), _) => Self::Route,
            (Some(b"reverse_route"), _) => Self::Unused,
            (Some(b"index_route"), _) => Self::IndexRoute,
            (Some(b"route_by_source"), _) => Self::KhepriBySource,
            (Some(b"topic_trie_binding"), _) => Self::TrieBinding,
            (Some(b"topic_trie_node"), _) => Self::TrieNode,
            (Some(b"topic_trie_edge_v2"), _) => Self::KhepriTrieV3,
            // Both stores use this record. Only Mnesia's has a binary as its last field.
            (Some(b"topic_trie_edge"), [_, _, Term::Binary(_)]) => Self::TrieEdge,
            (Some(b"topic_trie_edge"), _) => Self::KhepriTrie,
            (Some(b"chx_hash_ring"), _) => Self::Rings,
            // Trie versions 4 and 5 have no record names. An edge is `{Key, Child, ChildCount}` and
            // a binding is `{Key}`, where the key has three parts.
            (None, [Term::Tuple(key), _, Term::Integer(_)]) if key.len() == 3 => Self::KhepriEdges,
            (None, [Term::Tuple(key)]) if key.len() == 3 => Self::KhepriLeaves,
            _ => return None,
        };
        Some(table)
    }

    /// What [`Self::of_row`] returns for the rows of this table.
    pub(crate) fn shape(self) -> Self {
        match self {
            Self::DurableRoute | Self::KhepriBinding => Self::Route,
            Self::KhepriIndexRoute | Self::KhepriBySourceKey => Self::IndexRoute,
            other => other,
        }
    }

    /// The metadata store that has this table. `None` for a table that does not show the store.
    pub(crate) fn store(self) -> Option<MetadataStore> {
        match self {
            Self::Route
            | Self::DurableRoute
            | Self::IndexRoute
            | Self::TrieEdge
            | Self::TrieBinding
            | Self::TrieNode => Some(MetadataStore::Mnesia),
            Self::Rings | Self::Unused => None,
            // Every variant with `Khepri` in its name.
            _ => Some(MetadataStore::Khepri),
        }
    }
}
