//! Finds the patterns that almost match a key.
//!
//! A *near miss* is a pattern that would match after one *edit*: a word of the key is changed,
//! added or removed. A *wide* node has too many children to try an edit with each.

use foldhash::{HashMap, HashSet};

use super::{LiteralChild, NO_CHILD, PatternNodeId, ROOT, TopicIndex};
use crate::model::spelling_index::{FEW_NAMES, SpellingIndex};
use crate::routing::route::topic::words;

/// The cost of adding or removing a word. Changing a word costs the bytes that differ.
const WORD_EDIT_COST: usize = 4;

/// So many children of a wide node are tried for each word that can follow them.
const CHILDREN_PER_NEXT_WORD: usize = 16;

/// Two ways to the children of a wide node: by their own words, and by the words after them.
pub(super) struct WideNode<'a> {
    by_spelling: SpellingIndex<LiteralChild<'a>>,
    by_next_word: HashMap<&'a [u8], Vec<LiteralChild<'a>>>,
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
    /// Looks for the patterns that match if one word of the key is changed, added or removed.
    /// For each of the `limit` nearest, appends the position of its first binding to `found`.
    pub(in crate::routing::route) fn find_near(
        &self,
        key: &[u8],
        limit: usize,
        found: &mut Vec<u32>,
    ) {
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
                self.push_edits(state, &key[state.words_used..], &mut pending);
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
    /// `rest` is the words of the key that are not used yet.
    fn push_edits(&self, state: NearMissState, rest: &[&[u8]], pending: &mut Vec<NearMissState>) {
        let word = rest.first();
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
        for child in self.children_worth_an_edit(state.node, rest) {
            pending.push(state.jump(child.id).with_edit(WORD_EDIT_COST));
            if let Some(word) = word {
                let cost = differing_bytes(word, child.word);
                pending.push(state.advance(child.id).with_edit(cost));
            }
        }
    }

    fn children_worth_an_edit(
        &self,
        parent: PatternNodeId,
        rest: &[&[u8]],
    ) -> Vec<LiteralChild<'a>> {
        let wide_nodes = self.wide_nodes.get_or_init(|| self.index_wide_nodes());
        let Some(wide) = wide_nodes.get(&parent) else {
            return self.children_of(parent).to_vec();
        };
        let word = rest.first().copied().unwrap_or_default();
        let mut children = wide.by_spelling.near(word);
        // After an added word comes the key's next word, and after a changed one the word after it.
        for next in rest.iter().copied().take(2).chain([&b"*"[..], b"#"]) {
            children.extend(wide.by_next_word.get(next).into_iter().flatten());
        }
        children.sort_unstable();
        children.dedup();
        children
    }

    fn index_wide_nodes(&self) -> HashMap<PatternNodeId, WideNode<'a>> {
        let parents = 0..self.nodes.len() as PatternNodeId;
        parents
            .filter(|parent| self.children_of(*parent).len() > FEW_NAMES)
            .map(|parent| (parent, self.wide_node(self.children_of(parent))))
            .collect()
    }

    fn wide_node(&self, children: &[LiteralChild<'a>]) -> WideNode<'a> {
        let mut by_next_word = HashMap::<&[u8], Vec<LiteralChild>>::default();
        for child in children {
            let node = &self.nodes[child.id as usize];
            let literals = self.children_of(child.id).iter().map(|next| next.word);
            let star = (node.star != NO_CHILD).then_some(&b"*"[..]);
            let hash = (node.hash != NO_CHILD).then_some(&b"#"[..]);
            for next in literals.chain(star).chain(hash) {
                let before = by_next_word.entry(next).or_default();
                if before.len() < CHILDREN_PER_NEXT_WORD {
                    before.push(*child);
                }
            }
        }
        WideNode {
            by_spelling: SpellingIndex::new(children.iter().map(|child| (child.word, *child))),
            by_next_word,
        }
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
