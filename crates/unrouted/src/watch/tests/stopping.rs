//! A watcher stops at once, but first announces the events that it has recorded.
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings. A *round* is one pass of the watcher's loop, with a poll, a check or both.

use std::time::Duration;

use tokio::time::Instant;
use unrouted_broker::history::History;

use super::fake_broker::{FakeBroker, damaged, healthy};
use super::simulation::{Simulation, kinds, settings, settings_with_history};
use crate::watch::events::EventKind::{FindingCleared, TopologyChanged};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test(start_paused = true)]
async fn a_stop_between_recording_and_announcing_loses_no_event() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history");
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings_with_history(&broker, &history));
    let first_events = watcher.run_until(5).await;

    // The thread that records a check also publishes the status. So `refresh` returns when the
    // events are in the history, and nearly always before the loop has announced them.
    broker.state().snapshot = healthy();
    let handle = watcher.handle.clone();
    let mut last_events = watcher.run_during(handle.refresh()).await;

    last_events.extend(watcher.stop().await);
    assert_eq!(kinds(&last_events), [TopologyChanged, FindingCleared]);
    // All stored events: since time 0, of any vhost, and at most 99.
    let stored = History::open(&history).unwrap().events(0, None, 99);
    let announced = first_events.len() + last_events.len();
    assert_eq!(stored.unwrap().len(), announced);
}

/// This test uses real time, because SQLite does when it waits for a lock.
#[tokio::test]
async fn a_stop_waits_for_the_write_to_a_locked_history_but_begins_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history");
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings_with_history(&broker, &history));
    let other_process = rusqlite::Connection::open(&history).unwrap();
    // This takes SQLite's write lock, so the first poll waits in its write until the rollback.
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();
    watcher.run_until(0).await;

    other_process.execute_batch("ROLLBACK").unwrap();
    watcher.stop().await;
    // The first check was due right after that poll. The stop must keep it from beginning.
    assert!(broker.state().checks.is_empty(), "a check was due");
}

/// Stops a watcher after one second. The stop must take no time and give no further event.
async fn assert_stops_at_once(broker: &FakeBroker) {
    let mut watcher = Simulation::new(settings(broker));
    watcher.run_until(1).await;
    let asked = Instant::now();
    assert_eq!(kinds(&watcher.stop().await), []);
    assert_eq!(asked.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_stop_interrupts_the_sleep_between_rounds() {
    assert_stops_at_once(&FakeBroker::new(damaged())).await;
}

#[tokio::test(start_paused = true)]
async fn a_stop_interrupts_a_poll_that_hangs() {
    let broker = FakeBroker::new(damaged());
    broker.state().poll_time = HOUR;
    assert_stops_at_once(&broker).await;
}

#[tokio::test(start_paused = true)]
async fn a_stop_interrupts_a_check_that_hangs() {
    let broker = FakeBroker::new(damaged());
    broker.state().read_time = HOUR;
    assert_stops_at_once(&broker).await;
}
