//! A queue's effective settings, each with what sets it. Whoever needs one asks [`Router::queue_settings`].
//!
//! The rules are those of `rabbit_amqqueue_process`, `rabbit_quorum_queue` and `rabbit_stream_queue`, 3.8 to 4.3.

mod kind;
mod unsupported;

pub(crate) use kind::QueueType;
pub(crate) use unsupported::is_unsupported;

use crate::model::topology::Release;
use crate::model::value::{Table, Value};
use crate::routing::policy::{
    DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, InForce, Key, Object, Origin, Setting,
};
use crate::routing::route::Router;

const MAX_LENGTH: Key = Key {
    argument: "x-max-length",
    policy: "max-length",
};
const MAX_BYTES: Key = Key {
    argument: "x-max-length-bytes",
    policy: "max-length-bytes",
};
const OVERFLOW: Key = Key {
    argument: "x-overflow",
    policy: "overflow",
};
const TTL: Key = Key {
    argument: "x-message-ttl",
    policy: "message-ttl",
};
const EXPIRES: Key = Key {
    argument: "x-expires",
    policy: "expires",
};
const DELIVERY_LIMIT: Key = Key {
    argument: "x-delivery-limit",
    policy: "delivery-limit",
};

/// Of a quorum queue, from 4.0.
const DEFAULT_DELIVERY_LIMIT: u64 = 20;

/// What a queue does with a message when it is at its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Overflow {
    DropHead,
    RejectPublish,
    /// Rejects the message, and dead-letters it too.
    RejectPublishDlx,
}

/// A setting that the queue's type does not have is `Unset`, whatever an argument or a policy says.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct QueueSettings<'a> {
    pub(crate) kind: Setting<'a, QueueType<'a>>,
    pub(crate) max_length: Setting<'a, u64>,
    pub(crate) max_bytes: Setting<'a, u64>,
    /// `Unset` drops the oldest message.
    pub(crate) overflow: Setting<'a, Overflow>,
    /// The milliseconds after which a message expires.
    pub(crate) ttl: Setting<'a, u64>,
    /// The milliseconds without use after which the queue is deleted, with its messages.
    pub(crate) expires: Setting<'a, u64>,
    /// How often a message may be delivered again.
    pub(crate) delivery_limit: Setting<'a, u64>,
    pub(crate) dead_letter_exchange: Setting<'a>,
    pub(crate) dead_letter_key: Setting<'a>,
}

impl<'a> QueueSettings<'a> {
    fn unset(kind: Setting<'a, QueueType<'a>>) -> Self {
        Self {
            kind,
            max_length: Setting::Unset,
            max_bytes: Setting::Unset,
            overflow: Setting::Unset,
            ttl: Setting::Unset,
            expires: Setting::Unset,
            delivery_limit: Setting::Unset,
            dead_letter_exchange: Setting::Unset,
            dead_letter_key: Setting::Unset,
        }
    }

    pub(crate) fn is(&self, kind: QueueType<'_>) -> bool {
        self.kind.value() == Some(kind)
    }

    /// Whether a full queue rejects the new message. `None` if the source cannot tell.
    pub(crate) fn rejects_when_full(&self) -> Option<bool> {
        match self.overflow {
            Setting::Unset => Some(false),
            Setting::Set(overflow, _) => Some(overflow != Overflow::DropHead),
            Setting::Ambiguous(_) | Setting::Unseen => None,
        }
    }

    /// Whether one more message could push the oldest out.
    pub(crate) fn may_push_out(&self) -> bool {
        let may_have_limit = self.max_length != Setting::Unset || self.max_bytes != Setting::Unset;
        may_have_limit && self.rejects_when_full() != Some(true)
    }
}

impl<'a> Router<'a> {
    /// `None` if the source does not hold the queue.
    pub(crate) fn queue_settings(&self, name: &[u8]) -> Option<QueueSettings<'a>> {
        let (name, queue) = self.vhost.queues.get_key_value(name)?;
        let kind = self.vhost.queue_type(queue);
        let policies = self
            .policies
            .in_force(Object::queue(name, queue, self.vhost));
        let sources = Sources {
            arguments: queue.arguments.as_ref(),
            policies,
        };
        let unset = QueueSettings::unset(kind.clone());
        Some(match kind.value() {
            // It holds nothing: a message goes straight to the client's connection.
            Some(QueueType::MqttQos0) => unset,
            Some(QueueType::Stream) => QueueSettings {
                max_bytes: number(sources.policy_first(MAX_BYTES)),
                ..unset
            },
            Some(QueueType::Quorum) => sources.quorum(unset, self.policies.release),
            Some(QueueType::Classic | QueueType::Other(_)) | None => sources.classic(unset),
        })
    }

    pub(crate) fn queue_object(&self, queue: &[u8]) -> Option<Object<'a>> {
        self.vhost
            .queues
            .get_key_value(queue)
            .map(|(name, queue)| Object::queue(name, queue, self.vhost))
    }
}

