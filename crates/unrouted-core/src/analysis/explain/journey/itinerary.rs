//! A journey as it is worked out, with what other analyses ask about it.
//!
//! A *stay* is one copy of the message in one queue. The *home* cluster is the one that the message
//! is published to.

use super::steps::{Ending, JourneyOutcome, JourneyStep, Via};
use crate::analysis::explain::prepared_vhost::PreparedVhost;
use crate::model::links::AckMode;
use crate::model::name::Name;
use crate::model::value::Table;
use crate::routing::route::Message;

/// Everywhere that one message gets to.
#[derive(Default)]
pub(crate) struct Itinerary<'e, 'a> {
    pub(crate) outcome: JourneyOutcome,
    /// Every step, also if the message only enters its first queues.
    pub(crate) steps: Vec<JourneyStep>,
    /// In the order of `steps`. A queue that gets two copies has two stays.
    pub(crate) stays: Vec<Stay<'e, 'a>>,
}

/// One copy of the message in one queue.
pub(crate) struct Stay<'e, 'a> {
    /// `None` in the home cluster.
    pub(crate) connection: Option<&'e str>,
    pub(crate) prepared: &'e PreparedVhost<'a>,
    pub(crate) queue: Name,
    /// The message as it arrives.
    pub(crate) message: CarriedMessage,
    /// What brought it here. `None` for a first queue.
    pub(crate) via: Option<Via>,
    /// False if the arrival depends on a consumer, on chance, or on the node.
    pub(crate) is_certain: bool,
    /// How long the copy has waited for its expiry in earlier queues.
    pub(crate) delay_ms: u64,
    pub(crate) was_dead_lettered: bool,
    /// Whether this is the queue that the question names.
    pub(crate) is_intended: bool,
    /// Whether a link has declared the queue for its own use.
    pub(crate) is_link_queue: bool,
    /// How the copy ends in this queue. `None` if it certainly goes on.
    pub(crate) ending: Option<Ending>,
    /// What the journey says takes the copy out of this queue, certainly or perhaps.
    pub(crate) leaves_by: Vec<Via>,
    /// The index of the stay before this one.
    pub(crate) parent: Option<usize>,
    /// The link that brought the copy here.
    pub(crate) arrived_by: Option<LinkOnPath>,
    /// The links that take messages from this queue.
    pub(crate) taken_by: Vec<LinkOnPath>,
}

/// A shovel or a federation link that carries the message.
#[derive(Clone, Debug)]
pub(crate) struct LinkOnPath {
    /// Such as `shovel "x"`. It names nothing that the explainer may not see.
    pub(crate) label: String,
    pub(crate) ack_mode: AckMode,
}

/// A message on its journey, which changes its exchange, key and headers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CarriedMessage {
    pub(crate) exchange: Name,
    pub(crate) key: Name,
    pub(crate) headers: Table,
    /// The message's own time to live, in milliseconds.
    pub(crate) expiration: Option<u64>,
}

impl CarriedMessage {
    pub(super) fn new(message: &Message<'_>, expiration: Option<u64>) -> Self {
        Self {
            exchange: message.exchange.into(),
            key: message.routing_key.into(),
            headers: message.headers.clone(),
            expiration,
        }
    }

    pub(crate) fn as_message(&self) -> Message<'_> {
        Message {
            exchange: &self.exchange,
            routing_key: &self.key,
            headers: &self.headers,
        }
    }
}

impl Itinerary<'_, '_> {
    /// The steps after which the journey is not known, or leaves what was read.
    pub(crate) fn open_ends(&self) -> impl Iterator<Item = &JourneyStep> {
        let steps = self.steps.iter();
        steps.filter(|step| matches!(step.ending, Some(Ending::Unknown | Ending::Leaves)))
    }
}
