//! Adds to the history the events that come from beside the watcher's loop, such as a sample's.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use unrouted_broker::history::History;

use super::background_writer::{BackgroundWriter, Queued};
use super::events::Event;
use crate::error_advice::with_library_advice;
use crate::{clock, render};

/// How long a command waits at its end for the history to take the last events.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Dropping it waits for the events that are not written yet.
pub(crate) struct SideEvents(BackgroundWriter);

impl SideEvents {
    /// `history` must exist. It is neither created nor brought to a new format.
    pub(crate) fn start(history: PathBuf) -> Self {
        Self(BackgroundWriter::start(move |queued| {
            if let Queued::Line(line) = queued
                && let Ok(event) = serde_json::from_str(&line)
                && let Err(error) = History::append_events(&history, clock::now(), &[event])
            {
                let why = with_library_advice(&error);
                render::remark("note", format_args!("an event is not recorded: {why}"));
            }
        }))
    }

    /// This never blocks.
    pub(crate) fn record(&self, event: &Event) {
        self.0.send(json!(event).to_string());
    }
}

impl Drop for SideEvents {
    fn drop(&mut self) {
        self.0.flush(FLUSH_TIMEOUT);
    }
}
