//! The causes that a hint can name, each with its stable id.
//!
//! The *intended* queue is the one that the user says the message is meant for. The *source* is the
//! broker or file that the snapshot was read from. The *history* is the file in which `watch`
//! records what it sees.

use std::fmt;

/// Declares each variant beside its id, so that the enum and the ids cannot drift apart.
macro_rules! hint_causes {
    ($($(#[$doc:meta])* $variant:ident = $id:literal,)*) => {
        /// Why a message misses a queue, or why its route is in doubt.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum HintCause {
            $($(#[$doc])* $variant,)*
        }

        impl HintCause {
            /// The id that JSON and text output show. It never changes.
            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$variant => $id,)*
                }
            }

            pub(super) fn from_id(id: &str) -> Option<Self> {
                match id {
                    $($id => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

hint_causes! {
    /// A binding matches, but a node's routing table lacks it.
    DeadBinding = "dead-binding",
    /// A node routes by a binding that is no longer listed.
    StaleRoute = "stale-route",
    /// The v4 topic tables of RabbitMQ 4.3 send the empty key to the bindings of other exchanges.
    SharedEmptyKey = "shared-empty-key",
    /// A queue's node is down, and the broker hides that queue's bindings.
    QueueDown = "queue-down",
    /// The cluster is split, so the route depends on the node.
    Partition = "partition",
    /// A memory or disk alarm blocks publishers.
    ResourceAlarm = "resource-alarm",
    /// The publisher uses the management UI's name for the default exchange.
    AmqDefault = "amq-default",
    /// The exchange does not exist.
    MissingExchange = "missing-exchange",
    /// An exchange with a similar name was probably meant.
    SimilarExchange = "like-named-exchange",
    /// The exchange is internal, so clients cannot publish to it.
    InternalExchange = "internal-exchange",
    /// A `CC` or `BCC` header is not an array.
    CopyHeader = "copy-header",
    /// Another vhost would route the message.
    OtherVhost = "other-vhost",
    /// The source does not hold the vhost.
    UnknownVhost = "unknown-vhost",
    /// The intended queue does not exist.
    MissingQueue = "missing-queue",
    /// The default exchange routes only to the queue that the key names.
    DefaultExchange = "default-exchange",
    /// A queue has a name similar to the key.
    SimilarQueue = "like-named-queue",
    /// The default exchange has an alternate exchange, but never uses it.
    AlternateOnDefaultExchange = "alternate-on-default-exchange",
    /// The key differs from a binding in one word.
    OneWordOff = "one-word-off",
    /// The key has several typing mistakes, or a binding's words in another order.
    SimilarKey = "similar-key",
    /// The key has more words than a binding allows.
    TooManyWords = "too-many-words",
    /// The key has fewer words than a binding needs.
    TooFewWords = "too-few-words",
    /// The key differs from a binding or a queue's name in upper and lower case.
    Case = "case",
    /// The key differs from a binding or a queue's name in white space.
    WhiteSpace = "white-space",
    /// The key and a binding separate their words with different characters.
    Separator = "separator",
    /// A binding of a direct exchange has `*` or `#`.
    WildcardOnDirect = "wildcard-on-direct",
    /// A binding has `*` or `#` as part of a word.
    WildcardInsideWord = "wildcard-inside-word",
    /// The message's key has `*` or `#`.
    WildcardInKey = "wildcard-in-key",
    /// The key is not that of the right partition of a super stream.
    SuperStream = "super-stream",
    /// A header has the right value in the wrong type.
    HeaderType = "header-type",
    /// A header's name is similar to the one that a binding needs.
    HeaderName = "header-name",
    /// A header has another value than a binding needs.
    HeaderValue = "header-value",
    /// The message lacks a header that a binding needs.
    HeaderMissing = "header-missing",
    /// A binding tests an `x-` header, which its `x-match` ignores.
    XHeader = "x-header",
    /// A binding has `x-match: any` and no condition.
    HeadersMatchNothing = "headers-match-nothing",
    /// The alternate exchange does not exist.
    AlternateMissing = "alternate-missing",
    /// No binding of the alternate exchange matches either.
    AlternateAlsoMisses = "alternate-also-misses",
    /// A binding matches, so the alternate exchange is not used.
    AlternateSuppressed = "alternate-suppressed",
    /// Dead letters do not reach the intended queue.
    DeadLetterPath = "dead-letter-path",
    /// The intended queue gets the message only as a dead letter.
    OnlyDeadLettered = "only-dead-lettered",
    /// The policy with the needed setting loses to another policy.
    HiddenPolicy = "hidden-policy",
    /// The policy with the needed setting does not apply to the queue's type.
    IneffectivePolicy = "ineffective-policy",
    /// The broker ignores an argument because its name is misspelt.
    MisspeltArgument = "misspelt-argument",
    /// The exchange has no bindings.
    NoBindings = "no-bindings",
    /// No binding leads from the exchange to the intended queue.
    NotBound = "not-bound",
    /// The exchange has bindings, but none matches.
    NoMatchingBinding = "no-matching-binding",
    /// The key is empty, and no binding matches it.
    EmptyKey = "empty-key",
    /// The message passes the first exchange and stops at a later one.
    PathStops = "path-stops",
    /// A binding matches, but its destination does not exist.
    DanglingBinding = "dangling-binding",
    /// The matching bindings lead only to other exchanges.
    ExchangeCycle = "exchange-cycle",
    /// The broker has no such user.
    UnknownUser = "unknown-user",
    /// The client's address declares a queue that the user may not configure.
    ConfigurePermission = "configure-permission",
    /// The client's address declares a queue, and the broker refuses that declaration.
    QueueDeclaration = "queue-declaration",
    /// The plugin for the client's protocol is not running.
    ProtocolOff = "protocol-off",
    /// The user has no permission for the vhost.
    NoVhostPermission = "no-vhost-permission",
    /// The user's write pattern does not match the exchange.
    WritePermission = "write-permission",
    /// The user's topic permission does not match the key.
    TopicPermission = "topic-permission",
    /// The broker does not accept the client's address.
    InvalidAddress = "invalid-address",
    /// A STOMP header that becomes a property has a value which that property cannot have.
    InvalidHeader = "invalid-header",
    /// The client's address means something else than it seems to.
    AddressTranslation = "address-translation",
    /// The message is dropped after it has left its first queue, or together with that queue.
    DroppedOnward = "dropped-onward",
    /// A shovel takes the message, and it does not reach the intended queue from there.
    ShovelPath = "shovel-path",
    /// A shovel or a federation link that the message needs is not running.
    LinkDown = "link-down",
    /// The message is published downstream, and federation only carries from upstream.
    FederationDirection = "federation-direction",
    /// A federation link does not carry the message, because of its hops or its bindings.
    FederationPath = "federation-path",
    /// The message leaves for a broker that was not read.
    LeavesCluster = "leaves-cluster",
    /// The source cannot show what an exchange does with the message.
    Undecidable = "undecidable",
    /// The broker returned a message that its bindings route.
    DeclaredButReturned = "declared-but-returned",
    /// The broker dropped a message that its bindings route.
    DeclaredButDropped = "declared-but-dropped",
    /// The history shows since when a matching binding was dead.
    DeadSince = "dead-since",
    /// The history has no reading for the time that was asked about.
    NotObserved = "not-observed",
    /// The history shows that an object has gone which would have routed the message.
    Removed = "removed",
}

impl fmt::Display for HintCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}
