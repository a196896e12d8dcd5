//! What `check` says about shovels and federation in files, and in snapshots of live brokers.
//!
//! Topologies are in the short form of `crate::topology`, and are in the vhost `/`.

mod dead_ends;
mod other_lints;
mod policies;
mod states;

use serde_json::{Value, json};

use crate::support::{Ran, Run, items, unrouted};
use crate::topology::definitions;

/// A shovel within the vhost `/`, unless `settings` has other URIs.
pub(crate) fn shovel(name: &str, settings: Value) -> Value {
    let mut value = json!({"src-uri": "amqp://", "dest-uri": "amqp://"});
    for (key, setting) in settings.as_object().unwrap() {
        value[key] = setting.clone();
    }
    json!({"vhost": "/", "component": "shovel", "name": name, "value": value})
}

fn upstream(name: &str, value: Value) -> Value {
    json!({"vhost": "/", "component": "federation-upstream", "name": name, "value": value})
}

pub(crate) fn with_links(topology: &Value, parameters: &[Value], command_line: &str) -> Run {
    let mut export = definitions(topology);
    export["parameters"] = json!(parameters);
    unrouted(command_line)
        .env("UNROUTED_FROM", "-")
        .stdin(export.to_string())
}

fn check(topology: &Value, parameters: &[Value]) -> Ran {
    with_links(topology, parameters, "check").json()
}

#[track_caller]
fn only_finding(report: &Ran, rule: &str) -> Value {
    let mut findings = report.findings(rule);
    assert_eq!(findings.len(), 1, "{report:?}");
    findings.remove(0)
}

/// Asserts that the check is complete and has no finding, not even of severity info.
#[track_caller]
fn assert_silent(topology: &Value, parameters: &[Value]) {
    let report = check(topology, parameters).exits(0).value();
    assert_eq!(items(&report["findings"]), &[] as &[Value]);
    let omissions = items(&report["not_examined"]);
    assert!(omissions.iter().all(|omission| omission["kind"] != "rule"));
}
