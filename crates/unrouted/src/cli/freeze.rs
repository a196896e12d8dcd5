//! `freeze` and `thaw`.

use anyhow::Result;
use unrouted_broker::gate::Gate;

use crate::exit::Exit;
use crate::render::verdict::of_cluster;
use crate::render::{self, FormatOption};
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
#[command(
    after_help = "Example:\n  unrouted freeze --connection production --reason 'upgrade under way'"
)]
pub(super) struct Freeze {
    #[command(flatten)]
    common: Common,
}

/// Lift this broker's freeze. What the config file forbids stays forbidden
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted thaw --connection production --reason 'the upgrade is done'"
)]
pub(super) struct Thaw {
    /// Lift the freeze with this id in the journal, although it may be another broker's
    #[arg(long, value_name = "ID")]
    entry: Option<i64>,
    #[command(flatten)]
    common: Common,
}

impl Freeze {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut gate = self.common.source.resolve()?.gate(self.common.author)?;
        gate.freeze().await?;
        report(&gate, &self.common.format, "is frozen")?;
        Ok(Exit::Well)
    }
}

impl Thaw {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut gate = self.common.source.resolve()?.gate(self.common.author)?;
        let has_lifted = match self.entry {
            Some(id) => gate.thaw_entry(id).await.map(|()| true)?,
            None => gate.thaw().await?,
        };
        let Some(freeze) = gate.standing()?.freeze else {
            report(
                &gate,
                &self.common.format,
                if has_lifted {
                    "is thawed"
                } else {
                    "had no freeze to lift"
                },
            )?;
            return Ok(Exit::Well);
        };
        report(&gate, &self.common.format, "is still frozen")?;
        render::remark("note", render::journal::freeze_in_doubt(&freeze));
        Ok(Exit::Incomplete)
    }
}

fn report(gate: &Gate, format: &FormatOption, state: &str) -> Result<()> {
    let standing = gate.standing()?;
    let connection = &standing.connection;
    let writable = standing.allows_writes();
    let json = serde_json::json!({
        "connection": connection,
        "cluster": gate.cluster_name(),
        "frozen": standing.freeze.is_some(),
        "writable": writable,
    });
    let cluster = match gate.cluster_name() {
        Some(name) => of_cluster(Some(&name)),
        None => " The broker did not answer, so its cluster's name is not known.".into(),
    };
    let writes = if writable { "allowed" } else { "refused" };
    format.print(&json, |out| {
        writeln!(
            out,
            "Connection {connection:?} {state}. Writes are {writes}.{cluster}"
        )
    })?;
    Ok(())
}
