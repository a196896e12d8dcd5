//! Reads the definition of a shovel (`rabbit_shovel_parameters`, from 3.8 to 4.3).
//!
//! Some fields have an older name without `src-` or `dest-`. Where both are given, the newer counts.

use super::definition::{Definition, DefinitionError, wrong_value};
use crate::model::links::{
    AckMode, BrokerAddress, Shovel, ShovelDestination, ShovelEnd, ShovelSource,
};
use crate::model::name::Name;
use crate::model::value::{Table, Value};

#[derive(Clone, Copy, PartialEq)]
enum EndProtocol {
    Amqp091,
    Amqp10,
    /// From 4.2. The shovel works on the queues of its own cluster, without a connection.
    Local,
}

pub(crate) fn read(name: &Name, value: &Value) -> Result<Shovel, DefinitionError> {
    let definition = Definition::of(value)?;
    let delete_after = definition
        .get("src-delete-after")
        .or_else(|| definition.get("delete-after"));
    Ok(Shovel {
        name: name.clone(),
        source: source(definition)?,
        destination: destination(definition)?,
        ack_mode: definition.ack_mode()?.unwrap_or(AckMode::OnConfirm),
        is_temporary: delete_after.is_some_and(|limit| *limit != Value::text("never")),
        expiration: published_expiration(definition),
        status: None,
    })
}

fn source(definition: Definition<'_>) -> Result<ShovelEnd<ShovelSource>, DefinitionError> {
    let protocol = protocol(definition, "src-protocol")?;
    let place = if protocol == EndProtocol::Amqp10 {
        ShovelSource::Address(definition.required_text("src-address")?)
    } else {
        source_place(definition)?
    };
    Ok(ShovelEnd {
        addresses: addresses(definition, "src-uri", protocol)?,
        place,
        is_predeclared: definition.flag("src-predeclared")?,
        is_hidden: false,
    })
}

fn source_place(definition: Definition<'_>) -> Result<ShovelSource, DefinitionError> {
    let queue = definition.text("src-queue")?;
    let exchange = definition.text("src-exchange")?;
    match (queue, exchange) {
        (Some(queue), None) => Ok(ShovelSource::Queue(queue)),
        (None, Some(name)) => Ok(ShovelSource::Exchange {
            name,
            binding_key: definition.text("src-exchange-key")?.unwrap_or_default(),
        }),
        (None, None) => Err(DefinitionError::Neither("src-queue", "src-exchange")),
        (Some(_), Some(_)) => Err(DefinitionError::Both("src-queue", "src-exchange")),
    }
}

fn destination(
    definition: Definition<'_>,
) -> Result<ShovelEnd<ShovelDestination>, DefinitionError> {
    let protocol = protocol(definition, "dest-protocol")?;
    let place = if protocol == EndProtocol::Amqp10 {
        ShovelDestination::Address(definition.required_text("dest-address")?)
    } else {
        destination_place(definition)?
    };
    Ok(ShovelEnd {
        addresses: addresses(definition, "dest-uri", protocol)?,
        place,
        is_predeclared: definition.flag("dest-predeclared")?,
        is_hidden: false,
    })
}

fn destination_place(definition: Definition<'_>) -> Result<ShovelDestination, DefinitionError> {
    let queue = definition.text("dest-queue")?;
    let exchange = definition.text("dest-exchange")?;
    match (queue, exchange) {
        (Some(_), Some(_)) => Err(DefinitionError::Both("dest-queue", "dest-exchange")),
        (Some(queue), None) => Ok(ShovelDestination::Queue(queue)),
        // Unlike a source, a destination may name neither. Each message then goes to the exchange
        // that it was first published to.
        (None, name) => Ok(ShovelDestination::Exchange {
            name,
            key: definition.text("dest-exchange-key")?,
            headers: published_headers(definition),
        }),
    }
}

/// A property that the shovel sets on each message that it publishes.
fn published_property<'a>(definition: Definition<'a>, name: &str) -> Option<&'a Value> {
    let properties = definition
        .get("dest-publish-properties")
        .or_else(|| definition.get("publish-properties"))?;
    Definition::of(properties).ok()?.get(name)
}

/// The expiration, in milliseconds, that the shovel sets on each message. Only an AMQP 0-9-1
/// destination has this property. It is a number that is written as a string.
fn published_expiration(definition: Definition<'_>) -> Option<u64> {
    if protocol(definition, "dest-protocol") != Ok(EndProtocol::Amqp091) {
        return None;
    }
    let text = published_property(definition, "expiration")?.as_text()?;
    text.lossy().parse().ok()
}

fn published_headers(definition: Definition<'_>) -> Option<Table> {
    match published_property(definition, "headers")? {
        Value::Table(headers) => Some(headers.clone().sorted()),
        // In Erlang, an empty table is an empty list.
        Value::Array(items) if items.is_empty() => Some(Table::default()),
        _ => None,
    }
}

fn protocol(
    definition: Definition<'_>,
    field: &'static str,
) -> Result<EndProtocol, DefinitionError> {
    match definition.text(field)?.as_deref() {
        None | Some(b"amqp091") => Ok(EndProtocol::Amqp091),
        Some(b"amqp10") => Ok(EndProtocol::Amqp10),
        Some(b"local") => Ok(EndProtocol::Local),
        Some(_) => Err(wrong_value(field, "amqp091, amqp10 or local")),
    }
}

/// The addresses that one end may connect to. Only AMQP 0-9-1 chooses among several URIs. The other
/// protocols use the first.
fn addresses(
    definition: Definition<'_>,
    field: &'static str,
    protocol: EndProtocol,
) -> Result<Vec<BrokerAddress>, DefinitionError> {
    let parse: fn(&str) -> Option<BrokerAddress> = match protocol {
        EndProtocol::Amqp091 => return definition.addresses(field, BrokerAddress::parse),
        EndProtocol::Amqp10 => BrokerAddress::parse_amqp10,
        EndProtocol::Local => local_address,
    };
    let mut addresses = definition.addresses(field, parse)?;
    addresses.truncate(1);
    Ok(addresses)
}

/// A local end takes only the vhost from its URI, and ignores any host.
fn local_address(uri: &str) -> Option<BrokerAddress> {
    Some(BrokerAddress {
        host_and_port: None,
        vhost: BrokerAddress::parse(uri)?.vhost,
    })
}
