//! When a finding appears, when it stays open, and when it clears.
//!
//! `run_until(n)` runs the watcher until second `n` of the test, and returns its new events. A
//! *poll* reads the message counters every 5 seconds. A *check* looks for findings at second 0,
//! again at second 10, and then every 30 seconds. It also follows 10 seconds after a failed check.

use serde_json::json;
use unrouted_core::Snapshot;

use super::fake_broker::{FakeBroker, damaged, healthy, with_unread_node};
use super::fake_gate::with_status;
use super::simulation::{Simulation, kinds, settings, settings_with_history};
use crate::watch::events::EventKind::*;

#[tokio::test(start_paused = true)]
async fn a_healthy_cluster_gives_no_event() {
    let mut watcher = Simulation::new(settings(&FakeBroker::new(healthy())));
    assert_eq!(kinds(&watcher.run_until(40).await), []);
    assert_eq!(watcher.open_findings(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_dead_binding_appears_once_and_clears_only_when_all_its_nodes_are_read() {
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings(&broker));
    assert_eq!(kinds(&watcher.run_until(10).await), [FindingAppeared]);

    // The binding is removed, but the unread node may still have the fault, so the finding stays.
    broker.state().snapshot = with_unread_node(healthy());
    let events = watcher.run_until(70).await;
    assert_eq!(kinds(&events), [NotExamined, TopologyChanged]);
    assert_eq!(watcher.open_findings(), 1);

    broker.state().snapshot = healthy();
    let events = watcher.run_until(100).await;
    assert_eq!(kinds(&events), [CheckComplete, FindingCleared]);
    assert_eq!(watcher.open_findings(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_finding_stays_open_while_the_broker_is_away() {
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(0).await;
    broker.state().is_away = true;
    watcher.run_until(30).await;
    assert_eq!(watcher.open_findings(), 1);
    broker.state().is_away = false;
    assert_eq!(kinds(&watcher.run_until(40).await), [BrokerBack]);
}

#[tokio::test(start_paused = true)]
async fn a_loss_clears_five_minutes_after_the_last_drop() {
    let broker = FakeBroker::new(healthy());
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(0).await;
    broker.state().nodes[0].dropped = 3;
    // The poll at 5 sees the drops. They count for 300 seconds, and counts are kept in periods of
    // 30, so 305 is rounded up to 330. A check has certainly followed by 370.
    assert_eq!(kinds(&watcher.run_until(300).await), [FindingAppeared]);
    assert_eq!(kinds(&watcher.run_until(370).await), [FindingCleared]);
}

#[tokio::test(start_paused = true)]
async fn drops_from_before_the_watcher_started_are_counted_but_are_no_finding() {
    let broker = FakeBroker::new(healthy());
    // Only a rise between two polls shows a loss now. This counter never rises.
    broker.state().nodes[0].dropped = 3;
    let mut watcher = Simulation::new(settings(&broker));
    assert_eq!(kinds(&watcher.run_until(10).await), []);
    assert_eq!(watcher.drops(), 3);
}

#[tokio::test(start_paused = true)]
async fn the_drops_of_a_vhost_that_is_not_watched_are_left_out() {
    let broker = FakeBroker::new(healthy());
    let mut settings = settings(&broker);
    // The fake broker's drops are all in vhost "/".
    settings.vhost = Some("other".into());
    let mut watcher = Simulation::new(settings);
    watcher.run_until(0).await;
    broker.state().nodes[0].dropped = 3;
    assert_eq!(kinds(&watcher.run_until(10).await), []);
    assert_eq!(watcher.drops(), 0);
}

/// The incident's cluster after its damaged vhost was deleted.
fn emptied() -> Snapshot {
    let mut snapshot = damaged();
    snapshot.retain_vhosts(|_| false);
    snapshot
}

/// A cluster with no finding, and with a name that is not the incident's.
fn other_cluster() -> Snapshot {
    let mut snapshot = emptied();
    snapshot.cluster = Some("staging".into());
    snapshot
}

#[tokio::test(start_paused = true)]
async fn another_cluster_behind_the_same_address_clears_nothing() {
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(0).await;

    // Each note says that the address now leads to a different cluster. Only the cluster that had
    // the finding can clear it.
    broker.state().snapshot = other_cluster();
    assert_eq!(kinds(&watcher.run_until(10).await), [Note]);
    assert_eq!(watcher.open_findings(), 1);

    broker.state().snapshot = emptied();
    assert_eq!(kinds(&watcher.run_until(40).await), [Note, FindingCleared]);
    assert_eq!(watcher.open_findings(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_run_on_another_cluster_keeps_the_findings_of_the_first_for_later() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history");
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings_with_history(&broker, &history));
    watcher.run_until(0).await;

    // A new run meets "staging". Its note says that it leaves out the history's open finding.
    broker.state().snapshot = other_cluster();
    watcher = Simulation::new(settings_with_history(&broker, &history));
    assert_eq!(kinds(&watcher.run_until(1).await), [Note]);
    assert_eq!(watcher.open_findings(), 0);

    // The first cluster is back, as the note says. The kept finding can now be cleared.
    broker.state().snapshot = emptied();
    assert_eq!(kinds(&watcher.run_until(11).await), [Note, FindingCleared]);
}

#[tokio::test(start_paused = true)]
async fn an_alarm_clears_also_if_only_one_vhost_is_watched() {
    let with_alarm = |is_on: bool| {
        let mut snapshot = with_status(healthy(), json!({"mem_alarm": is_on}));
        snapshot.keep_only(&"/".into()).unwrap();
        snapshot
    };
    let broker = FakeBroker::new(with_alarm(true));
    let mut settings = settings(&broker);
    settings.vhost = Some("/".into());
    let ignored = &mut settings.criteria.ignore;
    ignored.retain(|rule| rule != "resource-alarm");
    let mut watcher = Simulation::new(settings);
    assert_eq!(kinds(&watcher.run_until(10).await), [FindingAppeared]);
    broker.state().snapshot = with_alarm(false);
    assert_eq!(kinds(&watcher.run_until(40).await), [FindingCleared]);
}
