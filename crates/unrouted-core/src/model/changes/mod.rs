//! What the broker's events say has changed, and for which times those events are complete.
//!
//! Times are milliseconds since 1970, by the watcher's clock. The field names of these types are
//! part of the history's format.

mod spans;
mod wording;

use serde::{Deserialize, Serialize};

pub use spans::{Followed, Interruption, Missed, News};

use crate::model::links::{LinkComponent, Shovel, Upstream, UpstreamSet};
use crate::model::name::Name;
use crate::model::topology::{Binding, Exchange, Policy, Queue};

/// One object was declared or deleted. `Display` gives a sentence without the time and the vhost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    pub time_ms: i64,
    /// The node that told of it. The event exchange does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    /// `None` if the broker acted by itself, or named nobody.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Name>,
    pub vhost: Name,
    pub action: Action,
    pub object: Object,
    /// Why a queue, an exchange or a binding went. Several reasons mean that it was one of them,
    /// and none that the reason cannot be told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<Reason>,
    /// The event's arguments or definition could not be read, so `object` lacks them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_detail: bool,
}

impl Change {
    /// A change with no node, user or reason.
    pub fn new(time_ms: i64, vhost: Name, action: Action, object: Object) -> Self {
        Self {
            time_ms,
            node: None,
            user: None,
            vhost,
            action,
            object,
            reasons: Vec::new(),
            lacks_detail: false,
        }
    }

    /// The name of the queue, if this is the deletion of one.
    pub fn deleted_queue(&self) -> Option<&Name> {
        match &self.object {
            Object::Queue { name, .. } if self.action == Action::Deleted => Some(name),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Action {
    /// The object now exists as given. A policy or a link may have been replaced, and a binding or
    /// a queue may have existed already.
    Declared,
    Deleted,
}

/// What was declared or deleted. A deletion has no `definition`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Object {
    Binding {
        source: Name,
        binding: Binding,
    },
    Queue {
        name: Name,
        definition: Option<Box<Queue>>,
    },
    Exchange {
        name: Name,
        definition: Option<Exchange>,
    },
    Policy {
        name: Name,
        definition: Option<Policy>,
    },
    OperatorPolicy {
        name: Name,
        definition: Option<Policy>,
    },
    Link(ChangedLink),
    /// The vhost of the change itself.
    Vhost,
}

/// A shovel, a federation upstream or an upstream set. It holds no credentials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedLink {
    pub(crate) component: LinkComponent,
    pub(crate) name: Name,
    pub(crate) definition: Option<LinkDefinition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LinkDefinition {
    Shovel(Box<Shovel>),
    Upstream(Upstream),
    UpstreamSet(UpstreamSet),
}

/// Why a queue, an exchange or a binding went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Reason {
    /// The change's user deleted the queue or the exchange.
    Deleted,
    /// The queue was unused for longer than `x-expires` or a policy's `expires` allows.
    Expired,
    /// The queue was auto-delete, and its last consumer left.
    AutoDelete,
    /// The queue was exclusive, and its connection closed.
    OwnerLeft,
    /// The queue was not durable, and its node went down.
    NodeDown,
    VhostDeleted,
    /// For a binding: its queue was deleted. The user is the one who deleted the queue.
    QueueDeleted,
    /// For a binding: its source exchange was deleted.
    ExchangeDeleted,
    /// The exchange was auto-delete, and lost its last binding.
    Unbound,
}
