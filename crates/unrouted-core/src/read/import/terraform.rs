//! Turns Terraform's JSON into the definitions that its RabbitMQ provider declares.
//!
//! It reads `terraform show -json` of a state or of a plan, and a state file. The resources are
//! those of the provider `cyrilgdn/rabbitmq`.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::error::{ImportError, ImportErrorKind};
use crate::model::phrase::excerpt;

pub(super) const ADVICE: &str = "For Terraform, give the output of `terraform show -json`";
pub(super) const NOT_JSON: &str = "it is Terraform's code, in which values are not worked out \
                                   yet. Give the output of `terraform show -json`";
/// Words that can follow "it is".
pub(super) const NO_RESOURCE: &str = "Terraform's JSON, with no resource of the RabbitMQ provider";

/// The attributes that decide a route. A plan must know each of them.
const NEEDED_ATTRIBUTES: [&str; 14] = [
    "name",
    "vhost",
    "user",
    "settings",
    "source",
    "destination",
    "destination_type",
    "routing_key",
    "arguments",
    "arguments_json",
    "policy",
    "permissions",
    "info",
    "definition",
];
/// These hold addresses, which a plan often learns only from other resources.
const URI_ATTRIBUTES: [&str; 3] = ["source_uri", "destination_uri", "uri"];

pub(super) fn is_source_code(text: &str) -> bool {
    let mut lines = text.lines();
    lines.any(|line| line.starts_with("resource \"rabbitmq_"))
}

/// `None` for any other JSON.
pub(super) fn document(text: &str) -> Option<Json> {
    if !text.contains("\"terraform_version\"") {
        return None;
    }
    let document: Json = serde_json::from_str(text).ok()?;
    document["terraform_version"]
        .is_string()
        .then_some(document)
}

