//! Finds, declares and deletes a [`TracingMark`]: an internal exchange that says that a probe or a
//! sample has switched tracing on in its vhost, on one node. If that run is killed, the mark tells
//! a later run to switch tracing off.
//!
//! The mark has the same name as the queue that gets the traced messages, so one permission covers
//! both. It is durable, because tracing outlasts `rabbitmqctl stop_app`.

use unrouted_core::TracingMark;
use unrouted_publisher::wire::protocol::{AMQPClass, exchange};
use unrouted_publisher::wire::{self, Connection};
use unrouted_publisher::{Error as WireError, Options};

use super::TracingScope;
use crate::amqp::Amqp;
use crate::error::Error;
use crate::gate::Gate;

const NOT_FOUND: u16 = 404;

#[derive(Clone, Copy, PartialEq)]
enum MarkCall {
    Find,
    Declare,
    Delete,
}

impl Gate {
    pub(super) async fn has_mark(&self, amqp: &Amqp, scope: &TracingScope) -> Result<bool, Error> {
        let options = amqp.options(&scope.vhost, self.broker.timeout)?;
        match self
            .with_timeout(call_broker(&options, scope, MarkCall::Find))
            .await
        {
            Ok(()) => Ok(true),
            Err(WireError::Refused {
                reply_code: NOT_FOUND,
                ..
            }) => Ok(false),
            Err(error) => Err(amqp.failure(&error)),
        }
    }

    pub(super) async fn add_mark(&self, amqp: &Amqp, scope: &TracingScope) -> Result<(), Error> {
        self.change_mark(amqp, scope, MarkCall::Declare).await
    }

    pub(super) async fn remove_mark(&self, amqp: &Amqp, scope: &TracingScope) -> Result<(), Error> {
        self.change_mark(amqp, scope, MarkCall::Delete).await
    }

    async fn change_mark(
        &self,
        amqp: &Amqp,
        scope: &TracingScope,
        call: MarkCall,
    ) -> Result<(), Error> {
        let options = amqp.options(&scope.vhost, self.broker.timeout)?;
        self.with_timeout(call_broker(&options, scope, call))
            .await
            .map_err(|error| amqp.failure(&error))
    }
}

/// Opens a connection for this one call, since the connection that reads the traced messages may be
/// dead or busy.
async fn call_broker(
    options: &Options,
    scope: &TracingScope,
    call: MarkCall,
) -> Result<(), WireError> {
    let exchange = wire::short(&TracingMark::name(&scope.node).lossy())?;
    let method = match call {
        MarkCall::Delete => exchange::AMQPMethod::Delete(exchange::Delete {
            exchange,
            ..Default::default()
        }),
        MarkCall::Find | MarkCall::Declare => exchange::AMQPMethod::Declare(exchange::Declare {
            exchange,
            kind: "fanout".into(),
            passive: call == MarkCall::Find,
            durable: true,
            internal: true,
            ..Default::default()
        }),
    };
    let mut connection = Connection::open_plain(options).await?;
    let result = connection.call(AMQPClass::Exchange(method)).await;
    connection.close().await;
    result
}
