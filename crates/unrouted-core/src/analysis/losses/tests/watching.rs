//! The books from poll to poll.

use serde_json::json;

use super::cluster::Cluster;
use super::{EVERY_KIND, add_healthy_traffic, lose_in_every_way, rows};
use crate::analysis::losses::Books;
use crate::model::traffic::CountOrigin::{Agent, Api, Node, Prometheus};
use crate::model::traffic::Death;

#[test]
fn healthy_traffic_gives_no_row_in_100_polls() {
    for origin in [Node, Agent, Prometheus, Api] {
        for seed in 0..3 {
            let mut cluster = Cluster::new(origin, seed);
            add_healthy_traffic(&mut cluster);
            let mut books = Books::default();
            cluster.watch(&mut books, 100);
            assert_eq!(cluster.booked, [], "{origin:?}, seed {seed}");
        }
    }
}

#[test]
fn each_loss_is_booked_once_beside_healthy_traffic() {
    for origin in [Node, Agent, Prometheus, Api] {
        for seed in 0..5 {
            let mut cluster = Cluster::new(origin, seed);
            add_healthy_traffic(&mut cluster);
            let mut books = Books::default();
            cluster.watch(&mut books, 6);
            lose_in_every_way(&mut cluster);
            let recent = cluster.watch(&mut books, 20);
            assert_eq!(rows(&recent), EVERY_KIND, "{origin:?}, seed {seed}");
            assert_eq!(rows(&cluster.booked), EVERY_KIND);
        }
    }
}

#[test]
fn losses_from_before_the_first_poll_are_counted_but_not_recent() {
    let mut cluster = Cluster::new(Node, 0);
    lose_in_every_way(&mut cluster);
    cluster.pass(6.0);
    let mut books = Books::default();
    assert_eq!(cluster.watch(&mut books, 12), []);
    assert_eq!(rows(&cluster.booked), EVERY_KIND);
}

#[test]
fn busy_queues_that_keep_losing_get_their_true_counts() {
    for seed in 0..10 {
        let mut cluster = Cluster::new(Node, seed);
        add_healthy_traffic(&mut cluster);
        for name in ["a", "b"] {
            cluster.declare(name, json!({"x-message-ttl": 50}));
            cluster.queue(name).rates = [80, 50, 20];
        }
        let mut books = Books::default();
        cluster.watch(&mut books, 20);
        for name in ["a", "b"] {
            cluster.queue(name).rates = [80, 100, 0];
        }
        cluster.watch(&mut books, 10);
        let mut truth = Vec::new();
        for name in ["a", "b"] {
            cluster.queue(name).rates = [0; 3];
            cluster.pass(0.1);
            let queue = cluster.queue(name);
            let lost = queue.moved.published - queue.moved.acked - queue.messages;
            truth.push(format!("{name} expired {lost}"));
        }
        assert_eq!(rows(&cluster.booked), truth, "seed {seed}");
    }
}

#[test]
fn a_queue_that_keeps_rejecting_gets_every_rejection() {
    for origin in [Node, Agent] {
        for seed in 0..5 {
            let mut cluster = Cluster::new(origin, seed);
            add_healthy_traffic(&mut cluster);
            cluster.queue("piling").has_late_deliveries = true;
            let mut books = Books::default();
            cluster.declare("picky", json!({}));
            cluster.watch(&mut books, 6);
            cluster.queue("picky").rejections = 1;
            cluster.watch(&mut books, 20);
            cluster.queue("picky").rejections = 0;
            cluster.watch(&mut books, 20);
            let rejected = cluster.queue("picky").moved.published;
            let truth = [format!("picky rejected {rejected}")];
            assert_eq!(rows(&cluster.booked), truth, "{origin:?}, seed {seed}");
        }
    }
}

#[test]
fn a_message_on_its_way_takes_no_deaths_from_other_queues() {
    for seed in 0..5 {
        let mut cluster = Cluster::new(Node, seed);
        add_healthy_traffic(&mut cluster);
        let mut books = Books::default();
        cluster.watch(&mut books, 6);
        cluster.lose("own", json!({}), Death::Expired, 15);
        cluster.lose("rejecting", json!({}), Death::Rejected, 12);
        let arguments = json!({"x-message-ttl": 50, "x-dead-letter-exchange": "nowhere"});
        cluster.lose("unbound", arguments, Death::Expired, 3);
        for name in ["own", "rejecting", "unbound"] {
            cluster.queue(name).rates = [80, 100, 0];
            cluster.queue(name).has_late_deliveries = true;
        }
        let truth = [
            "own expired 15",
            "rejecting rejected 12",
            "unbound dead-letter-unroutable 3",
        ];
        assert_eq!(rows(&cluster.watch(&mut books, 40)), truth, "seed {seed}");
    }
}

