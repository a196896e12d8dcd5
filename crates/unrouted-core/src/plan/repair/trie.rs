//! What an unbind does to a topic trie: which other bindings it can break, and in which order a
//! repair must unbind.
//!
//! The trie has a branch for each prefix of a bound key. A branch counts what hangs on it, and the
//! broker prunes the branch when its counts reach zero. A *low* branch counts less than it holds,
//! so it is pruned too early, together with the bindings that are still on it.
//!
//! A branch's *path* is its prefix of the key. A *bridge* is a temporary exchange that carries the
//! messages during a repair. A *link* is a binding from the exchange under repair to the bridge. A
//! *scratch binding* is a short-lived binding that only changes the counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::hash_limit::{MAX_HASHES, hash_count};
use crate::analysis::audit::Audit;
use crate::analysis::audit::counts::{ActualCounts, low_branches};
use crate::analysis::bridge::scratch_binding;
use crate::model::digraph::reachable;
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::node::{Branch, ExchangeView, MetadataStore, TrieVersion};
use crate::model::topology::Binding;
use crate::routing::route::topic::{prefixes, words};

/// The most scratch bindings that are used to raise one count.
const MAX_SCRATCH_BINDINGS: i32 = 1000;

/// The keys that one job can repair together.
///
/// A link must not share a branch with the bindings that it covers, because the unbind of a
/// damaged binding could prune that branch. Only the root is never pruned. So a link starts with
/// `#`, and keys that start with `#` themselves get their own job, whose link starts with `*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum KeyGroup {
    StartsWithHash,
    Other,
}

impl KeyGroup {
    pub(super) fn of(key: &[u8]) -> Self {
        if words(key).next() == Some(b"#") {
            Self::StartsWithHash
        } else {
            Self::Other
        }
    }

    /// Keys for links that together match at least everything that `keys` match.
    pub(super) fn link_keys<'k>(self, keys: impl IntoIterator<Item = &'k Name>) -> BTreeSet<Name> {
        match self {
            // `*.#` matches every key that has a word, and the empty key matches the key that has
            // none.
            Self::StartsWithHash => BTreeSet::from(["*.#".into(), "".into()]),
            Self::Other => keys.into_iter().map(with_leading_hash).collect(),
        }
    }
}

/// `#.` and the key, or `#` alone if some broker would not bind that.
fn with_leading_hash(key: &Name) -> Name {
    let longer = [b"#.", &**key].concat();
    if !key.is_empty() && longer.len() <= MAX_NAME_BYTES && hash_count(&longer) <= MAX_HASHES {
        longer.into()
    } else {
        "#".into()
    }
}

/// One exchange's trie on every node.
pub(super) struct ExchangeTries<'a> {
    declared: &'a [Binding],
    /// In the order of the snapshot's nodes.
    nodes: Vec<NodeTrie<'a>>,
}

/// One exchange's trie on one node.
struct NodeTrie<'a> {
    view: ExchangeView<'a>,
    /// The low branches, by path.
    low_branches: BTreeMap<&'a [u8], LowBranch<'a>>,
}

struct LowBranch<'a> {
    /// The branch, with the counts that the broker has.
    counted: &'a Branch,
    /// What really hangs on the branch.
    actual: ActualCounts,
}

impl LowBranch<'_> {
    fn counts_too_few_children(&self) -> bool {
        self.counted.children < self.actual.children
    }
}

impl<'a> NodeTrie<'a> {
    fn new(view: ExchangeView<'a>) -> Self {
        let low_branches = low_branches(view)
            .map(|(counted, actual)| (&*counted.path, LowBranch { counted, actual }))
            .collect();
        Self { view, low_branches }
    }

    fn has_branch(&self, path: &[u8]) -> bool {
        self.view.tables.branch(path).is_some()
    }

    fn is_low(&self, path: &[u8]) -> bool {
        self.low_branches.contains_key(path)
    }

    fn has_version(&self, version: TrieVersion) -> bool {
        self.view.node.layout.trie == Some(version)
    }
}

