//! A bounded sample of the firehose, for the keys that no queue gets. Bodies are never kept.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use unrouted_core::phrase::count;
use unrouted_core::{Name, Table};

use super::firehose::Record;
use super::{Action, Gate, GateError, Intent};
use crate::Error;
use crate::http::segment;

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
    /// Direct replies. The broker does not show whether they arrive.
    pub replies: u64,
    /// Messages to the default exchange whose queue may have existed for only part of the sample.
    pub undecided: u64,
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
        let intent = Intent {
            action: Action::Sample,
            vhost: Some(vhost),
            act: "sample the firehose".into(),
        };
        self.admit(&intent).await?;
        let hears_default_exchange =
            exchanges.is_empty() || exchanges.iter().any(|exchange| exchange.is_empty());
        let mut earlier = BTreeSet::new();
        let (lease, mut firehose) = self.lease_tracing(&intent, vhost).await?;
        let mut tally = Tally::default();
        let listen = async {
            if hears_default_exchange {
                earlier = self.queue_names(vhost).await?;
            }
            self.listen(&lease, &mut firehose, exchanges).await?;
            let deadline = tokio::time::Instant::now() + bounds.duration;
            while tally.sampled.seen < bounds.messages {
                let Ok(record) = tokio::time::timeout_at(deadline, firehose.next()).await else {
                    break;
                };
                tally.add(record.map_err(|error| lease.amqp.failure(&error))?);
            }
            Ok::<_, Error>(())
        };
        let listened = tokio::select! {
            listened = listen => listened,
            () = stop => Ok(()),
        };
        let (outcome, consequence) = match &listened {
            Ok(()) => (
                "applied",
                format!(
                    "{} seen, and no route changed",
                    count(tally.sampled.seen as usize, "message")
                ),
            ),
            Err(error) => ("failed", format!("failed: {error}")),
        };
        let node = lease.node.clone();
        self.end_tracing(
            (lease, firehose),
            outcome,
            &format!("{}: {consequence}", intent.act),
        )
        .await?;
        listened?;
        if !tally.by_queue_name.is_empty() {
            tally.judge_queue_names(&earlier, &self.queue_names(vhost).await?);
        }
        Ok(tally.finish(node))
    }

    async fn queue_names(&self, vhost: &Name) -> Result<BTreeSet<Name>, Error> {
        #[derive(serde::Deserialize)]
        struct Queue {
            name: Name,
        }
        let path = format!("queues/{}?columns=name&disable_stats=true", segment(vhost));
        Ok(self
            .api_session()?
            .get_json::<Vec<Queue>>(&path)
            .await?
            .into_iter()
            .map(|queue| queue.name)
            .collect())
    }
}

#[derive(Default)]
struct Tally {
    sampled: Sampled,
    /// By exchange, key and user.
    strays: BTreeMap<(Name, Name, Name), Stray>,
    /// On the default exchange the firehose lists the queue that a key names, whether or not it exists. So these
    /// messages wait until the end, by their queues and their user.
    by_queue_name: BTreeMap<(Vec<Name>, Name), Stray>,
}

impl Tally {
    fn add(&mut self, record: Record) {
        self.sampled.seen += 1;
        let Record {
            exchange,
            routing_key,
            user,
            connection,
            headers,
            queues,
            ..
        } = record;
        let is_direct_reply =
            exchange.is_empty() && routing_key.starts_with(b"amq.rabbitmq.reply-to.");
        let stray = Stray {
            exchange,
            routing_key,
            user,
            connection,
            messages: 0,
            headers,
        };
        if is_direct_reply {
            self.sampled.replies += 1;
        } else if queues.is_empty() {
            self.add_stray(Stray {
                messages: 1,
                ..stray
            });
        } else if stray.exchange.is_empty() {
            self.by_queue_name
                .entry((queues, stray.user.clone()))
                .or_insert(stray)
                .messages += 1;
        }
    }

    fn add_stray(&mut self, stray: Stray) {
        self.sampled.unroutable += stray.messages;
        let identity = (
            stray.exchange.clone(),
            stray.routing_key.clone(),
            stray.user.clone(),
        );
        if let Some(known) = self.strays.get_mut(&identity) {
            known.messages += stray.messages;
        } else if self.strays.len() < MOST_KEYS {
            self.strays.insert(identity, stray);
        }
    }

    /// Takes the vhost's queues before and after the sample.
    fn judge_queue_names(&mut self, earlier: &BTreeSet<Name>, later: &BTreeSet<Name>) {
        for ((queues, _), stray) in std::mem::take(&mut self.by_queue_name) {
            // Nobody knows a name that the broker makes up before its queue exists.
            let is_generated = |queue: &Name| queue.starts_with(b"amq.gen-");
            let was_always_there = |queue: &Name| {
                later.contains(queue) && (earlier.contains(queue) || is_generated(queue))
            };
            if queues.iter().any(was_always_there) {
                continue;
            }
            // A client's reply queue can come, take its reply and go within the sample.
            let was_seen = |queue: &Name| earlier.contains(queue) || later.contains(queue);
            let may_have_existed = stray.messages == 1
                || queues
                    .iter()
                    .any(|queue| was_seen(queue) || is_generated(queue));
            if may_have_existed {
                self.sampled.undecided += stray.messages;
            } else {
                self.add_stray(stray);
            }
        }
    }

    fn finish(self, node: Name) -> Sampled {
        let mut strays: Vec<Stray> = self.strays.into_values().collect();
        strays.sort_by_key(|stray| std::cmp::Reverse(stray.messages));
        Sampled {
            node,
            strays,
            ..self.sampled
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of these messages are unroutable, undecided and direct replies. Meanwhile `gone` is deleted, and `new` is declared.
    fn judge(exchange: &str, key: &str, is_listed: bool, messages: usize) -> [u64; 3] {
        let mut tally = Tally::default();
        for _ in 0..messages {
            let queues = Vec::from_iter(is_listed.then(|| key.into()));
            tally.add(Record {
                exchange: exchange.into(),
                routing_key: key.into(),
                queues,
                ..Record::default()
            });
        }
        tally.judge_queue_names(
            &["q".into(), "gone".into()].into(),
            &["q".into(), "new".into(), "amq.gen-new".into()].into(),
        );
        [
            tally.sampled.unroutable,
            tally.sampled.undecided,
            tally.sampled.replies,
        ]
    }

    #[test]
    fn a_direct_reply_is_not_taken_for_a_dropped_message() {
        assert_eq!(judge("", "amq.rabbitmq.reply-to.g1h2", false, 1), [0, 0, 1]);
        assert_eq!(
            judge("replies", "amq.rabbitmq.reply-to.g1h2", false, 1),
            [1, 0, 0]
        );
    }

    #[test]
    fn a_queue_that_the_default_exchange_lists_need_not_exist() {
        assert_eq!(judge("", "q", true, 3), [0, 0, 0]);
        assert_eq!(judge("", "missing", true, 3), [3, 0, 0]);
        assert_eq!(judge("", "missing", true, 1), [0, 1, 0]);
        assert_eq!(judge("", "gone", true, 3), [0, 3, 0]);
        assert_eq!(judge("", "new", true, 3), [0, 3, 0]);
        assert_eq!(judge("", "amq.gen-new", true, 3), [0, 0, 0]);
        assert_eq!(judge("", "amq.gen-x", true, 3), [0, 3, 0]);
    }
}
