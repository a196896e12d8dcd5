//! What the AMQP 1.0 address at one end of a shovel means to RabbitMQ.
//!
//! Version 2 of the addresses starts with `/queues/` or `/exchanges/` (`rabbit_amqp_session`, from
//! 4.0). Every other form is version 1 (`rabbit_routing_parser`).

use super::shovel::{Intake, Outlet};
use crate::model::links::percent_decoded;
use crate::model::name::Name;

/// What a shovel consumes if this is its source address. An unknown form stays an `Address`.
pub(super) fn intake(address: &Name) -> Intake {
    let text = address.lossy();
    let parts: Vec<&str> = text.split('/').collect();
    let exchange = |name, key| Intake::Exchange {
        name: v1_name(name),
        binding_key: v1_name(key),
    };
    match parts[..] {
        ["", "queues", queue] => Intake::Queue(v2_name(queue)),
        [queue] | ["", "queue", queue] | ["", "amq", "queue", queue] => {
            Intake::Queue(v1_name(queue))
        }
        ["", "exchange", name] => exchange(name, ""),
        ["", "exchange", name, key] => exchange(name, key),
        ["", "topic", key] => exchange("amq.topic", key),
        _ => Intake::Address(address.clone()),
    }
}

/// Where a shovel publishes if this is its destination address. An unknown form stays an `Address`,
/// and so does a form that leaves the key to each message.
pub(super) fn outlet(address: &Name) -> Outlet {
    let text = address.lossy();
    let parts: Vec<&str> = text.split('/').collect();
    let exchange = |name, key| Outlet::Exchange {
        name: Some(name),
        key: Some(key),
        headers: None,
    };
    let existing_queue = |name| Outlet::Queue {
        name,
        is_declared_by_shovel: false,
    };
    match parts[..] {
        ["", "queues", queue] => existing_queue(v2_name(queue)),
        ["", "exchanges", name] => exchange(v2_name(name), Name::default()),
        ["", "exchanges", name, key] => exchange(v2_name(name), v2_name(key)),
        ["", "amq", "queue", queue] => existing_queue(v1_name(queue)),
        [queue] | ["", "queue", queue] => Outlet::Queue {
            name: v1_name(queue),
            is_declared_by_shovel: true,
        },
        ["", "exchange", name, key] if !key.is_empty() => exchange(v1_name(name), v1_name(key)),
        ["", "topic", key] => exchange("amq.topic".into(), v1_name(key)),
        _ => Outlet::Address(address.clone()),
    }
}

/// Version 1 escapes only the slash.
fn v1_name(text: &str) -> Name {
    text.replace("%2F", "/").into()
}

fn v2_name(text: &str) -> Name {
    percent_decoded(text).unwrap_or_else(|| text.into())
}
