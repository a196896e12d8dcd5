//! Answers questions about all routing keys at once, for messages that pass shovels and federation.
//!
//! A link can change a message's vhost, exchange and key, which the automata of `keyset` cannot
//! follow. So they only sort the keys into *classes*, whose keys match the same bindings everywhere
//! on the way. One key of each class is then followed as `explain` follows it, and stands for its
//! class. Expiry is not followed: it moves only the messages that no consumer took.
//!
//! A *region* is everything that the messages of one exchange can get to. An *itinerary* is
//! everywhere that one message gets to, and a *stay* is one copy of it in one queue.

mod classes;
mod region;

pub(crate) use classes::example_keys;
pub(crate) use region::{InVhost, Region};

use crate::analysis::explain::journey::{Itinerary, Stay};
use crate::analysis::explain::{Ending, Explainer, Question};
use crate::model::name::Name;
use crate::model::topology::{Destination, Vhost};
use crate::model::value::Table;
use crate::routing::keyset::{KeySearch, Keys};
use crate::routing::route::{Message, Outcome};

impl Explainer<'_> {
    /// Whether any shovel or federation is declared here, or takes from here.
    pub(crate) fn has_links(&self) -> bool {
        let has_federation_queue = |vhost: &Vhost| {
            let mut queues = vhost.queues.keys().cloned().map(Destination::queue);
            queues.any(|queue| vhost.is_federation_object(&queue))
        };
        !self.links().is_empty() || self.snapshot().vhosts.values().any(has_federation_queue)
    }
}

/// Whether a queue, given with its vhost, is one that the question is about.
pub(crate) type IsWanted<'w> = &'w dyn Fn(&Name, &Name) -> bool;

/// Whether a message gets to a wanted queue.
#[derive(Clone, PartialEq)]
pub(crate) enum Arrival {
    Yes,
    No,
    /// It depends on a consumer, on chance or on the node. The text says so.
    Sometimes(String),
    /// What was read cannot show it. The text says so.
    Unknown(String),
}

impl Region<'_, '_> {
    /// A shortest one of `keys` that certainly arrives, or that certainly does not, as `sought`
    /// says.
    pub(crate) fn find_key(
        &self,
        keys: &Keys,
        headers: &Table,
        is_wanted: IsWanted<'_>,
        sought: &Arrival,
    ) -> KeySearch {
        let examples = example_keys(&[self], keys, headers, is_wanted);
        // If no key is found, the first doubt is the answer.
        let mut doubt = examples.doubt;
        for key in examples.keys {
            match self.arrival(&key, headers, is_wanted) {
                Arrival::Sometimes(why) | Arrival::Unknown(why) => doubt = doubt.or(Some(why)),
                arrival if arrival == *sought => return KeySearch::Found(key),
                // The answer is certain, but it is the opposite of `sought`.
                _ => {}
            }
        }
        doubt.map_or(KeySearch::Nothing, KeySearch::Undecided)
    }

    /// A message that leaves for another broker counts as not arriving.
    pub(crate) fn arrival(&self, key: &Name, headers: &Table, is_wanted: IsWanted<'_>) -> Arrival {
        let itinerary = self.follow(key, headers);
        let mut arrival = Arrival::No;
        for stay in wanted_stays(&itinerary, is_wanted) {
            if stay.is_certain {
                return Arrival::Yes;
            }
            arrival = Arrival::Sometimes(format!(
                "whether key {key} gets to queue {} depends on a consumer, on chance or on the \
                 node. To see why, run `unrouted explain` with that key",
                stay.queue
            ));
        }
        // If no wanted queue was reached, that is a "no" only if the rest of the way is known. An
        // *open end* is a step after which the message leaves what was read, or its way is unknown.
        // If a link leads back from an unread vhost, either kind could still arrive.
        if arrival == Arrival::No && self.has_way_back && itinerary.open_ends().next().is_some() {
            return Arrival::Unknown(format!(
                "a link takes key {key} into a vhost that was not read, and another link can \
                 bring it back. Read all vhosts, without --vhost"
            ));
        }
        // Without a way back, a message that leaves does not arrive. Only an unknown way is a
        // doubt.
        let mut open_ends = itinerary.open_ends();
        let has_unknown_end = open_ends.any(|step| step.ending == Some(Ending::Unknown));
        if arrival == Arrival::No && (has_unknown_end || self.is_first_route_unknown(key, headers))
        {
            return Arrival::Unknown(format!(
                "it is not known where key {key} ends. To see why, run `unrouted explain` with \
                 that key"
            ));
        }
        arrival
    }

    fn is_first_route_unknown(&self, key: &Name, headers: &Table) -> bool {
        let Some(prepared) = self.explainer.prepared(&self.entry.vhost) else {
            return false;
        };
        let message = Message {
            exchange: &self.entry.name,
            routing_key: key,
            headers,
        };
        prepared.router.route(&message).outcome() == Outcome::Unknown
    }
}

impl<'r, 'a> Region<'r, 'a> {
    /// Everywhere that one message gets to, if it is published to the region's first exchange.
    pub(crate) fn follow(&self, key: &Name, headers: &Table) -> Itinerary<'r, 'a> {
        let explainer: &'r Explainer<'a> = self.explainer;
        explainer.follow_links(&Question {
            vhost: &self.entry.vhost,
            message: Message {
                exchange: &self.entry.name,
                routing_key: key,
                headers,
            },
            intended: None,
        })
    }
}

/// The copies that enter a wanted queue. A link's own queues are never wanted.
pub(crate) fn wanted_stays<'i, 'e, 'a>(
    itinerary: &'i Itinerary<'e, 'a>,
    is_wanted: IsWanted<'i>,
) -> impl Iterator<Item = &'i Stay<'e, 'a>> {
    let stays = itinerary.stays.iter();
    stays.filter(move |stay| !stay.is_link_queue && is_wanted(stay.prepared.name, &stay.queue))
}
