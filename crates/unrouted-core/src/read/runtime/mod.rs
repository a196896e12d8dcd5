//! What a node routes with, in one form for every table layout.

mod layout;
mod rows;
mod trie;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use layout::{BrokerTable, Layout, Role, Store, TrieVersion};
pub(crate) use rows::NodeBuilder;

use crate::model::name::{Name, pairs};
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::model::value::Table;

/// One node's routing state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    pub name: Name,
    pub version: Option<String>,
    pub(crate) layout: Layout,
    #[serde(with = "pairs")]
    pub(crate) vhosts: BTreeMap<Name, VhostTables>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VhostTables {
    #[serde(with = "pairs")]
    pub(crate) exchanges: BTreeMap<Name, Tables>,
    /// Trie v4 hangs every empty key on one root, without its exchange.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) shared_root: Vec<Destination>,
}

/// One exchange's share of each table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tables {
    #[serde(skip_serializing_if = "Rows::is_empty")]
    pub(crate) listing: Rows,
    /// What a restart reloads: Mnesia's durable table, or as much of the Khepri store as was asked for.
    #[serde(skip_serializing_if = "Rows::is_empty")]
    pub(crate) stored: Rows,
    /// The bindings that a walk from the trie's root finds, each under the path that leads to it.
    #[serde(skip_serializing_if = "Rows::is_empty")]
    pub(crate) trie: Rows,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    pub(crate) index: Rows,
    #[serde(skip_serializing_if = "Rows::is_empty")]
    pub(crate) by_source: Rows,
    /// The edges that the walk passes, sorted by path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) branches: Vec<Branch>,
    /// How many trie rows the walk does not reach. They route nothing and harm nothing.
    pub(crate) cut_off: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) ring: Option<Ring>,
}

/// The rows of one table. On a healthy node they equal the declared bindings, and are not held twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Rows {
    AsDeclared,
    Rows(Vec<Binding>),
}

impl Default for Rows {
    fn default() -> Self {
        Self::Rows(Vec::new())
    }
}

impl Rows {
    fn is_empty(&self) -> bool {
        matches!(self, Self::Rows(rows) if rows.is_empty())
    }

    pub(crate) fn resolve<'a>(&'a self, declared: &'a [Binding]) -> &'a [Binding] {
        match self {
            Self::AsDeclared => declared,
            Self::Rows(rows) => rows,
        }
    }

    /// Adds a row, out of order until [`Node::restore_order`]. The declared bindings hold it already.
    pub(crate) fn push(&mut self, binding: Binding) {
        if let Self::Rows(rows) = self {
            rows.push(binding);
        }
    }
}

/// A trie node below the root, with the counts by which the broker decides to prune it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(Name, i32, i32)", into = "(Name, i32, i32)")]
pub(crate) struct Branch {
    pub(crate) path: Name,
    pub(crate) children: i32,
    pub(crate) bindings: i32,
}

impl From<(Name, i32, i32)> for Branch {
    fn from((path, children, bindings): (Name, i32, i32)) -> Self {
        Self {
            path,
            children,
            bindings,
        }
    }
}

impl From<Branch> for (Name, i32, i32) {
    fn from(branch: Branch) -> Self {
        (branch.path, branch.children, branch.bindings)
    }
}

/// A consistent-hash ring. Keys hash to the numbers below its count of buckets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ring {
    /// The owners of those numbers, sorted.
    pub(crate) destinations: Vec<Destination>,
    pub(crate) buckets: usize,
    /// How many of those numbers nobody owns.
    pub(crate) holes: usize,
}

impl Tables {
    fn all_rows(&mut self) -> [&mut Rows; 5] {
        [
            &mut self.listing,
            &mut self.stored,
            &mut self.trie,
            &mut self.index,
            &mut self.by_source,
        ]
    }

    pub(crate) fn branch(&self, path: &[u8]) -> Option<&Branch> {
        let place = self
            .branches
            .binary_search_by(|branch| (*branch.path).cmp(path))
            .ok()?;
        Some(&self.branches[place])
    }
}

