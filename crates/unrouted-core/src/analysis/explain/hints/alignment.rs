//! The fewest changes, word by word, that make a key match a binding.

use crate::model::spelling::likeness;
use crate::routing::route::topic;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step<'a> {
    /// The key's word, which equals the binding's.
    Same(&'a [u8]),
    /// The key's word, which a wildcard takes.
    Wild(&'a [u8]),
    /// The key's word, and the one that the binding has there.
    Replace(&'a [u8], &'a [u8]),
    /// A word that only the binding has.
    Add(&'a [u8]),
    /// A word that only the key has.
    Drop(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wildcards {
    Honoured,
    Literal,
}

pub(super) struct Alignment<'a> {
    pub(super) cost: u32,
    pub(super) steps: Vec<Step<'a>>,
}

const WHOLE_WORD: u32 = 10;

impl<'a> Alignment<'a> {
    pub(super) fn of(pattern: &'a [u8], key: &'a [u8], wildcards: Wildcards) -> Self {
        let (pattern, key): (Vec<_>, Vec<_>) =
            (topic::words(pattern).collect(), topic::words(key).collect());
        let width = key.len() + 1;
        // The best way to align the rest of both from each pair of places: its cost, first step, and next pair.
        let mut best: Vec<(u32, Option<Step>, usize)> =
            vec![(0, None, 0); (pattern.len() + 1) * width];
        for here in (0..best.len() - 1).rev() {
            let (wanted, given) = (
                pattern.get(here / width).copied(),
                key.get(here % width).copied(),
            );
            let wild = |sign: &[u8]| wildcards == Wildcards::Honoured && wanted == Some(sign);
            let both = wanted.zip(given).map(|(wanted, given)| match () {
                () if wild(b"#") => (0, Some(Step::Wild(given)), here + 1),
                () if wild(b"*") => (0, Some(Step::Wild(given)), here + width + 1),
                () if wanted == given => (0, Some(Step::Same(given)), here + width + 1),
                () => (
                    2 + (9.0 * (1.0 - likeness(wanted, given))) as u32,
                    Some(Step::Replace(given, wanted)),
                    here + width + 1,
                ),
            });
            let skip = wanted.map(|wanted| {
                if wild(b"#") {
                    (0, None, here + width)
                } else {
                    (
                        WHOLE_WORD - u32::from(wild(b"*")),
                        Some(Step::Add(wanted)),
                        here + width,
                    )
                }
            });
            let drop = given.map(|given| (WHOLE_WORD, Some(Step::Drop(given)), here + 1));
            let choices = [both, skip, drop]
                .into_iter()
                .flatten()
                .map(|(cost, step, next)| (cost + best[next].0, step, next));
            best[here] = choices.min_by_key(|(cost, ..)| *cost).unwrap_or_default();
        }
        let path =
            std::iter::successors(Some(0), |here| Some(best[*here].2).filter(|next| *next > 0));
        Self {
            cost: best[0].0,
            steps: path.filter_map(|here| best[here].1).collect(),
        }
    }

    pub(super) fn edits(&self) -> Vec<Step<'a>> {
        self.steps
            .iter()
            .copied()
            .filter(|step| !matches!(step, Step::Same(_) | Step::Wild(_)))
            .collect()
    }

    pub(super) fn shares_a_word(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Same(_)))
    }

    /// The key with the changes made.
    pub(super) fn corrected_key(&self) -> Vec<u8> {
        self.joined(|step| match step {
            Step::Add(b"*") => Some(b"x".into()),
            Step::Same(word) | Step::Wild(word) | Step::Replace(_, word) | Step::Add(word) => {
                Some(word.into())
            }
            Step::Drop(_) => None,
        })
    }

    /// The key as given, with brackets around each word that is wrong.
    pub(super) fn marked_key(&self) -> Vec<u8> {
        self.joined(|step| match step {
            Step::Same(word) | Step::Wild(word) => Some(word.into()),
            Step::Replace(word, _) | Step::Drop(word) => Some([b"[", word, b"]"].concat()),
            Step::Add(_) => Some(b"[]".into()),
        })
    }

    fn joined(&self, word: impl Fn(Step<'a>) -> Option<Vec<u8>>) -> Vec<u8> {
        self.steps
            .iter()
            .copied()
            .filter_map(word)
            .collect::<Vec<_>>()
            .join(&b'.')
    }
}
