//! Collects the rows of one node's tables, and works out which table each exchange type uses.
//!
//! The listing is the table of bindings that the broker shows to users. A trie is a topic
//! exchange's routing table: a tree with one edge for each word of a binding key.

use std::collections::BTreeSet;

use super::broker_table::BrokerTable;
use super::rows::DecodedRows;
use crate::model::name::{Interner, Name};
use crate::model::node::{MetadataStore, Node, Role, TableLayout, TableRows, TrieVersion};
use crate::read::term::Term;

/// Turns the rows of one node's tables into a [`Node`].
#[derive(Default)]
pub(crate) struct NodeBuilder {
    tables_read: BTreeSet<BrokerTable>,
    rows: DecodedRows,
}

impl NodeBuilder {
    /// Records that all of a table is being read. A row that is absent is then known to be missing.
    pub(crate) fn begin(&mut self, table: BrokerTable) {
        self.tables_read.insert(table);
    }

    /// Undoes [`Self::begin`], for a table whose rows turned out to have an unknown shape.
    pub(crate) fn mark_unread(&mut self, table: BrokerTable) {
        self.tables_read.remove(&table);
    }

    pub(crate) fn has_read(&self, table: BrokerTable) -> bool {
        self.tables_read.contains(&table)
    }

    /// Adds a row. Returns `None` if the row does not have the table's shape.
    pub(crate) fn add(
        &mut self,
        table: BrokerTable,
        row: &Term,
        interner: &mut Interner,
    ) -> Option<()> {
        self.rows.add(table, row, interner)
    }

    /// Builds the node. `has_index` says whether it routes direct exchanges with an index, if that
    /// is known.
    pub(crate) fn finish(
        self,
        name: Name,
        version: Option<String>,
        has_index: Option<bool>,
        interner: &mut Interner,
    ) -> Node {
        let layout = self.layout(has_index);
        let mut vhosts = self.rows.into_vhosts(interner);
        if !layout.listing {
            // A snapshot takes the bindings in any node's listing as declared. So the rows of a
            // listing that was only partly understood are dropped.
            for vhost in vhosts.values_mut() {
                for tables in vhost.exchanges.values_mut() {
                    tables.listing = TableRows::default();
                }
            }
        }
        let mut node = Node {
            name,
            version,
            layout,
            vhosts,
        };
        node.restore_order();
        node
    }

    fn layout(&self, has_index: Option<bool>) -> TableLayout {
        TableLayout {
            store: self.store(),
            trie: self.trie_version(),
            direct: self.table_for_direct(has_index),
            fanout: self.table_for_fanout(),
            listing: self.has_listing(),
            durable: self.has_read(BrokerTable::DurableRoute),
            rings: self.has_read(BrokerTable::Rings),
            index_drops_arguments: self.has_read(BrokerTable::KhepriIndexRoute),
        }
    }

    /// Khepri if any of its tables was read, or else Mnesia if any of its tables was read.
    fn store(&self) -> Option<MetadataStore> {
        let has_table_of = |store: &MetadataStore| {
            let mut tables = self.tables_read.iter();
            tables.any(|table| table.store() == Some(*store))
        };
        [MetadataStore::Khepri, MetadataStore::Mnesia]
            .into_iter()
            .find(has_table_of)
    }

    fn has_listing(&self) -> bool {
        self.has_read(BrokerTable::Route) || self.has_read(BrokerTable::KhepriBinding)
    }

    /// Whether Mnesia's listing was read. Mnesia routes with the listing itself wherever it has no
    /// other table.
    fn has_mnesia_listing(&self) -> bool {
        self.store() == Some(MetadataStore::Mnesia) && self.has_listing()
    }

    /// The form of the node's trie. If several tries were read, the first one tested here wins.
    /// `None` if no trie was read, or only one of a trie's two tables.
    fn trie_version(&self) -> Option<TrieVersion> {
        if self.has_read(BrokerTable::KhepriEdges) && self.has_read(BrokerTable::KhepriLeaves) {
            // Versions 4 and 5 have the same tables. Only in 4 do all exchanges share one root.
            if self.rows.has_shared_root() {
                Some(TrieVersion::V4)
            } else {
                Some(TrieVersion::V5)
            }
        } else if self.has_read(BrokerTable::KhepriTrieV3) {
            Some(TrieVersion::V3)
        } else if self.has_read(BrokerTable::TrieEdge) && self.has_read(BrokerTable::TrieBinding) {
            if self.has_read(BrokerTable::TrieNode) {
                Some(TrieVersion::Mnesia)
            } else {
                Some(TrieVersion::Uncounted)
            }
        } else if self.has_read(BrokerTable::KhepriTrie) {
            Some(TrieVersion::Uncounted)
        } else {
            None
        }
    }

    /// The table that direct exchanges route with: an index if one was read, or Mnesia's listing if
    /// the node is known to have no index. Otherwise that table was not read, or is not known.
    fn table_for_direct(&self, has_index: Option<bool>) -> Option<Role> {
        if self.has_read(BrokerTable::IndexRoute)
            || self.has_read(BrokerTable::KhepriIndexRoute)
            || self.has_read(BrokerTable::KhepriBySourceKey)
        {
            Some(Role::Index)
        } else if self.has_mnesia_listing() && has_index == Some(false) {
            Some(Role::Listing)
        } else {
            None
        }
    }

    /// The table that fanout exchanges route with: Khepri's later index by exchange, or its earlier
    /// index that also holds direct bindings, or Mnesia's listing. `None` if none of them was read.
    fn table_for_fanout(&self) -> Option<Role> {
        if self.has_read(BrokerTable::KhepriBySource) {
            Some(Role::BySource)
        } else if self.has_read(BrokerTable::KhepriIndexRoute) {
            Some(Role::Index)
        } else if self.has_mnesia_listing() {
            Some(Role::Listing)
        } else {
            None
        }
    }
}
