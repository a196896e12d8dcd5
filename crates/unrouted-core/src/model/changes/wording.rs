//! Changes, and the reasons for them, in words.

use std::fmt;

use super::{Action, Change, Interruption, Object, Reason};
use crate::model::name::Name;

impl Object {
    /// Such as `binding` or `operator policy`.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Binding { .. } => "binding",
            Self::Queue { .. } => "queue",
            Self::Exchange { .. } => "exchange",
            Self::Policy { .. } => "policy",
            Self::OperatorPolicy { .. } => "operator policy",
            Self::Link(link) => link.component.noun(),
            Self::Vhost => "vhost",
        }
    }
}

impl Change {
    /// Such as `, because its node went down`. Empty if there is no reason to give.
    pub fn because(&self) -> String {
        if self.reasons == [Reason::Deleted, Reason::Unbound] {
            return ", either directly or by removing its last binding (auto-delete)".into();
        }
        let clauses = self.reasons.iter().filter_map(|reason| reason.clause());
        let clauses: Vec<&str> = clauses.collect();
        if clauses.is_empty() {
            return String::new();
        }
        format!(", because {}", clauses.join(", or because "))
    }

    /// The object's own name. For a binding, that of its source exchange.
    pub fn name(&self) -> &Name {
        match &self.object {
            Object::Binding { source: name, .. }
            | Object::Queue { name, .. }
            | Object::Exchange { name, .. }
            | Object::Policy { name, .. }
            | Object::OperatorPolicy { name, .. } => name,
            Object::Link(link) => &link.name,
            Object::Vhost => &self.vhost,
        }
    }
}

/// `queue "jobs" was deleted by user "deployer"`.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Object::Binding { source, binding } => {
                write!(f, "binding {binding} of exchange {source}")?;
            }
            object => write!(f, "{} {}", object.noun(), self.name())?,
        }
        f.write_str(match (self.action, &self.object) {
            (Action::Deleted, Object::Binding { .. }) => " was removed",
            (Action::Deleted, _) => " was deleted",
            (_, Object::Policy { .. } | Object::OperatorPolicy { .. } | Object::Link(_)) => {
                " was set"
            }
            _ => " was declared",
        })?;
        if let Some(user) = &self.user {
            write!(f, " by user {user}")?;
        }
        f.write_str(&self.because())
    }
}

impl Reason {
    /// Words to follow "because". `None` where the user's name says it all.
    fn clause(self) -> Option<&'static str> {
        Some(match self {
            Self::Deleted => return None,
            Self::Expired => "it was unused for too long (x-expires)",
            Self::AutoDelete => "its last consumer left (auto-delete)",
            Self::OwnerLeft => "its connection closed (exclusive)",
            Self::NodeDown => "its node went down",
            Self::VhostDeleted => "its vhost was deleted",
            Self::QueueDeleted => "its queue was deleted",
            Self::ExchangeDeleted => "its exchange was deleted",
            Self::Unbound => "it lost its last binding (auto-delete)",
        })
    }
}

/// A clause about "the node", in the past tense.
impl fmt::Display for Interruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotYetFollowed => "the watcher had not begun to follow the node",
            Self::Joined => "the node had just joined the cluster",
            Self::Stopped => "RabbitMQ was not running on the node",
            Self::Unreachable => "the node was down or cut off",
            Self::Partition => "the cluster was partitioned",
            Self::ConnectionLost => "the watcher lost its connection to the broker",
            Self::Overflow => "events came faster than they could be taken",
            Self::Silent => "the node did not pass its events on in time",
            Self::Unreadable => "the node's events could not be read",
        })
    }
}
