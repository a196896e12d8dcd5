//! Gathers the rows of a node's topic tries, in any order, and walks them from their roots as a message does.

use foldhash::HashMap;

use super::{Branch, Tables};
use crate::model::name::{Interner, MAX_NAME_BYTES, Name};
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;

/// A trie node. The broker's own ids differ from node to node, so they go no further than this module.
#[derive(Clone, Copy)]
pub(super) struct Place(u32);

/// An exchange's position in the builder's list.
pub(super) type Owner = u32;

struct Edge {
    from: u32,
    to: u32,
    word: Name,
}

struct Leaf {
    place: u32,
    destination: Destination,
    arguments: Table,
}

#[derive(Default)]
pub(super) struct Tries {
    ids: HashMap<Box<[u8]>, u32>,
    roots: HashMap<Owner, u32>,
    /// Children and bindings, as the broker counts them, by place.
    counts: Vec<(i32, i32)>,
    edges: Vec<Edge>,
    leaves: Vec<Leaf>,
    rows_of: HashMap<Owner, usize>,
}

impl Tries {
    fn new_place(counts: &mut Vec<(i32, i32)>) -> u32 {
        counts.push((0, 0));
        counts.len() as u32 - 1
    }

    pub(super) fn root(&mut self, owner: Owner) -> Place {
        Place(
            *self
                .roots
                .entry(owner)
                .or_insert_with(|| Self::new_place(&mut self.counts)),
        )
    }

    pub(super) fn place(&mut self, id: &[u8]) -> Place {
        if let Some(known) = self.ids.get(id) {
            return Place(*known);
        }
        let place = Self::new_place(&mut self.counts);
        self.ids.insert(id.into(), place);
        Place(place)
    }

    pub(super) fn add_edge(&mut self, owner: Owner, from: Place, word: Name, to: Place) {
        *self.rows_of.entry(owner).or_default() += 1;
        self.edges.push(Edge {
            from: from.0,
            to: to.0,
            word,
        });
    }

    /// The owner is unknown in v4 and v5, whose binding rows do not name their exchange.
    pub(super) fn add_leaf(
        &mut self,
        owner: Option<Owner>,
        place: Place,
        destination: Destination,
        arguments: Table,
    ) {
        if let Some(owner) = owner {
            *self.rows_of.entry(owner).or_default() += 1;
        }
        self.leaves.push(Leaf {
            place: place.0,
            destination,
            arguments,
        });
    }

    pub(super) fn set_counts(&mut self, place: Place, children: i32, bindings: i32) {
        self.counts[place.0 as usize] = (children, bindings);
    }

    /// Fills in each owner's `trie`, `branches` and `cut_off`.
    pub(super) fn walk(mut self, names: &mut Interner, tables: &mut [Tables]) {
        self.ids = HashMap::default();
        self.edges.sort_unstable_by_key(|edge| edge.from);
        self.leaves.sort_unstable_by_key(|leaf| leaf.place);
        let first_edge = starts(self.counts.len(), self.edges.iter().map(|edge| edge.from));
        let first_leaf = starts(self.counts.len(), self.leaves.iter().map(|leaf| leaf.place));
        // Damaged or edited rows may form a cycle.
        let mut visited = vec![false; self.counts.len()];
        let mut longer = Vec::new();
        for (&owner, &root) in &self.roots {
            let tables = &mut tables[owner as usize];
            let mut work = vec![(root as usize, Name::default())];
            while let Some((place, path)) = work.pop() {
                for leaf in &self.leaves[first_leaf[place]..first_leaf[place + 1]] {
                    tables.trie.push(Binding::new(
                        path.clone(),
                        leaf.destination.clone(),
                        leaf.arguments.clone(),
                    ));
                }
                for edge in &self.edges[first_edge[place]..first_edge[place + 1]] {
                    longer.clear();
                    if place != root as usize {
                        longer.extend_from_slice(&path);
                        longer.push(b'.');
                    }
                    longer.extend_from_slice(&edge.word);
                    // Other protocols allow longer keys than AMQP 0-9-1, but not without end.
                    if longer.len() > MAX_NAME_BYTES << 8
                        || std::mem::replace(&mut visited[edge.to as usize], true)
                    {
                        continue;
                    }
                    let (path, (children, bindings)) =
                        (names.name(&longer), self.counts[edge.to as usize]);
                    tables.branches.push(Branch {
                        path: path.clone(),
                        children,
                        bindings,
                    });
                    work.push((edge.to as usize, path));
                }
            }
        }
        for (owner, rows) in self.rows_of {
            let tables = &mut tables[owner as usize];
            tables.cut_off =
                rows.saturating_sub(tables.branches.len() + tables.trie.resolve(&[]).len());
        }
    }
}

/// Where each place's run begins in a list sorted by place, and where the last one ends.
fn starts(places: usize, sorted: impl Iterator<Item = u32>) -> Vec<usize> {
    let mut starts = vec![0; places + 1];
    sorted.for_each(|place| starts[place as usize + 1] += 1);
    for place in 0..places {
        starts[place + 1] += starts[place];
    }
    starts
}
