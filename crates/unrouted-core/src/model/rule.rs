//! The rules that findings belong to, and the causes that some findings name.
//!
//! Their ids appear in JSON, baselines, metrics and `--ignore`, so an id never changes.

/// Declares an enum whose variants each have a stable id.
macro_rules! enum_with_ids {
    (
        $(#[$enum_doc:meta])*
        $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $id:literal,)* }
    ) => {
        $(#[$enum_doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The stable id that output and stored files use.
            pub const fn id(self) -> &'static str {
                match self {
                    $(Self::$variant => $id,)*
                }
            }

            /// `None` for an id that this release does not know.
            pub fn from_id(id: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.id() == id)
            }
        }
    };
}

enum_with_ids! {
    /// A kind of finding. `docs/rules.md` describes each rule under its id.
    Rule {
        // The routing tables of a node disagree with the declared bindings.
        DeadBinding = "dead-binding",
        StaleRoute = "stale-route",
        FragileBinding = "fragile-binding",
        DormantBinding = "dormant-binding",
        LeftoverRoute = "leftover-route",
        BrokenRing = "broken-ring",
        QueueDown = "queue-down",
        // The declared topology loses messages, or is likely to.
        MissingAlternate = "missing-alternate",
        DeadEndAlternate = "dead-end-alternate",
        MissingDeadLetterExchange = "missing-dead-letter-exchange",
        DeadEndDeadLetterExchange = "dead-end-dead-letter-exchange",
        UnmatchedDeadLetterKey = "unmatched-dead-letter-key",
        DeadLetterCycle = "dead-letter-cycle",
        MisspeltArgument = "misspelt-argument",
        DeadEndExchange = "dead-end-exchange",
        DanglingBinding = "dangling-binding",
        LiteralWildcard = "literal-wildcard",
        StrayWhiteSpace = "stray-white-space",
        HeadersMatchEverything = "headers-match-everything",
        HeadersMatchNothing = "headers-match-nothing",
        PolicyTie = "policy-tie",
        HiddenPolicy = "hidden-policy",
        IneffectivePolicy = "ineffective-policy",
        TransientExchange = "transient-exchange",
        TransientQueuesOnTopic = "transient-queues-on-topic",
        TwinBindings = "twin-bindings",
        SharedEmptyKey = "shared-empty-key",
        UnfinishedRepair = "unfinished-repair",
        TracingLeftOn = "tracing-left-on",
        RedundantBinding = "redundant-binding",
        ImpassableHop = "impassable-hop",
        LeakyHop = "leaky-hop",
        // The topology is not what the operator expects.
        MissingExchange = "missing-exchange",
        MissingQueue = "missing-queue",
        MissingBinding = "missing-binding",
        MissingPolicy = "missing-policy",
        DifferentExchange = "different-exchange",
        DifferentQueue = "different-queue",
        DifferentPolicy = "different-policy",
        ExtraExchange = "extra-exchange",
        ExtraQueue = "extra-queue",
        ExtraBinding = "extra-binding",
        ExtraPolicy = "extra-policy",
        BrokenRoute = "broken-route",
        // A probe, the broker's counters or the state of the cluster shows a fault.
        RejectedProbe = "rejected-probe",
        LosingMessages = "losing-messages",
        Partition = "partition",
        ResourceAlarm = "resource-alarm",
        // A shovel or a federation link does not run, or loses messages.
        LinkDown = "link-down",
        DeadEndLink = "dead-end-link",
        ShovelLoop = "shovel-loop",
        // A shovel, an upstream or an upstream set is not what the operator expects.
        MissingLink = "missing-link",
        DifferentLink = "different-link",
        ExtraLink = "extra-link",
        // The broker's counters show that messages were lost after they had reached a queue.
        QueueLosesMessages = "queue-loses-messages",
        // A file would not be imported as it was meant.
        InvalidDefinition = "invalid-definition",
        ConflictingDefinition = "conflicting-definition",
        KeysOnFanout = "keys-on-fanout",
        // A later version of RabbitMQ refuses, loses or changes the object.
        UpgradeHazard = "upgrade-hazard",
    }
}

enum_with_ids! {
    /// Why an exchange or a queue loses messages, or which resource of a node has run out.
    Cause {
        /// A binding that the messages should follow is missing from a node's routing table.
        DeadBinding = "dead-binding",
        /// The routing keys of the messages match no binding.
        NoMatchingBinding = "no-matching-binding",
        /// The counted drops may be direct replies that did arrive.
        PossibleReplies = "possible-replies",
        /// The messages match no binding, and the alternate exchange takes them.
        AlternateExchange = "alternate-exchange",
        /// A queue rejects the messages, because it is full or down.
        QueueRejects = "queue-rejects",
        /// The messages wait in a queue that has no consumer.
        NoConsumer = "no-consumer",
        /// A consumer holds messages that it has not acknowledged.
        Unacknowledged = "unacknowledged",
        /// A node has a memory alarm.
        Memory = "memory",
        /// A node has a disk alarm.
        Disk = "disk",
        /// The messages reached no queue, and it is not known whether that was before a repair.
        Unknown = "unknown",
        /// The messages expired in a queue.
        Expired = "expired",
        /// A queue's length limit pushed the messages out.
        MaxLength = "max-length",
        /// The messages passed a queue's delivery limit.
        DeliveryLimit = "delivery-limit",
        /// A consumer rejected the messages.
        Rejected = "rejected",
        /// The messages were dead-lettered, and no queue took them.
        DeadLetterUnroutable = "dead-letter-unroutable",
        /// The messages went with their queue.
        QueueDeleted = "queue-deleted",
        /// The messages left a queue, and no counter says how.
        Unexplained = "unexplained",
    }
}

impl Cause {
    /// The causes of `queue-loses-messages`.
    pub const OF_QUEUE_LOSS: &[Self] = &[
        Self::Expired,
        Self::MaxLength,
        Self::DeliveryLimit,
        Self::Rejected,
        Self::DeadLetterUnroutable,
        Self::QueueDeleted,
        Self::Unexplained,
    ];
}

impl Rule {
    /// Whether the rule is about a shovel or a federation link that does not do its work.
    pub(crate) fn is_about_link_health(self) -> bool {
        matches!(self, Self::LinkDown | Self::DeadEndLink | Self::ShovelLoop)
    }

    /// Whether the rule compares a topology with what the user expects: objects that must exist, or
    /// keys that must reach certain queues.
    pub(crate) fn needs_expectations(self) -> bool {
        matches!(
            self,
            Self::MissingExchange
                | Self::MissingQueue
                | Self::MissingBinding
                | Self::MissingPolicy
                | Self::DifferentExchange
                | Self::DifferentQueue
                | Self::DifferentPolicy
                | Self::ExtraExchange
                | Self::ExtraQueue
                | Self::ExtraBinding
                | Self::ExtraPolicy
                | Self::BrokenRoute
                | Self::MissingLink
                | Self::DifferentLink
                | Self::ExtraLink
        )
    }
}
