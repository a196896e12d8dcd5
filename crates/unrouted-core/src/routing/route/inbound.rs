//! The topology read backwards: what leads into a queue or an exchange.
//!
//! A binding leads from its *source* exchange to its *destination*. The index also lists the
//! bindings between exchanges, so that a search can follow them without reading those to queues.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Router;
use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};

#[derive(Default)]
pub(super) struct InboundIndex<'a> {
    /// For each destination, its bindings with their source exchanges.
    bindings_to: HashMap<&'a Destination, Vec<(&'a Name, &'a Binding)>>,
    /// For each alternate exchange, the exchanges that use it.
    users_of_alternate: HashMap<&'a Name, Vec<&'a Name>>,
    /// For each exchange, its bindings to other exchanges.
    exchange_bindings_from: HashMap<&'a Name, Vec<&'a Binding>>,
}

impl<'a> InboundIndex<'a> {
    fn new(router: &Router<'a>) -> Self {
        let mut index = Self::default();
        for (source, binding) in router.vhost.all_bindings() {
            let bindings = index.bindings_to.entry(&binding.destination).or_default();
            bindings.push((source, binding));
            if !binding.destination.is_queue() {
                index
                    .exchange_bindings_from
                    .entry(source)
                    .or_default()
                    .push(binding);
            }
        }
        for (exchange, _) in router.vhost.all_exchanges() {
            if let Some((alternate, _)) = router.alternate(exchange).name() {
                let users = index.users_of_alternate.entry(alternate).or_default();
                users.push(exchange);
            }
        }
        index
    }
}

impl<'a> Router<'a> {
    fn inbound(&self) -> &InboundIndex<'a> {
        self.inbound.get_or_init(|| InboundIndex::new(self))
    }

    /// An exchange's bindings to other exchanges.
    pub(crate) fn exchange_bindings_from(&self, exchange: &Name) -> &[&'a Binding] {
        let bindings = self.inbound().exchange_bindings_from.get(exchange);
        bindings.map_or(&[], Vec::as_slice)
    }

    /// The bindings to a destination, each with its source exchange, sorted by source.
    pub(crate) fn bindings_to(&self, destination: &Destination) -> &[(&'a Name, &'a Binding)] {
        let bindings = self.inbound().bindings_to.get(destination);
        bindings.map_or(&[], Vec::as_slice)
    }

    /// The exchanges that have a binding to this one, or use it as their alternate exchange.
    pub(crate) fn feeders(&self, exchange: &Name) -> Vec<&'a Name> {
        let bindings = self.bindings_to(&Destination::exchange(exchange.clone()));
        let mut feeders: Vec<&Name> = bindings.iter().map(|(source, _)| *source).collect();
        if let Some(users) = self.inbound().users_of_alternate.get(exchange) {
            feeders.extend(users);
        }
        feeders
    }

    /// These exchanges, and all from which bindings and alternate exchanges lead to one of them.
    /// The keys of the bindings are ignored.
    pub(crate) fn upstream(
        &self,
        exchanges: impl IntoIterator<Item = &'a Name>,
    ) -> BTreeSet<&'a Name> {
        reachable(exchanges, |exchange| self.feeders(exchange))
    }
}
