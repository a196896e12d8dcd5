//! What the vhost at the far end of a shovel does with the keys that the shovel publishes there.

use crate::model::name::Name;
use crate::model::topology::{Destination, ExchangeType};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, KeySearch, Keys, Network, Query};
use crate::routing::links::LinkIndex;
use crate::routing::route::Router;

pub(super) struct FarEnd<'f, 'a> {
    pub(super) links: &'f LinkIndex<'a>,
    pub(super) vhost: &'a Name,
    pub(super) router: &'f Router<'a>,
}

/// Why no message that is published to an exchange reaches a queue, whatever its key.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blockage {
    Missing,
    Internal,
    NoQueue,
}

/// What happens to a set of keys at one exchange.
pub(super) enum Fate {
    /// Each key reaches a queue, or it depends on something that the keys do not show.
    NoLoss,
    /// This key reaches no queue, but others do.
    SomeLost(Name),
    /// No key reaches a queue. This is one of them.
    AllLost(Name),
    Undecided,
}

impl FarEnd<'_, '_> {
    /// `None` if some messages may reach a queue, or if that cannot be decided.
    pub(super) fn blockage(&self, exchange: &Name) -> Option<Blockage> {
        if !self.router.may_have_exchange(exchange) {
            return Some(Blockage::Missing);
        }
        if self.router.is_internal(exchange) {
            return Some(Blockage::Internal);
        }
        // The default exchange needs no bindings.
        if exchange.is_empty() || self.leads_to_unseen_link(exchange) {
            return None;
        }
        let network = Network::declared(self.router);
        let queues = network.queues_behind([Destination::exchange(exchange.clone())]);
        // That no queue is found is not enough: the search must also show that every key is lost.
        let is_certain = || matches!(self.search(exchange, Keys::all()), Fate::AllLost(_));
        if queues.is_empty() && is_certain() {
            return Some(Blockage::NoQueue);
        }
        None
    }

    /// What happens to these keys. `NoLoss` also where the snapshot cannot show a loss.
    pub(super) fn fate(&self, exchange: &Name, keys: Keys) -> Fate {
        // The search tries only messages without headers, so it cannot judge a headers exchange.
        let downstream = Network::declared(self.router).downstream([exchange.clone()]);
        let is_headers = |name: &Name| self.router.kind(name) == Some(ExchangeType::Headers);
        if downstream.iter().any(is_headers) || self.leads_to_unseen_link(exchange) {
            return Fate::NoLoss;
        }
        self.search(exchange, keys)
    }

    /// Searches first for a key that is lost. If there is one, a second search for a key that
    /// arrives tells `SomeLost` from `AllLost`.
    fn search(&self, exchange: &Name, keys: Keys) -> Fate {
        let no_headers = Table::default();
        let mut query = Query::new(keys, &no_headers);
        let network = Network::declared(self.router);
        // The list of exceptions is empty, so the goal is any queue at all.
        let to_any_queue = query.slice(network, exchange, Goal::AnyQueueBut(&[]));
        let lost = match query.missing(&to_any_queue) {
            KeySearch::Nothing => return Fate::NoLoss,
            KeySearch::Undecided(_) => return Fate::Undecided,
            KeySearch::Found(key) => key,
        };
        match query.reaching(&to_any_queue) {
            KeySearch::Nothing => Fate::AllLost(lost),
            KeySearch::Found(_) | KeySearch::Undecided(_) => Fate::SomeLost(lost),
        }
    }

    /// Whether a link takes messages behind this exchange, through a queue of its own that the
    /// snapshot does not show. A key that seems lost may then go to that link.
    fn leads_to_unseen_link(&self, exchange: &Name) -> bool {
        let downstream = Network::declared(self.router).downstream([exchange.clone()]);
        let vhost = self.router.vhost;
        downstream
            .iter()
            .any(|name| self.links.has_unseen_queue(self.vhost, vhost, name))
    }
}
