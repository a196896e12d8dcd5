//! The journal's entries as text and as CSV.

use std::io::{self, Write};

use unrouted_broker::journal::Entry;
use unrouted_core::phrase::excerpt;

use super::{BAD, BOLD, DIM, paint};

pub(crate) const ACTIONS: [&str; 10] = [
    "publish",
    "bind",
    "unbind",
    "delete-exchange",
    "repair",
    "probe",
    "sample",
    "get",
    "freeze",
    "thaw",
];

pub(crate) fn write_text(out: &mut dyn Write, entry: &Entry) -> io::Result<()> {
    let line = |text: &str| excerpt(text, usize::MAX);
    let outcome = paint(
        if matches!(entry.outcome.as_str(), "applied" | "confirmed") {
            BOLD
        } else {
            BAD
        },
        line(&entry.outcome),
    );
    let vhost = entry
        .vhost
        .as_ref()
        .map(|vhost| format!(", vhost {vhost:?}"))
        .unwrap_or_default();
    writeln!(
        out,
        "{} {outcome} by {} on {}{vhost}\n  {}",
        line(&entry.time),
        line(&entry.actor),
        line(&entry.connection),
        line(&entry.summary)
    )?;
    entry
        .reason
        .iter()
        .try_for_each(|reason| writeln!(out, "  {} {}", paint(DIM, "reason:"), line(reason)))
}

pub(crate) fn write_csv(out: &mut dyn Write, entries: &[Entry]) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record([
        "time",
        "actor",
        "connection",
        "action",
        "vhost",
        "outcome",
        "reason",
        "summary",
    ])?;
    for Entry {
        time,
        actor,
        connection,
        action,
        vhost,
        outcome,
        reason,
        summary,
        ..
    } in entries
    {
        let (vhost, reason) = (
            vhost.clone().unwrap_or_default(),
            reason.clone().unwrap_or_default(),
        );
        // A spreadsheet would run a cell that starts like a formula.
        let as_text = |cell: &String| {
            if cell.trim_start().starts_with(['=', '+', '-', '@']) {
                format!("'{cell}")
            } else {
                cell.clone()
            }
        };
        writer.write_record(
            [
                time, actor, connection, action, &vhost, outcome, &reason, summary,
            ]
            .map(as_text),
        )?;
    }
    writer.flush()
}

/// For a freeze that a thaw has left standing.
pub(crate) fn freeze_in_doubt(freeze: &Entry) -> String {
    format!(
        "{:?} froze {:?} at {}. That may be another broker, so the freeze was not lifted. Thaw it with the options that \
         froze it. If you are sure that it is this broker, add `--entry {}` to `unrouted thaw`.",
        freeze.actor, freeze.connection, freeze.time, freeze.id
    )
}
