//! Counts the publishes of a sample, and decides which of them reached no queue.
//!
//! A *sample* is a short recording from the firehose, RabbitMQ's tracing, which lists the queues
//! that each publish was routed to. A *stray* is a group of messages that reached no queue.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use unrouted_core::{Name, Table};

use crate::gate::firehose::TracedPublish;

/// How many combinations of exchange, key and user are listed. Further ones are only counted.
const MAX_STRAYS: usize = 200;
/// How many groups of routed messages are kept. Most are healthy, so the limit is far higher.
const MAX_ROUTED_GROUPS: usize = 10_000;

/// The result of a sample.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Sampled {
    /// Only the publishes through this node were seen.
    pub node: Name,
    /// How many messages were seen.
    pub seen: u64,
    /// How many of them reached no queue.
    pub unroutable: u64,
    /// The first 200 groups of unroutable messages, with the largest group first.
    pub strays: Vec<Stray>,
    /// How many were direct replies. The broker does not show whether those arrive.
    pub replies: u64,
    /// How many went to the default exchange, for a queue that may have existed for only a part
    /// of the sample.
    pub undecided: u64,
    /// The first 10,000 groups of messages that a named exchange routed, with the largest group
    /// first. Only the topology shows which of them needed an alternate exchange for that.
    #[serde(skip)]
    pub routed: Vec<Stray>,
}

/// Messages that share an exchange, a routing key and a user. They reached no queue, unless they
/// are in [`Sampled::routed`].
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Stray {
    pub exchange: Name,
    pub routing_key: Name,
    pub user: Name,
    /// The connection that sent the first of the messages.
    pub connection: Name,
    pub messages: u64,
    /// The headers of the first of the messages.
    #[serde(skip)]
    pub headers: Table,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StrayKey {
    exchange: Name,
    routing_key: Name,
    user: Name,
}

impl StrayKey {
    fn of(stray: &Stray) -> Self {
        Self {
            exchange: stray.exchange.clone(),
            routing_key: stray.routing_key.clone(),
            user: stray.user.clone(),
        }
    }
}

/// The queues that a message to the default exchange names, and the user who sent it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NamedQueues {
    queues: Vec<Name>,
    user: Name,
}

#[derive(Default)]
pub(super) struct SampleTally {
    sampled: Sampled,
    strays: BTreeMap<StrayKey, Stray>,
    /// The queues are part of the key, because headers can send equal keys different ways.
    routed: BTreeMap<(StrayKey, Vec<Name>), Stray>,
    /// For the default exchange, the firehose lists the queue that the key names even if there is
    /// no such queue. So these messages are judged at the end, by the queues that existed.
    to_named_queues: BTreeMap<NamedQueues, Stray>,
    /// The vhost's queues at the start of the sample.
    pub(super) queues_before: BTreeSet<Name>,
}

impl SampleTally {
    pub(super) fn new(node: Name) -> Self {
        let mut tally = Self::default();
        tally.sampled.node = node;
        tally
    }

    pub(super) fn seen(&self) -> u64 {
        self.sampled.seen
    }

    pub(super) fn add(&mut self, publish: TracedPublish) {
        self.sampled.seen += 1;
        let is_to_default_exchange = publish.exchange.is_empty();
        if is_to_default_exchange && publish.routing_key.starts_with(b"amq.rabbitmq.reply-to.") {
            self.sampled.replies += 1;
            return;
        }
        let stray = Stray {
            exchange: publish.exchange,
            routing_key: publish.routing_key,
            user: publish.user,
            connection: publish.connection,
            messages: 1,
            headers: publish.headers,
        };
        if publish.queues.is_empty() {
            self.add_stray(stray);
        } else if is_to_default_exchange {
            let key = NamedQueues {
                queues: publish.queues,
                user: stray.user.clone(),
            };
            self.to_named_queues
                .entry(key)
                .and_modify(|known| known.messages += 1)
                .or_insert(stray);
        } else {
            self.add_routed(stray, publish.queues);
        }
    }

    fn add_routed(&mut self, group: Stray, queues: Vec<Name>) {
        let key = (StrayKey::of(&group), queues);
        if let Some(known) = self.routed.get_mut(&key) {
            known.messages += group.messages;
        } else if self.routed.len() < MAX_ROUTED_GROUPS {
            self.routed.insert(key, group);
        }
    }

    fn add_stray(&mut self, stray: Stray) {
        self.sampled.unroutable += stray.messages;
        let key = StrayKey::of(&stray);
        if let Some(known) = self.strays.get_mut(&key) {
            known.messages += stray.messages;
        } else if self.strays.len() < MAX_STRAYS {
            self.strays.insert(key, stray);
        }
    }

    pub(super) fn has_messages_to_named_queues(&self) -> bool {
        !self.to_named_queues.is_empty()
    }

