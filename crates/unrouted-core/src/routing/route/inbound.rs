//! The topology read backwards: what leads into a queue or an exchange.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Router;
use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination};

#[derive(Default)]
pub(crate) struct Inbound<'a> {
    bindings: HashMap<&'a Destination, Vec<(&'a Name, &'a Binding)>>,
    alternate_of: HashMap<&'a Name, Vec<&'a Name>>,
    hops: HashMap<&'a Name, Vec<&'a Binding>>,
}

impl<'a> Router<'a> {
    fn inbound(&self) -> &Inbound<'a> {
        self.inbound.get_or_init(|| {
            let mut inbound = Inbound::default();
            for (source, binding) in self.vhost.all_bindings() {
                inbound
                    .bindings
                    .entry(&binding.destination)
                    .or_default()
                    .push((source, binding));
                if !binding.destination.is_queue() {
                    inbound.hops.entry(source).or_default().push(binding);
                }
            }
            for (exchange, _) in self.vhost.all_exchanges() {
                if let Some((alternate, _)) = self.alternate(exchange).name() {
                    inbound
                        .alternate_of
                        .entry(alternate)
                        .or_default()
                        .push(exchange);
                }
            }
            inbound
        })
    }

    /// An exchange's bindings to other exchanges.
    pub(crate) fn hops_from(&self, exchange: &Name) -> &[&'a Binding] {
        self.inbound().hops.get(exchange).map_or(&[], Vec::as_slice)
    }

    /// The exchanges that are bound to this one, or have it as their alternate.
    pub(crate) fn feeders(&self, exchange: &Name) -> Vec<&'a Name> {
        let bound = self
            .bindings_to(&Destination::exchange(exchange.clone()))
            .iter()
            .map(|(source, _)| *source);
        bound
            .chain(
                self.inbound()
                    .alternate_of
                    .get(exchange)
                    .into_iter()
                    .flatten()
                    .copied(),
            )
            .collect()
    }

    /// The bindings to a destination, each with its source, sorted by that.
    pub(crate) fn bindings_to(&self, destination: &Destination) -> &[(&'a Name, &'a Binding)] {
        self.inbound()
            .bindings
            .get(destination)
            .map_or(&[], Vec::as_slice)
    }

    /// These exchanges, and all from which bindings and alternates lead to one of them, whatever the keys.
    pub(crate) fn upstream(
        &self,
        exchanges: impl IntoIterator<Item = &'a Name>,
    ) -> BTreeSet<&'a Name> {
        reachable(exchanges, |exchange| self.feeders(exchange))
    }
}
