//! Reads links, permissions and users from an export, and links from a saved list of parameters.
//!
//! These objects hold passwords and hashes, so no message here quotes one of them.

use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::parse::JsonObject;
use crate::model::links::LinkComponent;
use crate::model::name::Name;
use crate::model::permissions::{BrokerUser, TopicPermission, UserPermission};
use crate::model::value::Value;
use crate::read::import::error::{ImportError, ImportErrorKind};
use crate::read::import::input::InputText;
use crate::read::import::vhost_settings::{
    DeclaredSetting, SettingKind, SettingList, VhostSettings,
};
use crate::read::links::LinkParameter;

/// The lists of an export that are read here, with the kinds of setting that each holds.
const LISTS: [(&str, &[SettingKind]); 3] = [
    (
        "parameters",
        &[
            SettingKind::Link(LinkComponent::Shovel),
            SettingKind::Link(LinkComponent::Upstream),
            SettingKind::Link(LinkComponent::UpstreamSet),
        ],
    ),
    ("permissions", &[SettingKind::Permission]),
    ("topic_permissions", &[SettingKind::TopicPermission]),
];

/// A field that an object needs is absent, or is not a string.
struct MissingField(&'static str);

/// Whether this is a part of an export that has links or permissions. Other JSON has fields of
/// the same names, so their objects must look right too.
pub(super) fn has_settings(export: &JsonObject<'_>) -> bool {
    LISTS.iter().any(|(field, _)| {
        let objects = export.objects(field).unwrap_or_default();
        objects
            .iter()
            .any(|object| matches!(setting(field, object), Ok(Some(_))))
    })
}

/// `vhosts` are those that the export is about. `default_vhost` is for objects that name none.
pub(super) fn read_export(
    settings: &mut VhostSettings,
    input: &InputText,
    export: &JsonObject<'_>,
    vhosts: &[Option<Name>],
    default_vhost: Option<&Name>,
) -> Result<(), ImportError> {
    for (field, kinds) in LISTS {
        let Some(list) = export.raw(field).filter(|list| list.get() != "null") else {
            continue;
        };
        let Some(items) = export.get::<Vec<&RawValue>>(field) else {
            let message = format!("`{field}` is not a list. Export the definitions again");
            return Err(invalid(input, list, message));
        };
        let mut found = read_items(input, field, &items, default_vhost)?;
        for &kind in kinds {
            let items = found.extract_if(.., |(_, setting)| setting.kind() == kind);
            settings.add_list(SettingList {
                kind,
                vhosts: vhosts.to_vec(),
                items: items.collect(),
            });
        }
    }
    for object in export.objects("users").unwrap_or_default() {
        if let Some(name) = object.get("name") {
            let tags = object.get::<Json>("tags").unwrap_or_default();
            settings.add_user(BrokerUser::from_json(name, &tags));
        }
    }
    Ok(())
}

/// Reads the API's or rabbitmqctl's list of parameters. Returns whether it has any link.
///
/// The list may be of one component or one vhost, so it does not show that a vhost has no links.
pub(super) fn read_parameters(
    settings: &mut VhostSettings,
    input: &InputText,
    items: &[&RawValue],
    default_vhost: Option<&Name>,
) -> Result<bool, ImportError> {
    let first = items.first().map(|item| serde_json::from_str(item.get()));
    let is_parameter =
        |object: JsonObject<'_>| object.raw("component").is_some() && object.raw("value").is_some();
    if !first.and_then(Result::ok).is_some_and(is_parameter) {
        return Ok(false);
    }
    let links = read_items(input, "parameters", items, default_vhost)?;
    let has_links = !links.is_empty();
    for (vhost, link) in links {
        settings.add(vhost, link);
    }
    Ok(has_links)
}

fn read_items(
    input: &InputText,
    field: &str,
    items: &[&RawValue],
    default_vhost: Option<&Name>,
) -> Result<Vec<(Option<Name>, DeclaredSetting)>, ImportError> {
    let mut found = Vec::new();
    for item in items {
        let Ok(object) = serde_json::from_str::<JsonObject>(item.get()) else {
            let message = format!("an item of `{field}` is not an object. Correct or remove it");
            return Err(invalid(input, item, message));
        };
        match setting(field, &object) {
            Ok(None) => {}
            Ok(Some(setting)) => {
                let vhost = object.get("vhost").or_else(|| default_vhost.cloned());
                found.push((vhost, setting));
            }
            Err(MissingField(name)) => {
                let message =
                    format!("an item of `{field}` has no string `{name}`. Correct or remove it");
                return Err(invalid(input, item, message));
            }
        }
    }
    Ok(found)
}

/// `None` for a parameter that declares no link.
fn setting(list: &str, object: &JsonObject<'_>) -> Result<Option<DeclaredSetting>, MissingField> {
    let text = |field| object.get::<Name>(field).ok_or(MissingField(field));
    let setting = match list {
        "permissions" => DeclaredSetting::Permission(UserPermission {
            user: text("user")?,
            configure: text("configure")?,
            write: text("write")?,
            read: text("read")?,
        }),
        "topic_permissions" => DeclaredSetting::TopicPermission(TopicPermission {
            user: text("user")?,
            exchange: text("exchange")?,
            write: text("write")?,
            read: text("read")?,
        }),
        _ => {
            let component = object.get::<Name>("component").unwrap_or_default();
            let Some(component) = LinkComponent::named(&component) else {
                return Ok(None);
            };
            let value = parameter_value(object);
            DeclaredSetting::Link(LinkParameter::new(component, text("name")?, &value))
        }
    };
    Ok(Some(setting))
}

/// rabbitmqctl gives the value as a string that holds JSON.
fn parameter_value(parameter: &JsonObject<'_>) -> Value {
    let json = match parameter.get("value").unwrap_or_default() {
        Json::String(text) => serde_json::from_str(&text).unwrap_or_default(),
        json => json,
    };
    Value::from_json(&json)
}

fn invalid(input: &InputText, value: &RawValue, message: String) -> ImportError {
    let offset = input.offset_of(value.get());
    input.error(offset, ImportErrorKind::Invalid, message)
}
