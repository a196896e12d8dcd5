//! A command reaches the broker that was meant, and no other.

mod one_broker;
mod two_brokers;

use unrouted_lab::Node;

use crate::harness::{Flags, TestClient, TestJournal};
use crate::support::Run;

const BIND: &str = "bind --source amq.direct --destination q --routing-key k";
const PUBLISH: &str = "publish --exchange amq.fanout --body b";

/// Prepares a command with a journal, a reason, and all of these addresses.
fn command(journal: &TestJournal, line: &str, addresses: &[Flags]) -> Run {
    let run = journal.command(line).args(addresses.concat());
    run.env("UNROUTED_REASON", "r")
}

/// Declares the queue `q`, which gets whatever [`PUBLISH`] sends.
async fn declare_queue(node: &Node) -> TestClient {
    let mut client = TestClient::connect(node, "/").await;
    client.bound_queue("amq.fanout", "q", "").await;
    client
}

/// Whether the binding that [`BIND`] makes is there.
async fn is_bound(client: &mut TestClient) -> bool {
    client.reaches("amq.direct", "k", "q").await
}
