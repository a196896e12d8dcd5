//! Asks the management API who consumes from one queue.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use unrouted_core::Name;

use crate::broker::Broker;
use crate::error::{Error, ErrorKind};
use crate::http::segment;
use crate::login::Login;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueConsumer {
    pub tag: String,
    pub user: Option<String>,
    /// The broker's name for the connection, which has the client's address.
    pub connection: Option<String>,
    /// How many unacknowledged messages it may hold. 0 means no limit.
    pub prefetch: u64,
    pub acks: bool,
    /// False while it waits for its turn as the queue's single active consumer.
    pub is_active: bool,
}

impl Broker {
    /// What the API tells this account. That is a few seconds old. `None` if the API lists no
    /// consumers at all, because its metrics collector is off.
    #[doc(hidden)]
    pub async fn consumers_of(
        &self,
        login: &Login,
        vhost: &Name,
        queue: &Name,
    ) -> Result<Option<Vec<QueueConsumer>>, Error> {
        let Some(api) = self.as_account(login).api else {
            return Err(Error::new(
                ErrorKind::NeedsApi,
                "only the management API can list consumers for an account",
                "Give the address of the management API.",
            ));
        };
        let path = format!(
            "queues/{}/{}?columns=consumer_details",
            segment(vhost),
            segment(queue)
        );
        let reply: Json = api.session(self.timeout)?.get_json(&path).await?;
        let listed = reply["consumer_details"].as_array();
        Ok(listed.map(|consumers| consumers.iter().map(consumer).collect()))
    }
}

fn consumer(details: &Json) -> QueueConsumer {
    let text = |value: &Json| value.as_str().map(String::from);
    let channel = &details["channel_details"];
    QueueConsumer {
        tag: text(&details["consumer_tag"]).unwrap_or_default(),
        user: text(&channel["user"]),
        connection: text(&channel["connection_name"]),
        prefetch: details["prefetch_count"].as_u64().unwrap_or(0),
        acks: details["ack_required"].as_bool().unwrap_or(true),
        is_active: details["active"].as_bool().unwrap_or(true),
    }
}
