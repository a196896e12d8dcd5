//! Reads a definitions export, of the whole cluster or of one vhost.
//!
//! The export is the JSON that `rabbitmqctl export_definitions` or the management UI saves.

use std::collections::BTreeSet;

use serde_json::value::RawValue;

use super::parse::{JsonObject, add_items, parse};
use super::settings;
use crate::model::name::Name;
use crate::model::unmodelled::{Unmodelled, UnmodelledKind};
use crate::read::import::Importer;
use crate::read::import::columns::ObjectKind;
use crate::read::import::context::OutputContext;
use crate::read::import::error::ImportError;
use crate::read::import::fields::{ObjectFields, SourceFormat};
use crate::read::import::input::InputText;
use crate::read::import::object_list::ObjectList;

/// The fields of an export that list the objects of the topology.
const OBJECT_LISTS: [(&str, ObjectKind); 4] = [
    ("exchanges", ObjectKind::Exchanges),
    ("queues", ObjectKind::Queues),
    ("bindings", ObjectKind::Bindings),
    ("policies", ObjectKind::Policies),
];

pub(super) fn is_export(object: &JsonObject<'_>) -> bool {
    OBJECT_LISTS
        .iter()
        .any(|(field, _)| object.objects(field).is_some())
        || object.objects("vhosts").is_some()
}

/// Adds everything in an export to the importer. `context` is what the command above it said.
pub(super) fn read(
    importer: &mut Importer,
    input: &InputText,
    export: &JsonObject<'_>,
    context: &OutputContext,
) -> Result<(), ImportError> {
    let exported_vhost = exported_vhost(export, context);
    let vhosts = export.objects("vhosts").unwrap_or_default();
    let new_list = |kind| {
        let mut list = ObjectList::new(
            input,
            kind,
            SourceFormat::Definitions,
            exported_vhost.clone(),
        );
        list.other_vhosts = vhosts
            .iter()
            .filter_map(|vhost| vhost.get("name"))
            .collect();
        list
    };

    let first_list = importer.lists.len();
    // A list is added even if the export lacks its field. The export then counts as having no
    // objects of that kind.
    for (field, kind) in OBJECT_LISTS {
        let mut list = new_list(kind);
        if let Some(value) = export.raw(field) {
            let items: Vec<&RawValue> = parse(input, value)?;
            add_items(input, &items, &mut list)?;
        }
        importer.lists.push(list);
    }
    let mut operator_policies = new_list(ObjectKind::OperatorPolicies);
    add_operator_policies(input, export, &mut operator_policies)?;
    importer.lists.push(operator_policies);

    let about = vhosts_of(&importer.lists[first_list..]);
    let default_vhost = exported_vhost.as_ref();
    settings::read_export(&mut importer.settings, input, export, &about, default_vhost)?;

    // An export of the cluster gives a default queue type in each entry of `vhosts`. An export of
    // one vhost gives it at the top.
    for vhost in &vhosts {
        if let Some(queue_type) = default_queue_type(vhost) {
            importer
                .default_queue_types
                .insert(vhost.get("name"), queue_type);
        }
    }
    if let Some(queue_type) = default_queue_type(export) {
        importer
            .default_queue_types
            .insert(exported_vhost.clone(), queue_type);
    }
    let fallback_vhost = exported_vhost.unwrap_or_else(|| "/".into());
    count_unmodelled(export, &fallback_vhost, &mut importer.unmodelled);
    if importer.rabbitmq_version.is_none() {
        importer.rabbitmq_version = export
            .get("rabbitmq_version")
            .or_else(|| export.get("rabbit_version"));
    }
    if importer.cluster.is_none() {
        importer.cluster = cluster_name(export);
    }
    Ok(())
}

