//! Finds consistent-hash exchanges whose ring has buckets without a destination.
//!
//! Such a bucket is a *hole*. In RabbitMQ 3.8 an unbind can number the remaining buckets wrongly. A
//! ring is one row of a table, so a single read is proof, and the node need not be asked again.

use super::Audit;
use crate::model::finding::{Finding, Severity};
use crate::model::name::Name;
use crate::model::node::{Ring, Role};
use crate::model::phrase::{agree, count};
use crate::model::rule::Rule;

const HOW_A_RING_ROUTES: &str = "A consistent-hash exchange puts each message into one bucket of \
                                 its ring, and sends it to that bucket's destination.";
const ADVICE: &str = "Declare a new exchange with the same bindings, one for each queue, and move \
                      the publishers to it.";

impl<'a> Audit<'a> {
    /// The exchanges whose hash ring is broken on some node.
    pub(crate) fn broken_rings(&self) -> impl Iterator<Item = &'a Name> {
        let declared = &self.vhost.exchanges;
        let undeclared = self
            .vhost
            .bindings
            .keys()
            .filter(|name| !declared.contains_key(*name));
        declared.keys().chain(undeclared).filter(|exchange| {
            (0..self.snapshot.nodes.len()).any(|node| self.broken_ring(exchange, node).is_some())
        })
    }

    /// The exchange's ring on this node, if it has holes and the node routes the exchange with it.
    fn broken_ring(&self, exchange: &Name, node: usize) -> Option<&'a Ring> {
        let tables = self.snapshot.nodes[node]
            .view(self.name, exchange, &[])
            .tables;
        let ring = tables.ring.as_ref()?;
        if ring.holes > 0 && self.role(exchange, node) == Some(Role::Ring) {
            Some(ring)
        } else {
            None
        }
    }
}

pub(super) fn findings(audit: &Audit<'_>) -> Vec<Finding> {
    audit
        .broken_rings()
        .filter_map(|exchange| describe(audit, exchange))
        .collect()
}

fn describe(audit: &Audit<'_>, exchange: &Name) -> Option<Finding> {
    let nodes: Vec<usize> = (0..audit.snapshot.nodes.len())
        .filter(|node| audit.broken_ring(exchange, *node).is_some())
        .collect();
    // The message gives the numbers of the first broken ring.
    let ring = audit.broken_ring(exchange, *nodes.first()?)?;
    let message = format!(
        "exchange {exchange} loses messages {}: {} of the {} in its hash ring {} no destination",
        audit.on_nodes(&nodes),
        ring.holes,
        count(ring.buckets, "bucket"),
        agree(ring.holes, "has", "have")
    );
    let mut finding = Finding::new(
        Rule::BrokenRing,
        Severity::Error,
        audit.name,
        message,
        ADVICE,
    );
    finding.nodes = audit.node_names(&nodes);
    finding.details.push(HOW_A_RING_ROUTES.into());
    Some(finding.at_exchange(exchange))
}
