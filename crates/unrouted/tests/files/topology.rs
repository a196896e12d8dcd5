//! Small definitions files, written in a line or two.

use serde_json::{Value, json};

use crate::support::{Run, unrouted};

/// Each entry is one of
/// `["x", name, type, arguments?]`, `["q", name, arguments?]`, `["b", source, queue, key, arguments?]`,
/// `["e", source, exchange, key]` or `["p", name, pattern, priority, definition]`.
/// An object at the end of an exchange or a queue overrides its other fields. A queue that is bound is declared.
pub(crate) fn definitions(entries: &Value) -> Value {
    let mut file = json!({"rabbit_version": "4.2.5", "vhosts": [{"name": "/"}], "exchanges": [], "queues": [], "bindings": [], "policies": []});
    let mut add = |part: &str, mut object: Value, overrides: &Value| {
        object["vhost"] = json!("/");
        overrides
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(field, value)| object[field] = value.clone());
        file[part].as_array_mut().unwrap().push(object);
    };
    for entry in entries.as_array().unwrap() {
        let binding = |kind| json!({"source": entry[1], "destination": entry[2], "destination_type": kind, "routing_key": entry[3], "arguments": entry[4]});
        match entry[0].as_str().unwrap() {
            "x" => add(
                "exchanges",
                json!({"name": entry[1], "type": entry[2], "durable": true, "arguments": entry[3]}),
                &entry[4],
            ),
            "q" => add(
                "queues",
                json!({"name": entry[1], "durable": true, "arguments": entry[2]}),
                &entry[3],
            ),
            "e" => add("bindings", binding("exchange"), &Value::Null),
            "p" => add(
                "policies",
                json!({"name": entry[1], "pattern": entry[2], "priority": entry[3], "definition": entry[4]}),
                &Value::Null,
            ),
            "b" => {
                add("bindings", binding("queue"), &entry[5]);
                add(
                    "queues",
                    json!({"name": entry[2], "durable": true}),
                    &entry[5],
                );
            }
            other => panic!("{other}"),
        }
    }
    file
}

pub(crate) fn on(entries: &Value, line: &str) -> Run {
    unrouted(line)
        .env("UNROUTED_FROM", "-")
        .stdin(definitions(entries).to_string())
}
