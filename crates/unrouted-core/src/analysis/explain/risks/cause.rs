//! The causes that a risk can name, each with its stable id.

/// How a routed message can still be lost or go astray.
///
/// The order of the variants is the order in which one queue's risks are listed: what is wrong now
/// comes before what a setting allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum RiskCause {
    /// The queue has stopped, or its nodes are down.
    QueueUnavailable,
    /// The queue is at its limit now, and rejects new messages or pushes out old ones.
    QueueFull,
    /// Only one consumer gets messages, and it may be stuck or was not read.
    SingleActiveConsumer,
    /// Every consumer holds its whole prefetch, and messages wait.
    PrefetchFull,
    /// Consumers that seem to be different services share the queue.
    CompetingConsumers,
    /// A shovel or a federation link takes messages that the queue's consumers then do not get.
    CompetingLink,
    /// Nothing consumes from the queue.
    NoConsumer,
    /// The queue is deleted after a time without use.
    QueueExpires,
    /// The queue gives its messages a time to live.
    MessageTtl,
    /// The message has its own time to live.
    MessageExpiration,
    /// The queue holds a limited number of messages.
    LengthLimit,
    /// The queue holds a limited number of bytes.
    SizeLimit,
    /// The queue delivers a message a limited number of times.
    DeliveryLimit,
    /// The stream removes old messages.
    Retention,
    /// No queue takes the queue's dead letters.
    DeadLetterUnroutable,
    /// The queue's dead letters come round a cycle, and the broker drops them.
    DeadLetterCycle,
    /// The queue is deleted with its connection.
    ExclusiveQueue,
    /// The queue is deleted with its last consumer.
    AutoDelete,
    /// The queue does not survive a restart.
    TransientQueue,
    /// The queue belongs to an MQTT subscriber with QoS 0, and stores nothing.
    MqttQos0,
    /// A shovel or a federation link acknowledges the message before its destination has it.
    LinkAckMode,
    /// A policy matches the queue but does not apply.
    PolicyNotApplied,
    /// Some of the queue's settings were not read, or depend on which policy applies.
    UnknownSettings,
}

impl RiskCause {
    /// The id that JSON and text output show. It never changes.
    pub fn id(self) -> &'static str {
        match self {
            Self::QueueUnavailable => "queue-unavailable",
            Self::QueueFull => "queue-full",
            Self::SingleActiveConsumer => "single-active-consumer",
            Self::PrefetchFull => "prefetch-full",
            Self::CompetingConsumers => "competing-consumers",
            Self::CompetingLink => "competing-link",
            Self::NoConsumer => "no-consumer",
            Self::QueueExpires => "queue-expires",
            Self::MessageTtl => "message-ttl",
            Self::MessageExpiration => "message-expiration",
            Self::LengthLimit => "length-limit",
            Self::SizeLimit => "size-limit",
            Self::DeliveryLimit => "delivery-limit",
            Self::Retention => "retention",
            Self::DeadLetterUnroutable => "dead-letter-unroutable",
            Self::DeadLetterCycle => "dead-letter-cycle",
            Self::ExclusiveQueue => "exclusive-queue",
            Self::AutoDelete => "auto-delete",
            Self::TransientQueue => "transient-queue",
            Self::MqttQos0 => "mqtt-qos-0",
            Self::LinkAckMode => "link-ack-mode",
            Self::PolicyNotApplied => "policy-not-applied",
            Self::UnknownSettings => "unknown-settings",
        }
    }
}

impl serde::Serialize for RiskCause {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id())
    }
}
