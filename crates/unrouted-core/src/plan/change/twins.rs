//! Finds the binding that an unbind means, among twins.
//!
//! *Twins* have the same key and destination, and differ only in their arguments. To the broker,
//! arguments of different types are different. The management API lists them as JSON, which loses
//! the types, so twins can *look alike* there.

use super::Objection;
use crate::model::name::Name;
use crate::model::phrase::{count, list};
use crate::model::topology::{Binding, Vhost};
use crate::model::value::{Table, Value};
use crate::routing::route::headers::tables_alike;

/// The binding to unbind, with the argument types that the broker has.
///
/// An operator rarely knows how wide a client made its numbers, and the broker silently ignores an
/// unbind that gets that wrong. So the choice is, in order: an exact match, the only twin that
/// looks like `wanted`, or the only twin of all if `wanted` has no arguments. With none of these,
/// it is an error.
pub(super) fn binding_to_remove(
    vhost: &Vhost,
    source: &Name,
    wanted: &Binding,
) -> Result<Binding, Objection> {
    let twins = Binding::twins_in(vhost.bindings_from(source), wanted.link());
    if twins.contains(wanted) {
        return Ok(wanted.clone());
    }

    let mut candidates = look_alikes(vhost, source, wanted);
    let types_are_given = has_a_type_that_json_lacks(&wanted.arguments);
    if vhost.known.argument_types {
        // The broker's types are known. If the operator gave types too, only an exact match will
        // do, and there was none. So no candidate is left then.
        candidates
            .retain(|twin| !types_are_given && tables_alike(&twin.arguments, &wanted.arguments));
    } else if candidates.len() > 1 || (types_are_given && candidates.len() == 1) {
        // The listing has no types to choose by, so the types in the request decide.
        return Ok(wanted.clone());
    }
    if let [candidate] = candidates[..] {
        return Ok(candidate.clone());
    }

    // No single twin looks like `wanted`. Only a lone twin can still be meant, and only if the
    // operator gave no arguments.
    match twins {
        [] => Err(Objection::Mistaken(format!(
            "exchange {source} has no binding {wanted}. Check the key and the destination"
        ))),
        [only] if wanted.arguments.is_empty() => Ok(only.clone()),
        _ => {
            let describe = if vhost.known.argument_types {
                describe_with_types
            } else {
                Table::to_string
            };
            Err(Objection::Mistaken(format!(
                "the arguments do not identify one binding. Exchange {source} has {} with key {} \
                 to {}, with the arguments {}. Give the arguments of the binding to remove",
                count(twins.len(), "binding"),
                wanted.key,
                wanted.destination,
                list(twins.iter().map(|twin| describe(&twin.arguments)))
            )))
        }
    }
}

/// Removes `binding`, or else one that looks like it. Without their types two twins can be equal,
/// and then only one of them is removed.
pub(super) fn remove_one(bindings: &mut Vec<Binding>, binding: &Binding) {
    let is_look_alike = |other: &Binding| {
        other.link() == binding.link() && look_alike(&other.arguments, &binding.arguments)
    };
    let exact = bindings.iter().position(|other| other == binding);
    if let Some(position) = exact.or_else(|| bindings.iter().position(is_look_alike)) {
        bindings.remove(position);
    }
}

/// The listed bindings that look like this one.
pub(super) fn look_alikes<'v>(
    vhost: &'v Vhost,
    source: &Name,
    binding: &Binding,
) -> Vec<&'v Binding> {
    Binding::twins_in(vhost.bindings_from(source), binding.link())
        .iter()
        .filter(|twin| look_alike(&twin.arguments, &binding.arguments))
        .collect()
}

/// Whether two tables are the same, apart from the types that JSON loses.
fn look_alike(left: &Table, right: &Table) -> bool {
    tables_alike(&table_as_listed(left), &table_as_listed(right))
}

fn table_as_listed(table: &Table) -> Table {
    table
        .iter()
        .map(|(name, value)| (name.clone(), value_as_listed(value)))
        .collect()
}

/// The management API lists void as the string "undefined".
fn value_as_listed(value: &Value) -> Value {
    match value {
        Value::Void => Value::text("undefined"),
        Value::Array(items) => Value::Array(items.iter().map(value_as_listed).collect()),
        Value::Table(table) => Value::Table(table_as_listed(table)),
        other => other.clone(),
    }
}

/// Whether a value would change on its way through JSON. An operator who gives such a type knows
/// the types, and means no binding that has other types.
pub(super) fn has_a_type_that_json_lacks(table: &Table) -> bool {
    table
        .iter()
        .any(|(_, value)| Value::from_json(&value.to_json()) != *value)
}

/// The arguments as text, such as `{"n": signedint 3}`. The types have the names that the command
/// line accepts.
pub(super) fn describe_with_types(table: &Table) -> String {
    let fields: Vec<String> = table
        .iter()
        .map(|(name, value)| format!("{name}: {}", value_with_type(value)))
        .collect();
    format!("{{{}}}", fields.join(", "))
}

fn value_with_type(value: &Value) -> String {
    let type_name = match value {
        Value::Void => return value.to_string(),
        Value::Table(table) => return describe_with_types(table),
        Value::Array(items) => {
            let items: Vec<String> = items.iter().map(value_with_type).collect();
            return format!("[{}]", items.join(", "));
        }
        Value::Bool(_) => "bool",
        Value::Byte(_) => "byte",
        Value::UnsignedByte(_) => "unsignedbyte",
        Value::Short(_) => "short",
        Value::UnsignedShort(_) => "unsignedshort",
        Value::SignedInt(_) => "signedint",
        Value::UnsignedInt(_) => "unsignedint",
        Value::Long(_) => "long",
        Value::Float(_) => "float32",
        Value::Double(_) => "double",
        Value::Decimal(..) => "decimal",
        Value::Timestamp(_) => "timestamp",
        Value::LongStr(_) => "string",
        Value::Binary(_) => "binary",
        Value::Opaque(_) => "term",
    };
    format!("{type_name} {value}")
}
