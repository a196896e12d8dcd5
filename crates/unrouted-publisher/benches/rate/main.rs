//! Measures the three ways to publish, and compares them with the Rust client amqprs (without
//! confirms) and with the Java client (with confirms).
//!
//! Run it with `cargo bench --bench rate`. It needs Linux, a JDK and Debian's
//! `librabbitmq-client-java`.

use std::process::Command;
use std::time::{Duration, Instant};

use amqprs::BasicProperties;
use amqprs::channel::BasicPublishArguments;
use amqprs::connection::{Connection, OpenConnectionArguments};
use anyhow::{Context, Result, ensure};
use unrouted_lab::{Client, Cluster, Node, Server};
use unrouted_publisher::{Message, Options, Outcome, Publisher};

const QUEUE: &str = "rate";
const MESSAGES: usize = 100_000;
const BODY_BYTES: usize = 100;
const WINDOW: usize = 2048;
const ROUNDS: usize = 15;
const JARS: &str =
    "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar";
const JAVA_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/rate/Confirms.java");

#[derive(Clone, Copy)]
enum Contender {
    Amqprs,
    Java,
    Ours(PublishStyle),
}

#[derive(Clone, Copy)]
enum PublishStyle {
    Window,
    Batches,
    WaitForEach,
}

const CONTENDERS: [Contender; 5] = [
    Contender::Amqprs,
    Contender::Java,
    Contender::Ours(PublishStyle::Window),
    Contender::Ours(PublishStyle::Batches),
    Contender::Ours(PublishStyle::WaitForEach),
];

impl Contender {
    fn name(self) -> &'static str {
        match self {
            Self::Amqprs => "amqprs, no confirms",
            Self::Java => "Java client, asynchronous confirms",
            Self::Ours(PublishStyle::Window) => "window",
            Self::Ours(PublishStyle::Batches) => "batches of 500",
            Self::Ours(PublishStyle::WaitForEach) => "wait for each",
        }
    }

    async fn measure(self, node: &Node, client: &mut Client) -> Result<Round> {
        let count = match self {
            // This style is slow, so it gets fewer messages.
            Self::Ours(PublishStyle::WaitForEach) => MESSAGES / 10,
            _ => MESSAGES,
        };
        let broker_before = cpu_seconds(node)?;
        let time = match self {
            Self::Amqprs => time_amqprs(node, count).await?,
            Self::Java => time_java(node, count)?,
            Self::Ours(style) => time_ours(node, style, count).await?,
        };
        let broker_seconds = cpu_seconds(node)? - broker_before;
        let arrived = client.purge(QUEUE).await? as usize;
        ensure!(arrived == count, "{} lost messages", self.name());
        // The Java client publishes one more round before it, to warm up.
        let published = match self {
            Self::Java => 2 * count,
            _ => count,
        };
        Ok(Round {
            messages_a_second: count as f64 / time.as_secs_f64(),
            broker_microseconds_a_message: broker_seconds * 1e6 / published as f64,
        })
    }
}

struct Round {
    messages_a_second: f64,
    broker_microseconds_a_message: f64,
}

fn cpu_seconds(node: &Node) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", node.pid()?))?;
    let fields: Vec<&str> = stat.split(' ').collect();
    // These are `utime` and `stime` in proc(5), in hundredths of a second.
    Ok((fields[13].parse::<f64>()? + fields[14].parse::<f64>()?) / 100.0)
}

#[tokio::main]
async fn main() -> Result<()> {
    let cluster = Cluster::start(&Server::obtain(None)?, 1, &Default::default()).await?;
    let node = &cluster.nodes()[0];
    let mut client = Client::connect(node, "/").await?;
    client.queue(QUEUE, &serde_json::Value::Null).await?;

    // The contenders take turns, so that a slow period of the machine affects all of them.
    let mut results = CONTENDERS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (contender, rounds) in CONTENDERS.iter().zip(&mut results) {
            rounds.push(contender.measure(node, &mut client).await?);
        }
    }
    let rate_of = |rounds: &[Round]| median(rounds, |round| round.messages_a_second);
    let [amqprs_rounds, java_rounds, ..] = &results;
    for (contender, rounds) in CONTENDERS.iter().zip(&results) {
        let rate = rate_of(rounds);
        println!(
            "{:<36} {rate:>7.0} a second  {:>4.0}% of amqprs  {:>4.0}% of Java  \
             {:>5.1} µs of the broker's CPU each",
            contender.name(),
            100.0 * rate / rate_of(amqprs_rounds),
            100.0 * rate / rate_of(java_rounds),
            median(rounds, |round| round.broker_microseconds_a_message)
        );
    }
    Ok(())
}

fn median(rounds: &[Round], figure: impl Fn(&Round) -> f64) -> f64 {
    let mut values: Vec<f64> = rounds.iter().map(figure).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Without confirms, only the queue's length shows when the broker has processed every message.
async fn time_amqprs(node: &Node, count: usize) -> Result<Duration> {
    let address = OpenConnectionArguments::new("127.0.0.1", node.amqp_port, "guest", "guest");
    let connection = Connection::open(&address).await?;
    let mut observer = Client::connect(node, "/").await?;
    let channel = connection.open_channel(None).await?;
    let started = Instant::now();
    for _ in 0..count {
        let body = vec![0; BODY_BYTES];
        let destination = BasicPublishArguments::new("", QUEUE);
        channel
            .basic_publish(BasicProperties::default(), body, destination)
            .await?;
    }
    while (observer.depth(QUEUE).await? as usize) < count {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(started.elapsed())
}

fn time_java(node: &Node, count: usize) -> Result<Duration> {
    let output = Command::new("java")
        .args(["-cp", JARS, JAVA_SOURCE, &node.amqp_port.to_string(), QUEUE])
        .args([count, WINDOW, BODY_BYTES].map(|number| number.to_string()))
        .output()
        .context("cannot run java")?;
    ensure!(
        output.status.success(),
        "java failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let seconds = String::from_utf8(output.stdout)?.trim().parse()?;
    Ok(Duration::from_secs_f64(seconds))
}

async fn time_ours(node: &Node, style: PublishStyle, count: usize) -> Result<Duration> {
    let options = Options::new(&node.amqp_uri())?.window(WINDOW);
    let publisher = Publisher::connect(options).await?;
    let started = Instant::now();
    // Batches of 500 that wait at most 10 ms, with their outcomes dropped. Only the style `Batches`
    // pushes any message into them.
    let batches = publisher.batches(500, Duration::from_millis(10), drop);
    for _ in 0..count {
        let message = Message::new("", QUEUE, vec![0; BODY_BYTES]);
        match style {
            PublishStyle::Window => drop(publisher.send(message).await?),
            PublishStyle::Batches => batches.push(message).await?,
            PublishStyle::WaitForEach => {
                let outcome = publisher.publish(message).await?;
                ensure!(outcome == Outcome::Confirmed, "{outcome}");
            }
        }
    }
    batches.finish().await;
    publisher.close().await;
    Ok(started.elapsed())
}