    /// Judges the messages to the default exchange. `queues_after` are the vhost's queues at the
    /// end of the sample.
    ///
    /// They were routed if a queue that they name existed throughout. They are undecided if one may
    /// have existed, or if there is only one message. Otherwise they are unroutable.
    pub(super) fn judge_messages_to_named_queues(&mut self, queues_after: &BTreeSet<Name>) {
        for (named, stray) in std::mem::take(&mut self.to_named_queues) {
            let queues = &named.queues;
            if queues
                .iter()
                .any(|queue| self.existed_throughout(queue, queues_after))
            {
                continue;
            }
            // A reply queue can be declared, get its one reply and be deleted within the sample.
            let may_be_reply = stray.messages == 1;
            if may_be_reply
                || queues
                    .iter()
                    .any(|queue| self.may_have_existed(queue, queues_after))
            {
                self.sampled.undecided += stray.messages;
            } else {
                self.add_stray(stray);
            }
        }
    }

    /// Whether the queue existed whenever a message could have named it. A queue with a generated
    /// name need not exist at the start, since nobody can name it before it is declared.
    fn existed_throughout(&self, queue: &Name, queues_after: &BTreeSet<Name>) -> bool {
        queues_after.contains(queue) && (self.queues_before.contains(queue) || is_generated(queue))
    }

    /// Whether the queue may have existed for a part of the sample. One with a generated name may
    /// have been declared and deleted between the two lists.
    fn may_have_existed(&self, queue: &Name, queues_after: &BTreeSet<Name>) -> bool {
        self.queues_before.contains(queue) || queues_after.contains(queue) || is_generated(queue)
    }

    pub(super) fn finish(self) -> Sampled {
        let mut strays: Vec<Stray> = self.strays.into_values().collect();
        strays.sort_by_key(|stray| Reverse(stray.messages));
        let mut routed: Vec<Stray> = self.routed.into_values().collect();
        routed.sort_by_key(|group| Reverse(group.messages));
        Sampled {
            strays,
            routed,
            ..self.sampled
        }
    }
}

/// Whether the broker made up the name. Nobody can know such a name before its queue exists.
fn is_generated(queue: &Name) -> bool {
    queue.starts_with(b"amq.gen-")
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLY_KEY: &str = "amq.rabbitmq.reply-to.g1h2";

    /// Samples `messages` equal publishes, for which the firehose lists `queues`.
    ///
    /// Queue `q` exists throughout. During the sample `gone` is deleted, and `new` and
    /// `amq.gen-new` are declared.
    fn sample(exchange: &str, key: &str, queues: &[&str], messages: usize) -> Sampled {
        let mut tally = SampleTally::new("rabbit@a".into());
        tally.queues_before = ["q".into(), "gone".into()].into();
        for _ in 0..messages {
            tally.add(TracedPublish {
                exchange: exchange.into(),
                routing_key: key.into(),
                queues: queues.iter().map(|queue| Name::from(*queue)).collect(),
                ..TracedPublish::default()
            });
        }
        let queues_after = ["q".into(), "new".into(), "amq.gen-new".into()].into();
        tally.judge_messages_to_named_queues(&queues_after);
        tally.finish()
    }

    fn counts(sampled: &Sampled) -> String {
        let Sampled {
            unroutable,
            undecided,
            replies,
            ..
        } = sampled;
        format!("{unroutable} unroutable, {undecided} undecided, {replies} replies")
    }

    #[test]
    fn a_direct_reply_is_not_taken_for_a_dropped_message() {
        // The firehose lists no queue for either message. Only on the default exchange, which has
        // the empty name, does this key mean a direct reply.
        let reply = sample("", REPLY_KEY, &[], 1);
        assert_eq!(counts(&reply), "0 unroutable, 0 undecided, 1 replies");
        let to_another_exchange = sample("replies", REPLY_KEY, &[], 1);
        assert_eq!(
            counts(&to_another_exchange),
            "1 unroutable, 0 undecided, 0 replies"
        );
    }

    #[test]
    fn a_queue_that_the_default_exchange_lists_need_not_exist() {
        for (queue, messages, expected) in [
            ("q", 3, "0 unroutable, 0 undecided, 0 replies"),
            ("missing", 3, "3 unroutable, 0 undecided, 0 replies"),
            // A single message may be the reply to a queue that came and went.
            ("missing", 1, "0 unroutable, 1 undecided, 0 replies"),
            ("gone", 3, "0 unroutable, 3 undecided, 0 replies"),
            ("new", 3, "0 unroutable, 3 undecided, 0 replies"),
            // Nobody could send to this generated name before its queue existed.
            ("amq.gen-new", 3, "0 unroutable, 0 undecided, 0 replies"),
            // Neither list has this queue, but its generated name suggests that it existed.
            ("amq.gen-x", 3, "0 unroutable, 3 undecided, 0 replies"),
        ] {
            let sampled = sample("", queue, &[queue], messages);
            assert_eq!(counts(&sampled), expected, "{queue}");
        }
    }
}
