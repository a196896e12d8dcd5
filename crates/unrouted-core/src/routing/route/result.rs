//! The router's answer: the exchanges that a message passes and the queues that it reaches.
//!
//! The *source* is the broker or file that the snapshot was read from. The *candidates* are queues
//! that may get the message, because a hash or random exchange picks one destination. The *v4 topic
//! tables* of RabbitMQ 4.3 send the empty key to the empty-key topic bindings of every vhost.

use crate::model::name::Name;
use crate::model::topology::{Binding, Destination, ExchangeType};
use crate::routing::policy::SetBy;

/// What the broker does with a published message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// The message goes to at least one queue, which may still reject it.
    Routed,
    /// The message goes to no queue.
    Unroutable,
    /// The broker closes the publisher's channel.
    Refused,
    /// The source cannot show where the message goes.
    Unknown,
}

/// Why the broker closes the channel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PublishRefusal {
    NoSuchExchange,
    InternalExchange,
    /// This header, `CC` or `BCC`, is not an array.
    CopyHeader(&'static str),
}

/// Why it is not known what an exchange does with a message.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Doubt<'r> {
    UnreadType,
    PluginType,
    UnreadBindings,
    /// The default exchange routes by queue name, and the queues were not read.
    UnreadQueues,
    /// The key addresses a connected client, and no queue.
    DirectReply,
    /// The exchange sends the key to other vhosts, but the message may not get to the exchange.
    PerhapsOtherVhosts,
    /// The alternate exchange depends on which of these policies applies.
    AmbiguousAlternate(Vec<&'r Name>),
}

/// One exchange that a message passes.
#[derive(Clone, Debug)]
pub(crate) struct Hop<'r> {
    pub(crate) exchange: &'r Name,
    pub(crate) kind: Option<ExchangeType>,
    /// Whether the message surely gets here. False behind an exchange that picks one destination.
    pub(crate) certain: bool,
    /// The bindings that match the message.
    pub(crate) matched: Vec<&'r Binding>,
    /// Only one of the matched bindings gets the message.
    pub(crate) picks_one: bool,
    /// The alternate exchange that the message was passed to, even if that does not exist.
    pub(crate) alternate: Option<(&'r Name, SetBy<'r>)>,
    pub(crate) doubt: Option<Doubt<'r>>,
}

impl<'r> Hop<'r> {
    pub(super) fn new(exchange: &'r Name, kind: Option<ExchangeType>) -> Self {
        Self {
            exchange,
            kind,
            certain: true,
            matched: Vec::new(),
            picks_one: false,
            alternate: None,
            doubt: None,
        }
    }
}

/// A queue in another vhost than the one that was published to.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct ForeignQueue {
    pub vhost: Name,
    pub queue: Name,
}

/// The part of a route that leaves its vhost, as the empty key can on the v4 topic tables.
///
/// A router knows only one vhost, so its caller follows the destinations and fills in the queues.
#[derive(Clone, Debug)]
pub(crate) struct VhostCrossing<'r> {
    /// Each destination with its vhost.
    pub(crate) destinations: &'r [(Name, Destination)],
    /// Sorted by vhost and name.
    pub(crate) queues: Vec<ForeignQueue>,
    /// Whether every destination has been followed to its end.
    pub(crate) is_followed: bool,
}

/// The exchanges that one message passes, and the queues that it reaches.
#[derive(Clone, Debug, Default)]
pub struct Route<'r> {
    pub(crate) refusal: Option<PublishRefusal>,
    pub(crate) hops: Vec<Hop<'r>>,
    /// The queues that certainly get the message, sorted.
    pub(crate) queues: Vec<&'r Name>,
    /// Queues behind a hash or random exchange, of which only some get the message.
    pub(crate) candidates: Vec<&'r Name>,
    /// A hash or random exchange has only queues to pick from, so one of them gets the message.
    pub(super) some_candidate_gets_it: bool,
    pub(crate) crossing: Option<VhostCrossing<'r>>,
}

impl<'r> Route<'r> {
    /// What the broker does with the message.
    ///
    /// A refusal comes first, and then a doubt at any exchange, which makes the outcome unknown.
    /// Otherwise the message is routed if it surely reaches some queue, unroutable if it can reach
    /// none, and unknown if it only may reach one.
    pub fn outcome(&self) -> Outcome {
        let crossing = self.crossing.as_ref();
        let reaches_other_vhost = crossing.is_some_and(|crossing| !crossing.queues.is_empty());
        // A destination in another vhost that has not been followed may still lead to a queue.
        let may_reach_other_vhost = crossing.is_some_and(|crossing| !crossing.is_followed);
        if self.refusal.is_some() {
            Outcome::Refused
        } else if self.hops.iter().any(|hop| hop.doubt.is_some()) {
            Outcome::Unknown
        } else if !self.queues.is_empty() || self.some_candidate_gets_it || reaches_other_vhost {
            Outcome::Routed
        } else if self.candidates.is_empty() && !may_reach_other_vhost {
            Outcome::Unroutable
        } else {
            Outcome::Unknown
        }
    }

    /// The queues that certainly get the message, sorted.
    pub fn queues(&self) -> &[&'r Name] {
        &self.queues
    }

    /// Whether the message certainly gets to this queue or exchange.
    pub(crate) fn reaches(&self, destination: &Destination) -> bool {
        if destination.is_queue() {
            return self.queues.contains(&&destination.name);
        }
        self.hops
            .iter()
            .any(|hop| hop.certain && *hop.exchange == destination.name)
    }

    /// The queues that certainly get the message, and then those that may.
    pub(crate) fn possible_queues(&self) -> impl Iterator<Item = &'r Name> {
        self.queues.iter().chain(&self.candidates).copied()
    }

    /// The queues in other vhosts that the message has been followed to.
    pub(crate) fn foreign_queues(&self) -> &[ForeignQueue] {
        match &self.crossing {
            Some(crossing) => &crossing.queues,
            None => &[],
        }
    }
}
