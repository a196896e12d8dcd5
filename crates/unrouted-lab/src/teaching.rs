//! A small topology that shows each thing that can happen to a message, and traffic through it.
//!
//! In one round, each of [`MESSAGES`] is published once.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::client::{Answer, Client};
use crate::node::Node;

const NO_ARGUMENTS: &Value = &Value::Null;

/// The exchange, queue and key of the binding that `unrouted lab break` damages by default.
pub const TARGET: (&str, &str, &str) = ("orders", "billing", "order.created.#");

/// The messages of one round. Each has an exchange, a routing key, a `format` header (empty for
/// none), and a phrase that says what happens to it.
pub const MESSAGES: [(&str, &str, &str, &str); 8] = [
    (
        "orders",
        "order.created.eu",
        "",
        "reaches queue \"billing\"",
    ),
    (
        "orders",
        "order.shipped.eu",
        "",
        "passes exchange \"logistics\" and reaches queue \"shipping\"",
    ),
    (
        "orders",
        "orders.created.eu",
        "",
        "has one wrong word, so it goes to the alternate exchange",
    ),
    (
        "metrics",
        "cpu",
        "",
        "reaches no queue, because the exchange has no binding",
    ),
    ("reports", "", "pdf", "reaches queue \"printer\""),
    (
        "reports",
        "",
        "csv",
        "reaches no queue, because no binding matches its header",
    ),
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
        "is nacked, because the queue is full and rejects messages",
    ),
];

/// Declares the topology in the vhost `/`.
pub async fn declare(node: &Node) -> Result<()> {
    let mut client = Client::connect(node, "/").await?;

    let with_alternate = json!({"alternate-exchange": "strays"});
    client.exchange("orders", "topic", &with_alternate).await?;
    for (name, kind) in [
        ("strays", "fanout"),
        ("logistics", "topic"),
        ("metrics", "direct"),
        ("reports", "headers"),
        ("jobs", "direct"),
        ("failed", "fanout"),
    ] {
        client.exchange(name, kind, NO_ARGUMENTS).await?;
    }
    client
        .bind_exchange("orders", "logistics", "order.shipped.#", NO_ARGUMENTS)
        .await?;

    // Nobody consumes in the lab, so these queues keep only their newest messages.
    let bounded = json!({"x-max-length": 1000});
    for queue in [
        "billing",
        "refunds",
        "shipping",
        "strays",
        "printer",
        "dead-letters",
    ] {
        client.queue(queue, &bounded).await?;
    }
    let expiring = json!({"x-message-ttl": 1000, "x-dead-letter-exchange": "failed"});
    client.queue("thumbnails", &expiring).await?;
    let always_full = json!({"x-max-length": 0, "x-overflow": "reject-publish"});
    client.queue("exports", &always_full).await?;

    for (exchange, queue, key) in [
        TARGET,
        ("orders", "refunds", "order.cancelled.#"),
        ("logistics", "shipping", "*.shipped.*"),
        ("strays", "strays", ""),
        ("jobs", "thumbnails", "resize"),
        ("jobs", "exports", "export"),
        ("failed", "dead-letters", ""),
    ] {
        client.bind(exchange, queue, key, NO_ARGUMENTS).await?;
    }
    let only_pdf = json!({"x-match": "all", "format": "pdf"});
    client.bind("reports", "printer", "", &only_pdf).await
}

/// Publishes each of [`MESSAGES`] once, and returns the broker's answers.
pub async fn publish_round(client: &mut Client) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    for (exchange, key, format, outcome) in MESSAGES {
        let headers = match format {
            "" => Value::Null,
            _ => json!({"format": format}),
        };
        let body = outcome.as_bytes();
        answers.push(client.publish(exchange, key, &headers, body).await?);
    }
    Ok(answers)
}

/// Publishes one round a second until the future is dropped. It reconnects when the node restarts.
pub async fn keep_publishing(node: &Node) -> Infallible {
    let pause = Duration::from_secs(1);
    loop {
        if let Ok(mut client) = Client::connect(node, "/").await {
            while publish_round(&mut client).await.is_ok() {
                tokio::time::sleep(pause).await;
            }
        }
        tokio::time::sleep(pause).await;
    }
}
