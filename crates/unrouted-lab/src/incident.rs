//! Kills bindings the way production does, with no table touched: by restarting a node of a Mnesia cluster.
//!
//! The survivors delete the lost node's transient queues ten at a time, and remove their trie rows only after the
//! last batch. A client that binds again in between writes the old row anew, and the late removal takes it.

use std::time::Duration;

use amqprs::channel::QueueDeclareArguments;
use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::node::segment;
use crate::{Answer, Client, Node};

const QUEUES: usize = 120;
const CLIENTS: usize = 4;
const ATTEMPTS: usize = 8;
const SERVICES: [&str; 8] = [
    "billing",
    "inventory",
    "shipping",
    "search",
    "audit",
    "mailer",
    "pricing",
    "support",
];

/// What a restart did, as real publishes show it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Incident {
    pub exchange: &'static str,
    /// Queue and key of each binding that is listed and that no node routes, sorted.
    pub dead: Vec<(String, String)>,
    /// The same for every listed binding.
    pub listed: Vec<(String, String)>,
}

const EXCHANGE: &str = "provisioning";

fn binding(number: usize) -> (String, String) {
    let (service, instance) = (SERVICES[number % SERVICES.len()], number / SERVICES.len());
    (
        format!("{service}-{instance:02}"),
        format!("m.event.{service}.{instance:02}"),
    )
}

async fn declare(client: &mut Client, number: usize) -> Result<()> {
    let (queue, key) = binding(number);
    client
        .channel()
        .await?
        .queue_declare(
            QueueDeclareArguments::new(&queue)
                .auto_delete(true)
                .finish(),
        )
        .await?;
    client.bind(EXCHANGE, &queue, &key, &Value::Null).await
}

/// Restarts the first node until that has killed a binding in this vhost. It is a race, and nearly always won at once.
pub async fn restart_incident(nodes: &[Node], vhost: &str) -> Result<Incident> {
    let [victim, survivors @ ..] = nodes else {
        bail!("there is no node")
    };
    ensure!(
        !survivors.is_empty(),
        "a restart kills bindings only in a cluster; start the lab with --nodes 3"
    );
    let store = victim
        .ctl(&["eval", "catch rabbit_khepri:is_enabled()."])
        .await?;
    ensure!(
        store.trim() != "true",
        "a restart kills bindings only on Mnesia; start the lab with --store mnesia"
    );
    for _ in 0..ATTEMPTS {
        restart_once(victim, survivors, vhost).await?;
        let incident = observe(nodes, vhost).await?;
        if !incident.dead.is_empty() {
            return Ok(incident);
        }
    }
    bail!("{ATTEMPTS} restarts killed no binding")
}

async fn restart_once(victim: &Node, survivors: &[Node], vhost: &str) -> Result<()> {
    let mut home = Client::connect(victim, vhost).await?;
    home.exchange(EXCHANGE, "topic", &Value::Null).await?;
    for number in 0..QUEUES {
        // A queue from an earlier round lives on a survivor.
        home.channel()
            .await?
            .queue_delete(amqprs::channel::QueueDeleteArguments::new(
                &binding(number).0,
            ))
            .await?;
        declare(&mut home, number).await?;
    }
    let (announce, gone) = watch::channel(false);
    let mut clients = JoinSet::new();
    for first in 0..CLIENTS {
        let (node, vhost, mut gone) = (
            survivors[first % survivors.len()].clone(),
            vhost.to_owned(),
            gone.clone(),
        );
        let mut client = Client::connect(&node, &vhost).await?;
        clients.spawn(async move {
            gone.wait_for(|gone| *gone).await?;
            for number in (first..QUEUES).step_by(CLIENTS) {
                recover(&mut client, &node, &vhost, number).await?;
            }
            anyhow::Ok(())
        });
    }
    let dropped = async {
        // The moment at which real clients react.
        while home.connection.is_open() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        announce.send_replace(true);
        Ok(())
    };
    tokio::try_join!(victim.ctl(&["stop_app"]), dropped)?;
    clients
        .join_all()
        .await
        .into_iter()
        .collect::<Result<()>>()?;
    victim.ctl(&["start_app"]).await.map(drop)
}

/// Declares and binds until the broker agrees, as a recovering client library does.
async fn recover(client: &mut Client, node: &Node, vhost: &str, number: usize) -> Result<()> {
    for _ in 0..1000 {
        // The library leaves a call unanswered when the broker closes the connection instead.
        match tokio::time::timeout(Duration::from_secs(20), declare(client, number)).await {
            Ok(Ok(())) => return Ok(()),
            _ => tokio::time::sleep(Duration::from_millis(10)).await,
        }
        if !client.connection.is_open() {
            *client = Client::connect(node, vhost).await?;
        }
    }
    bail!("queue {} could not be declared again", binding(number).0)
}

async fn observe(nodes: &[Node], vhost: &str) -> Result<Incident> {
    let bindings = nodes[0]
        .api(
            "GET",
            &format!("exchanges/{}/{EXCHANGE}/bindings/source", segment(vhost)),
            None,
        )
        .await?;
    let text =
        |binding: &Value, field: &str| binding[field].as_str().unwrap_or_default().to_owned();
    let mut listed: Vec<_> = bindings
        .as_array()
        .into_iter()
        .flatten()
        .map(|b| (text(b, "destination"), text(b, "routing_key")))
        .collect();
    listed.sort();
    let mut dead = listed.clone();
    for node in nodes {
        let mut client = Client::connect(node, vhost).await?;
        for (queue, key) in &listed {
            if client.publish(EXCHANGE, key, &Value::Null, b"").await? != Answer::Returned {
                client.purge(queue).await?;
                dead.retain(|(other, _)| other != queue);
            }
        }
    }
    Ok(Incident {
        exchange: EXCHANGE,
        dead,
        listed,
    })
}
