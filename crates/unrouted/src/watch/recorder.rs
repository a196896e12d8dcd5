//! Writes to the history, if there is one. A failure is shown, and does not stop the watching.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use unrouted_broker::history::History;
use unrouted_core::traffic::Count;

use super::findings::{Findings, Open};
use super::outlet::{Outlet, Output};
use super::past::Remarks;
use super::{Event, Examined};
use crate::{clock, render};

pub(super) const COUNTS: &str = "counts";
pub(super) const FINDINGS: &str = "findings";
/// Seconds between two applications of the retention.
const TIDY: i64 = 600;

pub(super) struct Recorder {
    history: Option<(History, Duration)>,
    /// The span that is going on: its id, and what it holds.
    span: Option<(i64, Arc<Examined>, Vec<Open>)>,
    tidied_at: i64,
    /// stderr often shares a pipe with stdout, and stalls with it.
    errors: Outlet,
    pub(super) failure: Option<String>,
}

impl Recorder {
    pub(super) fn new(history: Option<(History, Duration)>) -> Self {
        let errors = Outlet::start(|output| {
            if let Output::Line(cause) = output {
                render::remark("error", cause);
            }
        });
        Self {
            history,
            span: None,
            tidied_at: 0,
            errors,
            failure: None,
        }
    }

    pub(super) fn recall<T: serde::de::DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        Ok(self
            .history
            .as_ref()
            .map(|(history, _)| history.recall(name))
            .transpose()?
            .unwrap_or_default())
    }

    fn note(&mut self, result: Result<(), unrouted_broker::Error>) {
        let failure = result.err().map(|error| error.to_string());
        if let (Some(cause), None) = (&failure, &self.failure) {
            self.errors.send(cause.clone());
        }
        self.failure = failure;
    }

    pub(super) fn record(
        &mut self,
        events: &[Event],
        losses: &[Count],
        name: &str,
        memory: &impl Serialize,
    ) {
        let Some((history, _)) = &self.history else {
            return;
        };
        let events: Vec<_> = events.iter().map(|event| json!(event)).collect();
        self.note(history.record_or_keep(clock::now(), &events, losses, (name, json!(memory))));
    }

    /// A failed check ends the span, so that the history claims nothing about that time.
    pub(super) fn record_state(
        &mut self,
        examined: Option<&Arc<Examined>>,
        findings: &Findings,
        interval: Duration,
    ) {
        let (span, dead) = (self.span.take(), findings.dead());
        let (Some((history, retention)), Some(examined)) = (&self.history, examined) else {
            return;
        };
        let mut recorded = match span.filter(|(_, before, was_dead)| {
            *was_dead == dead && before.snapshot.routes_like(&examined.snapshot)
        }) {
            Some((id, ..)) => history.extend_state(id, examined.time).map(|()| id),
            None => history.add_state(
                examined.time,
                &examined.snapshot,
                &json!(Remarks {
                    interval: interval.as_secs(),
                    dead: dead.clone()
                }),
            ),
        };
        if examined.time - self.tidied_at >= TIDY {
            self.tidied_at = examined.time;
            recorded = history
                .forget_before(examined.time.saturating_sub_unsigned(retention.as_secs()))
                .and(recorded);
        }
        self.span = recorded
            .as_ref()
            .ok()
            .map(|id| (*id, Arc::clone(examined), dead));
        self.note(recorded.map(drop));
    }
}
