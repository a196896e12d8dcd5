//! What unbinding does to a topic trie, and so which neighbours need cover and in what order to work.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::audit::Audit;
use crate::analysis::audit::counts::{Load, low_branches};
use crate::analysis::bridge::scratch_binding as scratch;
use crate::model::name::{MAX_NAME_BYTES, Name};
use crate::model::topology::Binding;
use crate::read::runtime::{Branch, Store, TrieVersion, View};
use crate::routing::route::topic::{prefixes, words};

/// A link must start with a wildcard, and must not share a branch with the bindings that it covers: unbinding a
/// damaged one could prune it. The root is never pruned, so keys that start with `#` are done apart, linked by `*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    UnderHash,
    Elsewhere,
}

impl Side {
    pub(super) fn of(key: &[u8]) -> Self {
        if words(key).next() == Some(b"#") {
            Self::UnderHash
        } else {
            Self::Elsewhere
        }
    }

    /// Keys that together match at least what these do.
    pub(super) fn links<'k>(self, keys: impl Iterator<Item = &'k Name>) -> BTreeSet<Name> {
        let link = |key: &Name| -> Vec<Name> {
            // 4.3 allows two `#` in a key.
            let fits = !key.is_empty()
                && key.len() + 2 <= MAX_NAME_BYTES
                && words(key).filter(|word| *word == b"#").count() < 2;
            match self {
                Self::UnderHash => vec!["*.#".into(), "".into()],
                Self::Elsewhere => vec![if fits {
                    [b"#.", &**key].concat().into()
                } else {
                    "#".into()
                }],
            }
        };
        keys.flat_map(link).collect()
    }
}

type LowBranches<'a> = BTreeMap<&'a [u8], (&'a Branch, Load)>;

/// One exchange's trie on every node.
pub(super) struct Tries<'a> {
    declared: &'a [Binding],
    nodes: Vec<(View<'a>, LowBranches<'a>)>,
}

impl<'a> Tries<'a> {
    pub(super) fn new(audit: &Audit<'a>, exchange: &Name) -> Self {
        let declared = audit.vhost.bindings_from(exchange);
        let node = |node: &'a crate::read::runtime::Node| {
            let view = node.view(audit.name, exchange, declared);
            (
                view,
                low_branches(view)
                    .map(|(branch, load)| (&*branch.path, (branch, load)))
                    .collect(),
            )
        };
        Self {
            declared,
            nodes: audit.snapshot.nodes.iter().map(node).collect(),
        }
    }

    /// The bindings that touching these keys can kill or leave miscounted on some node: all that hang on a branch
    /// that will be pruned too early, or on one that is missing and will be made anew.
    pub(super) fn neighbours<'k>(
        &self,
        keys: impl Iterator<Item = &'k [u8]>,
    ) -> BTreeSet<&'a Binding> {
        let is_weak = |path: &&[u8]| {
            self.nodes
                .iter()
                .any(|(view, low)| low.contains_key(path) || view.tables.branch(path).is_none())
        };
        // A neighbour shares the path down to the highest weak branch, so it has no neighbours of its own beyond these.
        let weak: BTreeSet<&[u8]> = keys.filter_map(|key| prefixes(key).find(is_weak)).collect();
        let hanging_on = |path: &'k [u8]| {
            let from = self
                .declared
                .partition_point(|binding| *binding.key < *path);
            let starting = self.declared[from..]
                .iter()
                .take_while(move |binding| binding.key.starts_with(path));
            starting.filter(move |binding| prefixes(&binding.key).any(|own| own == path))
        };
        weak.into_iter().flat_map(hanging_on).collect()
    }

    /// Whether binding and unbinding a key leaves everything else alone, through whichever node it is done.
    pub(super) fn is_safe(&self, key: &[u8]) -> bool {
        prefixes(key).all(|path| {
            let holders = self
                .nodes
                .iter()
                .filter(|(view, _)| view.tables.branch(path).is_some())
                .count();
            // A Mnesia node that lacks an edge would write a new one over the others'.
            let is_shared = self
                .nodes
                .iter()
                .any(|(view, _)| view.node.layout.store == Some(Store::Mnesia));
            self.nodes.iter().all(|(_, low)| !low.contains_key(path))
                && (!is_shared || holders == 0 || holders == self.nodes.len())
        })
    }

    pub(super) fn has_version(&self, version: TrieVersion) -> bool {
        self.nodes
            .iter()
            .any(|(view, _)| view.node.layout.trie == Some(version))
    }

    /// A branch is made anew only if an unbind takes its counts to zero. These bindings lift those that are past it.
    pub(super) fn lifts(&self, node: usize, keys: &BTreeSet<&Name>, bridge: &Name) -> Vec<Binding> {
        let (view, low) = &self.nodes[node];
        let paths: BTreeSet<&[u8]> = keys.iter().flat_map(|key| prefixes(key)).collect();
        let mut lifts = Vec::new();
        for (branch, load) in paths.into_iter().filter_map(|path| low.get(path)) {
            let lacks_children =
                branch.children < load.children || view.node.layout.trie == Some(TrieVersion::V3);
            let children = if lacks_children {
                1 - branch.children
            } else {
                0
            };
            lifts.extend((0..children.min(1000)).map(|number| {
                scratch(
                    [&*branch.path, format!(".unrouted-{number}").as_bytes()].concat(),
                    bridge,
                    number,
                )
            }));
            lifts.extend(
                (0..(-branch.bindings).min(1000))
                    .map(|number| scratch(branch.path.clone(), bridge, number)),
            );
        }
        lifts
    }

    /// Both of a Mnesia branch's counts must be zero at once, so the one that is right goes down first. Otherwise
    /// that means longer keys first.
    pub(super) fn sort_for_unbinding(&self, node: usize, bindings: &mut [&Binding]) {
        let lacks_children = |key: &[u8]| {
            self.nodes[node]
                .1
                .get(key)
                .is_some_and(|(branch, load)| branch.children < load.children)
        };
        bindings.sort_by_key(|binding| {
            (
                !lacks_children(&binding.key),
                std::cmp::Reverse(binding.key.len()),
                *binding,
            )
        });
    }
}

