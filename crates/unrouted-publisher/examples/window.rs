//! Keeps up to 500 messages in flight. A message that is returned or nacked is copied to a fallback
//! exchange, and then reported to a handler.
//!
//! Run it with `cargo run --example window -- amqp://localhost`.

use unrouted_publisher::{Error, Message, Options, Outcome, Publisher};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let argument = std::env::args().nth(1);
    let uri = argument.as_deref().unwrap_or("amqp://localhost");
    let options = Options::new(uri)?
        .window(500)
        .fallback_exchange("strays")
        .on_failure(print_failure);
    let publisher = Publisher::connect(options).await?;

    let mut status = publisher.status();
    tokio::spawn(async move {
        while status.changed().await.is_ok() {
            println!("connection: {:?}", *status.borrow());
        }
    });

    for number in 0..1000 {
        // On the broker of `unrouted lab`, `metrics` has no binding for this key.
        let exchange = if number % 400 == 0 {
            "metrics"
        } else {
            "orders"
        };
        let message = Message::new(exchange, "order.created.eu", "{}").header("number", number);
        // The receipt could be awaited for the outcome. The handler sees every failure anyway.
        let _receipt = publisher.send(message).await?;
    }
    publisher.close().await;
    Ok(())
}

fn print_failure(outcome: &Outcome) {
    let failure = outcome.failure();
    match failure.and_then(|failure| failure.fallback.as_ref()) {
        Some(copy) => println!("{outcome}; the copy: {}", copy.name()),
        None => println!("{outcome}; no copy was made"),
    }
}
