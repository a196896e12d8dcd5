//! Reads routing tables as `rabbitmqctl eval 'ets:tab2list(...).'` prints them.
//!
//! One printed table is called a dump. Reading takes two passes. [`find`] locates each dump and
//! works out its table. [`into_nodes`] decodes the rows later, when all the input files are known
//! and show which node each dump is from.
//!
//! A row's shape is the table that the row looks like. A listing is the text or CSV that
//! `rabbitmqctl list_*` prints. A gap is something that could not be read or decided.

mod halves;
mod node;
mod node_names;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::context::OutputContext;
use super::error::{ImportError, ImportErrorKind};
use super::input::InputText;
use crate::model::gap::{Gap, GapKind};
use crate::model::name::{Interner, Name};
use crate::model::node::Node;
use crate::model::snapshot::Snapshot;
use crate::read::runtime::BrokerTable;
use crate::read::term::Term;
use crate::read::term::printed::{Characters, Parser, SyntaxError, SyntaxErrorKind};
use node_names::node_names;

/// Where one table's dump is in an input.
pub(super) struct TableDump {
    input: Arc<InputText>,
    offset: usize,
    table: BrokerTable,
    /// Whether a command or the file's name says which table this is. If not, `table` is a guess
    /// from the shape of the rows.
    is_table_named: bool,
    is_empty: bool,
    /// The node that the command names.
    node: Option<String>,
    /// The host in the prompt before the command.
    prompt_host: Option<String>,
}

/// A list of Erlang terms in an input.
pub(super) struct FoundList {
    /// `None` if nothing shows which table the list is, as with an empty list that has no command
    /// above it.
    pub(super) dump: Option<TableDump>,
    /// The offset at which the list ends.
    pub(super) end: usize,
}

/// Checks the syntax of the list at `offset`, and works out which table it is.
pub(super) fn find(
    input: &Arc<InputText>,
    offset: usize,
    context: &OutputContext,
) -> Result<FoundList, ImportError> {
    let mut shape = None;
    let end = for_each_row(input, offset, |row, row_offset| {
        // Only the first row is needed for the shape. The output of an unrelated command gets none.
        if shape.is_some() || context.is_unrelated {
            return Ok(());
        }
        shape = BrokerTable::of_row(row);
        if shape.is_none() {
            // They are not quoted, because they may be a config file with passwords.
            let message = "the format is not recognised: these Erlang terms are not rows of a \
                           routing table. Remove them from the file, or dump a routing table \
                           instead";
            return Err(input.error(row_offset, ImportErrorKind::Unrecognised, message));
        }
        Ok(())
    })?;

    // A file's name can say which table this is only if the file holds nothing else.
    let is_alone_in_file =
        input.text[..offset].trim().is_empty() && input.text[end..].trim().is_empty();
    let mut named_table = context.table;
    if named_table.is_none() && is_alone_in_file {
        named_table = BrokerTable::mentioned_in(input.file_name()).map(|(_, table)| table);
    }
    // If the name and the rows disagree, the rows decide.
    let named_table = named_table.filter(|table| can_have_rows_like(*table, shape));
    let dump = named_table.or(shape).map(|table| TableDump {
        input: Arc::clone(input),
        offset,
        table,
        is_table_named: named_table.is_some(),
        is_empty: shape.is_none(),
        node: context.node.clone(),
        prompt_host: context.prompt_host.clone(),
    });
    Ok(FoundList { dump, end })
}

