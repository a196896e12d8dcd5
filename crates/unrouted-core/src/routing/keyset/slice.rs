//! The part of a network that decides whether a message gets from one exchange to one goal. It follows the rules of
//! `route::walk`, and property tests hold the two together.

use std::collections::BTreeMap;

use super::automaton::Label;
use super::{Keys, Matched, Network, Query, Verdict};
use crate::model::digraph::reachable;
use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType, Extent};
use crate::model::value::Table;
use crate::routing::policy::Setting;
use crate::routing::route::headers;

#[derive(Clone, Copy)]
pub(crate) enum Goal<'g> {
    Queue(&'g Name),
    AnyQueueBut(&'g [Name]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reach<'r> {
    No,
    /// With the reason why it cannot be told.
    Maybe(&'r str),
    Yes,
}

impl<'r> Reach<'r> {
    /// The verdict of a search for a key that misses.
    pub(crate) fn against_a_miss(self) -> Verdict<'r> {
        match self {
            Self::No => Verdict::Witness,
            Self::Maybe(why) => Verdict::Doubt(why),
            Self::Yes => Verdict::Fine,
        }
    }
}

/// One exchange.
#[derive(Default)]
struct Station {
    /// Where it may send any message is not known, for this reason.
    opaque: Option<String>,
    /// It gives a message to only one of the destinations that match.
    picks: Option<String>,
    to_goal: Option<Label>,
    hops: Vec<(Label, usize)>,
    /// The keys that some binding matches, and where the others go.
    otherwise: Option<(Label, Otherwise)>,
}

enum Otherwise {
    Alternate(usize),
    Unknown(String),
}

/// The entry comes first. An empty slice reaches nothing.
#[derive(Default)]
pub(crate) struct Slice(Vec<Station>);

impl Slice {
    pub(crate) fn reach(&self, matched: &Matched<'_>) -> Reach<'_> {
        // For each station whether the message has been there, and whether certainly.
        let mut visits = vec![None; self.0.len()];
        let (mut work, mut reach) = (
            Vec::from_iter((!self.0.is_empty()).then_some((0, None::<&str>))),
            Reach::No,
        );
        while let Some((here, doubt)) = work.pop() {
            if visits[here] >= Some(doubt.is_none()) {
                continue;
            }
            visits[here] = Some(doubt.is_none());
            let station = &self.0[here];
            let onward = doubt.or(station.picks.as_deref());
            match (
                &station.opaque,
                station.to_goal.is_some_and(|label| matched.has(label)),
                onward,
            ) {
                (Some(why), ..) => reach = Reach::Maybe(why),
                (None, true, None) => return Reach::Yes,
                (None, true, Some(why)) => reach = Reach::Maybe(why),
                (None, false, _) => {}
            }
            work.extend(
                station
                    .hops
                    .iter()
                    .filter(|(label, _)| matched.has(*label))
                    .map(|(_, to)| (*to, onward)),
            );
            match station
                .otherwise
                .as_ref()
                .filter(|(bound, _)| !matched.has(*bound))
            {
                Some((_, Otherwise::Alternate(to))) => work.push((*to, doubt)),
                Some((_, Otherwise::Unknown(why))) => reach = Reach::Maybe(why),
                None => {}
            }
        }
        reach
    }
}

impl Query<'_> {
    /// Whether the entry is internal is the caller's business.
    pub(crate) fn slice(
        &mut self,
        network: Network<'_, '_>,
        entry: &Name,
        goal: Goal<'_>,
    ) -> Slice {
        if entry.is_empty() {
            return self.default_exchange(network, goal);
        }
        let mut exchanges = network.downstream([entry.clone()]);
        exchanges.retain(|exchange| network.router.knows(exchange));
        let finals: BTreeMap<&Name, Vec<&Binding>> = exchanges
            .iter()
            .map(|exchange| (exchange, to_goal(network, exchange, goal)))
            .collect();
        let mut feeders = BTreeMap::<&Name, Vec<&Name>>::new();
        for exchange in &exchanges {
            let hops = network
                .hops(exchange)
                .into_iter()
                .map(|hop| &hop.destination.name);
            hops.chain(network.alternate(exchange))
                .for_each(|to| feeders.entry(to).or_default().push(exchange));
        }
        let ends = exchanges.iter().filter(|exchange| {
            !finals[exchange].is_empty()
                || self.opacity(network, exchange).is_some()
                || unknown_alternate(network, exchange).is_some()
        });
        let useful = reachable(ends, |exchange| {
            feeders.get(exchange).cloned().unwrap_or_default()
        });
        if !useful.contains(entry) {
            return Slice::default();
        }
        let order: Vec<&Name> = [entry]
            .into_iter()
            .chain(useful.into_iter().filter(|other| *other != entry))
            .collect();
        let places: BTreeMap<&Name, usize> = order.iter().copied().zip(0..).collect();
        Slice(
            order
                .iter()
                .map(|exchange| self.station(network, exchange, &finals[exchange], &places))
                .collect(),
        )
    }

    fn default_exchange(&mut self, network: Network<'_, '_>, goal: Goal<'_>) -> Slice {
        let vhost = network.router.vhost;
        let is_goal = |queue: &&Name| match goal {
            Goal::Queue(wanted) => wanted == *queue,
            Goal::AnyQueueBut(others) => !others.contains(queue),
        };
        let to_goal = Some(
            self.union(
                vhost
                    .queues
                    .keys()
                    .filter(is_goal)
                    .cloned()
                    .map(Keys::Literal),
            ),
        );
        let opaque = (vhost.known.queues == Extent::Unread)
            .then(|| "the source does not hold the queues".into());
        Slice(vec![Station {
            opaque,
            to_goal,
            ..Station::default()
        }])
    }

    fn opacity(&self, network: Network<'_, '_>, exchange: &Name) -> Option<String> {
        let (router, declared) = (network.router, network.router.vhost.exchange(exchange));
        let is_held = declared.and_then(|own| own.kind()) == Some(ExchangeType::Delayed)
            && self.headers.get("x-delay").is_some();
        match router.kind(exchange) {
            None => Some(format!(
                "the source does not say which type exchange {exchange} has"
            )),
            Some(kind)
                if is_held || matches!(kind, ExchangeType::Other | ExchangeType::Delayed) =>
            {
                let name = declared
                    .and_then(|own| own.type_name.clone())
                    .unwrap_or_default();
                Some(format!(
                    "exchange {exchange} has the plugin type {name}, whose routing is not known"
                ))
            }
            Some(_) if router.vhost.known.bindings == Extent::Unread => {
                Some("the source does not hold the bindings".into())
            }
            Some(_) => None,
        }
    }

    fn station(
        &mut self,
        network: Network<'_, '_>,
        exchange: &Name,
        finals: &[&Binding],
        places: &BTreeMap<&Name, usize>,
    ) -> Station {
        if let opaque @ Some(_) = self.opacity(network, exchange) {
            return Station {
                opaque,
                ..Station::default()
            };
        }
        let (kind, headers) = (network.router.kind(exchange), self.headers);
        let mut label = |bindings: &[&Binding]| {
            let takes = |binding: &&&Binding| {
                kind != Some(ExchangeType::Headers)
                    || headers::matches(&binding.arguments, headers, network.router.numbers)
            };
            self.union(
                bindings
                    .iter()
                    .filter(takes)
                    .map(|binding| Keys::of(kind, binding)),
            )
        };
        let mut hops = BTreeMap::<usize, Vec<&Binding>>::new();
        for hop in network.hops(exchange) {
            if let Some(place) = places.get(&hop.destination.name) {
                hops.entry(*place).or_default().push(hop);
            }
        }
        let alternate = network
            .alternate(exchange)
            .and_then(|name| places.get(name).copied());
        let otherwise = alternate
            .map(Otherwise::Alternate)
            .or(unknown_alternate(network, exchange).map(Otherwise::Unknown));
        // On the v4 tables another vhost's binding can match the empty key, and keep it from the alternate.
        let foreign_match = Binding::new("", Destination::queue(""), Table::default());
        let bound = || {
            let mut bound = network.bindings(exchange);
            if network
                .overlay
                .get(exchange)
                .is_some_and(|patch| !patch.foreign.is_empty())
            {
                bound.push(&foreign_match);
            }
            bound
        };
        Station {
            opaque: None,
            picks: picks_one(network, exchange)
                .then(|| format!("exchange {exchange} picks one of its destinations")),
            to_goal: Some(label(finals)),
            hops: hops
                .into_iter()
                .map(|(place, bindings)| (label(&bindings), place))
                .collect(),
            otherwise: otherwise.map(|otherwise| (label(&bound()), otherwise)),
        }
    }
}

fn to_goal<'n>(network: Network<'n, '_>, exchange: &Name, goal: Goal<'_>) -> Vec<&'n Binding> {
    let mut bindings = match goal {
        Goal::Queue(queue) => {
            network.bindings_between(exchange, &Destination::queue(queue.clone()))
        }
        Goal::AnyQueueBut(others) => {
            let is_goal = |binding: &&Binding| {
                binding.destination.is_queue() && !others.contains(&binding.destination.name)
            };
            network
                .bindings(exchange)
                .into_iter()
                .filter(is_goal)
                .collect()
        }
    };
    bindings.retain(|binding| network.router.leads_somewhere(&binding.destination));
    bindings
}

fn picks_one(network: Network<'_, '_>, exchange: &Name) -> bool {
    match network.router.kind(exchange) {
        Some(ExchangeType::ConsistentHash | ExchangeType::ModulusHash | ExchangeType::Random) => {
            network
                .bindings(exchange)
                .windows(2)
                .any(|pair| pair[0].destination != pair[1].destination)
        }
        kind => kind == Some(ExchangeType::LocalRandom),
    }
}

fn unknown_alternate(network: Network<'_, '_>, exchange: &Name) -> Option<String> {
    match network.router.alternate(exchange) {
        Setting::Ambiguous(_) => Some(format!(
            "policies tie over the alternate exchange of {exchange}"
        )),
        Setting::Unseen => Some(format!(
            "the source cannot show whether {exchange} has an alternate exchange"
        )),
        Setting::Set(..) | Setting::Unset => None,
    }
}
