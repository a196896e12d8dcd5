//! `unrouted demo`: a check of a recorded incident that is built into the program.

use anyhow::Result;
use unrouted_core::Snapshot;
use unrouted_core::import::{Chosen, Importer};

use crate::exit::Exit;
use crate::render::check::Detail;
use crate::render::{self, FormatOption};

/// Recorded with `unrouted lab up --nodes 3 --break restart` and `unrouted snapshot`.
const INCIDENT: &[u8] = include_bytes!("../../assets/incident.json.gz");

/// Show a check of a real, recorded incident. It needs no broker
///
/// One node of a three-node cluster was restarted while clients declared their queues again.
/// Afterwards every binding was listed and every publish was confirmed, but messages were lost.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted demo --format json")]
pub(super) struct Demo {
    #[command(flatten)]
    format: FormatOption,
}

pub(crate) fn incident() -> Result<Snapshot> {
    let mut importer = Importer::default();
    importer.add("the built-in incident", INCIDENT.to_vec(), Chosen::ByName)?;
    Ok(importer.finish(None)?)
}

impl Demo {
    /// The findings are expected here, so they do not make the command fail.
    pub(super) fn run(self) -> Result<Exit> {
        let report = unrouted_core::check(&incident()?, &[]);
        self.format.print(&report, |out| {
            render::check::write(out, &report, Detail::Brief)
        })?;
        render::remark(
            "demo",
            "this was a recording of a real cluster after one node was restarted. To check your \
             own cluster, run `unrouted check --ctl rabbitmqctl` on one of its nodes",
        );
        Ok(Exit::Success)
    }
}
