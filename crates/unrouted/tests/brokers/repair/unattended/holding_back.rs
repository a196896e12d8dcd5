//! What `watch --repair` leaves alone, for a time or for good.
//!
//! A stale route routes, but is not listed. Twins are bindings that differ only in their arguments.

use serde_json::json;

use super::super::publisher::{
    RepeatedMessage, SteadyPublisher, assert_has_every_round, assert_has_every_round_since_repair,
};
use super::super::steps::{damage, listed_objects};
use super::{wait_for_event, watch_and_repair};
use crate::harness::{
    RabbitVersion, TestBroker, TestClient, TestJournal, admin, dist, kill_topic_binding,
    on_versions,
};
use crate::support::{Scratch, Service, unrouted, until};

on_versions!(only_dead_bindings_are_repaired_and_only_when_allowed: on_4_2_5);
async fn only_dead_bindings_are_repaired_and_only_when_allowed(version: RabbitVersion) {
    let broker = TestBroker::private(version).await;
    let node = broker.node();
    let mut client = broker.client().await;
    client.exchange("x", "topic").await;
    client.bound_queue("x", "dead", "a.b").await;
    client.bound_queue("x", "neighbour", "a.c").await;
    client
        .bind_with("x", "neighbour", "a.c", &json!({"twin": 1}))
        .await;
    client.bound_queue("x", "stale", "old").await;
    client.bound_queue("x", "sharing", "a.b").await;
    let mut elsewhere = TestClient::in_new_vhost(node, "other").await;
    elsewhere.bound_queue("amq.topic", "q", "k").await;
    kill_topic_binding(node, "other", "amq.topic", "q", "k").await;
    damage(node, "stale-trie", "x", "stale", "old").await;
    damage(node, "trie-binding", "x", "dead", "a.b").await;
    let before = listed_objects(node).await;

    let scratch = Scratch::new();
    let history = scratch.path("history");
    let missing = json!({"vhosts": [{"name": "/"}], "queues": [{
        "vhost": "/", "name": "missing", "durable": true, "auto_delete": false, "arguments": {},
    }]});
    let expected = scratch.write("expected.json", missing.to_string());
    let journal = TestJournal::new();
    let start_watcher = || {
        let flags = [
            "--interval",
            "1s",
            "--vhost",
            "/",
            "--ignore",
            "resource-alarm",
        ];
        let files = ["--history", &history, "--expect", &expected];
        Service::start(watch_and_repair(&journal, node).args(flags).args(files))
    };
    let run = |line| journal.command(line).args(dist(node)).run().exits(0);

    run("freeze --reason upgrade");
    let watcher = start_watcher();
    wait_for_event(&watcher, "repair-left", "x", "froze").await;
    let alarm = "{resource_limit, disk, node()}";
    admin::eval(node, &format!("rabbit_alarm:set_alarm({{{alarm}, []}}).")).await;
    wait_for_event(&watcher, "repair-left", "x", "alarm").await;
    run("thaw --reason done");
    watcher.wait_for_checks(watcher.checks().await + 2).await;
    assert_eq!(
        journal.outcomes(),
        ["applied", "refused", "refused", "applied"]
    );

    admin::eval(node, &format!("rabbit_alarm:clear_alarm({alarm}).")).await;
    let messages = vec![RepeatedMessage::to("x", "a.b")];
    let publisher = SteadyPublisher::start(broker.nodes(), messages).await;
    wait_for_event(&watcher, "repair-done", "x", "repaired").await;
    let rounds = publisher.stop().await;
    assert_has_every_round(&mut client, "sharing", rounds).await;
    assert_has_every_round_since_repair(&mut client, "dead", rounds).await;
    assert_eq!(listed_objects(node).await, before);
    assert!(client.reaches("x", "old", "stale").await);
    assert!(!elsewhere.reaches("amq.topic", "k", "q").await);
    assert!(!admin::exists(node, "queues/%2F/missing").await);
    until("the history has the repair", async || {
        let events = unrouted("history --history").args([&history]).run().stdout;
        events.contains("repair-done") && events.contains("repair-left")
    })
    .await;

    // The journal gives a new process the budget, even one that has no history.
    drop(watcher);
    client.bound_queue("amq.topic", "next", "k").await;
    damage(node, "trie-binding", "amq.topic", "next", "k").await;
    let watch = watch_and_repair(&journal, node).env("UNROUTED_REPAIR_BUDGET", "1");
    let watcher = Service::start(watch);
    let left = wait_for_event(&watcher, "repair-left", "amq.topic", "used up").await;
    assert_eq!(left["cause"], "budget");
}
