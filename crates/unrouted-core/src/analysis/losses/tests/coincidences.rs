//! Expiries that no setting shows. While the books catch up, their count can fit another queue by
//! chance, and a watcher cannot take a wrong row back.

use serde_json::json;

use super::cluster::Cluster;
use super::rows;
use crate::analysis::losses::Books;
use crate::model::traffic::CountOrigin::Node;
use crate::model::traffic::{CountedType, Death, DeathCounter};

/// Quorum queues, which do not number their messages. `work` sends dead letters to `parked`.
fn watched_cluster(seed: u64) -> (Cluster, Books) {
    let mut cluster = Cluster::new(Node, seed);
    let parking = json!({"x-dead-letter-exchange": "parking", "x-dead-letter-routing-key": "k"});
    for (name, mut arguments) in [
        ("expiring", json!({})),
        ("purged", json!({})),
        ("work", parking),
        ("parked", json!({"x-message-ttl": 50})),
    ] {
        arguments["x-queue-type"] = "quorum".into();
        cluster.declare(name, arguments);
    }
    let mut books = Books::default();
    cluster.watch(&mut books, 4);
    (cluster, books)
}

fn purge(cluster: &mut Cluster, count: u64) {
    cluster.publish("purged", count);
    cluster.queue("purged").messages -= count;
}

fn expire(cluster: &mut Cluster, count: u64) {
    cluster.publish("expiring", count);
    cluster.kill("expiring", Death::Expired, count);
}

fn expire_as_dead_letters(cluster: &mut Cluster, count: u64) {
    cluster.publish("work", count);
    cluster.kill("work", Death::Rejected, count);
    cluster.kill("parked", Death::Expired, count);
}

#[test]
fn the_first_answers_of_busy_queues_match_no_count() {
    for seed in 0..60 {
        let (mut cluster, mut books) = watched_cluster(seed);
        expire(&mut cluster, 20);
        purge(&mut cluster, 9);
        for name in ["expiring", "purged"] {
            cluster.queue(name).rates = [4, 100, 0];
        }
        cluster.watch(&mut books, 16);
        let truth = ["expiring expired 20", "purged unexplained 9"];
        assert_eq!(rows(&cluster.booked), truth, "seed {seed}");
    }
}

#[test]
fn later_expiries_of_the_same_number_are_not_taken_for_a_purge() {
    for polls_between in 0..6 {
        let (mut cluster, mut books) = watched_cluster(0);
        purge(&mut cluster, 9);
        cluster.watch(&mut books, polls_between);
        cluster.queue("expiring").rates = [4, 100, 0];
        expire(&mut cluster, 9);
        cluster.watch(&mut books, 16);
        let rows = rows(&cluster.booked);
        let of_purged = Vec::from_iter(rows.iter().filter(|row| row.starts_with("purged")));
        assert_eq!(of_purged, ["purged unexplained 9"], "{polls_between}");
    }
}

#[test]
fn dead_letters_that_expire_in_their_second_queue_are_not_taken_for_a_purge() {
    for polls_between in 0..6 {
        let (mut cluster, mut books) = watched_cluster(0);
        purge(&mut cluster, 9);
        cluster.watch(&mut books, polls_between);
        cluster.queue("work").rates = [20, 100, 0];
        expire_as_dead_letters(&mut cluster, 9);
        cluster.watch(&mut books, 16);
        let truth = ["parked expired 9", "purged unexplained 9"];
        assert_eq!(rows(&cluster.booked), truth, "{polls_between}");
    }
}

#[test]
fn a_queue_that_is_merely_busy_sends_no_dead_letters_to_expire_behind_it() {
    let (mut cluster, mut books) = watched_cluster(0);
    cluster.queue("work").flood = 4;
    // A retry loop leaves such deaths, which no shortfall shows.
    let of_a_retry_loop = DeathCounter {
        death: Death::Rejected,
        kind: CountedType::Quorum,
        forwarded: true,
    };
    cluster.deaths.insert(of_a_retry_loop, 2);
    expire(&mut cluster, 9);
    purge(&mut cluster, 9);
    cluster.watch(&mut books, 16);
    let truth = ["expiring unexplained 9", "purged unexplained 9"];
    assert_eq!(rows(&cluster.booked), truth);
}
