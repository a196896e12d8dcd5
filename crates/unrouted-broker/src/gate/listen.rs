//! Subscribes to the event exchange with one exclusive queue, which goes with its connection.
//!
//! The *event exchange* is where the plugin `rabbitmq_event_exchange` publishes a broker's events.

mod subscription;

use std::sync::Mutex;

use serde_json::json;
use unrouted_core::changes::{Following, Interruption};
use unrouted_core::{Name, Vhost};

use super::{Gate, GateError, Intent, new_run_id};
use crate::error::{Error, ErrorKind};
use crate::journal::action::Action;
use crate::journal::outcome::WriteOutcome;
use crate::node::lock;
use subscription::Subscription;

impl Gate {
    /// Gives the broker's events to `following`, until that fails. `vhosts` are those that have an
    /// event exchange. The first in which events arrive is used.
    pub async fn listen_to_events(
        &mut self,
        vhosts: &[Name],
        following: &Mutex<Following>,
    ) -> GateError {
        for vhost in vhosts {
            let subscribed = self.subscribe_to_events(vhost).await;
            match self.record_early_failure(subscribed) {
                Ok(Some(mut subscription)) => {
                    let Err(error) = subscription.pass_on(&self.broker, following).await;
                    lock(following).interrupt(None, Interruption::ConnectionLost, 0);
                    subscription.close().await;
                    return error.into();
                }
                Ok(None) => {}
                Err(error) => return error,
            }
        }
        GateError::Failed(Error::new(
            ErrorKind::NotPermitted,
            "the event exchange gave no event that unrouted can read",
            "Check that the plugin rabbitmq_event_exchange is enabled on every node, and that \
             event_exchange.protocol is not amqp_1_0. Or use node access.",
        ))
    }

    /// `None` if no event arrives in this vhost.
    async fn subscribe_to_events(
        &mut self,
        vhost: &Name,
    ) -> Result<Option<Subscription>, GateError> {
        let description = "listen to the event exchange";
        let intent = Intent::new(Action::Listen, Some(vhost), description);
        let amqp = self.admit_over_amqp(&intent).await?;
        let queue = format!("{}{}", Vhost::EVENT_QUEUE_PREFIX, new_run_id()?);
        let entry = self.record_start(&intent, json!({"queue": queue}))?;
        let opened = Subscription::open(amqp, vhost, &queue, self.broker.timeout).await;
        // The entry ends now. Whatever ends the watcher also removes the queue.
        let (outcome, result) = match &opened {
            Ok(Some(_)) => (
                WriteOutcome::Applied,
                format!("declared the exclusive queue {queue:?}, which goes with its connection"),
            ),
            Ok(None) => (WriteOutcome::Failed, "failed: no event arrived".into()),
            Err(error) => (WriteOutcome::Failed, format!("failed: {error}")),
        };
        self.journal
            .conclude(entry, outcome, &format!("{description}: {result}"))?;
        Ok(opened?)
    }
}
