//! Pins the events and metrics of a run, and the hints that only the history gives.

use std::fmt::Write;

use serde_json::json;
use unrouted_core::explain::{Details, HintCause, Question};
use unrouted_core::{Message, Snapshot, Table};

use super::fake_broker::{DEAD_KEY, EXCHANGE, FakeBroker, damaged, healthy, with_unread_node};
use super::simulation::{START, Simulation, settings, settings_with_history};
use crate::clock::Period;
use crate::watch::metrics;
use crate::watch::past::Past;

#[tokio::test(start_paused = true)]
async fn the_events_and_metrics_of_an_incident() {
    let broker = FakeBroker::new(healthy());
    let mut watcher = Simulation::new(settings(&broker));
    let mut events = watcher.run_until(10).await;
    let body = metrics::to_text(watcher.handle.latest_status()).unwrap();
    insta::assert_snapshot!("metrics_of_a_healthy_cluster", body);

    // One node stops answering.
    broker.state().nodes[2].answers = false;
    broker.state().snapshot = with_unread_node(healthy());
    events.extend(watcher.run_until(20).await);

    // It returns after a restart. Now a binding is dead, and a message has been dropped.
    broker.state().nodes[2].answers = true;
    broker.state().nodes[2].restart();
    broker.state().nodes[0].dropped = 1;
    broker.state().snapshot = damaged();
    events.extend(watcher.run_until(30).await);
    let body = metrics::to_text(watcher.handle.latest_status()).unwrap();
    insta::assert_snapshot!("metrics_of_a_damaged_cluster", body);

    // The whole broker goes away, and later returns without the dead binding.
    broker.state().is_away = true;
    events.extend(watcher.run_until(40).await);
    let body = metrics::to_text(watcher.handle.latest_status()).unwrap();
    insta::assert_snapshot!("metrics_while_the_broker_is_away", body);

    broker.state().is_away = false;
    broker.state().snapshot = healthy();
    events.extend(watcher.run_until(50).await);
    let lines: Vec<_> = events
        .iter()
        .map(|event| json!(event).to_string())
        .collect();
    insta::assert_snapshot!("events_of_an_incident", lines.join("\n"));
}

#[tokio::test(start_paused = true)]
async fn no_metric_calls_anything_complete_while_a_node_is_silent() {
    let broker = FakeBroker::new(healthy());
    let mut watcher = Simulation::new(settings(&broker));
    let complete = |watcher: &Simulation| {
        let body = metrics::to_text(watcher.handle.latest_status()).unwrap();
        body.matches("_complete 1\n").count()
    };
    watcher.run_until(11).await;
    assert!(complete(&watcher) >= 2);

    // The node was still there for the last poll, and is gone for the check.
    broker.state().snapshot = with_unread_node(healthy());
    watcher.run_until(41).await;
    assert_eq!(complete(&watcher), 0);
    broker.state().snapshot = healthy();
    watcher.run_until(71).await;
    assert!(complete(&watcher) >= 2);

    broker.state().poll_time = std::time::Duration::from_secs(3600);
    watcher.run_until(90).await;
    assert_eq!(complete(&watcher), 0);
}

/// The incident's cluster as an export shows it. By its declared bindings, [`DEAD_KEY`] is routed.
fn as_declared() -> Snapshot {
    let mut snapshot = damaged();
    snapshot.forget_routing_tables();
    // With a time, it would count as a live read that missed the routing tables, which is a gap.
    snapshot.taken_at = None;
    snapshot
}

/// The outcome for [`DEAD_KEY`] at this second of the test, and the history's own hints.
fn explain_at(past: &mut Past, second: i64) -> String {
    let question = Question {
        vhost: b"/",
        message: Message {
            exchange: EXCHANGE.as_bytes(),
            routing_key: DEAD_KEY.as_bytes(),
            headers: &Table::default(),
        },
        intended: None,
    };
    let answer = past
        .explain_at(
            Period::second(START + second),
            &question,
            &Details::default(),
        )
        .unwrap();
    let outcome = answer.explanation.outcome;
    let mut text = format!("{outcome:?}, complete: {}\n", answer.is_complete);
    for hint in answer.explanation.hints {
        if hint.is(HintCause::NotObserved) || hint.is(HintCause::DeadSince) {
            writeln!(text, "  {}: {}", hint.cause, hint.message).unwrap();
        }
    }
    text
}

#[tokio::test(start_paused = true)]
async fn the_wording_of_the_historys_hints() {
    let folder = tempfile::tempdir().unwrap();
    let history = folder.path().join("history");
    let broker = FakeBroker::new(as_declared());
    let mut watcher = Simulation::new(settings_with_history(&broker, &history));
    watcher.run_until(10).await;
    // The check at 10 still routes the key. The check at 15 finds the dead binding, after the poll
    // at 15 has missed a node.
    broker.state().nodes[2].answers = false;
    broker.state().snapshot = damaged();
    watcher.run_until(25).await;
    // The poll at 30 notices the restart. The last check is at 40.
    broker.state().nodes[2].answers = true;
    broker.state().nodes[2].restart();
    watcher.run_until(40).await;

    let mut past = Past::open(&history).unwrap();
    let mut text = String::new();
    // Each number is the second of the test that the history is asked about.
    for (case, second) in [
        ("before the history", -60),
        ("while the key was routed", 5),
        ("between two different checks", 12),
        ("after a node left", 20),
        ("after the node restarted", 35),
        ("soon after the last check", 60),
        ("long after the last check", 3600),
    ] {
        write!(text, "{case}: {}", explain_at(&mut past, second)).unwrap();
    }

    // This history begins at 40, when the binding is dead already, so it knows no cause.
    let history = folder.path().join("later history");
    watcher = Simulation::new(settings_with_history(&broker, &history));
    watcher.run_until(60).await;
    let hints = explain_at(&mut Past::open(&history).unwrap(), 45);
    write!(text, "dead at the first check: {hints}").unwrap();
    insta::assert_snapshot!("hints_of_the_history", text);
}
