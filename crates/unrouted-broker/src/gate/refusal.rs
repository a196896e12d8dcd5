//! The kinds of refusal, by which a program adds its own advice.

/// Why the gate refuses a write. See [`super::Gate::with_refusal_advice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalKind {
    /// The journal holds a freeze for this broker. A thaw lifts it.
    Frozen,
    /// The config file makes the connection or its environment read-only. A thaw does not help.
    ReadOnly,
    /// The action or the environment needs a reason, and the author gave none.
    NeedsReason,
    /// The addresses that were given lead to different clusters.
    DifferentClusters,
    /// The cluster is partitioned, so a change would not reach every node.
    Partitioned,
    /// The exchange was to be deleted only if it is unused, and it is in use.
    ExchangeInUse,
    /// Only node access can make this change: the queue is exclusive, or AMQP cannot carry one of
    /// the names or values.
    NeedsNodeAccess,
    /// Several bindings look like the one to remove, and their argument types are not known.
    AmbiguousBinding,
    /// Any other rule. The refusal's own sentence says all that there is to say.
    Other,
}

/// What a program tells its user to do about a refusal, as sentences without the last full stop.
pub(super) type RefusalAdvice = fn(RefusalKind) -> Option<&'static str>;

/// A decision not to write.
#[derive(Clone, Debug)]
pub(super) struct WriteRefusal {
    pub(super) kind: RefusalKind,
    /// A clause that can follow "because". It names no option and no form.
    pub(super) why: String,
}

impl WriteRefusal {
    pub(super) fn new(kind: RefusalKind, why: impl Into<String>) -> Self {
        Self {
            kind,
            why: why.into(),
        }
    }
}
