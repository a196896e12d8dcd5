//! `replay` on real brokers. What the queues hold afterwards is the truth.

mod exactness;
mod looking;
mod mishaps;
mod targets;

use serde_json::{Value, json};
use unrouted_lab::Node;

use crate::harness::raw_client::{EXPIRATION, RawClient, RawMessage};
use crate::harness::{TestClient, api};
use crate::support::{Run, unrouted};

/// `line` has the further options.
fn plan(node: &Node, line: &str) -> Run {
    unrouted(&format!("replay {line}")).args(api(node))
}

fn apply(node: &Node, line: &str) -> Run {
    plan(node, &format!("{line} --apply --reason test"))
}

/// Declares a queue whose dead letters go to the queue `dead`.
async fn declare_with_dead_letters(
    client: &mut TestClient,
    queue: &str,
    dead: &str,
    mut more: Value,
) {
    client.exchange(dead, "fanout").await;
    client.bind(dead, dead, "").await;
    more["x-dead-letter-exchange"] = json!(dead);
    client.queue_with(queue, &more).await;
}

/// Makes messages expire in a queue that has no consumer. Each body is one of the numbers.
async fn let_expire(node: &Node, queue: &str, dead: &str, numbers: std::ops::Range<usize>) {
    let mut client = TestClient::connect(node, "/").await;
    let depth = client.depth(dead).await + numbers.len();
    let message = |number| RawMessage::persistent(queue, number).with(EXPIRATION, "0");
    RawClient::connect(node).publish("", numbers.map(message));
    client.wait_for_depth(dead, depth).await;
}

/// Empties a queue whose bodies are numbers.
async fn take_numbers(client: &mut TestClient, queue: &str) -> Vec<usize> {
    let bodies = client.take_bodies(queue).await.into_iter();
    let number = |body| String::from_utf8(body).unwrap().parse().unwrap();
    bodies.map(number).collect()
}
