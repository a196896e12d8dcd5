//! Whether a shovel or a federation link is running.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LinkStatus {
    Running,
    /// It is connecting, and has reported no error. It is not known to be up or down.
    Starting,
    /// It has failed or stopped. The error is in words, and holds no secret.
    Down {
        error: String,
    },
    /// It is declared, but no node that was read has a process for it.
    Absent,
    /// It is declared, but its plugin is not enabled on any node that was read.
    PluginOff,
}

impl LinkStatus {
    /// Whether the link is known to move no messages.
    pub(crate) fn is_down(&self) -> bool {
        matches!(self, Self::Down { .. } | Self::Absent | Self::PluginOff)
    }
}
