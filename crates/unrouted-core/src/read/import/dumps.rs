//! Tables as `rabbitmqctl eval 'ets:tab2list(...).'` prints them, sorted out by node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::context::Context;
use super::{ImportError, Input};
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::{Interner, Name};
use crate::model::phrase::excerpt;
use crate::model::snapshot::Snapshot;
use crate::read::runtime::{BrokerTable, Node, NodeBuilder, Store};
use crate::read::term::Term;
use crate::read::term::printed::{Characters, Parser};

/// Where one table stands. Its rows are decoded later, when it is known which node it is from.
pub(super) struct Dump {
    input: Arc<Input>,
    offset: usize,
    table: BrokerTable,
    /// A command or the file's name says which table it is. Otherwise only the shape of its rows does.
    named: bool,
    empty: bool,
    node: Option<String>,
    host: Option<String>,
}

fn each_row(
    input: &Input,
    offset: usize,
    row: impl FnMut(Term<'_>) -> Result<(), String>,
) -> Result<usize, ImportError> {
    let mut parser = Parser::new(&input.text, offset, Characters::Latin1);
    parser
        .each_row(row)
        .map_err(|error| input.error(error.offset, error.cause))?;
    Ok(parser.offset())
}

/// Checks the list at `offset` and returns where it ends. An empty list that nothing names is no dump.
pub(super) fn find(
    input: &Arc<Input>,
    offset: usize,
    context: &Context,
) -> Result<(Option<Dump>, usize), ImportError> {
    let mut shape = None;
    let end = each_row(input, offset, |row| {
        if shape.is_none() && !context.unrelated {
            let unknown = || {
                format!(
                    "not recognised: {} is not a row of any routing table",
                    excerpt(&row.to_string(), 60)
                )
            };
            shape = Some(BrokerTable::of_row(&row).ok_or_else(unknown)?);
        }
        Ok(())
    })?;
    let is_alone = input.text[..offset].trim().is_empty() && input.text[end..].trim().is_empty();
    let by_file = BrokerTable::mentioned_in(file_name(&input.name))
        .map(|(_, table)| table)
        .filter(|_| is_alone);
    let fits = |table: &BrokerTable| {
        *table == BrokerTable::Unused || shape.is_none_or(|shape| shape == table.shape())
    };
    let named = context.table.or(by_file).filter(fits);
    let dump = named.or(shape).map(|table| Dump {
        input: Arc::clone(input),
        offset,
        table,
        named: named.is_some(),
        empty: shape.is_none(),
        node: context.node.clone(),
        host: context.host.clone(),
    });
    Ok((dump, end))
}

fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The folder, and what is left of the file's name without its ending and the words for tables.
fn place(path: &str) -> (&str, String) {
    const WORDS: [&str; 21] = [
        "gz", "txt", "erl", "out", "log", "dump", "dumps", "table", "tables", "trie", "topic",
        "edge", "edges", "binding", "bindings", "index", "route", "routes", "nodes", "counts",
        "eval",
    ];
    const JOINERS: [char; 4] = ['.', '-', '_', ' '];
    let name = file_name(path);
    let rest = BrokerTable::mentioned_in(name)
        .map_or(name.to_owned(), |(table, _)| name.replace(table, ""));
    let kept = rest
        .split_inclusive(JOINERS)
        .filter(|word| !WORDS.contains(&word.trim_end_matches(JOINERS)));
    (
        path[..path.len() - name.len()].trim_end_matches(['/', '\\']),
        kept.collect::<String>().trim_matches(JOINERS).to_owned(),
    )
}

/// A node's name for each dump.
fn labels(dumps: &[Dump]) -> Vec<String> {
    let distinct = |label: fn(&Dump) -> &Option<String>| {
        dumps
            .iter()
            .filter_map(|dump| label(dump).clone())
            .collect::<BTreeSet<_>>()
    };
    let (nodes, hosts) = (distinct(|dump| &dump.node), distinct(|dump| &dump.host));
    let places: Vec<(&str, String)> = dumps.iter().map(|dump| place(&dump.input.name)).collect();
    let tables: BTreeSet<BrokerTable> = dumps.iter().map(|dump| dump.table).collect();
    // A file with one table may be named after anything. One with a whole session is a node's, and so are its siblings.
    let is_bare = |dump: &Dump| dump.node.is_none() && dump.host.is_none();
    let is_session = |dump: &Dump| {
        !is_bare(dump)
            || dumps
                .iter()
                .filter(|other| Arc::ptr_eq(&other.input, &dump.input))
                .count()
                > 1
    };
    let stems = || {
        dumps
            .iter()
            .zip(places.iter().map(|(_, stem)| stem))
            .filter(|(_, stem)| !stem.is_empty())
    };
    let files_are_nodes = stems().any(|(dump, stem)| {
        is_bare(dump) && stems().any(|(other, other_stem)| stem != other_stem && is_session(other))
    });
    if tables.len() == dumps.len() && nodes.len() < 2 && hosts.len() < 2 && !files_are_nodes {
        let stem = places.first().map(|(_, stem)| stem).filter(|stem| {
            !stem.is_empty() && dumps.iter().all(|dump| dump.named && dump.host.is_none())
        });
        let stem = stem.filter(|stem| {
            places.len() > 1
                && places.iter().all(|(_, other)| other == *stem)
                && dumps[0].input.name != dumps[1].input.name
        });
        return vec![
            nodes
                .first()
                .or(stem)
                .map_or("the dumped node", String::as_str)
                .to_owned();
            dumps.len()
        ];
    }
    let label = |(dump, (folder, stem)): (&Dump, &(&str, String))| {
        let also_elsewhere = places
            .iter()
            .any(|(other_folder, other)| other == stem && other_folder != folder);
        let by_place = match (file_name(folder), stem.as_str()) {
            (folder, "") => folder.to_owned(),
            (folder, stem) if also_elsewhere => format!("{folder}/{stem}"),
            (_, stem) => stem.to_owned(),
        };
        dump.node
            .clone()
            .or(dump.host.clone().filter(|_| hosts.len() > 1))
            .unwrap_or(by_place)
    };
    dumps.iter().zip(&places).map(label).collect()
}

/// `listed_on` are the nodes on which a listing was made. One of them without a dump is known, and was not examined.
pub(super) fn nodes(
    mut dumps: Vec<Dump>,
    listed_on: &BTreeSet<String>,
    snapshot: &mut Snapshot,
) -> Result<Vec<Node>, ImportError> {
    let host_of = |node: &str| {
        node.rsplit('@')
            .next()
            .unwrap_or(node)
            .split('.')
            .next()
            .unwrap_or(node)
            .to_owned()
    };
    let mut dumped: BTreeSet<String> = dumps
        .iter()
        .flat_map(|dump| dump.node.iter().chain(&dump.host))
        .map(|node| host_of(node))
        .collect();
    if !dumped.is_empty() {
        dumped.extend(labels(&dumps).iter().map(|label| host_of(label)));
        for node in listed_on
            .iter()
            .filter(|node| !dumped.contains(&host_of(node)))
            .map(|node| Name::from(node.as_str()))
        {
            let message = format!(
                "the files hold a listing from {} and none of its routing tables",
                node.bare()
            );
            snapshot
                .gaps
                .push(Gap::new(GapKind::UnreadNode, message).on_node(&node));
        }
    }
    dumps.retain(|dump| dump.table != BrokerTable::Unused);
    let mut by_node = BTreeMap::<String, Vec<Dump>>::new();
    for (label, dump) in labels(&dumps).into_iter().zip(dumps) {
        by_node.entry(label).or_default().push(dump);
    }
    let mut names = Interner::default();
    by_node
        .into_iter()
        .map(|(label, dumps)| node(label.into(), dumps, &mut names, snapshot))
        .collect()
}

fn is_khepri_trie(table: BrokerTable) -> bool {
    matches!(
        table,
        BrokerTable::KhepriTrie | BrokerTable::KhepriTrieV3 | BrokerTable::KhepriEdges
    )
}

fn node(
    name: Name,
    mut dumps: Vec<Dump>,
    names: &mut Interner,
    snapshot: &mut Snapshot,
) -> Result<Node, ImportError> {
    use BrokerTable as T;
    // A node keeps empty tables of the store and of the trie versions that it does not use, so only rows are proof.
    let is_proof = |dump: &&Dump| {
        !dump.empty && (dump.named || !matches!(dump.table, T::Route | T::IndexRoute))
    };
    let store = dumps
        .iter()
        .filter(is_proof)
        .find_map(|dump| dump.table.store());
    let has_khepri_trie = dumps
        .iter()
        .any(|dump| !dump.empty && is_khepri_trie(dump.table));
    let mut gap = |message| {
        snapshot
            .gaps
            .push(Gap::new(GapKind::UnreadTables, message).on_node(&name))
    };
    if store.is_none()
        && dumps
            .iter()
            .all(|dump| dump.table.store() == Some(Store::Khepri))
    {
        gap(format!(
            "the Khepri tables of {} are empty, as they also are on a node that runs on Mnesia",
            name.bare()
        ));
    }
    let store = store.unwrap_or(Store::Mnesia);
    dumps.retain(|dump| {
        !dump.empty
            || (dump.table.store().is_none_or(|own| own == store)
                && !(has_khepri_trie && is_khepri_trie(dump.table)))
    });

    let splits_index = dumps.iter().any(|dump| {
        matches!(
            dump.table,
            T::KhepriTrieV3 | T::KhepriEdges | T::KhepriBySource
        )
    });
    let (mut builder, mut index_is_a_guess) = (NodeBuilder::default(), false);
    for dump in &dumps {
        let table = match (dump.table, dump.named, store) {
            (T::Route, false, Store::Khepri) => T::KhepriBinding,
            (T::IndexRoute, false, Store::Khepri) if splits_index => T::KhepriBySourceKey,
            (T::IndexRoute, false, Store::Khepri) => T::KhepriIndexRoute,
            (table, ..) => table,
        };
        index_is_a_guess |= table == T::KhepriIndexRoute && !dump.named;
        if builder.has_read(table) {
            let cause = format!(
                "a second dump that looks like {} of {}. Keep each command above its output, or give each node and table a file of its own",
                table.name(),
                name.bare()
            );
            return Err(dump.input.error(dump.offset, cause));
        }
        if table == T::Route && !dump.named {
            snapshot.notes.push(format!(
                "{} does not say which table its bindings are from; rabbit_route was assumed",
                dump.input.name
            ));
        }
        builder.begin(table);
        each_row(&dump.input, dump.offset, |row| {
            builder.add(table, &row, names).ok_or_else(|| {
                format!(
                    "{} is not a row of {}",
                    excerpt(&row.to_string(), 60),
                    table.name()
                )
            })
        })?;
    }
    for (one, other) in [
        (T::TrieEdge, T::TrieBinding),
        (T::KhepriEdges, T::KhepriLeaves),
    ] {
        if builder.has_read(one) != builder.has_read(other) {
            gap(format!(
                "the topic trie of {} needs both {} and {}, and only one was found",
                name.bare(),
                one.name(),
                other.name()
            ));
        }
    }
    let indexed = snapshot
        .rabbitmq_version
        .as_deref()
        .and_then(crate::model::topology::series)
        .map(|series| series >= (3, 11));
    let mut node = builder.finish(name, None, indexed, names);
    if index_is_a_guess {
        node.layout.fanout = None;
    }
    Ok(node)
}
