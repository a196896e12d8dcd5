//! For each exchange, the queues that gain or lose keys from one network to another.
//!
//! A *network* is the exchanges and bindings of a vhost, as declared or as one node routes them. A
//! *side* is the network before or the network after. A *slice* is the part of a network that
//! decides whether a message gets to a queue. A *witness* is an example message that shows an
//! effect.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use foldhash::HashMap;
use serde::Serialize;

use super::BeforeAndAfter;
use super::affected::affected_queues;
use super::relay::Relay;
use crate::analysis::audit::witness;
use crate::model::name::Name;
use crate::model::topology::{ExchangeType, Extent};
use crate::model::value::Table;
use crate::routing::keyset::{Goal, KeySearch, Keys, Network, Query, Slice};

/// How many sets of headers are tried for one exchange and queue.
pub(super) const MAX_HEADER_SETS: usize = 256;

/// Whether a queue loses or gains messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Direction {
    Lost,
    Gained,
}

/// A queue gains or loses some of the messages that are published to an exchange.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Effect {
    pub vhost: Name,
    pub exchange: Name,
    pub queue: Name,
    /// The queue's vhost, if a link takes the messages into another one than `vhost`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_vhost: Option<Name>,
    pub effect: Direction,
    /// A key with the fewest words that shows the effect.
    pub witness_key: Name,
    /// The headers that a message needs to show the effect, if any.
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "crate::model::finding::plain"
    )]
    pub witness_headers: Option<Table>,
}

impl Effect {
    /// A removed queue no longer gets what is published to the default exchange under its name.
    pub(super) fn lost_default_route(vhost: &Name, queue: &Name) -> Self {
        Self {
            vhost: vhost.clone(),
            exchange: Name::default(),
            queue: queue.clone(),
            queue_vhost: None,
            effect: Direction::Lost,
            witness_key: queue.clone(),
            witness_headers: None,
        }
    }

    /// Two effects with the same sort key differ only in their witness.
    fn sort_key(&self) -> (Name, Name, Direction) {
        (self.exchange.clone(), self.queue.clone(), self.effect)
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.effect {
            Direction::Lost => "no longer gets",
            Direction::Gained => "gains",
        };
        write!(f, "queue {}", self.queue)?;
        if let Some(vhost) = &self.queue_vhost {
            write!(f, " in vhost {vhost}")?;
        }
        write!(
            f,
            " {verb} messages published to exchange {}, such as key {}",
            self.exchange, self.witness_key
        )?;
        if let Some(headers) = &self.witness_headers {
            write!(f, " with headers {headers}")?;
        }
        Ok(())
    }
}

/// What a change does to messages. If both fields are empty, the change is proved to do nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Effects {
    pub effects: Vec<Effect>,
    /// What could not be decided, and why.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub undecided: BTreeSet<String>,
}

impl Effects {
    pub(crate) fn between(vhost: &Name, networks: BeforeAndAfter<Network<'_, '_>>) -> Self {
        let mut effects = Self::default();
        effects.add(vhost, networks);
        effects
    }

    /// A line for each effect and for each thing that is not decided. There is at least one.
    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = self.effects.iter().map(Effect::to_string).collect();
        lines.extend(self.undecided.iter().cloned());
        if lines.is_empty() {
            lines.push("no queue gains or loses any key".into());
        }
        lines
    }

    /// Adds the effects between two networks. An effect that is known already keeps its witness.
    ///
    /// It first narrows the work to the pairs of an exchange and a queue that a difference can
    /// affect. For each pair it then searches for a key that is lost, and for one that is gained.
    pub(crate) fn add(&mut self, vhost: &Name, networks: BeforeAndAfter<Network<'_, '_>>) {
        if networks.any(|network| network.router.vhost.known.bindings == Extent::Unread) {
            self.undecided.insert(format!(
                "it is not decided which queues in vhost {vhost} gain or lose messages: the \
                 bindings before or after the change were not read. Use a broker or file that \
                 lists the bindings"
            ));
            return;
        }
        let affected = affected_queues(networks);
        let before_headers = networks.map(|network| {
            let exchanges = network.router.vhost.all_exchanges().map(|(name, _)| name);
            let sources = exchanges.chain(network.router.vhost.bindings.keys());
            let is_headers =
                |name: &&Name| network.router.kind(name) == Some(ExchangeType::Headers);
            network.upstream(sources.filter(is_headers).cloned())
        });
        // The deepest exchanges come first, so that a relay finds the results of its next one.
        let mut exchanges: Vec<&Name> = affected.keys().collect();
        exchanges.sort_by_key(|exchange| Reverse(networks.after.router.depth(exchange)));
        let mut results = HashMap::<(&Name, &Name, Direction), KeySearch>::default();
        for exchange in exchanges {
            let mut downstream = BTreeSet::new();
            let mut relay = None;
            if before_headers.before.contains(exchange) || before_headers.after.contains(exchange) {
                downstream.extend(networks.before.downstream([exchange.clone()]));
                downstream.extend(networks.after.downstream([exchange.clone()]));
            } else {
                relay = Relay::of(networks, exchange);
            }
            for queue in &affected[exchange] {
                let search = EffectSearch {
                    vhost,
                    networks,
                    exchange,
                    queue,
                    header_sets: HeaderSets::new(networks, &downstream, queue),
                };
                for direction in [Direction::Lost, Direction::Gained] {
                    let shared = relay.as_ref().and_then(|relay| {
                        let result = results.get(&(relay.next, queue, direction))?;
                        relay.shares(result, queue).then(|| result.clone())
                    });
                    let (result, headers) = match shared {
                        Some(result) => (result, Table::default()),
                        None => search.run(direction),
                    };
                    search.record(direction, &result, &headers, self);
                    results.insert((exchange, queue, direction), result);
                }
            }
        }
        self.effects.sort_by_key(Effect::sort_key);
        self.effects.dedup_by_key(|effect| effect.sort_key());
    }
}