#[test]
fn messages_with_their_own_expiration_get_their_reason() {
    let mut cluster = Cluster::new(Agent, 0);
    add_healthy_traffic(&mut cluster);
    let mut books = Books::default();
    cluster.watch(&mut books, 6);
    cluster.lose("own", json!({}), Death::Expired, 2);
    assert_eq!(rows(&cluster.watch(&mut books, 15)), ["own expired 2"]);
}

#[test]
fn counts_go_on_after_the_node_and_the_watcher_have_restarted() {
    for origin in [Node, Agent] {
        let mut cluster = Cluster::new(origin, 0);
        let mut books = Books::default();
        cluster.lose("ttl", json!({"x-message-ttl": 50}), Death::Expired, 20);
        cluster.publish("ttl", 30);
        cluster.watch(&mut books, 8);
        cluster.restart();
        cluster.watch(&mut books, 8);
        cluster.kill("ttl", Death::Expired, 25);
        cluster.watch(&mut books, 8);
        let stored = serde_json::to_string(&books).unwrap();
        cluster.kill("ttl", Death::Expired, 5);
        let mut books: Books = serde_json::from_str(&stored).unwrap();
        cluster.watch(&mut books, 10);
        assert_eq!(rows(&cluster.booked), ["ttl expired 50"], "{origin:?}");
    }
}

#[test]
fn acknowledgements_that_go_with_a_node_are_no_loss() {
    let mut cluster = Cluster::new(Node, 0);
    cluster.other_node = Some(true);
    add_healthy_traffic(&mut cluster);
    let mut books = Books::default();
    cluster.watch(&mut books, 8);
    cluster.other_node = Some(false);
    cluster.queue("fast").moved.acked = 0;
    cluster.watch(&mut books, 8);
    cluster.other_node = Some(true);
    cluster.watch(&mut books, 20);
    assert_eq!(cluster.booked, []);
    cluster.lose("ttl", json!({"x-message-ttl": 50}), Death::Expired, 20);
    assert_eq!(rows(&cluster.watch(&mut books, 10)), ["ttl expired 20"]);
}

#[test]
fn a_deleted_queue_loses_only_what_was_not_consumed() {
    for origin in [Node, Agent] {
        for (consumed, is_declared_again) in [(2, false), (2, true), (9, false), (9, true)] {
            let mut cluster = Cluster::new(origin, 0);
            let mut books = Books::default();
            cluster.declare("q", json!({"x-expires": 1000}));
            cluster.publish("q", 9);
            cluster.watch(&mut books, 6);
            cluster.consume("q", consumed);
            cluster.delete("q");
            if is_declared_again {
                cluster.declare("q", json!({"x-expires": 1000}));
                cluster.publish("q", 3);
            }
            let recent = cluster.watch(&mut books, 12);
            let truth = &["q queue-deleted 7"][..usize::from(consumed == 2)];
            assert_eq!(rows(&recent), truth, "{origin:?}, {is_declared_again}");
        }
    }
}

#[test]
fn a_deleted_queue_gets_its_true_count_after_reads_that_traffic_blurred() {
    for (blur_before, blur_after) in [(0, 2), (3, 0), (3, 2)] {
        for (consumed, truth) in [(2, &["q queue-deleted 7"][..]), (9, &[])] {
            let mut cluster = Cluster::new(Agent, 0);
            let mut books = Books::default();
            cluster.declare("busy", json!({}));
            cluster.queue("busy").flood = 1;
            cluster.late_acknowledgements = blur_before;
            cluster.declare("q", json!({}));
            cluster.publish("q", 9);
            cluster.watch(&mut books, 10);
            cluster.consume("q", consumed);
            cluster.delete("q");
            for (blur, polls) in [(blur_after, 12), (0, 6)] {
                cluster.late_acknowledgements = blur;
                cluster.watch(&mut books, polls);
            }
            assert_eq!(rows(&cluster.booked), truth, "{blur_before}, {blur_after}");
        }
    }
}

#[test]
fn what_queues_of_long_ago_consumed_does_not_hide_a_deletion_just_after_the_start() {
    let mut cluster = Cluster::new(Agent, 0);
    cluster.declare("earlier", json!({}));
    cluster.publish("earlier", 500);
    cluster.consume("earlier", 500);
    cluster.delete("earlier");
    cluster.declare("q", json!({}));
    cluster.publish("q", 40);
    let mut books = Books::default();
    cluster.watch(&mut books, 2);
    cluster.delete("q");
    cluster.watch(&mut books, 12);
    assert_eq!(rows(&cluster.booked), ["q queue-deleted 40"]);
}

#[test]
fn a_further_purge_does_not_get_the_expiries_that_another_queue_has_yet_to_show() {
    for seed in 0..40 {
        let mut cluster = Cluster::new(Node, seed);
        let mut books = Books::default();
        cluster.declare("expiring", json!({}));
        cluster.declare("purged", json!({}));
        for (purged, rates) in [(4, [0; 3]), (3 + seed % 8, [4, 0, 100])] {
            cluster.publish("purged", purged);
            cluster.queue("purged").messages = 0;
            cluster.queue("expiring").rates = rates;
            cluster.watch(&mut books, 12);
        }
        let rows = rows(&cluster.booked);
        let is_guessed = |row: &String| row.starts_with("purged expired");
        assert!(!rows.iter().any(is_guessed), "{seed}: {rows:?}");
    }
}

