//! Plays the cases on a broker, and keeps the true count of what they lose.
//!
//! Each message is confirmed. Each one that should die is seen to leave its queue, and each other
//! one in such a queue is seen to arrive. So the counts rest on no counter of the broker.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use amqprs::BasicProperties;
use amqprs::channel::QueueDeleteArguments;
use serde_json::json;
use tokio::task::JoinSet;
use unrouted_lab::{Answer, Node};

use super::clients::{Consumer, Publisher, Reply, pause};
use super::habits;
use super::judge::TrueLoss;
use super::mix::{Case, DeadLetters, Death, Story, Stray};
use super::mqtt::MqttClient;
use super::topology::{self, CAPACITY, DELIVERY_LIMIT, TTL_MILLISECONDS};
use crate::harness::{RabbitVersion, TestClient, admin};
use crate::support::until;

/// More than any case has in flight, so that a consumer never leaves a message waiting.
const PREFETCH: u16 = 100;

/// A case while it is played.
struct Play {
    case: Case,
    nodes: Vec<Node>,
    /// It rises just before messages go, so that it is never below the truth.
    gone: AtomicU64,
    consumed: AtomicU64,
    should_stop_dying: AtomicBool,
    should_rest: AtomicBool,
    /// Whether `gone` is exact, and stays so until the test deletes queues.
    is_settled: AtomicBool,
}

pub(super) struct Traffic {
    version: RabbitVersion,
    nodes: Vec<Node>,
    plays: Vec<Arc<Play>>,
    tasks: JoinSet<()>,
}

impl Traffic {
    pub(super) fn new(version: RabbitVersion, nodes: &[Node]) -> Self {
        Self {
            version,
            nodes: nodes.to_vec(),
            plays: Vec::new(),
            tasks: JoinSet::new(),
        }
    }

    /// Returns when the cases have lost what they should, except those that keep dying.
    pub(super) async fn start(&mut self, cases: Vec<Case>) {
        for case in &cases {
            topology::declare(&self.nodes, case).await;
        }
        if self.version.uses_khepri() {
            // A node that has not applied a binding yet would drop a message by accident.
            for node in &self.nodes {
                admin::eval(node, "ok = rabbit_khepri:fence(60000).").await;
            }
        }
        for case in cases {
            let play = Arc::new(Play {
                case,
                nodes: self.nodes.clone(),
                gone: AtomicU64::new(0),
                consumed: AtomicU64::new(0),
                should_stop_dying: AtomicBool::new(false),
                should_rest: AtomicBool::new(false),
                is_settled: AtomicBool::new(false),
            });
            self.plays.push(Arc::clone(&play));
            self.tasks.spawn(async move { play.run().await });
        }
        self.wait_until_settled(|story| !matches!(story, Story::KeepsDying(_)))
            .await;
    }

    /// Messages still flow afterwards, also through the queues that have lost some.
    pub(super) async fn stop_losing(&mut self) {
        for play in &self.plays {
            play.should_stop_dying.store(true, SeqCst);
        }
        self.wait_until_settled(|_| true).await;
    }

    /// Stops the traffic through the queues that have lost messages. The healthy traffic goes on.
    pub(super) fn rest_lossy_queues(&self) {
        for play in &self.plays {
            play.should_rest.store(true, SeqCst);
        }
    }

    /// Ends every client, also the healthy ones.
    pub(super) async fn stop(&mut self) {
        self.tasks.shutdown().await;
    }

    async fn wait_until_settled(&mut self, is_awaited: impl Fn(Story) -> bool) {
        until("each case has lost its messages", async || {
            self.assert_flowing();
            let mut awaited = self.plays.iter().filter(|play| is_awaited(play.case.story));
            awaited.all(|play| play.is_settled.load(SeqCst))
        })
        .await;
    }

    /// No task ends, unless one of its assertions fails.
    pub(super) fn assert_flowing(&mut self) {
        let ended = self.tasks.try_join_next();
        assert!(ended.is_none(), "a client has stopped: {ended:?}");
    }

    pub(super) async fn remove_doomed_queues(&self) {
        for play in &self.plays {
            if matches!(play.case.story, Story::Deleted | Story::Unused) {
                play.remove_queue().await;
            }
        }
    }

    pub(super) fn truth(&self) -> Vec<TrueLoss> {
        let mut losses = Vec::new();
        for play in &self.plays {
            let count = play.gone.load(SeqCst);
            if count > 0 && !play.case.is_healthy() {
                losses.push(TrueLoss::of(&play.case, count, play.consumed.load(SeqCst)));
            }
        }
        losses
    }
}

impl Play {
    async fn run(&self) {
        let case = &self.case;
        match case.story {
            Story::Healthy(habit) => {
                self.is_settled.store(true, SeqCst);
                habits::keep_up(&self.nodes, case, habit).await;
            }
            Story::Unroutable(stray) => self.send_strays(stray).await,
            Story::Deleted | Story::Unused => {
                let mut publisher = Publisher::connect(&self.nodes, case).await;
                publisher.publish(case.count).await;
                self.settle_and_stay_connected().await;
            }
            Story::Dies(..) | Story::KeepsDying(_) | Story::Purged => self.lose_and_go_on().await,
        }
    }

