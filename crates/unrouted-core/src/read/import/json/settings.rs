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

/// The sections of an export that are read here, with the kinds of setting that each holds. A
/// section is a field at the top of the export, whose value is a list of objects.
const SECTIONS: [(&str, &[SettingKind]); 3] = [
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

/// Whether this JSON has at least one valid link or permission. It is not enough to find a section
/// such as `permissions`, because unrelated JSON can use the same name.
pub(super) fn has_settings(export: &JsonObject<'_>) -> bool {
    SECTIONS.iter().any(|(section, _)| {
        let objects = export.objects(section).unwrap_or_default();
        objects
            .iter()
            .any(|object| matches!(setting(section, object), Ok(Some(_))))
    })
}

/// Adds the links, permissions and users of an export to `settings`. A section that is absent or
/// null is skipped, so its kinds of setting stay unread.
///
/// `vhosts` are those that the export is about, and `default_vhost` is for objects that name none.
/// A vhost is `None` if the input does not name it. Which vhost that is gets decided later, when
/// all inputs are merged.
pub(super) fn read_export(
    settings: &mut VhostSettings,
    input: &InputText,
    export: &JsonObject<'_>,
    vhosts: &[Option<Name>],
    default_vhost: Option<&Name>,
) -> Result<(), ImportError> {
    for (section, kinds) in SECTIONS {
        let Some(value) = export.raw(section).filter(|value| value.get() != "null") else {
            continue;
        };
        let Some(items) = export.get::<Vec<&RawValue>>(section) else {
            let message = format!("`{section}` is not a list. Export the definitions again");
            return Err(invalid(input, value, message));
        };
        let mut found = read_items(input, section, &items, default_vhost)?;
        // Each kind gets a list, even an empty one. An empty list records that `vhosts` have no
        // setting of that kind, which is not the same as unread.
        for &kind in kinds {
            let of_kind = found.extract_if(.., |(_, setting)| setting.kind() == kind);
            settings.add_list(SettingList {
                kind,
                vhosts: vhosts.to_vec(),
                items: of_kind.collect(),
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

/// The settings that the items of a section declare, each with its vhost.
fn read_items(
    input: &InputText,
    section: &str,
    items: &[&RawValue],
    default_vhost: Option<&Name>,
) -> Result<Vec<(Option<Name>, DeclaredSetting)>, ImportError> {
    let mut found = Vec::new();
    for item in items {
        let Ok(object) = serde_json::from_str::<JsonObject>(item.get()) else {
            let message = format!("an item of `{section}` is not an object. Correct or remove it");
            return Err(invalid(input, item, message));
        };
        match setting(section, &object) {
            Ok(None) => {}
            Ok(Some(setting)) => {
                let vhost = object.get("vhost").or_else(|| default_vhost.cloned());
                found.push((vhost, setting));
            }
            Err(MissingField(name)) => {
                let message =
                    format!("an item of `{section}` has no string `{name}`. Correct or remove it");
                return Err(invalid(input, item, message));
            }
        }
    }
    Ok(found)
}

/// The setting that one object of a section declares. `None` for a parameter that is not a link,
/// such as an operator policy.
fn setting(
    section: &str,
    object: &JsonObject<'_>,
) -> Result<Option<DeclaredSetting>, MissingField> {
    let text = |field| object.get::<Name>(field).ok_or(MissingField(field));
    let setting = match section {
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
        // The only other section is "parameters".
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

/// A parameter's `value`. The API and exports give it as JSON, and rabbitmqctl as a string that
/// holds JSON.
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
