//! A plan, a message that is passed over, and the console's Get all leave every message in place.

use std::time::Duration;

use serde_json::json;
use unrouted_broker::gate::{Author, Gate, GateError, GetMode};
use unrouted_broker::journal::Journal;
use unrouted_broker::{Api, Broker, Login, Tls};
use unrouted_lab::Node;

use super::{apply, plan, take_numbers};
use crate::harness::raw_client::{CORRELATION_ID, RawClient, RawMessage};
use crate::harness::{RabbitVersion, TestBroker, TestJournal, admin, on_versions};
use crate::support::unrouted;

on_versions!(no_look_passes_a_delivery_limit: on_3_13_7, on_4_2_5);
async fn no_look_passes_a_delivery_limit(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let mut raw = RawClient::connect(node);
    client
        .queue_with("strays", &json!({"x-queue-type": "quorum"}))
        .await;
    // The API does not show yet that this policy applies.
    let policy = json!({"pattern": "^strays$", "definition": {"delivery-limit": 2}});
    admin::put(node, "policies/%2F/limit", policy).await;
    client.bind("amq.fanout", "strays", "").await;
    let netted = json!({"alternate-exchange": "amq.fanout"});
    client.exchange_with("orders", "topic", &netted).await;
    // The first key is also the name of a queue.
    client.queue("billing").await;
    let key = |number| if number == 0 { "billing" } else { "paid" };
    raw.publish(
        "orders",
        (0..40).map(|it| RawMessage::persistent(key(it), it)),
    );

    for line in [
        "",
        "",
        "--origin other --apply --reason test",
        // The copies are in the queue before the last message is taken.
        "--window 7",
        "--count 3",
    ] {
        let report = plan(node, &format!("--queue strays {line}")).json().value();
        assert_eq!(report["left"], 40, "{report}");
        assert_eq!(report["stopped_because"], json!(null));
    }
    assert_eq!(client.depth("billing").await, 0);
    client.bind("orders", "billing", "*").await;
    apply(node, "--queue strays").run().exits(0);
    let arrived = raw.take_all("billing");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let arrived = arrived.into_iter().map(|it| [it.key, it.body].map(text));
    let sent = (0..40).map(|it| [key(it).to_owned(), it.to_string()]);
    assert_eq!(Vec::from_iter(arrived), Vec::from_iter(sent));

    // Without the right to publish a copy, a look would use the limit up.
    admin::set_user(node, "reader", "secret", "monitoring").await;
    let only_reads = json!({"configure": "", "write": "", "read": ".*"});
    admin::put(node, "permissions/%2F/reader", only_reads).await;
    let url = format!("http://reader:secret@127.0.0.1:{}", node.http_port);
    let ran = unrouted("replay --queue strays --api").args([url]).run();
    ran.exits(2).says(&["amq.default"]);
}

on_versions!(many_messages_that_are_passed_over_keep_their_order: on_3_13_7, on_4_2_5);
async fn many_messages_that_are_passed_over_keep_their_order(version: RabbitVersion) {
    const MESSAGES: usize = 3000;
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("target").await;
    for kind in ["classic", "quorum"] {
        client
            .queue_with(kind, &json!({"x-queue-type": kind}))
            .await;
        client.bind("amq.topic", kind, &format!("{kind}.*")).await;
        let is_wanted = |number: &usize| number % 7 == 3;
        let message = |it| RawMessage::persistent(&format!("{kind}.{}", is_wanted(&it)), it);
        RawClient::connect(node).publish("amq.topic", (0..MESSAGES).map(message));

        let line = format!("--queue {kind} --to-queue target --routing-key *.true");
        assert_eq!(plan(node, &line).json().exits(0).value()["left"], MESSAGES);
        apply(node, &line).run().exits(0);
        let (moved, left): (Vec<usize>, Vec<usize>) = (0..MESSAGES).partition(is_wanted);
        assert!(take_numbers(&mut client, "target").await == moved, "{kind}");
        assert!(take_numbers(&mut client, kind).await == left, "{kind}");
    }
}

