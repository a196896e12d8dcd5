//! `diff`: the objects that changed, and the effects on queues.
//!
//! An effect is that a queue loses or gains messages, and its `witness_key` is one routing key that
//! shows it.
//!
//! Topologies are in the short form of `crate::topology`: each entry declares an exchange ("x"), a
//! queue ("q"), a binding to a queue ("b") or to an exchange ("e"), or a policy ("p").

use serde_json::{Value, json};

use super::shop;
use crate::support::{Ran, Scratch, data, unrouted};
use crate::topology::{definitions, on_topology};

fn diff(before: &Value, after: &Value, options: &str) -> Ran {
    let scratch = Scratch::new();
    let before = scratch.write("before", definitions(before).to_string());
    let after = scratch.write("after", definitions(after).to_string());
    unrouted(&format!("diff {options}"))
        .args([before, after])
        .json()
}

/// A topology in which `amq.topic` sends these keys to the queue "q".
fn bound_with(keys: &[&str]) -> Value {
    keys.iter()
        .map(|key| json!(["b", "amq.topic", "q", key]))
        .collect()
}

#[test]
fn the_same_topology_has_no_changes() {
    let result = diff(&shop(), &shop(), "").exits(0).value();
    assert_eq!(result["changes"], json!([]));
}

#[test]
fn other_bindings_that_match_the_same_keys_are_changes_without_an_effect() {
    let before = bound_with(&["a.#"]);
    let after = bound_with(&["a", "a.*.#"]);
    let result = diff(&before, &after, "").exits(1).value();
    // One binding is removed, and two are added.
    assert_eq!(result["changes"].as_array().unwrap().len(), 3);
    assert_eq!(result["effects"], json!([]));

    diff(&before, &after, "--fail-on effect").exits(0);
}

#[test]
fn lost_and_gained_keys_each_get_an_example() {
    let effect = |direction: &str, key: &str| {
        json!({
            "vhost": "/",
            "exchange": "amq.topic",
            "queue": "q",
            "effect": direction,
            "witness_key": key,
        })
    };
    let ran = diff(&bound_with(&["a.#"]), &bound_with(&["a.*.#", "b"]), "").exits(1);
    assert_eq!(
        ran.value()["effects"],
        json!([effect("lost", "a"), effect("gained", "b")])
    );
}

#[test]
fn a_headers_binding_that_starts_to_require_a_value_loses_messages() {
    let any_value = json!([["b", "amq.headers", "q", "", {"a": null}]]);
    let one_value = json!([["b", "amq.headers", "q", "", {"a": "x"}]]);
    let result = diff(&any_value, &one_value, "").value();
    assert_eq!(result["effects"][0]["effect"], "lost");
}

#[test]
fn a_removed_queue_without_bindings_loses_its_route_from_the_default_exchange() {
    let before = json!([["q", "q"], ["q", "rpc"]]);
    let after = json!([["q", "q"]]);
    let result = diff(&before, &after, "--fail-on effect").exits(1).value();
    assert_eq!(result["effects"][0]["exchange"], "");
    assert_eq!(result["effects"][0]["witness_key"], "rpc");
}

#[test]
fn a_dead_binding_is_an_effect_although_the_definitions_are_the_same() {
    let declared = data("dumps/natural-3.13.7/definitions.json");
    let with_routing_tables = data("dumps/natural-3.13.7");
    let ran = unrouted("diff")
        .args([declared, with_routing_tables])
        .json();
    let result = ran.exits(1).value();
    assert_eq!(result["effects"].as_array().unwrap().len(), 1);
    assert_eq!(result["effects"][0]["queue"], "q0000");
}

#[test]
fn a_dry_run_shows_its_effect_on_an_exchange_further_upstream() {
    let unbind = "unbind --dry-run --source eu --destination audit --routing-key eu.*.#";
    on_topology(&shop(), unbind)
        .run()
        .exits(0)
        .says(&["no longer gets messages published to exchange \"orders\", such as key \"eu.x\""]);
}
