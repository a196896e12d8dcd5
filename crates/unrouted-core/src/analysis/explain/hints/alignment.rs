//! The cheapest changes, word by word, that make a key match a binding.
//!
//! The *key* is the message's, and the *pattern* is the binding's. An *alignment* sets their words
//! against each other, as an edit distance does with letters. A word of the key is `given`, and one
//! of the pattern is `wanted`. A *move* goes forward in one or both, and its *step* says what that
//! does to the key.

use super::hint::MAX_DISTANCE;
use crate::model::spelling::{is_near, similarity};
use crate::routing::route::topic;

/// The cost of adding a word to the key, or of dropping one.
const WORD_COST: u32 = 10;
/// Adding a word for `*` is a little cheaper, because any word will do.
const STAR_COST: u32 = 9;
/// Replacing a word costs this much, and up to `REPLACEMENT_COST_RANGE` more for an unlike word.
const MIN_REPLACEMENT_COST: u32 = 2;
const REPLACEMENT_COST_RANGE: f64 = 9.0;

/// What happens to one word on the way from the key to a key that matches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WordStep<'a> {
    /// The key's word equals the binding's.
    Same(&'a [u8]),
    /// A wildcard matches the key's word.
    Wildcard(&'a [u8]),
    /// The key has `given` where the binding has `wanted`.
    Replace { given: &'a [u8], wanted: &'a [u8] },
    /// Only the binding has this word.
    Add(&'a [u8]),
    /// Only the key has this word.
    Drop(&'a [u8]),
}

/// What `*` and `#` mean in a binding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wildcards {
    /// They match words, as in a topic exchange.
    Active,
    /// They are ordinary characters, as in a direct exchange.
    Literal,
}

pub(super) struct Alignment<'a> {
    steps: Vec<WordStep<'a>>,
}

/// One move through the pattern and the key.
#[derive(Clone, Copy)]
struct WordMove<'a> {
    cost: u32,
    /// `None` when a `#` ends, which does nothing to the key.
    step: Option<WordStep<'a>>,
    /// How many words of the pattern the move uses: 0 or 1.
    pattern_words: usize,
    /// How many words of the key the move uses: 0 or 1.
    key_words: usize,
}

/// The cheapest way to align the rest of the pattern with the rest of the key.
#[derive(Clone, Copy, Default)]
struct BestRest<'a> {
    cost: u32,
    /// `None` at the end of both.
    first_move: Option<WordMove<'a>>,
}

impl<'a> Alignment<'a> {
    pub(super) fn of(pattern: &'a [u8], key: &'a [u8], wildcards: Wildcards) -> Self {
        let pattern: Vec<&[u8]> = topic::words(pattern).collect();
        let key: Vec<&[u8]> = topic::words(key).collect();

        // The table has a row for each position in the pattern, and a column for each in the key.
        // It is filled from the end, because each cell depends on later ones.
        let width = key.len() + 1;
        // The rows lie end to end, so a pattern word moves one row down and a key word one cell on.
        let cell_after = |cell: usize, word_move: WordMove<'_>| {
            cell + word_move.pattern_words * width + word_move.key_words
        };
        let mut table = vec![BestRest::default(); (pattern.len() + 1) * width];
        for cell in (0..table.len()).rev() {
            let wanted = pattern.get(cell / width).copied();
            let given = key.get(cell % width).copied();
            let moves = [
                pair_words(wanted, given, wildcards),
                skip_pattern_word(wanted, wildcards),
                drop_key_word(given),
            ];
            let rests = moves.into_iter().flatten().map(|first| BestRest {
                cost: first.cost + table[cell_after(cell, first)].cost,
                first_move: Some(first),
            });
            table[cell] = rests.min_by_key(|rest| rest.cost).unwrap_or_default();
        }