/// Groups the dumps by node and decodes them. Adds to the gaps and notes of `snapshot`.
pub(super) fn into_nodes(
    mut dumps: Vec<TableDump>,
    nodes_with_listings: &BTreeSet<String>,
    snapshot: &mut Snapshot,
) -> Result<Vec<Node>, ImportError> {
    snapshot
        .gaps
        .extend(gaps_for_nodes_without_dumps(&dumps, nodes_with_listings));

    dumps.retain(|dump| dump.table != BrokerTable::Unused);
    let mut dumps_by_node = BTreeMap::<String, Vec<TableDump>>::new();
    for (name, dump) in node_names(&dumps).into_iter().zip(dumps) {
        dumps_by_node.entry(name).or_default().push(dump);
    }
    snapshot.notes.extend(halves::join(&mut dumps_by_node)?);
    let mut interner = Interner::default();
    let mut nodes = Vec::new();
    for (name, dumps) in dumps_by_node {
        nodes.push(node::decode(name.into(), dumps, &mut interner, snapshot)?);
    }
    Ok(nodes)
}

/// Whether `table` can have rows of this shape. `shape` is `None` if there are no rows.
///
/// `Unused` stands for several tables whose rows are never decoded, so any shape will do.
fn can_have_rows_like(table: BrokerTable, shape: Option<BrokerTable>) -> bool {
    table == BrokerTable::Unused || shape.is_none_or(|shape| shape == table.shape())
}

/// One gap for each node that has a listing but no dump. The listing shows that the node exists,
/// and without a dump it cannot be checked.
fn gaps_for_nodes_without_dumps(
    dumps: &[TableDump],
    nodes_with_listings: &BTreeSet<String>,
) -> Vec<Gap> {
    let mut dumped_hosts = BTreeSet::new();
    for dump in dumps {
        for name in [&dump.node, &dump.prompt_host].into_iter().flatten() {
            dumped_hosts.insert(short_host_name(name));
        }
    }
    // If no dump says where it was made, the dumps may well be from the node of the listing.
    if dumped_hosts.is_empty() {
        return Vec::new();
    }
    // A node also counts as dumped if only the name of a file or a folder says so.
    let names = node_names(dumps);
    dumped_hosts.extend(names.iter().map(|name| short_host_name(name)));

    let mut gaps = Vec::new();
    for node in nodes_with_listings {
        if dumped_hosts.contains(short_host_name(node)) {
            continue;
        }
        let node = Name::from(node.as_str());
        let message = format!(
            "the files have a listing from {}, but none of its routing tables. To check that \
             node, add the output of `rabbitmqctl eval 'ets:tab2list(TABLE).'` for each of them, \
             or read the cluster with --dist or --ctl",
            node.bare()
        );
        gaps.push(Gap::new(GapKind::UnreadNode, message).on_node(&node));
    }
    gaps
}

/// `mq1` for `rabbit@mq1.example.com`.
fn short_host_name(node: &str) -> &str {
    let host = node.rsplit('@').next().unwrap_or(node);
    host.split('.').next().unwrap_or(host)
}

/// Calls `handle` with each row of the list at `offset` and with the row's offset. Returns where
/// the list ends.
fn for_each_row(
    input: &InputText,
    offset: usize,
    mut handle: impl FnMut(&Term<'_>, usize) -> Result<(), ImportError>,
) -> Result<usize, ImportError> {
    let describe = |error| describe_syntax_error(input, error);
    let mut parser = Parser::new(&input.text, offset, Characters::Latin1);
    let mut has_more_rows = parser.start_list().map_err(describe)?;
    while has_more_rows {
        let row_offset = parser.offset();
        handle(&parser.term().map_err(describe)?, row_offset)?;
        has_more_rows = parser.continue_list().map_err(describe)?;
    }
    Ok(parser.offset())
}

fn describe_syntax_error(input: &InputText, error: SyntaxError) -> ImportError {
    let kind = match error.kind {
        SyntaxErrorKind::CutShort | SyntaxErrorKind::Abbreviated => ImportErrorKind::Incomplete,
        SyntaxErrorKind::Unexpected { .. } => ImportErrorKind::Invalid,
        SyntaxErrorKind::TooDeep => ImportErrorKind::TooLarge,
    };
    input
        .error(error.offset, kind, error.to_string())
        .caused_by(error)
}
