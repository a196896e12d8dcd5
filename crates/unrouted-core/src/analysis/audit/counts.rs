//! Finds the bindings that a trie would prune while they are still declared.
//!
//! The broker removes a branch when its counts reach zero. A count that is too high only leaks rows, and
//! healthy nodes have such counts after a restart, so only one that is too low matters.

use foldhash::HashMap;

use crate::model::name::Name;
use crate::model::topology::Binding;
use crate::read::runtime::{Branch, TrieVersion, View};
use crate::routing::route::topic::prefixes;

/// What hangs on a branch and will one day be unbound. Edges that lead to no binding never are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub(crate) children: i32,
    pub(crate) bindings: i32,
}

/// The load of each branch, by its position.
fn loads(view: View<'_>) -> Vec<Load> {
    let branches = &view.tables.branches;
    let positions: HashMap<&[u8], usize> = branches
        .iter()
        .map(|branch| &*branch.path)
        .zip(0..)
        .collect();
    let mut loads = vec![Load::default(); branches.len()];
    for same_key in view.declared.chunk_by(|left, right| left.key == right.key) {
        // Where the path is broken an unbind changes no count.
        let mut upwards = prefixes(&same_key[0].key)
            .rev()
            .map_while(|path| positions.get(path));
        let mut added = Load {
            children: 0,
            bindings: same_key.len() as i32,
        };
        while let Some(load) = upwards.next().map(|position| &mut loads[*position]) {
            let was_loaded = load.children + load.bindings > 0;
            load.children += added.children;
            load.bindings += added.bindings;
            if was_loaded {
                break;
            }
            added = Load {
                children: 1,
                bindings: 0,
            };
        }
    }
    loads
}

/// Whether pruning would come too early for the bindings on the branch, and for those below it.
fn at_risk(version: TrieVersion, branch: &Branch, load: Load) -> (bool, bool) {
    match version {
        TrieVersion::Mnesia
            if branch.children > load.children || branch.bindings > load.bindings =>
        {
            (false, false)
        }
        TrieVersion::Mnesia => (
            branch.bindings < load.bindings,
            branch.children < load.children,
        ),
        TrieVersion::V3 => {
            let low = branch.children < load.children + load.bindings.min(1);
            (low, low)
        }
        TrieVersion::V4 | TrieVersion::V5 => (false, branch.children < load.children),
        TrieVersion::Uncounted => (false, false),
    }
}

/// The branches that will be pruned too early, each with what really hangs on it.
pub(crate) fn low_branches<'a>(view: View<'a>) -> impl Iterator<Item = (&'a Branch, Load)> {
    let version = view.node.layout.trie.unwrap_or(TrieVersion::Uncounted);
    let loads = if version == TrieVersion::Uncounted {
        Vec::new()
    } else {
        loads(view)
    };
    view.tables
        .branches
        .iter()
        .zip(loads)
        .filter(move |(branch, load)| at_risk(version, branch, *load) != (false, false))
}

/// Each binding at risk, with the path of the highest branch that puts it there.
pub(super) fn undercounted(view: View<'_>, version: TrieVersion) -> Vec<(&Binding, Name)> {
    let risks: HashMap<&[u8], (bool, bool)> = low_branches(view)
        .map(|(branch, load)| (&*branch.path, at_risk(version, branch, load)))
        .collect();
    if risks.is_empty() {
        return Vec::new();
    }
    let culprit = |binding: &Binding| {
        let threatens = |path: &&[u8]| {
            risks
                .get(path)
                .is_some_and(|(on, below)| if **path == *binding.key { *on } else { *below })
        };
        prefixes(&binding.key).find(threatens).map(Name::from)
    };
    view.declared
        .iter()
        .filter_map(|binding| Some((binding, culprit(binding)?)))
        .collect()
}
