//! Keeps up to 500 messages in flight. What is returned or nacked goes to a fallback exchange, and to a handler.
//!
//! `cargo run --example window -- amqp://localhost`

use unrouted_publisher::{Error, Message, Options, Publisher};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let uri = std::env::args()
        .nth(1)
        .unwrap_or_else(|| "amqp://localhost".into());
    let options = Options::new(&uri)?
        .window(500)
        .fallback_exchange("strays")
        .on_failure(|outcome| {
            let copy = outcome
                .failure()
                .and_then(|failure| failure.fallback.as_ref());
            println!(
                "{outcome}; the copy: {}",
                copy.map_or("none", |copy| copy.name())
            );
        });
    let publisher = Publisher::connect(options).await?;

    let mut status = publisher.status();
    tokio::spawn(async move {
        while status.changed().await.is_ok() {
            println!("connection: {:?}", *status.borrow());
        }
    });
    for number in 0..1000 {
        let exchange = if number % 400 == 0 {
            "metrics"
        } else {
            "orders"
        };
        // The receipt could be awaited. The handler sees every failure either way.
        drop(
            publisher
                .send(Message::new(exchange, "order.created.eu", "{}").header("number", number))
                .await?,
        );
    }
    publisher.close().await;
    Ok(())
}
