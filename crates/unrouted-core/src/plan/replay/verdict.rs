//! Decides where a message goes, or why it must stay.

use std::sync::Arc;

use foldhash::HashMap;

use super::limits::QueueLimits;
use super::message::ExactMessage;
use super::origin::{LastDeath, Misfortune, Origin, Publication};
use crate::analysis::audit::Audit;
use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::snapshot::Snapshot;
use crate::model::topology::{Destination, Vhost};
use crate::routing::keyset::Network;
use crate::routing::route::{DECLARED, Message, Outcome, Overlay, Router};

/// With a longer TTL, an operator has the time to start a consumer.
const SHORT_TTL_MILLISECONDS: u64 = 10 * 60 * 1000;

/// Where messages are published, and the queues that get them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// `None` if they go straight to the only queue.
    pub exchange: Option<Name>,
    pub queues: Vec<Name>,
    /// Those of the queues that can be full, or that soon lose what no consumer takes.
    pub bounded: Vec<QueueLimits>,
}

/// Why a message stays in its queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Hindrance {
    UnknownOrigin,
    ReplayedTooOften,
    /// The queue that it died in does not exist.
    QueueGone,
    DiedInSource,
    QueueDown(Name),
    KeepsNothing(Name),
    WouldExpire(Name),
    /// Its exchange sends it to no queue, or to the source again.
    StillUnroutable,
    /// The exchange is gone or internal, or its routes cannot be known.
    CannotPublish,
    DeadBinding,
    /// These queues would get it, and may have got it the first time.
    WouldDuplicate(Vec<Name>),
}

pub(super) type Verdict = Result<Arc<Target>, Hindrance>;

/// The routes of one vhost, as they concern the messages of one queue.
pub(super) struct Routes<'s> {
    snapshot: &'s Snapshot,
    vhost_name: &'s Name,
    pub(super) router: Router<'s>,
    source: Name,
    /// How the nodes depart from the declared bindings.
    overlays: Vec<Overlay>,
    /// Whether an exchange's alternate leads to the source.
    catches: HashMap<Name, bool>,
    limits: HashMap<Name, QueueLimits>,
    dead_letter_exchanges: HashMap<Name, Option<&'s Name>>,
    straight_targets: HashMap<Name, Arc<Target>>,
}

impl<'s> Routes<'s> {
    pub(super) fn new(
        snapshot: &'s Snapshot,
        vhost_name: &'s Name,
        vhost: &'s Vhost,
        source: &Name,
    ) -> Self {
        let mut overlays = Audit::new(snapshot, vhost_name, vhost).overlays;
        overlays.retain(|overlay| !overlay.is_empty());
        overlays.dedup();
        Self {
            snapshot,
            vhost_name,
            router: Router::of(snapshot, vhost_name, vhost),
            source: source.clone(),
            overlays,
            catches: HashMap::default(),
            limits: HashMap::default(),
            dead_letter_exchanges: HashMap::default(),
            straight_targets: HashMap::default(),
        }
    }

    /// An application can publish a message again with its old `x-death`. So that header counts
    /// only if the message came through the dead-letter exchange, or cannot have been caught.
    pub(super) fn origin_of(&mut self, message: &ExactMessage) -> Origin {
        let publication = Publication::of(message);
        let mut death = LastDeath::of(message);
        let dead_letter_exchange = match &death {
            Some(death) => self.dead_letter_exchange_of(&death.queue),
            None => None,
        };
        let came_as_dead_letter = dead_letter_exchange
            .is_some_and(|it| *it == message.exchange || *it == publication.exchange);
        let mut catchers = Vec::new();
        if !came_as_dead_letter {
            catchers = self.catchers_of(&publication);
            if !catchers.is_empty() || publication.outcome.is_some() {
                death = None;
            }
        }
        Origin {
            publication,
            death,
            catchers,
        }
    }

