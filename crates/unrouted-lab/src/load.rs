//! Fills a node with topic bindings, for measurements.

use amqprs::channel::QueueBindArguments;
use anyhow::Result;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::client::Client;
use crate::node::Node;

const EXCHANGES: usize = 10;
const QUEUES: usize = 1000;
/// Only one bind in so many waits for its answer. A channel works in order, so that answer shows
/// that the earlier binds are done too.
const BINDS_PER_ANSWER: usize = 500;

/// A key of four words. Keys share their prefixes; one in ten ends in `*`, and one in ten in `#`.
pub fn binding_key(number: usize) -> String {
    let service = number / 1000;
    let entity = number / 100 % 10;
    let id = number / 10 % 10;
    let action = match number % 10 {
        0 => "#".to_owned(),
        1 => "*".to_owned(),
        digit => format!("act{digit}"),
    };
    format!("svc{service}.ent{entity}.id{id}.{action}")
}

/// Creates the vhost with ten durable topic exchanges, up to 1,000 durable queues, and this many
/// bindings.
pub async fn load(node: &Node, vhost: &str, bindings: usize) -> Result<()> {
    node.add_vhost(vhost).await?;
    let mut workers = JoinSet::new();
    for exchange_number in 0..EXCHANGES {
        let client = Client::connect(node, vhost).await?;
        workers.spawn(load_exchange(client, exchange_number, bindings));
    }
    workers.join_all().await.into_iter().collect()
}

/// Declares one exchange with its share of all the bindings, which is every tenth one.
async fn load_exchange(mut client: Client, exchange_number: usize, total: usize) -> Result<()> {
    let exchange = format!("x{exchange_number}");
    client.exchange(&exchange, "topic", &Value::Null).await?;

    // `number` counts the bindings of all exchanges, and chooses the queue. `position_in_exchange`
    // counts those of this exchange, and chooses the key, so the exchanges have the same keys.
    let binding_numbers = (exchange_number..total).step_by(EXCHANGES);
    let last_position = binding_numbers.len().saturating_sub(1);
    for (position_in_exchange, number) in binding_numbers.enumerate() {
        let queue = format!("q{}", number % QUEUES);
        // Each queue is declared at its first binding. `QUEUES` is a multiple of `EXCHANGES`, so
        // all of a queue's bindings come from this one exchange.
        if number < QUEUES {
            client.queue(&queue, &Value::Null).await?;
        }
        let waits_for_answer =
            position_in_exchange % BINDS_PER_ANSWER == 0 || position_in_exchange == last_position;
        let bind = QueueBindArguments::new(&queue, &exchange, &binding_key(position_in_exchange))
            .no_wait(!waits_for_answer)
            .finish();
        client.channel().await?.queue_bind(bind).await?;
    }
    Ok(())
}
