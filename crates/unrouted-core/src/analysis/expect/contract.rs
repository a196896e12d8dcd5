//! A route contract: which queues must, and must not, get a set of keys.

use crate::model::finding::{Finding, Identity, Location, Severity};
use crate::model::name::Name;
use crate::model::rule::Rule;
use crate::model::snapshot::Snapshot;
use crate::model::topology::Destination;
use crate::model::value::Table;
use crate::routing::keyset::Keys;

/// Promises about the messages that are published to one exchange with one set of headers.
#[derive(Clone, Debug)]
pub(crate) struct Contract {
    /// `None` stands for the snapshot's default vhost.
    pub(crate) vhost: Option<Name>,
    pub(crate) exchange: Name,
    /// The vhost of the queues below. `None` for that of the exchange.
    pub(crate) queue_vhost: Option<Name>,
    pub(crate) keys: Keys,
    pub(crate) headers: Table,
    /// Each of these queues must get every key.
    pub(crate) reaches: Vec<Name>,
    /// None of these queues may get any of the keys.
    pub(crate) never: Vec<Name>,
    /// If set, only these queues may get any of the keys. The list includes those in `reaches`.
    pub(crate) only: Option<Vec<Name>>,
    pub(crate) location: Location,
}

/// The part of a contract that a probe can test.
pub(crate) struct ProbedContract {
    pub(crate) contract: Contract,
    /// Whether the whole contract also depends on where links take the messages.
    pub(crate) depends_on_links: bool,
}

impl Contract {
    pub(crate) fn vhost_in(&self, snapshot: &Snapshot) -> Name {
        match &self.vhost {
            Some(vhost) => vhost.clone(),
            None => snapshot.default_vhost(),
        }
    }

    /// Whether the contract names this vhost, or none.
    pub(super) fn may_be_in(&self, vhost: &Name) -> bool {
        self.vhost.as_ref().is_none_or(|named| named == vhost)
    }

    /// Whether `never` or `only` keeps the keys from a queue.
    pub(crate) fn forbids(&self, queue: &Name) -> bool {
        let is_outside_only = self.only.as_ref().is_some_and(|only| !only.contains(queue));
        self.never.contains(queue) || is_outside_only
    }

    /// Whether an earlier `broken-route` finding can have come from this contract.
    pub(super) fn could_report(&self, finding: &Identity) -> bool {
        self.may_be_in(&finding.vhost)
            && finding.exchange.as_ref() == Some(&self.exchange)
            && finding.routing_key.as_ref() == Some(self.keys.text())
    }

    /// The finding for a key that breaks the contract. `what_happens` follows the key in the
    /// message, such as `does not reach queue "audit"`.
    pub(crate) fn finding(
        &self,
        vhost: &Name,
        queue: &Destination,
        key: &Name,
        what_happens: &str,
    ) -> Finding {
        let message = format!(
            "key {key} {what_happens}, which breaks the contract for {} at {}",
            self.keys.text(),
            self.location
        );
        let advice = "Fix the bindings, or change the contract if it is out of date. To see the \
                      route, run `unrouted explain` with this exchange and key. If the queue \
                      should get the message, add --queue for the smallest fix.";
        let mut finding = Finding::new(Rule::BrokenRoute, Severity::Error, vhost, message, advice)
            .at_exchange(&self.exchange)
            .at_destination(queue);
        finding.routing_key = Some(self.keys.text().clone());
        finding.location = Some(self.location.clone());
        finding.witness_key = Some(key.clone());
        if !self.headers.is_empty() {
            finding.witness_headers = Some(self.headers.clone());
        }
        finding
    }
}
