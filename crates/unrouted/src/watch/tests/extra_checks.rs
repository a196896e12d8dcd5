//! The checks that a node's outage, and the bindings made around it, bring.
//!
//! A broker without faults is checked at 0, 10 and 40 seconds, and then every 30.

use std::time::Duration;

use unrouted_core::changes::{Action, Change, Interruption, Missed, News, Object};
use unrouted_core::{Binding, Destination, Snapshot, Table};

use super::fake_broker::{FakeBroker, NODES};
use super::fake_gate::FakeGate;
use super::simulation::{Simulation, settings};

fn outage(until_ms: Option<i64>) -> News {
    let mut missed = Missed::new(NODES[1].into(), 0, Interruption::Stopped);
    missed.until_ms = until_ms;
    let mut news = News::default();
    news.missed.push(missed);
    news
}

fn new_binding() -> News {
    let object = Object::Binding {
        source: "orders".into(),
        binding: Binding::new("k", Destination::queue("q"), Table::default()),
    };
    let mut news = News::default();
    news.changes
        .push(Change::new(0, "/".into(), Action::Declared, object));
    news
}

#[tokio::test(start_paused = true)]
async fn an_outage_its_end_and_the_bindings_around_it_are_checked_at_once() {
    let broker = FakeBroker::new(Snapshot::default());
    let mut watcher = Simulation::new(settings(&broker));
    for (second, news) in [
        // Before the outage and long after it, a binding is nothing special.
        (20, new_binding()),
        (42, outage(None)),
        (60, new_binding()),
        (80, outage(Some(1))),
        (95, new_binding()),
        (210, new_binding()),
    ] {
        watcher.run_until(second).await;
        broker.tell(news);
    }
    watcher.run_until(220).await;
    // Each extra check is followed by another after 10 seconds.
    let checks = [0, 10, 40, 42, 52, 60, 70, 80, 90, 95, 105, 135, 165, 195];
    assert_eq!(broker.state().checks, checks);
}

#[tokio::test(start_paused = true)]
async fn endless_binding_during_an_outage_costs_little_and_leaves_checks_for_the_return() {
    let broker = FakeBroker::new(Snapshot::default());
    // About the cost of 10,000 bindings.
    let cost = Duration::from_millis(120);
    broker.state().read_time = cost;
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(0).await;
    broker.tell(outage(None));
    for second in 1..=1200 {
        watcher.run_until(second).await;
        broker.tell(new_binding());
    }
    let during_outage = broker.state().checks.len();
    assert!(
        cost * during_outage as u32 <= Duration::from_secs(12),
        "over 1%"
    );

    broker.tell(outage(Some(1)));
    for second in 1201..=1215 {
        watcher.run_until(second).await;
        broker.tell(new_binding());
    }
    assert_eq!(broker.state().checks.len() - during_outage, 4);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_flaps_every_second_does_not_have_the_broker_read_without_pause() {
    let broker = FakeBroker::new(Snapshot::default());
    broker.state().read_time = Duration::from_millis(120);
    let mut watcher = Simulation::new(settings(&broker));
    for second in 0..=600 {
        watcher.run_until(second).await;
        broker.tell(outage((second % 2 == 1).then_some(1)));
    }
    assert!(broker.state().checks.len() < 60);
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_repairs_checks_often_after_a_restart_even_if_it_hears_of_no_binding() {
    let broker = FakeBroker::new(Snapshot::default());
    let mut watcher = Simulation::repairing(settings(&broker), &FakeGate::new(&broker), 1);
    watcher.run_until(41).await;
    broker.state().nodes[1].restart();
    watcher.run_until(80).await;
    assert_eq!(broker.state().checks[3..], [45, 49, 53, 57, 67]);
}

#[tokio::test(start_paused = true)]
async fn only_without_events_a_watcher_that_repairs_polls_often_while_a_node_is_away() {
    for (has_events, polls) in [(false, &[213, 224][..]), (true, &[213])] {
        let broker = FakeBroker::new(Snapshot::default());
        broker.state().poll_time = Duration::from_secs(1);
        let mut watcher = Simulation::repairing(settings(&broker), &FakeGate::new(&broker), 1);
        watcher.run_until(100).await;
        broker.state().nodes[1].answers = false;
        if has_events {
            broker.tell(outage(None));
        }
        watcher.run_until(230).await;
        // The first three polls are always early.
        assert_eq!(broker.state().polls[3..], *polls);
    }
}
