//! Merges the lists and the nodes' tables from all inputs into one snapshot.
//!
//! An input is one file or one reply of the management API. A list holds the objects of one kind
//! from one input. A node's `listing` is its binding table, which holds the bindings that the
//! broker shows to users.

mod bindings;
mod definitions;
mod disagreement;
mod objects;

use std::collections::{BTreeMap, BTreeSet};

use super::error::{ImportError, ImportErrorKind};
use super::fields::{ImportedObject, SourceFormat};
use super::object_list::ObjectList;
use crate::model::name::Name;
use crate::model::node::{Node, Tables};
use crate::model::phrase::count;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Extent;

/// Adds the lists and the nodes to `snapshot`. `given_vhost` is the user's choice for the objects
/// whose input names no vhost. Returns the vhost that such objects are put in.
pub(super) fn merge(
    mut lists: Vec<ObjectList>,
    nodes: Vec<Node>,
    given_vhost: Option<&Name>,
    snapshot: &mut Snapshot,
) -> Result<Name, ImportError> {
    require_all_pages(&lists)?;
    let fallback_vhost = match given_vhost {
        Some(vhost) => vhost.clone(),
        None => guess_vhost(&lists, &nodes, &mut snapshot.notes),
    };
    let faults = definitions::faults(&lists, &fallback_vhost);
    snapshot.file_faults.extend(faults);
    let disagreements = disagreement::gaps(&lists, &fallback_vhost);
    snapshot.gaps.extend(disagreements);
    for node in &nodes {
        add_listed_bindings(node, snapshot);
    }

    // The first form of a binding that is merged is the one that stays, so the most exact goes
    // first. Exchanges and queues go before all bindings, because they show how to read them.
    lists.sort_by_key(|list| (list.kind, list.lacks_arguments, list.format));
    let exported_vhosts = exported_vhosts(&lists, &fallback_vhost);
    for mut list in lists {
        for (name, objects) in take_objects_by_vhost(&mut list, &exported_vhosts, &fallback_vhost) {
            let vhost = snapshot.vhosts.entry(name).or_default();
            objects::add(vhost, objects, &list, &mut snapshot.notes);
        }
    }
    add_nodes(nodes, snapshot);
    Ok(fallback_vhost)
}

/// Fails if the API's reply came in pages, and the inputs lack some of them.
fn require_all_pages(lists: &[ObjectList]) -> Result<(), ImportError> {
    for list in lists {
        let Some(page) = &list.page else {
            continue;
        };
        let found: usize = lists
            .iter()
            .filter(|other| other.kind == list.kind && other.page.is_some())
            .map(ObjectList::object_count)
            .sum();
        if found < page.total_count {
            let message = format!(
                "the API's reply is paged or filtered, and the inputs have only {found} of its \
                 {}. Give every page, or ask the API without paging and filters",
                count(page.total_count, "object")
            );
            let error = ImportError::of(ImportErrorKind::Incomplete, message);
            return Err(error.with_input(&list.input_name));
        }
    }
    Ok(())
}

/// The vhost for inputs that name none: the only one that the other inputs name, or else `/`.
fn guess_vhost(lists: &[ObjectList], nodes: &[Node], notes: &mut Vec<String>) -> Name {
    let mut named: BTreeSet<&Name> = lists.iter().flat_map(ObjectList::named_vhosts).collect();
    for node in nodes {
        named.extend(node.vhosts.keys());
    }
    if named.len() == 1
        && let Some(&only) = named.first()
    {
        return only.clone();
    }
    if lists.iter().any(ObjectList::has_objects_without_vhost) {
        let note = "an input does not name its vhost, so \"/\" was assumed. \
                    If that is wrong, name the vhost with --vhost";
        notes.push(note.into());
    }
    "/".into()
}

/// The vhosts that the definitions are about. An export can be split into several files, so all
/// the definitions are taken as one.
fn exported_vhosts(lists: &[ObjectList], fallback_vhost: &Name) -> BTreeSet<Name> {
    let mut vhosts = BTreeSet::new();
    for list in lists {
        if list.format != SourceFormat::Definitions {
            continue;
        }
        vhosts.extend(list.named_vhosts().cloned());
        if list.has_objects_without_vhost() {
            vhosts.insert(fallback_vhost.clone());
        }
    }
    if vhosts.is_empty() {
        vhosts.insert(fallback_vhost.clone());
    }
    vhosts
}

/// Takes the objects out of a list. A vhost that the list is about has an entry even if it has no
/// objects, because the list shows that it has none.
fn take_objects_by_vhost(
    list: &mut ObjectList,
    exported_vhosts: &BTreeSet<Name>,
    fallback_vhost: &Name,
) -> BTreeMap<Name, Vec<ImportedObject>> {
    let mut by_vhost = BTreeMap::<Name, Vec<ImportedObject>>::new();
    for vhost in list.named_vhosts() {
        by_vhost.entry(vhost.clone()).or_default();
    }
    if list.format == SourceFormat::Definitions {
        for vhost in exported_vhosts {
            by_vhost.entry(vhost.clone()).or_default();
        }
    }
    for (vhost, objects) in std::mem::take(&mut list.objects) {
        let vhost = vhost.unwrap_or_else(|| fallback_vhost.clone());
        by_vhost.entry(vhost).or_default().extend(objects);
    }
    by_vhost
}

/// Adds the bindings in a node's own binding table. Only these have exact argument types.
fn add_listed_bindings(node: &Node, snapshot: &mut Snapshot) {
    if !node.layout.listing {
        return;
    }
    for (vhost_name, vhost_tables) in &node.vhosts {
        for (exchange, tables) in &vhost_tables.exchanges {
            // The node is not in the snapshot yet, so it holds all its rows itself, and `resolve`
            // needs no declared bindings.
            let listed = tables.listing.resolve(&[]);
            if listed.is_empty() {
                continue;
            }
            let vhost = snapshot.vhosts.entry(vhost_name.clone()).or_default();
            vhost.known.argument_types = true;
            let bindings = vhost.bindings.entry(exchange.clone()).or_default();
            bindings.extend_from_slice(listed);
            bindings.sort();
            bindings.dedup();
        }
    }
}

fn add_nodes(nodes: Vec<Node>, snapshot: &mut Snapshot) {
    let has_binding_table = nodes.iter().any(|node| node.layout.listing);
    for node in nodes {
        // A vhost that has routes exists, even if no list names it.
        for (name, vhost_tables) in &node.vhosts {
            if vhost_tables.exchanges.values().any(has_routes) {
                snapshot.vhosts.entry(name.clone()).or_default();
            }
        }
        snapshot.add_node(node);
    }
    // A node's binding table has the bindings of every vhost.
    if has_binding_table {
        for vhost in snapshot.vhosts.values_mut() {
            vhost.known.bindings = Extent::Whole;
        }
    }
}

/// Whether an exchange has rows in a table that is derived from the bindings. Call it before the
/// node is added to the snapshot, while the node still holds all its rows itself.
fn has_routes(tables: &Tables) -> bool {
    [&tables.trie, &tables.index, &tables.by_source]
        .iter()
        .any(|rows| !rows.resolve(&[]).is_empty())
}
