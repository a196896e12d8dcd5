//! Permissions, and the addresses of other protocols. The broker tests try both with real clients.

mod addresses;
mod batches;
mod permissions;

use serde_json::{Value, json};

use crate::support::{Run, Scratch, data, read, unrouted};

/// The topology and users that the broker tests use too.
pub(crate) fn definitions() -> Value {
    serde_json::from_str(&read("way-in/definitions.json")).unwrap()
}

/// The same as a snapshot, with the settings that only node access reads.
pub(crate) fn snapshot() -> Value {
    let scratch = Scratch::new();
    let path = scratch.path("snapshot.json");
    let save = unrouted("snapshot --output").args([&path]);
    save.from([data("way-in/definitions.json")]).run().exits(0);
    let mut snapshot: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    snapshot["accounts"]["authorisation_backends"] = json!(["rabbit_auth_backend_internal"]);
    snapshot["protocols"] = json!({
        "mqtt": {"exchange": "amq.topic", "default_vhost": "in", "sparkplug": false},
        "stomp": {"topic_exchange": "amq.topic", "default_vhost": "in"},
        "has_amqp10": true,
        "permits_amqp10_v1_addresses": true,
        "amqp10_converts_properties": false,
    });
    snapshot
}

fn explain(source: &Value, options: &str) -> Run {
    unrouted(&format!("explain {options} --from")).file("source.json", source.to_string())
}

fn publish_to(source: &Value, protocol: &str, address: &str) -> Run {
    explain(source, "").args(["--protocol", protocol, "--address", address])
}

fn add(source: &mut Value, list: &str, mut object: Value) {
    object["vhost"] = json!("in");
    source[list].as_array_mut().unwrap().push(object);
}
