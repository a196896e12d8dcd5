//! Builds a definitions export from a short form, so that a test's topology takes a few lines.
//!
//! The short form is a JSON list. Each entry is one of these, and the items in brackets can be left
//! out:
//!
//! | Entry | Declares |
//! |---|---|
//! | `["x", name, type, (arguments), (fields)]` | An exchange |
//! | `["q", name, (arguments), (fields)]` | A queue |
//! | `["b", source, queue, key, (arguments), (fields)]` | A binding, and its queue if new |
//! | `["e", source, exchange, key, (arguments)]` | A binding to an exchange |
//! | `["p", name, pattern, priority, definition]` | A policy |
//!
//! Objects are durable and in vhost `/`. `fields` is an object that sets or replaces any field.

use serde_json::{Value, json};

use crate::support::{Run, text, unrouted};

/// A command that reads the topology from stdin.
pub(crate) fn on_topology(entries: &Value, command_line: &str) -> Run {
    unrouted(command_line)
        .env("UNROUTED_FROM", "-")
        .stdin(definitions(entries).to_string())
}

pub(crate) fn definitions(entries: &Value) -> Value {
    let mut export = json!({
        "rabbit_version": "4.2.5",
        "vhosts": [{"name": "/"}],
        "exchanges": [],
        "queues": [],
        "bindings": [],
        "policies": [],
    });
    for entry in entries.as_array().unwrap() {
        match text(&entry[0]) {
            "x" => add(&mut export["exchanges"], exchange(entry), &entry[4]),
            "q" => add(&mut export["queues"], queue(entry), &entry[3]),
            "b" => {
                add(&mut export["bindings"], binding(entry, "queue"), &entry[5]);
                let queue = json!({"name": entry[2], "durable": true});
                let vhost = entry[5].get("vhost").map_or("/", text);
                let mut queues = export["queues"].as_array().unwrap().iter();
                if !queues.any(|it| it["name"] == entry[2] && it["vhost"] == vhost) {
                    add(&mut export["queues"], queue, &entry[5]);
                }
            }
            "e" => add(
                &mut export["bindings"],
                binding(entry, "exchange"),
                &Value::Null,
            ),
            "p" => add(&mut export["policies"], policy(entry), &Value::Null),
            other => panic!("{other:?} is not a kind of entry"),
        }
    }
    export
}

fn add(list: &mut Value, mut object: Value, fields: &Value) {
    object["vhost"] = json!("/");
    if object.get("arguments").is_some_and(Value::is_null) {
        object["arguments"] = json!({});
    }
    if let Some(fields) = fields.as_object() {
        for (name, value) in fields {
            object[name] = value.clone();
        }
    }
    list.as_array_mut().unwrap().push(object);
}

fn exchange(entry: &Value) -> Value {
    json!({"name": entry[1], "type": entry[2], "durable": true, "arguments": entry[3]})
}

fn queue(entry: &Value) -> Value {
    json!({"name": entry[1], "durable": true, "arguments": entry[2]})
}

fn binding(entry: &Value, destination_type: &str) -> Value {
    json!({
        "source": entry[1],
        "destination": entry[2],
        "destination_type": destination_type,
        "routing_key": entry[3],
        "arguments": entry[4],
    })
}

fn policy(entry: &Value) -> Value {
    json!({"name": entry[1], "pattern": entry[2], "priority": entry[3], "definition": entry[4]})
}
