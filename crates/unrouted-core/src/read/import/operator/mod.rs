//! Turns the YAML of the Kubernetes topology operator into the definitions that it would declare.
//!
//! A manifest is one YAML document, and describes a resource such as a `Queue`. The defaults for
//! absent fields are the operator's.

mod embedded;
mod schema;
mod settings;
mod super_stream;

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

pub(super) use settings::OperatorSettings;

use super::error::ImportError;
use super::text::look_alike_at;
use crate::model::file_fault::FileFault;
use crate::model::links::LinkComponent;
use crate::model::phrase::excerpt;
use embedded::EmbeddedDefinitions;

/// One Kubernetes resource, or a `List` of them.
#[derive(Deserialize)]
struct Manifest {
    #[serde(rename = "apiVersion", default)]
    api_version: String,
    #[serde(default)]
    kind: String,
    #[serde(default)]
    metadata: Json,
    #[serde(default)]
    spec: Json,
    #[serde(default)]
    items: Vec<Manifest>,
    /// The values of a ConfigMap as text, or those of a Secret in base64.
    #[serde(default)]
    data: Json,
    /// The values of a Secret, as text.
    #[serde(rename = "stringData", default)]
    string_data: Json,
    /// Further values of a ConfigMap, in base64.
    #[serde(rename = "binaryData", default)]
    binary_data: Json,
    /// A field of the spec is here if it is indented too little.
    #[serde(flatten)]
    other_fields: BTreeMap<String, IgnoredAny>,
}

/// What one file of manifests gives, besides links and permissions.
pub(super) struct ManifestContent {
    /// What the operator would declare, as an export in JSON. `None` if that is nothing.
    pub(super) definitions: Option<String>,
    pub(super) embedded: Vec<EmbeddedDefinitions>,
    pub(super) faults: Vec<FileFault>,
}

/// The parts of a definitions export that manifests can fill.
#[derive(Default, Serialize)]
struct DeclaredObjects {
    /// The vhost of every resource. A name can occur many times.
    vhosts: Vec<Json>,
    exchanges: Vec<Json>,
    queues: Vec<Json>,
    bindings: Vec<Json>,
    policies: Vec<Json>,
    /// The operator policies. The field is left out when empty: an export also lists its shovels
    /// here, so an empty list would claim that there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    parameters: Vec<Json>,
}