static NO_TABLES: Tables = Tables {
    listing: Rows::Rows(Vec::new()),
    stored: Rows::Rows(Vec::new()),
    trie: Rows::Rows(Vec::new()),
    index: Rows::Rows(Vec::new()),
    by_source: Rows::Rows(Vec::new()),
    branches: Vec::new(),
    cut_off: 0,
    ring: None,
};

/// One exchange as one node sees it.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) node: &'a Node,
    pub(crate) tables: &'a Tables,
    pub(crate) declared: &'a [Binding],
    shared_root: &'a [Destination],
}

impl<'a> View<'a> {
    /// The rows of one table, sorted. A row that lacks the key or the arguments gets those of its binding.
    pub(crate) fn rows(&self, role: Role) -> std::borrow::Cow<'a, [Binding]> {
        let Some(rows) = self.raw_rows(role) else {
            return self.ring_rows().into();
        };
        if self.node.layout.keeps_arguments(role) {
            return rows.into();
        }
        let mut whole = Vec::with_capacity(rows.len());
        for row in rows
            .chunk_by(|left, right| left.link() == right.link())
            .map(|twins| &twins[0])
        {
            match Binding::twins_in(self.declared, row.link()) {
                [] => whole.push(row.clone()),
                twins => whole.extend_from_slice(twins),
            }
        }
        if role == Role::Trie {
            let on_root = |binding: &&Binding| {
                binding.key.is_empty() && self.shared_root.contains(&binding.destination)
            };
            whole.extend(self.declared.iter().filter(on_root).cloned());
            whole.sort();
        }
        whole.into()
    }

    /// The arguments of the rows that the table itself has for a key and a destination, sorted.
    pub(crate) fn arguments_of_rows(&self, role: Role, link: (&Name, &Destination)) -> Vec<Table> {
        let Some(rows) = self.raw_rows(role) else {
            let in_ring = self
                .tables
                .ring
                .as_ref()
                .is_some_and(|ring| ring.destinations.binary_search(link.1).is_ok());
            return Vec::from_iter(in_ring.then(Table::default));
        };
        let twins = Binding::twins_in(rows, link);
        if self.node.layout.keeps_arguments(role) {
            return twins.iter().map(|twin| twin.arguments.clone()).collect();
        }
        let is_on_root =
            role == Role::Trie && link.0.is_empty() && self.shared_root.contains(link.1);
        Vec::from_iter((is_on_root || !twins.is_empty()).then(Table::default))
    }

    /// `None` for a ring, which holds destinations and no bindings.
    fn raw_rows(&self, role: Role) -> Option<&'a [Binding]> {
        let rows = match role {
            Role::Listing => &self.tables.listing,
            Role::Stored => &self.tables.stored,
            Role::Trie => &self.tables.trie,
            Role::Index => &self.tables.index,
            Role::BySource => &self.tables.by_source,
            Role::Ring => return None,
        };
        Some(rows.resolve(self.declared))
    }

    fn ring_rows(&self) -> Vec<Binding> {
        let owners = self
            .tables
            .ring
            .as_ref()
            .map_or(&[][..], |ring| &ring.destinations);
        let owns = |binding: &&Binding| owners.binary_search(&binding.destination).is_ok();
        let mut rows: Vec<Binding> = self.declared.iter().filter(owns).cloned().collect();
        let bound: foldhash::HashSet<&Destination> = self
            .declared
            .iter()
            .map(|binding| &binding.destination)
            .collect();
        let unbound = owners.iter().filter(|owner| !bound.contains(owner));
        rows.extend(unbound.map(|owner| Binding::new("", owner.clone(), Table::default())));
        rows.sort();
        rows
    }
}

