//! A journey as plain data, which the terminal, JSON and the console all show.
//!
//! A message that is routed to several queues becomes several *copies*, so its steps form a tree.
//! A *link* is a shovel or a federation link.

use serde::Serialize;

use super::clusters::is_same_host;
use crate::analysis::explain::trace::HopStep;
use crate::model::name::Name;

/// One queue that the message goes on to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Onward {
    pub via: Via,
    pub vhost: Name,
    pub queue: Name,
    /// The connection in the config file, if the queue is in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// False if the message leaves this queue again, is dropped in it, or is kept from consumers.
    pub ends_here: bool,
    /// False if the arrival depends on a consumer, on chance, or on the node.
    pub is_certain: bool,
}

/// What moves a message on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Via {
    DeadLetter,
    Shovel,
    Federation,
}

/// What becomes of the message after its first queues.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Journey {
    pub outcome: JourneyOutcome,
    /// The outcome as one clause without a full stop. Empty for [`JourneyOutcome::Stays`].
    #[serde(skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// Each step stands after its parent, and before its parent's next child. Empty if no copy
    /// leaves its first queue.
    pub steps: Vec<JourneyStep>,
    /// Sentences about what the journey assumes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub caveats: Vec<String>,
    /// A clause for each thing that could not be read in the other vhosts and clusters on the way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_examined: Vec<String>,
    /// The brokers that the message goes on to and that were not read, sorted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread_brokers: Vec<UnreadBroker>,
}

/// The result of a journey, for all copies together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum JourneyOutcome {
    /// The journey adds nothing to what the first queues say.
    #[default]
    Stays,
    /// The message gets to the intended queue. Without one, some copy comes to rest in a queue.
    Arrives,
    /// No queue was intended, and a link takes the message to a broker or vhost that was not read.
    Leaves,
    /// The message moves on, but not to the intended queue.
    Misses,
    /// Every copy is dropped.
    Dropped,
    /// The message does not arrive until a fault is fixed, such as a link that is down.
    Blocked,
    /// It is not known whether the message gets to the intended queue, or stays in any queue.
    Undecided,
}

/// One thing that happens to one copy of the message.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct JourneyStep {
    /// The index of the step that this one follows. `None` for a step right after the publish.
    pub parent: Option<usize>,
    /// The connection in the config file, if the step ends in another cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// The vhost in which the step ends. If the message leaves what was read, where it starts.
    pub vhost: Name,
    #[serde(flatten)]
    pub event: JourneyEvent,
    /// False if the step depends on a consumer, on chance, or on the node.
    pub is_certain: bool,
    /// How long the copy has waited for its expiry in all queues before this step.
    pub delay_ms: u64,
    /// How the copy ends with this step. `None` if it certainly goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    /// The step in words.
    pub summary: String,
}

/// What happens in one step.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum JourneyEvent {
    /// The copy enters a queue.
    #[non_exhaustive]
    Enters { queue: Name },
    /// The broker or a link publishes the copy again.
    #[non_exhaustive]
    Moves {
        via: Via,
        /// The argument, policy, shovel or upstream that moves it, in words.
        by: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        exchange: Option<Name>,
        routing_key: Name,
        /// The exchanges that it passes. Empty if it was not routed, or not in what was read.
        hops: Vec<HopStep>,
    },
}

/// How one copy of a message ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ending {
    /// It stays in the queue until a consumer takes it.
    Rests,
    /// It waits in the queue for a link that does not run.
    WaitsForLink,
    /// No queue takes it, and at-least-once dead-lettering or a link keeps sending it.
    Held,
    /// It leaves for a broker or a vhost that was not read.
    Leaves,
    /// It is dropped, because an exchange routes it to no queue.
    Unroutable,
    /// It is dropped, because the exchange that it is sent to does not exist.
    MissingExchange,
    /// It is dropped, because it has come round a dead-letter cycle.
    Cycle,
    /// It is deleted together with its queue.
    QueueDeleted,
    /// It is dropped, because a queue or an exchange refuses it, or a queue keeps nothing.
    NotKept,
    /// A federation link does not carry it, because of its hop limit.
    NotFederated,
    /// It is lost, because a link that has no queue of its own does not run.
    LinkDown,
    /// It goes round a loop for ever.
    Loops,
    /// What was read cannot show how it ends.
    Unknown,
}

impl Ending {
    /// Whether the copy no longer exists.
    pub fn is_drop(self) -> bool {
        match self {
            Self::Unroutable
            | Self::MissingExchange
            | Self::Cycle
            | Self::QueueDeleted
            | Self::NotKept
            | Self::NotFederated
            | Self::LinkDown => true,
            Self::Rests
            | Self::WaitsForLink
            | Self::Held
            | Self::Leaves
            | Self::Loops
            | Self::Unknown => false,
        }
    }
}

/// A broker that a journey goes on to. To follow it there, give its snapshot to
/// [`Explainer::with_cluster`](crate::explain::Explainer::with_cluster).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "known_by", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum UnreadBroker {
    /// A link's AMQP address, with the host in lower case. It is for comparing, never to contact.
    Address { host: String, port: u16 },
    /// The downstream of a federation link, which tells its upstream only its cluster's name.
    ClusterName { name: Name },
    /// A link that is declared on some other broker consumes from a queue here.
    Nothing,
}

impl UnreadBroker {
    /// Whether this is the address of a link to `host`. No name is looked up.
    pub fn is_on_host(&self, host: &str) -> bool {
        matches!(self, Self::Address { host: own, .. } if is_same_host(own, host))
    }
}
