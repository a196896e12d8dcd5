//! A signal, a client or another repair that comes in the middle of the watcher's repair.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use unrouted_lab::Node;

use super::super::publisher::{RepeatedMessage, SteadyPublisher, assert_has_every_round};
use super::super::steps::{assert_is_repaired, damage, listed_objects, repair};
use super::super::write_lock;
use super::{wait_for_event, watch_and_repair};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, dist, on_versions,
};
use crate::support::{Background, Service, text, until};

/// Declares a topic exchange with dead bindings to the queues `kept` and `given-up`.
async fn declare_damaged(node: &Node, client: &mut TestClient, exchange: &str) {
    client.exchange(exchange, "topic").await;
    for queue in ["kept", "given-up"] {
        client.bound_queue(exchange, queue, queue).await;
        damage(node, "trie-binding", exchange, queue, queue).await;
    }
}

/// Starts a watcher, and returns when its repair waits to add the bridge.
async fn start_paused(journal: &TestJournal, node: &Node) -> Service {
    write_lock::hold(node).await;
    let watcher = Service::start(watch_and_repair(journal, node));
    write_lock::wait_for_a_request(node).await;
    watcher
}

on_versions!(a_binding_stays_away_only_if_its_owner_unbound_it: on_3_13_7);
async fn a_binding_stays_away_only_if_its_owner_unbound_it(version: RabbitVersion) {
    let broker = TestBroker::shared(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    let journal = TestJournal::new();

    // SIGTERM lets the repair finish.
    declare_damaged(node, &mut client, "terminated").await;
    let mut watcher = start_paused(&journal, node).await;
    client.unbind("terminated", "given-up", "given-up").await;
    kill(Pid::from_raw(watcher.child.id() as i32), Signal::SIGTERM).unwrap();
    write_lock::release(node).await;
    assert!(watcher.child.wait().unwrap().success());
    wait_for_event(&watcher, "repair-done", "terminated", "A client removed").await;
    assert_eq!(journal.outcomes(), ["applied"]);
    assert!(client.reaches("terminated", "kept", "kept").await);
    assert!(!client.reaches("terminated", "given-up", "given-up").await);

    // After kill -9, the next run finishes the repair. The second case is that of a repair that
    // was killed between its unbind and its bind, and so has left its mark on the bridge.
    for (exchange, was_unbinding) in [("killed-early", false), ("killed-late", true)] {
        declare_damaged(node, &mut client, exchange).await;
        drop(start_paused(&journal, node).await);
        write_lock::release(node).await;
        if was_unbinding {
            let entry = journal.last_entry("--outcome started");
            let bridge = text(&entry["details"]["bridge"]);
            let mark = json!({"routing_key": "m", "arguments": {"x-unrouted-unbinding": true}});
            admin::post(node, &format!("bindings/%2F/e/{bridge}/e/{bridge}"), mark).await;
        }
        client.unbind(exchange, "given-up", "given-up").await;

        let watcher = Service::start(watch_and_repair(&journal, node));
        wait_for_event(
            &watcher,
            "repair-done",
            exchange,
            "finished an earlier repair",
        )
        .await;
        assert!(client.reaches(exchange, "kept", "kept").await);
        assert_eq!(
            client.reaches(exchange, "given-up", "given-up").await,
            was_unbinding
        );
    }
    assert_is_repaired(node);
    assert!(journal.entries("--outcome started").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn two_watchers_and_a_person_who_repair_at_once_lose_nothing() {
    let broker = TestBroker::shared(RabbitVersion::any()).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("x", "topic").await;
    client.bound_queue("x", "dead", "a.b").await;
    client.bound_queue("x", "healthy", "a.b").await;
    // This fault makes each repair unbind the healthy binding too.
    damage(node, "pruned", "x", "dead", "a.b").await;
    let before = listed_objects(node).await;
    let messages = vec![RepeatedMessage::to("x", "a.b")];
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;

    write_lock::hold(node).await;
    let journals = [TestJournal::new(), TestJournal::new(), TestJournal::new()];
    let start_watcher = |journal| Service::start(watch_and_repair(journal, node));
    let watchers = [start_watcher(&journals[0]), start_watcher(&journals[1])];
    let by_hand = Background::start(repair(dist(node)).env("UNROUTED_JOURNAL", journals[2].path()));
    for journal in &journals {
        until("the repair has begun", async || {
            !journal.outcomes().is_empty()
        })
        .await;
    }
    write_lock::release(node).await;
    by_hand.finish();
    until("every repair has ended", async || {
        let has_ended = |journal: &TestJournal| journal.entries("--outcome started").is_empty();
        journals.iter().all(has_ended) && listed_objects(node).await == before
    })
    .await;
    drop(watchers);

    let rounds = publisher.stop().await;
    assert_has_every_round(&mut client, "healthy", rounds).await;
    assert!(client.reaches("x", "a.b", "dead").await);
    assert_is_repaired(node);
}
