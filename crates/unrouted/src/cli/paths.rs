use std::io::{self, Write};

use anyhow::{Result, ensure};
use unrouted_core::phrase::{count, list};
use unrouted_core::{Name, Path, Scope};

use crate::exit::Exit;
use crate::render::{self, BOLD, DOUBTFUL, FormatOption, paint};
use crate::source::SourceOptions;

/// List the bindings that the routing tables really hold, rebuilt by walking them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unrouted paths --ctl rabbitmqctl --exchange events")]
pub(super) struct Paths {
    /// Only this exchange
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
            "this source holds no routing tables; read with --dist or --ctl, or give table dumps"
        );
        if source.vhost.is_none() && !snapshot.vhosts.is_empty() {
            let chosen = source.chosen_vhost(&snapshot);
            let others = list(snapshot.vhosts.keys().filter(|vhost| **vhost != chosen));
            snapshot
                .keep_only(&chosen)
                .map_err(|error| anyhow::anyhow!("{error}. Choose with --vhost"))?;
            if !others.is_empty() {
                render::remark(
                    "note",
                    format_args!("this is vhost {chosen}; --vhost shows {others}"),
                );
            }
        }
        let exchange = self.exchange.map(Name::from);
        if let Some(exchange) = &exchange {
            let may_exist = |vhost: &unrouted_core::Vhost| {
                vhost.known.exchanges != unrouted_core::Extent::Whole
                    || vhost.exchange(exchange).is_some()
            };
            ensure!(
                snapshot.vhosts.values().all(may_exist),
                "there is no exchange {exchange}"
            );
        }
        let paths = unrouted_core::paths(&snapshot, exchange.as_ref());
        let json = serde_json::json!({"paths": paths, "complete": snapshot.gaps.is_empty(), "gaps": snapshot.gaps});
        self.format
            .print(&json, |out| write(out, &paths, snapshot.nodes.len()))?;
        Ok(super::verdict::name_gaps(&snapshot, Scope::everything()))
    }
}

fn write(out: &mut dyn Write, paths: &[Path], nodes: usize) -> io::Result<()> {
    let mut total = 0;
    for of_exchange in paths
        .chunk_by(|left, right| (&left.vhost, &left.exchange) == (&right.vhost, &right.exchange))
    {
        writeln!(
            out,
            "{}",
            paint(
                BOLD,
                format_args!(
                    "Exchange {} in vhost {}",
                    of_exchange[0].exchange, of_exchange[0].vhost
                )
            )
        )?;
        let link = |path: &Path| {
            (
                path.routing_key.clone(),
                path.destination.clone(),
                path.destination_type,
            )
        };
        for same in of_exchange.chunk_by(|left, right| link(left) == link(right)) {
            let mut holders: Vec<String> = same.iter().map(|path| path.node.bare()).collect();
            holders.dedup();
            let only = if holders.len() < nodes {
                paint(DOUBTFUL, format_args!("  only on {}", list(holders)))
            } else {
                String::new()
            };
            writeln!(
                out,
                "  {} -> {} {}{only}",
                same[0].routing_key,
                same[0].destination_type.as_str(),
                same[0].destination
            )?;
            total += 1;
        }
    }
    writeln!(
        out,
        "{} in the routing tables of {}.",
        count(total, "path"),
        count(nodes, "node")
    )
}
