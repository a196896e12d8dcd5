//! Which file holds a broker's history.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Source;
use crate::config::data_file;

#[derive(clap::Args)]
pub(crate) struct HistoryOption {
    /// The file in which `watch` and `serve` record events, drops and routes, so that you can look
    /// at a past time [default: the connection's `history`, or a file for each broker in
    /// ~/.local/share/unrouted]
    #[arg(long, env = "UNROUTED_HISTORY", value_name = "FILE")]
    history: Option<PathBuf>,
}

impl HistoryOption {
    pub(crate) fn is_given(&self) -> bool {
        self.history.is_some()
    }

    pub(crate) fn require_none_for_several(&self) -> Result<()> {
        ensure!(
            !self.is_given(),
            "--history or UNROUTED_HISTORY names the file of one cluster. With several \
             connections, leave it out, or set `history` in each connection"
        );
        Ok(())
    }

    /// For a command that can do without a history: the file that --history names, or else the
    /// broker's own if it exists.
    pub(crate) fn expected_path(&self, source: &Source) -> Option<PathBuf> {
        let path = self.path(source).ok()?;
        (self.is_given() || path.exists()).then_some(path)
    }

    pub(crate) fn path(&self, source: &Source) -> Result<PathBuf> {
        if let Some(path) = self.history.as_ref().or(source.access.history.as_ref()) {
            return Ok(path.clone());
        }
        let fingerprint = source.access.fingerprint()?;
        let broker = source.connection.as_ref().unwrap_or(&fingerprint);
        let is_unsafe = |character: char| !character.is_alphanumeric() && character != '.';
        let file_name = format!("history-{}.sqlite", broker.replace(is_unsafe, "-"));
        data_file(&file_name)
            .context("there is no home folder for the history. Give a file with --history")
    }
}