impl<'a> ExchangeTries<'a> {
    pub(super) fn new(audit: &Audit<'a>, exchange: &Name) -> Self {
        let declared = audit.vhost.bindings_from(exchange);
        let nodes = audit
            .snapshot
            .nodes
            .iter()
            .map(|node| NodeTrie::new(node.view(audit.name, exchange, declared)))
            .collect();
        Self { declared, nodes }
    }

    /// Whether some node has this version of the trie.
    pub(super) fn has_version(&self, version: TrieVersion) -> bool {
        self.nodes.iter().any(|node| node.has_version(version))
    }

    /// The neighbours of these keys: the bindings that a bind or an unbind of the keys can break,
    /// or leave miscounted, on some node. They are all bindings on or below a damaged branch on the
    /// path of one of the keys.
    pub(super) fn neighbours<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k [u8]>,
    ) -> BTreeSet<&'a Binding> {
        // The highest damaged branch is enough. A neighbour shares the path down to that branch,
        // so its own neighbours are all among these.
        let damaged_paths: BTreeSet<&[u8]> = keys
            .into_iter()
            .filter_map(|key| prefixes(key).find(|path| self.is_damaged(path)))
            .collect();
        damaged_paths
            .into_iter()
            .flat_map(|path| self.bindings_on_or_below(path))
            .collect()
    }

    /// Whether a route with the key `other` would be a neighbour of `key`.
    pub(super) fn could_break(&self, key: &[u8], other: &[u8]) -> bool {
        let damaged = prefixes(key).find(|path| self.is_damaged(path));
        damaged.is_some_and(|path| prefixes(other).any(|prefix| prefix == path))
    }

    /// Whether on some node the branch will be pruned too early, or is missing and will be made
    /// again.
    fn is_damaged(&self, path: &[u8]) -> bool {
        self.nodes
            .iter()
            .any(|node| node.is_low(path) || !node.has_branch(path))
    }

    fn bindings_on_or_below(&self, path: &[u8]) -> Vec<&'a Binding> {
        // The bindings are sorted by key, so those that start with the path's bytes are together.
        let declared = self.declared;
        let start = declared.partition_point(|binding| *binding.key < *path);
        declared[start..]
            .iter()
            .take_while(|binding| binding.key.starts_with(path))
            .filter(|binding| prefixes(&binding.key).any(|prefix| prefix == path))
            .collect()
    }

    /// Whether a key can be bound and unbound, through any node, without harm to other bindings.
    pub(super) fn is_safe_to_bind(&self, key: &[u8]) -> bool {
        prefixes(key).all(|path| self.is_safe_branch(path))
    }

    fn is_safe_branch(&self, path: &[u8]) -> bool {
        if self.nodes.iter().any(|node| node.is_low(path)) {
            return false;
        }
        // A Mnesia node that lacks the branch would write a new one over that of the other nodes.
        let uses_mnesia = self
            .nodes
            .iter()
            .any(|node| node.view.node.layout.store == Some(MetadataStore::Mnesia));
        let nodes_with_branch = self
            .nodes
            .iter()
            .filter(|node| node.has_branch(path))
            .count();
        !uses_mnesia || nodes_with_branch == 0 || nodes_with_branch == self.nodes.len()
    }

    /// Scratch bindings for the low branches on the paths of `keys`, as one node has them.
    ///
    /// A branch is pruned, and so can be made again with right counts, only when an unbind takes
    /// its counts to exactly zero. These bindings raise the counts that are already past that.
    pub(super) fn count_raising_bindings(
        &self,
        node_position: usize,
        keys: &BTreeSet<&Name>,
        bridge: &Name,
    ) -> Vec<Binding> {
        let node = &self.nodes[node_position];
        let paths: BTreeSet<&[u8]> = keys.iter().flat_map(|key| prefixes(key)).collect();
        let mut bindings = Vec::new();
        for path in paths {
            let Some(low) = node.low_branches.get(path) else {
                continue;
            };
            // Raise the count of children to 1, with one scratch binding for each new child. Trie
            // v3 counts only children, so there a low branch always has too few.
            if low.counts_too_few_children() || node.has_version(TrieVersion::V3) {
                let missing = 1 - low.counted.children;
                for number in 0..missing.min(MAX_SCRATCH_BINDINGS) {
                    let child = [path, format!(".unrouted-{number}").as_bytes()].concat();
                    bindings.push(scratch_binding(child, bridge, number));
                }
            }
            // Raise a negative count of bindings to 0, with scratch bindings on the branch itself.
            // If a count is high enough, `missing` is not positive, and nothing is added.
            let missing = -low.counted.bindings;
            for number in 0..missing.min(MAX_SCRATCH_BINDINGS) {
                bindings.push(scratch_binding(path, bridge, number));
            }
        }
        bindings
    }

    /// Sorts bindings into the order in which one node must unbind them.
    ///
    /// Both counts of a Mnesia branch must be zero at the same time, so the count that is right
    /// goes down first. On a branch that counts too few children, that means its own bindings
    /// first. Everywhere else it means longer keys first.
    pub(super) fn sort_for_unbinding(&self, node_position: usize, bindings: &mut [&Binding]) {
        let low_branches = &self.nodes[node_position].low_branches;
        bindings.sort_by_key(|binding| {
            let goes_first = low_branches
                .get(&*binding.key)
                .is_some_and(LowBranch::counts_too_few_children);
            (Reverse(goes_first), Reverse(binding.key.len()), *binding)
        });
    }
}

