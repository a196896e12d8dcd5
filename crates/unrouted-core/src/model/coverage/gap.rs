//! One thing that could not be read or decided.

use serde::{Deserialize, Serialize};

use crate::model::name::Name;

/// Something that could not be read or decided. A report with a gap is not complete.
///
/// A gap that names no node, vhost or exchange concerns them all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    pub kind: GapKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vhost: Option<Name>,
    /// The exchange whose routing tables it concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) exchange: Option<Name>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GapKind {
    UnreadNode,
    UnreadVhost,
    UnreadTables,
    UnknownLayout,
    PluginExchange,
    Undecided,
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

    /// Routing tables cannot be judged without the list of bindings that they should hold.
    pub(crate) fn unread_listing(vhost: &Name) -> Self {
        let message = format!(
            "vhost {vhost} has routing tables but no listing of its bindings to compare them with"
        );
        Self::new(GapKind::UnreadVhost, message).in_vhost(vhost)
    }
}