/// All that can give one queue a setting.
struct Sources<'a> {
    arguments: Option<&'a Table>,
    policies: InForce<'a>,
}

impl<'a> Sources<'a> {
    fn classic(&self, unset: QueueSettings<'a>) -> QueueSettings<'a> {
        QueueSettings {
            max_length: self.smallest(MAX_LENGTH),
            max_bytes: self.smallest(MAX_BYTES),
            overflow: self.argument_first(OVERFLOW).and_then(overflow),
            ttl: self.smallest(TTL),
            expires: self.smallest(EXPIRES),
            dead_letter_exchange: self.argument_first(DEAD_LETTER_EXCHANGE),
            dead_letter_key: self.argument_first(DEAD_LETTER_KEY),
            ..unset
        }
    }

    fn quorum(&self, unset: QueueSettings<'a>, release: Option<Release>) -> QueueSettings<'a> {
        let mut settings = self.classic(unset);
        // A quorum queue logs that it does not know `reject-publish-dlx`, and drops its oldest message.
        let known_mode = |value| overflow(value).filter(|mode| *mode != Overflow::RejectPublishDlx);
        settings.overflow = self.policy_first(OVERFLOW).and_then(known_mode);
        settings.delivery_limit = self.delivery_limit(release);
        if release.is_some_and(|release| release < (4, 0, 0)) {
            settings.expires = number(self.policy_first(EXPIRES));
        }
        if release.is_some_and(|release| release < (3, 10, 0)) {
            settings.ttl = Setting::Unset;
        }
        settings
    }

    /// A negative limit switches the default off, and loses against any other limit.
    fn delivery_limit(&self, release: Option<Release>) -> Setting<'a, u64> {
        let is_left_out = self
            .all(DELIVERY_LIMIT)
            .iter()
            .all(|source| *source == Setting::Unset);
        if !is_left_out {
            return self.smallest(DELIVERY_LIMIT);
        }
        match release {
            Some(release) if release >= (4, 0, 0) => {
                Setting::Set(DEFAULT_DELIVERY_LIMIT, Origin::Version)
            }
            Some(_) => Setting::Unset,
            None => Setting::Unseen,
        }
    }

    /// What the argument, the operator policy and the policy say.
    fn all(&self, key: Key) -> [Setting<'a>; 3] {
        let argument = match self.arguments {
            Some(arguments) => arguments.get(key.argument).map_or(Setting::Unset, |value| {
                Setting::Set(value, Origin::Argument)
            }),
            None => Setting::Unseen,
        };
        [
            argument,
            self.policies.operator(key),
            self.policies.regular(key),
        ]
    }

    fn argument_first(&self, key: Key) -> Setting<'a> {
        let [argument, operator, policy] = self.all(key);
        argument.or(operator).or(policy)
    }

    fn policy_first(&self, key: Key) -> Setting<'a> {
        let [argument, operator, policy] = self.all(key);
        operator.or(policy).or(argument)
    }

    /// A source that was not read could only make a known limit smaller, so the known one stands.
    fn smallest(&self, key: Key) -> Setting<'a, u64> {
        let mut smallest = Setting::Unset;
        for source in self.all(key).map(number) {
            smallest = match (smallest, source) {
                (Setting::Ambiguous(policies), _) | (_, Setting::Ambiguous(policies)) => {
                    Setting::Ambiguous(policies)
                }
                (Setting::Set(known, _), Setting::Set(other, origin)) if other < known => {
                    Setting::Set(other, origin)
                }
                (known, other) => known.or(other),
            };
        }
        smallest
    }
}

fn number(setting: Setting<'_>) -> Setting<'_, u64> {
    setting.and_then(|value| u64::try_from(value.as_integer()?).ok())
}

fn overflow(value: &Value) -> Option<Overflow> {
    match &**value.as_text()? {
        b"drop-head" => Some(Overflow::DropHead),
        b"reject-publish" => Some(Overflow::RejectPublish),
        b"reject-publish-dlx" => Some(Overflow::RejectPublishDlx),
        _ => None,
    }
}
