//! `sample` shows which messages reach no queue, and who sends them.
//!
//! A sample is a short recording of the messages that publishers send. In its report, a stray is a
//! routing key that reached no queue.

use std::time::Duration;

use serde_json::{Value, json};
use unrouted_lab::{Answer, Node};

use crate::harness::{RabbitVersion, TestBroker, admin, api, on_versions};
use crate::support::{Background, Ran, items, text, unrouted};

/// Samples four messages of an exchange, and calls `publish` repeatedly until the sample ends.
async fn sample_while(node: &Node, exchange: &str, mut publish: impl AsyncFnMut()) -> Ran {
    let line = format!("sample --exchange={exchange} --messages 4 --duration 2m --format json");
    let mut sample = Background::start(unrouted(&line).args(api(node)));
    while sample.is_running() {
        publish().await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    sample.finish()
}

on_versions!(a_sample_names_the_key_and_its_sender: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_sample_names_the_key_and_its_sender(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("shop", "topic").await;
    client.bound_queue("shop", "sink", "orders.#").await;

    let ran = sample_while(node, "shop", async || {
        let misspelt = client.publish_with("shop", "order.created", &Value::Null, b"card 4111");
        assert_eq!(misspelt.await, Answer::Returned);
        let correct = client.publish("shop", "orders.created");
        assert_eq!(correct.await, Answer::Confirmed);
    })
    .await;

    let report = ran.exits(1).value();
    // The report must not hold the message's body.
    assert!(!report.to_string().contains("card"), "{report}");
    let [stray] = items(&report["strays"]) else {
        panic!("expected one key without a queue: {report}")
    };
    assert_eq!(stray["routing_key"], "order.created");
    assert_eq!(stray["user"], "guest");
    assert!(text(&stray["connection"]).contains("127.0.0.1"), "{stray}");
    let hint = text(&stray["hints"][0]["message"]);
    assert!(hint.contains("orders.#"), "{hint}");
    assert!(!admin::is_tracing(node, "/").await);
}

on_versions!(a_sample_sees_what_the_default_exchange_drops: on_3_8_19, on_3_13_7, on_4_2_5);
async fn a_sample_sees_what_the_default_exchange_drops(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("sink").await;

    let to_a_queue = sample_while(node, "", async || {
        assert_eq!(client.publish("", "sink").await, Answer::Confirmed);
    });
    assert_eq!(to_a_queue.await.exits(0).value()["unroutable"], 0);

    let to_no_queue = sample_while(node, "", async || {
        assert_eq!(client.publish("", "no-such-queue").await, Answer::Returned);
    });
    // All four messages of the sample.
    assert_eq!(to_no_queue.await.exits(1).value()["unroutable"], 4);
}

on_versions!(a_sample_names_the_near_miss_that_an_alternate_exchange_hides: on_3_13_7, on_4_2_5);
async fn a_sample_names_the_near_miss_that_an_alternate_exchange_hides(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let with_alternate = json!({"alternate-exchange": "amq.fanout"});
    client.exchange_with("shop", "topic", &with_alternate).await;
    client.bound_queue("shop", "sink", "orders.#").await;
    client.bound_queue("amq.fanout", "strays", "").await;

    let ran = sample_while(node, "shop", async || {
        for key in ["order.created", "orders.created"] {
            assert_eq!(client.publish("shop", key).await, Answer::Confirmed);
        }
    })
    .await;

    let report = ran.exits(0).value();
    assert_eq!(report["strays"], json!([]));
    let [caught] = items(&report["caught"]) else {
        panic!("expected one caught key: {report}")
    };
    assert_eq!(caught["routing_key"], "order.created");
    assert_eq!(caught["hints"][0]["cause"], "one-word-off");
}