/// What is wrong with one resource.
#[derive(Debug, thiserror::Error)]
enum ManifestError {
    #[error("its spec has no `{0}`. Add that field")]
    Missing(&'static str),
    #[error(
        "`{0}` is null. Give it a value. If the value starts with #, put it in quotes, \
         because in YAML a # starts a comment"
    )]
    Null(&'static str),
    #[error("`{field}` must be a string, but it is {found}. Put the value in quotes")]
    NotString { field: &'static str, found: String },
    #[error("`{0}` must be true or false. Write exactly one of those two words, with no quotes")]
    NotBoolean(&'static str),
    #[error(
        "`partitions` must be a number from 1 to 10,000 without quotes, and `routingKeys` must \
         have one string for each partition, or none"
    )]
    Partitions,
    #[error("the operator does not know the field `{found}`. Write it as `{meant}`")]
    MisspeltField { found: String, meant: &'static str },
    #[error("`{0}` stands outside the spec. Indent it like the other fields of `spec`")]
    OutsideSpec(String),
    #[error("its apiVersion must start with rabbitmq.com/, as in rabbitmq.com/v1beta1")]
    WrongGroup,
    #[error("Kubernetes does not know this kind. Write it as {0}")]
    MisspeltKind(&'static str),
}

/// Whether the text is Kubernetes resources of any kind, in YAML or JSON.
pub(super) fn is_manifest(text: &str) -> bool {
    if let Some(fields) = text.trim_start().strip_prefix('{') {
        let fields = fields.trim_start();
        if fields.starts_with("\"apiVersion\"") || fields.starts_with("\"kind\"") {
            return true;
        }
    }
    has_line_starting_with(text, "apiVersion:") && has_line_starting_with(text, "kind:")
}

fn has_line_starting_with(text: &str, start: &str) -> bool {
    text.starts_with(start) || text.contains(&format!("\n{start}"))
}

/// Links, permissions and what they refer to are added to `settings`.
pub(super) fn read(
    file_name: &str,
    text: &str,
    settings: &mut OperatorSettings,
) -> Result<ManifestContent, ImportError> {
    let result = convert(file_name, text, settings);
    // Other resources can hold `{{` after they are rendered. So the braces show a template only
    // if the file cannot be read, or if they end up in the definitions.
    let may_be_template = match &result {
        Ok(content) => content
            .definitions
            .as_ref()
            .is_some_and(|it| it.contains("{{")),
        Err(_) => true,
    };
    if may_be_template && let Some(index) = text.lines().position(has_placeholder) {
        let message = "this looks like a template, because the line has double braces. Render it \
                       first, for example with `helm template`";
        return Err(ImportError::at_line(file_name, index + 1, message));
    }
    // YAML takes a no-break space for a letter, so the error would name some later effect of it.
    let has_faults = !result
        .as_ref()
        .is_ok_and(|content| content.faults.is_empty());
    for (index, line) in text.lines().enumerate() {
        if has_faults
            && let Some(offset) = line.split('#').next().and_then(|code| code.find('\u{a0}'))
            && let Some(message) = look_alike_at(line, offset)
        {
            return Err(ImportError::at_line(file_name, index + 1, message));
        }
    }
    result
}

fn has_placeholder(line: &str) -> bool {
    line.contains("{{") && !line.trim_start().starts_with('#')
}

fn convert(
    file_name: &str,
    text: &str,
    settings: &mut OperatorSettings,
) -> Result<ManifestContent, ImportError> {
    let documents = parse_yaml(file_name, text)?;
    let mut resources = Vec::new();
    for document in documents.iter().flatten() {
        resources.extend(&document.items);
        resources.push(document);
    }
    // Secrets are Kubernetes' own resources, so they are taken before all but the operator's are
    // dropped.
    for secret in resources
        .iter()
        .filter(|resource| resource.kind == "Secret")
    {
        settings.add_secret(secret);
    }
    let embedded = resources.iter().flat_map(|it| it.embedded_definitions());
    let embedded = embedded.collect();
    resources.retain(|resource| schema::is_meant_for_operator(resource));

    let mut declared = DeclaredObjects::default();
    let mut faults = Vec::new();
    for resource in &resources {
        let checked = schema::check(resource, file_name, &mut faults);
        if let Err(error) = checked.and_then(|()| declared.add(resource, settings)) {
            let message = format!("{}: {error}", resource.label());
            return Err(ImportError::in_input(file_name, excerpt(&message, 400)).caused_by(error));
        }
    }
    require_one_cluster(file_name, &resources)?;
    // Every resource that declares something has added its vhost.
    let has_objects = !declared.vhosts.is_empty();
    Ok(ManifestContent {
        definitions: has_objects.then(|| json!(declared).to_string()),
        embedded,
        faults,
    })
}

/// One entry for each YAML document in the text. An empty document is `None`.
fn parse_yaml(file_name: &str, text: &str) -> Result<Vec<Option<Manifest>>, ImportError> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        let cause = error.to_string();
        // The library's own advice is about its options.
        let cause = cause.replace(
            "set DuplicateKeyPolicy in Options if acceptable",
            "as when the `---` between two resources is missing,",
        );
        let message = format!(
            "this is invalid YAML, or not a Kubernetes resource: {}. Correct the file, and try \
             again",
            excerpt(&cause, 300)
        );
        ImportError::in_input(file_name, message).caused_by(error)
    })
}

fn require_one_cluster(file_name: &str, resources: &[&Manifest]) -> Result<(), ImportError> {
    let mut clusters = resources
        .iter()
        .filter_map(|resource| resource.spec["rabbitmqClusterReference"]["name"].as_str());
    if let Some(first) = clusters.next()
        && let Some(other) = clusters.find(|cluster| *cluster != first)
    {
        let message = format!(
            "it declares objects on two clusters, {first:?} and {other:?}. \
             Split it into one file for each cluster"
        );
        return Err(ImportError::in_input(file_name, message));
    }
    Ok(())
}

impl DeclaredObjects {
    fn add(
        &mut self,
        resource: &Manifest,
        settings: &mut OperatorSettings,
    ) -> Result<(), ManifestError> {
        let vhost = if resource.kind == "Vhost" {
            resource.required_text("name")?
        } else {
            resource.text("vhost")?.unwrap_or("/")
        };
        match resource.kind.as_str() {
            "Exchange" => self.exchanges.push(resource.to_exchange(vhost)?),
            "Queue" => self.queues.push(resource.to_queue(vhost)?),
            "Binding" => self.bindings.push(resource.to_binding(vhost)?),
            "Policy" => self.policies.push(resource.to_policy(vhost, "all")?),
            "OperatorPolicy" => self.parameters.push(resource.to_operator_policy(vhost)?),
            "Shovel" => settings.add_link(resource, LinkComponent::Shovel, vhost)?,
            "Federation" => settings.add_link(resource, LinkComponent::Upstream, vhost)?,
            "SuperStream" => self.add_super_stream(resource, vhost)?,
            "Vhost" => {
                let queue_type = resource.text("defaultQueueType")?.unwrap_or_default();
                if !queue_type.is_empty() {
                    let metadata = json!({"default_queue_type": queue_type});
                    self.vhosts
                        .push(json!({"name": vhost, "metadata": metadata}));
                }
            }
            // The other resources declare no topology, so their vhost is not added.
            "Permission" | "TopicPermission" => return settings.add_permission(resource, vhost),
            "User" => {
                settings.add_user(resource);
                return Ok(());
            }
            _ => return Ok(()),
        }
        self.vhosts.push(json!({"name": vhost}));
        Ok(())
    }
}

