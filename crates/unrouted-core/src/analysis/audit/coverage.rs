//! Reports the bindings that the audit could not compare with a routing table.
//!
//! Each becomes a *gap*, which makes the check incomplete, or a *note*, which does not.

use std::collections::BTreeMap;

use super::Audit;
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::phrase::{agree, list, named};
use crate::model::topology::{ExchangeType, Extent};
use crate::routing::route::topic;

/// Why an exchange was not compared with the routing tables of some nodes.
enum Unaudited {
    /// The table should have been compared, so the check is incomplete.
    Gap(Gap),
    /// The files were not meant to hold the exchange's table, so a note is enough.
    NotInFiles,
    /// A live read has a gap for each unknown table already, and an exchange without a type was
    /// deleted during the read.
    NothingToAdd,
}

/// Adds a gap for each exchange that should have been audited and was not, and a note for those
/// whose tables the source never offered. Returns how many exchanges are in such notes.
pub(crate) fn coverage(
    audit: &Audit<'_>,
    only_exchange: Option<&Name>,
    gaps: &mut Vec<Gap>,
    notes: &mut Vec<String>,
) -> usize {
    // A source without routing tables, such as a definitions export, has nothing to audit.
    if audit.snapshot.nodes.is_empty() {
        return 0;
    }
    if audit.vhost.known.bindings == Extent::Unread {
        gaps.push(Gap::unread_listing(audit.name));
        return 0;
    }

    // The key is a list of nodes. Exchanges whose table is missing on the same nodes share a note.
    let mut not_in_files = BTreeMap::<Vec<String>, Vec<&Name>>::new();
    for exchange in audit.vhost.bindings.keys() {
        if only_exchange.is_some_and(|only| only != exchange) {
            continue;
        }
        let nodes = nodes_without_table(audit, exchange);
        if nodes.is_empty() {
            continue;
        }
        match why_unaudited(audit, exchange, &nodes) {
            Unaudited::Gap(gap) => gaps.push(gap.in_vhost(audit.name).at_exchange(exchange)),
            Unaudited::NotInFiles => not_in_files.entry(nodes).or_default().push(exchange),
            Unaudited::NothingToAdd => {}
        }
    }

    for exchanges in not_in_files.values() {
        notes.push(format!(
            "the files hold no routing table for {} in vhost {}, so {} bindings were not checked \
             against one. For a complete check, read the broker with --dist or --ctl",
            named("exchange", exchanges),
            audit.name,
            agree(exchanges.len(), "its", "their")
        ));
    }
    not_in_files.values().map(Vec::len).sum()
}

fn nodes_without_table(audit: &Audit<'_>, exchange: &Name) -> Vec<String> {
    let mut names = Vec::new();
    for (position, node) in audit.snapshot.nodes.iter().enumerate() {
        if audit.role(exchange, position).is_none() {
            names.push(node.name.bare());
        }
    }
    names
}

/// A plugin's type is always a gap, and a live read needs nothing else. In files, a missing table
/// is a gap only if there is a sign that it should be there: wildcard keys that the trie lacks, or
/// the same table from some other node.
fn why_unaudited(audit: &Audit<'_>, exchange: &Name, nodes_without_table: &[String]) -> Unaudited {
    let snapshot = audit.snapshot;
    let vhost = audit.name;
    let kind = snapshot.exchange_type(vhost, exchange);

    if let Some(ExchangeType::Delayed | ExchangeType::LocalRandom | ExchangeType::Other) = kind {
        let declared = audit.vhost.exchange(exchange);
        let type_name = declared.and_then(|exchange| exchange.type_name.clone());
        let message = format!(
            "exchange {exchange} in vhost {vhost} has the plugin type {}, whose routing table \
             unrouted cannot read. If you accept this limit, `unrouted check --ignore \
             plugin-exchange` makes it only a note",
            type_name.unwrap_or_default()
        );
        return Unaudited::Gap(Gap::new(GapKind::PluginExchange, message));
    }
    // Only a snapshot that was read from a running broker has a time.
    let is_live = snapshot.taken_at.is_some();
    if is_live {
        return Unaudited::NothingToAdd;
    }
    if kind.is_none() && may_be_topic_without_rows(audit, exchange) {
        let message = format!(
            "exchange {exchange} in vhost {vhost} has bindings with wildcards, but the topic \
             routing table has none of them. If it is a topic exchange, all its bindings are dead. \
             To find out, add the output of `rabbitmqctl list_exchanges` with --from"
        );
        return Unaudited::Gap(Gap::new(GapKind::Undecided, message));
    }
    let other_nodes_have_table = nodes_without_table.len() < snapshot.nodes.len();
    if kind.is_some() && other_nodes_have_table {
        let message = format!(
            "the files lack the routing table of {} for exchange {exchange} in vhost {vhost}. Add \
             a dump of that table with --from, or read the broker with --dist or --ctl",
            list(nodes_without_table)
        );
        return Unaudited::Gap(Gap::new(GapKind::UnreadTables, message));
    }
    Unaudited::NotInFiles
}

/// Whether an exchange of unknown type may be a topic exchange whose rows are all missing. If it
/// had a row in the topic trie, its type would be known.
fn may_be_topic_without_rows(audit: &Audit<'_>, exchange: &Name) -> bool {
    let was_trie_read = audit
        .snapshot
        .nodes
        .iter()
        .any(|node| node.layout.trie.is_some());
    let mut keys = audit
        .vhost
        .bindings_from(exchange)
        .iter()
        .map(|binding| &binding.key);
    was_trie_read && keys.any(|key| topic::words(key).any(topic::is_wildcard))
}
