//! Publishes 100 messages at a time, or as many as have come within 50 ms.
//!
//! Run it with `cargo run --example batches -- amqp://localhost`.

use std::time::Duration;

use unrouted_publisher::{Error, Message, Options, Outcome, Publisher};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let argument = std::env::args().nth(1);
    let uri = argument.as_deref().unwrap_or("amqp://localhost");
    let publisher = Publisher::connect(Options::new(uri)?).await?;

    let batches = publisher.batches(100, Duration::from_millis(50), print_summary);
    for number in 0..250 {
        let message = Message::new("orders", "order.created.eu", format!("order {number}"));
        batches.push(message).await?;
    }
    batches.finish().await;
    publisher.close().await;
    Ok(())
}

fn print_summary(outcomes: Vec<Outcome>) {
    let confirmed = outcomes
        .iter()
        .filter(|outcome| **outcome == Outcome::Confirmed)
        .count();
    println!("{confirmed} of {} confirmed", outcomes.len());
}
