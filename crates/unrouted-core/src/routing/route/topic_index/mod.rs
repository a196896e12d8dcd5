//! Finds which of many topic patterns match a key, with a trie of their words.
//!
//! The broker backtracks at each `#`. This index follows all branches at once. So whatever the
//! patterns are, a key costs at most its words times the trie nodes that are active together.
//!
//! A node is *active* while it matches the words of the key that were read so far. A binding's
//! *position* is its index in the list that the trie was built from. `star` and `hash` are the
//! wildcards `*` and `#`.

mod near;

use std::sync::OnceLock;

use foldhash::HashMap;

use super::topic::{is_wildcard, words};
use near::WideNode;

/// A position in `TopicIndex::nodes`.
type PatternNodeId = u32;
/// The number that stands for a literal word.
type WordId = u32;

const ROOT: PatternNodeId = 0;
/// Marks a missing child. The root's id is free for this, because the root is no node's child.
const NO_CHILD: PatternNodeId = ROOT;

/// A node of the trie. It stands for the words that lead to it from the root.
#[derive(Clone, Copy, Default)]
struct PatternNode {
    /// The child for `*`.
    star: PatternNodeId,
    /// The child for `#`.
    hash: PatternNodeId,
    /// The node's own word is `#`, so the node takes any further word and stays active.
    is_hash: bool,
    /// A search skips the lookup in `literal_children` for a node that has none.
    has_literal_children: bool,
    /// The bindings whose pattern ends here are at `first_binding..end_binding`.
    first_binding: u32,
    end_binding: u32,
}

/// A child for a word that is no wildcard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LiteralChild<'a> {
    word: &'a [u8],
    id: PatternNodeId,
}

/// The patterns of one exchange.
pub(super) struct TopicIndex<'a> {
    nodes: Vec<PatternNode>,
    word_ids: HashMap<&'a [u8], WordId>,
    /// The child that a parent has for a word.
    literal_children: HashMap<(PatternNodeId, WordId), PatternNodeId>,
    /// The same children as a list for each parent. Routing does not need it.
    children_by_parent: OnceLock<Vec<Vec<LiteralChild<'a>>>>,
    wide_nodes: OnceLock<HashMap<PatternNodeId, WideNode<'a>>>,
}

/// Buffers that are reused from one key to the next.
#[derive(Default)]
pub(super) struct TopicBuffers {
    /// The nodes that match the words so far.
    active: Vec<PatternNodeId>,
    /// The nodes that match one word more.
    next: Vec<PatternNodeId>,
}

impl<'a> TopicIndex<'a> {
    /// Takes the key of each binding. Equal keys must follow each other.
    pub(super) fn new(keys: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut index = Self {
            nodes: vec![PatternNode::default()],
            word_ids: HashMap::default(),
            literal_children: HashMap::default(),
            children_by_parent: OnceLock::new(),
            wide_nodes: OnceLock::new(),
        };
        let mut previous = None;
        let mut id = ROOT;
        for (key, position) in keys.zip(0..) {
            if previous.replace(key) != Some(key) {
                id = words(key).fold(ROOT, |parent, word| index.find_or_add_child(parent, word));
                index.nodes[id as usize].first_binding = position;
            }
            index.nodes[id as usize].end_binding = position + 1;
        }
        index
    }

    fn find_or_add_child(&mut self, parent_id: PatternNodeId, word: &'a [u8]) -> PatternNodeId {
        let new_id = self.nodes.len() as PatternNodeId;
        let parent = &mut self.nodes[parent_id as usize];
        let child = match word {
            b"*" => &mut parent.star,
            b"#" => &mut parent.hash,
            _ => {
                parent.has_literal_children = true;
                let new_word_id = self.word_ids.len() as WordId;
                let word_id = *self.word_ids.entry(word).or_insert(new_word_id);
                let entry = self.literal_children.entry((parent_id, word_id));
                entry.or_insert(NO_CHILD)
            }
        };
        if *child != NO_CHILD {
            return *child;
        }
        *child = new_id;
        self.nodes.push(PatternNode {
            is_hash: word == b"#",
            ..PatternNode::default()
        });
        new_id
    }

