//! Decodes the dumps of one node.
//!
//! A dump is one of a node's routing tables, as `rabbitmqctl eval` prints it. If no command or file
//! name says which table it is, the table is a guess from the shape of its rows. A trie is a topic
//! exchange's routing table: a tree with one edge for each word of a binding key. A gap is
//! something that could not be read or decided.
//!
//! A node keeps empty tables for the metadata store and the trie versions that it does not use.
//! So only a table with rows shows what the node routes with.

use super::{TableDump, for_each_row};
use crate::model::gap::{Gap, GapKind};
use crate::model::name::{Interner, Name};
use crate::model::node::{MetadataStore, Node};
use crate::model::phrase::excerpt;
use crate::model::snapshot::Snapshot;
use crate::model::version::series;
use crate::read::import::error::{ImportError, ImportErrorKind};
use crate::read::runtime::{BrokerTable, NodeBuilder};

/// The tries that are stored in two tables.
const TRIE_TABLE_PAIRS: [(BrokerTable, BrokerTable); 2] = [
    (BrokerTable::TrieEdge, BrokerTable::TrieBinding),
    (BrokerTable::KhepriEdges, BrokerTable::KhepriLeaves),
];

/// From this version on, direct exchanges route with an index.
const FIRST_VERSION_WITH_INDEX: (u32, u32) = (3, 11);

/// Builds the node called `name` from its dumps. Adds to the gaps and notes of `snapshot`.
///
/// It first decides which metadata store the node uses: Mnesia, unless a dump proves Khepri. It
/// then drops the empty tables that the node does not use, corrects the guessed tables, and decodes
/// the rows.
pub(super) fn decode(
    name: Name,
    mut dumps: Vec<TableDump>,
    interner: &mut Interner,
    snapshot: &mut Snapshot,
) -> Result<Node, ImportError> {
    let proven_store = dumps.iter().find_map(store_proven_by);
    // Rows in a Khepri table would prove the store. So if nothing proves it and all the dumps are
    // of Khepri's tables, they are all empty.
    let has_only_khepri_tables = dumps
        .iter()
        .all(|dump| dump.table.store() == Some(MetadataStore::Khepri));
    if proven_store.is_none() && has_only_khepri_tables {
        snapshot.gaps.push(gap_for_empty_khepri_tables(&name));
    }
    let store = proven_store.unwrap_or(MetadataStore::Mnesia);
    drop_unused_empty_tables(&mut dumps, store);
    if store == MetadataStore::Khepri {
        correct_guesses_for_khepri(&mut dumps);
    }

    let mut builder = NodeBuilder::default();
    for dump in &dumps {
        add_dump(&mut builder, dump, &name, interner)?;
        if dump.table == BrokerTable::Route && !dump.is_table_named {
            snapshot.notes.push(format!(
                "{} does not say which table its bindings are from, so unrouted assumed the table \
                 rabbit_route. If that is wrong, put the command that made the dump above its \
                 output",
                dump.input.name
            ));
        }
    }
    for (edges, bindings) in TRIE_TABLE_PAIRS {
        if builder.has_read(edges) != builder.has_read(bindings) {
            snapshot
                .gaps
                .push(gap_for_half_a_trie(&name, edges, bindings));
        }
    }

    let version = snapshot.rabbitmq_version.as_deref().and_then(series);
    let has_index = version.map(|version| version >= FIRST_VERSION_WITH_INDEX);
    let mut node = builder.finish(name, None, has_index, interner);
    // A guessed index may really be `KhepriBySourceKey`, which has no fanout bindings. Fanout
    // exchanges are then left unchecked, or all their bindings would seem to be missing.
    let is_index_guessed = dumps
        .iter()
        .any(|dump| dump.table == BrokerTable::KhepriIndexRoute && !dump.is_table_named);
    if is_index_guessed {
        node.layout.fanout = None;
    }
    Ok(node)
}

