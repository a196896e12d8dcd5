//! Snapshots of format 1 count direct replies as dropped messages, and `check` allows for that.
//!
//! A snapshot is a file with everything that unrouted read from a broker. A direct reply is a
//! message sent with RabbitMQ's direct reply-to.

use serde_json::{Value, json};

use crate::support::{read, unrouted};

/// The severity and cause of each `losing-messages` finding, for an exchange with five drops.
fn findings_for_drops(version: &str, exchange: &str) -> Value {
    let mut snapshot: Value = serde_json::from_str(&read("format-1/snapshot.json")).unwrap();
    let vhost = snapshot["vhosts"][0][0].clone();
    let counters = json!({"published": 5, "drops": {"dropped": 5, "returned": 0}, "routed": []});
    // The second item lists the counters, as `[[vhost, exchange], counters]`.
    snapshot["traffic"] = json!([null, [[[vhost, exchange], counters]]]);
    snapshot["rabbitmq_version"] = json!(version);
    unrouted("check --from -")
        .stdin(snapshot.to_string())
        .json()
        .findings("losing-messages")
        .iter()
        .map(|finding| json!([finding["severity"], finding["cause"]]))
        .collect()
}

#[test]
fn drops_on_the_default_exchange_may_be_replies_before_4_2() {
    assert_eq!(
        findings_for_drops("3.13.7", ""),
        json!([["info", "possible-replies"]])
    );
}

#[test]
fn drops_on_another_exchange_or_from_4_2_are_real() {
    let real_drops = json!([["warning", "no-matching-binding"]]);
    assert_eq!(findings_for_drops("3.13.7", "amq.match"), real_drops);
    assert_eq!(findings_for_drops("4.2.5", ""), real_drops);
}
