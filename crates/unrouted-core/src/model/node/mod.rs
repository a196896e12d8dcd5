//! The tables that one node routes with, in one form for every RabbitMQ version.
//!
//! The declared bindings are those that the broker lists. A node routes with tables that it derives
//! from them, and these can come to differ. A trie is a topic exchange's routing table: a tree with
//! one edge for each word of a binding key. We read a trie by a walk from its root, and a path is
//! the words on the way, joined with dots.

mod layout;
mod view;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use layout::{MetadataStore, Role, TableLayout, TrieVersion};
pub(crate) use view::ExchangeView;

use crate::model::name::{Name, pairs};
use crate::model::topology::{Binding, Destination, ExchangeType};

/// One node's routing tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    pub name: Name,
    /// The node's RabbitMQ version, if the source gave it.
    pub version: Option<String>,
    pub(crate) layout: TableLayout,
    #[serde(with = "pairs")]
    pub(crate) vhosts: BTreeMap<Name, VhostTables>,
}

/// The rows that one vhost has in a node's tables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VhostTables {
    #[serde(with = "pairs")]
    pub(crate) exchanges: BTreeMap<Name, Tables>,
    /// The destinations of the topic bindings with an empty key, in trie v4. That version stores
    /// them all under one root, and does not record their exchange.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) shared_root: Vec<Destination>,
}

/// The rows that one exchange has in each of a node's tables.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tables {
    /// The bindings that the node lists.
    #[serde(skip_serializing_if = "TableRows::is_empty")]
    pub(crate) listing: TableRows,
    /// The bindings that a restart reloads: Mnesia's durable table, or the part of the Khepri
    /// store that was asked for.
    #[serde(skip_serializing_if = "TableRows::is_empty")]
    pub(crate) stored: TableRows,
    /// The bindings that a walk from the trie's root finds. The key of each is the path to it.
    #[serde(skip_serializing_if = "TableRows::is_empty")]
    pub(crate) trie: TableRows,
    /// The bindings in the index by exchange and key.
    #[serde(skip_serializing_if = "TableRows::is_empty")]
    pub(crate) index: TableRows,
    /// The bindings in the index by exchange alone.
    #[serde(skip_serializing_if = "TableRows::is_empty")]
    pub(crate) by_source: TableRows,
    /// The trie nodes that the walk passes, sorted by path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) branches: Vec<Branch>,
    /// How many trie rows the walk does not reach. They route nothing and harm nothing.
    pub(crate) cut_off: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ring: Option<Ring>,
}

/// One exchange's rows in one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TableRows {
    /// The rows equal the declared bindings, as on a healthy node, so they are not stored again.
    AsDeclared,
    Rows(Vec<Binding>),
}

/// A trie node below the root, with the counts by which the broker decides to delete it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredBranch", into = "StoredBranch")]
pub(crate) struct Branch {
    pub(crate) path: Name,
    /// The broker's count of the children, which can be wrong.
    pub(crate) children: i32,
    /// The broker's count of the bindings at this trie node. Only Mnesia keeps one.
    pub(crate) bindings: i32,
}

/// A consistent-hash ring. A key hashes to a bucket number below `buckets`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ring {
    /// The destinations that own at least one of those buckets, sorted.
    pub(crate) destinations: Vec<Destination>,
    pub(crate) buckets: usize,
    /// How many of those buckets have no destination.
    pub(crate) holes: usize,
}

/// The tables of an exchange that has no rows on a node.
static NO_TABLES: Tables = Tables {
    listing: TableRows::Rows(Vec::new()),
    stored: TableRows::Rows(Vec::new()),
    trie: TableRows::Rows(Vec::new()),
    index: TableRows::Rows(Vec::new()),
    by_source: TableRows::Rows(Vec::new()),
    branches: Vec::new(),
    cut_off: 0,
    ring: None,
};

