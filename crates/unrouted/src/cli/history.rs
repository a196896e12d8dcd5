//! `unrouted history`: prints what a watcher has recorded.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::{Value, json};
use unrouted_core::phrase::excerpt;

use crate::clock::Moment;
use crate::exit::Exit;
use crate::render::{self, BOLD, FormatOption, paint};
use crate::source::{HistoryOption, SourceOptions};
use crate::watch::past;

/// Show what `watch` has recorded: findings, restarts, topology changes and dropped messages
///
/// It reads only the history file, and does not contact the broker.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted history --connection production --since 2h")]
pub(super) struct ShowHistory {
    /// Start at this time, such as 14:02 (local time), 2026-03-01T02:00:00Z, or 2h (two hours ago)
    #[arg(long, value_name = "WHEN", default_value = "24h", value_parser = Moment::parse)]
    since: Moment,
    #[command(flatten)]
    history: HistoryOption,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl ShowHistory {
    pub(super) fn run(self) -> Result<Exit> {
        let source = self.source.resolve_offline()?;
        let history = past::existing_history(&self.history.path(&source)?)?;
        if let Some(interpretation) = &self.since.interpretation {
            render::remark("note", interpretation);
        }
        let mut events = history.events(self.since.time, source.vhost.as_ref(), u32::MAX)?;
        // The history gives the newest first.
        events.reverse();
        let mut drops = history.drops(self.since.time)?;
        if let Some(wanted) = &source.vhost {
            // Drops without a vhost stay, because they may belong to the wanted one.
            drops.retain(|sum| sum["vhost"].as_str().is_none_or(|vhost| wanted == vhost));
        }

        let result = json!({"events": events, "drops": drops});
        self.format.print(&result, |out| {
            for event in &events {
                write_event(out, event)?;
            }
            for sum in &drops {
                write_drops(out, sum)?;
            }
            Ok(())
        })?;
        Ok(Exit::Success)
    }
}

fn write_event(out: &mut dyn Write, event: &Value) -> io::Result<()> {
    let time = printable(&event["time"]);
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
    writeln!(out)
}

fn write_drops(out: &mut dyn Write, sum: &Value) -> io::Result<()> {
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

/// A JSON string as one line that is safe for a terminal.
fn printable(value: &Value) -> String {
    excerpt(value.as_str().unwrap_or_default(), usize::MAX)
}
