use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use unrouted_core::phrase::count;
use unrouted_lab::{Cluster, Damage, Fault, Node, Options, Reach, Server, Store, teaching};

use crate::exit::Exit;
use crate::render::{self, BOLD, FormatOption, paint};

/// Run a throwaway RabbitMQ on loopback, and break its bindings
#[derive(clap::Args)]
#[command(after_help = "Example:
  unrouted lab up --nodes 3        # leave it running; Ctrl-C removes it
  unrouted lab break restart       # in another terminal")]
pub(super) struct Lab {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start real nodes with a small topology and traffic, say how to connect, and run until Ctrl-C
    #[command(after_help = "Example:\n  unrouted lab up --rabbitmq 4.2.5 --break last-edge")]
    Up(Up),
    /// Break bindings in a running lab
    #[command(after_help = "Example:\n  unrouted lab break trie-binding --node 1")]
    Break(Break),
    /// Install RabbitMQ versions ahead of time
    #[command(after_help = "Example:\n  unrouted lab install 3.13.7 4.2.5")]
    Install {
        #[arg(required = true)]
        versions: Vec<String>,
    },
}

#[derive(clap::Args)]
struct Up {
    /// The version; installed through micromamba or conda if need be [default: 3.13.7, or the installed server]
    #[arg(long, env = "UNROUTED_RABBITMQ", value_name = "VERSION")]
    rabbitmq: Option<String>,
    /// How many nodes
    #[arg(long, env = "UNROUTED_NODES", default_value = "1", value_parser = clap::value_parser!(u8).range(1..=5))]
    nodes: u8,
    /// The metadata store [default: the version's own]
    #[arg(long, env = "UNROUTED_STORE", value_parser = ["mnesia", "khepri"])]
    store: Option<String>,
    /// Break bindings at once, as `lab break` does
    #[arg(long = "break", value_name = "HOW", value_parser = ways_to_break(), hide_possible_values = true)]
    how: Option<String>,
    #[command(flatten)]
    format: FormatOption,
}

#[derive(clap::Args)]
struct Break {
    #[arg(value_parser = ways_to_break())]
    how: String,
    /// Damage only this node, counted from 0 [default: all on Mnesia, the first on Khepri]
    #[arg(long, value_name = "NUMBER")]
    node: Option<usize>,
    #[arg(long, default_value = "/", value_name = "NAME")]
    vhost: String,
    /// The source of the binding to hit
    #[arg(long, default_value = teaching::TARGET.0, value_name = "NAME")]
    exchange: String,
    /// Its queue
    #[arg(long, default_value = teaching::TARGET.1, value_name = "NAME")]
    queue: String,
    /// Its key
    #[arg(long, default_value = teaching::TARGET.2, value_name = "KEY")]
    routing_key: String,
    /// Which lab, if several are running
    #[arg(long, value_name = "ID")]
    lab: Option<String>,
    #[command(flatten)]
    format: FormatOption,
}

fn ways_to_break() -> PossibleValuesParser {
    let restart = PossibleValue::new("restart")
        .help("Mnesia, several nodes: restart one while clients declare their queues again");
    PossibleValuesParser::new(
        [restart]
            .into_iter()
            .chain(Fault::ALL.map(|fault| PossibleValue::new(fault.name).help(fault.effect))),
    )
}

