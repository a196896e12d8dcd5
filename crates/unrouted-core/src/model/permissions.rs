//! What each user may do in one vhost. No password or hash is ever held.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

/// A list is `None` if the broker or file that was read did not give it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Permissions {
    /// Sorted by user. A user who is not listed cannot connect to the vhost.
    pub(crate) users: Option<Vec<UserPermission>>,
    /// Sorted by user and exchange.
    pub(crate) topics: Option<Vec<TopicPermission>>,
}

impl Permissions {
    pub(crate) fn is_unread(&self) -> bool {
        *self == Self::default()
    }
}

/// Regular expressions for the names of the exchanges and queues that a user may use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserPermission {
    pub(crate) user: Name,
    pub(crate) configure: Name,
    pub(crate) write: Name,
    pub(crate) read: Name,
}

/// Regular expressions for the keys that a user may use on one topic exchange.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TopicPermission {
    pub(crate) user: Name,
    pub(crate) exchange: Name,
    pub(crate) write: Name,
    pub(crate) read: Name,
}
