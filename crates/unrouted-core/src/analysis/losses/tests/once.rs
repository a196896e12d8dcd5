//! The answer from a few reads in a row.

use serde_json::json;

use super::cluster::Cluster;
use super::{EVERY_KIND, add_healthy_traffic, lose_in_every_way, rows};
use crate::analysis::losses::{Basis, LossSurvey, Losses, Reason};
use crate::model::snapshot::Snapshot;
use crate::model::traffic::CountOrigin::{Agent, Api, Node, Prometheus};
use crate::model::traffic::{CountedType, Death, DeathCounter, QueueCounters};
use crate::read::live::fake_cluster::{self, FakeNode};

#[test]
fn each_queue_gets_its_true_count_beside_healthy_traffic() {
    for origin in [Node, Agent, Prometheus, Api] {
        for seed in 0..10 {
            let mut cluster = Cluster::new(origin, seed);
            add_healthy_traffic(&mut cluster);
            lose_in_every_way(&mut cluster);
            cluster.pass(11.0 + seed as f64 / 2.0);
            let losses = cluster.survey();
            assert_eq!(rows(&losses.losses), EVERY_KIND, "{origin:?}, seed {seed}");
            assert_eq!(losses.complete, origin.can_ask_queues(), "{losses:?}");
        }
    }
}

#[test]
fn healthy_traffic_gives_no_row_whenever_it_is_read() {
    for origin in [Node, Agent, Prometheus, Api] {
        let mut cluster = Cluster::new(origin, 1);
        add_healthy_traffic(&mut cluster);
        for _ in 0..100 {
            cluster.pass(0.35);
            assert_eq!(cluster.survey().losses, [], "{origin:?}");
        }
    }
}

#[test]
fn a_reason_from_the_api_says_that_it_is_inferred() {
    let mut cluster = Cluster::new(Api, 0);
    cluster.lose("ttl", json!({"x-message-ttl": 50}), Death::Expired, 20);
    cluster.pass(11.0);
    let row = &cluster.survey().losses[0];
    assert_eq!(row.basis, Basis::Settings);
    assert_eq!(row.setting.as_deref(), Some("argument x-message-ttl = 50"));
}

#[test]
fn what_went_with_a_deleted_queue_has_its_name_only_while_the_broker_has_it() {
    for (origin, row) in [(Node, "gone queue-deleted 7"), (Agent, "- queue-deleted 7")] {
        let mut cluster = Cluster::new(origin, 0);
        add_healthy_traffic(&mut cluster);
        for (name, consumed) in [("gone", 2), ("drained", 9)] {
            cluster.declare(name, json!({}));
            cluster.publish(name, 9);
            cluster.consume(name, consumed);
            cluster.delete(name);
        }
        cluster.pass(8.0);
        assert_eq!(rows(&cluster.survey().losses), [row]);
    }
}

#[test]
fn a_purge_and_an_expiration_of_one_size_are_not_told_apart_by_guess() {
    let table_with = |purged| {
        let mut cluster = Cluster::new(Node, 0);
        cluster.lose("a", json!({}), Death::Expired, 10);
        cluster.declare("b", json!({}));
        cluster.publish("b", purged);
        cluster.queue("b").messages = 0;
        rows(&cluster.survey().losses)
    };
    assert_eq!(table_with(4), ["a expired 10", "b unexplained 4"]);
    assert_eq!(table_with(10), ["a unexplained 10", "b unexplained 10"]);
}

#[test]
fn deaths_that_no_queue_shows_are_a_row_of_their_own() {
    let mut cluster = Cluster::new(Node, 0);
    let arguments = json!({"x-queue-type": "quorum", "x-message-ttl": 50});
    cluster.lose("ttl", arguments, Death::Expired, 20);
    // These were in the queue before the node started.
    cluster.put_in("ttl", 5);
    cluster.kill("ttl", Death::Expired, 5);
    let losses = cluster.survey().losses;
    assert_eq!(rows(&losses), ["- expired 5", "ttl expired 20"]);
}

#[test]
fn a_dead_letter_is_lost_only_if_it_does_not_arrive() {
    let mut cluster = Cluster::new(Node, 0);
    let arguments = json!({"x-message-ttl": 50, "x-dead-letter-exchange": "parking"});
    cluster.lose("mixed", arguments, Death::Expired, 10);
    // Six had the key that is bound.
    cluster.put_in("parked", 6);
    let losses = cluster.survey().losses;
    assert_eq!(rows(&losses), ["mixed dead-letter-unroutable 4"]);
    cluster.put_in("parked", 4);
    assert_eq!(cluster.survey().losses, []);
}

