//! An exchange that has not changed and leads to just one other. What a queue gains or loses from
//! it mostly follows from that other exchange, so a long chain needs only one search.

use super::BeforeAndAfter;
use super::affected::changed_destinations;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::routing::keyset::{KeySearch, Keys, Network};
use crate::routing::policy::Setting;

pub(super) struct Relay<'n, 'a> {
    network: Network<'n, 'a>,
    exchange: &'n Name,
    pub(super) next: &'n Name,
}

impl<'n, 'a> Relay<'n, 'a> {
    pub(super) fn of(
        networks: BeforeAndAfter<Network<'n, 'a>>,
        exchange: &'n Name,
    ) -> Option<Self> {
        let network = networks.after;
        let mut onward = network.next_exchanges(exchange);
        onward.dedup();
        let [next] = onward[..] else {
            return None;
        };
        let is_special = |network: Network<'_, '_>| {
            let router = network.router;
            let declared = router.vhost.exchange(exchange);
            let kind = declared.and_then(|declared| declared.kind());
            !kind.is_some_and(ExchangeType::is_standard)
                || matches!(
                    router.alternate(exchange),
                    Setting::Ambiguous(_) | Setting::Unseen
                )
                || router.is_internal(next)
                || network.overlay.get(exchange).is_some()
        };
        let is_relay =
            !networks.any(is_special) && changed_destinations(networks, exchange).is_empty();
        is_relay.then_some(Self {
            network,
            exchange,
            next,
        })
    }

    /// Whether a search from the next exchange has the same result from this one. No headers
    /// exchange may lie behind it.
    pub(super) fn shares(&self, result: &KeySearch, queue: &Name) -> bool {
        let key = match result {
            KeySearch::Nothing => return true,
            KeySearch::Undecided(_) => return false,
            KeySearch::Found(key) => key,
        };
        let Self {
            network, exchange, ..
        } = *self;
        let kind = network.router.kind(exchange);
        let takes_key = |bindings: Vec<&Binding>| {
            bindings
                .iter()
                .any(|binding| Keys::of(kind, binding).contains(key))
        };
        let falls_through =
            || network.alternate(exchange).is_some() && !takes_key(network.bindings(exchange));
        !takes_key(network.bindings_between(exchange, &Destination::queue(queue.clone())))
            && (takes_key(network.hops(exchange)) || falls_through())
    }
}
