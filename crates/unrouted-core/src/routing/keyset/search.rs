//! The breadth-first search for a witness through the states of an automaton.
//!
//! A *witness* is a routing key that shows what a question asks for, such as a key that misses a
//! queue. A *label* is a number that stands for one set of routing keys, such as those that match
//! some bindings. The automaton reads a key word by word. Its *state* is a set of *positions* in
//! the patterns, and decides which labels the key has. So one key is enough for each state. A
//! *level* holds the keys with the same number of words. The query's *scope* is the label of the
//! keys that the question is about.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};

use super::automaton::{AutomatonState, WordMove};
use super::{KeyLabels, Query};
use crate::model::name::{MAX_NAME_BYTES, Name};

/// How many steps any search may take. Some patterns make the number of states explode.
const BASE_STEPS: usize = 2_000_000;
/// More steps for each position of the automaton, so that a topology that is only large is decided.
const STEPS_PER_POSITION: usize = 200;

/// What a question makes of the keys that have one set of labels.
pub(crate) enum KeyVerdict<'v> {
    /// These keys are not what the search looks for.
    Fine,
    /// These keys are what the search looks for.
    Witness,
    /// It is not known whether these keys are witnesses, for this reason.
    Doubt(&'v str),
}

/// The result of a search for one witness.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum KeySearch {
    /// A witness with the fewest words.
    Found(Name),
    /// It is proved that there is no witness.
    Nothing,
    /// No witness was found, but for this reason there may be one.
    Undecided(String),
}

impl KeySearch {
    pub(crate) fn found(self) -> Option<Name> {
        match self {
            Self::Found(key) => Some(key),
            Self::Nothing | Self::Undecided(_) => None,
        }
    }
}

/// The result of a search for several witnesses.
#[derive(Default)]
pub(crate) struct Witnesses {
    /// Keys that the patterns tell apart, the shortest first.
    pub(crate) keys: Vec<Name>,
    /// Why there may be witnesses that the search did not find.
    pub(crate) doubt: Option<String>,
}

impl Query<'_> {
    /// A shortest key that `judge` calls a witness.
    pub(crate) fn find<'v>(&self, judge: impl Fn(&KeyLabels<'_>) -> KeyVerdict<'v>) -> KeySearch {
        let witnesses = self.find_up_to(1, judge);
        if let Some(key) = witnesses.keys.into_iter().next() {
            return KeySearch::Found(key);
        }
        match witnesses.doubt {
            Some(why) => KeySearch::Undecided(why),
            None => KeySearch::Nothing,
        }
    }

    /// At most `limit` keys that `judge` calls a witness. The search ends when it has that many,
    /// when no new state is left, or when it runs out of steps. The last case sets `doubt`.
    pub(crate) fn find_up_to<'v>(
        &self,
        limit: usize,
        judge: impl Fn(&KeyLabels<'_>) -> KeyVerdict<'v>,
    ) -> Witnesses {
        let mut search = Search::new(self);
        let mut level = vec![Candidate {
            key: Vec::new(),
            word_count: 0,
            state: self.automaton.start(),
        }];
        while !level.is_empty() {
            for candidate in level.iter().filter(|candidate| candidate.is_a_key()) {
                search.visit(candidate, &judge);
                if search.witnesses.keys.len() == limit {
                    return search.witnesses;
                }
            }
            let Ok(next_level) = search.next_level(&level) else {
                let why = "the topic patterns overlap in too many ways to check every key. To \
                           test one key, run `unrouted explain` with --routing-key";
                search.witnesses.doubt = Some(why.into());
                break;
            };
            level = next_level;
        }
        search.witnesses
    }
}

/// A sequence of words, and the state that it leads to.
struct Candidate {
    /// The words, joined with dots.
    key: Vec<u8>,
    word_count: usize,
    state: AutomatonState,
}

impl Candidate {
    /// False only for the sequence of one empty word. Its text is the empty key, but that key has
    /// no words at all. The sequence is still needed, as the start of longer keys such as `.a`.
    fn is_a_key(&self) -> bool {
        self.word_count != 1 || !self.key.is_empty()
    }

    fn key_with(&self, word: &[u8]) -> Vec<u8> {
        if self.word_count == 0 {
            word.to_vec()
        } else {
            [&self.key, &b"."[..], word].concat()
        }
    }
}

struct OutOfSteps;

/// A search in progress.
struct Search<'s> {
    query: &'s Query<'s>,
    witnesses: Witnesses,
    visited: HashSet<AutomatonState>,
    /// For each label, whether the key that is being judged has it. Kept to save allocations.
    labels: Vec<bool>,
    /// The work done so far. The search gives up when it passes `max_steps`.
    steps: usize,
    max_steps: usize,
}

