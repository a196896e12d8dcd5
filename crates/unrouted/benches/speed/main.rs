//! Times unrouted, and the tools that it is compared with, on real RabbitMQ nodes that
//! `unrouted-lab` starts. It needs Linux, for `/proc`.
//!
//! Run `cargo bench --bench speed` on a machine that is doing nothing else. Words after `--` choose
//! the parts to run.

mod check;
mod console;
mod explain;
mod files;
mod growth;
mod measure;
mod repair;
mod replay;
mod scope;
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
    /// How soon `watch --repair` has publishes reach every queue after a restart.
    Repair,
    /// `replay` against a shovel.
    Replay,
    /// From 1,000 to 10,000 objects, in many shapes of topology.
    Growth,
    /// Small questions beside a large vhost, on one node.
    Scope,
    /// The same on three nodes.
    ClusterScope,
    /// A repair of 100 exchanges.
    WideRepair,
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

    /// The RabbitMQ versions on which this part runs. `None` is the lab's default.
    fn versions(self) -> &'static [Option<&'static str>] {
        match self {
            Self::Watch => &[Some("3.13.7"), Some("4.2.5")],
            Self::Check
            | Self::Latency
            | Self::Explain
            | Self::Contracts
            | Self::Scale
            | Self::Console
            | Self::Small
            | Self::Soak => &[None],
            // The others start their own clusters, or need none.
            _ => &[],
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
            _ => unreachable!("this part has no loaded node"),
        }
    }

    async fn run_without_loaded_node(self) -> Result<()> {
        match self {
            Self::Repair => repair::time_to_recover().await,
            Self::Replay => replay::against_a_shovel().await,
            Self::Growth => growth::table(),
            Self::Scope => scope::narrow_questions(1).await,
            Self::ClusterScope => scope::narrow_questions(3).await,
            Self::WideRepair => scope::wide_repair().await,
            _ => unreachable!("this part needs a loaded node"),
        }
    }
}

fn main() -> Result<()> {
    measure::measure_and_exit_if_asked()?;
    let parts = chosen_parts()?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let node_of = |part: &BenchPart| (part.versions(), part.bindings());
        for same_node in parts.chunk_by(|left, right| node_of(left) == node_of(right)) {
            let (versions, bindings) = node_of(&same_node[0]);
            for version in versions {
                let cluster: Cluster = setup::loaded_node(*version, bindings).await?;
                for part in same_node {
                    println!("\n== {part:?} {}", version.unwrap_or_default());
                    part.run(&cluster.nodes()[0]).await?;
                }
            }
        }
        for part in parts.iter().filter(|part| part.versions().is_empty()) {
            println!("\n== {part:?}");
            part.run_without_loaded_node().await?;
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
