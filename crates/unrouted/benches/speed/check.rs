//! `check` beside listing and dumping by hand, and what it does to the broker.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use unrouted_lab::{Answer, Client, Node};

use crate::measure::{Cost, median_of_five, once, resident_megabytes};
use crate::{UNROUTED, VHOST, dist, through};

pub(crate) fn against_rabbitmqctl(node: &Node) -> Result<()> {
    let (ctl, dist, pid) = (
        node.ctl_path().display().to_string(),
        dist(node),
        node.pid()?,
    );
    // What loading left behind is given back slowly, and would hide a rise.
    std::thread::sleep(Duration::from_secs(15));
    let (mut least, mut rise) = (f64::MAX, 0.0_f64);
    std::thread::scope(|scope| {
        let checks = scope.spawn(|| median_of_five(&through(&dist, &["check"])));
        while !checks.is_finished() {
            let now = resident_megabytes(pid)?;
            (least, rise) = (least.min(now), rise.max(now - least));
            std::thread::sleep(Duration::from_millis(5));
        }
        anyhow::Ok(())
    })?;
    let direct = median_of_five(&through(&dist, &["check"]))?;
    let relayed = median_of_five(&[UNROUTED, "check", "--ctl", &format!("{ctl:?}")])?;
    let mut baseline = Cost::default();
    for listing in ["list_exchanges", "list_queues", "list_bindings"] {
        baseline += once(&[&ctl, listing, "-p", VHOST])?;
    }
    for table in ["edge", "binding"] {
        baseline += once(&[
            &ctl,
            "eval",
            &format!("ets:tab2list(rabbit_topic_trie_{table})."),
        ])?;
    }
    println!("three listings and two dumps  {baseline}");
    println!(
        "check --dist                  {direct}  {:.1} times faster",
        baseline.seconds / direct.seconds
    );
    println!(
        "check --ctl                   {relayed}  {:.1} times faster",
        baseline.seconds / relayed.seconds
    );
    println!("the broker's memory rose by at most {rise:.0} MB during five checks");
    Ok(())
}

pub(crate) async fn confirm_latency(node: &Node) -> Result<()> {
    const SPAN: Duration = Duration::from_secs(10);
    let mut client = Client::connect(node, "/").await?;
    client
        .queue("latency", &json!({"x-max-length": 100}))
        .await?;
    for (label, is_checked) in [("alone", false), ("beside one check after another", true)] {
        let (started, dist, mut waits) = (Instant::now(), dist(node), Vec::new());
        let checks = std::thread::spawn(move || {
            while is_checked && started.elapsed() < SPAN {
                once(&through(&dist, &["check"]))?;
            }
            anyhow::Ok(())
        });
        // Each publish is timed from when it was due, so that a stall counts for all that it holds up.
        let mut ticks = tokio::time::interval(Duration::from_millis(5));
        while started.elapsed() < SPAN {
            let due = ticks.tick().await;
            ensure!(
                client
                    .publish("", "latency", &Value::Null, &[0; 100])
                    .await?
                    == Answer::Confirmed
            );
            waits.push(due.elapsed());
        }
        checks.join().expect("it does not panic")?;
        waits.sort();
        println!(
            "confirms {label}: median {:.1?}, p99 {:.1?}",
            waits[waits.len() / 2],
            waits[waits.len() * 99 / 100]
        );
    }
    Ok(())
}
