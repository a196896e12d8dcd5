//! What the config file allows, and which writes need a reason.
//!
//! A *guard* holds these rules for one connection of the config file. A *reason* is the text with
//! which the author of a write explains it.

use super::identity::Identity;
use super::refusal::{RefusalKind, WriteRefusal};
use crate::journal::action::Action;

/// Which writes an environment of the config file allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    /// Only writes that remove something need a reason.
    #[default]
    Open,
    /// Every write needs a reason.
    Guarded,
    /// Every write is refused.
    ReadOnly,
}

impl Mode {
    /// A higher number allows less.
    pub(super) fn strictness(self) -> u8 {
        match self {
            Self::Open => 0,
            Self::Guarded => 1,
            Self::ReadOnly => 2,
        }
    }
}

/// A connection of the config file, with what it allows.
#[derive(Clone, Debug)]
pub struct Guard {
    pub connection: String,
    pub environment: Option<String>,
    /// The environment's mode.
    pub mode: Mode,
    /// The connection has `read_only = true`, which refuses every write in any mode.
    pub frozen: bool,
    pub identity: Identity,
}

impl Guard {
    pub(super) fn restricts(&self) -> bool {
        self.frozen || self.mode != Mode::Open
    }

    fn is_read_only(&self) -> bool {
        self.frozen || self.mode == Mode::ReadOnly
    }

    fn read_only_refusal(&self) -> WriteRefusal {
        let connection = &self.connection;
        let environment = self.environment.as_deref().unwrap_or_default();
        let why = if self.frozen {
            format!(
                "this broker counts as connection {connection:?}, which is frozen in the config \
                 file (read_only = true). Writes are refused until that setting is removed"
            )
        } else {
            format!(
                "this broker counts as connection {connection:?}, which is in the read-only \
                 environment {environment:?}. Writes are refused until the config file gives that \
                 environment another mode"
            )
        };
        WriteRefusal::new(RefusalKind::ReadOnly, why)
    }

    fn guarded_refusal(&self) -> WriteRefusal {
        let connection = &self.connection;
        let environment = self.environment.as_deref().unwrap_or_default();
        let why = format!(
            "this broker counts as connection {connection:?}, and every write in its guarded \
             environment {environment:?} needs a reason"
        );
        WriteRefusal::new(RefusalKind::NeedsReason, why)
    }
}

/// Why the write is refused, if it is. A read-only guard refuses every write. Otherwise a write
/// with a reason passes. One without is refused if it removes something, or if any guard's mode is
/// `Guarded`.
pub(super) fn refusal(
    guards: &[&Guard],
    action: Action,
    reason: Option<&str>,
) -> Option<WriteRefusal> {
    if let Some(guard) = guards.iter().find(|guard| guard.is_read_only()) {
        return Some(guard.read_only_refusal());
    }
    if reason.is_some_and(has_visible_text) {
        return None;
    }
    if always_needs_reason(action) {
        let what = match action {
            Action::Take => "removing messages",
            _ => action.name(),
        };
        let why = format!("{what} always needs a reason");
        return Some(WriteRefusal::new(RefusalKind::NeedsReason, why));
    }
    let guard = guards.iter().find(|guard| guard.mode == Mode::Guarded)?;
    Some(guard.guarded_refusal())
}

/// Spaces and invisible characters are no reason.
fn has_visible_text(reason: &str) -> bool {
    reason
        .chars()
        .any(|character| character.is_alphanumeric() || character.is_ascii_graphic())
}

/// These actions remove something: a binding, an exchange, messages, a freeze, or the returns that
/// publishers get.
fn always_needs_reason(action: Action) -> bool {
    matches!(
        action,
        Action::Unbind
            | Action::DeleteExchange
            | Action::Repair
            | Action::Take
            | Action::Thaw
            | Action::Replay
            | Action::Catch
    )
}
