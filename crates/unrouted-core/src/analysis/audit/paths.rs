//! The bindings that the routing tables hold, whatever is listed.

use serde::Serialize;

use super::Audit;
use crate::model::name::Name;
use crate::model::snapshot::Snapshot;
use crate::model::topology::DestinationKind;

/// A binding as one node routes it.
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

/// Sorted. A topic key is rebuilt from the edges that lead to its row, so rows that are cut off are absent.
pub fn paths(snapshot: &Snapshot, only: Option<&Name>) -> Vec<Path> {
    let mut paths = Vec::new();
    for (name, vhost) in &snapshot.vhosts {
        let audit = Audit::without_faults(snapshot, name, vhost);
        for exchange in audit
            .exchanges()
            .into_iter()
            .filter(|exchange| only.is_none_or(|only| only == *exchange))
        {
            for (position, node) in snapshot.nodes.iter().enumerate() {
                let view = node.view(name, exchange, vhost.bindings_from(exchange));
                let rows = audit
                    .role(exchange, position)
                    .map(|role| view.rows(role))
                    .unwrap_or_default();
                paths.extend(rows.iter().map(|row| Path {
                    vhost: name.clone(),
                    exchange: exchange.clone(),
                    routing_key: row.key.clone(),
                    destination: row.destination.name.clone(),
                    destination_type: row.destination.kind,
                    node: node.name.clone(),
                }));
            }
        }
    }
    paths.sort();
    paths
}
