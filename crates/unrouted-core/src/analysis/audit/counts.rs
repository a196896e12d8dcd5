//! Finds the bindings that a topic trie would delete while they are still declared.
//!
//! The trie has a *branch* for each prefix of a bound key, and that prefix is the branch's *path*.
//! Each branch counts what is on it, and the broker deletes (*prunes*) a branch whose counts reach
//! zero. Only a count that is too low matters. One that is too high only leaves unused rows, and
//! healthy nodes have such counts after a restart.

use foldhash::HashMap;

use crate::model::name::Name;
use crate::model::node::{Branch, ExchangeView, TrieVersion};
use crate::model::topology::Binding;
use crate::routing::route::topic::prefixes;

/// What a branch should count, going by the declared bindings.
#[derive(Clone, Copy, Default)]
pub(crate) struct ActualCounts {
    /// The branches directly below it that lead to a binding. Others are never removed, so they
    /// never lower the count.
    pub(crate) children: i32,
    /// The bindings whose key ends at the branch.
    pub(crate) bindings: i32,
}

impl ActualCounts {
    fn is_empty(self) -> bool {
        self.children + self.bindings == 0
    }
}

/// Which bindings the broker would delete too early, because of one branch's counts.
#[derive(Clone, Copy, Default)]
struct PruningRisk {
    on_branch: bool,
    below_branch: bool,
}

impl PruningRisk {
    fn of(version: TrieVersion, counted: &Branch, actual: ActualCounts) -> Self {
        match version {
            // Mnesia deletes a branch when both counts are zero. A count that is too high never
            // gets there.
            TrieVersion::Mnesia
                if counted.children > actual.children || counted.bindings > actual.bindings =>
            {
                Self::default()
            }
            TrieVersion::Mnesia => Self {
                on_branch: counted.bindings < actual.bindings,
                below_branch: counted.children < actual.children,
            },
            TrieVersion::V3 => {
                // There is one count, in which all the bindings of the branch are one entry.
                let is_low = counted.children < actual.children + actual.bindings.min(1);
                Self {
                    on_branch: is_low,
                    below_branch: is_low,
                }
            }
            // These versions count only children, so the bindings on the branch itself are safe.
            TrieVersion::V4 | TrieVersion::V5 => Self {
                on_branch: false,
                below_branch: counted.children < actual.children,
            },
            TrieVersion::Uncounted => Self::default(),
        }
    }

    fn exists(self) -> bool {
        self.on_branch || self.below_branch
    }
}

/// What each branch should count, in the order of the view's branches.
fn actual_counts(view: ExchangeView<'_>) -> Vec<ActualCounts> {
    let branches = &view.tables.branches;
    let positions: HashMap<&[u8], usize> = branches
        .iter()
        .enumerate()
        .map(|(position, branch)| (&*branch.path, position))
        .collect();
    let mut by_branch = vec![ActualCounts::default(); branches.len()];
    for same_key in view.declared.chunk_by(|left, right| left.key == right.key) {
        let mut added = ActualCounts {
            children: 0,
            bindings: same_key.len() as i32,
        };
        // Walk from the end of the key towards the root.
        for path in prefixes(&same_key[0].key).rev() {
            // Above a missing branch, an unbind changes no count.
            let Some(&position) = positions.get(path) else {
                break;
            };
            let actual = &mut by_branch[position];
            // A branch counts as one child of its parent, however many keys pass through it. So the
            // walk ends at a branch that an earlier key has reached.
            let is_known_to_parent = !actual.is_empty();
            actual.children += added.children;
            actual.bindings += added.bindings;
            if is_known_to_parent {
                break;
            }
            added = ActualCounts {
                children: 1,
                bindings: 0,
            };
        }
    }
    by_branch
}

/// The branches whose counts are too low, each with what it should count.
pub(crate) fn low_branches<'a>(
    view: ExchangeView<'a>,
) -> impl Iterator<Item = (&'a Branch, ActualCounts)> {
    let version = view.node.layout.trie.unwrap_or(TrieVersion::Uncounted);
    let by_branch = if version == TrieVersion::Uncounted {
        Vec::new()
    } else {
        actual_counts(view)
    };
    let with_counts = view.tables.branches.iter().zip(by_branch);
    with_counts.filter(move |(branch, actual)| PruningRisk::of(version, branch, *actual).exists())
}

/// Each binding that is at risk, with the path of the highest branch that puts it at risk.
pub(super) fn undercounted(view: ExchangeView<'_>, version: TrieVersion) -> Vec<(&Binding, Name)> {
    let risks: HashMap<&[u8], PruningRisk> = low_branches(view)
        .map(|(branch, actual)| (&*branch.path, PruningRisk::of(version, branch, actual)))
        .collect();
    if risks.is_empty() {
        return Vec::new();
    }
    let mut at_risk = Vec::new();
    for binding in view.declared {
        let threatens_binding = |path: &&[u8]| match risks.get(path) {
            Some(risk) if **path == *binding.key => risk.on_branch,
            Some(risk) => risk.below_branch,
            None => false,
        };
        // The prefixes come shortest first, so this finds the branch nearest to the root.
        if let Some(path) = prefixes(&binding.key).find(threatens_binding) {
            at_risk.push((binding, Name::from(path)));
        }
    }
    at_risk
}
