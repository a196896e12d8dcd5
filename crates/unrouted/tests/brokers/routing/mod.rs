//! `explain` agrees with the broker, on awkward random topologies that are made from a seed.
//!
//! `UNROUTED_TEST_SEEDS=7,8` tries other seeds.
//!
//! A case is one message as JSON, to which the test adds what the broker did with it. A hint is a
//! reason that `explain` gives why a message misses a queue.

mod random_topology;

use serde_json::{Value, json};
use unrouted_lab::{Answer, Node};

use self::random_topology::RandomTopology;
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, admin, api, dist, from_file, on_versions,
};
use crate::support::{Scratch, agrees_with_broker, eventually, text, unrouted};

const MESSAGES: usize = 700;

on_versions!(explain_agrees_with_the_broker_on_every_message: on_3_10_8, on_3_13_7, on_4_2_5);
async fn explain_agrees_with_the_broker_on_every_message(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let seeds = std::env::var("UNROUTED_TEST_SEEDS").unwrap_or("1,2,3".into());
    for seed in seeds.split(',') {
        compare_with_broker(broker.node(), seed.parse().unwrap()).await;
    }
}

async fn compare_with_broker(node: &Node, seed: u64) {
    let vhost = format!("seed-{seed}");
    let mut topology = RandomTopology::declare(node, &vhost, seed).await;
    let mut client = TestClient::connect(node, &vhost).await;
    let mut cases: Vec<Value> = (0..MESSAGES).map(|_| topology.random_message()).collect();
    record_what_the_broker_does(&mut client, &mut cases, &topology.queues).await;
    for outcome in ["confirmed", "returned", "nacked", "channel-error"] {
        let has_happened = cases.iter().any(|case| case["outcome"] == outcome);
        assert!(has_happened, "no message of seed {seed} was {outcome}");
    }

    let scratch = Scratch::new();
    let lines: String = cases.iter().map(|case| format!("{case}\n")).collect();
    let batch = scratch.write("cases.jsonl", lines);
    let definitions = admin::get(node, "definitions").await;
    let export = scratch.write("definitions.json", definitions.to_string());
    for source in [dist(node), api(node), from_file(&export)] {
        let explain = unrouted("explain --batch").args([&batch, "--vhost", &vhost]);
        let answers = explain.args(source).json().exits(0).lines();
        assert_eq!(answers.len(), MESSAGES);
        for (case, answer) in cases.iter().zip(&answers) {
            agrees_with_broker(case, answer);
        }
        suggested_fixes_reach_a_queue(&mut client, &cases, &answers).await;
    }
}

/// Publishes each case, and adds to it the broker's answer and the queues that got the message.
async fn record_what_the_broker_does(
    client: &mut TestClient,
    cases: &mut [Value],
    queues: &[String],
) {
    for (number, case) in cases.iter_mut().enumerate() {
        let exchange = text(&case["exchange"]);
        let key = text(&case["routing_key"]);
        let body = number.to_be_bytes();
        let answer = client.publish_with(exchange, key, &case["headers"], &body);
        case["outcome"] = json!(match answer.await {
            Answer::Confirmed => "confirmed",
            Answer::Returned => "returned",
            Answer::Nacked => "nacked",
            _ => "channel-error",
        });
        case["queues"] = json!([]);
    }
    for queue in queues {
        for body in client.take_bodies(queue).await {
            let number = usize::from_be_bytes(body.try_into().unwrap());
            let reached = cases[number]["queues"].as_array_mut().unwrap();
            reached.push(json!(queue));
        }
    }
}

/// Publishes each message again with the change that its first hint suggests.
async fn suggested_fixes_reach_a_queue(
    client: &mut TestClient,
    cases: &[Value],
    answers: &[Value],
) {
    const FIELDS: [&str; 3] = ["exchange", "routing_key", "headers"];
    let mut tried = 0;
    for (case, answer) in cases.iter().zip(answers) {
        let fix = &answer["hints"][0]["fixes"][0];
        if FIELDS.iter().all(|field| fix[field].is_null()) {
            continue;
        }
        let fixed = |field: &str| fix.get(field).unwrap_or(&case[field]);
        let exchange = text(fixed("exchange"));
        let key = text(fixed("routing_key"));
        let publish = client.publish_with(exchange, key, fixed("headers"), b"");
        // A nack also shows that a queue was reached.
        let reaches_a_queue = matches!(publish.await, Answer::Confirmed | Answer::Nacked);
        assert!(reaches_a_queue, "{fix} does not fix {case}");
        tried += 1;
    }
    assert!(tried > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_shows_a_queues_depth_and_consumers_and_leaves_them_alone() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let mut client = broker.client().await;
    let room_for_two = json!({"x-max-length": 2, "x-overflow": "reject-publish"});
    client.queue_with("two", &room_for_two).await;
    for _ in 0..2 {
        assert_eq!(client.publish("", "two").await, Answer::Confirmed);
    }

    for source in [dist(broker.node()), api(broker.node())] {
        let explain = || {
            let explain = unrouted("explain --exchange= --routing-key two").args(&source);
            explain.json()
        };
        eventually("the broker's statistics show the depth", || {
            explain().value()["trace"]["queues"][0]["ready"] == 2
        });
        let queue = &explain().exits(1).value()["trace"]["queues"][0];
        assert_eq!(queue["consumers"], 0);
        assert_eq!(queue["would_reject"], true);
    }
    assert_eq!(client.depth("two").await, 2);
    assert_eq!(client.publish("", "two").await, Answer::Nacked);
}
