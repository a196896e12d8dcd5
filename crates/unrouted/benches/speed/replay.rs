//! Moves the same messages with `replay`, and with a shovel that acks on confirm.
//!
//! The shovel has its default prefetch of 1,000, and runs inside the node without a socket. Each
//! time runs from the command, or the shovel's declaration, until the target has every message.

use std::time::{Duration, Instant};

use amqprs::BasicProperties;
use amqprs::channel::BasicPublishArguments;
use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::sleep;
use unrouted_lab::{Client, Cluster, Node, Options, Server};

use crate::support::unrouted;

const MESSAGES: u32 = 100_000;
const BODY: [u8; 200] = [b'x'; 200];
const RUNS: usize = 3;

pub(crate) async fn against_a_shovel() -> Result<()> {
    for version in ["3.13.7", "4.2.5"] {
        let mut options = Options::default();
        options.plugins = vec!["rabbitmq_shovel".into()];
        let cluster = Cluster::start(&Server::obtain(Some(version))?, 1, &options).await?;
        let node = &cluster.nodes()[0];
        for kind in ["classic", "quorum"] {
            let mut by_shovel = Vec::new();
            let mut by_replay = Vec::new();
            for _ in 0..RUNS {
                by_shovel.push(time_move(node, kind, with_shovel).await?);
                by_replay.push(time_move(node, kind, with_replay).await?);
            }
            by_shovel.sort_by(f64::total_cmp);
            by_replay.sort_by(f64::total_cmp);
            let ratio = by_shovel[RUNS / 2] / by_replay[RUNS / 2];
            println!(
                "{version}, {kind}: shovel {by_shovel:.1?} s, replay {by_replay:.1?} s; by the \
                 medians, replay is {ratio:.2} times as fast"
            );
        }
    }
    Ok(())
}

async fn with_shovel(node: &Node) -> Result<()> {
    let shovel = json!({
        "src-uri": "amqp://", "src-queue": "source", "dest-uri": "amqp://", "dest-queue": "target",
        "ack-mode": "on-confirm", "src-delete-after": "queue-length",
    });
    let definition = Some(json!({"value": shovel}));
    node.api("PUT", "parameters/shovel/%2F/move", definition)
        .await?;
    Ok(())
}

async fn with_replay(node: &Node) -> Result<()> {
    let replay = unrouted("replay --queue source --to-queue target --apply --reason benchmark");
    let replay = replay.args(["--api", &node.api_url()]);
    tokio::task::spawn_blocking(|| replay.run().exits(0)).await?;
    Ok(())
}

/// In seconds. Both queues are new.
async fn time_move(
    node: &Node,
    kind: &str,
    mover: impl AsyncFnOnce(&Node) -> Result<()>,
) -> Result<f64> {
    let mut client = Client::connect(node, "/").await?;
    for queue in ["source", "target"] {
        client.queue(queue, &json!({"x-queue-type": kind})).await?;
    }
    let persistent = BasicProperties::default().with_persistence(true).finish();
    let channel = client.channel().await?;
    for _ in 0..MESSAGES {
        let address = BasicPublishArguments::new("", "source");
        channel
            .basic_publish(persistent.clone(), BODY.into(), address)
            .await?;
    }
    wait_until_full(&mut client, "source").await?;
    // The queue finishes writing to disk.
    sleep(Duration::from_secs(1)).await;

    let started = Instant::now();
    mover(node).await?;
    wait_until_full(&mut client, "target").await?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(client.depth("source").await? == 0, "messages were left");
    while node
        .api("GET", "parameters/shovel/%2F/move", None)
        .await
        .is_ok()
    {
        sleep(Duration::from_millis(50)).await;
    }
    for queue in ["source", "target"] {
        node.api("DELETE", &format!("queues/%2F/{queue}"), None)
            .await?;
    }
    Ok(seconds)
}

async fn wait_until_full(client: &mut Client, queue: &str) -> Result<()> {
    while client.depth(queue).await? < MESSAGES {
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
