//! A small topology with one of each thing that can happen to a message, and traffic through it.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Answer, Client, Node};

/// Exchange, queue and key of the binding that `unrouted lab break` hits unless it is told another.
pub const TARGET: (&str, &str, &str) = ("orders", "billing", "order.created.#");

/// A message of the traffic: exchange, key, the `format` header, and what becomes of it.
pub const MESSAGES: [(&str, &str, &str, &str); 8] = [
    ("orders", "order.created.eu", "", "reaches billing"),
    (
        "orders",
        "order.shipped.eu",
        "",
        "takes a hop through \"logistics\" to shipping",
    ),
    (
        "orders",
        "orders.created.eu",
        "",
        "is one word off, and the alternate exchange catches it",
    ),
    (
        "metrics",
        "cpu",
        "",
        "is unroutable: the exchange has no binding",
    ),
    ("reports", "", "pdf", "matches on a header"),
    ("reports", "", "csv", "is unroutable: no header matches"),
    (
        "jobs",
        "resize",
        "",
        "expires after a second and is dead-lettered",
    ),
    (
        "jobs",
        "export",
        "",
        "is nacked: the queue is full and rejects",
    ),
];

/// Declares the topology in the vhost `/`.
pub async fn declare(node: &Node) -> Result<()> {
    let mut client = Client::connect(node, "/").await?;
    let none = Value::Null;
    client
        .exchange("orders", "topic", &json!({"alternate-exchange": "strays"}))
        .await?;
    for (name, kind) in [
        ("strays", "fanout"),
        ("logistics", "topic"),
        ("metrics", "direct"),
        ("reports", "headers"),
        ("jobs", "direct"),
        ("failed", "fanout"),
    ] {
        client.exchange(name, kind, &none).await?;
    }
    client
        .bind_exchange("orders", "logistics", "order.shipped.#", &none)
        .await?;
    // Nobody consumes here, so each queue keeps only its newest messages.
    let bounded = json!({"x-max-length": 1000});
    let expiring = json!({"x-message-ttl": 1000, "x-dead-letter-exchange": "failed"});
    let full = json!({"x-max-length": 0, "x-overflow": "reject-publish"});
    let pdf = json!({"x-match": "all", "format": "pdf"});
    for (exchange, queue, key, queue_arguments, binding_arguments) in [
        (TARGET.0, TARGET.1, TARGET.2, &bounded, &none),
        ("orders", "refunds", "order.cancelled.#", &bounded, &none),
        ("logistics", "shipping", "*.shipped.*", &bounded, &none),
        ("strays", "strays", "", &bounded, &none),
        ("reports", "printer", "", &bounded, &pdf),
        ("jobs", "thumbnails", "resize", &expiring, &none),
        ("jobs", "exports", "export", &full, &none),
        ("failed", "dead-letters", "", &bounded, &none),
    ] {
        client.queue(queue, queue_arguments).await?;
        client.bind(exchange, queue, key, binding_arguments).await?;
    }
    Ok(())
}

/// Publishes each of [`MESSAGES`] once.
pub async fn publish_round(client: &mut Client) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    for (exchange, key, format, fate) in MESSAGES {
        let headers = if format.is_empty() {
            Value::Null
        } else {
            json!({"format": format})
        };
        answers.push(
            client
                .publish(exchange, key, &headers, fate.as_bytes())
                .await?,
        );
    }
    Ok(answers)
}

/// Publishes a round each second, through restarts of the node, until it is dropped.
pub async fn keep_publishing(node: &Node) -> std::convert::Infallible {
    let mut client = None;
    loop {
        client = match client {
            Some(mut client) => publish_round(&mut client).await.ok().map(|_| client),
            None => Client::connect(node, "/").await.ok(),
        };
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
}
