//! Switches tracing on one node, and keeps the [`TracingMark`] that says that we did.
//!
//! Each node has its own setting, and the API reaches only that of the node that answers. The API's call erases the
//! vhost's description, tags and default queue type unless it repeats them.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use unrouted_core::plan::Steps;
use unrouted_core::{Name, TracingMark};
use unrouted_publisher::Error as WireError;
use unrouted_publisher::wire::protocol::{AMQPClass, exchange};
use unrouted_publisher::wire::{self, Connection};

use crate::gate::Gate;
use crate::http::{Reply, Session, segment};
use crate::{Amqp, Error, NodeAccess};

const NOT_FOUND: u16 = 404;
/// Behind a load balancer, each new connection may lead to another node.
const MOST_CONNECTIONS: usize = 12;
const NEEDS: &str = "Switching the firehose on takes an account with the `administrator` tag and a permission in the vhost.";

#[derive(Deserialize)]
struct Overview {
    node: Name,
}

#[derive(Deserialize)]
struct Named {
    name: Name,
}

/// What to do with the mark.
#[derive(Clone, Copy)]
enum MarkCall {
    Find,
    Declare,
    Delete,
}

impl Gate {
    pub(in crate::gate) fn api_session(&self) -> Result<Session<'_>, Error> {
        let missing = || {
            Error::new(
                "the firehose is switched through the management API",
                "Add --api.",
            )
        };
        self.broker
            .api
            .as_ref()
            .ok_or_else(missing)?
            .session(self.broker.timeout)
    }

    async fn session_on(&self, node: &Name) -> Result<Session<'_>, Error> {
        for _ in 0..MOST_CONNECTIONS {
            let session = self.api_session()?;
            if session
                .get_json::<Overview>("overview?columns=node")
                .await?
                .node
                == *node
            {
                return Ok(session);
            }
        }
        let cause = format!(
            "--api does not lead to {}, and each node has its own tracing",
            node.bare()
        );
        Err(Error::new(cause, "Give that node's own --api."))
    }

    /// Node access must not widen the rights of someone who acts with their own account.
    pub(super) fn own_node_access(&self) -> Option<&NodeAccess> {
        if self.is_delegated {
            None
        } else {
            self.broker.node.as_ref()
        }
    }

    /// The names in one of the API's lists.
    pub(super) async fn names_of(&self, list: &str) -> Result<Vec<Name>, Error> {
        let rows: Vec<Named> = self
            .api_session()?
            .get_json(&format!("{list}?columns=name"))
            .await?;
        Ok(rows.into_iter().map(|row| row.name).collect())
    }

    pub(super) async fn is_tracing(&self, vhost: &Name, node: &Name) -> Result<bool, Error> {
        Ok(vhost_settings(&self.session_on(node).await?, vhost).await?["tracing"] == true)
    }

    pub(super) async fn start_tracing(&self, vhost: &Name, node: &Name) -> Result<(), Error> {
        set_tracing(&self.session_on(node).await?, vhost, true).await
    }

    /// Node access reaches what the API cannot: another node, and the name of a vhost that was deleted.
    pub(super) async fn stop_tracing(&self, vhost: &Name, node: &Name) -> Result<(), Error> {
        let by_api = async { set_tracing(&self.session_on(node).await?, vhost, false).await };
        match (by_api.await, self.own_node_access()) {
            (Err(_), Some(access)) => {
                self.take_steps(access, &Steps::stop_tracing(node, vhost))
                    .await
            }
            (result, _) => result,
        }
    }

    pub(super) async fn has_mark(
        &self,
        amqp: &Amqp,
        vhost: &Name,
        node: &Name,
    ) -> Result<bool, Error> {
        match self.call_on_mark(amqp, vhost, node, MarkCall::Find).await? {
            Ok(()) => Ok(true),
            Err(WireError::Refused {
                reply_code: NOT_FOUND,
                ..
            }) => Ok(false),
            Err(error) => Err(amqp.failure(&error)),
        }
    }

    pub(super) async fn add_mark(
        &self,
        amqp: &Amqp,
        vhost: &Name,
        node: &Name,
    ) -> Result<(), Error> {
        self.call_on_mark(amqp, vhost, node, MarkCall::Declare)
            .await?
            .map_err(|error| amqp.failure(&error))
    }

    pub(super) async fn remove_mark(
        &self,
        amqp: &Amqp,
        vhost: &Name,
        node: &Name,
    ) -> Result<(), Error> {
        self.call_on_mark(amqp, vhost, node, MarkCall::Delete)
            .await?
            .map_err(|error| amqp.failure(&error))
    }

    /// On a connection of its own, since the firehose's may be dead or busy. The mark is named as the firehose's
    /// queue, so the permission for that one is enough. It is durable, because tracing outlasts `stop_app`.
    async fn call_on_mark(
        &self,
        amqp: &Amqp,
        vhost: &Name,
        node: &Name,
        call: MarkCall,
    ) -> Result<Result<(), WireError>, Error> {
        let options = amqp.options(vhost, self.broker.timeout)?;
        let run = async {
            let exchange = wire::short(&TracingMark::name(node).lossy())?;
            let method = match call {
                MarkCall::Delete => exchange::AMQPMethod::Delete(exchange::Delete {
                    exchange,
                    ..Default::default()
                }),
                MarkCall::Find | MarkCall::Declare => {
                    exchange::AMQPMethod::Declare(exchange::Declare {
                        exchange,
                        kind: "fanout".into(),
                        passive: matches!(call, MarkCall::Find),
                        durable: true,
                        internal: true,
                        ..Default::default()
                    })
                }
            };
            let mut connection = Connection::open_plain(&options).await?;
            let result = connection.call(AMQPClass::Exchange(method)).await;
            connection.close().await;
            result
        };
        Ok(self.in_time(run).await)
    }
}

async fn vhost_settings(api: &Session<'_>, vhost: &Name) -> Result<Json, Error> {
    match api.get(&format!("vhosts/{}", segment(vhost))).await? {
        Reply::Body(body) => serde_json::from_slice(&body).map_err(|error| {
            Error::new(
                format!("vhost {vhost} is not described in JSON: {error}"),
                NEEDS,
            )
        }),
        Reply::Refused(status, reason) => Err(Error::new(
            format!("the API answered {status} {reason} for vhost {vhost}"),
            NEEDS,
        )),
    }
}

async fn set_tracing(api: &Session<'_>, vhost: &Name, tracing: bool) -> Result<(), Error> {
    let settings = vhost_settings(api, vhost).await?;
    if settings["tracing"] == tracing {
        return Ok(());
    }
    let tags: Vec<&str> = settings["tags"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Json::as_str)
        .collect();
    let mut body = json!({"tracing": tracing, "tags": tags.join(",")});
    for field in ["description", "default_queue_type"] {
        if settings[field]
            .as_str()
            .is_some_and(|text| text != "undefined")
        {
            body[field] = settings[field].clone();
        }
    }
    match api
        .request(
            Method::PUT,
            &format!("vhosts/{}", segment(vhost)),
            Some(&body),
        )
        .await?
    {
        Reply::Body(_) => Ok(()),
        Reply::Refused(status, reason) => Err(Error::new(
            format!("tracing cannot be switched: the API answered {status} {reason}"),
            NEEDS,
        )),
    }
}
