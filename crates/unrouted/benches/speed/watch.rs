//! What `watch` costs a broker, and whether its own memory stays flat.

use std::time::Duration;

use amqprs::channel::ExchangeDeleteArguments;
use anyhow::Result;
use serde_json::Value;
use tokio::time::sleep;
use unrouted_lab::{Client, Node};

use crate::measure::{load_during, resident_megabytes};
use crate::setup::dist_options;
use crate::support::{Service, unrouted};

/// Prints the broker's CPU load, in percent of one core, without and with a running `watch`.
pub(crate) async fn cost(node: &Node) -> Result<()> {
    const MEASURING_TIME: Duration = Duration::from_secs(120);
    // The broker is still busy for a while after loading.
    sleep(Duration::from_secs(15)).await;
    let load_without_watch = load_during(node.pid()?, sleep(MEASURING_TIME)).await?;
    let watcher = Service::start(unrouted("watch --listen 127.0.0.1:0").args(dist_options(node)));
    let load_with_watch = load_during(node.pid()?, sleep(MEASURING_TIME)).await?;
    let checks = watcher.metric(&["unrouted_checks_total"]).await;
    println!(
        "the broker uses {load_without_watch:.2}% of a core alone, and {load_with_watch:.2}% with \
         {checks} checks: {:.2}% more",
        load_with_watch - load_without_watch
    );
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
