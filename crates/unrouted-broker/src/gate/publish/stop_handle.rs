//! Stops a running batch from outside, for an interruption or a freeze.
//!
//! A *batch* is many messages that are published under one journal entry. A *freeze* is a stop on
//! all writes to a broker, which another process can record while the batch runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unrouted_publisher::Publisher;

use crate::gate::admission::BrokerMatch;
use crate::gate::{Gate, GateError, Intent};

/// Stops the publishers of one batch. Its clones stop the same batch.
#[derive(Clone)]
pub struct StopHandle(Arc<Mutex<StopState>>);

struct StopState {
    gate: Gate,
    /// What the journal records as refused when a freeze stops the batch.
    intent_to_continue: Intent,
    publishers: Vec<Publisher>,
    /// The first reason for which sending was stopped.
    stopped_because: Option<String>,
    /// The refusal by a freeze. It lasts for the rest of the batch, even after a thaw.
    refusal: Option<String>,
}

impl StopState {
    fn stop_sending(&mut self, why: &str) {
        if self.stopped_because.is_none() {
            self.stopped_because = Some(why.into());
        }
        for publisher in &self.publishers {
            publisher.stop_sending(why);
        }
    }
}

impl StopHandle {
    pub(super) fn new(gate: Gate, batch: &Intent) -> Self {
        let intent_to_continue = Intent {
            description: format!("continue to {}", batch.description),
            ..batch.clone()
        };
        Self(Arc::new(Mutex::new(StopState {
            gate,
            intent_to_continue,
            publishers: Vec::new(),
            stopped_because: None,
            refusal: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, StopState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a publisher of the batch. If the batch has been stopped, the publisher stops at once.
    pub(super) fn attach(&self, publisher: Publisher) {
        let mut state = self.state();
        if let Some(why) = &state.stopped_because {
            publisher.stop_sending(why);
        }
        state.publishers.push(publisher);
    }

    /// Sends nothing more. The messages in flight still get their answers.
    pub fn stop_sending(&self, why: &str) {
        self.state().stop_sending(why);
    }

    /// Gives up on the messages in flight. Their outcome becomes `unknown` at once.
    pub fn stop_waiting(&self, why: &str) {
        for publisher in &self.state().publishers {
            publisher.stop_waiting(why);
        }
    }

    /// If the broker has been frozen, stops sending and returns the refusal. The journal records
    /// the refusal only once. The refusal has no advice, since the caller knows best how to resume
    /// the batch.
    pub fn check_freeze(&self) -> Result<(), GateError> {
        let mut state = self.state();
        if let Some(why) = &state.refusal {
            return Err(GateError::Refused(why.clone()));
        }
        let Some(refusal) = state.gate.refusal_by_freeze(BrokerMatch::Possible)? else {
            return Ok(());
        };
        state.stop_sending(&refusal.why);
        state.refusal = Some(refusal.why.clone());
        let why = state
            .gate
            .record_refusal(&state.intent_to_continue, &refusal.why);
        Err(GateError::Refused(why))
    }
}
