//! A bounded sample of the firehose, for the keys that no queue gets. Bodies are never kept.

use std::collections::BTreeMap;
use std::time::Duration;

use unrouted_core::phrase::count;
use unrouted_core::{Name, Table};

use super::firehose::Record;
use super::{Action, Gate, GateError, Intent};
use crate::Error;

/// How many different keys and senders are told apart.
const MOST_KEYS: usize = 200;

/// The messages of one sender with one key that reached no queue.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Stray {
    pub exchange: Name,
    pub routing_key: Name,
    pub user: Name,
    /// Of the first such message, as are the headers.
    pub connection: Name,
    pub messages: u64,
    #[serde(skip)]
    pub headers: Table,
}

#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Sampled {
    /// Only publishes through this node were seen.
    pub node: Name,
    pub seen: u64,
    /// How many of them reached no queue. The first 200 keys are in `strays`.
    pub unroutable: u64,
    pub strays: Vec<Stray>,
}

/// Where a sample ends, whichever comes first.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub duration: Duration,
    pub messages: u64,
}

impl Gate {
    /// It listens to the firehose, because a `#` binding on the exchange would route what is dropped, and hide it.
    pub async fn sample(
        &mut self,
        vhost: &Name,
        exchanges: &[&Name],
        bounds: Bounds,
        stop: impl Future<Output = ()>,
    ) -> Result<Sampled, GateError> {
        let sampled = self.try_sample(vhost, exchanges, bounds, stop).await;
        self.journal_failure(sampled)
    }

    async fn try_sample(
        &mut self,
        vhost: &Name,
        exchanges: &[&Name],
        bounds: Bounds,
        stop: impl Future<Output = ()>,
    ) -> Result<Sampled, GateError> {
        let intent = Intent { action: Action::Sample, vhost: Some(vhost), act: "sample the firehose".into() };
        self.admit(&intent).await?;
        let (lease, mut firehose) = self.lease_tracing(&intent, vhost).await?;
        let (mut sampled, mut strays) = (Sampled { node: lease.node.clone(), ..Sampled::default() }, BTreeMap::new());
        let listen = async {
            self.listen(&lease, &mut firehose, exchanges).await?;
            let deadline = tokio::time::Instant::now() + bounds.duration;
            while sampled.seen < bounds.messages {
                let Ok(record) = tokio::time::timeout_at(deadline, firehose.next()).await else { break };
                let record = record.map_err(|error| lease.amqp.failure(&error))?;
                sampled.seen += 1;
                if !reached_no_queue(&record) {
                    continue;
                }
                sampled.unroutable += 1;
                let identity = (record.exchange.clone(), record.routing_key.clone(), record.user.clone());
                if strays.len() < MOST_KEYS || strays.contains_key(&identity) {
                    let Record { exchange, routing_key, user, connection, headers, .. } = record;
                    strays
                        .entry(identity)
                        .or_insert(Stray { exchange, routing_key, user, connection, messages: 0, headers })
                        .messages += 1;
                }
            }

            Ok::<_, Error>(())
        };
        let listened = tokio::select! {
            listened = listen => listened,
            () = stop => Ok(()),
        };
        let (outcome, consequence) = match &listened {
            Ok(()) => ("applied", format!("{} seen, and no route changed", count(sampled.seen as usize, "message"))),
            Err(error) => ("failed", format!("failed: {error}")),
        };
        self.end_tracing((lease, firehose), outcome, &format!("{}: {consequence}", intent.act)).await?;
        listened?;
        sampled.strays = strays.into_values().collect();
        sampled.strays.sort_by_key(|stray| std::cmp::Reverse(stray.messages));
        Ok(sampled)
    }
}

fn reached_no_queue(record: &Record) -> bool {
    // Up to 3.12 the firehose shows no queue for a direct reply, although it arrives.
    let is_direct_reply = record.exchange.is_empty() && record.routing_key.starts_with(b"amq.rabbitmq.reply-to.");
    record.queues.is_empty() && !is_direct_reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_direct_reply_is_not_taken_for_a_dropped_message() {
        let is_dropped = |exchange: &str, key: &str| {
            reached_no_queue(&Record { exchange: exchange.into(), routing_key: key.into(), ..Record::default() })
        };
        assert!(!is_dropped("", "amq.rabbitmq.reply-to.g1h2"));
        assert!(is_dropped("replies", "amq.rabbitmq.reply-to.g1h2"));
        assert!(is_dropped("", "missing"));
    }
}
