//! What a watcher continues from when it starts on the history of an earlier run or release.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use unrouted_broker::history::History;
use unrouted_core::Snapshot;
use unrouted_core::import::{Chosen, Importer};

use super::fake_broker::{FakeBroker, damaged};
use super::simulation::{START, Simulation, kinds, settings_with_history};
use crate::checking::Criteria;
use crate::clock::to_rfc3339;
use crate::watch::events::Event;
use crate::watch::events::EventKind::{FindingAppeared, FindingCleared};

/// The bytes of a file in this crate's `tests/data`.
fn test_data(name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data");
    std::fs::read(folder.join(name)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn counts_outlast_a_restart_of_a_node_and_of_the_watcher() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history");
    let broker = FakeBroker::new(Snapshot::default());
    let mut watcher = Simulation::new(settings_with_history(&broker, &history));
    broker.state().nodes[0].dropped = 10;
    watcher.run_until(5).await;

    // The counter goes from 10 to 25, which looks like 15 new drops. But a restart sets it to 0, so
    // all 25 are new, and the total is 10 + 25.
    broker.state().nodes[0].restart();
    broker.state().nodes[0].dropped = 25;
    watcher.run_until(10).await;
    assert_eq!(watcher.drops(), 35);

    // Each new `Simulation` is a new run of the watcher on the same history.
    watcher = Simulation::new(settings_with_history(&broker, &history));
    watcher.run_until(11).await;
    assert_eq!(watcher.drops(), 35, "nothing is counted twice");

    broker.state().nodes[0].dropped = 27;
    watcher = Simulation::new(settings_with_history(&broker, &history));
    watcher.run_until(12).await;
    assert_eq!(watcher.drops(), 37, "drops between two runs are counted");
    // The drops since time 0, which is all of them. Only one node and exchange has any.
    let stored = History::open(&history).unwrap().drops(0).unwrap();
    assert_eq!(stored[0]["dropped"], 37);
}

#[tokio::test(start_paused = true)]
async fn a_new_run_announces_an_open_finding_again_but_does_not_record_it_again() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history");
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings_with_history(&broker, &history));
    watcher.run_until(5).await;

    watcher = Simulation::new(settings_with_history(&broker, &history));
    let events = watcher.run_until(20).await;
    assert_eq!(kinds(&events), [FindingAppeared]);
    assert_eq!(events[0].fields["since"], to_rfc3339(START));
    // All stored events: since time 0, of any vhost, and at most 99.
    let stored = History::open(&history).unwrap().events(0, None, 99);
    assert_eq!(stored.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn every_removal_is_named_also_if_it_happened_while_no_watcher_ran() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history");
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings_with_history(&broker, &history));
    watcher.run_until(5).await;

    let mut removed = Vec::new();
    for vhost in broker.state().snapshot.vhosts.values_mut() {
        removed.extend(std::mem::take(&mut vhost.queues).into_keys());
    }
    assert!(removed.len() > 5, "a list would be cut short");
    watcher = Simulation::new(settings_with_history(&broker, &history));
    watcher.run_until(20).await;
    let history = History::open(&history).unwrap();
    let events = history.events_of_kind("topology-changed").unwrap();
    let message = events[0]["message"].as_str().unwrap();
    for queue in removed {
        assert!(message.contains(&format!("queue {queue} was removed")));
    }
}

/// The events of a first check with every rule, by a watcher that starts on this history.
async fn first_events(history: &Path, snapshot: Snapshot) -> Vec<Event> {
    let mut settings = settings_with_history(&FakeBroker::new(snapshot), history);
    settings.criteria = Criteria::default();
    Simulation::new(settings).run_until(0).await
}

#[tokio::test(start_paused = true)]
async fn the_findings_in_a_history_of_format_1_neither_clear_nor_appear_as_new() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    std::fs::write(&path, test_data("format-1/history.sqlite")).unwrap();
    let history = History::open(&path).unwrap();
    // The broker is given the newest snapshot in that history, so it has the same findings.
    let newest = history.spans().unwrap().pop().unwrap();
    let (snapshot, _) = history.state(newest.id).unwrap();

    let events = first_events(&path, snapshot).await;
    assert!(!kinds(&events).contains(&FindingCleared), "{events:#?}");
    // A new run announces each open finding again. Only a new one would have `START` as `since`.
    let mut rules = Vec::new();
    for event in events.iter().filter(|event| event.kind == FindingAppeared) {
        assert_ne!(event.fields["since"], to_rfc3339(START), "{event:#?}");
        rules.push(event.fields["rule"].as_str().unwrap());
    }
    assert!(rules.contains(&"dead-binding"), "{rules:?}");
}

/// The first release identified a finding about a policy by its whole message.
#[tokio::test(start_paused = true)]
async fn a_finding_that_was_stored_by_its_old_wording_stays_the_same_finding() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    let old_message = "policy \"high\" hides policy \"low\", so \"dead-letter-exchange\" is not \
                       set for queue \"hidden.a\" and queue \"hidden.b\"";
    // An hour before this run, so that the stored time differs from that of a new finding.
    let since = START - 3600;
    let stored = json!([{
        "identity": {"rule": "hidden-policy", "vhost": "/", "detail": old_message},
        "severity": "warning",
        "message": old_message,
        "nodes": [],
        "since": since,
        "after": null,
    }]);
    let history = History::open(&path).unwrap();
    let memory = ("findings", stored);
    history.record(since, &[], &[], memory).unwrap();
    // These definitions have the two policies and the two queues of `old_message`.
    let mut importer = Importer::default();
    let definitions = test_data("old-identities/definitions.json");
    importer.add("export", definitions, Chosen::ByName).unwrap();

    let events = first_events(&path, importer.finish(None).unwrap()).await;
    assert!(!kinds(&events).contains(&FindingCleared), "{events:#?}");
    // A run first announces the history's open findings. No second, new finding may follow.
    let reminder = &events[0];
    assert_eq!(reminder.fields["rule"], "hidden-policy");
    assert_eq!(reminder.fields["since"], to_rfc3339(since));
    let repeats = events.iter().filter(|new| new.message == reminder.message);
    assert_eq!(repeats.count(), 1);
}

/// This test uses real time, because SQLite does when it waits for a lock.
#[tokio::test]
async fn a_locked_history_does_not_block_other_tasks_on_the_watchers_thread() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history");
    let broker = FakeBroker::new(Snapshot::default());
    let mut watcher = Simulation::new(settings_with_history(&broker, &history));
    let other_process = rusqlite::Connection::open(&history).unwrap();
    // This takes SQLite's write lock, and holds it until the rollback.
    other_process.execute_batch("BEGIN IMMEDIATE").unwrap();

    let handle = watcher.handle.clone();
    let other_task = async {
        while broker.state().polls.is_empty() {
            tokio::task::yield_now().await;
        }
        // This gives the poll time to reach its write. `is_counting` is set only after that write,
        // so this task must be running while the write waits.
        tokio::time::sleep(Duration::from_millis(200)).await;
        assert!(
            !handle.latest_status().is_counting,
            "the poll waits for the lock"
        );
        other_process.execute_batch("ROLLBACK").unwrap();
        handle.refresh().await;
    };
    watcher.run_during(other_task).await;
    assert!(handle.latest_status().is_counting);
    assert_eq!(handle.latest_status().history_failure, None);
}
