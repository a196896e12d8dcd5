//! `journal`: lists the writes and refusals in the journal.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use unrouted_broker::journal::{Entry, Journal, Selection};

use crate::clock::{self, Moment};
use crate::config::Config;
use crate::exit::Exit;
use crate::files;
use crate::render::journal::{ACTIONS, write_csv, write_text};
use crate::render::{self, OutputFormat};

/// Show every write and every refusal, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted journal --since 7d --outcome refused --format csv > refusals.csv")]
pub(super) struct ShowJournal {
    #[command(flatten)]
    filter: JournalFilter,
    /// The output format
    #[arg(long, env = "UNROUTED_FORMAT", default_value = "text")]
    format: JournalFormat,
    /// The journal file [default: `journal` in the config file, or
    /// ~/.local/share/unrouted/journal.sqlite]
    #[arg(long, env = "UNROUTED_JOURNAL", value_name = "FILE")]
    journal: Option<PathBuf>,
    /// The config file [default: ~/.config/unrouted/config.toml]
    #[arg(long, env = "UNROUTED_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
struct JournalFilter {
    /// Show only entries since this time, such as 2h (two hours ago), 14:02 (local time) or
    /// 2026-03-01T02:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = Moment::parse)]
    since: Option<Moment>,
    /// Show only the entries of this person or program
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Show only the entries for this connection, given by its name or address
    #[arg(long, value_name = "NAME")]
    connection: Option<String>,
    /// Show only the entries for this vhost
    #[arg(long, value_name = "NAME")]
    vhost: Option<String>,
    /// Show only this kind of write
    #[arg(long, value_parser = ACTIONS)]
    action: Option<String>,
    /// Show only this outcome, such as refused, applied, failed or returned
    #[arg(long)]
    outcome: Option<String>,
    /// Show only the entries whose summary or reason contains this text
    #[arg(long, value_name = "TEXT")]
    containing: Option<String>,
    /// Show only this many of the newest entries
    #[arg(long, value_name = "COUNT")]
    last: Option<u32>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum JournalFormat {
    Text,
    Json,
    Csv,
}

impl ShowJournal {
    pub(super) fn run(self) -> Result<Exit> {
        let path = Config::load(self.config.as_deref())?.journal(self.journal)?;
        if let Some(since) = &self.filter.since
            && let Some(interpretation) = &since.interpretation
        {
            render::remark("note", interpretation);
        }
        // Opening a journal would create it, and this command only reads.
        let entries = if path.try_exists()? {
            Journal::open(&path)?.entries(&self.filter.into_selection())?
        } else {
            let path = files::display_name(&path);
            render::remark(
                "note",
                format_args!(
                    "there is no journal at {path} yet. The first write creates it. If you \
                     expected entries, name the right file with --journal"
                ),
            );
            Vec::new()
        };
        print_entries(&entries, self.format)?;
        Ok(Exit::Success)
    }
}

impl JournalFilter {
    fn into_selection(self) -> Selection {
        let mut selection = Selection::default();
        selection.since = self.since.map(|since| clock::system_time(since.time));
        selection.actor = self.actor;
        selection.connection = self.connection;
        selection.vhost = self.vhost;
        selection.action = self.action;
        selection.outcome = self.outcome;
        selection.containing = self.containing;
        selection.last = self.last;
        selection
    }
}

fn print_entries(entries: &[Entry], format: JournalFormat) -> io::Result<()> {
    match format {
        JournalFormat::Text => render::print(|out| {
            for entry in entries {
                write_text(out, entry)?;
            }
            Ok(())
        }),
        JournalFormat::Json => render::print_as(OutputFormat::Json, |out| {
            writeln!(out, "{:#}", json!({"entries": entries}))
        }),
        JournalFormat::Csv => render::print_unfiltered(|out| write_csv(out, entries)),
    }
}
