//! Reads JSON: a snapshot, a definitions export, a reply of the API, or rabbitmqctl's output.
//!
//! In a pasted terminal session, the `context` is what the command above the JSON says about it. A
//! list's `extent` says how complete the list is.

mod definitions;
mod parse;
mod settings;

use serde_json::value::RawValue;

pub(super) use parse::value_at;

use super::columns::ObjectKind;
use super::context::OutputContext;
use super::error::{ImportError, ImportErrorKind};
use super::fields::{ObjectFields, SourceFormat, guess_kind};
use super::input::InputText;
use super::object_list::{ObjectList, PageOfReply};
use super::{Importer, SavedSnapshot};
use crate::model::name::Name;
use crate::model::phrase::excerpt;
use crate::model::snapshot::{self, Snapshot};
use crate::model::topology::Extent;
use parse::{JsonObject, add_items, parse};

/// What messages call JSON that is of no use here.
pub(super) const OTHER_JSON: &str = "JSON, but not a snapshot, a definitions export, or a list of \
                                     exchanges, queues, bindings or policies";

/// The kind of a list is judged by this many of its first objects.
const OBJECTS_TO_JUDGE_BY: usize = 200;

/// How the name of a file of operator policies starts, in lower case and with `-` for `_`.
const OPERATOR_POLICY_FILES: [&str; 3] = [
    "operator-policies",
    "list-operator-policies",
    "api-operator-policies",
];

/// Keys that an operator policy cannot have.
const REGULAR_POLICY_KEYS: [&str; 3] = [
    "alternate-exchange",
    "dead-letter-exchange",
    "dead-letter-routing-key",
];

/// Adds `value`, which was found at `offset`, to the importer. Returns whether it was of use.
///
/// An array is tried as a list of parameters, and then as a list of objects. An object is tried, in
/// this order, as a snapshot, an error of the API, a page of a reply, a definitions export, a part
/// of an export with only links or permissions, and a reply about one object.
pub(super) fn read(
    importer: &mut Importer,
    input: &InputText,
    offset: usize,
    value: &RawValue,
    context: &OutputContext,
) -> Result<bool, ImportError> {
    let list = if value.get().starts_with('[') {
        let items: Vec<&RawValue> = parse(input, value)?;
        let vhost = context.vhost.as_ref();
        if settings::read_parameters(&mut importer.settings, input, &items, vhost)? {
            return Ok(true);
        }
        read_list(input, &items, context)?
    } else {
        let object: JsonObject = parse(input, value)?;
        if object.get("format") == Some(snapshot::FORMAT) {
            require_known_snapshot_version(input, offset, &object)?;
            importer.snapshots.push(read_snapshot(input, value)?);
            return Ok(true);
        }
        refuse_api_error(input, offset, &object)?;
        if let Some(items) = object.get::<Vec<&RawValue>>("items")
            && let Some(total_count) = object.get("total_count")
        {
            read_page(input, &items, total_count, context)?
        } else if definitions::is_export(&object) {
            definitions::read(importer, input, &object, context)?;
            return Ok(true);
        } else if settings::has_settings(&object) {
            definitions::read_settings(importer, input, &object, context)?;
            return Ok(true);
        } else {
            read_single_object(input, value, &object)?
        }
    };
    let Some(list) = list else {
        return Ok(false);
    };
    importer.lists.push(list);
    Ok(true)
}

/// Reads a reply that is known to be the complete list of one kind of object in a vhost. It is an
/// error if `kind` is `None`.
pub(super) fn read_api_reply(
    input: &InputText,
    kind: Option<ObjectKind>,
    vhost: &Name,
) -> Result<ObjectList, ImportError> {
    let items: Vec<&RawValue> = parse(input, value_at(input, 0)?)?;
    let Some(kind) = kind else {
        let message = format!("this is {OTHER_JSON}");
        return Err(input.error(0, ImportErrorKind::Unrecognised, message));
    };
    let mut list = ObjectList::new(input, kind, SourceFormat::Api, Some(vhost.clone()));
    add_items(input, &items, &mut list)?;
    Ok(list)
}

fn require_known_snapshot_version(
    input: &InputText,
    offset: usize,
    file: &JsonObject<'_>,
) -> Result<(), ImportError> {
    let Some(version) = file.get::<u64>("version") else {
        let message = "the snapshot has no `version` field with a number. Take the snapshot again";
        return Err(input.error(offset, ImportErrorKind::Invalid, message));
    };
    if version != snapshot::FORMAT_VERSION {
        let message = format!(
            "this snapshot has format {version}, but this release reads only format {}. \
             To read it, upgrade unrouted",
            snapshot::FORMAT_VERSION
        );
        return Err(input.error(offset, ImportErrorKind::UnsupportedVersion, message));
    }
    Ok(())
}

