//! Reading shovels, upstreams and permissions from files.

mod definitions;
mod manifests;
mod secrets;
mod snapshots;

use serde_json::{Value, json};

use crate::support::{Scratch, items, unrouted};

/// Every password in these tests has this in it.
const SECRET: &str = "hunter2";

/// The snapshot that `unrouted snapshot` saves for these files. It must not hold the secret.
#[track_caller]
fn snapshot_of(files: &[(&str, String)]) -> Value {
    let scratch = Scratch::new();
    let paths = files.iter().map(|(name, text)| scratch.write(name, text));
    let output = scratch.path("saved.json");
    let saving = unrouted("snapshot --output").args([&output]).from(paths);
    let ran = saving.run().never_says(SECRET);
    assert!(matches!(ran.code, 0 | 3), "{}", ran.stderr);
    let text = std::fs::read_to_string(output).unwrap();
    assert!(!text.contains(SECRET), "{text}");
    serde_json::from_str(&text).unwrap()
}

#[track_caller]
fn vhost<'a>(snapshot: &'a Value, name: &str) -> &'a Value {
    let mut pairs = items(&snapshot["vhosts"]).iter();
    &pairs.find(|pair| pair[0] == name).unwrap()[1]
}

fn parameter(component: &str, name: &str, value: Value) -> Value {
    json!({"vhost": "a", "component": component, "name": name, "value": value})
}

/// An export of the vhosts `a` and `b`.
fn export_with(parameters: &[Value]) -> String {
    json!({"vhosts": [{"name": "a"}, {"name": "b"}], "parameters": parameters}).to_string()
}

fn address(host_and_port: Value, vhost: &str) -> Value {
    json!({"host_and_port": host_and_port, "vhost": vhost})
}
