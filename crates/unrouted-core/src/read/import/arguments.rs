//! Reads the arguments of an object, or a policy's definition, as rabbitmqctl prints them.
//!
//! A listing is the text or CSV that `rabbitmqctl list_*` prints. A table is an AMQP field table:
//! names with typed values.

use serde_json::Value as Json;

use crate::model::value::{Table, Value};
use crate::read::term::printed::{Characters, Parser};

/// Reads a cell of a text or CSV listing. It holds Erlang terms without their AMQP types, or JSON
/// for a policy's definition.
pub(super) fn table_from_cell(cell: &str) -> Option<Table> {
    if cell.is_empty() {
        return Some(Table::default());
    }
    if cell.starts_with('{') {
        let fields = serde_json::from_str(cell).ok()?;
        return Some(Table::from_json(&fields));
    }
    let mut parser = Parser::new(cell, 0, Characters::Unicode);
    let term = parser.term().ok()?;
    let after_term = &cell[parser.offset()..];
    if !after_term.trim().is_empty() {
        return None;
    }
    term.as_untyped_table()
}

/// Reads rabbitmqctl's JSON form of a table, which is `[[name, type, value], ...]`.
pub(super) fn table_from_triples(triples: &[Json]) -> Option<Table> {
    let mut fields = Vec::new();
    for triple in triples {
        let [Json::String(name), Json::String(type_name), value] = triple.as_array()?.as_slice()
        else {
            return None;
        };
        fields.push((name.as_str().into(), typed_value(type_name, value)?));
    }
    Some(fields.into())
}

fn typed_value(type_name: &str, value: &Json) -> Option<Value> {
    match (type_name, value) {
        ("void", _) => Some(Value::Void),
        ("table", Json::Array(triples)) => table_from_triples(triples).map(Value::Table),
        // rabbitmqctl prints an array as an object with the types as keys. That loses the order
        // of the items, and all but one item of each type.
        ("array", Json::Object(items_by_type)) => {
            let mut items = Vec::new();
            for (type_name, item) in items_by_type {
                items.push(typed_value(type_name, item)?);
            }
            Some(Value::Array(items))
        }
        ("timestamp", _) => value.as_u64().map(Value::Timestamp),
        _ => Some(Value::from_json(value)),
    }
}
