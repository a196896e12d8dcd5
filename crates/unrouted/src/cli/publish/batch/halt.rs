//! Halts a batch from outside, when a signal comes or the broker is frozen.
//!
//! A *freeze* is an entry in the journal that forbids every write to a broker.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::watch;
use unrouted_broker::gate::{GateError, StopHandle};

use crate::{render, signals};

/// How often the journal is read for a freeze, even while the batch is waiting.
const FREEZE_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Why a batch was halted.
#[derive(Clone)]
pub(super) enum Halt {
    Interrupted,
    Frozen(String),
    /// The journal cannot be read, so a freeze would not be noticed.
    JournalFailed(String),
}

impl Halt {
    pub(super) fn why(&self) -> &str {
        match self {
            Self::Interrupted => "the batch was interrupted",
            Self::Frozen(why) | Self::JournalFailed(why) => why,
        }
    }
}

/// Stops the publishers, and tells the batch's other tasks about it.
pub(super) struct HaltSwitch {
    publishers: StopHandle,
    first_cause: watch::Sender<Option<Halt>>,
}

impl HaltSwitch {
    pub(super) fn new(publishers: StopHandle) -> Self {
        Self {
            publishers,
            first_cause: watch::Sender::new(None),
        }
    }

    /// The first reason for which the batch was halted, if it was.
    pub(super) fn cause(&self) -> Option<Halt> {
        self.first_cause.borrow().clone()
    }

    /// Waits until the batch is halted.
    pub(super) async fn halted(&self) {
        let _ = self.first_cause.subscribe().wait_for(Option::is_some).await;
    }

    /// The first signal stops the sending, and the second stops the wait for answers.
    pub(super) async fn halt_on_signals(&self) -> Infallible {
        signals::interruption().await;
        self.halt(Halt::Interrupted);
        render::remark(
            "stopping",
            "waiting for the broker's answers to the messages that were sent. Interrupt again to \
             stop at once.",
        );
        signals::interruption().await;
        self.publishers
            .stop_waiting("the batch was interrupted before the answer came");
        std::future::pending().await
    }

    pub(super) async fn halt_on_freeze(&self) -> Infallible {
        loop {
            tokio::time::sleep(FREEZE_CHECK_INTERVAL).await;
            if let Some(cause) = self.check_freeze() {
                self.halt(cause);
                return std::future::pending().await;
            }
        }
    }

    /// Why the batch must halt according to the journal, if it must.
    pub(super) fn check_freeze(&self) -> Option<Halt> {
        match self.publishers.check_freeze() {
            Ok(()) => None,
            Err(GateError::Refused(why)) => Some(Halt::Frozen(why)),
            Err(error) => Some(Halt::JournalFailed(error.to_string())),
        }
    }

    fn halt(&self, cause: Halt) {
        self.publishers.stop_sending(cause.why());
        if self.cause().is_none() {
            self.first_cause.send_replace(Some(cause));
        }
    }
}