/// Whether some key matches both topic patterns.
pub(super) fn patterns_overlap(left: &[u8], right: &[u8]) -> bool {
    let left: Vec<&[u8]> = words(left).collect();
    let right: Vec<&[u8]> = words(right).collect();

    // A position says how many words of each pattern are used up.
    let next_positions = |&(in_left, in_right): &(usize, usize)| {
        let left_word = left.get(in_left).copied();
        let right_word = right.get(in_right).copied();
        let left_is_hash = left_word == Some(b"#");
        let right_is_hash = right_word == Some(b"#");

        // A `#` either ends here, or takes the next word of the other pattern.
        let mut next = Vec::new();
        if left_is_hash || (right_is_hash && left_word.is_some()) {
            next.push((in_left + 1, in_right));
        }
        if right_is_hash || (left_is_hash && right_word.is_some()) {
            next.push((in_left, in_right + 1));
        }
        if let (Some(left_word), Some(right_word)) = (left_word, right_word)
            && (left_word == right_word || left_word == b"*" || right_word == b"*")
        {
            next.push((in_left + 1, in_right + 1));
        }
        next
    };
    reachable([(0, 0)], next_positions).contains(&(left.len(), right.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::routing::route::topic::matches;

    /// A topic pattern of up to three words. If two such patterns overlap, they do so in a key of
    /// at most six words.
    const PATTERN: &str = r"(([ab*#]\.){0,2}[ab*#])?";

    /// Every key of up to six words, each of which is `a` or `b`.
    fn short_keys() -> Vec<Name> {
        let mut keys = vec![Name::default()];
        let mut same_length = vec!["a".to_owned(), "b".to_owned()];
        for _ in 0..6 {
            keys.extend(same_length.iter().cloned().map(Name::from));
            same_length = same_length
                .iter()
                .flat_map(|key| [format!("{key}.a"), format!("{key}.b")])
                .collect();
        }
        keys
    }

    proptest! {
        #[test]
        fn overlap_agrees_with_trying_every_short_key(left in PATTERN, right in PATTERN) {
            let left = Name::from(left);
            let right = Name::from(right);
            let some_key_matches_both = short_keys()
                .iter()
                .any(|key| matches(&left, key) && matches(&right, key));
            prop_assert_eq!(patterns_overlap(&left, &right), some_key_matches_both);
        }

        #[test]
        fn links_take_every_key_of_their_binding_by_another_branch(pattern in PATTERN) {
            let pattern = Name::from(pattern);
            let links = KeyGroup::of(&pattern).link_keys([&pattern]);
            for link in &links {
                prop_assert_ne!(words(link).next(), words(&pattern).next());
            }
            for key in short_keys().iter().filter(|key| matches(&pattern, key)) {
                prop_assert!(links.iter().any(|link| matches(link, key)), "{key}");
            }
        }
    }
}
