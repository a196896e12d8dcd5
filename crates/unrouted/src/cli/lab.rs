//! `unrouted lab`: runs a throwaway RabbitMQ, and breaks its bindings.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use unrouted_core::phrase::count;
use unrouted_lab::{Cluster, Damage, Fault, Node, Options, Reach, Server, Store, teaching};

use crate::exit::Exit;
use crate::render::{self, BOLD, FormatOption, paint};

const DEFAULT_VHOST: &str = "/";
const DEFAULT_EXCHANGE: &str = teaching::TARGET.0;
const DEFAULT_QUEUE: &str = teaching::TARGET.1;
const DEFAULT_KEY: &str = teaching::TARGET.2;

/// Run a throwaway RabbitMQ on this machine, and break its bindings
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted lab up --nodes 3        # leave it running; Ctrl-C removes it
  unrouted lab break restart       # in another terminal")]
pub(super) struct Lab {
    #[command(subcommand)]
    command: LabCommand,
}

#[derive(clap::Subcommand)]
enum LabCommand {
    /// Start real nodes with example traffic, show how to connect, and run until Ctrl-C
    #[command(after_help = "Example:\n  unrouted lab up --rabbitmq 4.2.5 --break last-edge")]
    Up(LabUp),
    /// Break bindings in a running lab
    #[command(after_help = "Example:\n  unrouted lab break trie-binding --node 1")]
    Break(LabBreak),
    /// Install RabbitMQ versions now, so that a lab starts faster later
    #[command(after_help = "Example:\n  unrouted lab install 3.13.7 4.2.5")]
    Install {
        /// The RabbitMQ versions to install
        #[arg(required = true)]
        versions: Vec<String>,
    },
}

#[derive(clap::Args)]
struct LabUp {
    /// The RabbitMQ version. If it is missing, micromamba or conda installs it
    /// [default: 3.13.7, or the installed server]
    #[arg(long, env = "UNROUTED_RABBITMQ", value_name = "VERSION")]
    rabbitmq: Option<String>,
    /// How many nodes to start, from 1 to 5
    #[arg(
        long,
        env = "UNROUTED_NODES",
        default_value = "1",
        value_parser = clap::value_parser!(u8).range(1..=5)
    )]
    nodes: u8,
    /// The database in which RabbitMQ keeps its bindings. Some ways to break them need a certain
    /// one [default: that of the RabbitMQ version]
    #[arg(long, env = "UNROUTED_STORE")]
    store: Option<StoreName>,
    /// Break bindings as soon as the lab runs. `unrouted lab break --help` lists the ways
    #[arg(
        long = "break",
        value_name = "HOW",
        value_parser = ways_to_break(),
        hide_possible_values = true
    )]
    how: Option<String>,
    #[command(flatten)]
    format: FormatOption,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StoreName {
    Mnesia,
    Khepri,
}

#[derive(clap::Args)]
struct LabBreak {
    /// How to break the bindings
    #[arg(value_parser = ways_to_break())]
    how: String,
    #[command(flatten)]
    target: DamageTarget,
    /// The id of the lab, if several labs are running
    #[arg(long, value_name = "ID")]
    lab: Option<String>,
    #[command(flatten)]
    format: FormatOption,
}

/// The binding to damage, and the node to damage it on.
#[derive(clap::Args)]
struct DamageTarget {
    /// Damage only this node. The first node is 0 [default: all on Mnesia, the first on Khepri]
    #[arg(long, value_name = "NUMBER")]
    node: Option<usize>,
    /// The vhost of the binding to damage
    #[arg(long, default_value = DEFAULT_VHOST, value_name = "NAME")]
    vhost: String,
    /// The exchange of the binding to damage
    #[arg(long, default_value = DEFAULT_EXCHANGE, value_name = "NAME")]
    exchange: String,
    /// The queue of the binding to damage
    #[arg(long, default_value = DEFAULT_QUEUE, value_name = "NAME")]
    queue: String,
    /// The routing key of the binding to damage
    #[arg(long, default_value = DEFAULT_KEY, value_name = "KEY")]
    routing_key: String,
}

