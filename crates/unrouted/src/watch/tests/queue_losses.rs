//! The findings, the metrics and the history of the messages that queues lose.
//!
//! The watcher reads the counters every 5 seconds, and needs a few reads to confirm a loss. It
//! checks at second 0, again at second 10, and then every 30 seconds.

use unrouted_broker::history::History;
use unrouted_core::changes::{Action, Change, News, Object};

use super::fake_broker::FakeBroker;
use super::fake_queues::with_expiring_queues;
use super::simulation::{START, Simulation, kinds, settings, settings_with_history};
use crate::watch::events::EventKind::*;
use crate::watch::losses::metric::LastScrape;
use crate::watch::metrics;
use crate::watch::status::WatchStatus;

fn broker_with(names: &[&'static str]) -> FakeBroker {
    let (snapshot, queues) = with_expiring_queues(names);
    let broker = FakeBroker::new(snapshot);
    broker.state().queues = queues;
    broker
}

/// The values of the series of lost messages that have this text in their labels.
fn values_in(status: WatchStatus, labels: &str) -> Vec<u64> {
    let text = metrics::to_text(status).unwrap();
    text.lines()
        .filter(|line| line.starts_with("unrouted_lost_messages_total") && line.contains(labels))
        .map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap())
        .collect()
}