#[test]
fn a_dead_letter_that_expires_in_its_second_queue_is_lost_there() {
    for kind in ["classic", "quorum"] {
        let mut cluster = Cluster::new(Node, 0);
        cluster.declare("parked", json!({"x-queue-type": kind, "x-message-ttl": 9}));
        let arguments =
            json!({"x-dead-letter-exchange": "parking", "x-dead-letter-routing-key": "k"});
        cluster.lose("work", arguments, Death::Rejected, 8);
        cluster.kill("parked", Death::Expired, 8);
        assert_eq!(rows(&cluster.survey().losses), ["parked expired 8"]);
    }
}

#[test]
fn a_delivery_limit_is_not_taken_for_the_rejections_of_a_retry_loop() {
    let mut cluster = Cluster::new(Node, 0);
    let arguments = |exchange| {
        json!({
            "x-queue-type": "quorum", "x-delivery-limit": 1,
            "x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": "k",
        })
    };
    cluster.lose("limited", arguments("nowhere"), Death::DeliveryLimit, 35);
    // Messages that came back as dead letters, and were rejected again.
    cluster.declare("work", arguments("parking"));
    cluster.put_in("work", 100);
    cluster.kill("work", Death::Rejected, 100);
    let losses = cluster.survey().losses;
    assert_eq!(rows(&losses), ["limited dead-letter-unroutable 35"]);
    assert_eq!(losses[0].died_of, Some(Reason::DeliveryLimit));
}

#[test]
fn refused_messages_streams_and_uncounted_consumers_are_no_loss() {
    let mut cluster = Cluster::new(Agent, 0);
    let full = json!({"x-queue-type": "quorum", "x-max-length": 1, "x-overflow": "reject-publish"});
    for (name, arguments) in [
        ("full", full),
        ("stream", json!({"x-queue-type": "stream"})),
        ("mqtt-subscription-aqos1", json!({})),
        ("amqp10", json!({})),
        ("closed", json!({})),
        ("unrouted.events.1", json!({})),
    ] {
        cluster.declare(name, arguments);
        cluster.publish(name, 10);
        cluster.queue(name).messages = 1;
    }
    cluster.totals.consumed_by_mqtt = 9;
    cluster.totals.consumed_without_channel = 9;
    // The agent missed a closed channel's acknowledgements.
    cluster.consume("closed", 1);
    cluster.totals.consumed += 9;
    let losses = cluster.survey();
    assert_eq!(losses.losses, []);
    let has_note = |words| losses.notes.iter().any(|note| note.contains(words));
    assert!(has_note("full queues refused") && has_note("may have been consumed"));
}

#[test]
fn a_purge_that_traffic_could_explain_is_neither_a_row_nor_ok() {
    let mut cluster = Cluster::new(Node, 0);
    cluster.declare("busy", json!({"x-queue-type": "quorum"}));
    cluster.queue("busy").flood = 10;
    cluster.pass(11.0);
    assert_eq!(cluster.survey().lacks, [""; 0]);
    cluster.publish("busy", 50);
    cluster.queue("busy").messages -= 50;
    let losses = cluster.survey();
    assert_eq!(losses.losses, []);
    assert!(losses.lacks[0].contains("missing at every read"));
}

#[test]
fn messages_from_before_a_restart_could_hide_a_purge_so_the_table_is_incomplete() {
    for older in [0, 40] {
        let mut cluster = Cluster::new(Node, 0);
        cluster.declare("q", json!({}));
        cluster.publish("q", older);
        cluster.restart();
        cluster.publish("q", 25);
        cluster.consume("q", older + 25);
        cluster.pass(6.0);
        let losses = cluster.survey();
        assert_eq!(losses.losses, []);
        assert_eq!(losses.complete, older == 0, "{losses:?}");
    }
}