/// Reads a part of an export that has only links, permissions or users. It says nothing about
/// exchanges and queues.
pub(super) fn read_settings(
    importer: &mut Importer,
    input: &InputText,
    export: &JsonObject<'_>,
    context: &OutputContext,
) -> Result<(), ImportError> {
    let vhost = exported_vhost(export, context);
    let mut operator_policies = ObjectList::new(
        input,
        ObjectKind::OperatorPolicies,
        SourceFormat::Definitions,
        vhost.clone(),
    );
    add_operator_policies(input, export, &mut operator_policies)?;
    if operator_policies.object_count() > 0 {
        importer.lists.push(operator_policies);
    }
    settings::read_export(&mut importer.settings, input, export, &[], vhost.as_ref())
}

/// The vhost of an export of one vhost, whose objects do not name it. `None` if neither the export
/// nor the command above it names a vhost.
fn exported_vhost(export: &JsonObject<'_>, context: &OutputContext) -> Option<Name> {
    export
        .get("original_vhost_name")
        .or_else(|| context.vhost.clone())
}

/// The vhosts that an export's lists are about. `None` stands for a vhost that is not named.
fn vhosts_of(lists: &[ObjectList]) -> Vec<Option<Name>> {
    let named = lists.iter().flat_map(ObjectList::named_vhosts);
    let mut vhosts: BTreeSet<Option<Name>> = named.cloned().map(Some).collect();
    if vhosts.is_empty() || lists.iter().any(ObjectList::has_objects_without_vhost) {
        vhosts.insert(None);
    }
    vhosts.into_iter().collect()
}

/// Adds the operator policies to `list`. An export has them among its `parameters`, with most
/// fields below `value`.
fn add_operator_policies(
    input: &InputText,
    export: &JsonObject<'_>,
    list: &mut ObjectList,
) -> Result<(), ImportError> {
    for parameter in export.objects("parameters").unwrap_or_default() {
        if parameter.get("component") != Some("operator_policy") {
            continue;
        }
        let mut policy = ObjectFields(parameter.get("value").unwrap_or_default());
        for field in ["name", "vhost"] {
            if let Some(value) = parameter.get(field) {
                policy.0.insert(field.to_owned(), value);
            }
        }
        if let Err(error) = list.add(&policy) {
            let message = format!(
                "an operator policy is not valid: {error}. Correct it under `parameters`, or \
                 export the definitions again"
            );
            return Err(ImportError::in_input(&input.name, message).caused_by(error));
        }
    }
    Ok(())
}

/// A vhost's default queue type. `vhost` is an entry of `vhosts`, or the export of one vhost.
fn default_queue_type(vhost: &JsonObject<'_>) -> Option<Name> {
    // The broker reads only the metadata when it imports definitions, so that value wins.
    if let Some(metadata) = vhost.get::<JsonObject>("metadata")
        && let Some(queue_type) = metadata.get("default_queue_type")
    {
        return Some(queue_type);
    }
    vhost.get("default_queue_type")
}

fn cluster_name(export: &JsonObject<'_>) -> Option<Name> {
    let parameters = export.objects("global_parameters")?;
    let parameter = parameters
        .iter()
        .find(|parameter| parameter.get("name") == Some("cluster_name"))?;
    parameter.get("value")
}

/// Counts the shovels, federation upstreams and permissions in each vhost.
fn count_unmodelled(export: &JsonObject<'_>, fallback_vhost: &Name, counts: &mut Unmodelled) {
    // Permissions have no `component` field, so `None` selects all of them.
    let mut add = |kind, field: &str, component: Option<&str>| {
        let Some(objects) = export.objects(field) else {
            return;
        };
        let vhosts = objects
            .iter()
            .filter(|object| object.get::<&str>("component") == component)
            .map(|object| {
                object
                    .get("vhost")
                    .unwrap_or_else(|| fallback_vhost.clone())
            });
        counts.add(kind, vhosts);
    };
    add(UnmodelledKind::Shovel, "parameters", Some("shovel"));
    add(
        UnmodelledKind::FederationUpstream,
        "parameters",
        Some("federation-upstream"),
    );
    add(UnmodelledKind::Permission, "permissions", None);
    add(UnmodelledKind::TopicPermission, "topic_permissions", None);
}
