//! Direct replies in a snapshot that did not tell them from drops.

use serde_json::{Value, json};

use crate::support::{read, unrouted};

#[test]
fn an_older_snapshots_drops_on_the_default_exchange_may_be_replies() {
    let cause = |version, exchange| {
        let mut snapshot: Value = serde_json::from_str(&read("format-1/snapshot.json")).unwrap();
        let flow = json!({"published": 5, "drops": {"dropped": 5, "returned": 0}, "routed": []});
        snapshot["traffic"] = json!([null, [[[snapshot["vhosts"][0][0], exchange], flow]]]);
        snapshot["rabbitmq_version"] = json!(version);
        let findings = unrouted("check --from -")
            .stdin(snapshot.to_string())
            .json()
            .findings("losing-messages");
        findings
            .iter()
            .map(|finding| json!([finding["severity"], finding["cause"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(cause("3.13.7", ""), [json!(["info", "possible-replies"])]);
    assert_eq!(
        cause("3.13.7", "amq.match"),
        [json!(["warning", "no-matching-binding"])]
    );
    assert_eq!(
        cause("4.2.5", ""),
        [json!(["warning", "no-matching-binding"])]
    );
}
