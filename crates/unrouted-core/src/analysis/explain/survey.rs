//! Where all the keys of a pattern go: which queues get them, and which keys are dropped.
//!
//! The answer comes from a search through all keys, once for each group of nodes that route alike.
//! An *overlay* says how one node's routing tables differ from the declared bindings. A *slice* is
//! the exchanges that lie between the one that is published to and the queues in question. A
//! *witness* is a key that the search found. The *v4 topic tables* of RabbitMQ 4.3 send the empty
//! key to the empty-key topic bindings of every vhost.

use std::collections::BTreeSet;

use serde::Serialize;

use super::prepared_vhost::PreparedVhost;
use super::{Explainer, JourneyOutcome};
use crate::model::coverage::{Omission, Scope};
use crate::model::name::Name;
use crate::model::topology::Destination;
use crate::model::value::Table;
use crate::routing::keyset::{Goal, KeySearch, Keys, Network, Query};
use crate::routing::route::{Message, Outcome};

/// How many dropped keys are searched for on each group of nodes.
const MAX_DROPPED_EXAMPLES: usize = 8;

/// Where one exchange routes all the keys that match a topic pattern.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Survey {
    pub vhost: Name,
    pub exchange: Name,
    /// The pattern.
    pub keys: Name,
    /// The queues that get any of the keys.
    pub queues: Vec<Share>,
    /// Examples of keys that reach no queue on some node, the shortest first.
    /// If `dropped` and `undecided` are both empty, it is proved that no key is dropped.
    pub dropped: Vec<Name>,
    /// The journeys of the example keys in `queues`, if they go beyond their first queues.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub journeys: Vec<KeyJourney>,
    /// The reasons why parts of the answer could not be worked out.
    pub undecided: Vec<String>,
    /// The nodes whose routing tables were read. If there are none, a dead binding cannot show.
    pub nodes: Vec<Name>,
    /// Those of `nodes` that do not route by the declared bindings somewhere in the vhost.
    pub differing_nodes: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    /// What can affect these messages, but is never examined or was not asked for.
    pub not_examined: Vec<Omission>,
}

/// Which of a pattern's keys one queue gets.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Share {
    pub queue: Name,
    /// Whether it is proved that the queue gets every key on every node.
    pub all: bool,
    /// An example of a key that the queue gets.
    pub gets: Name,
    /// An example of a key that the queue does not get, on at least one node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub misses: Option<Name>,
}

/// What becomes of one example key after its first queues.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeyJourney {
    pub key: Name,
    pub outcome: JourneyOutcome,
    /// The outcome as one clause without a full stop.
    pub summary: String,
}

impl Explainer<'_> {
    /// Works out where `exchange` routes every key that matches `pattern`.
    ///
    /// It searches for dropped keys and for each queue's share of the keys, and then follows each
    /// example key past its first queues. A key that another vhost or a link may take is not
    /// listed as dropped, and gives a reason in `undecided` instead.
    ///
    /// Fails, with a message, if a client cannot publish to that exchange.
    pub fn survey(
        &self,
        vhost: &Name,
        exchange: &Name,
        pattern: &Name,
        headers: &Table,
    ) -> Result<Survey, String> {
        let Some(prepared) = self.prepared(vhost) else {
            return Err(format!(
                "what was read holds no vhost {vhost}. Check its name"
            ));
        };
        if !prepared.router.may_have_exchange(exchange) {
            return Err(format!(
                "there is no exchange {exchange} in vhost {vhost}. Check its name"
            ));
        }
        if prepared.router.is_internal(exchange) {
            return Err(format!(
                "exchange {exchange} in vhost {vhost} is internal, so no client can publish to \
                 it. Ask about an exchange that routes into it"
            ));
        }

        let mut search = PatternSearch::new(prepared, exchange, pattern, headers);
        let mut dropped = search.dropped_keys();
        // The search sees only this vhost. The empty key can look dropped here, and still reach a
        // queue in a different vhost through the v4 topic tables.
        if let Some(position) = dropped.iter().position(|key| key.is_empty())
            && self.empty_key_may_be_routed_elsewhere(prepared, exchange, headers)
        {
            dropped.remove(position);
            search.undecided.push(
                "the empty key may be dropped, or a bug in RabbitMQ 4.3 may send it to another \
                 vhost. To see where it goes, run `unrouted explain` with that key alone"
                    .into(),
            );
        }
        let queues = search.shares();

        let mut journeys = Vec::new();
        let examples = queues.iter().map(|share| &share.gets).chain(&dropped);
        for key in BTreeSet::from_iter(examples) {
            let message = Message {
                exchange,
                routing_key: key,
                headers,
            };
            journeys.extend(self.journey_of_key(vhost, message));
        }
        // A file lacks the queue that a link binds to an exchange, so the search does not see it.
        let count_before = dropped.len();
        dropped.retain(|key| {
            let is_taken = |journey: &KeyJourney| {
                matches!(
                    journey.outcome,
                    JourneyOutcome::Arrives | JourneyOutcome::Leaves
                )
            };
            !journeys
                .iter()
                .any(|journey| journey.key == *key && is_taken(journey))
        });
        if dropped.len() < count_before {
            search.undecided.push(
                "some keys reach no listed queue, but a link takes them through a private queue \
                 that was not read. To see whether the link takes all such keys, run the same \
                 command against the running broker"
                    .into(),
            );
        }

        let mut undecided = search.undecided;
        if let Some(partition) = self.snapshot.partition() {
            undecided.push(partition);
        }
        undecided.sort();
        undecided.dedup();
        let scope = Scope::everything().in_vhost(vhost);
        let mut nodes: Vec<Name> = Vec::new();
        for node in &self.snapshot.nodes {
            nodes.push(node.name.clone());
        }
        nodes.sort();
        Ok(Survey {
            vhost: vhost.clone(),
            exchange: exchange.clone(),
            keys: pattern.clone(),
            queues,
            dropped,
            journeys,
            undecided,
            nodes,
            differing_nodes: prepared.differing_nodes(),
            cluster: self.snapshot.cluster.clone(),
            not_examined: self.snapshot.coverage().omissions(scope),
        })
    }

    fn empty_key_may_be_routed_elsewhere(
        &self,
        prepared: &PreparedVhost<'_>,
        exchange: &Name,
        headers: &Table,
    ) -> bool {
        let message = Message {
            exchange,
            routing_key: b"",
            headers,
        };
        let routes = self.routes_across_vhosts(prepared, &message);
        routes.outcome() != Outcome::Unroutable
            && routes.all().any(|route| route.crossing.is_some())
    }
}

