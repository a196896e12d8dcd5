//! The times in which every change was seen, and those in which some may have been missed.

use serde::{Deserialize, Serialize};

use super::Change;
use crate::model::name::Name;

/// What following a broker has brought since the last `News`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct News {
    /// Oldest first. A change from a [`Missed`] time can be older than those of earlier news.
    pub changes: Vec<Change>,
    /// The spans that began or grew. Every change in them has now been given out.
    pub followed: Vec<Followed>,
    /// The spans that began or ended.
    pub missed: Vec<Missed>,
}

impl News {
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.followed.is_empty() && self.missed.is_empty()
    }
}

/// A time in which every member of the cluster was followed, and no event was lost. Outside such
/// spans, changes may be missing. A span that grows comes again with the same `from_ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Followed {
    pub from_ms: i64,
    pub until_ms: i64,
}

impl Followed {
    pub fn new(from_ms: i64, until_ms: i64) -> Self {
        Self { from_ms, until_ms }
    }
}

/// A time in which the events of one node may have been missed. It comes when it begins, and again
/// with the same `node` and `from_ms` when it ends. A short one may come only once, as ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Missed {
    pub node: Name,
    /// For [`Interruption::NotYetFollowed`], when the watcher started.
    pub from_ms: i64,
    /// `None` while it lasts.
    pub until_ms: Option<i64>,
    pub why: Interruption,
    /// At least so many events were dropped.
    #[serde(default)]
    pub dropped: u64,
}

impl Missed {
    /// A span that has not ended.
    pub fn new(node: Name, from_ms: i64, why: Interruption) -> Self {
        Self {
            node,
            from_ms,
            until_ms: None,
            why,
            dropped: 0,
        }
    }
}

/// Why a node's events may have been missed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Interruption {
    /// The watcher had only just started.
    NotYetFollowed,
    /// The node had only just joined the cluster.
    Joined,
    /// RabbitMQ was stopped or starting on the node.
    Stopped,
    /// The node was down, or cut off from the node that the watcher contacts.
    Unreachable,
    Partition,
    /// The watcher lost its own connection. The node that it contacts may have gone down.
    ConnectionLost,
    /// Events came faster than they could be taken.
    Overflow,
    /// The node did not pass its events on in time.
    Silent,
    /// The node's events could not be subscribed to, or not understood.
    Unreadable,
}

impl Interruption {
    /// Whether the node may have gone down when the span began, and come back when it ended.
    pub fn may_be_outage(self) -> bool {
        matches!(
            self,
            Self::Joined
                | Self::Stopped
                | Self::Unreachable
                | Self::Partition
                | Self::ConnectionLost
        )
    }
}
