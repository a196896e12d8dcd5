//! Complete outputs, as users see them. A change of wording fails here until somebody has read and
//! accepted the new output with insta.
//!
//! The helpers here edit a snapshot, which is a file with everything that unrouted read from a
//! broker. A snapshot stores each map as a list of `[name, value]` pairs.

mod commands;
mod help;
mod hints;
pub(crate) mod rules;

use serde_json::{Value, json};

use crate::support::read;

/// The lab's topology on one node of 3.13.7, with one dead binding, for a test to edit.
fn lab_snapshot() -> Value {
    serde_json::from_str(&read("format-1/snapshot.json")).unwrap()
}

/// The value of a name in one of a snapshot's lists of pairs.
fn value_named<'v>(pairs: &'v mut Value, name: &str) -> &'v mut Value {
    let pairs = pairs.as_array_mut().unwrap();
    let pair = pairs.iter_mut().find(|pair| pair[0] == name).unwrap();
    &mut pair[1]
}

fn with_partition() -> Value {
    let mut snapshot = lab_snapshot();
    snapshot["cluster_state"] = json!({
        "splits": [{
            "node": "rabbit-0@localhost",
            "kind": "reported",
            "others": ["rabbit-1@localhost"],
        }],
        "differences": [{
            "object": {"kind": "queue", "vhost": "/", "name": "billing"},
            "missing_on": ["rabbit-1@localhost"],
        }],
    });
    snapshot
}

fn with_alarm() -> Value {
    let mut snapshot = lab_snapshot();
    snapshot["cluster_state"] =
        json!({"alarms": [{"resource": "disk", "node": "rabbit-0@localhost"}]});
    snapshot
}

fn with_queue_down(version: &str) -> Value {
    let mut snapshot = lab_snapshot();
    snapshot["rabbitmq_version"] = json!(version);
    let vhost = value_named(&mut snapshot["vhosts"], "/");
    let queue = value_named(&mut vhost["queues"], "refunds");
    queue["outage"] = json!({"nodes-down": ["rabbit-1@localhost"]});
    snapshot
}

/// The text of one page of the manual.
fn manual(page: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
