//! A replay that is killed, cut off or frozen loses nothing, and duplicates at most one window.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use unrouted_lab::Node;

use super::{apply, declare_with_dead_letters, let_expire, take_numbers};
use crate::harness::raw_client::{PRIORITY, RawClient, RawMessage};
use crate::harness::{RabbitVersion, TestBroker, TestClient, TestJournal, admin, api, on_versions};
use crate::support::{Background, Run, until};

const KILLS: usize = 20;
const WINDOW: usize = 32;

fn replay(node: &Node, journal: &TestJournal, more: &str) -> Run {
    apply(node, more).env("UNROUTED_JOURNAL", journal.path())
}

/// Starts a replay, and returns when it has moved a message to the queue.
async fn start_moving(run: Run, client: &mut TestClient, queue: &str) -> Background {
    let before = client.depth(queue).await;
    let mut replay = Background::start(run);
    while client.depth(queue).await == before && replay.is_running() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    replay
}

async fn wait_until_no_replay_is_connected(node: &Node) {
    let list = "[P || P <- rabbit_channel:list_local(),
        proplists:get_value(transactional, catch rabbit_channel:info(P, [transactional]))].";
    until("the broker has closed the replay's channels", async || {
        node.eval(list)
            .await
            .is_ok_and(|channels| channels.trim() == "[]")
    })
    .await;
}

/// Returns how many messages arrived more than once. Their first copies must be in order.
#[track_caller]
fn assert_all_arrived(arrived: Vec<usize>, sent: usize) -> usize {
    let mut seen = BTreeSet::new();
    let firsts: Vec<usize> = arrived
        .iter()
        .copied()
        .filter(|it| seen.insert(*it))
        .collect();
    assert!(seen.into_iter().eq(0..sent), "messages were lost");
    assert!(firsts.is_sorted(), "the order has changed");
    arrived.len() - sent
}

/// A run has made a duplicate if a later run moves the same message.
fn most_duplicates_of_one_run(arrived: &[RawMessage]) -> usize {
    let mut moved_later = BTreeSet::new();
    let mut by_run = BTreeMap::new();
    for message in arrived.iter().rev() {
        let id = message.header("x-unrouted-replay-id").unwrap();
        // The id comes after its type and its length.
        let (run, _number) = str::from_utf8(&id[5..]).unwrap().rsplit_once('-').unwrap();
        *by_run.entry(run).or_default() += usize::from(!moved_later.insert(&message.body));
    }
    by_run.into_values().max().unwrap()
}

on_versions!(twenty_kills_at_random_moments_lose_nothing: on_3_13_7, on_4_2_5);
async fn twenty_kills_at_random_moments_lose_nothing(version: RabbitVersion) {
    const MESSAGES: usize = 4000;
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("bystander").await;
    for kind in ["classic", "quorum"] {
        let (work, dead) = (format!("work-{kind}"), format!("dead-{kind}"));
        let of_kind = json!({"x-queue-type": kind});
        client.queue_with(&dead, &of_kind).await;
        declare_with_dead_letters(&mut client, &work, &dead, of_kind).await;
        let_expire(node, &work, &dead, 0..MESSAGES).await;
        client.bind(&dead, "bystander", "").await;

        let journal = TestJournal::new();
        let line = format!("--queue {dead} --window {WINDOW}");
        for _ in 0..KILLS {
            let run = replay(node, &journal, &format!("{line} --rate 1500"));
            let mut running = start_moving(run, &mut client, &work).await;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..40))).await;
            running.signal(Signal::SIGKILL);
            running.dies_of(Signal::SIGKILL);
            wait_until_no_replay_is_connected(node).await;
        }
        let last = replay(node, &journal, &line).run().exits(0);
        last.says(&["was cut off", &format!("Up to {WINDOW} messages")]);

        let arrived = RawClient::connect(node).take_all(&work);
        assert!(most_duplicates_of_one_run(&arrived) <= WINDOW);
        let number = |it: &RawMessage| str::from_utf8(&it.body).unwrap().parse().unwrap();
        assert_all_arrived(arrived.iter().map(number).collect(), MESSAGES);
        assert_eq!(
            client.depth(&dead).await + client.depth("bystander").await,
            0
        );
        let again = replay(node, &journal, &line).run().exits(0);
        again.never_says("was cut off");
    }
}

