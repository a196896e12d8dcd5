//! `publish --batch`: what a line sends, and how a batch stops.

use std::ops::RangeInclusive;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use unrouted_lab::{Client, Node, Store};

use crate::support::{Ran, Run, Scratch, Steered, free_port, text, unrouted, until};
use crate::writes::amqp;
use crate::{ANY, api, dist, on_versions, start};

const NONE: &Value = &Value::Null;

/// Takes the messages of a queue, as the management API shows them.
async fn take(node: &Node, queue: &str) -> Vec<Value> {
    let request = json!({"count": 100, "ackmode": "ack_requeue_false", "encoding": "auto"});
    let messages = node
        .api("POST", &format!("queues/%2F/{queue}/get"), Some(request))
        .await
        .unwrap();
    messages.as_array().unwrap().clone()
}

fn as_lines(messages: &[Value]) -> String {
    messages
        .iter()
        .map(|message| format!("{message}\n"))
        .collect()
}

on_versions!(a_line_is_sent_as_it_is_written: on_3_10_8 = "3.10.8" Mnesia, on_4_2_5 = "4.2.5" Khepri);

async fn a_line_is_sent_as_it_is_written(version: &str, store: Store) {
    let cluster = start(version, Some(store), 1).await;
    let node = &cluster.nodes()[0];
    let mut client = Client::connect(node, "/").await.unwrap();
    for queue in ["billing", "audit"] {
        client.queue(queue, NONE).await.unwrap();
        client
            .bind("amq.topic", queue, "order.#", NONE)
            .await
            .unwrap();
    }
    messages_from_the_management_api_arrive_unchanged(node, &mut client).await;
    a_named_queue_is_warned_of_and_a_dry_run_sends_nothing(node, &mut client).await;
}

async fn messages_from_the_management_api_arrive_unchanged(node: &Node, client: &mut Client) {
    let every_property = json!({
        "content_type": "application/json", "content_encoding": "identity", "delivery_mode": 2, "priority": 4,
        "correlation_id": "c1", "reply_to": "answers", "expiration": "600000", "message_id": "m1",
        "timestamp": 1_700_000_000, "type": "order", "user_id": "guest", "app_id": "shop", "cluster_id": "eu",
        "headers": {"tenant": "é", "pages": 3, "path": ["a", 1], "inner": {"ok": true}},
    });
    let binary = "AP8A".repeat(60);
    for (properties, payload, encoding) in [
        (every_property, "{\"id\": 7}\n", "string"),
        (json!({"delivery_mode": 1}), &binary, "base64"),
        (json!({"delivery_mode": 1}), "", "string"),
    ] {
        let message = json!({"routing_key": "billing", "properties": properties, "payload": payload, "payload_encoding": encoding});
        node.api("POST", "exchanges/%2F/amq.default/publish", Some(message))
            .await
            .unwrap();
    }
    let originals = take(node, "billing").await;
    assert_eq!(originals.len(), 3);

    let ran = unrouted("publish --batch -")
        .args(amqp(node))
        .stdin(as_lines(&originals))
        .run()
        .exits(0);
    assert_eq!(ran.says(&["3 messages: 3 confirmed"]).stderr, "");
    let mut copies = take(node, "billing").await;
    for copy in &mut copies {
        let properties = copy["properties"].as_object_mut().unwrap();
        let headers = properties["headers"].as_object_mut().unwrap();
        headers.remove("x-unrouted-sequence").unwrap();
        if headers.is_empty() {
            properties.remove("headers");
        }
    }
    assert_eq!(copies, originals);

    let mut truncated = originals[0].clone();
    truncated["payload"] = "{\"id".into();
    let ran = unrouted("publish --batch -")
        .args(amqp(node))
        .stdin(as_lines(&[originals[0].clone(), truncated]))
        .run();
    ran.exits(2).says(&[
        "line 2 and those after it were not sent",
        "payload_bytes says 10",
        "--start-line 2",
    ]);
    assert_eq!(client.purge("billing").await.unwrap(), 1);
}

async fn a_named_queue_is_warned_of_and_a_dry_run_sends_nothing(node: &Node, client: &mut Client) {
    let scratch = Scratch::new();
    let publish = |line: &str, message: &Value| {
        let run = unrouted(line)
            .args(api(node))
            .args(["--journal", &scratch.path("journal")]);
        run.stdin(format!("{message}\n"))
    };
    let mut depths = async || {
        [
            client.purge("billing").await.unwrap(),
            client.purge("audit").await.unwrap(),
        ]
    };

    let missed = json!({"exchange": "amq.topic", "routing_key": "order.paid", "queue": "billing", "body": "b"});
    let forecast = publish("publish --batch - --dry-run", &missed)
        .json()
        .exits(0)
        .lines()
        .remove(0);
    assert_eq!(forecast["queues"], json!(["audit", "billing"]));
    assert_eq!(forecast["other_queues"], json!(["audit"]));
    assert_eq!(depths().await, [0, 0]);
    assert!(!std::fs::exists(scratch.path("journal")).unwrap());
    publish("publish --batch -", &missed)
        .run()
        .exits(0)
        .says(&["names queue \"billing\"", "may get a duplicate"]);
    assert_eq!(depths().await, [1, 1]);

    let as_advised =
        json!({"exchange": "", "routing_key": "billing", "queue": "billing", "body": "b"});
    assert_eq!(
        publish("publish --batch -", &as_advised)
            .run()
            .exits(0)
            .stderr,
        ""
    );
    assert_eq!(depths().await, [1, 0]);
}

