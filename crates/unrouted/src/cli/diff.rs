//! `unrouted diff`: compares two topologies.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use unrouted_core::diff::diff_excluding;

use crate::checking::ExcludeOption;
use crate::exit::Exit;
use crate::render::{self, FormatOption};
use crate::source::SourceSettings;

const EXAMPLES: &str = "\
Examples:
  unrouted diff before-upgrade.json.gz @production
  unrouted diff definitions.json proposed.json --fail-on effect";

/// Show what changed between two topologies, and which queues gain or lose messages
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct DiffCommand {
    /// The old topology: a file, a folder, or @CONNECTION from the config file
    before: PathBuf,
    /// The new topology: a file, a folder, or @CONNECTION from the config file
    after: PathBuf,
    /// When to exit with 1: for any change, or only for a change that has an effect on routing
    #[arg(long, default_value = "change", value_name = "WHAT")]
    fail_on: FailOnDifference,
    #[command(flatten)]
    exclude: ExcludeOption,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    settings: SourceSettings,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOnDifference {
    Change,
    Effect,
}

impl DiffCommand {
    pub(super) async fn run(self) -> Result<Exit> {
        ensure!(
            !(is_stdin(&self.before) && is_stdin(&self.after)),
            "only one side of a diff can be stdin (-). Save the other side to a file"
        );
        let source_before = self.settings.resolve_diff_side(&self.before)?;
        let mut before = source_before.snapshot_of_all_vhosts().await?;
        let source_after = self.settings.resolve_diff_side(&self.after)?;
        let mut after = source_after.snapshot_of_all_vhosts().await?;
        if let Some(vhost) = self.settings.vhost() {
            // The vhost may have been added or removed, but one side must have it.
            if before.vhost(&vhost).is_err() {
                after.vhost(&vhost)?;
            }
            before.retain_vhosts(|name| *name == vhost);
            after.retain_vhosts(|name| *name == vhost);
        }

        let exclusions = self.exclude.resolve(&[&source_before, &source_after]);
        let diff = diff_excluding(&before, &after, &exclusions);
        self.format
            .print(&diff, |out| render::diff::write(out, &diff))?;

        let fails = match self.fail_on {
            FailOnDifference::Change => !diff.effects.is_empty() || !diff.changes.is_empty(),
            FailOnDifference::Effect => !diff.effects.is_empty(),
        };
        Ok(Exit::of(fails, diff.complete))
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}