/// Searches the keys of one pattern, on every group of nodes.
struct PatternSearch<'s, 'a> {
    prepared: &'s PreparedVhost<'a>,
    exchange: &'s Name,
    pattern: &'s Name,
    headers: &'s Table,
    /// Why searches have given up so far.
    undecided: Vec<String>,
}

impl<'s, 'a> PatternSearch<'s, 'a> {
    fn new(
        prepared: &'s PreparedVhost<'a>,
        exchange: &'s Name,
        pattern: &'s Name,
        headers: &'s Table,
    ) -> Self {
        Self {
            prepared,
            exchange,
            pattern,
            headers,
            undecided: Vec::new(),
        }
    }

    fn dropped_keys(&mut self) -> Vec<Name> {
        let router = &self.prepared.router;
        let mut dropped = Vec::new();
        for overlay in self.prepared.overlays() {
            let network = Network { router, overlay };
            let mut query = Query::new(Keys::Pattern(self.pattern.clone()), self.headers);
            // No queue is excluded, so a key that misses this goal reaches no queue at all.
            let any_queue = Goal::AnyQueueBut(&[]);
            let slice = query.slice(network, self.exchange, any_queue);
            let witnesses = query.find_up_to(MAX_DROPPED_EXAMPLES, |labels| {
                slice.reaches_goal(labels).witness_if_it_misses()
            });
            for key in witnesses.keys {
                if !dropped.contains(&key) {
                    dropped.push(key);
                }
            }
            if let Some(doubt) = witnesses.doubt {
                self.undecided.push(doubt);
            }
        }
        dropped
    }

    fn shares(&mut self) -> Vec<Share> {
        let queues = self.queues_behind_the_exchange().into_iter();
        queues.filter_map(|queue| self.share_of(queue)).collect()
    }

    /// The queues that some binding leads to, whatever its key.
    fn queues_behind_the_exchange(&self) -> BTreeSet<Name> {
        let router = &self.prepared.router;
        let mut queues = BTreeSet::new();
        for overlay in self.prepared.overlays() {
            let start = Destination::exchange(self.exchange.clone());
            queues.extend(Network { router, overlay }.queues_behind([start]));
        }
        // The default exchange, whose name is empty, leads to every queue without a listed binding.
        if self.exchange.is_empty() {
            queues.extend(router.vhost.queues.keys().cloned());
        }
        queues
    }

    /// `None` if no key was found that the queue gets.
    fn share_of(&mut self, queue: Name) -> Option<Share> {
        let router = &self.prepared.router;
        let mut gets = None;
        let mut misses = None;
        let mut gets_all = true;
        for overlay in self.prepared.overlays() {
            let network = Network { router, overlay };
            let mut query = Query::new(Keys::Pattern(self.pattern.clone()), self.headers);
            let slice = query.slice(network, self.exchange, Goal::Queue(&queue));
            let reaching = query.reaching(&slice);
            let missing = query.missing(&slice);
            // `Nothing` is a proof that no key misses the queue. A search that gave up is not.
            gets_all &= missing == KeySearch::Nothing;
            gets = gets.or(self.example_from(reaching));
            misses = misses.or(self.example_from(missing));
        }
        Some(Share {
            queue,
            all: gets_all,
            gets: gets?,
            misses,
        })
    }

    /// The key that a search found. If the search gave up, its reason is added to `undecided`.
    fn example_from(&mut self, answer: KeySearch) -> Option<Name> {
        match answer {
            KeySearch::Undecided(why) => {
                self.undecided.push(why);
                None
            }
            answer => answer.found(),
        }
    }
}
