//! A broker that is blocked, paused or killed leaves no message without an outcome.
//!
//! An outcome is the publisher's final word on one message, and a receipt is the future that gives
//! it. The queues `classic` and `quorum` are declared in `setup.rs`.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use unrouted_publisher::{Outcome, Publisher, Status};

use crate::setup::{TestVhost, numbered, outcomes_of, start_broker};

const DEADLINE: Duration = Duration::from_secs(4);

/// Sends numbered messages to the quorum queue until it is stopped, and returns their outcomes.
async fn keep_sending(publisher: Publisher, mut stop: oneshot::Receiver<()>) -> Vec<Outcome> {
    let mut receipts = Vec::new();
    while stop.try_recv().is_err() {
        let message = numbered("quorum", receipts.len());
        receipts.push(publisher.send(message).await.unwrap());
        sleep(Duration::from_millis(2)).await;
    }
    let outcomes = outcomes_of(receipts).await;
    // The same publisher must still work once the outages are over.
    let after_the_outages = publisher.publish(numbered("classic", 0)).await;
    assert_eq!(after_the_outages, Ok(Outcome::Confirmed));
    outcomes
}

async fn wait_for(status: &mut watch::Receiver<Status>, is_wanted: fn(&Status) -> bool) {
    let waiting = timeout(Duration::from_secs(120), status.wait_for(is_wanted));
    waiting.await.unwrap().unwrap();
}

fn is_connected(status: &Status) -> bool {
    *status == Status::Connected
}

fn is_reconnecting(status: &Status) -> bool {
    matches!(status, Status::Reconnecting(_))
}

fn is_blocked_for_memory(status: &Status) -> bool {
    matches!(status, Status::Blocked(reason) if reason.contains("memory"))
}

#[tokio::test(flavor = "multi_thread")]
async fn every_message_gets_a_true_outcome_through_an_alarm_a_pause_and_a_crash() {
    let mut cluster = start_broker(None).await;
    let node = cluster.nodes()[0].clone();
    let vhost = TestVhost::on(&cluster).await;
    let options = vhost
        .options()
        .deadline(DEADLINE)
        .heartbeat(Duration::from_secs(3))
        .window(200);
    let publisher = Publisher::connect(options).await.unwrap();
    let mut status = publisher.status();
    let (stop, stop_signal) = oneshot::channel();
    let sender = tokio::spawn(keep_sending(publisher, stop_signal));

    // A memory alarm blocks the publisher for longer than its deadline.
    let set_memory_limit = async |limit| {
        let command = ["set_vm_memory_high_watermark", limit];
        node.ctl(&command).await.unwrap();
    };
    // The limit is a fraction of the machine's memory: 0 raises the alarm, and 0.6 ends it.
    set_memory_limit("0").await;
    wait_for(&mut status, is_blocked_for_memory).await;
    sleep(DEADLINE + Duration::from_secs(1)).await;
    set_memory_limit("0.6").await;
    wait_for(&mut status, is_connected).await;

    // The node stops answering, which only the heartbeat shows.
    node.signal("SIGSTOP").unwrap();
    wait_for(&mut status, is_reconnecting).await;
    node.signal("SIGCONT").unwrap();
    wait_for(&mut status, is_connected).await;

    // The node crashes while messages flow, and stays away for longer than the deadline.
    sleep(Duration::from_millis(500)).await;
    cluster.kill(0);
    wait_for(&mut status, is_reconnecting).await;
    sleep(DEADLINE).await;
    cluster.revive(0).await.unwrap();
    wait_for(&mut status, is_connected).await;
    stop.send(()).unwrap();

    let outcomes = sender.await.unwrap();
    assert_outcomes_are_true(&outcomes, &vhost.take_numbers("quorum").await);
    assert_each_outage_failed_a_message(&outcomes);
}

/// Asserts that the queue has every confirmed message, no unsent message, and none twice.
fn assert_outcomes_are_true(outcomes: &[Outcome], numbers_in_queue: &[usize]) {
    let in_queue: BTreeSet<usize> = numbers_in_queue.iter().copied().collect();
    let has_duplicates = in_queue.len() < numbers_in_queue.len();
    assert!(!has_duplicates, "a message was sent twice");
    for (number, outcome) in outcomes.iter().enumerate() {
        let has_arrived = in_queue.contains(&number);
        match outcome {
            Outcome::Confirmed => assert!(has_arrived, "{number} was confirmed, but is lost"),
            // It was sent and never answered, so it may or may not have arrived.
            Outcome::Unknown(failure) if failure.was_sent => {}
            Outcome::Unknown(_) => assert!(!has_arrived, "{number} was said not to be sent"),
            // An outage may cause a nack. It must not cause a return or a channel error.
            other => assert_eq!(other.name(), "nacked"),
        }
    }
}

/// Asserts that the outages made messages fail, both sent and unsent ones. Otherwise the test would
/// prove nothing.
fn assert_each_outage_failed_a_message(outcomes: &[Outcome]) {
    let (sent, not_sent): (Vec<_>, Vec<_>) = outcomes
        .iter()
        .filter_map(Outcome::failure)
        .partition(|failure| failure.was_sent);
    for (failures, reason) in [
        (&sent, "blocked"),
        (&not_sent, "blocked"),
        (&not_sent, "no connection"),
    ] {
        let has_failed = failures
            .iter()
            .any(|failure| failure.reply_text.contains(reason));
        assert!(has_failed, "no message failed with {reason:?}");
    }
}
