//! Which tables were read from a node, and which of them each exchange type routes with.
//!
//! The listing is the table of bindings that the broker shows to users. Many exchange types route
//! with another table, which the broker derives from the listing.

use serde::{Deserialize, Serialize};

use crate::model::topology::ExchangeType;

/// The database in which RabbitMQ keeps its exchanges, queues and bindings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum MetadataStore {
    Mnesia,
    Khepri,
}

/// What a table is used for. The name of the table differs between RabbitMQ versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    /// The bindings that the broker lists.
    Listing,
    /// The bindings that a restart reloads.
    Stored,
    /// The tree of words that topic exchanges route with.
    Trie,
    /// The bindings by exchange and key.
    Index,
    /// The bindings by exchange alone.
    BySource,
    /// The buckets of consistent-hash exchanges.
    Ring,
}

impl Role {
    const ALL: [Self; 6] = [
        Self::Listing,
        Self::Stored,
        Self::Trie,
        Self::Index,
        Self::BySource,
        Self::Ring,
    ];

    /// What reports call the table.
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

/// The form of a node's topic trie. `V3` to `V5` are Khepri's. The forms differ in the counts that
/// the broker keeps, to know when it can delete a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TrieVersion {
    /// Mnesia's edges and bindings, with its table of counts.
    Mnesia,
    /// Mnesia's trie read without its counts, or Khepri's v1 or v2, which have no counts.
    Uncounted,
    /// Each edge counts the rows below it. A set of bindings is one row.
    V3,
    /// Each edge counts the edges below it. All exchanges share one root.
    V4,
    /// As v4, but each exchange has its own root.
    V5,
}

/// Which tables were read from a node. `None` and `false` mean that a table was not read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TableLayout {
    pub(crate) store: Option<MetadataStore>,
    pub(crate) trie: Option<TrieVersion>,
    /// The table that direct exchanges route with.
    pub(crate) direct: Option<Role>,
    /// The table that fanout exchanges route with.
    pub(crate) fanout: Option<Role>,
    /// Whether the listing was read.
    pub(crate) listing: bool,
    /// Whether Mnesia's table of durable bindings was read. Its role is [`Role::Stored`].
    pub(crate) durable: bool,
    /// Whether the rings of consistent-hash exchanges were read.
    pub(crate) rings: bool,
    /// Khepri before 4.2 leaves the arguments out of its index. Bindings that differ only in
    /// their arguments then share one row.
    pub(crate) index_drops_arguments: bool,
}

impl TableLayout {
    /// What reports call the tables that were read.
    pub(crate) fn tables(&self) -> Vec<&'static str> {
        Role::ALL
            .into_iter()
            .filter(|role| self.was_read(*role))
            .map(Role::describe)
            .collect()
    }

    /// The table that an exchange of this type routes with, if that table was read.
    pub(crate) fn routes_with(&self, kind: ExchangeType) -> Option<Role> {
        match kind {
            ExchangeType::Topic if self.trie.is_some() => Some(Role::Trie),
            ExchangeType::Direct => self.direct,
            ExchangeType::Fanout
            | ExchangeType::ModulusHash
            | ExchangeType::RecentHistory
            | ExchangeType::FederationUpstream => self.fanout,
            ExchangeType::Headers | ExchangeType::Random if self.listing => Some(Role::Listing),
            ExchangeType::ConsistentHash if self.rings => Some(Role::Ring),
            // The table was not read, or it is not known which table this type routes with.
            _ => None,
        }
    }

    /// Whether the rows of a table hold the arguments of their bindings.
    pub(crate) fn keeps_arguments(&self, role: Role) -> bool {
        match role {
            Role::Trie => !matches!(self.trie, Some(TrieVersion::V4 | TrieVersion::V5)),
            Role::Index => !self.index_drops_arguments,
            Role::Ring => false,
            Role::Listing | Role::Stored | Role::BySource => true,
        }
    }

    fn was_read(&self, role: Role) -> bool {
        if self.direct == Some(role) || self.fanout == Some(role) {
            return true;
        }
        match role {
            Role::Listing => self.listing,
            Role::Stored => self.durable,
            Role::Trie => self.trie.is_some(),
            Role::Ring => self.rings,
            // These two have no flag of their own. If they are in use, the test above has found
            // them.
            Role::Index | Role::BySource => false,
        }
    }
}