/// Looks for a message to one exchange that reaches one queue on only one side.
struct EffectSearch<'s, 'n, 'a> {
    vhost: &'s Name,
    networks: BeforeAndAfter<Network<'n, 'a>>,
    exchange: &'s Name,
    queue: &'s Name,
    header_sets: HeaderSets,
}

impl EffectSearch<'_, '_, '_> {
    /// The result in this direction, and the headers that go with a key that was found.
    fn run(&self, direction: Direction) -> (KeySearch, Table) {
        let mut result = KeySearch::Nothing;
        if !self.header_sets.suffice_for_proof {
            result = KeySearch::Undecided(
                "not every combination of headers can be tried. To test one message, run \
                 `unrouted explain` with its key and headers"
                    .to_owned(),
            );
        }
        for headers in &self.header_sets.sets {
            match self.find_key(headers, direction) {
                found @ KeySearch::Found(_) => return (found, headers.clone()),
                undecided @ KeySearch::Undecided(_) => result = undecided,
                KeySearch::Nothing => {}
            }
        }
        (result, Table::default())
    }

    /// Adds the effect, or why it is not decided, or nothing if there is none.
    fn record(
        &self,
        direction: Direction,
        result: &KeySearch,
        headers: &Table,
        effects: &mut Effects,
    ) {
        match result {
            KeySearch::Found(key) => {
                effects
                    .effects
                    .push(self.effect(direction, key.clone(), headers))
            }
            KeySearch::Undecided(why) => {
                effects.undecided.insert(format!(
                    "it is not decided whether queue {} gains or loses messages published to \
                     exchange {}: {why}",
                    self.queue, self.exchange
                ));
            }
            KeySearch::Nothing => {}
        }
    }

    /// Searches for a key that, with these headers, reaches the queue on only one side: before for
    /// `Lost`, and after for `Gained`.
    fn find_key(&self, headers: &Table, direction: Direction) -> KeySearch {
        // If the exchange is internal on only one side, clients cannot publish to it there, so that
        // side gets an empty slice, which no key passes. If it is internal on both sides, it still
        // takes dead letters, so its routes are compared as usual.
        let is_internal = |network: Network<'_, '_>| network.router.is_internal(self.exchange);
        let is_always_internal =
            is_internal(self.networks.before) && is_internal(self.networks.after);

        let mut query = Query::new(Keys::all(), headers);
        let slices = self.networks.map(|network| {
            if is_internal(network) && !is_always_internal {
                Slice::default()
            } else {
                query.slice(network, self.exchange, Goal::Queue(self.queue))
            }
        });
        match direction {
            Direction::Lost => query.only_through(&slices.before, &slices.after),
            Direction::Gained => query.only_through(&slices.after, &slices.before),
        }
    }

    fn effect(&self, direction: Direction, key: Name, headers: &Table) -> Effect {
        let witness_headers = if headers.is_empty() {
            None
        } else {
            Some(headers.clone())
        };
        Effect {
            vhost: self.vhost.clone(),
            exchange: self.exchange.clone(),
            queue: self.queue.clone(),
            queue_vhost: None,
            effect: direction,
            witness_key: key,
            witness_headers,
        }
    }
}

/// The headers that are worth trying for one queue: none, and the fewest that each headers binding
/// on the way needs.
struct HeaderSets {
    sets: Vec<Table>,
    /// More headers can only match more bindings. So these sets are enough for a proof if only one
    /// headers exchange is on the way, and none has an alternate exchange.
    suffice_for_proof: bool,
}

impl HeaderSets {
    fn new(
        networks: BeforeAndAfter<Network<'_, '_>>,
        exchanges: &BTreeSet<Name>,
        queue: &Name,
    ) -> Self {
        let headers_type = Some(ExchangeType::Headers);
        let mut sets = BTreeSet::from([Table::default()]);
        let mut on_the_way = BTreeSet::new();
        let mut any_has_alternate = false;
        for network in networks.both() {
            for exchange in exchanges {
                if network.router.kind(exchange) != headers_type {
                    continue;
                }
                let has_alternate = network.alternate(exchange).is_some();
                any_has_alternate |= has_alternate;
                for binding in network.bindings(exchange) {
                    // A binding to another queue matters only if it keeps a message from an
                    // alternate exchange.
                    let destination = &binding.destination;
                    if !destination.is_queue() || destination.name == *queue || has_alternate {
                        on_the_way.insert(exchange);
                        let examples = witness::candidates(headers_type, binding);
                        sets.extend(examples.into_iter().map(|example| example.headers));
                    }
                }
            }
        }

        // A single set is the empty one that `sets` began with, so headers play no part.
        let is_simple = sets.len() == 1 || (on_the_way.len() == 1 && !any_has_alternate);
        Self {
            suffice_for_proof: is_simple && sets.len() <= MAX_HEADER_SETS,
            sets: sets.into_iter().take(MAX_HEADER_SETS).collect(),
        }
    }
}
