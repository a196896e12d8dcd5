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

pub(crate) async fn cost(node: &Node) -> Result<()> {
    const SPAN: Duration = Duration::from_secs(120);
    // The broker is still busy for a while after loading.
    sleep(Duration::from_secs(15)).await;
    let idle = load_during(node.pid()?, sleep(SPAN)).await?;
    let watcher = Service::start(unrouted("watch --listen 127.0.0.1:0").args(dist_options(node)));
    let watched = load_during(node.pid()?, sleep(SPAN)).await?;
    let checks = watcher.metric(&["unrouted_checks_total"]).await;
    println!(
        "the broker uses {idle:.2}% of a core alone, and {watched:.2}% with {checks} checks: \
         {:.2}% more",
        watched - idle
    );
    Ok(())
}

/// Runs 10,000 checks. Meanwhile exchanges come, lose a message, and go for good.
pub(crate) async fn soak(node: &Node) -> Result<()> {
    const EXCHANGES_AT_ONCE: usize = 5;
    let watch = unrouted("watch --listen 127.0.0.1:0 --interval 1ms --max-series 100");
    let watcher = Service::start(watch.args(dist_options(node)));
    let mut client = Client::connect(node, "/").await?;
    let mut next_report = 1000.0;
    let mut number = EXCHANGES_AT_ONCE;
    while next_report <= 10_000.0 {
        let newest = format!("e{number}");
        client.exchange(&newest, "topic", &Value::Null).await?;
        client.publish(&newest, "k", &Value::Null, b"").await?;
        let oldest = ExchangeDeleteArguments::new(&format!("e{}", number - EXCHANGES_AT_ONCE));
        client.channel().await?.exchange_delete(oldest).await?;

        let checks = watcher.metric(&["unrouted_checks_total"]).await;
        if checks >= next_report {
            next_report += 1000.0;
            let megabytes = resident_megabytes(watcher.child.id() as i32)?;
            println!("{checks:>6} checks, {number:>6} exchanges: {megabytes:.1} MB");
        }
        number += 1;
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
