//! One exchange's rows on one node, in a form that can be compared with its declared bindings.
//!
//! The declared bindings are those that the broker lists. A [`Role`] picks one of the node's
//! tables. A link is a key and a destination, and twins are bindings that share a link. A ring is
//! the table of a consistent-hash exchange.

use std::borrow::Cow;

use foldhash::HashSet;

use super::{Node, Role, Tables};
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};
use crate::model::value::Table;

/// One exchange as one node sees it.
#[derive(Clone, Copy)]
pub(crate) struct ExchangeView<'a> {
    pub(crate) node: &'a Node,
    pub(crate) tables: &'a Tables,
    pub(crate) declared: &'a [Binding],
    /// The destinations of the vhost's topic bindings with an empty key. Version 4 of the topic
    /// trie stores them under one root for all exchanges.
    pub(super) shared_root: &'a [Destination],
}

impl<'a> ExchangeView<'a> {
    /// The rows of one table as sorted bindings.
    ///
    /// Some tables do not store the key or the arguments. Their rows get those of the declared
    /// bindings that they stand for.
    pub(crate) fn rows(&self, role: Role) -> Cow<'a, [Binding]> {
        let Some(rows) = self.raw_rows(role) else {
            return self.ring_as_bindings().into();
        };
        if self.node.layout.keeps_arguments(role) {
            return rows.into();
        }
        let mut bindings = self.with_declared_arguments(rows);
        // Trie version 4 keeps the bindings with an empty key apart from the exchange's rows.
        if role == Role::Trie {
            for binding in self.declared {
                if self.is_on_shared_root(&binding.key, &binding.destination) {
                    bindings.push(binding.clone());
                }
            }
            bindings.sort();
        }
        bindings.into()
    }

    /// The arguments of each row that the table has for a key and a destination, sorted.
    ///
    /// A table that stores no arguments gives one empty set of arguments if it has such a row.
    pub(crate) fn arguments_of_rows(&self, role: Role, link: (&Name, &Destination)) -> Vec<Table> {
        let (key, destination) = link;
        let has_row = match self.raw_rows(role) {
            // A ring stores no keys, so the destination alone decides.
            None => self.ring_destinations().binary_search(destination).is_ok(),
            Some(rows) => {
                let twins = Binding::twins_in(rows, link);
                if self.node.layout.keeps_arguments(role) {
                    return twins.iter().map(|twin| twin.arguments.clone()).collect();
                }
                !twins.is_empty()
                    || (role == Role::Trie && self.is_on_shared_root(key, destination))
            }
        };
        if has_row {
            vec![Table::default()]
        } else {
            Vec::new()
        }
    }

    /// The rows as the table stores them. `None` for a ring, which stores only destinations.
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

    /// Replaces each row with the declared bindings that have its key and destination, if any do.
    fn with_declared_arguments(&self, rows: &[Binding]) -> Vec<Binding> {
        let mut bindings = Vec::with_capacity(rows.len());
        for same_link in rows.chunk_by(|left, right| left.link() == right.link()) {
            let row = &same_link[0];
            match Binding::twins_in(self.declared, row.link()) {
                [] => bindings.push(row.clone()),
                declared => bindings.extend_from_slice(declared),
            }
        }
        bindings
    }

    fn is_on_shared_root(&self, key: &Name, destination: &Destination) -> bool {
        key.is_empty() && self.shared_root.contains(destination)
    }

    fn ring_destinations(&self) -> &'a [Destination] {
        match &self.tables.ring {
            Some(ring) => &ring.destinations,
            None => &[],
        }
    }

    /// The declared bindings whose destination is in the ring, and a binding with an empty key
    /// for each destination in the ring that has no declared binding.
    fn ring_as_bindings(&self) -> Vec<Binding> {
        let in_ring = self.ring_destinations();
        let mut bindings = Vec::new();
        let mut declared_destinations = HashSet::default();
        for binding in self.declared {
            if in_ring.binary_search(&binding.destination).is_ok() {
                bindings.push(binding.clone());
                declared_destinations.insert(&binding.destination);
            }
        }
        for destination in in_ring {
            if !declared_destinations.contains(destination) {
                bindings.push(Binding::new("", destination.clone(), Table::default()));
            }
        }
        bindings.sort();
        bindings
    }
}
