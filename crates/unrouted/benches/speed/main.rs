//! Times the product beside its baselines, in one run, on lab nodes. It needs Linux, for `/proc`.
//!
//! `cargo bench --bench speed`, on a machine that is doing nothing else. Words after `--` choose parts.

mod check;
mod console;
mod explain;
mod files;
mod measure;
#[path = "../../tests/support/mod.rs"]
mod support;
mod watch;

use anyhow::{Result, ensure};
use unrouted_lab::{Cluster, Node, Options, Server};

const BINDINGS: usize = 100_000;
const VHOST: &str = "scale";
const UNROUTED: &str = env!("CARGO_BIN_EXE_unrouted");
const ON_A_LARGE_NODE: [&str; 6] = [
    "check",
    "latency",
    "explain",
    "contracts",
    "scale",
    "console",
];
const OTHERS: [&str; 3] = ["small", "watch", "soak"];

fn main() -> Result<()> {
    measure::serve_if_asked()?;
    let words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let parts = [&ON_A_LARGE_NODE[..], &OTHERS].concat();
    ensure!(
        words.iter().all(|word| parts.contains(&word.as_str())),
        "the parts are {parts:?}"
    );
    let is_chosen = |part: &&str| words.is_empty() || words.iter().any(|word| word == part);
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut running: Option<(usize, Cluster)> = None;
        for part in parts.into_iter().filter(is_chosen) {
            let bindings = match part {
                "small" | "soak" => 40,
                "watch" => 10_000,
                _ => BINDINGS,
            };
            let cluster = match running.take().filter(|(size, _)| *size == bindings) {
                Some((_, cluster)) => cluster,
                None => loaded(bindings).await?,
            };
            println!("\n== {part}");
            run(part, &cluster.nodes()[0]).await?;
            running = Some((bindings, cluster));
        }
        Ok(())
    })
}

async fn run(part: &str, node: &Node) -> Result<()> {
    match part {
        "check" | "small" => check::against_rabbitmqctl(node),
        "latency" => check::confirm_latency(node).await,
        "explain" => explain::routing(node).await,
        "contracts" => files::contracts(node),
        "scale" => files::tenfold(node),
        "console" => console::pages(node).await,
        "watch" => watch::cost(node).await,
        _ => watch::soak(node).await,
    }
}

async fn loaded(bindings: usize) -> Result<Cluster> {
    let server = Server::obtain(None)?;
    let cluster = Cluster::start(&server, 1, &Options::default()).await?;
    eprintln!(
        "loading {bindings} bindings into RabbitMQ {}",
        server.version()
    );
    unrouted_lab::load(&cluster.nodes()[0], VHOST, bindings).await?;
    Ok(cluster)
}

fn dist(node: &Node) -> [String; 4] {
    [
        "--dist".into(),
        node.dist_address(),
        "--cookie-file".into(),
        node.cookie_file().display().to_string(),
    ]
}

/// Our binary with these words, through `--dist`.
fn through<'w>(dist: &'w [String], words: &[&'w str]) -> Vec<&'w str> {
    [UNROUTED]
        .into_iter()
        .chain(words.iter().copied())
        .chain(dist.iter().map(String::as_str))
        .collect()
}