/// Returns a definitions export as JSON, or `None` if there is no resource to declare.
pub(super) fn to_definitions(name: &str, document: &Json) -> Result<Option<String>, ImportError> {
    require_known_values(document).map_err(|error| error.with_input(name))?;
    let mut lists = BTreeMap::<&str, Vec<Json>>::new();
    for (kind, values) in resources(document) {
        let objects = to_objects(kind, values).map_err(|error| {
            let message = format!(
                "`arguments_json` of a {kind} is not valid JSON ({error}). Write it with jsonencode"
            );
            ImportError::in_input(name, message).caused_by(error)
        })?;
        for (list, object) in objects {
            lists.entry(list).or_default().push(object);
        }
    }
    Ok((!lists.is_empty()).then(|| json!(lists).to_string()))
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The type and the attributes of each resource that Terraform manages.
fn resources(document: &Json) -> Vec<(&str, &Json)> {
    let values = document
        .get("planned_values")
        .unwrap_or(&document["values"]);
    // A state file has its resources at the top.
    let mut modules = vec![&values["root_module"], document];
    let mut found = Vec::new();
    while let Some(module) = modules.pop() {
        modules.extend(items(&module["child_modules"]));
        for resource in items(&module["resources"]) {
            if resource["mode"] != "data"
                && let Some(kind) = resource["type"].as_str()
            {
                let instances = items(&resource["instances"]).iter();
                let attributes = instances.map(|instance| &instance["attributes"]);
                found.extend(
                    attributes
                        .chain(resource.get("values"))
                        .map(|it| (kind, it)),
                );
            }
        }
    }
    found
}

/// A plan leaves out what is known only after `apply`. That must not be read as empty.
fn require_known_values(plan: &Json) -> Result<(), ImportError> {
    for resource in items(&plan["resource_changes"]) {
        let kind = resource["type"].as_str().unwrap_or_default();
        let unknown = &resource["change"]["after_unknown"];
        if kind.starts_with("rabbitmq_")
            && let Some(attribute) = NEEDED_ATTRIBUTES.iter().find(|it| has_mark(&unknown[**it]))
        {
            let message = format!(
                "in this plan, `{attribute}` of {} is known only after apply. Give it a fixed \
                 value, or check the output of `terraform show -json` after the apply",
                excerpt(resource["address"].as_str().unwrap_or(kind), 100)
            );
            return Err(ImportError::of(ImportErrorKind::Incomplete, message));
        }
    }
    Ok(())
}

fn has_mark(marks: &Json) -> bool {
    match marks {
        Json::Array(items) => items.iter().any(has_mark),
        Json::Object(fields) => fields
            .iter()
            .any(|(name, marks)| !URI_ATTRIBUTES.contains(&name.as_str()) && has_mark(marks)),
        other => *other == true,
    }
}

/// The objects that one resource declares, each with its list in an export.
fn to_objects(kind: &str, values: &Json) -> serde_json::Result<Vec<(&'static str, Json)>> {
    let name = &values["name"];
    let vhost = values["vhost"].as_str().unwrap_or("/");
    let settings = &values["settings"][0];
    let parameter = |component: &str, value: Json| {
        let object = json!({"component": component, "vhost": vhost, "name": name, "value": value});
        ("parameters", object)
    };
    let object = match kind {
        "rabbitmq_vhost" => {
            let metadata = json!({"default_queue_type": values["default_queue_type"]});
            ("vhosts", json!({"name": name, "metadata": metadata}))
        }
        "rabbitmq_exchange" | "rabbitmq_queue" => {
            let mut object = json!({
                "vhost": vhost,
                "name": name,
                "durable": settings["durable"] == true,
                "auto_delete": settings["auto_delete"] == true,
                "arguments": arguments(settings)?,
            });
            if kind == "rabbitmq_queue" {
                ("queues", object)
            } else {
                object["type"] = settings["type"].clone();
                ("exchanges", object)
            }
        }
        "rabbitmq_binding" => {
            let binding = json!({
                "vhost": vhost,
                "source": values["source"],
                "destination": values["destination"],
                "destination_type": values["destination_type"],
                "routing_key": values["routing_key"].as_str().unwrap_or_default(),
                "arguments": arguments(values)?,
            });
            ("bindings", binding)
        }
        "rabbitmq_policy" => ("policies", policy(values, vhost)),
        "rabbitmq_operator_policy" => parameter("operator_policy", policy(values, vhost)),
        "rabbitmq_shovel" => parameter("shovel", link_definition(&values["info"][0])),
        "rabbitmq_federation_upstream" => parameter(
            "federation-upstream",
            link_definition(&values["definition"][0]),
        ),
        "rabbitmq_permissions" => return Ok(permissions("permissions", values, vhost)),
        "rabbitmq_topic_permissions" => return Ok(permissions("topic_permissions", values, vhost)),
        _ => return Ok(Vec::new()),
    };
    Ok(vec![object])
}

/// The provider sends each value of `arguments` as a string. Only `arguments_json` has types.
fn arguments(block: &Json) -> serde_json::Result<Json> {
    match block["arguments_json"].as_str() {
        Some(text) if !text.is_empty() => serde_json::from_str(text),
        _ => Ok(block["arguments"]
            .as_object()
            .cloned()
            .unwrap_or_default()
            .into()),
    }
}

/// In a policy, the provider turns each string that is a whole number into a number.
fn policy(values: &Json, vhost: &str) -> Json {
    let block = &values["policy"][0];
    let mut definition = block["definition"].as_object().cloned().unwrap_or_default();
    for value in definition.values_mut() {
        if let Some(number) = value.as_str().and_then(|text| text.parse::<i64>().ok()) {
            *value = number.into();
        }
    }
    if definition
        .get("ha-mode")
        .is_some_and(|mode| mode == "nodes")
        && let Some(Json::String(nodes)) = definition.remove("ha-params")
    {
        definition.insert("ha-params".into(), nodes.split(',').collect());
    }
    json!({
        "vhost": vhost,
        "name": values["name"],
        "pattern": block["pattern"],
        "apply-to": block["apply_to"],
        "priority": block["priority"],
        "definition": definition,
    })
}

/// An attribute such as `source_exchange_key` is `src-exchange-key` on the broker. The provider
/// leaves out what is empty.
fn link_definition(block: &Json) -> Json {
    let mut definition = Map::new();
    for (attribute, value) in block.as_object().into_iter().flatten() {
        let is_empty = value.is_null() || *value == "" || *value == 0 || *value == json!({});
        if !is_empty {
            let key = attribute
                .replace("source_", "src_")
                .replace("destination_", "dest_");
            definition.insert(key.replace('_', "-"), value.clone());
        }
    }
    definition.into()
}

fn permissions(list: &'static str, values: &Json, vhost: &str) -> Vec<(&'static str, Json)> {
    let mut objects = Vec::new();
    for block in items(&values["permissions"])
        .iter()
        .filter_map(Json::as_object)
    {
        let mut object = block.clone();
        object.insert("user".into(), values["user"].clone());
        object.insert("vhost".into(), vhost.into());
        objects.push((list, object.into()));
    }
    objects
}
