//! Asks the management API where the event exchange is, and which nodes publish to it.
//!
//! The *event exchange* gets the events of each node that has the plugin `rabbitmq_event_exchange`.

use serde::Deserialize;
use unrouted_core::Name;
use unrouted_core::changes::Interruption;

use crate::broker::Broker;
use crate::error::Error;
use crate::http::{ApiReply, ApiSession};

pub(crate) const EVENT_EXCHANGE: &str = "amq.rabbitmq.event";
const PLUGIN: &str = "rabbitmq_event_exchange";

#[derive(Deserialize)]
pub(crate) struct Publisher {
    pub(crate) name: Name,
    running: Option<bool>,
    /// These two are missing until the node has reported its statistics.
    partitions: Option<Vec<Name>>,
    enabled_plugins: Option<Vec<String>>,
}

impl Publisher {
    fn has_plugin(&self) -> Option<bool> {
        let plugins = self.enabled_plugins.as_ref()?;
        Some(plugins.iter().any(|plugin| plugin == PLUGIN))
    }

    /// Why the node's events may not reach the exchange, in a cluster of this size.
    pub(crate) fn obstacle(&self, members: usize) -> Option<Interruption> {
        if self.running == Some(false) {
            return Some(Interruption::Unreachable);
        }
        if self.partitions.as_ref().is_some_and(|cut| !cut.is_empty()) {
            return Some(Interruption::Partition);
        }
        // A node that is alone has shown that it has the plugin, by its first event.
        (members > 1 && self.has_plugin() != Some(true)).then_some(Interruption::Unreadable)
    }
}

/// `None` if the API does not list the nodes for this account.
pub(crate) async fn publishers(api: &ApiSession<'_>) -> Result<Option<Vec<Publisher>>, Error> {
    let path = "nodes?columns=name,running,partitions,enabled_plugins";
    match api.get(path).await? {
        ApiReply::Body(body) => Ok(serde_json::from_slice(&body).ok()),
        ApiReply::Refused(..) => Ok(None),
    }
}

impl Broker {
    /// The vhosts in which the API's account sees an event exchange. The plugin publishes to only
    /// one. Others are left over from an earlier configuration.
    pub async fn event_exchange_vhosts(&self) -> Result<Vec<Name>, Error> {
        #[derive(Deserialize)]
        struct Listing {
            items: Vec<Listed>,
        }
        #[derive(Deserialize)]
        struct Listed {
            name: Name,
            vhost: Name,
        }

        let Some(api) = &self.api else {
            return Ok(Vec::new());
        };
        let api = api.session(self.timeout)?;
        // This is much cheaper for the broker than its list of exchanges.
        if let Some(nodes) = publishers(&api).await?
            && nodes.iter().all(|node| node.has_plugin() == Some(false))
        {
            return Ok(Vec::new());
        }
        let path = format!(
            "exchanges?page=1&page_size=500&name={EVENT_EXCHANGE}&disable_stats=true\
             &columns=name,vhost"
        );
        let mut listing: Listing = api.get_json(&path).await?;
        listing.items.retain(|it| it.name == *EVENT_EXCHANGE);
        Ok(listing.items.into_iter().map(|it| it.vhost).collect())
    }
}
