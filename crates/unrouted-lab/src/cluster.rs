//! Starts and stops a lab of one or more nodes, and finds the labs that other processes run.
//!
//! A lab is a throwaway RabbitMQ cluster on loopback. epmd is Erlang's name server, through which
//! the nodes find each other.

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::install::{Server, lab_home};
use crate::node::Node;
use crate::node_files;
use crate::options::{Options, Store};
use crate::ports::{self, ReservedPorts};
use crate::preload;
use crate::supervised::Supervised;

/// The file in a lab's folder that lists its nodes. It is written when they are all ready.
const MANIFEST: &str = "nodes.json";

/// Running nodes. They are stopped, and their files are removed, when this value is dropped or
/// this process ends.
pub struct Cluster {
    nodes: Vec<Node>,
    // Fields are dropped in this order. If epmd ended first, the nodes would start another one.
    /// The process of each node. `None` for a node that has been killed.
    processes: Vec<Option<Supervised>>,
    _epmd: Supervised,
    _folder_remover: Supervised,
    _ports: ReservedPorts,
}

impl Cluster {
    /// Starts `size` nodes, joins them into one cluster, and waits until all are ready.
    pub async fn start(server: &Server, size: usize, options: &Options) -> Result<Self> {
        ensure!(
            size > 0,
            "a lab needs at least one node. Ask for one node or more"
        );
        ensure_store_exists(server, options.store)?;

        let folder = tempfile::Builder::new()
            .prefix("run-")
            .tempdir_in(lab_home()?)?
            .keep();
        let folder_remover = Supervised::folder_remover(&folder)?;
        let mut ports = ReservedPorts::default();
        let epmd_port = ports.reserve()?;
        let epmd = start_epmd(server, &folder, epmd_port)?;

        let cookie = random_cookie()?;
        let mut nodes = Vec::new();
        let mut processes = Vec::new();
        for number in 0..size {
            let node = Node::new(&folder, number, epmd_port, &mut ports, options)?;
            node_files::write_all(&node, &cookie, server, options)?;
            processes.push(Some(start_server(&node)?));
            nodes.push(node);
        }
        // From here on, an error drops the cluster, which stops its parts in the order of the
        // fields.
        let cluster = Self {
            nodes,
            processes,
            _epmd: epmd,
            _folder_remover: folder_remover,
            _ports: ports,
        };

        for node in &cluster.nodes {
            node.wait_until_ready().await?;
        }
        let first = &cluster.nodes[0];
        preload::save_script(first, server).await?;
        for node in &cluster.nodes[1..] {
            join(node, first, server).await?;
        }
        if options.store == Some(Store::Khepri) && !server.defaults_to_khepri() {
            let enable_khepri = "ok = rabbit_feature_flags:enable(khepri_db).";
            first.eval(enable_khepri).await?;
        }
        fs::write(folder.join(MANIFEST), serde_json::to_vec(&cluster.nodes)?)?;
        Ok(cluster)
    }

    /// The nodes, in the order of their numbers.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Ends a node as a crash would. Its data stays.
    pub fn kill(&mut self, number: usize) {
        self.processes[number] = None;
    }

    /// Starts a node again on its data. If the node is running, it is killed first.
    pub async fn revive(&mut self, number: usize) -> Result<()> {
        self.kill(number);
        let node = &self.nodes[number];
        // The killed process may still hold the port that the new one needs.
        while !ports::is_free(node.dist_port) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.processes[number] = Some(start_server(node)?);
        node.wait_until_ready().await
    }

    /// Stops a node in order, and starts another version on its data. `options` must be those that
    /// the lab was started with.
    pub async fn upgrade(
        &mut self,
        number: usize,
        server: &Server,
        options: &Options,
    ) -> Result<()> {
        self.nodes[number].eval("rabbit:stop().").await?;
        self.kill(number);
        node_files::write_scripts(&self.nodes[number], server, options)?;
        self.revive(number).await
    }
}

/// Does what rabbitmqctl's `stop_app`, `join_cluster` and `start_app` do.
async fn join(node: &Node, member: &Node, server: &Server) -> Result<()> {
    let function = if server.series() >= (3, 13) {
        "rabbit_db_cluster:join"
    } else {
        "rabbit_mnesia:join_cluster"
    };
    let member = &member.name;
    node.eval("rabbit:stop().").await?;
    node.eval(&format!("{function}('{member}', disc).")).await?;
    node.eval("rabbit:start().").await?;
    Ok(())
}

fn ensure_store_exists(server: &Server, store: Option<Store>) -> Result<()> {
    let version = server.version();
    match store {
        Some(Store::Khepri) if server.series() < (3, 13) => {
            bail!(
                "RabbitMQ {version} has no Khepri. Use --store mnesia, or choose RabbitMQ \
                 3.13 or later with --rabbitmq"
            )
        }
        Some(Store::Mnesia) if server.series() >= (4, 3) => {
            bail!(
                "RabbitMQ {version} has no Mnesia. Use --store khepri, or choose RabbitMQ \
                 4.2 or earlier with --rabbitmq"
            )
        }
        _ => Ok(()),
    }
}

/// Starts an epmd for this lab alone. That keeps the lab's nodes apart from all others on the
/// machine, and leaves no daemon behind.
fn start_epmd(server: &Server, folder: &Path, port: u16) -> Result<Supervised> {
    let script = folder.join("epmd");
    let command = format!("epmd -address 127.0.0.1 -port {port}");
    node_files::write_script(&script, server, &[], &command)?;
    Supervised::start(&script, &folder.join("epmd.log"))
}

fn start_server(node: &Node) -> Result<Supervised> {
    Supervised::start(&node.folder.join("rabbitmq-server"), &node.output_file())
}

fn random_cookie() -> Result<String> {
    let secret = getrandom::u64().ok().context(
        "the system gave no random number for the lab's Erlang cookie. Check that \
         /dev/urandom can be read",
    )?;
    Ok(format!("{secret:016x}{:016x}", fastrand::u64(..)))
}

/// The nodes of a lab that another process runs: the lab with this id, or else the only lab.
pub fn running(id: Option<&str>) -> Result<Vec<Node>> {
    let mut labs = Vec::new();
    for entry in fs::read_dir(lab_home()?)?.flatten() {
        let folder = entry.path();
        if id.is_none_or(|id| folder.ends_with(id))
            && let Some(nodes) = nodes_if_running(&folder)
        {
            labs.push(nodes);
        }
    }
    if labs.len() > 1 {
        let ids: Vec<String> = labs.iter().map(|nodes| nodes[0].lab_id()).collect();
        bail!(
            "several labs are running. Choose one with --lab: {}",
            ids.join(", ")
        );
    }
    labs.pop().with_context(|| match id {
        Some(id) => format!(
            "lab {id:?} is not running. Check the id, or start a lab with `unrouted lab up`"
        ),
        None => "no lab is running. Start one with `unrouted lab up`".to_owned(),
    })
}

fn nodes_if_running(lab_folder: &Path) -> Option<Vec<Node>> {
    let manifest = fs::read(lab_folder.join(MANIFEST)).ok()?;
    let nodes: Vec<Node> = serde_json::from_slice(&manifest).ok()?;
    // A power cut leaves a lab's files behind, so the lab counts only if its epmd answers.
    TcpStream::connect(("127.0.0.1", nodes.first()?.epmd_port)).ok()?;
    Some(nodes)
}
