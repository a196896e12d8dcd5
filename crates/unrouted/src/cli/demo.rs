use anyhow::Result;
use unrouted_core::import::{Chosen, Importer};

use crate::exit::Exit;
use crate::render::check::Detail;
use crate::render::{self, FormatOption};

/// Recorded with `unrouted lab up --nodes 3 --break restart` and `unrouted snapshot`.
const INCIDENT: &[u8] = include_bytes!("../../assets/incident.json.gz");

/// Check a recording of a real incident; needs no broker
///
/// One node of a three-node cluster was restarted while clients declared their queues again. Afterwards every
/// binding was listed and every publish confirmed.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted demo --format json")]
pub(super) struct Demo {
    #[command(flatten)]
    format: FormatOption,
}

pub(crate) fn incident() -> Result<unrouted_core::Snapshot> {
    let mut importer = Importer::default();
    importer.add("the built-in incident", INCIDENT.to_vec(), Chosen::ByName)?;
    Ok(importer.finish(None)?)
}

impl Demo {
    /// The findings are the show, so they do not fail the command.
    pub(super) fn run(self) -> Result<Exit> {
        let report = unrouted_core::check(&incident()?, &[]);
        self.format.print(&report, |out| {
            render::check::write(out, &report, Detail::Brief)
        })?;
        render::remark(
            "demo",
            "that was a recording of a real cluster after one node's restart. For your own: unrouted check --ctl rabbitmqctl",
        );
        Ok(Exit::Well)
    }
}
