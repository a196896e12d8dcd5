//! A queue's effective settings, each with what sets it.
//!
//! All code that needs one asks [`Router::queue_settings`]. The rules are those of
//! `rabbit_amqqueue_process`, `rabbit_quorum_queue` and `rabbit_stream_queue`, 3.8 to 4.3.

mod kind;
pub(crate) mod names;

use crate::model::name::Name;
use crate::model::queue_type::QueueType;
use crate::model::value::{Table, Value};
use crate::model::version::Release;
use crate::routing::policy::{
    DEAD_LETTER_EXCHANGE, DEAD_LETTER_KEY, PoliciesInForce, PolicyTarget, SetBy, Setting,
    SettingName,
};
use crate::routing::route::Router;
use names::{
    DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, EXPIRES, MAX_AGE, MAX_BYTES, MAX_LENGTH, OVERFLOW,
    SINGLE_ACTIVE_CONSUMER, TTL,
};

/// The delivery limit of a quorum queue that is given none, from RabbitMQ 4.0.
pub(crate) const DEFAULT_DELIVERY_LIMIT: u64 = 20;

/// What a queue does with a message when it is at its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Overflow {
    DropHead,
    RejectPublish,
    /// Rejects the message, and dead-letters it too.
    RejectPublishDlx,
}

/// What a queue does with a dead letter that no queue takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DeadLetterStrategy {
    /// Drops it.
    AtMostOnce,
    /// Keeps it, out of the reach of consumers, and sends it again until a queue takes it.
    AtLeastOnce,
}

/// The settings in force for one queue.
///
/// A setting that the queue's type does not have is `Unset`, whatever an argument or a policy says.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct QueueSettings<'a> {
    pub(crate) kind: Setting<'a, QueueType<'a>>,
    pub(crate) max_length: Setting<'a, u64>,
    pub(crate) max_bytes: Setting<'a, u64>,
    /// Without an overflow setting, a full queue drops its oldest message.
    pub(crate) overflow: Setting<'a, Overflow>,
    /// The milliseconds after which a message expires.
    pub(crate) ttl: Setting<'a, u64>,
    /// Whether this type of queue heeds a message's own expiration.
    pub(crate) expires_messages: bool,
    /// The milliseconds without use after which the queue is deleted, with its messages.
    pub(crate) expires: Setting<'a, u64>,
    /// How often a message may be delivered again.
    pub(crate) delivery_limit: Setting<'a, u64>,
    pub(crate) dead_letter_exchange: Setting<'a>,
    pub(crate) dead_letter_key: Setting<'a>,
    /// What is asked for. [`Self::dead_letters_at_least_once`] says whether it is in force.
    pub(crate) dead_letter_strategy: Setting<'a, DeadLetterStrategy>,
    /// How long a stream keeps a message, as it was written: a number and a unit, such as `7D`.
    pub(crate) max_age: Setting<'a, &'a Name>,
    /// Whether only one of the queue's consumers at a time gets messages.
    pub(crate) single_active_consumer: Setting<'a, bool>,
}

impl<'a> QueueSettings<'a> {
    fn unset(kind: Setting<'a, QueueType<'a>>) -> Self {
        Self {
            kind,
            max_length: Setting::Unset,
            max_bytes: Setting::Unset,
            overflow: Setting::Unset,
            ttl: Setting::Unset,
            expires_messages: false,
            expires: Setting::Unset,
            delivery_limit: Setting::Unset,
            dead_letter_exchange: Setting::Unset,
            dead_letter_key: Setting::Unset,
            dead_letter_strategy: Setting::Unset,
            max_age: Setting::Unset,
            single_active_consumer: Setting::Unset,
        }
    }

    pub(crate) fn is(&self, kind: QueueType<'_>) -> bool {
        self.kind.value() == Some(kind)
    }

    /// Whether a full queue rejects the new message. `None` if the setting is not known.
    pub(crate) fn rejects_when_full(&self) -> Option<bool> {
        match self.overflow {
            Setting::Unset => Some(false),
            Setting::Set(overflow, _) => Some(overflow != Overflow::DropHead),
            Setting::Ambiguous(_) | Setting::Unseen => None,
        }
    }