/// The metadata store that the node must use, if this dump shows it.
fn store_proven_by(dump: &TableDump) -> Option<MetadataStore> {
    // The rows of these two tables have the same shape in both stores, so a guess proves nothing.
    let could_be_either =
        !dump.is_table_named && matches!(dump.table, BrokerTable::Route | BrokerTable::IndexRoute);
    if dump.is_empty || could_be_either {
        return None;
    }
    dump.table.store()
}

/// Drops the empty tables that the node does not route with: those that do not belong to `store`,
/// and the empty Khepri tries if some Khepri trie has rows.
fn drop_unused_empty_tables(dumps: &mut Vec<TableDump>, store: MetadataStore) {
    let has_khepri_trie = dumps
        .iter()
        .any(|dump| !dump.is_empty && is_khepri_trie(dump.table));
    dumps.retain(|dump| {
        let is_of_other_store = dump.table.store().is_some_and(|other| other != store);
        let is_trie_beside_a_filled_one = has_khepri_trie && is_khepri_trie(dump.table);
        !(dump.is_empty && (is_of_other_store || is_trie_beside_a_filled_one))
    });
}

fn is_khepri_trie(table: BrokerTable) -> bool {
    matches!(
        table,
        BrokerTable::KhepriTrie | BrokerTable::KhepriTrieV3 | BrokerTable::KhepriEdges
    )
}

/// On a node that uses Khepri, replaces each guessed Mnesia table with its Khepri equivalent. A
/// guess names Mnesia's table wherever the rows of both stores have the same shape.
fn correct_guesses_for_khepri(dumps: &mut [TableDump]) {
    // The versions that have these tables keep separate indexes for direct and fanout exchanges.
    let has_separate_indexes = dumps.iter().any(|dump| {
        matches!(
            dump.table,
            BrokerTable::KhepriTrieV3 | BrokerTable::KhepriEdges | BrokerTable::KhepriBySource
        )
    });
    for dump in dumps {
        if dump.is_table_named {
            continue;
        }
        dump.table = match dump.table {
            BrokerTable::Route => BrokerTable::KhepriBinding,
            BrokerTable::IndexRoute if has_separate_indexes => BrokerTable::KhepriBySourceKey,
            BrokerTable::IndexRoute => BrokerTable::KhepriIndexRoute,
            table => table,
        };
    }
}

fn add_dump(
    builder: &mut NodeBuilder,
    dump: &TableDump,
    node: &Name,
    interner: &mut Interner,
) -> Result<(), ImportError> {
    let input = &dump.input;
    if builder.has_read(dump.table) {
        let message = format!(
            "this dump and an earlier one both look like table {} of {}, but a node has that \
             table only once. To show which node and table each is from, keep each command above \
             its output, or use one file for each node and table",
            dump.table.name(),
            node.bare()
        );
        return Err(input.error(dump.offset, ImportErrorKind::Ambiguous, message));
    }
    builder.begin(dump.table);
    for_each_row(input, dump.offset, |row, row_offset| {
        builder.add(dump.table, row, interner).ok_or_else(|| {
            let message = format!(
                "this row does not have the form of table {}: `{}`. Dump the table again. If the \
                 row stays the same, a newer release of unrouted may read it",
                dump.table.name(),
                excerpt(&row.to_string(), 60)
            );
            input.error(row_offset, ImportErrorKind::Invalid, message)
        })
    })?;
    Ok(())
}

fn gap_for_empty_khepri_tables(node: &Name) -> Gap {
    let message = format!(
        "the Khepri tables of {} are empty, so its routes could not be checked. The node may keep \
         its routes in Mnesia, the metadata store that RabbitMQ used before Khepri. Dump its \
         Mnesia tables, such as rabbit_route, or read the cluster with --dist or --ctl",
        node.bare()
    );
    Gap::new(GapKind::UnreadTables, message).on_node(node)
}

fn gap_for_half_a_trie(node: &Name, edges: BrokerTable, bindings: BrokerTable) -> Gap {
    let message = format!(
        "the topic exchanges of {} could not be checked. That needs both the tables {} and {}, \
         but the files have only one. Add a dump of the other table",
        node.bare(),
        edges.name(),
        bindings.name()
    );
    Gap::new(GapKind::UnreadTables, message).on_node(node)
}
