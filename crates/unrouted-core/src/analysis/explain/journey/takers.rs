//! Who takes messages out of one queue: applications, known links, and links that were not read.
//!
//! A *feed* is one federation link: it fetches from an *upstream* exchange or queue for a
//! *downstream* one. A federated queue has *demand* while it has a consumer that is no federation
//! link, and only then does its feed fetch. The *goal* is the queue that the user asks about.

use super::clusters::Place;
use super::event::Away;
use super::link::Link;
use super::steps::Via;
use super::walk::Walk;
use crate::model::clients::Consumer;
use crate::model::name::Name;
use crate::model::topology::{Destination, Vhost};

/// How the consumer tags of federation links start, unless the upstream sets another.
const FEDERATION_TAG: &[u8] = b"federation-link";

/// A link that consumes from the queue, or should.
pub(super) enum Taker<'e, 'a> {
    Known(Link<'e, 'a>),
    /// Only its queue or its consumer was read, and not its declaration.
    Unread(Via, Away<'a>),
    /// A federation link of which only its queue was read, and that queue has no consumer.
    Absent(Away<'a>),
}

#[derive(Default)]
pub(super) struct Takers<'e, 'a> {
    /// How many consumers are not links. `None` if consumers were not read.
    pub(super) applications: Option<u64>,
    /// The links that take every message which no other consumer does.
    pub(super) running: Vec<Taker<'e, 'a>>,
    /// The links that may take a message.
    pub(super) doubtful: Vec<Taker<'e, 'a>>,
    pub(super) down: Vec<Taker<'e, 'a>>,
}

impl Takers<'_, '_> {
    pub(super) fn has_application(&self) -> bool {
        self.applications.is_some_and(|count| count > 0)
    }
}

impl<'e, 'a> Walk<'e, 'a> {
    /// Sorts the known links into running, doubtful and down, adds the links that only a queue or a
    /// consumer shows, and counts the remaining consumers as applications.
    pub(super) fn takers(&self, place: Place<'e, 'a>, queue: &Name) -> Takers<'e, 'a> {
        let vhost = place.prepared.topology();
        let links = self.explainer.links_from_queue(place, queue);
        let mut takers = Takers::default();
        // The internal queue of a federation link whose declaration was not read.
        if links.is_empty() && vhost.is_federation_object(&Destination::queue(queue.clone())) {
            let downstream = match downstream_of(vhost, queue) {
                Away::Cluster(name) if name == place.cluster_name() => Away::Namesake(name),
                away => away,
            };
            match consumer_count(vhost, queue) {
                Some(0) => takers.down.push(Taker::Absent(downstream)),
                _ => takers
                    .running
                    .push(Taker::Unread(Via::Federation, downstream)),
            }
            return takers;
        }

        // How many known links should be among the queue's consumers now.
        let mut consuming = 0;
        for link in links {
            let (demand, is_goal) = self.demand_behind(link);
            // A federated queue fetches only for its own consumers. One that is asked about is
            // taken to have some, unless the broker says otherwise.
            if demand == Some(false) && !is_goal {
                continue;
            }
            // Unknown demand counts as demand only for the goal. Any other such link is doubtful.
            let fetches = demand.unwrap_or(is_goal);
            let group = if link.is_down() {
                &mut takers.down
            } else if link.is_doubtful() || !fetches {
                &mut takers.doubtful
            } else {
                &mut takers.running
            };
            group.push(Taker::Known(link));
            if demand == Some(true) && !link.is_down() && !link.is_starting() {
                consuming += 1;
            }
        }
        // Any further consumer that belongs to a link is of a link that is declared elsewhere.
        let consumers = vhost.clients.consumers_of(queue).unwrap_or_default();
        let of_links: Vec<&Consumer> = consumers.iter().filter(|one| one.is_link).collect();
        for consumer in of_links.iter().skip(consuming) {
            takers.running.push(unread_link(consumer));
        }
        // The list of consumers may not have been read, so the larger of the two counts is used.
        let link_count = consuming.max(of_links.len()) as u64;
        takers.applications =
            consumer_count(vhost, queue).map(|all| all.saturating_sub(link_count));
        takers
    }

    /// Whether a link has demand (`None` if that is not known), and whether it fetches for the
    /// goal. Only the link of a federated queue can lack demand.
    fn demand_behind(&self, link: Link<'e, 'a>) -> (Option<bool>, bool) {
        let Some(feed) = link.as_queue_feed() else {
            return (Some(true), false);
        };
        let Some(place) = self.explainer.place(link.declared_in, feed.vhost) else {
            return (None, false);
        };
        let queue = &feed.downstream.name;
        (self.has_demand(place, queue), self.is_goal(place, queue))
    }

    /// Whether a queue has a consumer that is no federation link. `None` if that is not known.
    pub(super) fn has_demand(&self, place: Place<'e, 'a>, queue: &Name) -> Option<bool> {
        let vhost = place.prepared.topology();
        let links = self.explainer.links_from_queue(place, queue);
        let is_shovel = |link: &Link<'_, '_>| link.via() == Via::Shovel && !link.is_down();
        if links.iter().any(is_shovel) {
            return Some(true);
        }
        if let Some(consumers) = vhost.clients.consumers_of(queue) {
            return Some(consumers.iter().any(|one| !is_federation(one)));
        }
        // Without their list, a few consumers may all be the links of other federated queues.
        match consumer_count(vhost, queue)? {
            0 => Some(false),
            count if count > links.len() as u64 => Some(true),
            _ => None,
        }
    }
}

fn consumer_count(vhost: &Vhost, queue: &Name) -> Option<u64> {
    let listed = vhost
        .clients
        .consumers_of(queue)
        .map(|all| all.len() as u64);
    let counted = vhost.queues.get(queue).and_then(|queue| queue.consumers);
    // The management API shows each of the two a few seconds late.
    listed.max(counted)
}

fn is_federation(consumer: &Consumer) -> bool {
    consumer.tag.starts_with(FEDERATION_TAG)
}

fn unread_link<'e, 'a>(consumer: &Consumer) -> Taker<'e, 'a> {
    let via = if is_federation(consumer) {
        Via::Federation
    } else {
        Via::Shovel
    };
    Taker::Unread(via, Away::Consumer(consumer.connection.host.clone()))
}

/// The cluster that the internal queue of a federation link is for. The link's internal exchange
/// names it. Without that, the queue's name does: `federation: EXCHANGE -> CLUSTER[:...]`.
fn downstream_of(vhost: &Vhost, queue: &Name) -> Away<'static> {
    // The internal exchange has the queue's name with one of these suffixes.
    for suffix in [b" A", b" B"] {
        let exchange = vhost.exchange(&[&queue[..], suffix].concat());
        let arguments = exchange.and_then(|exchange| exchange.arguments.as_ref());
        if let Some(name) = arguments.and_then(|all| all.get("x-downstream-name")?.as_text()) {
            return Away::Cluster(name.clone());
        }
    }
    let name = queue.lossy();
    match name.split_once(" -> ") {
        Some((_, rest)) => Away::Cluster(rest.split(':').next().unwrap_or(rest).into()),
        None => Away::Unnamed,
    }
}
