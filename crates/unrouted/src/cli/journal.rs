use std::path::PathBuf;

use anyhow::Result;
use unrouted_broker::journal::{Journal, Selection};

use crate::config::Config;
use crate::exit::Exit;
use crate::render::journal::{ACTIONS, write_csv, write_text};
use crate::render::{self, Format};
use crate::{clock, files};

/// Show every write and every refusal, oldest first
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted journal --since 7d --outcome refused --format csv > refusals.csv"
)]
pub(super) struct ShowJournal {
    /// From this long ago, such as 2h, or from a time in UTC, such as 2026-03-01T02:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = clock::moment)]
    since: Option<i64>,
    /// Only this actor's
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only those on this connection, by its name or address
    #[arg(long, value_name = "NAME")]
    connection: Option<String>,
    /// Only those in this vhost
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
    /// Only this kind of write
    #[arg(long, value_parser = ACTIONS)]
    action: Option<String>,
    /// Only this outcome, such as refused, applied, failed or returned
    #[arg(long)]
    outcome: Option<String>,
    /// Only those whose summary or reason holds this text
    #[arg(long, value_name = "TEXT")]
    containing: Option<String>,
    /// Only the newest so many
    #[arg(long, value_name = "COUNT")]
    last: Option<u32>,
    /// How to write them
    #[arg(long, env = "UNROUTED_FORMAT", default_value = "text")]
    format: Export,
    /// The journal [default: the config file's, or ~/.local/share/unrouted/journal.sqlite]
    #[arg(long, env = "UNROUTED_JOURNAL", value_name = "FILE")]
    journal: Option<PathBuf>,
    /// The config file [default: ~/.config/unrouted/config.toml]
    #[arg(long, env = "UNROUTED_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Export {
    Text,
    Json,
    Csv,
}

impl ShowJournal {
    pub(super) fn run(self) -> Result<Exit> {
        let path = Config::load(self.config.as_deref())?.journal(self.journal)?;
        let mut selection = Selection::default();
        (
            selection.since,
            selection.actor,
            selection.connection,
            selection.vhost,
        ) = (
            self.since.map(clock::system_time),
            self.actor,
            self.connection,
            self.vhost,
        );
        (
            selection.action,
            selection.outcome,
            selection.containing,
            selection.last,
        ) = (self.action, self.outcome, self.containing, self.last);
        let entries = if path.try_exists()? {
            Journal::open(&path)?.entries(&selection)?
        } else {
            render::remark(
                "note",
                format_args!("there is no journal at {} yet", files::shown(&path)),
            );
            Vec::new()
        };
        match self.format {
            Export::Text => {
                render::print(|out| entries.iter().try_for_each(|entry| write_text(out, entry)))?
            }
            Export::Json => render::print_as(Format::Json, |out| {
                writeln!(out, "{:#}", serde_json::json!({"entries": entries}))
            })?,
            Export::Csv => render::print_as(Format::Json, |out| write_csv(out, &entries))?,
        }
        Ok(Exit::Well)
    }
}