impl<'s> Search<'s> {
    fn new(query: &'s Query<'s>) -> Self {
        let automaton = &query.automaton;
        Self {
            query,
            witnesses: Witnesses::default(),
            visited: HashSet::default(),
            labels: vec![false; automaton.label_count()],
            steps: 0,
            max_steps: BASE_STEPS + STEPS_PER_POSITION * automaton.position_count(),
        }
    }

    /// Judges one key, and with it all keys that lead to the same state.
    fn visit<'v>(
        &mut self,
        candidate: &Candidate,
        judge: impl Fn(&KeyLabels<'_>) -> KeyVerdict<'v>,
    ) {
        self.visited.insert(candidate.state.clone());
        self.steps += self.labels.len();
        self.labels.fill(false);
        for label in self.query.automaton.accepted_labels(&candidate.state) {
            self.labels[label as usize] = true;
        }
        let labels = KeyLabels(&self.labels);
        if !labels.has(self.query.scope) {
            return;
        }

        let witnesses = &mut self.witnesses;
        match judge(&labels) {
            KeyVerdict::Fine => {}
            KeyVerdict::Witness if candidate.key.len() <= MAX_NAME_BYTES => {
                witnesses.keys.push(Name::from(&candidate.key[..]));
            }
            // The key is too long to publish. A key with more words but fewer bytes may lead to the
            // same state, and the search will not try it.
            KeyVerdict::Witness => {
                let why = "a key that would decide this is longer than the 255 bytes that AMQP \
                           allows, and unrouted cannot tell whether a shorter one exists. To test \
                           a real key, run `unrouted explain` with --routing-key";
                witnesses.doubt = Some(why.into());
            }
            KeyVerdict::Doubt(why) => {
                witnesses.doubt.get_or_insert_with(|| why.into());
            }
        }
    }

    /// The candidates with one more word: the shortest key for each new state, sorted by length.
    fn next_level(&mut self, level: &[Candidate]) -> Result<Vec<Candidate>, OutOfSteps> {
        let query = self.query;
        let automaton = &query.automaton;
        let mut next = NextLevel::default();
        for candidate in level {
            let moves = automaton.moves(&candidate.state);
            let unnamed_word = automaton.unnamed_word(&moves);
            let no_moves: &[WordMove] = &[];
            // Each word that a pattern names here, with the moves that only this word makes.
            let named_words = moves
                .by_word
                .chunk_by(|left, right| left.word == right.word)
                .map(|word_moves| (automaton.word(word_moves[0].word), word_moves));

            // All words that no pattern names here lead to one state, so one of them is enough.
            let words_to_try =
                std::iter::once((unnamed_word.as_bytes(), no_moves)).chain(named_words);

            for (word, word_moves) in words_to_try {
                self.steps += 1 + moves.by_any_word.len() + word_moves.len();
                if self.steps > self.max_steps {
                    return Err(OutOfSteps);
                }
                let by_any_word = moves.by_any_word.iter().copied();
                let positions = by_any_word.chain(word_moves.iter().map(|word_move| word_move.to));
                // A key with no position in the scope's patterns cannot grow into a key in
                // question.
                let is_in_scope = |id| automaton.label_of(id) == query.scope;
                if positions.clone().any(is_in_scope) {
                    let longer = Candidate {
                        key: candidate.key_with(word),
                        word_count: candidate.word_count + 1,
                        state: automaton.state_at(positions),
                    };
                    next.add(longer, &self.visited);
                }
            }
        }
        Ok(next.into_sorted())
    }
}

/// Collects the candidates that have the same number of words.
#[derive(Default)]
struct NextLevel {
    word_count: usize,
    shortest_keys: HashMap<AutomatonState, Vec<u8>>,
    /// The candidate that is one empty word. It is no key, so it must not stand for its state.
    empty_word: Option<Candidate>,
}

impl NextLevel {
    fn add(&mut self, candidate: Candidate, visited: &HashSet<AutomatonState>) {
        self.word_count = candidate.word_count;
        if !candidate.is_a_key() {
            self.empty_word = Some(candidate);
            return;
        }
        if visited.contains(&candidate.state) {
            return;
        }
        match self.shortest_keys.entry(candidate.state) {
            Entry::Vacant(entry) => {
                entry.insert(candidate.key);
            }
            Entry::Occupied(mut entry) => {
                if candidate.key.len() < entry.get().len() {
                    entry.insert(candidate.key);
                }
            }
        }
    }

    fn into_sorted(self) -> Vec<Candidate> {
        let word_count = self.word_count;
        let mut level: Vec<Candidate> = self
            .shortest_keys
            .into_iter()
            .map(|(state, key)| Candidate {
                key,
                word_count,
                state,
            })
            .collect();
        if let Some(empty_word) = self.empty_word {
            level.push(empty_word);
        }
        level.sort_by(|left, right| {
            let by_length = left.key.len().cmp(&right.key.len());
            by_length.then_with(|| left.key.cmp(&right.key))
        });
        level
    }
}
