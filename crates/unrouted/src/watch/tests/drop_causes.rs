//! A drop keeps the cause that it had when it happened.
//!
//! A *drop* is a message that reached no queue. The watcher polls the counters every 5 seconds. It
//! checks at second 0, again at second 10, and then every 30 seconds.

use serde_json::json;
use unrouted_core::changes::{Action, Change, News, Object};
use unrouted_core::{Exchange, Rule, Table};

use super::fake_broker::{EXCHANGE, FakeBroker, damaged, healthy};
use super::simulation::{START, Simulation, settings};

/// The cause and the message of each `losing-messages` finding of the last check.
fn causes(watcher: &Simulation) -> Vec<(&'static str, String)> {
    let checked = watcher.handle.latest_status().checked.unwrap();
    let findings = checked.report.findings.iter();
    findings
        .filter(|finding| finding.has_rule(Rule::LosingMessages))
        .map(|finding| (finding.cause.unwrap(), finding.message.clone()))
        .collect()
}

fn assert_causes(watcher: &Simulation, expected: &[(&str, &str)]) {
    let found = causes(watcher);
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for ((cause, message), (expected_cause, phrase)) in found.iter().zip(expected) {
        assert_eq!(cause, expected_cause, "{found:?}");
        assert!(message.contains(phrase), "{found:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_drops_of_a_dead_binding_keep_their_cause_after_the_repair() {
    let broker = FakeBroker::new(damaged());
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(0).await;
    broker.state().nodes[0].dropped = 3;
    watcher.run_until(10).await;
    assert_causes(&watcher, &[("dead-binding", "is dead")]);

    // The counters are late: one more drop shows after the check that saw the repair.
    broker.state().snapshot = healthy();
    watcher.run_until(40).await;
    broker.state().nodes[0].dropped = 4;
    watcher.run_until(70).await;
    let while_dead = ("dead-binding", "4 messages reached no queue while binding");
    assert_causes(&watcher, &[while_dead]);

    broker.state().nodes[0].dropped = 9;
    watcher.run_until(100).await;
    let since_then = ("no-matching-binding", "5 messages");
    assert_causes(&watcher, &[while_dead, since_then]);

    watcher.run_until(460).await;
    assert_eq!(watcher.open_findings(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_binding_that_dies_is_not_blamed_for_earlier_drops() {
    let broker = FakeBroker::new(healthy());
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(0).await;
    broker.state().nodes[0].dropped = 3;
    watcher.run_until(40).await;
    broker.state().snapshot = damaged();
    watcher.run_until(100).await;
    let earlier = ("no-matching-binding", "3 messages");
    assert_causes(&watcher, &[earlier, ("dead-binding", "are published here")]);
}

#[tokio::test(start_paused = true)]
async fn a_repair_between_two_checks_shows_that_a_binding_was_dead() {
    let broker = FakeBroker::new(healthy());
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(10).await;
    broker.state().nodes[0].dropped = 3;
    watcher.run_until(20).await;

    let arguments = json!({"x-internal-purpose": "unrouted-repair", "x-unrouted-source": EXCHANGE});
    let mut bridge = Exchange::default();
    bridge.internal = Some(true);
    bridge.arguments = arguments.as_object().map(Table::from_json);
    let object = Object::Exchange {
        name: "bridge".into(),
        definition: Some(bridge),
    };
    let mut news = News::default();
    let declared = Change::new((START + 20) * 1000, "/".into(), Action::Declared, object);
    news.changes.push(declared);
    broker.tell(news);
    watcher.run_until(40).await;
    assert_causes(&watcher, &[("dead-binding", "the time of a repair")]);
}
