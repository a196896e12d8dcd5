//! What the broker lets one account see.

use std::collections::BTreeSet;

use reqwest::StatusCode;
use serde_json::Value;
use unrouted_core::Name;

use crate::broker::Broker;
use crate::error::{Error, ErrorKind};
use crate::http::{ApiReply, ApiSession, segment};
use crate::login::Login;

/// What an account may see through the management API.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rights {
    /// The account's name, as the broker knows it.
    pub user: String,
    /// The vhosts whose exchanges and queues it may see.
    pub vhosts: BTreeSet<Name>,
    /// Whether the account may see the nodes, and figures of the whole cluster.
    pub monitors: bool,
    /// Whether the account has the `administrator` tag.
    pub administers: bool,
}

impl Broker {
    /// Asks the management API what `login` may see. `None` if the API refuses the login.
    pub async fn rights_of(&self, login: &Login) -> Result<Option<Rights>, Error> {
        let Some(api) = self.as_account(login).api else {
            return Err(Error::new(
                ErrorKind::NeedsApi,
                "only the management API can check an account",
                "Give the address of the management API.",
            ));
        };
        let session = api.session(self.timeout)?;
        // `get_json` would turn a refused login into an error, so a first request tests for that.
        if let ApiReply::Refused(StatusCode::UNAUTHORIZED, _) = session.get("whoami").await? {
            return Ok(None);
        }
        let whoami: Value = session.get_json("whoami").await?;
        let Some(user) = whoami["name"].as_str() else {
            return Ok(None);
        };
        let administers = has_tag(&whoami, "administrator");
        let monitors = administers || has_tag(&whoami, "monitoring");

        let mut vhosts = BTreeSet::new();
        let listed: Vec<Value> = session.get_json("vhosts?columns=name").await?;
        for name in listed.iter().filter_map(|vhost| vhost["name"].as_str()) {
            // A monitoring account is told of every vhost, also of those that it may not look into.
            // Any other account is told only of its own, so those need no test.
            if !monitors || session.can_look_into(name).await? {
                vhosts.insert(name.into());
            }
        }
        Ok(Some(Rights {
            user: user.into(),
            vhosts,
            monitors,
            administers,
        }))
    }
}

impl ApiSession<'_> {
    /// The random id that a cluster gets when it is formed, if the account may see it.
    pub(crate) async fn cluster_id(&self) -> Option<String> {
        // The broker logs a warning when an account asks without the right, so we check first.
        let whoami: Value = self.get_json("whoami").await.ok()?;
        if !has_tag(&whoami, "administrator") && !has_tag(&whoami, "policymaker") {
            return None;
        }
        let path = "global-parameters/internal_cluster_id";
        let parameter: Value = self.get_json(path).await.ok()?;
        parameter["value"].as_str().map(String::from)
    }

    /// Whether the account may see the objects in `vhost`. The test is to ask for `amq.direct`,
    /// which every vhost has.
    async fn can_look_into(&self, vhost: &str) -> Result<bool, Error> {
        let vhost = segment(vhost.as_bytes());
        let path = format!("exchanges/{vhost}/amq.direct?columns=name");
        Ok(matches!(self.get(&path).await?, ApiReply::Body(_)))
    }
}

pub(crate) fn has_tag(whoami: &Value, wanted: &str) -> bool {
    match &whoami["tags"] {
        Value::Array(tags) => tags.iter().any(|tag| tag == wanted),
        // Before 3.9 the tags are one string.
        Value::String(tags) => tags.split(',').any(|tag| tag == wanted),
        _ => false,
    }
}
