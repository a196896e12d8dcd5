//! Switches tracing on and off for one vhost on one node, through the management API. It also lists
//! the names of nodes, vhosts and queues for the code that traces.
//!
//! Each node has its own tracing setting, and the API reaches only the setting of the node that
//! answers.

use std::collections::BTreeSet;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use unrouted_core::Name;
use unrouted_core::plan::Steps;

use super::TracingScope;
use crate::error::{Error, ErrorKind};
use crate::gate::Gate;
use crate::http::{ApiReply, ApiSession, segment};
use crate::node::NodeAccess;

/// Behind a load balancer, each new connection may lead to another node. This many are tried.
const MAX_CONNECTIONS: usize = 12;
const PERMISSION_ADVICE: &str = "To switch tracing, the account needs the `administrator` tag and \
                                 a permission in the vhost. If it has both, check that the vhost \
                                 exists, and look at the broker's log.";

#[derive(Clone, Copy, PartialEq)]
enum TracingSwitch {
    On,
    Off,
}

/// The part of `/api/overview` that says which node answers.
#[derive(Deserialize)]
struct AnsweringNode {
    node: Name,
}

/// A row of any of the API's lists.
#[derive(Deserialize)]
struct ListedName {
    name: Name,
}

impl Gate {
    pub(super) async fn is_tracing(&self, scope: &TracingScope) -> Result<bool, Error> {
        let session = self.api_session_on(&scope.node).await?;
        let settings = vhost_settings(&session, &scope.vhost).await?;
        Ok(settings["tracing"] == true)
    }

    pub(super) async fn switch_tracing_on(&self, scope: &TracingScope) -> Result<(), Error> {
        tracing::debug!(vhost = %scope.vhost, node = %scope.node, "switching tracing on");
        self.switch_by_api(scope, TracingSwitch::On).await
    }

    /// Tries the API first, and node access if that fails. Unlike the API, node access reaches
    /// every node of the cluster, and also the setting of a vhost that has been deleted.
    pub(super) async fn switch_tracing_off(&self, scope: &TracingScope) -> Result<(), Error> {
        tracing::debug!(vhost = %scope.vhost, node = %scope.node, "switching tracing off");
        let by_api = self.switch_by_api(scope, TracingSwitch::Off).await;
        if by_api.is_err()
            && let Some(node) = self.node_access_for_writes()
        {
            let steps = Steps::stop_tracing(&scope.node, &scope.vhost);
            return self.run_on_node(node, &steps).await;
        }
        by_api
    }

    /// The node access that a write may use. `None` if the author writes with their own account,
    /// because node access would bypass that account's permissions.
    pub(super) fn node_access_for_writes(&self) -> Option<&NodeAccess> {
        if self.uses_authors_account {
            return None;
        }
        self.broker.node.as_ref()
    }

    async fn switch_by_api(
        &self,
        scope: &TracingScope,
        switch: TracingSwitch,
    ) -> Result<(), Error> {
        let session = self.api_session_on(&scope.node).await?;
        let settings = vhost_settings(&session, &scope.vhost).await?;
        let tracing = switch == TracingSwitch::On;
        if settings["tracing"] == tracing {
            return Ok(());
        }
        let mut body = settings_to_keep(&settings);
        body["tracing"] = tracing.into();
        match session
            .request(Method::PUT, &vhost_path(&scope.vhost), Some(&body))
            .await?
        {
            ApiReply::Body(_) => Ok(()),
            ApiReply::Refused(status, reason) => Err(Error::new(
                ErrorKind::NotPermitted,
                format!("cannot switch tracing: the API answered {status} {reason}"),
                PERMISSION_ADVICE,
            )),
        }
    }

    pub(in crate::gate) fn api_session(&self) -> Result<ApiSession<'_>, Error> {
        match &self.broker.api {
            Some(api) => api.session(self.broker.timeout),
            None => Err(Error::new(
                ErrorKind::NeedsApi,
                "switching tracing needs the management API, and its address was not given",
                "Give the address of the node's management API.",
            )),
        }
    }

    /// A session whose connection leads to `node`.
    async fn api_session_on(&self, node: &Name) -> Result<ApiSession<'_>, Error> {
        for _ in 0..MAX_CONNECTIONS {
            let session = self.api_session()?;
            let answering: AnsweringNode = session.get_json("overview?columns=node").await?;
            if answering.node == *node {
                return Ok(session);
            }
        }
        let message = format!(
            "the management API's address does not lead to {}, and each node has its own tracing \
             setting",
            node.bare()
        );
        let advice = "Give the address of that node's own management API.";
        Err(Error::new(ErrorKind::WrongBroker, message, advice))
    }

    pub(in crate::gate) async fn node_names(&self) -> Result<BTreeSet<Name>, Error> {
        self.list_names("nodes?columns=name").await
    }

    pub(super) async fn vhost_names(&self) -> Result<BTreeSet<Name>, Error> {
        self.list_names("vhosts?columns=name").await
    }

    pub(in crate::gate) async fn queue_names(&self, vhost: &Name) -> Result<BTreeSet<Name>, Error> {
        let path = format!("queues/{}?columns=name&disable_stats=true", segment(vhost));
        self.list_names(&path).await
    }

    async fn list_names(&self, path: &str) -> Result<BTreeSet<Name>, Error> {
        let rows: Vec<ListedName> = self.api_session()?.get_json(path).await?;
        Ok(rows.into_iter().map(|row| row.name).collect())
    }
}

fn vhost_path(vhost: &Name) -> String {
    format!("vhosts/{}", segment(vhost))
}

async fn vhost_settings(session: &ApiSession<'_>, vhost: &Name) -> Result<Json, Error> {
    match session.get(&vhost_path(vhost)).await? {
        ApiReply::Body(body) => serde_json::from_slice(&body).map_err(|error| {
            let message = format!("the API's answer about vhost {vhost} is not JSON: {error}");
            let advice = "Check that no proxy changes the replies of the management API.";
            Error::new(ErrorKind::UnexpectedReply, message, advice).caused_by(error)
        }),
        ApiReply::Refused(status, reason) => Err(Error::new(
            ErrorKind::NotPermitted,
            format!(
                "cannot read whether tracing is on: the API answered {status} {reason} for vhost \
                 {vhost}"
            ),
            PERMISSION_ADVICE,
        )),
    }
}

/// The settings that a PUT must repeat. It would otherwise erase the vhost's tags, description and
/// default queue type.
fn settings_to_keep(settings: &Json) -> Json {
    let tags: Vec<&str> = match settings["tags"].as_array() {
        Some(tags) => tags.iter().filter_map(Json::as_str).collect(),
        None => Vec::new(),
    };
    let mut kept = json!({"tags": tags.join(",")});
    for field in ["description", "default_queue_type"] {
        // The API writes "undefined" for a field that is not set.
        if let Some(text) = settings[field].as_str()
            && text != "undefined"
        {
            kept[field] = text.into();
        }
    }
    kept
}
