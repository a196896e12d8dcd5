//! Writes the journal's entries as text and as CSV.

use std::io::{self, Write};

use unrouted_broker::gate::Action;
use unrouted_broker::journal::{Entry, WriteOutcome};
use unrouted_core::phrase::excerpt;

use super::{BAD, BOLD, DIM, paint};

/// The actions that the journal can be filtered by.
pub(crate) const ACTIONS: [&str; 13] = [
    Action::Publish.name(),
    Action::Bind.name(),
    Action::Unbind.name(),
    Action::DeleteExchange.name(),
    Action::Repair.name(),
    Action::Probe.name(),
    Action::Sample.name(),
    Action::Listen.name(),
    Action::Get.name(),
    Action::Replay.name(),
    Action::Catch.name(),
    Action::Freeze.name(),
    Action::Thaw.name(),
];

const CSV_HEADER: [&str; 8] = [
    "time",
    "actor",
    "connection",
    "action",
    "vhost",
    "outcome",
    "reason",
    "summary",
];

pub(crate) fn write_text(out: &mut dyn Write, entry: &Entry) -> io::Result<()> {
    let style = match WriteOutcome::from_id(&entry.outcome) {
        Some(WriteOutcome::Applied | WriteOutcome::Confirmed) => BOLD,
        _ => BAD,
    };
    let time = printable(&entry.time);
    let outcome = paint(style, printable(&entry.outcome));
    let actor = printable(&entry.actor);
    let connection = printable(&entry.connection);
    write!(out, "{time} {outcome} by {actor} on {connection}")?;
    if let Some(vhost) = &entry.vhost {
        write!(out, ", vhost {vhost:?}")?;
    }
    writeln!(out, "\n  {}", printable(&entry.summary))?;
    if let Some(reason) = &entry.reason {
        writeln!(out, "  {} {}", paint(DIM, "reason:"), printable(reason))?;
    }
    Ok(())
}

/// Removes control characters, because other people have written the text of an entry.
fn printable(text: &str) -> String {
    excerpt(text, usize::MAX)
}

pub(crate) fn write_csv(out: &mut dyn Write, entries: &[Entry]) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(CSV_HEADER)?;
    for entry in entries {
        let cells: [&str; 8] = [
            &entry.time,
            &entry.actor,
            &entry.connection,
            &entry.action,
            entry.vhost.as_deref().unwrap_or_default(),
            &entry.outcome,
            entry.reason.as_deref().unwrap_or_default(),
            &entry.summary,
        ];
        writer.write_record(cells.map(escape_formula))?;
    }
    writer.flush()
}

/// A spreadsheet would run a cell that starts like a formula. A leading `'` makes it text.
fn escape_formula(cell: &str) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{cell}")
    } else {
        cell.to_owned()
    }
}

/// Explains why a thaw has left a freeze in place, and how to lift it.
pub(crate) fn freeze_in_doubt(freeze: &Entry) -> String {
    let Entry {
        id,
        time,
        actor,
        connection,
        ..
    } = freeze;
    format!(
        "{actor:?} froze {connection:?} at {time}. That connection may be another broker, so the \
         freeze was not lifted. To lift it, run `unrouted thaw` with the options that were used \
         to freeze. If you are sure that it is this broker, add `--entry {id}` instead."
    )
}
