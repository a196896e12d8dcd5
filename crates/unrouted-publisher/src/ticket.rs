//! A *ticket* is a message that the publisher has accepted, and that has no outcome yet. The
//! application holds the other end, its *receipt*, and gets the outcome through that.
//!
//! A ticket gives an outcome even if it is dropped, so no caller waits for ever.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use crate::ledger::Resolution;
use crate::message::Message;
use crate::options::FailureHandler;
use crate::outcome::{Failure, Outcome};

/// Why the outcome is unknown when the publisher's task ends early, as when its runtime shuts down.
pub(crate) const TASK_ENDED: &str = "the publisher's task ended before the broker answered";

pub(crate) struct Ticket {
    pub(crate) message: Message,
    pub(crate) deadline: Instant,
    /// The outcome of the original message, if `message` is its copy for the fallback exchange.
    original: Option<Outcome>,
    /// `None` once the outcome has been given.
    receipt: Option<oneshot::Sender<Outcome>>,
    on_failure: Option<FailureHandler>,
    /// Counts this message against the limit of messages without an outcome, until it is dropped.
    _place_in_window: OwnedSemaphorePermit,
}

impl Ticket {
    /// Returns the ticket, and the receiver of its outcome.
    pub(crate) fn new(
        message: Message,
        deadline: Instant,
        on_failure: Option<FailureHandler>,
        place_in_window: OwnedSemaphorePermit,
    ) -> (Self, oneshot::Receiver<Outcome>) {
        let (receipt, outcome) = oneshot::channel();
        let ticket = Self {
            message,
            deadline,
            original: None,
            receipt: Some(receipt),
            on_failure,
            _place_in_window: place_in_window,
        };
        (ticket, outcome)
    }

    /// Gives the message its outcome.
    pub(crate) fn resolve(mut self, resolution: Resolution) {
        let outcome = self.take_outcome(resolution);
        self.report(outcome);
    }

    /// Like [`Self::resolve`], unless the message was returned or nacked. Then the result is a
    /// ticket for its copy to `fallback_exchange`, which the caller must send.
    pub(crate) fn resolve_or_fall_back(
        mut self,
        resolution: Resolution,
        fallback_exchange: &str,
    ) -> Option<Self> {
        let outcome = self.take_outcome(resolution);
        let is_copy = self.original.is_some();
        if !is_copy && let Outcome::Returned(failure) | Outcome::Nacked(failure) = &outcome {
            let copy = Message {
                exchange: fallback_exchange.into(),
                ..failure.message.clone()
            };
            self.message = copy
                .header("x-unrouted-exchange", failure.message.exchange.as_str())
                .header("x-unrouted-outcome", outcome.name());
            self.original = Some(outcome);
            return Some(self);
        }
        self.report(outcome);
        None
    }

    /// Turns a resolution into the public outcome. Any outcome but `Confirmed` takes the message
    /// out of the ticket.
    fn take_outcome(&mut self, resolution: Resolution) -> Outcome {
        let was_sent = !matches!(resolution, Resolution::NotSent(_) | Resolution::Stopped(_));
        let mut failure = |reply_code, reply_text| {
            Box::new(Failure {
                message: std::mem::take(&mut self.message),
                reply_code,
                reply_text,
                was_sent,
                fallback: None,
            })
        };
        match resolution {
            Resolution::Confirmed => Outcome::Confirmed,
            Resolution::Returned(reply) => Outcome::Returned(failure(Some(reply.code), reply.text)),
            Resolution::ChannelError(reply) => {
                Outcome::ChannelError(failure(Some(reply.code), reply.text))
            }
            Resolution::Nacked => {
                let reason = "a queue did not take it, usually because that queue is full or \
                              its node is down. Fix that before you send the message again. \
                              Any other queue that took the message will then get a duplicate";
                Outcome::Nacked(failure(None, reason.into()))
            }
            Resolution::Unknown(reason) | Resolution::Stopped(reason) => {
                Outcome::Unknown(failure(None, reason))
            }
            Resolution::NotSent(reason) => {
                Outcome::Unknown(failure(None, format!("it was not sent: {reason}")))
            }
        }
    }

    /// Passes the outcome to the failure handler and to the receipt.
    fn report(&mut self, mut outcome: Outcome) {
        // A copy's outcome is reported as part of the original's.
        if let Some(mut original) = self.original.take() {
            if let Outcome::Returned(failure) | Outcome::Nacked(failure) = &mut original {
                failure.fallback = Some(outcome);
            }
            outcome = original;
        }
        if let Some(on_failure) = &self.on_failure
            && outcome != Outcome::Confirmed
        {
            // The other messages must get their outcomes even if the handler panics.
            let _ = catch_unwind(AssertUnwindSafe(|| on_failure(&outcome)));
        }
        if let Some(receipt) = self.receipt.take() {
            // The application may have dropped its receipt.
            let _ = receipt.send(outcome);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.receipt.is_some() {
            let outcome = self.take_outcome(Resolution::Unknown(TASK_ENDED.into()));
            self.report(outcome);
        }
    }
}
