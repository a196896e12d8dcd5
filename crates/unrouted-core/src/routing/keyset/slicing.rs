//! Cuts a [`Slice`] out of a network, and adds the patterns of its bindings to a query.
//!
//! A *network* is a vhost's exchanges and bindings on one node. A *slice* is those of its exchanges
//! that lie between the one that is published to and a [`Goal`]. In a slice, each set of bindings
//! is replaced by a *label*: a number for the keys that match them. A *hop* is a binding to another
//! exchange. The exchange with the empty name is the default exchange.

use std::collections::{BTreeMap, BTreeSet};

use super::Query;
use super::automaton::Label;
use super::keys::Keys;
use super::network::Network;
use super::slice::{Fallback, Slice, SliceAlternate, SliceExchange, SliceHop};
use super::way::{Exits, Goal, Way};
use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType, Extent};
use crate::model::value::Table;
use crate::routing::policy::Setting;

impl Query<'_> {
    /// The slice for messages that are published to the exchange `entry`. The caller must check
    /// whether `entry` is internal, if that matters.
    pub(crate) fn slice(
        &mut self,
        network: Network<'_, '_>,
        entry: &Name,
        goal: Goal<'_>,
    ) -> Slice {
        self.short_slice(network, entry, goal, usize::MAX)
    }

    /// A slice that follows the messages through only `limit` exchanges. What happens beyond them
    /// counts as not known, so each certain answer holds for the whole slice too.
    pub(crate) fn short_slice(
        &mut self,
        network: Network<'_, '_>,
        entry: &Name,
        goal: Goal<'_>,
        limit: usize,
    ) -> Slice {
        if entry.is_empty() {
            return self.default_exchange_slice(network, goal);
        }
        let way = self.way(network, entry, goal, limit);

        // An exchange may send a message to the goal if it is bound to it, or if its routing or its
        // alternate is not known. Only these exchanges matter, and those that lead to them.
        let last_exchanges = way.iter().filter(|(exchange, exits)| {
            exits.as_ref().is_none_or(|exits| !exits.to_goal.is_empty())
                || self.unknown_routing(network, exchange).is_some()
                || unknown_alternate(network, exchange).is_some()
        });
        let mut on_the_way = leading_to(network, &way, last_exchanges.map(|(name, _)| *name));
        // If `entry` is not among them, no key can reach the goal.
        if !on_the_way.remove(entry) {
            return Slice::default();
        }

        // A slice starts with the exchange that the message is published to.
        let mut order = vec![entry];
        order.extend(on_the_way);
        let positions: BTreeMap<&Name, usize> = order.iter().copied().zip(0..).collect();
        let exchanges = order.iter().map(|exchange| match &way[exchange] {
            Some(exits) => self.slice_exchange(network, exchange, exits, &positions),
            None => SliceExchange {
                unknown_routing: Some(format!("exchange {exchange} was not looked at")),
                ..SliceExchange::default()
            },
        });
        Slice {
            exchanges: exchanges.collect(),
        }
    }

    /// The default exchange sends a key to the queue with that name.
    fn default_exchange_slice(&mut self, network: Network<'_, '_>, goal: Goal<'_>) -> Slice {
        let vhost = network.router.vhost;
        let queues = vhost.queues.keys().filter(|queue| goal.includes(queue));
        let mut exchange = SliceExchange {
            to_goal: Some(self.union(queues.cloned().map(Keys::Literal))),
            ..SliceExchange::default()
        };
        if vhost.known.queues == Extent::Unread {
            exchange.unknown_routing = Some(
                "the list of queues was not read. Read the broker itself, or files that include \
                 the output of `rabbitmqctl list_queues`"
                    .into(),
            );
        }
        Slice {
            exchanges: vec![exchange],
        }
    }

    /// Why it is not known where an exchange sends this query's messages, if that is so.
    fn unknown_routing(&self, network: Network<'_, '_>, exchange: &Name) -> Option<String> {
        let router = network.router;
        let Some(kind) = router.kind(exchange) else {
            return Some(format!(
                "the type of exchange {exchange} is not known. Read the broker itself, or files \
                 that include the output of `rabbitmqctl list_exchanges`"
            ));
        };
        // For a delayed-message exchange, `kind` is the type that it wraps, so only the declaration
        // shows that it delays. It routes like the wrapped type, unless a message asks for a delay.
        let declared = router.vhost.exchange(exchange);
        let delays = declared.and_then(|declared| declared.kind()) == Some(ExchangeType::Delayed)
            && self.headers.get("x-delay").is_some();
        if delays || matches!(kind, ExchangeType::Other | ExchangeType::Delayed) {
            let type_name = declared
                .and_then(|declared| declared.type_name.clone())
                .unwrap_or_default();
            return Some(format!(
                "exchange {exchange} has the plugin type {type_name}, and unrouted cannot tell \
                 where it sends these messages. See the plugin's documentation for how it routes"
            ));
        }
        if router.vhost.known.bindings == Extent::Unread {
            return Some(
                "the list of bindings was not read. If you read files, add the output of \
                 `rabbitmqctl list_bindings`. Otherwise run `unrouted check` to see why"
                    .into(),
            );
        }
        None
    }

    /// Turns one exchange into its entry in the slice: labels for the keys that go to the goal, to
    /// each other exchange of the slice, and to the alternate exchange. `positions` says where each
    /// exchange stands in the slice.
    fn slice_exchange(
        &mut self,
        network: Network<'_, '_>,
        exchange: &Name,
        exits: &Exits<'_>,
        positions: &BTreeMap<&Name, usize>,
    ) -> SliceExchange {
        let mut sliced = SliceExchange {
            unknown_routing: self.unknown_routing(network, exchange),
            ..SliceExchange::default()
        };
        if sliced.unknown_routing.is_some() {
            return sliced;
        }
        if picks_one_destination(network, exchange) {
            sliced.picks_one_doubt = Some(format!(
                "exchange {exchange} picks one of its destinations for each message, and unrouted \
                 cannot tell which. To see where a message can go, run `unrouted explain` with \
                 the message's key"
            ));
        }
        sliced.to_goal = Some(self.label_bindings(network, exchange, &exits.to_goal));

        let mut hops_by_position = BTreeMap::<usize, Vec<&Binding>>::new();
        for hop in &exits.hops {
            if let Some(position) = positions.get(&hop.destination.name) {
                hops_by_position.entry(*position).or_default().push(hop);
            }
        }
        for (to, hops) in hops_by_position {
            let keys = self.label_bindings(network, exchange, &hops);
            sliced.hops.push(SliceHop { keys, to });
        }

        // A known alternate exchange outside the slice cannot lead to the goal, so it is left out.
        let alternate_name = network.alternate(exchange);
        let alternate = match alternate_name.and_then(|name| positions.get(name)) {
            Some(position) => Some(SliceAlternate::At(*position)),
            None => unknown_alternate(network, exchange).map(SliceAlternate::Unknown),
        };
        if let Some(alternate) = alternate {
            sliced.fallback = Some(Fallback {
                bound_keys: self.label_bound_keys(network, exchange),
                alternate,
            });
        }
        sliced
    }

    /// A label for the keys that an exchange does not pass to its alternate exchange.
    fn label_bound_keys(&mut self, network: Network<'_, '_>, exchange: &Name) -> Label {
        // In the v4 topic tables of RabbitMQ 4.3, a binding of another vhost can match the empty
        // key, and that match also keeps the message from the alternate exchange. `foreign_binding`
        // stands for such a binding. Only its key is used.
        let foreign_binding = Binding::new("", Destination::queue(""), Table::default());
        let mut bindings = self.matching_bindings(network, exchange);
        let patch = network.overlay.get(exchange);
        if patch.is_some_and(|patch| !patch.foreign.is_empty()) {
            bindings.push(&foreign_binding);
        }
        self.label_bindings(network, exchange, &bindings)
    }

    /// A label for the keys that match one of these bindings.
    fn label_bindings(
        &mut self,
        network: Network<'_, '_>,
        exchange: &Name,
        bindings: &[&Binding],
    ) -> Label {
        let kind = network.router.kind(exchange);
        self.union(bindings.iter().map(|binding| Keys::of(kind, binding)))
    }
}

