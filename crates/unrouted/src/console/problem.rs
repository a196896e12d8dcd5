//! Why a request failed: an HTTP status, and a notice for the user.
//!
//! A *recording* is a console that shows files or the demo, and has no broker.

use std::fmt::Display;

use axum::http::StatusCode;
use unrouted_broker::gate::GateError;

use super::advice;
use super::notice::{Notice, Tone};
use crate::error_text;

#[derive(Clone)]
pub(super) struct Problem {
    pub(super) status: StatusCode,
    pub(super) notice: Notice,
}

impl Problem {
    pub(super) fn new(status: StatusCode, title: &str, text: impl Display) -> Self {
        Self {
            status,
            notice: Notice::new(Tone::Bad, title, text.to_string()),
        }
    }

    pub(super) fn not_found(text: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "Not found", text)
    }

    pub(super) fn bad_request(text: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "That cannot be done", text)
    }

    pub(super) fn forbidden(text: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Not allowed", text)
    }

    /// For a write while the console shows files or the demo.
    pub(super) fn only_a_recording() -> Self {
        Self::forbidden(
            "This console shows a recording, so there is no broker to change. To make changes, \
             start the console with the address of a broker.",
        )
    }

    /// For a form whose preview no longer says what it would do.
    pub(super) fn changed_since_shown() -> Self {
        let text = "What this form would do has changed since you opened it, so nothing was \
                    changed. Read the page again, and send the form if you still want that.";
        Self::new(StatusCode::CONFLICT, "The broker has changed", text)
    }

    pub(super) fn no_random_numbers(error: getrandom::Error) -> Self {
        std::io::Error::other(format!(
            "the console's machine gave no random numbers: {error}"
        ))
        .into()
    }

    /// For data that a later check may bring. The page reloads itself until then.
    pub(super) fn not_read_yet(why: &str) -> Self {
        let status = StatusCode::SERVICE_UNAVAILABLE;
        Self::new(status, "Nothing to show yet", why).and("This page tries again by itself.")
    }

    pub(super) fn may_pass_by_itself(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }

    /// Adds a sentence.
    pub(super) fn and(mut self, more: &str) -> Self {
        self.notice = self.notice.and(more);
        self
    }
}

impl From<GateError> for Problem {
    fn from(error: GateError) -> Self {
        match error {
            GateError::Failed(error) => error.into(),
            refusal => {
                Self::new(StatusCode::FORBIDDEN, "Refused", refusal).and("Nothing was changed.")
            }
        }
    }
}

impl From<unrouted_broker::Error> for Problem {
    fn from(error: unrouted_broker::Error) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, "The request failed", &error)
            .and(error.advice())
            .and(advice::for_error(error.kind()).unwrap_or_default())
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        let status = StatusCode::INTERNAL_SERVER_ERROR;
        Self::new(status, "The request failed", error)
            .and("If this happens again, show this message to the person who runs this console.")
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        std::io::Error::other(error_text::describe(&error)).into()
    }
}
