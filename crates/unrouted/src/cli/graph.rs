//! `unrouted graph`: draws the exchanges, queues and bindings of one vhost.

use anyhow::{Result, bail};
use clap::builder::BoolishValueParser;
use unrouted_core::phrase::{count, list_or};
use unrouted_core::{Graph, GraphOptions, Name, Scope, Snapshot};

use super::verdict::report_gaps;
use crate::exit::Exit;
use crate::render;
use crate::source::{SourceKind, SourceOptions};

/// A picture with more arrows than this is hard to read.
const MAX_READABLE_ARROWS: usize = 400;

/// Draw the exchanges, queues, bindings and links of one vhost, from left to right
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted graph --from definitions.json --through orders > orders.svg")]
pub(super) struct DrawGraph {
    /// How to write the graph. `text` means dot. json lists the exchanges and queues with their
    /// columns, and the arrows between them
    #[arg(long, env = "UNROUTED_FORMAT", default_value = "svg")]
    format: GraphFormat,
    /// Draw only what messages can reach from this exchange or queue
    #[arg(long, env = "UNROUTED_THROUGH", value_name = "NAME")]
    through: Option<String>,
    /// Also draw the default exchange, with an arrow to every queue
    #[arg(long, env = "UNROUTED_INCLUDE_DEFAULT", value_parser = BoolishValueParser::new())]
    include_default: bool,
    /// Also draw the amq.* exchanges that no route passes, and the exchanges and queues that
    /// federation and shovels declare
    #[arg(long, env = "UNROUTED_INCLUDE_BUILT_IN", value_parser = BoolishValueParser::new())]
    include_built_in: bool,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GraphFormat {
    Svg,
    #[value(alias = "text")]
    Dot,
    Mermaid,
    Json,
}

impl DrawGraph {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        // Federation is declared in the downstream's vhost. A live upstream shows the link by its
        // own queue, but a file need not.
        let snapshot = match source.kind {
            SourceKind::Files(_) => source.snapshot_of_all_vhosts().await?,
            SourceKind::Live(_) => source.snapshot().await?,
        };
        let vhost = source.chosen_vhost(&snapshot);
        if let Err(error) = snapshot.vhost(&vhost) {
            bail!("{error}. A graph shows one vhost: choose it with --vhost");
        }
        let mut options = GraphOptions::default();
        options.through = self.through.map(Name::from);
        options.default_exchange = self.include_default;
        options.built_ins = self.include_built_in;
        let graph = Graph::new(&snapshot, &vhost, &options)?;

        if source.vhost.is_none() {
            note_other_vhosts(&snapshot, &vhost);
        }
        note_if_too_large(&graph);
        let drawing = match self.format {
            GraphFormat::Svg => graph.svg(),
            GraphFormat::Dot => graph.dot(),
            GraphFormat::Mermaid => graph.mermaid(),
            GraphFormat::Json => serde_json::to_string_pretty(&graph)? + "\n",
        };
        render::print(|out| out.write_all(drawing.as_bytes()))?;
        Ok(report_gaps(&snapshot, Scope::everything().in_vhost(&vhost)))
    }
}

fn note_other_vhosts(snapshot: &Snapshot, vhost: &Name) {
    let others: Vec<&Name> = snapshot
        .vhosts
        .keys()
        .filter(|name| *name != vhost)
        .collect();
    if !others.is_empty() {
        let note = format!(
            "this graph shows only vhost {vhost}, and the other ends of its links. To draw {}, \
             use --vhost.",
            list_or(others)
        );
        render::remark("note", note);
    }
}

fn note_if_too_large(graph: &Graph) {
    if graph.size() > MAX_READABLE_ARROWS {
        let note = format!(
            "this graph has {}, so it is hard to read. Use --through to draw only what one \
             exchange reaches.",
            count(graph.size(), "arrow")
        );
        render::remark("note", note);
    }
}
