//! The YAML of the Kubernetes topology operator, turned into the definitions that it would declare.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::ImportError;
use crate::model::phrase::excerpt;

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "apiVersion", default)]
    api_version: String,
    #[serde(default)]
    kind: String,
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    items: Vec<Document>,
}

#[derive(Default, serde::Serialize)]
struct Definitions {
    vhosts: Vec<Value>,
    exchanges: Vec<Value>,
    queues: Vec<Value>,
    bindings: Vec<Value>,
    policies: Vec<Value>,
    /// An empty list would say that there are no shovels, which are not read from manifests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parameters: Vec<Value>,
}

pub(super) fn is_manifest(text: &str) -> bool {
    let is_json = text.trim_start().strip_prefix('{').is_some_and(|rest| {
        ["\"apiVersion\"", "\"kind\""]
            .iter()
            .any(|field| rest.trim_start().starts_with(field))
    });
    is_json
        || ["apiVersion:", "kind:"]
            .iter()
            .all(|field| text.starts_with(field) || text.contains(&format!("\n{field}")))
}

/// The definitions as JSON, or `None` if the manifests declare nothing on a broker.
pub(super) fn definitions(name: &str, text: &str) -> Result<Option<String>, ImportError> {
    // Rendered manifests of other kinds may hold braces too, so those alone are no reason to refuse.
    let braces = (1..)
        .zip(text.lines())
        .find(|(_, line)| line.contains("{{") && !line.trim_start().starts_with('#'));
    match (read(name, text), braces) {
        (Ok(declared), _) if declared.as_ref().is_none_or(|json| !json.contains("{{")) => {
            Ok(declared)
        }
        (_, Some((line, _))) => Err(ImportError::at_line(
            name,
            line,
            "this is a template: render it first, with `helm template` for example",
        )),
        (read, None) => read,
    }
}

fn read(name: &str, text: &str) -> Result<Option<String>, ImportError> {
    let fail = |cause: String| ImportError::in_input(name, cause);
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let documents: Vec<Option<Document>> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| {
            fail(format!(
                "invalid YAML: {}",
                excerpt(&error.to_string(), 300)
            ))
        })?;
    let (mut definitions, mut clusters) = (Definitions::default(), Vec::new());
    let documents = documents
        .iter()
        .flatten()
        .flat_map(|document| document.items.iter().chain([document]));
    for document in documents.filter(|document| document.api_version.starts_with("rabbitmq.com/")) {
        let none = Map::new();
        let spec = document.spec.as_object().unwrap_or(&none);
        let own = |cause| {
            fail(excerpt(
                &format!("{} {}: {cause}", document.kind, document.metadata["name"]),
                400,
            ))
        };
        definitions.add(&document.kind, &Spec(spec)).map_err(own)?;
        clusters.extend(document.spec["rabbitmqClusterReference"]["name"].as_str());
    }
    if let Some(pair) = clusters.windows(2).find(|pair| pair[0] != pair[1]) {
        return Err(fail(format!(
            "it declares objects on two clusters, {:?} and {:?}; split it",
            pair[0], pair[1]
        )));
    }
    Ok((!definitions.vhosts.is_empty()).then(|| json!(definitions).to_string()))
}

struct Spec<'s>(&'s Map<String, Value>);

impl Spec<'_> {
    fn text(&self, field: &str, default: Option<&str>) -> Result<String, String> {
        match (self.0.get(field), default) {
            (Some(Value::String(text)), _) => Ok(text.clone()),
            (None, Some(default)) => Ok(default.into()),
            (None, None) => Err(format!("it has no `{field}`")),
            (Some(Value::Null), _) => Err(format!(
                "`{field}` is null. An unquoted # starts a comment, so quote the value"
            )),
            (Some(other), _) => Err(format!(
                "`{field}` is {other}, and must be a string; quote it"
            )),
        }
    }

    fn flag(&self, field: &str, default: bool) -> Result<bool, String> {
        self.0.get(field).map_or(Ok(default), |value| {
            value
                .as_bool()
                .ok_or(format!("`{field}` must be true or false"))
        })
    }

    fn table(&self, field: &str) -> Value {
        self.0
            .get(field)
            .filter(|value| !value.is_null())
            .cloned()
            .unwrap_or(json!({}))
    }
}

impl Definitions {
    /// The defaults are those of the operator's resource definitions.
    fn add(&mut self, kind: &str, spec: &Spec<'_>) -> Result<(), String> {
        let vhost = if kind == "Vhost" {
            spec.text("name", None)?
        } else {
            spec.text("vhost", Some("/"))?
        };
        // From the operator's v1.20. An Exchange is still transient unless it says otherwise.
        let is_durable_by_default = kind == "Queue";
        let declared = |more: (&str, Value), arguments: Value| {
            Ok::<_, String>(json!({
                "vhost": vhost, "name": spec.text("name", None)?, "durable": spec.flag("durable", is_durable_by_default)?,
                "auto_delete": spec.flag("autoDelete", false)?, "arguments": arguments, more.0: more.1,
            }))
        };
        let policy = |apply_to| {
            Ok::<_, String>(json!({
                "vhost": vhost, "name": spec.text("name", None)?, "pattern": spec.text("pattern", None)?,
                "apply-to": spec.text("applyTo", Some(apply_to))?, "definition": spec.table("definition"),
                "priority": spec.0.get("priority").unwrap_or(&json!(0)),
            }))
        };
        match kind {
            "Exchange" => {
                self.exchanges
                    .push(declared(("type", spec.text("type", Some("direct"))?.into()), spec.table("arguments"))?);
            }
            "Queue" => {
                let (mut arguments, kind) = (spec.table("arguments"), spec.text("type", Some(""))?);
                if let Some(fields) = arguments.as_object_mut().filter(|_| !kind.is_empty()) {
                    fields.insert("x-queue-type".into(), kind.into());
                }
                self.queues.push(declared(("exclusive", false.into()), arguments)?);
            }
            "Binding" => self.bindings.push(json!({
                "vhost": vhost, "source": spec.text("source", None)?, "destination": spec.text("destination", None)?,
                "destination_type": spec.text("destinationType", None)?,
                "routing_key": spec.text("routingKey", Some(""))?, "arguments": spec.table("arguments"),
            })),
            "Policy" => self.policies.push(policy("all")?),
            "OperatorPolicy" => {
                let policy = policy("queues")?;
                self.parameters.push(
                    json!({"component": "operator_policy", "vhost": vhost, "name": policy["name"], "value": policy}),
                );
            }
            "SuperStream" => {
                return Err(
                    "a SuperStream is not read; expect the Exchange, Queues and Bindings that the operator makes of it"
                        .into(),
                );
            }
            "Vhost" => {
                let default = spec.text("defaultQueueType", Some(""))?;
                if !default.is_empty() {
                    self.vhosts.push(json!({"name": vhost, "metadata": {"default_queue_type": default}}));
                }
            }
            _ => return Ok(()),
        }
        self.vhosts.push(json!({"name": vhost}));
        Ok(())
    }
}
