//! Starts and stops a lab of one or more nodes.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::install::home;
use crate::node::{free_port, write_script};
use crate::supervised::Supervised;
use crate::{Node, Server};

const MANIFEST: &str = "nodes.json";

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Store {
    Mnesia,
    Khepri,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Without one, the version's own default.
    pub store: Option<Store>,
    /// A folder with `ca.pem`, `server.pem` and `server.key`. Every TLS port then asks for a client certificate.
    pub tls: Option<PathBuf>,
    /// More lines for `rabbitmq.conf`.
    pub configuration: Vec<String>,
    pub plugins: Vec<String>,
}

/// Running nodes. Dropping it ends them and removes their files, and so does our death.
pub struct Cluster {
    nodes: Vec<Node>,
    // Dropped in this order: the nodes would start an epmd of their own if ours went first.
    servers: Vec<Option<Supervised>>,
    _epmd: Supervised,
    _folder: Supervised,
}

impl Cluster {
    pub async fn start(server: &Server, size: usize, options: &Options) -> Result<Self> {
        let (version, series) = (server.version(), server.series());
        ensure!(size > 0, "a lab needs a node");
        ensure!(
            options.store != Some(Store::Khepri) || series >= (3, 13),
            "RabbitMQ {version} has no Khepri; that came with 3.13"
        );
        ensure!(
            options.store != Some(Store::Mnesia) || series < (4, 3),
            "RabbitMQ {version} has no Mnesia; that went with 4.3"
        );
        let folder = tempfile::Builder::new()
            .prefix("run-")
            .tempdir_in(home()?)?
            .keep();
        let cleaner = Supervised::folder(&folder)?;

        // An epmd of its own keeps this lab apart from every other node on the machine, and leaves no daemon behind.
        let epmd_port = free_port()?;
        write_script(
            &folder.join("epmd"),
            server,
            &[],
            &format!("epmd -address 127.0.0.1 -port {epmd_port}"),
        )?;
        let epmd = Supervised::start(&folder.join("epmd"), &folder.join("epmd.log"))?;
        let cookie = format!(
            "{:016x}{:016x}",
            getrandom::u64().ok().context("no random numbers")?,
            fastrand::u64(..)
        );
        let nodes = (0..size)
            .map(|number| Node::create(&folder, number, epmd_port, &cookie, server, options))
            .collect::<Result<Vec<_>>>()?;
        let servers = nodes
            .iter()
            .map(|node| launch(node).map(Some))
            .collect::<Result<_>>()?;
        let cluster = Self {
            nodes,
            servers,
            _epmd: epmd,
            _folder: cleaner,
        };

        for node in &cluster.nodes {
            node.wait_until_ready().await?;
        }
        let first = &cluster.nodes[0];
        for node in &cluster.nodes[1..] {
            node.ctl(&["stop_app"]).await?;
            node.ctl(&["join_cluster", &first.name]).await?;
            node.ctl(&["start_app"]).await?;
        }
        if options.store == Some(Store::Khepri) && series < (4, 2) {
            first
                .ctl(&["eval", "ok = rabbit_feature_flags:enable(khepri_db)."])
                .await?;
        }
        fs::write(folder.join(MANIFEST), serde_json::to_vec(&cluster.nodes)?)?;
        Ok(cluster)
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Ends a node as a crash would. Its data stays.
    pub fn kill(&mut self, number: usize) {
        self.servers[number] = None;
    }

    /// Starts a node again on its data, killing it first if it runs.
    pub async fn revive(&mut self, number: usize) -> Result<()> {
        self.kill(number);
        let node = &self.nodes[number];
        while std::net::TcpListener::bind(("127.0.0.1", node.dist_port)).is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        self.servers[number] = Some(launch(node)?);
        node.wait_until_ready().await
    }
}

fn launch(node: &Node) -> Result<Supervised> {
    Supervised::start(
        &node.folder.join("rabbitmq-server"),
        &node.folder.join("output"),
    )
}

/// The nodes of a lab that another process runs: the one with this id, or the only one.
pub fn running(id: Option<&str>) -> Result<Vec<Node>> {
    let mut labs: Vec<PathBuf> = fs::read_dir(home()?)?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    labs.retain(|lab| lab.join(MANIFEST).exists() && id.is_none_or(|id| lab.ends_with(id)));
    let read = |lab: &PathBuf| {
        serde_json::from_slice::<Vec<Node>>(&fs::read(lab.join(MANIFEST)).ok()?).ok()
    };
    // A power cut leaves a lab's files behind.
    let is_alive = |nodes: &Vec<Node>| {
        nodes
            .first()
            .is_some_and(|node| std::net::TcpStream::connect(("127.0.0.1", node.epmd_port)).is_ok())
    };
    let mut labs: Vec<Vec<Node>> = labs.iter().filter_map(read).filter(is_alive).collect();
    match labs.len() {
        0 => bail!("no such lab is running; start one with `unrouted lab up`"),
        1 => Ok(labs.remove(0)),
        _ => bail!(
            "several labs are running; choose with --lab: {}",
            labs.iter()
                .map(|nodes| nodes[0].lab_id())
                .collect::<Vec<_>>()
                .join(", ")
        ),
    }
}

impl Node {
    /// What tells this node's lab from others on the machine.
    pub fn lab_id(&self) -> String {
        self.folder
            .parent()
            .and_then(|lab| lab.file_name())
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }
}
