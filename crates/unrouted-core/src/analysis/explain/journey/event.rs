//! One step of a journey as it is worked out, before it is put into words.
//!
//! A *copy* is the message on one branch of its journey. An *event* is one step of a copy: it
//! enters a queue, or it *moves*, which means that dead-lettering or a link publishes it again.
//! Events form a tree, in which the *parent* is the step before. An `Ending` says how a copy ends,
//! and a `Reason` says why.

use super::clusters::Place;
use super::itinerary::CarriedMessage;
use super::link::Link;
use super::steps::{Ending, UnreadBroker, Via};
use crate::model::links::{AckMode, BrokerAddress};
use crate::model::name::Name;
use crate::model::value::Value;
use crate::routing::dead_letter::DeadLetterTarget;
use crate::routing::policy::SetBy;

/// One copy of the message, with what the broker remembers about it.
#[derive(Clone)]
pub(super) struct Traveller {
    pub(super) message: CarriedMessage,
    /// A `CC` header that a dead-letter routing key has overruled. It is still in the message, so it
    /// routes again when a link publishes that.
    pub(super) overruled_cc: Option<Value>,
    /// How many queues the broker remembers the copy to have been dead-lettered from.
    pub(super) deaths: usize,
    /// The depth in the journey's tree before which the broker has forgotten those queues.
    pub(super) deaths_from: usize,
    /// How long the copy has waited for its expiry, in all queues so far.
    pub(super) delay_ms: u64,
    pub(super) was_dead_lettered: bool,
}

impl Traveller {
    pub(super) fn new(message: CarriedMessage) -> Self {
        Self {
            message,
            overruled_cc: None,
            deaths: 0,
            deaths_from: 0,
            delay_ms: 0,
            was_dead_lettered: false,
        }
    }

    /// Whether queues, exchanges and links cannot tell the two apart.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.message == other.message && self.overruled_cc == other.overruled_cc
    }
}

/// Whether an event happens, once its parent has.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Chance {
    Always,
    /// Exactly one of the parent's events with this chance happens.
    OneOf,
    Perhaps,
}

pub(super) struct Event<'e, 'a> {
    pub(super) parent: Option<usize>,
    /// How many events lead to this one.
    pub(super) depth: usize,
    pub(super) chance: Chance,
    /// Whether this event and all that lead to it always happen.
    pub(super) is_certain: bool,
    /// Where the copy is afterwards. If it leaves what was read, where it was before.
    pub(super) place: Place<'e, 'a>,
    pub(super) traveller: Traveller,
    pub(super) kind: EventKind<'e, 'a>,
    /// `None` if the copy certainly goes on.
    pub(super) ending: Option<Ending>,
    pub(super) reason: Option<Reason<'a>>,
    /// Whether this is the intended queue, and it certainly drops or dead-letters the copy at once.
    pub(super) is_given_up_by_goal: bool,
}

pub(super) enum EventKind<'e, 'a> {
    Enters(Name),
    Moves(Mover<'e, 'a>),
}

impl<'e, 'a> Event<'e, 'a> {
    pub(super) fn queue(&self) -> Option<&Name> {
        match &self.kind {
            EventKind::Enters(queue) => Some(queue),
            EventKind::Moves(_) => None,
        }
    }

    pub(super) fn mover(&self) -> Option<&Mover<'e, 'a>> {
        match &self.kind {
            EventKind::Enters(_) => None,
            EventKind::Moves(mover) => Some(mover),
        }
    }

    pub(super) fn link(&self) -> Option<Link<'e, 'a>> {
        match self.mover()? {
            Mover::Link(link) => Some(*link),
            _ => None,
        }
    }

    /// Whether this is a move that puts the copy into an exchange of `place`.
    pub(super) fn is_published(&self) -> bool {
        let stops_before = matches!(
            self.reason,
            Some(
                Reason::LinkDown | Reason::LinkRefuses | Reason::Leaves(_) | Reason::UnknownOutlet
            )
        );
        self.mover().is_some() && !stops_before
    }

    pub(super) fn end(&mut self, ending: Ending, reason: Reason<'a>) {
        self.ending = Some(ending);
        self.reason = Some(reason);
    }
}

/// What publishes a copy again.
pub(super) enum Mover<'e, 'a> {
    DeadLetter {
        target: DeadLetterTarget<'a>,
        death: Death<'a>,
        is_at_least_once: bool,
    },
    Link(Link<'e, 'a>),
    /// A link that is declared in something that was not read.
    UnreadLink(Via),
}

