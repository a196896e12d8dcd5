//! The publisher against real RabbitMQ. Truth is what the queues hold afterwards.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use unrouted_lab::{Client, Cluster, Node, Server};
use unrouted_publisher::{
    Error, Field, Message, Options, Outcome, Publisher, Receipt, SEQUENCE_HEADER, Status,
};

/// A node with the queues `classic`, `quorum` and `full`, each bound to `amq.direct` by its name.
async fn start(version: Option<&str>) -> (Cluster, Node, Client) {
    let cluster = Cluster::start(&Server::obtain(version).unwrap(), 1, &Default::default())
        .await
        .unwrap();
    let node = cluster.nodes()[0].clone();
    let mut client = Client::connect(&node, "/").await.unwrap();
    let full = json!({"x-max-length": 0, "x-overflow": "reject-publish"});
    for (queue, arguments) in [
        ("classic", Value::Null),
        ("quorum", json!({"x-queue-type": "quorum"})),
        ("full", full),
    ] {
        client.queue(queue, &arguments).await.unwrap();
        client
            .bind("amq.direct", queue, queue, &Value::Null)
            .await
            .unwrap();
    }
    (cluster, node, client)
}

fn options(node: &Node) -> Options {
    Options::new(&node.amqp_uri())
        .unwrap()
        .deadline(Duration::from_secs(300))
}

fn to(key: &str, number: usize) -> Message {
    Message::new("amq.direct", key, number.to_string()).persistent()
}

async fn outcomes(receipts: Vec<Receipt>) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for receipt in receipts {
        outcomes.push(receipt.await);
    }
    outcomes
}

async fn numbers_in(client: &mut Client, queue: &str) -> Vec<usize> {
    client
        .drain(queue)
        .await
        .unwrap()
        .into_iter()
        .map(|(_, body)| String::from_utf8(body).unwrap().parse().unwrap())
        .collect()
}

