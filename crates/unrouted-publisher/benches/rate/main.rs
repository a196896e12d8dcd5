//! The three styles beside amqprs without confirms and the Java client with them, in one run.
//!
//! `cargo bench --bench rate`. It needs a JDK and Debian's `librabbitmq-client-java`.

use std::process::Command;
use std::time::{Duration, Instant};

use amqprs::BasicProperties;
use amqprs::channel::BasicPublishArguments;
use anyhow::{Context, Result, ensure};
use unrouted_lab::{Client, Cluster, Node, Server};
use unrouted_publisher::{Message, Options, Outcome, Publisher};

const QUEUE: &str = "rate";
const MESSAGES: usize = 100_000;
const BODY: usize = 100;
const WINDOW: usize = 2048;
const ROUNDS: usize = 5;
const JARS: &str =
    "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar";
const WAYS: [&str; 5] = [
    "amqprs, no confirms",
    "Java client, asynchronous confirms",
    "window",
    "batches of 500",
    "wait for each",
];

#[tokio::main]
async fn main() -> Result<()> {
    let cluster = Cluster::start(&Server::obtain(None)?, 1, &Default::default()).await?;
    let node = &cluster.nodes()[0];
    let mut client = Client::connect(node, "/").await?;
    client.queue(QUEUE, &serde_json::Value::Null).await?;
    // The ways take turns, so that a slow spell of the machine hits them all.
    let mut rates = WAYS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (way, rates) in rates.iter_mut().enumerate() {
            let count = if way == 4 { MESSAGES / 10 } else { MESSAGES };
            let time = match way {
                0 => untracked(node, count).await?,
                1 => java(node, count)?,
                style => ours(node, style, count).await?,
            };
            ensure!(
                client.purge(QUEUE).await? as usize == count,
                "{} lost messages",
                WAYS[way]
            );
            rates.push(count as f64 / time.as_secs_f64());
        }
    }
    let medians = rates.map(|mut rates| {
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    });
    for (way, rate) in WAYS.iter().zip(medians) {
        println!(
            "{way:<36} {rate:>7.0} a second  {:>4.0}% of amqprs  {:>4.0}% of Java",
            100.0 * rate / medians[0],
            100.0 * rate / medians[1]
        );
    }
    Ok(())
}

/// Timed until the queue has them all, since nothing else says that the broker has kept up.
async fn untracked(node: &Node, count: usize) -> Result<Duration> {
    let arguments = amqprs::connection::OpenConnectionArguments::new(
        "127.0.0.1",
        node.amqp_port,
        "guest",
        "guest",
    );
    let (connection, mut observer) = (
        amqprs::connection::Connection::open(&arguments).await?,
        Client::connect(node, "/").await?,
    );
    let (channel, started) = (connection.open_channel(None).await?, Instant::now());
    for _ in 0..count {
        channel
            .basic_publish(
                BasicProperties::default(),
                vec![0; BODY],
                BasicPublishArguments::new("", QUEUE),
            )
            .await?;
    }
    while (observer.depth(QUEUE).await? as usize) < count {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(started.elapsed())
}

fn java(node: &Node, count: usize) -> Result<Duration> {
    let mut java = Command::new("java");
    java.args([
        "-cp",
        JARS,
        concat!(env!("CARGO_MANIFEST_DIR"), "/benches/rate/Confirms.java"),
        &node.amqp_port.to_string(),
        QUEUE,
    ]);
    let output = java
        .args([count, WINDOW, BODY].map(|number| number.to_string()))
        .output()
        .context("cannot run java")?;
    ensure!(
        output.status.success(),
        "java failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(Duration::from_secs_f64(
        String::from_utf8(output.stdout)?.trim().parse()?,
    ))
}

async fn ours(node: &Node, style: usize, count: usize) -> Result<Duration> {
    let publisher = Publisher::connect(Options::new(&node.amqp_uri())?.window(WINDOW)).await?;
    let (messages, started) = (
        (0..count).map(|_| Message::new("", QUEUE, vec![0; BODY])),
        Instant::now(),
    );
    let batches = publisher.batches(500, Duration::from_millis(10), drop);
    for message in messages {
        match style {
            2 => drop(publisher.send(message).await?),
            3 => batches.push(message).await?,
            _ => ensure!(publisher.publish(message).await? == Outcome::Confirmed),
        }
    }
    batches.finish().await;
    publisher.close().await;
    Ok(started.elapsed())
}
