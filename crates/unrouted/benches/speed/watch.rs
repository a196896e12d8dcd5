//! What `watch` costs a broker, and whether its own memory stays flat.

use std::time::Duration;

use amqprs::channel::ExchangeDeleteArguments;
use anyhow::Result;
use serde_json::Value;
use tokio::time::sleep;
use unrouted_lab::{Client, Node};

use crate::dist;
use crate::measure::{load_during, resident_megabytes};
use crate::support::{Service, unrouted};

pub(crate) async fn cost(node: &Node) -> Result<()> {
    const SPAN: Duration = Duration::from_secs(120);
    sleep(Duration::from_secs(15)).await;
    let idle = load_during(node.pid()?, sleep(SPAN)).await?;
    let watcher = Service::start(unrouted("watch --listen 127.0.0.1:0").args(dist(node)));
    let watched = load_during(node.pid()?, sleep(SPAN)).await?;
    let checks = watcher.metric(&["unrouted_checks_total"]).await;
    println!(
        "the broker uses {idle:.2}% of a core alone, and {watched:.2}% with {checks} checks: {:.2}% more",
        watched - idle
    );
    Ok(())
}

/// Every exchange lives for a moment, loses a message, and never comes back.
pub(crate) async fn soak(node: &Node) -> Result<()> {
    let watcher = Service::start(
        unrouted("watch --listen 127.0.0.1:0 --interval 1ms --max-series 100").args(dist(node)),
    );
    let (mut client, mut reported) = (Client::connect(node, "/").await?, 0.0);
    for number in 5_usize.. {
        client
            .exchange(&format!("e{number}"), "topic", &Value::Null)
            .await?;
        client
            .publish(&format!("e{number}"), "k", &Value::Null, b"")
            .await?;
        client
            .channel()
            .await?
            .exchange_delete(ExchangeDeleteArguments::new(&format!("e{}", number - 5)))
            .await?;
        let checks = watcher.metric(&["unrouted_checks_total"]).await;
        if checks >= reported + 1000.0 {
            reported += 1000.0;
            let megabytes = resident_megabytes(watcher.child.id() as i32)?;
            println!("{checks:>6} checks, {number:>6} exchanges: {megabytes:.1} MB");
        }
        if reported >= 10_000.0 {
            break;
        }
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