#[test]
fn without_one_node_only_counted_deaths_are_shown() {
    let mut cluster = Cluster::new(Node, 0);
    cluster.other_node = Some(false);
    lose_in_every_way(&mut cluster);
    let losses = cluster.survey();
    assert!(!losses.complete);
    let reasons: Vec<Reason> = losses.losses.iter().map(|loss| loss.reason).collect();
    assert!(reasons.contains(&Reason::Expired) && !reasons.contains(&Reason::Unexplained));
}

#[test]
fn a_check_waits_only_for_a_queue_that_seems_to_lose() {
    let mut cluster = Cluster::new(Node, 0);
    cluster.declare("piling", json!({}));
    cluster.publish("piling", 50);
    let check = |cluster: &mut Cluster| {
        let mut snapshot = cluster.snapshot();
        let mut survey = LossSurvey::quick(&snapshot);
        cluster.run(&mut survey);
        survey.store_in(&mut snapshot);
        let saved = serde_json::to_string(&snapshot).unwrap();
        let snapshot: Snapshot = serde_json::from_str(&saved).unwrap();
        rows(&Losses::of_queues(&snapshot).losses)
    };
    assert!(check(&mut cluster).is_empty());
    assert_eq!(cluster.now(), 0.0);
    lose_in_every_way(&mut cluster);
    assert_eq!(check(&mut cluster), EVERY_KIND);
}

#[test]
fn a_node_that_goes_between_the_tables_and_the_counters_is_a_gap() {
    for has_gone in [false, true] {
        let mut snapshot = fake_cluster::read(&[FakeNode::mnesia(&[], &[])], &[]);
        let mut counters = QueueCounters::default();
        if has_gone {
            counters.unread.push(snapshot.nodes[0].name.clone());
        }
        let mut survey = LossSurvey::quick(&snapshot);
        survey.record(0.0, counters);
        survey.store_in(&mut snapshot);
        assert_eq!(snapshot.gaps.len(), usize::from(has_gone));
    }
}

#[test]
fn deaths_in_one_type_of_queue_are_not_taken_for_a_purge_of_another() {
    let mut cluster = Cluster::new(Node, 0);
    cluster.declare("purged", json!({"x-queue-type": "quorum"}));
    cluster.publish("purged", 19);
    cluster.queue("purged").messages = 0;
    // No account shows these messages, because no channel has published them.
    let counter = DeathCounter {
        death: Death::Expired,
        kind: CountedType::Classic,
        forwarded: false,
    };
    cluster.deaths.insert(counter, 8);
    let table = cluster.survey();
    assert_eq!(
        rows(&table.losses),
        ["- expired 8", "purged unexplained 19"]
    );
}

#[test]
fn messages_that_wait_again_in_a_retry_loop_take_no_dead_letters_from_other_queues() {
    for waiting in [0, 2] {
        let mut cluster = Cluster::new(Node, 0);
        let quorum = |limit: u64, exchange: &str| {
            json!({
                "x-queue-type": "quorum",
                "x-delivery-limit": limit,
                "x-dead-letter-exchange": exchange,
                "x-dead-letter-routing-key": "k",
            })
        };
        cluster.lose("unbound", quorum(1, "nowhere"), Death::DeliveryLimit, 35);
        // Each of its messages is rejected, comes back as redelivered, and is acknowledged.
        cluster.lose("parked", quorum(20, "parking"), Death::Rejected, 300);
        cluster.consume("parked", 300 - waiting);
        cluster.queue("parked").moved.redelivered = 300 - waiting;
        let table = cluster.survey();
        assert_eq!(rows(&table.losses), ["unbound dead-letter-unroutable 35"]);
    }
}

#[test]
fn a_lower_bound_that_equals_a_count_of_expiries_gives_no_reason() {
    // Old depths hide some expiries. For one of these purges, they show just as many.
    for purged in 60..120 {
        let mut cluster = Cluster::new(Api, 0);
        cluster.has_prometheus = true;
        cluster.declare("purged", json!({}));
        cluster.publish("purged", purged);
        cluster.queue("purged").messages = 0;
        cluster.queue("purged").rates = [15, 100, 0];
        cluster.lose("ttl", json!({"x-message-ttl": 50}), Death::Expired, 200);
        cluster.queue("ttl").rates = [15, 100, 0];
        cluster.pass(11.0);
        let rows = rows(&cluster.survey().losses);
        let is_guessed = |row: &String| row.starts_with("purged expired");
        assert!(!rows.iter().any(is_guessed), "{purged}: {rows:?}");
    }
}
