//! `bind`, `unbind` and `delete-exchange` change the broker as they say, with any kind of access.
//!
//! The kinds are `--api`, `--amqp` and node access, which here is `--dist`.

use amqprs::FieldValue;
use amqprs::channel::QueueDeclareArguments;
use serde_json::json;

use crate::harness::{RabbitVersion, TestBroker, TestJournal, admin, amqp, api, dist, field_table};
use crate::support::{text, unrouted};

#[tokio::test(flavor = "multi_thread")]
async fn a_binding_is_added_and_removed_and_then_its_exchange_is_deleted() {
    const BINDING: &str = "--source x --destination q --routing-key a.#";
    const DELETE: &str = "delete-exchange --name x --reason r";
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    let journal = TestJournal::new();

    for access in [api(node), dist(node), amqp(node)] {
        let run = |line: &str| {
            journal
                .command(line)
                .args(&access)
                .env("USER", "oncall")
                .run()
        };
        client.exchange("x", "topic").await;

        let bind = run(&format!("bind {BINDING}"));
        bind.exits(0).says(&["are now routed to queue \"q\""]);
        assert!(client.reaches("x", "a.b", "q").await);
        assert_ne!(run(DELETE).says(&["in use"]).code, 0);

        let without_reason = run(&format!("unbind {BINDING}"));
        without_reason
            .exits(4)
            .says(&["needs a reason", "--reason"]);
        run(&format!("unbind {BINDING} --reason r")).exits(0);
        assert!(!client.reaches("x", "a.b", "q").await);

        run(DELETE).exits(0);
        assert!(!admin::exists(node, "exchanges/%2F/x").await);
    }

    let entry = journal.last_entry("--action unbind --outcome applied");
    let effect = "messages matching \"a.#\" are no longer routed to queue \"q\"";
    assert!(text(&entry["summary"]).ends_with(effect), "{entry}");
    assert_eq!(entry["actor"], "oncall");
    assert_eq!(entry["reason"], "r");
}

#[tokio::test(flavor = "multi_thread")]
async fn bind_names_a_missing_queue_and_warns_of_a_useless_binding() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    broker.client().await.queue("q").await;

    for access in [api(node), dist(node), amqp(node)] {
        let run = |line| unrouted(line).args(&access).run();
        let no_queue = run("bind --source amq.topic --destination nobody");
        no_queue.exits(2).says(&["nobody"]);
        let no_headers = run("bind --source amq.match --destination q --argument x-match=any");
        no_headers.exits(0).says(&["nothing to match on"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn unbind_finds_a_binding_whose_integer_has_32_bits() {
    const UNBIND: &str = "unbind --source amq.headers --destination q --reason r";
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;

    for access in [api(node), dist(node)] {
        // The broker would ignore an unbind with JSON's 64 bits, and report no error.
        let arguments = field_table([("n", FieldValue::I(3))]);
        client.bind_typed("amq.headers", "q", "", arguments).await;
        let unbind = unrouted(UNBIND).args(["--argument", "n:int=3"]);
        unbind.args(&access).run().exits(0);
        let headers = json!({"n": 3});
        assert!(!client.reaches_with("amq.headers", "", &headers, "q").await);

        let nothing_left = unrouted(UNBIND).args(&access).run();
        nothing_left.exits(2).says(&["has no binding"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn binding_an_exclusive_queue_needs_node_access() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut owner = broker.client().await;
    let mut queue = QueueDeclareArguments::new("own");
    owner.declare_queue(queue.exclusive(true)).await;
    let bind = || unrouted("bind --source amq.topic --destination own").args(api(node));

    bind().run().exits(4).says(&["exclusive"]);
    bind().args(dist(node)).run().exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alternate_exchange_is_deleted_only_on_purpose() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let mut client = broker.client().await;
    client.exchange("net", "fanout").await;
    let alternate = json!({"alternate-exchange": "net"});
    client.exchange_with("netted", "direct", &alternate).await;
    let journal = TestJournal::new();
    let delete = || {
        let command = journal.command("delete-exchange --name net --reason r");
        command.args(api(broker.node()))
    };

    let refused = delete().run().exits(4);
    refused.says(&["alternate exchange of \"netted\""]);
    delete().args(["--even-if-used"]).run().exits(0);
    let last_entry = journal.command("journal --last 1").run();
    last_entry.says(&["deliberately"]);
}
