//! Whether a write is allowed.

use super::{Denial, Identity, RefusalKind};

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    #[default]
    Open,
    /// Every write needs a reason.
    Guarded,
    ReadOnly,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action {
    Publish,
    Bind,
    Unbind,
    DeleteExchange,
    Repair,
    Probe,
    Sample,
    /// Getting messages and putting them back.
    Get,
    /// Getting messages for good.
    Take,
    Freeze,
    Thaw,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Publish => "publish",
            Self::Bind => "bind",
            Self::Unbind => "unbind",
            Self::DeleteExchange => "delete-exchange",
            Self::Repair => "repair",
            Self::Probe => "probe",
            Self::Sample => "sample",
            Self::Get | Self::Take => "get",
            Self::Freeze => "freeze",
            Self::Thaw => "thaw",
        }
    }

    fn takes_away(self) -> bool {
        matches!(
            self,
            Self::Unbind | Self::DeleteExchange | Self::Repair | Self::Take | Self::Thaw
        )
    }
}

/// A connection of the config file, with what it allows.
#[derive(Clone, Debug)]
pub struct Guard {
    pub connection: String,
    pub environment: Option<String>,
    pub mode: Mode,
    /// The connection's own switch.
    pub frozen: bool,
    pub identity: Identity,
}

impl Guard {
    pub(super) fn restricts(&self) -> bool {
        self.frozen || self.mode != Mode::Open
    }

    fn objection(&self, has_reason: bool) -> Option<Denial> {
        let (connection, environment) = (
            &self.connection,
            self.environment.as_deref().unwrap_or_default(),
        );
        match self.mode {
            _ if self.frozen => Some(Denial::new(
                RefusalKind::ReadOnly,
                format!(
                    "this broker is taken to be connection {connection:?}, which is frozen (read_only = true)"
                ),
            )),
            Mode::ReadOnly => Some(Denial::new(
                RefusalKind::ReadOnly,
                format!(
                    "this broker is taken to be connection {connection:?}, which is in the read-only environment {environment:?}"
                ),
            )),
            Mode::Guarded if !has_reason => Some(Denial::new(
                RefusalKind::NeedsReason,
                format!(
                    "this broker is taken to be connection {connection:?}, which is in the guarded environment {environment:?}, where every write needs a reason"
                ),
            )),
            Mode::Guarded | Mode::Open => None,
        }
    }
}

/// Why the write is refused, if it is. Of several guards the strictest decides.
pub(super) fn objection(guards: &[&Guard], action: Action, reason: Option<&str>) -> Option<Denial> {
    let has_reason = reason.is_some_and(|reason| {
        reason
            .chars()
            .any(|own| own.is_alphanumeric() || own.is_ascii_graphic())
    });
    let outright = guards.iter().find_map(|guard| guard.objection(true));
    let everywhere = || {
        let what = if action == Action::Take {
            "removing messages"
        } else {
            action.name()
        };
        (action.takes_away() && !has_reason).then(|| {
            Denial::new(
                RefusalKind::NeedsReason,
                format!("{what} needs a reason, in any environment"),
            )
        })
    };
    outright
        .or_else(everywhere)
        .or_else(|| guards.iter().find_map(|guard| guard.objection(has_reason)))
}
