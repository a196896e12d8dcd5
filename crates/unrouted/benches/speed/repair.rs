//! How long after a node's return publishes reach every queue again, with `watch --repair` at its
//! default pace and nobody acting.
//!
//! A restart alone kills bindings only in a Mnesia cluster. Elsewhere the lab kills one just after
//! a real restart, and a client then declares it again, as an application would.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::time::sleep;
use unrouted_lab::{
    Client, Cluster, Damage, Fault, Node, Options, Reach, Server, restart_under_clients,
};

use crate::setup::dist_options;
use crate::support::{Service, unrouted};

const RUNS: usize = 3;
const GIVE_UP_AFTER: Duration = Duration::from_secs(120);

/// Bindings that a restart has put at risk.
struct Restarted {
    exchange: String,
    /// The queue and the key of each.
    bindings: Vec<(String, String)>,
    returned_at: Instant,
}

pub(crate) async fn time_to_recover() -> Result<()> {
    for (version, size) in [("3.13.7", 1), ("3.13.7", 3), ("4.2.5", 1), ("4.2.5", 3)] {
        let server = Server::obtain(Some(version))?;
        let cluster = Cluster::start(&server, size, &Options::default()).await?;
        let nodes = cluster.nodes();
        let dies_by_itself = version == "3.13.7" && size > 1;
        let mut seconds = Vec::new();
        for run in 0..RUNS {
            // Each run has a new watcher with a new journal, so that none backs off.
            let watch = unrouted("watch --listen 127.0.0.1:0 --repair --reason benchmark");
            let watcher = Service::start(watch.args(dist_options(&nodes[size - 1])));
            // The second check is the last that the watcher's own start brings.
            watcher.wait_for_checks(2).await;
            let restarted = if dies_by_itself {
                restart_until_bindings_die(nodes, &watcher).await?
            } else {
                restart_and_damage(&nodes[0], &format!("run-{run}")).await?
            };
            let time = time_until_all_are_reached(nodes, &restarted).await?;
            seconds.push(format!("{:.1} s", time.as_secs_f64()));
            while watcher.events("repair-done").is_empty() {
                ensure!(
                    restarted.returned_at.elapsed() < GIVE_UP_AFTER,
                    "no repair ended"
                );
                sleep(Duration::from_millis(100)).await;
            }
        }
        let cause = if dies_by_itself {
            "the restart"
        } else {
            "the lab"
        };
        println!(
            "{version}, cluster of {size}, killed by {cause}: {}",
            seconds.join(", ")
        );
    }
    Ok(())
}

async fn restart_until_bindings_die(nodes: &[Node], watcher: &Service) -> Result<Restarted> {
    for _ in 0..8 {
        let incident = restart_under_clients(nodes, "/").await?;
        let findings = watcher.events("finding-appeared");
        let saw_a_death = findings.iter().any(|event| event["rule"] == "dead-binding");
        if saw_a_death || !incident.dead.is_empty() {
            return Ok(Restarted {
                exchange: incident.exchange.into(),
                bindings: incident.listed,
                returned_at: incident.returned_at,
            });
        }
    }
    bail!("no restart killed a binding")
}

/// `name` is that of the exchange, the queue and the key.
async fn restart_and_damage(node: &Node, name: &str) -> Result<Restarted> {
    let mut client = Client::connect(node, "/").await?;
    client.exchange(name, "topic", &Value::Null).await?;
    client.queue(name, &Value::Null).await?;
    client.bind(name, name, name, &Value::Null).await?;
    node.eval("rabbit:stop().").await?;
    node.eval("rabbit:start().").await?;
    let returned_at = Instant::now();

    // Applications take some seconds to connect again.
    sleep(Duration::from_secs(5)).await;
    let damage = Damage {
        fault: Fault::named("trie-binding").context("the lab lacks this fault")?,
        reach: Reach::AllNodes,
        vhost: "/",
        exchange: name,
        queue: name,
        key: name,
    };
    node.damage(&[damage]).await?;
    let mut client = Client::connect(node, "/").await?;
    client.bind(name, name, name, &Value::Null).await?;
    let reaches = client.reaches(name, name, &Value::Null, name).await?;
    ensure!(!reaches, "the binding did not die");
    Ok(Restarted {
        exchange: name.into(),
        bindings: vec![(name.into(), name.into())],
        returned_at,
    })
}

/// The time from the node's return until a publish through each node has reached each queue. It
/// includes the time that those publishes take.
async fn time_until_all_are_reached(nodes: &[Node], restarted: &Restarted) -> Result<Duration> {
    let exchange = &restarted.exchange;
    for node in nodes {
        let mut client = Client::connect(node, "/").await?;
        for (queue, key) in &restarted.bindings {
            while !client.reaches(exchange, key, &Value::Null, queue).await? {
                ensure!(
                    restarted.returned_at.elapsed() < GIVE_UP_AFTER,
                    "{key} stays dead"
                );
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    Ok(restarted.returned_at.elapsed())
}
