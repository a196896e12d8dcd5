//! Compares the time of `unrouted check` with getting the same data from rabbitmqctl. It also
//! measures what a check does to the broker's memory, and to the time that confirms take.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;
use unrouted_lab::{Answer, Client, Node};

use crate::measure::{TimeAndMemory, median_of_five, resident_megabytes, run_once};
use crate::setup::{UNROUTED, VHOST, check_over_dist, ctl_command};

const LATENCY_MEASURING_TIME: Duration = Duration::from_secs(10);

pub(crate) fn against_rabbitmqctl(node: &Node) -> Result<()> {
    let memory_rise = brokers_memory_rise(node)?;
    let over_dist = median_of_five(&check_over_dist(node))?;
    let over_ctl = median_of_five(&[UNROUTED, "check", "--ctl", &ctl_command(node)])?;
    let by_hand = list_and_dump(node)?;

    println!("three listings and two dumps  {by_hand}");
    for (label, ours) in [("check --dist", over_dist), ("check --ctl", over_ctl)] {
        let ratio = by_hand.seconds / ours.seconds;
        println!("{label:<30}{ours}  {ratio:.1} times faster");
    }
    println!("the broker's memory rose by at most {memory_rise:.0} MB during five checks");
    Ok(())
}

/// The most megabytes by which the broker grows during five checks.
pub(crate) fn brokers_memory_rise(node: &Node) -> Result<f64> {
    // The broker is slow to give back the memory that loading the bindings used, and that would
    // hide a rise.
    std::thread::sleep(Duration::from_secs(15));
    let pid = node.pid()?;
    let check = check_over_dist(node);
    let checks = std::thread::spawn(move || median_of_five(&check));
    let mut lowest = f64::MAX;
    let mut largest_rise = 0.0_f64;
    while !checks.is_finished() {
        let megabytes = resident_megabytes(pid)?;
        lowest = lowest.min(megabytes);
        largest_rise = largest_rise.max(megabytes - lowest);
        std::thread::sleep(Duration::from_millis(5));
    }
    checks.join().expect("it does not panic")?;
    Ok(largest_rise)
}

/// Measures what an operator would run to get the same data: three listings, and dumps of the two
/// tables that topic exchanges route with.
fn list_and_dump(node: &Node) -> Result<TimeAndMemory> {
    let rabbitmqctl = node.ctl_path().display().to_string();
    let mut total = TimeAndMemory::default();
    for listing in ["list_exchanges", "list_queues", "list_bindings"] {
        total += run_once(&[&rabbitmqctl, listing, "-p", VHOST])?;
    }
    for table in ["edge", "binding"] {
        let dump = format!("ets:tab2list(rabbit_topic_trie_{table}).");
        total += run_once(&[&rabbitmqctl, "eval", &dump])?;
    }
    Ok(total)
}

/// Prints how long confirms take, first on a quiet broker and then while checks run.
pub(crate) async fn confirm_latency(node: &Node) -> Result<()> {
    let mut client = Client::connect(node, "/").await?;
    // With a limit, the queue would lose messages, and each check would wait to count them.
    client.queue("latency", &Value::Null).await?;
    print_latency("alone", &mut client).await?;

    let check = check_over_dist(node);
    let checks = std::thread::spawn(move || {
        let started = Instant::now();
        while started.elapsed() < LATENCY_MEASURING_TIME {
            run_once(&check)?;
        }
        anyhow::Ok(())
    });
    print_latency("beside one check after another", &mut client).await?;
    checks.join().expect("it does not panic")
}

/// Publishes 200 messages a second, and prints how long their confirms take.
async fn print_latency(label: &str, client: &mut Client) -> Result<()> {
    let started = Instant::now();
    let mut waits = Vec::new();
    let mut ticks = tokio::time::interval(Duration::from_millis(5));
    while started.elapsed() < LATENCY_MEASURING_TIME {
        // Timed from when it was due, so that a stall counts for every publish that it holds up.
        let due = ticks.tick().await;
        let answer = client.publish("", "latency", &Value::Null, &[0; 100]);
        ensure!(answer.await? == Answer::Confirmed);
        waits.push(due.elapsed());
    }
    waits.sort();
    let median = waits[waits.len() / 2];
    let p99 = waits[waits.len() * 99 / 100];
    println!("confirms {label}: median {median:.1?}, p99 {p99:.1?}");
    Ok(())
}
