//! A vhost as one node routes it: the declared bindings with that node's departures.

use std::collections::BTreeSet;

use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};
use crate::routing::route::{DECLARED, Overlay, Router};

#[derive(Clone, Copy)]
pub(crate) struct Network<'n, 'a> {
    pub(crate) router: &'n Router<'a>,
    pub(crate) overlay: &'n Overlay,
}

impl<'n, 'a> Network<'n, 'a> {
    pub(crate) fn declared(router: &'n Router<'a>) -> Self {
        Self {
            router,
            overlay: &DECLARED,
        }
    }

    /// Of these declared bindings those that hold here, and the undeclared ones that `wanted` picks.
    fn patched(
        self,
        exchange: &Name,
        declared: impl Iterator<Item = &'n Binding>,
        wanted: impl Fn(&Binding) -> bool,
    ) -> Vec<&'n Binding> {
        let Some(patch) = self.overlay.get(exchange) else {
            return declared.collect();
        };
        let extra = patch.extra.iter().filter(|binding| wanted(binding));
        declared
            .filter(|binding| !patch.absent.contains(*binding))
            .chain(extra)
            .collect()
    }

    pub(crate) fn bindings(self, exchange: &Name) -> Vec<&'n Binding> {
        self.patched(
            exchange,
            self.router.vhost.bindings_from(exchange).iter(),
            |_| true,
        )
    }

    /// The bindings to other exchanges.
    pub(crate) fn hops(self, exchange: &Name) -> Vec<&'n Binding> {
        self.patched(
            exchange,
            self.router.hops_from(exchange).iter().copied(),
            |extra| !extra.destination.is_queue(),
        )
    }

    pub(crate) fn bindings_between(
        self,
        exchange: &Name,
        destination: &Destination,
    ) -> Vec<&'n Binding> {
        let inbound = self.router.bindings_to(destination);
        let rest = &inbound[inbound.partition_point(|(source, _)| *source < exchange)..];
        let own = rest
            .iter()
            .take_while(|(source, _)| *source == exchange)
            .map(|(_, binding)| *binding);
        self.patched(exchange, own, |extra| extra.destination == *destination)
    }

    pub(crate) fn alternate(self, exchange: &Name) -> Option<&'n Name> {
        self.router.alternate(exchange).name().map(|(name, _)| name)
    }

    /// These exchanges and all that a hop or an alternate leads to, whatever the keys.
    pub(crate) fn downstream(self, exchanges: impl IntoIterator<Item = Name>) -> BTreeSet<Name> {
        reachable(exchanges, |exchange| {
            let hops = self
                .hops(exchange)
                .into_iter()
                .map(|hop| &hop.destination.name);
            hops.chain(self.alternate(exchange))
                .cloned()
                .collect::<Vec<_>>()
        })
    }

    /// These exchanges and all that lead to them, whatever the keys.
    pub(crate) fn upstream(self, exchanges: impl IntoIterator<Item = Name>) -> BTreeSet<Name> {
        reachable(exchanges, |exchange| {
            let target = Destination::exchange(exchange.clone());
            let undeclared = self
                .overlay
                .extras()
                .filter(|(_, extra)| extra.destination == target);
            let feeders = self
                .router
                .feeders(exchange)
                .into_iter()
                .chain(undeclared.map(|(source, _)| source));
            feeders.cloned().collect::<Vec<_>>()
        })
    }

    /// The queues that these destinations are or lead to, whatever the keys.
    pub(crate) fn queues_behind(
        self,
        destinations: impl IntoIterator<Item = Destination>,
    ) -> BTreeSet<Name> {
        let (queues, exchanges): (Vec<_>, Vec<_>) =
            destinations.into_iter().partition(Destination::is_queue);
        let exchanges = self.downstream(exchanges.into_iter().map(|exchange| exchange.name));
        let bound = exchanges
            .iter()
            .flat_map(|exchange| self.bindings(exchange))
            .map(|binding| &binding.destination);
        bound
            .filter(|to| to.is_queue())
            .chain(&queues)
            .map(|queue| queue.name.clone())
            .collect()
    }
}
