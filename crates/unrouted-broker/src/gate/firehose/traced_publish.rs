//! Reads what the firehose says about one publish.
//!
//! The *firehose* is RabbitMQ's tracing: while it is on, a node sends a copy of each publish, with
//! the queues that it was routed to.

use unrouted_core::{Name, Table, Value};

/// One publish, as the firehose reports it.
#[derive(Default)]
pub(in crate::gate) struct TracedPublish {
    pub(in crate::gate) exchange: Name,
    pub(in crate::gate) routing_key: Name,
    pub(in crate::gate) headers: Table,
    pub(in crate::gate) message_id: Name,
    /// The queues that it was routed to.
    pub(in crate::gate) queues: Vec<Name>,
    pub(in crate::gate) user: Name,
    pub(in crate::gate) connection: Name,
}

impl TracedPublish {
    /// The firehose describes a publish in the headers of its copy.
    pub(super) fn from_headers(headers: &Table) -> Self {
        let properties = table_field(headers, "properties");
        // The first is the key of the publish. Any others come from its `CC` and `BCC` headers.
        let routing_keys = text_list_field(headers, "routing_keys");
        Self {
            exchange: text_field(headers, "exchange_name"),
            routing_key: routing_keys.into_iter().next().unwrap_or_default(),
            headers: table_field(&properties, "headers"),
            message_id: text_field(&properties, "message_id"),
            queues: text_list_field(headers, "routed_queues"),
            user: text_field(headers, "user"),
            connection: text_field(headers, "connection"),
        }
    }
}

fn text_field(table: &Table, name: &str) -> Name {
    table
        .get(name)
        .and_then(Value::as_text)
        .cloned()
        .unwrap_or_default()
}

fn text_list_field(table: &Table, name: &str) -> Vec<Name> {
    match table.get(name) {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_text).cloned().collect(),
        _ => Vec::new(),
    }
}

fn table_field(table: &Table, name: &str) -> Table {
    match table.get(name) {
        Some(Value::Table(inner)) => inner.clone(),
        _ => Table::default(),
    }
}
