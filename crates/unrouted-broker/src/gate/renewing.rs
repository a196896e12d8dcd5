//! Finds out beforehand whether the account could renew a message: replace it by a copy, so that it
//! does not reach a quorum queue's delivery limit.

use unrouted_core::Name;
use unrouted_publisher::Error as WireError;
use unrouted_publisher::wire::protocol::{AMQPClass, tx};
use unrouted_publisher::wire::{Connection, Verbatim};

use crate::error::{Error, ErrorKind};

/// Fails unless the account may publish to the default exchange. Nothing is published, but the
/// channel stays transactional.
pub(super) async fn try_default_exchange(
    connection: &mut Connection,
    queue: &Name,
) -> Result<(), WireError> {
    connection.call(select_transactions()).await?;
    let no_properties = Verbatim {
        routing_key: queue.to_vec(),
        properties: vec![0, 0],
    };
    connection.publish_verbatim(b"", &no_properties, b"")?;
    let rollback = AMQPClass::Tx(tx::AMQPMethod::Rollback(tx::Rollback {}));
    connection.call(rollback).await
}

pub(super) fn select_transactions() -> AMQPClass {
    AMQPClass::Tx(tx::AMQPMethod::Select(tx::Select {}))
}

pub(super) fn cannot_renew(error: Error) -> Error {
    if error.kind() != ErrorKind::NotPermitted {
        return error;
    }
    let advice = "This queue has a delivery limit, so a message that is near it must be replaced \
                  by a copy. For that, the account needs the write permission for `amq.default`.";
    Error::new(error.kind(), error.to_string(), advice).caused_by(error)
}
