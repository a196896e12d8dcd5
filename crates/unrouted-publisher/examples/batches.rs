//! Publishes 100 messages at a time, or as many as have come within 50 ms.
//!
//! `cargo run --example batches -- amqp://localhost`

use std::time::Duration;

use unrouted_publisher::{Error, Message, Options, Outcome, Publisher};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let uri = std::env::args()
        .nth(1)
        .unwrap_or_else(|| "amqp://localhost".into());
    let publisher = Publisher::connect(Options::new(&uri)?).await?;
    let batches = publisher.batches(100, Duration::from_millis(50), |outcomes| {
        let confirmed = outcomes
            .iter()
            .filter(|outcome| **outcome == Outcome::Confirmed)
            .count();
        println!("{confirmed} of {} confirmed", outcomes.len());
    });
    for number in 0..250 {
        batches
            .push(Message::new(
                "orders",
                "order.created.eu",
                format!("order {number}"),
            ))
            .await?;
    }
    batches.finish().await;
    publisher.close().await;
    Ok(())
}
