//! Loads a case from `tests/data/journeys`, asks its question, and applies its control.
//!
//! The *control* is the one change after which the real message arrived.

use serde_json::{Value, json};

use crate::support::{Run, items, read, text, unrouted};

pub(super) struct ReportedCase {
    pub(super) facts: Value,
    definitions: Value,
}

impl ReportedCase {
    pub(super) fn load(name: &str) -> Self {
        let parse = |file| serde_json::from_str(&read(&format!("journeys/{name}/{file}"))).unwrap();
        Self {
            facts: parse("case.json"),
            definitions: parse("definitions.json"),
        }
    }

    /// `explain`, asked in the terms of the case's own client.
    pub(super) fn explain(&self) -> Run {
        let mut run = unrouted("explain --from").file("case.json", self.definitions.to_string());
        let options = [
            ("vhost", "--vhost"),
            ("user", "--user"),
            ("intended_queue", "--queue"),
            ("intended_vhost", "--queue-vhost"),
        ];
        for (field, option) in options {
            if let Some(value) = self.facts[field].as_str() {
                run = run.args([option, value]);
            }
        }
        for (field, protocol) in [("mqtt_topic", "mqtt"), ("stomp_destination", "stomp")] {
            if let Some(address) = self.facts[field].as_str() {
                return run.args(["--protocol", protocol, "--address", address]);
            }
        }
        run.args(["--exchange", text(&self.facts["exchange"])])
            .args(["--routing-key", text(&self.facts["routing_key"])])
    }

    pub(super) fn with_control(mut self) -> Self {
        let control = self.facts["control"].clone();
        for (action, change) in control.as_object().unwrap() {
            match action.as_str() {
                "routing_key" => self.set_key(text(change)),
                "add" => self.add(change),
                "remove" => self.remove(change),
                "remove_argument" => {
                    let arguments = self.arguments_of(&change["queue"]).as_object_mut();
                    arguments.unwrap().remove(text(&change["name"])).unwrap();
                }
                "set_argument" => {
                    copy_fields(change, "queue", self.arguments_of(&change["queue"]));
                }
                "set" if change["shovel"].is_string() => {
                    let shovel = self.find("parameters", "name", &change["shovel"]);
                    copy_fields(change, "shovel", &mut shovel["value"]);
                }
                "set" => {
                    let user = &change["topic_permission"];
                    let permission = self.find("topic_permissions", "user", user);
                    copy_fields(change, "topic_permission", permission);
                }
                "move" => self.reverse_federation(),
                // A file holds no clients. The broker tests of risks change those.
                "publisher" | "consumer" => {}
                other => panic!("{other} is not a kind of control"),
            }
        }
        self
    }

    fn set_key(&mut self, key: &str) {
        self.facts["routing_key"] = json!(key);
        if self.facts["stomp_destination"].is_string() {
            self.facts["stomp_destination"] = json!(format!("/topic/{key}"));
        }
    }

    fn add(&mut self, lists: &Value) {
        for (list, objects) in lists.as_object().unwrap() {
            self.list(list).extend_from_slice(items(objects));
        }
    }

    fn remove(&mut self, lists: &Value) {
        for (list, names) in lists.as_object().unwrap() {
            self.list(list)
                .retain(|object| !items(names).contains(&object["name"]));
        }
    }

    /// Moves the upstream and the policy to the intended vhost, and points them at the publisher's.
    fn reverse_federation(&mut self) {
        let downstream = &self.facts["intended_vhost"];
        let uri = format!("amqp:///{}", text(&self.facts["vhost"]));
        self.definitions["policies"][0]["vhost"] = downstream.clone();
        self.definitions["parameters"][0]["vhost"] = downstream.clone();
        self.definitions["parameters"][0]["value"]["uri"] = json!(uri);
    }

    fn list(&mut self, name: &str) -> &mut Vec<Value> {
        self.definitions[name].as_array_mut().unwrap()
    }

    fn find(&mut self, list: &str, field: &str, value: &Value) -> &mut Value {
        let mut objects = self.list(list).iter_mut();
        objects.find(|object| object[field] == *value).unwrap()
    }

    fn arguments_of(&mut self, queue: &Value) -> &mut Value {
        &mut self.find("queues", "name", queue)["arguments"]
    }
}

/// Copies every field of a change, except the one that names its target.
fn copy_fields(change: &Value, naming_field: &str, target: &mut Value) {
    for (field, value) in change.as_object().unwrap() {
        if field != naming_field {
            target[field] = value.clone();
        }
    }
}
