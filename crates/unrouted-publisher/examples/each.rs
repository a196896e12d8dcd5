//! Waits for each message. The simplest style, and the slowest: one round trip a message.
//!
//! `cargo run --example each -- amqp://localhost`

use unrouted_publisher::{Error, Message, Options, Outcome, Publisher};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let uri = std::env::args()
        .nth(1)
        .unwrap_or_else(|| "amqp://localhost".into());
    let publisher = Publisher::connect(Options::new(&uri)?).await?;
    for exchange in ["orders", "amq.direct", "no-such-exchange"] {
        match publisher
            .publish(Message::new(exchange, "order.created.eu", "{}").persistent())
            .await?
        {
            Outcome::Unknown(failure) if !failure.was_sent => {
                println!("{exchange}: never sent, so it is safe to try again")
            }
            outcome => println!("{exchange}: {outcome}"),
        }
    }
    publisher.close().await;
    Ok(())
}
