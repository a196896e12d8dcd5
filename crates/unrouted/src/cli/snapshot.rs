//! `unrouted snapshot`: saves what was read from a broker to a file.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use unrouted_core::phrase::count;
use unrouted_core::{Name, Scope, Snapshot};

use crate::exit::Exit;
use crate::files;
use crate::render::{self, FormatOption};
use crate::source::SourceOptions;

/// Save the topology and every node's routing tables to a file, as evidence
///
/// Take a snapshot before you restart a node, because a restart can fix the fault and remove the
/// evidence. The file holds names, keys, arguments, policies and links, the users' names and
/// permissions, and who is connected. It holds no passwords, password hashes or messages.
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted snapshot --ctl 'docker exec rabbit rabbitmqctl' --output incident.json.gz
  unrouted check --from incident.json.gz")]
pub(super) struct TakeSnapshot {
    /// The file to write, or - for stdout. It is compressed if its name ends in .gz
    #[arg(long, env = "UNROUTED_OUTPUT", value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl TakeSnapshot {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let mut snapshot = source.snapshot_with_clients(source.vhost.as_ref()).await?;
        source.add_queue_counters(&mut snapshot).await;
        if self.output == Path::new("-") {
            write_buffered(&snapshot, io::stdout().lock()).context("cannot write the snapshot")?;
        } else {
            save(&snapshot, &self.output)?;
            print_summary(&snapshot, &self.output, &self.format)?;
        }
        Ok(super::verdict::report_gaps(&snapshot, Scope::everything()))
    }
}

fn save(snapshot: &Snapshot, path: &Path) -> Result<()> {
    let had_content = path
        .metadata()
        .is_ok_and(|old| old.is_file() && old.len() > 0);
    files::replace(path, |file| {
        if path.extension().is_some_and(|extension| extension == "gz") {
            let mut encoder = GzEncoder::new(file, Compression::default());
            write_buffered(snapshot, &mut encoder)?;
            encoder.try_finish()
        } else {
            write_buffered(snapshot, file)
        }
    })?;
    if had_content {
        let name = files::display_name(path);
        render::remark("note", format!("{name} already existed, and was replaced"));
    }
    Ok(())
}

fn print_summary(snapshot: &Snapshot, path: &Path, format: &FormatOption) -> io::Result<()> {
    let name = files::display_name(path);
    let nodes: Vec<&Name> = snapshot.nodes.iter().map(|node| &node.name).collect();
    let json = serde_json::json!({
        "output": name,
        "complete": snapshot.gaps.is_empty(),
        "nodes": nodes,
        "gaps": snapshot.gaps,
    });

    let vhosts = count(snapshot.vhosts.len(), "vhost");
    let tables = if nodes.is_empty() {
        "no routing tables".into()
    } else {
        format!("the routing tables of {}", count(nodes.len(), "node"))
    };
    let cluster = render::verdict::cluster_sentence(snapshot.cluster.as_ref());
    format.print(&json, |out| {
        writeln!(out, "Saved {vhosts} and {tables} to {name}.{cluster}")
    })
}

fn write_buffered(snapshot: &Snapshot, out: impl Write) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    snapshot.write(&mut out)?;
    out.flush()
}
