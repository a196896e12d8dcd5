//! Adds and removes a binding as a healthy broker does: in the declared list, and in each node's
//! routing tables. Otherwise a new binding would look dead, and a removed one would still route.

use crate::model::name::Name;
use crate::model::node::{Role, TableRows, TrieVersion};
use crate::model::recheck::RecheckSubject;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Binding;

pub(super) fn bind(snapshot: &mut Snapshot, vhost_name: &Name, source: &Name, binding: &Binding) {
    let kind = snapshot.exchange_type(vhost_name, source);
    let Some(vhost) = snapshot.vhosts.get_mut(vhost_name) else {
        return;
    };
    vhost.bind(source, binding.clone());
    for node in &mut snapshot.nodes {
        let role = kind.and_then(|kind| node.layout.routes_with(kind));
        let has_listing = node.layout.listing;
        let tables = node.tables_mut(vhost_name, source);
        if has_listing {
            add_row(&mut tables.listing, binding);
        }
        match role {
            Some(Role::Trie) => add_row(&mut tables.trie, binding),
            Some(Role::Index) => add_row(&mut tables.index, binding),
            Some(Role::BySource) => add_row(&mut tables.by_source, binding),
            Some(Role::Stored) => add_row(&mut tables.stored, binding),
            Some(Role::Ring) => {
                let destinations = &mut tables.ring.get_or_insert_default().destinations;
                if let Err(index) = destinations.binary_search(&binding.destination) {
                    destinations.insert(index, binding.destination.clone());
                }
            }
            Some(Role::Listing) | None => {}
        }
    }
}

/// `binding` is exactly as it is declared.
pub(super) fn unbind(snapshot: &mut Snapshot, vhost_name: &Name, source: &Name, binding: &Binding) {
    let Some(vhost) = snapshot.vhosts.get_mut(vhost_name) else {
        return;
    };
    let Some(declared) = vhost.bindings.get_mut(source) else {
        return;
    };
    if let Ok(index) = declared.binary_search(binding) {
        declared.remove(index);
    }
    // A table without arguments has one row for all bindings with the same key and destination.
    let has_twin = !Binding::twins_in(declared, binding.link()).is_empty();
    let stays = |row: &Binding| row != binding && (has_twin || row.link() != binding.link());
    let destination = &binding.destination;
    for node in &mut snapshot.nodes {
        let Some(vhost_tables) = node.vhosts.get_mut(vhost_name) else {
            continue;
        };
        if node.layout.trie == Some(TrieVersion::V4) && binding.key.is_empty() && !has_twin {
            vhost_tables.shared_root.retain(|row| row != destination);
        }
        let Some(tables) = vhost_tables.exchanges.get_mut(source) else {
            continue;
        };
        let layout = &node.layout;
        for (role, rows) in [
            (Role::Listing, &mut tables.listing),
            (Role::Stored, &mut tables.stored),
            (Role::Trie, &mut tables.trie),
            (Role::Index, &mut tables.index),
            (Role::BySource, &mut tables.by_source),
        ] {
            if let TableRows::Rows(rows) = rows
                && (layout.keeps_arguments(role) || !has_twin)
            {
                rows.retain(stays);
            }
        }
        if let Some(ring) = &mut tables.ring
            && declared
                .iter()
                .all(|other| other.destination != *destination)
        {
            ring.destinations.retain(|owner| owner != destination);
        }
    }
    if declared.is_empty() {
        vhost.bindings.remove(source);
    }
    if !has_twin {
        let link = RecheckSubject::Link(binding.key.clone(), destination.clone());
        snapshot.rechecks.retain(|recheck| {
            recheck.subject != link || recheck.vhost != *vhost_name || recheck.exchange != *source
        });
    }
}

/// Rows that are `AsDeclared` have the binding already.
fn add_row(rows: &mut TableRows, binding: &Binding) {
    if let TableRows::Rows(rows) = rows
        && let Err(index) = rows.binary_search(binding)
    {
        rows.insert(index, binding.clone());
    }
}