impl Manifest {
    /// What messages call the resource.
    fn label(&self) -> String {
        match self.metadata.get("name") {
            Some(name) => format!("{} {name}", self.kind),
            None => format!("an unnamed {}", self.kind),
        }
    }

    fn namespace(&self) -> Option<String> {
        self.metadata["namespace"].as_str().map(String::from)
    }

    fn to_exchange(&self, vhost: &str) -> Result<Json, ManifestError> {
        Ok(json!({
            "vhost": vhost,
            "name": self.required_text("name")?,
            "type": self.text("type")?.unwrap_or("direct"),
            "durable": self.boolean("durable")?.unwrap_or(false),
            "auto_delete": self.boolean("autoDelete")?.unwrap_or(false),
            "arguments": self.table("arguments"),
        }))
    }

    fn to_queue(&self, vhost: &str) -> Result<Json, ManifestError> {
        let mut arguments = self.table("arguments");
        let queue_type = self.text("type")?.unwrap_or_default();
        if !queue_type.is_empty()
            && let Some(fields) = arguments.as_object_mut()
        {
            fields.insert("x-queue-type".into(), queue_type.into());
        }
        Ok(json!({
            "vhost": vhost,
            "name": self.required_text("name")?,
            // From the operator's v1.20, a Queue is durable by default. An Exchange is not.
            "durable": self.boolean("durable")?.unwrap_or(true),
            "auto_delete": self.boolean("autoDelete")?.unwrap_or(false),
            "exclusive": false,
            "arguments": arguments,
        }))
    }

    fn to_binding(&self, vhost: &str) -> Result<Json, ManifestError> {
        Ok(json!({
            "vhost": vhost,
            "source": self.required_text("source")?,
            "destination": self.required_text("destination")?,
            "destination_type": self.required_text("destinationType")?,
            "routing_key": self.text("routingKey")?.unwrap_or_default(),
            "arguments": self.table("arguments"),
        }))
    }

    fn to_policy(&self, vhost: &str, default_apply_to: &str) -> Result<Json, ManifestError> {
        Ok(json!({
            "vhost": vhost,
            "name": self.required_text("name")?,
            "pattern": self.required_text("pattern")?,
            "apply-to": self.text("applyTo")?.unwrap_or(default_apply_to),
            "definition": self.table("definition"),
            "priority": self.spec.get("priority").unwrap_or(&json!(0)),
        }))
    }

    fn to_operator_policy(&self, vhost: &str) -> Result<Json, ManifestError> {
        let policy = self.to_policy(vhost, "queues")?;
        Ok(json!({
            "component": "operator_policy",
            "vhost": vhost,
            "name": policy["name"],
            "value": policy,
        }))
    }

    /// A string in the spec. `None` if the field is absent.
    fn text(&self, field: &'static str) -> Result<Option<&str>, ManifestError> {
        text_in(&self.spec, field)
    }

    fn required_text(&self, field: &'static str) -> Result<&str, ManifestError> {
        self.text(field)?.ok_or(ManifestError::Missing(field))
    }

    fn boolean(&self, field: &'static str) -> Result<Option<bool>, ManifestError> {
        match self.spec.get(field) {
            None => Ok(None),
            Some(Json::Bool(value)) => Ok(Some(*value)),
            Some(_) => Err(ManifestError::NotBoolean(field)),
        }
    }

    /// An object in the spec, such as the arguments. It is empty if the field is absent.
    fn table(&self, field: &str) -> Json {
        match self.spec.get(field) {
            None | Some(Json::Null) => json!({}),
            Some(table) => table.clone(),
        }
    }
}

/// A string in a part of a spec. `None` if the field is absent.
fn text_in<'j>(object: &'j Json, field: &'static str) -> Result<Option<&'j str>, ManifestError> {
    match object.get(field) {
        None => Ok(None),
        Some(Json::String(text)) => Ok(Some(text)),
        Some(Json::Null) => Err(ManifestError::Null(field)),
        Some(other) => {
            let found = other.to_string();
            Err(ManifestError::NotString { field, found })
        }
    }
}
