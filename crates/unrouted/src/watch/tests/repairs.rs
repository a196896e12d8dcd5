//! When `watch --repair` acts, when it holds back, and what it says.
//!
//! A *job* repairs one exchange. The fake gate reads for 3 seconds before a job, which takes 2.

use std::time::Duration;

use serde_json::json;
use unrouted_core::{Gap, GapKind, Snapshot};

use super::fake_broker::{FakeBroker, NODES, damaged, healthy, with_unread_node};
use super::fake_gate::{FakeGate, calm, with_status};
use super::simulation::{Simulation, kinds, settings};
use crate::watch::events::EventKind::*;
use crate::watch::{Event, metrics};

const BUDGET: usize = 30;

/// A broker with this snapshot, its gate, and a watcher that repairs.
fn start(snapshot: Snapshot, budget: usize) -> (FakeBroker, FakeGate, Simulation) {
    let broker = FakeBroker::new(snapshot);
    let gate = FakeGate::new(&broker);
    let watcher = Simulation::repairing(settings(&broker), &gate, budget);
    (broker, gate, watcher)
}

fn of_repairs(mut events: Vec<Event>) -> Vec<Event> {
    events.retain(|event| matches!(event.kind, RepairDone | RepairFailed | RepairLeft));
    events
}

#[track_caller]
fn assert_counts(watcher: &Simulation, outcome: &str, count: u32) {
    let text = metrics::to_text(watcher.handle.latest_status()).unwrap();
    let line = format!("unrouted_repairs_total{{outcome=\"{outcome}\"}} {count}\n");
    assert!(text.contains(&line), "no {line} in {text}");
}

