use anyhow::Result;
use unrouted_core::phrase::{count, list};
use unrouted_core::{Graph, GraphOptions, Name, Scope};

use crate::exit::Exit;
use crate::render;
use crate::source::SourceOptions;

/// Beyond this many edges nobody can read the picture.
const READABLE: usize = 400;

/// Draw one vhost's routing, left to right
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  unrouted graph --from definitions.json --through orders > orders.svg"
)]
pub(super) struct DrawGraph {
    /// text is DOT; json is the vertices with their columns, and the edges
    #[arg(long, env = "UNROUTED_FORMAT", default_value = "svg")]
    format: Drawing,
    /// Keep only what can be reached from this exchange or queue
    #[arg(long, env = "UNROUTED_THROUGH", value_name = "NAME")]
    through: Option<String>,
    /// Also draw the default exchange, with an edge to every queue
    #[arg(long, env = "UNROUTED_INCLUDE_DEFAULT", value_parser = clap::builder::BoolishValueParser::new())]
    include_default: bool,
    /// Also draw amq.* exchanges that no queue is bound to, and what federation and shovels declare
    #[arg(long, env = "UNROUTED_INCLUDE_BUILT_IN", value_parser = clap::builder::BoolishValueParser::new())]
    include_built_in: bool,
    #[command(flatten)]
    source: SourceOptions,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Drawing {
    Svg,
    #[value(alias = "text")]
    Dot,
    Mermaid,
    Json,
}

impl DrawGraph {
    pub(super) async fn run(self) -> Result<Exit> {
        let source = self.source.resolve()?;
        let snapshot = source.snapshot().await?;
        let vhost = source.chosen_vhost(&snapshot);
        snapshot.vhost(&vhost).map_err(|error| {
            anyhow::anyhow!("{error}. A graph shows one vhost: choose with --vhost")
        })?;
        let mut options = GraphOptions::default();
        (options.through, options.default_exchange, options.built_ins) = (
            self.through.map(Name::from),
            self.include_default,
            self.include_built_in,
        );
        let graph = Graph::new(&snapshot, &vhost, &options)?;

        let others = list(snapshot.vhosts.keys().filter(|other| **other != vhost));
        if !others.is_empty() {
            render::remark(
                "note",
                format_args!(
                    "this is vhost {vhost} alone, since vhosts are never combined; --vhost draws {others}"
                ),
            );
        }
        if graph.size() > READABLE {
            render::remark(
                "note",
                format_args!(
                    "{} are hard to read; --through keeps what one exchange reaches",
                    count(graph.size(), "edge")
                ),
            );
        }
        let drawing = match self.format {
            Drawing::Svg => graph.svg(),
            Drawing::Dot => graph.dot(),
            Drawing::Mermaid => graph.mermaid(),
            Drawing::Json => serde_json::to_string_pretty(&graph)? + "\n",
        };
        render::print(|out| out.write_all(drawing.as_bytes()))?;
        Ok(super::verdict::name_gaps(
            &snapshot,
            Scope::everything().in_vhost(&vhost),
        ))
    }
}
