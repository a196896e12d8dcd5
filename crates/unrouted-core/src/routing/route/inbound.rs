//! The topology read backwards: what leads into a queue or an exchange.
//!
//! A binding leads from its *source* exchange to its *destination*. The index also lists the
//! bindings between exchanges, so that a search can follow them without reading those to queues.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Router;
use super::indexed_exchange::IndexedExchange;
use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType, Extent};
use crate::routing::policy::Setting;

#[derive(Default)]
pub(super) struct InboundIndex<'a> {
    /// For each destination, its bindings with their source exchanges.
    bindings_to: HashMap<&'a Destination, Vec<(&'a Name, &'a Binding)>>,
    /// For each alternate exchange, the exchanges that use it.
    users_of_alternate: HashMap<&'a Name, Vec<&'a Name>>,
    /// For each exchange, its bindings to other exchanges.
    exchange_bindings_from: HashMap<&'a Name, Vec<&'a Binding>>,
    uncertain_exchanges: Vec<&'a Name>,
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
        let uncertain = router
            .exchanges
            .iter()
            .filter(|exchange| router.is_uncertain(exchange));
        index.uncertain_exchanges = uncertain.map(|exchange| exchange.name).collect();
        index
    }
}

impl<'a> Router<'a> {
    fn inbound(&self) -> &InboundIndex<'a> {
        self.inbound.get_or_init(|| InboundIndex::new(self))
    }

    /// Whether the exchange may send a message somewhere that its bindings do not show.
    pub(super) fn is_uncertain(&self, exchange: &IndexedExchange<'a>) -> bool {
        let declared_type = exchange.declaration.and_then(|declared| declared.kind());
        matches!(exchange.kind, None | Some(ExchangeType::Other))
            || declared_type == Some(ExchangeType::Delayed)
            || matches!(
                self.alternate_of(exchange),
                Setting::Ambiguous(_) | Setting::Unseen
            )
    }

    /// The exchanges that may send a message somewhere that their bindings do not show. `None` if
    /// any exchange may, because a list was not read.
    pub(crate) fn uncertain_exchanges(&self) -> Option<&[&'a Name]> {
        let known = self.vhost.known;
        let was_read = known.exchanges != Extent::Unread && known.bindings != Extent::Unread;
        was_read.then(|| &self.inbound().uncertain_exchanges[..])
    }

    /// The exchanges of this type, and all that lead to one of them.
    pub(crate) fn upstream_of_type(&self, kind: ExchangeType) -> BTreeSet<&'a Name> {
        let of_type = self
            .exchanges
            .iter()
            .filter(|exchange| exchange.kind == Some(kind));
        self.upstream(of_type.map(|exchange| exchange.name))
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

    /// The bindings from one exchange to one destination, each with that exchange.
    pub(crate) fn bindings_between(
        &self,
        source: &Name,
        destination: &Destination,
    ) -> &[(&'a Name, &'a Binding)] {
        let bindings = self.bindings_to(destination);
        let start = bindings.partition_point(|(other, _)| *other < source);
        let end = bindings.partition_point(|(other, _)| *other <= source);
        &bindings[start..end]
    }

    /// The exchanges that have a binding to this destination, each once.
    pub(crate) fn sources_of<'r>(
        &'r self,
        destination: &Destination,
    ) -> impl Iterator<Item = &'a Name> + use<'r, 'a> {
        let mut rest = self.bindings_to(destination);
        std::iter::from_fn(move || {
            // Each step skips all bindings of one source.
            let source = rest.first()?.0;
            rest = &rest[rest.partition_point(|(other, _)| *other == source)..];
            Some(source)
        })
    }

    /// The exchanges that have a binding to this one, or use it as their alternate exchange.
    pub(crate) fn feeders<'r>(
        &'r self,
        exchange: &Name,
    ) -> impl Iterator<Item = &'a Name> + use<'r, 'a> {
        let users = self.inbound().users_of_alternate.get(exchange);
        let sources = self.sources_of(&Destination::exchange(exchange.clone()));
        sources.chain(users.into_iter().flatten().copied())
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
