//! `unrouted history`: prints what a watcher has recorded.

mod text;

use anyhow::Result;
use serde_json::{Value, json};
use unrouted_core::losses::Reason;

use crate::clock::Moment;
use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::{HistoryOption, SourceOptions};
use crate::timeline::{self, filter::Filter};
use crate::watch::past::Past;

const LEFT_OUT_BY_FILTER: &str = "only entries that have the name in a field are shown. Those \
    about nodes, policies and links are left out, as is an earlier release's event that has the \
    name only in its message. To see them, leave out --queue and --exchange.";

/// Show what `watch` has recorded: who changed what, findings, restarts and lost messages
///
/// It reads only the history file, and does not contact the broker.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted history --connection production --since 2h
  unrouted history --connection production --queue billing")]
pub(super) struct ShowHistory {
    /// Start at this time, such as 14:02 (local time), 2026-03-01T02:00:00Z, or 2h (two hours ago)
    #[arg(long, value_name = "WHEN", default_value = "24h", value_parser = Moment::parse)]
    since: Moment,
    #[command(flatten)]
    filter: Filter,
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
        let mut past = Past::open(&self.history.path(&source)?)?;
        if let Some(interpretation) = &self.since.interpretation {
            render::remark("note", interpretation);
        }
        if self.filter.is_given() {
            render::remark("note", LEFT_OUT_BY_FILTER);
        }
        let vhost = source.vhost.as_ref();
        let mut entries = timeline::read(&mut past, self.since.time, vhost)?;
        let history = past.history();
        entries.retain_mut(|entry| self.filter.narrow(&mut entry.event));
        let mut drops = history.drops(self.since.time)?;
        if let Some(wanted) = &source.vhost {
            // Drops without a vhost stay, because they may belong to the wanted one.
            drops.retain(|sum| sum["vhost"].as_str().is_none_or(|vhost| wanted == vhost));
        }
        drops.retain(|sum| self.filter.chooses_drops(sum));
        let mut losses = Vec::new();
        for loss in history.losses(self.since.time, vhost)?.rows {
            let row = json!(loss);
            // The unroutable messages are the drops.
            if loss.reason != Reason::Unroutable && self.filter.chooses(&row) {
                losses.push(row);
            }
        }

        let events: Vec<&Value> = entries.iter().map(|entry| &entry.event).collect();
        let mut result = json!({"events": events, "drops": drops});
        if !losses.is_empty() {
            result["losses"] = json!(losses);
        }
        self.format.print(&result, |out| {
            text::write_entries(out, &entries)?;
            for sum in &drops {
                text::write_drops(out, sum)?;
            }
            for loss in &losses {
                text::write_loss(out, loss)?;
            }
            Ok(())
        })?;
        Ok(Exit::Success)
    }
}
