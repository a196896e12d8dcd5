//! An automaton that reads a key word by word, and says which labels the key has.
//!
//! The patterns of each label form a trie of words. A key can be at several positions of these
//! tries at once, and the set of those positions is the automaton's state.
//!
//! A *label* is a number that stands for one set of routing keys, such as those that match some
//! bindings. A *move* leads from one position to the next by reading a word. `star` and `hash` are
//! the wildcards `*` and `#`.

use foldhash::HashMap;

use super::keys::Keys;
use crate::model::name::Name;
use crate::routing::route::topic::words;

/// Stands for one set of keys.
pub(crate) type Label = u32;
/// An index into [`Automaton::positions`].
pub(super) type PositionId = u32;
/// An index into [`Automaton::words`].
type WordId = u32;
/// The positions that some key leads to, sorted.
pub(super) type AutomatonState = Vec<PositionId>;

/// A position in the trie of one label.
#[derive(Default)]
struct TriePosition {
    label: Label,
    /// A pattern ends here, so a key that ends here has the label.
    accepts: bool,
    /// A `#` leads here, so any further word stays here.
    repeats: bool,
    after_star: Option<PositionId>,
    after_hash: Option<PositionId>,
    after_word: Vec<WordMove>,
}

/// Where one particular word leads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WordMove {
    pub(super) word: WordId,
    pub(super) to: PositionId,
}

/// Where the next word leads from one state.
pub(super) struct Moves {
    /// Every word leads to these positions.
    pub(super) by_any_word: Vec<PositionId>,
    /// Particular words also lead to these. Sorted by word.
    pub(super) by_word: Vec<WordMove>,
}

struct LabelTrie {
    root: PositionId,
    /// The position of a key that has the label, and keeps it whatever words follow.
    settled: PositionId,
}

#[derive(Default)]
pub(super) struct Automaton {
    positions: Vec<TriePosition>,
    /// One for each label.
    tries: Vec<LabelTrie>,
    words: Vec<Name>,
    word_ids: HashMap<Name, WordId>,
    /// The same as every position's `after_word`, for a quick look-up while patterns are added.
    word_moves: HashMap<(PositionId, WordId), PositionId>,
}

impl Automaton {
    pub(super) fn position_count(&self) -> usize {
        self.positions.len()
    }

    pub(super) fn label_count(&self) -> usize {
        self.tries.len()
    }

    pub(super) fn word(&self, id: WordId) -> &[u8] {
        &self.words[id as usize]
    }

    pub(super) fn label_of(&self, id: PositionId) -> Label {
        self.position(id).label
    }

    fn position(&self, id: PositionId) -> &TriePosition {
        &self.positions[id as usize]
    }

    /// A label that no key has yet.
    pub(super) fn new_label(&mut self) -> Label {
        let label = self.tries.len() as Label;
        let root = self.positions.len() as PositionId;
        self.positions.push(TriePosition {
            label,
            ..TriePosition::default()
        });
        let settled = self.positions.len() as PositionId;
        self.positions.push(TriePosition {
            label,
            accepts: true,
            repeats: true,
            ..TriePosition::default()
        });
        self.tries.push(LabelTrie { root, settled });
        label
    }

    /// Gives the label to these keys.
    pub(super) fn add(&mut self, label: Label, keys: &Keys) {
        let mut here = self.tries[label as usize].root;
        for word in words(keys.text()) {
            let is_hash = keys.is_pattern() && word == b"#";
            let is_star = keys.is_pattern() && word == b"*";
            // The next position gets `new_id`, unless another pattern has already made it.
            let new_id = self.positions.len() as PositionId;
            here = if is_hash {
                *self.positions[here as usize]
                    .after_hash
                    .get_or_insert(new_id)
            } else if is_star {
                *self.positions[here as usize]
                    .after_star
                    .get_or_insert(new_id)
            } else {
                self.word_move_or_insert(here, word, new_id)
            };
            if here == new_id {
                self.positions.push(TriePosition {
                    label,
                    repeats: is_hash,
                    ..TriePosition::default()
                });
            }
        }
        self.positions[here as usize].accepts = true;
    }

    /// Where a word leads from a position. If it leads nowhere yet, it now leads to `new_id`.
    fn word_move_or_insert(
        &mut self,
        from: PositionId,
        word: &[u8],
        new_id: PositionId,
    ) -> PositionId {
        let word = self.word_id(word);
        let to = *self.word_moves.entry((from, word)).or_insert(new_id);
        if to == new_id {
            let moves = &mut self.positions[from as usize].after_word;
            moves.push(WordMove { word, to });
        }
        to
    }

    fn word_id(&mut self, word: &[u8]) -> WordId {
        if let Some(id) = self.word_ids.get(word) {
            return *id;
        }
        let id = self.words.len() as WordId;
        self.words.push(word.into());
        self.word_ids.insert(word.into(), id);
        id
    }

    /// The state before the first word.
    pub(super) fn start(&self) -> AutomatonState {
        self.state_at(self.tries.iter().map(|trie| trie.root))
    }

    /// The state of a key that is at these positions.
    pub(super) fn state_at(&self, positions: impl Iterator<Item = PositionId>) -> AutomatonState {
        // A `#` can match no word at all, so the key is also behind each `#` that comes next.
        let mut state = AutomatonState::new();
        for id in positions {
            state.extend(std::iter::successors(Some(id), |id| {
                self.position(*id).after_hash
            }));
        }

        // At a `#` that ends a pattern, the key has the label whatever words follow. All positions
        // of that label are then replaced by its `settled` one, which keeps the number of states
        // small.
        let mut settled_labels: Vec<Label> = state
            .iter()
            .map(|id| self.position(*id))
            .filter(|position| position.accepts && position.repeats)
            .map(|position| position.label)
            .collect();
        settled_labels.sort_unstable();
        for id in &mut state {
            let label = self.label_of(*id);
            if settled_labels.binary_search(&label).is_ok() {
                *id = self.tries[label as usize].settled;
            }
        }

        state.sort_unstable();
        state.dedup();
        state
    }

    pub(super) fn moves(&self, state: &AutomatonState) -> Moves {
        let mut by_any_word = Vec::new();
        let mut by_word = Vec::new();
        for &id in state {
            let position = self.position(id);
            if let Some(after_star) = position.after_star {
                by_any_word.push(after_star);
            }
            if position.repeats {
                by_any_word.push(id);
            }
            by_word.extend_from_slice(&position.after_word);
        }
        by_word.sort_unstable();
        Moves {
            by_any_word,
            by_word,
        }
    }

    /// The labels of a key that ends in this state.
    pub(super) fn accepted_labels(&self, state: &AutomatonState) -> impl Iterator<Item = Label> {
        state
            .iter()
            .map(|id| self.position(*id))
            .filter(|position| position.accepts)
            .map(|position| position.label)
    }

    /// A short word that none of the moves names. It stands for all such words.
    pub(super) fn unnamed_word(&self, moves: &Moves) -> String {
        let is_named = |word: &String| {
            let Some(id) = self.word_ids.get(word.as_bytes()) else {
                return false;
            };
            let by_word = &moves.by_word;
            by_word
                .binary_search_by_key(id, |word_move| word_move.word)
                .is_ok()
        };
        // The word can show in an example key, so `x`, `y` and `z` are tried first.
        let letters = ('x'..='z').chain('a'..='w').map(String::from);
        let numbered = (0..).map(|number| format!("x{number}"));
        letters
            .chain(numbered)
            .find(|word| !is_named(word))
            .unwrap_or_default()
    }
}
