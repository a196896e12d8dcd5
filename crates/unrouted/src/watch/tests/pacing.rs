//! When the watcher reads the broker, and what it says when the broker or a node goes away.
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings. A *round* is one pass of the watcher's loop, with a poll, a check or both.

use std::time::Duration;

use unrouted_core::Snapshot;

use super::fake_broker::{FakeBroker, ScriptedNode};
use super::simulation::{Simulation, kinds, settings};
use crate::watch::events::EventKind::*;

fn empty_broker() -> FakeBroker {
    FakeBroker::new(Snapshot::default())
}

#[tokio::test(start_paused = true)]
async fn a_quiet_broker_is_polled_every_5_seconds_and_checked_every_30() {
    let broker = empty_broker();
    let mut watcher = Simulation::new(settings(&broker));
    // Nothing is current before the first check.
    assert!(!watcher.is_current());
    assert_eq!(kinds(&watcher.run_until(100).await), []);
    assert!(watcher.is_current());
    assert_eq!(broker.state().polls, Vec::from_iter((0..=100).step_by(5)));
    // Both lists are in seconds. The first answer counts as a change of the cluster, and after such
    // a change the second check comes in 10 seconds.
    assert_eq!(broker.state().checks, [0, 10, 40, 70, 100]);
}

/// The seconds between the starts of the last two reads.
fn last_interval(reads: &[u64]) -> u64 {
    reads[reads.len() - 1] - reads[reads.len() - 2]
}

#[tokio::test(start_paused = true)]
async fn expensive_checks_are_rarer_but_at_most_five_minutes_apart() {
    // The wait after a check is 100 times its read, but at most 300 seconds.
    for (read_seconds, wait) in [(2, 200), (20, 300)] {
        let broker = empty_broker();
        broker.state().read_time = Duration::from_secs(read_seconds);
        Simulation::new(settings(&broker)).run_until(700).await;
        assert_eq!(last_interval(&broker.state().checks), read_seconds + wait);
    }
}

#[tokio::test(start_paused = true)]
async fn waiting_to_look_again_does_not_make_a_check_expensive() {
    let broker = empty_broker();
    broker.state().second_look_time = Duration::from_secs(4);
    Simulation::new(settings(&broker)).run_until(100).await;
    // The check lasts 4 seconds. The wait after it is still the shortest one, 30 seconds.
    assert_eq!(last_interval(&broker.state().checks), 4 + 30);
}

#[tokio::test(start_paused = true)]
async fn expensive_polls_are_rarer() {
    let broker = empty_broker();
    broker.state().poll_time = Duration::from_secs(1);
    Simulation::new(settings(&broker)).run_until(500).await;
    // A poll lasts 1 second. Once the first rates are known, the wait after it is 200 times that.
    assert_eq!(broker.state().polls, [0, 6, 12, 213, 414]);
}

#[tokio::test(start_paused = true)]
async fn a_fixed_interval_is_kept_and_slows_only_expensive_polls() {
    // Cheap polls stay 5 seconds apart. Expensive polls follow the fixed interval.
    for (polls_are_expensive, poll_interval) in [(false, 5), (true, 60)] {
        let broker = empty_broker();
        broker.state().read_time = Duration::from_secs(2);
        broker.state().polls_are_expensive = polls_are_expensive;
        let mut settings = settings(&broker);
        settings.interval = Some(Duration::from_secs(60));
        Simulation::new(settings).run_until(125).await;
        // Each check lasts 2 seconds. The wait is 10 seconds after the first, as at every start,
        // and then the fixed 60. Without a fixed interval it would be 200.
        assert_eq!(broker.state().checks, [0, 12, 74]);
        assert_eq!(last_interval(&broker.state().polls), poll_interval);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_is_checked_at_once_and_again_after_10_seconds() {
    let broker = empty_broker();
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(41).await;
    broker.state().nodes[1].restart();
    // The note says that what the restart dropped is not counted.
    assert_eq!(kinds(&watcher.run_until(90).await), [NodeRestarted, Note]);
    // The poll at 45 notices the restart. After the check at 55, the usual 30 seconds apply again.
    assert_eq!(broker.state().checks, [0, 10, 40, 45, 55, 85]);
}

#[tokio::test(start_paused = true)]
async fn each_change_of_a_node_is_reported_once() {
    let broker = empty_broker();
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(0).await;

    broker.state().nodes[0].answers = false;
    // The note says that the losses in this node's queues are not counted.
    assert_eq!(kinds(&watcher.run_until(20).await), [NodeLeft, Note]);
    broker.state().nodes[0].answers = true;
    assert_eq!(kinds(&watcher.run_until(40).await), [NodeBack]);
    broker.state().nodes.push(ScriptedNode::new("rabbit@new"));
    assert_eq!(kinds(&watcher.run_until(60).await), [NodeJoined]);
    broker.state().nodes[0].restart();
    broker.state().nodes[0].version = "4.1.3";
    let events = watcher.run_until(80).await;
    assert_eq!(kinds(&events), [NodeRestarted, NodeChangedVersion, Note]);
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_is_away_is_reported_once_and_tried_every_10_seconds() {
    let broker = empty_broker();
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(11).await;

    broker.state().is_away = true;
    // The note says that no drops are counted. No node is said to have left, because the fault may
    // be in the watcher's own connection.
    assert_eq!(kinds(&watcher.run_until(36).await), [Note, BrokerAway]);
    assert!(!watcher.is_current());

    broker.state().is_away = false;
    assert_eq!(kinds(&watcher.run_until(60).await), [BrokerBack]);
    assert!(watcher.is_current());
    // The poll at 15 fails, and the poll at 40 succeeds again. Each starts a check at once.
    assert_eq!(broker.state().checks, [0, 10, 15, 25, 35, 40, 50]);
}

#[tokio::test(start_paused = true)]
async fn the_last_check_stops_being_current_when_the_broker_hangs() {
    let broker = empty_broker();
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(11).await;
    broker.state().poll_time = Duration::from_secs(3600);
    // The poll that hangs begins at 15. A round may be 10 seconds late, so the limit is 25.
    watcher.run_until(24).await;
    assert!(watcher.is_current());
    watcher.run_until(26).await;
    assert!(!watcher.is_current());
}

#[tokio::test(start_paused = true)]
async fn a_refresh_waits_for_a_new_check() {
    let broker = empty_broker();
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(12).await;
    let handle = watcher.handle.clone();
    watcher.run_during(handle.refresh()).await;
    // The check at 12 is the requested one. Without it, the next would be at 40.
    assert_eq!(broker.state().checks, [0, 10, 12]);
    assert_eq!(handle.latest_status().attempts, 3);
}