    /// Whether the queue is known to keep a dead letter until another queue takes it. A quorum
    /// queue that drops its oldest message when full ignores the strategy `at-least-once`.
    pub(crate) fn dead_letters_at_least_once(&self) -> bool {
        self.dead_letter_strategy.value() == Some(DeadLetterStrategy::AtLeastOnce)
            && self.overflow.value() == Some(Overflow::RejectPublish)
            && self.dead_letter_exchange.name().is_some()
    }

    /// Whether one more message could push the oldest out.
    pub(crate) fn may_push_out(&self) -> bool {
        let may_have_limit = self.max_length != Setting::Unset || self.max_bytes != Setting::Unset;
        may_have_limit && self.rejects_when_full() != Some(true)
    }
}

impl<'a> Router<'a> {
    /// `None` if the snapshot does not hold the queue.
    pub(crate) fn queue_settings(&self, name: &[u8]) -> Option<QueueSettings<'a>> {
        let (name, queue) = self.vhost.queues.get_key_value(name)?;
        let kind = self.vhost.queue_type(queue);
        let policies = self
            .policies
            .in_force(PolicyTarget::queue(name, queue, self.vhost));
        let inputs = SettingInputs {
            arguments: queue.arguments.as_ref(),
            policies,
        };
        let unset = QueueSettings::unset(kind.clone());
        Some(match kind.value() {
            // An MQTT QoS 0 queue stores nothing. It hands each message to the client at once.
            Some(QueueType::MqttQos0) => unset,
            Some(QueueType::Stream) => QueueSettings {
                max_bytes: as_number(inputs.policy_first(MAX_BYTES)),
                max_age: inputs.policy_first(MAX_AGE).and_then(Value::as_text),
                ..unset
            },
            Some(QueueType::Quorum) => inputs.quorum(unset, self.policies.release),
            Some(QueueType::Classic | QueueType::Other(_)) | None => inputs.classic(unset),
        })
    }

    pub(crate) fn queue_policy_target(&self, name: &[u8]) -> Option<PolicyTarget<'a>> {
        let (name, queue) = self.vhost.queues.get_key_value(name)?;
        Some(PolicyTarget::queue(name, queue, self.vhost))
    }
}

/// The arguments and policies that can give one queue its settings.
struct SettingInputs<'a> {
    arguments: Option<&'a Table>,
    policies: PoliciesInForce<'a>,
}

impl<'a> SettingInputs<'a> {
    /// The settings of a classic queue. `unset` supplies the type, and what such a queue lacks.
    fn classic(&self, unset: QueueSettings<'a>) -> QueueSettings<'a> {
        QueueSettings {
            max_length: self.smallest(MAX_LENGTH),
            max_bytes: self.smallest(MAX_BYTES),
            overflow: self.argument_first(OVERFLOW).and_then(parse_overflow),
            ttl: self.smallest(TTL),
            expires_messages: true,
            expires: self.smallest(EXPIRES),
            dead_letter_exchange: self.argument_first(DEAD_LETTER_EXCHANGE),
            dead_letter_key: self.argument_first(DEAD_LETTER_KEY),
            single_active_consumer: self.argument(SINGLE_ACTIVE_CONSUMER).and_then(as_flag),
            ..unset
        }
    }

    /// The settings of a quorum queue, as differences from those of a classic queue.
    fn quorum(&self, unset: QueueSettings<'a>, release: Option<Release>) -> QueueSettings<'a> {
        let mut settings = self.classic(unset);
        // A quorum queue does not know `reject-publish-dlx`. It logs that and uses `drop-head`.
        let known_mode =
            |value| parse_overflow(value).filter(|mode| *mode != Overflow::RejectPublishDlx);
        settings.overflow = self.policy_first(OVERFLOW).and_then(known_mode);
        settings.delivery_limit = self.delivery_limit(release);
        let strategy = self.argument_first(DEAD_LETTER_STRATEGY);
        settings.dead_letter_strategy = strategy.and_then(parse_strategy);
        // Before 4.0, a policy's expiry wins even if the argument's is smaller.
        if release.is_some_and(|release| release < (4, 0, 0)) {
            settings.expires = as_number(self.policy_first(EXPIRES));
        }
        // Before 3.10, messages in a quorum queue do not expire, and there is only one strategy.
        if release.is_some_and(|release| release < (3, 10, 0)) {
            settings.ttl = Setting::Unset;
            settings.expires_messages = false;
            settings.dead_letter_strategy = Setting::Unset;
        }
        settings
    }

    /// A quorum queue's delivery limit: the smallest that is set, or else the release's default.
    ///
    /// A negative limit means no limit. It counts as set, so the default is not used. But
    /// `smallest` ignores it, so a limit that is set elsewhere still applies.
    fn delivery_limit(&self, release: Option<Release>) -> Setting<'a, u64> {
        let is_unset_everywhere = self
            .all_values(DELIVERY_LIMIT)
            .iter()
            .all(|value| *value == Setting::Unset);
        if !is_unset_everywhere {
            return self.smallest(DELIVERY_LIMIT);
        }
        match release {
            Some(release) if release >= (4, 0, 0) => {
                Setting::Set(DEFAULT_DELIVERY_LIMIT, SetBy::Version)
            }
            Some(_) => Setting::Unset,
            None => Setting::Unseen,
        }
    }

    fn argument(&self, name: &str) -> Setting<'a> {
        let Some(arguments) = self.arguments else {
            return Setting::Unseen;
        };
        match arguments.get(name) {
            Some(value) => Setting::Set(value, SetBy::Argument),
            None => Setting::Unset,
        }
    }

