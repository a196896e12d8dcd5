//! Finds which of many topic patterns match a key, with a trie of their words.
//!
//! The broker backtracks at each `#`. This index follows all branches at once. So whatever the
//! patterns are, a key costs at most its words times the trie nodes that are active together.
//!
//! A node is *active* while it matches the words of the key that were read so far. A *near miss* is
//! a pattern that would match after one *edit*: a word of the key is changed, added or removed. A
//! binding's *position* is its index in the list that the trie was built from. `star` and `hash`
//! are the wildcards `*` and `#`.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};

use super::topic::words;
use crate::model::topology::Binding;

/// A position in `TopicIndex::nodes`.
type PatternNodeId = u32;
/// The number that stands for a literal word.
type WordId = u32;

const ROOT: PatternNodeId = 0;
/// Marks a missing child. The root's id is free for this, because the root is no node's child.
const NO_CHILD: PatternNodeId = ROOT;

/// The cost of adding or removing a word. Changing a word costs the bytes that differ.
const WORD_EDIT_COST: usize = 4;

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
    /// The same children as a list for each parent. Only the search for near misses needs it.
    children_by_parent: OnceLock<Vec<Vec<LiteralChild<'a>>>>,
}

/// Buffers that are reused from one key to the next.
#[derive(Default)]
pub(super) struct TopicBuffers {
    /// The nodes that match the words so far.
    active: Vec<PatternNodeId>,
    /// The nodes that match one word more.
    next: Vec<PatternNodeId>,
}

/// A pattern that the search for near misses found. The cheapest edit sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NearMiss {
    /// `None` if the pattern matches without an edit.
    edit_cost: Option<usize>,
    first_binding: u32,
}

/// One state of the search for near misses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct NearMissState {
    node: PatternNodeId,
    /// How many words of the key have been used.
    words_used: usize,
    /// The cost of the one edit that is allowed. `None` while it has not been made.
    edit_cost: Option<usize>,
}

impl NearMissState {
    /// Goes to `node` and uses one word of the key.
    fn advance(self, node: PatternNodeId) -> Self {
        Self {
            node,
            words_used: self.words_used + 1,
            ..self
        }
    }

    /// Goes to `node` and uses no word of the key.
    fn jump(self, node: PatternNodeId) -> Self {
        Self { node, ..self }
    }

    fn with_edit(self, cost: usize) -> Self {
        Self {
            edit_cost: Some(cost),
            ..self
        }
    }
}

impl<'a> TopicIndex<'a> {
    /// The bindings must be sorted by key.
    pub(super) fn new(bindings: &'a [Binding]) -> Self {
        let mut index = Self {
            nodes: vec![PatternNode::default()],
            word_ids: HashMap::default(),
            literal_children: HashMap::default(),
            children_by_parent: OnceLock::new(),
        };
        let mut position = 0;
        for same_key in bindings.chunk_by(|left, right| left.key == right.key) {
            let mut id = ROOT;
            for word in words(&same_key[0].key) {
                id = index.find_or_add_child(id, word);
            }
            let node = &mut index.nodes[id as usize];
            node.first_binding = position;
            position += same_key.len() as u32;
            node.end_binding = position;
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

    /// Looks for the patterns that match if one word of the key is changed, added or removed.
    /// For each of the `limit` nearest, appends the position of its first binding to `found`.
    pub(super) fn find_near(&self, key: &[u8], limit: usize, found: &mut Vec<u32>) {
        let key: Vec<&[u8]> = words(key).collect();
        let mut pending = vec![NearMissState {
            node: ROOT,
            words_used: 0,
            edit_cost: None,
        }];
        let mut seen = HashSet::default();
        let mut near_misses = Vec::new();
        while let Some(state) = pending.pop() {
            let node = &self.nodes[state.node as usize];
            // Patterns with several `#` lead to the same state in very many ways.
            if node.is_hash && !seen.insert(state) {
                continue;
            }
            let word = key.get(state.words_used).copied();
            // The key is used up, and a pattern ends at this node.
            if word.is_none() && node.end_binding > node.first_binding {
                near_misses.push(NearMiss {
                    edit_cost: state.edit_cost,
                    first_binding: node.first_binding,
                });
            }
            self.push_exact_steps(state, word, &mut pending);
            if state.edit_cost.is_none() {
                self.push_edits(state, word, &mut pending);
            }
        }
        near_misses.sort_unstable();
        let nearest = near_misses.into_iter().take(limit);
        found.extend(nearest.map(|near_miss| near_miss.first_binding));
    }

    /// Adds the states that follow without an edit. `word` is the key's next word, if it has one.
    fn push_exact_steps(
        &self,
        state: NearMissState,
        word: Option<&[u8]>,
        pending: &mut Vec<NearMissState>,
    ) {
        let node = &self.nodes[state.node as usize];
        if node.hash != NO_CHILD {
            pending.push(state.jump(node.hash));
        }
        let Some(word) = word else {
            return;
        };
        if let Some(&word_id) = self.word_ids.get(word)
            && let Some(&child) = self.literal_children.get(&(state.node, word_id))
        {
            pending.push(state.advance(child));
        }
        if node.star != NO_CHILD {
            pending.push(state.advance(node.star));
        }
        if node.is_hash {
            pending.push(state.advance(state.node));
        }
    }

    /// Adds the states that follow if a word is removed from the key, added to it, or changed.
    fn push_edits(
        &self,
        state: NearMissState,
        word: Option<&[u8]>,
        pending: &mut Vec<NearMissState>,
    ) {
        let node = &self.nodes[state.node as usize];
        // Removes the key's word: it is used up, and the node stays.
        if word.is_some() {
            pending.push(state.advance(state.node).with_edit(WORD_EDIT_COST));
        }
        if node.star != NO_CHILD {
            // Adds a word to the key for the `*`.
            pending.push(state.jump(node.star).with_edit(WORD_EDIT_COST));
        }
        // Adds the child's word to the key, or changes the key's word to it.
        for child in self.children_of(state.node) {
            pending.push(state.jump(child.id).with_edit(WORD_EDIT_COST));
            if let Some(word) = word {
                let cost = differing_bytes(word, child.word);
                pending.push(state.advance(child.id).with_edit(cost));
            }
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

/// The length of the longer word without the start and the end that both words share.
/// That length is much cheaper than an edit distance, and close enough to rank near misses.
fn differing_bytes(left: &[u8], right: &[u8]) -> usize {
    let is_same = |(left, right): &(&u8, &u8)| left.eq_ignore_ascii_case(right);
    let from_the_start = left.iter().zip(right);
    let from_the_end = left.iter().rev().zip(right.iter().rev());
    let shared_start = from_the_start.take_while(is_same).count();
    let shared_end = from_the_end.take_while(is_same).count();
    let shorter = left.len().min(right.len());
    let longer = left.len().max(right.len());
    longer - (shared_start + shared_end).min(shorter)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::topology::Destination;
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

    fn found_by_index(bindings: &[Binding], key: &str) -> Vec<u32> {
        let mut found = Vec::new();
        TopicIndex::new(bindings).find(key.as_bytes(), &mut TopicBuffers::default(), &mut found);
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

    proptest! {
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