        // Cell 0 is the start of both. Its chain of best moves is the cheapest alignment.
        let mut steps = Vec::new();
        let mut cell = 0;
        while let Some(next) = table[cell].first_move {
            if let Some(step) = next.step {
                steps.push(step);
            }
            cell = cell_after(cell, next);
        }
        Self { steps }
    }

    /// The share of the key and the pattern that disagrees, from 0 to `MAX_DISTANCE`.
    ///
    /// A wildcard weighs little, because it says little about what was meant. Another word in the
    /// same place weighs most, because it says that something else was meant.
    pub(super) fn distance(&self) -> u32 {
        let mut agreeing = 0.0;
        let mut disagreeing = 0.0;
        for step in &self.steps {
            match *step {
                WordStep::Same(_) => agreeing += 1.0,
                WordStep::Wildcard(_) => agreeing += 0.25,
                WordStep::Replace { given, wanted } if is_near(given, wanted) => {
                    let similarity = similarity(given, wanted);
                    agreeing += similarity;
                    disagreeing += 1.0 - similarity;
                }
                WordStep::Replace { .. } => disagreeing += 1.5,
                // An empty word is only a stray dot, and any word will do for `*`. So both weigh
                // less than a real word that is added or dropped.
                WordStep::Drop(b"") => disagreeing += 0.1,
                WordStep::Add(b"*") => disagreeing += 0.5,
                WordStep::Add(_) | WordStep::Drop(_) => disagreeing += 1.0,
            }
        }
        let share = disagreeing / f64::max(agreeing + disagreeing, 1.0);
        (share * f64::from(MAX_DISTANCE)).round() as u32
    }

    /// The steps that change the key.
    pub(super) fn edits(&self) -> Vec<WordStep<'a>> {
        let mut edits = self.steps.clone();
        edits.retain(|step| !matches!(step, WordStep::Same(_) | WordStep::Wildcard(_)));
        edits
    }

    pub(super) fn shares_a_word(&self) -> bool {
        let mut steps = self.steps.iter();
        steps.any(|step| matches!(step, WordStep::Same(_)))
    }

    /// The key with the changes made.
    pub(super) fn corrected_key(&self) -> Vec<u8> {
        let mut words: Vec<&[u8]> = Vec::new();
        for step in &self.steps {
            match *step {
                // Any word matches `*`, so `x` serves as an example.
                WordStep::Add(b"*") => words.push(b"x"),
                WordStep::Same(word) | WordStep::Wildcard(word) | WordStep::Add(word) => {
                    words.push(word);
                }
                WordStep::Replace { wanted, .. } => words.push(wanted),
                WordStep::Drop(_) => {}
            }
        }
        words.join(&b'.')
    }

    /// The key as it was given, with brackets around each wrong word and for each missing one.
    pub(super) fn marked_key(&self) -> Vec<u8> {
        let mark = |step: &WordStep<'_>| match *step {
            WordStep::Same(word) | WordStep::Wildcard(word) => word.to_vec(),
            WordStep::Replace { given: word, .. } | WordStep::Drop(word) => {
                [b"[", word, b"]"].concat()
            }
            WordStep::Add(_) => b"[]".to_vec(),
        };
        let words: Vec<Vec<u8>> = self.steps.iter().map(mark).collect();
        words.join(&b'.')
    }
}

/// The move that sets the key's next word against the pattern's.
fn pair_words<'a>(
    wanted: Option<&'a [u8]>,
    given: Option<&'a [u8]>,
    wildcards: Wildcards,
) -> Option<WordMove<'a>> {
    let wanted = wanted?;
    let given = given?;
    let mut pairing = WordMove {
        cost: 0,
        step: Some(WordStep::Wildcard(given)),
        pattern_words: 1,
        key_words: 1,
    };
    match (wildcards, wanted) {
        // A `#` can match more words, so the pattern does not move on.
        (Wildcards::Active, b"#") => pairing.pattern_words = 0,
        (Wildcards::Active, b"*") => {}
        _ if wanted == given => pairing.step = Some(WordStep::Same(given)),
        _ => {
            let difference = 1.0 - similarity(wanted, given);
            pairing.cost = MIN_REPLACEMENT_COST + (REPLACEMENT_COST_RANGE * difference) as u32;
            pairing.step = Some(WordStep::Replace { given, wanted });
        }
    }
    Some(pairing)
}

/// The move that passes the pattern's next word without using a word of the key.
fn skip_pattern_word(wanted: Option<&[u8]>, wildcards: Wildcards) -> Option<WordMove<'_>> {
    let wanted = wanted?;
    let (cost, step) = match (wildcards, wanted) {
        (Wildcards::Active, b"#") => (0, None),
        (Wildcards::Active, b"*") => (STAR_COST, Some(WordStep::Add(wanted))),
        _ => (WORD_COST, Some(WordStep::Add(wanted))),
    };
    Some(WordMove {
        cost,
        step,
        pattern_words: 1,
        key_words: 0,
    })
}

fn drop_key_word(given: Option<&[u8]>) -> Option<WordMove<'_>> {
    Some(WordMove {
        cost: WORD_COST,
        step: Some(WordStep::Drop(given?)),
        pattern_words: 0,
        key_words: 1,
    })
}
