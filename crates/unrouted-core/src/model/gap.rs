//! One thing that could not be read or decided.
//!
//! "The source" is where the data came from: a live cluster, or files.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

/// Something that could not be read or decided. A report with a gap is not complete.
///
/// A gap without a node is about every node. The same holds for the vhost and the exchange.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    pub kind: GapKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vhost: Option<Name>,
    /// The exchange whose routing tables the gap is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) exchange: Option<Name>,
}

/// Why something could not be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GapKind {
    /// A node could not be read.
    UnreadNode,
    /// A vhost, or the list of its bindings, could not be read.
    UnreadVhost,
    /// A routing table that the check needs was not read.
    UnreadTables,
    /// A node has routing tables in a form that this release does not know.
    UnknownLayout,
    /// An exchange has a plugin's type, whose routing this release cannot check.
    PluginExchange,
    /// What was read is not enough to decide the question.
    Undecided,
    /// A shovel or a federation link is declared, but its definition or its state is not known.
    UnreadLinks,
}

impl Gap {
    pub fn new(kind: GapKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            node: None,
            vhost: None,
            exchange: None,
        }
    }

    pub fn on_node(self, node: &Name) -> Self {
        Self {
            node: Some(node.clone()),
            ..self
        }
    }

    pub fn in_vhost(self, vhost: &Name) -> Self {
        Self {
            vhost: Some(vhost.clone()),
            ..self
        }
    }

    pub(crate) fn at_exchange(self, exchange: &Name) -> Self {
        Self {
            exchange: Some(exchange.clone()),
            ..self
        }
    }

    /// The gap for a vhost whose routing tables were read, but whose bindings were not.
    pub(crate) fn unread_listing(vhost: &Name) -> Self {
        let message = format!(
            "the routing tables of vhost {vhost} could not be checked, because the source has no \
             listing of its bindings to compare them with. Use a source that also has the \
             bindings, such as the output of `rabbitmqctl list_bindings`"
        );
        Self::new(GapKind::UnreadVhost, message).in_vhost(vhost)
    }
}