#[test]
fn while_nothing_dies_busy_queues_are_seldom_asked_and_others_never() {
    let mut cluster = Cluster::new(Node, 0);
    add_healthy_traffic(&mut cluster);
    cluster.queue("delay").rates = [0; 3];
    let mut books = Books::default();
    let mut asked = Vec::new();
    for _ in 0..60 {
        cluster.watch(&mut books, 1);
        asked.extend(books.closer_look().queues);
    }
    let times = |name: &str| asked.iter().filter(|it| it.1.bare() == name).count();
    assert_eq!([times("delay"), times("parked")], [0, 0]);
    assert!((1..15).contains(&times("piling")), "{asked:?}");
}

#[test]
fn a_purge_gets_its_true_count_although_the_queue_never_rests() {
    for kind in ["classic", "quorum"] {
        for (seed, purged) in [1, 2, 14, 5000].into_iter().enumerate() {
            let mut cluster = Cluster::new(Node, seed as u64);
            let mut books = Books::default();
            cluster.declare("busy", json!({"x-queue-type": kind}));
            cluster.queue("busy").rates = [80, 100, 0];
            assert_eq!(cluster.watch(&mut books, 10), []);
            cluster.publish("busy", purged);
            cluster.queue("busy").messages -= purged;
            let mut recent = Vec::new();
            let mut has_said_so = false;
            for _ in 0..100 {
                has_said_so |= recent.is_empty() && books.has_unbooked_losses();
                recent.extend(cluster.watch(&mut books, 1));
            }
            assert_eq!(rows(&recent), [format!("busy unexplained {purged}")]);
            assert!(has_said_so && !books.has_unbooked_losses(), "{kind}");
        }
    }
}

#[test]
fn most_of_a_purge_is_counted_while_no_read_finds_the_queue_still() {
    let mut cluster = Cluster::new(Node, 0);
    let mut books = Books::default();
    cluster.declare("busy", json!({"x-queue-type": "quorum"}));
    cluster.queue("busy").flood = 10;
    assert_eq!(cluster.watch(&mut books, 20), []);
    // That is two and a half seconds of traffic.
    cluster.publish("busy", 500);
    cluster.queue("busy").messages -= 500;
    let recent = cluster.watch(&mut books, 20);
    assert_eq!(rows(&recent), ["busy unexplained 495"]);
    cluster.queue("busy").flood = 0;
    cluster.watch(&mut books, 20);
    assert_eq!(rows(&cluster.booked), ["busy unexplained 500"]);
}

#[test]
fn a_purge_is_counted_whole_if_only_every_other_read_finds_the_queue_still() {
    for purged in [0, 14] {
        let mut cluster = Cluster::new(Node, 0);
        let mut books = Books::default();
        cluster.declare("busy", json!({"x-queue-type": "quorum"}));
        cluster.watch(&mut books, 6);
        cluster.publish("busy", purged);
        cluster.queue("busy").messages = 0;
        for flood in [2, 0].repeat(20) {
            cluster.queue("busy").flood = flood;
            cluster.watch(&mut books, 1);
        }
        let expected = (purged > 0).then_some("busy unexplained 14");
        assert_eq!(rows(&cluster.booked), Vec::from_iter(expected));
    }
}

#[test]
fn the_read_after_a_restart_says_what_could_not_be_counted() {
    let mut cluster = Cluster::new(Node, 0);
    let mut books = Books::default();
    cluster.watch(&mut books, 3);
    assert!(books.lacks().is_empty());
    cluster.restart();
    cluster.watch(&mut books, 1);
    assert!(books.lacks()[0].contains("not persistent"));
    cluster.watch(&mut books, 1);
    assert!(books.lacks().is_empty());
}

#[test]
fn a_purge_is_counted_whole_although_dead_letters_pass_at_the_time() {
    let parking = json!({"x-dead-letter-exchange": "parking", "x-dead-letter-routing-key": "k"});
    for purged in [0, 5] {
        let mut cluster = Cluster::new(Node, 0);
        cluster.declare("work", parking.clone());
        cluster.declare("other", parking.clone());
        cluster.publish("work", 5);
        cluster.publish("other", 200);
        let mut books = Books::default();
        cluster.watch(&mut books, 6);
        cluster.queue("work").messages -= purged;
        for _ in 0..10 {
            cluster.kill("other", Death::Rejected, 20);
            cluster.watch(&mut books, 1);
        }
        cluster.watch(&mut books, 12);
        let expected = (purged > 0).then_some("work unexplained 5");
        assert_eq!(rows(&cluster.booked), Vec::from_iter(expected));
    }
}
