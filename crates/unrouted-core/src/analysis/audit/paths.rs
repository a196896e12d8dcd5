//! Lists the bindings that the routing tables hold, whether or not the broker lists them.
//!
//! A [`Path`] is one such binding on one node.

use serde::Serialize;

use super::Audit;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::DestinationKind;

/// A binding in the routing table of one node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Path {
    pub vhost: Name,
    pub exchange: Name,
    pub routing_key: Name,
    pub destination: Name,
    pub destination_type: DestinationKind,
    pub node: Name,
}

/// The bindings in every node's routing tables, sorted: of all exchanges, or `only` of one.
///
/// A topic binding's key is rebuilt by walking the topic trie from its root. A row that the walk
/// cannot reach routes nothing, and is not listed.
pub fn paths(snapshot: &Snapshot, only: Option<&Name>) -> Vec<Path> {
    let mut paths = Vec::new();
    for (name, vhost) in &snapshot.vhosts {
        let audit = Audit::without_faults(snapshot, name, vhost);
        for exchange in audit.exchanges() {
            if only.is_none_or(|only| only == exchange) {
                add_paths_of(&audit, exchange, &mut paths);
            }
        }
    }
    paths.sort();
    paths
}

fn add_paths_of(audit: &Audit<'_>, exchange: &Name, paths: &mut Vec<Path>) {
    let declared = audit.vhost.bindings_from(exchange);
    for (position, node) in audit.snapshot.nodes.iter().enumerate() {
        let Some(role) = audit.role(exchange, position) else {
            continue;
        };
        for row in node.view(audit.name, exchange, declared).rows(role).iter() {
            paths.push(Path {
                vhost: audit.name.clone(),
                exchange: exchange.clone(),
                routing_key: row.key.clone(),
                destination: row.destination.name.clone(),
                destination_type: row.destination.kind,
                node: node.name.clone(),
            });
        }
    }
}
