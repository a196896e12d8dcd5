//! Collects the rows of a broker's topic tries, and walks each from its root as a message does.
//!
//! A trie is a tree in which each edge has one word of a binding key. The rows can come in any
//! order.
//!
//! A node here is a node of that tree. Its path is the words from the root to it, joined with dots,
//! and a branch is any node below the root. Rows that the walk does not reach are called cut off.

use foldhash::HashMap;

use crate::model::name::{Interner, MAX_NAME_BYTES, Name};
use crate::model::node::{Branch, Tables};
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;

/// The longest path that the walk follows. Other protocols allow longer keys than AMQP 0-9-1
/// does, but their keys have a limit too.
const MAX_PATH_BYTES: usize = MAX_NAME_BYTES * 256;

/// An exchange's index in the list of [`Tables`] that is given to [`TrieRows::walk`].
pub(super) type ExchangeId = usize;

/// Our number for a trie node. The broker's ids differ between the members of a cluster, so only
/// paths leave this module.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TrieNodeId(u32);

/// How many children and bindings the broker has counted for a trie node.
#[derive(Clone, Copy, Default)]
pub(super) struct TrieCounts {
    pub(super) children: i32,
    pub(super) bindings: i32,
}

struct EdgeRow {
    parent: TrieNodeId,
    child: TrieNodeId,
    word: Name,
}

struct BindingRow {
    node: TrieNodeId,
    destination: Destination,
    arguments: Table,
}

/// The rows of all the tries on one member of a cluster.
#[derive(Default)]
pub(super) struct TrieRows {
    /// Mnesia's ids have 16 bytes. A look-up with such a key follows no pointer.
    nodes_by_guid: HashMap<[u8; 16], TrieNodeId>,
    /// Khepri's ids, by their start and then by their last 16 bytes. The start names the member of
    /// the cluster, so there are very few.
    nodes_by_long_id: HashMap<Box<[u8]>, HashMap<[u8; 16], TrieNodeId>>,
    nodes_by_short_id: HashMap<Box<[u8]>, TrieNodeId>,
    roots: HashMap<ExchangeId, TrieNodeId>,
    /// Indexed by [`TrieNodeId`].
    counts: Vec<TrieCounts>,
    edges: Vec<EdgeRow>,
    bindings: Vec<BindingRow>,
    /// How many edge and binding rows name each exchange. Those that the walk misses are cut off.
    rows_per_exchange: HashMap<ExchangeId, usize>,
}

impl TrieNodeId {
    fn index(self) -> usize {
        self.0 as usize
    }
}

impl TrieRows {
    pub(super) fn root(&mut self, exchange: ExchangeId) -> TrieNodeId {
        if let Some(root) = self.roots.get(&exchange) {
            return *root;
        }
        let root = self.new_node();
        self.roots.insert(exchange, root);
        root
    }

    /// The node to which the broker gave this id.
    pub(super) fn node(&mut self, broker_id: &[u8]) -> TrieNodeId {
        let unused = TrieNodeId(self.counts.len() as u32);
        let node = match broker_id.split_last_chunk() {
            Some(([], guid)) => *self.nodes_by_guid.entry(*guid).or_insert(unused),
            Some((start, end)) => {
                let same_start = match self.nodes_by_long_id.get_mut(start) {
                    Some(nodes) => nodes,
                    None => self.nodes_by_long_id.entry(start.into()).or_default(),
                };
                *same_start.entry(*end).or_insert(unused)
            }
            None => *self
                .nodes_by_short_id
                .entry(broker_id.into())
                .or_insert(unused),
        };
        if node == unused {
            self.new_node()
        } else {
            node
        }
    }

    pub(super) fn add_edge(
        &mut self,
        exchange: ExchangeId,
        parent: TrieNodeId,
        word: Name,
        child: TrieNodeId,
    ) {
        *self.rows_per_exchange.entry(exchange).or_default() += 1;
        self.edges.push(EdgeRow {
            parent,
            child,
            word,
        });
    }

    /// Adds a binding at `node`. `exchange` is `None` in versions 4 and 5 of Khepri's trie, whose
    /// binding rows do not name their exchange.
    pub(super) fn add_binding(
        &mut self,
        exchange: Option<ExchangeId>,
        node: TrieNodeId,
        destination: Destination,
        arguments: Table,
    ) {
        if let Some(exchange) = exchange {
            *self.rows_per_exchange.entry(exchange).or_default() += 1;
        }
        self.bindings.push(BindingRow {
            node,
            destination,
            arguments,
        });
    }

