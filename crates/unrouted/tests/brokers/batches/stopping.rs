//! A batch that stops early says from which line to resume.
//!
//! A batch is the input of `publish --batch`, with one message a line. A freeze stops all writes
//! through unrouted to one broker, until a thaw.

use std::net::TcpStream;
use std::ops::RangeInclusive;

use nix::sys::signal::Signal;
use serde_json::json;
use unrouted_lab::Node;

use crate::harness::{RabbitVersion, TestBroker, TestJournal, admin, amqp, api, dist};
use crate::support::{Background, Ran, Run, Scratch, eventually, free_port, interruptible, text};

/// One line for each number, addressed to the queue `q`.
fn numbered_lines(numbers: RangeInclusive<usize>) -> String {
    let mut lines = String::new();
    for number in numbers {
        let line = json!({"exchange": "", "routing_key": "q", "body": number});
        lines += &format!("{line}\n");
    }
    lines
}

fn publish(node: &Node, journal: &TestJournal) -> Run {
    interruptible("publish --format json --journal")
        .args([journal.path()])
        .args(amqp(node))
}

/// Starts a batch on stdin, and waits until its first three lines are confirmed.
fn start_batch(node: &Node, journal: &TestJournal) -> Background {
    let mut batch = Background::start(publish(node, journal).args(["--batch", "-"]));
    batch.feed(&numbered_lines(1..=3));
    batch.wait_for_lines(3);
    batch
}

/// Asserts that the batch says to resume at the first line without an answer, and returns the
/// number of that line.
#[track_caller]
fn line_to_resume_at(ran: &Ran) -> usize {
    let line = ran.lines().len() + 1;
    for phrase in [
        format!("line {line} and those after it were not sent"),
        format!("--start-line {line}\n"),
    ] {
        assert!(ran.stderr.contains(&phrase), "{phrase}: {}", ran.stderr);
    }
    line
}

fn summary_of_last_stopped_batch(journal: &TestJournal) -> String {
    let entry = journal.last_entry("--action publish --outcome mixed");
    text(&entry["summary"]).to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_batch_names_the_line_to_resume_from() {
    const LINES: usize = 10_000;
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    let journal = TestJournal::new();
    let scratch = Scratch::new();
    let file = scratch.write("batch.jsonl", numbered_lines(1..=LINES));
    let publish_file = || publish(node, &journal).args(["--batch", &file]);

    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        // The test reads only one answer, so stdout fills and the batch cannot finish early.
        let mut batch = Background::start(publish_file());
        batch.wait_for_lines(1);
        batch.signal(signal);
        let ran = batch.finish().exits(2).says(&["interrupted"]);

        let line = line_to_resume_at(&ran);
        let sent = line - 1;
        for answer in ran.lines() {
            assert_eq!(answer["outcome"], "confirmed");
        }
        assert_eq!(client.depth("q").await, sent);
        let summary = summary_of_last_stopped_batch(&journal);
        let where_it_stopped = format!("line {line} and those after it");
        assert!(summary.contains(&where_it_stopped), "{summary}");
        assert!(
            summary.ends_with(&format!("; {sent} confirmed")),
            "{summary}"
        );

        let resume = publish_file().args(["--start-line", &line.to_string()]);
        resume.run().exits(0);
        assert_eq!(client.purge("q").await, LINES);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_interrupt_stops_waiting_for_a_broker_that_hangs() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    broker.client().await.queue("q").await;
    let journal = TestJournal::new();
    let mut batch = start_batch(node, &journal);

    admin::pause(node);
    batch.feed(&numbered_lines(4..=3000));
    batch.signal(Signal::SIGINT);
    batch.wait_for_stderr("Interrupt again");
    batch.signal(Signal::SIGINT);
    let ran = batch.finish().exits(2);
    admin::resume(node);

    // At most 2,048 messages wait for a confirm, so the batch cannot have sent all 3,000 lines.
    assert!(line_to_resume_at(&ran) < 3000);
    assert!(!ran.stdout.contains("deadline"), "{}", ran.stdout);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_freeze_stops_a_running_batch() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("q").await;
    let journal = TestJournal::new();

    // The batch names the broker by its AMQP address, and each freeze names it in another way.
    for source in [api(node), dist(node)] {
        let mut batch = start_batch(node, &journal);
        let freeze = journal.command("freeze --reason upgrade").args(&source);
        freeze.run().exits(0);
        let new_publish = journal.command("publish --exchange amq.topic");
        new_publish.args(amqp(node)).run().exits(4);

        batch.feed(&numbered_lines(4..=9));
        let ran = batch.finish().exits(4).says(&["froze this broker"]);
        assert_eq!(line_to_resume_at(&ran), 4);
        assert_eq!(client.purge("q").await, 3);
        let summary = summary_of_last_stopped_batch(&journal);
        assert!(summary.contains("froze this broker"), "{summary}");

        let thaw = journal.command("thaw --reason done").args(&source);
        thaw.run().exits(0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_freeze_of_another_broker_does_not_stop_a_batch() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let mut client = broker.client().await;
    client.queue("q").await;
    let journal = TestJournal::new();
    let mut batch = start_batch(broker.node(), &journal);

    let freeze_another = format!("freeze --amqp amqp://127.0.0.1:{}", free_port());
    journal.command(&freeze_another).run().exits(0);
    batch.feed(&numbered_lines(4..=9));
    batch.finish().exits(0);
    assert_eq!(client.depth("q").await, 9);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_stops_when_its_broker_dies() {
    let mut broker = TestBroker::private(RabbitVersion::any()).await;
    let amqp_address = ("127.0.0.1", broker.node().amqp_port);
    broker.client().await.queue("q").await;
    let journal = TestJournal::new();
    let mut batch = start_batch(broker.node(), &journal);

    broker.cluster_mut().kill(0);
    eventually("the broker is dead", || {
        TcpStream::connect(amqp_address).is_err()
    });
    batch.feed(&numbered_lines(4..=20_000));
    let ran = batch.finish().exits(2).says(&["the connection was lost"]);

    // Some lines may have been written before the loss was noticed. Their outcome is unknown.
    // The publisher sends at most 2,048 without a confirm, so the line is well below 3,000.
    assert!(line_to_resume_at(&ran) < 3000);
    assert!(!ran.stdout.contains("not sent"), "{}", ran.stdout);
}