    /// Appends the positions of the bindings that match to `found`.
    pub(super) fn find(&self, key: &[u8], buffers: &mut TopicBuffers, found: &mut Vec<u32>) {
        let TopicBuffers { active, next } = buffers;
        active.clear();
        self.activate(ROOT, active);
        for word in words(key) {
            // `None` for a word that no pattern has. Only wildcards match it.
            let word_id = self.word_ids.get(word);
            next.clear();
            for &id in active.iter() {
                let node = &self.nodes[id as usize];
                if node.is_hash {
                    self.activate(id, next);
                }
                if node.star != NO_CHILD {
                    self.activate(node.star, next);
                }
                if node.has_literal_children
                    && let Some(&word_id) = word_id
                    && let Some(&child) = self.literal_children.get(&(id, word_id))
                {
                    self.activate(child, next);
                }
            }
            next.sort_unstable();
            next.dedup();
            std::mem::swap(active, next);
        }
        for &id in active.iter() {
            let node = &self.nodes[id as usize];
            found.extend(node.first_binding..node.end_binding);
        }
    }

    /// Adds a node to `active`, and the `#` nodes that follow it, since `#` can match no word.
    fn activate(&self, mut id: PatternNodeId, active: &mut Vec<PatternNodeId>) {
        loop {
            active.push(id);
            id = self.nodes[id as usize].hash;
            if id == NO_CHILD {
                return;
            }
        }
    }

    /// The sorted positions of all bindings that share a key with this pattern, and perhaps of some
    /// more. `None` if it takes more than `limit` steps to find them.
    pub(super) fn find_overlapping(&self, pattern: &[u8], limit: usize) -> Option<Vec<u32>> {
        let mut found = Vec::new();
        if !words(pattern).any(is_wildcard) {
            self.find(pattern, &mut TopicBuffers::default(), &mut found);
            found.sort_unstable();
            return Some(found);
        }
        let pattern: Vec<&[u8]> = words(pattern).collect();
        // After a `#` on either side, nothing is ruled out.
        let anything: &[&[u8]] = &[b"#"];
        let mut pending = vec![(ROOT, &pattern[..])];
        let mut steps = 0;
        while let Some((id, rest)) = pending.pop() {
            let node = &self.nodes[id as usize];
            let (word, after_word) = match rest {
                [] => (None, rest),
                [b"#", ..] => (Some(rest[0]), anything),
                [word, after_word @ ..] => (Some(*word), after_word),
            };
            if matches!(word, None | Some(b"#")) {
                found.extend(node.first_binding..node.end_binding);
            }
            if node.hash != NO_CHILD {
                pending.push((node.hash, anything));
            }
            let Some(word) = word else {
                continue;
            };
            if node.star != NO_CHILD {
                pending.push((node.star, after_word));
            }
            let children = self.children_for(id, word);
            steps += 1 + children.len();
            if steps > limit {
                return None;
            }
            pending.extend(children.iter().map(|child| (child.id, after_word)));
        }
        found.sort_unstable();
        Some(found)
    }

    /// The literal children that a word of a pattern matches.
    fn children_for(&self, parent: PatternNodeId, word: &[u8]) -> &[LiteralChild<'a>] {
        let children = self.children_of(parent);
        if is_wildcard(word) {
            return children;
        }
        match children.binary_search_by_key(&word, |child| child.word) {
            Ok(position) => &children[position..=position],
            Err(_) => &[],
        }
    }

    fn children_of(&self, parent: PatternNodeId) -> &[LiteralChild<'a>] {
        let lists = self.children_by_parent.get_or_init(|| self.list_children());
        &lists[parent as usize]
    }

    fn list_children(&self) -> Vec<Vec<LiteralChild<'a>>> {
        let words_by_id: HashMap<WordId, &[u8]> = self
            .word_ids
            .iter()
            .map(|(word, id)| (*id, *word))
            .collect();
        let mut lists = vec![Vec::new(); self.nodes.len()];
        for (&(parent, word_id), &id) in &self.literal_children {
            let word = words_by_id[&word_id];
            lists[parent as usize].push(LiteralChild { word, id });
        }
        for children in &mut lists {
            children.sort_unstable();
        }
        lists
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::topology::{Binding, Destination};
    use crate::model::value::Table;
    use crate::routing::route::topic::matches;

