//! Which binding an unbind means. Twins have the same key and destination, and differ only in their arguments.

use super::Objection;
use crate::model::name::Name;
use crate::model::phrase::list;
use crate::model::topology::{Binding, Vhost};
use crate::model::value::{Table, Value};
use crate::routing::route::headers::tables_alike;

/// Whether the two may be the same but for types that JSON loses.
pub(super) fn look_alike(left: &Table, right: &Table) -> bool {
    tables_alike(&as_listed(left), &as_listed(right))
}

fn as_listed(table: &Table) -> Table {
    table
        .iter()
        .map(|(name, value)| (name.clone(), value_as_listed(value)))
        .collect()
}

fn value_as_listed(value: &Value) -> Value {
    match value {
        Value::Void => Value::text("undefined"),
        Value::Array(items) => Value::Array(items.iter().map(value_as_listed).collect()),
        Value::Table(table) => Value::Table(as_listed(table)),
        other => other.clone(),
    }
}

/// The listed bindings that look like this one.
pub(super) fn look_alikes<'v>(
    vhost: &'v Vhost,
    source: &Name,
    binding: &Binding,
) -> Vec<&'v Binding> {
    let twins = Binding::twins_in(vhost.bindings_from(source), binding.link());
    twins
        .iter()
        .filter(|twin| look_alike(&twin.arguments, &binding.arguments))
        .collect()
}

/// Whoever gives such a type knows the types, and means no binding that has others.
pub(super) fn has_a_type_that_json_lacks(table: &Table) -> bool {
    table
        .iter()
        .any(|(_, value)| Value::from_json(&value.to_json()) != *value)
}

/// Nobody knows how wide a client made its numbers, and a broker quietly ignores an unbind that gets that wrong.
pub(super) fn the_one_meant(
    vhost: &Vhost,
    source: &Name,
    wanted: &Binding,
) -> Result<Binding, Objection> {
    let twins = Binding::twins_in(vhost.bindings_from(source), wanted.link());
    if twins.contains(wanted) {
        return Ok(wanted.clone());
    }
    let mut candidates = look_alikes(vhost, source, wanted);
    let is_exact = has_a_type_that_json_lacks(&wanted.arguments);
    if vhost.known.argument_types {
        candidates.retain(|twin| !is_exact && tables_alike(&twin.arguments, &wanted.arguments));
    } else if candidates.len() > 1 || (is_exact && candidates.len() == 1) {
        // The listing cannot choose, so the types that were given do.
        return Ok(wanted.clone());
    }
    match (candidates.as_slice(), twins) {
        ([one], _) => Ok((*one).clone()),
        (_, [only]) if wanted.arguments.is_empty() => Ok(only.clone()),
        (_, []) => Err(Objection::Mistaken(format!(
            "exchange {source} has no binding {wanted}"
        ))),
        _ => {
            let show = if vhost.known.argument_types {
                with_types
            } else {
                Table::to_string
            };
            Err(Objection::Mistaken(format!(
                "exchange {source} binds {} with key {} with the arguments {}; choose one with --argument",
                wanted.destination,
                wanted.key,
                list(twins.iter().map(|twin| show(&twin.arguments)))
            )))
        }
    }
}

/// Such as `{"n": signedint 3}`. The types have the names that `--argument` takes.
pub(super) fn with_types(table: &Table) -> String {
    let fields: Vec<String> = table
        .iter()
        .map(|(name, value)| format!("{name}: {}", value_with_type(value)))
        .collect();
    format!("{{{}}}", fields.join(", "))
}

fn value_with_type(value: &Value) -> String {
    let type_name = match value {
        Value::Void => return value.to_string(),
        Value::Table(table) => return with_types(table),
        Value::Array(items) => {
            return format!(
                "[{}]",
                items
                    .iter()
                    .map(value_with_type)
                    .collect::<Vec<_>>()
                    .join(", ")
            );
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
