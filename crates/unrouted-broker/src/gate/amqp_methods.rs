//! Turns changes and declarations into AMQP methods. It fails for what AMQP cannot carry exactly.

use unrouted_core::plan::{Change, Declaration};
use unrouted_core::{Binding, Exchange, Name, Queue, Table};
use unrouted_publisher::wire;
use unrouted_publisher::wire::protocol::{AMQPClass, exchange, queue};
use unrouted_publisher::wire::types::{FieldTable, ShortString};
use unrouted_publisher::{Error as WireError, Field};

pub(super) const CANNOT_CARRY: &str =
    "AMQP cannot carry one of the names or values exactly, so this write needs node access";

pub(super) fn for_change(change: &Change) -> Result<AMQPClass, WireError> {
    match change {
        Change::Bind { source, binding } => bind(source, binding),
        Change::Unbind { source, binding } => unbind(source, binding),
        Change::DeleteExchange {
            name,
            only_if_unused,
        } => delete_exchange(name, *only_if_unused),
        _ => Err(cannot_carry()),
    }
}

pub(super) fn for_declaration(declaration: &Declaration) -> Result<AMQPClass, WireError> {
    match declaration {
        Declaration::Exchange(name, settings) => declare_exchange(name, settings),
        Declaration::Queue(name, settings) => declare_queue(name, settings),
        Declaration::Binding(source, binding) => bind(source, binding),
        _ => Err(cannot_carry()),
    }
}

pub(super) fn bind(source: &Name, binding: &Binding) -> Result<AMQPClass, WireError> {
    let source = object_name(source)?;
    let destination = object_name(&binding.destination.name)?;
    let routing_key = short_string(&binding.key)?;
    let arguments = field_table(&binding.arguments)?;
    if binding.destination.is_queue() {
        let bind = queue::Bind {
            queue: destination,
            exchange: source,
            routing_key,
            nowait: false,
            arguments,
        };
        Ok(AMQPClass::Queue(queue::AMQPMethod::Bind(bind)))
    } else {
        let bind = exchange::Bind {
            destination,
            source,
            routing_key,
            nowait: false,
            arguments,
        };
        Ok(AMQPClass::Exchange(exchange::AMQPMethod::Bind(bind)))
    }
}

pub(super) fn unbind(source: &Name, binding: &Binding) -> Result<AMQPClass, WireError> {
    let source = object_name(source)?;
    let destination = object_name(&binding.destination.name)?;
    let routing_key = short_string(&binding.key)?;
    let arguments = field_table(&binding.arguments)?;
    if binding.destination.is_queue() {
        let unbind = queue::Unbind {
            queue: destination,
            exchange: source,
            routing_key,
            arguments,
        };
        Ok(AMQPClass::Queue(queue::AMQPMethod::Unbind(unbind)))
    } else {
        let unbind = exchange::Unbind {
            destination,
            source,
            routing_key,
            nowait: false,
            arguments,
        };
        Ok(AMQPClass::Exchange(exchange::AMQPMethod::Unbind(unbind)))
    }
}

pub(super) fn declare_exchange(name: &Name, settings: &Exchange) -> Result<AMQPClass, WireError> {
    let declare = exchange::Declare {
        exchange: object_name(name)?,
        kind: match &settings.type_name {
            Some(type_name) => short_string(type_name)?,
            None => "direct".into(),
        },
        durable: settings.durable.unwrap_or(true),
        auto_delete: settings.auto_delete.unwrap_or(false),
        internal: settings.internal.unwrap_or(false),
        arguments: match &settings.arguments {
            Some(arguments) => field_table(arguments)?,
            None => FieldTable::default(),
        },
        ..Default::default()
    };
    Ok(AMQPClass::Exchange(exchange::AMQPMethod::Declare(declare)))
}

pub(super) fn delete_exchange(name: &Name, if_unused: bool) -> Result<AMQPClass, WireError> {
    let delete = exchange::Delete {
        exchange: object_name(name)?,
        if_unused,
        nowait: false,
    };
    Ok(AMQPClass::Exchange(exchange::AMQPMethod::Delete(delete)))
}

fn declare_queue(name: &Name, settings: &Queue) -> Result<AMQPClass, WireError> {
    let declare = queue::Declare {
        queue: object_name(name)?,
        durable: settings.durable.unwrap_or(false),
        auto_delete: settings.auto_delete.unwrap_or(false),
        arguments: field_table(&settings.arguments_to_declare())?,
        ..Default::default()
    };
    Ok(AMQPClass::Queue(queue::AMQPMethod::Declare(declare)))
}

/// A queue that goes with our connection. `purpose` makes federation leave it alone, since a link
/// would declare its name on the upstream.
pub(super) fn declare_own_queue(
    name: &str,
    purpose: &str,
    mut arguments: Vec<(String, Field)>,
) -> Result<AMQPClass, WireError> {
    arguments.push(("x-queue-type".into(), "classic".into()));
    arguments.push(("x-internal-purpose".into(), purpose.into()));
    let declare = queue::Declare {
        queue: wire::short(name)?,
        exclusive: true,
        arguments: wire::table(&arguments)?,
        ..Default::default()
    };
    Ok(AMQPClass::Queue(queue::AMQPMethod::Declare(declare)))
}

/// Asks how many messages are ready in a queue, and how many consumers it has.
pub(super) fn ask_about_queue(name: &Name) -> Result<AMQPClass, WireError> {
    let declare = queue::Declare {
        queue: object_name(name)?,
        passive: true,
        ..Default::default()
    };
    Ok(AMQPClass::Queue(queue::AMQPMethod::Declare(declare)))
}

/// The name of an exchange or a queue. It must have no line break: the broker strips those, and
/// would then act on another object.
pub(super) fn object_name(name: &Name) -> Result<ShortString, WireError> {
    if name.contains(&b'\n') || name.contains(&b'\r') {
        return Err(cannot_carry());
    }
    short_string(name)
}

fn short_string(name: &Name) -> Result<ShortString, WireError> {
    let text = str::from_utf8(name).map_err(|_| cannot_carry())?;
    wire::short(text)
}

fn field_table(table: &Table) -> Result<FieldTable, WireError> {
    let fields = crate::amqp::fields(table).ok_or_else(cannot_carry)?;
    wire::table(&fields)
}

fn cannot_carry() -> WireError {
    WireError::Options(CANNOT_CARRY.into())
}
