//! Getting messages from a queue. No mode of it is a peek.

use reqwest::Method;
use serde_json::{Value, json};
use unrouted_core::Name;
use unrouted_core::phrase::count;

use super::{Action, Gate, GateError, Intent};
use crate::Error;
use crate::http::{Reply, segment};

/// How much is shown of a body that stays in the queue.
const SHOWN_BYTES: usize = 50_000;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum GetMode {
    Requeue,
    RejectAndRequeue,
    Remove,
    RejectAndRemove,
}

impl GetMode {
    pub const ALL: [Self; 4] = [Self::Requeue, Self::RejectAndRequeue, Self::Remove, Self::RejectAndRemove];

    /// As the management API calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Requeue => "ack_requeue_true",
            Self::RejectAndRequeue => "reject_requeue_true",
            Self::Remove => "ack_requeue_false",
            Self::RejectAndRemove => "reject_requeue_false",
        }
    }

    pub fn removes(self) -> bool {
        matches!(self, Self::Remove | Self::RejectAndRemove)
    }

    pub fn consequence(self) -> &'static str {
        match self {
            Self::Requeue | Self::RejectAndRequeue => "put back, marked redelivered",
            Self::Remove => "removed for good",
            Self::RejectAndRemove => "removed, and dead-lettered if the queue has a dead-letter exchange",
        }
    }
}

#[derive(Clone, Debug, serde::Deserialize)]
#[non_exhaustive]
pub struct Got {
    pub exchange: String,
    pub routing_key: Value,
    pub redelivered: bool,
    pub properties: Value,
    pub payload: String,
    /// `string` or `base64`.
    pub payload_encoding: String,
    /// Of the whole body, of which `payload` may be the start.
    pub payload_bytes: usize,
}

impl Gate {
    pub async fn get(&mut self, vhost: &Name, queue: &Name, mode: GetMode, most: usize) -> Result<Vec<Got>, GateError> {
        let action = if mode.removes() { Action::Take } else { Action::Get };
        let act = format!("get up to {} from queue {queue}", count(most, "message"));
        let intent = Intent { action, vhost: Some(vhost), act };
        self.admit(&intent).await?;
        let api = self.broker.api.as_ref().ok_or_else(|| Error::new("a get needs the management API", "Add --api."))?;
        let (session, path) =
            (api.session(self.broker.timeout)?, format!("queues/{}/{}/get", segment(vhost), segment(queue)));
        let mut request = json!({"count": most, "ackmode": mode.name(), "encoding": "auto"});
        // What is removed is shown whole, since no other copy is left.
        if !mode.removes() {
            request["truncate"] = SHOWN_BYTES.into();
        }
        let entry = self.record(&intent, "started", &intent.act, json!({"queue": queue, "mode": mode.name()}))?;
        let unknown = |cause: String| ("unknown", format!("{cause}; messages may have been {}", mode.consequence()));
        let got: Result<Vec<Got>, _> = match session.request(Method::POST, &path, Some(&request)).await {
            Ok(Reply::Body(body)) => serde_json::from_slice(&body).map_err(|error| unknown(error.to_string())),
            Ok(Reply::Refused(status, reason)) if status.is_client_error() => {
                Err(("failed", format!("the API answered {status} {reason}")))
            }
            Ok(Reply::Refused(status, reason)) => Err(unknown(format!("the API answered {status} {reason}"))),
            Err(error) => Err(unknown(error.to_string())),
        };
        match got {
            Ok(got) => {
                let summary = format!("{}: {} {}", intent.act, count(got.len(), "message"), mode.consequence());
                // The messages must be shown even if the journal has failed meanwhile. Its entry then stays "started".
                let _ = self.journal.conclude(entry, "applied", &summary);
                Ok(got)
            }
            Err((outcome, cause)) => {
                self.journal.conclude(entry, outcome, &format!("{}: {cause}", intent.act))?;
                Err(Error::new(
                    cause,
                    "The account needs the read permission for the queue, and a stream gives nothing to a get.",
                )
                .into())
            }
        }
    }
}