/// Lines for the queue `q`.
fn numbered(numbers: RangeInclusive<usize>) -> String {
    numbers
        .map(|number| {
            format!(
                "{}\n",
                json!({"exchange": "", "routing_key": "q", "body": number})
            )
        })
        .collect()
}

/// A batch on stdin whose first three lines have been confirmed.
fn under_way(publish: Run) -> Steered {
    let mut batch = Steered::start(publish.args(["--batch", "-"]));
    batch.feed(&numbered(1..=3));
    batch.wait_for_lines(3);
    batch
}

/// The line to resume from. Each line before it must have an answer, and no other.
#[track_caller]
fn resumes_at(ran: &Ran) -> usize {
    let line = ran.lines().len() + 1;
    assert!(
        ran.stderr
            .contains(&format!("line {line} and those after it were not sent")),
        "{}",
        ran.stderr
    );
    assert!(
        ran.stderr.contains(&format!("--start-line {line}\n")),
        "{}",
        ran.stderr
    );
    line
}

fn last_entry(journal: &str) -> Value {
    let entries = unrouted("journal --action publish --outcome mixed --last 1 --journal")
        .args([journal])
        .json();
    entries.exits(0).value()["entries"][0].clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_batch_names_the_line_to_resume_from() {
    const LINES: usize = 10_000;
    let (cluster, scratch) = (start(ANY, None, 1).await, Scratch::new());
    let (node, journal) = (&cluster.nodes()[0], scratch.path("journal"));
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", NONE).await.unwrap();
    let publish = || {
        unrouted("publish --format json --journal")
            .args([&journal])
            .args(amqp(node))
    };
    let file = scratch.write("batch.jsonl", numbered(1..=LINES));

    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // Its answers are not read on, so it cannot reach its end before the signal.
        let mut batch = Steered::start(publish().args(["--batch", &file]));
        batch.wait_for_lines(1);
        batch.signal(signal);
        let ran = batch.finish().exits(2).says(&["interrupted"]);
        let line = resumes_at(&ran);
        assert!(
            ran.lines()
                .iter()
                .all(|answer| answer["outcome"] == "confirmed")
        );
        assert_eq!(client.depth("q").await.unwrap() as usize, line - 1);
        let entry = last_entry(&journal);
        assert!(
            text(&entry["summary"]).contains(&format!("line {line} and those after it")),
            "{entry}"
        );
        assert!(
            text(&entry["summary"]).ends_with(&format!("; {} confirmed", line - 1)),
            "{entry}"
        );

        publish()
            .args(["--batch", &file, "--start-line", &line.to_string()])
            .run()
            .exits(0);
        assert_eq!(client.purge("q").await.unwrap() as usize, LINES);
    }

    // A broker that hangs keeps the first interrupt waiting, and not the second.
    let mut batch = under_way(publish());
    node.signal("SIGSTOP").unwrap();
    batch.feed(&numbered(4..=3000));
    batch.signal(Signal::SIGINT);
    batch.wait_for_remark("Interrupt again");
    batch.signal(Signal::SIGINT);
    let ran = batch.finish().exits(2);
    node.signal("SIGCONT").unwrap();
    assert!(resumes_at(&ran) < 3000);
    assert!(!ran.stdout.contains("deadline"), "{}", ran.stdout);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_stops_for_a_freeze_and_for_a_dead_broker() {
    let (mut cluster, scratch) = (start(ANY, None, 1).await, Scratch::new());
    let (node, journal) = (&cluster.nodes()[0].clone(), scratch.path("journal"));
    let mut client = Client::connect(node, "/").await.unwrap();
    client.queue("q", NONE).await.unwrap();
    let with_journal = |line: &str| unrouted(line).args(["--journal", &journal]);
    let publish = || with_journal("publish --format json").args(amqp(node));

    // Each freeze names the broker in another way than the batch does.
    for source in [api(node), dist(node)] {
        let mut batch = under_way(publish());
        with_journal("freeze --reason upgrade")
            .args(&source)
            .run()
            .exits(0);
        with_journal("publish --exchange amq.topic")
            .args(amqp(node))
            .run()
            .exits(4);
        batch.feed(&numbered(4..=9));
        let ran = batch.finish().exits(4).says(&["froze this broker"]);
        assert_eq!(resumes_at(&ran), 4);
        assert_eq!(client.purge("q").await.unwrap(), 3);
        assert!(text(&last_entry(&journal)["summary"]).contains("froze this broker"));
        with_journal("thaw --reason done")
            .args(&source)
            .run()
            .exits(0);
    }

    let mut batch = under_way(publish());
    with_journal(&format!("freeze --amqp amqp://127.0.0.1:{}", free_port()))
        .run()
        .exits(0);
    batch.feed(&numbered(4..=9));
    batch.finish().exits(0);
    assert_eq!(client.purge("q").await.unwrap(), 9);

    let mut batch = under_way(publish());
    cluster.kill(0);
    until("the broker is dead", async || {
        std::net::TcpStream::connect(("127.0.0.1", node.amqp_port)).is_err()
    })
    .await;
    batch.feed(&numbered(4..=20_000));
    let ran = batch.finish().exits(2).says(&["the connection was lost"]);
    // Those that were written before the loss was noticed are truly unknown.
    assert!(resumes_at(&ran) < 3000);
    assert!(!ran.stdout.contains("not sent"), "{}", ran.stdout);
}
