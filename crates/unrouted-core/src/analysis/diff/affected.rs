//! Narrows a comparison to the pairs of an exchange and a queue whose routing can have changed.
//!
//! A *network* is the exchanges and bindings of a vhost, as declared or as one node routes them. A
//! *side* is the network before or the network after.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::BeforeAndAfter;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType, Extent, Vhost};
use crate::routing::keyset::Network;

/// For each exchange, the queues that it reaches through something that differs.
pub(super) fn affected_queues(
    networks: BeforeAndAfter<Network<'_, '_>>,
) -> BTreeMap<Name, BTreeSet<Name>> {
    let mut exchanges = BTreeSet::<&Name>::new();
    for network in networks.both() {
        let vhost = network.router.vhost;
        exchanges.extend(vhost.exchanges.keys());
        exchanges.extend(vhost.bindings.keys());
        exchanges.extend(network.overlay.extras().map(|(source, _)| source));
    }

    let mut affected = BTreeMap::<Name, BTreeSet<Name>>::new();
    for exchange in exchanges {
        let changed = changed_destinations(networks, exchange);
        if changed.is_empty() {
            continue;
        }
        // A change at this exchange can affect each queue behind a changed destination, for
        // messages that are published here or to any exchange that leads here.
        let mut queues = BTreeSet::new();
        let mut upstream_exchanges = BTreeSet::new();
        for network in networks.both() {
            queues.extend(network.queues_behind(changed.iter().cloned()));
            upstream_exchanges.extend(network.upstream([exchange.clone()]));
        }
        // The default exchange has no bindings to compare.
        upstream_exchanges.remove(&Name::default());
        for upstream in upstream_exchanges {
            let affected_queues = affected.entry(upstream).or_default();
            affected_queues.extend(queues.iter().cloned());
        }
    }
    affected
}

/// Everything besides its bindings that decides how an exchange routes.
#[derive(PartialEq)]
struct RoutingProperties<'p> {
    /// `None` if the exchange is not declared, and `Some(None)` if its type was not read.
    declared_type: Option<&'p Option<Name>>,
    /// False only if the exchange is known not to exist.
    is_known: bool,
    kind: Option<ExchangeType>,
    is_internal: bool,
    alternate: Option<&'p Name>,
}

impl<'p> RoutingProperties<'p> {
    fn of(network: Network<'p, '_>, exchange: &Name) -> Self {
        let router = network.router;
        let declared = router.vhost.exchange(exchange);
        Self {
            declared_type: declared.map(|declared| &declared.type_name),
            is_known: router.may_have_exchange(exchange),
            kind: router.kind(exchange),
            is_internal: router.is_internal(exchange),
            alternate: network.alternate(exchange),
        }
    }
}

/// The destinations for which the messages from an exchange may differ between the two sides. If
/// that is true of all its destinations, the result holds the exchange itself.
pub(super) fn changed_destinations(
    networks: BeforeAndAfter<Network<'_, '_>>,
    exchange: &Name,
) -> BTreeSet<Destination> {
    let mut changed = destinations_of_changed_bindings(networks, exchange);
    let before = RoutingProperties::of(networks.before, exchange);
    let after = RoutingProperties::of(networks.after, exchange);

    // In a standard exchange each binding matches on its own. In another type, such as a hash
    // ring, one binding can change what all the others get.
    let is_standard = after.kind.is_some_and(ExchangeType::is_standard);
    if before != after || (!changed.is_empty() && !is_standard) {
        changed.insert(Destination::exchange(exchange.clone()));
    } else if !changed.is_empty()
        && let Some(alternate) = after.alternate
    {
        // The alternate exchange gets what no binding matches, so it changes with the bindings.
        changed.insert(Destination::exchange(alternate.clone()));
    }
    changed
}

/// The destinations of the bindings that only one side has, and the destinations that exist on only
/// one side.
fn destinations_of_changed_bindings(
    networks: BeforeAndAfter<Network<'_, '_>>,
    exchange: &Name,
) -> BTreeSet<Destination> {
    let BeforeAndAfter { before, after } = networks;
    let old: HashSet<&Binding> = before.bindings(exchange).into_iter().collect();
    let new: HashSet<&Binding> = after.bindings(exchange).into_iter().collect();

    let mut changed = BTreeSet::new();
    for binding in old.symmetric_difference(&new) {
        changed.insert(binding.destination.clone());
    }
    for Binding { destination, .. } in old {
        if before.router.leads_somewhere(destination) != after.router.leads_somewhere(destination) {
            changed.insert(destination.clone());
        }
    }
    let vhosts = networks.map(|network| network.router.vhost);
    changed.retain(|destination| !is_left_out_of_an_export(vhosts, destination));
    changed
}

/// A definitions export leaves exclusive queues out, so their absence from one says nothing.
fn is_left_out_of_an_export(vhosts: BeforeAndAfter<&Vhost>, destination: &Destination) -> bool {
    let has_it_as_exclusive = |vhost: &Vhost| {
        let queue = vhost.queues.get(&destination.name);
        queue.is_some_and(|queue| queue.exclusive == Some(true))
    };
    destination.is_queue()
        && vhosts.any(|vhost| vhost.known.queues == Extent::Exported)
        && vhosts.any(has_it_as_exclusive)
}
