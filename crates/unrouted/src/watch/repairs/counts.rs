//! The metric `unrouted_repairs_total`.

use std::sync::atomic::{AtomicU64, Ordering};

/// What became of the dead bindings of one exchange.
#[derive(Clone, Copy)]
pub(super) enum RepairOutcome {
    Repaired,
    Failed,
    /// A guard, the state of the cluster or a rule of the plan did not allow the repair.
    Refused,
    /// The budget was used up, or the repairer backed off.
    Postponed,
}

impl RepairOutcome {
    const ALL: [Self; 4] = [Self::Repaired, Self::Failed, Self::Refused, Self::Postponed];

    pub(super) fn id(self) -> &'static str {
        match self {
            Self::Repaired => "repaired",
            Self::Failed => "failed",
            Self::Refused => "refused",
            Self::Postponed => "postponed",
        }
    }
}

/// How often this process has announced each outcome.
#[derive(Default)]
pub(crate) struct RepairCounts([AtomicU64; RepairOutcome::ALL.len()]);

impl RepairCounts {
    pub(super) fn add(&self, outcome: RepairOutcome) {
        self.0[outcome as usize].fetch_add(1, Ordering::Relaxed);
    }

    /// Every series exists from the start, so that Prometheus sees its first increase.
    pub(crate) fn by_outcome(&self) -> [(&'static str, u64); RepairOutcome::ALL.len()] {
        RepairOutcome::ALL.map(|it| (it.id(), self.0[it as usize].load(Ordering::Relaxed)))
    }
}
