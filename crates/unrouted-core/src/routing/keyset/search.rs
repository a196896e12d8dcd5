//! The breadth-first search through an automaton's states.

use foldhash::{HashMap, HashSet};

use super::automaton::State;
use super::{Matched, Query};
use crate::model::name::{MAX_NAME_BYTES, Name};

/// Steps for any question, and more for each place, so that a large topology is not taken for an explosive one.
const BUDGET: usize = 2_000_000;
const BUDGET_PER_PLACE: usize = 200;

/// What a question makes of the keys that share one state.
pub(crate) enum Verdict<'v> {
    Fine,
    Witness,
    Doubt(&'v str),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer {
    /// A key of the fewest words.
    Found(Name),
    /// Proved: there is no such key.
    Nothing,
    /// Why it cannot be told.
    Undecided(String),
}

impl Answer {
    pub(crate) fn found(self) -> Option<Name> {
        if let Self::Found(key) = self {
            Some(key)
        } else {
            None
        }
    }
}

impl Query<'_> {
    pub(crate) fn find<'v>(&self, judge: impl Fn(&Matched<'_>) -> Verdict<'v>) -> Answer {
        match self.find_several(1, judge) {
            (mut keys, _) if !keys.is_empty() => Answer::Found(keys.remove(0)),
            (_, Some(why)) => Answer::Undecided(why),
            (_, None) => Answer::Nothing,
        }
    }

    /// Up to so many witnesses that the patterns tell apart, the shortest first, and why there may be others.
    pub(crate) fn find_several<'v>(
        &self,
        most: usize,
        judge: impl Fn(&Matched<'_>) -> Verdict<'v>,
    ) -> (Vec<Name>, Option<String>) {
        let automaton = &self.automaton;
        let (mut found, mut doubt) = (Vec::new(), None);
        let (mut steps, budget) = (0, BUDGET + BUDGET_PER_PLACE * automaton.size());
        let (mut seen, mut matched) =
            (HashSet::<State>::default(), vec![false; automaton.labels()]);
        let mut level = vec![(Vec::new(), automaton.start())];
        for words in 0.. {
            // One empty word spells no key, since the empty key has no words. Longer keys may start with it.
            let is_key = |key: &[u8]| words != 1 || !key.is_empty();
            for (key, state) in level.iter().filter(|(key, _)| is_key(key)) {
                seen.insert(state.clone());
                matched.fill(false);
                automaton
                    .accepted(state)
                    .for_each(|label| matched[label as usize] = true);
                steps += matched.len();
                match if matched[self.scope as usize] {
                    judge(&Matched(&matched))
                } else {
                    Verdict::Fine
                } {
                    Verdict::Fine => {}
                    Verdict::Witness if key.len() <= MAX_NAME_BYTES => {
                        found.push(Name::from(&key[..]))
                    }
                    Verdict::Witness => {
                        doubt = Some("the key that would show it is longer than 255 bytes".into())
                    }
                    Verdict::Doubt(why) => doubt = doubt.or_else(|| Some(why.into())),
                }
                if found.len() == most {
                    return (found, doubt);
                }
            }
            let (mut next, mut keyless) = (HashMap::<State, Vec<u8>>::default(), None);
            for (key, state) in &level {
                let (by_any, by_word) = automaton.moves(state);
                let other = automaton.other_word(&by_word);
                let named = by_word.chunk_by(|left, right| left.0 == right.0);
                let named = named.map(|moves| (automaton.word(moves[0].0), moves));
                for (word, moves) in [(other.as_bytes(), &[][..])].into_iter().chain(named) {
                    let places = by_any
                        .iter()
                        .copied()
                        .chain(moves.iter().map(|(_, place)| *place));
                    steps += 1 + by_any.len() + moves.len();
                    if steps > budget {
                        return (
                            found,
                            Some("the patterns overlap in too many ways to search them all".into()),
                        );
                    }
                    if places
                        .clone()
                        .all(|place| automaton.label_of(place) != self.scope)
                    {
                        continue;
                    }
                    let state = automaton.settle(places);
                    let longer = if words == 0 {
                        word.to_vec()
                    } else {
                        [key, &b"."[..], word].concat()
                    };
                    if longer.is_empty() {
                        keyless = Some((longer, state));
                    } else if !seen.contains(&state) {
                        let shortest = next.entry(state).or_insert_with(|| longer.clone());
                        if longer.len() < shortest.len() {
                            *shortest = longer;
                        }
                    }
                }
            }
            level = next
                .into_iter()
                .map(|(state, key)| (key, state))
                .chain(keyless)
                .collect();
            level.sort_by(|(left, _), (right, _)| {
                left.len().cmp(&right.len()).then_with(|| left.cmp(right))
            });
            if level.is_empty() {
                break;
            }
        }
        (found, doubt)
    }
}
