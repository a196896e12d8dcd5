//! The loop behind `watch` and the console. It alone reads the broker, so no number of readers costs that more.
//!
//! Counters are polled often, which is cheap and also shows restarts. A full check follows each interval, and at once
//! when a poll shows that the nodes have changed.

mod counted;
mod events;
mod findings;
pub(crate) mod metrics;
mod nodes;
mod options;
pub(crate) mod outlet;
mod pace;
pub(crate) mod past;
mod recorder;
pub(crate) mod sampler;
mod status;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{Notify, watch};
use unrouted_broker::Broker;
use unrouted_broker::history::History;
use unrouted_core::Name;
use unrouted_core::traffic::{Ledger, Traffic, Window};

pub(crate) use events::Event;
pub(crate) use options::WatchOptions;
pub(crate) use status::{Examined, Point, Status};

use crate::checking::Criteria;
use crate::clock;
use counted::Counted;
use findings::{Findings, Search};
use nodes::Nodes;
use pace::Pace;
use recorder::Recorder;

/// How far back a diagnosis looks, and a rate, in seconds.
const DIAGNOSIS_SPAN: f64 = 300.0;
const RATE_SPAN: f64 = 12.0;
const CHART_POINTS: usize = 360;

pub(crate) struct Settings {
    pub(crate) broker: Broker,
    pub(crate) vhost: Option<Name>,
    pub(crate) criteria: Criteria,
    /// Without one, the watcher paces itself.
    pub(crate) interval: Option<Duration>,
    pub(crate) most_series: usize,
    /// With its retention.
    pub(crate) history: Option<(History, Duration)>,
}

/// What readers hold of a running watcher.
#[derive(Clone)]
pub(crate) struct Handle {
    pub(crate) status: watch::Receiver<Status>,
    wake: Arc<Notify>,
}

impl Handle {
    /// For a source that never changes.
    pub(crate) fn fixed(status: Status) -> Self {
        Self {
            status: watch::channel(status).1,
            wake: Arc::default(),
        }
    }

    pub(crate) fn now(&self) -> Status {
        self.status.borrow().clone()
    }

    /// Ends when a check that began after this call has ended.
    pub(crate) async fn refresh(&self) {
        let (asked, mut status) = (Instant::now(), self.status.clone());
        self.wake.notify_one();
        let _ = status
            .wait_for(|status| status.last_attempt.is_some_and(|began| began >= asked))
            .await;
    }
}

pub(crate) struct Watcher {
    broker: Broker,
    vhost: Option<Name>,
    criteria: Arc<Criteria>,
    most_series: usize,
    pace: Pace,
    recorder: Recorder,
    ledger: Ledger,
    nodes: Nodes,
    findings: Findings,
    counted: Counted,
    /// Spans of traffic, oldest first: long ones for diagnoses, and single polls for rates.
    slow: VecDeque<Traffic>,
    quick: VecDeque<Traffic>,
    status: watch::Sender<Status>,
    wake: Arc<Notify>,
}

impl Watcher {
    pub(crate) fn new(settings: Settings) -> Result<(Self, Handle)> {
        let (recorder, (status, receiver)) = (
            Recorder::new(settings.history),
            watch::channel(Status::default()),
        );
        let ((ledger, nodes), findings) = (
            recorder.recall(recorder::COUNTS)?,
            recorder.recall(recorder::FINDINGS)?,
        );
        let watcher = Self {
            pace: Pace::new(settings.interval, settings.broker.counts_through_ctl()),
            broker: settings.broker,
            vhost: settings.vhost,
            criteria: Arc::new(settings.criteria),
            most_series: settings.most_series,
            recorder,
            ledger,
            nodes,
            findings,
            counted: Counted::default(),
            slow: VecDeque::new(),
            quick: VecDeque::new(),
            status,
            wake: Arc::default(),
        };
        let handle = Handle {
            status: receiver,
            wake: Arc::clone(&watcher.wake),
        };
        Ok((watcher, handle))
    }

    pub(crate) async fn run(mut self, announce: impl Fn(&Event)) -> std::convert::Infallible {
        loop {
            if self.pace.poll_is_due() {
                self.poll().await.iter().for_each(&announce);
            }
            if self.pace.check_is_due() {
                self.check().await.iter().for_each(&announce);
            }
            self.status.send_modify(|status| {
                (status.fresh_until, status.history_failure) =
                    (Some(self.pace.overdue_at()), self.recorder.failure.clone());
            });
            tokio::select! {
                () = tokio::time::sleep_until(self.pace.next().into()) => {}
                () = self.wake.notified() => self.pace.hurry(),
            }
        }
    }

