use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use unrouted_core::phrase::count;
use unrouted_core::{Scope, Snapshot};

use crate::exit::Exit;
use crate::files;
use crate::render::{self, FormatOption};
use crate::source::SourceOptions;

/// Save the topology and every node's routing tables as evidence
///
/// Take one before a restart cures the fault and destroys the proof. It holds names, keys, arguments and
/// policies, and no accounts, secrets or messages.
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted snapshot --ctl 'docker exec rabbit rabbitmqctl' --output incident.json.gz
  unrouted check --from incident.json.gz")]
pub(super) struct TakeSnapshot {
    /// The file to write, compressed if it ends in .gz; - for stdout
    #[arg(long, env = "UNROUTED_OUTPUT", value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl TakeSnapshot {
    pub(super) async fn run(self) -> Result<Exit> {
        let snapshot = self.source.resolve()?.snapshot().await?;
        let name = files::shown(&self.output);
        if self.output == Path::new("-") {
            write_buffered(&snapshot, io::stdout().lock()).context("cannot write the snapshot")?;
        } else {
            let replaces = self
                .output
                .metadata()
                .is_ok_and(|earlier| earlier.is_file() && earlier.len() > 0);
            save(&snapshot, &self.output)?;
            if replaces {
                render::remark("note", format!("the earlier {name} was replaced"));
            }
            let nodes: Vec<_> = snapshot.nodes.iter().map(|node| &node.name).collect();
            let summary = serde_json::json!({"output": name, "complete": snapshot.gaps.is_empty(), "nodes": nodes, "gaps": snapshot.gaps});
            let tables = if nodes.is_empty() {
                "no routing tables".into()
            } else {
                format!("the routing tables of {}", count(nodes.len(), "node"))
            };
            self.format.print(&summary, |out| {
                let cluster = render::verdict::of_cluster(snapshot.cluster.as_ref());
                writeln!(
                    out,
                    "Saved {} and {tables} to {name}.{cluster}",
                    count(snapshot.vhosts.len(), "vhost")
                )
            })?;
        }
        Ok(super::verdict::name_gaps(&snapshot, Scope::everything()))
    }
}

fn save(snapshot: &Snapshot, path: &Path) -> Result<()> {
    files::replace(path, |file| {
        if path.extension().is_some_and(|ending| ending == "gz") {
            let mut packer = GzEncoder::new(file, Compression::default());
            write_buffered(snapshot, &mut packer).and_then(|()| packer.try_finish())
        } else {
            write_buffered(snapshot, file)
        }
    })
}

fn write_buffered(snapshot: &Snapshot, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    snapshot.write(&mut out)?;
    out.flush()
}
