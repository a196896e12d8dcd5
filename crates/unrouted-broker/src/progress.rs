//! Tells the caller how far a long task has come.

/// How far a read, a probe or a repair has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    pub stage: Stage,
    /// The stage in words, for a progress bar.
    pub doing: &'static str,
    pub done: u64,
    pub total: u64,
}

impl Progress {
    pub(crate) fn new(stage: Stage, done: u64, total: u64) -> Self {
        let doing = match stage {
            Stage::Vhosts => "reading vhosts",
            Stage::RoutingTables => "reading routing tables",
            Stage::SecondLook => "checking possible faults again",
            Stage::CountingLosses => "comparing the counts of queues",
            Stage::Probing => "probing",
            Stage::Replaying => "going through the messages",
            Stage::AddingBridges => "adding temporary routes",
            Stage::FixingBindings => "fixing bindings",
            Stage::RemovingBridges => "removing temporary routes",
        };
        Self {
            stage,
            doing,
            done,
            total,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Listing each vhost's objects through the management API.
    Vhosts,
    /// Reading each node's tables.
    RoutingTables,
    /// Asking the nodes again about what looked wrong. Most of this time is spent waiting.
    SecondLook,
    Probing,
    /// Adding the temporary exchanges that carry messages while a repair fixes their bindings.
    AddingBridges,
    FixingBindings,
    RemovingBridges,
    /// Reading the counters of the queues several times. Most of this time is spent waiting.
    CountingLosses,
    /// Looking at the messages of a queue, or moving them.
    Replaying,
}

/// A callback that is told of each step of a task.
pub type Observer<'a> = &'a (dyn Fn(Progress) + Sync);
