//! `unrouted paths`: lists the bindings that the routing tables hold.
//!
//! A *path* is one binding as the routing table of one node holds it.

use std::io::{self, Write};

use anyhow::{Result, anyhow, ensure};
use unrouted_core::phrase::{count, list, named};
use unrouted_core::{Extent, Name, Path, Scope, Snapshot};

use crate::exit::Exit;
use crate::render::{self, BOLD, DOUBTFUL, FormatOption, paint};
use crate::source::{Source, SourceOptions};

/// List the bindings that the nodes really route with, read from their routing tables
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted paths --ctl rabbitmqctl --exchange events")]
pub(super) struct Paths {
    /// List only the bindings of this exchange
    #[arg(long, env = "UNROUTED_EXCHANGE", value_name = "NAME")]
    exchange: Option<String>,
    #[command(flatten)]
    format: FormatOption,
    #[command(flatten)]
    source: SourceOptions,
}

impl Paths {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let mut snapshot = source.snapshot().await?;
        ensure!(
            !snapshot.nodes.is_empty(),
            "this source holds no routing tables. Read them with --dist or --ctl, or give table \
             dumps to --from"
        );
        if source.vhost.is_none() && !snapshot.vhosts.is_empty() {
            keep_default_vhost(&mut snapshot, &source)?;
        }
        let exchange = self.exchange.map(Name::from);
        if let Some(exchange) = &exchange {
            ensure_may_exist(exchange, &snapshot)?;
        }

        let paths = unrouted_core::paths(&snapshot, exchange.as_ref());
        let json = serde_json::json!({
            "paths": paths,
            "complete": snapshot.gaps.is_empty(),
            "gaps": snapshot.gaps,
        });
        self.format
            .print(&json, |out| write(out, &paths, snapshot.nodes.len()))?;
        Ok(super::verdict::report_gaps(&snapshot, Scope::everything()))
    }
}

/// Drops all other vhosts from the snapshot, and names them in a note.
fn keep_default_vhost(snapshot: &mut Snapshot, source: &Source) -> Result<()> {
    let chosen = source.chosen_vhost(snapshot);
    let others: Vec<Name> = snapshot
        .vhosts
        .keys()
        .filter(|vhost| **vhost != chosen)
        .cloned()
        .collect();
    snapshot
        .keep_only(&chosen)
        .map_err(|error| anyhow!("{error}. Choose one with --vhost"))?;
    if !others.is_empty() {
        let others = named("vhost", others);
        render::remark(
            "note",
            format!("only vhost {chosen} is shown. Use --vhost to see {others}"),
        );
    }
    Ok(())
}

/// An exchange is known to be missing only if the source lists all exchanges.
fn ensure_may_exist(exchange: &Name, snapshot: &Snapshot) -> Result<()> {
    for (name, vhost) in &snapshot.vhosts {
        ensure!(
            vhost.known.exchanges != Extent::Whole || vhost.exchange(exchange).is_some(),
            "there is no exchange {exchange} in vhost {name}. Check the name and --vhost"
        );
    }
    Ok(())
}

/// Writes each binding once, under its exchange. `paths` is sorted, so the paths of one exchange
/// are adjacent, and so are the paths that the nodes have for one binding.
fn write(out: &mut dyn Write, paths: &[Path], node_count: usize) -> io::Result<()> {
    let mut total = 0;
    for of_exchange in paths.chunk_by(have_same_exchange) {
        let first = &of_exchange[0];
        let heading = format!("Exchange {} in vhost {}", first.exchange, first.vhost);
        writeln!(out, "{}", paint(BOLD, heading))?;
        for of_binding in of_exchange.chunk_by(have_same_key_and_destination) {
            write_binding(out, of_binding, node_count)?;
            total += 1;
        }
    }
    let nodes = count(node_count, "node");
    writeln!(
        out,
        "{} in the routing tables of {nodes}.",
        count(total, "path")
    )
}

fn write_binding(out: &mut dyn Write, paths: &[Path], node_count: usize) -> io::Result<()> {
    let path = &paths[0];
    let kind = path.destination_type.as_str();
    write!(out, "  {} -> {kind} {}", path.routing_key, path.destination)?;

    let mut nodes: Vec<String> = paths.iter().map(|path| path.node.bare()).collect();
    // Bindings that differ only in their arguments give one node several equal paths.
    nodes.dedup();
    if nodes.len() < node_count {
        let nodes = list(nodes);
        let warning = format!("  only on {nodes} (run `unrouted check` to compare the nodes)");
        write!(out, "{}", paint(DOUBTFUL, warning))?;
    }
    writeln!(out)
}

fn have_same_exchange(left: &Path, right: &Path) -> bool {
    left.vhost == right.vhost && left.exchange == right.exchange
}

fn have_same_key_and_destination(left: &Path, right: &Path) -> bool {
    left.routing_key == right.routing_key
        && left.destination == right.destination
        && left.destination_type == right.destination_type
}