impl Lab {
    pub(super) async fn run(self) -> Result<Exit> {
        match self.action {
            Action::Up(up) => {
                let server = Server::obtain(up.rabbitmq.as_deref())?;
                let (mut interrupt, mut terminate) = (
                    signal(SignalKind::interrupt())?,
                    signal(SignalKind::terminate())?,
                );
                // Dropping the future drops the cluster, which cleans up.
                tokio::select! {
                    result = up.run(&server) => result?,
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                render::remark("lab", "stopped, and its files removed");
            }
            Action::Break(order) => {
                let nodes = unrouted_lab::running(order.lab.as_deref())?;
                let target = (
                    order.exchange.as_str(),
                    order.queue.as_str(),
                    order.routing_key.as_str(),
                );
                let done =
                    break_bindings(&nodes, &order.how, order.node, &order.vhost, target).await?;
                order
                    .format
                    .print(&json!({"broken": done}), |out| writeln!(out, "{done}"))?;
            }
            Action::Install { versions } => versions
                .iter()
                .try_for_each(|version| Server::obtain(Some(version)).map(drop))?,
        }
        Ok(Exit::Well)
    }
}

impl Up {
    async fn run(&self, server: &Server) -> Result<()> {
        render::remark(
            "lab",
            format_args!(
                "starting {} of RabbitMQ {}",
                count(self.nodes.into(), "node"),
                server.version()
            ),
        );
        let mut options = Options::default();
        options.store = self.store.as_deref().map(|store| {
            if store == "khepri" {
                Store::Khepri
            } else {
                Store::Mnesia
            }
        });
        let cluster = Cluster::start(server, self.nodes.into(), &options).await?;
        // The last node is the one that `break restart` leaves alone.
        let (nodes, host) = (
            cluster.nodes(),
            &cluster.nodes()[usize::from(self.nodes) - 1],
        );
        teaching::declare(host).await?;
        let broken = match &self.how {
            Some(how) => Some(break_bindings(nodes, how, None, "/", teaching::TARGET).await?),
            None => None,
        };
        let describe = |node: &Node| {
            let (ctl, cookie) = (node.ctl_path(), node.cookie_file());
            json!({"name": node.name, "dist": node.dist_address(), "cookie_file": cookie, "ctl": ctl, "api": node.api_url(), "amqp": node.amqp_uri()})
        };
        let json = json!({"lab": host.lab_id(), "nodes": nodes.iter().map(describe).collect::<Vec<_>>(), "broken": broken});
        self.format
            .print(&json, |out| write_directions(out, nodes, broken.as_deref()))?;
        match teaching::keep_publishing(host).await {}
    }
}

async fn break_bindings(
    nodes: &[Node],
    how: &str,
    only: Option<usize>,
    vhost: &str,
    (exchange, queue, key): (&str, &str, &str),
) -> Result<String> {
    let Some(fault) = Fault::named(how) else {
        let incident = unrouted_lab::restart_incident(nodes, vhost).await?;
        let (dead, listed) = (
            incident.dead.len(),
            count(incident.listed.len(), "listed binding"),
        );
        return Ok(format!(
            "Restarted {}. Real publishes now miss {dead} of the {listed} of exchange {:?}.",
            nodes[0].name, incident.exchange
        ));
    };
    let node = nodes
        .get(only.unwrap_or(0))
        .with_context(|| format!("the lab has only {}", count(nodes.len(), "node")))?;
    let reach = if only.is_some() {
        Reach::OneNode
    } else {
        Reach::AllNodes
    };
    node.damage(&[Damage {
        fault,
        reach,
        vhost,
        exchange,
        queue,
        key,
    }])
    .await?;
    Ok(format!(
        "Damaged the binding {key:?} from {exchange:?} to {queue:?} ({}).",
        fault.effect
    ))
}

fn write_directions(out: &mut dyn Write, nodes: &[Node], broken: Option<&str>) -> io::Result<()> {
    for node in nodes {
        writeln!(
            out,
            "{}\n  --api {}\n  --amqp {}",
            paint(BOLD, &node.name),
            node.api_url(),
            node.amqp_uri()
        )?;
        writeln!(
            out,
            "  --dist {} --cookie-file {:?}\n  --ctl {:?}",
            node.dist_address(),
            node.cookie_file(),
            node.ctl_path()
        )?;
    }
    writeln!(out, "\n{}", paint(BOLD, "Published every second"))?;
    for (exchange, key, format, fate) in teaching::MESSAGES {
        let header = if format.is_empty() {
            String::new()
        } else {
            format!(" and header format={format}")
        };
        writeln!(out, "  to {exchange:?} with key {key:?}{header}: {fate}")?;
    }
    writeln!(out, "\n{}", paint(BOLD, "In another terminal"))?;
    // Each of these would beat the lab's addresses, or add another broker's beside them.
    writeln!(
        out,
        "  unset UNROUTED_CONNECTION UNROUTED_RABBITMQADMIN UNROUTED_FROM UNROUTED_AMQP UNROUTED_PROMETHEUS"
    )?;
    writeln!(
        out,
        "  export UNROUTED_DIST={} UNROUTED_COOKIE_FILE={:?} UNROUTED_API={}",
        nodes[0].dist_address(),
        nodes[0].cookie_file(),
        nodes[0].api_url()
    )?;
    writeln!(
        out,
        "  unrouted lab break {}\n  unrouted check\n",
        if nodes.len() > 1 {
            "restart"
        } else {
            "trie-binding"
        }
    )?;
    writeln!(
        out,
        "A command with an address or a --connection of its own does not use the exported addresses."
    )?;
    broken.map_or(Ok(()), |broken| writeln!(out, "{broken}"))?;
    writeln!(out, "Ctrl-C stops the lab and removes its files.")
}
