//! Following a message past its first queue.
//!
//! Topologies are in the short form of `crate::topology`, with more kinds of entry: see [`export`].

mod commands;
mod expiry;
mod federation;
mod keeping;
mod library;
mod running_shovels;
mod shovels;
mod unfederated;

use serde_json::{Value, json};
use unrouted_core::Snapshot;
use unrouted_core::import::{Chosen, Importer};

use crate::support::{Ran, Run, items, text, unrouted};
use crate::topology::definitions;

/// A definitions export with one list of entries for each vhost. Two more kinds of entry declare
/// links: `["shovel", name, value]` and `["upstream", name, value]`.
pub(crate) fn export(vhosts: &[(&str, Value)]) -> Value {
    let lists = [
        "vhosts",
        "exchanges",
        "queues",
        "bindings",
        "policies",
        "parameters",
    ];
    let mut all = json!({"rabbit_version": "4.2.5"});
    for list in lists {
        all[list] = json!([]);
    }
    for (vhost, entries) in vhosts {
        let mut objects = Vec::new();
        let mut parameters = Vec::new();
        for entry in items(entries) {
            let component = match text(&entry[0]) {
                "shovel" => "shovel",
                "upstream" => "federation-upstream",
                _ => {
                    objects.push(entry.clone());
                    continue;
                }
            };
            parameters.push(json!({"component": component, "name": entry[1], "value": entry[2]}));
        }
        let mut own = definitions(&objects.into());
        own["parameters"] = parameters.into();
        own["vhosts"] = json!([{"name": vhost}]);
        // A binding's entry declares its queue without arguments, so the first declaration counts.
        let mut names = std::collections::BTreeSet::new();
        let queues = own["queues"].as_array_mut().unwrap();
        queues.retain(|queue| names.insert(queue["name"].to_string()));
        for list in lists {
            for object in items(&own[list]) {
                let mut object = object.clone();
                object["vhost"] = json!(vhost);
                all[list].as_array_mut().unwrap().push(object);
            }
        }
    }
    all
}

/// An export with only the vhost `/`.
pub(crate) fn one_vhost(entries: Value) -> Value {
    export(&[("/", entries)])
}

/// The arguments of a delay queue.
pub(crate) fn delay(ttl: u64, exchange: &str, key: Option<&str>) -> Value {
    let mut arguments = json!({"x-message-ttl": ttl, "x-dead-letter-exchange": exchange});
    if let Some(key) = key {
        arguments["x-dead-letter-routing-key"] = json!(key);
    }
    arguments
}

/// The value of a shovel within the vhost `/`, unless `fields` has other URIs.
pub(crate) fn shovel(fields: Value) -> Value {
    with(json!({"src-uri": "amqp://", "dest-uri": "amqp://"}), fields)
}

fn with(mut object: Value, fields: Value) -> Value {
    for (name, value) in fields.as_object().unwrap() {
        object[name] = value.clone();
    }
    object
}

fn snapshot_of(source: &Value) -> Snapshot {
    let mut importer = Importer::default();
    let bytes = source.to_string().into_bytes();
    importer.add("source", bytes, Chosen::ByName).unwrap();
    importer.finish(None).unwrap()
}

/// The snapshot file of an export, in which `edit` sets what only a running broker shows. It is
/// given one vhost.
pub(crate) fn with_state(export: &Value, vhost: &str, edit: impl FnOnce(&mut Value)) -> Value {
    let mut bytes = Vec::new();
    snapshot_of(export).write(&mut bytes).unwrap();
    let mut snapshot: Value = serde_json::from_slice(&bytes).unwrap();
    edit(named(&mut snapshot["vhosts"], vhost));
    snapshot
}

fn with_consumers(source: &Value, vhost: &str, queue: &str, count: u64) -> Value {
    with_state(source, vhost, |vhost| {
        named(&mut vhost["queues"], queue)["consumers"] = json!(count);
    })
}

/// The value of a name in one of a snapshot's lists of pairs.
fn named<'v>(pairs: &'v mut Value, name: &str) -> &'v mut Value {
    let mut pairs = pairs.as_array_mut().unwrap().iter_mut();
    &mut pairs.find(|pair| pair[0] == name).unwrap()[1]
}

fn explain(source: &Value, options: &str) -> Run {
    unrouted(&format!("explain --from - {options}")).stdin(source.to_string())
}

/// Asks about a message that is published straight to a queue.
fn to_queue(source: &Value, queue: &str, options: &str) -> Run {
    explain(source, options).args(["--exchange", "", "--routing-key", queue])
}

/// Each queue in `onward`, as `via vhost queue`, and with `(passes)` if the message does not stay.
fn onward(ran: &Ran) -> Vec<String> {
    let line = |next: &Value| {
        let words = ["via", "vhost", "queue"].map(|field| text(&next[field]));
        let passes = if next["ends_here"] == true {
            ""
        } else {
            " (passes)"
        };
        words.join(" ") + passes
    };
    items(&ran.value()["onward"]).iter().map(line).collect()
}

/// How each copy ends, in the order of the steps.
fn endings(ran: &Ran) -> Vec<String> {
    let answer = ran.value();
    let steps = items(&answer["journey"]["steps"]).iter();
    steps
        .filter_map(|step| Some(step["ending"].as_str()?.to_owned()))
        .collect()
}

fn causes(ran: &Ran) -> Vec<String> {
    let cause = |hint: &Value| text(&hint["cause"]).to_owned();
    items(&ran.value()["hints"]).iter().map(cause).collect()
}
