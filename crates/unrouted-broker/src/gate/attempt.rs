//! Leaves a journal entry for a write that fails before its intent is recorded.

use std::sync::{Mutex, MutexGuard, PoisonError};

use unrouted_core::Name;

use super::{Action, Gate, GateError, Intent};
use crate::Error;

struct Attempt {
    action: Action,
    vhost: Option<Name>,
    act: String,
}

/// The write that has begun, until the journal has an entry for it.
#[derive(Default)]
pub(super) struct Unrecorded(Mutex<Option<Attempt>>);

/// A copy of a gate has not begun a write.
impl Clone for Unrecorded {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Unrecorded {
    fn attempt(&self) -> MutexGuard<'_, Option<Attempt>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin(&self, intent: &Intent<'_>) {
        let attempt = Attempt {
            action: intent.action,
            vhost: intent.vhost.cloned(),
            act: intent.act.clone(),
        };
        *self.attempt() = Some(attempt);
    }

    pub(super) fn clear(&self) {
        *self.attempt() = None;
    }
}

impl Gate {
    /// Every public write passes its result through here.
    pub(super) fn journal_failure<T>(&self, result: Result<T, GateError>) -> Result<T, GateError> {
        let attempt = self.unrecorded.attempt().take();
        match (attempt, result) {
            (Some(Attempt { action, vhost, act }), Err(GateError::Failed(error))) => Err(self
                .fail(
                    &Intent {
                        action,
                        vhost: vhost.as_ref(),
                        act,
                    },
                    error,
                )),
            (_, result) => result,
        }
    }

    /// Records that a write could not begin.
    pub(super) fn fail(&self, intent: &Intent<'_>, error: Error) -> GateError {
        let summary = format!(
            "{}: failed before it began, because {error}; nothing was changed",
            intent.act
        );
        match self.record(intent, "failed", &summary, serde_json::json!({})) {
            Ok(_) => error.into(),
            Err(unrecorded) => {
                Error::new(format!("{error} (and {unrecorded})"), error.advice()).into()
            }
        }
    }
}
