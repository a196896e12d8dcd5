//! Shovels and federation as part of the topology: in `graph`, `diff`, `--expect` and contracts.
//!
//! Topologies are in the short form of `crate::topology`.

mod contracts;
mod diffs;
mod graph;
mod objects;

use serde_json::{Value, json};

use crate::support::{Run, unrouted};
use crate::topology::definitions;

/// A definitions export with the vhosts `/` and "office".
fn export(entries: &Value, parameters: &[Value]) -> Value {
    let mut export = definitions(entries);
    export["vhosts"] = json!([{"name": "/"}, {"name": "office"}]);
    export["parameters"] = json!(parameters);
    export
}

fn on_export(export: &Value, command_line: &str) -> Run {
    unrouted(command_line)
        .env("UNROUTED_FROM", "-")
        .stdin(export.to_string())
}

/// The shovel "to-hq" from queue "outbox" to exchange "hq". `settings` adds or replaces fields.
fn shovel(settings: &Value) -> Value {
    let mut value = json!({
        "src-uri": "amqp://",
        "src-queue": "outbox",
        "dest-uri": "amqp://",
        "dest-exchange": "hq",
    });
    for (name, setting) in settings.as_object().unwrap() {
        value[name] = setting.clone();
    }
    json!({"component": "shovel", "vhost": "/", "name": "to-hq", "value": value})
}

/// "tills" sends `receipt.#` to "outbox". Behind the shovel, "hq" sends `receipt.*` to "receipts"
/// and `receipt.void` to "fraud".
fn tills(shovels: &[Value]) -> Value {
    let entries = json!([
        ["x", "tills", "topic"],
        ["x", "hq", "topic"],
        ["b", "tills", "outbox", "receipt.#"],
        ["b", "hq", "receipts", "receipt.*"],
        ["b", "hq", "fraud", "receipt.void"],
    ]);
    export(&entries, shovels)
}

/// Exchange "stock" of vhost "office" is federated from the one at `uri`. There, queue "counts" is
/// bound with `key`.
fn federated_stock(uri: &str, key: &str) -> Value {
    let in_office = json!({"vhost": "office"});
    let entries = json!([
        ["x", "stock", "topic"],
        ["b", "stock", "local", "#"],
        ["x", "stock", "topic", {}, in_office],
        ["b", "stock", "counts", key, {}, in_office],
        ["p", "federate", "^stock$", 0, {"federation-upstream": "depot"}],
    ]);
    let upstream = json!({
        "component": "federation-upstream",
        "vhost": "office",
        "name": "depot",
        "value": {"uri": uri},
    });
    let mut export = export(&entries, &[upstream]);
    export["policies"][0]["vhost"] = json!("office");
    export
}

/// The export of an upstream whose downstream is on another broker. An export leaves out the
/// link's internal exchange, whose name ends in `suffix`.
fn upstream_with_link_objects(suffix: &str, key: &str) -> Value {
    let queue = "federation: stock -> far";
    let exchange = format!("{queue} {suffix}");
    let mut export = export(
        &json!([
            ["x", "stock", "topic"],
            ["b", "stock", "local", "#"],
            ["e", "stock", exchange, key],
            ["b", exchange, queue, ""],
        ]),
        &[],
    );
    export["queues"][1]["arguments"] = json!({"x-internal-purpose": "federation"});
    export
}
