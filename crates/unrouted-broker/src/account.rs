//! What the broker lets one account see.

use std::collections::BTreeSet;

use reqwest::StatusCode;
use serde_json::Value;
use unrouted_core::Name;

use crate::http::{Reply, Session, segment};
use crate::{Api, Broker, Error, Login};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rights {
    /// As the broker knows it.
    pub user: String,
    /// Those whose objects the API shows it.
    pub vhosts: BTreeSet<Name>,
    /// It may see the nodes, and figures of the whole cluster.
    pub monitors: bool,
    pub administers: bool,
}

impl Broker {
    /// The same broker, with this account for the API and for AMQP.
    pub(crate) fn as_account(&self, login: &Login) -> Self {
        let api = self.api.clone().map(|api| Api {
            login: login.clone(),
            ..api
        });
        Self {
            api,
            amqp: self.amqp.as_ref().map(|amqp| amqp.as_account(login)),
            ..self.clone()
        }
    }

    /// `None` if the management API turns the account away.
    pub async fn rights_of(&self, login: &Login) -> Result<Option<Rights>, Error> {
        let api = self.as_account(login).api;
        let api = api.ok_or_else(|| {
            Error::new("only the management API can check an account", "Add --api.")
        })?;
        let session = api.session(self.timeout)?;
        if let Reply::Refused(StatusCode::UNAUTHORIZED, _) = session.get("whoami").await? {
            return Ok(None);
        }
        let who: Value = session.get_json("whoami").await?;
        let tags = tags(&who);
        let administers = tags.contains(&"administrator");
        let (monitors, mut vhosts) = (administers || tags.contains(&"monitoring"), BTreeSet::new());
        for vhost in session
            .get_json::<Vec<Value>>("vhosts?columns=name")
            .await?
        {
            let Some(name) = vhost["name"].as_str() else {
                continue;
            };
            // A monitor is told of every vhost, also of those whose contents it may not see.
            let sample = format!(
                "exchanges/{}/amq.direct?columns=name",
                segment(name.as_bytes())
            );
            if !monitors || matches!(session.get(&sample).await?, Reply::Body(_)) {
                vhosts.insert(name.into());
            }
        }
        Ok(who["name"].as_str().map(|user| Rights {
            user: user.into(),
            vhosts,
            monitors,
            administers,
        }))
    }
}

/// The tags in a reply to `whoami`. Before 3.9 they are one string.
fn tags(who: &Value) -> Vec<&str> {
    match &who["tags"] {
        Value::String(tags) => tags.split(',').collect(),
        tags => tags
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect(),
    }
}

impl Session<'_> {
    /// The id that a cluster draws when it is formed, if the account may see it.
    pub(crate) async fn cluster_id(&self) -> Option<String> {
        // The broker would log a warning for an account that asks without the right.
        let who: Value = self.get_json("whoami").await.ok()?;
        if !tags(&who)
            .iter()
            .any(|tag| ["administrator", "policymaker"].contains(tag))
        {
            return None;
        }
        let parameter: Value = self
            .get_json("global-parameters/internal_cluster_id")
            .await
            .ok()?;
        parameter["value"].as_str().map(String::from)
    }
}
