use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::SideOptions;

/// Show what changed between two topologies, and which queues gain or lose keys by it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unrouted diff before-upgrade.json.gz @production
  unrouted diff definitions.json proposed.json --fail-on effect")]
pub(super) struct Diff {
    /// A file, a folder, or @CONNECTION from the config file
    before: PathBuf,
    /// The same
    after: PathBuf,
    /// What gives exit 1: any change, or only one that moves messages
    #[arg(long, default_value = "change", value_parser = ["change", "effect"], value_name = "WHAT")]
    fail_on: String,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    sides: SideOptions,
}

impl Diff {
    pub(super) async fn run(self) -> Result<Exit> {
        ensure!(
            [&self.before, &self.after]
                .iter()
                .any(|side| side.as_os_str() != "-"),
            "both sides cannot be stdin"
        );
        let before = self.sides.resolve(&self.before)?.every_vhost().await?;
        let after = self.sides.resolve(&self.after)?.every_vhost().await?;
        let mut sides = [before, after];
        if let Some(vhost) = self.sides.vhost() {
            // A vhost may be on one side only, but not on neither.
            let [kept, _] = sides.each_ref().map(|side| side.vhost(&vhost).map(drop));
            kept.or_else(|_| sides[1].vhost(&vhost).map(drop))?;
            sides
                .iter_mut()
                .for_each(|side| side.retain_vhosts(|own| *own == vhost));
        }
        let diff = unrouted_core::diff::diff(&sides[0], &sides[1]);
        self.format
            .print(&diff, |out| render::diff::write(out, &diff))?;
        Ok(Exit::of(
            !diff.effects.is_empty() || (self.fail_on == "change" && !diff.changes.is_empty()),
            diff.complete,
        ))
    }
}
