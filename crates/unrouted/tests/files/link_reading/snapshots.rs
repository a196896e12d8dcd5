//! What a snapshot keeps of links when it is cut down, is old, or is compared with the last one.

use serde_json::{Value, json};
use unrouted_core::Snapshot;

use super::{export_with, parameter, snapshot_of, vhost};
use crate::support::{data, unrouted};

/// Vhost `a` declares a shovel to the queue `payroll` in vhost `b`, and federates from there.
fn two_linked_vhosts() -> Value {
    let shovel = json!({
        "src-uri": "amqp:///a", "src-queue": "outbox",
        "dest-uri": "amqp:///b", "dest-queue": "payroll",
    });
    let upstream = json!({"uri": "amqp:///b", "queue": "payroll"});
    let export = export_with(&[
        parameter("shovel", "mover", shovel),
        parameter("federation-upstream", "up", upstream),
    ]);
    snapshot_of(&[("export.json", export)])
}

fn with_shovel_status(status: Value) -> Snapshot {
    let mut snapshot = two_linked_vhosts();
    snapshot["vhosts"][0][1]["links"]["shovels"][0]["status"] = status;
    serde_json::from_value(snapshot).unwrap()
}

#[test]
fn a_snapshot_of_one_vhost_keeps_the_shovels_that_end_in_it() {
    let mut snapshot = with_shovel_status(Value::Null);
    snapshot.keep_only(&"b".into()).unwrap();
    let elsewhere = &json!(snapshot)["links"]["declared_elsewhere"];
    assert_eq!(elsewhere[0][0], "a");
    assert_eq!(elsewhere[0][1]["destination"]["place"]["queue"], "payroll");
}

#[test]
fn a_restricted_snapshot_names_nothing_in_another_vhost() {
    let down = json!({"down": {"error": "there is no queue \"payroll\" in vhost \"b\""}});
    for (visible, kept, hidden) in [
        ("a", "outbox", ["\"b\"", "payroll", "payroll"]),
        ("b", "payroll", ["\"a\"", "outbox", "mover"]),
    ] {
        let mut snapshot = with_shovel_status(down.clone());
        snapshot.restrict_to(|vhost| vhost == visible);
        let text = json!(snapshot).to_string();
        assert!(text.contains(kept), "{text}");
        assert!(text.contains("\"is_hidden\":true"), "{text}");
        for name in hidden {
            assert!(!text.contains(name), "{name} is in {text}");
        }
    }
    let mut complete = with_shovel_status(down.clone());
    complete.restrict_to(|_| true);
    let complete = json!(complete);
    assert_eq!(vhost(&complete, "a")["links"]["shovels"][0]["status"], down);
}

#[test]
fn a_link_that_stops_is_a_change_but_its_retries_are_not() {
    let down = with_shovel_status(json!({"down": {"error": "the connection was refused"}}));
    assert!(down.routes_like(&with_shovel_status(json!("starting"))));
    assert!(down.routes_like(&with_shovel_status(json!("absent"))));
    assert!(!down.routes_like(&with_shovel_status(json!("running"))));
}

#[test]
fn a_snapshot_from_before_links_were_read_says_so() {
    let ran = unrouted("check")
        .from([data("format-1/snapshot.json")])
        .run();
    ran.says(&["shovels; federation links;"]);
}
