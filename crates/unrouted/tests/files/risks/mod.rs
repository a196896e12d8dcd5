//! A routed message gets the risks on its path, and the next things to look at.
//!
//! Topologies are in the short form of `crate::topology`. Each test asks about queue "q".

mod clients;
mod settings;

use serde_json::Value;

use crate::support::{items, text};

/// Explains a message that the default exchange routes to queue "q".
const TO_QUEUE: &str = "explain --exchange= --routing-key q";

fn causes(answer: &Value) -> Vec<&str> {
    let risks = items(&answer["risks"]).iter();
    risks.map(|risk| text(&risk["cause"])).collect()
}

/// Asserts that the answer has a risk of this cause, with these phrases.
#[track_caller]
fn assert_risk(answer: &Value, cause: &str, phrases: &[&str]) {
    let mut risks = items(&answer["risks"]).iter();
    let Some(risk) = risks.find(|risk| risk["cause"] == cause) else {
        panic!("no {cause} in {}", answer["risks"]);
    };
    assert_phrases(&risk["message"], phrases);
}

#[track_caller]
fn assert_phrases(message: &Value, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text(message).contains(phrase), "no {phrase:?} in {message}");
    }
}