    pub(super) fn set_counts(&mut self, node: TrieNodeId, counts: TrieCounts) {
        self.counts[node.index()] = counts;
    }

    /// Fills in `trie`, `branches` and `cut_off` in the tables of each exchange.
    pub(super) fn walk(self, interner: &mut Interner, tables: &mut [Tables]) {
        // Free the broker's ids first, to keep the peak of memory low.
        drop((self.nodes_by_guid, self.nodes_by_long_id));
        let node_count = self.counts.len();
        let mut walk = TrieWalk {
            edges: RowsByNode::new(self.edges, node_count, |edge| edge.parent),
            bindings: RowsByNode::new(self.bindings, node_count, |binding| binding.node),
            counts: self.counts,
            visited: vec![false; node_count],
        };
        for (exchange, root) in self.roots {
            walk.visit_all_below(root, interner, &mut tables[exchange]);
        }
        for (exchange, rows) in self.rows_per_exchange {
            let tables = &mut tables[exchange];
            // Each branch was reached by one edge row, and each binding by one binding row. The
            // walk has just stored the bindings, so `resolve` gives them and needs no declared
            // ones.
            let reached = tables.branches.len() + tables.trie.resolve(&[]).len();
            tables.cut_off = rows.saturating_sub(reached);
        }
    }

    fn new_node(&mut self) -> TrieNodeId {
        let node = TrieNodeId(self.counts.len() as u32);
        self.counts.push(TrieCounts::default());
        node
    }
}

struct TrieWalk {
    edges: RowsByNode<EdgeRow>,
    bindings: RowsByNode<BindingRow>,
    /// Indexed by [`TrieNodeId`].
    counts: Vec<TrieCounts>,
    /// Indexed by [`TrieNodeId`]. Rows that were damaged or edited can form a cycle.
    visited: Vec<bool>,
}

impl TrieWalk {
    /// Adds each branch and binding that can be reached from `root` to `tables`.
    fn visit_all_below(&mut self, root: TrieNodeId, interner: &mut Interner, tables: &mut Tables) {
        let mut child_path = Vec::new();
        let mut to_visit = vec![(root, Name::default())];
        while let Some((node, path)) = to_visit.pop() {
            for binding in self.bindings.of(node) {
                tables.trie.push(Binding::new(
                    path.clone(),
                    binding.destination.clone(),
                    binding.arguments.clone(),
                ));
            }
            for edge in self.edges.of(node) {
                child_path.clear();
                if node != root {
                    child_path.extend_from_slice(&path);
                    child_path.push(b'.');
                }
                child_path.extend_from_slice(&edge.word);
                if child_path.len() > MAX_PATH_BYTES || self.visited[edge.child.index()] {
                    continue;
                }
                self.visited[edge.child.index()] = true;
                let child_path = interner.name(&child_path);
                let counts = self.counts[edge.child.index()];
                tables.branches.push(Branch {
                    path: child_path.clone(),
                    children: counts.children,
                    bindings: counts.bindings,
                });
                to_visit.push((edge.child, child_path));
            }
        }
    }
}

/// Rows sorted by trie node, so that those of one node are a slice.
struct RowsByNode<T> {
    rows: Vec<T>,
    /// Where the rows of each node start. The last entry is where those of the last node end.
    starts: Vec<usize>,
}

impl<T> RowsByNode<T> {
    fn new(mut rows: Vec<T>, node_count: usize, node_of: impl Fn(&T) -> TrieNodeId) -> Self {
        rows.sort_unstable_by_key(&node_of);
        let mut starts = vec![0; node_count + 1];
        // Count the rows of each node, and then add up the counts to get the starts.
        for row in &rows {
            starts[node_of(row).index() + 1] += 1;
        }
        for index in 0..node_count {
            starts[index + 1] += starts[index];
        }
        Self { rows, starts }
    }

    fn of(&self, node: TrieNodeId) -> &[T] {
        &self.rows[self.starts[node.index()]..self.starts[node.index() + 1]]
    }
}