    fn sorted_bindings(patterns: &[String]) -> Vec<Binding> {
        let bind = |pattern: &String| {
            Binding::new(pattern.as_str(), Destination::queue("q"), Table::default())
        };
        let mut bindings: Vec<Binding> = patterns.iter().map(bind).collect();
        bindings.sort();
        bindings
    }

    fn index_of(bindings: &[Binding]) -> TopicIndex<'_> {
        TopicIndex::new(bindings.iter().map(|binding| &*binding.key))
    }

    fn found_by_index(bindings: &[Binding], key: &str) -> Vec<u32> {
        let mut found = Vec::new();
        index_of(bindings).find(key.as_bytes(), &mut TopicBuffers::default(), &mut found);
        found.sort_unstable();
        found
    }

    fn found_one_by_one(bindings: &[Binding], key: &str) -> Vec<u32> {
        (0..bindings.len() as u32)
            .filter(|position| matches(&bindings[*position as usize].key, key.as_bytes()))
            .collect()
    }

    #[test]
    fn a_pattern_with_sixty_hashes_does_not_take_for_ever() {
        // A matcher that backtracks would try every way to place 60 `a` among the key's 120 words,
        // before the missing `b` fails each. There is no time limit: such a matcher would hang.
        let bindings = sorted_bindings(&[["#.a"; 60].join(".") + ".b"]);
        let key = ["a"; 120].join(".");
        assert!(found_by_index(&bindings, &key).is_empty());
        // With the `b`, the only binding matches. Its position is 0.
        assert_eq!(found_by_index(&bindings, &(key + ".b")), [0]);
    }

    #[test]
    fn a_near_miss_is_found_among_thousands_of_first_words() {
        let mut patterns: Vec<String> = (0..5000).map(|n| format!("shop{n}.paid")).collect();
        patterns.push("billing.refunded".into());
        let bindings = sorted_bindings(&patterns);
        for (key, meant) in [
            ("hsop4711.paid", "shop4711.paid"),
            ("shop99x.refunded", "billing.refunded"),
            ("refunded", "billing.refunded"),
        ] {
            let mut found = Vec::new();
            index_of(&bindings).find_near(key.as_bytes(), 3, &mut found);
            let is_meant = |position: &u32| bindings[*position as usize].key == *meant;
            assert!(found.iter().any(is_meant), "{key}");
        }
    }

    proptest! {
        #[test]
        fn a_binding_that_shares_a_key_with_a_pattern_overlaps_it(
            patterns in prop::collection::vec(r"([ab*#]?\.){0,3}[ab*#]?", 0..12),
            asked in r"([ab*#]?\.){0,2}[ab*#]?",
            keys in prop::collection::vec(r"([ab]?\.){0,3}[ab]?", 30),
        ) {
            let bindings = sorted_bindings(&patterns);
            let index = index_of(&bindings);
            let overlapping = index.find_overlapping(asked.as_bytes(), usize::MAX).unwrap();
            for key in keys.iter().filter(|key| matches(asked.as_bytes(), key.as_bytes())) {
                for position in found_one_by_one(&bindings, key) {
                    prop_assert!(overlapping.contains(&position));
                }
            }
        }

        #[test]
        fn the_index_finds_what_matching_one_by_one_finds(
            // Few letters make matches common. Words can be empty, `c` is in no pattern, and a key
            // can hold `*` and `#` as plain words.
            patterns in prop::collection::vec(r"([ab*#]?\.){0,4}[ab*#]?", 0..12),
            key in r"([abc*#]?\.){0,5}[abc]?",
        ) {
            let bindings = sorted_bindings(&patterns);
            prop_assert_eq!(found_by_index(&bindings, &key), found_one_by_one(&bindings, &key));
        }
    }
}
