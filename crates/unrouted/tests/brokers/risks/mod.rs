//! Risks and next steps with real consumers and publishers.
//!
//! A *risk* is a way in which a routed message can still be lost. Each test also shows that the
//! broker really does what the risk says, and that a healthy twin has no such risk.

mod application;
mod clients;
mod settings;

use serde_json::Value;

use crate::harness::Flags;
use crate::support::{Ran, items, text, unrouted};

/// Explains a message that the default exchange routes to this queue.
fn explain(source: &Flags, queue: &str) -> Ran {
    let line = format!("explain --exchange= --routing-key {queue} --queue {queue}");
    unrouted(&line).args(source).json()
}

/// The message of the answer's risk of this cause.
fn risk(answer: &Value, cause: &str) -> Option<String> {
    let mut risks = items(&answer["risks"]).iter();
    let found = risks.find(|risk| risk["cause"] == cause)?;
    Some(text(&found["message"]).to_owned())
}
