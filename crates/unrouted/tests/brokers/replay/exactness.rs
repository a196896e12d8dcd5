//! Random messages with every AMQP field type survive a replay, and a file, byte for byte.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::json;

use super::{apply, declare_with_dead_letters, plan};
use crate::harness::raw_client::{
    DELIVERY_MODE, PRIORITY, RawClient, RawMessage, TIMESTAMP, USER_ID, short_string, sized,
};
use crate::harness::{RabbitVersion, TestBroker, api, on_versions};
use crate::support::{Scratch, unrouted};

const MESSAGES: usize = 150;
const TYPE_LETTERS: &[u8] = b"VtbBsuIilfdDTSxAF";
/// The properties that hold any short string.
const TEXT_PROPERTIES: [usize; 8] = [0, 1, 5, 6, 8, 10, 12, 13];

fn bytes(random: &mut Rng, most: usize) -> Vec<u8> {
    let is_text = random.bool();
    let length = random.usize(..=most);
    let byte = |_| random.u8(if is_text { 32..=126 } else { 0..=255 });
    (0..length).map(byte).collect()
}

/// Mostly the extremes, where a wrong width or sign shows.
fn number(random: &mut Rng, size: usize) -> Vec<u8> {
    let extreme = random
        .choice([None, Some(0), Some(0x7f), Some(0x80), Some(0xff)])
        .unwrap();
    (0..size)
        .map(|_| extreme.unwrap_or(random.u8(..)))
        .collect()
}

fn value(random: &mut Rng, letter: u8, depth: usize) -> Vec<u8> {
    let content = match letter {
        b'V' => Vec::new(),
        b't' => vec![random.u8(..2)],
        b'b' | b'B' => number(random, 1),
        b's' | b'u' => number(random, 2),
        b'I' | b'i' => number(random, 4),
        b'D' => number(random, 5),
        b'l' | b'T' => number(random, 8),
        // The broker refuses numbers that are not finite, whose exponent has every bit set.
        b'f' => (random.u32(..) & !(1 << 23)).to_be_bytes().into(),
        b'd' => (random.u64(..) & !(1 << 52)).to_be_bytes().into(),
        b'S' | b'x' => return sized(letter, &bytes(random, 300)),
        _ => {
            let mut content = Vec::new();
            for _ in 0..random.usize(..5 - depth) {
                if letter == b'F' {
                    content.extend(short_string(&bytes(random, 12)));
                }
                let inner = *random.choice(TYPE_LETTERS).unwrap();
                content.extend(value(random, inner, depth + 1));
            }
            return sized(letter, &content);
        }
    };
    [vec![letter], content].concat()
}

fn random_message(random: &mut Rng) -> RawMessage {
    let mut message = RawMessage {
        key: bytes(random, 255),
        // Some bodies need several frames.
        body: match random.u8(..30) {
            0 => bytes(random, 300_000),
            _ => bytes(random, 40),
        },
        ..RawMessage::default()
    };
    let mut properties = vec![
        (DELIVERY_MODE, vec![random.u8(1..=2)]),
        (PRIORITY, number(random, 1)),
        (TIMESTAMP, u64::from(random.u32(..)).to_be_bytes().into()),
        (USER_ID, short_string(b"guest")),
    ];
    properties.extend(TEXT_PROPERTIES.map(|it| (it, short_string(&bytes(random, 255)))));
    properties.retain(|_| random.bool());
    message.properties.extend(properties);
    for _ in 0..random.usize(..8) {
        let name = [b"h", &bytes(random, 20)[..]].concat();
        let letter = *random.choice(TYPE_LETTERS).unwrap();
        message.headers.insert(name, value(random, letter, 0));
    }
    message
}

/// Only the broker's record of the death, and the marks of a replay, may have been added.
#[track_caller]
fn assert_same(arrived: Vec<RawMessage>, sent: &[RawMessage], marks: &[&str]) {
    assert_eq!(arrived.len(), sent.len());
    for (mut arrived, sent) in arrived.into_iter().zip(sent) {
        for mark in marks {
            assert!(arrived.headers.remove(mark.as_bytes()).is_some(), "{mark}");
        }
        let of_death = [&b"x-death"[..], b"x-first-death-", b"x-last-death-"];
        let headers = &mut arrived.headers;
        headers.retain(|name, _| !of_death.iter().any(|start| name.starts_with(start)));
        assert!(arrived.body == sent.body, "the body differs");
        arrived.body.clear();
        let without_body = RawMessage {
            body: Vec::new(),
            ..sent.clone()
        };
        assert_eq!(arrived, without_body);
    }
}

on_versions!(every_field_type_survives: on_3_10_8, on_3_13_7, on_4_2_5);
async fn every_field_type_survives(version: RabbitVersion) {
    let seed = std::env::var("UNROUTED_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = Rng::with_seed(seed);
    let sent: Vec<RawMessage> = (0..MESSAGES).map(|_| random_message(&mut random)).collect();
    let values = sent.iter().flat_map(|message| message.headers.values());
    let letters: BTreeSet<u8> = values.map(|value| value[0]).collect();
    assert_eq!(letters.len(), TYPE_LETTERS.len());

    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("dead").await;
    let changed_key = json!({"x-dead-letter-routing-key": "changed"});
    declare_with_dead_letters(&mut client, "work", "dead", changed_key).await;
    client.bind("amq.fanout", "work", "").await;
    let mut raw = RawClient::connect(node);
    raw.publish("amq.fanout", sent.clone());
    raw.reject_all("work");
    client.wait_for_depth("dead", MESSAGES).await;

    let scratch = Scratch::new();
    let file = scratch.path("saved.jsonl");
    plan(node, &format!("--queue dead --output {file}"))
        .run()
        .exits(0);
    let report = apply(node, "--queue dead").json().exits(0).value();
    assert_eq!(
        (&report["replayed"], &report["left"]),
        (&json!(MESSAGES), &json!(0))
    );
    let marks = ["x-unrouted-replays", "x-unrouted-replay-id"];
    assert_same(raw.take_all("work"), &sent, &marks);
    assert_eq!(client.depth("dead").await, 0);

    let publish = || unrouted(&format!("publish --batch {file}")).args(api(node));
    publish().run().exits(0);
    assert_same(raw.take_all("work"), &sent, &[]);
    let replaces = plan(node, &format!("--queue dead --output {file}")).run();
    replaces.exits(2).says(&["needs a new file"]);

    // A return of such a message is still matched to its line.
    crate::harness::admin::delete(node, "queues/%2F/work").await;
    let answers = publish().json().exits(1).lines();
    assert!(answers.iter().all(|answer| answer["outcome"] == "returned"));
    assert_eq!(answers.len(), MESSAGES);
}