async fn a_hundred_thousand_pipelined_messages_each_get_their_true_outcome(version: &str) {
    let (_cluster, node, mut client) = start(Some(version)).await;
    let publisher = Publisher::connect(options(&node)).await.unwrap();
    let fates = [
        ("classic", "confirmed"),
        ("quorum", "confirmed"),
        ("full", "nacked"),
        ("nowhere", "returned"),
    ];
    let fate = |number: usize| fates[number.wrapping_mul(2_654_435_761) >> 13 & 3];
    let mut receipts = Vec::new();
    for number in 0..100_000 {
        receipts.push(publisher.send(to(fate(number).0, number)).await.unwrap());
    }
    for (number, outcome) in outcomes(receipts).await.into_iter().enumerate() {
        assert_eq!(outcome.name(), fate(number).1, "message {number}");
        assert!(
            outcome
                .failure()
                .is_none_or(|failure| failure.message == to(fate(number).0, number))
        );
    }
    for queue in ["classic", "quorum"] {
        assert_eq!(
            client.depth(queue).await.unwrap() as usize,
            (0..100_000)
                .filter(|number| fate(*number).0 == queue)
                .count()
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pipelined_outcomes_are_true_on_3_10_8() {
    a_hundred_thousand_pipelined_messages_each_get_their_true_outcome("3.10.8").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn pipelined_outcomes_are_true_on_4_2_5() {
    a_hundred_thousand_pipelined_messages_each_get_their_true_outcome("4.2.5").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn returns_errors_fallbacks_and_batches() {
    let (_cluster, node, mut client) = start(None).await;
    identical_messages_get_their_own_returns(&node, &mut client).await;
    a_refused_message_is_blamed_alone(&node, &mut client).await;
    failures_go_to_the_fallback_and_the_handler(&node, &mut client).await;
    a_batch_goes_when_it_is_full_or_has_lingered(&node).await;
    what_amqp_cannot_carry_is_an_error_and_the_rest_arrives_whole(&node, &mut client).await;
}

/// They differ only in BCC, which a return leaves out, and the slow quorum queue puts the confirms out of order.
async fn identical_messages_get_their_own_returns(node: &Node, client: &mut Client) {
    for options in [options(node), options(node).untouched()] {
        let (publisher, mut receipts) = (Publisher::connect(options).await.unwrap(), Vec::new());
        for number in 0..300 {
            let copy = if number % 3 == 0 { "quorum" } else { "nowhere" };
            receipts.push(
                publisher
                    .send(to("same", 0).header("BCC", vec![Field::from(copy)]))
                    .await
                    .unwrap(),
            );
        }
        let names: Vec<&str> = outcomes(receipts).await.iter().map(Outcome::name).collect();
        assert_eq!(names, ["confirmed", "returned", "returned"].repeat(100));
    }
    let stamped = |(properties, _): &(amqprs::BasicProperties, _)| {
        properties
            .headers()
            .is_some_and(|headers| headers.get(&SEQUENCE_HEADER.try_into().unwrap()).is_some())
    };
    assert_eq!(
        client
            .drain("quorum")
            .await
            .unwrap()
            .iter()
            .map(stamped)
            .collect::<Vec<_>>(),
        [[true; 100], [false; 100]].concat()
    );
}

async fn a_refused_message_is_blamed_alone(node: &Node, client: &mut Client) {
    let (publisher, mut receipts) = (Publisher::connect(options(node)).await.unwrap(), Vec::new());
    let refused = [
        (Message::new("missing", "k", ""), 404),
        (Message::new("amq.rabbitmq.trace", "k", ""), 403),
        (to("classic", 0).header("CC", "k"), 406),
    ];
    for number in 0..60 {
        receipts.push(
            publisher
                .send(if number % 10 == 5 {
                    refused[number / 10 % 3].0.clone()
                } else {
                    to("classic", number)
                })
                .await
                .unwrap(),
        );
    }
    for (number, outcome) in outcomes(receipts).await.into_iter().enumerate() {
        let expected = if number % 10 == 5 {
            ("channel-error", Some(refused[number / 10 % 3].1))
        } else {
            ("confirmed", None)
        };
        assert_eq!(
            (
                outcome.name(),
                outcome.failure().and_then(|failure| failure.reply_code)
            ),
            expected,
            "message {number}: {outcome}"
        );
    }
    assert_eq!(
        numbers_in(client, "classic").await,
        (0..60)
            .filter(|number| number % 10 != 5)
            .collect::<Vec<_>>()
    );
}

async fn failures_go_to_the_fallback_and_the_handler(node: &Node, client: &mut Client) {
    client
        .bind("amq.fanout", "classic", "", &Value::Null)
        .await
        .unwrap();
    for (fallback, copy, caught) in [
        ("amq.fanout", "confirmed", vec![1, 2]),
        ("amq.topic", "returned", vec![]),
    ] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        let handler = move |outcome: &Outcome| {
            log.lock().unwrap().push((
                outcome.name(),
                outcome.failure().unwrap().fallback.as_ref().unwrap().name(),
            ));
            panic!("a handler's own trouble");
        };
        let publisher = Publisher::connect(
            options(node)
                .fallback_exchange(fallback)
                .on_failure(handler),
        )
        .await
        .unwrap();
        for (number, key, name) in [
            (0, "quorum", "confirmed"),
            (1, "nowhere", "returned"),
            (2, "full", "nacked"),
        ] {
            assert_eq!(
                publisher.publish(to(key, number)).await.unwrap().name(),
                name
            );
        }
        assert_eq!(
            *seen.lock().unwrap(),
            [("returned", copy), ("nacked", copy)]
        );
        assert_eq!(numbers_in(client, "classic").await, caught);
    }
}

async fn a_batch_goes_when_it_is_full_or_has_lingered(node: &Node) {
    let publisher = Publisher::connect(options(node)).await.unwrap();
    for (linger, expected) in [
        (Duration::MAX, vec!["confirmed", "returned", "nacked"]),
        (Duration::from_millis(20), vec!["confirmed"]),
    ] {
        let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
        let batches = publisher.batches(3, linger, move |outcomes| {
            report
                .send(outcomes.iter().map(Outcome::name).collect::<Vec<_>>())
                .unwrap()
        });
        for key in &["quorum", "nowhere", "full"][..expected.len()] {
            batches.push(to(key, 0)).await.unwrap();
        }
        assert_eq!(reports.recv().await.unwrap(), expected);
        batches.push(to("nowhere", 0)).await.unwrap();
        batches.finish().await;
        assert_eq!(reports.recv().await.unwrap(), ["returned"]);
    }
}

async fn what_amqp_cannot_carry_is_an_error_and_the_rest_arrives_whole(
    node: &Node,
    client: &mut Client,
) {
    let (publisher, long) = (
        Publisher::connect(options(node)).await.unwrap(),
        "k".repeat(256),
    );
    let deep = (0..100).fold(Field::Void, |inner, _| Field::Array(vec![inner]));
    let invalid = [
        to(&long, 0),
        Message::new(&*long, "", ""),
        to("k", 0).header(&*long, 1),
        to("k", 0).header("n", f64::NAN),
        to("k", 0).header("n", deep),
        to("k", 0).header("n", long.repeat(600)),
    ];
    for message in invalid {
        assert!(matches!(
            publisher.publish(message).await,
            Err(Error::InvalidMessage(_))
        ));
    }
    let body: Vec<u8> = (0..1_000_000u32).map(|number| number as u8).collect();
    let typed = [
        Field::I8(-1),
        Field::U16(2),
        Field::I16(-2),
        Field::Decimal(1, 15),
        Field::Timestamp(7),
        Field::Bytes(vec![255]),
        Field::Table(vec![("k".into(), Field::F32(1.5))]),
    ];
    for (key, name) in [("classic", "confirmed"), ("nowhere", "returned")] {
        assert_eq!(
            publisher
                .publish(
                    Message::new("amq.direct", key, body.clone()).header("typed", typed.to_vec())
                )
                .await
                .unwrap()
                .name(),
            name
        );
    }
    assert!(client.drain("classic").await.unwrap()[0].1 == body);

    publisher.clone().close().await;
    assert_eq!(
        publisher.publish(to("classic", 0)).await,
        Err(Error::Closed)
    );
    let wrong = options(node).login("guest", "hunter2");
    assert!(!format!("{wrong:?}").contains("hunter2"));
    assert!(matches!(
        Publisher::connect(wrong).await,
        Err(Error::Refused {
            reply_code: 403,
            ..
        })
    ));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_that_is_blocked_frozen_or_killed_leaves_no_message_without_an_outcome() {
    let (mut cluster, node, _) = start(None).await;
    let publisher = Publisher::connect(
        options(&node)
            .deadline(Duration::from_secs(4))
            .heartbeat(Duration::from_secs(3))
            .window(200),
    )
    .await
    .unwrap();
    let (mut status, (stop, mut stopped)) =
        (publisher.status(), tokio::sync::oneshot::channel::<()>());
    let stream = tokio::spawn(async move {
        let mut receipts = Vec::new();
        while stopped.try_recv().is_err() {
            receipts.push(publisher.send(to("quorum", receipts.len())).await.unwrap());
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        assert_eq!(
            publisher.publish(to("classic", 0)).await.unwrap(),
            Outcome::Confirmed
        );
        outcomes(receipts).await
    });
    let mut reach = async |wanted: fn(&Status) -> bool| {
        drop(
            tokio::time::timeout(Duration::from_secs(120), status.wait_for(wanted))
                .await
                .unwrap()
                .unwrap(),
        )
    };

    node.ctl(&["set_vm_memory_high_watermark", "0"])
        .await
        .unwrap();
    reach(|status| matches!(status, Status::Blocked(reason) if reason.contains("memory"))).await;
    tokio::time::sleep(Duration::from_secs(5)).await;
    node.ctl(&["set_vm_memory_high_watermark", "0.6"])
        .await
        .unwrap();
    reach(|status| *status == Status::Connected).await;
    node.signal("SIGSTOP").unwrap();
    reach(|status| matches!(status, Status::Reconnecting(_))).await;
    node.signal("SIGCONT").unwrap();
    reach(|status| *status == Status::Connected).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    cluster.revive(0).await.unwrap();
    reach(|status| *status == Status::Connected).await;
    stop.send(()).unwrap();

    let outcomes = stream.await.unwrap();
    let stored = numbers_in(&mut Client::connect(&node, "/").await.unwrap(), "quorum").await;
    let held: BTreeSet<usize> = stored.iter().copied().collect();
    assert_eq!(held.len(), stored.len(), "a message was sent twice");
    for (number, outcome) in outcomes.iter().enumerate() {
        match outcome {
            Outcome::Confirmed => {
                assert!(held.contains(&number), "{number} was confirmed and is lost")
            }
            Outcome::Unknown(failure) => {
                assert!(
                    failure.was_sent || !held.contains(&number),
                    "{number} was sent after all"
                )
            }
            other => assert_eq!(other.name(), "nacked"),
        }
    }
    for (cause, was_sent) in [
        ("blocked", true),
        ("blocked", false),
        ("no connection", false),
    ] {
        let mut failures = outcomes.iter().filter_map(Outcome::failure);
        assert!(
            failures
                .any(|failure| failure.reply_text.contains(cause) && failure.was_sent == was_sent),
            "none was {cause}"
        );
    }
}
