//! Works out which node each dump is from, by its command, its prompt, its file or its folder.
//!
//! A dump is one of a node's routing tables, as `rabbitmqctl eval` prints it. A session is a file
//! that shows where its commands ran, or that has several dumps.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::TableDump;
use crate::read::import::input::{InputText, last_part_of_path};
use crate::read::runtime::BrokerTable;

/// The name of the node if all dumps are from one node and nothing names it.
const UNNAMED_NODE: &str = "the dumped node";
const WORD_SEPARATORS: [char; 4] = ['.', '-', '_', ' '];
/// Words in a file's name that describe its content or its format, and so do not name a node.
const CONTENT_WORDS: &[&str] = &[
    "gz", "txt", "erl", "out", "log", "dump", "dumps", "table", "tables", "trie", "topic", "edge",
    "edges", "binding", "bindings", "index", "route", "routes", "nodes", "counts", "eval",
];

/// A dump, with the parts of its path that can name a node.
struct LocatedDump<'a> {
    dump: &'a TableDump,
    folder: &'a str,
    /// The file's name without table names and [`CONTENT_WORDS`]: `mq1` for `mq1.edges.txt`.
    stem: String,
}

/// The name of each dump's node, in the order of `dumps`.
///
/// The dumps are taken to be from one node, unless something shows that there are several.
pub(super) fn node_names(dumps: &[TableDump]) -> Vec<String> {
    let all_dumps: Vec<LocatedDump> = dumps.iter().map(LocatedDump::new).collect();
    let nodes: BTreeSet<&str> = dumps
        .iter()
        .filter_map(|dump| dump.node.as_deref())
        .collect();
    let hosts: BTreeSet<&str> = dumps
        .iter()
        .filter_map(|dump| dump.prompt_host.as_deref())
        .collect();
    let tables: BTreeSet<BrokerTable> = dumps.iter().map(|dump| dump.table).collect();

    // A node has each table only once, so a table that occurs twice means two nodes.
    let has_repeated_table = tables.len() < dumps.len();
    let has_several_nodes = has_repeated_table
        || nodes.len() > 1
        || hosts.len() > 1
        || files_are_named_after_nodes(&all_dumps);
    if !has_several_nodes {
        let name = nodes.first().copied().or_else(|| shared_stem(&all_dumps));
        return vec![name.unwrap_or(UNNAMED_NODE).to_owned(); dumps.len()];
    }

    let mut names = Vec::new();
    for located in &all_dumps {
        // The command's node is used first, then the prompt's host, then the path. But if all
        // prompts have the same host, that is only where the user sat, so it is not used.
        let name = match (&located.dump.node, &located.dump.prompt_host) {
            (Some(node), _) => node.clone(),
            (None, Some(host)) if hosts.len() > 1 => host.clone(),
            _ => located.name_from_path(&all_dumps),
        };
        names.push(name);
    }
    names
}

/// Whether the names of the files show that the dumps are from several nodes.
///
/// They do if a dump has no command or prompt that says where it was made, and its stem differs
/// from the stem of some session. Empty stems are ignored.
///
/// A session is taken to be named after its node, so the session `mq1.txt` and the single dump
/// `mq2.txt` are two nodes. Two single dumps `a.txt` and `b.txt` show nothing, because a file with
/// one table can be named after anything.
fn files_are_named_after_nodes(all_dumps: &[LocatedDump<'_>]) -> bool {
    let has_session_with_other_stem = |stem: &str| {
        all_dumps.iter().any(|other| {
            !other.stem.is_empty() && other.stem != stem && other.is_part_of_session(all_dumps)
        })
    };
    all_dumps.iter().any(|located| {
        !located.stem.is_empty()
            && !located.names_its_origin()
            && has_session_with_other_stem(&located.stem)
    })
}

/// The stem that all the files share, if it can be trusted as the name of their one node: `mq1` for
/// `mq1.rabbit_route.txt` and `mq1.rabbit_index_route.txt`.
///
/// That needs at least two files with the same stem, which is not empty. Also, a command or a
/// file's name must say which table each dump is, and no dump may have a host in its prompt.
fn shared_stem<'a>(all_dumps: &'a [LocatedDump<'_>]) -> Option<&'a str> {
    // A single dump has no second file to share its stem with.
    let [first, second, ..] = all_dumps else {
        return None;
    };
    // If the first two dumps are in one file, the tables were not saved as one file each.
    if first.stem.is_empty() || first.dump.input.name == second.dump.input.name {
        return None;
    }
    for located in all_dumps {
        if located.stem != first.stem
            || !located.dump.is_table_named
            || located.dump.prompt_host.is_some()
        {
            return None;
        }
    }
    Some(&first.stem)
}

impl<'a> LocatedDump<'a> {
    fn new(dump: &'a TableDump) -> Self {
        let path = &dump.input.name;
        let folder = &path[..path.len() - dump.input.file_name().len()];
        Self {
            dump,
            folder: folder.trim_end_matches(['/', '\\']),
            stem: stem_of(&dump.input),
        }
    }

    /// Whether the command or the prompt says where the dump was made.
    fn names_its_origin(&self) -> bool {
        self.dump.node.is_some() || self.dump.prompt_host.is_some()
    }

    /// Whether the dump's file is a session: this dump says where it was made, or the file has
    /// several dumps.
    fn is_part_of_session(&self, all_dumps: &[Self]) -> bool {
        let in_same_file = all_dumps
            .iter()
            .filter(|other| Arc::ptr_eq(&other.dump.input, &self.dump.input));
        self.names_its_origin() || in_same_file.count() > 1
    }

    /// The node's name, which is normally the stem. Without a stem it is the folder's name. If
    /// files in two folders have this stem, it is `folder/stem`, to keep their nodes apart.
    fn name_from_path(&self, all_dumps: &[Self]) -> String {
        let folder_name = last_part_of_path(self.folder);
        if self.stem.is_empty() {
            return folder_name.to_owned();
        }
        let is_also_in_other_folder = all_dumps
            .iter()
            .any(|other| other.stem == self.stem && other.folder != self.folder);
        if is_also_in_other_folder {
            return format!("{folder_name}/{}", self.stem);
        }
        self.stem.clone()
    }
}

/// The file's name without its table name and without [`CONTENT_WORDS`]. It can be empty.
fn stem_of(input: &InputText) -> String {
    let mut name = input.file_name().to_owned();
    if let Some((table_name, _)) = BrokerTable::mentioned_in(&name) {
        name = name.replace(table_name, "");
    }
    let stem: String = name
        .split_inclusive(WORD_SEPARATORS)
        .filter(|word| !CONTENT_WORDS.contains(&word.trim_end_matches(WORD_SEPARATORS)))
        .collect();
    stem.trim_matches(WORD_SEPARATORS).to_owned()
}
