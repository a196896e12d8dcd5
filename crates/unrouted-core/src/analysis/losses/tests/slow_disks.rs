//! A quorum queue still holds what was acknowledged until its members have written that to disk.
//! When it catches up, its depth falls with nothing consumed, and that is no loss.

use serde_json::json;

use super::cluster::Cluster;
use super::rows;
use crate::analysis::losses::{Books, CloserLook};
use crate::model::traffic::CountOrigin::{Agent, Api, Node, Prometheus};
use crate::model::traffic::{CountOrigin, Death};

/// A cluster with the quorum queue `slow`, and its watcher.
struct Watched {
    cluster: Cluster,
    books: Books,
}

impl Watched {
    fn new(origin: CountOrigin) -> Self {
        let mut cluster = Cluster::new(origin, 0);
        cluster.other_node = Some(true);
        let arguments = json!({"x-queue-type": "quorum", "x-message-ttl": 60_000});
        cluster.declare("slow", arguments);
        let books = Books::default();
        let mut watched = Self { cluster, books };
        watched.poll(6);
        watched
    }

    /// Each poll asks the queue for its depth if it can, as it does while other queues have deaths.
    fn poll(&mut self, polls: usize) {
        let mut look = CloserLook::default();
        if self.cluster.origin.can_ask_queues() {
            look.queues.push(("/".into(), "slow".into()));
        }
        for _ in 0..polls {
            self.cluster.poll(&mut self.books, &look);
        }
    }

    /// A consumer acknowledges so many messages with one command, which waits for the disk.
    fn stall_with(&mut self, messages: u64) {
        self.cluster.publish("slow", messages);
        self.cluster.consume("slow", messages);
        let queue = self.cluster.queue("slow");
        queue.unwritten_commands = 1;
        queue.unwritten_acknowledgements = messages;
    }

    /// The disk catches up, and so many messages really expire afterwards.
    fn assert_counts_just(mut self, expired: u64) {
        let queue = self.cluster.queue("slow");
        queue.unwritten_commands = 0;
        queue.unwritten_acknowledgements = 0;
        self.poll(6);
        self.cluster.publish("slow", expired);
        self.cluster.kill("slow", Death::Expired, expired);
        self.poll(30);
        let truth = (expired > 0).then(|| format!("slow expired {expired}"));
        assert_eq!(rows(&self.cluster.booked), Vec::from_iter(truth));
    }
}

#[test]
fn acknowledgements_that_wait_for_the_disk_are_no_loss() {
    for origin in [Node, Agent] {
        for (messages, polls) in [(1, 1), (1, 6), (50, 1), (50, 6)] {
            for expired in [0, 1, 7] {
                let mut watched = Watched::new(origin);
                watched.stall_with(messages);
                watched.poll(polls);
                watched.assert_counts_just(expired);
            }
        }
    }
}

#[test]
fn statistics_from_a_long_wait_for_the_disk_give_no_loss() {
    for origin in [Node, Agent, Prometheus, Api] {
        for expired in [0, 7] {
            let mut watched = Watched::new(origin);
            watched.stall_with(50);
            watched.cluster.watch(&mut watched.books, 12);
            watched.assert_counts_just(expired);
        }
    }
}

#[test]
fn a_table_is_incomplete_while_the_wait_could_hide_a_purge() {
    for (flood, is_stalled) in [(0, true), (1, true), (0, false), (4, false)] {
        let mut watched = Watched::new(Node);
        watched.cluster.queue("slow").flood = flood;
        if is_stalled {
            watched.cluster.publish("slow", 20);
            watched.cluster.queue("slow").messages = 0;
            watched.stall_with(100);
        }
        let table = watched.cluster.survey();
        let says_so = table.lacks.iter().any(|lack| lack.contains("disk"));
        assert_eq!((table.complete, says_so), (!is_stalled, is_stalled));
    }
}

#[test]
fn commands_that_wait_while_a_member_leaves_are_no_loss() {
    for expired in [0, 7] {
        let mut watched = Watched::new(Node);
        watched.cluster.queue("slow").unwritten_commands = 3;
        watched.cluster.other_node = None;
        watched.poll(1);
        watched.assert_counts_just(expired);
    }
}
