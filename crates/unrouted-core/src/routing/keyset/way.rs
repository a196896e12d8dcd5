//! Finds the exchanges and bindings that a query's messages can use on their way to a goal.
//!
//! The work follows the size of that way, and not the size of the vhost. A *hop* is a binding to
//! another exchange. An *uncertain* exchange may send a message where its bindings do not show.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Query;
use super::keys::Keys;
use super::network::Network;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::routing::route::headers;

/// So many exchanges are quick to look at one by one.
const FEW_EXCHANGES: usize = 16;

/// Where a message must get to.
#[derive(Clone, Copy)]
pub(crate) enum Goal<'g> {
    Queue(&'g Name),
    AnyQueueBut(&'g [Name]),
}

impl Goal<'_> {
    pub(super) fn includes(self, queue: &Name) -> bool {
        match self {
            Self::Queue(wanted) => wanted == queue,
            Self::AnyQueueBut(excluded) => !excluded.contains(queue),
        }
    }
}

/// The bindings of one exchange that some message of the query matches.
pub(super) struct Exits<'n> {
    pub(super) to_goal: Vec<&'n Binding>,
    pub(super) hops: Vec<&'n Binding>,
}

/// The exchanges that the messages can reach. One that lies beyond the limit has no exits.
pub(super) type Way<'n> = BTreeMap<&'n Name, Option<Exits<'n>>>;

impl Query<'_> {
    /// Follows the messages from `entry` through at most `limit` exchanges, the nearest first. It
    /// leaves out exchanges of which it is cheap to see that they do not lead to the goal.
    pub(super) fn way<'n>(
        &self,
        network: Network<'n, '_>,
        entry: &'n Name,
        goal: Goal<'_>,
        limit: usize,
    ) -> Way<'n> {
        let router = network.router;
        // The router's indexes do not know the routes that only a node has.
        let trusts_indexes = network.overlay.extras().next().is_none();
        let before_goal = match goal {
            Goal::Queue(queue) if trusts_indexes => few_exchanges_before(network, queue),
            _ => None,
        };
        let useful_depth = LazyCell::new(|| router.greatest_useful_depth(self.keys.text()));

        let mut way = Way::new();
        let mut pending = VecDeque::from([entry]);
        while let Some(exchange) = pending.pop_front() {
            let is_long = way.len() >= FEW_EXCHANGES;
            let is_useless = !router.may_have_exchange(exchange)
                || before_goal
                    .as_ref()
                    .is_some_and(|few| !few.contains(exchange))
                || (is_long && trusts_indexes && router.depth(exchange) > *useful_depth);
            if is_useless || way.contains_key(exchange) {
                continue;
            }
            if way.len() >= limit {
                way.insert(exchange, None);
                continue;
            }
            let hops = self.hops(network, exchange, before_goal.as_ref());
            pending.extend(hops.iter().map(|hop| &hop.destination.name));
            pending.extend(network.alternate(exchange));
            let to_goal = self.bindings_to_goal(network, exchange, goal);
            way.insert(exchange, Some(Exits { to_goal, hops }));
        }
        way
    }

    /// The bindings of an exchange that some message of the query may match.
    pub(super) fn matching_bindings<'n>(
        &self,
        network: Network<'n, '_>,
        exchange: &Name,
    ) -> Vec<&'n Binding> {
        let all = network.router.vhost.bindings_from(exchange).iter();
        self.matching(network, exchange, all, |_| true)
    }

    /// `only_to` holds all exchanges that matter as a destination, if they are few.
    fn hops<'n>(
        &self,
        network: Network<'n, '_>,
        exchange: &Name,
        only_to: Option<&BTreeSet<&Name>>,
    ) -> Vec<&'n Binding> {
        let Some(destinations) = only_to else {
            let hops = network.router.exchange_bindings_from(exchange).iter();
            return self.matching(network, exchange, hops.copied(), |to| !to.is_queue());
        };
        let destinations = destinations
            .iter()
            .map(|name| Destination::exchange((*name).clone()));
        destinations
            .flat_map(|to| self.matching_between(network, exchange, &to))
            .collect()
    }

    /// The bindings to a queue that exists and is part of the goal.
    fn bindings_to_goal<'n>(
        &self,
        network: Network<'n, '_>,
        exchange: &Name,
        goal: Goal<'_>,
    ) -> Vec<&'n Binding> {
        let mut bindings = match goal {
            Goal::Queue(queue) => {
                self.matching_between(network, exchange, &Destination::queue(queue.clone()))
            }
            Goal::AnyQueueBut(_) => self.matching_bindings(network, exchange),
        };
        bindings.retain(|Binding { destination, .. }| {
            destination.is_queue()
                && goal.includes(&destination.name)
                && network.router.leads_somewhere(destination)
        });
        bindings
    }

    fn matching_between<'n>(
        &self,
        network: Network<'n, '_>,
        exchange: &Name,
        destination: &Destination,
    ) -> Vec<&'n Binding> {
        let between = network.router.bindings_between(exchange, destination);
        let declared = between.iter().map(|(_, binding)| *binding);
        self.matching(network, exchange, declared, |to| to == destination)
    }

    /// The bindings to a wanted destination that route on this node, and that some message of the
    /// query may match. `declared` is all declared bindings to such a destination.
    fn matching<'n>(
        &self,
        network: Network<'n, '_>,
        exchange: &Name,
        declared: impl ExactSizeIterator<Item = &'n Binding>,
        is_wanted: impl Fn(&Destination) -> bool,
    ) -> Vec<&'n Binding> {
        let router = network.router;
        let leads_there = |binding: &Binding| is_wanted(&binding.destination);
        let by_index =
            router.bindings_for(exchange, self.keys.text(), self.headers, declared.len());
        let mut bindings = match by_index {
            Some(found) => network.with_overlay(exchange, found.into_iter(), leads_there),
            None => network.with_overlay(exchange, declared, leads_there),
        };
        let kind = router.kind(exchange);
        let may_match = |binding: &Binding| match kind {
            // A binding of a headers exchange takes every key or none.
            Some(ExchangeType::Headers) => {
                headers::matches(&binding.arguments, self.headers, router.number_comparison)
            }
            _ => self.keys.may_overlap(&Keys::of(kind, binding)),
        };
        bindings.retain(|binding| leads_there(binding) && may_match(binding));
        bindings
    }
}

/// The exchanges that lead to the queue or to an uncertain exchange. `None` if there are many.
fn few_exchanges_before<'n>(network: Network<'n, '_>, queue: &Name) -> Option<BTreeSet<&'n Name>> {
    let router = network.router;
    let uncertain = router.uncertain_exchanges()?.iter().copied();
    let last = router.sources_of(&Destination::queue(queue.clone()));
    // A list that is cut short here still makes the result too long.
    let enough = 2 * FEW_EXCHANGES + 1;
    let mut pending: Vec<&Name> = last.chain(uncertain).take(enough).collect();
    let mut found = BTreeSet::new();
    while let Some(exchange) = pending.pop() {
        if found.insert(exchange) {
            pending.extend(router.feeders(exchange).take(enough));
        }
        if found.len() > FEW_EXCHANGES {
            return None;
        }
    }
    Some(found)
}
