//! Compares a sorted list of declared bindings with the sorted rows of a table.
//!
//! A *link* is one key and one destination of an exchange. Its bindings are *twins*: they differ
//! only in their arguments.

use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, Known};
use crate::model::value::Table;
use crate::routing::route::headers::tables_alike;

/// What only one of the two has. Both fields are sorted.
#[derive(Default)]
pub(super) struct RowDifferences<'a> {
    /// The declared bindings that have no row.
    pub(super) missing: Vec<&'a Binding>,
    /// The rows that are not declared.
    pub(super) extra: Vec<&'a Binding>,
}

impl<'a> RowDifferences<'a> {
    pub(super) fn between(
        mut declared: &'a [Binding],
        mut rows: &'a [Binding],
        known: Known,
    ) -> Self {
        let mut differences = Self::default();
        // A healthy table is not stored a second time, but borrows the declared bindings.
        if std::ptr::eq(declared, rows) {
            return differences;
        }
        while let Some(link) = lowest_link(declared, rows) {
            let declared_twins = take_twins(&mut declared, link);
            let row_twins = take_twins(&mut rows, link);
            if declared_twins != row_twins {
                differences.add_unpaired(declared_twins, row_twins, known);
            }
        }
        differences
    }

    /// Pairs up bindings and rows that all have one key and destination, and keeps the rest.
    fn add_unpaired(&mut self, declared: &'a [Binding], rows: &'a [Binding], known: Known) {
        let mut unpaired = Self {
            missing: declared.iter().collect(),
            extra: rows.iter().collect(),
        };
        unpaired.remove_pairs(Table::eq);
        // JSON and listings lose the types of arguments. Similar arguments are then taken to be
        // the same, and after that only the number of twins is compared.
        if !known.argument_types {
            unpaired.remove_pairs(tables_alike);
            unpaired.remove_pairs(|_, _| true);
        }
        self.missing.extend(unpaired.missing);
        self.extra.extend(unpaired.extra);
    }

    fn remove_pairs(&mut self, are_same: fn(&Table, &Table) -> bool) {
        for binding in std::mem::take(&mut self.missing) {
            let is_partner = |row: &&Binding| are_same(&binding.arguments, &row.arguments);
            if let Some(partner) = self.extra.iter().position(is_partner) {
                self.extra.remove(partner);
            } else {
                self.missing.push(binding);
            }
        }
    }
}

/// The key and destination that sort first in either list.
fn lowest_link<'a>(
    left: &'a [Binding],
    right: &'a [Binding],
) -> Option<(&'a Name, &'a Destination)> {
    [left.first(), right.first()]
        .into_iter()
        .flatten()
        .map(Binding::link)
        .min()
}

/// Removes the bindings with this key and destination from the start of a list, and returns them.
fn take_twins<'a>(list: &mut &'a [Binding], link: (&Name, &Destination)) -> &'a [Binding] {
    let length = list
        .iter()
        .take_while(|binding| binding.link() == link)
        .count();
    let (twins, rest) = list.split_at(length);
    *list = rest;
    twins
}
