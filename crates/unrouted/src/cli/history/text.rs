//! Writes a history as text, with one line for each event and each change.

use std::io::{self, Write};

use serde_json::Value;
use unrouted_core::phrase::excerpt;

use crate::clock::ms_to_rfc3339;
use crate::render::{BOLD, paint};
use crate::timeline::{Entry, filter::kind_of};
use crate::watch::{EventKind, describe_change};

pub(super) fn write_entries(out: &mut dyn Write, entries: &[Entry]) -> io::Result<()> {
    for entry in entries {
        match kind_of(&entry.event) {
            Some(EventKind::TopologyChanged) => write_noticed(out, entry)?,
            _ => write_event(out, &entry.event)?,
        }
    }
    Ok(())
}

/// Writes the differences between two checks that have no line of their own yet.
fn write_noticed(out: &mut dyn Write, entry: &Entry) -> io::Result<()> {
    let event = &entry.event;
    let start = format!(
        "{} {}",
        printable(&event["time"]),
        paint(BOLD, "topology-changed")
    );
    for noticed in entry.untold_changes() {
        let clause = describe_change(&noticed);
        let vhost = noticed.vhost;
        writeln!(
            out,
            "{start} in vhost {vhost}, {clause} since the last check"
        )?;
    }
    if let Some(clause) = entry.unlisted_changes() {
        writeln!(out, "{start} in vhost {}, {clause}", event["vhost"])?;
    }
    Ok(())
}

fn write_event(out: &mut dyn Write, event: &Value) -> io::Result<()> {
    let time = match event["time_ms"].as_i64() {
        Some(time_ms) => ms_to_rfc3339(time_ms),
        None => printable(&event["time"]),
    };
    let kind = paint(BOLD, printable(&event["event"]));
    let message = printable(&event["message"]);
    write!(out, "{time} {kind} {message}")?;
    // The message of this rule does not name its exchange.
    if event["rule"] == "losing-messages" {
        write!(
            out,
            " (exchange {} in vhost {})",
            event["exchange"], event["vhost"]
        )?;
    }
    writeln!(out)?;
    if kind_of(event) == Some(EventKind::DroppedKey) && event["hints"][0].is_object() {
        writeln!(out, "  {}", printable(&event["hints"][0]["message"]))?;
    }
    Ok(())
}

pub(super) fn write_drops(out: &mut dyn Write, sum: &Value) -> io::Result<()> {
    let exchange = if sum["vhost"].is_null() {
        "unknown exchanges (if this continues, `unrouted sample` can name them)".into()
    } else {
        format!("exchange {} in vhost {}", sum["exchange"], sum["vhost"])
    };
    // The management API counts for the whole cluster, under an empty node name.
    let node = if sum["node"] == "" {
        "the cluster".into()
    } else {
        printable(&sum["node"])
    };
    let dropped = &sum["dropped"];
    let returned = &sum["returned"];
    writeln!(
        out,
        "Messages to {exchange}: {dropped} dropped and {returned} returned on {node}"
    )
}

pub(super) fn write_loss(out: &mut dyn Write, loss: &Value) -> io::Result<()> {
    let place = if loss["queue"].is_null() {
        "unknown queues".into()
    } else {
        format!("queue {} in vhost {}", loss["queue"], loss["vhost"])
    };
    let at_least = if loss["at_least"] == true {
        "at least "
    } else {
        ""
    };
    let reason = printable(&loss["reason"]);
    let place = excerpt(&place, usize::MAX);
    writeln!(
        out,
        "Messages lost from {place}: {at_least}{} ({reason})",
        loss["count"]
    )
}

/// A JSON string as one line that is safe for a terminal.
fn printable(value: &Value) -> String {
    excerpt(value.as_str().unwrap_or_default(), usize::MAX)
}