fn read_snapshot(input: &InputText, value: &RawValue) -> Result<SavedSnapshot, ImportError> {
    let mut snapshot: Snapshot = parse(input, value)?;
    snapshot.restore_order();
    Ok(SavedSnapshot {
        input_name: input.name.clone(),
        snapshot,
    })
}

/// Fails if the object is the management API's `{"error": ..., "reason": ...}`.
fn refuse_api_error(
    input: &InputText,
    offset: usize,
    reply: &JsonObject<'_>,
) -> Result<(), ImportError> {
    let Some(error) = reply.get::<String>("error") else {
        return Ok(());
    };
    let reason: String = reply.get("reason").unwrap_or_default();
    let message = format!(
        "this looks like an error from the management API, `{}`. Fix its cause, and save the \
         reply again",
        excerpt(&format!("{error} {reason}"), 100)
    );
    Err(input.error(offset, ImportErrorKind::Incomplete, message))
}

/// Reads one page of a paged reply of the API. All pages together have `total_count` objects.
fn read_page(
    input: &InputText,
    items: &[&RawValue],
    total_count: usize,
    context: &OutputContext,
) -> Result<Option<ObjectList>, ImportError> {
    let mut list = read_list(input, items, context)?;
    if let Some(list) = &mut list {
        list.page = Some(PageOfReply { total_count });
    }
    Ok(list)
}

/// Reads the API's reply about one object. Such a reply says nothing about which other objects
/// exist, so their list counts as unread.
fn read_single_object(
    input: &InputText,
    value: &RawValue,
    object: &JsonObject<'_>,
) -> Result<Option<ObjectList>, ImportError> {
    let Some(mut list) = read_list(input, &[value], &OutputContext::default())? else {
        return Ok(None);
    };
    // The API always names the object's vhost, so this JSON only looks like one of its replies.
    if object.raw("vhost").is_none() {
        return Ok(None);
    }
    list.extent = Extent::Unread;
    Ok(Some(list))
}

/// Returns `None` if the items are not exchanges, queues, bindings or policies.
fn read_list(
    input: &InputText,
    items: &[&RawValue],
    context: &OutputContext,
) -> Result<Option<ObjectList>, ImportError> {
    let first_objects: Vec<ObjectFields> = items
        .iter()
        .take(OBJECTS_TO_JUDGE_BY)
        .map_while(|item| serde_json::from_str(item.get()).ok())
        .map(ObjectFields)
        .collect();
    let Some(kind) = kind_of_list(input, &first_objects, context) else {
        return Ok(None);
    };
    // The API names the vhost in each object. Only rabbitmqctl has the field `source_name`.
    let format = match first_objects.first() {
        Some(first) if first.has("vhost") && !first.has("source_name") => SourceFormat::Api,
        _ => SourceFormat::CtlJson,
    };
    let mut list = ObjectList::new(input, kind, format, context.vhost.clone());
    add_items(input, items, &mut list)?;
    // Only the API's complete list of bindings has those of the default exchange. A list without
    // them has the bindings of one exchange or queue, so like an export it is not complete.
    if kind == ObjectKind::Bindings
        && format == SourceFormat::Api
        && !list.has_bindings_of_default_exchange()
    {
        list.extent = Extent::Exported;
    }
    Ok(Some(list))
}

/// The kind of object in a list, from its fields and from the command above it.
///
/// The fields decide for bindings and policies. In any other case the command decides, if it names
/// a kind. The output of an unrelated command has no kind.
fn kind_of_list(
    input: &InputText,
    first_objects: &[ObjectFields],
    context: &OutputContext,
) -> Option<ObjectKind> {
    match guess_kind(first_objects) {
        Some(ObjectKind::Policies) if are_operator_policies(input, first_objects, context) => {
            Some(ObjectKind::OperatorPolicies)
        }
        // Exchanges and queues can have the same fields, so the command is the better evidence.
        Some(ObjectKind::Exchanges | ObjectKind::Queues) | None if context.kind.is_some() => {
            context.kind
        }
        _ if context.is_unrelated => None,
        guess => guess,
    }
}

/// Whether these are operator policies, which have the same fields as regular ones. The command
/// tells them apart, or else the name of the file does.
fn are_operator_policies(
    input: &InputText,
    policies: &[ObjectFields],
    context: &OutputContext,
) -> bool {
    if let Some(kind) = context.kind {
        return kind == ObjectKind::OperatorPolicies;
    }
    let file_name = input.file_name().to_lowercase().replace('_', "-");
    OPERATOR_POLICY_FILES
        .iter()
        .any(|start| file_name.starts_with(start))
        && !policies.iter().any(must_be_regular_policy)
}

fn must_be_regular_policy(policy: &ObjectFields) -> bool {
    let Some(definition) = policy.0.get("definition") else {
        return false;
    };
    REGULAR_POLICY_KEYS
        .iter()
        .any(|key| definition.get(key).is_some())
}
