//! What `watch` costs a broker, and whether its own memory stays flat.

use std::time::Duration;

use amqprs::channel::ExchangeDeleteArguments;
use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::time::sleep;
use unrouted_lab::{Client, Node};

use crate::measure::{load_during, resident_megabytes};
use crate::setup::{VHOST, dist_options};
use crate::support::{Service, items, text, unrouted};

/// Prints the broker's CPU load, in percent of one core, without and with a running `watch`.
///
/// The watcher has its defaults, so it polls the counters, follows the node's events and checks.
pub(crate) async fn cost(node: &Node) -> Result<()> {
    // Just long enough for three checks.
    const MEASURING_TIME: Duration = Duration::from_secs(93);
    give_each_queue_a_message(node).await?;
    // The broker is still busy for a while after loading.
    sleep(Duration::from_secs(30)).await;
    let load_before = load_during(node.pid()?, sleep(MEASURING_TIME)).await?;

    let watcher = Service::start(unrouted("watch --listen 127.0.0.1:0").args(dist_options(node)));
    // The second check is the last that the watcher's own start brings.
    watcher.wait_for_checks(2).await;
    let load_with_watch = load_during(node.pid()?, sleep(MEASURING_TIME)).await?;
    let checks = watcher.checks().await - 2;
    // A watcher that could not read the broker would be cheap.
    for metric in ["check", "counters", "losses"].map(|it| format!("unrouted_{it}_complete")) {
        ensure!(watcher.metric(&[&metric]).await == 1.0, "{metric} is not 1");
    }
    drop(watcher);

    // The load of an idle broker drifts, so it is measured on both sides.
    let load_after = load_during(node.pid()?, sleep(MEASURING_TIME)).await?;
    let cost = load_with_watch - load_before.midpoint(load_after);
    println!(
        "the broker uses {load_before:.2}% of a core before `watch`, {load_after:.2}% after it, \
         and {load_with_watch:.2}% with its {checks} checks: {cost:.2}% more"
    );
    Ok(())
}

/// A queue that never had a message has no counts, which would make the watcher's polls too cheap.
async fn give_each_queue_a_message(node: &Node) -> Result<()> {
    let mut client = Client::connect(node, VHOST).await?;
    let path = format!("queues/{VHOST}?columns=name");
    for queue in items(&node.api("GET", &path, None).await?) {
        let name = text(&queue["name"]);
        client.publish("", name, &Value::Null, b"").await?;
    }
    Ok(())
}

/// Looks for a memory leak: lets `watch` run 10,000 checks, and prints its memory after every
/// thousand.
///
/// Meanwhile it keeps declaring an exchange with a new name, publishing one unroutable message to
/// it, and deleting the oldest exchange. If `watch` kept something for each exchange that it has
/// ever seen, its memory would grow.
pub(crate) async fn soak(node: &Node) -> Result<()> {
    const EXCHANGES_AT_ONCE: usize = 5;
    let watch = unrouted("watch --listen 127.0.0.1:0 --interval 1ms --max-series 100");
    let watcher = Service::start(watch.args(dist_options(node)));
    let mut client = Client::connect(node, "/").await?;
    let mut next_report_at_checks = 1000.0;
    let mut exchange_number = EXCHANGES_AT_ONCE;
    while next_report_at_checks <= 10_000.0 {
        let newest = format!("e{exchange_number}");
        client.exchange(&newest, "topic", &Value::Null).await?;
        client.publish(&newest, "k", &Value::Null, b"").await?;
        let oldest =
            ExchangeDeleteArguments::new(&format!("e{}", exchange_number - EXCHANGES_AT_ONCE));
        client.channel().await?.exchange_delete(oldest).await?;

        let checks = watcher.metric(&["unrouted_checks_total"]).await;
        if checks >= next_report_at_checks {
            next_report_at_checks += 1000.0;
            let megabytes = resident_megabytes(watcher.child.id() as i32)?;
            println!("{checks:>6} checks, {exchange_number:>6} exchanges: {megabytes:.1} MB");
        }
        exchange_number += 1;
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
