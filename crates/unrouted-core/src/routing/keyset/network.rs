//! The exchanges and bindings of a vhost as one node routes with them.
//!
//! The node's *overlay* has a *patch* for each exchange that differs from its declaration. The
//! patch lists the declared bindings that do not route (`absent`, or *dead*), and those that route
//! without being declared (`extra`, or *stale*). A *hop* here is a binding from one exchange to
//! another.

use std::collections::BTreeSet;

use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};
use crate::routing::route::{DECLARED, Overlay, Router};

/// The declared bindings, without those that are dead on one node and with its stale routes.
#[derive(Clone, Copy)]
pub(crate) struct Network<'n, 'a> {
    pub(crate) router: &'n Router<'a>,
    /// How the node differs from the declared bindings.
    pub(crate) overlay: &'n Overlay,
}

impl<'n, 'a> Network<'n, 'a> {
    pub(crate) fn new(router: &'n Router<'a>, overlay: &'n Overlay) -> Self {
        Self { router, overlay }
    }

    /// The network of a healthy node.
    pub(crate) fn declared(router: &'n Router<'a>) -> Self {
        Self::new(router, &DECLARED)
    }

    /// All bindings from an exchange.
    pub(crate) fn bindings(self, exchange: &Name) -> Vec<&'n Binding> {
        let declared = self.router.vhost.bindings_from(exchange).iter();
        self.with_overlay(exchange, declared, |_| true)
    }

    /// The bindings from an exchange to other exchanges.
    pub(crate) fn hops(self, exchange: &Name) -> Vec<&'n Binding> {
        let declared = self.router.exchange_bindings_from(exchange).iter().copied();
        self.with_overlay(exchange, declared, |extra| !extra.destination.is_queue())
    }

    pub(crate) fn bindings_between(
        self,
        exchange: &Name,
        destination: &Destination,
    ) -> Vec<&'n Binding> {
        let between = self.router.bindings_between(exchange, destination);
        let declared = between.iter().map(|(_, binding)| *binding);
        self.with_overlay(exchange, declared, |extra| {
            extra.destination == *destination
        })
    }

    /// Those of `declared` that route on this node, and then the undeclared bindings of the
    /// exchange that `is_wanted` accepts.
    pub(super) fn with_overlay(
        self,
        exchange: &Name,
        declared: impl Iterator<Item = &'n Binding>,
        is_wanted: impl Fn(&Binding) -> bool,
    ) -> Vec<&'n Binding> {
        let Some(patch) = self.overlay.get(exchange) else {
            return declared.collect();
        };
        let routing = declared.filter(|binding| !patch.absent.contains(*binding));
        let undeclared = patch.extra.iter().filter(|binding| is_wanted(binding));
        routing.chain(undeclared).collect()
    }

    pub(crate) fn alternate(self, exchange: &Name) -> Option<&'n Name> {
        let (alternate, _set_by) = self.router.alternate(exchange).name()?;
        Some(alternate)
    }

    /// The exchanges that an exchange can pass a message to, by a binding or as its alternate.
    pub(crate) fn next_exchanges(self, exchange: &Name) -> Vec<&'n Name> {
        let hops = self.hops(exchange).into_iter();
        let mut next: Vec<&Name> = hops.map(|hop| &hop.destination.name).collect();
        if let Some(alternate) = self.alternate(exchange) {
            next.push(alternate);
        }
        next
    }

    /// These exchanges, and all exchanges that they lead to, whatever the keys.
    pub(crate) fn downstream(self, exchanges: impl IntoIterator<Item = Name>) -> BTreeSet<Name> {
        reachable(exchanges, |exchange| {
            self.next_exchanges(exchange).into_iter().cloned()
        })
    }

    /// These exchanges, and all exchanges that lead to them, whatever the keys.
    pub(crate) fn upstream(self, exchanges: impl IntoIterator<Item = Name>) -> BTreeSet<Name> {
        reachable(exchanges, |exchange| self.previous_exchanges(exchange))
    }

    /// The exchanges that lead to this one by a declared binding, as their alternate, or by a stale
    /// binding. Dead bindings are not taken out here.
    fn previous_exchanges(self, exchange: &Name) -> Vec<Name> {
        let mut previous: Vec<Name> = self.router.feeders(exchange).cloned().collect();
        let destination = Destination::exchange(exchange.clone());
        for (source, undeclared) in self.overlay.extras() {
            if undeclared.destination == destination {
                previous.push(source.clone());
            }
        }
        previous
    }

    /// The queues that these destinations are, or lead to, whatever the keys.
    pub(crate) fn queues_behind(
        self,
        destinations: impl IntoIterator<Item = Destination>,
    ) -> BTreeSet<Name> {
        let mut queues = BTreeSet::new();
        let mut exchanges = Vec::new();
        for destination in destinations {
            if destination.is_queue() {
                queues.insert(destination.name);
            } else {
                exchanges.push(destination.name);
            }
        }
        for exchange in self.downstream(exchanges) {
            for binding in self.bindings(&exchange) {
                if binding.destination.is_queue() {
                    queues.insert(binding.destination.name.clone());
                }
            }
        }
        queues
    }
}