on_versions!(a_lost_connection_a_freeze_and_a_deleted_target_lose_nothing: on_4_2_5);
async fn a_lost_connection_a_freeze_and_a_deleted_target_lose_nothing(version: RabbitVersion) {
    const MESSAGES: usize = 2000;
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("source").await;
    client.queue("target").await;
    let messages = || (0..MESSAGES).map(|it| RawMessage::persistent("source", it));
    RawClient::connect(node).publish("", messages());
    let journal = TestJournal::new();
    let line = format!("--queue source --to-queue target --window {WINDOW}");
    let slowly = || replay(node, &journal, &format!("{line} --rate 50"));

    let running = start_moving(slowly(), &mut client, "target").await;
    journal
        .command("freeze --reason test")
        .args(api(node))
        .run()
        .exits(0);
    running
        .finish()
        .exits(1)
        .says(&["STOPPED:", "froze this broker"]);
    journal
        .command("thaw --reason test")
        .args(api(node))
        .run()
        .exits(0);

    let running = start_moving(slowly(), &mut client, "target").await;
    running.signal(Signal::SIGTERM);
    running
        .finish()
        .exits(1)
        .says(&["interrupted"])
        .never_says("duplicated");
    assert_eq!(
        client.depth("source").await + client.depth("target").await,
        MESSAGES
    );

    let running = start_moving(slowly(), &mut client, "target").await;
    admin::eval(node, "rabbit_networking:close_all_connections(\"test\").").await;
    running.finish().exits(1).says(&["STOPPED:"]);
    let mut client = broker.client().await;
    wait_until_no_replay_is_connected(node).await;
    replay(node, &journal, &line).run().exits(0);
    let duplicates = assert_all_arrived(take_numbers(&mut client, "target").await, MESSAGES);
    assert!(duplicates <= WINDOW);

    RawClient::connect(node).publish("", messages());
    let running = start_moving(slowly().args(["--format", "json"]), &mut client, "target").await;
    admin::delete(node, "queues/%2F/target").await;
    let report = running.finish().exits(1).value();
    let moved = report["replayed"].as_u64().unwrap() as usize;
    assert!(moved < MESSAGES);
    assert!(
        take_numbers(&mut client, "source")
            .await
            .into_iter()
            .eq(moved..MESSAGES)
    );
}

on_versions!(messages_that_the_replay_never_saw_are_not_called_replayed: on_4_2_5);
async fn messages_that_the_replay_never_saw_are_not_called_replayed(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let mut raw = RawClient::connect(node);
    client.queue("target").await;
    client
        .queue_with("source", &json!({"x-max-priority": 5}))
        .await;
    let with_priority = |priority, count| {
        let mut message = RawMessage::persistent("source", 0);
        message.properties.insert(PRIORITY, vec![priority]);
        vec![message; count]
    };
    let slowly = || {
        apply(
            node,
            "--queue source --to-queue target --window 2 --rate 10",
        )
    };

    raw.publish("", with_priority(1, 3));
    slowly().run().exits(0);

    raw.publish("", with_priority(1, 40));
    let running = start_moving(slowly(), &mut client, "target").await;
    raw.publish("", with_priority(5, 10));
    running
        .finish()
        .exits(1)
        .says(&["left 10", "higher priority"]);

    raw.publish("", with_priority(1, 200));
    let running = start_moving(slowly(), &mut client, "target").await;
    client.purge("source").await;
    let ran = running.finish().exits(1);
    ran.says(&["NOT ALL REPLAYED", "before the command came to them"]);
}

on_versions!(a_message_that_the_broker_refuses_does_not_block_the_others: on_3_13_7);
async fn a_message_that_the_broker_refuses_does_not_block_the_others(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.queue("source").await;
    client.queue("target").await;
    let bodies = ["1".into(), "2".into(), "0".repeat(5000), "3".into()];
    let messages = bodies.map(|body: String| RawMessage::persistent("source", body));
    RawClient::connect(node).publish("", messages);

    let set_limit = |bytes| format!("application:set_env(rabbit, max_message_size, {bytes}).");
    admin::eval(node, &set_limit(1000)).await;
    let ran = apply(node, "--queue source --to-queue target").run();
    admin::eval(node, &set_limit(128 << 20)).await;
    ran.exits(1).says(&["larger than"]).never_says("duplicated");
    assert_eq!(take_numbers(&mut client, "target").await, [1, 2, 3]);
    assert_eq!(take_numbers(&mut client, "source").await, [0]);
}