    async fn poll(&mut self) -> Vec<Event> {
        let (began, poll) = (Instant::now(), self.broker.counters().await);
        self.pace.polled(poll.is_ok().then(|| began.elapsed()));
        let (reads, mut notes) = match poll {
            Ok(poll) => (poll.nodes, poll.notes),
            Err(error) => (Vec::new(), vec![format!("no drops are counted: {error}")]),
        };
        let was = self.status.borrow().clone();
        let members = was
            .examined
            .iter()
            .flat_map(|examined| &examined.snapshot.members);
        let is_counted = |member: &&Name| {
            reads
                .iter()
                .any(|read| read.node == **member || read.node.is_empty())
        };
        let uncounted = members.filter(|member| !reads.is_empty() && !is_counted(member));
        notes.extend(uncounted.map(|member| {
            format!(
                "the drops of {} are not counted: it was not read",
                member.bare()
            )
        }));

        self.counted.observe(clock::precisely_now(), &reads);
        let mut events = self.nodes.observe(clock::now(), &reads);
        if !events.is_empty() || was.is_counting == reads.is_empty() {
            self.pace.after_upheaval();
        }
        let mut window = self
            .ledger
            .observe(clock::precisely_now(), &reads, self.most_series);
        if let Some(only) = &self.vhost {
            let elsewhere = window
                .traffic
                .flows
                .extract_if(.., |(vhost, _), _| vhost != only);
            window.recent = window
                .recent
                .saturating_sub(elsewhere.map(|(_, flow)| flow.drops.total()).sum());
            window
                .losses
                .retain(|loss| loss.place.as_ref().is_none_or(|(vhost, _)| vhost == only));
        }
        events.extend(
            notes
                .iter()
                .filter(|note| !was.notes.contains(note))
                .map(|note| Event::new("note", note)),
        );
        self.recorder.record(
            &events,
            &window.losses,
            recorder::COUNTS,
            &(&self.ledger, &self.nodes),
        );
        let (rates, point) = self.add_window(window);
        let mut counts = self.ledger.counts();
        counts.retain(|count| {
            count
                .place
                .as_ref()
                .zip(self.vhost.as_ref())
                .is_none_or(|((vhost, _), only)| vhost == only)
        });
        self.status.send_modify(|status| {
            (
                status.counts,
                status.rates,
                status.notes,
                status.is_counting,
            ) = (counts.into(), Arc::new(rates), notes, !reads.is_empty());
            status.is_attributing = reads
                .iter()
                .any(|read| !read.node.is_empty() && read.notes.is_empty());
            let chart = Arc::make_mut(&mut status.chart);
            chart.extend(point);
            chart.drain(..chart.len().saturating_sub(CHART_POINTS));
        });
        events
    }

    /// Returns the latest few polls' traffic, and a point for the chart.
    fn add_window(&mut self, window: Window) -> (Traffic, Option<Point>) {
        let span = |traffic: &Traffic| traffic.seconds.unwrap_or_default();
        let Some(seconds) = window.traffic.seconds.filter(|seconds| *seconds > 0.0) else {
            return Default::default();
        };
        match self
            .slow
            .back_mut()
            .filter(|last| span(last) < DIAGNOSIS_SPAN / 10.0)
        {
            Some(last) => last.extend(&window.traffic),
            None => self.slow.push_back(window.traffic.clone()),
        }
        let point = Point::new(window.recent, seconds, &window.traffic);
        self.quick.push_back(window.traffic);
        for (spans, most) in [
            (&mut self.slow, DIAGNOSIS_SPAN),
            (&mut self.quick, RATE_SPAN),
        ] {
            while spans.iter().skip(1).map(span).sum::<f64>() >= most {
                spans.pop_front();
            }
        }
        (sum(&self.quick), Some(point))
    }

    async fn check(&mut self) -> Vec<Event> {
        let (began, reading) = (Instant::now(), Mutex::new(None));
        // The second look mostly sleeps, so it does not count as the broker's work.
        let observe = |progress: unrouted_broker::Progress| {
            if progress.doing.starts_with("reading") {
                *reading.lock().unwrap_or_else(PoisonError::into_inner) = Some(began.elapsed());
            }
        };
        let (read, was) = (
            self.broker.snapshot(self.vhost.as_ref(), &observe).await,
            self.status.borrow().clone(),
        );
        let cost = reading
            .into_inner()
            .unwrap_or_default()
            .filter(|_| self.broker.node.is_some())
            .unwrap_or(began.elapsed());
        let (criteria, traffic) = (Arc::clone(&self.criteria), sum(&self.slow));
        let examined = match read {
            Ok(mut snapshot) => {
                snapshot.traffic = traffic;
                snapshot.counted_nodes = Some(
                    self.counted
                        .nodes()
                        .into_iter()
                        .filter(|node| !node.is_empty())
                        .collect(),
                );
                tokio::task::spawn_blocking(move || Arc::new(Examined::new(snapshot, &criteria)))
                    .await
                    .map_err(|error| error.to_string())
            }
            Err(error) => Err(error.to_string()),
        };
        self.pace
            .checked(examined.is_ok().then_some(cost), began.elapsed());

        let mut events = events::about_reach(&was, &examined);
        let mut repeated = Vec::new();
        if let Ok(examined) = &examined {
            events.extend(
                was.examined.iter().flat_map(|before| {
                    events::about_topology(&before.snapshot, &examined.snapshot)
                }),
            );
            // Whoever reads our output from now on has not heard of what the history remembers.
            let remembered = if was.examined.is_none() {
                self.findings.identities()
            } else {
                Vec::new()
            };
            let search = Search {
                examined,
                criteria: &self.criteria,
                vhost: self.vhost.as_ref(),
                counted: &self.counted,
                now: clock::precisely_now(),
            };
            events.extend(self.findings.observe(&search, &self.nodes));
            repeated = self.findings.announcements(&remembered);
        }
        self.recorder
            .record(&events, &[], recorder::FINDINGS, &self.findings);
        self.recorder
            .record_state(examined.as_ref().ok(), &self.findings, self.pace.interval());
        self.status.send_modify(|status| {
            (status.last_attempt, status.failure) = (Some(began), examined.as_ref().err().cloned());
            (status.open, status.fresh_until) =
                (self.findings.tally().into(), Some(self.pace.overdue_at()));
            status.attempts += 1;
            status.examined = examined.ok().or(status.examined.take());
        });
        repeated.into_iter().chain(events).collect()
    }
}

fn sum(spans: &VecDeque<Traffic>) -> Traffic {
    let mut total = Traffic::default();
    spans.iter().for_each(|span| total.extend(span));
    total
}