impl Node {
    /// The node's metadata store, "Mnesia" or "Khepri", if its tables show which.
    pub fn store(&self) -> Option<&'static str> {
        match self.layout.store? {
            MetadataStore::Mnesia => Some("Mnesia"),
            MetadataStore::Khepri => Some("Khepri"),
        }
    }

    /// One exchange's rows on this node, next to the bindings that are `declared` for it.
    pub(crate) fn view<'a>(
        &'a self,
        vhost: &[u8],
        exchange: &[u8],
        declared: &'a [Binding],
    ) -> ExchangeView<'a> {
        let vhost = self.vhosts.get(vhost);
        let tables = vhost.and_then(|vhost| vhost.exchanges.get(exchange));
        ExchangeView {
            node: self,
            tables: tables.unwrap_or(&NO_TABLES),
            declared,
            shared_root: vhost.map_or(&[], |vhost| &vhost.shared_root),
        }
    }

    /// An exchange's tables, if it has rows on this node.
    pub(super) fn existing_tables(&self, vhost: &[u8], exchange: &[u8]) -> Option<&Tables> {
        self.vhosts.get(vhost)?.exchanges.get(exchange)
    }

    pub(super) fn existing_tables_mut(
        &mut self,
        vhost: &[u8],
        exchange: &[u8],
    ) -> Option<&mut Tables> {
        self.vhosts.get_mut(vhost)?.exchanges.get_mut(exchange)
    }

    /// An exchange's tables, which are created empty if the exchange has no rows yet.
    pub(crate) fn tables_mut(&mut self, vhost: &Name, exchange: &Name) -> &mut Tables {
        let vhost = self.vhosts.entry(vhost.clone()).or_default();
        vhost.exchanges.entry(exchange.clone()).or_default()
    }

    /// The names of the exchanges that have rows in this node's tables.
    pub(crate) fn exchanges(&self, vhost: &[u8]) -> impl Iterator<Item = &Name> {
        let vhost = self.vhosts.get(vhost);
        vhost.into_iter().flat_map(|vhost| vhost.exchanges.keys())
    }

    /// Sorts every list, because the analyses use binary search on them.
    pub(crate) fn restore_order(&mut self) {
        for vhost in self.vhosts.values_mut() {
            for tables in vhost.exchanges.values_mut() {
                tables.restore_order();
            }
        }
    }
}

impl Tables {
    /// The trie node at this path.
    pub(crate) fn branch(&self, path: &[u8]) -> Option<&Branch> {
        let index = self
            .branches
            .binary_search_by(|branch| (*branch.path).cmp(path))
            .ok()?;
        Some(&self.branches[index])
    }

    /// The exchange's type, judged by which tables hold its rows.
    pub(super) fn implied_exchange_type(&self) -> Option<ExchangeType> {
        if !self.trie.is_empty() || !self.branches.is_empty() || self.cut_off > 0 {
            Some(ExchangeType::Topic)
        } else if self.ring.is_some() {
            Some(ExchangeType::ConsistentHash)
        } else if !self.by_source.is_empty() {
            Some(ExchangeType::Fanout)
        } else if !self.index.is_empty() {
            // Before 4.2, Khepri's index also holds fanout bindings. Calling such an exchange
            // direct does no harm, because the index is the table to audit for both types.
            Some(ExchangeType::Direct)
        } else {
            None
        }
    }

    /// Saves memory by dropping each list of rows that equals the declared bindings.
    pub(super) fn share_rows_with(&mut self, declared: &[Binding]) {
        if declared.is_empty() {
            return;
        }
        for rows in self.rows_of_each_table() {
            // With `&[]`, rows that are already shared resolve to nothing, and are left as they
            // are.
            if rows.resolve(&[]) == declared {
                *rows = TableRows::AsDeclared;
            }
        }
    }

    /// Undoes [`Self::share_rows_with`], so that the declared bindings can change.
    pub(super) fn copy_shared_rows(&mut self, declared: &[Binding]) {
        for rows in self.rows_of_each_table() {
            if *rows == TableRows::AsDeclared {
                *rows = TableRows::Rows(declared.to_vec());
            }
        }
    }

    fn restore_order(&mut self) {
        self.branches
            .sort_unstable_by(|left, right| left.path.cmp(&right.path));
        if let Some(ring) = &mut self.ring {
            ring.destinations.sort();
        }
        for rows in self.rows_of_each_table() {
            if let TableRows::Rows(rows) = rows {
                rows.sort_unstable();
                rows.dedup();
            }
        }
    }

    fn rows_of_each_table(&mut self) -> [&mut TableRows; 5] {
        [
            &mut self.listing,
            &mut self.stored,
            &mut self.trie,
            &mut self.index,
            &mut self.by_source,
        ]
    }
}

impl Default for TableRows {
    fn default() -> Self {
        Self::Rows(Vec::new())
    }
}

impl TableRows {
    /// The rows, given the exchange's declared bindings.
    pub(crate) fn resolve<'a>(&'a self, declared: &'a [Binding]) -> &'a [Binding] {
        match self {
            Self::AsDeclared => declared,
            Self::Rows(rows) => rows,
        }
    }

    /// Adds a row at the end. Call [`Node::restore_order`] afterwards.
    ///
    /// [`Self::AsDeclared`] needs no change, because the declared bindings already hold the row.
    pub(crate) fn push(&mut self, binding: Binding) {
        if let Self::Rows(rows) = self {
            rows.push(binding);
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Self::Rows(rows) if rows.is_empty())
    }
}

/// A [`Branch`] in a snapshot file: path, children and bindings. Field names would take most of
/// the space.
type StoredBranch = (Name, i32, i32);

impl From<StoredBranch> for Branch {
    fn from((path, children, bindings): StoredBranch) -> Self {
        Self {
            path,
            children,
            bindings,
        }
    }
}

impl From<Branch> for StoredBranch {
    fn from(branch: Branch) -> Self {
        (branch.path, branch.children, branch.bindings)
    }
}