fn lost(watcher: &Simulation, labels: &str) -> Vec<u64> {
    values_in(watcher.handle.latest_status(), labels)
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_loses_nothing_has_no_finding_and_a_series_at_zero() {
    let broker = broker_with(&["jobs"]);
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(10).await;
    broker.state().queues[0].waiting = 35;
    assert_eq!(kinds(&watcher.run_until(100).await), []);
    assert_eq!(lost(&watcher, r#"queue="jobs",reason="expired""#), [0]);
    let status = watcher.handle.latest_status();
    assert!(status.losses.is_complete);
    let omissions = serde_json::json!(status.checked.unwrap().report.not_examined);
    assert!(!omissions.to_string().contains("queue-losses"));
}

#[tokio::test(start_paused = true)]
async fn a_loss_appears_once_and_clears_five_minutes_after_the_last() {
    let broker = broker_with(&["jobs"]);
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(10).await;
    broker.state().queues[0].expired = 35;
    let events = watcher.run_until(70).await;
    assert_eq!(kinds(&events), [FindingAppeared]);
    let fields = &events[0].fields;
    assert_eq!(fields["destination"], "jobs");
    assert_eq!(fields["cause"], "expired");
    assert_eq!(fields["count"], 35);

    broker.state().queues[0].expired = 40;
    assert_eq!(kinds(&watcher.run_until(370).await), []);
    assert_eq!(kinds(&watcher.run_until(430).await), [FindingCleared]);
    assert_eq!(lost(&watcher, "jobs"), [40]);
}

#[tokio::test(start_paused = true)]
async fn a_loss_does_not_clear_until_its_node_has_been_counted_without_a_break() {
    let broker = broker_with(&["jobs"]);
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(10).await;
    broker.state().queues[0].expired = 35;
    watcher.run_until(70).await;
    broker.state().nodes[0].answers = false;
    watcher.run_until(1000).await;
    assert_eq!(watcher.open_findings(), 1);
    assert!(!watcher.handle.latest_status().losses.is_complete);

    broker.state().nodes[0].answers = true;
    watcher.run_until(1250).await;
    assert_eq!(watcher.open_findings(), 1);
    watcher.run_until(1350).await;
    assert_eq!(watcher.open_findings(), 0);
    assert_eq!(lost(&watcher, "jobs"), [35]);
}

#[tokio::test(start_paused = true)]
async fn old_losses_are_in_the_first_value_of_the_metric_and_are_no_finding() {
    let broker = broker_with(&["jobs"]);
    broker.state().queues[0].expired = 35;
    let mut watcher = Simulation::new(settings(&broker));
    for second in (0..=70).step_by(5) {
        assert_eq!(kinds(&watcher.run_until(second).await), []);
        assert_ne!(lost(&watcher, "jobs"), [0], "at second {second}");
    }
    assert_eq!(lost(&watcher, "jobs"), [35]);
}

#[tokio::test(start_paused = true)]
async fn the_counts_outlast_restarts_and_the_history_says_when_nothing_was_counted() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    let broker = broker_with(&["jobs"]);
    let mut watcher = Simulation::new(settings_with_history(&broker, &path));
    watcher.run_until(10).await;
    broker.state().queues[0].expired = 35;
    broker.state().nodes[0].dropped = 3;
    watcher.run_until(60).await;
    broker.state().nodes[0].restart();
    broker.state().queues[0].expired = 0;
    watcher.run_until(90).await;
    broker.state().queues[0].expired = 5;
    watcher.run_until(120).await;
    assert_eq!(lost(&watcher, "jobs"), [40]);
    watcher.stop().await;

    tokio::time::sleep(std::time::Duration::from_secs(80)).await;
    broker.state().queues[0].expired = 7;
    let mut watcher = Simulation::new(settings_with_history(&broker, &path));
    watcher.run_until(260).await;
    assert_eq!(lost(&watcher, "jobs"), [42]);

    let history = History::open_to_read(&path).unwrap();
    let counts = |since| -> Vec<(&str, u64)> {
        let rows = history.losses(since, None).unwrap().rows.into_iter();
        rows.map(|row| (row.reason.id(), row.count)).collect()
    };
    assert_eq!(counts(START), [("expired", 42), ("unroutable", 3)]);
    assert_eq!(counts(START + 70), [("expired", 7)]);
    let uncounted = history.losses(START + 100, None).unwrap().uncounted;
    let spans: Vec<_> = uncounted.iter().map(|at| (at.since, at.until)).collect();
    // A loss in the last three reads before the stop would not have been booked yet.
    assert_eq!(spans, [(START + 105, START + 200)]);
}

#[tokio::test(start_paused = true)]
async fn the_time_of_a_loss_is_not_counted_until_the_loss_is_booked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("history");
    let broker = broker_with(&["jobs"]);
    let mut watcher = Simulation::new(settings_with_history(&broker, &path));
    watcher.run_until(61).await;
    broker.state().queues[0].expired = 35;
    let recorded = || History::open_to_read(&path).unwrap().losses(START, None);
    for second in (65..=120).step_by(5) {
        watcher.run_until(second).await;
        let recorded = recorded().unwrap();
        let is_counted = recorded.until.unwrap() > START + 60;
        assert!(!is_counted || !recorded.rows.is_empty(), "at {second}");
    }
    assert_eq!(recorded().unwrap().until, Some(START + 105));
}

#[tokio::test(start_paused = true)]
async fn beyond_the_limit_of_series_the_sum_is_right_and_an_ignored_loss_stays_apart() {
    let broker = broker_with(&["a", "b", "cache"]);
    let mut settings = settings(&broker);
    settings.max_series = 1;
    let entry = "queue-loses-messages:queue=cache";
    settings.criteria.ignore.push(entry.into());
    let mut watcher = Simulation::new(settings);
    watcher.run_until(10).await;
    broker.state().queues[0].expired = 1;
    watcher.run_until(70).await;
    broker.state().queues[1].expired = 20;
    broker.state().queues[2].expired = 300;
    let events = watcher.run_until(130).await;
    assert_eq!(kinds(&events), [Note, FindingAppeared]);
    assert!(events[0].message.contains("\"cache\""));
    assert_eq!(events[1].fields["destination"], "b");

    assert_eq!(lost(&watcher, "queue="), [1]);
    assert_eq!(lost(&watcher, r#"false",reason="expired"}"#), [20]);
    assert_eq!(lost(&watcher, "ignored"), [300]);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_queue_names_its_user_and_prometheus_first_sees_its_series_at_zero() {
    let broker = broker_with(&["jobs"]);
    let mut watcher = Simulation::new(settings(&broker));
    watcher.run_until(10).await;
    broker.state().queues[0].waiting = 7;
    watcher.run_until(40).await;
    let last_scrape = LastScrape::default();
    let labels = r#"queue="jobs",reason="queue-deleted""#;
    let scrape = |watcher: &Simulation| {
        let mut status = watcher.handle.latest_status();
        last_scrape.start_new_series_at_zero(&mut status.losses);
        values_in(status, labels)
    };
    assert!(scrape(&watcher).is_empty());

    broker.state().queues[0].is_deleted = true;
    let queue = Object::Queue {
        name: "jobs".into(),
        definition: None,
    };
    let mut deletion = Change::new((START + 41) * 1000, "/".into(), Action::Deleted, queue);
    deletion.user = Some("deployer".into());
    let mut news = News::default();
    news.changes.push(deletion);
    broker.tell(news);
    let events = watcher.run_until(100).await;
    let finding = events.iter().find(|event| event.kind == FindingAppeared);
    let message = &finding.unwrap().message;
    assert!(message.contains("7 messages") && message.contains("deployer"));
    assert_eq!(lost(&watcher, labels), [7]);
    assert_eq!(scrape(&watcher), [0]);
    assert_eq!(scrape(&watcher), [7]);
}
