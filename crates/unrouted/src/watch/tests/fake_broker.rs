//! A broker whose state a test sets, and which notes when it is read.
//!
//! A *poll* reads only the message counters. A *check* reads a snapshot of the broker and looks for
//! findings.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use unrouted_broker::{Poll, Stage};
use unrouted_core::changes::News;
use unrouted_core::losses::{CloserLook, QueueCounters};
use unrouted_core::traffic::{Counters, Drops, Measure};
use unrouted_core::{Gap, GapKind, Name, Snapshot};

use super::fake_queues::{self, ScriptedQueue};
use crate::watch::broker::WatchedBroker;
use crate::watch::follower::{FollowSettings, Told};

/// The members of the cluster in the built-in incident.
pub(super) const NODES: [&str; 3] = [
    "rabbit-0@localhost",
    "rabbit-1@localhost",
    "rabbit-2@localhost",
];
/// The exchange and the key of the incident's dead binding.
pub(super) const EXCHANGE: &str = "provisioning";
pub(super) const DEAD_KEY: &str = "m.event.shipping.02";

/// A cluster with one binding that is dead on every node.
pub(super) fn damaged() -> Snapshot {
    crate::cli::demo::incident().unwrap()
}

/// The same cluster without that binding.
pub(super) fn healthy() -> Snapshot {
    let mut snapshot = damaged();
    for vhost in snapshot.vhosts.values_mut() {
        for bindings in vhost.bindings.values_mut() {
            bindings.retain(|binding| binding.key != *DEAD_KEY);
        }
    }
    snapshot
}

/// The snapshot as it is read while the last node does not answer.
pub(super) fn with_unread_node(mut snapshot: Snapshot) -> Snapshot {
    let unread = Name::from(NODES[2]);
    snapshot.nodes.retain(|node| node.name != unread);
    let message = format!("node {} was not read", NODES[2]);
    let gap = Gap::new(GapKind::UnreadNode, message).on_node(&unread);
    snapshot.gaps.push(gap);
    snapshot
}

pub(super) struct ScriptedNode {
    pub(super) name: &'static str,
    pub(super) version: &'static str,
    pub(super) answers: bool,
    /// Messages to [`EXCHANGE`] that the node has dropped since it started.
    pub(super) dropped: u64,
    /// Changes at each restart.
    incarnation: u64,
}

impl ScriptedNode {
    pub(super) fn new(name: &'static str) -> Self {
        Self {
            name,
            version: "3.13.7",
            answers: true,
            dropped: 0,
            incarnation: 1,
        }
    }

    pub(super) fn restart(&mut self) {
        self.incarnation += 1;
        self.dropped = 0;
    }

    fn counters(&self) -> Counters {
        let mut read = Counters::default();
        read.node = self.name.into();
        read.version = Some(self.version.into());
        read.incarnation = Some(self.incarnation);
        // No message is returned, hence the 0.
        read.totals = Some(Drops::new(self.dropped, 0));
        // One nameless channel publishes all the messages, and every one of them is dropped.
        let channel = Name::default();
        let vhost = Name::from("/");
        for measure in [Measure::Published, Measure::Dropped] {
            read.add(&channel, &vhost, &EXCHANGE.into(), measure, self.dropped);
        }
        read
    }
}

#[derive(Default)]
pub(super) struct FakeState {
    pub(super) snapshot: Snapshot,
    pub(super) nodes: Vec<ScriptedNode>,
    pub(super) queues: Vec<ScriptedQueue>,
    /// Every read fails at once.
    pub(super) is_away: bool,
    /// What the follower has not passed on yet.
    news: Vec<News>,
    pub(super) polls_are_expensive: bool,
    pub(super) poll_time: Duration,
    /// How long the routing tables take to read.
    pub(super) read_time: Duration,
    /// How long it then takes to ask the nodes again about possible faults.
    pub(super) second_look_time: Duration,
    /// When each poll began, in seconds since the start of the test.
    pub(super) polls: Vec<u64>,
    /// When each check began, in seconds since the start of the test.
    pub(super) checks: Vec<u64>,
}

/// Clones share their state.
#[derive(Clone)]
pub(super) struct FakeBroker {
    has_news: Rc<Notify>,
    pub(super) started: Instant,
    state: Rc<RefCell<FakeState>>,
}

impl FakeBroker {
    pub(super) fn new(snapshot: Snapshot) -> Self {
        let state = FakeState {
            snapshot,
            nodes: NODES.map(ScriptedNode::new).into(),
            ..FakeState::default()
        };
        Self {
            started: Instant::now(),
            has_news: Rc::default(),
            state: Rc::new(RefCell::new(state)),
        }
    }

    pub(super) fn state(&self) -> RefMut<'_, FakeState> {
        self.state.borrow_mut()
    }

    /// Has the broker's events bring this news.
    pub(super) fn tell(&self, news: News) {
        self.state().news.push(news);
        self.has_news.notify_one();
    }

    fn connect(&self) -> Result<(), String> {
        if self.state().is_away {
            return Err("the connection was refused".into());
        }
        Ok(())
    }
}

impl WatchedBroker for FakeBroker {
    async fn follow(&self, settings: FollowSettings, stop: impl Future<Output = ()>) {
        let tell = async {
            loop {
                self.has_news.notified().await;
                let waiting = std::mem::take(&mut self.state().news);
                for news in waiting {
                    let _ = settings.told.send(Told::News(news)).await;
                }
            }
        };
        tokio::select! {
            () = tell => {}
            () = stop => {}
        }
    }

    fn has_node_access(&self) -> bool {
        true
    }

    fn polls_are_expensive(&self) -> bool {
        self.state().polls_are_expensive
    }

    async fn read_counters(&self) -> Result<Poll, String> {
        self.state().polls.push(self.started.elapsed().as_secs());
        self.connect()?;
        let poll_time = self.state().poll_time;
        sleep(poll_time).await;
        let mut poll = Poll::default();
        for node in &self.state().nodes {
            if node.answers {
                poll.nodes.push(node.counters());
            }
        }
        Ok(poll)
    }

    async fn read_queue_counters(&self, _: &CloserLook) -> Result<QueueCounters, String> {
        self.connect()?;
        let state = self.state();
        let answering = state.nodes.iter().filter(|node| node.answers);
        let nodes: Vec<_> = answering
            .map(|node| (node.name, node.incarnation))
            .collect();
        let stamp = self.started.elapsed().as_secs();
        Ok(fake_queues::counters(&nodes, &state.queues, stamp))
    }

    async fn read_snapshot(
        &self,
        _vhost: Option<&Name>,
        on_progress: &(dyn Fn(Stage) + Sync),
    ) -> Result<Snapshot, String> {
        self.state().checks.push(self.started.elapsed().as_secs());
        self.connect()?;
        let read_time = self.state().read_time;
        sleep(read_time).await;
        on_progress(Stage::RoutingTables);
        let second_look_time = self.state().second_look_time;
        sleep(second_look_time).await;
        on_progress(Stage::SecondLook);
        Ok(self.state().snapshot.clone())
    }
}