    async fn settle_and_stay_connected(&self) {
        self.is_settled.store(true, SeqCst);
        std::future::pending().await
    }

    async fn send_strays(&self, stray: Stray) {
        let mut case = self.case.clone();
        self.gone.store(case.count, SeqCst);
        if stray == Stray::Mqtt {
            let node = &self.nodes[case.publisher_node];
            let mut client = MqttClient::connect(node, case.vhost, &case.name).await;
            for _ in 0..case.count {
                client.publish("nobody/listens").await;
            }
            return self.settle_and_stay_connected().await;
        }
        case.has_short_channels = stray == Stray::FromClosedChannel;
        let mut publisher = Publisher::connect(&self.nodes, &case).await;
        if stray == Stray::Returned {
            for _ in 0..case.count {
                let answer = publisher.client.publish(&case.name, "key").await;
                assert_eq!(answer, Answer::Returned);
            }
        } else {
            publisher.publish(case.count).await;
        }
        if stray == Stray::FromClosedChannel {
            publisher.client.close_channel().await;
        }
        self.settle_and_stay_connected().await;
    }

    async fn lose_and_go_on(&self) {
        let case = &self.case;
        let mut publisher = Publisher::connect(&self.nodes, case).await;
        let mut client = TestClient::connect(&self.nodes[case.consumer_node], case.vhost).await;
        match case.story {
            Story::Dies(death, dead_letters) => {
                self.kill(&mut publisher, &mut client, death, case.count)
                    .await;
                if dead_letters == DeadLetters::Parked {
                    wait_for_exact_depth(&mut client, &case.second_queue(), case.count).await;
                }
            }
            Story::KeepsDying(death) => loop {
                self.kill(&mut publisher, &mut client, death, 2).await;
                if self.should_stop_dying.load(SeqCst) {
                    break;
                }
                pause().await;
            },
            _ => {
                publisher.publish(case.count).await;
                self.gone.store(case.count, SeqCst);
                assert_eq!(client.purge(&case.name).await as u64, case.count);
            }
        }

        let mut consumer = Consumer::start(&mut client, &case.name, PREFETCH).await;
        self.is_settled.store(true, SeqCst);
        let mut passed = 0;
        while !self.should_rest.load(SeqCst) {
            publisher.publish(1).await;
            consumer.reply_to_next(1, Reply::Ack).await;
            self.consumed.fetch_add(1, SeqCst);
            passed += 1;
            // An exact count needs some reads in which no message moves. The pauses grow, so that a
            // slow machine gets such reads too.
            for _ in 0..fastrand::u64(1..=6 + passed / 4) {
                pause().await;
            }
        }
        self.settle_and_stay_connected().await;
    }

    /// Makes so many messages die, and leaves the queue empty.
    async fn kill(
        &self,
        publisher: &mut Publisher,
        client: &mut TestClient,
        death: Death,
        messages: u64,
    ) {
        let queue = &self.case.name;
        self.gone.fetch_add(messages, SeqCst);
        let mut properties = BasicProperties::default();
        if death == Death::MessageTtl {
            properties.with_expiration(&TTL_MILLISECONDS.to_string());
        }
        publisher.publish_with(messages, properties).await;

        let replies = match death {
            Death::QueueTtl | Death::MessageTtl => {
                tokio::time::sleep(2 * Duration::from_millis(TTL_MILLISECONDS)).await;
                None
            }
            Death::MaxLength | Death::MaxBytes => {
                publisher.publish(CAPACITY).await;
                wait_for_exact_depth(client, queue, CAPACITY).await;
                self.consumed.fetch_add(CAPACITY, SeqCst);
                Some((CAPACITY, Reply::Ack))
            }
            Death::DeliveryLimit => Some((messages * (DELIVERY_LIMIT + 1), Reply::Requeue)),
            Death::Reject => Some((messages, Reply::Reject)),
        };
        if let Some((deliveries, reply)) = replies {
            let mut consumer = Consumer::start(client, queue, PREFETCH).await;
            consumer.reply_to_next(deliveries, reply).await;
            consumer.cancel().await;
        }
        wait_for_exact_depth(client, queue, 0).await;
    }

    async fn remove_queue(&self) {
        let case = &self.case;
        let node = &self.nodes[case.home_node];
        let mut client = TestClient::connect(node, case.vhost).await;
        client.wait_for_depth(&case.name, case.count as usize).await;
        self.gone.store(case.count, SeqCst);
        if case.story == Story::Deleted {
            let delete = QueueDeleteArguments::new(&case.name);
            client.channel().await.queue_delete(delete).await.unwrap();
        } else {
            topology::set_policy(node, case.vhost, &case.name, json!({"expires": 500})).await;
        }
        let path = format!("queues/{}/{}", admin::path_segment(case.vhost), case.name);
        let what = format!("{} is gone", case.name);
        until(&what, async || !admin::exists(node, &path).await).await;
    }
}

/// A quorum queue that is slow to answer gives an old depth, so one answer proves little. This has
/// no time limit, because the test waits for the whole case with one.
async fn wait_for_exact_depth(client: &mut TestClient, queue: &str, depth: u64) {
    while client.depth(queue).await as u64 != depth {
        pause().await;
    }
}