/// Whether some key matches both patterns.
pub(super) fn overlap(left: &[u8], right: &[u8]) -> bool {
    let (left, right): (Vec<_>, Vec<_>) = (words(left).collect(), words(right).collect());
    let places = crate::model::digraph::reachable([(0, 0)], |&(here, there)| {
        let (one, other) = (left.get(here).copied(), right.get(there).copied());
        let is_hash = |word: Option<&[u8]>| word == Some(b"#");
        let agree = one
            .zip(other)
            .is_some_and(|(one, other)| one == other || one == b"*" || other == b"*");
        // A `#` ends, or takes the other pattern's next word.
        let moves = [
            (
                is_hash(one) || (is_hash(other) && one.is_some()),
                (here + 1, there),
            ),
            (
                is_hash(other) || (is_hash(one) && other.is_some()),
                (here, there + 1),
            ),
            (agree, (here + 1, there + 1)),
        ];
        moves
            .into_iter()
            .filter_map(|(allowed, next)| allowed.then_some(next))
    });
    places.contains(&(left.len(), right.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::routing::route::topic::matches;

    const PATTERN: &str = r"(([ab*#]\.){0,2}[ab*#])?";

    fn all_keys() -> Vec<String> {
        let longer = |keys: &Vec<String>| {
            Some(
                keys.iter()
                    .flat_map(|key| ["a", "b"].map(|word| format!("{key}.{word}")))
                    .collect(),
            )
        };
        std::iter::successors(Some(vec!["a".to_owned(), "b".to_owned()]), longer)
            .take(6)
            .flatten()
            .chain([String::new()])
            .collect()
    }

    proptest! {
        #[test]
        fn overlap_agrees_with_trying_every_short_key(left in PATTERN, right in PATTERN) {
            let both = all_keys().iter().any(|key| [&left, &right].iter().all(|pattern| matches(pattern.as_bytes(), key.as_bytes())));
            prop_assert_eq!(overlap(left.as_bytes(), right.as_bytes()), both);
        }

        #[test]
        fn links_take_every_key_of_their_binding_by_another_branch(pattern in PATTERN) {
            let pattern = Name::from(pattern);
            let links = Side::of(&pattern).links([&pattern].into_iter());
            prop_assert!(links.iter().all(|link| words(link).next() != words(&pattern).next()));
            for key in all_keys().iter().filter(|key| matches(&pattern, key.as_bytes())) {
                prop_assert!(links.iter().any(|link| matches(link, key.as_bytes())), "{key}");
            }
        }
    }
}