    /// The values from the argument, the operator policy and the policy, in that order.
    fn all_values(&self, setting: SettingName) -> [Setting<'a>; 3] {
        [
            self.argument(setting.argument),
            self.policies.operator(setting),
            self.policies.regular(setting),
        ]
    }

    /// The value of a setting for which an argument wins over the policies.
    fn argument_first(&self, setting: SettingName) -> Setting<'a> {
        let [argument, operator, policy] = self.all_values(setting);
        argument.or(operator).or(policy)
    }

    /// The value of a setting for which the policies win over an argument.
    fn policy_first(&self, setting: SettingName) -> Setting<'a> {
        let [argument, operator, policy] = self.all_values(setting);
        operator.or(policy).or(argument)
    }

    /// The smallest of the limits that were read. That limit is returned even if the arguments or
    /// the policies were not read, because they could only lower it. If any of the limits is
    /// ambiguous, so is the result.
    fn smallest(&self, setting: SettingName) -> Setting<'a, u64> {
        let mut smallest = Setting::Unset;
        for limit in self.all_values(setting).map(as_number) {
            smallest = match (smallest, limit) {
                (Setting::Ambiguous(policies), _) | (_, Setting::Ambiguous(policies)) => {
                    Setting::Ambiguous(policies)
                }
                (Setting::Set(known, _), Setting::Set(other, set_by)) if other < known => {
                    Setting::Set(other, set_by)
                }
                // Keeps the limit so far if there is one, and otherwise takes the new one.
                (known, other) => known.or(other),
            };
        }
        smallest
    }
}

/// A value that is negative, or is no integer, counts as not set.
fn as_number(setting: Setting<'_>) -> Setting<'_, u64> {
    setting.and_then(|value| u64::try_from(value.as_integer()?).ok())
}

fn parse_overflow(value: &Value) -> Option<Overflow> {
    match &**value.as_text()? {
        b"drop-head" => Some(Overflow::DropHead),
        b"reject-publish" => Some(Overflow::RejectPublish),
        b"reject-publish-dlx" => Some(Overflow::RejectPublishDlx),
        _ => None,
    }
}

fn parse_strategy(value: &Value) -> Option<DeadLetterStrategy> {
    match &**value.as_text()? {
        b"at-most-once" => Some(DeadLetterStrategy::AtMostOnce),
        b"at-least-once" => Some(DeadLetterStrategy::AtLeastOnce),
        _ => None,
    }
}

fn as_flag(value: &Value) -> Option<bool> {
    match value {
        Value::Bool(flag) => Some(*flag),
        _ => None,
    }
}
