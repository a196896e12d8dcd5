//! Which tables each RabbitMQ version routes with.

use serde::{Deserialize, Serialize};

use crate::model::topology::ExchangeType;
use crate::read::term::Term;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Store {
    Mnesia,
    Khepri,
}

/// What a table is for, whatever it is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Listing,
    Stored,
    Trie,
    Index,
    BySource,
    Ring,
}

impl Role {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Listing => "binding table",
            Self::Stored => "durable binding table",
            Self::Trie => "topic trie",
            Self::Index => "routing index",
            Self::BySource => "fanout table",
            Self::Ring => "hash ring",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TrieVersion {
    /// Mnesia's edges and bindings, with the table of counts.
    Mnesia,
    /// The same without the counts, or Khepri's v1 and v2, which have none.
    Uncounted,
    /// Each edge counts the rows below it, the set of bindings as one.
    V3,
    /// Each edge counts the edges below it. All exchanges share a root.
    V4,
    /// As v4, with a root for each exchange.
    V5,
}

/// What was read from a node, and which table each exchange type routes with. `None` means not read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) store: Option<Store>,
    pub(crate) trie: Option<TrieVersion>,
    pub(crate) direct: Option<Role>,
    pub(crate) fanout: Option<Role>,
    pub(crate) listing: bool,
    pub(crate) durable: bool,
    pub(crate) rings: bool,
    /// Khepri before 4.2 leaves arguments out of its index, so twins share a row.
    pub(crate) index_drops_arguments: bool,
}

impl Layout {
    /// The tables that were read, in words.
    pub(crate) fn tables(&self) -> Vec<&'static str> {
        let flagged = [
            (self.listing, Role::Listing),
            (self.durable, Role::Stored),
            (self.trie.is_some(), Role::Trie),
            (self.rings, Role::Ring),
        ];
        let read = |role: &Role| {
            flagged.contains(&(true, *role)) || [self.direct, self.fanout].contains(&Some(*role))
        };
        [
            Role::Listing,
            Role::Stored,
            Role::Trie,
            Role::Index,
            Role::BySource,
            Role::Ring,
        ]
        .into_iter()
        .filter(read)
        .map(Role::describe)
        .collect()
    }

    /// The table that this type routes with, if it was read.
    pub(crate) fn routes_with(&self, kind: ExchangeType) -> Option<Role> {
        match kind {
            ExchangeType::Topic => self.trie.map(|_| Role::Trie),
            ExchangeType::Direct => self.direct,
            ExchangeType::Fanout | ExchangeType::ModulusHash | ExchangeType::RecentHistory => {
                self.fanout
            }
            ExchangeType::Headers | ExchangeType::Random => self.listing.then_some(Role::Listing),
            ExchangeType::ConsistentHash => self.rings.then_some(Role::Ring),
            ExchangeType::LocalRandom | ExchangeType::Delayed | ExchangeType::Other => None,
        }
    }

    pub(crate) fn keeps_arguments(&self, role: Role) -> bool {
        match role {
            Role::Trie => !matches!(self.trie, Some(TrieVersion::V4 | TrieVersion::V5)),
            Role::Index => !self.index_drops_arguments,
            Role::Ring => false,
            Role::Listing | Role::Stored | Role::BySource => true,
        }
    }
}

/// A table of the broker's, by the shape and meaning of its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum BrokerTable {
    Route,
    DurableRoute,
    IndexRoute,
    TrieEdge,
    TrieBinding,
    TrieNode,
    KhepriBinding,
    /// Not a table: the bindings in the Khepri store itself.
    KhepriStore,
    KhepriIndexRoute,
    KhepriBySourceKey,
    KhepriBySource,
    /// Versions 1 and 2, which differ only in name.
    KhepriTrie,
    KhepriTrieV3,
    /// Version 4 or 5; the root tells which.
    KhepriEdges,
    KhepriLeaves,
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
            .find(|(known, _)| known.as_bytes() == name)
            .map(|(_, table)| *table)
    }

    /// The longest table name that occurs in a command line or a file name.
    pub(crate) fn mentioned_in(text: &str) -> Option<(&'static str, Self)> {
        NAMES
            .iter()
            .filter(|(name, _)| text.contains(name))
            .max_by_key(|(name, _)| name.len())
            .copied()
    }

    pub(crate) fn name(self) -> &'static str {
        NAMES
            .iter()
            .find(|(_, table)| *table == self)
            .map_or("", |(name, _)| name)
    }

    /// The table that a row belongs to. Rows of `route` and of `index_route` look alike in several.
    pub(crate) fn of_row(row: &Term) -> Option<Self> {
        let Term::Tuple(fields) = row else {
            return None;
        };
        Some(match (fields.first()?.as_atom(), fields.as_slice()) {
            (Some(b"route"), _) => Self::Route,
            (Some(b"reverse_route"), _) => Self::Unused,
            (Some(b"index_route"), _) => Self::IndexRoute,
            (Some(b"route_by_source"), _) => Self::KhepriBySource,
            (Some(b"topic_trie_binding"), _) => Self::TrieBinding,
            (Some(b"topic_trie_node"), _) => Self::TrieNode,
            (Some(b"topic_trie_edge_v2"), _) => Self::KhepriTrieV3,
            (Some(b"topic_trie_edge"), [_, _, Term::Binary(_)]) => Self::TrieEdge,
            (Some(b"topic_trie_edge"), _) => Self::KhepriTrie,
            (Some(b"chx_hash_ring"), _) => Self::Rings,
            (None, [Term::Tuple(key), _, Term::Integer(_)]) if key.len() == 3 => Self::KhepriEdges,
            (None, [Term::Tuple(key)]) if key.len() == 3 => Self::KhepriLeaves,
            _ => return None,
        })
    }

    /// The table whose rows look like this one's.
    pub(crate) fn shape(self) -> Self {
        match self {
            Self::DurableRoute | Self::KhepriBinding => Self::Route,
            Self::KhepriIndexRoute | Self::KhepriBySourceKey => Self::IndexRoute,
            other => other,
        }
    }

    pub(crate) fn store(self) -> Option<Store> {
        match self {
            Self::Route | Self::DurableRoute | Self::IndexRoute => Some(Store::Mnesia),
            Self::TrieEdge | Self::TrieBinding | Self::TrieNode => Some(Store::Mnesia),
            Self::Rings | Self::Unused => None,
            _ => Some(Store::Khepri),
        }
    }
}
