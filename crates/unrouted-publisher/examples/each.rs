//! Waits for each message. This is the simplest way, and the slowest: each message takes a round
//! trip to the broker.
//!
//! Run it with `cargo run --example each -- amqp://localhost`.

use unrouted_publisher::{Error, Message, Options, Outcome, Publisher};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let argument = std::env::args().nth(1);
    let uri = argument.as_deref().unwrap_or("amqp://localhost");
    let publisher = Publisher::connect(Options::new(uri)?).await?;

    for exchange in ["orders", "amq.direct", "no-such-exchange"] {
        let message = Message::new(exchange, "order.created.eu", "{}").persistent();
        match publisher.publish(message).await? {
            Outcome::Unknown(failure) if !failure.was_sent => {
                println!("{exchange}: never sent, so it is safe to try again");
            }
            outcome => println!("{exchange}: {outcome}"),
        }
    }
    publisher.close().await;
    Ok(())
}
