//! A message on its way to an outcome. However the publisher ends, dropping a ticket still gives one.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use crate::ledger::Verdict;
use crate::options::Handler;
use crate::{Failure, Message, Outcome};

pub(crate) struct Ticket {
    pub(crate) message: Message,
    pub(crate) deadline: Instant,
    /// For the copy that goes to the fallback exchange: what became of the original.
    original: Option<Outcome>,
    receipt: Option<oneshot::Sender<Outcome>>,
    handler: Option<Handler>,
    _place_in_window: OwnedSemaphorePermit,
}

impl Ticket {
    pub(crate) fn new(
        message: Message,
        deadline: Instant,
        handler: Option<Handler>,
        place: OwnedSemaphorePermit,
    ) -> (Self, oneshot::Receiver<Outcome>) {
        let (receipt, outcome) = oneshot::channel();
        (
            Self {
                message,
                deadline,
                original: None,
                receipt: Some(receipt),
                handler,
                _place_in_window: place,
            },
            outcome,
        )
    }

    /// Gives the outcome, or else comes back with the copy for the fallback exchange, to be sent.
    pub(crate) fn settle(
        mut self,
        verdict: Verdict,
        fallback_exchange: Option<&str>,
    ) -> Option<Self> {
        let outcome = self.outcome(verdict);
        if let (Outcome::Returned(failure) | Outcome::Nacked(failure), Some(exchange), None) =
            (&outcome, fallback_exchange, &self.original)
        {
            let copy = Message {
                exchange: exchange.into(),
                ..failure.message.clone()
            };
            self.message = copy
                .header("x-unrouted-exchange", failure.message.exchange.as_str())
                .header("x-unrouted-outcome", outcome.name());
            self.original = Some(outcome);
            return Some(self);
        }
        self.deliver(outcome);
        None
    }

    fn outcome(&mut self, verdict: Verdict) -> Outcome {
        let was_sent = !matches!(verdict, Verdict::NotSent(_) | Verdict::Stopped(_));
        let mut failure = |reply_code, reply_text| {
            Box::new(Failure {
                message: std::mem::take(&mut self.message),
                reply_code,
                reply_text,
                was_sent,
                fallback: None,
            })
        };
        match verdict {
            Verdict::Confirmed => Outcome::Confirmed,
            Verdict::Returned((code, text)) => Outcome::Returned(failure(Some(code), text)),
            Verdict::ChannelError((code, text)) => Outcome::ChannelError(failure(Some(code), text)),
            Verdict::Nacked => Outcome::Nacked(failure(
                None,
                "a queue is full or its node is down; any other queue keeps its copy".into(),
            )),
            Verdict::Unknown(why) | Verdict::Stopped(why) => Outcome::Unknown(failure(None, why)),
            Verdict::NotSent(why) => {
                Outcome::Unknown(failure(None, format!("it was not sent: {why}")))
            }
        }
    }

    fn deliver(&mut self, mut outcome: Outcome) {
        if let Some(mut original) = self.original.take() {
            if let Outcome::Returned(failure) | Outcome::Nacked(failure) = &mut original {
                failure.fallback = Some(outcome);
            }
            outcome = original;
        }
        if let Some(handler) = self
            .handler
            .as_ref()
            .filter(|_| outcome != Outcome::Confirmed)
        {
            // A handler that panics must not cost the other messages their outcomes.
            let _ = catch_unwind(AssertUnwindSafe(|| handler(&outcome)));
        }
        self.receipt.take().map(|receipt| receipt.send(outcome));
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.receipt.is_some() {
            let outcome = self.outcome(Verdict::Unknown("the publisher's task has ended".into()));
            self.deliver(outcome);
        }
    }
}
