//! A message's path as plain data, which the terminal, JSON and the console all show.
//!
//! Each *step* is one part of the [`Trace`]. The *source* is the broker or file that the snapshot
//! was read from. A node routes by its own routing tables, which can differ from the declared
//! bindings.

use serde::Serialize;

use crate::model::coverage::Omission;
use crate::model::name::Name;
use crate::model::topology::{Binding, DestinationKind};
use crate::routing::route::{ForeignQueue, Outcome};

/// The path of one message, exchange by exchange, and the queues at its end.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trace {
    pub vhost: Name,
    pub exchange: Name,
    pub routing_key: Name,
    /// The exchanges in the order in which the declared bindings lead to them.
    pub hops: Vec<HopStep>,
    /// Each queue that the message reaches by the declared bindings, or on any node.
    pub queues: Vec<QueueStep>,
    /// The paths on nodes that do not follow the declared bindings.
    pub departures: Vec<NodeStep>,
    /// The nodes whose routing tables were read.
    pub nodes: Vec<Name>,
    /// Sentences about what the source cannot show.
    pub caveats: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Name>,
    /// What can affect the message, but is never examined or was not asked for.
    pub not_examined: Vec<Omission>,
}

/// One exchange that the message passes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HopStep {
    pub exchange: Name,
    #[serde(rename = "type")]
    pub type_name: Option<Name>,
    /// How many bindings the exchange has.
    pub bindings: usize,
    pub matched: Vec<MatchStep>,
    /// Only one of the matched bindings gets the message.
    pub picks_one: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alternate: Option<AlternateStep>,
    /// Nothing matched, and the source cannot show whether there is an alternate exchange.
    #[serde(skip)]
    pub may_have_alternate: bool,
    /// Why it is not known what the exchange does with the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
}

/// One binding that matches the message.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MatchStep {
    pub routing_key: Name,
    pub destination: Name,
    pub destination_type: DestinationKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<serde_json::Value>,
    pub destination_exists: bool,
    /// The nodes whose routing tables lack this binding.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dead_on: Vec<Name>,
    #[serde(skip)]
    pub binding: Binding,
    /// The binding in words.
    pub summary: String,
}

/// The alternate exchange that an exchange passes the message to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct AlternateStep {
    pub exchange: Name,
    /// The argument or policy that sets the alternate exchange, in words.
    pub set_by: String,
    pub exists: bool,
}

/// One queue that the message reaches, and what that queue does with it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QueueStep {
    pub name: Name,
    /// How many messages wait in the queue, if the source says.
    pub ready: Option<u64>,
    pub consumers: Option<u64>,
    /// Whether the queue would reject the message now. `None` if the source cannot tell.
    pub would_reject: Option<bool>,
    /// One clause for each reason why the queue can reject or lose the message.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remarks: Vec<String>,
    pub dead_letters: DeadLetterStep,
}

/// What becomes of the message if it later expires in the queue, is rejected, or is pushed out.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeadLetterStep {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchange: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing_key: Option<Name>,
    /// The queues that the dead letter would reach.
    pub queues: Vec<Name>,
    /// Whether the message would then be in a queue. `None` if the source cannot tell.
    pub kept: Option<bool>,
    /// What becomes of the message, in words.
    pub summary: String,
}

/// The real path on nodes that do not route the message as the declared bindings say.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeStep {
    pub nodes: Vec<Name>,
    pub outcome: Outcome,
    pub queues: Vec<Name>,
    /// Queues in other vhosts. Only the empty key reaches them, on the v4 topic tables of 4.3.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub other_vhosts: Vec<ForeignQueue>,
    pub hops: Vec<HopStep>,
}
