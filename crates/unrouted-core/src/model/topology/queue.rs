//! Queues, and why one may be unable to take messages.
//!
//! "The source" is where the data came from: a live cluster, or files.

use serde::{Deserialize, Serialize};

use super::policy::Applied;
use crate::model::name::Name;
use crate::model::value::Table;

/// A queue. A field is `None` if the source did not give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Queue {
    #[serde(rename = "type")]
    pub type_name: Option<Name>,
    pub durable: Option<bool>,
    pub auto_delete: Option<bool>,
    pub exclusive: Option<bool>,
    pub arguments: Option<Table>,
    pub policy: Applied,
    /// The node that the queue is on. For a replicated queue, the leader's node.
    pub node: Option<Name>,
    pub outage: Option<Outage>,
    /// How many messages are waiting for a consumer.
    pub ready: Option<u64>,
    /// How many messages consumers have received and not yet acknowledged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unacknowledged: Option<u64>,
    pub consumers: Option<u64>,
}

impl Queue {
    /// A copy without the counts of messages and consumers, which change all the time.
    pub(super) fn without_counts(&self) -> Self {
        Self {
            ready: None,
            unacknowledged: None,
            consumers: None,
            ..self.clone()
        }
    }
}

/// Why a queue cannot take messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Outage {
    /// These nodes are down. They are a classic queue's node, or at least half of the members of
    /// a replicated queue.
    NodesDown(Vec<Name>),
    /// The queue has stopped or crashed on a node that is running.
    Stopped,
}
