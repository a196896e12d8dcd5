//! A watcher that runs only while a test lets the time pass.
//!
//! A *round* is one pass of the watcher's loop, with a poll, a check or both.

use std::cell::RefCell;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use unrouted_broker::history::History;
use unrouted_core::Rule;

use super::fake_broker::FakeBroker;
use super::fake_gate::FakeGate;
use crate::checking::Criteria;
use crate::clock::Clock;
use crate::watch::events::{Event, EventKind};
use crate::watch::recorder::KeptHistory;
use crate::watch::repairs::RepairSettings;
use crate::watch::status::WatchHandle;
use crate::watch::watcher::{WatchSettings, Watcher};

/// The clock's time when a test starts: 2027-01-01T00:00:00Z.
pub(super) const START: i64 = 1_798_761_600;

/// Settings that report only dead bindings and lost messages, and keep no history.
pub(super) fn settings(broker: &FakeBroker) -> WatchSettings<FakeBroker> {
    let reported = [
        Rule::DeadBinding.id(),
        Rule::LosingMessages.id(),
        Rule::QueueLosesMessages.id(),
    ];
    let ignored = unrouted_core::rule_ids().filter(|rule| !reported.contains(rule));
    let started = broker.started;
    WatchSettings {
        broker: broker.clone(),
        clock: Clock::new(move || START as f64 + started.elapsed().as_secs_f64()),
        vhost: None,
        criteria: Criteria {
            ignore: ignored.map(String::from).collect(),
            ..Criteria::default()
        },
        interval: None,
        // This and the retention below are the command's defaults.
        max_series: 1000,
        history: None,
    }
}

/// The same settings, with a history in this file.
pub(super) fn settings_with_history(broker: &FakeBroker, path: &Path) -> WatchSettings<FakeBroker> {
    let history = KeptHistory {
        file: History::open(path).unwrap(),
        retention: Duration::from_secs(14 * 24 * 3600),
    };
    WatchSettings {
        history: Some(history),
        ..settings(broker)
    }
}

pub(super) struct Simulation {
    pub(super) handle: WatchHandle,
    broker: FakeBroker,
    watcher: Pin<Box<dyn Future<Output = ()>>>,
    stop: Rc<Notify>,
    events: Rc<RefCell<Vec<Event>>>,
}

impl Simulation {
    pub(super) fn new(settings: WatchSettings<FakeBroker>) -> Self {
        Self::start(settings, None)
    }

    /// A watcher with `--repair`.
    pub(super) fn repairing(
        settings: WatchSettings<FakeBroker>,
        gate: &FakeGate,
        budget: usize,
    ) -> Self {
        let repair_settings = RepairSettings {
            gate: gate.clone(),
            clock: settings.clock.clone(),
            vhost: None,
            budget,
        };
        Self::start(settings, Some(repair_settings))
    }

    fn start(
        settings: WatchSettings<FakeBroker>,
        repair: Option<RepairSettings<FakeGate>>,
    ) -> Self {
        let broker = settings.broker.clone();
        let (mut watcher, handle) = Watcher::new(settings).unwrap();
        let repairer = repair.map(|settings| watcher.repairer(settings));
        let events = Rc::new(RefCell::new(Vec::new()));
        let announced = Rc::clone(&events);
        let announce = move |event: &Event| announced.borrow_mut().push(event.clone());
        let stop = Rc::new(Notify::new());
        let stop_signal = Rc::clone(&stop);
        let run = async move {
            let Some(repairer) = repairer else {
                return watcher.run(&announce, stop_signal.notified()).await;
            };
            let (stop_repairer, is_stopped) = tokio::sync::watch::channel(false);
            let stop_watcher = Notify::new();
            tokio::join!(
                watcher.run(&announce, stop_watcher.notified()),
                async {
                    repairer.run(&announce, is_stopped).await;
                    stop_watcher.notify_one();
                },
                async {
                    stop_signal.notified().await;
                    stop_repairer.send_replace(true);
                },
            );
        };
        Self {
            handle,
            broker,
            watcher: Box::pin(run),
            stop,
            events,
        }
    }

    /// Runs the watcher until this second of the test, and returns its new events.
    pub(super) async fn run_until(&mut self, second: u64) -> Vec<Event> {
        // Half a second more lets a round that is due at `second` finish.
        let end = self.broker.started + Duration::from_millis(1000 * second + 500);
        self.run_during(tokio::time::sleep_until(end)).await
    }

    /// Runs the watcher until `task` ends, and returns its new events.
    pub(super) async fn run_during(&mut self, task: impl Future<Output = ()>) -> Vec<Event> {
        tokio::select! {
            biased;
            () = task => self.events.take(),
            () = &mut self.watcher => panic!("the watcher ended without a stop"),
        }
    }

    /// Stops the watcher, waits for its end, and returns its last events.
    pub(super) async fn stop(self) -> Vec<Event> {
        self.stop.notify_one();
        self.watcher.await;
        self.events.take()
    }

    /// How many findings the metrics show as open.
    pub(super) fn open_findings(&self) -> i64 {
        self.handle
            .latest_status()
            .open_findings
            .iter()
            .map(|count| count.open)
            .sum()
    }

    /// The sum of all drops that the metrics show.
    pub(super) fn drops(&self) -> u64 {
        let counts = self.handle.latest_status().counts;
        counts.iter().map(|count| count.drops.total()).sum()
    }

    pub(super) fn is_current(&self) -> bool {
        self.handle.latest_status().current().is_ok()
    }
}

pub(super) fn kinds(events: &[Event]) -> Vec<EventKind> {
    events.iter().map(|event| event.kind).collect()
}
