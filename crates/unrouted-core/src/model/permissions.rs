//! What each user may do in one vhost. No password or hash is ever held.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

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

    /// Sorts the lists. Of two permissions for the same thing, the first stays.
    pub(crate) fn restore_order(&mut self) {
        if let Some(users) = &mut self.users {
            users.sort_by(|left, right| left.user.cmp(&right.user));
            users.dedup_by(|later, first| later.user == first.user);
        }
        if let Some(topics) = &mut self.topics {
            let key = |topic: &TopicPermission| (topic.user.clone(), topic.exchange.clone());
            topics.sort_by_key(key);
            topics.dedup_by_key(|topic| key(topic));
        }
    }
}

/// The users of a whole cluster, and what decides their rights.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Accounts {
    /// The users in the broker's own database, sorted by name. `None` if they were not read.
    pub(crate) users: Option<Vec<BrokerUser>>,
    /// The modules that authorise users, in the order in which they are tried, such as
    /// `rabbit_auth_backend_ldap`. `None` without node access.
    pub(crate) authorisation_backends: Option<Vec<Name>>,
}

impl Accounts {
    pub(crate) fn is_unread(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the broker's own database has this user. `None` if the users were not read.
    pub(crate) fn has_user(&self, name: &Name) -> Option<bool> {
        let users = self.users.as_ref()?;
        Some(users.iter().any(|user| user.name == *name))
    }

    /// The backends that can grant rights which no permission in the snapshot shows.
    pub(crate) fn other_backends(&self) -> Vec<&Name> {
        let backends = self.authorisation_backends.iter().flatten();
        backends
            .filter(|backend| *backend != "rabbit_auth_backend_internal")
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct BrokerUser {
    pub(crate) name: Name,
    /// Sorted.
    pub(crate) tags: Vec<Name>,
}

impl BrokerUser {
    /// `tags` is a list, or before 3.9 one string with commas.
    pub(crate) fn from_json(name: Name, tags: &Json) -> Self {
        let tags: Vec<&str> = match tags {
            Json::Array(tags) => tags.iter().filter_map(Json::as_str).collect(),
            Json::String(tags) => tags.split(',').map(str::trim).collect(),
            _ => Vec::new(),
        };
        let tags = tags.into_iter().filter(|tag| !tag.is_empty());
        let mut tags: Vec<Name> = tags.map(Name::from).collect();
        tags.sort();
        Self { name, tags }
    }
}

/// Regular expressions for the names of the exchanges and queues that a user may use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct UserPermission {
    pub(crate) user: Name,
    pub(crate) configure: Name,
    pub(crate) write: Name,
    pub(crate) read: Name,
}

/// Regular expressions for the keys that a user may use on one topic exchange.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TopicPermission {
    pub(crate) user: Name,
    pub(crate) exchange: Name,
    pub(crate) write: Name,
    pub(crate) read: Name,
}
