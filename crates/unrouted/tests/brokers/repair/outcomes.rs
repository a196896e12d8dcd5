//! The journal says no more about a write than is known, and leaves none as `started`.

use serde_json::json;

use super::write_lock;
use crate::harness::{RabbitVersion, TestBroker, TestJournal, admin, dist};
use crate::support::Scratch;

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_times_out_is_unknown_and_one_that_is_answered_is_not() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.bound_queue("amq.topic", "q", "k").await;
    let journal = TestJournal::new();
    let unbind = "unbind --source amq.topic --destination q --routing-key k --reason test";

    write_lock::hold(node).await;
    let impatient = journal.command(unbind).args(["--timeout", "5s"]);
    impatient.args(dist(node)).run().exits(2);
    assert_eq!(journal.outcomes(), ["unknown"]);
    write_lock::release(node).await;

    journal.command(unbind).args(dist(node)).run().exits(0);
    assert_eq!(journal.outcomes(), ["unknown", "applied"]);
    assert!(!client.reaches("amq.topic", "k", "q").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_vhost_that_refuses_a_declaration_leaves_no_earlier_entry_open() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    admin::add_vhost(node, "later").await;
    let exchange = |vhost, kind| {
        json!({
            "vhost": vhost, "name": "orders", "type": kind, "durable": true,
            "auto_delete": false, "internal": false, "arguments": {},
        })
    };
    let definitions = json!({
        "vhosts": [{"name": "/"}, {"name": "later"}],
        "exchanges": [exchange("/", "topic"), exchange("later", "x-not-installed")],
    });
    let scratch = Scratch::new();
    let expected = scratch.write("definitions.json", definitions.to_string());
    let journal = TestJournal::new();

    let repair = journal.command("repair --apply --reason test --expect");
    repair.args([&expected]).args(dist(node)).run().exits(2);
    assert_eq!(journal.outcomes(), ["unverified", "failed"]);
    assert!(admin::exists(node, "exchanges/%2F/orders").await);
}