/// The `targets`, and the exchanges of the way that lead to one of them.
fn leading_to<'n>(
    network: Network<'n, '_>,
    way: &Way<'n>,
    targets: impl Iterator<Item = &'n Name>,
) -> BTreeSet<&'n Name> {
    let mut previous = BTreeMap::<&Name, Vec<&'n Name>>::new();
    for (exchange, exits) in way {
        let hops = exits.iter().flat_map(|exits| &exits.hops);
        let by_hop = hops.map(|hop| &hop.destination.name);
        for next in by_hop.chain(network.alternate(exchange)) {
            previous.entry(next).or_default().push(exchange);
        }
    }
    reachable(targets, |exchange| {
        previous.get(*exchange).cloned().unwrap_or_default()
    })
}

fn picks_one_destination(network: Network<'_, '_>, exchange: &Name) -> bool {
    match network.router.kind(exchange) {
        // With a single destination, a hash or random exchange has no choice.
        Some(ExchangeType::ConsistentHash | ExchangeType::ModulusHash | ExchangeType::Random) => {
            let bindings = network.bindings(exchange);
            bindings
                .windows(2)
                .any(|pair| pair[0].destination != pair[1].destination)
        }
        // A local-random exchange may pick no queue, so even one destination is not certain.
        Some(ExchangeType::LocalRandom) => true,
        _ => false,
    }
}

/// Why it is not known which alternate exchange an exchange has, if that is so.
fn unknown_alternate(network: Network<'_, '_>, exchange: &Name) -> Option<String> {
    match network.router.alternate(exchange) {
        Setting::Ambiguous(_) => Some(format!(
            "unrouted cannot tell which policy applies to exchange {exchange}, so its alternate \
             exchange is not known. Look up the exchange's policy in the management UI"
        )),
        Setting::Unseen => Some(format!(
            "the data that was read does not show whether {exchange} has an alternate exchange. \
             Use a source with policies and exchange arguments, such as a definitions export"
        )),
        Setting::Set(..) | Setting::Unset => None,
    }
}
