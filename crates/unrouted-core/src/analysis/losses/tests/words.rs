//! What the table says where its figures alone would mislead.

use serde_json::json;

use super::cluster::Cluster;
use super::rows;
use crate::model::traffic::CountOrigin::{Agent, Node};
use crate::model::traffic::Death;

#[test]
fn a_deleted_queue_beside_mqtt_consumers_leaves_the_table_incomplete() {
    for (consumed_by_mqtt, complete) in [(0, true), (19, false)] {
        let mut cluster = Cluster::new(Agent, 0);
        cluster.declare("gone", json!({}));
        cluster.publish("gone", 7);
        cluster.delete("gone");
        cluster.totals.consumed_by_mqtt = consumed_by_mqtt;
        assert_eq!(cluster.survey().complete, complete);
    }
}

#[test]
fn a_note_says_what_a_restart_hides() {
    let mut cluster = Cluster::new(Node, 0);
    cluster.publish("parked", 10);
    assert!(cluster.survey().notes.is_empty());
    cluster.restart();
    assert!(cluster.survey().notes[0].contains("What a restart dropped is not counted"));
}

#[test]
fn an_unexplained_row_names_the_counted_reason_that_has_no_row() {
    let mut cluster = Cluster::new(Node, 0);
    cluster.declare("purged", json!({}));
    cluster.publish("purged", 10);
    cluster.queue("purged").messages = 0;
    assert!(!cluster.survey().losses[0].message.contains("max-length"));
    // Its policy has been removed since.
    cluster.lose("capped", json!({}), Death::MaxLength, 10);
    let losses = cluster.survey().losses;
    assert_eq!(
        rows(&losses),
        ["capped unexplained 10", "purged unexplained 10"]
    );
    assert!(losses.iter().all(|it| it.message.contains("max-length")));
}

#[test]
fn nobody_is_told_to_raise_a_limit_that_is_an_argument() {
    for (arguments, death) in [
        (json!({"x-max-length": 5}), Death::MaxLength),
        (json!({"x-message-ttl": 5}), Death::Expired),
    ] {
        let mut cluster = Cluster::new(Node, 0);
        cluster.lose("limited", arguments, death, 10);
        let advice = &cluster.survey().losses[0].advice;
        assert!(advice.contains("deleting this one would lose"), "{advice}");
        assert!(!advice.contains("raise") && !advice.contains("more time"));
    }
}
