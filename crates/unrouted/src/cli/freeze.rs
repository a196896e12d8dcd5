//! `freeze` and `thaw`.

use anyhow::Result;
use unrouted_broker::gate::Gate;

use crate::exit::Exit;
use crate::render::FormatOption;
use crate::source::{AuthorOptions, SourceOptions};

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    author: AuthorOptions,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

/// Refuse every write to a broker, by everyone who shares the journal, until `thaw`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted freeze --connection production --reason 'upgrade under way'")]
pub(super) struct Freeze {
    #[command(flatten)]
    common: Common,
}

/// Lift a freeze. What the config file forbids stays forbidden
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted thaw --connection production --reason 'the upgrade is done'")]
pub(super) struct Thaw {
    #[command(flatten)]
    common: Common,
}

impl Freeze {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut gate = self.common.source.resolve()?.gate(self.common.author)?;
        gate.freeze().await?;
        report(&gate, &self.common.format, "is frozen")
    }
}

impl Thaw {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut gate = self.common.source.resolve()?.gate(self.common.author)?;
        let state = if gate.thaw().await? { "is thawed" } else { "had no freeze to lift" };
        report(&gate, &self.common.format, state)
    }
}

fn report(gate: &Gate, format: &FormatOption, state: &str) -> Result<Exit> {
    let standing = gate.standing()?;
    let (connection, writable) = (&standing.connection, standing.allows_writes());
    let json = serde_json::json!({"connection": connection, "frozen": standing.freeze.is_some(), "writable": writable});
    format.print(&json, |out| {
        writeln!(out, "Connection {connection:?} {state}. Writes are {}.", if writable { "allowed" } else { "refused" })
    })?;
    Ok(Exit::Well)
}
