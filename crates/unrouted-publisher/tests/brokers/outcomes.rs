//! On a working broker, each message gets its own true outcome.
//!
//! An outcome is the publisher's final word on one message, and a receipt is the future that gives
//! it. The keys `classic` and `quorum` reach queues of those types, `full` reaches a queue that
//! rejects every message, and `nowhere` has no binding.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use unrouted_publisher::{Error, Field, Message, Outcome, Publisher, SEQUENCE_HEADER};

use crate::setup::{TestVhost, numbered, outcomes_of, start_broker};

/// The outcome of a message with this routing key.
fn expected_outcome(key: &str) -> &'static str {
    match key {
        "classic" | "quorum" => "confirmed",
        "full" => "nacked",
        _ => "returned",
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pipelined_messages_get_their_true_outcomes_on_3_10_8() {
    pipelined_messages_get_their_true_outcomes("3.10.8").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn pipelined_messages_get_their_true_outcomes_on_4_2_5() {
    pipelined_messages_get_their_true_outcomes("4.2.5").await;
}

async fn pipelined_messages_get_their_true_outcomes(version: &str) {
    const KEYS: [&str; 4] = ["classic", "quorum", "full", "nowhere"];
    // A multiplicative hash mixes the keys in an order that has no short pattern.
    let key_for = |number: usize| KEYS[(number.wrapping_mul(2_654_435_761) >> 13) % KEYS.len()];
    let keys: Vec<&str> = (0..100_000).map(key_for).collect();
    let cluster = start_broker(Some(version)).await;
    let vhost = TestVhost::on(&cluster).await;
    let publisher = vhost.publisher().await;

    let mut receipts = Vec::new();
    for (number, key) in keys.iter().enumerate() {
        receipts.push(publisher.send(numbered(key, number)).await.unwrap());
    }
    for (number, outcome) in outcomes_of(receipts).await.into_iter().enumerate() {
        let key = keys[number];
        assert_eq!(outcome.name(), expected_outcome(key), "message {number}");
        if let Some(failure) = outcome.failure() {
            assert!(failure.message == numbered(key, number));
        }
    }
    let mut client = vhost.client().await;
    for queue in ["classic", "quorum"] {
        let sent = keys.iter().filter(|key| **key == queue).count();
        assert_eq!(client.depth(queue).await.unwrap() as usize, sent);
    }
}

/// The messages differ only in `BCC`, which a return leaves out. The quorum queue is slow, so the
/// confirms also arrive out of order.
#[tokio::test(flavor = "multi_thread")]
async fn identical_messages_get_their_own_returns() {
    let vhost = TestVhost::on_shared_node().await;
    for options in [vhost.options(), vhost.options().untouched()] {
        let publisher = Publisher::connect(options).await.unwrap();
        let mut receipts = Vec::new();
        for hidden_key in ["quorum", "nowhere", "nowhere"].repeat(100) {
            // The key "same" has no binding, so the key in `BCC` alone decides the route.
            let message = numbered("same", 0).header("BCC", vec![Field::from(hidden_key)]);
            receipts.push(publisher.send(message).await.unwrap());
        }
        let outcomes = outcomes_of(receipts).await;
        let names: Vec<&str> = outcomes.iter().map(Outcome::name).collect();
        assert_eq!(names, ["confirmed", "returned", "returned"].repeat(100));
    }

    // Only the first publisher has added the sequence header, which `untouched` leaves out.
    let sequence_header = SEQUENCE_HEADER.try_into().unwrap();
    let mut header_presence = Vec::new();
    for (properties, _body) in vhost.client().await.drain("quorum").await.unwrap() {
        let headers = properties.headers();
        header_presence
            .push(headers.is_some_and(|headers| headers.get(&sequence_header).is_some()));
    }
    assert_eq!(header_presence, [[true; 100], [false; 100]].concat());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_closes_the_channel_fails_alone() {
    let vhost = TestVhost::on_shared_node().await;
    let publisher = vhost.publisher().await;
    // The broker refuses a missing exchange (404), an internal exchange (403), and a `CC` header
    // that is not an array (406).
    let mut refused_with_codes = [
        (Message::new("missing", "k", ""), 404),
        (Message::new("amq.rabbitmq.trace", "k", ""), 403),
        (numbered("classic", 0).header("CC", "k"), 406),
    ]
    .into_iter()
    .cycle();

    let mut receipts = Vec::new();
    let mut expected_codes = Vec::new();
    let mut good_numbers = Vec::new();
    for number in 0..60 {
        // Every tenth message is a bad one, with good ones before and after it.
        if number % 10 == 5 {
            let (message, code) = refused_with_codes.next().unwrap();
            receipts.push(publisher.send(message).await.unwrap());
            expected_codes.push(Some(code));
        } else {
            receipts.push(publisher.send(numbered("classic", number)).await.unwrap());
            expected_codes.push(None);
            good_numbers.push(number);
        }
    }

    for (outcome, expected_code) in outcomes_of(receipts).await.iter().zip(expected_codes) {
        let expected_name = match expected_code {
            Some(_) => "channel-error",
            None => "confirmed",
        };
        assert_eq!(outcome.name(), expected_name, "{outcome}");
        let code = outcome.failure().and_then(|failure| failure.reply_code);
        assert_eq!(code, expected_code, "{outcome}");
    }
    assert_eq!(vhost.take_numbers("classic").await, good_numbers);
}

/// Publishes a confirmed, a returned and a nacked message, with numbers 0 to 2.
///
/// Returns what the failure handler saw, as `outcome, then outcome at the fallback`.
async fn failures_with_fallback(vhost: &TestVhost, fallback: &str) -> Vec<String> {
    let failures = Arc::new(Mutex::new(Vec::new()));
    let handled = Arc::clone(&failures);
    let handler = move |outcome: &Outcome| {
        let at_fallback = outcome.failure().unwrap().fallback.as_ref().unwrap();
        let line = format!("{}, then {}", outcome.name(), at_fallback.name());
        handled.lock().unwrap().push(line);
        panic!("a handler that panics must not stop the publisher");
    };
    let options = vhost
        .options()
        .fallback_exchange(fallback)
        .on_failure(handler);
    let publisher = Publisher::connect(options).await.unwrap();
    for (number, key) in ["quorum", "nowhere", "full"].into_iter().enumerate() {
        let outcome = publisher.publish(numbered(key, number)).await.unwrap();
        assert_eq!(outcome.name(), expected_outcome(key));
    }
    failures.lock().unwrap().clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_message_goes_to_the_fallback_exchange_and_the_handler() {
    let vhost = TestVhost::on_shared_node().await;
    let mut client = vhost.client().await;
    let bind = client.bind("amq.fanout", "classic", "", &Value::Null);
    bind.await.unwrap();

    let failures = failures_with_fallback(&vhost, "amq.fanout").await;
    assert_eq!(
        failures,
        ["returned, then confirmed", "nacked, then confirmed"]
    );
    // The copies of the returned message (1) and the nacked one (2).
    assert_eq!(vhost.take_numbers("classic").await, [1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_handler_learns_that_the_fallback_exchange_returned_the_message_too() {
    let vhost = TestVhost::on_shared_node().await;
    // Nothing is bound to `amq.topic`, so it returns the copies.
    let failures = failures_with_fallback(&vhost, "amq.topic").await;
    assert_eq!(
        failures,
        ["returned, then returned", "nacked, then returned"]
    );
    assert!(vhost.take_numbers("classic").await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_is_sent_when_it_is_full() {
    assert_is_sent_as_one_batch(&["quorum", "nowhere", "full"], Duration::MAX).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_is_sent_when_it_has_waited_long_enough() {
    assert_is_sent_as_one_batch(&["quorum"], Duration::from_millis(20)).await;
}

/// Pushes one message for each key into batches of three that wait at most `linger`.
async fn assert_is_sent_as_one_batch(keys: &[&str], linger: Duration) {
    let vhost = TestVhost::on_shared_node().await;
    let publisher = vhost.publisher().await;
    let (sender, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let batches = publisher.batches(3, linger, move |outcomes| {
        let names: Vec<&str> = outcomes.iter().map(Outcome::name).collect();
        sender.send(names).unwrap();
    });

    for key in keys {
        batches.push(numbered(key, 0)).await.unwrap();
    }
    let expected: Vec<&str> = keys.iter().map(|key| expected_outcome(key)).collect();
    assert_eq!(reports.recv().await.unwrap(), expected);

    // `finish` sends a batch that is not full.
    batches.push(numbered("nowhere", 0)).await.unwrap();
    batches.finish().await;
    assert_eq!(reports.recv().await.unwrap(), ["returned"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_amqp_cannot_carry_is_an_error_and_later_ones_arrive_complete() {
    let vhost = TestVhost::on_shared_node().await;
    let publisher = vhost.publisher().await;
    // A name or a key may have 255 bytes, and headers may be nested 32 deep.
    let too_long = "k".repeat(256);
    let mut too_deep = Field::Void;
    for _ in 0..100 {
        too_deep = Field::Array(vec![too_deep]);
    }
    for invalid in [
        numbered(&too_long, 0),
        Message::new(&*too_long, "", ""),
        numbered("k", 0).header(&*too_long, 1),
        numbered("k", 0).header("n", f64::NAN),
        numbered("k", 0).header("n", too_deep),
        // 150 KiB of headers do not fit into one frame, which has at most 128 KiB.
        numbered("k", 0).header("n", too_long.repeat(600)),
    ] {
        let result = publisher.publish(invalid).await;
        assert!(matches!(result, Err(Error::InvalidMessage(_))));
    }

    // This body is valid, but needs several frames.
    let large_body: Vec<u8> = (0..1_000_000u32).map(|number| number as u8).collect();
    let rare_types = vec![
        Field::I8(-1),
        Field::U16(2),
        Field::I16(-2),
        Field::Decimal(1, 15),
        Field::Timestamp(7),
        Field::Bytes(vec![255]),
        Field::Table(vec![("k".into(), Field::F32(1.5))]),
    ];
    for key in ["classic", "nowhere"] {
        let message = Message::new("amq.direct", key, large_body.clone());
        let outcome = publisher.publish(message.header("typed", rare_types.clone()));
        assert_eq!(outcome.await.unwrap().name(), expected_outcome(key));
    }
    let messages = vhost.client().await.drain("classic").await.unwrap();
    let (_properties, body) = &messages[0];
    assert!(*body == large_body);
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_a_publisher_closes_its_clones() {
    let vhost = TestVhost::on_shared_node().await;
    let publisher = vhost.publisher().await;
    publisher.clone().close().await;
    let result = publisher.publish(numbered("classic", 0)).await;
    assert_eq!(result, Err(Error::Closed));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_password_is_refused_and_never_shown() {
    let vhost = TestVhost::on_shared_node().await;
    let options = vhost.options().login("guest", "hunter2");
    assert!(!format!("{options:?}").contains("hunter2"));
    let Err(Error::Refused { reply_code, .. }) = Publisher::connect(options).await else {
        panic!("the login was not refused")
    };
    // 403 is AMQP's ACCESS_REFUSED.
    assert_eq!(reply_code, 403);
}