impl Node {
    /// "Mnesia" or "Khepri", if the tables tell.
    pub fn store(&self) -> Option<&'static str> {
        self.layout.store.map(|store| match store {
            Store::Mnesia => "Mnesia",
            Store::Khepri => "Khepri",
        })
    }

    pub(crate) fn view<'a>(
        &'a self,
        vhost: &[u8],
        exchange: &[u8],
        declared: &'a [Binding],
    ) -> View<'a> {
        let vhost = self.vhosts.get(vhost);
        View {
            node: self,
            tables: vhost
                .and_then(|vhost| vhost.exchanges.get(exchange))
                .unwrap_or(&NO_TABLES),
            declared,
            shared_root: vhost.map_or(&[], |vhost| &vhost.shared_root),
        }
    }

    pub(crate) fn tables_mut(&mut self, vhost: &Name, exchange: &Name) -> &mut Tables {
        self.vhosts
            .entry(vhost.clone())
            .or_default()
            .exchanges
            .entry(exchange.clone())
            .or_default()
    }

    /// The names of the exchanges that have rows in this node's tables.
    pub(crate) fn exchanges(&self, vhost: &[u8]) -> impl Iterator<Item = &Name> {
        self.vhosts
            .get(vhost)
            .into_iter()
            .flat_map(|vhost| vhost.exchanges.keys())
    }

    pub(crate) fn restore_order(&mut self) {
        for tables in self
            .vhosts
            .values_mut()
            .flat_map(|vhost| vhost.exchanges.values_mut())
        {
            tables
                .branches
                .sort_unstable_by(|left, right| left.path.cmp(&right.path));
            tables
                .ring
                .iter_mut()
                .for_each(|ring| ring.destinations.sort());
            for rows in tables.all_rows() {
                if let Rows::Rows(rows) = rows {
                    rows.sort_unstable();
                    rows.dedup();
                }
            }
        }
    }
}

impl Snapshot {
    /// Adds a node. What any node lists counts as declared, so the result does not depend on the entry node.
    pub(crate) fn add_node(&mut self, mut node: Node) {
        for (vhost_name, vhost_tables) in &mut node.vhosts {
            let Some(vhost) = self.vhosts.get_mut(vhost_name) else {
                continue;
            };
            for (exchange, tables) in &mut vhost_tables.exchanges {
                let declared = vhost.bindings_from(exchange);
                let listed = tables.listing.resolve(declared);
                if listed != declared
                    && listed
                        .iter()
                        .any(|binding| declared.binary_search(binding).is_err())
                {
                    let earlier = self
                        .nodes
                        .iter_mut()
                        .filter_map(|node| node.vhosts.get_mut(vhost_name));
                    let earlier = earlier.filter_map(|vhost| vhost.exchanges.get_mut(exchange));
                    for rows in earlier
                        .flat_map(Tables::all_rows)
                        .filter(|rows| **rows == Rows::AsDeclared)
                    {
                        *rows = Rows::Rows(declared.to_vec());
                    }
                    let mut union = [declared, listed].concat();
                    union.sort();
                    union.dedup();
                    vhost.bindings.insert(exchange.clone(), union);
                }
                let declared = vhost.bindings_from(exchange);
                for rows in tables.all_rows() {
                    if !declared.is_empty() && rows.resolve(&[]) == declared {
                        *rows = Rows::AsDeclared;
                    }
                }
            }
        }
        self.nodes.push(node);
    }

    /// An exchange's type: as declared, or else as the table that holds its rows betrays.
    pub(crate) fn exchange_type(&self, vhost: &Name, exchange: &[u8]) -> Option<ExchangeType> {
        let topology = self.vhosts.get(vhost)?;
        let declared = topology.exchange(exchange);
        if let Some(kind) = declared.and_then(|exchange| exchange.kind()) {
            return Some(kind);
        }
        if declared.is_none() && topology.known.exchanges == crate::model::topology::Extent::Whole {
            return None;
        }
        let shown = |node: &Node| {
            let tables = node.vhosts.get(vhost)?.exchanges.get(exchange)?;
            // Before 4.2 Khepri's index holds fanout bindings too; it is the table to audit for both types.
            let signs = [
                (
                    !tables.trie.is_empty() || !tables.branches.is_empty() || tables.cut_off > 0,
                    ExchangeType::Topic,
                ),
                (tables.ring.is_some(), ExchangeType::ConsistentHash),
                (!tables.by_source.is_empty(), ExchangeType::Fanout),
                (!tables.index.is_empty(), ExchangeType::Direct),
            ];
            signs
                .into_iter()
                .find_map(|(present, kind)| present.then_some(kind))
        };
        self.nodes.iter().find_map(shown)
    }
}
