//! Follows a message on from its first queues, as far as it moves with no client acting.

use serde::Serialize;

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
    /// False if the message leaves this queue again.
    pub ends_here: bool,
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
    /// Whether every copy of the message is dropped further on.
    pub is_dropped: bool,
    /// Whether it is not known if the message reaches the intended queue, or any queue at all.
    pub is_undecided: bool,
}
