//! Names the bindings that the audit could not compare with any table.

use std::collections::BTreeMap;

use super::Audit;
use crate::model::coverage::{Gap, GapKind};
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::{ExchangeType, Extent};
use crate::routing::route::topic;

/// Adds a gap for what should have been examined and was not, and a note for what the source never offered.
/// Returns how many exchanges are in such notes.
pub(crate) fn coverage(
    audit: &Audit<'_>,
    only: Option<&Name>,
    gaps: &mut Vec<Gap>,
    notes: &mut Vec<String>,
) -> usize {
    let (snapshot, vhost) = (audit.snapshot, audit.name);
    if snapshot.nodes.is_empty() {
        return 0;
    }
    if audit.vhost.known.bindings == Extent::Unread {
        gaps.push(Gap::unread_listing(vhost));
        return 0;
    }
    let is_live = snapshot.taken_at.is_some();
    let mut unexamined = BTreeMap::<Vec<String>, Vec<&Name>>::new();
    for (exchange, bindings) in audit
        .vhost
        .bindings
        .iter()
        .filter(|(name, _)| only.is_none_or(|only| only == *name))
    {
        let nodes = (0..snapshot.nodes.len()).filter(|node| audit.role(exchange, *node).is_none());
        let nodes: Vec<String> = nodes.map(|node| snapshot.nodes[node].name.bare()).collect();
        let mut gap = |kind, message| {
            gaps.push(
                Gap::new(kind, message)
                    .in_vhost(vhost)
                    .at_exchange(exchange),
            )
        };
        let has_wildcards = || {
            bindings
                .iter()
                .any(|binding| topic::words(&binding.key).any(topic::is_wildcard))
        };
        match snapshot.exchange_type(vhost, exchange) {
            _ if nodes.is_empty() => {}
            Some(ExchangeType::Delayed | ExchangeType::LocalRandom | ExchangeType::Other) => {
                let kind = audit
                    .vhost
                    .exchange(exchange)
                    .and_then(|exchange| exchange.type_name.clone())
                    .unwrap_or_default();
                let message = format!(
                    "exchange {exchange} in vhost {vhost} has the plugin type {kind}, whose routing state is not known"
                );
                gap(GapKind::PluginExchange, message);
            }
            // A live read has named its unknown tables already, and an exchange without a type was deleted meanwhile.
            _ if is_live => {}
            None if has_wildcards()
                && snapshot.nodes.iter().any(|node| node.layout.trie.is_some()) =>
            {
                gap(
                    GapKind::Undecided,
                    format!(
                        "exchange {exchange} in vhost {vhost} has wildcard keys and no row in the topic trie: if it is a topic exchange, \
                     all its bindings are dead. Add `rabbitmqctl list_exchanges` to settle it"
                    ),
                )
            }
            Some(_) if nodes.len() < snapshot.nodes.len() => gap(
                GapKind::UnreadTables,
                format!(
                    "the files lack the table of {} that exchange {exchange} in vhost {vhost} routes with",
                    list(&nodes)
                ),
            ),
            _ => unexamined.entry(nodes).or_default().push(exchange),
        }
    }
    for exchanges in unexamined.values() {
        notes.push(format!(
            "the files hold no routing table for {} in vhost {vhost}, so those bindings were not audited",
            list(exchanges)
        ));
    }
    unexamined.values().map(Vec::len).sum()
}
