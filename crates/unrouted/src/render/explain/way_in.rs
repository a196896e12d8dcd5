//! Writes how the client's address is translated, and what the user's permissions allow.

use std::io::{self, Write};

use unrouted_core::Outcome;
use unrouted_core::explain::{Explanation, MqttSubscription, PermissionCheck};
use unrouted_core::phrase::named;

use super::write_heading;
use crate::render::verdict::Verdict;
use crate::render::{BAD, DOUBTFUL, GOOD, paint};

/// The verdict, if it is decided before the message is routed.
pub(super) fn verdict(explanation: &Explanation) -> Option<Verdict> {
    let way_in = explanation.way_in.as_ref()?;
    // `client_sees` says how the refusal looks to this client, and `write` prints it. So this
    // verdict leaves out the usual words about a closed channel.
    if explanation.outcome == Outcome::Refused && way_in.client_sees.is_some() {
        let text = "the broker does not accept the message";
        return Some(Verdict::bad("Refused", text));
    }
    if !way_in.is_undecided {
        return None;
    }
    let mut text = "it is not known whether the broker accepts the message".to_owned();
    if !explanation.queues.is_empty() {
        let queues = named("queue", &explanation.queues);
        text += &format!(". If it does, it routes it to {queues}");
    }
    Some(Verdict::doubtful("Unknown", text))
}

pub(super) fn write(out: &mut dyn Write, explanation: &Explanation) -> io::Result<()> {
    let Some(way_in) = &explanation.way_in else {
        return Ok(());
    };
    if way_in.address.is_some() || !way_in.permissions.is_empty() {
        write_heading(out, "The way in")?;
    }
    if let Some(address) = &way_in.address {
        writeln!(out, "  {}", address.summary)?;
    }
    for check in &way_in.permissions {
        write_permission(out, check)?;
    }
    for sentence in way_in.client_sees.iter().chain(&way_in.notes) {
        writeln!(out, "  {sentence}")?;
    }
    if !way_in.subscriptions.is_empty() {
        write_heading(out, "MQTT subscriptions")?;
    }
    for subscription in &way_in.subscriptions {
        write_subscription(out, subscription)?;
    }
    Ok(())
}

fn write_permission(out: &mut dyn Write, check: &PermissionCheck) -> io::Result<()> {
    let result = match check.allowed {
        Some(true) => paint(GOOD, "allowed:"),
        Some(false) => paint(BAD, "refused:"),
        None => paint(DOUBTFUL, "not known:"),
    };
    writeln!(out, "  {result} {}", check.summary)
}

fn write_subscription(out: &mut dyn Write, subscription: &MqttSubscription) -> io::Result<()> {
    let result = if subscription.matches {
        "matches".to_owned()
    } else {
        paint(BAD, "does not match")
    };
    writeln!(
        out,
        "  filter {} (binding key {}) of client {} {result}",
        subscription.filter, subscription.binding_key, subscription.client_id
    )
}