impl Default for DamageTarget {
    fn default() -> Self {
        Self {
            node: None,
            vhost: DEFAULT_VHOST.into(),
            exchange: DEFAULT_EXCHANGE.into(),
            queue: DEFAULT_QUEUE.into(),
            routing_key: DEFAULT_KEY.into(),
        }
    }
}

fn ways_to_break() -> PossibleValuesParser {
    let restart = PossibleValue::new("restart").help(
        "Restarts a node while clients declare their queues again. Needs Mnesia and several nodes",
    );
    let mut ways = vec![restart];
    for fault in Fault::ALL {
        ways.push(PossibleValue::new(fault.name).help(fault.effect));
    }
    PossibleValuesParser::new(ways)
}

impl Lab {
    pub(super) async fn run(self) -> Result<Exit> {
        match self.command {
            LabCommand::Up(up) => up.run_until_signal().await?,
            LabCommand::Break(request) => request.run().await?,
            LabCommand::Install { versions } => {
                for version in &versions {
                    Server::obtain(Some(version))?;
                }
            }
        }
        Ok(Exit::Success)
    }
}

impl LabUp {
    async fn run_until_signal(&self) -> Result<()> {
        let server = Server::obtain(self.rabbitmq.as_deref())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        // A signal drops the future that owns the cluster, and the cluster then cleans up.
        tokio::select! {
            result = self.run(&server) => result?,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        render::remark("lab", "stopped the nodes and removed their files");
        Ok(())
    }

    /// Starts the nodes, declares the example topology, applies `--break`, prints how to connect,
    /// and then publishes example traffic for ever. It returns only if one of those steps fails.
    async fn run(&self, server: &Server) -> Result<()> {
        let size = usize::from(self.nodes);
        let what = format!("{} of RabbitMQ {}", count(size, "node"), server.version());
        render::remark("lab", format_args!("starting {what}"));

        let mut options = Options::default();
        options.store = self.store.map(|store| match store {
            StoreName::Mnesia => Store::Mnesia,
            StoreName::Khepri => Store::Khepri,
        });
        let cluster = Cluster::start(server, size, &options).await?;
        let nodes = cluster.nodes();
        // `lab break restart` restarts the first node, so the queues live on the last.
        let last_node = &nodes[size - 1];
        teaching::declare(last_node).await?;

        let damage_report = match &self.how {
            Some(how) => Some(break_bindings(nodes, how, &DamageTarget::default()).await?),
            None => None,
        };
        let addresses: Vec<Value> = nodes.iter().map(addresses_as_json).collect();
        let json = json!({"lab": last_node.lab_id(), "nodes": addresses, "broken": damage_report});
        self.format.print(&json, |out| {
            write_addresses(out, nodes)?;
            write_traffic(out)?;
            write_next_steps(out, nodes)?;
            if let Some(report) = &damage_report {
                writeln!(out, "{report}")?;
            }
            writeln!(out, "Ctrl-C stops the lab and removes its files.")
        })?;
        // This never returns, so the `match` needs no arm.
        match teaching::keep_publishing(last_node).await {}
    }
}

impl LabBreak {
    async fn run(&self) -> Result<()> {
        let nodes = unrouted_lab::running(self.lab.as_deref())?;
        let report = break_bindings(&nodes, &self.how, &self.target).await?;
        let json = json!({"broken": report});
        self.format.print(&json, |out| writeln!(out, "{report}"))?;
        Ok(())
    }
}

/// Breaks bindings in one of the [`ways_to_break`], and says what it did.
async fn break_bindings(nodes: &[Node], how: &str, target: &DamageTarget) -> Result<String> {
    match Fault::named(how) {
        Some(fault) => damage_binding(nodes, fault, target).await,
        // clap allows only one way that is not a `Fault`, and that is "restart".
        None => restart_first_node(nodes, &target.vhost).await,
    }
}

async fn restart_first_node(nodes: &[Node], vhost: &str) -> Result<String> {
    let incident = unrouted_lab::restart_incident(nodes, vhost).await?;
    Ok(format!(
        "Restarted {}. Exchange {:?} now has {} out of {}. Run `unrouted check` to see the damage.",
        nodes[0].name,
        incident.exchange,
        count(incident.dead.len(), "dead binding"),
        incident.listed.len()
    ))
}

async fn damage_binding(nodes: &[Node], fault: Fault, target: &DamageTarget) -> Result<String> {
    let number = target.node.unwrap_or(0);
    let node = nodes.get(number).with_context(|| {
        let size = count(nodes.len(), "node");
        format!(
            "the lab has no node {number}. It has {size}, and the first is node 0. Give \
             --node a lower number"
        )
    })?;
    let damage = Damage {
        fault,
        reach: match target.node {
            Some(_) => Reach::OneNode,
            None => Reach::AllNodes,
        },
        vhost: &target.vhost,
        exchange: &target.exchange,
        queue: &target.queue,
        key: &target.routing_key,
    };
    node.damage(&[damage]).await?;
    Ok(format!(
        "Damaged the binding {:?} from exchange {:?} to queue {:?}.\n{}: {}.",
        damage.key, damage.exchange, damage.queue, fault.name, fault.effect
    ))
}

fn addresses_as_json(node: &Node) -> Value {
    json!({
        "name": node.name,
        "dist": node.dist_address(),
        "cookie_file": node.cookie_file(),
        "ctl": node.ctl_path(),
        "api": node.api_url(),
        "amqp": node.amqp_uri(),
    })
}

fn write_addresses(out: &mut dyn Write, nodes: &[Node]) -> io::Result<()> {
    for node in nodes {
        let dist = node.dist_address();
        let cookie_file = node.cookie_file();
        writeln!(out, "{}", paint(BOLD, &node.name))?;
        writeln!(out, "  --api {}", node.api_url())?;
        writeln!(out, "  --amqp {}", node.amqp_uri())?;
        writeln!(out, "  --dist {dist} --cookie-file {cookie_file:?}")?;
        writeln!(out, "  --ctl {:?}", node.ctl_path())?;
    }
    Ok(())
}

fn write_traffic(out: &mut dyn Write) -> io::Result<()> {
    let heading = "The lab publishes these messages every second";
    writeln!(out, "\n{}", paint(BOLD, heading))?;
    for (exchange, key, format, outcome) in teaching::MESSAGES {
        write!(out, "  to {exchange:?} with key {key:?}")?;
        if !format.is_empty() {
            write!(out, " and header format={format}")?;
        }
        writeln!(out, ": {outcome}")?;
    }
    Ok(())
}

fn write_next_steps(out: &mut dyn Write, nodes: &[Node]) -> io::Result<()> {
    let first = &nodes[0];
    let how = match nodes.len() {
        1 => "trie-binding",
        _ => "restart",
    };
    writeln!(out, "\n{}", paint(BOLD, "Try this in another terminal"))?;
    // Each of these variables would override the lab's addresses, or add another broker's.
    writeln!(
        out,
        "  unset UNROUTED_CONNECTION UNROUTED_RABBITMQADMIN UNROUTED_FROM UNROUTED_AMQP \
         UNROUTED_PROMETHEUS"
    )?;
    writeln!(
        out,
        "  export UNROUTED_DIST={} UNROUTED_COOKIE_FILE={:?} UNROUTED_API={}",
        first.dist_address(),
        first.cookie_file(),
        first.api_url()
    )?;
    writeln!(out, "  unrouted lab break {how}")?;
    writeln!(out, "  unrouted check\n")?;
    writeln!(
        out,
        "If you give a command an address or --connection, it ignores the exported addresses."
    )
}
