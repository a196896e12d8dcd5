use anyhow::Result;
use serde_json::{Value, json};
use unrouted_core::phrase::excerpt;

use crate::clock::Moment;
use crate::exit::Exit;
use crate::render::{BOLD, FormatOption, paint};
use crate::source::{HistoryOption, SourceOptions};
use crate::watch::past;

/// Show what `watch` has recorded: findings, restarts, topology changes and drops. Nothing is contacted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted history --connection production --since 2h")]
pub(super) struct ShowHistory {
    /// From this long ago, or from a time such as 2026-03-01T02:00:00Z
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
        if let Some(interpretation) = &self.since.interpretation {
            crate::render::remark("note", interpretation);
        }
        let source = self.source.resolve_unopened()?;
        let history = past::existing_history(&self.history.path(&source)?)?;
        let (mut events, mut drops) = (
            history.events(self.since.time, source.vhost.as_ref(), u32::MAX)?,
            history.drops(self.since.time)?,
        );
        events.reverse();
        drops.retain(|row| {
            source
                .vhost
                .as_ref()
                .is_none_or(|vhost| row["vhost"].as_str().is_none_or(|own| vhost == own))
        });
        self.format
            .print(&json!({"events": events, "drops": drops}), |out| {
                let text = |value: &Value| excerpt(value.as_str().unwrap_or_default(), usize::MAX);
                for event in &events {
                    writeln!(
                        out,
                        "{} {} {}",
                        text(&event["time"]),
                        paint(BOLD, text(&event["event"])),
                        text(&event["message"])
                    )?;
                }
                drops.iter().try_for_each(|row| {
                    let place = if row["vhost"].is_null() {
                        "unattributed".into()
                    } else {
                        format!("exchange {} in vhost {}", row["exchange"], row["vhost"])
                    };
                    writeln!(
                        out,
                        "{} dropped and {} returned on {}: {place}",
                        row["dropped"],
                        row["returned"],
                        if row["node"] == "" {
                            "the cluster".into()
                        } else {
                            text(&row["node"])
                        }
                    )
                })
            })?;
        Ok(Exit::Well)
    }
}
