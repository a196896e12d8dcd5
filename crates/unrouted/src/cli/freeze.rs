//! `freeze` and `thaw`: stop every write to a broker, and allow writes again.
//!
//! The *gate* is the only way to write to a broker. It applies the guards, and records each write
//! in the journal.

use anyhow::Result;
use serde_json::json;
use unrouted_broker::gate::Gate;

use crate::exit::Exit;
use crate::render::journal::freeze_in_doubt;
use crate::render::verdict::cluster_sentence;
use crate::render::{self, FormatOption};
use crate::source::{AuthorOptions, SourceOptions};

#[derive(clap::Args)]
struct FreezeOptions {
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

/// Refuse every write to a broker until `thaw`, for everyone who shares the journal
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted freeze --connection production --reason 'upgrade under way'")]
pub(super) struct Freeze {
    #[command(flatten)]
    options: FreezeOptions,
}

/// Lift a broker's freeze. Writes that the config file forbids stay forbidden
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted thaw --connection production --reason 'the upgrade is done'")]
pub(super) struct Thaw {
    /// Lift the freeze that has this id in the journal, even if it may be for another broker
    #[arg(long, value_name = "ID")]
    entry: Option<i64>,
    #[command(flatten)]
    options: FreezeOptions,
}

impl Freeze {
    pub(super) async fn run(self) -> Result<Exit> {
        let FreezeOptions {
            author,
            format,
            source,
        } = self.options;
        let mut gate = source.resolve()?.gate(author)?;
        gate.freeze().await?;
        print_status(&gate, &format, "is frozen")?;
        Ok(Exit::Success)
    }
}

impl Thaw {
    pub(super) async fn run(self) -> Result<Exit> {
        let FreezeOptions {
            author,
            format,
            source,
        } = self.options;
        let mut gate = source.resolve()?.gate(author)?;
        let has_lifted_a_freeze = match self.entry {
            Some(id) => {
                gate.thaw_entry(id).await?;
                true
            }
            None => gate.thaw().await?,
        };
        // A freeze stays if it may be for a different broker. Only `--entry` lifts such a freeze.
        if let Some(freeze) = gate.guard_status()?.freeze {
            print_status(&gate, &format, "is still frozen")?;
            render::remark("note", freeze_in_doubt(&freeze));
            return Ok(Exit::Incomplete);
        }
        if has_lifted_a_freeze {
            print_status(&gate, &format, "is thawed")?;
        } else {
            print_status(&gate, &format, "had no freeze to lift")?;
        }
        Ok(Exit::Success)
    }
}

/// `result` completes a sentence about the connection, such as "is frozen".
fn print_status(gate: &Gate, format: &FormatOption, result: &str) -> Result<()> {
    let status = gate.guard_status()?;
    let connection = &status.connection;
    let cluster_name = gate.cluster_name();
    let json = json!({
        "connection": connection,
        "cluster": cluster_name,
        "frozen": status.freeze.is_some(),
        "writable": status.allows_writes(),
    });
    let writes = if status.allows_writes() {
        "allowed"
    } else if status.freeze.is_none() {
        "refused, because the config file makes this broker read-only or frozen. To allow them, \
         change that file"
    } else {
        "refused"
    };
    let cluster = match &cluster_name {
        Some(name) => cluster_sentence(Some(name)),
        None => " The cluster's name could not be read from the broker, so give `freeze` and \
                 `thaw` the same --connection or address."
            .into(),
    };
    format.print(&json, |out| {
        writeln!(
            out,
            "Connection {connection:?} {result}. Writes are {writes}.{cluster}"
        )
    })?;
    Ok(())
}
