//! Joins the two tables of one topic trie, if their prompts or file names suggest two nodes.
//!
//! A pod can be renamed between two commands. The edges of a trie lead to trie nodes with random
//! ids, and its bindings stand at those ids, so the ids show which tables belong together.

use std::collections::{BTreeMap, BTreeSet};

use super::{TableDump, for_each_row};
use crate::model::name::escape;
use crate::read::import::error::ImportError;
use crate::read::runtime::BrokerTable;
use crate::read::term::Term;

type DumpsByNode = BTreeMap<String, Vec<TableDump>>;

/// Moves the bindings to the node of the edges, and returns a note if it did.
pub(super) fn join(nodes: &mut DumpsByNode) -> Result<Option<String>, ImportError> {
    let (edges, bindings) = (BrokerTable::TrieEdge, BrokerTable::TrieBinding);
    let (Some((edge_node, edge_dump)), Some((binding_node, binding_dump))) = (
        only_half(nodes, edges, bindings),
        only_half(nodes, bindings, edges),
    ) else {
        return Ok(None);
    };
    let reached = ids_in(edge_dump, |row| {
        let [_, id] = row.as_record("topic_trie_edge")?;
        Some(id.as_bytes()?.into_owned())
    })?;
    let bound = ids_in(binding_dump, |row| {
        let [binding, _] = row.as_record("topic_trie_binding")?;
        let [_, id, _, _] = binding.as_record("trie_binding")?;
        Some(id.as_bytes()?.into_owned())
    })?;
    // Damage can take away some edges, but two clusters share no id at all.
    if reached.is_disjoint(&bound) {
        return Ok(None);
    }

    let note = format!(
        "the two topic tables seem to be from {} and from {}, but their ids fit each other, so \
         they were read as those of one node. If they are from two nodes, dump both on each",
        escape(edge_node.as_bytes()),
        escape(binding_node.as_bytes())
    );
    let mut others = nodes.remove(&binding_node).unwrap_or_default();
    let moved = others.extract_if(.., |dump| dump.table == bindings);
    nodes.entry(edge_node).or_default().extend(moved);
    if !others.is_empty() {
        nodes.insert(binding_node, others);
    }
    Ok(Some(note))
}

/// The dump of `table`, if exactly one node has that table without `partner`.
fn only_half(
    nodes: &DumpsByNode,
    table: BrokerTable,
    partner: BrokerTable,
) -> Option<(String, &TableDump)> {
    let mut halves = nodes.iter().filter_map(|(node, dumps)| {
        let dump = dumps.iter().find(|dump| dump.table == table)?;
        let lacks_partner = dumps.iter().all(|dump| dump.table != partner);
        lacks_partner.then(|| (node.clone(), dump))
    });
    let half = halves.next()?;
    halves.next().is_none().then_some(half)
}

fn ids_in(
    dump: &TableDump,
    id_of: impl Fn(&Term<'_>) -> Option<Vec<u8>>,
) -> Result<BTreeSet<Vec<u8>>, ImportError> {
    let mut ids = BTreeSet::new();
    for_each_row(&dump.input, dump.offset, |row, _| {
        ids.extend(id_of(row));
        Ok(())
    })?;
    Ok(ids)
}
