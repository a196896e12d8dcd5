//! The applications that were consuming from or publishing to one vhost when it was read.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

/// A list is `None` if the broker or file that was read did not give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Clients {
    /// Sorted by queue.
    pub(crate) consumers: Option<Vec<Consumer>>,
}

impl Clients {
    pub(crate) fn is_unread(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Consumer {
    pub(crate) queue: Name,
    pub(crate) tag: Name,
    /// Whether this is the consumer of a shovel or a federation link, and not of an application.
    pub(crate) is_link: bool,
}
