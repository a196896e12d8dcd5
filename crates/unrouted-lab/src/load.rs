//! Fills a node with topic bindings, for measurements.

use amqprs::channel::QueueBindArguments;
use anyhow::Result;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::{Client, Node};

const EXCHANGES: usize = 10;
const QUEUES: usize = 1000;
/// How many binds are sent before one is waited for. A channel works in order.
const WINDOW: usize = 500;

/// Four words with shared prefixes. One key in ten ends in `*`, and one in `#`.
pub fn binding_key(number: usize) -> String {
    let last = match number % 10 {
        0 => "#".to_owned(),
        1 => "*".to_owned(),
        action => format!("act{action}"),
    };
    format!(
        "svc{}.ent{}.id{}.{last}",
        number / 1000,
        number / 100 % 10,
        number / 10 % 10
    )
}

/// Creates the vhost with ten durable topic exchanges, up to 1,000 durable queues and this many bindings.
pub async fn load(node: &Node, vhost: &str, bindings: usize) -> Result<()> {
    node.add_vhost(vhost).await?;
    let mut workers = JoinSet::new();
    for exchange in 0..EXCHANGES {
        let mut client = Client::connect(node, vhost).await?;
        workers.spawn(async move {
            let (name, own) = (
                format!("x{exchange}"),
                (exchange..bindings).step_by(EXCHANGES),
            );
            client.exchange(&name, "topic", &Value::Null).await?;
            let last = own.len().saturating_sub(1);
            for (count, number) in own.enumerate() {
                let queue = format!("q{}", number % QUEUES);
                if number < QUEUES {
                    client.queue(&queue, &Value::Null).await?;
                }
                let bind = QueueBindArguments::new(&queue, &name, &binding_key(count))
                    .no_wait(count % WINDOW != 0 && count != last)
                    .finish();
                client.channel().await?.queue_bind(bind).await?;
            }
            anyhow::Ok(())
        });
    }
    workers.join_all().await.into_iter().collect()
}
