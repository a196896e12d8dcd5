//! Times unrouted, and the tools that it is compared with, on real RabbitMQ nodes that
//! `unrouted-lab` starts. It needs Linux, for `/proc`.
//!
//! Run `cargo bench --bench speed` on a machine that is doing nothing else. Words after `--` choose
//! the parts to run.

mod check;
mod console;
mod explain;
mod files;
mod measure;
mod setup;
#[path = "../../tests/support/mod.rs"]
mod support;
mod watch;

use anyhow::Result;
use clap::ValueEnum;
use unrouted_lab::{Cluster, Node};

use setup::LARGE_NODE_BINDINGS;

/// Parts that need the same node stand together, so that it is loaded only once.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum BenchPart {
    Check,
    Latency,
    Explain,
    Contracts,
    /// Files with ten times as many bindings.
    Scale,
    Console,
    /// Like `Check`, on a node with few bindings.
    Small,
    Watch,
    /// Whether the memory of `watch` grows over many checks.
    Soak,
}

impl BenchPart {
    /// How many bindings the node for this part has.
    fn bindings(self) -> usize {
        match self {
            Self::Small | Self::Soak => 40,
            Self::Watch => 10_000,
            _ => LARGE_NODE_BINDINGS,
        }
    }

    async fn run(self, node: &Node) -> Result<()> {
        match self {
            Self::Check | Self::Small => check::against_rabbitmqctl(node),
            Self::Latency => check::confirm_latency(node).await,
            Self::Explain => explain::routing(node).await,
            Self::Contracts => files::contracts(node),
            Self::Scale => files::tenfold(node),
            Self::Console => console::pages(node).await,
            Self::Watch => watch::cost(node).await,
            Self::Soak => watch::soak(node).await,
        }
    }
}

fn main() -> Result<()> {
    measure::measure_and_exit_if_asked()?;
    let parts = chosen_parts()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        for same_node in parts.chunk_by(|left, right| left.bindings() == right.bindings()) {
            let cluster: Cluster = setup::loaded_node(same_node[0].bindings()).await?;
            for part in same_node {
                println!("\n== {part:?}");
                part.run(&cluster.nodes()[0]).await?;
            }
        }
        Ok(())
    })
}

fn chosen_parts() -> Result<Vec<BenchPart>> {
    let mut parts = BenchPart::value_variants().to_vec();
    let mut named = Vec::new();
    // Cargo adds flags of its own, such as --bench.
    for word in std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
    {
        match BenchPart::from_str(&word, true) {
            Ok(part) => named.push(part),
            Err(_) => anyhow::bail!("there is no part {word:?}; the parts are {parts:?}"),
        }
    }
    if !named.is_empty() {
        parts.retain(|part| named.contains(part));
    }
    Ok(parts)
}