on_versions!(a_look_at_only_some_messages_keeps_their_order: on_3_13_7, on_4_2_5);
async fn a_look_at_only_some_messages_keeps_their_order(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("target").await;
    let limited = json!({"x-queue-type": "quorum", "x-delivery-limit": 20});
    client.queue_with("source", &limited).await;
    RawClient::connect(node).publish("", (0..50).map(|it| RawMessage::persistent("source", it)));
    let line = "--queue source --to-queue target";
    for count in [2, 40, 3] {
        plan(node, &format!("{line} --count {count}"))
            .run()
            .exits(0);
    }
    apply(node, &format!("{line} --count 5")).run().exits(0);
    assert_eq!(client.depth("target").await, 5);
    apply(node, line).run().exits(0);
    let arrived = take_numbers(&mut client, "target").await;
    assert_eq!(arrived, Vec::from_iter(0..50));
}

/// The gate through which the console gets messages.
/// The user's name is also the password.
fn gate(node: &Node, journal: &TestJournal, user: &str) -> Gate {
    let login = |_, _| Login::Password(user.into(), user.to_owned().into());
    let address = node
        .api_url()
        .replace("guest:guest", &format!("{user}:{user}"));
    let api = Api::new(&address, Tls::default(), login).unwrap();
    let broker = Broker::new(None, Some(api), None, Duration::from_secs(60));
    let author = Author {
        actor: "test".into(),
        reason: Some("test".into()),
    };
    let journal = Journal::open(journal.path().as_ref()).unwrap();
    Gate::new(broker, Vec::new(), None, journal, author)
}

on_versions!(a_get_keeps_a_message_at_its_limit_and_reads_any_bytes: on_3_13_7, on_4_2_5);
async fn a_get_keeps_a_message_at_its_limit_and_reads_any_bytes(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let limited = json!({"x-queue-type": "quorum", "x-delivery-limit": 2});
    client.queue_with("q", &limited).await;
    let message = RawMessage::persistent("q", "hello").with(CORRELATION_ID, b"\xff\x00");
    let mut raw = RawClient::connect(node);
    let journal = TestJournal::new();
    let mut gate = gate(node, &journal, "guest");

    for mode in GetMode::ALL {
        raw.publish("", [message.clone()]);
        // A consumer has used the limit up.
        for _ in 0..2 {
            assert!(raw.reject_first("q", true));
            client.wait_for_depth("q", 1).await;
        }
        for _ in 0..if mode.removes() { 1 } else { 4 } {
            let (got, _) = gate.get(&"/".into(), &"q".into(), mode, 5).await.unwrap();
            assert_eq!(got.len(), 1, "{mode:?}");
            assert!(
                got[0]
                    .properties
                    .contains(&("correlation_id", r"\xff\0".into()))
            );
            assert_eq!(got[0].may_be_only_copy, mode.removes());
            client
                .wait_for_depth("q", usize::from(!mode.removes()))
                .await;
        }
        let left = raw.take_all("q").into_iter().map(|it| it.properties);
        let expected = (!mode.removes()).then(|| message.properties.clone());
        assert!(left.eq(expected), "{mode:?}");
    }
}

on_versions!(a_get_that_could_not_keep_a_message_is_refused: on_3_13_7, on_4_2_5);
async fn a_get_that_could_not_keep_a_message_is_refused(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let limited = json!({"x-queue-type": "quorum", "x-delivery-limit": 2});
    client.queue_with("limited", &limited).await;
    client.queue("plain").await;
    admin::set_user(node, "reader", "reader", "administrator").await;
    let only_read = json!({"configure": "^$", "write": "^$", "read": ".*"});
    admin::put(node, "permissions/%2F/reader", only_read).await;
    let journal = TestJournal::new();
    let mut gate = gate(node, &journal, "reader");

    for (queue, is_refused) in [("limited", true), ("plain", false)] {
        client.publish("", queue).await;
        for _ in 0..4 {
            let got = gate
                .get(&"/".into(), &queue.into(), GetMode::Requeue, 1)
                .await;
            let is_about_copies = |error: GateError| error.to_string().contains("amq.default");
            assert_eq!(got.err().map(is_about_copies), is_refused.then_some(true));
            client.wait_for_depth(queue, 1).await;
        }
    }
}
