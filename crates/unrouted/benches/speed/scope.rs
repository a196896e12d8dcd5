//! What a small question costs beside a large vhost, and what a repair of many exchanges costs.
//!
//! If `UNROUTED_EARLIER` names the program of an earlier release, that is timed too.

use anyhow::{Context, Result};
use serde_json::Value;
use unrouted_lab::{Client, Cluster, Damage, Fault, Node, Options, Reach, Server, load};

use crate::check::brokers_memory_rise;
use crate::measure::{median_of_five, run_once};
use crate::setup::{LARGE_NODE_BINDINGS, UNROUTED, VHOST, ctl_command, dist_options};
use crate::support::Scratch;

const VERSIONS: [&str; 2] = ["3.13.7", "4.2.5"];
const EXPLAIN: &str = "explain --exchange x1 --routing-key svc0.ent0.id0.act2 --vhost";
const BINDING: &str = "--source x1 --destination q1 --routing-key a.b --reason benchmark";

pub(crate) async fn narrow_questions(cluster_size: usize) -> Result<()> {
    for version in VERSIONS {
        let server = Server::obtain(Some(version))?;
        let cluster = Cluster::start(&server, cluster_size, &Options::default()).await?;
        let node = &cluster.nodes()[0];
        println!("{version}, cluster of {cluster_size}");
        load(node, "small", 40).await?;
        let seconds = |program: &str, line: &str| {
            anyhow::Ok(median_of_five(&command(program, line, &dist_options(node)))?.seconds)
        };
        let in_small = ["check --vhost small".to_owned(), format!("{EXPLAIN} small")];
        let alone = [
            seconds(UNROUTED, &in_small[0])?,
            seconds(UNROUTED, &in_small[1])?,
        ];

        load(node, VHOST, LARGE_NODE_BINDINGS).await?;
        println!(
            "  the broker's memory rose by {:.0} MB",
            brokers_memory_rise(node)?
        );
        let full = seconds(UNROUTED, "check")?;
        println!("  a full check {full:.3} s");
        if let Some(earlier) = earlier_release() {
            println!(
                "  {:.2} times as fast as the earlier release",
                seconds(&earlier, "check")? / full
            );
        }
        for (line, alone) in in_small.iter().zip(alone) {
            let beside = seconds(UNROUTED, line)?;
            println!(
                "  {line}: {beside:.3} s, {:.1} times its time alone",
                beside / alone
            );
        }
        let explain = seconds(UNROUTED, &format!("{EXPLAIN} {VHOST}"))?;
        let [bind, unbind] = bind_and_unbind(node)?;
        for (label, seconds) in [("explain", explain), ("bind", bind), ("unbind", unbind)] {
            println!(
                "  {label}: {seconds:.3} s, {:.0}% of a full check",
                100.0 * seconds / full
            );
        }
    }
    Ok(())
}

/// The median seconds of each, when they take turns five times.
fn bind_and_unbind(node: &Node) -> Result<[f64; 2]> {
    let scratch = Scratch::new();
    let mut options = dist_options(node).to_vec();
    options.extend(["--journal".into(), scratch.path("journal")]);
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..5 {
        for (change, times) in ["bind", "unbind"].into_iter().zip(&mut times) {
            let line = format!("{change} --vhost {VHOST} {BINDING}");
            times.push(run_once(&command(UNROUTED, &line, &options))?.seconds);
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[2]
    }))
}

/// Repairs two dead bindings on each of 100 exchanges.
pub(crate) async fn wide_repair() -> Result<()> {
    let exchanges: Vec<String> = (0..100).map(|number| format!("x{number}")).collect();
    let fault = Fault::named("trie-binding").context("the lab lacks this fault")?;
    for version in VERSIONS {
        let server = Server::obtain(Some(version))?;
        let cluster = Cluster::start(&server, 1, &Options::default()).await?;
        let node = &cluster.nodes()[0];
        let mut client = Client::connect(node, "/").await?;
        client.queue("q", &Value::Null).await?;
        let mut damages = Vec::new();
        for exchange in &exchanges {
            client.exchange(exchange, "topic", &Value::Null).await?;
            for key in ["a.b", "c.d"] {
                client.bind(exchange, "q", key, &Value::Null).await?;
                damages.push(Damage {
                    fault,
                    reach: Reach::AllNodes,
                    vhost: "/",
                    exchange,
                    queue: "q",
                    key,
                });
            }
        }
        for mut options in [
            dist_options(node).to_vec(),
            vec!["--ctl".into(), ctl_command(node)],
        ] {
            let scratch = Scratch::new();
            options.extend(["--journal".into(), scratch.path("journal")]);
            for program in [UNROUTED.to_owned()].into_iter().chain(earlier_release()) {
                node.damage(&damages).await?;
                let repair = command(&program, "repair --apply --reason benchmark", &options);
                println!(
                    "{version} {} {program}: {:.1} s",
                    options[0],
                    run_once(&repair)?.seconds
                );
            }
        }
    }
    Ok(())
}

fn earlier_release() -> Option<String> {
    std::env::var("UNROUTED_EARLIER").ok()
}

fn command(program: &str, line: &str, options: &[String]) -> Vec<String> {
    let words = [program].into_iter().chain(line.split(' '));
    words
        .map(String::from)
        .chain(options.iter().cloned())
        .collect()
}