impl Mover<'_, '_> {
    pub(super) fn via(&self) -> Via {
        match self {
            Self::DeadLetter { .. } => Via::DeadLetter,
            Self::Link(link) => link.via(),
            Self::UnreadLink(via) => *via,
        }
    }

    /// Whether it keeps a message that the broker refuses, and sends it again.
    pub(super) fn retries(&self) -> bool {
        match self {
            Self::DeadLetter {
                is_at_least_once, ..
            } => *is_at_least_once,
            Self::Link(link) => link.ack_mode() == AckMode::OnConfirm,
            Self::UnreadLink(_) => false,
        }
    }
}

/// Why a queue gives up a message that nothing consumes.
#[derive(Clone, Copy)]
pub(super) enum Death<'a> {
    /// It expires after so many milliseconds, by the TTL that `SetBy` names. `None` stands for the
    /// message's own expiration.
    Expires(u64, Option<SetBy<'a>>),
    /// The queue's length limit is 0.
    PushedOut(SetBy<'a>),
    /// The queue's size limit is 0.
    TooBig(SetBy<'a>),
    /// The queue is full, and dead-letters what it rejects.
    Rejected,
}

impl Death<'_> {
    /// As the broker writes it into the message's headers.
    pub(super) fn header_value(self) -> &'static str {
        match self {
            Self::Expires(..) => "expired",
            Self::PushedOut(_) | Self::TooBig(_) | Self::Rejected => "maxlen",
        }
    }

    pub(super) fn wait_ms(self) -> u64 {
        match self {
            Self::Expires(milliseconds, _) => milliseconds,
            Self::PushedOut(_) | Self::TooBig(_) | Self::Rejected => 0,
        }
    }
}

/// Why an event ends as it does, or why its route is not followed.
#[derive(Clone)]
pub(super) enum Reason<'a> {
    /// The queue rejects new messages now.
    QueueRejects,
    /// The queue gives the message up at once, and has no dead-letter exchange.
    KeepsNothing(Death<'a>),
    QueueDeleted {
        idle_ms: u64,
        set_by: SetBy<'a>,
        death: Death<'a>,
    },
    /// Policies of equal priority disagree about the queue's time to live or its dead letters.
    AmbiguousPolicy,
    /// A link that would take the message has not connected yet.
    LinkStarting,
    /// The copy is back in a queue, just as it was before.
    Loop,
    /// It goes on as an earlier copy in the same queue does.
    AsBefore,
    TooManyCopies,
    NoMatch,
    /// The declared bindings route it, and the routing tables do not.
    DeadBinding,
    DropsOnSomeNodes,
    NoSuchExchange,
    /// The exchange is internal, so the broker closes the link's channel.
    Refused,
    /// It is kept out of these queues, because it has been dead-lettered from them.
    Cycle(Vec<Name>),
    /// Only the exchange of a federation link is bound for it, and that filters it out.
    HopLimit,
    UnknownRoute,
    LinkDown,
    /// The federation link itself filters it out.
    LinkRefuses,
    Leaves(Away<'a>),
    /// The shovel's destination is an address whose meaning is not known.
    UnknownOutlet,
}

/// Where a copy goes when it leaves what was read.
#[derive(Clone)]
pub(super) enum Away<'a> {
    Address(&'a BrokerAddress),
    /// A vhost that is not in the snapshot.
    Vhost(&'a Name),
    Cluster(Name),
    /// A cluster with the name of the one that the copy is in. It need not be the same one.
    Namesake(Name),
    /// The broker of a link that consumes here, and the host that the link connects from.
    Consumer(Option<Name>),
    /// Somewhere that may not be named, or whose address could not be read.
    Unnamed,
}

impl Away<'_> {
    /// How to recognise the broker that the copy goes to. `None` for an unread vhost, or for a
    /// place that cannot be named.
    pub(super) fn unread_broker(&self) -> Option<UnreadBroker> {
        match self {
            Self::Address(address) => {
                let (host, port) = address.host_and_port.clone()?;
                Some(UnreadBroker::Address { host, port })
            }
            Self::Cluster(name) | Self::Namesake(name) => {
                Some(UnreadBroker::ClusterName { name: name.clone() })
            }
            Self::Consumer(_) => Some(UnreadBroker::Nothing),
            Self::Vhost(_) | Self::Unnamed => None,
        }
    }
}
