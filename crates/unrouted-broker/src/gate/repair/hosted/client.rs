//! Makes the calls of one job as an AMQP client, with the account's own permissions.

use std::collections::BTreeSet;

use serde::Deserialize;
use unrouted_core::plan::hosted::{Call, HostedJob};
use unrouted_core::{Binding, DestinationKind, Name};
use unrouted_publisher::Error as WireError;
use unrouted_publisher::wire::Connection;
use unrouted_publisher::wire::protocol::{AMQPClass, exchange};

use crate::amqp::Amqp;
use crate::error::{Error, ErrorKind};
use crate::gate::repair::round::IN_FLIGHT_PAUSE;
use crate::gate::{Gate, amqp_methods};
use crate::http::segment;

const NOT_FOUND: u16 = 404;

/// Keeps the connection of an exclusive queue alive, which needs heartbeats.
pub(super) struct Lock(tokio::task::JoinHandle<()>);

impl Lock {
    pub(super) fn new(mut connection: Connection) -> Self {
        Self(tokio::spawn(async move {
            while connection.wait_for_incoming().await.is_ok() {}
        }))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// A row of the API's list of bindings.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct ListedBinding {
    routing_key: Name,
    destination: Name,
    destination_type: DestinationKind,
    /// It depends on the exact types of the arguments.
    properties_key: Name,
}

pub(super) struct RepairClient<'c> {
    gate: &'c Gate,
    amqp: Amqp,
    connection: Connection,
    hosted: &'c HostedJob,
}

impl<'c> RepairClient<'c> {
    pub(super) async fn connect(gate: &'c Gate, hosted: &'c HostedJob) -> Result<Self, Error> {
        let amqp = address_of(gate)?;
        let options = amqp.options(&hosted.job.vhost, gate.broker.timeout)?;
        let connection = Connection::open_plain(&options).await;
        Ok(Self {
            gate,
            connection: connection.map_err(|error| amqp.failure(&error))?,
            amqp,
            hosted,
        })
    }

    pub(super) async fn fill_bridge(&mut self) -> Result<(), Error> {
        let bridge = &self.hosted.job.bridge;
        if let Some(declaration) = &self.hosted.declaration {
            self.call(amqp_methods::declare_exchange(bridge, declaration))
                .await?;
        }
        for binding in &self.hosted.on_bridge {
            self.bind_if_there(bridge, binding).await?;
        }
        Ok(())
    }

    /// A binding of the job that differs from its copy on the bridge.
    pub(super) async fn binding_without_exact_copy(&self) -> Result<Option<&'c Binding>, Error> {
        let job = &self.hosted.job;
        if job.rebind.is_empty() {
            return Ok(None);
        }
        let originals = self.listed_bindings(&job.exchange).await?;
        let copies = self.listed_bindings(&job.bridge).await?;
        for uncopied in originals.difference(&copies) {
            let is_it = |binding: &&Binding| {
                binding.key == uncopied.routing_key
                    && binding.destination.name == uncopied.destination
                    && binding.destination.kind == uncopied.destination_type
            };
            if let Some(binding) = job.rebind.iter().map(|it| &it.binding).find(is_it) {
                return Ok(Some(binding));
            }
        }
        Ok(None)
    }

    async fn listed_bindings(&self, source: &Name) -> Result<BTreeSet<ListedBinding>, Error> {
        let vhost = segment(&self.hosted.job.vhost);
        let path = format!("exchanges/{vhost}/{}/bindings/source", segment(source));
        self.gate.api_session()?.get_json(&path).await
    }

    pub(super) async fn link(mut self) -> Result<(), Error> {
        for link in &self.hosted.links {
            self.call(amqp_methods::bind(&self.hosted.job.exchange, link))
                .await?;
        }
        self.close().await
    }

    pub(super) async fn unlink(mut self, links: &[Binding]) -> Result<(), Error> {
        for link in links {
            self.call(amqp_methods::unbind(&self.hosted.job.exchange, link))
                .await?;
        }
        self.close().await
    }

    pub(super) async fn fix(mut self) -> Result<(), Error> {
        let job = &self.hosted.job;
        for call in &self.hosted.fix {
            match call {
                Call::Bind(binding) => drop(self.bind_if_there(&job.exchange, binding).await?),
                Call::Unbind(binding) => {
                    self.call(amqp_methods::unbind(&job.exchange, binding))
                        .await?;
                }
                Call::Pause => tokio::time::sleep(IN_FLIGHT_PAUSE).await,
                Call::MoveToBridge(binding) => {
                    if self.bind_if_there(&job.bridge, binding).await? {
                        self.call(amqp_methods::unbind(&job.exchange, binding))
                            .await?;
                    }
                }
            }
        }
        self.close().await
    }

    pub(super) async fn delete_bridge(mut self) -> Result<(), Error> {
        let bridge = &self.hosted.job.bridge;
        self.call(amqp_methods::delete_exchange(bridge, false))
            .await?;
        self.close().await
    }

    /// Returns false if a client has deleted the destination, which then needs no binding.
    async fn bind_if_there(&mut self, source: &Name, binding: &Binding) -> Result<bool, Error> {
        match self.try_call(amqp_methods::bind(source, binding)).await {
            Ok(()) => return Ok(true),
            Err(WireError::Refused {
                reply_code: NOT_FOUND,
                ..
            }) => {}
            Err(error) => return Err(self.amqp.failure(&error)),
        }
        let reopened = self.gate.with_timeout(self.connection.reopen_plain()).await;
        reopened.map_err(|error| self.amqp.failure(&error))?;
        // The broker gives the same answer if it is the exchange or the bridge that is gone.
        let job = &self.hosted.job;
        for name in [&job.exchange, &job.bridge] {
            let request = amqp_methods::object_name(name).map(|exchange| {
                AMQPClass::Exchange(exchange::AMQPMethod::Declare(exchange::Declare {
                    exchange,
                    passive: true,
                    ..Default::default()
                }))
            });
            self.call(request).await?;
        }
        Ok(false)
    }

    async fn call(&mut self, request: Result<AMQPClass, WireError>) -> Result<(), Error> {
        let result = self.try_call(request).await;
        result.map_err(|error| self.amqp.failure(&error))
    }

    async fn try_call(&mut self, request: Result<AMQPClass, WireError>) -> Result<(), WireError> {
        self.gate.with_timeout(self.connection.call(request?)).await
    }

    async fn close(self) -> Result<(), Error> {
        self.connection.close().await;
        Ok(())
    }
}

pub(super) fn address_of(gate: &Gate) -> Result<Amqp, Error> {
    gate.amqp()?.ok_or_else(|| {
        let message = "a repair without node access needs AMQP";
        Error::new(ErrorKind::NeedsAmqp, message, "Give the address of AMQP.")
    })
}

pub(super) fn inexact_copy(binding: &Binding) -> Error {
    let message = format!("the copy of the binding {binding} is not exact");
    Error::new(
        ErrorKind::NeedsNodeAccess,
        message,
        "Repair it with node access.",
    )
}