    fn dead_letter_exchange_of(&mut self, queue: &Name) -> Option<&'s Name> {
        // Only queues that exist are remembered, so that memory does not grow with the messages.
        self.router.vhost.queues.get(queue)?;
        let look_up = || Some(self.router.dead_letter_target(queue)?.exchange);
        let known = self.dead_letter_exchanges.entry(queue.clone());
        *known.or_insert_with(look_up)
    }

    fn catchers_of(&mut self, publication: &Publication) -> Vec<Name> {
        let network = Network::declared(&self.router);
        let leads_to_source = |exchange: &Name| {
            let alternate = network.alternate(exchange).cloned();
            let queues = network.queues_behind(alternate.map(Destination::exchange));
            queues.contains(&self.source)
        };
        let mut catchers = Vec::new();
        for hop in self.router.follow(&publication.message(), &DECLARED).hops {
            let known = self.catches.entry(hop.exchange.clone());
            if *known.or_insert_with(|| leads_to_source(hop.exchange)) {
                catchers.push(hop.exchange.clone());
            }
        }
        catchers
    }

    pub(super) fn back_to_origin(&mut self, origin: &Origin) -> Verdict {
        match &origin.death {
            Some(death) => self.straight_to(&death.queue, origin),
            None if origin.misfortune() == Misfortune::Unroutable => self.through_exchange(origin),
            None => Err(Hindrance::UnknownOrigin),
        }
    }

    pub(super) fn straight_to(&mut self, queue: &Name, origin: &Origin) -> Verdict {
        if let Some(target) = self.straight_targets.get(queue) {
            return Ok(Arc::clone(target));
        }
        if *queue == self.source {
            return Err(Hindrance::DiedInSource);
        }
        if !self.router.vhost.queues.contains_key(queue) {
            return Err(Hindrance::QueueGone);
        }
        let target = self.target(None, vec![queue.clone()], origin)?;
        // Whether an expired message is kept depends on its key.
        if self.ttl(queue).is_none() {
            self.straight_targets.insert(queue.clone(), target.clone());
        }
        Ok(target)
    }

    fn through_exchange(&mut self, origin: &Origin) -> Verdict {
        let message = origin.publication.message();
        let route = self.router.route(&message);
        match route.outcome() {
            Outcome::Routed => {}
            Outcome::Unroutable => return Err(Hindrance::StillUnroutable),
            Outcome::Refused | Outcome::Unknown => return Err(Hindrance::CannotPublish),
        }
        let queues: Vec<Name> = route.possible_queues().cloned().collect();
        if queues.contains(&self.source) {
            return Err(Hindrance::StillUnroutable);
        }
        let mut on_nodes = self.overlays.iter();
        if on_nodes.any(|overlay| self.router.publish(&message, overlay).queues != route.queues) {
            return Err(Hindrance::DeadBinding);
        }
        // If a later exchange caught the message, the other branches have had it.
        for catcher in &origin.catchers {
            let from_there = Message {
                exchange: catcher,
                ..message
            };
            let behind = self.router.follow(&from_there, &DECLARED);
            let mut beside = queues.clone();
            beside.retain(|queue| behind.possible_queues().all(|other| other != queue));
            if !beside.is_empty() {
                return Err(Hindrance::WouldDuplicate(beside));
            }
        }
        self.target(Some(origin.publication.exchange.clone()), queues, origin)
    }

    fn target(&mut self, exchange: Option<Name>, queues: Vec<Name>, origin: &Origin) -> Verdict {
        let mut bounded = Vec::new();
        for queue in &queues {
            let lost_after = self.require_safe_queue(queue, origin)?;
            let limits = self.limits.entry(queue.clone()).or_insert_with(|| {
                QueueLimits::of(self.snapshot, self.vhost_name, queue).unwrap_or_default()
            });
            let limits = QueueLimits {
                lost_after,
                ..limits.clone()
            };
            if limits.is_bounded() {
                bounded.push(limits);
            }
        }
        Ok(Arc::new(Target {
            exchange,
            queues,
            bounded,
        }))
    }

    /// Returns the milliseconds after which the message is lost unless a consumer has taken it.
    fn require_safe_queue(&self, queue: &Name, origin: &Origin) -> Result<Option<u64>, Hindrance> {
        let vhost = self.router.vhost;
        let Some(declared) = vhost.queues.get(queue) else {
            return Err(Hindrance::QueueGone);
        };
        if declared.outage.is_some() {
            return Err(Hindrance::QueueDown(queue.clone()));
        }
        if vhost.queue_type(declared).value() == Some(QueueType::MqttQos0) {
            return Err(Hindrance::KeepsNothing(queue.clone()));
        }
        let message = Message {
            routing_key: origin.routing_key(),
            ..origin.publication.message()
        };
        if self.outlasts_ttl(queue, &message, &origin.publication.queues_not_to_revisit()) {
            return Ok(None);
        }
        match self.has_consumer(queue) {
            true => Ok(self.ttl(queue)),
            false => Err(Hindrance::WouldExpire(queue.clone())),
        }
    }

    /// The milliseconds after which a queue without consumers loses a message, or is deleted.
    pub(super) fn ttl(&self, queue: &Name) -> Option<u64> {
        let settings = self.router.queue_settings(queue)?;
        let limits = [settings.ttl.value(), settings.expires.value()];
        limits.into_iter().flatten().min()
    }

    /// The API's count can be seconds old, and a new queue has none.
    pub(super) fn has_consumer(&self, queue: &Name) -> bool {
        let declared = self.router.vhost.queues.get(queue);
        declared.is_some_and(|queue| queue.consumers.unwrap_or(0) > 0)
    }

    /// Whether the routes are known to be those that the nodes really use.
    pub(super) fn are_verified(&self) -> bool {
        !self.snapshot.nodes.is_empty()
    }

    /// Whether a message that nobody consumes stays in this queue, or in one that it expires into.
    /// The broker drops a dead letter that would come back to one of the queues in `died_in`.
    fn outlasts_ttl(&self, queue: &Name, message: &Message<'_>, died_in: &[Name]) -> bool {
        let is_short = |time: Option<u64>| time.is_some_and(|it| it < SHORT_TTL_MILLISECONDS);
        if !is_short(self.ttl(queue)) {
            return true;
        }
        // A queue that expires dead-letters nothing.
        let settings = self.router.queue_settings(queue);
        if is_short(settings.and_then(|settings| settings.expires.value())) {
            return false;
        }
        let Some(target) = self.router.dead_letter_target(queue) else {
            return false;
        };
        let died_in = [died_in, std::slice::from_ref(queue)].concat();
        let letter = target.letter_for(message, "expired");
        let route = letter.route(&self.router, &DECLARED);
        let mut next = route.possible_queues().filter(|it| !died_in.contains(it));
        route.outcome() == Outcome::Routed
            && next.any(|it| {
                *it == self.source
                    || self.has_consumer(it)
                    || self.outlasts_ttl(it, &letter.message(), &died_in)
            })
    }
}

impl Publication {
    pub(super) fn message(&self) -> Message<'_> {
        Message {
            exchange: &self.exchange,
            routing_key: &self.routing_key,
            headers: &self.headers,
        }
    }
}
