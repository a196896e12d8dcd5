//! Stops a running batch.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unrouted_core::Name;
use unrouted_publisher::Publisher;

use crate::gate::{Action, Denial, Gate, GateError, Intent, freeze};

/// Stops the publishers of one batch. Clones share them.
#[derive(Clone)]
pub struct Brake(Arc<Mutex<State>>);

struct State {
    gate: Gate,
    vhost: Name,
    /// What a freeze refuses, in words.
    act: String,
    publishers: Vec<Publisher>,
    stopped: Option<String>,
    /// It holds for the rest of the batch, also after a thaw.
    refusal: Option<Denial>,
}

impl State {
    fn stop_sending(&mut self, why: &str) {
        self.stopped.get_or_insert_with(|| why.into());
        for publisher in &self.publishers {
            publisher.stop_sending(why);
        }
    }
}

impl Brake {
    pub(super) fn new(gate: Gate, vhost: Name, act: &str) -> Self {
        let act = format!("continue to {act}");
        Self(Arc::new(Mutex::new(State {
            gate,
            vhost,
            act,
            publishers: Vec::new(),
            stopped: None,
            refusal: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn attach(&self, publisher: Publisher) {
        let mut state = self.state();
        if let Some(why) = &state.stopped {
            publisher.stop_sending(why);
        }
        state.publishers.push(publisher);
    }

    /// Nothing more is sent. Messages in flight still get their answers.
    pub fn stop_sending(&self, why: &str) {
        self.state().stop_sending(why);
    }

    /// Messages in flight become `unknown` at once.
    pub fn stop_waiting(&self, why: &str) {
        for publisher in &self.state().publishers {
            publisher.stop_waiting(why);
        }
    }

    /// If the broker has been frozen, stops sending and records the refusal, once.
    pub fn check_freeze(&self) -> Result<(), GateError> {
        let mut state = self.state();
        if let Some(why) = &state.refusal {
            return Err(state.gate.refusal_error(why));
        }
        let Some(why) = state.gate.freezes(true)?.first().map(freeze::objection) else {
            return Ok(());
        };
        state.stop_sending(&why.why);
        state.refusal = Some(why.clone());
        let intent = Intent {
            action: Action::Publish,
            vhost: Some(&state.vhost),
            act: state.act.clone(),
        };
        Err(state.gate.refuse(&intent, why))
    }
}