#[tokio::test(start_paused = true)]
async fn a_healthy_broker_is_left_alone_and_every_outcome_starts_at_0() {
    let (_, gate, mut watcher) = start(calm(healthy()), BUDGET);
    assert_eq!(kinds(&watcher.run_until(100).await), []);
    assert_eq!(gate.state().rounds, 0);
    for outcome in ["repaired", "failed", "refused", "postponed"] {
        assert_counts(&watcher, outcome, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_binding_is_repaired_and_checked_at_once_while_the_polls_go_on() {
    let (broker, gate, mut watcher) = start(calm(damaged()), BUDGET);
    gate.state().job_time = Duration::from_secs(4);
    let mut events = watcher.run_until(8).await;
    events.retain(|event| event.kind != TopologyChanged);
    assert_eq!(
        kinds(&events),
        [FindingAppeared, RepairDone, FindingCleared]
    );
    assert_eq!(broker.state().polls, [0, 5]);
    assert_eq!(broker.state().checks, [0, 7]);
    assert_counts(&watcher, "repaired", 1);
}

#[tokio::test(start_paused = true)]
async fn each_state_that_forbids_a_repair_is_said_once_and_its_end_brings_the_repair() {
    let mut with_gap = calm(damaged());
    let gap = Gap::new(GapKind::UnreadTables, "a table was not read");
    with_gap.gaps.push(gap.in_vhost(&"/".into()));
    let partition = json!({"mem_alarm": false, "partitions": [NODES[1]]});
    for (snapshot, phrase) in [
        (with_status(damaged(), partition), "partitioned"),
        (
            with_status(damaged(), json!({"mem_alarm": true})),
            "alarm on",
        ),
        (
            with_status(damaged(), json!({"disk_free_alarm": true})),
            "alarm on",
        ),
        (damaged(), "whether it has a resource alarm"),
        (with_gap, "a table was not read"),
        (
            with_unread_node(calm(damaged())),
            "other side of a partition",
        ),
    ] {
        let (broker, gate, mut watcher) = start(snapshot, BUDGET);
        let events = of_repairs(watcher.run_until(300).await);
        assert_eq!(kinds(&events), [RepairLeft], "{phrase}");
        assert!(events[0].message.contains(phrase), "{events:?}");
        assert_eq!(gate.state().rounds, 0);
        assert_eq!(gate.state().refusals.len(), 1);
        assert_counts(&watcher, "refused", 1);

        broker.state().snapshot = calm(damaged());
        assert_eq!(
            kinds(&of_repairs(watcher.run_until(340).await)),
            [RepairDone]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_gap_in_another_vhost_does_not_hold_up_a_repair() {
    let mut snapshot = calm(damaged());
    let gap = Gap::new(GapKind::UnreadVhost, "a vhost was not read");
    snapshot.gaps.push(gap.in_vhost(&"other".into()));
    let (_, _, mut watcher) = start(snapshot, BUDGET);
    assert_eq!(kinds(&of_repairs(watcher.run_until(9).await)), [RepairDone]);
}

#[tokio::test(start_paused = true)]
async fn another_cluster_behind_the_same_address_is_not_repaired() {
    let (broker, gate, mut watcher) = start(calm(healthy()), BUDGET);
    watcher.run_until(5).await;
    broker.state().snapshot = calm(damaged());
    broker.state().snapshot.cluster = Some("staging".into());
    let events = of_repairs(watcher.run_until(300).await);
    assert_eq!(kinds(&events), [RepairLeft]);
    assert_eq!(gate.state().rounds, 0);
}

#[tokio::test(start_paused = true)]
async fn a_binding_that_keeps_dying_waits_longer_each_time_also_after_a_crash() {
    let (broker, gate, _) = start(calm(damaged()), BUDGET);
    // Every 20 seconds the binding is dead again, and the watcher is killed and started.
    for second in (20..1400).step_by(20) {
        broker.state().snapshot = calm(damaged());
        let mut watcher = Simulation::repairing(settings(&broker), &gate, BUDGET);
        watcher.run_until(second).await;
    }
    // The waits are 1, 4 and 16 minutes, each followed by the gate's read.
    assert_eq!(gate.job_times(), [3, 66, 309, 1272]);
}

#[tokio::test(start_paused = true)]
async fn a_repair_of_more_than_a_day_ago_is_forgotten() {
    let broker = FakeBroker::new(calm(damaged()));
    let gate = FakeGate::new(&broker);
    let day = 24 * 3600;
    for start in [0, day + 100] {
        tokio::time::sleep_until(broker.started + Duration::from_secs(start)).await;
        broker.state().snapshot = calm(damaged());
        let mut watcher = Simulation::repairing(settings(&broker), &gate, BUDGET);
        watcher.run_until(start + 10).await;
        broker.state().snapshot = calm(damaged());
        watcher.run_until(start + 80).await;
    }
    assert_eq!(gate.job_times(), [3, 66, day + 103, day + 166]);
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_holds_for_an_hour_also_after_a_restart() {
    for (budget, second_job) in [(1, 3606), (2, 103)] {
        let (broker, gate, mut watcher) = start(calm(damaged()), budget);
        watcher.run_until(100).await;
        watcher.stop().await;

        broker.state().snapshot = calm(damaged());
        let mut watcher = Simulation::repairing(settings(&broker), &gate, budget);
        watcher.run_until(3700).await;
        assert_eq!(gate.job_times(), [3, second_job]);
        assert_counts(&watcher, "postponed", u32::from(budget == 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_keeps_failing_is_tried_less_and_less_often() {
    let (_, gate, mut watcher) = start(calm(damaged()), BUDGET);
    gate.state().fails_jobs = true;
    watcher.run_until(600).await;
    // The waits are 5, 20, 80 and 320 seconds.
    assert_eq!(gate.job_times(), [3, 11, 34, 117, 440]);
    assert_counts(&watcher, "failed", 5);
}

#[tokio::test(start_paused = true)]
async fn a_gate_that_cannot_begin_is_said_once_and_asked_once_a_minute() {
    let (_, gate, mut watcher) = start(calm(damaged()), BUDGET);
    gate.state().is_unreachable = true;
    assert_eq!(
        kinds(&of_repairs(watcher.run_until(600).await)),
        [RepairFailed]
    );
    // At 0, 5 and 25, and from then on every 60 seconds.
    assert_eq!(gate.state().rounds, 12);

    gate.state().is_unreachable = false;
    assert_eq!(
        kinds(&of_repairs(watcher.run_until(660).await)),
        [RepairDone]
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_abandons_a_read_and_waits_for_a_job_unless_that_hangs() {
    for (stop_at, job_seconds, last_events) in [
        (1, 2, vec![]),
        (3, 2, vec![RepairDone]),
        (3, 3600, vec![RepairFailed]),
    ] {
        let (broker, gate, mut watcher) = start(calm(damaged()), BUDGET);
        gate.state().job_time = Duration::from_secs(job_seconds);
        watcher.run_until(stop_at).await;
        assert_eq!(kinds(&of_repairs(watcher.stop().await)), last_events);
        assert_eq!(gate.job_times().len(), last_events.len());
        assert!(broker.started.elapsed() < Duration::from_secs(30));
    }
}

#[tokio::test(start_paused = true)]
async fn the_events_say_what_was_done_and_what_was_left() {
    let (broker, gate, mut watcher) = start(with_unread_node(calm(damaged())), 2);
    let mut events = watcher.run_until(5).await;
    gate.state().stopped_members = vec![NODES[2].into()];
    gate.state().freeze = Some("user \"ana\" froze this broker".into());
    events.extend(watcher.run_until(95).await);
    assert_eq!(gate.state().rounds, 0);
    gate.state().freeze = None;
    events.extend(watcher.run_until(110).await);

    gate.state().stopped_members.clear();
    gate.state().fails_jobs = true;
    broker.state().snapshot = calm(damaged());
    events.extend(watcher.run_until(300).await);
    let lines: Vec<String> = of_repairs(events)
        .iter()
        .map(|event| json!(event).to_string())
        .collect();
    insta::assert_snapshot!(lines.join("\n"));
}
