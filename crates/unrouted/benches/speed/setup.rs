//! The node that a benchmark runs on, and command lines that lead to it.

use anyhow::Result;
use unrouted_lab::{Cluster, Node, Options, Server};

pub(crate) const LARGE_NODE_BINDINGS: usize = 100_000;
pub(crate) const VHOST: &str = "scale";
pub(crate) const UNROUTED: &str = env!("CARGO_BIN_EXE_unrouted");

/// Starts a cluster of one node, and gives [`VHOST`] this many bindings. Without a version, the
/// node has the lab's default.
pub(crate) async fn loaded_node(version: Option<&str>, bindings: usize) -> Result<Cluster> {
    let server = Server::obtain(version)?;
    let cluster = Cluster::start(&server, 1, &Options::default()).await?;
    let version = server.version();
    eprintln!("loading {bindings} bindings into RabbitMQ {version}");
    unrouted_lab::load(&cluster.nodes()[0], VHOST, bindings).await?;
    Ok(cluster)
}

pub(crate) fn dist_options(node: &Node) -> [String; 4] {
    [
        "--dist".into(),
        node.dist_address(),
        "--cookie-file".into(),
        node.cookie_file().display().to_string(),
    ]
}

/// The value of `--ctl`, quoted in case the path holds a space.
pub(crate) fn ctl_command(node: &Node) -> String {
    format!("{:?}", node.ctl_path())
}

/// The command line of `unrouted check --dist`.
pub(crate) fn check_over_dist(node: &Node) -> Vec<String> {
    let mut command = vec![UNROUTED.to_owned(), "check".to_owned()];
    command.extend(dist_options(node));
    command
}
